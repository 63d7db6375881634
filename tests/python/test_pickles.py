"""The python runtime, and conversion from pickles. Importing scikit-learn is slow, so few tests do."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

RANDOM = np.random.default_rng(5)
ROWS = RANDOM.normal(size=(300, 3)) * [1, 10, 100] + [0, 5, 500]
TARGET = ROWS @ [30, 3, 0.3] - 165 + RANDOM.normal(size=300) * 20
GRADES = np.array(["low", "so-so", "très bon"])[np.digitize(TARGET, [-25, 25])]
FRAME = pd.DataFrame(ROWS, columns=["a", "b c", "é"]).assign(city=RANDOM.choice(["x", "y", "z"], 300))

TOYS = """
import os, signal, subprocess, sys, time

class Toy:
    n_features_in_ = 2

    def __init__(self, act=""):
        self.act = act

    def __setstate__(self, state):
        self.__dict__.update(state)
        open("loaded", "w").close()

    def predict(self, rows):
        print('{"error": "no packet"}')
        os.write(1, b"\\0" * 100)
        if self.act == "crash":
            print("last words")
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.act == "hang":
            child = subprocess.Popen(["sleep", "600"])
            with open("pids.new", "w") as file:
                file.write(f"{os.getpid()} {child.pid}")
            os.rename("pids.new", "pids")
            time.sleep(600)
        if self.act == "exit":
            sys.exit("giving up")
        if self.act == "slow":
            time.sleep(0.002)
        return rows[:, 0] - 2 * rows[:, 1]

class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def get_raw_model(self):
        return self.inner
"""


@pytest.fixture
def toys(tmp_path):
    """A module of the user's own, beside the pickles. It needs only NumPy."""
    (tmp_path / "toys.py").write_text(TOYS)
    (tmp_path / "rows.csv").write_text("Column_0,Column_1\n1,2\n5,0.5\n")
    module = sys.modules["toys"] = type(sys)("toys")
    exec(TOYS, module.__dict__)
    yield module
    del sys.modules["toys"]


def words(text):
    return " ".join(text.split())


def run_toy(kilter, folder, content, *more, expect=0):
    (folder / "toy").write_bytes(content)
    done = kilter("run", "toy", "--input", "rows.csv", "--allow-pickle", *more, cwd=folder, expect=expect)
    return words(done.stdout + done.stderr)


def convert(kilter, folder, model, *more, expect=0):
    joblib.dump(model, folder / "model.joblib", compress=3)
    done = kilter(
        "convert", "model.joblib", "-o", "model.onnx", "--allow-pickle", *more, cwd=folder, expect=expect
    )
    return words(done.stdout + done.stderr)


def outputs_of(model, rows):
    session = onnxruntime.InferenceSession(model)
    dtype = np.float32 if session.get_inputs()[0].type == "tensor(float)" else np.float64
    values = session.run(None, {"input": np.asarray(rows, dtype)})
    return dict(zip([output.name for output in session.get_outputs()], values, strict=True))


def with_codes(frame):
    return frame.assign(city=frame.city.map({"x": 0, "y": 1, "z": 2}).astype(float))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    "command",
    [
        "run toy",
        "run toy@python --list-io",
        "check toy toy",
        "bench toy",
        "convert toy -o m.onnx",
        "inspect toy",
    ],
)
def test_nothing_is_unpickled_without_the_flag(kilter, tmp_path, toys, command):
    (tmp_path / "toy").write_bytes(pickle.dumps(toys.Toy()))
    done = kilter(*command.split(), cwd=tmp_path, expect=2)
    assert "runs whatever code" in words(done.stdout + done.stderr)
    assert "--allow-pickle" in done.stdout + done.stderr
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("protocol", "compress"),
    [(0, bytes), (5, bytes), (2, gzip.compress), (4, zlib.compress), (4, bz2.compress), (4, lzma.compress)],
)
def test_a_pickle_is_known_by_content_and_may_print(kilter, tmp_path, toys, protocol, compress):
    run_toy(kilter, tmp_path, compress(pickle.dumps(toys.Toy(), protocol)), "-o", "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, 0].tolist() == [-3, 4]
    assert (tmp_path / "loaded").exists()


def test_the_clock_is_in_python_and_a_wrapper_is_looked_into(kilter, tmp_path, toys):
    (tmp_path / "toy").write_bytes(pickle.dumps(toys.Wrapper(toys.Toy("slow"))))
    done = kilter("bench", "toy", "--n", 20, "--allow-pickle", "--out", "r.json", cwd=tmp_path)
    assert "the wrapper's own logic is left out" in words(done.stdout)
    assert "through Python" in words(done.stdout)
    (latency,) = json.loads((tmp_path / "r.json").read_text())["latency"]
    assert latency["call"] == "Toy.predict, through Python"
    assert latency["n"] == 20
    assert latency["min_ms"] >= 2


def test_errors_name_their_cause(kilter, tmp_path, toys):
    def error(content, *more):
        return run_toy(kilter, tmp_path, content, *more, expect=2)

    whole = pickle.dumps(toys.Toy(), 2)
    missing = error(whole.replace(b"toys", b"gone"))
    assert "needs the module 'gone'" in missing
    assert "--python" in missing
    assert "'Toy', which only the script" in error(whole.replace(b"toys", b"__main__"))
    assert "cut short" in error(whole[:-9])
    assert "of the type 'dict'" in error(pickle.dumps({}))
    assert "SystemExit: giving up" in error(pickle.dumps(toys.Toy("exit")))
    crash = error(pickle.dumps(toys.Toy("crash")))
    assert "signal 11" in crash
    assert "last words" in crash
    assert "'absent' is neither a program" in error(whole, "--python", "absent")
    assert "did not start as Python" in error(whole, "--python", "false")


def test_the_interpreter_is_the_named_one_or_the_active_one(kilter, tmp_path, toys):
    for name in ("named", "active"):
        python = tmp_path / name / "bin" / "python"
        python.parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\necho {name} >>used\nexec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
    (tmp_path / "toy").write_bytes(pickle.dumps(toys.Toy()))
    active = {"VIRTUAL_ENV": str(tmp_path / "active")}
    for more in ([], ["--python", "named"]):
        kilter("run", "toy", "--list-io", "--allow-pickle", *more, cwd=tmp_path, env=active)
    assert (tmp_path / "used").read_text().split() == ["active", "named"]


@pytest.mark.parametrize("ending", ["timeout", "interrupt"])
def test_a_hang_leaves_no_process(kilter, tmp_path, toys, ending):
    (tmp_path / "toy").write_bytes(pickle.dumps(toys.Toy("hang")))
    command = [kilter.path, "run", "toy", "--input", "rows.csv", "--allow-pickle", "--python", sys.executable]
    timeout = ["--timeout", "5" if ending == "timeout" else "0"]
    with subprocess.Popen(command + timeout, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        assert eventually((tmp_path / "pids").exists)
        if ending == "interrupt":
            process.terminate()  # handled as Ctrl-C is, which a test in the background cannot send
    assert process.returncode == (2 if ending == "timeout" else -signal.SIGTERM)
    assert eventually(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def test_another_version_of_scikit_learn_is_refused(kilter, tmp_path, toys, monkeypatch):
    monkeypatch.setattr(sklearn.base, "__version__", "0.24.2")
    said = run_toy(kilter, tmp_path, pickle.dumps(Ridge().fit(ROWS, TARGET)), expect=2)
    assert "saved by scikit-learn 0.24.2" in said
    assert "--python" in said


def test_lightgbm_keeps_labels_categories_and_best_iteration(kilter, tmp_path):
    frame = FRAME.rename(columns={"b c": "b"}).astype({"city": "category"})
    grades = np.where(frame.city == "z", "low", GRADES)
    model = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, verbose=-1).fit(frame, grades)
    model.booster_.best_iteration = 5
    assert "15 trees" in convert(kilter, tmp_path, model, "--no-verify")
    outputs = outputs_of(tmp_path / "model.onnx", with_codes(frame))
    assert outputs["label"].tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(frame), atol=1e-12)

    frame.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "names.json").write_text(json.dumps(list(frame.columns)))
    command = """bench --model model.joblib --onnx model.onnx --reference rows.parquet
                 --feature-names names.json --n 1000 --allow-pickle --out r.json"""
    assert "built" in kilter(*command.split(), cwd=tmp_path).stdout.lower()
    result = json.loads((tmp_path / "r.json").read_text())
    assert [(row["backend"], row["n"]) for row in result["latency"]] == [
        ("model.joblib@python", 1000),
        ("model.onnx@ort", 1000),
        ("model.onnx@native", 1000),
    ]
    assert result["equivalence"]["max_abs_delta"] < 1e-12


def test_xgboost_keeps_its_best_iteration_and_missing_value(kilter, tmp_path):
    rows = np.where(RANDOM.random(ROWS.shape) < 0.2, -999, ROWS)
    model = xgboost.XGBClassifier(n_estimators=20, missing=-999).fit(rows, TARGET > 0)
    model.get_booster().best_iteration = 4
    assert "5 trees" in convert(kilter, tmp_path, model)
    found = outputs_of(tmp_path / "model.onnx", rows)["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-6)


def test_a_pipeline_takes_named_columns_and_text_to_a_forest(kilter, tmp_path):
    frame = FRAME.assign(id=[f"row {index}" for index in range(300)])
    frame.loc[::7, "a"] = frame.loc[::11, "city"] = np.nan
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["é", "a"]),
            (
                "hot",
                make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first")),
                ["city"],
            ),
            ("rank", OrdinalEncoder(), ["city"]),
            ("rest", "passthrough", ["b c"]),
        ]
    )
    grades = np.where(frame.city == "z", "low", GRADES)
    model = make_pipeline(columns, lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)).fit(frame, grades)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    convert(kilter, tmp_path, model, "--input", "rows.csv")
    assert "TreeEnsemble" in [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    outputs = outputs_of(tmp_path / "model.onnx", with_codes(frame).drop(columns="id"))
    assert outputs["label"].tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(frame), atol=1e-12)


def test_built_rows_leave_out_what_scikit_learn_refuses(kilter, tmp_path):
    model = GradientBoostingRegressor(n_estimators=5).fit(ROWS, TARGET)
    assert "built" in convert(kilter, tmp_path, model).lower()


def test_a_misconversion_by_skl2onnx_leaves_no_file(kilter, tmp_path):
    said = convert(kilter, tmp_path, LinearDiscriminantAnalysis().fit(ROWS, TARGET > 0), expect=1)
    assert "wrote this graph" in said
    assert "fault in Kilter" not in said
    assert os.listdir(tmp_path) == ["model.joblib"]


def test_a_forest_routes_nan_and_breaks_ties_as_scikit_learn_does(kilter, tmp_path):
    rows = np.where(RANDOM.random(ROWS.shape) < 0.3, np.nan, ROWS)
    model = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0))
    convert(kilter, tmp_path, model.fit(ROWS, TARGET > 0), "--no-verify")
    outputs = outputs_of(tmp_path / "model.onnx", rows)
    assert (model.predict_proba(rows) == 0.5).any()
    assert outputs["label"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(rows), atol=1e-6)
