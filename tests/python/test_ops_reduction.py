"""Reductions, running totals, the softmax family, and operators that select elements."""

import numpy as np
import pytest

from oracle import check, refused

NAN, INF = np.nan, np.inf
REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceSumSquare": lambda x, **how: (x * x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
}


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_over_any_axes(op):
    x = noise(2, 3, 1, 4, 2)
    x = np.abs(x) if op == "ReduceLogSum" else x
    for keep, axes in enumerate([(0, 3), (-1, 1, 2), (2,), (3, 4), ()]):
        expected = REDUCTIONS[op](x, axis=axes, keepdims=keep % 2 == 1)
        check(op, [x, ints(*axes)], [expected], keepdims=keep % 2, noop_with_empty_axes=1)
    check(op, [x], opset=11, axes=[1, -1])
    check(op, [x], keepdims=0)
    check(op, [np.float32(2)])
    check(op, [noise(2, 0), ints(1)])


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.uint32, np.uint64])
def test_reductions_keep_their_type(op, dtype):
    x = np.array([[1, 2, 4], [7, 5, 1]])
    check(op, [x.astype(dtype), ints(1)], [REDUCTIONS[op](x, axis=1).astype(dtype)], 1e-3, keepdims=0)


@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [
        ("ReduceMax", np.float32([1, NAN, 3]), NAN),
        ("ReduceMin", np.float32([NAN, 1]), NAN),
        ("ReduceMax", np.int8([]), -128),
        ("ReduceMin", np.uint32([]), 2**32 - 1),
        ("ReduceMin", np.bool_([]), True),
        ("ReduceLogSumExp", np.float32([1000, 1000]), 1000 + np.log(2)),
        ("ReduceLogSumExp", np.float32([-INF, -INF]), -INF),
        ("ReduceLogSumExp", np.float32([INF, 1]), INF),
        ("ReduceL2", np.float32([3e30, 4e30]), 5e30),
        ("ReduceSum", np.float32([2**24, 1, 1, -(2**24)]), 2),
        ("ReduceSum", np.int32([2**31 - 1, 1]), -(2**31)),
        ("ReduceL1", ints(-(2**60), -1), 2**60 + 1),
        ("ReduceMean", np.int32([-7, 0]), -3),
        ("ReduceMean", np.int32([2**31 - 1, 2**31 - 1]), 2**31 - 1),
    ],
)
def test_reductions_at_the_limits(op, values, expected):
    check(op, [values], [np.array(expected, values.dtype)], keepdims=0)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [9, 13])
def test_softmax_flattens_before_opset_13(op, opset):
    for attributes in ({}, {"axis": 0}, {"axis": 2}):
        check(op, [noise(2, 3, 4) * 50], opset=opset, **attributes)
    check(op, [noise(2, 0, 4)], [noise(2, 0, 4)], opset=opset)


@pytest.mark.parametrize(("op", "total", "neutral"), [("CumSum", np.cumsum, 0), ("CumProd", np.cumprod, 1)])
@pytest.mark.parametrize("dtype", [np.float16, np.uint32, np.int64])
def test_running_totals(op, total, neutral, dtype):
    x = np.arange(12).reshape(2, 3, 2).astype(dtype)
    check(op, [x, np.int32(-2)], [total(x, 1, dtype)], opset=26)
    shifted = np.concatenate([np.full_like(x[:, :1], neutral), x[:, :0:-1]], 1)
    check(op, [x, ints(1)], [total(shifted, 1, dtype)[:, ::-1]], opset=26, exclusive=1, reverse=1)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint32, np.uint64])
def test_ties_go_to_the_lowest_index(dtype):
    x = np.random.default_rng(0).integers(-2, 2, (2, 7, 3)).astype(dtype)
    check("ArgMax", [x], [x.argmax(1)], axis=1, keepdims=0)
    check("ArgMin", [x], [6 - x[:, ::-1].argmin(1, keepdims=True)], axis=1, select_last_index=1)
    ranks = np.searchsorted(np.unique(x), x)
    for largest in (0, 1):
        order = np.argsort(-ranks if largest else ranks, 1, kind="stable")[:, :4]
        check(
            "TopK", [x, ints(4)], [np.take_along_axis(x, order, 1), order], outputs=2, axis=1, largest=largest
        )


def test_top_k():
    check("TopK", [noise(3, 4)], opset=9, outputs=2, k=2)
    check("TopK", [noise(3, 4), ints(0)], outputs=2)
    x = np.float32([-0.0, NAN, INF, 0, -INF])
    check("TopK", [x, ints(4)], [x[[1, 2, 0, 3]], ints(1, 2, 0, 3)], outputs=2)


@pytest.mark.parametrize("ascending", [0, 1])
def test_unique(ascending):
    x = np.random.default_rng(0).integers(-1, 1, (2, 9, 1)).astype(np.int8)
    check("Unique", [x], outputs=4, sorted=ascending, axis=1)
    check("Unique", [np.array(["b", "", "a", "b"], object)], outputs=4, sorted=ascending)
    check("Unique", [noise(0)], [noise(0), ints()], outputs=[True, False, False, True], sorted=ascending)
    check("Unique", [np.float32([1, NAN, 1, NAN])], [np.float32([1, NAN])], sorted=ascending)


def test_non_zero():
    x = np.float16([[0, NAN, -0.0], [2, 0, 1]])
    check("NonZero", [x], [np.array(np.nonzero(x))])
    check("NonZero", [np.array(["", "0"], object)], [ints([1])])
    check("NonZero", [noise(2, 0)], [np.zeros((2, 0), np.int64)])
    check("NonZero", [np.float32(1)], [np.zeros((0, 1), np.int64)])


def test_compress_ignores_a_surplus_of_conditions():
    check("Compress", [noise(2, 2), np.bool_([0, 1, 1, 0, 1])])
    check("Compress", [noise(2, 2), np.bool_([])], axis=-1)


def test_refusals():
    refused("ReduceSum", [noise(2), ints(1)], "axis 1 is out of range", keepdims=0)
    refused("ReduceSum", [np.bool_([1])], "does not take the type bool")
    refused("Softmax", [noise(2)], "axis 1 is out of range", opset=11)
    refused("CumSum", [noise(2), ints(0, 0)], "one value")
    refused("ArgMin", [noise(0, 2)], "no smallest element")
    refused("TopK", [noise(2), ints(3)], "cannot take 3", outputs=2)
    refused("TopK", [noise(2), ints(-1)], "cannot take -1", outputs=2)
