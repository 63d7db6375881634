"""The normalisation operators."""

import ml_dtypes
import numpy as np
import pytest

from oracle import check, refused


def normals(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def standardized(x, axes):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def batch_inputs(shape, each):
    *inputs, variance = normals(shape, *[each] * 4)
    return [*inputs, abs(variance)]


@pytest.mark.parametrize(
    ("shape", "each", "options"),
    [
        ((2, 3, 4), 3, {"opset": 7}),
        ((2, 3, 4), (3, 4), {"opset": 7, "spatial": 0}),
        ((2, 3), 3, {"opset": 9, "epsilon": 0.5}),
        ((5,), 1, {"opset": 15}),
    ],
)
def test_batch_normalization(shape, each, options):
    check("BatchNormalization", batch_inputs(shape, each), **options)


def test_batch_normalization_mixes_types():
    x, scale, bias, mean, variance = batch_inputs((2, 3), 3)
    x, mean, variance = x.astype(np.float16), mean.astype(float), variance.astype(float)
    expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check("BatchNormalization", [x, scale, bias, mean, variance], [expected.astype(np.float16)], 1e-3)


@pytest.mark.parametrize(
    ("outputs", "options"),
    [(1, {"opset": 6}), (5, {"opset": 7, "spatial": 0}), (5, {"opset": 9}), (3, {"training_mode": 1})],
)
def test_batch_normalization_in_training(outputs, options):
    axes, each = ((0,), (3, 4)) if "spatial" in options else ((0, 2), (3,))
    x, scale, bias, mean, variance = inputs = batch_inputs((5, 3, 4), each)
    y = standardized(x, axes) * scale.reshape(3, -1) + bias.reshape(3, -1)
    running = [0.75 * mean + 0.25 * x.mean(axes), 0.75 * variance + 0.25 * x.var(axes)]
    expected = [np.float32(value) for value in (y, *running, x.mean(axes), x.var(axes))]
    check("BatchNormalization", inputs, expected[:outputs], outputs=outputs, momentum=0.75, **options)


@pytest.mark.parametrize(("axis", "scale", "bias"), [(-1, (4,), (1,)), (1, (4,), (3, 1)), (2, (2, 1, 4), ())])
def test_layer_normalization_broadcasts(axis, scale, bias):
    x, scale, bias = normals((2, 3, 4), scale, bias)
    axes = tuple(range(axis % 3, 3))
    expected = np.float32(standardized(x, axes) * scale + bias)
    check("LayerNormalization", [x, scale, bias], [expected], axis=axis)
    expected = x / np.sqrt((x * x).mean(axes, keepdims=True) + 1e-5) * scale
    check("RMSNormalization", [x, scale], [expected], opset=23, axis=axis)


@pytest.mark.parametrize(("stash_type", "stashed"), [(1, np.float32), (16, ml_dtypes.bfloat16)])
def test_layer_normalization_gives_statistics_in_the_stash_type(stash_type, stashed):
    x = np.float16([[1, 5], [0, 8]])
    expected = [np.float16([[-1, 1], [-1, 1]]), np.array([[0.5], [0.25]], stashed)]
    check(
        "LayerNormalization",
        [x, np.float16([1, 1])],
        expected,
        outputs=[True, False, True],
        stash_type=stash_type,
    )


def test_rms_normalization_has_the_type_of_its_scale():
    check("RMSNormalization", [np.float16([300, -300]), np.float32([2, 3])], [np.float32([2, -3])], opset=23)


def test_data_far_from_zero_keep_their_variance():
    x, expected = np.float32([[[9999, 10001]]]), [np.float32([[[-1, 1]]])]
    check("LayerNormalization", [x, np.float32([1, 1])], expected)
    check("InstanceNormalization", [x, np.float32([1]), np.float32([0])], expected)
    check("MeanVarianceNormalization", [x], expected, axes=[-1])


@pytest.mark.parametrize(("opset", "scales"), [(18, 2), (21, 6)])
def test_group_normalization_scales_groups_and_later_channels(opset, scales):
    x, scale, bias = normals((2, 6, 5), scales, scales)
    y = standardized(x.reshape(2, 2, -1), 2).reshape(2, scales, -1) * scale[:, None] + bias[:, None]
    check("GroupNormalization", [x, scale, bias], [np.float32(y).reshape(x.shape)], opset=opset, num_groups=2)


def test_lrn_of_even_size_looks_further_ahead():
    x = np.float32([[1, 2, 3]])
    check("LRN", [x], [x / np.float32([5, 13, 9])], size=2, alpha=2.0, beta=1.0, bias=0.0)


@pytest.mark.parametrize(("p", "norm"), [(1, 7), (2, 5)])
def test_lp_normalization_leaves_zeros(p, norm):
    x = np.float64([[3, 0], [-4, 0]])
    check("LpNormalization", [x], [x / norm], p=p, axis=0)


@pytest.mark.parametrize(
    ("op", "shapes", "message", "attributes"),
    [
        ("BatchNormalization", [(2, 3), 3, 3, 3, 2], "input 4 must have the shape", {}),
        ("BatchNormalization", [(2, 3), 3, 3, 3, 3], "only in training mode", {"outputs": 3}),
        ("LayerNormalization", [(2, 1), 3], "must broadcast", {}),
        ("LayerNormalization", [(2, 3), 3], "out of range", {"axis": 2}),
        ("LayerNormalization", [(2, 3), 3], "stash_type", {"stash_type": 8}),
        ("InstanceNormalization", [(2, 3, 4), 2, 3], "input 1 must have the shape", {}),
        ("GroupNormalization", [(2, 3, 4), 3, 3], "split into 2 groups", {"num_groups": 2}),
        ("GroupNormalization", [(2, 3, 4), 3, 3], "must be positive", {"num_groups": 0}),
        ("LRN", [3], "batch and channels", {"size": 1}),
        ("LpNormalization", [3], "1 or 2", {"p": 3}),
    ],
)
def test_refusals(op, shapes, message, attributes):
    refused(op, normals(*shapes), message, **attributes)
