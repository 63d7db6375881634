"""`check` on two tree models: proofs, counter-examples, and what must never be proved."""

import json
import re
import zlib

import lightgbm as lgb
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnx import helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble

import lightgbm_kinds

ROWS = (np.random.default_rng(3).integers(-40, 40, (400, 4)) / 8).astype(np.float32)
SIGNAL = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2]


@pytest.fixture
def check(kilter, tmp_path):
    """Gives the comparison from the result file, with the terminal's text on one line."""

    def run(reference, candidate, *flags, expect=None):
        done = kilter("check", reference, candidate, *flags, "--out", "r.json", cwd=tmp_path, expect=expect)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        comparison = json.loads((tmp_path / "r.json").read_text())["comparisons"][0]
        text = " ".join(done.stdout.split())
        assert ("proved" in text) == (comparison["proof"]["outcome"] == "proved")
        return {**comparison["proof"], "verdict": comparison["verdict"], "text": text}

    return run


@pytest.fixture
def converted(kilter, tmp_path):
    """Writes m.txt and m.onnx."""

    def write(booster, input_type="float64"):
        booster.save_model(tmp_path / "m.txt")
        kilter("convert", "m.txt", "-o", "m.onnx", "--input-type", input_type, "--no-verify", cwd=tmp_path)
        return onnx.load(tmp_path / "m.onnx")

    return write


def row_of(proof):
    return np.array([[float(value) for value in proof["counterexample"]["row"]]])


def is_over_tolerance(reference, candidate):
    return np.any(np.abs(candidate - reference) > 1e-5 + 1e-5 * np.abs(reference))


@pytest.mark.parametrize("kind", lightgbm_kinds.KINDS)
def test_every_kind_is_proved_unless_its_leaves_are_linear(check, converted, kind):
    booster = lightgbm_kinds.train(kind)
    for input_type in ("float64", "float32"):
        converted(booster, input_type)
        proof = check("m.txt", "m.onnx", expect=0)
        assert proof["input_type"] == input_type
        if kind.startswith("linear"):
            assert proof["outcome"] == "undecided"
            assert "linear leaves" in proof["text"]
        elif (kind, input_type) != ("rf_gamma", "float32"):
            assert proof["outcome"] == "proved", proof["reason"]
            assert proof["within_tolerance"], proof["bound"]


def with_moved_threshold(text, rng):
    """One numerical split of a LightGBM file, a float64 step up or down."""
    text = re.sub(r"tree_sizes=.*\n", "", text)
    places = [
        (tree, at)
        for tree in re.finditer(r"threshold=(.+)\ndecision_type=(.+)", text)
        for at, decision in enumerate(tree[2].split())
        if int(decision) % 2 == 0
    ]
    if not places:
        return None
    tree, at = places[rng.integers(len(places))]
    thresholds = tree[1].split()
    thresholds[at] = repr(float(np.nextafter(float(thresholds[at]), rng.choice([-np.inf, np.inf]))))
    return text[: tree.start(1)] + " ".join(thresholds) + text[tree.end(1) :]


@pytest.mark.parametrize("kind", [kind for kind in lightgbm_kinds.KINDS if not kind.startswith("linear")])
def test_a_threshold_moved_by_one_step(check, converted, tmp_path, kind):
    booster = lightgbm_kinds.train(kind)
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    rows = lightgbm_kinds.split_rows(booster, np.float64)
    converted(booster)
    text = with_moved_threshold(booster.model_to_string(), rng)
    if text is None:
        return
    (tmp_path / "moved.txt").write_text(text)
    moved = lgb.Booster(model_str=text)
    proof = check("moved.txt", "m.onnx")
    if np.any(booster.predict(rows, pred_leaf=True) != moved.predict(rows, pred_leaf=True)):
        assert proof["outcome"] in ("counterexample", "differs")
    if is_over_tolerance(moved.predict(rows), booster.predict(rows)):
        assert proof["outcome"] == "counterexample"
    if proof["outcome"] == "counterexample":
        assert proof["verdict"] == "fail"
        assert is_over_tolerance(moved.predict(row_of(proof)), booster.predict(row_of(proof)))


def attribute(model, name):
    return next(one for node in model.graph.node for one in node.attribute if one.name == name)


def node_of(model, op):
    return next(node for node in model.graph.node if node.op_type == op)


def insert_before(model, op, *nodes):
    """The nodes make "new" of "old", which is the first input of the node of that type."""
    reader = node_of(model, op)
    at = list(model.graph.node).index(reader)
    old, reader.input[0] = reader.input[0], "new"
    for node in reversed([helper.make_node("Identity", [old], ["old"]), *nodes]):
        model.graph.node.insert(at, node)


def constant(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))


def shift_the_base(model):
    node_of(model, "TreeEnsembleRegressor").attribute.append(helper.make_attribute("base_values", [4e-6]))


def change_the_factor(model):
    factor = next(one for one in model.graph.initializer if one.name == node_of(model, "Mul").input[1])
    factor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(factor) * 1.000002, factor.name))


def swap_the_columns(model):
    node_of(model, "Concat").input.reverse()


def pick_the_worst_class(model):
    node_of(model, "ArgMax").op_type = "ArgMin"


def label_other_scores(model):
    insert_before(model, "ArgMax", helper.make_node("Neg", ["old"], ["new"]))


def replace_rare_values(op):
    def change(model):
        model.opset_import[[one.domain for one in model.opset_import].index("")].version = 11
        insert_before(
            model,
            op,
            constant("rare", 1.2345),
            constant("other", 9.0),
            helper.make_node("Equal", ["old", "rare"], ["is_rare"]),
            helper.make_node("Where", ["is_rare", "other", "old"], ["new"]),
        )

    return change


def rectify_the_margin(model):
    insert_before(model, "Sigmoid", helper.make_node("Relu", ["old"], ["new"]))


@pytest.mark.parametrize(
    ("change", "outcome", "reason"),
    [
        (shift_the_base, "differs", "the base scores differ"),
        (change_the_factor, "differs", "tree 0 gives other values"),
        (swap_the_columns, "counterexample", "the steps after the link differ"),
        (pick_the_worst_class, "undecided", "'ArgMin'"),
        (label_other_scores, "undecided", "its label is not that of its best score"),
        (replace_rare_values("TreeEnsembleRegressor"), "undecided", "in the candidate"),
        (replace_rare_values("Sigmoid"), "undecided", "'Equal'"),
        (rectify_the_margin, "undecided", "what follows its trees"),
    ],
)
def test_the_same_trees_in_a_changed_graph_are_never_proved(
    check, converted, tmp_path, change, outcome, reason
):
    model = converted(lightgbm_kinds.train("binary_sigmoid"), "float32")
    change(model)
    onnx.save(model, tmp_path / "changed.onnx")
    proof = check("m.txt", "changed.onnx")
    assert proof["outcome"] == outcome
    assert reason in proof["reason"]


def test_a_float64_input_that_one_side_narrows(check, converted, tmp_path):
    booster = lightgbm_kinds.train("binary")
    model = converted(booster, "float32")
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    insert_before(model, "Cast", helper.make_node("Cast", ["old"], ["new"], to=onnx.TensorProto.FLOAT))
    onnx.save(model, tmp_path / "narrowing.onnx")
    proof = check("m.txt", "narrowing.onnx", expect=1)
    row = row_of(proof)
    assert is_over_tolerance(booster.predict(row), booster.predict(row.astype(np.float32)))
    assert check("m.onnx", "narrowing.onnx", expect=0)["outcome"] == "proved"


def with_onnxmltools(booster, path, **options):
    inputs = [("x", FloatTensorType([None, booster.num_feature()]))]
    onnx.save(onnxmltools.convert_lightgbm(booster, initial_types=inputs, **options), path)


def test_onnxmltools_rounds_a_threshold_up(check, tmp_path):
    booster = lightgbm_kinds.train("regression")
    booster.save_model(tmp_path / "m.txt")
    with_onnxmltools(booster, tmp_path / "theirs.onnx")
    proof = check("m.txt", "theirs.onnx@ort", expect=1)
    assert "a counter-example, confirmed on both runtimes" in proof["text"]
    row = row_of(proof).astype(np.float32)
    [found] = onnxruntime.InferenceSession(tmp_path / "theirs.onnx").run(None, {"x": row})
    assert proof["counterexample"]["reference"] == booster.predict(row)[0]
    assert proof["counterexample"]["candidate"] == found[0, 0]


@pytest.mark.parametrize(
    ("label", "settings", "options"),
    [
        (SIGNAL, {}, {"split": 3}),
        (np.abs(SIGNAL) / 9, {"objective": "poisson"}, {}),
        (SIGNAL > 0, {"objective": "binary"}, {}),
        (SIGNAL > 0, {"objective": "binary"}, {"zipmap": False}),
        (np.digitize(SIGNAL, [-2, 2]), {"objective": "multiclass", "num_class": 3}, {}),
    ],
)
def test_onnxmltools_is_proved_where_float32_holds_the_thresholds(check, tmp_path, label, settings, options):
    booster = lightgbm_kinds.fit(ROWS + 6, label, **settings)
    booster.save_model(tmp_path / "m.txt")
    with_onnxmltools(booster, tmp_path / "theirs.onnx", **options)
    proof = check("m.txt", "theirs.onnx@ort", expect=0)
    assert proof["outcome"] == "proved", proof["reason"]


@pytest.mark.parametrize("label", [SIGNAL > 0, np.digitize(SIGNAL, [-2, 2])])
@pytest.mark.parametrize("kind", [ensemble.RandomForestClassifier, ensemble.GradientBoostingClassifier])
def test_two_exports_of_skl2onnx(check, tmp_path, kind, label):
    model = kind(n_estimators=5, max_depth=4, random_state=0).fit(ROWS, label.astype(int))
    onnx.save(skl2onnx.to_onnx(model, ROWS[:1]), tmp_path / "maps.onnx")
    plain = skl2onnx.to_onnx(model, ROWS[:1], options={"zipmap": False})
    onnx.save(plain, tmp_path / "plain.onnx")
    assert check("maps.onnx@ort", "plain.onnx", expect=0)["outcome"] == "proved"
    attribute(plain, "classlabels_int64s").ints[-1] = 9
    onnx.save(plain, tmp_path / "renamed.onnx")
    assert "name their classes differently" in check("maps.onnx", "renamed.onnx")["reason"]


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        (SIGNAL, {}),
        (SIGNAL, {"booster": "dart", "rate_drop": 0.5}),
        (np.abs(SIGNAL), {"objective": "count:poisson"}),
        (SIGNAL > 1, {"objective": "binary:logistic"}),
        (
            np.digitize(SIGNAL, [-2, 2]),
            {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2},
        ),
        (np.column_stack([SIGNAL, ROWS[:, 3]]), {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_xgboost(kilter, check, tmp_path, label, settings):
    booster = xgboost.train({"nthread": 1, "max_depth": 3, **settings}, xgboost.DMatrix(ROWS, label), 4)
    booster.save_model(tmp_path / "m.json")
    kilter("convert", "m.json", "-o", "m.onnx", "--no-verify", cwd=tmp_path)
    proof = check("m.json", "m.onnx", expect=0)
    assert (proof["outcome"], proof["input_type"]) == ("proved", "float32"), proof["reason"]

    model = onnx.load(tmp_path / "m.onnx")
    values = attribute(model, "nodes_values_as_tensor").t
    thresholds = numpy_helper.to_array(values).copy()
    thresholds[0] = np.nextafter(np.float32(thresholds[0]), np.float32(np.inf))
    values.CopyFrom(numpy_helper.from_array(thresholds))
    onnx.save(model, tmp_path / "moved.onnx")
    assert check("m.json", "moved.onnx", expect=1)["outcome"] == "counterexample"


def test_xgboost_categories(kilter, check, tmp_path):
    codes = np.floor(ROWS + 5)
    codes[::9, 2] = np.nan
    data = xgboost.DMatrix(codes, SIGNAL, feature_types=["c", "q", "c", "q"], enable_categorical=True)
    xgboost.train({"nthread": 1, "max_depth": 4}, data, 4).save_model(tmp_path / "m.json")
    kilter("convert", "m.json", "-o", "m.onnx", "--no-verify", cwd=tmp_path)
    assert check("m.json", "m.onnx", expect=0)["outcome"] == "proved"
    model = onnx.load(tmp_path / "m.onnx")
    rounding = node_of(model, "Floor")
    for op in ("Ceil", "Identity"):
        rounding.op_type = op
        onnx.save(model, tmp_path / "other.onnx")
        assert check("m.onnx", "other.onnx")["outcome"] != "proved"
    picked = node_of(model, "Gather").output[0]
    node_of(model, "Concat").input[1] = picked
    onnx.save(model, tmp_path / "other.onnx")
    assert check("m.onnx", "other.onnx", expect=1)["outcome"] == "counterexample"


def test_rows_decide_where_the_bound_is_over_the_tolerance(check, converted, tmp_path):
    converted(lightgbm_kinds.train("binary"), "float32")
    loose = check("m.txt", "m.onnx", "--atol", "probabilities=3e-7", "--rtol", "0", expect=0)
    assert (loose["outcome"], loose["within_tolerance"]) == ("proved", False)
    assert "over the tolerance, so the rows decide" in loose["text"]
    tight = check("m.txt", "m.onnx", "--atol", "1e-12", "--rtol", "0", expect=1)
    assert (tight["outcome"], tight["bound"]) == ("overridden", None)


def test_float64_rows_override_a_proof_about_float32(check, converted, tmp_path):
    booster = lightgbm_kinds.train("two_decimals")
    converted(booster, "float32")
    np.save(tmp_path / "rows.npy", lightgbm_kinds.split_rows(booster, np.float64))
    assert check("m.txt", "m.onnx", "--input", "rows.npy", expect=1)["outcome"] == "overridden"


def test_convert_gives_its_proof(kilter, tmp_path):
    lightgbm_kinds.train("multiclass").save_model(tmp_path / "m.txt")
    text = " ".join(kilter("convert", "m.txt", "-o", "m.onnx", cwd=tmp_path).stdout.split())
    assert re.search(
        r"proved: every input reaches the same leaves, and outputs differ by at most \S+e-1\d", text
    )


@pytest.mark.parametrize("name", ["airline", "multiclass", "nyc_taxi"])
def test_public_models(kilter, check, shared, tmp_path, name):
    source = shared / "lightgbm" / f"{name}.txt"
    for input_type in ("float64", "float32"):
        kilter("convert", source, "-o", tmp_path / "m.onnx", "--input-type", input_type, "--no-verify")
        proof = check(source, "m.onnx", expect=0)
        assert (proof["outcome"], proof["within_tolerance"]) == ("proved", True)
