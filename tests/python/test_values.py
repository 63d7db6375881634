"""Every kind of value, on its way through the Python module."""

import subprocess
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from kilter import Error, InferenceSession

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
STRINGS = helper.make_tensor_type_proto(TensorProto.STRING, None)
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
MAP = helper.make_map_type_proto(TensorProto.STRING, FLOATS)
NUMERIC_TYPES = sorted(set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING})
ONES = np.ones(3, np.float32)


def model_of(nodes, inputs, outputs, stored=(), **fields):
    graph = helper.make_graph(nodes, "graph", inputs, outputs, stored, doc_string="of the graph")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10, **fields)


def passing(value_type, name="x"):
    """A model whose output is its input."""
    port = helper.make_value_info(name, value_type)
    return model_of([], [port], [port])


def passed(value_type, value):
    return InferenceSession(passing(value_type)).run(None, {"x": value})[0]


@pytest.mark.parametrize("element", NUMERIC_TYPES, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("shape", [(), (3, 5), (0, 2)])
def test_every_type_is_laid_out_as_in_a_file(element, shape):
    dtype = helper.tensor_dtype_to_np_dtype(element)
    array = np.random.default_rng(0).integers(-2, 3, shape).astype(np.float32).astype(dtype)
    port = helper.make_tensor_value_info("x", element, None)
    outputs = [port, helper.make_tensor_value_info("stored", element, None)]
    model = model_of([], [port], outputs, [numpy_helper.from_array(array, "stored")])
    for found in InferenceSession(model).run(None, {"x": array}):
        assert (found.dtype, found.shape) == (dtype, shape)
        np.testing.assert_array_equal(found.astype(np.complex64), array.astype(np.complex64))


def test_an_array_may_be_strided_unaligned_or_read_only():
    unaligned = np.frombuffer(b"\0" + ONES.tobytes(), np.float32, offset=1)
    for array in (np.arange(6, dtype=np.float32).reshape(2, 3).T, unaligned, np.broadcast_to(ONES, (2, 3))):
        np.testing.assert_array_equal(passed(FLOATS, array), array)
    nibbles = np.arange(-4, 5).astype(ml_dtypes.int4)[::2]
    assert passed(helper.make_tensor_type_proto(TensorProto.INT4, None), nibbles).tolist() == [
        -4,
        -2,
        0,
        2,
        4,
    ]


@pytest.mark.parametrize("scalar", [np.float32(1.5), 1.5, np.array(1.5, np.float32)])
def test_scalars(scalar):
    found = passed(FLOATS, scalar)
    assert (found.dtype, found.shape, found) == (np.float32, (), 1.5)


def test_strings():
    texts = [["", "naïve"], ["a\0b", "日本"]]
    for value in (texts, np.array(texts), np.array(texts, object)):
        found = passed(STRINGS, value)
        assert (found.dtype, found.tolist()) == (object, texts)
    assert passed(STRINGS, "one").tolist() == "one"


def test_text_that_is_not_utf8_keeps_its_bytes():
    found = passed(STRINGS, np.array([b"\xff\xfe"], object))
    assert found[0].encode(errors="surrogateescape") == b"\xff\xfe"
    assert passed(STRINGS, found).tolist() == found.tolist()
    session = InferenceSession(passing(FLOATS, "@@").SerializeToString().replace(b"@@", b"\xff@"))
    assert session.run(["\udcff@"], {session.get_inputs()[0].name: ONES})[0].tolist() == [1, 1, 1]
    broken = model_of(
        [helper.make_node("Add", ["@@", "@@"], ["y"])], [], [helper.make_value_info("y", FLOATS)]
    )
    with pytest.raises(Error, match="xff@"):
        InferenceSession(broken.SerializeToString().replace(b"@@", b"\xff@"))


def test_sequences_and_maps():
    assert [item.tolist() for item in passed(SEQUENCE, [ONES, ONES[:0], [[2]]])] == [[1, 1, 1], [], [[2]]]
    assert passed(SEQUENCE, []) == []
    for entries in ({"b": 1.5, "a": 2.0}, {}):
        assert passed(MAP, entries) == entries
    for maps in ([{"a": 1.0, "b": 2.0}, {"b": 3.0, "a": 4.0}], []):
        assert passed(helper.make_sequence_type_proto(MAP), maps) == maps


def test_an_optional_may_be_none_or_left_out():
    session = InferenceSession(passing(helper.make_optional_type_proto(FLOATS)))
    assert session.run(None, {}) == session.run(None, {"x": None}) == [None]
    assert session.run(None, {"x": ONES})[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("value_type", "value", "message"),
    [
        (FLOATS, None, "takes an array, found NoneType"),
        (FLOATS, np.float64(1), "takes float32, found float64"),
        (FLOATS, ONES.astype(">f4"), "takes float32, found >f4"),
        (helper.make_tensor_type_proto(TensorProto.INT64, None), [1.5], "cannot hold"),
        (STRINGS, ONES, "input 'x': expected strings, found float"),
        (STRINGS, ["\ud800"], "lone surrogate"),
        (SEQUENCE, ONES, "takes a list, found ndarray"),
        (SEQUENCE, [ONES, np.ones(1)], "takes float32, found float64"),
        (MAP, [1], "takes a dict"),
        (MAP, {1: 1.0}, "expected strings, found int"),
        (helper.make_sequence_type_proto(MAP), [{"a": 1}, {"b": 1}], "the same keys"),
    ],
)
def test_a_wrong_value_is_an_error(value_type, value, message):
    with pytest.raises(Error, match=message):
        passed(value_type, value)


@pytest.mark.parametrize(
    "value_type",
    [
        *(
            helper.make_tensor_type_proto(element, [2, "n", None])
            for element in (1, 8, 9, 11, 16, 17, 20, 22)
        ),
        SEQUENCE,
        MAP,
        helper.make_sequence_type_proto(MAP),
        helper.make_optional_type_proto(SEQUENCE),
    ],
)
def test_types_are_spelt_as_onnx_runtime_does(value_type):
    model = passing(value_type).SerializeToString()
    ours, theirs = (
        InferenceSession(model).get_inputs()[0],
        onnxruntime.InferenceSession(model).get_inputs()[0],
    )
    assert (ours.type, ours.shape) == (theirs.type, theirs.shape)


def test_metadata_is_onnx_runtimes():
    port = helper.make_value_info("x", FLOATS)
    model = model_of(
        [], [port], [port], producer_name="us", domain="org.us", doc_string="why", model_version=7
    )
    helper.set_model_props(model, {"key": "value"})
    ours = vars(InferenceSession(model).get_modelmeta())
    theirs = onnxruntime.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert ours == {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}


def affine():
    """x * scale + shift, where both are inputs with stored values."""
    nodes = [helper.make_node("Mul", ["x", "scale"], ["m"]), helper.make_node("Add", ["m", "shift"], ["y"])]
    ports = [helper.make_value_info(name, FLOATS) for name in ("scale", "x", "shift", "y")]
    stored = [numpy_helper.from_array(2 * ONES, "scale"), numpy_helper.from_array(0 * ONES, "shift")]
    return model_of(nodes, ports[:3], ports[3:], stored)


@pytest.mark.parametrize("level", range(4))
def test_a_fed_initializer_overrides_the_stored_one(level):
    session = InferenceSession(affine(), level=level)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["scale", "shift"]
    for fed, expected in [
        ({}, 2),
        ({"shift": 5}, 7),
        ({"shift": 1, "scale": 3}, 4),
        ({"shift": 6}, 8),
        ({}, 2),
    ]:
        assert session.run(None, {"x": ONES, **fed})[0].tolist() == [expected] * 3
    with pytest.raises(Error, match="takes the inputs"):
        session.run(None, {"shift": ONES})


def test_outputs_are_the_callers_own():
    session = InferenceSession(affine())
    first = session.run(None, {"x": ONES})[0]
    session.run(None, {"x": 5 * ONES})
    del session
    assert first.tolist() == [2, 2, 2]
    assert not np.shares_memory(passed(FLOATS, ONES), ONES)


def test_a_contiguous_input_is_not_copied():
    nodes = [helper.make_node("Shape", ["x"], ["y"])]
    session = InferenceSession(
        model_of(nodes, [helper.make_value_info("x", FLOATS)], [helper.make_empty_tensor_value_info("y")])
    )
    array = np.zeros((1000, 1000), np.float32)
    peaks = []
    for value in (array, array.T):
        tracemalloc.start()
        session.run(None, {"x": value})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < array.nbytes / 100 < array.nbytes <= peaks[1]


def test_an_endless_loop_times_out_and_lets_other_threads_run():
    flag, step = (helper.make_tensor_value_info(*port, []) for port in [("go", 9), ("step", 7)])
    carried = helper.make_value_info("carried", FLOATS)
    body = helper.make_graph([], "body", [step, flag, carried], [flag, carried])
    nodes = [helper.make_node("Loop", ["", "start", "x"], ["y"], body=body)]
    inputs = [
        helper.make_tensor_value_info("start", TensorProto.BOOL, []),
        helper.make_value_info("x", FLOATS),
    ]
    session = InferenceSession(
        model_of(nodes, inputs, [helper.make_value_info("y", FLOATS)]), fallback=False, timeout=0.5
    )
    woke = threading.Event()
    threading.Timer(0.05, woke.set).start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so the timer can run only where the GIL is given up
    try:
        with pytest.raises(Error, match=r"time limit of 0\.5 s"):
            session.run(None, {"start": True, "x": ONES})
        assert woke.is_set()
    finally:
        sys.setswitchinterval(interval)
    assert session.run(None, {"start": False, "x": ONES})[0].tolist() == [1, 1, 1]


def test_only_numpy_is_needed(tmp_path):
    (tmp_path / "plain.onnx").write_bytes(affine().SerializeToString())
    brain_floats = helper.make_tensor_type_proto(TensorProto.BFLOAT16, None)
    (tmp_path / "brain.onnx").write_bytes(passing(brain_floats).SerializeToString())
    script = (
        "import sys; sys.modules.update(onnx=None, onnxruntime=None, ml_dtypes=None); import kilter\n"
        "print(kilter.InferenceSession('plain.onnx').run(None, {'x': [1, 2, 3]})[0])\n"
        "kilter.InferenceSession('brain.onnx').run(None, {'x': [1]})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout == "[2. 4. 6.]\n"
    assert "kilter.Error: NumPy has no bfloat16; add it with: pip install" in done.stderr
