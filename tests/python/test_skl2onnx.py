"""scikit-learn pipelines as skl2onnx writes them, against scikit-learn itself and ONNX Runtime."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, naive_bayes, preprocessing, svm
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import kilter
from oracle import assert_same, ort

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::skl2onnx")

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(120, 5)).astype(np.float32)
TARGET = ROWS @ RANDOM.normal(size=5) + RANDOM.normal(0, 0.5, 120)
LABELS = {
    "binary": np.int64(TARGET > 0),
    "named": np.array(["low", "mid", "top"])[np.digitize(TARGET, [-1, 1])],
}
TRAINING = slice(0, 80)
BATCHES = [slice(80, 81), slice(81, 88), slice(80, 120)]
TOLERANCE = 1e-4


def answers(fitted, rows):
    """What scikit-learn says, for as many of the model's outputs as it can."""
    if is_classifier(fitted) and hasattr(fitted, "predict_proba"):
        return [fitted.predict(rows), fitted.predict_proba(rows)]
    answer = fitted.predict(rows) if hasattr(fitted, "predict") else fitted.transform(rows)
    return [answer.toarray() if hasattr(answer, "toarray") else answer]


def assert_agrees(fitted, model, batches):
    """`batches` pairs what scikit-learn takes with the same rows as a feed."""
    sessions = [
        kilter.InferenceSession(model.SerializeToString(), level=level, fallback=False) for level in (0, 3)
    ]
    for rows, feed in batches:
        expected, theirs = answers(fitted, rows), ort(model, feed)
        for session in sessions:
            found = session.run(None, feed)
            assert_same(found, theirs, TOLERANCE)
            for output, answer in zip(found, expected, strict=False):
                if isinstance(output, list):
                    ours = np.array([[row[label] for label in fitted.classes_] for row in output])
                else:
                    ours = output.reshape(answer.shape)
                assert_same(ours, answer.astype(ours.dtype), TOLERANCE)


def check_on_numbers(estimator, target, rows=ROWS):
    seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
    fitted = estimator.set_params(**seeds).fit(rows[TRAINING], target[TRAINING])
    model = to_onnx(fitted, rows[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    assert_agrees(fitted, model, [(rows[batch], {"X": rows[batch]}) for batch in BATCHES])


def name_of(estimator):
    return "-".join(type(step).__name__ for _, step in getattr(estimator, "steps", [("", estimator)]))


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(preprocessing.StandardScaler(), PCA(3), linear_model.LogisticRegression()),
        make_pipeline(SelectKBest(k=3), linear_model.SGDClassifier(loss="log_loss", alpha=0.1)),
        linear_model.RidgeClassifier(),
        svm.LinearSVC(),
        svm.SVC(kernel="poly", coef0=1),
        svm.SVC(probability=True),
        KNeighborsClassifier(),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        MLPClassifier((8,), max_iter=20),
        ensemble.RandomForestClassifier(5, max_depth=4),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        ensemble.AdaBoostClassifier(n_estimators=3),
        OneVsRestClassifier(linear_model.LogisticRegression()),
        CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2),
    ],
    ids=name_of,
)
def test_classifiers(estimator, labels):
    check_on_numbers(estimator, LABELS[labels])


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(preprocessing.RobustScaler(), preprocessing.PolynomialFeatures(), linear_model.Ridge()),
        make_pipeline(preprocessing.MinMaxScaler(), svm.SVR()),
        make_pipeline(preprocessing.MaxAbsScaler(), ensemble.GradientBoostingRegressor(n_estimators=5)),
        make_pipeline(preprocessing.Normalizer(), preprocessing.Binarizer()),
        preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
        preprocessing.PowerTransformer(),
        KNeighborsRegressor(),
        MLPRegressor(hidden_layer_sizes=(8,), activation="tanh", max_iter=20),
        ensemble.ExtraTreesRegressor(5, max_depth=4),
        ensemble.IsolationForest(n_estimators=3),
        svm.OneClassSVM(),
        KMeans(3, n_init=1),
        GaussianMixture(2),
    ],
    ids=name_of,
)
def test_regressors_and_transformers(estimator):
    check_on_numbers(estimator, TARGET)


def test_a_float64_pipeline():
    check_on_numbers(
        make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()), TARGET, np.float64(ROWS)
    )


def test_a_table_with_gaps_and_unseen_categories():
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {"age": np.where(ROWS[:, 1] > 1, np.nan, ROWS[:, 0]), "rooms": random.integers(1, 5, 120)}
    )
    table["city"] = np.r_[random.choice(["Oslo", "Köln"], 110), ["Lima"] * 10].astype(object)
    table["size"] = random.choice(["S", "M", "L"], 120).astype(object)
    columns = [
        ("numbers", make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["age"]),
        ("cities", preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
        ("rooms", preprocessing.OneHotEncoder(drop="first"), ["rooms"]),
        ("sizes", preprocessing.OrdinalEncoder(), ["size"]),
    ]
    fitted = make_pipeline(ColumnTransformer(columns), linear_model.LogisticRegression())
    fitted.fit(table[TRAINING], LABELS["named"][TRAINING])
    feeds = [{name: table[batch][[name]].to_numpy() for name in table} for batch in BATCHES]
    model = to_onnx(fitted, table[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    assert_agrees(fitted, model, [(table[batch], feed) for batch, feed in zip(BATCHES, feeds, strict=True)])


@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(ngram_range=(1, 2)), CountVectorizer(binary=True)], ids=name_of
)
def test_text(vectorizer):
    random = np.random.default_rng(2)
    words = ["The", "cat", "sat,", "on", "my", "MAT.", "dogs", "bark!"]
    documents = np.array([" ".join(random.choice(words, random.integers(1, 9))) for _ in ROWS], dtype=object)
    fitted = make_pipeline(vectorizer, naive_bayes.MultinomialNB())
    fitted.fit(documents[TRAINING], LABELS["named"][TRAINING])
    # ONNX Runtime needs the locale installed, and this is the one that every system has.
    options = {id(vectorizer): {"locale": "C"}}
    model = convert_sklearn(fitted, initial_types=[("X", StringTensorType([None, 1]))], options=options)
    assert_agrees(fitted, model, [(documents[batch], {"X": documents[batch, None]}) for batch in BATCHES])


def test_dictionaries():
    records = [
        {name: float(value) for name, value in zip("abcde", row, strict=True) if value > -0.5} for row in ROWS
    ]
    fitted = make_pipeline(DictVectorizer(sparse=False), linear_model.Ridge()).fit(records, TARGET)
    kind = DictionaryType(StringTensorType([1]), FloatTensorType([1]))
    model = convert_sklearn(fitted, initial_types=[("X", kind)])
    assert_agrees(fitted, model, [([record], {"X": record}) for record in [*records[:3], {"unseen": 1.0}]])
