"""ONNX files as they really come."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

import kilter
from oracle import assert_same, graph_model, native, ort

LEVELS = range(4)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text, opsets='"": 21, "local": 1'):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")


def external(name, shape, location, offset=0, dtype=TensorProto.FLOAT):
    tensor = TensorProto(name=name, data_type=dtype, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in (("location", location), ("offset", offset)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def adder_of(weight):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    model.graph.initializer.append(weight)
    return model


@pytest.mark.parametrize("level", LEVELS)
def test_nodes_may_be_in_any_order_also_in_bodies(level):
    model = parse("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
        y = If(c) <then_branch = t () => (float[2, 3] r) { r = Neg(q) q = Add(late, x) },
                   else_branch = e () => (float[2, 3] r) { r = Identity(x) }>
        late = Mul(early, x)
        early = Add(x, x) }""")
    assert_same(native(model, {"x": X, "c": np.array(True)}, level), [-(2 * X * X + X)])


@pytest.mark.parametrize("level", LEVELS)
def test_a_fed_value_overrides_an_initializer(level):
    model = parse("""g (float[2, 3] x, float[3] w, int64[2] shape) => (float[A, B] y)
        <float[3] w = {1, 2, 3}, int64[2] shape = {3, 2}> {
        doubled = Add(w, w)
        product = Mul(x, doubled)
        y = Reshape(product, shape) }""")
    session = kilter.InferenceSession(model.SerializeToString(), level=level)
    assert [port.name for port in session.get_inputs()] == ["x"]
    w, shape = np.float32([5, 0, -1]), np.int64([1, 6])
    for extra in ({}, {"w": w}, {"shape": shape}, {"w": w, "shape": shape}, {}):
        expected = (X * 2 * extra.get("w", np.float32([1, 2, 3]))).reshape(extra.get("shape", (3, 2)))
        assert_same(session.run(None, {"x": X, **extra}), [expected])


@pytest.mark.parametrize("level", LEVELS)
def test_stale_annotations_are_ignored(level):
    model = parse("""g (float[N, 3] x) => (int64[7, 7, 7] y, float[1, 3] z) <double[9] t> {
        t = Neg(x)
        y = Shape(t)
        z = Abs(t) }""")
    assert_same(native(model, {"x": X}, level), [np.int64([2, 3]), X])
    outputs = kilter.InferenceSession(model.SerializeToString()).get_outputs()
    assert [port.shape for port in outputs] == [[2], ["N", 3]]


@pytest.mark.parametrize("level", LEVELS)
def test_one_symbol_may_stand_for_two_sizes(level):
    model = parse("""g (float[N] a, float[N] b) => (float[A, B] y, int64[2] s) <int64[1] open = {-1}> {
        rows = Shape(b)
        shape = Concat<axis = 0>(rows, open)
        y = Reshape(a, shape)
        s = Shape(y) }""")
    assert_same(native(model, {"a": X.ravel(), "b": X[:, 0].copy()}, level), [X, np.int64([2, 3])])


@pytest.mark.parametrize("level", LEVELS)
def test_an_input_may_have_no_shape_and_no_elements(level):
    model = parse(
        "g (float[] x) => (float[] y, float s) { y = Concat<axis = 0>(x, x) s = ReduceSum<keepdims = 0>(y) }"
    )
    session = kilter.InferenceSession(model.SerializeToString(), level=level)
    for x in (X, X[:0], X[:, :0], X.ravel()):
        assert_same(session.run(None, {"x": x}), [np.concatenate([x, x]), 2 * x.sum()])


@pytest.mark.parametrize("level", LEVELS)
def test_an_output_may_be_an_input_a_constant_or_another_output(level):
    nodes = [helper.make_node("Identity", [source], [name]) for source, name in (("x", "a"), ("a", "b"))]
    model = graph_model(nodes, {"x": X}, ["x", "w", "a", "b"], {"w": X + 1})
    assert_same(native(model, {"x": X}, level), [X, X + 1, X, X])


def test_names_may_hold_any_characters():
    first, middle, last = "in/put:0 é\n{}", "%s \x1b[31m\\", "输出 'y'"
    nodes = [
        helper.make_node("Neg", [first], [middle], "{0}"),
        helper.make_node("Add", [middle, middle], [last]),
    ]
    session = kilter.InferenceSession(graph_model(nodes, {first: X}, [last]).SerializeToString())
    assert_same(session.run([last], {first: X}), [-2 * X])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights_are_filled_in(indices):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    )
    assert_same(native(model, {"x": X}), [X + np.float32([[0, 7, 0], [0, 0, 9]])])


@pytest.mark.parametrize("level", LEVELS)
def test_local_functions_take_attributes_defaults_and_absent_inputs(level):
    model = parse("""g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) <float top = {2}> {
            n = Neg(x)
            y = local.outer<slope = 0.5>(n)
            z = local.leaky(n, top) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        outer <slope> (a) => (b) { b = local.leaky<alpha: float = @slope>(a) }
        <domain: "local", opset_import: ["": 21]>
        leaky <alpha: float = 0.75> (a, most) => (b) {
            c = LeakyRelu<alpha: float = @alpha>(a)
            d = Neg(c)
            b = Clip(d, , most) }""")
    assert_same(native(model, {"x": X}, level), [X / 2, np.minimum(X * 0.75, 2)])


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data_is_found_from_the_models_folder(tmp_path, monkeypatch, offset):
    (tmp_path / "model" / "weights").mkdir(parents=True)
    (tmp_path / "model" / "weights" / "w é.bin").write_bytes(bytes(offset) + X.tobytes())
    onnx.save(adder_of(external("w", [2, 3], "weights/w é.bin", offset)), tmp_path / "model" / "m.onnx")
    for folder, path in (
        (tmp_path, "model/m.onnx"),
        (tmp_path / "model", "m.onnx"),
        ("/", tmp_path / "model/m.onnx"),
    ):
        monkeypatch.chdir(folder)
        assert_same(kilter.InferenceSession(path).run(None, {"x": X}), [2 * X])


def test_external_data_serves_constant_nodes_and_bodies(tmp_path):
    model = parse("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
        k = Constant<value = float[3] {1, 2, 3}>()
        y = If(c) <then_branch = t () => (float[2, 3] r) <float[3] w = {4, 5, 6}> {
                       p = Mul(x, w) r = Add(p, k) },
                   else_branch = e () => (float[2, 3] r) { r = Identity(x) }> }""")
    feed = {"x": X, "c": np.array(True)}
    expected = ort(model, feed)
    for tensor in (model.graph.node[0].attribute[0].t, model.graph.node[1].attribute[0].g.initializer[0]):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(
        model,
        tmp_path / "m.onnx",
        save_as_external_data=True,
        size_threshold=0,
        convert_attribute=True,
        location="d",
    )
    assert (tmp_path / "d").stat().st_size >= 24
    assert_same(kilter.InferenceSession(tmp_path / "m.onnx").run(None, feed), expected)


def test_a_download_caches_links_are_followed(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    onnx.save(adder_of(external("w", [2, 3], "m.data")), tmp_path / "blobs" / "1")
    (tmp_path / "blobs" / "2").write_bytes(X.tobytes())
    (tmp_path / "snapshot" / "m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "m.data").symlink_to("../blobs/2")
    assert_same(kilter.InferenceSession(tmp_path / "snapshot" / "m.onnx").run(None, {"x": X}), [2 * X])


@pytest.mark.parametrize("level", [0, 3])
def test_weights_may_be_over_two_gigabytes(tmp_path, level):
    rows, row_bytes = 275_000, 4000
    with open(tmp_path / "w.bin", "wb") as file:  # sparse, but for the last row of each table
        for table in (1, 2):
            file.seek((table * rows - 1) * row_bytes)
            file.write(np.full(1000, table, np.float32).tobytes())
    model = parse("g (int64[2] i) => (float[2, 1000] y) { p = Gather(a, i) q = Gather(b, i) y = Add(p, q) }")
    model.graph.initializer.extend(
        external(name, [rows, 1000], "w.bin", at * rows * row_bytes) for at, name in enumerate("ab")
    )
    onnx.save(model, tmp_path / "m.onnx")
    found = kilter.InferenceSession(tmp_path / "m.onnx", level=level).run(
        None, {"i": np.int64([0, rows - 1])}
    )
    assert_same(found, [np.float32([[0], [3]]).repeat(1000, axis=1)])


@pytest.mark.parametrize("level", LEVELS)
def test_nodes_after_a_data_dependent_shape_follow_each_call(level):
    model = parse("""g (float[N] x) => (float[M, 1] y, float[N] z)
        <int64[1] flat = {-1}, int64[1] last = {1}> {
        found = NonZero(x)
        at = Reshape(found, flat)
        kept = Gather(x, at)
        y = Unsqueeze(kept, last)
        total = ReduceSum(kept)
        z = Add(x, total) }""")
    session = kilter.InferenceSession(model.SerializeToString(), level=level)
    for x in np.float32([[1, 0, 2], [0, 0, 0], [3, 4, 5], [1, 0, 2]]):
        assert_same(session.run(None, {"x": x}), [x[x != 0, None], x + x.sum()])
