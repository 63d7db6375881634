"""Row-wise nodes fused into one program, against the reference operators of level 0."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import kilter
from oracle import assert_same

ML = "ai.onnx.ml"
ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, 2.5, -1.0, 1.0, 2.0, 3e38, 1e-40]
# One row, a tail alone, whole blocks, and blocks with a tail.
BATCHES = (1, 0, 3, 32, 37)


class Pipeline:
    """A graph of [N, width] values."""

    def __init__(self, seed, dtype):
        self.random, self.dtype = np.random.default_rng(seed), dtype
        self.nodes, self.stored, self.inputs = [], [], {}

    def input(self, name, dtype, width):
        self.inputs[name] = (np.dtype(dtype), width)
        return name

    def constant(self, value, dtype=None):
        self.stored.append(
            numpy_helper.from_array(np.array(value, dtype or self.dtype), f"c{len(self.stored)}")
        )
        return self.stored[-1].name

    def numbers(self, *shape):
        return self.constant(self.random.normal(size=shape))

    def floats(self, count):
        return self.random.normal(size=count).tolist()

    def add(self, op, *inputs, outputs=1, **attributes):
        domain, _, op = op.rpartition(".")
        names = [f"v{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(
            helper.make_node(op, inputs, names, f"n{len(self.nodes)}", None, domain, **attributes)
        )
        return names[0] if outputs == 1 else names

    def real(self, value):
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))

    def model(self, outputs):
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [None, width])
            for name, (dtype, width) in self.inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)]
        graph = helper.make_graph(self.nodes, "pipeline", ports, results, self.stored)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def rows(self, count, width, odd):
        values = self.random.normal(0, 2, (count, width))
        return np.where(
            self.random.random(values.shape) < odd, self.random.choice(ODD, values.shape), values
        ).astype(self.dtype)

    def step(self, x, width):
        """One random step that rounds as its reference does, and the width that it gives."""
        add, random, pick = self.add, self.random, self.random.choice
        row = self.numbers(*[(), (width,), (1, width)][random.integers(3)])
        columns = random.integers(0, width, random.integers(1, 12))
        match random.integers(14):
            case 0:
                return add(
                    pick(["Add", "Sub", "Mul", "Div", "Max", "Min"]), *random.permutation([x, row])
                ), width
            case 1:
                unary = [
                    "Abs",
                    "Neg",
                    "Sqrt",
                    "Log",
                    "Exp",
                    "Reciprocal",
                    "Round",
                    "Floor",
                    "Sigmoid",
                    "Relu",
                ]
                return add(pick(unary), x), width
            case 2:
                return add("Clip", x, pick(["", self.numbers()]), pick(["", self.numbers()])), width
            case 3:
                test = add(
                    pick(["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"]), x, add("Round", x)
                )
                other = add("Not", add(pick(["IsNaN", "IsInf"]), x))
                return add("Where", add(pick(["And", "Or"]), test, other), x, row), width
            case 4:
                chosen = self.constant(random.random(width) < 0.5, bool)
                return add("Where", chosen, add(pick(["Log", "Sqrt", "Exp"]), x), x), width
            case 5:
                fills, missing = self.floats(pick([1, width])), pick([np.nan, 0.0, 1.5])
                return add(
                    f"{ML}.Imputer", x, imputed_value_floats=fills, replaced_value_float=missing
                ), width
            case 6:
                return self.real(
                    add(f"{ML}.Scaler", x, offset=self.floats(width), scale=self.floats(1))
                ), width
            case 7:
                picked = add(f"{ML}.ArrayFeatureExtractor", x, self.constant(columns, np.int64))
                return add("Concat", picked, x, axis=-1), len(columns) + width
            case 8:
                return add("Gather", x, self.constant(columns - width, np.int64), axis=1), len(columns)
            case 9:
                first = add("Slice", x, *(self.constant([at], np.int64) for at in (0, 1, 1)))
                codes = add("Cast", first, to=pick([TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT]))
                hot = add(f"{ML}.OneHotEncoder", codes, cats_int64s=[1, -1, 0, 2])
                flat = add("Reshape", hot, self.constant([-1, 4], np.int64))
                return add("Concat", x, self.real(flat), axis=1), width + 4
            case 10:
                extreme = add(pick(["ReduceMax", "ReduceMin"]), x, self.constant([-1], np.int64))
                return add(pick(["Sub", "Max", "Min"]), x, extreme), width
            case 11:
                return add(f"{ML}.Binarizer", x, threshold=0.5), width
            case 12:
                kinds = [TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64]
                return self.real(add("Cast", x, to=pick(kinds))), width
            case _:
                return add("Add", x, add("Max", x, row, add("Neg", x))), width

    def head(self, x, width):
        """A random linear model with its link, and its outputs."""
        add, random, pick = self.add, self.random, self.random.choice
        classes = int(random.integers(2, 5))
        texts = [f"a label too long to be stored inline {at}" for at in range(classes)]
        numbers = [2**60 + at for at in range(classes)]
        link = pick(["NONE", "LOGISTIC", "SOFTMAX"])
        kind = random.integers(4)
        if kind == 0:
            weights = {"coefficients": self.floats(classes * width), "intercepts": self.floats(classes)}
            return [add(f"{ML}.LinearRegressor", x, targets=classes, post_transform=link, **weights)]
        if kind == 1:
            sums = pick([1, 2]) if classes == 2 else classes
            weights = {"coefficients": self.floats(sums * width), "intercepts": self.floats(sums)}
            labels = {"classlabels_strings": texts} if pick(2) else {"classlabels_ints": numbers}
            label, scores = add(
                f"{ML}.LinearClassifier", x, outputs=2, post_transform=link, **labels, **weights
            )
            shares = add(f"{ML}.Normalizer", scores, norm=pick(["L1", "L2"]))
            return [label, add(f"{ML}.ZipMap", shares, classlabels_strings=texts)]
        if kind == 2:
            scores = add("Add", add("MatMul", x, self.numbers(width, classes)), self.numbers(classes))
        else:
            scores = add("Gemm", x, self.numbers(classes, width), self.numbers(classes), transB=1)
        table = self.constant(texts, object) if pick(2) else self.constant(numbers, np.int64)
        label = add(pick(["Gather", f"{ML}.ArrayFeatureExtractor"]), table, add("ArgMax", scores, axis=1))
        total = add("ReduceSum", add("Relu", scores), self.constant([1], np.int64), keepdims=0)
        return [add("Reshape", label, self.constant([-1], np.int64)), add("Softmax", scores), total]


def sessions(model):
    return [kilter.InferenceSession(model, level=level, fallback=False) for level in (0, 2)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(8))
def test_preprocessing_keeps_every_bit(seed, dtype):
    for case in range(25):
        graph = Pipeline([seed, case], dtype)
        first = width = int(graph.random.integers(1, 10))
        values = [graph.input("x", dtype, width)]
        for _ in range(6):
            value, width = graph.step(values[-1], width)
            values.append(value)
        plain, fused = sessions(graph.model([values[-1], graph.random.choice(values[1:])]))
        for count in BATCHES:
            feed = {"x": graph.rows(count, first, odd=0.3)}
            for found, expected in zip(fused.run(None, feed), plain.run(None, feed), strict=True):
                assert_same(found, expected, 0)
                np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_linear_models_and_their_links(seed, dtype):
    for case in range(25):
        graph = Pipeline([seed, case], dtype)
        width = int(graph.random.integers(1, 40))
        x = graph.add("Mul", graph.input("x", dtype, width), graph.numbers(width))
        plain, fused = sessions(graph.model(graph.head(x, width)))
        for count in BATCHES:
            rows = graph.rows(count, width, odd=0.01)
            rows[np.isfinite(rows) & (np.abs(rows) > 1e30)] = 7
            together = fused.run(None, {"x": rows})
            assert_same(together, plain.run(None, {"x": rows}), 1e-5 if dtype == np.float32 else 1e-7)
        alone = fused.run(None, {"x": rows[:1]})
        assert_same(alone[-1], together[-1][:1], 0)


def table_model(zeros):
    graph = Pipeline(0, np.float32)
    parts = [graph.add(f"{ML}.Scaler", graph.input("age", np.float32, 1), offset=[1.0], scale=[2.0])]
    for name, dtype, categories in (
        ("city", object, {"cats_strings": ["Oslo", "Köln"]}),
        ("code", np.int64, {"cats_int64s": [2**60, 2**60 + 1]}),
    ):
        hot = graph.add(f"{ML}.OneHotEncoder", graph.input(name, dtype, 1), zeros=zeros, **categories)
        parts.append(graph.add("Flatten", hot))
    joined = graph.add("Concat", *parts, axis=1)
    return graph.model([graph.add(f"{ML}.LinearRegressor", joined, coefficients=[1.0, 10, 20, 100, 200])])


def table(cities, codes):
    columns = {
        "age": np.full(len(cities), 2, np.float32),
        "city": np.array(cities, object),
        "code": np.int64(codes),
    }
    return {name: column[:, None] for name, column in columns.items()}


@pytest.mark.parametrize("repeats", [1, 16])
def test_unknown_categories(repeats):
    feed = table(["Köln", "Lima", "Oslo"] * repeats, [2**60 + 1, 2**60, 5] * repeats)
    for session in sessions(table_model(zeros=1)):
        assert session.run(None, feed)[0].ravel().tolist() == [222, 102, 12] * repeats
    for session in sessions(table_model(zeros=0)):
        with pytest.raises(kilter.Error, match=r"^node 'n1' \(\S*OneHotEncoder\): .Lima. is not one of its"):
            session.run(None, feed)
        assert session.run(None, table(["Oslo"], [2**60]))[0] == 112


def test_inputs_of_unequal_length_are_refused():
    for session in sessions(table_model(zeros=1)):
        with pytest.raises(kilter.Error):
            session.run(None, table(["Oslo"] * 3, [5]))


def test_rows_may_still_be_broadcast_or_mixed():
    graph = Pipeline(0, np.float64)
    x, y = (graph.add("Abs", graph.add("Neg", graph.input(name, np.float64, 2))) for name in "xy")
    total = graph.add("Exp", graph.add("Add", x, y))
    backwards = graph.add("Slice", total, *(graph.constant([at], np.int64) for at in (-1, -9, 0, -1)))
    centred = graph.add("Sub", total, graph.add("ReduceMax", total, graph.constant([0], np.int64)))
    outputs = [graph.add("Sqrt", backwards), graph.add("Softmax", graph.add("Neg", centred), axis=0)]
    plain, fused = sessions(graph.model(outputs))
    for counts in ((3, 1), (1, 3), (3, 3)):
        feed = {name: graph.rows(count, 2, odd=0) for name, count in zip("xy", counts, strict=True)}
        assert_same(fused.run(None, feed), plain.run(None, feed), 0)
