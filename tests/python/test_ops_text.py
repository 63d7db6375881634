"""String operators, n-gram counts and ONNX Runtime's Tokenizer."""

import numpy as np
import pytest
from onnx import helper

import kilter
from oracle import check, graph_model, native, refused

TOKENIZER = {"domain": "com.microsoft", "opset": 1, "pad_value": "#", "mark": 0, "mincharnum": 1}


def texts(*items):
    return np.array(items, dtype=object)


def test_string_concat_broadcasts():
    check("StringConcat", [texts(["a"], ["é"]), texts("", "x", "yz")])


def test_strings_cannot_double_without_end():
    nodes = [helper.make_node("StringConcat", [f"s{at}"] * 2, [f"s{at + 1}"]) for at in range(2)]
    feed = {"s0": texts("x" * (65 << 20))}
    with pytest.raises(kilter.Error, match="over the limit of 256 MiB"):
        native(graph_model(nodes, feed, ["s2"]), feed)


@pytest.mark.parametrize("delimiter", ["", " ", ",,"])
@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 1}])
def test_string_split(delimiter, limit):
    rows = texts([" a  b c ", ""], ["x,,,y,,", "  "])
    check("StringSplit", [rows], outputs=2, delimiter=delimiter, **limit)


def test_string_split_takes_any_ascii_white_space():
    check("StringSplit", [texts("a\tb\r\n c")], [texts(["a", "b", "c"]), np.int64([3])], outputs=2)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "UPPER"}, ["ÉTÉ", "", "STRAßE", "ДОМ"]),
        ({"case_change_action": "LOWER", "stopwords": ["дОм"]}, ["été", "", "straße"]),
        ({"stopwords": ["été", "Дом"], "is_case_sensitive": 1}, ["Été", "", "Straße"]),
        ({"stopwords": ["été", "дом", "", "straße"], "locale": "de_DE"}, [""]),
    ],
)
def test_string_normalizer_needs_no_locale(attributes, expected):
    check("StringNormalizer", [texts(["Été", "", "Straße", "Дом"])], [texts(expected)], **attributes)


def test_regex_full_match():
    check("RegexFullMatch", [texts(["ab", "abc"], ["", "éb"])], pattern=r"\pL?b|")


@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zé]+|[a-z]+!"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": r"\w+", "mincharnum": 3},
        {"tokenexp": "."},
        {"tokenexp": "zzz"},
        {"separators": [""]},
        {"separators": [" ", "[,!]"]},
        {"separators": ["e", " +"], "mincharnum": 2},
    ],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(rule, mark):
    rows = texts(["a  café, then\nhome!", ""], ["é", "one two"])
    check("Tokenizer", [rows], **TOKENIZER | rule | {"mark": mark})


def test_tokenizer_moves_past_empty_matches():
    check("Tokenizer", [texts("éaab")], [texts(["aa"])], tokenexp="a*", **TOKENIZER)


POOL = [0, 1, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1, 1, 1]
NGRAMS = {"ngram_counts": [0, 3, 9], "ngram_indexes": list(range(8)), "mode": "TF", "max_skip_count": 0}
NGRAMS |= {"min_gram_length": 1, "max_gram_length": 3}
WORDS = np.random.default_rng(0).integers(0, 4, (3, 30))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skip"), [(1, 1, 2), (1, 3, 0), (1, 2, 2), (3, 3, 40)])
def test_tfidf_vectorizer(mode, shortest, longest, skip):
    options = NGRAMS | {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest}
    options |= {"max_skip_count": skip, "weights": np.linspace(0.5, 2, 8).tolist()}
    check("TfIdfVectorizer", [WORDS[0].astype(np.int32)], pool_int64s=POOL, **options)
    check("TfIdfVectorizer", [WORDS.astype(str).astype(object)], pool_strings=list(map(str, POOL)), **options)


def test_tfidf_weights_go_by_pool_order_as_the_standard_says():
    options = NGRAMS | {
        "mode": "TFIDF",
        "ngram_counts": [0],
        "ngram_indexes": [2, 0],
        "weights": [10.0, 100.0],
    }
    options |= {"pool_int64s": [3, 4], "max_skip_count": 2**63 - 1}
    check("TfIdfVectorizer", [np.int64([3, 3, 4])], [np.float32([100, 0, 20])], **options)
    check("TfIdfVectorizer", [np.int64([[], []])], [np.zeros((2, 3), np.float32)], **options)


@pytest.mark.parametrize(
    ("op", "data", "attributes", "message"),
    [
        ("RegexFullMatch", texts("a"), {"pattern": "(a"}, "pattern '\\(a' is not valid"),
        ("StringNormalizer", texts(["a"], ["b"]), {}, "one row of strings"),
        ("StringNormalizer", texts("I"), {"locale": "tr_TR"}, "case rules of its own"),
        ("StringNormalizer", texts("a"), {"stopwords": [b"\xff"]}, "not valid UTF-8"),
        ("Tokenizer", texts("é"), TOKENIZER | {"tokenexp": r"\C"}, "not valid UTF-8"),
        ("TfIdfVectorizer", WORDS, NGRAMS | {"pool_int64s": POOL[:-1]}, "3-grams from 9 to 14"),
        ("TfIdfVectorizer", WORDS, NGRAMS | {"pool_int64s": POOL[:-3]}, "for 7 n-grams"),
        ("TfIdfVectorizer", WORDS, NGRAMS | {"pool_int64s": POOL, "ngram_indexes": [-1] * 8}, "negative"),
        ("TfIdfVectorizer", texts("a"), NGRAMS | {"pool_int64s": POOL}, "keys of int64"),
    ],
)
def test_refusals(op, data, attributes, message):
    refused(op, [data], message, **attributes)
