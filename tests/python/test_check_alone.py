"""`kilter check MODEL`: one target against itself."""

import numpy as np
import onnx
import pytest

import networks
from credit_model import Desk
from workshop import Workshop


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def verdicts(result):
    return {c["aspect"]: c["verdict"] for c in result["comparisons"]}


@pytest.mark.parametrize("runtime", ["native", "ort"])
def test_a_sound_encoder_agrees_with_itself_in_every_way(shop, runtime):
    onnx.save(networks.encoder(17), shop / "m.onnx")
    result = shop(f"check m.onnx@{runtime}")
    *aspects, shapes = verdicts(result)
    assert aspects == ["level 0", "level 1", "level 2", "2 threads", "a row alone", "no padding"]
    assert shapes.startswith("running")
    assert [target["level"] for target in result["targets"]] == [3, 0, 1, 2, 3]
    assert f"PASS  m.onnx@{runtime} agrees with itself" in result["stdout"]


def test_axes_that_an_exporter_named_are_still_a_batch_and_a_length(shop):
    shop.model("""g (float[tokens_0, tokens_1] tokens, float[mask_0, mask_1] mask) => (float[?, ?] y) {
      y = Mul(tokens, mask) }""")
    np.savez(shop / "in.npz", tokens=np.ones((2, 3)), mask=[[1, 1, 1], [1, 1, 0]])
    assert {"a row alone", "no padding"} <= set(verdicts(shop("check m.onnx --input in.npz")))


def test_a_row_that_depends_on_its_batch_fails(shop):
    shop.model("g (float[batch, 4] x) => (float[batch, 4] y) { y = Softmax<axis = 0>(x) }")
    result = shop("check m.onnx", expect=1)
    assert [aspect for aspect, verdict in verdicts(result).items() if verdict != "pass"] == ["a row alone"]
    assert "depend on the rest of its batch" in result["said"]
    np.save(shop / "x.npy", np.eye(4, dtype=np.float32))
    shop("check m.onnx --input x.npy", expect=1)


def test_the_steps_of_a_sequence_and_a_total_are_not_rows(shop):
    shop.model("g (float[seq_len, 4] x) => (float[seq_len, 4] y) { y = Softmax<axis = 0>(x) }")
    assert "a row alone" not in verdicts(shop("check m.onnx"))
    shop.model("g (float[batch, 4] x) => (float[1, 1] total) { total = ReduceSum(x) }")
    assert "a row alone" not in verdicts(shop("check m.onnx"))


def test_dynamic_quantisation_differs_by_design(shop):
    shop.model("""g (float[batch, 16] x) => (float[batch, 16] y) {
      q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero) }""")
    result = shop("check m.onnx --atol 1e-6")
    [alone] = (c for c in result["comparisons"] if c["aspect"] == "a row alone")
    assert alone["by_design"]
    assert alone["outputs"][0]["rows_above_tolerance"] > 0
    assert "Dynamic quantisation" in result["said"]
    assert "by design" in result["said"]


@pytest.mark.parametrize(("pooled", "expect"), [("ReduceSum", 0), ("ReduceMean", 1)])
def test_padding_that_leaks_past_the_mask_fails(shop, pooled, expect):
    shop.model(f"""g (float[batch, length] x, int64[batch, length] attention_mask) => (float[batch, 1] y)
      <int64[1] axes = {{1}}> {{
      m = Cast<to = 1>(attention_mask) kept = Mul(x, m) y = {pooled}(kept, axes) }}""")
    result = shop("check m.onnx", expect=expect)
    assert verdicts(result)["no padding"] == result["verdict"]
    assert ("Padding changes the outputs" in result["said"]) == bool(expect)


def test_a_forest_is_checked_against_itself_on_built_rows(kilter, tmp_path):
    desk = Desk(kilter, tmp_path)
    for model, levels in [("model.txt", 0), ("model.onnx", 3)]:
        result = desk.result(f"check {model}")
        assert list(verdicts(result))[levels:] == ["2 threads", "a row alone"]
        assert result["comparisons"][0]["rows"][0]["source"] == "built"
