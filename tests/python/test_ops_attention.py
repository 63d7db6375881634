"""Attention, its relatives, and RotaryEmbedding."""

import numpy as np
import pytest

from oracle import check, reference, refused


def normals(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [None if shape is None else rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize("past", [0, 2])
def test_packed_attention_with_shared_heads_and_a_cache(mode, past):
    inputs = normals((2, 3, 20), (2, 3, 10), (2, 3, 6), (4, 3, past + 3), (2, 2, past, 5), (2, 2, past, 3))
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "scale": 0.7}
    if mode > 0:  # the reference evaluator caps the scores of mode 0 too, against the specification
        attributes["softcap"] = 1.5
    check("Attention", inputs, reference, opset=23, outputs=4, qk_matmul_output_mode=mode, **attributes)


def mean_of_values(mask, *rest, values=(1, 2, 6), dtype=np.float32):
    """Inputs with equal scores, so that the result is the mean of the values that are not hidden."""
    query, keys = np.zeros((1, 1, 2, 1), np.float32), np.zeros((1, 1, len(values), 1), np.float32)
    return [query, keys, np.array(values, dtype).reshape(keys.shape), mask, *rest]


@pytest.mark.parametrize(
    ("inputs", "options", "means"),
    [
        (mean_of_values(np.array([True, False, True])), {"opset": 23}, [3.5, 3.5]),
        (mean_of_values(np.array([True, True, False])), {"opset": 23, "is_causal": 1}, [1, 1.5]),
        (mean_of_values(np.array([[False], [True]])), {"opset": 23}, [0, 3]),
        (mean_of_values(np.int32([-999, 0, 0])), {"opset": 23}, [4, 4]),
        (mean_of_values(np.float32([[0], [5]])), {"opset": 23}, [3, 3]),
        (mean_of_values(np.float32([0, 0])), {"opset": 24}, [1.5, 1.5]),
        (mean_of_values(None, None, None, np.int64([2])), {"opset": 24}, [1.5, 1.5]),
        (mean_of_values(None, dtype=np.float16), {"opset": 23, "softmax_precision": 11}, [3, 3]),
        (mean_of_values(None, values=()), {"opset": 23}, [0, 0]),
    ],
)
def test_attention_masks(inputs, options, means):
    check("Attention", inputs, [np.float32(means).reshape(1, 1, 2, 1)], **options)


def test_mode_0_shows_the_scores_before_the_cap():
    three = np.full((1, 1, 1, 1), 3, np.float32)
    check("Attention", [three] * 3, [three, 3 * three], opset=23, outputs=[1, 0, 0, 1], softcap=1.0)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 12), (2, 2, 3, 6)])
def test_rotary_embedding(shape, interleaved):
    options = {"opset": 23, "num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    check("RotaryEmbedding", normals(shape, (1, 3, 2), (1, 3, 2)), reference, **options)
    check("RotaryEmbedding", [*normals(shape, (5, 2), (5, 2)), np.int64([[4, 0, 2]])], reference, **options)


def test_operators_with_state_work_with_free_dimensions():
    inputs = normals((2, 3, 8), (2, 3, 4), (2, 3, 6), (2, 2, 2, 3), (2, 3, 2), (2, 3, 1))
    check("LinearAttention", inputs, reference, 1e-4, opset=27, outputs=2, q_num_heads=4, kv_num_heads=2)
    inputs = normals((2, 3, 2), (3, 1, 4), (3,))
    check("CausalConvWithState", inputs, reference, opset=27, outputs=2, activation="silu")


HEADS = (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Attention", normals((1, 3, 4), (1, 3, 4), (1, 3, 4)), "q_num_heads must divide"),
        ("Attention", normals((1, 3, 3, 4), HEADS, HEADS), "cannot share"),
        ("Attention", normals(HEADS, HEADS, (1, 2, 2, 4)), "do not match"),
        ("Attention", normals(HEADS, HEADS, HEADS, (3, 4)), "must broadcast"),
        ("Attention", normals(HEADS, HEADS, HEADS, None, HEADS), "or neither"),
        ("Attention", normals(HEADS, HEADS, HEADS, None, HEADS, (1, 2, 2, 4)), "input 5 must have the shape"),
        ("Attention", mean_of_values(None, None, None, np.int64([4])), "from 0 to 3"),
        (
            "CausalConvWithState",
            normals((1, 2, 3), (2, 1, 3), None, (1, 2, 1)),
            "input 3 must have the shape",
        ),
        ("RotaryEmbedding", [*normals(HEADS, (5, 2), (5, 2)), np.int64([[0, 1, 5]])], "position 5"),
        ("RotaryEmbedding", normals(HEADS, (1, 3, 3), (1, 3, 3)), "input 1 must have the shape"),
        ("RotaryEmbedding", normals(HEADS, (1, 2, 2), (1, 2, 2)), "must broadcast"),
        ("RotaryEmbedding", normals((1, 2, 3, 5), (1, 3, 2), (1, 3, 2)), "in pairs"),
    ],
)
def test_refusals(op, inputs, message):
    refused(op, inputs, message, opset=27)
