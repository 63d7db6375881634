"""XGBoost files in every command, judged by the XGBoost library."""

import json
import struct

import numpy as np
import onnxruntime as ort
import pandas as pd
import pytest
import xgboost as xgb

from kilter import InferenceSession
from workshop import Workshop
from xgboost_kinds import KINDS, as_json, scores_of, split_rows, stored, table, train

CLASSIFIERS = {"binary", "softprob", "softmax", "vector classes", "dart", "parallel", "category sets"}


@pytest.fixture
def shop(kilter, tmp_path):
    return Workshop(kilter, tmp_path)


def everywhere(path, rows):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = {f"level {n}": InferenceSession(path, threads=1, level=n, fallback=False) for n in range(4)}
    for runtime, session in (sessions | {"ONNX Runtime": ort.InferenceSession(path, options)}).items():
        names = [output.name for output in session.get_outputs()]
        yield runtime, dict(zip(names, session.run(None, {"input": rows}), strict=True))


def assert_converts(shop, source, rows, expected, *flags):
    """Returns the names of the outputs."""
    shop.result = shop(f"convert {source} -o m.onnx --no-verify", *flags)
    for runtime, outputs in everywhere(shop / "m.onnx", rows):
        scores = outputs.get("probabilities", outputs.get("variable"))
        assert (scores.dtype, scores.shape) == (rows.dtype, expected.shape)
        np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5, err_msg=runtime)
        if "label" in outputs:
            of_label = expected[np.arange(len(rows)), outputs["label"]]
            np.testing.assert_allclose(of_label, expected.max(axis=1), atol=1e-5, err_msg=runtime)
    return list(outputs)


def assert_library_gives(shop, target, rows, expected):
    [found] = shop.outputs(target, {"input": rows}).values()
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_every_kind_matches_xgboost_on_its_splits(shop, seed, kind):
    booster = train(kind, seed)
    if kind == "pruned":
        assert int(stored(as_json(booster))["trees"][0]["tree_param"]["num_deleted"]) > 0
    for name, dtype, flags in [
        ("m.json", np.float32, []),
        ("m.ubj", np.float64, ["--input-type", "float64"]),
    ]:
        booster.save_model(shop / name)
        rows = split_rows(booster, dtype, seed)
        outputs = assert_converts(shop, name, rows, scores_of(booster, rows), *flags)
        assert outputs == (["label", "probabilities"] if kind in CLASSIFIERS else ["variable"])


@pytest.mark.parametrize("kind", ["softmax", "several labels", "category sets"])
def test_the_runtime_is_the_library_and_verifies_a_conversion(shop, kind):
    booster = train(kind)
    (shop / "model").write_bytes(booster.save_raw("ubj"))
    rows = split_rows(booster)
    assert_library_gives(shop, "model", rows, scores_of(booster, rows))
    result = shop("convert model -o m.onnx")
    assert result["conversion"]["verified"]
    assert (result["targets"][0]["id"], result["targets"][0]["version"]) == ("model@xgboost", xgb.__version__)
    assert result["latency"][0]["backend"] == "model@xgboost"


@pytest.mark.parametrize(("kind", "missing"), [("squared", 0), ("squared", 1), ("category sets", 0)])
def test_another_value_for_missing(shop, kind, missing):
    booster = train(kind, missing=missing)
    booster.save_model(shop / "m.json")
    rows = split_rows(booster)
    expected = scores_of(booster, rows, missing=missing)
    assert not np.allclose(expected, scores_of(booster, rows))
    assert_converts(shop, "m.json", rows, expected, "--missing", missing)
    shop(f"check m.json m.onnx --missing {missing}")
    shop("check m.json m.onnx", expect=1 if missing == 0 else 2)


def save_as_of_1_5(document, path, **attributes):
    """Without all that later versions added."""
    document["version"] = [1, 5, 2]
    document["learner"]["attributes"] = attributes
    parameters, model = document["learner"]["learner_model_param"], stored(document)
    del parameters["num_target"], parameters["boost_from_average"], model["iteration_indptr"], model["cats"]
    del model["gbtree_model_param"]["num_parallel_tree"]
    for tree in model["trees"]:
        tree["default_left"] = list(map(bool, tree["default_left"]))
        tree["tree_param"]["size_leaf_vector"] = "0"
    parameters["base_score"] = parameters["base_score"].strip("[]").split(",")[0]
    path.write_text(json.dumps(document))


def test_an_old_file_hides_parallel_trees_and_stores_missing(shop):
    x, signal = table(0)
    parameters = {"num_parallel_tree": 3, "subsample": 0.6, "max_depth": 3, "nthread": 1}
    booster = xgb.train(parameters, xgb.DMatrix(x, signal), 4)
    settings = json.dumps({"missing": 0.0, "gamma": None, "other": np.nan})
    save_as_of_1_5(
        as_json(booster), shop / "m.json", best_iteration="1", best_ntree_limit="6", scikit_learn=settings
    )
    rows = split_rows(booster)
    expected = scores_of(booster, rows, iteration_range=(0, 2), missing=0)
    assert_converts(shop, "m.json", rows, expected)
    assert_library_gives(shop, "m.json", rows, expected)


def test_vector_leaves_as_stored_before_3_2(shop):
    booster = train("vector leaves")
    document = as_json(booster)
    for tree in stored(document)["trees"]:
        leaves = np.reshape(tree.pop("leaf_weights"), (-1, 3))
        is_leaf = np.equal(tree["left_children"], -1)
        tree["base_weights"] = leaves[np.where(is_leaf, tree["right_children"], 0)].ravel().tolist()
        tree["right_children"] = np.where(is_leaf, -1, tree["right_children"]).tolist()
    (shop / "m.json").write_text(json.dumps(document))
    rows = split_rows(booster)
    assert_converts(shop, "m.json", rows, scores_of(booster, rows))


def fit_frame(towns):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "town": pd.Categorical(random.choice(towns, 200)),
            'größe "m"': random.normal(size=200).round(2),
            "shop": pd.Categorical(random.choice([-5, 10, 70000], 200)),
        }
    )
    target = frame["town"].cat.codes ** 2 + frame.iloc[:, 1] + frame["shop"].cat.codes
    return frame, xgb.XGBRegressor(n_estimators=4, enable_categorical=True, n_jobs=1).fit(frame, target)


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
def test_names_and_category_lists_read_a_table(shop, name):
    frame, model = fit_frame(["Oslo", "Rome", "St Ives"])
    model.save_model(shop / name)
    frame.iloc[:, ::-1].to_csv(shop / "x.csv", index=False)
    shop(f"convert {name} -o m.onnx --no-verify")
    for target in (name, "m.onnx"):
        shop(f"run {target} --input x.csv --output y.npz")
        np.testing.assert_allclose(np.load(shop / "y.npz")["variable"][:, 0], model.predict(frame), atol=1e-5)
    assert "XGBoost reg:squarederror" in shop(f"inspect {name}")["said"]


def test_a_category_list_that_xgboost_cut_is_not_used(shop):
    frame, model = fit_frame(["Köln", "Malmö", "Oslo"])
    model.save_model(shop / "m.json")
    frame.to_csv(shop / "x.csv", index=False)
    assert "categories of 'town' cannot be read" in shop("convert m.json -o m.onnx --no-verify")["said"]
    shop("run m.onnx --input x.csv", expect=2)


def test_a_moved_threshold_is_found_and_named(shop):
    booster = train("squared")
    booster.save_model(shop / "m.json")
    document = as_json(booster)
    conditions = stored(document)["trees"][2]["split_conditions"]
    conditions[1] = float(np.nextafter(np.float32(conditions[1]), np.float32(np.inf)))
    (shop / "moved.json").write_text(json.dumps(document))
    shop("convert moved.json -o m.onnx --no-verify")
    assert "tree 2" in shop("check m.json m.onnx", expect=1)["comparisons"][0]["explanation"].lower()


def test_another_base_score_fails(shop):
    document = as_json(train("binary"))
    (shop / "m.json").write_text(json.dumps(document))
    document["learner"]["learner_model_param"]["base_score"] = "0.9"
    (shop / "other.json").write_text(json.dumps(document))
    shop("convert other.json -o m.onnx --no-verify")
    assert "proved:" not in shop("check m.json m.onnx", expect=1)["said"].lower()


def test_float32_sums_that_pass_the_tolerance_are_explained(shop):
    x, signal = table(0)
    document = as_json(xgb.train({"nthread": 1, "max_depth": 2}, xgb.DMatrix(x, signal), 3))
    # The first tree takes the base score back, and with it the leaves' digits.
    document["learner"]["learner_model_param"]["base_score"] = "1E5"
    tree = stored(document)["trees"][2]
    tree["split_conditions"] = np.where(
        np.equal(tree["left_children"], -1), -1e5, tree["split_conditions"]
    ).tolist()
    (shop / "m.json").write_text(json.dumps(document))
    said = shop("convert m.json -o m.onnx", expect=1)["said"]
    assert "XGBoost adds its leaves in float32" in said
    shop("convert m.json -o m.onnx --atol 0.05")


def test_text_saved_by_windows(shop):
    booster = train("category sets")
    (shop / "m.json").write_text(json.dumps(as_json(booster), indent=1), encoding="utf-16", newline="\r\n")
    assert shop("convert m.json -o m.onnx")["conversion"]["verified"]


@pytest.mark.parametrize(
    ("key", "index", "value", "message"),
    [
        ("left_children", 1, 0, "left_children holds 0"),
        ("left_children", 0, 999, "left_children holds 999"),
        ("right_children", 0, 0, "right child of node 0"),
        ("parents", 1, 2, "whose parent is 2"),
        ("split_indices", 0, 5, "split_indices holds 5"),
        ("default_left", slice(1), [], "default_left has"),
        ("split_conditions", -1, np.inf, "has the value inf"),
        ("categories", 0, -1, "categories holds -1"),
        ("categories_sizes", 0, 10**9, "categories_sizes holds"),
    ],
)
def test_an_edited_tree_is_refused(shop, key, index, value, message):
    document = as_json(train("category sets", rounds=1))
    stored(document)["trees"][0][key][index] = value
    (shop / "m.json").write_text(json.dumps(document))
    said = shop("run m.json", expect=2)["said"]
    assert "tree 0" in said
    assert message in said


def test_what_cannot_be_converted_is_named(shop):
    booster = train("quantiles", rounds=1)
    text, packed = booster.save_raw("json"), booster.save_raw("ubj")
    linear = xgb.train({"booster": "gblinear", "nthread": 1}, xgb.DMatrix(*table(0)), 1)
    learner = b"{L" + struct.pack(">q", 7) + b"learner"
    files = [
        (linear.save_raw("json"), "booster 'gblinear' is not supported"),
        (text.replace(b"reg:quantileerror", b"reg:other"), "objective 'reg:other' is not supported"),
        (json.dumps(as_json(booster) | {"version": [3, 4, 0]}).encode(), "sorts the quantiles"),
        (bytes(136) + struct.pack("<q", 9) + b"reg:gamma", "old binary format"),
        (f"[{booster.get_dump(dump_format='json')[0]}]".encode(), "dump_model()"),
        (booster.save_config().encode(), "save_config()"),
        (text[: len(text) // 2], "cut short"),
        (packed[: len(packed) // 2], "cut short"),
        (learner + b"[$d#L" + struct.pack(">q", 2**50), "cut short"),
        (learner + b"[" * 100_000, "nest more than"),
        (b'{"learner":' + b"[" * 100_000, "nest more than"),
    ]
    for content, message in files:
        (shop / "model").write_bytes(content)
        assert message in shop("convert model -o m.onnx", expect=2)["said"]
        assert not (shop / "m.onnx").exists()
