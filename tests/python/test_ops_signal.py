"""DFT, STFT, the windows and MelWeightMatrix."""

import numpy as np
import pytest
from onnx import TensorProto

from oracle import check, reference, refused


def noise(*shape):
    return np.random.default_rng(7).normal(size=shape)


def joined(parts):
    return parts[..., 0] + (1j * parts[..., 1] if parts.shape[-1] == 2 else 0)


def apart(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 12, 64, 97, 10007])
@pytest.mark.parametrize("inverse", [0, 1])
def test_any_length(length, inverse):
    signal = noise(1, length, 2)
    expected = (np.fft.ifft if inverse else np.fft.fft)(joined(signal))
    check("DFT", [signal], [apart(expected)], 1e-10, inverse=inverse)


@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.parametrize("length", [None, 3, 8, 11])
def test_one_side_of_a_padded_or_cut_signal(axis, length):
    real, spectrum = noise(4, 5, 6, 1), noise(4, 5, 6, 2)
    expected = apart(np.fft.rfft(joined(real), length, axis % 4))
    check("DFT", [real, length, axis], [expected], 1e-12, onesided=1)
    check("DFT", [real, length], [expected], 1e-12, opset=17, axis=axis, onesided=1)
    expected = np.fft.irfft(joined(spectrum), length, axis % 4)[..., None]
    check("DFT", [spectrum, length, axis], [expected], 1e-12, onesided=1, inverse=1)


@pytest.mark.parametrize(("opset", "axis"), [(19, 1), (20, 2)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-7), (np.float16, 1e-3)])
def test_the_default_axis_of_an_inverse(opset, axis, dtype, tolerance):
    """At opset 19 in float32, this is the backend suite's test_dft_inverse."""
    ramp = np.arange(100.0).reshape(1, 10, 10)
    expected = apart(np.fft.ifft(ramp, axis=axis)).astype(dtype)
    check("DFT", [apart(ramp).astype(dtype)], [expected], tolerance, opset=opset, inverse=1)


@pytest.mark.parametrize(("window", "length"), [(noise(12), None), (None, 12), (noise(12), 12)])
@pytest.mark.parametrize(("shape", "onesided"), [((2, 41), 1), ((2, 41, 1), 0), ((2, 41, 2), 0)])
def test_stft(window, length, shape, onesided):
    signal = noise(*shape)
    frames = np.lib.stride_tricks.sliding_window_view(joined(signal.reshape(2, 41, -1)), 12, 1)[:, ::5]
    expected = (np.fft.rfft if onesided else np.fft.fft)(frames * (1 if window is None else window))
    check("STFT", [signal, 5, window, length], [apart(expected)], 1e-12, onesided=onesided)


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("size", [0, 7])
def test_windows(op, periodic, size):
    check(op, [np.int32(size)], reference, 1e-12, periodic=periodic, output_datatype=TensorProto.DOUBLE)


@pytest.mark.parametrize(("bands", "length", "lower", "upper"), [(80, 400, 0, 8000), (20, 511, 125, 3800)])
def test_mel_weights(bands, length, lower, upper):
    check("MelWeightMatrix", [bands, length, 16000, np.float32(lower), np.float32(upper)])


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [noise(1, 4, 3)], "last dimension is 3"),
        ("DFT", [noise(1, 4, 1), 0], "at least 1"),
        ("DFT", [noise(1, 4, 1), 2**62], r"2\^40"),
        ("DFT", [noise(1, 0, 1)], "too short"),
        ("DFT", [noise(1, 4, 1), None, -1], "must not be the last"),
        ("STFT", [noise(1, 8, 1), 0, None, 4], "at least 1"),
        ("STFT", [noise(1, 8, 1), 1, None, 9], "no frame of length 9"),
        ("STFT", [noise(1, 8, 1), 1, noise(3), 4], "sizes 4 and 3"),
        ("HannWindow", [-1], "at least 0"),
        ("MelWeightMatrix", [8, 16, 0, 0.0, 10.0], "at least 1"),
        ("MelWeightMatrix", [8, 16, 100, 0.0, 900.0], "half the sample rate"),
        ("MelWeightMatrix", [8, 16, 100, np.nan, 10.0], "half the sample rate"),
    ],
)
def test_refusals(op, inputs, message):
    refused(op, inputs, message)
