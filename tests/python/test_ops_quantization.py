"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from oracle import check, reference, refused

ONE = np.float32(1)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint4", "int4", "uint2", "int2"])
@pytest.mark.parametrize(
    ("shape", "scales", "attributes"),
    [
        ((3, 201), (), {}),
        ((0, 3), (3,), {}),
        ((5, 3, 37), (3,), {}),
        ((5, 3, 37), (37,), {"axis": -1}),
        ((5, 3, 37), (5, 3, 5), {"axis": 2, "block_size": 8}),
        ((5, 3, 37), (5, 2, 37), {"block_size": 2}),
        ((1, 9), (1, 9), {"axis": 0, "block_size": 4}),
    ],
)
def test_each_granularity(dtype, shape, scales, attributes):
    random = np.random.default_rng(0)
    limits = ml_dtypes.iinfo(dtype)
    x = (random.normal(size=shape) * limits.max).astype(np.float32)
    scale = np.asarray(random.uniform(0.5, 2, scales), np.float32)
    zero = np.asarray(random.integers(limits.min, limits.max, scales)).astype(dtype)
    check("QuantizeLinear", [x, scale, zero], reference, opset=25, **attributes)
    codes = random.integers(limits.min, limits.max + 1, shape).astype(dtype)
    check("DequantizeLinear", [codes, scale, zero], reference, tolerance=0, opset=25, **attributes)


@pytest.mark.parametrize("opset", [10, 13, 21])
def test_ties_and_extremes(opset):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf])
    check("QuantizeLinear", [x, ONE], opset=opset)
    check("QuantizeLinear", [x, ONE, np.int8(3)], opset=opset)
    check("DequantizeLinear", [np.int32([2**30, -5]), np.float32(0.25)], opset=opset)


def test_the_division_has_the_precision_of_the_scale_unless_told():
    x, scale = np.float16([1000]), np.float16(0.3)  # 3332.79, and halves there lie 2 apart
    options = {"opset": 23, "output_dtype": TensorProto.INT16}
    check("QuantizeLinear", [x, scale], [np.int16([3332])], **options)
    for precision in (TensorProto.FLOAT, TensorProto.DOUBLE):
        check("QuantizeLinear", [x, scale], [np.int16([3333])], precision=precision, **options)


def test_float_formats():
    x, zero = np.float32([3, 1e6]), np.zeros((), "float8_e4m3fn")
    check("QuantizeLinear", [x, np.float32(2), zero], [np.array([1.5, 448], zero.dtype)])
    check("QuantizeLinear", [x, np.float32(2), zero], [np.array([1.5, np.nan], zero.dtype)], saturate=0)
    codes, scales = np.array([1.5, -6, 0.5], "float4_e2m1fn"), np.array([4, 0.5], "float8_e8m0fnu")
    options = {"opset": 24, "axis": 0, "block_size": 2, "output_dtype": TensorProto.FLOAT16}
    check("DequantizeLinear", [codes, scales], [np.float16([6, -24, 0.25])], **options)


@pytest.mark.parametrize("x", [[0, 0], [1, 7.5], [-3, -0.1], [], np.random.default_rng(0).normal(size=999)])
def test_dynamic_quantisation(x):
    check("DynamicQuantizeLinear", [np.float32(x)], outputs=3, tolerance=0)


@pytest.mark.parametrize(
    ("parameters", "attributes", "message"),
    [
        ([np.ones(2, "f")], {}, "shape"),
        ([np.ones(0, "f")], {}, "shape"),
        ([np.ones(3, "f"), np.uint8([0, 0])], {}, "shape"),
        ([ONE, np.uint8([])], {}, "shape"),
        ([np.ones((2, 1), "f")], {"block_size": 2}, "shape"),
        ([np.ones(3, "f")], {"axis": 2}, "out of range"),
        ([ONE], {"block_size": -1}, "must not be negative"),
        ([ONE, np.uint8(0)], {"output_dtype": TensorProto.INT8}, "zero point must be of int8"),
        ([ONE, np.int64(0)], {}, "output cannot be of int64"),
    ],
)
def test_refusals(parameters, attributes, message):
    refused("QuantizeLinear", [np.ones((2, 3), "f"), *parameters], message, **attributes)
