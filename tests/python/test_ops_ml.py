"""The ai.onnx.ml operators other than trees, one node at a time."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, softmax

import kilter
import oracle
from oracle import assert_same, native, ort

ML = "ai.onnx.ml"
check = partial(oracle.check, domain=ML, opset=1)
refused = partial(oracle.refused, domain=ML, opset=1)
NUMBERS = [np.float32, np.float64, np.int32, np.int64]
ROWS = np.random.default_rng(0).normal(0, 2, (6, 3)).astype(np.float32)


def weights(count, seed=1):
    return np.random.default_rng(seed).normal(0, 0.5, count).tolist()


def texts(*items):
    return np.array(items, dtype=object)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("rows", [ROWS, ROWS[0], ROWS[:0]], ids=["matrix", "vector", "empty"])
def test_scaler_rounds_as_onnx_runtime_does(dtype, rows):
    check("Scaler", [rows.astype(dtype)], offset=weights(3), scale=weights(3, 2), tolerance=0)
    check("Scaler", [rows.astype(dtype)], offset=[0.1], scale=[1 / 3], tolerance=0)


def test_imputer():
    rows = np.float32([[np.nan, 1, 0], [2, np.nan, np.nan]])
    check("Imputer", [rows], imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan)
    check("Imputer", [rows], imputed_value_floats=[7.0], replaced_value_float=1.0)
    check("Imputer", [np.int64([[-1, 3], [4, -1]])], imputed_value_int64s=[7, 8], replaced_value_int64=-1)
    check("Imputer", [np.int32([[0, 3]])], [np.int32([[7, 3]])], imputed_value_int64s=[7])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_binarizer(dtype):
    check("Binarizer", [np.array([[0, 1, 2]], dtype)], [np.array([[0, 0, 1]], dtype)], threshold=1.0)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    check("Normalizer", [np.vstack([ROWS, np.zeros_like(ROWS)])], norm=norm)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_feature_vectorizer_cuts_and_pads(dtype):
    rows = ROWS.astype(dtype)
    check("FeatureVectorizer", [rows, rows[:, :1], rows.reshape(6, 1, 3)], inputdimensions=[2, 3, 3])
    check("FeatureVectorizer", [rows[0], rows[1]], inputdimensions=[3, 3])


@pytest.mark.parametrize("data", [ROWS, ROWS[0], ROWS.reshape(2, 3, 3), texts(["a", "b", "c"])])
@pytest.mark.parametrize("indices", [[2, 0], [[1], [1], [0]], 1])
def test_array_feature_extractor(data, indices):
    check("ArrayFeatureExtractor", [data, np.int64(indices)])


@pytest.mark.parametrize("data", [texts(["b", "?"], ["", "a"]), np.int64([1, -1, 0, 7, 3])])
def test_categories_map_either_way(data):
    defaults = {"default_int64": -5, "default_string": "none"}
    check("LabelEncoder", [data], classes_strings=["a", "b", ""], **defaults)
    check("CategoryMapper", [data], cats_strings=["a", "b"], cats_int64s=[7, -1], **defaults)


LISTS = {"strings": texts("a", "b", "c"), "int64s": np.int64([5, -2, 9]), "floats": np.float32([0.5, 0, 2])}


@pytest.mark.parametrize("keys", LISTS)
@pytest.mark.parametrize("values", LISTS)
def test_label_encoder(keys, values):
    lists = {f"keys_{keys}": LISTS[keys][:2].tolist(), f"values_{values}": LISTS[values][1:].tolist()}
    check("LabelEncoder", [LISTS[keys][[2, 1, 0, 1]]], opset=2, **lists)


def test_label_encoder_matches_nan_and_takes_the_last_of_equal_keys():
    check(
        "LabelEncoder",
        [np.float64([-np.nan, -0.0, 1, 0.1, np.float32(0.1)])],
        [np.int16([1, 2, 4, 5, -1])],
        opset=4,
        keys_tensor=numpy_helper.from_array(np.float64([np.nan, 0, 1, 1, 0.1])),
        values_tensor=numpy_helper.from_array(np.int16([1, 2, 3, 4, 5])),
    )


def test_one_hot_encoder():
    check("OneHotEncoder", [texts(["b", "?"], ["a", "a"])], cats_strings=["a", "b"])
    check("OneHotEncoder", [np.int64([[4], [0], [9]])], cats_int64s=[4, 9])
    check("OneHotEncoder", [np.float32([1.5, -0.5, np.nan, 1e30])], cats_int64s=[0, 1])


def map_model(op, entries, **attributes):
    codes = {str: TensorProto.STRING, int: TensorProto.INT64, float: TensorProto.FLOAT}
    key, value = (codes[type(item)] for item in next(iter(entries.items())))
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    node = helper.make_node(op, ["map"], ["y"], domain=ML, **attributes)
    model = oracle.graph_model([node], {}, ["y"], opsets={"": 21, ML: 1})
    model.graph.input.append(helper.make_value_info("map", kind))
    return model, {"map": entries}


@pytest.mark.parametrize(
    ("op", "entries", "attributes", "expected"),
    [
        (
            "DictVectorizer",
            {"c": 8.0, "a": 4.0, "?": 1.0},
            {"string_vocabulary": list("acb")},
            np.float32([[4, 8, 0]]),
        ),
        ("DictVectorizer", {3: "x"}, {"int64_vocabulary": [5, 3]}, texts(["", "x"])),
        ("CastMap", {9: 1.5, -2: 2.5}, {}, np.float32([[2.5, 1.5]])),
        (
            "CastMap",
            {2: 1.5, 0: -2.5},
            {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 4},
            np.int64([[-2, 0, 1, 0]]),
        ),
        ("CastMap", {1: "1e2", 0: " 7"}, {}, np.float32([[7, 100]])),
        ("CastMap", {0: str(2**62 + 1)}, {"cast_to": "TO_INT64"}, np.int64([[2**62 + 1]])),
    ],
)
def test_maps_become_rows(op, entries, attributes, expected):
    for level in (0, 3):
        assert_same(native(*map_model(op, entries, **attributes), level), [expected])


def test_cast_map_writes_text_as_onnx_runtime_does():
    case = map_model("CastMap", {1: 1.5}, cast_to="TO_STRING", map_form="SPARSE", max_map=2)
    assert_same(native(*case), ort(*case))


@pytest.mark.parametrize(
    ("entries", "message"),
    [({4: 1.0}, "key 4 is out of range"), ({-1: 1.0}, "key -1"), ({0: "x"}, "not a number")],
)
def test_cast_map_refuses_bad_entries(entries, message):
    with pytest.raises(kilter.Error, match=message):
        native(*map_model("CastMap", entries, map_form="SPARSE", max_map=4))


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("rows", [ROWS, ROWS[0]], ids=["matrix", "vector"])
def test_linear_models(transform, rows):
    model = {"coefficients": weights(12), "intercepts": weights(4), "post_transform": transform}
    check("LinearClassifier", [rows], outputs=2, classlabels_strings=list("abcd"), **model)
    check("LinearClassifier", [rows.astype(np.int64)], outputs=2, classlabels_ints=[4, 3, 2, 1], **model)
    check("LinearRegressor", [rows], targets=4, **model)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_one_linear_score_stands_for_two_classes(transform):
    model = {"coefficients": weights(3), "intercepts": [0.25], "post_transform": transform}
    check("LinearClassifier", [ROWS], outputs=2, classlabels_ints=[5, 7], **model)


def test_a_single_score_is_transformed_although_onnx_runtime_skips_it():
    margins = ROWS[:, :1]
    check("LinearRegressor", [margins], [expit(margins)], coefficients=[1.0], post_transform="LOGISTIC")
    expected = [np.int64(margins[:, 0] > 0), softmax(np.hstack([-margins, margins]), axis=1)]
    model = {"coefficients": [1.0], "intercepts": [0.0], "post_transform": "SOFTMAX"}
    check("LinearClassifier", [margins], expected, outputs=2, classlabels_ints=[0, 1], **model)


def machine(classes=3, **changes):
    pairs = classes * (classes - 1) // 2
    return {
        "classlabels_ints": list(range(10, 10 + classes)),
        "vectors_per_class": [2] * classes,
        "support_vectors": weights(6 * classes),
        "coefficients": weights(2 * classes * (classes - 1), 2),
        "rho": weights(pairs, 3),
        "kernel_params": [0.3, 0.5, 3.0],
        "outputs": 2,
    } | changes


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 3, 5])
def test_svm_classifier(kernel, classes):
    model = machine(classes, kernel_type=kernel)
    check("SVMClassifier", [ROWS], **model)
    pairs = len(model["rho"])
    check("SVMClassifier", [ROWS], prob_a=weights(pairs, 4), prob_b=weights(pairs, 5), **model)


def test_svm_classifier_without_support_vectors_is_linear():
    model = {"coefficients": weights(9), "rho": [0.5], "kernel_params": [0.0] * 3}
    check("SVMClassifier", [ROWS], outputs=2, classlabels_strings=list("abc"), **model)


@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(one_class):
    model = {"coefficients": weights(3), "rho": [0.1], "kernel_params": [0.1, 0, 0], "one_class": one_class}
    check("SVMRegressor", [ROWS], **model)
    check("SVMRegressor", [ROWS], n_supports=3, support_vectors=weights(9), kernel_type="RBF", **model)


def test_tree_ensemble_takes_float16():
    def halves(*values):
        return numpy_helper.from_array(np.float16(values))

    stump = {f"nodes_{name}": [0] for name in ("featureids", "truenodeids")}
    stump |= {f"nodes_{name}": [1] for name in ("falsenodeids", "trueleafs", "falseleafs")}
    stump |= {"nodes_modes": numpy_helper.from_array(np.uint8([0])), "nodes_splits": halves(0.1)}
    stump |= {"leaf_weights": halves(2, 3), "leaf_targetids": [0, 0], "tree_roots": [0], "n_targets": 1}
    check("TreeEnsemble", [np.float16([[0.1], [0.1001]])], [np.float16([[2], [3]])], opset=5, **stump)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Scaler", [ROWS], {"offset": [1.0, 2.0]}, "offset has 2 values, but its input has 3 features"),
        ("Imputer", [ROWS], {"imputed_value_int64s": [1]}, "needs imputed_value_floats"),
        ("FeatureVectorizer", [ROWS, ROWS[:2]], {"inputdimensions": [3, 3]}, "6 and 2 do not match"),
        ("FeatureVectorizer", [ROWS], {"inputdimensions": [-3]}, "negative"),
        ("ArrayFeatureExtractor", [ROWS, np.int64([3])], {}, "index 3 is out of range"),
        ("ArrayFeatureExtractor", [ROWS[:, :0], np.int64([0])], {}, "index 0 is out of range"),
        ("LabelEncoder", [ROWS], {"opset": 2, "keys_int64s": [1], "values_int64s": [1]}, "keys of int64"),
        ("LabelEncoder", [ROWS], {"opset": 2, "keys_floats": [1.0, 2.0], "values_int64s": [1]}, "for 2 keys"),
        ("OneHotEncoder", [texts("z")], {"cats_strings": ["a"], "zeros": 0}, "'z' is not one of"),
        ("DictVectorizer", [ROWS], {"int64_vocabulary": [1]}, "takes a map"),
        ("LinearRegressor", [ROWS], {"coefficients": [1.0, 2.0]}, "takes 2 features"),
        ("LinearRegressor", [ROWS], {"coefficients": [1.0], "targets": 0}, "cannot fill 0 rows"),
        ("SVMClassifier", [ROWS], machine(rho=[0.0]), "rho must have 3 values"),
        ("SVMClassifier", [ROWS], machine(vectors_per_class=[9, -5, 2]), "negative"),
        ("SVMClassifier", [ROWS], machine(vectors_per_class=[2**62] * 3), "overflows"),
        ("SVMClassifier", [ROWS], machine(prob_a=[1.0] * 3), "prob_b must have 3 values"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    refused(op, inputs, message, **attributes)
