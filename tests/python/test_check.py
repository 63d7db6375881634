"""`kilter check`, and the check inside `kilter convert`."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper

from credit_model import NAMES, Desk, booster, ort_outputs, save_graph, save_unary, save_with_onnxmltools

both_runtimes = pytest.mark.parametrize("runtime", ["ort", "native"])


@pytest.fixture
def desk(kilter, tmp_path):
    return Desk(kilter, tmp_path)


@both_runtimes
def test_without_data_ours_passes_and_onnxmltools_fails(desk, runtime):
    save_with_onnxmltools(desk.booster, desk / "theirs.onnx")
    result = desk.result(f"check model.txt model.onnx@{runtime} theirs.onnx@{runtime}", expect=1)
    ours, theirs = result["comparisons"]
    assert (ours["verdict"], theirs["verdict"], result["verdict"]) == ("pass", "fail", "fail")
    assert ours["rows"][0]["branches_reached"] == 1
    assert theirs["explanation"].splitlines()[-1] in result["stdout"]
    assert "routing" in theirs["explanation"].lower()

    # The split that it names is real, and float32 rounding moves that value across it.
    tree = int(re.search(r"[Tt]ree (\d+)", theirs["explanation"])[1])
    numbers = {float(text) for text in re.findall(r"\d+\.\d+", theirs["explanation"])}
    splits = desk.booster.trees_to_dataframe().query(f"tree_index == {tree}").dropna(subset="threshold")
    assert any(
        f"'{name}'" in theirs["explanation"]
        and threshold in numbers
        and any(threshold < value <= float(np.float32(threshold)) for value in numbers)
        for name, threshold in zip(splits["split_feature"], splits["threshold"], strict=True)
    )


def test_real_rows_that_agree_do_not_excuse_built_ones(desk):
    save_with_onnxmltools(desk.booster, desk / "theirs.onnx")
    agreeing = desk.frame[:200].round(1).astype(np.float32).astype(np.float64)
    agreeing.to_parquet(desk / "few.parquet")
    result = desk.result("check model.txt theirs.onnx@ort --input few.parquet", expect=1)
    real, built = result["comparisons"][0]["rows"]
    assert (real["source"], real["n_compared"], real["rows_above_tolerance"]) == ("input", 200, 0)
    assert built["source"] == "built"
    assert built["rows_above_tolerance"] > 0
    assert result["equivalence"]["n_compared"] == 200
    assert result["equivalence"]["rows_above_1e-5"] == 0


def test_figures_equal_numpys_and_narrowing_is_named(kilter, tmp_path):
    desk = Desk(kilter, tmp_path, decimals=2)
    desk("convert model.txt -o narrow.onnx --input-type float32 --no-verify")
    rows = np.tile(np.random.default_rng(1).normal(15, 1.5, (5000, 4)).round(2), (2, 1))  # several chunks
    pd.DataFrame(rows, columns=NAMES).to_parquet(desk / "new.parquet")
    expected = desk.booster.predict(rows, num_threads=1)
    labels, found = ort_outputs(desk / "narrow.onnx", rows.astype(np.float32))
    delta = np.abs(found[:, 1] - expected)
    assert (delta > 1e-3).any()

    result = desk.result("check model.txt narrow.onnx@ort --input new.parquet --cutoff 0.3", expect=1)
    assert result["equivalence"] == {
        "max_abs_delta": pytest.approx(delta.max(), rel=1e-9),
        "mean_abs_delta": pytest.approx(delta.mean(), rel=1e-9),
        "rows_above_1e-5": (delta > 1e-5).sum(),
        "n_compared": len(rows),
    }
    [comparison] = result["comparisons"]
    real, built = comparison["rows"]
    assert real["rows_above_tolerance"] == (delta > 1e-5 + 1e-5 * expected).sum()
    assert real["label_flips"] == (labels != (expected > 0.5)).sum()
    assert real["cutoff_flips"] == ((found[:, 1] >= 0.3) != (expected >= 0.3)).sum()
    assert built["rows_above_tolerance"] == 0
    assert f"your row {delta.argmax() + 1:,}," in comparison["explanation"]
    assert "narrowed to float32" in comparison["explanation"]
    desk("check model.txt narrow.onnx --input new.parquet --atol 1")
    desk("check model.txt model.onnx --input new.parquet")


def test_the_share_of_branches_is_that_of_lightgbms_own_leaves(desk):
    row = desk.frame[:1]
    row.to_csv(desk / "one.csv", index=False)
    nodes = desk.booster.trees_to_dataframe().set_index("node_index")
    leaves = desk.booster.predict(row, pred_leaf=True)[0]
    taken = sum(nodes.loc[f"{tree}-L{leaf}", "node_depth"] - 1 for tree, leaf in enumerate(leaves))
    result = desk.result("check model.txt model.onnx --input one.csv")
    share = result["comparisons"][0]["rows"][0]["branches_reached"]
    assert share == pytest.approx(taken / (2 * nodes["threshold"].count()))


@both_runtimes
@pytest.mark.parametrize("classes", [2, 3])
def test_zipmap_pairs_with_tensors(kilter, tmp_path, runtime, classes):
    desk = Desk(kilter, tmp_path, classes=classes)
    save_with_onnxmltools(desk.booster, desk / "maps.onnx")
    save_with_onnxmltools(desk.booster, desk / "plain.onnx", zipmap=False)
    result = desk.result(f"check plain.onnx@ort maps.onnx@{runtime} --input rows.parquet")
    assert result["equivalence"]["n_compared"] == len(desk.frame)
    assert result["comparisons"][0]["rows"][0]["label_flips"] == 0
    desk(f"check maps.onnx@{runtime} plain.onnx@ort")


def test_lightgbms_label_goes_through_the_candidates_classes(desk):
    save_with_onnxmltools(desk.booster, desk / "theirs.onnx", zipmap=False)
    model = onnx.load(desk / "theirs.onnx")
    [classes] = [a for a in model.graph.node[0].attribute if a.name == "classlabels_int64s"]
    classes.ints[:] = [3, 8]
    onnx.save(model, desk / "theirs.onnx")
    desk.frame[:200].round(1).to_parquet(desk / "few.parquet")
    result = desk.result("check model.txt theirs.onnx --input few.parquet", expect=1)
    assert result["comparisons"][0]["rows"][0]["label_flips"] == 0


def test_another_model_fails_and_all_pairs_compares_candidates(desk):
    booster(seed=1).save_model(desk / "other.txt")
    result = desk.result("check model.txt model.onnx other.txt --all-pairs", expect=1)
    assert [(c["reference"], c["candidate"], c["verdict"]) for c in result["comparisons"]] == [
        ("model.txt@lightgbm", "model.onnx@native", "pass"),
        ("model.txt@lightgbm", "other.txt@lightgbm", "fail"),
        ("model.onnx@native", "other.txt@lightgbm", "fail"),
    ]


def test_result_file_names_targets_and_holds_no_rows(desk):
    frame = desk.frame.assign(income=123456.789)
    frame.to_parquet(desk / "secret.parquet")
    result = desk.result("check model.txt model.onnx,level=0 --input secret.parquet --out deep/er/copy.json")
    assert (result["schema"], result["command"], result["verdict"]) == (1, "check", "pass")
    assert (result["config"]["rtol"], result["config"]["atol"], result["config"]["seed"]) == (1e-5, 1e-5, 42)
    assert [(t["id"], t["runtime"], t["sha256"]) for t in result["targets"]] == [
        (f"{name}@{runtime}{settings}", runtime, hashlib.sha256((desk / name).read_bytes()).hexdigest())
        for name, runtime, settings in [("model.txt", "lightgbm", ""), ("model.onnx", "native", ",level=0")]
    ]
    keys = {"name", "max_abs_delta", "mean_abs_delta", "rows_above_tolerance", "n_compared"}
    assert all(keys <= set(output) for output in result["comparisons"][0]["outputs"])
    assert "123456" not in json.dumps(result)
    assert (desk / "deep/er/copy.json").read_text() == (desk / "result.json").read_text()


def test_saved_outputs_are_each_targets_own(desk):
    desk("check model.txt model.onnx --input rows.parquet --save-outputs saved")
    expected = desk.booster.predict(desk.frame)
    for name in ["0-model.txt.npz", "1-model.onnx.npz"]:
        np.testing.assert_allclose(
            np.load(desk / "saved" / name)["probabilities"][:, -1], expected, atol=1e-12
        )
    desk("check model.txt model.onnx --save-outputs")
    built = np.load(desk / "outputs/1-model.onnx.npz")
    np.testing.assert_allclose(built["probabilities"][:, 1], desk.booster.predict(built["input"]), atol=1e-12)


@pytest.mark.parametrize("text", ["", ",".join(NAMES) + "\n"])
def test_no_rows_is_inconclusive(desk, text):
    (desk / "empty.csv").write_text(text)
    result = desk.result("check model.txt model.onnx --input empty.csv", expect=3)
    assert result["verdict"] == "inconclusive"
    assert "no rows" in result["stdout"]


def test_only_nan_is_inconclusive_and_a_one_sided_nan_fails(desk):
    save_unary(desk / "root.onnx", "Sqrt")
    save_unary(desk / "same.onnx", "Identity")
    np.save(desk / "negative.npy", -np.ones((5, 3), np.float32))
    assert "only NaN" in desk("check root.onnx@ort root.onnx@ort --input negative.npy", expect=3).stdout
    result = desk.result("check same.onnx@ort root.onnx@ort --input negative.npy", expect=1)
    assert result["equivalence"]["max_abs_delta"] > 1e308


def test_a_random_reference_is_inconclusive(desk):
    save_unary(desk / "noise.onnx", "RandomUniformLike")
    save_unary(desk / "same.onnx", "Identity")
    assert "run twice" in desk("check noise.onnx@ort same.onnx@ort", expect=3).stdout


def test_a_model_without_trees_gets_seeded_random_rows(desk):
    save_unary(desk / "same.onnx", "Identity")
    save_unary(desk / "relu.onnx", "Relu")
    first, again, other = (
        desk.result(f"check same.onnx@ort relu.onnx@ort --seed {seed}", expect=1) for seed in [1, 1, 2]
    )
    assert "random" in first["stdout"]
    assert first["equivalence"] == again["equivalence"] != other["equivalence"]


def test_outputs_that_do_not_pair_never_pass(desk):
    save_unary(desk / "one.onnx", "Identity")
    save_graph(desk / "wide.onnx", [helper.make_node("Concat", ["x", "x"], ["y"], axis=1)])
    for name, outputs in [("more.onnx", "yz"), ("renamed.onnx", "ab")]:
        save_graph(desk / name, [helper.make_node("Identity", ["x"], [o]) for o in outputs], outputs=outputs)
    assert "shape" in desk("check one.onnx@ort wide.onnx@ort", expect=1).stdout
    assert "'z'" in desk("check more.onnx@ort one.onnx@ort", expect=1).stdout
    assert "'a', 'b'" in desk("check one.onnx@ort renamed.onnx@ort", expect=2).stderr
    desk("check one.onnx@ort more.onnx@ort")


@pytest.mark.parametrize("flags", ["", "--input-type float32", "--input-type float32 --round nearest"])
def test_convert_verifies_and_times_what_it_wrote(desk, flags):
    result = desk.result(f"convert model.txt -o new.onnx {flags}")
    ids = ["model.txt@lightgbm", "new.onnx@native", "new.onnx@ort"]
    assert [row["backend"] for row in result["latency"]] == ids
    assert [c["verdict"] for c in result["comparisons"]] == ["pass", "pass"]
    assert result["conversion"]["verified"]
    assert result["targets"][1]["sha256"] == hashlib.sha256((desk / "new.onnx").read_bytes()).hexdigest()


def test_convert_keeps_the_old_file_after_a_mismatch(kilter, tmp_path):
    desk = Desk(kilter, tmp_path, decimals=2)
    np.save(desk / "new.npy", np.random.default_rng(1).normal(15, 1.5, (5000, 4)).round(2))
    before = desk.names(), (desk / "model.onnx").read_bytes()
    done = desk("convert model.txt -o model.onnx --input-type float32 --input new.npy", expect=1)
    assert "model.onnx was not written" in done.stdout
    assert (desk.names(), (desk / "model.onnx").read_bytes()) == before


def test_an_unverified_file_comes_with_a_command_that_verifies_it(desk):
    done = desk("convert model.txt --no-verify -o", "it's new.onnx")
    assert "unverified" in done.stdout
    [command] = [line for line in done.stdout.splitlines() if line.lstrip().startswith("kilter check")]
    path = os.pathsep.join([str(desk.kilter.path.parent), os.path.dirname(sys.executable), os.defpath])
    checked = subprocess.run(
        ["sh", "-c", command], cwd=desk.folder, env={"PATH": path}, capture_output=True, check=True
    )
    assert b"PASS  it's new.onnx@native" in checked.stdout


def test_without_the_library_convert_keeps_the_file_and_says_so(desk, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.copytree(desk.kilter.path.resolve().parents[1] / "libexec/kilter", elsewhere / "libexec/kilter")
    (elsewhere / "bin").mkdir()
    alone = type(desk.kilter)(shutil.copy(desk.kilter.path, elsewhere / "bin"))
    env = dict.fromkeys(["PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH"], str(elsewhere))
    if "pip install lightgbm" not in alone("runtimes", env=env).stdout:
        pytest.skip("LightGBM is installed for the whole system")
    done = alone("convert", "model.txt", "-o", "new.onnx", cwd=desk.folder, env=env)
    for words in ["unverified", "pip install lightgbm", "kilter check model.txt new.onnx"]:
        assert words in done.stdout
    assert (desk / "new.onnx").read_bytes() == (desk / "model.onnx").read_bytes()
    assert (
        "not installed" in alone("check", "model.txt", "new.onnx", cwd=desk.folder, env=env, expect=2).stderr
    )


def test_memory_does_not_grow_with_rows(desk):
    # A small parent of its own: a child's peak starts from that of the process that made it.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    desk.booster.save_model(desk / "model.txt", num_iteration=2)
    desk("convert model.txt -o model.onnx --no-verify")
    peaks = []
    for copies in [100, 1000]:
        np.save(desk / "many.npy", np.tile(desk.frame.to_numpy(), (copies, 1)))
        command = [desk.kilter.path, "check", "model.onnx", "model.onnx,level=0", "--input", "many.npy"]
        quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
        peak = subprocess.check_output(
            [sys.executable, "-c", measure, *command], cwd=desk.folder, env=os.environ | quarantine
        )
        peaks.append(int(peak))
    assert peaks[1] <= 1.2 * peaks[0]
