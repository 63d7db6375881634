"""Operators that move elements: reshaping, slicing, padding, rearranging, generating and indexing."""

import ml_dtypes
import numpy as np
import pytest

from oracle import check, reference, refused

LOWEST, HIGHEST = -(2**63), 2**63 - 1
# One for each way of copying: 1, 2, 4, 8 and 16 bytes, strings, and packed elements.
STORAGES = [np.bool_, np.float16, np.float32, np.int64, np.complex128, object, ml_dtypes.int4]


def ramp(*shape, dtype=np.float32):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    if dtype is object:
        return np.char.add("longer than a small string ", values.astype(str)).astype(object)
    return np.asarray(values % {np.bool_: 2, ml_dtypes.int4: 7}.get(dtype, 1000)).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def case_id(value):
    return value if isinstance(value, str) and value[0].isupper() else ""


@pytest.mark.parametrize("dtype", STORAGES)
def test_every_storage_moves(dtype):
    x = ramp(3, 5, 3, dtype=dtype)
    one = x[:1, 0, 1]
    check("Transpose", [x], [x.transpose(2, 0, 1)], perm=[2, 0, 1])
    check("Slice", [x, ints(1, -1), ints(3, LOWEST), ints(0, 2), ints(1, -2)], [x[1:, :, ::-2]])
    check("Concat", [x, x[:, :0], x[:, :1]], [np.concatenate([x, x[:, :1]], 1)], axis=-2)
    check("Split", [x, ints(1, 0, 2)], np.split(x, [1, 1], 2), outputs=3, axis=2)
    check("Tile", [x, ints(2, 1, 3)], [np.tile(x, (2, 1, 3))])
    check("Expand", [x[:, :, :1], ints(2, 1, 1, 3)], [np.broadcast_to(x[:, :, :1], (2, 3, 5, 3))])
    check("Gather", [x, ints(-1, 0)], [x[:, :, [-1, 0]]], axis=2)
    check("GatherND", [x, ints([2, 1], [0, -1])], [x[[2, 0], [1, -1]]])
    check("Pad", [x, ints(0, 2, 1, 1, 0, 1)], [np.pad(x, [(0, 1), (2, 0), (1, 1)], "edge")], mode="edge")
    check("Pad", [x[0, 0], ints(700, 0), one], [np.concatenate([one.repeat(700), x[0, 0]])])
    check("Compress", [x, np.array([True, False, True])], [x[:, [0, 2]]], axis=1)
    check("ScatterND", [x[0], ints([1]), x[2, :1]], [np.concatenate([x[0, :1], x[2, :1], x[0, 2:]])])


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Shape", [ramp(2, 0, 4)], {"start": -9, "end": -1}),
        ("Shape", [ramp(2, 3)], {"start": 2, "end": 1}),
        ("Size", [ramp()], {}),
        ("Flatten", [ramp(2, 3)], {"axis": 2}),
        ("Reshape", [ramp(2, 3, 4), ints(0, -1, 2)], {}),
        ("Reshape", [ramp(0, 3), ints(3, 0)], {"allowzero": 1}),
        ("Reshape", [ramp(0, 3, 4), ints(-1, 4)], {}),
        ("Reshape", [ramp(1, 1), ints()], {}),
        ("Squeeze", [ramp(1, 2, 1)], {}),
        ("Squeeze", [ramp(1, 2, 1), ints()], {}),
        ("Squeeze", [ramp(1), ints(-1)], {}),
        ("Squeeze", [ramp(1, 2, 1)], {"opset": 11, "axes": [-1]}),
        ("Unsqueeze", [ramp(2, 3)], {"opset": 11, "axes": [3, -4]}),
        ("Transpose", [ramp()], {}),
        ("Transpose", [ramp(2, 1, 3, 4, 2)], {"perm": [2, 3, 1, 0, 4]}),
        ("Split", [ramp(2, 5)], {"opset": 11, "outputs": 2, "axis": 1, "split": [4, 1]}),
        ("Split", [ramp(6, 2)], {"opset": 13, "outputs": 3}),
        ("Split", [ramp(7, 2)], {"outputs": 3, "num_outputs": 3}),
        ("Slice", [ramp(4, 5)], {"opset": 9, "starts": [1], "ends": [-1], "axes": [1]}),
        ("Slice", [ramp(4, 5), np.int32([1, 0]), np.int32([9, 5]), None, np.int32([2, 3])], {}),
        ("Slice", [ramp(0, 5), ints(-1), ints(LOWEST), ints(0), ints(-1)], {}),
        ("Expand", [ramp(3, 1), ints(0)], {}),
        ("Tile", [ramp(2, 2), ints(0, 2)], {}),
        ("Pad", [ramp(2, 3, dtype=np.float64)], {"opset": 10, "pads": [1, 0, 0, 2], "value": 1.5}),
        ("Pad", [ramp(2, 3)], {"opset": 10, "pads": [1, 0, 0, 2], "mode": "reflect"}),
        ("Pad", [ramp(0, 2), ints(1, 1, 1, 1), np.float32(3)], {}),
        ("Pad", [ramp(3, 4), ints(-1, 2), None, np.int32([-1])], {}),
        ("CenterCropPad", [ramp(5, 2, 3), ints(5, 2)], {"axes": [-1, 0]}),
        ("DepthToSpace", [ramp(2, 18, 2, 3)], {"opset": 9, "blocksize": 3}),
        ("DepthToSpace", [ramp(2, 18, 2, 3)], {"blocksize": 3, "mode": "CRD"}),
        ("SpaceToDepth", [ramp(2, 2, 6, 9)], {"blocksize": 3}),
        ("ReverseSequence", [ramp(4, 3, 2), ints(4, 1, 3)], {}),
        ("ReverseSequence", [ramp(2, 3, 2), ints(2, 3)], {"batch_axis": 0, "time_axis": 1}),
        ("ConstantOfShape", [ints()], {}),
        ("Range", [np.int16(9), np.int16(-3), np.int16(-4)], {}),
        ("Range", [np.float32(0), np.float32(1), np.float32(0.1)], {}),
        ("Range", [np.int32(3), np.int32(1), np.int32(1)], {}),
        ("EyeLike", [ramp(3, 2)], {"k": -2, "dtype": 7}),
        ("OneHot", [ints([0, -1], [3, -4]), ints(3), np.float32([2, 5])], {"axis": 1}),
        ("Gather", [ramp(2, 3), np.int32(-1)], {"axis": 1}),
        ("GatherElements", [ramp(3, 4), np.int32([[3, -1, 0, 1, 1]])], {"axis": 1}),
        ("GatherND", [ramp(2, 3, 4), ints([[2], [0]], [[-1], [1]])], {"batch_dims": 1}),
        ("Scatter", [ramp(2, 3), ints([2, 0]), -ramp(1, 2)], {"opset": 9, "axis": 1}),
        ("ScatterElements", [ramp(2, 3), np.zeros((0, 3), np.int64), ramp(0, 3)], {}),
    ],
    ids=case_id,
)
def test_agrees_with_onnx_runtime(op, inputs, options):
    check(op, inputs, **options)


def test_slices_are_those_of_python():
    rng = np.random.default_rng(0)
    x = ramp(5, 6)
    for _ in range(30):
        starts = rng.integers(-5, 8, 2)
        ends = rng.choice([LOWEST, HIGHEST, *range(-8, 8)], 2)
        steps = rng.choice([LOWEST, -2, -1, 1, 1, 3, HIGHEST], 2)
        check("Slice", [x, starts, ends, None, steps], [x[tuple(map(slice, starts, ends, steps))]])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_first_and_may_be_wider_than_the_data(mode):
    x = ramp(4, 1, 5)
    expected = np.pad(x[1:, :, :-2], [(0, 7), (2, 1), (8, 0)], mode)
    check("Pad", [x, ints(-1, 2, 8, 7, 1, -2)], [expected], mode=mode)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint64, np.bool_])
@pytest.mark.parametrize(
    ("reduction", "merge"), [("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("min", np.minimum)]
)
def test_scatter_merges_repeated_indices(dtype, reduction, merge):
    x, updates, rows = ramp(3, 2, dtype=dtype), ramp(4, 2, dtype=dtype)[::-1], ints(2, 0, -1, 2)
    expected = x.copy()
    merge.at(expected, rows, updates)
    check("ScatterND", [x, rows[:, None], updates], [expected], reduction=reduction)
    check("ScatterElements", [x, np.stack([rows, rows], 1), updates], [expected], reduction=reduction)


def test_extreme_offsets_do_not_overflow():
    x = ramp(2, 3)
    check("Trilu", [x, np.int64(LOWEST)], [x])
    check("Trilu", [x, np.int64(HIGHEST)], [x], upper=0)
    check("EyeLike", [x], [x * 0], k=LOWEST)
    check("Range", [np.int64(LOWEST), np.int64(HIGHEST), np.int64(HIGHEST)], [ints(LOWEST, -1, HIGHEST - 1)])
    check("Pad", [ramp(3), ints(-5, 4)], [np.float32([0, 0])])


def test_one_hot_counts_from_the_end_since_opset_11():
    inputs = [np.float32([-1, 1.7]), np.float32(2.5), ints(0, 1)]
    check("OneHot", inputs, [ints([0, 0], [0, 1])], opset=9)
    check("OneHot", inputs, [ints([0, 1], [0, 1])], opset=11)


def test_tensor_scatter_wraps_around():
    inputs = [ramp(2, 2, 4, 3), -ramp(2, 2, 3, 3), ints(7, 0)]
    check("TensorScatter", inputs, reference, opset=24, mode="circular")


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Reshape", [ramp(2, 3), ints(4, -1)], {}, "cannot reshape"),
        ("Reshape", [ramp(2, 3), ints(-1, -1)], {}, "cannot reshape"),
        ("Reshape", [ramp(6), ints(6, 0)], {}, "cannot reshape"),
        ("Reshape", [ramp(0, 3, 2), ints(0, -1)], {}, "cannot reshape"),
        ("Reshape", [ramp(6), ints(LOWEST)], {}, "cannot reshape"),
        ("Reshape", [ramp(6), ints(2**62, 2**62)], {}, "overflows|more than"),
        ("Squeeze", [ramp(3), ints(0)], {}, "its size is not 1"),
        ("Unsqueeze", [ramp(3), ints(0, -3)], {}, "twice"),
        ("Unsqueeze", [ramp(3), np.arange(16)], {}, "the limit is 16"),
        ("Transpose", [ramp(2, 3)], {"perm": [0, 0]}, "twice"),
        ("Transpose", [ramp(2, 3)], {"perm": [0]}, "does not fit"),
        ("Concat", [ramp(2, 3), ramp(2, 2)], {"axis": 0}, "do not match"),
        ("Split", [ramp(4), ints(5, -1)], {"outputs": 2}, "cannot split"),
        ("Split", [ramp(5)], {"opset": 13, "outputs": 2}, "cannot split"),
        ("Split", [ramp(5)], {"outputs": 4, "num_outputs": 4}, "cannot split"),
        ("Slice", [ramp(4), ints(0), ints(2), ints(0), ints(0)], {}, "a step is 0"),
        ("Slice", [ramp(4, 4), ints(0, 0), ints(2)], {}, "one length"),
        ("Expand", [ramp(3), ints(2)], {}, "do not broadcast"),
        ("Expand", [ramp(1), ints(2**30, 2**30)], {}, "more than 2\\^40"),
        ("Tile", [ramp(3), ints(-1)], {}, "must not be negative"),
        ("Pad", [ramp(3), ints(1)], {}, "need 2 pads"),
        ("Pad", [ramp(3), ints(-2, -2)], {}, "negative size"),
        ("Pad", [ramp(3), ints(HIGHEST, -HIGHEST)], {}, "too large"),
        ("Pad", [ramp(0), ints(1, 1)], {"mode": "edge"}, "no elements to pad with"),
        ("Pad", [ramp(3), ints(1, 1), ramp(0)], {}, "one value"),
        ("DepthToSpace", [ramp(1, 3, 1, 1)], {"blocksize": 2}, "not a multiple of 4"),
        ("SpaceToDepth", [ramp(1, 1, 2, 2)], {"blocksize": 0}, "must be positive"),
        ("ReverseSequence", [ramp(2, 1), ints(3)], {}, "outside 0 to 2"),
        ("ConstantOfShape", [ints(2, -1)], {}, "negative size"),
        ("Range", [np.int64(0), np.int64(1), np.int64(0)], {}, "step is 0"),
        ("Range", [np.float32(0), np.float32("nan"), np.float32(1)], {}, "cannot count"),
        ("OneHot", [ints(0), ints(2), ints(1)], {}, "must be a pair"),
        ("Gather", [ramp(0, 2), ints(0)], {}, "out of range"),
        ("GatherElements", [ramp(2, 2), ints([0, 0, 0])], {}, "do not fit"),
        ("GatherND", [ramp(2, 2), ints([0, 0, 0])], {}, "do not fit"),
        ("GatherND", [ramp(2, 2), ints([0, -3])], {}, "out of range"),
        ("ScatterND", [ramp(2, 2), ints([0]), ramp(1, 1)], {}, "updates must have the shape"),
        ("ScatterElements", [ramp(2), ints(2), ramp(1)], {}, "out of range"),
        ("TensorScatter", [ramp(1, 3, 1), ramp(1, 2, 1), ints(2)], {"opset": 24}, "out of range"),
    ],
    ids=case_id,
)
def test_refusals(op, inputs, options, message):
    refused(op, inputs, message, **options)
