"""Nodes that the engine lacks run on ONNX Runtime."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from kilter import Error, FallbackNode, FallbackWarning, InferenceSession
from oracle import assert_same, graph_model, ort

OPSETS = {"": 21, "com.microsoft": 1}
SQUARE = np.array([[4, 1], [2, 3]], np.float32)
INVERSE = np.linalg.inv(SQUARE)


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def lacking(op, inputs, outputs, **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


def model_of(nodes, outputs="y", stored=None, opsets=OPSETS, **feed):
    return graph_model(nodes, feed or {"x": SQUARE}, outputs.split(), stored, opsets)


def load(model, **options):
    with pytest.warns(FallbackWarning):
        return InferenceSession(model, **options)


def regions_of(session):
    return [[item.name for item in region] for region in session.get_fallback_regions()]


def body_of(nodes, inputs, outputs, stored=()):
    types = {"i": (TensorProto.INT64, []), "go": (TensorProto.BOOL, [])}

    def ports(names):
        return [
            helper.make_tensor_value_info(name, *types.get(name, (TensorProto.FLOAT, None)))
            for name in names.split()
        ]

    return helper.make_graph(nodes, "body", ports(inputs), ports(outputs), stored)


BETWEEN = model_of([node("Add", "x x", "a"), lacking("Inverse", "a", "b"), node("Mul", "b x", "y")])
# The engine has the operator, but takes at most 64 inputs.
LONG_PRODUCT = node("Einsum", "x " * 65, "y", equation=",".join("i" * 65) + "->i")
# It knows no operator at this opset, so all of a model falls back.
LATER_OPSETS = {"": 28, "ai.onnx.ml": 1}


@pytest.mark.parametrize("level", range(4))
def test_a_lacking_node_between_native_ones(level):
    with pytest.warns(FallbackWarning, match=r"runs 1 of this model's nodes.* lacks com\.microsoft\.Inverse"):
        session = InferenceSession(BETWEEN, level=level)
    assert session.get_fallback_regions() == [[FallbackNode("b", "com.microsoft.Inverse", 1, "")]]
    for x in (SQUARE, 3 * np.eye(5, dtype=np.float32), SQUARE):
        assert_same(session.run(None, {"x": x}), [np.linalg.inv(x + x) * x])


def test_a_native_model_needs_no_library_and_gives_no_warning(tmp_path):
    with warnings.catch_warnings(action="error"):
        session = InferenceSession(
            model_of([node("Add", "x x", "y")]), fallback_library=tmp_path / "absent.so"
        )
    assert session.get_fallback_regions() == []


def test_adjacent_nodes_share_a_region():
    nodes = [
        lacking("Inverse", "x", "a"),
        node("Add", "x x", "beside"),
        lacking("Trilu", "a k", "b"),
        lacking("CDist", "b beside", "y"),
    ]
    model = model_of(nodes, "y a", {"k": np.int64(0)})
    session = load(model)
    assert regions_of(session) == [["a", "b", "y"]]
    assert_same(session.run(None, {"x": SQUARE}), ort(model, {"x": SQUARE}))


@pytest.mark.parametrize("level", [0, 3])
def test_regions_that_read_the_same_value_stay_apart(level):
    nodes = [
        lacking("Inverse", "x", "a"),
        node("Add", "a x", "b"),
        lacking("Trilu", "x", "c"),
        node("Mul", "b c", "y"),
    ]
    session = load(model_of(nodes), level=level)
    assert regions_of(session) == [["a"], ["c"]]
    assert_same(session.run(None, {"x": SQUARE}), [(INVERSE + SQUARE) * np.triu(SQUARE)])


def test_a_region_may_read_only_constants():
    session = load(model_of([lacking("Inverse", "w", "a"), node("Add", "a x", "y")], stored={"w": SQUARE}))
    assert_same(session.run(None, {"x": SQUARE}), [INVERSE + SQUARE])


def test_the_size_of_an_output_may_depend_on_the_data():
    session = load(
        model_of(
            [lacking("Unique", "x", "a unread counts"), node("Add", "a a", "y")], "y counts", x=SQUARE[0]
        )
    )
    for x, doubled, counts in [([2, 1, 2], [4, 2], [2, 1]), ([5, 5, 5], [10], [3]), ([], [], [])]:
        assert [found.tolist() for found in session.run(None, {"x": x})] == [doubled, counts]


def test_strings():
    texts = np.array(["", "naïve", "a\0b"], object)
    nodes = [lacking("ExpandDims", "x axis", "y"), lacking("MurmurHash3", "x", "hashes")]
    model = model_of(nodes, "y hashes", {"axis": np.int32(0)}, x=texts)
    assert_same(load(model).run(None, {"x": texts}), [texts[None], ort(model, {"x": texts})[1]])


@pytest.mark.parametrize("level", [0, 3])
def test_inside_a_loop(level):
    steps = [lacking("Inverse", "carried", "a"), lacking("Trilu", "x", "b"), node("Add", "a b", "next")]
    loop = helper.make_node("Loop", ["n", "", "x"], ["y"], body=body_of(steps, "i go carried", "go next"))
    session = load(model_of([loop], stored={"n": np.int64(3)}), level=level)
    assert regions_of(session) == [["a", "b"]]
    expected = SQUARE
    for _ in range(3):
        expected = np.linalg.inv(expected) + np.triu(SQUARE)
    assert_same(session.run(None, {"x": SQUARE}), [expected])


def test_inside_a_function():
    cut = lacking("Trilu", "in k", "out")
    cut.attribute.append(helper.make_attribute_ref("upper", onnx.AttributeProto.INT))
    imports = [helper.make_opsetid("com.microsoft", 1)]
    calls = [
        node("Cut", "x", "a", domain="local", name="first", upper=0),
        node("Cut", "x one", "b", domain="local", name="second", upper=1),
    ]
    model = model_of(calls, "a b", {"one": np.int64(1)}, {"": 21, "local": 1})
    model.functions.append(
        helper.make_function("local", "Cut", ["in", "k"], ["out"], [cut], imports, ["upper"])
    )
    session = load(model)
    assert regions_of(session) == [["first/out"], ["second/out"]]
    assert_same(session.run(None, {"x": SQUARE}), [np.tril(SQUARE), np.triu(SQUARE, 1)])


def test_a_node_that_the_engine_refuses():
    session = load(model_of([LONG_PRODUCT], x=SQUARE[0]))
    assert "65 inputs" in session.get_fallback_regions()[0][0].reason
    assert session.run(None, {"x": [2, -1]})[0].tolist() == [2.0**65, -1]


def test_a_type_that_both_refuse_gives_both_reasons():
    model = model_of([node("Add", "x x", "y")], x=np.ones(1, np.complex64))
    with pytest.raises(Error, match=r"Add \(opset 21: .* type complex64\), .* failed too: .*complex64"):
        InferenceSession(model)


def test_sequences_and_optionals():
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    nodes = [node("SequenceInsert", "items x", "longer"), node("Identity", "maybe", "same")]
    model = model_of(nodes, "longer same", opsets=LATER_OPSETS)
    model.graph.input.append(helper.make_value_info("items", helper.make_sequence_type_proto(floats)))
    model.graph.input.append(helper.make_value_info("maybe", helper.make_optional_type_proto(floats)))
    session = load(model)
    assert [port.type for port in session.get_outputs()] == ["seq(tensor(float))", "optional(tensor(float))"]
    for maybe in (None, SQUARE[1]):
        found = session.run(None, {"x": SQUARE, "items": [SQUARE[0]], "maybe": maybe})
        assert_same(found, [[SQUARE[0], SQUARE], maybe])
    with pytest.raises(Error, match="cannot be given an empty sequence"):
        session.run(None, {"x": SQUARE, "items": []})


@pytest.mark.parametrize(
    "element", [TensorProto.INT4, TensorProto.UINT2, TensorProto.INT2, TensorProto.FLOAT8E8M0]
)
def test_narrow_types(element):
    x = np.array([1, 0, 1, 1, 0] if element != TensorProto.FLOAT8E8M0 else [1, 2, 4], np.float32)
    narrow = x.astype(helper.tensor_dtype_to_np_dtype(element))
    nodes = [node("Cast", "x", "down", to=element), node("Cast", "narrow", "up", to=TensorProto.FLOAT)]
    session = load(model_of(nodes, "down up", opsets=LATER_OPSETS, x=x, narrow=narrow))
    assert_same(session.run(None, {"x": x, "narrow": narrow}), [narrow, x])


def test_external_data_inside_a_region_is_found_from_the_models_folder(tmp_path):
    def save(location):
        weight = TensorProto(
            name="w", data_type=TensorProto.FLOAT, dims=[2, 2], data_location=TensorProto.EXTERNAL
        )
        weight.external_data.add(key="location", value=location)
        branch = body_of([node("Add", "x w", "sum")], "", "sum", [weight])
        choice = node("If", "flag", "y", then_branch=branch, else_branch=branch)
        model = model_of([choice], stored={"flag": True}, opsets=LATER_OPSETS)
        (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
        return tmp_path / "inner/model.onnx"

    (tmp_path / "inner").mkdir()
    for folder in (tmp_path, tmp_path / "inner"):
        (folder / "w.bin").write_bytes(SQUARE.tobytes())
    assert_same(load(save("w.bin")).run(None, {"x": SQUARE}), [2 * SQUARE])
    with pytest.raises(Error, match="folder"):
        InferenceSession(save("../w.bin"))


def test_threads_share_a_region():
    session = load(BETWEEN)
    squares = [scale * np.eye(scale, dtype=np.float32) + 1 for scale in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: session.run(None, {"x": x})[0], squares))
    assert_same(found, [np.linalg.inv(x + x) * x for x in squares])


def test_versions_newer_than_onnx_runtimes_matter_only_where_used():
    model = model_of(BETWEEN.graph.node, opsets={"": 27, "ai.onnx.ml": 99, "com.microsoft": 1})
    model.ir_version = 99
    assert_same(load(model).run(None, {"x": SQUARE}), [INVERSE / 2 * SQUARE])


def test_an_operator_that_neither_has_is_one_clean_error(capfd):
    model = model_of([node("Guess", "x", "y", domain="org.example")], opsets={"": 21, "org.example": 2})
    with pytest.raises(
        Error, match=r"lacks org\.example\.Guess \(opset 2\), and the fallback failed too: .*Guess"
    ):
        InferenceSession(model)
    assert capfd.readouterr().err == ""


def test_a_failed_run_is_one_clean_error(capfd):
    session = load(model_of([lacking("Trilu", "x k", "y")], x=SQUARE, k=np.zeros(1, np.int64)))
    with pytest.raises(Error, match=r"ONNX Runtime says: .*k should be") as error:
        session.run(None, {"x": SQUARE, "k": [0, 1]})
    assert not any(noise in str(error.value) for noise in ("\n", ".cc:", "onnxruntime::"))
    assert capfd.readouterr().err == ""
    assert_same(session.run(None, {"x": SQUARE, "k": [0]}), [np.triu(SQUARE)])


def test_with_the_fallback_off_every_lacking_operator_is_listed():
    nodes = [lacking("Inverse", "x", "a"), node("Add", "a x", "b"), lacking("CDist", "b x", "y")]
    with pytest.raises(Error, match=r"CDist \(opset 1\), com\.microsoft\.Inverse \(opset 1\); .* turned off"):
        InferenceSession(model_of(nodes), fallback=False)


def test_an_absent_library_says_how_to_install_one(tmp_path):
    with pytest.raises(Error, match=r"lacks com\.microsoft\.Inverse.*absent\.so.*pip install onnxruntime"):
        InferenceSession(BETWEEN, fallback_library=tmp_path / "absent.so")


def in_new_process(folder, model, script):
    onnx.save(model, folder / "model.onnx")
    command = [sys.executable, "-c", f"import sys, kilter\n{script}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_the_onnxruntime_package_is_used_but_not_imported(tmp_path):
    script = (
        "kilter.InferenceSession('model.onnx')\n"
        "print('onnxruntime' in sys.modules, 'capi/libonnxruntime' in open('/proc/self/maps').read())"
    )
    done = in_new_process(tmp_path, BETWEEN, script)
    assert done.stdout == "False True\n"
    assert "FallbackWarning" in done.stderr


def test_an_older_library_gets_an_opset_that_it_knows(tmp_path):
    """Without the package, the loader finds the toolchain's ONNX Runtime, which predates opset 27."""
    script = (
        "sys.modules['onnxruntime'] = None\n"
        "print(kilter.InferenceSession('model.onnx').run(None, {'x': [1, -1]})[0])"
    )
    model = model_of([LONG_PRODUCT], opsets={"": 27}, x=SQUARE[0])
    assert in_new_process(tmp_path, model, script).stdout == "[ 1. -1.]\n"
