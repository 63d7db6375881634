"""The operators of ONNX Runtime's optimisers and quantisers, against ONNX Runtime."""

import numpy as np
import pytest

import kilter
from oracle import assert_same, native, node_model, ort

MICROSOFT = {"domain": "com.microsoft", "opset": 1}
BATCH, LENGTH, PAST, HEADS, HEAD = 2, 3, 4, 2, 16
HIDDEN = HEADS * HEAD


def reals(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.5, shape).astype(np.float32)


def codes(dtype, *shape, seed=0):
    # Seven bits, as ONNX Runtime's 8-bit products saturate on some CPUs.
    low = -64 if dtype == np.int8 else 0
    return np.random.default_rng([seed, *shape]).integers(low, low + 128, shape).astype(dtype)


def check(op, inputs, tolerance=1e-5, constants=(), **options):
    """With open and with fixed shapes, at levels 0 and 3. Integers may be `tolerance` steps apart."""
    options = MICROSOFT | options | {"constants": constants}
    free_dims = options.pop("free_dims", True)
    expected = ort(*node_model(op, inputs, free_dims=False, **options))
    for free, level in [(free_dims, 0), (free_dims, 3), (False, 3)]:
        found = native(*node_model(op, inputs, free_dims=free, **options), level)
        if tolerance < 1:
            assert_same(found, expected, tolerance)
        else:
            assert (found[0].dtype, found[0].shape) == (expected[0].dtype, expected[0].shape)
            assert np.abs(np.int32(found[0]) - expected[0]).max() <= tolerance


TOKENS = reals(BATCH, LENGTH, HIDDEN)
GAIN, SHIFT = reals(HIDDEN, seed=1), reals(HIDDEN, seed=2)


@pytest.mark.parametrize(
    ("op", "bias", "attributes"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [SHIFT], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [SHIFT], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 1.0}),
    ],
)
def test_gelus(op, bias, attributes):
    check(op, [4 * TOKENS, *bias], **attributes)


@pytest.mark.parametrize(
    "flags", ["", "transA", "transB", "transBatchA transB", "transA transBatchA transBatchB"]
)
def test_fused_matmul(flags):
    operands = [reals(3, 3, 3, 3), reals(3, 3, 3, 3, seed=1)]
    check("FusedMatMul", operands, alpha=0.5, **dict.fromkeys(flags.split(), 1))


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1},
        {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 2.0},
    ],
)
def test_fused_gemm(attributes):
    check("FusedGemm", [reals(3, 4), reals(5, 4), reals(5)], transB=1, alpha=2.0, beta=0.5, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Tanh"},
        {"activation": "Clip", "activation_params": [-0.5, 1.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.1]},
    ],
)
def test_fused_conv(attributes):
    inputs = [reals(1, 2, 5, 5), reals(3, 2, 3, 3), reals(3), reals(1, 3, 5, 5)]
    check("FusedConv", inputs, pads=[1] * 4, **attributes)
    check("FusedConv", inputs[:2], **attributes)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 3e-3)])
def test_skip_normalisations(dtype, tolerance):
    tokens, skip, gain, shift = (
        array.astype(dtype) for array in (TOKENS, TOKENS[:1, ::-1].copy(), GAIN, SHIFT)
    )
    with_sum = {"outputs": [True, False, False, True], "tolerance": tolerance}
    check("SkipLayerNormalization", [tokens, skip, gain], tolerance)
    check("SkipLayerNormalization", [tokens, skip, gain, shift, -gain], epsilon=0.1, **with_sum)
    check("SkipSimplifiedLayerNormalization", [tokens, skip, gain, shift], epsilon=0.1, **with_sum)


def test_normalisations_from_before_the_standard_had_them():
    early = {"domain": "", "opset": 14, "epsilon": 0.1}
    check("LayerNormalization", [TOKENS, GAIN, SHIFT], outputs=3, **early)
    check("SimplifiedLayerNormalization", [TOKENS, GAIN], **early)
    check("SimplifiedLayerNormalization", [TOKENS, TOKENS[0]], axis=1, **early)


def test_embed_layer_normalization():
    ids, segments = np.int32([[4, 0, 2], [1, 1, 3]]), np.int32([[0, 0, 1], [0, 1, 1]])
    words, positions, kinds = (reals(rows, HIDDEN) for rows in (5, 6, 2))
    mask = np.int32([[1, 1, 1], [1, 0, 0]])
    check("EmbedLayerNormalization", [ids, segments, words, positions, kinds, GAIN, SHIFT, mask], outputs=3)
    check(
        "EmbedLayerNormalization", [ids, None, words, positions, None, GAIN, SHIFT, None, ids[:1]], outputs=2
    )


def test_quantized_embed_layer_normalization():
    ids, segments = np.int32([[4, 0, 2]]), np.int32([[0, 0, 1]])
    stored = [codes(np.uint8, *rows, HIDDEN, seed=at) for at, rows in enumerate([(5,), (6,), (2,), (), ()])]
    scales, zero_points = np.float32([1, 2, 3, 4, 5]) / 100, np.uint8([50, 60, 70, 40, 30])
    check(
        "QEmbedLayerNormalization", [ids, segments, *stored, 1 - segments, *scales, *zero_points], outputs=2
    )


def masks(keys):
    pattern = np.random.default_rng(0).integers(0, 2, (BATCH, LENGTH, keys), dtype=np.int32)
    pattern[..., 0] = 1
    return {"none": None, "ends": np.int32([keys, 2]), "keys": pattern[:, 0].copy(), "pairs": pattern}


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("past", [0, PAST])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(mask, past, causal):
    cache = reals(2, BATCH, HEADS, past, HEAD) if past else None
    inputs = [TOKENS, reals(HIDDEN, 3 * HIDDEN) / 2, reals(3 * HIDDEN), masks(past + LENGTH)[mask], cache]
    check("Attention", inputs, outputs=2, num_heads=HEADS, unidirectional=causal)


def test_attention_with_left_padding_a_bias_and_narrow_values():
    sizes = [HIDDEN, HIDDEN, 8]
    inputs = [TOKENS, reals(HIDDEN, sum(sizes)), reals(sum(sizes)), np.int32([3, 2, 1, 0]), None]
    inputs.append(reals(1, HEADS, LENGTH, LENGTH))
    check("Attention", inputs, num_heads=HEADS, qkv_hidden_sizes=sizes, scale=0.1, mask_filter_value=-2.0)


def test_quantized_attention():
    inputs = [codes(np.uint8, *TOKENS.shape), codes(np.int8, HIDDEN, 3 * HIDDEN), reals(3 * HIDDEN)]
    inputs += [np.float32(0.01), np.float32(0.005), np.int32([3, 2]), np.uint8(60), np.int8(1)]
    check("QAttention", inputs, num_heads=HEADS)


@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("past", [0, PAST])
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(mask, past, causal):
    inputs = [reals(*TOKENS.shape, seed=seed) for seed in range(3)]
    inputs += [reals(3 * HIDDEN), masks(past + LENGTH)[mask], reals(BATCH, 1, LENGTH, past + LENGTH)]
    inputs += [reals(BATCH, HEADS, past, HEAD, seed=seed) for seed in range(2) if past]
    check("MultiHeadAttention", inputs, outputs=3, num_heads=HEADS, unidirectional=causal)


@pytest.mark.parametrize("shape", [(BATCH, 5, HIDDEN), (BATCH, HEADS, 5, HEAD)])
def test_cross_attention(shape):
    inputs = [TOKENS, reals(*shape), reals(*shape, seed=1), reals(3 * HIDDEN), masks(5)["keys"]]
    check("MultiHeadAttention", inputs, num_heads=HEADS)


def tables(width):
    angles = np.outer(np.arange(12), 0.7 ** np.arange(width // 2)).astype(np.float32)
    return [np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("tokens", [TOKENS, reals(BATCH, HEADS, LENGTH, HEAD)], ids=["joined", "split"])
@pytest.mark.parametrize("positions", [[5], [[0, 1, 2], [7, 3, 3]]])
@pytest.mark.parametrize(
    "attributes", [{}, {"interleaved": 1, "rotary_embedding_dim": 8, "num_heads": HEADS}]
)
def test_rotary_embedding(tokens, positions, attributes):
    inputs = [tokens, np.int64(positions), *tables(attributes.get("rotary_embedding_dim", HEAD))]
    check("RotaryEmbedding", inputs, free_dims=False, **attributes)


def grouped_inputs(length, totals, capacity, packed=False):
    projected = [reals(len(totals), length, heads * HEAD, seed=seed) for seed, heads in enumerate([4, 2, 2])]
    if packed:
        projected = [np.concatenate(projected, axis=-1), None, None]
    cache = [
        None if capacity is None else reals(len(totals), 2, capacity, HEAD, seed=seed) for seed in (0, 1)
    ]
    return [*projected, *cache, np.int32(totals) - 1, np.int32(max(totals))]


GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}


@pytest.mark.parametrize(
    ("length", "totals", "capacity"),
    [(5, [5, 5], None), (5, [5, 5], 0), (5, [5], 8), (1, [5, 5], 4), (1, [3, 6], 8), (3, [7], 4)],
    ids=["prompt", "empty cache", "prompt in buffer", "token", "ragged tokens", "second prompt"],
)
@pytest.mark.parametrize("extras", ["plain", "rotary", "window", "bias"])
def test_group_query_attention(length, totals, capacity, extras):
    inputs = grouped_inputs(length, totals, capacity, packed=extras == "rotary")
    options = {}
    if extras == "rotary":
        inputs += tables(HEAD)
        options = {"do_rotary": 1, "constants": [7, 8]}
    elif extras == "window":
        options = {"local_window_size": 2, "softcap": 0.5, "scale": 0.7}
    elif extras == "bias":
        inputs += [None, None, None, reals(1, 4, length, max(totals))]
        options = {"softcap": 0.5}
    check("GroupQueryAttention", inputs, **GROUPED, **options)


def test_group_query_attention_ignores_the_spare_room_of_its_cache():
    inputs = grouped_inputs(1, [3, 6], 8)
    inputs[3][:, :, 6:] = inputs[4][:, :, 6:] = np.nan
    check("GroupQueryAttention", inputs, **GROUPED)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantize_and_dequantize(dtype):
    scales, zero_points = np.float32([0.01, 0.02, 0.03]), dtype([1, 2, 3])
    check("QuantizeLinear", [TOKENS, scales, zero_points], axis=1)
    check("DequantizeLinear", [codes(dtype, 2, 3), scales[0], zero_points[0]])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("columns", [(), (5,)])
def test_integer_products(dtype, columns):
    weights, scale, zero_point = codes(dtype, HIDDEN, 5), reals(*columns) ** 2 / 50, codes(dtype, *columns)
    check("DynamicQuantizeMatMul", [TOKENS, weights, scale, zero_point, reals(5)])
    check("DynamicQuantizeMatMul", [TOKENS, weights, scale])
    rows, row_scale, row_zero = codes(np.uint8, 3, HIDDEN), np.float32(0.01), np.uint8(60)
    check("MatMulIntegerToFloat", [rows[None], weights, row_scale, scale, row_zero, zero_point, reals(5)])
    gemm = [rows, row_scale, row_zero, weights.T.copy(), scale, zero_point, 9 * codes(np.int32, 5)]
    check("QGemm", gemm, transB=1, alpha=0.5)
    check("QGemm", [*gemm, np.float32(0.05), np.uint8(128)], tolerance=1, transB=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_operators_between_codes(dtype):
    a = [codes(dtype, 2, 3, 4, 4), np.float32(0.03), dtype(20)]
    b = [codes(dtype, 3, 1, 1), np.float32(0.02), dtype(3)]
    result = [np.float32(0.025), dtype(10)]
    check("QLinearAdd", a + b + result, tolerance=1)
    check("QLinearMul", a + b + result, tolerance=1)
    check("QLinearSigmoid", [*a[:2], None, result[0], None], tolerance=1)
    check("QLinearLeakyRelu", a + result, tolerance=1, alpha=0.3)
    check("QLinearGlobalAveragePool", a + result, tolerance=1)
    check("QLinearAveragePool", a + result, tolerance=1, kernel_shape=[2, 2], strides=[2, 2])
    check("QLinearConcat", result + a + a[:1] + result, tolerance=1, axis=1)


def nbits(bits, depth, with_zero_points):
    random = np.random.default_rng(0)
    blocks = -(-depth // 16)
    weights = random.integers(0, 256, (5, blocks, 2 * bits), dtype=np.uint8)
    zero_points = random.integers(0, 256, (5, -(-blocks * bits // 8)), dtype=np.uint8)
    inputs = [
        reals(2, 3, depth),
        weights,
        reals(5, blocks) / 2**bits,
        zero_points if with_zero_points else None,
    ]
    return inputs, {"K": depth, "N": 5, "bits": bits, "block_size": 16, "constants": [1, 2, 3]}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [64, 40])
@pytest.mark.parametrize("with_zero_points", [False, True])
def test_matmul_nbits(bits, depth, with_zero_points):
    inputs, options = nbits(bits, depth, with_zero_points)
    check("MatMulNBits", [*inputs, None, reals(5)], **options)


def test_matmul_nbits_refuses_short_weights():
    inputs, options = nbits(4, 64, with_zero_points=False)
    with pytest.raises(kilter.Error, match="160 bytes do not hold 6 rows"):
        native(*node_model("MatMulNBits", inputs, **MICROSOFT | options | {"N": 6}))


def test_a_form_that_is_not_expanded_falls_back():
    options = MICROSOFT | GROUPED | {"smooth_softmax": 1}
    model, feed = node_model("GroupQueryAttention", grouped_inputs(1, [5], 4), **options)
    with pytest.raises(kilter.Error, match="smooth_softmax"):
        native(model, feed)
    with pytest.warns(kilter.FallbackWarning, match="GroupQueryAttention"):
        session = kilter.InferenceSession(model.SerializeToString())
    assert_same(session.run(None, feed), ort(model, feed))
