"""No model may crash the process: ONNX's cases, with seeded damage, must run or be refused.

MUTATIONS sets how many are tried, and MUTATION_SEED where they start. They find most under `make sanitize`.
"""

import functools
import os
import random
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import kilter

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data"
# Small, or too large to allocate: sizes in between only make the test slow.
INTEGERS = [0, 0, 1, 1, -1, -1, 2, -2, 3, 5, -7, 17, 2**41, -(2**41), 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 0.5, 3.0, 1e30, -1e30, np.inf, np.nan]
DTYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.uint8, np.int8, np.uint64, np.bool_]


@functools.cache
def cases_by_operator():
    """So that an operator with few cases is tried as often as one with many."""
    groups = {}
    for path in sorted(CASES.glob("*/*/model.onnx")):
        model = onnx.load(path)
        if (
            all(port.type.HasField("tensor_type") for port in model.graph.input)
            and path.stat().st_size < 20_000
        ):
            groups.setdefault(frozenset(node.op_type for node in model.graph.node), []).append(path)
    return list(groups.values())


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def damage_array(array, rng):
    kind = rng.randrange(5)
    if kind == 0 and array.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            return array.astype(rng.choice(DTYPES))
    if kind <= 2 and array.size and array.dtype.kind in "if":
        array = array.copy()
        with np.errstate(all="ignore"):
            value = np.array(rng.choice(INTEGERS if array.dtype.kind == "i" else REALS)).astype(array.dtype)
        array.flat[rng.randrange(array.size)] = value
        return array
    shape = list(array.shape)
    at = rng.randint(0, len(shape))
    shape[at : at + rng.randint(0, 1)] = [rng.choice([0, 1, 2, 3, 7])] * rng.choice([0, 1, 1, 1])
    return np.resize(array, shape) if array.size else array


def damage_node(node, names, opset, rng):
    kind = rng.randrange(6)
    if kind == 0:
        ports = rng.choice([node.input, node.output])
        at = rng.randint(0, len(ports))
        ports[:] = [*ports[:at], *rng.choice([[], [""], [rng.choice(names)], ["new"]]), *ports[at + 1 :]]
        return
    try:
        declared = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
    except onnx.defs.SchemaError:
        return
    if not declared:
        return
    name = rng.choice(sorted(declared))
    old = next((attribute for attribute in node.attribute if attribute.name == name), None)
    if old is not None:
        node.attribute.remove(old)
    form = int(declared[name].type)
    if form in (AttributeProto.INT, AttributeProto.FLOAT):
        value = rng.choice(INTEGERS if form == AttributeProto.INT else REALS)
    elif form == AttributeProto.INTS:
        value = list(old.ints) if old else [1] * rng.randint(0, 4)
        at = rng.randint(0, len(value))
        value[at : at + 1] = [rng.choice(INTEGERS)] * rng.choice([0, 1, 1, 1])
    elif form == AttributeProto.TENSOR and old:
        value = numpy_helper.from_array(damage_array(numpy_helper.to_array(old.t), rng))
    else:
        return
    node.attribute.append(helper.make_attribute(name, value, attr_type=form))


def mutant(seed):
    rng = random.Random(seed)
    path = rng.choice(rng.choice(cases_by_operator()))
    model = onnx.load(path)
    stored = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in stored]
    files = (path.parent / "test_data_set_0" / f"input_{at}.pb" for at in range(len(names)))
    feed = {
        name: numpy_helper.to_array(onnx.load_tensor(file)) for name, file in zip(names, files, strict=True)
    }
    opset = model.opset_import[0]
    for _ in range(rng.randint(1, 3)):
        kind = rng.randrange(10)
        if kind == 0:
            opset.version = rng.randint(1, 27)
        elif kind < 5 or not names:
            damage_node(rng.choice(list(nodes_of(model.graph))), names or ["new"], opset.version, rng)
        else:
            name = rng.choice(names)
            feed[name] = damage_array(feed[name], rng)
    del model.graph.input[:]
    for name, array in list(feed.items()):
        if rng.random() < 0.3:
            model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
        else:
            dims = rng.choice([array.shape, [None] * array.ndim, None])
            model.graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)
            )
    return model, feed, rng.choice([0, 3])


def runs(seed):
    model, feed, level = mutant(seed)
    try:
        kilter.InferenceSession(model.SerializeToString(), level=level, fallback=False, timeout=0.2).run(
            None, feed
        )
    except kilter.Error:
        return False
    return True


def test_damaged_cases_run_or_are_refused():
    first, count = int(os.environ.get("MUTATION_SEED", "0")), int(os.environ.get("MUTATIONS", "4000"))
    ran = sum(runs(seed) for seed in range(first, first + count))
    assert count / 10 < ran < count * 9 / 10, "the damage must be neither always harmless nor always fatal"
