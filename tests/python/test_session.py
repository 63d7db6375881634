import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

from kilter import Error, InferenceSession, __version__

ROWS = load_iris().data.astype(np.float32)


@pytest.fixture(scope="module")
def forest():
    iris = load_iris()
    return RandomForestClassifier(5, max_depth=3, random_state=0).fit(ROWS, iris.target_names[iris.target])


@pytest.fixture(scope="module")
def model(forest):
    graph = to_onnx(forest, ROWS[:1])
    graph.metadata_props.add(key="owner", value="risk")
    return graph.SerializeToString()


def test_version_is_the_commands(kilter):
    assert __version__ in kilter("--version").stdout


@pytest.mark.parametrize("level", range(4))
def test_labels_and_maps_match_scikit_learn(forest, model, level):
    labels, maps = InferenceSession(model, level=level).run(None, {"X": ROWS})
    assert labels.tolist() == forest.predict(ROWS).tolist()
    assert list(maps[0]) == forest.classes_.tolist()
    np.testing.assert_allclose([list(row.values()) for row in maps], forest.predict_proba(ROWS), atol=1e-6)


def test_describes_a_model_as_onnx_runtime_does(model, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model)
    ours, theirs = InferenceSession(tmp_path / "model.onnx"), onnxruntime.InferenceSession(model)
    for a, b in [
        (ours.get_inputs(), theirs.get_inputs()),
        (ours.get_outputs()[:1], theirs.get_outputs()[:1]),
    ]:
        assert [(p.name, p.type, p.shape) for p in a] == [(p.name, p.type, p.shape) for p in b]
    assert ours.get_modelmeta().custom_metadata_map == {"owner": "risk"}


def test_takes_any_layout_lists_and_no_rows(forest, model):
    session = InferenceSession(model)
    for rows in (np.asfortranarray(ROWS), ROWS[::-3], ROWS.tolist()):
        assert session.run(["output_label"], {"X": rows})[0].tolist() == forest.predict(rows).tolist()
    assert session.run(["output_probability"], {"X": ROWS[:0]}) == [[]]


def test_threads_share_a_session(forest, model):
    session = InferenceSession(model, threads=2)
    batches = [np.tile(ROWS[start:], (8, 1)) for start in range(0, 150, 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: session.run(["output_label"], {"X": rows})[0], batches))
    assert [labels.tolist() for labels in results] == [forest.predict(rows).tolist() for rows in batches]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": ROWS}, "takes the inputs"),
        (["score"], {"X": ROWS}, "no output 'score'"),
        (None, {"X": ROWS.astype(np.float64)}, "takes float32, found float64"),
        (None, {"X": [[1, 2], [3]]}, "takes an array"),
        (None, {"X": ROWS[:, :3]}, "150, 3"),
    ],
)
def test_a_bad_call_is_an_error(model, names, feed, message):
    with pytest.raises(Error, match=message):
        InferenceSession(model).run(names, feed)


def test_a_bad_model_is_an_error(model, tmp_path):
    with pytest.raises(Error, match=r"absent\.onnx"):
        InferenceSession(str(tmp_path / "absent.onnx"))
    with pytest.raises(Error):
        InferenceSession(model[:100])


@pytest.mark.parametrize(
    "modules", ["onnxruntime, onnx, kilter", "lightgbm, kilter, pyarrow", "kilter, onnxruntime, onnx"]
)
def test_it_imports_in_any_order_with_its_peers(modules):
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
