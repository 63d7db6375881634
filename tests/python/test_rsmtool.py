"""RSMTool experiments that the tests write themselves, against a NumPy calculation of RSMTool's steps."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from kilter import InferenceSession
from workshop import Workshop

STANDINS = Path(__file__).with_name("standins")
SCORES = ["raw", "scale", "raw_trim", "raw_trim_round", "scale_trim", "scale_trim_round"]
TRANSFORMS = {
    "raw": lambda x: x,
    "org": lambda x: x,
    "sqrt": np.sqrt,
    "log": np.log,
    "inv": lambda x: 1 / x,
    "addOneInv": lambda x: 1 / (x + 1),
    "addOneLn": lambda x: np.log(x + 1),
}
NAMES = ["F2", "F10", "b", "007", "NA", "a b", "größe"]
FEATURES = pd.DataFrame(
    {
        "feature": NAMES,
        "sign": [1, -1, 1, -1, 1, 1, -1],
        "train_mean": [0.5, -3.25, 2.5, 3.5, 2.0, 1.5, 2.25],
        "train_sd": [1.5, 0.25, 0.75, 0.5, 0.75, 0.875, 1.125],
        "train_transformed_mean": [0.5, -3.5, 1.5, 1.25, 0.5, 0.4, 1.1],
        "train_transformed_sd": [1.5, 0.3, 0.25, 0.15, 0.2, 0.125, 0.35],
        "transform": list(TRANSFORMS),
    }
)
WEIGHTS = np.array([0.3, -0.2, 0.25, 0.1, 0.0, 0.05, 0.4])
CALIBRATION = {"train_predictions_mean": 3.4, "train_predictions_sd": 0.6}
PARAMS = {"h1_mean": 3.5, "h1_sd": 0.9, **CALIBRATION, "trim_max": 6, "trim_min": 1, "trim_tolerance": 0.25}


def expected(rows, learner=lambda x: x @ WEIGHTS + 3.5, clips=True, standardises=True, tolerance=0.25):
    columns = []
    with np.errstate(all="ignore"):
        for x, one in zip(rows.T, FEATURES.itertuples(), strict=True):
            low, high = one.train_mean - 4 * one.train_sd, one.train_mean + 4 * one.train_sd
            y = TRANSFORMS[one.transform](x.clip(low, high) if clips else x)
            columns.append(
                one.sign
                * ((y - one.train_transformed_mean) / one.train_transformed_sd if standardises else y)
            )
    kept = np.isfinite(rows).all(axis=1) & np.isfinite(columns).all(axis=0)
    raw = np.full(len(rows), np.nan)
    raw[kept] = learner(np.transpose(columns)[kept])
    scale = (raw - 3.4) / 0.6 * 0.9 + 3.5
    raw_trim, scale_trim = np.clip([raw, scale], 1 - tolerance, 6 + tolerance)
    return [raw, scale, raw_trim, np.rint(raw_trim), scale_trim, np.rint(scale_trim)]


def seeded_rows():
    random = np.random.default_rng(5)
    spread = np.repeat([1, 4], 300)[:, None] * random.normal(size=(600, len(NAMES)))
    rows = FEATURES["train_mean"].to_numpy() + FEATURES["train_sd"].to_numpy() * spread
    for at, value in enumerate([np.nan, np.inf, -np.inf, 0, -1] * len(NAMES)):
        rows[at, at // 5] = value
    return rows


def assert_scores(path, wanted, rows=None):
    rows = seeded_rows() if rows is None else rows
    for session in (InferenceSession(path, fallback=False), onnxruntime.InferenceSession(path)):
        assert [output.name for output in session.get_outputs()] == SCORES
        np.testing.assert_allclose(session.run(None, {"input": rows}), wanted, rtol=1e-10, atol=1e-10)


class Lab(Workshop):
    def save(self, features=FEATURES, params=PARAMS, weights=WEIGHTS, intercept=3.5, ending="csv", **style):
        (self / "e/output").mkdir(parents=True, exist_ok=True)
        coefficients = pd.DataFrame({"feature": [*NAMES, "Intercept"], "coefficient": [*weights, intercept]})
        tables = {
            "feature": features,
            "postprocessing_params": pd.DataFrame([params]),
            "coefficients": coefficients[::-1],
        }
        for kind, table in tables.items():
            table.to_csv(self / f"e/output/x_{kind}.{ending}", index=False, **style)

    def edit(self, kind, old, new):
        path = self / f"e/output/x_{kind}.csv"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def lab(kilter, tmp_path):
    made = Lab(kilter, tmp_path)
    made.save()
    return made


@pytest.fixture
def skll(monkeypatch):
    monkeypatch.syspath_prepend(STANDINS)
    monkeypatch.setenv("PYTHONPATH", str(STANDINS))
    return __import__("skll")


@pytest.mark.parametrize("name", ["linear", "transforms"])
def test_rsmtools_own_predictions(lab, shared, name):
    folder = shared / "rsmtool" / name
    wanted = pd.read_csv(folder / "expected.csv", index_col="spkitemid")
    lab("convert -o m.onnx", folder)
    for runtime in ("native", "ort"):
        lab(f"run m.onnx@{runtime} --output s.csv --keep ID --input", folder / "rows.csv")
        found = pd.read_csv(lab / "s.csv", index_col="ID").dropna(how="all")
        assert sorted(found.index) == sorted(wanted.index)
        np.testing.assert_allclose(found.loc[wanted.index, SCORES], wanted[SCORES], rtol=0, atol=1e-8)


@pytest.mark.parametrize("source", ["e", "e/output/", "e/output/x_feature.csv"])
def test_every_step_is_in_the_graph(lab, source):
    said = lab(f"convert {source} -o m.onnx")["said"]
    assert "m.onnx is unverified" in said and "not compared with RSMTool" in said and "--allow-pickle" in said
    wanted = expected(seeded_rows())
    assert np.isnan(wanted[0]).sum() > 30 and np.nanmin(wanted[0]) < 0 and np.nanmax(wanted[0]) > 7
    assert_scores(lab / "m.onnx", wanted)
    assert (
        json.loads(InferenceSession(lab / "m.onnx").get_modelmeta().custom_metadata_map["feature_names"])
        == NAMES
    )


@pytest.mark.parametrize(("clips", "standardises"), [(False, True), (True, "False")])
def test_the_switches(lab, clips, standardises):
    config = {"model": "NNLR", "truncate_outliers": clips, "standardize_features": standardises}
    (lab / "e/output/x_rsmtool.json").write_text("// a comment\n" + json.dumps(config))
    lab("convert e -o m.onnx")
    assert_scores(lab / "m.onnx", expected(seeded_rows(), clips=clips, standardises=standardises is True))


@pytest.mark.parametrize(
    "style",
    [
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16", "ending": "tsv"},
        {"encoding": "utf-8-sig", "quoting": 1},
    ],
)
def test_tables_however_saved_and_without_a_tolerance(kilter, tmp_path, style):
    lab = Lab(kilter, tmp_path)
    lab.save(params={key: value for key, value in PARAMS.items() if key != "trim_tolerance"}, **style)
    lab("convert e -o m.onnx")
    assert_scores(lab / "m.onnx", expected(seeded_rows(), tolerance=0.4998))


@pytest.mark.parametrize(("raw", "rounded"), [(2.5, 2), (3.5, 4)])
def test_halves_round_to_even(lab, raw, rounded):
    lab.save(weights=0 * WEIGHTS, intercept=raw)
    lab("convert e -o m.onnx")
    assert lab.outputs("m.onnx", {"input": np.ones((1, 7))})["raw_trim_round"] == rounded


def test_float32_input(lab):
    lab("convert e -o m.onnx --input-type float32")
    rows = seeded_rows().astype(np.float32)
    found = InferenceSession(lab / "m.onnx").run(None, {"input": rows})
    np.testing.assert_allclose(found, expected(rows.astype(float)), rtol=1e-7)


def test_statistics(lab):
    lab("convert e -o m.onnx --statistics s.json")
    found = json.loads((lab / "s.json").read_text())
    assert found["feature_names"] == NAMES
    assert (found["feature_outlier_min"][0], found["feature_outlier_max"][0]) == (-5.5, 6.5)
    assert found["feature_means"] == list(FEATURES["train_transformed_mean"])
    assert found["feature_stds"] == list(FEATURES["train_transformed_sd"])
    labels = [found[f"label_{key}"] for key in ("std", "mean", "min", "max")]
    assert labels == pytest.approx([1.5, -1.6, 0.75, 6.25])
    assert (
        "it is the input" in lab("convert e -o m.onnx --statistics e/output/x_feature.csv", expect=2)["said"]
    )


def test_a_mean_of_zero_is_warned_of(lab):
    lab.edit("feature", "F2,1,0.5", "F2,1,0")
    assert "'F2' has a train_mean of exactly 0" in lab("convert e -o m.onnx")["said"]


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("feature", "sqrt", "cube", "feature 'b': expected the transform raw, org"),
        ("feature", "F10,", "F2,", "'F2': it is listed twice"),
        ("feature", "F2,1,0.5", "F2,1,", "train_mean of 'F2' is missing"),
        ("feature", "F2,1,", "F2,2,", "expected the sign 1 or -1"),
        ("feature", ",0.3,org", ",0,org", "'F10' has a train_transformed_sd of 0"),
        ("feature", "train_sd", "spread", "no column 'train_sd'"),
        ("coefficients", "Intercept,3.5\n", "", "no row for 'Intercept'"),
        ("coefficients", "F2,0.3\n", "", "no row for 'F2'"),
        ("coefficients", "F2,0.3\n", "F2,0.3\nF3,1\n", "'F3' has a coefficient, but no row"),
        ("coefficients", "F2,0.3", "F2,high", "row 9, column 'coefficient': expected a number"),
        ("postprocessing_params", "0.6,", "0,", "train_predictions_sd is 0"),
        ("postprocessing_params", "6,1,", "1,6,", "leave no score"),
        ("postprocessing_params", "0.25", "wide", "expected a number, found 'wide'"),
    ],
)
def test_faulty_tables(lab, kind, old, new, message):
    lab.edit(kind, old, new)
    assert message in lab("convert e -o m.onnx", expect=2)["said"]
    assert not (lab / "m.onnx").exists()


def test_faulty_folders(lab):
    def refusal(source):
        return lab(f"convert {source} -o m.onnx", expect=2)["said"]

    assert "not an RSMTool experiment" in refusal(".")
    (lab / "e/output/y_feature.csv").write_bytes((lab / "e/output/x_feature.csv").read_bytes())
    assert "holds the experiments 'x', 'y'" in refusal("e")
    assert "y.model are both missing" in refusal("e/output/y_feature.csv")
    (lab / "e/output/x_rsmtool.json").write_text('{"model": "SVR"}')
    assert "coefficients do not describe its learner, 'SVR'" in refusal("e/output/x_feature.csv")


def test_run_names_excluded_rows_and_keeps_identifiers(lab):
    lab("convert e -o m.onnx")
    ids = ["007", "12345678901234567890123", "=1+1", "1e5", "-A1"]
    table = pd.DataFrame(1, range(5), NAMES, dtype=object).assign(id=ids)
    table.loc[1, "F2"], table.loc[2, "F2"], table.loc[3, "F10"], table.loc[4, "NA"] = "absent", "", "inf", 0
    table.to_csv(lab / "rows.csv", index=False)
    said = lab("run m.onnx --input rows.csv --output s.csv --keep id")["said"]
    assert "excludes 4 of 5 rows" in said
    for cause in ("'F2' is text in row 2 ('1234", "'F2' is missing in row 3", "'F10' is infinite in row 4"):
        assert cause in said
    assert "'NA' has no finite inv in row 5 ('-A1')" in said
    written = pd.read_csv(lab / "s.csv", dtype=str, keep_default_na=False)
    assert list(written["id"]) == ["007", "12345678901234567890123", "'=1+1", "1e5", "'-A1"]
    assert set(written.loc[1:, SCORES].to_numpy().ravel()) == {"nan"}


def altered(lab, change):
    lab("convert e -o m.onnx")
    model = onnx.load(lab / "m.onnx")
    change(model.graph)
    onnx.save(model, lab / "other.onnx")


@pytest.mark.parametrize("op", ["Max", "Min"])
@pytest.mark.parametrize("last", [False, True], ids=["clipping", "trimming"])
def test_check_reaches_past_each_bound(lab, op, last):
    def drop_bound(graph):
        node = [node for node in graph.node if node.op_type == op][-1 if last else 0]
        node.op_type = "Identity"
        del node.input[1]

    altered(lab, drop_bound)
    np.save(lab / "tame.npy", FEATURES["train_mean"].to_numpy()[None])
    lab("check m.onnx other.onnx --input tame.npy", expect=1)


def test_check_sees_wrong_rounding_and_a_row_that_should_be_excluded(lab):
    def floor(graph):
        next(node for node in graph.node if node.op_type == "Round").op_type = "Floor"

    def score_infinities(graph):
        node = next(node for node in graph.node if list(node.input) == ["input", "input"])
        node.input[:] = [graph.node[1].output[0]] * 2

    for change in (floor, score_infinities):
        altered(lab, change)
        lab("check m.onnx other.onnx", expect=1)
    result = lab("check m.onnx m.onnx@ort")
    assert (result["config"]["rtol"], result["config"]["atol"]) == (1e-5, 1e-5)


def test_a_rounded_score_may_flip(lab):
    for name, raw in (("low", 2.5 - 1e-9), ("high", 2.5 + 1e-9)):
        lab.save(weights=0 * WEIGHTS, intercept=raw)
        lab(f"convert e -o {name}.onnx")
    assert "flip although their scores agree" in lab("check low.onnx high.onnx")["said"]


def test_coefficients_are_verified_against_the_pickle(lab, skll):
    def save(intercept):
        line = skll.Line(WEIGHTS[np.argsort(NAMES)], intercept)
        (lab / "e/output/x.model").write_bytes(pickle.dumps(((5, 0, 1), skll.Learner(NAMES, line))))

    save(3.5)
    assert "unverified" in lab("convert e -o m.onnx")["said"]
    assert (
        "needs the module 'skll'" in lab("convert e -o m.onnx --allow-pickle", env={"PYTHONPATH": ""})["said"]
    )
    said = lab("convert e -o m.onnx --allow-pickle")["said"]
    assert "unverified" not in said and "lacks RSMTool" in said
    save(3.501)
    lab("check e m.onnx --allow-pickle", expect=1)


def test_a_loose_set(lab, skll):
    random = np.random.default_rng(1)
    kept, order = [0, 1, 3, 4, 6], np.argsort(NAMES)
    train = 1 + 2 * random.normal(size=(40, 5))
    scaler = StandardScaler().fit(train)
    machine = SVR().fit(scaler.transform(train), train @ [1, 2, 3, -1, -2])
    (lab / "l.model").write_bytes(pickle.dumps(((5, 0, 1), skll.Learner(NAMES, machine, kept, scaler))))
    (lab / "c.json").write_text(json.dumps({"human_labels_mean": 3.5, "human_labels_sd": 0.9, **CALIBRATION}))
    words = "convert l.model -o m.onnx --features e/output/x_feature.csv --calibration c.json"
    words += " --trim-min 1 --trim-max 6 --trim-tolerance 0.25"
    assert "--allow-pickle" in lab(words, expect=2)["said"]
    assert "unverified" not in lab(words, "--allow-pickle")["said"]
    wanted = expected(seeded_rows(), lambda x: machine.predict(scaler.transform(x[:, order][:, kept])))
    assert_scores(lab / "m.onnx", wanted)
