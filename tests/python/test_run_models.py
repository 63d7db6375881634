"""`kilter run`, `check` and `bench` on models that are not forests."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from workshop import DECODER, INVERSE, Workshop, save_over_2_gb

both_runtimes = pytest.mark.parametrize("target", ["m.onnx", "m.onnx@ort"])
CASES = Path(onnx.__file__).parent / "backend/test/data/node"


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def shapes(values):
    return [value["shape"] for value in values]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [[1, 128, 2], [1, 128, 2], [1, 256]]),
        ("--seq-len 5 --exec ort", [[1, 5, 2], [1, 5, 2], [1, 10]]),
        ("--shape x=3x1x2 --seq-len 7", [[3, 1, 2], [3, 7, 2], [3, 8]]),
        ("--shape past=0 --shape batch=2", [[2, 128, 2], [2, 0, 2], [2, 128]]),
    ],
)
def test_zeros_take_the_shapes_asked_for(shop, flags, expected):
    shop.model(DECODER)
    result = shop(f"run m.onnx --iters 3 {flags}")
    assert shapes(result["run"]["fed"]) == expected
    assert shapes(result["run"]["outputs"]) == [[*expected[2], 2], [3], []]
    for words in [
        "zeros",
        f"mask float32 {expected[2]}",
        "total for 3 iterations",
        "per iteration",
        "level 3",
    ]:
        assert words in result["said"]


def test_a_batch_that_is_named_need_not_come_first(shop):
    shop.model("g (float[steps, batch_size, 3] x) => (float[] y) { y = Neg(x) }")
    assert shapes(shop("run m.onnx")["run"]["fed"]) == [[128, 1, 3]]


def test_a_decoder_with_unrelated_dimension_names_gets_an_empty_cache(shop):
    shop.model("""g (float[a, b] x, float[c, d] past, float[e, f] mask) => (float[] y) {
      joined = Concat<axis = 1>(past, x)  y = Mul(joined, mask) }""")
    result = shop("run m.onnx --shape x=2x128")
    assert shapes(result["run"]["fed"]) == [[2, 128], [2, 0], [2, 128]]
    assert "cache is empty" in result["said"]
    shop("run m.onnx --shape d=4", expect=2)


def test_shapes_that_cannot_work_are_named(shop):
    shop.model(DECODER)
    for flags, cause in [
        ("--shape y=1x2", "'x', 'cache', 'mask'"),
        ("--shape x=1x2x3", "float32[batch, length, 2]"),
        ("--shape x=1x-2x2", "expected sizes"),
        ("--shape 1x2x2", "which input"),
        ("--shape past=1x2", "one size"),
        ("--shape mask=1x3", "fed zeros: 'x' float32[1, 128, 2]"),
        ("--seq-len 1000000000000", "elements"),
        ("--device metal", "the devices are: cpu"),
    ]:
        assert cause in shop(f"run m.onnx {flags}", expect=2)["said"], flags


@both_runtimes
def test_a_networks_arrays_are_one_call(shop, target):
    shop.model("g (float[N, 1] x) => (float[N, 1] y, int64[2] s) { y = Softmax<axis = 0>(x) s = Shape(x) }")
    outputs = shop.outputs(target, {"x": np.zeros((20000, 1))})
    assert_allclose(outputs["y"], 1 / 20000, rtol=1e-4)
    assert outputs["s"].tolist() == [20000, 1]
    assert shop.outputs(target, {"x": np.zeros((0, 1))})["s"].tolist() == [0, 1]


def test_a_table_is_one_call_if_the_outputs_are_not_rows(shop):
    shop.model("g (float[N, 1] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    pd.DataFrame({"other": "a", "x": np.ones(20000)}).to_csv(shop / "rows.csv", index=False)
    assert "one call" in shop("run m.onnx --input rows.csv --output out.npz")["said"]
    assert np.load(shop / "out.npz")["y"].tolist() == 20000


@both_runtimes
def test_scalars_unknown_ranks_and_no_inputs(shop, target):
    shop.model("g (float s, float[] x) => (float[] y, float t) { y = Mul(x, s) t = Neg(s) }")
    outputs = shop.outputs(target, {"s": 2, "x": [[1, 2, 3]]})
    assert (outputs["y"].tolist(), outputs["t"].tolist()) == ([[2, 4, 6]], -2)
    assert shapes(shop(f"run {target} --shape x=4x5")["run"]["outputs"]) == [[4, 5], []]
    assert shapes(shop(f"run {target}")["run"]["outputs"]) == [[], []]
    shop.model("g () => (int64[2] y) { y = Constant<value_ints = [-1234567890, 4]>() }")
    assert "y int64 [2] -1234567890 to 4" in shop(f"run {target}")["said"]


@both_runtimes
def test_sequences_optionals_maps_and_text(shop, target):
    shop.model("""
      g (seq(float[]) s, optional(float[2]) o, string[2] t, map(string, float) m)
        => (seq(float[]) longer, bool has, string[2] same, float[1, 2] dense) <float[1] one = {1}> {
        longer = SequenceInsert(s, one)
        has = OptionalHasElement(o)
        same = Identity(t)
        dense = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
      }""")
    arrays = {"s/0": [[5.0, -1.0]], "s/1": [np.nan], "t": ["é", "b"], "m/keys": ["b"], "m/values": [3.0]}
    outputs = shop.outputs(target, arrays)
    assert list(outputs) == ["longer/0", "longer/1", "longer/2", "has", "same", "dense"]
    assert [outputs[name].tolist() for name in ("longer/0", "has", "same", "dense")] == [
        [[5, -1]],
        False,
        ["é", "b"],
        [[0, 3]],
    ]
    for words in ["longer sequence of float32 3 items -1 to 5, 1 NaN", "'b' to 'é'", "o none"]:
        assert words in shop.result["said"]
    assert shop.outputs(target, arrays | {"o": [1, 2]})["has"]
    assert "PASS" in shop(f"check m.onnx,level=0 {target} --input in.npz")["said"]


def test_a_longer_sequence_fails_a_check(shop):
    for name, items in [("a.onnx", "x"), ("b.onnx", "x, x")]:
        shop.model(f"g (float[2] x) => (seq(float[]) y) {{ y = SequenceConstruct({items}) }}", name)
    shop("check a.onnx b.onnx", expect=1)


@pytest.mark.parametrize(
    ("name", "stored"),
    [("float16", "float16"), ("bfloat16", "float32"), ("float8e4m3fn", "float32"), ("int4", "int8")],
)
def test_types_that_numpy_lacks_are_widened(shop, name, stored):
    shop.model(f"g ({name}[3] x) => ({name}[3] y) {{ y = Identity(x) }}")
    y = shop.outputs("m.onnx", {"x": [-3.0, 0.0, 6.0]})["y"]
    assert (y.dtype, y.tolist()) == (stored, [-3, 0, 6])
    assert "-3 to 6" in shop.result["said"]


def test_bare_bytes_and_complex_numbers_are_read(shop):
    shop.model("""g (bfloat16[2] x, complex64[1] c, string[1] t)
      => (bfloat16[2] y, complex64[1] d, string[1] u) {
      y = Identity(x) d = Identity(c) u = Identity(t) }""")
    arrays = {
        "x": np.array([1.5, -2], ml_dtypes.bfloat16),
        "c": np.array([1 - 2j], np.complex64),
        "t": [b"ab"],
    }
    assert [array.tolist() for array in shop.outputs("m.onnx", arrays).values()] == [
        [1.5, -2],
        [1 - 2j],
        ["ab"],
    ]


@both_runtimes
def test_any_characters_in_names(shop, target):
    names = ["a=b/c:0", "../é \x1b[2J\n'"]
    ports = [
        [helper.make_tensor_value_info(name + end, TensorProto.FLOAT, ["N"]) for name in names]
        for end in "io"
    ]
    graph = helper.make_graph([helper.make_node("Neg", [n + "i"], [n + "o"]) for n in names], "g", *ports)
    graph.output.append(graph.output[0])
    shop.model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8))
    outputs = shop.outputs(target, {name + "i": [1.0] for name in names})
    assert {name: array.tolist() for name, array in outputs.items()} == {name + "o": [-1] for name in names}
    assert "../é \\x1b[2J\\n'o" in shop.result["stdout"]
    assert shapes(shop(f"run {target} --shape a=b/c:0i=3")["run"]["fed"]) == [[3], [3]]


@pytest.mark.parametrize("target", ["m.onnx", "m.onnx,level=0", "m.onnx@ort"])
def test_an_array_overrides_an_initializer_that_is_an_input(shop, target):
    shop.model(
        "g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {1, 2}> { v = Neg(w) y = Add(x, v) }"
    )
    assert shop.outputs(target, {"x": [10, 10]})["y"].tolist() == [9, 8]
    assert shop.outputs(target, {"x": [10, 10], "w": [5, 6], "v": [0]})["y"].tolist() == [5, 4]
    assert "no input takes 'v'" in shop.result["said"]
    assert "stored w float32[2]" in shop(f"run {target} --list-io")["said"]


@pytest.mark.parametrize("case", ["test_gather_0", "test_clip", "test_reshape_allowzero_reordered"])
def test_a_test_data_set_goes_by_position(shop, case):
    model, data = CASES / case / "model.onnx", CASES / case / "test_data_set_0"
    shop("run --output out.npz", model, "--input", data)
    [found] = np.load(shop / "out.npz").values()
    assert_array_equal(found, numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb")), strict=True)
    shop("bench --n 3", model, "--input", data)
    assert "test_data_set_0" in shop("run", model, "--input", data.parent, expect=2)["said"]
    other = CASES / "test_abs/test_data_set_0"
    assert "has 1 input file" in shop("run", model, "--input", other, expect=2)["said"]


COLUMNS = """
g (float[N, 1] age, string[N, 1] home_town, int64[N] children) => (float[N, 1] y, int64[N] twice) {
  code = ai.onnx.ml.LabelEncoder<keys_strings = ["Oslo", "007", "1,5"], values_floats = [100.0, 200.0, 300.0],
                                 default_float = 0.0>(home_town)
  y = Add(age, code)
  twice = Add(children, children)
}"""


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_table_feeds_one_input_for_each_column(shop, ending):
    shop.model(COLUMNS)
    rows = 20000  # several calls
    towns = pd.Categorical(["Oslo", "007", "1,5", None] * (rows // 4))
    frame = pd.DataFrame({"id": range(rows), "children": 3, "home.town": towns, "age": np.arange(rows) / 2})
    getattr(frame, f"to_{ending}")(shop / f"in.{ending}", index=False)
    shop(f"run m.onnx --input in.{ending} --keep id --keep home.town --output out.{ending}")
    scores = getattr(pd, f"read_{ending}")(shop / f"out.{ending}")
    assert list(scores) == ["id", "home.town", "y", "twice"]
    assert_array_equal(scores["id"], frame["id"], strict=True)
    assert scores["home.town"][:3].tolist() == ["Oslo", "007", "1,5"]
    assert_array_equal(scores["y"], frame["age"] + np.tile([100, 200, 300, 0], rows // 4))
    assert set(scores["twice"]) == {6}
    shop(f"bench m.onnx@ort m.onnx --input in.{ending} --batch 4 --n 3")


def test_a_lone_text_input_takes_a_lone_column_and_no_whole_lines(shop):
    shop.model("g (string[N] input) => (string[N] y) { y = Identity(input) }")
    frame = pd.DataFrame({"id": [1, 2], "review": ["good, very good", "so bad"]})
    frame[["review"]].to_csv(shop / "in.csv", index=False)
    shop("run m.onnx --input in.csv --output out.npz")
    assert np.load(shop / "out.npz")["y"].tolist() == frame["review"].tolist()
    frame.to_csv(shop / "in.csv", index=False)
    assert "--feature-names" in shop("run m.onnx --input in.csv", expect=2)["said"]


def test_kept_columns_lose_nothing(shop):
    shop.model("g (float[N, 1] x) => (float[N, 1] y) { y = Neg(x) }")
    kept = {
        "big": [2**62 + 1, 5],
        "gaps": pd.array([2**62 + 1, None]),
        "day": pd.to_datetime(["2024-02-29", None]).date,
    }
    pd.DataFrame(kept | {"x": [0.5, 2]}).to_parquet(shop / "in.parquet")
    shop("run m.onnx --input in.parquet --keep big --keep gaps --keep day --keep x --output out.csv")
    assert (shop / "out.csv").read_text().splitlines() == [
        "big,gaps,day,x,y",
        f"{2**62 + 1},{2**62 + 1},2024-02-29,0.5,-0.5",
        '5,"","",2,-2',
    ]


def test_a_table_that_cannot_feed_the_model_is_refused(shop):
    shop.model(COLUMNS)
    for text, flags, cause in [
        ("age,children\n1,2", "", "'home_town'"),
        (
            "age,home_town,children\n1,a,2\n1,a,",
            "",
            "row 2: the input 'children' takes int64, but its value is missing",
        ),
        ("age,home_town,children\n1,a,2.5", "", "its value is 2.5"),
        ("age,home_town,children\n1,a,2", "--keep id", "--keep 'id'"),
        ("age,home_town,children,y\n1,a,2,3", "--keep y", "two columns would be named 'y'"),
    ]:
        (shop / "in.csv").write_text(text)
        assert cause in shop(f"run m.onnx --input in.csv --output out.csv {flags}", expect=2)["said"]
    assert "--input must be" in shop("run m.onnx --keep id --output out.csv", expect=2)["said"]
    assert not (shop / "out.csv").exists()


@pytest.mark.parametrize(("flags", "cause"), [("", "time limit of 0.5 s"), ("--exec ort", "in 0.5 s")])
def test_a_loop_without_end_meets_the_timeout(shop, flags, cause):
    shop.model("""g (float x) => (float y) <bool yes = {1}> {
      y = Loop("", yes, x) <body = b (int64 i, bool go, float a) => (bool on, float c) {
        on = Identity(go) c = Neg(a) }> }""")
    said = shop(f"run m.onnx --timeout 0.5 {flags}", expect=2)["said"]
    assert cause in said
    assert "--timeout" in said


def test_check_and_bench_take_shapes(shop):
    shop.model(DECODER)
    shop("check m.onnx@ort m.onnx --seq-len 3 --save-outputs")
    fed = np.load(shop / "outputs/1-m.onnx.npz")
    assert (fed["x"].shape[1], fed["mask"].shape[1]) == (3, 3 + fed["cache"].shape[1])
    for flags, batches in [("--batch 1,4 --seq-len 3", [1, 4]), ("--shape x=5x1x2", [5])]:
        assert [row["batch"] for row in shop(f"bench m.onnx --n 3 {flags}")["latency"]] == batches
    shop.model(
        "g (float[M, K] a, float[K, 2] b, float s) => (float[M, 2] y) { p = MatMul(a, b) y = Mul(p, s) }"
    )
    assert "--batch does not apply" in shop("bench m.onnx@ort m.onnx --n 3 --batch 4 --seq-len 3")["said"]


@pytest.mark.parametrize("command", ["run", "run --list-io", "check m.onnx@ort", "bench --n 3 m.onnx@ort"])
def test_fallback_is_always_told(shop, command):
    shop.model(INVERSE)
    result = shop(f"{command} m.onnx")
    assert "1 node on ONNX Runtime, in 1 region com.microsoft.Inverse (opset 1): 'flip'" in result["said"]
    assert [[node["name"] for node in region] for region in result["targets"][-1]["fallback"]] == [["flip"]]
    assert ("against its own" in result["said"]) == ("@ort" in command)
    assert ("@native +ort" in result["said"]) == ("bench" in command)
    assert "lacks com.microsoft.Inverse" in shop(f"{command} m.onnx --no-fallback", expect=2)["said"]


def test_external_data_over_2_gb_is_found_and_not_read(shop):
    parameters = save_over_2_gb(shop / "elsewhere")

    # A parent of its own, as the largest size of any child is all that the system tells.
    report = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    )
    for words, expected in [
        ("inspect elsewhere/m.onnx", f"{parameters + 1:,} in 2.10 GiB"),
        ("run elsewhere/m.onnx", "3 to 3"),
        ("check elsewhere/m.onnx,level=0 elsewhere/m.onnx --range i=0:1", "PASS"),
    ]:
        command = [sys.executable, "-c", report, shop.kilter.path, *words.split()]
        said = subprocess.check_output(command, cwd=shop.folder, text=True)
        assert expected in said
        assert int(said.split()[-1]) < 700_000  # KiB
