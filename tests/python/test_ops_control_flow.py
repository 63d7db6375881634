"""If, Loop, Scan and SequenceMap, and the sequences and optionals that they carry."""

import numpy as np
import onnx.parser
import pytest
from onnx import helper

import kilter
from oracle import assert_same, native, ort

RAMP = np.arange(6, dtype=np.float32).reshape(2, 3)
YES, NO = np.array(True), np.array(False)


def parse(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def session_of(model, **options):
    return kilter.InferenceSession(model.SerializeToString(), threads=1, fallback=False, **options)


def agrees(text, *feeds, expected=None, opset=21):
    """One session takes each feed in turn, twice over, so that no call may spoil the next."""
    model = parse(text, opset)
    expected = expected or [ort(model, feed) for feed in feeds]
    for level in (0, 3):
        session = session_of(model, level=level)
        for feed, outputs in 2 * list(zip(feeds, expected, strict=True)):
            assert_same(session.run(None, feed), outputs)


def fails(text, feed, message, opset=21):
    for level in (0, 3):
        with pytest.raises(kilter.Error, match=message):
            native(parse(text, opset), feed, level)


def inferred_shapes(text):
    model = parse(text)
    for output in model.graph.output:
        output.ClearField("type")
    return [output.shape for output in session_of(model).get_outputs()]


def trips(*counts, **feed):
    return [{"n": np.array(count), **feed} for count in counts]


def test_branches_give_captured_values_constants_and_one_value_twice():
    text = """g (bool c, float[N, 3] x) => (float[] a, float[] b, float[] d) {
        y = Neg(x)
        a, b, d = If(c) <
            then_branch = t () => (float[] y, float[] k, float[] y) <float[2] k = {1, 2}> {},
            else_branch = e () => (float[] s, float[] s, float[] x) { s = Add(x, y) }>
    }"""
    feeds = [{"c": c, "x": x} for x in (RAMP, RAMP[:1]) for c in (YES, NO)]
    constant = np.float32([1, 2])
    expected = [[-f["x"], constant, -f["x"]] if f["c"] else [0 * f["x"], 0 * f["x"], f["x"]] for f in feeds]
    agrees(text, *feeds, expected=expected)


SQUEEZE_IF_ONE = """g (float[{rows}, 3] x) => (float[] y) <int64[1] one = {{1}}, int64[1] axes = {{0}}> {{
    rows = Shape<end = 1>(x)
    c = Equal(rows, one)
    y = If(c) <then_branch = t () => (float[] a) {{ a = Squeeze(x, axes) }},
               else_branch = e () => (float[] b) {{ b = Neg(x) }}>
}}"""


def test_a_branch_that_is_not_taken_may_be_invalid():
    feeds = [{"x": RAMP}, {"x": RAMP[:1]}]
    agrees(SQUEEZE_IF_ONE.format(rows="N"), *feeds, expected=[[-RAMP], [RAMP[0]]])
    agrees(SQUEEZE_IF_ONE.format(rows=2), feeds[0], expected=[[-RAMP]])


def test_a_known_condition_gives_the_shapes_of_its_branch():
    assert inferred_shapes(SQUEEZE_IF_ONE.format(rows=1)) == [[3]]
    assert inferred_shapes(SQUEEZE_IF_ONE.format(rows=2)) == [[2, 3]]


@pytest.mark.parametrize("rows", ["N", "2"])
def test_a_known_branch_may_give_a_shape_beside_data(rows):
    text = f"""g (float[{rows}, 3] x) => (float[] y, float[] z) <int64[1] one = {{1}}> {{
        rows = Shape<end = 1>(x)
        c = Greater(rows, one)
        shape, y = If(c) <
            then_branch = t () => (int64[] s, float[] a) {{ a = Transpose(x) s = Shape(a) }},
            else_branch = e () => (int64[] s, float[] b) {{ b = Neg(x) s = Size(x) }}>
        z = Reshape(x, shape)
    }}"""
    agrees(text, {"x": RAMP}, expected=[[RAMP.T, RAMP.reshape(3, 2)]])


def test_a_branch_fails_only_when_it_is_taken():
    text = """g (bool c, float[2, 3] x) => (float[] y) <int64[1] five = {5}> {
        y = If(c) <then_branch = t () => (float[] a) { a = Reshape(x, five) },
                   else_branch = e () => (float[] b) { b = Neg(x) }>
    }"""
    session = session_of(parse(text))
    with pytest.raises(kilter.Error, match=r"\(If\).*\(Reshape\)"):
        session.run(None, {"c": YES, "x": RAMP})
    assert_same(session.run(None, {"c": NO, "x": RAMP}), [-RAMP])


@pytest.mark.parametrize(
    ("kind", "dtype"), [("float", np.float32), ("string", object), ("float16", np.float16)]
)
def test_carried_values_may_rotate_and_be_scanned(kind, dtype):
    text = f"""g (int64 n, {kind}[A] a, {kind}[B] b, {kind}[C] c)
        => ({kind}[] p, {kind}[] q, {kind}[] r, {kind}[] s, int64[] t) {{
        p, q, r, s, t = Loop(n, "", a, b, c) <body = b (int64 i, bool go, {kind}[] x, {kind}[] y, {kind}[] z)
            => (bool go, {kind}[] y, {kind}[] z, {kind}[] x, {kind}[] a, int64 i) {{}}>
    }}"""
    values = [np.arange(size, 2 * size).astype(str).astype(dtype) for size in (2, 3, 2)]
    values[2] = values[2][::-1].copy()
    counts = (1, 2, 0, 3, 37)
    expected = [
        [*(values[(k + n) % 3] for k in range(3)), np.tile(values[0], (n, 1)), np.arange(n)] for n in counts
    ]
    agrees(text, *trips(*counts, **dict(zip("abc", values, strict=True))), expected=expected)


GROWING = """g (int64 n, float[2, 3] x) => (float[] kept, float[] grown, float[] follows, float[] sums) {
    kept, grown, follows, sums = Loop(n, "", x, x, x)
        <body = b (int64 i, bool go, float[] k, float[] g, float[] f)
        => (bool on, float[] k2, float[] g2, float[] f2, float[] sum) {
            on = Identity(go)
            k2 = Add(k, x)
            g2 = Concat<axis = 0>(g, k2)
            f2 = Neg(g)
            sum = ReduceSum(g)
        }>
}"""


def test_carried_shapes_may_change():
    agrees(GROWING, *trips(1, 2, 12, x=RAMP))


def test_shapes_that_a_loop_keeps_are_known_after_it():
    assert inferred_shapes(GROWING) == [[2, 3], [None, 3], [None, 3], [None, 1, 1]]
    counted = GROWING.replace("int64 n, ", "").replace("sums) {", "sums) <int64 n = {4}> {")
    assert inferred_shapes(counted)[3] == [4, 1, 1]


def test_no_iteration_gives_the_inputs_and_empty_scan_outputs():
    expected = [RAMP, RAMP, RAMP, np.zeros((0, 1, 1), np.float32)]
    agrees(GROWING, *trips(0, -1, x=RAMP), expected=[expected, expected])


def halving(trip_count, condition, counter="int64 i"):
    return f"""g (int64 n, bool c, float x) => (float y, int64[] steps)
        <float one = {{1}}, float two = {{2}}> {{
        y, steps = Loop({trip_count}, {condition}, x)
        <body = b ({counter}, bool go, float v) => (bool on, float h, int64[] j) {{
            h = Div(v, two)
            on = Greater(h, one)
            j = Identity(i)
        }}>
    }}"""


@pytest.mark.parametrize(
    ("trip_count", "condition", "counts"),
    [("n", "c", [2, 4, 0]), ('""', "c", [4, 4, 0]), ("n", '""', [2, 4, 4]), ('""', '""', [4, 4, 4])],
)
def test_what_ends_a_loop(trip_count, condition, counts):
    x = np.array(16, np.float32)
    feeds = trips(2, 9, c=YES, x=x) + trips(9, c=NO, x=x)
    expected = [[x / 2**count, np.arange(count)] for count in counts]
    agrees(halving(trip_count, condition), *feeds, expected=expected)


def test_a_body_may_take_its_counter_as_a_vector():
    agrees(halving("n", "c", "int64[1] i"), *trips(3, c=YES, x=np.array(16, np.float32)))


def test_names_are_captured_through_levels_and_may_be_shadowed():
    text = """g (int64 n, float[2, 3] x, float[3] w) => (float[] y, float[] all) <int64 one = {1}> {
        far = Neg(w)
        y, all = Loop(n, "", x) <body = outer (int64 i, bool go, float[] x)
            => (bool go, float[] next, float[] next) {
            next = Loop(i, "", x) <body = inner (int64 j, bool go, float[] w) => (bool go, float[] out) {
                first = Less(j, one)
                out = If(first) <then_branch = t () => (float[] a) { a = Add(w, far) },
                                 else_branch = e () => (float[] a) { a = Add(w, x) }>
            }>
        }>
    }"""
    w = np.float32([1, 10, 100])
    steps = [RAMP]
    for i in range(1, 4):
        steps.append(i * steps[-1] - w)
    agrees(text, *trips(4, x=RAMP, w=w), expected=[[steps[-1], np.stack(steps)]])


def test_functions_hold_control_flow_and_are_called_from_it():
    text = """g (int64 n, float[2, 3] x) => (float[] y) {
        once = local.Repeat<gain = 2.0>(n, x)
        y = Loop(n, "", once) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
            on = Identity(go)
            w = local.Repeat<gain = 0.5>(i, v)
        }>
    }
    <domain: "local", opset_import: ["": 21]>
    Repeat <gain> (count, start) => (end) {
        end = Loop(count, "", start) <body = r (int64 k, bool more, float[] u) => (bool still, float[] sum) {
            still = Identity(more)
            factor = Constant<value_float: float = @gain>()
            scaled = Mul(u, factor)
            sum = Add(scaled, start)
        }>
    }"""
    agrees(text, *trips(0, 3, x=RAMP))


def test_deep_loops_whose_shapes_change_load_quickly():
    def typed(name, kind=onnx.TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, kind, None)

    # At each level the carried value grows, so its shape takes two rounds to settle.
    model = parse("g (int64 n, float[1, 1] v) => (float[] w) { w = Identity(v) }")
    inputs = [typed("i", onnx.TensorProto.INT64), typed("go", onnx.TensorProto.BOOL), typed("v")]
    graphs = [model.graph]
    for _ in range(60):
        graph = graphs[-1]
        del graph.node[:]
        body = helper.make_graph([], "body", inputs, [inputs[1], typed("grown")])
        graph.node.append(helper.make_node("Loop", ["n", "", "v"], ["w"], body=body))
        graphs.append(graph.node[0].attribute[0].g)
    graphs[-1].node.append(helper.make_node("Identity", ["v"], ["w"]))
    for graph in graphs[1:]:
        graph.node.append(helper.make_node("Concat", ["w", "v"], ["grown"], axis=0))
    feed = {"n": np.array(1), "v": np.ones((1, 1), np.float32)}
    assert_same(native(model, feed), [np.ones((61, 1), np.float32)])


def test_a_loop_that_never_ends_stops_at_the_timeout():
    session = session_of(parse(halving("n", '""').replace("Greater(h, one)", "Identity(go)")), timeout=0.05)
    feed = {"c": YES, "x": np.array(1, np.float32)}
    with pytest.raises(kilter.Error, match="time limit"):
        session.run(None, {"n": np.array(2**62), **feed})
    assert session.run(None, {"n": np.array(1), **feed})[0] == 0.5


APPENDING = """g (int64 n, float[2, 3] x) => (seq(float[]) items, float[] last) {
    empty = SequenceEmpty()
    items, last = Loop(n, "", empty, x) <body = b (int64 i, bool go, seq(float[]) s, float[] v)
        => (bool on, seq(float[]) t, float[] w) {
            on = Identity(go)
            t = SequenceInsert(s, v)
            w = Add(v, x)
        }>
}"""


def test_a_sequence_keeps_what_each_iteration_gave_it():
    agrees(APPENDING, *trips(5, 0, 40, x=RAMP))


def test_a_sequence_that_grows_without_end_is_an_error():
    # Its items share one block, which they could not if appending copied them.
    text = """g (int64[1] size) => (seq(float[]) items) {
        block = ConstantOfShape(size)
        start = SequenceConstruct(block)
        items = Loop("", "", start) <body = b (int64 i, bool go, seq(float[]) s)
            => (bool go, seq(float[]) t) {
            zero = Sub(i, i)
            item = SequenceAt(s, zero)
            t = SequenceInsert(s, item)
        }>
    }"""
    fails(text, {"size": np.array([1 << 23])}, "its sequence (cannot grow|would be over the limit)")


def test_a_loop_carries_an_optional():
    text = """g (int64 n, optional(float[2, 3]) start, float[2, 3] x) => (optional(float[]) y, bool[] had) {
        y, had = Loop(n, "", start) <body = b (int64 i, bool go, optional(float[]) o)
            => (bool go, optional(float[]) p, bool has) {
            has = OptionalHasElement(o)
            p = If(has) <then_branch = t () => (optional(float[]) a) {
                v = OptionalGetElement(o)
                s = Add(v, x)
                a = Optional(s)
            }, else_branch = e () => (optional(float[]) b) { b = Optional(x) }>
        }>
    }"""
    feeds = trips(0, 3, start=None, x=RAMP) + trips(2, start=-RAMP, x=RAMP)
    expected = [
        [None, np.zeros(0, bool)],
        [3 * RAMP, np.array([False, True, True])],
        [RAMP, np.ones(2, bool)],
    ]
    agrees(text, *feeds, expected=expected)


def scan(attributes, lengths=""):
    return f"""g (int64[B] lengths, float[] state, float[] a, float[] b)
        => (float[] final, float[] sums, float[] products) {{
        final, sums, products = Scan({lengths} state, a, b) <num_scan_inputs = 2, {attributes}
            body = s (float[] total, float[] x, float[] y) => (float[] next, float[] sum, float[] product) {{
                product = Mul(x, y)
                next = Add(total, product)
                sum = Identity(next)
            }}>
    }}"""


def scan_feed(state, a, b, lengths=()):
    random = np.random.default_rng(1)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in (state, a, b)]
    return dict(zip(("state", "a", "b"), arrays, strict=True), lengths=np.array(lengths, np.int64))


@pytest.mark.parametrize(("axes_in", "axes_out"), [((0, 0), (0, 0)), ((1, -1), (-1, 1)), ((2, 0), (1, -3))])
@pytest.mark.parametrize(("back_in", "back_out"), [((0, 0), (0, 0)), ((1, 0), (0, 1))])
def test_scan_axes_and_directions(axes_in, axes_out, back_in, back_out):
    feed = scan_feed((2, 3), (4, 2, 3), (4, 3))
    products = feed["a"] * feed["b"][:, None]
    sums = feed["state"] + products.cumsum(0)

    def laid_out(steps, axis, back):
        return np.moveaxis(steps[::-1] if back else steps, 0, axis).copy()

    feed["a"], feed["b"] = map(laid_out, (feed["a"], feed["b"]), axes_in, back_in)
    attributes = f"""scan_input_axes = {list(axes_in)}, scan_input_directions = {list(back_in)},
        scan_output_axes = {list(axes_out)}, scan_output_directions = {list(back_out)},"""
    expected = [sums[-1], *map(laid_out, (sums, products), axes_out, back_out)]
    agrees(scan(attributes), feed, expected=[expected])


def test_scan_of_nothing():
    feed = scan_feed((2, 3), (0, 2, 3), (0, 3))
    expected = [feed["state"], np.zeros((2, 0, 3), np.float32), np.zeros((2, 3, 0), np.float32)]
    agrees(scan("scan_output_axes = [1, -1],"), feed, expected=[expected])


@pytest.mark.parametrize("lengths", [(4, 4), (1, 3), (0, 2), (0, 0)])
def test_scan_8_has_a_batch_and_lengths(lengths):
    feed = scan_feed((2, 3), (2, 4, 3), (2, 4, 3), lengths)
    final, sums, products = feed["state"].copy(), np.zeros_like(feed["a"]), np.zeros_like(feed["a"])
    for row, length in enumerate(lengths):
        products[row, :length] = feed["a"][row, :length] * feed["b"][row, :length][::-1]
        sums[row, :length] = final[row] + products[row, :length].cumsum(0)
        final[row] += products[row].sum(0)
    agrees(scan("directions = [0, 1],", "lengths,"), feed, expected=[[final, sums, products]], opset=8)


@pytest.mark.parametrize(
    ("attributes", "b", "message"),
    [
        ("", (5, 3), "sizes 4 and 5"),
        ("", (), "axis 0 is out of range"),
        ("scan_input_axes = [0],", (4, 3), "scan_input_axes has 1 value"),
        ("scan_output_axes = [0, 2],", (4, 3), "axis 2 is out of range"),
        ("scan_output_directions = [0, 2],", (4, 3), "must be 0 or 1"),
    ],
)
def test_scan_refusals(attributes, b, message):
    fails(scan(attributes), scan_feed((3,), (4, 3), b), message)


@pytest.mark.parametrize(("lengths", "message"), [((1, 5), "must be 0 to 4"), ((1,), "sizes 1 and 2")])
def test_scan_8_refuses_lengths(lengths, message):
    fails(scan("", "lengths,"), scan_feed((2, 3), (2, 4, 3), (2, 4, 3), lengths), message, opset=8)


@pytest.mark.parametrize(
    ("outputs", "nodes", "message"),
    [
        ("bool go, float[] w, float[] w", "w = Concat<axis = 0>(v, x)", "in one iteration and"),
        ("bool go, int64 i, float[] v", "", "both float32 and int64"),
        ("float[] v, float[] v, float[] v", "", "condition must be one bool"),
        ("bool[] on, float[] v, float[] v", "on = Less(v, x)", "one value is needed"),
        ("bool go, float[] v", "", "gives 2 outputs, but must give 3"),
        ("bool go, float[] v, seq(float[]) s", "s = SequenceConstruct(v)", "must be a tensor"),
    ],
)
def test_loop_refusals(outputs, nodes, message):
    text = f"""g (int64 n, bool c, float[2, 3] x) => (float[] y, float[] z) {{
        y, z = Loop(n, c, x) <body = b (int64 i, bool go, float[] v) => ({outputs}) {{ {nodes} }}>
    }}"""
    fails(text, *trips(2, c=YES, x=RAMP), message)


def test_sequence_map():
    text = """g (seq(float[]) a, seq(float[]) b, float[3] w, float k)
        => (seq(float[]) sums, seq(int64[]) shapes) {
        sums, shapes = SequenceMap(a, b, w)
        <body = m (float[] x, float[] y, float[3] z) => (float[] sum, int64[] shape) {
            sum = Sum(x, y, z, k)
            shape = Shape(sum)
        }>
    }"""
    rest = {"w": RAMP[1], "k": np.array(2, np.float32)}
    items = [RAMP, RAMP[0], RAMP[:0]]
    expected = [[2 * item + RAMP[1] + 2 for item in items], [np.array(item.shape) for item in items]]
    agrees(text, {"a": items, "b": items, **rest}, {"a": [], "b": [], **rest}, expected=[expected, [[], []]])
    fails(text, {"a": items, "b": items[:1], **rest}, "lengths 3 and 1")
