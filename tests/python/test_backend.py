"""kilter.backend, on its own and under ONNX's test runner."""

import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import kilter
import kilter.backend
from oracle import graph_model

EXCEPTIONS = Path(__file__).resolve().parents[1] / "cpp" / "conformance" / "exceptions.txt"
X = np.array([1, 4], np.float32)
MODEL = graph_model([helper.make_node("Sub", ["a", "b"], ["a - b"])], {"a": X, "b": X}, ["a - b"])


class NativeBackend(kilter.backend.Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **kwargs):
        return super().prepare(model, device, fallback=False)

    @classmethod
    def is_compatible(cls, model, device="CPU", **kwargs):
        return True  # or the runner would skip what fails to load


@pytest.fixture(scope="module")
def suites():
    with warnings.catch_warnings(action="ignore"):
        return onnx.backend.test.BackendTest(NativeBackend).test_cases


# The runner's other kind, Real, downloads its models.
@pytest.mark.parametrize("kind", ["Node", "Simple", "PyTorchConverted", "PyTorchOperator"])
def test_onnxs_own_runner(suites, kind):
    excepted = {f"{line.split()[0]}_cpu" for line in EXCEPTIONS.read_text().splitlines() if line.strip()}
    excepted.add("test_loop16_seq_none_cpu")  # the runner cannot compare a sequence that holds a scalar
    suite = suites[f"OnnxBackend{kind}ModelTest"]
    names = [name for name in vars(suite) if name.endswith("_cpu") and name not in excepted]
    result = unittest.TestResult()
    unittest.TestSuite(map(suite, names)).run(result)
    assert {case.id(): text.strip().splitlines()[-1] for case, text in result.errors + result.failures} == {}
    assert result.testsRun > 20
    assert result.skipped == []


def test_inputs_and_outputs_go_by_position_or_name():
    prepared = kilter.backend.prepare(MODEL, level=0, unknown_option=1)
    assert prepared.run([3 * X, X])[0].tolist() == [2, 8]
    assert prepared.run({"b": 3 * X, "a": X})["a - b"].tolist() == [-2, -8]
    assert kilter.backend.run_model(MODEL, (X, X))[0].tolist() == [0, 0]
    with pytest.raises(kilter.Error, match="found 1 values"):
        prepared.run(X)


def test_run_node():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert kilter.backend.run_node(clip, [X, np.float32(2)]).y.tolist() == [1, 2]
    old_clip = helper.make_node("Clip", ["x"], ["y"], max=3.0)
    assert kilter.backend.run_node(old_clip, X, opset_version=6).y.tolist() == [1, 3]
    length = helper.make_node("SequenceLength", ["items"], ["y"])
    assert kilter.backend.run_node(length, [[X, X, X]]).y == 3


def test_says_what_it_cannot_run():
    assert kilter.backend.supports_device("CPU")
    assert not kilter.backend.supports_device("CUDA")
    assert kilter.backend.is_compatible(MODEL)
    assert not kilter.backend.is_compatible(MODEL, "CUDA")
    assert not kilter.backend.is_compatible(
        graph_model([helper.make_node("Guess", ["x"], ["y"])], {"x": X}, "y")
    )
