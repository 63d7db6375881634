"""What is particular to .tflite files: reading them, signatures, quantisation and LiteRT's limits."""

import json

import numpy as np
import pytest

import tflite_models
from test_workers import said
from tflite_models import Graph

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.normal(size=(5, 3)).astype(np.float32)
ROWS = RANDOM.normal(size=(6, 4)).astype(np.float32)
both_runtimes = pytest.mark.parametrize("runtime", ["litert", "openvino"])


@pytest.fixture
def call(kilter, tmp_path):
    return lambda *arguments, **options: kilter(*arguments, cwd=tmp_path, **options)


@pytest.fixture
def run(call, tmp_path):
    def outputs(target, **feed):
        np.savez(tmp_path / "in.npz", **feed)
        call("run", target, "--input", "in.npz", "--output", "out.npz")
        return dict(np.load(tmp_path / "out.npz"))

    return outputs


def two_signatures(path):
    graphs = [Graph("double"), Graph("serving_default")]
    for graph, factor in zip(graphs, (2, 10), strict=True):
        graph.output("y", graph.mul(graph.input("x", [None, 4]), graph.constant(np.float32([factor]))))
    return tflite_models.save(path, *graphs)


def test_inspect_gives_ports_quantisation_operators_and_parameters(call, tmp_path):
    g = Graph()
    x = g.input("x", [None, 3], np.int8, (0.5, -3))
    g.output("y", g.dequantize(g.dense(x, WEIGHTS, quantization=(0.25, 7))))
    g.input("channels", [1, 2], np.int8, ([0.5, 2], [0, 1], 1), tensor_name="channels")
    g.input("plain", [], np.uint8, (0, 0), tensor_name="plain")
    g.save(tmp_path / "model.bin")

    text = said(call("inspect", "model.bin", "--out", "r.json"))
    assert "int8[?, 3] scale 0.5, zero point -3 tensor serving_default_x:0" in text
    assert "2 scales on axis 1, 0.5 to 2" in text
    model = json.loads((tmp_path / "r.json").read_text())["inspection"]
    assert model["operators"] == {"DEQUANTIZE": 1, "FULLY_CONNECTED": 1}
    assert (model["parameters_by_type"], model["parameter_bytes"]) == ({"int8": 15, "int32": 5}, 35)
    assert model["inputs"][1:] == [
        {
            "name": "channels",
            "type": "int8[1, 2]",
            "quantization": {"scales": [0.5, 2], "zero_points": [0, 1], "axis": 1},
        },
        {"name": "plain", "type": "uint8[]"},
    ]


@pytest.mark.parametrize("target", ["m.tflite", "m.tflite@litert", "m.tflite@tflite", "m.tflite@openvino"])
def test_list_io_is_the_same_from_the_file_and_from_a_runtime(call, tmp_path, target):
    tflite_models.dense(tmp_path / "m.tflite", WEIGHTS, None, None, (0.5, -3), (0.25, 7))
    text = said(call("run", target, "--list-io"))
    assert "input x int8[?, 3] scale 0.5, zero point -3 tensor serving_default_x:0" in text
    assert "output y int8[?, 5] scale 0.25, zero point 7 tensor StatefulPartitionedCall:0" in text


def test_the_content_chooses_the_runtime(call, tmp_path):
    tflite_models.dense(tmp_path / "m.onnx", WEIGHTS)
    assert "m.onnx@litert" in call("run", "m.onnx").stdout
    for runtime in ("native", "ort", "tract", "lightgbm"):
        assert "is a .tflite model" in said(call("run", f"m.onnx@{runtime}", expect=2))


@both_runtimes
@pytest.mark.parametrize("signature", ["serving_default", None])
def test_outputs_stored_in_another_order_keep_their_names(run, tmp_path, runtime, signature):
    tflite_models.permuted_outputs(tmp_path / "m.tflite", signature=signature)
    found = run(f"m.tflite@{runtime}", x=ROWS)
    for step in (1, 2, 3):
        np.testing.assert_array_equal(found[f"plus{step}"], ROWS + step)


def test_a_signature_can_be_chosen(call, run, tmp_path):
    two_signatures(tmp_path / "m.tflite")
    np.testing.assert_array_equal(run("m.tflite", x=ROWS)["y"], ROWS * 10)
    np.testing.assert_array_equal(run("m.tflite,signature=double", x=ROWS)["y"], ROWS * 2)
    assert "it has 'double'" in said(call("run", "m.tflite,signature=triple", expect=2))
    assert "first signature" in said(call("run", "m.tflite@openvino", expect=2))
    assert "serving_default (the default)" in call("inspect", "m.tflite").stdout


@both_runtimes
def test_quantised_tensors_go_over_raw(run, tmp_path, runtime):
    g = Graph()
    x = g.input("x", [1, 4], np.int8, (0.5, -3))
    g.output("y", g.add(x, x, (1.0, 10)))
    g.save(tmp_path / "m.tflite")
    x = np.int8([[-128, -3, 0, 127]])
    np.testing.assert_array_equal(
        run(f"m.tflite@{runtime}", x=x)["y"], np.int8([[-115, 10, 13, 127]]), strict=True
    )


@pytest.mark.parametrize(("level", "kernels"), [(0, "reference"), (1, "built-in"), (3, "XNNPACK")])
def test_each_level_convolves(call, run, tmp_path, level, kernels):
    tflite_models.conv(tmp_path / "m.tflite", WEIGHTS.reshape(5, 1, 1, 3), [None, 2, 2, 3])
    x = ROWS.reshape(2, 2, 2, 3)
    np.testing.assert_allclose(run(f"m.tflite,level={level}", x=x)["y"], x @ WEIGHTS.T, atol=1e-6)
    assert kernels in call("run", "m.tflite", "--level", level).stdout


def test_the_level_reaches_the_library(call, tmp_path):
    """Sums in another order round otherwise."""
    weights = np.random.default_rng(2).normal(size=(64, 1000))
    tflite_models.dense(tmp_path / "m.tflite", weights)
    call("check", "m.tflite", "m.tflite,level=2", "--atol", 0, "--rtol", 0)
    call("check", "m.tflite", "m.tflite,level=0", "--atol", 0, "--rtol", 0, expect=1)


def test_an_output_that_equals_the_filler_is_kept(run, tmp_path):
    tflite_models.quantized_identity(tmp_path / "m.tflite", dtype=np.uint8, quantization=(1, 0))
    x = np.uint8([[0xA5] * 4, [0x5A] * 4])
    np.testing.assert_array_equal(run("m.tflite", x=x)["y"], x)


@pytest.mark.parametrize("level", [1, 3])
def test_a_shape_that_the_data_decides_is_followed(run, tmp_path, level):
    g = Graph()
    x = g.op("RESHAPE", [g.input("x", [None, 4]), g.input("sizes", [2], np.int32)], [None, None])
    g.output("y", g.add(x, x))
    g.save(tmp_path / "m.tflite")
    found = run(f"m.tflite,level={level}", x=ROWS, sizes=np.int32([3, 8]))
    np.testing.assert_array_equal(found["y"], 2 * ROWS.reshape(3, 8))


@pytest.mark.parametrize("first_dynamic", [True, False])
def test_an_output_that_litert_cannot_hand_over_is_never_made_up(call, tmp_path, first_dynamic):
    g = Graph()
    x = g.input("x", [None, 4])
    if not first_dynamic:
        x = g.op("RESHAPE", [x, g.input("sizes", [2], np.int32)], [None, None])
    g.output("places", g.op("WHERE", [x], [None, 2], np.int64))
    g.save(tmp_path / "m.tflite")
    np.savez(tmp_path / "in.npz", x=ROWS, **({} if first_dynamic else {"sizes": np.int32([3, 8])}))
    assert "depends on the data" in said(call("run", "m.tflite", "--input", "in.npz", expect=2))


def test_variables_are_reset_before_each_call(run, tmp_path):
    def handle_in(g):
        return g.op("VAR_HANDLE", [], [], "resource", options="VarHandleOptions", sharedName="total")

    start = Graph(None)
    start.effect("ASSIGN_VARIABLE", [handle_in(start), start.constant(np.ones((1, 4), np.float32))])
    g = Graph()
    g.effect("CALL_ONCE", [], "CallOnceOptions", initSubgraphIndex=1)
    handle = handle_in(g)
    total = g.add(g.op("READ_VARIABLE", [handle], [1, 4], np.float32), g.input("x", [1, 4]))
    g.effect("ASSIGN_VARIABLE", [handle, total])
    g.output("y", total)
    tflite_models.save(tmp_path / "m.tflite", g, start)
    np.testing.assert_array_equal(run("m.tflite", x=ROWS)["y"], ROWS + 1)


def test_variable_tensors_are_named_as_the_obstacle(call, tmp_path):
    g = Graph()
    g.output("y", g.add(g.input("x", [1, 4]), g.variable([1, 4])))
    g.save(tmp_path / "m.tflite")
    assert "variable tensors" in said(call("run", "m.tflite", expect=2))
    assert "State:" in call("inspect", "m.tflite").stdout


def test_cut_and_damaged_files_are_read_safely(call, tmp_path):
    whole = tflite_models.dense(tmp_path / "m.tflite", WEIGHTS, None, None, (0.5, -3), (0.25, 7)).read_bytes()
    for length in range(0, len(whole) - 8, 37):
        (tmp_path / "m.tflite").write_bytes(whole[:length])
        assert "m.tflite" in call("inspect", "m.tflite", expect=2).stderr
    random = np.random.default_rng(3)
    for _ in range(60):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(8, len(whole), 3)] = random.choice([0, 1, 127, 128, 255], 3)
        (tmp_path / "m.tflite").write_bytes(damaged.tobytes())
        assert call("inspect", "m.tflite", "--out", "r.json", expect=None).returncode in (0, 2)


@pytest.mark.parametrize(
    ("quantization", "message"),
    [((float("nan"), 0), "its scale is nan"), (([1, 2, 3], [0, 0, 0], 1), "3 scales along axis 1")],
)
def test_impossible_quantisation_is_refused(call, tmp_path, quantization, message):
    tflite_models.quantized_identity(tmp_path / "m.tflite", quantization=quantization)
    assert message in said(call("inspect", "m.tflite", expect=2))


@pytest.mark.parametrize("name", ["dtln/model_1", "resnet/float"])
def test_real_models_agree_across_runtimes(kilter, shared, name):
    file = shared / "tflite" / f"{name}.tflite"
    kilter(
        "check",
        f"{file},level=0",
        f"{file},level=1",
        file,
        f"{file}@openvino",
        "--atol",
        1e-3,
        "--rtol",
        1e-3,
    )


def test_a_real_export_agrees_on_tract_and_openvino(kilter, shared):
    file = shared / "tflite" / "dtln" / "model_1.onnx"
    kilter("check", f"{file}@ort", f"{file}@tract", f"{file}@openvino", "--atol", 1e-4, "--rtol", 1e-4)
