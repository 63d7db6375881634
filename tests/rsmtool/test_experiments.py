"""The experiments of train.py, against rsmpredict and fast_predict. Run by `make test-rsmtool`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(os.environ.get("RSMTOOL_FOLDER", Path(__file__).parents[2] / "build" / "rsmtool"))
KILTER = os.environ.get("KILTER") or Path(sys.executable).with_name("kilter")
PICKLES = ["--allow-pickle", "--python", FOLDER / "env"]
SCORES = ["raw", "scale", "raw_trim", "raw_trim_round", "scale_trim", "scale_trim_round"]


def kilter(*words, expect=0):
    done = subprocess.run([KILTER, *map(str, words)], capture_output=True, text=True, check=False, cwd=FOLDER)
    assert done.returncode == expect, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def assert_converts(name, folder, *source):
    model, scores = folder / "m.onnx", folder / "scores.csv"
    said = kilter("convert", *source, "-o", model, *PICKLES)
    assert "unverified" not in said and "lacks RSMTool" not in said
    wanted = pd.read_csv(FOLDER / f"{name}.csv", dtype={"spkitemid": str}).set_index("spkitemid")[SCORES]
    assert 800 < len(wanted) < 1000
    for runtime in ("native", "ort"):
        kilter(
            "run",
            f"{model}@{runtime}",
            "--no-fallback",
            "--input",
            "rows.csv",
            "--keep",
            "spkitemid",
            "-o",
            scores,
        )
        found = pd.read_csv(scores, dtype={"spkitemid": str}).set_index("spkitemid").dropna(how="all")
        assert sorted(found.index) == sorted(wanted.index)
        worst = np.abs((found - wanted).to_numpy()).max()
        print(f"\n{name} on {runtime}: {len(found)} rows scored, largest difference {worst:.1e}", end="")
        assert worst <= 1e-8


@pytest.mark.parametrize("name", ["linear", "unclipped", "svr", "forest", "classifier", "logistic", "svc"])
def test_an_experiment(name, tmp_path):
    assert_converts(name, tmp_path, name)


def test_a_loose_set(tmp_path):
    files = ["--features", "linear/output/linear_feature.csv", "--calibration", "calibration.json"]
    assert_converts(
        "loose", tmp_path, "loose.model", *files, "--trim-min=2", "--trim-max=3", "--trim-tolerance=0.25"
    )


def test_a_modeler_by_itself(tmp_path):
    assert_converts("svr", tmp_path, shutil.copy(FOLDER / "svr/output/svr.model", tmp_path))


def test_a_learner_by_itself(tmp_path):
    assert "SKLL RescaledSVR" in kilter("convert", "loose.model", "-o", tmp_path / "m.onnx", *PICKLES)


def test_coefficients_of_another_model_fail(tmp_path):
    shutil.copytree(FOLDER / "linear", tmp_path / "e")
    table = tmp_path / "e/output/linear_coefficients.csv"
    pd.read_csv(table).round(3).to_csv(table, index=False)
    kilter("convert", tmp_path / "e", "-o", tmp_path / "m.onnx", *PICKLES, expect=1)
    assert not (tmp_path / "m.onnx").exists()
