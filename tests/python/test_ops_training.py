"""Optimiser steps and losses."""

import numpy as np
import pytest

from oracle import check, reference, refused

TRAINING = {"domain": "ai.onnx.preview.training", "opset": 1}


@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize(
    ("op", "states", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.5}),
        ("Adam", 2, {"norm_coefficient_post": 0.1}),
        ("Momentum", 1, {"mode": "standard", "alpha": 0.9, "beta": 0.5}),
        ("Momentum", 1, {"mode": "nesterov", "alpha": 0.9, "beta": 0.5}),
    ],
)
def test_optimisers_update_two_tensors(op, states, attributes, step):
    random = np.random.default_rng(0)
    tensors = [random.random(shape, np.float32) for _ in range(2 + states) for shape in [(2, 3), (4,)]]
    options = attributes | TRAINING | {"outputs": 2 + 2 * states, "norm_coefficient": 0.01}
    check(op, [np.float32(0.1), np.int64(step), *tensors], reference, **options)


def test_an_optimiser_needs_every_state():
    inputs = [np.float32(0.1), np.int64(1), *np.ones((3, 2), np.float32)]
    refused("Adam", inputs, "cannot have 5 inputs and 3 outputs", outputs=3, **TRAINING)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("opset", [12, 13, 22])
@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_losses(op, opset, reduction, dtype):
    random = np.random.default_rng(0)
    scores, weights = random.normal(size=(3, 4, 2)).astype(dtype), random.random(4).astype(dtype)
    targets = np.int64([[0, 3], [-100, 1], [2, 2]])
    check(op, [scores, targets, weights], reference, opset=opset, reduction=reduction, ignore_index=-100)
