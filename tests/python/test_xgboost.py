"""XGBoost files in every command, judged by the XGBoost library."""

import json
import struct

import numpy as np
import onnxruntime as ort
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
