"""Arithmetic, logic, real functions and activations."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import kilter
from oracle import assert_same, check, graph_model, native, reference, refused

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
SPECIALS = [-np.inf, -100, -3, -1, -0.5, -0.0, 0, 1e-6, 0.5, 1, 1.5, 2.5, 100, np.inf, np.nan]


def sample(shape, dtype="float32", seed=0):
    """Integers cover their whole range, and are never zero."""
    random = np.random.default_rng(seed)
    if dtype not in INTEGERS:
        return np.asarray(random.normal(size=shape) * 3).astype(dtype)
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(values == 0, 1, values).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_every_type_computes_as_numpy_does(dtype):
    a, b = sample((3, 5), dtype), sample(5, dtype, seed=1)
    binary = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}
    binary |= {"Less": np.less, "GreaterOrEqual": np.greater_equal, "Equal": np.equal}
    if dtype in INTEGERS:
        binary |= {"Mod": np.mod, "BitwiseAnd": np.bitwise_and, "BitwiseXor": np.bitwise_xor}
        binary |= {"Div": lambda a, b: (a - np.fmod(a, b)) // b}
        check("BitwiseNot", [a], [~a])
    else:
        binary |= {"Div": np.divide}
    for op, function in binary.items():
        check(op, [a, b], [function(a, b)], tolerance=0)
    check("Mod", [a, b], [np.fmod(a, b)], tolerance=0, fmod=1)
    check("Abs", [a], [np.abs(a)], tolerance=0)
    check("Sign", [a], [np.sign(a)], tolerance=0)
    check("Clip", [a, b.min(), b.max()], [np.minimum(np.maximum(a, b.min()), b.max())], tolerance=0)
    check("Where", [a < b, a, b], [np.minimum(a, b)], tolerance=0)


def test_any_shapes_broadcast():
    random = np.random.default_rng(0)
    for seed in range(60):
        whole = random.choice([1, 2, 3, 5], random.integers(0, 5))
        if whole.size and seed % 3 == 0:
            whole[random.integers(whole.size)] = 0 if seed % 15 == 0 else 300
        shapes = [np.where(random.random(whole.size) < 0.4, 1, whole)[random.integers(2) :] for _ in range(3)]
        a, b, c = (sample(tuple(shape), seed=seed + at) for at, shape in enumerate(shapes))
        check("Sub", [a, b], [a - b], tolerance=0)
        check("Sum", [a, b, c], [a + b + c], tolerance=0)
        check("Where", [a > 0, b, c], [np.where(a > 0, b, c)], tolerance=0)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_variadic_operators_keep_nan(op, count):
    inputs = [np.roll(np.float32([np.nan, 1, -2, 3, 8, 5]), at) for at in range(count)]
    check(op, inputs, [getattr(np, op.lower())(inputs, axis=0)])


@pytest.mark.parametrize(
    ("shape", "attributes", "aligned"),
    [((), {}, ()), ((4, 5), {}, (4, 5)), ((3, 4), {"axis": 1}, (3, 4, 1)), ((2,), {"axis": 0}, (2, 1, 1, 1))],
)
def test_opset_6_broadcasts_from_an_axis(shape, attributes, aligned):
    a, b = sample((2, 3, 4, 5)), sample(shape, seed=1)
    for op, function in {"Sub": np.subtract, "Div": np.divide, "Greater": np.greater}.items():
        check(op, [a, b], [function(a, b.reshape(aligned))], opset=6, broadcast=1, **attributes)


def test_prelu_has_a_slope_a_channel_until_opset_7():
    x, slope = sample((2, 3, 3)), sample(3, seed=1)
    check("PRelu", [x, slope], [np.where(x < 0, x * slope[:, None], x)], opset=6)
    check("PRelu", [x, slope], opset=7)


def test_integer_edges():
    lowest = np.iinfo(np.int64).min
    check("Div", [np.int64([lowest, -7]), np.int64([-1, 2])], [np.int64([lowest, -3])])
    check("Mod", [np.int64([lowest, -7]), np.int64([-1, 2])], [np.int64([0, 1])])
    check("Div", [np.uint64([5]), np.uint64([2**64 - 1])], [np.uint64([0])])
    check("Neg", [np.int8([-128, 5])], [np.int8([-128, -5])])
    bases, exponents = np.int64([3, -1, -1, 2, 0, 2]), np.int32([39, -3, -4, -1, 0, 64])
    check("Pow", [bases, exponents], [np.int64([3**39, -1, 1, 0, 1, 0])])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_shifting_by_the_width_or_more_gives_zero(dtype):
    top, bits = np.iinfo(dtype).max, np.iinfo(dtype).bits
    x, amounts = np.array(top, dtype), np.array([1, bits - 1, bits, top], dtype)
    check("BitShift", [x, amounts], [np.array([top - 1, 1 << (bits - 1), 0, 0], dtype)], direction="LEFT")
    check("BitShift", [x, amounts], [np.array([top >> 1, 1, 0, 0], dtype)], direction="RIGHT")


@pytest.mark.parametrize("base", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("exponent", ["float16", "float32", "float64", "uint8", "int64", "uint64"])
def test_pow_has_the_type_of_its_base(base, exponent):
    check("Pow", [np.array([2, -3, 4], base), np.array([3, 2, 0], exponent)], [np.array([8, 9, 1], base)])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *[(op, {}) for op in ["Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf", "Tanh"]],
        *[(op, {}) for op in ["Sin", "Acos", "Atanh", "Cosh", "Relu", "Sigmoid", "Softplus", "Softsign"]],
        *[(op, {"alpha": 0.7}) for op in ["LeakyRelu", "ThresholdedRelu", "Elu"]],
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Shrink", {"lambd": 1.0, "bias": 0.25}),
        ("IsInf", {"detect_positive": 0}),
    ],
)
def test_special_values_agree_with_onnx_runtime(op, attributes):
    check(op, [np.float32(SPECIALS)], **attributes)


@pytest.mark.parametrize(
    ("op", "attributes", "formula"),
    [
        (
            "Gelu",
            {"approximate": "tanh"},
            lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
        ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Swish", {"alpha": 0.5}, lambda x: x / (1 + np.exp(-0.5 * x))),
        ("Celu", {"alpha": -2.0}, lambda x: np.maximum(0, x) + np.minimum(0, -2 * np.expm1(x / -2))),
        ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ],
)
def test_activations_keep_double_precision(op, attributes, formula):
    x = sample(50, "float64")
    check(op, [x], [formula(x)], tolerance=1e-13, opset=24, **attributes)


def test_clip_in_each_form():
    x = np.float32(SPECIALS)
    check("Clip", [x], opset=10, min=-1.0)
    check("Clip", [x, None, np.float32(1)])
    check("Clip", [x, np.float32(2), np.float32(1)])
    check("Clip", [np.float64([-3, 0.1, 3])], [np.float64([-1, 0.1, 2])], opset=6, min=-1.0, max=2.0)


def test_strings_are_compared_and_chosen():
    a, b = np.array([["x"], ["y"]], object), np.array(["y", "", "x"], object)
    check("Equal", [a, b], reference)
    check("Where", [a == b, b, np.array("-", object)], [np.array([["-", "-", "x"], ["y", "-", "-"]])])


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"])
def test_every_float8_is_classified(dtype):
    x = np.arange(256, dtype=np.uint8).view(dtype)
    check("IsNaN", [x], [np.isnan(x.astype(np.float32))])
    check("IsInf", [x], [x.astype(np.float32) == np.inf], detect_negative=0)


def shape_model(steps, **numbers):
    """Each step is (output, op, inputs) and perhaps attributes. They start from `shape`, which is [N, 6]."""
    nodes = [helper.make_node("Shape", ["x"], ["shape"])]
    nodes += [helper.make_node(op, inputs.split(), [out], **dict(*rest)) for out, op, inputs, *rest in steps]
    model = graph_model(nodes, {}, [steps[-1][0]], numbers)
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 6]))
    return model


NARROW, WIDE = {"to": TensorProto.INT32}, {"to": TensorProto.INT64}


@pytest.mark.parametrize(
    ("steps", "k", "dims"),
    [
        ([("a", "Mul", "shape k"), ("y", "Div", "a k")], [1, 4], ["N", 6]),
        ([("a", "Sub", "shape shape"), ("b", "Neg", "a"), ("y", "Add", "b k")], 2, [2, 2]),
        ([("a", "Cast", "shape", NARROW), ("y", "Cast", "a", WIDE)], 0, ["N", 6]),
        ([("y", "Max", "shape k")], [0, 9], ["N", 9]),
        ([("a", "Equal", "shape k"), ("y", "Where", "a k shape")], -1, ["N", 6]),
    ],
)
def test_shape_arithmetic_is_known_when_compiling(steps, k, dims):
    model = shape_model([*steps, ("zeros", "ConstantOfShape", "y")], k=np.int64(k))
    assert kilter.InferenceSession(model.SerializeToString()).get_outputs()[0].shape == dims


@pytest.mark.parametrize(
    ("steps", "k", "expected"),
    [
        ([("a", "Neg", "shape"), ("y", "Div", "a k")], 4, [-1, -1]),
        ([("y", "Mul", "shape k")], 2**62, [2**62, -(2**63)]),
        ([("a", "Mul", "shape k"), ("y", "Min", "a k")], -1, [-5, -6]),
        ([("a", "Mul", "shape k"), ("b", "Sub", "a a"), ("y", "Min", "a b")], 2**61, [-3 * 2**61, -(2**62)]),
        (
            [
                ("a", "Mul", "shape k"),
                ("b", "Cast", "a", NARROW),
                ("c", "Cast", "b", WIDE),
                ("y", "Sub", "a c"),
            ],
            2**32,
            [5 * 2**32, 6 * 2**32],
        ),
    ],
)
def test_shape_arithmetic_truncates_and_wraps_as_running_does(steps, k, expected):
    for level in (0, 3):
        found = native(shape_model(steps, k=np.int64(k)), {"x": sample((5, 6))}, level)
        assert_same(found, [np.int64(expected)])


@pytest.mark.parametrize(
    ("op", "inputs", "message", "options"),
    [
        ("Add", [sample(2), sample(3)], "do not broadcast", {}),
        ("Add", [sample(2), sample(2, "int64")], "mix the types", {}),
        ("Max", [sample(2), sample(2, "int8"), sample(2)], "mix the types", {}),
        ("Sqrt", [sample(2, "int32")], "does not take the type int32", {}),
        ("Mod", [np.uint8([1]), np.uint8([0])], "divided by zero", {}),
        ("Clip", [sample(2), sample(0)], "must be one value", {}),
        ("Where", [sample(2)] * 3, "must be of bool", {}),
        ("BitShift", [np.uint8([1])] * 2, "direction", {}),
        ("Add", [sample((2, 3)), sample((3, 2))], "does not fit", {"opset": 6, "broadcast": 1, "axis": 1}),
    ],
)
def test_refusals(op, inputs, message, options):
    refused(op, inputs, message, **options)
