"""Seeded ONNX graphs that are valid for every size of their symbolic dimensions.

A shape here is a tuple of numbers and of strings, which stand for sizes that vary. Only a tree jumps at a
computed float, and not at a likely one, so two correct runtimes differ only by rounding.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
INPUTS = {"text": ("N", "L", 4), "rows": ("N", 6), "image": ("N", 4, "H", 5)}


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple


def is_fixed(size):
    return isinstance(size, int)


def port(name, dtype=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, dtype, shape)


class Graph:
    """One graph or body. Each step takes a float32 Value, and gives another or None if it does not apply."""

    def __init__(self, rng, opset, values, prefix=""):
        self.rng = rng
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.opset = opset
        self.values = list(values)
        self.prefix = prefix
        self.nodes = []
        self.constants = []
        self.count = 0

    def name(self):
        self.count += 1
        return f"{self.prefix}v{self.count}"

    def chance(self, probability):
        return self.rng.random() < probability

    def constant(self, array, dtype=np.float32):
        name = self.name()
        self.constants.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return name

    def ints(self, values):
        return self.constant(values, np.int64)

    def weights(self, *shape, scale=1.0):
        return self.constant(self.numbers.uniform(-scale, scale, shape))

    def positive(self, *shape):
        return self.constant(self.numbers.uniform(0.5, 1.5, shape))

    def emit(self, op, inputs, outputs=1, **attributes):
        """An input is a Value, a name, or a number to store."""
        names = [
            x.name if isinstance(x, Value) else x if isinstance(x, str) else self.constant(x) for x in inputs
        ]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def make(self, shape, op, *inputs, **attributes):
        """Now and then other steps may read the result too, which spoils a pattern that it is in."""
        value = Value(self.emit(op, inputs, **attributes), tuple(shape))
        if self.chance(0.06):
            self.values.append(value)
        return value

    def apply(self, op, x, *others, **attributes):
        return self.make(x.shape, op, x, *others, **attributes)

    def swapped(self, op, x, other):
        return self.make(x.shape, op, *self.rng.sample([x, other], 2))

    def near(self, number):
        return number * 1.01 if self.chance(0.08) else number

    def like(self, x):
        return self.rng.choice([x, *(value for value in self.values if value.shape == x.shape)])

    def reduced(self, op, x, axes, keepdims=1):
        gone = {axis % len(x.shape) for axis in axes}
        shape = [1 if at in gone else size for at, size in enumerate(x.shape) if keepdims or at not in gone]
        if self.opset >= 18 or op == "ReduceSum":
            return self.make(shape, op, x, self.ints(axes), keepdims=keepdims)
        return self.make(shape, op, x, axes=axes, keepdims=keepdims)

    def axis(self, x, fixed=False):
        return self.rng.choice(
            [at for at, size in enumerate(x.shape) if not fixed or is_fixed(size)] or [None]
        )

    def size_of(self, x, axis):
        return self.emit("Gather", [self.emit("Shape", [x]), self.ints(axis)])

    def grow(self, steps):
        for _ in range(steps):
            x = self.rng.choice(self.values[-3:] if self.chance(0.6) else self.values)
            result = self.rng.choice(STEPS)(self, x)
            if result is not None:
                self.values.append(result)

    def body(self, inputs=()):
        return Graph(self.rng, self.opset, [*self.values, *inputs], self.name() + "_")

    def proto(self, inputs, outputs):
        return helper.make_graph(self.nodes, self.prefix or "random", inputs, outputs, self.constants)


def unary(g, x):
    ops = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Sin", "Softsign", "LeakyRelu", "Elu", "HardSwish"]
    return g.apply(g.rng.choice([*ops, "Softplus", "Identity", "Dropout"]), x)


def binary(g, x):
    op = g.rng.choice(["Add", "Sub", "Mul", "Div", "Max", "Min", "Mean"])
    if op == "Div":
        return g.apply(op, x, g.apply("Add", g.apply("Abs", g.like(x)), 1))
    return g.apply(op, x, g.apply("Tanh", g.like(x)) if op == "Mul" else g.like(x))


def choose(g, x):
    other = g.like(x)
    return g.make(x.shape, "Where", g.emit("Less", [x, other]), x, other)


def repeated(g, x):
    alphas = [0.25, g.rng.choice([0.25, 0.25, 0.5])]
    return g.apply("Add", *(g.apply("LeakyRelu", x, alpha=alpha) for alpha in alphas))


def computed_constant(g, x):
    size = x.shape[-1] if x.shape and is_fixed(x.shape[-1]) else 1
    table = g.emit(
        "Transpose", [g.emit("Cast", [g.constant(g.numbers.random((size, 150)), np.float64)], to=1)]
    )
    row = g.emit("Gather", [g.emit("Sin", [table]), g.ints(7)])
    return g.make(x.shape or (1,), "Sub", x, row)


def no_op(g, x):
    kind = g.rng.randrange(5)
    if kind == 0:
        return g.apply("Cast", x, to=TensorProto.FLOAT)
    if kind == 1:
        return g.make(x.shape, "Cast", g.emit("Cast", [x], to=TensorProto.DOUBLE), to=TensorProto.FLOAT)
    if kind == 2:
        return g.apply("Expand", x, g.emit("Shape", [g.like(x)]))
    if kind == 3:
        return g.apply("Reshape", x, g.emit("Shape", [g.like(x)]), allowzero=1)
    axes = g.ints([g.rng.randint(0, len(x.shape))])
    return g.make(x.shape, "Squeeze", g.emit("Unsqueeze", [x, axes]), axes)


def transpose(g, x):
    for _ in range(g.rng.randint(1, 3) if x.shape else 0):
        order = g.rng.sample(range(len(x.shape)), len(x.shape))
        if g.chance(0.3):
            x = g.make(x.shape[::-1], "Transpose", x)
        else:
            x = g.make([x.shape[at] for at in order], "Transpose", x, perm=order)
    return x


def merge_axes(g, x):
    if len(x.shape) < 2:
        return None
    a, b = x.shape[:2]
    sizes = [
        g.emit("Mul", [g.size_of(x, 0), g.size_of(x, 1)]),
        *(g.size_of(x, at) for at in range(2, len(x.shape))),
    ]
    shape = g.emit("Concat", [g.emit("Unsqueeze", [size, g.ints([0])]) for size in sizes], axis=0)
    merged = a * b if is_fixed(a) and is_fixed(b) else f"({a}*{b})"
    return g.make((merged, *x.shape[2:]), "Reshape", x, shape, allowzero=1)


def split_axis(g, x):
    if not 0 < len(x.shape) < 4 or x.shape[-1] not in (4, 6, 8):
        return None
    front = g.emit("Slice", [g.emit("Shape", [x]), g.ints([0]), g.ints([-1])])
    back = [2, x.shape[-1] // 2]
    return g.make(
        (*x.shape[:-1], *back), "Reshape", x, g.emit("Concat", [front, g.ints(back)], axis=0), allowzero=1
    )


def positions(g, x):
    if not x.shape:
        return None
    ramp = g.emit("Range", [g.ints(0), g.size_of(x, -1), g.ints(1)])
    return g.apply("Add", x, g.emit("Cos", [g.emit("Cast", [ramp], to=TensorProto.FLOAT)]))


def filled(g, x):
    return g.apply(
        "Add",
        x,
        g.emit("ConstantOfShape", [g.emit("Shape", [x])], value=numpy_helper.from_array(np.float32([2]))),
    )


def resized(x, axis, size):
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])


def join(g, x):
    axis = g.axis(x)
    if axis is None or (is_fixed(x.shape[axis]) and x.shape[axis] > 12) or len(str(x.shape)) > 24:
        return None
    size = x.shape[axis]
    shape = resized(x, axis, size * 2 if is_fixed(size) else f"(2*{size})")
    if g.chance(0.3):
        return g.make(shape, "Tile", x, g.ints([2 if at == axis else 1 for at in range(len(shape))]))
    return g.make(shape, "Concat", x, g.like(x), axis=axis)


def cut(g, x):
    axis = g.axis(x)
    if axis is None:
        return None
    if g.chance(0.4):
        return g.apply("Slice", x, *(g.ints([number]) for number in (-1, -(2**62), axis, -1)))
    size = x.shape[axis]
    shape = resized(x, axis, (size + 1) // 2 if is_fixed(size) else f"half({size})")
    return g.make(shape, "Slice", x, *(g.ints([number]) for number in (0, 2**62, axis, 2)))


def pick(g, x):
    axis = g.axis(x, fixed=True)
    if axis is None:
        return None
    size = x.shape[axis]
    if size > 1 and g.chance(0.5):
        return Value(
            g.emit("Split", [x, g.ints([1, size - 1])], outputs=2, axis=axis)[1], resized(x, axis, size - 1)
        )
    return g.make(resized(x, axis, 3), "Gather", x, g.ints(g.numbers.integers(-size, size, 3)), axis=axis)


def reduce(g, x):
    op = g.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
    axis = g.axis(x, fixed=op != "ReduceSum")
    return None if axis is None else g.reduced(op, x, [axis], keepdims=g.rng.randrange(2))


def along_axis(g, x):
    axis = g.axis(x)
    if axis is None:
        return None
    if g.chance(0.3):
        return g.apply("CumSum", g.apply("Sin", x), g.ints(axis))
    return g.apply(g.rng.choice(["Softmax", "LogSoftmax"]), x, axis=axis)


def attend(g, x):
    if len(x.shape) < 2:
        return None
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    scores = g.emit(
        "MatMul", [g.apply("Tanh", x), g.emit("Transpose", [g.apply("Sin", g.like(x))], perm=order)]
    )
    return g.make(x.shape, "MatMul", g.emit("Softmax", [scores]), x)


def after_product(g, y, axis):
    """What may follow a layer whose channels lie along `axis`, and what only looks like it."""
    for _ in range(g.rng.randrange(4)):
        kind = g.rng.randrange(6)
        along = g.axis(y, fixed=True) if g.chance(0.15) else axis
        sizes = [y.shape[along]] + [1] * (len(y.shape) - 1 - along) if g.chance(0.8) else []
        if kind == 0 and len(y.shape) > 1 and is_fixed(y.shape[1]):
            scale, bias, mean = (g.weights(y.shape[1]) for _ in range(3))
            y = g.apply("BatchNormalization", y, scale, bias, mean, g.positive(y.shape[1]), epsilon=0.01)
        elif kind == 1:
            y = g.swapped("Mul", y, g.weights(*sizes, scale=g.rng.choice([0, 1, 1, 1])))
        elif kind == 2:
            y = g.apply("Div", y, g.positive(*sizes))
        else:
            y = g.swapped("Sub" if kind == 3 else "Add", y, g.weights(*sizes))
    if g.chance(0.3):
        return g.apply("Clip", y, g.rng.choice([-0.5, "", 1]), g.rng.choice([0.75, ""]))
    return g.apply("Relu", y) if g.chance(0.6) else y


def dense(g, x, columns=None):
    if not x.shape or not is_fixed(depth := x.shape[-1]):
        return None
    columns = columns or g.rng.choice([1, 4, 6, 19])
    shape = (*x.shape[:-1], columns)
    if len(x.shape) == 2 and g.chance(0.7):
        flip = g.rng.randrange(2)
        weights = g.weights(*(depth, columns)[:: 1 - 2 * flip], scale=depth**-0.5)
        addend = g.rng.choice(
            [
                [],
                [],
                [g.weights(columns)],
                [g.weights(1, 1)],
                [g.apply("Sin", g.reduced("ReduceSum", x, [1]))],
            ]
        )
        y = g.make(
            shape,
            "Gemm",
            x,
            weights,
            *addend,
            transB=flip,
            alpha=g.rng.choice([1.0, 0.5]),
            beta=g.rng.choice([1.0, -2.0]),
        )
    else:
        y = g.make(shape, "MatMul", x, g.weights(depth, columns, scale=depth**-0.5))
    return after_product(g, y, len(shape) - 1)


def pad_image(g, x):
    """One more on each side of each spatial axis."""
    pads = [0, 0] + [1] * (len(x.shape) - 2)
    value = g.rng.choice([[], [], [0], [0.5]])
    return g.emit("Pad", [x, g.ints(pads * 2), *value])


def convolve(g, x):
    if len(x.shape) < 3 or not is_fixed(channels := x.shape[1]):
        return None
    rank = len(x.shape) - 2
    group = g.rng.choice([1, 1, channels])
    filters = g.rng.choice([1, 2]) * group if group > 1 else g.rng.choice([2, 4, 7])
    kernel = g.rng.choice([1, 3, 3])
    weights = g.weights(filters, channels // group, *[kernel] * rank, scale=(channels * kernel) ** -0.5)
    source, pads = (pad_image(g, x), 0) if kernel == 3 and g.chance(0.5) else (x, kernel // 2)
    bias = [g.weights(filters)] * g.rng.randrange(2)
    y = g.make(resized(x, 1, filters), "Conv", source, weights, *bias, group=group, pads=[pads] * 2 * rank)
    return after_product(g, y, 1)


def pool(g, x):
    if len(x.shape) < 3 or not is_fixed(x.shape[1]):
        return None
    op = g.rng.choice(["MaxPool", "AveragePool"])
    return g.make(x.shape, op, pad_image(g, x), kernel_shape=[3] * (len(x.shape) - 2))


def norm(g, x):
    count = g.rng.choice([1, 1, 1, 2])
    sizes = x.shape[-count:]
    if len(sizes) < count or not all(map(is_fixed, sizes)):
        return None
    if g.opset >= 17 and g.chance(0.2):
        outputs = g.emit("LayerNormalization", [x, g.weights(*sizes)], outputs=3, axis=-count, epsilon=0.125)
        return g.apply("Add", Value(outputs[0], x.shape), g.rng.choice([outputs[1], g.weights(*sizes)]))

    def mean(value):
        axes = [g.axis(x, fixed=True)] if g.chance(0.1) else list(range(-count, 0))
        # ONNX Runtime ignores negative axes of an empty tensor.
        return g.reduced("ReduceMean", value, [axis % len(x.shape) for axis in axes])

    y = g.apply("Sub", x, mean(x)) if g.chance(0.6) else x
    square = g.apply("Pow", y, 2) if g.chance(0.7) else g.apply("Mul", y, y)
    root = g.apply("Sqrt", g.swapped("Add", mean(square), 0.125))
    if g.chance(0.5):
        y = g.apply("Div", y, root)
    else:
        y = g.swapped(
            "Mul",
            y,
            g.apply("Reciprocal", root) if g.chance(0.5) else g.make(root.shape, "Div", g.near(1), root),
        )
    for op in ("Mul", "Add"):
        y = g.swapped(op, y, g.weights(*sizes)) if g.chance(0.8) else y
    return y


def gelu(g, x):
    if g.chance(0.5):
        curve = g.apply("Erf", g.apply("Div", x, g.near(math.sqrt(2))))
    else:
        cube = g.apply("Pow", x, 3) if g.chance(0.5) else g.swapped("Mul", x, g.apply("Mul", x, x))
        inner = g.swapped("Add", x, g.swapped("Mul", cube, g.near(0.044715)))
        curve = g.apply("Tanh", g.swapped("Mul", inner, g.near(math.sqrt(2 / math.pi))))
    factors = [g.like(x) if g.chance(0.1) else x, g.swapped("Add", curve, g.near(1)), g.near(0.5)]
    a, b, c = g.rng.sample(factors, 3)
    return g.swapped("Mul", g.make(x.shape, "Mul", a, b), c)


def classical(g, x):
    if len(x.shape) != 2 or not is_fixed(width := x.shape[1]):
        return None
    shape = (x.shape[0], 1)
    if g.chance(0.7):
        offset, scale, weights = g.numbers.uniform(-1, 1, (3, width)).tolist()
        scaled = g.apply("Scaler", x, domain=ML, offset=offset, scale=scale)
        return g.make(shape, "LinearRegressor", scaled, domain=ML, coefficients=weights, intercepts=[0.5])
    nodes = {
        "treeids": [0, 0, 0],
        "nodeids": [0, 1, 2],
        "featureids": [g.rng.randrange(width), 0, 0],
        "modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "values": [g.rng.random(), 0.0, 0.0],
        "truenodeids": [1, 0, 0],
        "falsenodeids": [2, 0, 0],
    }
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [-1.0, 1.0]}
    stump = {f"nodes_{key}": nodes[key] for key in nodes} | {f"target_{key}": leaves[key] for key in leaves}
    return g.make(shape, "TreeEnsembleRegressor", x, domain=ML, n_targets=1, **stump)


def same_shape_result(body, x):
    """A few steps in a body, ending in a value that is shaped like x."""
    known = len(body.values)
    body.grow(body.rng.randint(1, 3))
    y = body.apply("Sin", body.like(x))
    for value in body.values[known:]:
        total = body.emit("ReduceSum", [body.emit("Softsign", [value])], keepdims=0)
        y = body.apply("Add", y, body.emit("Tanh", [body.emit("Mul", [total, 0.01])]))
    return y


def branch(g, x):
    if g.prefix.count("_") > 2:
        return None
    if x.shape and g.chance(0.6):
        condition = g.emit("Greater", [g.size_of(x, g.axis(x)), g.ints(g.rng.choice([1, 4]))])
    else:
        condition = g.emit("Not", [g.constant(g.chance(0.5), bool)])
    branches = {}
    for key in ("then_branch", "else_branch"):
        body = g.body()
        branches[key] = body.proto([], [port(same_shape_result(body, x).name)])
    return g.make(x.shape, "If", condition, **branches)


def loop(g, x):
    if g.prefix:
        return None
    step, going, carried = g.name(), g.name(), Value(g.name(), x.shape)
    body = g.body([carried])
    result = body.apply("Sub", same_shape_result(body, carried), body.apply("Sigmoid", carried))
    inputs = [port(step, TensorProto.INT64, []), port(going, TensorProto.BOOL, []), port(carried.name)]
    outputs = [port(body.emit("Identity", [going]), TensorProto.BOOL), port(result.name)]
    trips = g.size_of(Value("rows", ()), 0) if g.chance(0.5) else g.ints(g.rng.randrange(3))
    return g.make(x.shape, "Loop", trips, "", x, body=body.proto(inputs, outputs))


STEPS = [
    *(
        unary,
        binary,
        binary,
        choose,
        repeated,
        computed_constant,
        no_op,
        no_op,
        transpose,
        merge_axes,
        split_axis,
    ),
    *(positions, filled, join, cut, pick, reduce, along_axis, attend, pool, branch, loop),
    *(dense, dense, dense, convolve, convolve, convolve, norm, norm, gelu, classical, classical),
]


def random_model(seed):
    rng = random.Random(seed)
    inputs = [Value(name, shape) for name, shape in INPUTS.items()]
    g = Graph(rng, rng.choice([14, 21]), inputs)
    g.grow(rng.randint(8, 16))
    made = [value for value in dict.fromkeys(g.values) if value not in inputs] or [unary(g, inputs[0])]
    read = {name for node in g.nodes for name in node.input}
    # Of the values that no node reads, a few are left dead.
    outputs = [value for value in made[:-1] if g.chance(0.1 if value.name in read else 0.85)] + made[-1:]
    graph = g.proto([port(x.name, shape=x.shape) for x in inputs], [port(y.name) for y in outputs])
    opsets = [helper.make_opsetid("", g.opset), helper.make_opsetid(ML, 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def random_feed(seed, sizes):
    numbers = np.random.default_rng(seed)
    shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in INPUTS.items()}
    return {name: numbers.uniform(-2, 2, shape).astype(np.float32) for name, shape in shapes.items()}
