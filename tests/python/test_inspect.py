"""`kilter inspect`."""

import pytest

from credit_model import NAMES, booster
from workshop import DECODER, INVERSE, Workshop

DENSE = """
g (float[N, T, 4] x) => (float[N, T, 3] y) <float[3, 4] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
  turned = Transpose(w)
  product = MatMul(x, turned)
  copy = Identity(product)
  y = Softmax(copy)
}"""


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def test_describes_the_file_and_one_call(shop):
    model = shop.model(DENSE)
    model.producer_name, model.producer_version = "acme", "1.2"
    shop.model(model)
    result = shop("inspect m.onnx --shape x=2x500x4")
    found = result["inspection"]
    assert found["operators"] == {"Identity": 1, "MatMul": 1, "Softmax": 1, "Transpose": 1}
    assert (found["parameters"], found["parameter_bytes"], found["opsets"]["ai.onnx"]) == (12, 48, 21)
    assert found["call"]["flops"] == 2 * 1000 * 4 * 3
    assert found["call"]["outputs"] == [{"name": "y", "type": "float32[2, 500, 3]"}]
    assert 1000 * 3 * 4 <= found["call"]["arena_bytes"] < 100 * 1000 * 3 * 4
    for words in [
        "IR version 10, from acme 1.2",
        "input x float32[N, T, 4]",
        "FLOPs: 24.0 k",
        "runs natively",
    ]:
        assert words in result["said"]
    assert shop("inspect m.onnx --seq-len 10")["inspection"]["call"]["flops"] == 2 * 10 * 4 * 3


def test_passes_show_the_graph_as_it_changes(shop):
    shop.model(DENSE)
    result = shop("inspect m.onnx --passes")
    graphs = [stage["graph"] for stage in result["inspection"]["passes"] if stage["graph"]]
    assert "Transpose" in graphs[0]
    assert "Transpose" not in graphs[-1]
    assert all(graph in result["stdout"] for graph in graphs)
    assert [s["name"] for s in shop("inspect m.onnx --passes --level 0")["inspection"]["passes"]] == [
        "import"
    ]


def test_a_branch_makes_the_flops_a_lower_bound(shop):
    shop.model("""g (bool c, float[N, N] x) => (float[N, N] y) {
      y = If(c) <then_branch = t () => (float[] a) { a = MatMul(x, x) },
                 else_branch = e () => (float[] b) { p = MatMul(x, x) b = MatMul(p, x) }> }""")
    result = shop("inspect m.onnx --shape N=5")
    assert "at least 250," in result["said"]
    assert result["inspection"]["operators"]["MatMul"] == 3


def test_says_what_would_fall_back_or_cannot_run(shop):
    shop.model(INVERSE)
    assert "1 node would run on ONNX Runtime" in shop("inspect m.onnx")["said"]
    result = shop("inspect m.onnx --no-fallback")
    assert "Cannot run: 1 node com.microsoft.Inverse (opset 1): 'flip'" in result["said"]
    assert result["inspection"]["call"]["arena_bytes"] is None
    shop.model(INVERSE.replace("com.microsoft.Inverse", "acme.Magic"))
    found = shop("inspect m.onnx --passes")["inspection"]
    assert [node["type"] for node in found["cannot_run"]] == ["acme.Magic"]
    assert "ONNX Runtime" in found["why_no_fallback"]
    assert found["outputs"] == [{"name": "y", "type": "float32[2, 2]"}]


def test_shapes_that_the_model_refuses_cost_only_the_figures(shop):
    shop.model(DECODER)
    result = shop("inspect m.onnx --shape mask=1x3", env={"COLUMNS": "80"})
    assert "Mul" in result["inspection"]["call"]["error"]
    assert result["inspection"]["call"]["flops"] is None
    assert max(map(len, result["stdout"].splitlines())) <= 80


def test_a_lightgbm_file_gets_a_summary(shop):
    booster().save_model(shop / "model.txt")
    found = shop("inspect model.txt")["inspection"]
    leaves = sum(tree["num_leaves"] for tree in booster().dump_model()["tree_info"])
    assert (found["trees"], found["leaves"], found["splits"], found["features"]) == (
        30,
        leaves,
        leaves - 30,
        NAMES,
    )


@pytest.mark.parametrize(
    ("content", "cause"), [("", "empty"), ("version https://git-lfs.github.com/spec/v1\n", "Git LFS")]
)
def test_a_bad_file_is_an_error(shop, content, cause):
    (shop / "m.onnx").write_text(content)
    for command in ["inspect", "run"]:
        assert cause in shop(f"{command} m.onnx", expect=2)["said"]
