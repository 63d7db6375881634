"""The random operators, and Dropout."""

import numpy as np
import pytest
from onnx import TensorProto

import kilter
from oracle import assert_same, check, native, node_model, reference, refused

COUNT = 40_000
X = np.arange(1, 61, dtype=np.float32).reshape(3, 20)


def draw(op, inputs, **options):
    return native(*node_model(op, inputs, **options))[0]


def assert_shares(counts, expected):
    """Within four standard deviations."""
    expected = np.asarray(expected)
    assert (np.abs(counts / COUNT - expected) <= 4 * np.sqrt(expected * (1 - expected) / COUNT)).all()


def test_uniform():
    x = draw("RandomUniform", [], shape=[COUNT], low=-2.0, high=6.0, seed=1.0)
    assert x.dtype == np.float32
    assert_shares(np.histogram(x, [-np.inf, *range(-2, 7), np.inf])[0], [0, *[1 / 8] * 8, 0])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_uniform_never_rounds_up_to_one(dtype):
    x = draw("RandomUniformLike", [np.zeros(COUNT, dtype)], opset=22, seed=1.0)
    assert x.dtype == dtype
    assert 0.99 < x.max() < 1


def test_normal():
    x = draw(
        "RandomNormalLike", [np.zeros(COUNT, bool)], dtype=TensorProto.DOUBLE, mean=5.0, scale=2.0, seed=2.0
    )
    assert x.dtype == np.float64
    counts = np.histogram(x, [-np.inf, 1, 3, 5, 7, 9, np.inf])[0]
    assert_shares(counts, [0.02275, 0.13591, 0.34134, 0.34134, 0.13591, 0.02275])
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4 / COUNT**0.5


def test_bernoulli():
    chances = np.float32([0, 0.1, 0.7, 1])
    x = draw("Bernoulli", [np.tile(chances, (COUNT, 1))], dtype=TensorProto.BOOL, seed=3.0)
    assert_shares(x.sum(axis=0), chances)


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3)], [0, 0, -np.inf]])
    x = draw("Multinomial", [logits], sample_size=COUNT, seed=4.0)
    assert x.dtype == np.int32
    assert_shares(np.array([np.bincount(row, minlength=3) for row in x]), [[0.25, 0, 0.75], [0.5, 0.5, 0]])


@pytest.mark.parametrize("seed", [None, 0.5])
def test_calls_differ_and_a_seed_repeats_their_series(seed):
    model = node_model("RandomNormal", [], shape=[8], seed=seed)[0].SerializeToString()
    sessions = [kilter.InferenceSession(model, level=level) for level in (0, 3)]
    first, second = ([session.run(None, {})[0].tobytes() for _ in range(3)] for session in sessions)
    assert len({*first, *second}) == (3 if seed else 6)
    assert (first == second) == bool(seed)


def test_dropout_in_training_draws_as_the_reference_does():
    check("Dropout", [X, np.float32(0.25), np.True_], reference, outputs=2, seed=7)


def test_dropout_outside_training_keeps_everything():
    check("Dropout", [X, np.float32(0.9), np.False_], [X, np.ones(X.shape, bool)], outputs=2)
    check("Dropout", [X], [X, np.ones(X.shape, bool)], opset=10, outputs=2)
    check("Dropout", [X], [X, np.ones_like(X)], opset=7, outputs=2)
    check("Dropout", [X], [X], opset=6, is_test=1)


def test_dropout_trains_by_default_in_opset_6():
    x = np.ones(1000, np.float32)
    y, mask = native(*node_model("Dropout", [x], opset=6, outputs=2, ratio=0.75))
    assert_same(y, mask * 4)
    assert 0.1 < mask.mean() < 0.4


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RandomUniform", [], {}, "shape is missing"),
        ("RandomUniform", [], {"shape": [-1]}, "negative size"),
        ("RandomNormalLike", [np.int32([1])], {}, "floating-point type is needed"),
        ("Multinomial", [X[:, :0]], {}, "no classes"),
        ("Multinomial", [X[0]], {}, "2 dimensions"),
        ("Dropout", [X, np.float32(1), np.True_], {}, "ratio must be in"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    refused(op, inputs, message, **attributes)
