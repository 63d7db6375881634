"""`kilter bench`: what it reports, never how fast anything is."""

import json

import pytest

from credit_model import NAMES, Desk, save_unary, save_with_onnxmltools

BRIEF = "--n 30 --warmup 3"
IDS = ["model.txt@lightgbm", "model.onnx@ort", "model.onnx@native"]


@pytest.fixture
def desk(kilter, tmp_path):
    return Desk(kilter, tmp_path)


def test_the_result_is_whole_and_consistent(desk):
    result = desk.result(
        f"bench model.txt model.onnx@ort model.onnx --input rows.parquet --batch 1,16 {BRIEF}"
    )
    assert (result["command"], result["verdict"]) == ("bench", "pass")
    assert result["equivalence"]["n_compared"] == len(desk.frame)
    latency = {(row["backend"], row["batch"]): row for row in result["latency"]}
    assert set(latency) == {(backend, batch) for backend in IDS for batch in [1, 16]}
    for row in latency.values():
        assert (row["n"], row["threads"]) == (30, 1)
        assert 0 < row["min_ms"] <= row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"] <= row["max_ms"]
        assert row["min_ms"] <= row["mean_ms"] <= row["max_ms"]
        assert row["std_ms"] >= 0
        assert row["total_s"] > 0
        assert row["call"] in result["stdout"]
    assert len(result["speedups"]) == 4
    for row in result["speedups"]:
        ratio = latency[IDS[0], row["batch"]]["p50_ms"] / latency[row["backend"], row["batch"]]["p50_ms"]
        assert row["low"] <= row["ratio"] == pytest.approx(ratio)
        assert row["ratio"] <= row["high"]
    first = latency[IDS[1], 1]["p50_ms"] / latency[IDS[0], 1]["p50_ms"]
    assert result["speedup_p50"] == pytest.approx(1 / first)
    assert result["gain_p50_pct"] == pytest.approx(100 * (1 - first))


def test_a_failed_target_is_timed_and_marked(desk):
    save_with_onnxmltools(desk.booster, desk / "theirs.onnx")
    result = desk.result(f"bench model.txt theirs.onnx@ort {BRIEF}", expect=1)
    assert [row["backend"] for row in result["latency"]] == [IDS[0], "theirs.onnx@ort"]
    assert "theirs.onnx@ort FAILED" in result["stdout"]
    assert desk.result(f"bench model.txt theirs.onnx@ort --no-check {BRIEF}")["comparisons"] == []


def test_a_missing_target_leaves_the_others_timed(desk):
    result = desk.result(f"bench model.txt absent.onnx model.onnx {BRIEF}", expect=2)
    assert [row["backend"] for row in result["latency"]] == [IDS[0], IDS[2]]
    assert "absent.onnx" in result["stderr"]
    assert desk.result(f"bench absent.txt model.onnx@ort model.onnx {BRIEF}", expect=2)["speedups"] == []


def test_too_few_rows_are_repeated(desk):
    desk.frame[:3].to_csv(desk / "three.csv", index=False)
    result = desk.result(f"bench --batch 64 --threads 1,2 model.onnx --input three.csv {BRIEF}")
    assert [(row["batch"], row["threads"]) for row in result["latency"]] == [(64, 1), (64, 2)]
    assert "only 3 rows" in result["stdout"]


def test_the_form_with_model_onnx_and_reference(desk):
    renamed = [name.upper() + "_1" for name in NAMES]
    (desk / "names.json").write_text(json.dumps(renamed))
    desk.frame.set_axis(renamed, axis=1)[renamed[::-1]].to_parquet(desk / "renamed.parquet")
    flags = "--model model.txt --onnx model.onnx --reference renamed.parquet --feature-names names.json"
    result = desk.result(f"bench {flags} {BRIEF}")
    assert [target["id"] for target in result["targets"]] == IDS
    assert result["equivalence"]["n_compared"] == len(desk.frame)


def test_a_model_without_trees_is_timed_on_random_rows(desk):
    save_unary(desk / "relu.onnx", "Relu")
    assert "random rows" in desk(f"bench relu.onnx@ort {BRIEF}").stdout


def test_reports_fit_80_columns(desk):
    save_with_onnxmltools(desk.booster, desk / "theirs.onnx")
    words = f"bench model.txt theirs.onnx@ort model.onnx --input rows.parquet --cutoff 0.5 {BRIEF}"
    done = desk(words, env={"COLUMNS": "80"}, expect=1)
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert done.stderr == ""
