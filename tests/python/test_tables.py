"""Every form of a table must score as LightGBM scores the DataFrame."""

import decimal
import io

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


class Scorer:
    def __init__(self, kilter, folder, booster):
        self.kilter, self.folder, self.booster = kilter, folder, booster
        booster.save_model(folder / "model.txt")
        self.model = folder / "model.onnx"
        kilter("convert", folder / "model.txt", "-o", self.model, "--no-verify")

    def run(self, data, *args, output="out.npz", expect=0):
        path = self.folder / "rows.data"  # the content decides the format
        path.write_bytes(data)
        arguments = ("run", self.model, "--input", path, "--output", self.folder / output, *args)
        done = self.kilter(*arguments, expect=expect)
        return done.stdout + done.stderr

    def assert_scores(self, data, rows, *args):
        said = self.run(data, *args)
        found = np.load(self.folder / "out.npz")["probabilities"][:, 1]
        np.testing.assert_allclose(found, self.booster.predict(rows), rtol=0, atol=1e-6)
        return said


def train(rows, target):
    settings = {"objective": "binary", "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(rows, target), 20)


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def parquet(table, **options):
    return saved(lambda file: pq.write_table(table, file, **options))


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "loan amount": random.uniform(0, 3000, 600).round(2),
            "größe": np.where(random.random(600) < 0.15, np.nan, random.normal(size=600)),
            "region": pd.Categorical(random.choice(["EU", "NA", "Zürich, CH", None], 600)),
            "term": pd.Categorical(random.choice([12, 36, 60], 600)),
            "owner": random.random(600) < 0.5,
        }
    )


@pytest.fixture(scope="module")
def named(kilter, frame, tmp_path_factory):
    signal = frame["loan amount"] / 1500 + frame["größe"].fillna(1) + frame["owner"]
    signal += 2 * (frame["region"] == "NA") - (frame["term"] == 36)
    return Scorer(kilter, tmp_path_factory.mktemp("named"), train(frame, signal > signal.median()))


@pytest.fixture(scope="module")
def matrix():
    return np.random.default_rng(1).normal(0, 5, (300, 3))


@pytest.fixture(scope="module")
def unnamed(kilter, matrix, tmp_path_factory):
    return Scorer(kilter, tmp_path_factory.mktemp("unnamed"), train(matrix, matrix.sum(axis=1) > 0))


def csv(rows, **options):
    return rows.to_csv(**{"index": False, **options})


TABLES = {
    "plain": lambda f: csv(f).encode(),
    "bom-crlf": lambda f: csv(f, lineterminator="\r\n").encode("utf-8-sig"),
    "utf16-tabs": lambda f: csv(f, sep="\t").encode("utf-16"),
    "german": lambda f: csv(f, sep=";", decimal=",").encode("cp1252"),
    "title-blanks": lambda f: ("Loans,,,,\n\n" + csv(f).replace("\n", "\n\n,,,,\n", 3)).encode(),
    "names": lambda f: csv(f.rename(columns=lambda name: f" {name.upper()} ")).encode(),
    "order-extras": lambda f: csv(f[f.columns[::-1]].assign(note='a,\n"b"'), index=True).encode(),
    "missing-words": lambda f: csv(f, na_rep="#N/A").encode(),
    "parquet": lambda f: f.to_parquet(row_group_size=77),
    "parquet-plain": lambda f: f.astype({"region": object, "term": float, "owner": "Int8"}).to_parquet(),
    "parquet-codes": lambda f: f.assign(
        region=f["region"].cat.set_categories(["unused", "Zürich, CH", "NA", "EU"])
    ).to_parquet(),
    "parquet-order": lambda f: f.assign(s=[{"a": 1, "b": [2]}] * len(f)).iloc[:, ::-1].to_parquet(),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_scores_as_its_frame(named, frame, form):
    named.assert_scores(TABLES[form](frame), frame)


def test_parquet_decimals_halves_and_nulls(named, frame):
    rows = frame.assign(größe=frame["größe"].astype(np.float16))
    table = pa.Table.from_pandas(rows)
    amounts = pa.array([decimal.Decimal(f"{amount:.2f}") for amount in rows["loan amount"]])
    table = table.set_column(0, "loan amount", amounts).set_column(4, "owner", pa.nulls(len(rows)))
    named.assert_scores(parquet(table), rows.assign(owner=np.nan))


def test_an_unseen_category_is_missing_and_reported(named, frame):
    rows = frame.assign(region=frame["region"].cat.rename_categories({"NA": "Mars"}))
    assert "unseen category, such as 'Mars'" in named.assert_scores(rows.to_parquet(), rows)


def test_an_ambiguous_number_needs_the_flag(unnamed):
    data = b"x;y;z\n1.234;-2;3\n"
    assert "row 2, column 'x'" in unnamed.run(data, expect=2)
    unnamed.assert_scores(data, [[1.234, -2, 3]], "--decimal", "point")
    unnamed.assert_scores(data, [[1234, -2, 3]], "--decimal", "comma")


BAD_TABLES = {
    "no column for the feature 'term'": lambda f: f.drop(columns="term").to_parquet(),
    "row 2, column 'owner': expected a number": lambda f: csv(f.assign(owner="maybe")).encode(),
    "row 1, column 'owner': expected a number": lambda f: f.assign(owner="maybe").to_parquet(),
    "found timestamp": lambda f: f.assign(owner=pd.Timestamp(0)).to_parquet(),
    "found list": lambda f: f.assign(owner=[[1]] * len(f)).to_parquet(),
    "found only numbers": lambda f: f.assign(region=f["region"].cat.codes).to_parquet(),
    "cut short": lambda f: f.to_parquet()[:-100],
    "gzip": lambda f: saved(f.to_csv, compression="gzip"),
    "empty": lambda f: b"",
    "Python objects": lambda f: saved(np.save, f.to_numpy()),
    "the array has [2, 3]": lambda f: saved(np.save, np.zeros((2, 3))),
    "no array is named for the input 'input'": lambda f: saved(np.savez, a=[1], b=[2]),
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_file_is_named_and_costs_no_output(named, frame, message):
    (named.folder / "kept.csv").write_text("earlier scores")
    said = named.run(BAD_TABLES[message](frame), output="kept.csv", expect=2)
    assert "rows.data" in said
    assert message in said
    assert (named.folder / "kept.csv").read_text() == "earlier scores"
    assert not list(named.folder.glob(".*"))


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", ">i2", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type_and_order(unnamed, matrix, dtype, order):
    rows = matrix.astype(dtype, order=order)
    for save in (np.save, np.savez_compressed):
        unnamed.assert_scores(saved(save, rows), rows.astype(float))


def test_npz_arrays_match_by_name_and_are_checked(unnamed, matrix):
    data = bytearray(saved(np.savez, target=[0], input=matrix))
    unnamed.assert_scores(data, matrix)
    data[2000] ^= 1
    assert "damaged" in unnamed.run(data, expect=2)


def test_unnamed_features_match_by_position(unnamed, matrix):
    rows = pd.DataFrame(matrix, index=np.arange(len(matrix)) ** 2)
    for data in (rows.to_csv().encode(), saved(np.savetxt, matrix), rows.rename(columns=str).to_parquet()):
        assert "by position" in unnamed.assert_scores(data, matrix)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_tables_are_written_in_order_without_loss(unnamed, matrix, name):
    rows = np.tile(matrix, (400, 1))
    data = csv(pd.DataFrame(rows)).encode()
    unnamed.assert_scores(data, rows)
    unnamed.run(data, output=name)
    path = unnamed.folder / name
    table = pd.read_csv(path, float_precision="round_trip") if name == "out.csv" else pd.read_parquet(path)
    arrays = np.load(unnamed.folder / "out.npz")
    assert table.columns.tolist() == ["label", "probabilities_0", "probabilities_1"]
    assert table["label"].tolist() == arrays["label"].tolist()
    np.testing.assert_array_equal(
        table.iloc[:, 1:].astype(arrays["probabilities"].dtype), arrays["probabilities"]
    )
