"""What `kilter check` says about where and why two networks differ."""

import itertools
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper

import faults
import networks
import tflite_models
from workshop import Workshop

RNG = np.random.default_rng(0)
TOKENS = {"ids": RNG.integers(0, 50, (2, 7)), "mask": np.array([[1] * 7, [1] * 5 + [0] * 2])}
IMAGES = {"image": RNG.standard_normal((2, 3, 16, 16), np.float32)}
NETWORKS = [(networks.encoder(14), TOKENS), (networks.encoder(20), TOKENS), (networks.cnn(17), IMAGES)]


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def check(shop, words, feed=None, expect=1, **options):
    """The first comparison's diagnosis, with all that was printed as `said`."""
    if feed is not None:
        np.savez(shop / "in.npz", **feed)
        words += " --input in.npz"
    result = shop(f"check {words}", expect=expect, **options)
    return (result["comparisons"][0]["diagnosis"] or {}) | {
        "said": result["said"],
        "stdout": result["stdout"],
    }


def check_graphs(shop, reference, candidate, feed=None, flags=""):
    shop.model(reference, "a.onnx")
    shop.model(candidate, "b.onnx")
    return check(shop, f"a.onnx@ort b.onnx@native {flags}", feed)


def on_ort(model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def changes_the_output(model, faulty, feed):
    expected = on_ort(model, feed)
    try:
        found = on_ort(faulty, feed)
    except Exception:  # the fault made an invalid model
        return False
    scale = np.sqrt(np.mean(expected**2))
    return found.shape != expected.shape or not np.allclose(found, expected, 2e-4, 2e-4 * scale)


def planted_faults(rng):
    for turn in itertools.count():
        model, feed = NETWORKS[2 if turn % 2 else rng.integers(2)]
        kind = list(faults.FAULTS)[turn % 3]
        faulty, node = faults.with_fault(model, kind, rng)
        if rng.random() < 0.5:
            faults.scramble(faulty, rng)
        if changes_the_output(model, faulty, feed):
            yield model, faulty, feed, (node.name, kind)


def check_each(kilter, folder, trials, expect):
    def check_one(numbered):
        number, (reference, candidate, feed, *_) = numbered
        shop = Workshop(kilter, folder / str(number))
        shop.folder.mkdir()
        shop.model(reference, "a.onnx")
        shop.model(candidate, "b.onnx")
        first, second = ("ort", "native") if number % 4 < 2 else ("native", "ort")
        return check(shop, f"a.onnx@{first} b.onnx@{second}", feed, expect)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(check_one, enumerate(trials)))


def test_a_planted_fault_is_traced_to_its_node(kilter, tmp_path):
    trials = list(itertools.islice(planted_faults(np.random.default_rng(1)), 100))
    answers = check_each(kilter, tmp_path, trials, expect=1)
    wrong = [
        (number, trial[-1], why["said"])
        for number, (trial, why) in enumerate(zip(trials, answers, strict=True))
        if (why["node"], why["cause"]) != trial[-1]
    ]
    assert len(wrong) <= 5, wrong
    assert not any(why["cause"] == "rounding" for why in answers)


def test_unchanged_copies_pass(kilter, tmp_path):
    rng, trials = np.random.default_rng(2), []
    for seed in range(100):
        make, opset, feed = [
            (networks.encoder, 14, TOKENS),
            (networks.encoder, 20, TOKENS),
            (networks.cnn, 17, IMAGES),
        ][seed % 3]
        same = make(opset, seed)
        if seed % 2:
            faults.scramble(same, rng)
        trials.append((make(opset, seed), same, feed))
    check_each(kilter, tmp_path, trials, expect=0)


def test_confused_resize_modes_are_named(shop, monkeypatch):
    graph = """g (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y) <float[4] scales = {1, 1, 2, 2}> {
      [grow] large = Resize<mode = "linear"%s>(x, , scales)  y = Neg(large) }"""
    ramp = {"x": np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2)}
    monkeypatch.setenv("COLUMNS", "80")
    why = check_graphs(shop, graph % ', coordinate_transformation_mode = "asymmetric"', graph % "", ramp)
    assert (why["cause"], why["node"]) == ("attribute", "grow")
    assert (
        "coordinate_transformation_mode is 'asymmetric' in the reference and 'half_pixel' in" in why["said"]
    )
    assert max(map(len, why["stdout"].splitlines())) <= 80


def test_a_weight_is_named_with_its_place_and_values(shop):
    graph = """g (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, 4, %s, 6}> {
      a = Tanh(x)  [dense] b = MatMul(a, w)  y = Sin(b) }"""
    why = check_graphs(shop, graph % "5", graph % "5.5")
    assert (
        "weight 'w' differs at [1, 1] only, which is 5 in the reference and 5.5 in the candidate"
        in why["said"]
    )
    assert [layer["max_abs_delta"] > 1e-3 for layer in why["layers"]] == [False, True, True]


def test_the_first_of_two_faults_is_named_and_a_harmless_one_is_not(shop):
    graph = """g (float[N, 16] x) => (float[N, 16] y) <float p = {%s}, float q = {%s}, float r = {%s}> {
      [shift] a = Add(x, p)  b = Softmax(a)  [small] c = Mul(b, q)  d = Sin(c)  [large] y = Mul(d, r) }"""
    why = check_graphs(shop, graph % (1, 3, 1), graph % (2, 3.01, 2))
    assert why["node"] == "small"
    assert "1 later node differs too" in why["said"]


def test_a_fault_is_found_between_graphs_that_are_built_differently(shop):
    candidate = networks.encoder(14)
    node = [node for node in candidate.graph.node if node.op_type == "MatMul"][-2]
    faults.change_weight(candidate, node, np.random.default_rng(0))
    faults.scramble(candidate, np.random.default_rng(0))
    why = check_graphs(shop, networks.encoder(20), candidate, TOKENS)
    assert (why["cause"], why["node"]) == ("weight", node.name)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[here] c = Sub(b, a)", "its inputs 'b' and 'a' are swapped"),
        ("[here] c = Sub(a, x)", "its input 1 is 'b' in the reference and 'x' in the candidate"),
        ("t = Sub(a, b)  [here] c = Relu(t)", "with Sub, and the candidate with Sub, Relu"),
    ],
)
def test_other_wiring_is_described(shop, nodes, words):
    graph = "g (float[N, 16] x) => (float[N, 16] y) { a = Sin(x)  b = Cos(x)  %s  y = Add(c, b) }"
    why = check_graphs(shop, graph % "c = Sub(a, b)", graph % nodes)
    assert why["node"] == "here"
    assert words in why["said"]


def test_a_fault_in_a_body_is_laid_at_its_node(shop):
    graph = """g (float[N, 16] x) => (float[N, 16] y) <bool yes = {1}> { a = Sin(x)  s = SplitToSequence(a)
      b = ConcatFromSequence<axis = 0>(s)
      [branch] c = If(yes) <then_branch = t () => (float[N, 16] p) { p = %s(b) },
                            else_branch = e () => (float[N, 16] q) { q = Neg(b) }>
      y = Exp(c) }"""
    why = check_graphs(shop, graph % "Abs", graph % "Relu")
    assert why["node"] == "branch"
    assert "'then_branch' differs" in why["said"]


def test_a_model_with_a_fixed_batch_is_explained_on_the_failing_row(shop):
    graph = "g (float[1, 4] x) => (float[1, 4] y) <float top = {%s}> { [cap] a = Min(x, top)  y = Neg(a) }"
    rows = np.zeros((5, 4), np.float32)
    rows[3, 1] = 1e6
    assert check_graphs(shop, graph % 1e5, graph % 2e5, {"x": rows})["node"] == "cap"


def test_the_runtime_that_is_far_from_float64_is_named(shop):
    """ONNX Runtime's Sigmoid is an approximation that has no digit right below about -17."""
    shop.model("g (float[N, 16] x) => (float[N, 16] y) { a = Neg(x)  [gate] b = Sigmoid(a)  y = Sqrt(b) }")
    why = check(shop, "m.onnx@ort m.onnx@native", {"x": np.linspace(15, 20, 16, dtype=np.float32)[None]})
    assert (why["cause"], why["node"]) == ("runtime", "gate")
    assert "ONNX Runtime computes it differently" in why["said"]


# Optimisers


def rerun_repro(shop, why):
    command = shlex.split(why["stdout"].partition("kilter check ")[2].replace("\\\n", " ").splitlines()[0])
    for model in (shop / "out").glob("*.onnx"):
        onnx.checker.check_model(model, full_check=True)
    return shop("check", *command, expect=1)


def operators_in(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_a_fault_that_exposing_a_tensor_hides(shop):
    """ONNX Runtime 1.24 folds the zeros into MaxPool's padding, which does not count as zeros."""
    library = next(Path(sys.prefix).glob("lib/libonnxruntime.so.1.24.*"), None)
    if library is None:
        pytest.skip("this toolchain has no ONNX Runtime with the fault")
    graph = """<ir_version: 8, opset_import: ["": 17]> g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y)
      <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
      a = Tanh(x)  b = Sinh(a)  [pad] c = Pad(b, pads)  [pool] d = MaxPool<kernel_shape = [3, 3]>(c)
      e = Add(d, a)  y = Sin(e) }"""
    shop.model(onnx.parser.parse_model(graph))
    feed = {"x": -np.ones((1, 1, 4, 4), np.float32)}
    why = check(shop, f"m.onnx@native m.onnx@ort,lib={library} --repro out", feed)
    assert (why["cause"], why["safe_level"]) == ("optimiser", 0)
    assert (
        "optimiser is at fault: it changes the result of node 'pad' (Pad) followed by node 'pool'"
        in why["said"]
    )
    assert "hides the fault" in why["said"]
    assert operators_in(shop / "out/model.onnx") == ["Pad", "MaxPool"]
    rerun_repro(shop, why)
    check(shop, f"m.onnx@native m.onnx@ort,lib={library},level=0", feed, expect=0)


def test_the_references_optimiser_can_be_at_fault(shop):
    """ONNX Runtime merges two quantisations in a row into one, though their steps differ."""
    shop.model("""g (float[N, 64] x) => (float[N, 64] y)
      <float coarse = {0.5}, float fine = {0.01}, uint8 zero = {128}> {
      a = Sin(x)  b = QuantizeLinear(a, coarse, zero)  c = DequantizeLinear(b, coarse, zero)
      d = QuantizeLinear(c, fine, zero)  e = DequantizeLinear(d, fine, zero)  y = Exp(e) }""")
    why = check(shop, "m.onnx@ort m.onnx@native --rtol 0 --atol 1e-3")
    assert (why["cause"], why["safe_level"]) == ("optimiser", 0)
    assert "level=0 to the reference" in why["said"]


# Rounding


def test_rounding_is_told_apart_and_the_offered_tolerance_fits(shop):
    shop.model(networks.encoder(20))
    why = check(shop, "m.onnx@ort m.onnx@native --rtol 0 --atol 1e-9", TOKENS)
    assert why["cause"] == "rounding"
    assert all(1e-8 < distance < 1e-4 for distance in why["from_float64"].values())
    flags = why["said"].partition("pass --rtol")[2].rstrip(".").split()[:3]
    check(shop, "m.onnx@ort m.onnx@native --rtol " + " ".join(flags).rstrip("."), TOKENS, expect=0)


def test_cancellation_is_rounding_however_large(shop):
    head = "g (float[N, 64] x) => (float[N, 64] y) <float big = {3000}>"
    why = check_graphs(
        shop,
        head + "{ a = Add(x, big)  y = Sub(a, big) }",
        head + "{ a = Add(x, big)  b = Add(a, big)  c = Sub(b, big)  y = Sub(c, big) }",
    )
    assert why["cause"] == "rounding"


def test_a_tiny_real_difference_is_not_rounding(shop):
    graph = "g (float[N, 64] x) => (float[N, 64] y) <float k = {%s}> { a = Mul(x, k)  y = Sin(a) }"
    why = check_graphs(shop, graph % "1", graph % "1.0000005", flags="--rtol 0 --atol 1e-8")
    assert why["cause"] in ("graph", "weight")


def test_an_operator_without_float64_is_named(shop):
    shop.model("""g (float[N, 64] x) => (float[N, 64] y) { a = Celu(x)  b = Erf(a)  y = Softmax(b) }""")
    why = check(shop, "m.onnx@ort m.onnx@native --rtol 0 --atol 1e-12")
    assert why["cause"] == "rounding"
    assert "Celu cannot run in float64" in why["said"]


def in_float16(model):
    """With float32 inputs and outputs, as converters leave it."""
    graph, cast = model.graph, onnx.helper.make_node
    for tensor in graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
        )
    graph.node[0].input[0], graph.node[-1].output[0] = "narrow", "last"
    graph.node.insert(0, cast("Cast", ["image"], ["narrow"], to=TensorProto.FLOAT16))
    graph.node.append(cast("Cast", ["last"], [graph.output[0].name], to=TensorProto.FLOAT))
    return model


def test_float16_is_precision_but_does_not_excuse_a_fault(shop):
    flags = "--rtol 1e-5 --atol 1e-5"
    why = check_graphs(shop, networks.cnn(17), in_float16(networks.cnn(17)), IMAGES, flags)
    assert why["cause"] == "precision"
    assert "computes in float16" in why["said"]
    faulty = networks.cnn(17)
    node = next(node for node in faulty.graph.node if node.op_type == "Relu")
    node.op_type = "Softplus"
    faults.scramble(faulty, np.random.default_rng(0))
    why = check_graphs(shop, networks.cnn(17), in_float16(faulty), IMAGES, flags)
    assert (why["cause"], why["node"]) == ("operator", node.name)


# Hints

IMAGE_MODEL = """g (float[1, 3, 3, 3] x) => (float[1, 3, 3, 3] y)
  <float[3, 3, 1, 1] w = {1, 2, 3, -4, 5, 6, 7, -8, 9}, float full = {255}, float two = {2}, float one = {1},
   int64[3] reversed = {2, 1, 0}> { %s }"""


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("a = Gather<axis = 1>(x, reversed)  y = Conv(a, w)", "channels reversed (RGB against BGR)"),
        ("a = Div(x, full)  y = Conv(a, w)", "multiplied by 255"),
        ("a = Mul(x, two)  b = Sub(a, one)  y = Conv(b, w)", "scaled from -1..1 to 0..1"),
        ("a = Gather<axis = 1>(x, reversed)  b = Mul(a, full)  y = Conv(b, w)", "BGR) and divided by 255"),
        ("a = Conv(x, w)  y = Softmax(a)", "reference may lack a final softmax"),
        ("a = Transpose<perm = [0, 3, 1, 2]>(x)  y = Conv(a, w)", "channels first to channels last"),
    ],
)
def test_a_usual_mistake_is_a_hint_and_never_a_pass(shop, nodes, words):
    assert words in check_graphs(shop, IMAGE_MODEL % "y = Conv(x, w)", IMAGE_MODEL % nodes)["said"]


def test_a_hint_is_found_against_tflite(shop):
    weights = np.array([1, 2, 3, -4, 5, 6, 7, -8, 9], np.float32).reshape(3, 1, 1, 3)
    shop.model(IMAGE_MODEL.replace("[1, 3, 3, 3]", "[1, 3, 4, 5]") % "y = Conv(x, w)")
    tflite_models.conv(shop / "m.tflite", weights[..., ::-1].copy(), (1, 4, 5, 3))
    assert "RGB against BGR" in check(shop, "m.onnx m.tflite")["said"]


def test_swapped_inputs_and_outputs_are_hinted(shop):
    graph = (
        "g (float[N, 8] p, float[N, 8] q) => (float[N, 8] y, float[N, 8] z) { %s = Sin(%s)  %s = Exp(%s) }"
    )
    why = check_graphs(shop, graph % tuple("ypzq"), graph % tuple("yqzp"))
    assert why["cause"] == "wiring"
    assert "inputs 'p' and 'q' are swapped" in why["said"]
    assert (
        "outputs may be swapped" in check_graphs(shop, graph % tuple("ypzq"), graph % tuple("zpyq"))["said"]
    )


# Repro, and what is left behind


def save_faulty_pair(shop):
    """Two CNNs with external weights, in folders of their own."""
    candidate = networks.cnn(17)
    node = [node for node in candidate.graph.node if node.op_type == "Conv"][1]
    faults.change_weight(candidate, node, np.random.default_rng(0))
    faults.scramble(candidate, np.random.default_rng(0))
    for name, model in [("a", networks.cnn(17)), ("b", candidate)]:
        (shop / name).mkdir()
        onnx.save(
            model, shop / name / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
        )
    (shop / "scratch").mkdir()
    return node


def test_a_repro_is_the_one_node_on_a_smaller_input(shop):
    node = save_faulty_pair(shop)
    why = check(shop, "a/m.onnx@ort b/m.onnx --repro out", IMAGES, env={"TMPDIR": str(shop / "scratch")})
    assert why["node"] == node.name
    assert operators_in(shop / "out/model.onnx") == operators_in(shop / "out/candidate.onnx") == ["Conv"]
    given, saved = (
        onnx.load_tensor(shop / f"out/test_data_set_0/{name}_0.pb") for name in ("input", "output")
    )
    assert np.prod(given.dims) < 2 * 8 * 4 * 4
    expected = on_ort(onnx.load(shop / "out/model.onnx"), {given.name: numpy_helper.to_array(given)})
    np.testing.assert_allclose(numpy_helper.to_array(saved), expected, atol=1e-5)
    assert rerun_repro(shop, why)["comparisons"][0]["diagnosis"]["cause"] == "weight"
    assert not list((shop / "scratch").iterdir())


def test_a_repro_never_overwrites(shop):
    save_faulty_pair(shop)
    before = (shop / "a/m.onnx").read_bytes()
    assert "new or empty folder" in shop("check a/m.onnx b/m.onnx --repro a", expect=2)["said"]
    assert (shop / "a/m.onnx").read_bytes() == before
    assert sorted(path.name for path in (shop / "a").iterdir()) == ["m.data", "m.onnx"]


def test_the_verdict_stands_when_explaining_fails(shop):
    save_faulty_pair(shop)
    why = check(shop, "a/m.onnx@ort b/m.onnx", IMAGES, env={"TMPDIR": str(shop / "missing")})
    assert why["cause"] == "unknown"
    assert "set TMPDIR" in why["said"]


def test_ctrl_c_leaves_no_temporary_file(shop):
    save_faulty_pair(shop)
    np.savez(shop / "in.npz", **IMAGES)
    command = [shop.kilter.path, "check", "a/m.onnx", "b/m.onnx", "--input", "in.npz", "--repro", "out"]
    environment = os.environ | {"TMPDIR": str(shop / "scratch")}
    with subprocess.Popen(command, cwd=shop.folder, env=environment, stdout=subprocess.DEVNULL) as process:
        while not list((shop / "scratch").glob("kilter-*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert not list((shop / "scratch").iterdir())
