import onnx


def test_a_graph_is_printed_a_node_a_line(kilter, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        test (float[N, 3] x, bool c) => (y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}, int64[1] axes = {1}> {
            p = MatMul(x, w)
            y = If(c) <then_branch = a () => (t) { t = ReduceSum<keepdims=0>(p, axes) },
                       else_branch = b () => (e) { e = ReduceMax<keepdims=0>(p, axes) }>
        }""")
    model.graph.input[0].name = model.graph.node[0].input[0] = "two\nlines"
    onnx.save(model, tmp_path / "model.onnx")
    text = kilter("inspect", tmp_path / "model.onnx", "--passes", "--level", 0).stdout
    assert text[text.index("input 'two") :].splitlines() == [
        r"input 'two\nlines': float32[N, 3]",
        "input c: bool[]",
        r"p: float32[N, 2] = MatMul('two\nlines', w: float32[3, 2])",
        "y: float32[N] = If(c)",
        "  body 0:",
        "    capture p: float32[N, 2] = p",
        "    t: float32[N] = ReduceSum(p, int64{1}) keepdims=0",
        "    output t",
        "  body 1:",
        "    capture p: float32[N, 2] = p",
        "    e: float32[N] = ReduceMax(p, int64{1}) keepdims=0",
        "    output e",
        "output y",
    ]
