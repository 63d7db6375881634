"""`kilter convert`, judged by the LightGBM library, on ONNX Runtime and on the native engine."""

import json
import re

import lightgbm as lgb
import numpy as np
import onnx
import onnxruntime as ort
import pandas as pd
import pytest

from lightgbm_kinds import KINDS, fit, split_rows, train

both_types = pytest.mark.parametrize("dtype", [np.float64, np.float32])


class Converted:
    def __init__(self, kilter, folder, booster, dtype=np.float64, flags=()):
        self.kilter, self.folder, self.booster, self.dtype = kilter, folder, booster, dtype
        self.path = folder / "model.onnx"
        booster.save_model(folder / "model.txt")
        typed = ["--input-type", "float32"] if dtype == np.float32 else []
        kilter("convert", folder / "model.txt", "-o", self.path, "--no-verify", *typed, *flags)
        self.model = onnx.load(self.path)
        self.metadata = {entry.key: entry.value for entry in self.model.metadata_props}

    def on_ort(self, rows):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        session = ort.InferenceSession(self.path, options)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, {"input": rows}), strict=True))

    def natively(self, rows, level):
        np.save(self.folder / "x.npy", rows)
        files = ["--input", self.folder / "x.npy", "--output", self.folder / "y.npz"]
        self.kilter("run", self.path, "--level", level, *files)
        with np.load(self.folder / "y.npz") as outputs:
            return dict(outputs)

    def everywhere(self, rows):
        rows = np.asarray(rows, self.dtype)
        yield "ONNX Runtime", self.on_ort(rows)
        for level in range(4):
            yield f"level {level}", self.natively(rows, level)

    def assert_matches(self, rows, expected=None):
        """Within 1e-5 of what LightGBM says of the same rows, or of `expected`."""
        rows = np.asarray(rows, self.dtype)
        if expected is None:
            expected = self.booster.predict(rows, num_threads=1)
        expected = np.reshape(expected, (len(rows), -1))
        classifies = re.search("^objective=(binary|multiclass)", self.booster.model_to_string(), re.M)
        if classifies and expected.shape[1] == 1:
            expected = np.column_stack([1 - expected, expected])
        for runtime, outputs in self.everywhere(rows):
            assert set(outputs) == ({"label", "probabilities"} if classifies else {"variable"})
            scores = outputs["probabilities" if classifies else "variable"]
            assert (scores.dtype, scores.shape) == (self.dtype, expected.shape)
            np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5, err_msg=runtime)
            if classifies:
                of_label = expected[np.arange(len(rows)), outputs["label"]]
                np.testing.assert_allclose(of_label, expected.max(axis=1), atol=1e-5, err_msg=runtime)


@pytest.fixture
def convert(kilter, tmp_path):
    return lambda *args, **options: Converted(kilter, tmp_path, *args, **options)


def edited(booster, **lines):
    """The model with the first line of each key replaced."""
    text = re.sub("tree_sizes=.*\n", "", booster.model_to_string())
    for key, value in lines.items():
        text = re.sub(f"^{key}=.*", f"{key}={value}", text, count=1, flags=re.M)
    return lgb.Booster(model_str=text)


def stump(threshold, decision_type=2):
    """Gives 1 on the left and 2 on the right."""
    x = np.arange(40.0)[:, None]
    booster = fit(x, x[:, 0], rounds=1, num_leaves=2)
    return edited(booster, threshold=repr(threshold), decision_type=decision_type, leaf_value="1 2")


def every_third_category():
    codes = np.arange(800.0)[:, None] % 8
    return fit(codes, codes[:, 0] % 3 == 0, rounds=1, num_leaves=2, dataset={"categorical_feature": [0]})


@both_types
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_matches_lightgbm_on_its_splits(convert, kind, dtype):
    booster = train(kind)
    converted = convert(booster, dtype)
    onnx.checker.check_model(converted.model, full_check=True)
    rows = split_rows(booster, dtype)
    converted.assert_matches(rows)
    for output in converted.on_ort(rows[:0]).values():
        assert len(output) == 0


@both_types
@pytest.mark.parametrize("name", ["airline", "multiclass", "nyc_taxi"])
def test_third_party_models(convert, shared, name, dtype):
    booster = lgb.Booster(model_file=shared / "lightgbm" / f"{name}.txt")
    convert(booster, dtype).assert_matches(split_rows(booster, dtype))


def test_two_decimal_data_needs_float64_or_nearest_rounding(convert):
    booster = stump(15.050000000000002)
    rows = [[15.04], [15.05], [15.06]]
    assert booster.predict(rows).tolist() == [1, 1, 2]
    convert(booster).assert_matches(rows, [1, 1, 2])
    convert(booster, np.float32).assert_matches(rows, [1, 2, 2])
    convert(booster, np.float32, flags=["--round", "nearest"]).assert_matches(rows, [1, 1, 2])


def test_a_threshold_that_would_round_up_keeps_its_decision(convert):
    rounded = np.float32(0.1)
    assert float(rounded) > 0.1
    rows = [[np.nextafter(rounded, np.float32(0))], [rounded], [np.nextafter(rounded, np.float32(1))]]
    convert(stump(0.1), np.float32).assert_matches(rows, [1, 2, 2])


@both_types
@pytest.mark.parametrize("decision_type", [0, 4, 6, 8, 10])
@pytest.mark.parametrize("threshold", [-1.0000000180025095e-35, 0.0, 1e300])
def test_zero_missing_and_infinite_values(convert, threshold, decision_type, dtype):
    booster = stump(threshold, decision_type)
    extremes = [[np.inf], [-np.inf], [3e38], [1e-40], [-1e-40]]
    convert(booster, dtype).assert_matches(np.concatenate([split_rows(booster, dtype), extremes]))


@both_types
def test_category_sets(convert, dtype):
    booster = every_third_category()
    rows = np.array([*range(8), 50, -1, -0.5, 3.7, np.nan, np.inf, -np.inf])[:, None]
    scores = booster.predict(rows)
    assert scores[0] == scores[3] == scores[6] != scores[1]
    convert(booster, dtype).assert_matches(rows)


@both_types
def test_an_empty_category_set_sends_everything_right(convert, dtype):
    booster = edited(every_third_category(), cat_threshold=0, leaf_value="1 2")
    convert(booster, dtype).assert_matches([[0], [0.5], [3], [-1], [np.nan]], [2] * 5)


@both_types
def test_linear_leaves_vary_within_a_leaf(convert, dtype):
    x = np.linspace(0, 10, 200)[:, None]
    booster = fit(x, 2 * x[:, 0], rounds=3, num_leaves=2, linear_tree=True, learning_rate=1)
    rows = np.array([[1.0], [1.001], [np.nan]])
    assert len(np.unique(booster.predict(rows[:2], pred_leaf=True), axis=0)) == 1
    np.testing.assert_allclose(booster.predict(rows[:2]), [2, 2.002], atol=1e-4)
    convert(booster, dtype).assert_matches(rows)


def test_no_root_has_children_of_one_index(convert):
    """ONNX Runtime before 1.24 would take such a root for a leaf."""
    x = np.arange(40.0)[:, None]
    booster = edited(fit(x, x[:, 0], rounds=1, num_leaves=3), left_child="1 -1", right_child="-2 -3")
    converted = convert(booster)
    trees = {a.name: onnx.helper.get_attribute_value(a) for a in converted.model.graph.node[0].attribute}
    [root] = trees["tree_roots"]
    assert trees["nodes_truenodeids"][root] != trees["nodes_falsenodeids"][root]
    converted.assert_matches(x)


def test_a_text_category_scores_the_same_alone_and_beside_others(convert, kilter, tmp_path):
    frame = pd.DataFrame({"town": pd.Categorical(list("abc") * 100)})
    booster = fit(frame, frame["town"].cat.codes ** 2)
    converted = convert(booster)
    expected = booster.predict(frame[:3])
    assert len(set(expected)) == 3
    for towns, scores in [("c", expected[2:]), ("c\na\nb", expected[[2, 0, 1]])]:
        (tmp_path / "x.csv").write_text(f"town\n{towns}\n")
        kilter("run", converted.path, "--input", tmp_path / "x.csv", "--output", tmp_path / "y.npz")
        np.testing.assert_allclose(np.load(tmp_path / "y.npz")["variable"].ravel(), scores, atol=1e-9)


def test_metadata_names_features_and_categories(convert):
    metadata = convert(train("pandas")).metadata
    assert json.loads(metadata["feature_names"]) == ["amount", "town", "grade"]
    assert json.loads(metadata["categorical_features"]) == ["town", "grade"]
    assert json.loads(metadata["categories"]) == {"town": list("abcdef"), "grade": [10, 20, 30]}


def test_an_ambiguous_category_list_asks_for_a_flag(convert, kilter, tmp_path):
    codes = np.random.default_rng(0).integers(3, size=(300, 2))
    sizes = pd.Categorical.from_codes(codes[:, 1], ["S", "M", "L"], ordered=True)
    booster = fit(pd.DataFrame({"children": codes[:, 0], "shirt size": sizes}), codes.sum(axis=1))
    booster.save_model(tmp_path / "model.txt")
    refused = kilter("convert", tmp_path / "model.txt", "-o", tmp_path / "model.onnx", expect=2)
    assert "'children', 'shirt_size'" in refused.stderr
    assert "--categorical" in refused.stderr
    assert not (tmp_path / "model.onnx").exists()
    metadata = convert(booster, flags=["--categorical", "shirt size"]).metadata
    assert json.loads(metadata["categories"]) == {"shirt_size": ["S", "M", "L"]}


@pytest.mark.parametrize(
    ("kind", "dtype", "ir_version", "opsets"),
    [
        ("regression", np.float64, 10, {"": 7, "ai.onnx.ml": 5}),
        ("binary", np.float32, 8, {"": 7, "ai.onnx.ml": 3}),
        ("missing_zero", np.float32, 8, {"": 9, "ai.onnx.ml": 3}),
        ("categories_few", np.float32, 8, {"": 10, "ai.onnx.ml": 3}),
        ("linear", np.float32, 8, {"": 11, "ai.onnx.ml": 3}),
    ],
)
def test_the_lowest_versions_are_stamped(convert, kind, dtype, ir_version, opsets):
    model = convert(train(kind), dtype).model
    assert model.ir_version == ir_version
    assert {opset.domain: opset.version for opset in model.opset_import} == opsets
