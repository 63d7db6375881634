"""Sequences and optionals outside control flow."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import kilter
from oracle import assert_same, check, graph_model, native, ort, refused

BLOCK = np.arange(30, dtype=np.float32).reshape(2, 5, 3)


def after_construct(op, items, *inputs, **attributes):
    """A model that gives `op` a sequence of `items`, and its feed."""
    feed = {f"v{at}": np.asarray(value) for at, value in enumerate([*items, *inputs])}
    names = list(feed)
    start = (
        helper.make_node("SequenceConstruct", names[: len(items)], ["items"])
        if items
        else helper.make_node("SequenceEmpty", [], ["items"])
    )
    node = helper.make_node(op, ["items", *names[len(items) :]], ["out"], **attributes)
    return graph_model([start, node], feed, ["out"]), feed


@pytest.mark.parametrize("position", [-3, -1, 0, 2])
@pytest.mark.parametrize("dtype", [np.float32, object])
def test_positions(position, dtype):
    items = [np.arange(size).astype(str).astype(dtype) for size in (1, 0, 3)]
    at = np.int32(position)
    assert_same(native(*after_construct("SequenceAt", items, at)), [items[position]])
    assert_same(
        native(*after_construct("SequenceInsert", items, items[0], at)),
        [[*items[:position], items[0], *items[position:]]],
    )
    rest = [item for item in items if item is not items[position]]
    assert_same(native(*after_construct("SequenceErase", items, at)), [rest])


@pytest.mark.parametrize(
    ("op", "items", "inputs", "message"),
    [
        ("SequenceAt", [BLOCK], [1], "position 1 is out of range"),
        ("SequenceAt", [BLOCK], [-2], "position -2 is out of range"),
        ("SequenceErase", [], [], "out of range for a sequence of length 0"),
        ("SequenceInsert", [BLOCK], [BLOCK, 2], "position 2 is out of range"),
        ("SequenceInsert", [BLOCK], [1], "cannot hold int64"),
        ("SequenceLength", [BLOCK, 1], [], "mix the types"),
    ],
)
def test_refusals(op, items, inputs, message):
    with pytest.raises(kilter.Error, match=message):
        native(*after_construct(op, items, *inputs))


def test_a_tensor_is_no_sequence():
    refused("SequenceLength", [BLOCK], "must be a sequence")


@pytest.mark.parametrize("split", [None, 2, 7, np.int32([2, 0, 3])])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_split(split, keepdims):
    if split is None:
        items = np.split(BLOCK, 5, 1) if keepdims else list(BLOCK.swapaxes(0, 1))
    else:
        items = np.split(BLOCK, np.cumsum(split)[:-1] if np.ndim(split) else range(split, 5, split), 1)
    check("SplitToSequence", [BLOCK, split], [items], axis=-2, keepdims=keepdims)


@pytest.mark.parametrize(
    ("data", "split", "message"),
    [
        (BLOCK, 0, "must be positive"),
        (BLOCK, [1, 2], "add up to 2"),
        (BLOCK, [3, -1], "add up to 2"),
        (np.zeros((1 << 39, 0), np.float32), None, "over the limit"),
    ],
)
def test_split_refusals(data, split, message):
    refused("SplitToSequence", [data, split], message)


@pytest.mark.parametrize(("axis", "new_axis"), [(1, 0), (-2, 0), (0, 1), (2, 1), (-1, 1)])
def test_concat(axis, new_axis):
    items = [BLOCK, -BLOCK] if new_axis else [BLOCK, BLOCK[:, :0], BLOCK[:, 3:]]
    model, feed = after_construct("ConcatFromSequence", items, axis=axis, new_axis=new_axis)
    assert_same(native(model, feed), ort(model, feed))


@pytest.mark.parametrize(
    ("items", "new_axis", "message"),
    [
        ([], 0, "is empty"),
        ([BLOCK, BLOCK[:, :2]], 0, "cannot join"),
        ([BLOCK, BLOCK[0]], 0, "cannot join"),
        ([BLOCK, BLOCK[:1]], 1, "cannot join"),
    ],
)
def test_concat_refusals(items, new_axis, message):
    with pytest.raises(kilter.Error, match=message):
        native(*after_construct("ConcatFromSequence", items, axis=0, new_axis=new_axis))


def test_an_empty_optional():
    make = helper.make_node(
        "Optional", [], ["none"], type=helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
    )
    has = helper.make_node("OptionalHasElement", ["none"], ["has"])
    assert_same(native(graph_model([make, has], {}, ["none", "has"]), {}), [None, np.array(False)])
    get = helper.make_node("OptionalGetElement", ["none"], ["value"])
    with pytest.raises(kilter.Error, match="optional input is empty"):
        native(graph_model([make, get], {}, ["value"]), {})
    refused("Optional", [], "an input or a type")
