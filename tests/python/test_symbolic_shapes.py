"""What compiling infers from shape arithmetic: enough to be useful, and nothing that a run contradicts."""

import itertools

import numpy as np
import onnx.parser
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import kilter
from oracle import assert_same, ort


def shape_model(body):
    """`body` makes y from x[B, S, 12]; b and s are its free sizes, as vectors."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        test (float[B, S, 12] x) => (float y)
        <int64[1] open = {{-1}}, int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}},
         int64[1] four = {{4}}, int64[1] far = {{{2**63 - 1}}}, int64 first = {{0}}, int64 step = {{1}}>
        {{
            shape = Shape(x)
            b = Slice(shape, zero, one)
            length = Gather(shape, step)
            s = Unsqueeze(length, zero)
            {body}
        }}""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def reshape(source, sizes, attributes=""):
    return f"sizes = Concat<axis=0>({sizes}) y = Reshape{attributes}({source}, sizes)"


RANGE = "r = Range({}, {}, step) y = Cast<to=1>(r)"
MIXED = "c = Slice(x, zero, four) t = Transpose<perm=[1, 0, 2]>(c) m = Add(x, t) "
HEADS = "all = Concat<axis=0>(sizes, open, four) y = Reshape({}, all)"
CASES = [
    (reshape("x", "b, s, open, four"), ["B", "S", 3, 4]),
    ("n = Mul(b, s) " + reshape("x", "n, open"), [None, None]),
    ("f = Flatten<axis=2>(x) " + reshape("f", "b, s, open", "<allowzero=1>"), ["B", "S", 12]),
    ("f = Flatten<axis=2>(x) " + reshape("f", "b, s, open"), ["B", None, None]),
    (reshape("x", "s, b, open"), [None, None, None]),
    ("m = Sub(s, two) " + reshape("x", "b, four, m", "<allowzero=1>"), ["B", 4, None]),
    ("t = Slice(x, one, far, one) " + reshape("t", "zero, zero, open, two"), ["B", None, 6, 2]),
    ("n = ReduceProd(shape) " + reshape("x", "n, open", "<allowzero=1>"), [None, 1]),
    ("head, tail = Split<num_outputs=2>(shape) y = ConstantOfShape(head)", ["B", "S"]),
    ("back = Slice(shape, open, zero, zero, open) y = ConstantOfShape(back)", [12, "S"]),
    ("sizes = Concat<axis=0>(s, b, one, s) y = Expand(x, sizes)", ["S", "B", "S", 12]),
    ("sizes = Concat<axis=0>(s, one, one) y = Expand(x, sizes)", [None, "S", 12]),
    ("c = ReduceSum(x, zero) times = Concat<axis=0>(s, one, two) y = Tile(c, times)", ["S", "S", 24]),
    ("y = Slice(x, zero, s, one)", ["B", "S", 12]),
    ("y = Slice(x, zero, s, two)", ["B", "S", None]),
    (MIXED + "sizes = Shape<end=2>(m) " + HEADS.format("m"), [None, None, 3, 4]),
    (MIXED + "sizes = Shape<end=2>(m) n = Add(t, m) " + HEADS.format("n"), [None, None, 3, 4]),
    (MIXED + "sizes = Shape<end=2>(x) " + HEADS.format("m"), [None, None, None, 4]),
    (RANGE.format("first", "length"), ["S"]),
    ("n = Size(x) end = Add(n, length) " + RANGE.format("n", "end"), ["S"]),
    ("end = Sub(length, step) " + RANGE.format("first", "end"), [None]),
]


@pytest.mark.parametrize(("body", "inferred"), CASES)
def test_inferred_shapes_hold_in_every_run(body, inferred):
    model = shape_model(body)
    # Higher levels drop a Reshape that changes nothing, and with it the refusal of an invalid empty shape.
    session = kilter.InferenceSession(model.SerializeToString(), level=0, fallback=False)
    assert session.get_outputs()[0].shape == inferred
    compared = 0
    for batch, length in itertools.product([0, 1, 3], repeat=2):
        feed = {"x": np.arange(batch * length * 12, dtype=np.float32).reshape(batch, length, 12)}
        try:
            found = session.run(None, feed)
        except kilter.Error:
            if batch * length > 0:
                with pytest.raises((Fail, InvalidArgument)):
                    ort(model, feed)
            continue
        assert_same(found, ort(model, feed))
        for promised, size in zip(inferred, found[0].shape, strict=True):
            assert {"B": batch, "S": length, None: size}.get(promised, promised) == size
        compared += 1
    assert compared > 0
