"""Convolution, pooling and their inverses."""

import numpy as np
import pytest

from oracle import check, node_model, ort, reference, refused


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).normal(size=shape).astype(dtype)


def random_window(seed):
    """The sizes of an image, and attributes for windows that fit it."""
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3

    def sizes(low, high):
        return rng.integers(low, high, rank, endpoint=True).tolist()

    kernel = sizes(2, 3)
    attributes = {"kernel_shape": kernel, "strides": sizes(1, 2)}
    if seed % 4 == 0:
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes |= {"dilations": sizes(1, 2), "pads": sizes(0, 1) + sizes(0, 1)}
    return sizes(5, (300, 20, 7)[rank - 1]), attributes


@pytest.mark.parametrize("seed", range(16))
def test_convolutions_agree_with_onnx_runtime(seed):
    image, attributes = random_window(seed)
    kernel, group = attributes["kernel_shape"], (1, 2, 4, 2, 1)[seed % 5]
    options = {"opset": (7, 11, 22)[seed // 3 % 3], "group": group, **attributes}
    check("Conv", [normal(2, 4, *image), normal(8, 4 // group, *kernel), normal(8)], **options)
    if "pads" in attributes:
        options["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    check("ConvTranspose", [normal(2, 4, *image), normal(4, 3, *kernel), normal(3 * group)], **options)


@pytest.mark.parametrize("seed", range(16))
def test_pools_agree_with_onnx_runtime(seed):
    image, attributes = random_window(seed)
    x = normal(2, 3, *image)
    attributes["ceil_mode"] = seed % 2
    check("MaxPool", [x], outputs=2, storage_order=seed // 2 % 2, **attributes)
    check("MaxPool", [(x * 30).astype(np.int8)], **attributes)
    check("AveragePool", [x], count_include_pad=seed // 2 % 2, **attributes)
    check("LpPool", [x], p=1 + seed % 3, **attributes)


def test_conv_corners():
    check("Conv", [normal(1, 2, 3, 3, 3, 3, dtype=float), normal(2, 2, 2, 1, 2, 2, dtype=float)], reference)
    check("Conv", [normal(1, 2, 5, dtype=np.float16), normal(2, 2, 3, dtype=np.float16)], tolerance=2e-3)
    check("Conv", [normal(0, 2, 5), normal(3, 2, 2)], [normal(0, 3, 4)])
    bias = np.float32([7])
    check("Conv", [normal(1, 0, 3), normal(1, 0, 2), bias], [np.float32([[[7, 7]]])])
    check("Conv", [normal(1, 1, 0), normal(1, 1, 2), bias], [np.float32([[[7]]])], pads=[1, 1])
    x, one = np.float32([[[1, 2, 3, 4, 5, 6]]]), np.float32([[[1]]])
    check("Conv", [x, one], [x[..., ::3]], strides=[3], auto_pad="SAME_LOWER")


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_splits_the_padding_for_an_output_shape(auto_pad):
    inputs = [normal(1, 2, 3, 4), normal(2, 2, 3, 3)]
    check("ConvTranspose", inputs, strides=[2, 2], output_shape=[6, 6], auto_pad=auto_pad)


def test_conv_transpose_to_the_same_size_fills_out_a_short_kernel():
    inputs = [np.float32([[[1, 2]]]), np.float32([[[3]]])]
    check("ConvTranspose", inputs, [np.float32([[[3, 0, 6, 0]]])], strides=[2], auto_pad="SAME_UPPER")


def test_deform_conv():
    x, weights, bias = normal(2, 4, 4, 5), normal(2, 2, 2, 2), normal(2)
    inputs = [x, weights, 2 * normal(2, 16, 3, 2), bias, normal(2, 8, 3, 2)]
    check(
        "DeformConv",
        inputs,
        opset=22,
        group=2,
        offset_group=2,
        strides=[1, 2],
        dilations=[2, 1],
        pads=[1, 0, 0, 0],
    )
    offsets = np.float32([[[0.5, np.nan, 1e30, -3.5]]])
    check(
        "DeformConv",
        [np.float32([[[2, 4, 6, 8]]]), np.float32([[[1]]]), offsets],
        [np.float32([[[3, 0, 0, 1]]])],
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_convolutions_have_parameters_by_channel(dtype):
    rng = np.random.default_rng(0)
    x, weights = (
        rng.integers(0, 256, (2, 4, 5, 4)).astype(dtype),
        rng.integers(-128, 128, (4, 2, 3, 2), np.int8),
    )
    x_zero, zeros, bias = dtype(100), np.int8([0, 5, -7, 90]), np.int32([0, 1000, -3000, 7])
    scales = np.float32([1, 2, 4, 8]) / 1024
    attributes = {"group": 2, "pads": [1, 0, 1, 1]}
    centred = [x.astype(np.float32) - x_zero, weights.astype(np.float32) - zeros.reshape(4, 1, 1, 1)]
    (sums,) = ort(*node_model("Conv", centred, **attributes))
    check("ConvInteger", [x, weights, x_zero, zeros], [sums.astype(np.int32)], **attributes)
    real = (sums + bias.reshape(4, 1, 1)) * scales.reshape(4, 1, 1)
    expected = np.clip(np.rint(real) + 9, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    inputs = [x, np.float32(0.5), x_zero, weights, scales, zeros, np.float32(0.5), dtype(9), bias]
    check("QLinearConv", inputs, [expected], **attributes)


def test_pool_corners():
    x = np.float32([[[-np.inf, -np.inf, np.nan, 1, 2, 2]]])
    expected = [np.float32([[[-np.inf, 1, 2]]]), np.int64([[[0, 3, 4]]])]
    check("MaxPool", [x], expected, outputs=2, kernel_shape=[2], strides=[2])
    x = normal(1, 2, 2, 2)
    huge = {"kernel_shape": [2**31] * 2, "strides": [2] * 2, "auto_pad": "SAME_UPPER"}
    check("AveragePool", [x], [x.mean((2, 3), keepdims=True)], **huge)


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 2, 3, 1, 2, 2), (0, 2, 3, 3)])
def test_global_pools(shape):
    x, over = normal(*shape, dtype=float), {"axis": tuple(range(2, len(shape))), "keepdims": True}
    check("GlobalMaxPool", [x], [x.max(**over)])
    check("GlobalAveragePool", [x], [x.mean(**over)])
    check("GlobalLpPool", [x], [np.cbrt((abs(x) ** 3).sum(**over))], p=3)


def test_max_unpool_undoes_max_pool():
    x, attributes = normal(2, 3, 4, 6), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, indices = ort(*node_model("MaxPool", [x], outputs=2, **attributes))
    expected = [np.where(np.isin(x, pooled), x, 0)]
    check("MaxUnpool", [pooled, indices], expected, **attributes)
    check("MaxUnpool", [pooled, indices, np.int64(x.shape)], expected, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint64])
def test_col2im(dtype):
    columns, image, block = np.rint(abs(normal(2, 12, 6)) * 9), np.int64([4, 5]), np.int64([2, 3])
    attributes = {"strides": [1, 2], "dilations": [2, 1], "pads": [1, 0, 0, 1]}
    (expected,) = ort(*node_model("Col2Im", [columns, image, block], **attributes))
    check("Col2Im", [columns.astype(dtype), image, block], [expected.astype(dtype)], **attributes)


IMAGE, WEIGHTS = normal(1, 2, 4), normal(2, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "message", "attributes"),
    [
        ("Conv", [IMAGE, WEIGHTS], "strides must be from 1", {"strides": [0]}),
        ("Conv", [IMAGE, WEIGHTS], "pads must be from 0", {"pads": [2**62, 0]}),
        ("Conv", [IMAGE, WEIGHTS], "pads must have the length 2", {"pads": [1]}),
        ("Conv", [IMAGE, WEIGHTS], "does not fit", {"dilations": [4]}),
        ("Conv", [IMAGE, WEIGHTS], "do not match", {"kernel_shape": [2]}),
        ("Conv", [IMAGE, WEIGHTS], "take 4 channels", {"group": 2}),
        ("Conv", [IMAGE, WEIGHTS], "group must be positive", {"group": 0}),
        ("Conv", [IMAGE, WEIGHTS, normal(3)], "input 2 must have the shape", {}),
        ("ConvTranspose", [IMAGE, WEIGHTS], "negative size", {"pads": [5, 5]}),
        ("DeformConv", [IMAGE, WEIGHTS, normal(1, 3, 1)], "input 2 must have the shape", {}),
        ("MaxPool", [IMAGE], "kernel_shape is missing", {}),
        ("MaxPool", [IMAGE], "2 spatial axes", {"kernel_shape": [2, 2]}),
        ("GlobalMaxPool", [normal(3)], "a spatial axis", {}),
        ("MaxUnpool", [IMAGE, np.full(IMAGE.shape, 10)], "index 10 is out of range", {"kernel_shape": [2]}),
        ("Col2Im", [IMAGE, np.int64([9]), np.int64([2])], "input 0 must have the shape", {}),
        ("Col2Im", [IMAGE, np.int64([3]), np.int64([0])], "is empty", {}),
    ],
)
def test_refusals(op, inputs, message, attributes):
    refused(op, inputs, message, **attributes)
