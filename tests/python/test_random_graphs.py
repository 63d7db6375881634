"""Every level gives the answers of level 0, and level 0 those of ONNX Runtime, on graphs that nobody chose."""

import numpy as np
import onnxruntime
import pytest
from random_graphs import random_feed, random_model

import kilter

SIZES = [
    {"N": 2, "L": 3, "H": 4},
    {"N": 1, "L": 1, "H": 1},
    {"N": 5, "L": 7, "H": 2},
    {"N": 0, "L": 2, "H": 3},
    {"N": 3, "L": 0, "H": 5},
]


def assert_close(found, expected, context):
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"{context}, output {at}"
        if theirs.size > 0:
            error = np.abs(ours - theirs).max()
            assert error <= 5e-5 * max(1, np.abs(theirs).max()), f"{context}, output {at}"


def ort_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


@pytest.mark.parametrize("seed", range(300))
def test_levels_and_onnx_runtime_agree(seed):
    model = random_model(seed).SerializeToString()
    plain, *optimised = (kilter.InferenceSession(model, level=level, fallback=False) for level in range(4))
    peer = ort_session(model)
    for sizes in SIZES:
        feed = random_feed(seed, sizes)
        expected = plain.run(None, feed)
        for level, session in enumerate(optimised, 1):
            assert_close(session.run(None, feed), expected, f"level {level} at {sizes}")
        # ONNX Runtime refuses many empty tensors.
        if all(sizes.values()):
            assert_close(expected, peer.run(None, feed), f"ONNX Runtime at {sizes}")
