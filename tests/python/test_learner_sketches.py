"""The float64 graphs that the Python worker writes for SKLL's estimators, against scikit-learn."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

import kilter

sys.path.append(str(Path(__file__).parents[2] / "python" / "worker"))

from kilter_worker import Refusal, sketch_learners
from kilter_worker.sketch import Sketch

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
TRAIN = RANDOM.normal(size=(120, 4))
TARGET = TRAIN @ [1, -0.5, 0.3, 0] + 0.4 * RANDOM.normal(size=120)
ROWS = np.vstack([RANDOM.normal(size=(200, 4)), 4 * RANDOM.normal(size=(100, 4)), TRAIN[:5]])
FEW = {"n_estimators": 6, "random_state": 0}

REGRESSORS = [
    linear_model.Ridge(),
    linear_model.SGDRegressor(random_state=0),
    linear_model.RANSACRegressor(random_state=0),
    svm.LinearSVR(random_state=0),
    *(svm.SVR(kernel=kernel, coef0=0.3) for kernel in ("rbf", "linear", "poly", "sigmoid")),
    tree.DecisionTreeRegressor(min_samples_split=1000),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.HistGradientBoostingRegressor(max_iter=4),
    ensemble.AdaBoostRegressor(**FEW),
    ensemble.BaggingRegressor(max_features=3, **FEW),
    *(
        neural_network.MLPRegressor(hidden_layer_sizes=(5, 3), activation=name, max_iter=5)
        for name in ("relu", "tanh")
    ),
    *(neighbors.KNeighborsRegressor(weights=weights) for weights in ("uniform", "distance")),
]
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
    linear_model.RidgeClassifier(),
    svm.SVC(probability=True, random_state=0),
    tree.DecisionTreeClassifier(max_depth=3, random_state=0),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.HistGradientBoostingClassifier(max_iter=4),
    ensemble.BaggingClassifier(**FEW),
    neural_network.MLPClassifier(hidden_layer_sizes=(5,), activation="logistic", max_iter=5, random_state=0),
    neighbors.KNeighborsClassifier(),
]


def onnx_of(part, estimator):
    sketch = Sketch()
    result = part(sketch.input, estimator)

    def tensor(entry):
        array = np.frombuffer(sketch.files[entry["file"]], entry["dtype"])
        return numpy_helper.from_array(array.reshape(entry["shape"]))

    nodes = []
    for number, step in enumerate(sketch.steps, 1):
        if "second_output" in step:
            nodes[-1].output.append(f"v{number}")
            continue
        given = step.get("attributes", {"value": step.get("constant")})
        attributes = {name: tensor(one) if isinstance(one, dict) else one for name, one in given.items()}
        op, inputs = step.get("op", "Constant"), [f"v{index}" for index in step.get("inputs", [])]
        domain = "ai.onnx.ml" if op == "TreeEnsemble" else ""
        nodes.append(helper.make_node(op, inputs, [f"v{number}"], domain=domain, **attributes))
    nodes.append(helper.make_node("Cast", [f"v{result.step}"], ["y"], to=TensorProto.DOUBLE))
    ports = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in ("v0", "y")]
    opsets = [helper.make_opsetid("", 12), helper.make_opsetid("ai.onnx.ml", 5)]
    graph = helper.make_graph(nodes, "sketch", ports[:1], ports[1:])
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def assert_computes(part, estimator, expected, rows=ROWS):
    # A distance of 0 comes out as the root of a rounding error.
    atol = 1e-6 if getattr(estimator, "weights", "") == "distance" else 1e-10
    for runtime in (kilter, onnxruntime):
        (found,) = runtime.InferenceSession(onnx_of(part, estimator)).run(None, {"v0": rows})
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=atol, err_msg=runtime.__name__)


def classes(count):
    return np.digitize(TARGET, np.quantile(TARGET, np.arange(1, count) / count))


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_regressors(estimator):
    assert_computes(
        sketch_learners.regression, estimator, estimator.fit(TRAIN, TARGET).predict(ROWS)[:, None]
    )


@pytest.mark.parametrize("count", [2, 6])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_classifiers(estimator, count):
    estimator.fit(TRAIN, classes(count))
    assert_computes(sketch_learners.choice, estimator, estimator.predict(ROWS))
    if hasattr(estimator, "predict_proba"):
        assert_computes(sketch_learners.probabilities, estimator, estimator.predict_proba(ROWS))


def test_naive_bayes_and_adaboost():
    bayes = naive_bayes.MultinomialNB().fit(np.abs(TRAIN), classes(3))
    assert_computes(sketch_learners.probabilities, bayes, bayes.predict_proba(ROWS))
    boosted = ensemble.AdaBoostClassifier(**FEW).fit(TRAIN, classes(3))
    assert_computes(sketch_learners.choice, boosted, boosted.predict(ROWS))


def test_trees_route_values_that_narrow_onto_a_threshold():
    estimator = tree.DecisionTreeRegressor().fit(TRAIN[:, :1], TARGET)
    near = estimator.tree_.threshold.astype(np.float32)
    middles = [(near.astype(float) + np.nextafter(near, np.float32(side))) / 2 for side in (-9, 9)]
    values = np.concatenate([near, *middles])
    rows = np.concatenate([values, np.nextafter(values, -9), np.nextafter(values, 9)])[:, None]
    assert_computes(sketch_learners.regression, estimator, estimator.predict(rows)[:, None], rows)


def test_a_subclass_of_the_users_own_is_refused():
    class Doubled(linear_model.Ridge):
        def predict(self, rows):
            return 2 * super().predict(rows)

    with pytest.raises(Refusal, match="Doubled can be run, but not converted"):
        onnx_of(sketch_learners.regression, Doubled().fit(TRAIN, TARGET))
