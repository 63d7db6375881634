"""Cast, CastLike and BitCast, and the number formats under them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from oracle import check, native, node_model, refused

FLOAT8S = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
MINIFLOATS = ["float16", "bfloat16", *FLOAT8S, "float4_e2m1fn"]
INTEGERS = [f"{sign}int{bits}" for bits in (2, 4, 8, 16, 32, 64) for sign in ("", "u")]


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, dtype, opset=25, **attributes):
    return native(*node_model("Cast", [x], opset, to=number_of(dtype), **attributes))[0]


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits).astype(np.uint16 if bits == 16 else np.uint8).view(dtype)


def doubles(x):
    with np.errstate(invalid="ignore"):
        return np.asarray(x).astype(np.float64)


def assert_identical(found, expected):
    found, expected = doubles(found), doubles(expected)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [*MINIFLOATS, "float8_e8m0fnu"])
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_value_survives_a_round_trip(dtype, wide):
    x = every_value(dtype)
    widened = cast(x, wide)
    assert_identical(widened, x)
    assert_identical(cast(widened, dtype, saturate=0), x)


@pytest.mark.parametrize("dtype", MINIFLOATS)
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_rounding_is_to_the_nearest_and_ties_go_to_even(dtype, wide):
    values = doubles(every_value(dtype))
    values = values[np.isfinite(values) & ~np.signbit(values)]
    below, above = values[:-1], values[1:]
    ties = ((below + above) / 2).astype(wide)
    assert_identical(cast(np.nextafter(ties, 0), dtype), below)
    assert_identical(cast(-np.nextafter(ties, np.inf), dtype), -above)
    assert_identical(cast(ties, dtype), np.where(np.arange(ties.size) % 2, above, below))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_integers_round_once(dtype):
    tie = 2**60 + 2**52
    assert_identical(cast(np.array([tie, tie + 1], dtype), "bfloat16"), [2.0**60, 2.0**60 + 2.0**53])


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_out_of_range(wide):
    x = np.array([3.4e38, -np.inf], wide)
    for dtype in ("float16", "bfloat16"):
        assert_identical(cast(x, dtype), [np.inf, -np.inf])
    assert_identical(cast(np.array([65519, 65520], wide), "float16"), [65504, np.inf])
    for dtype in FLOAT8S:
        largest = float(ml_dtypes.finfo(dtype).max)
        assert_identical(cast(x, dtype), [largest, -largest])
        assert_identical(cast(x, dtype, opset=23), [largest, np.nan if "uz" in dtype else -largest])
        unbounded = np.inf if dtype == "float8_e5m2" else np.nan
        assert_identical(cast(x, dtype, saturate=0), [unbounded, -unbounded])


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [2, 2, 2, 4]), ("down", [1, 1, 2, 2]), ("nearest", [1, 2, 2, 2])]
)
def test_exponents_round_as_asked(mode, expected):
    x = np.float64([1.25, 1.5, 2, 2.5, 0, np.inf])
    assert_identical(cast(x, "float8_e8m0fnu", round_mode=mode), [*expected, 2.0**-127, 2.0**127])
    assert_identical(cast(x, "float8_e8m0fnu", round_mode=mode, saturate=0), [*expected, np.nan, np.nan])


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *MINIFLOATS, "float32", "float64"])
def test_every_pair_of_types(source):
    x = np.random.default_rng(0).integers(0, 2, 1031).astype(np.float32)
    for target in ["bool", *INTEGERS, *MINIFLOATS, "float32", "float64"]:
        found = cast(x.astype(source), target)
        assert found.dtype == target
        assert_identical(found, x)


@pytest.mark.parametrize("target", INTEGERS)
def test_integers_wrap(target):
    x = np.random.default_rng(0).integers(-(2**63), 2**63, 33)
    expected = x.astype(target)
    np.testing.assert_array_equal(cast(x, target), expected)
    np.testing.assert_array_equal(cast(expected, "int64"), expected.astype(np.int64))


def test_floats_become_integers():
    x = np.float32([-1.9, 2.5, 3.5, np.nan, 1e30, -np.inf])
    assert cast(x, "int32").tolist() == [-1, 2, 3, 0, 2**31 - 1, -(2**31)]
    assert cast(x[:3], "int4").tolist() == [-2, 2, 4]
    assert cast(np.float16([0, -0.0, 0.1, np.nan]), "bool").tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    "x",
    [
        np.float32([0.1, -0.0, 100, 1e-7, 3e20, np.nan, np.inf, -np.inf]),
        np.float64([np.pi, 1e300]),
        np.float16([0.1]),
        np.int8([-128, 65]),
        np.uint64([2**64 - 1]),
        np.array([True, False]),
    ],
)
def test_numbers_are_spelt_as_onnx_runtime_spells_them(x):
    check("Cast", [x], to=number_of(object))


@pytest.mark.parametrize(
    ("texts", "dtype"),
    [
        (["3.14", " 1E8", "+INF", "-inf", "NaN", "-.5"], "float32"),
        (["0.1", "65504"], "float16"),
        (["9007199254740993", "-7", "100.5"], "int64"),
        (["18446744073709551615"], "uint64"),
    ],
)
def test_texts_are_read_as_onnx_runtime_reads_them(texts, dtype):
    check("Cast", [np.array(texts, object)], to=number_of(dtype), tolerance=0)


def test_other_forms():
    check("Cast", [np.float32([1.5])], [np.int64([1])], opset=1, to="INT64")
    like = np.zeros(0, "float8_e5m2")
    check("CastLike", [np.float32([1e9]), like], [np.array([np.inf], like.dtype)], saturate=0)
    check("BitCast", [np.float16([1])], [np.uint16([0x3C00])], opset=26, to=number_of("uint16"))
    check("BitCast", [np.array([-1, 2, -8], "int4")], [np.array([15, 2, 8], "uint4")], opset=26, to=21)


def test_refusals():
    for text in ("", "  ", "1x", "+-1"):
        refused("Cast", [np.array([text], object)], "is not a number", to=1)
    refused("Cast", [np.float32([1])], "cannot be cast to complex64", to=14)
    refused("Cast", [np.float32([1])], "not the number of an ONNX data type", to=99)
    refused("BitCast", [np.float32([1])], "cannot be read as int64", opset=26, to=7)
