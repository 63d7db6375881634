"""Bad input gets exit 2 and a message that names the cause, and costs no file."""

import json
import re
import resource
import subprocess

import pytest

from credit_model import NAMES, Desk, save_unary


@pytest.fixture
def desk(kilter, tmp_path):
    return Desk(kilter, tmp_path)


@pytest.mark.parametrize("command", ["", "convert", "check", "bench", "run", "inspect", "runtimes"])
def test_help_has_an_example_and_fits_80_columns(kilter, command):
    text = kilter(*command.split(), "--help").stdout
    assert re.search(rf"Examples?:\n  kilter {command}", text)
    assert max(map(len, text.splitlines())) <= 80


def test_version(kilter):
    assert re.fullmatch(r"kilter \d+\.\d+\.\d+\n", kilter("--version").stdout)


def test_usage_errors_name_their_cause(desk):
    before = desk.names()
    for words, cause in [
        ("", "name a command"),
        ("compare a b", "compare"),
        ("convert model.txt", "--output"),
        ("convert model.txt -o new.onnx --round nearest", "--input-type float32"),
        ("convert model.txt -o new.onnx --input-type float16", "float32|float64"),
        ("convert model.onnx -o new.onnx", "model.onnx"),
        ("check", "candidate"),
        ("check model.txt model.onnx --atol -1", "--atol"),
        ("check model.txt model.onnx --rtol nan", "--rtol"),
        ("check model.txt model.onnx --level 4", "--level"),
        ("check model.txt model.onnx --device cuda", "cuda"),
        ("check model.txt model.onnx --input absent.csv", "absent.csv"),
        ("check model.txt model.onnx --out result.txt", ".json"),
        ("check model.txt model.onnx@nonesuch", "nonesuch"),
        ("check model.txt model.txt@ort", "kilter convert model.txt"),
        ("check model.txt model.onnx rows.parquet", "--input"),
        ("bench", "target"),
        ("bench model.onnx --batch 0", "--batch"),
        ("bench model.onnx --n 0", "--n"),
        ("bench --model model.txt", "--onnx"),
        ("run model.onnx --output scores.xlsx", "scores.xlsx"),
        ("run model.onnx@native --exec ort", "--exec"),
    ]:
        assert cause in desk(words, expect=2).stderr, words
    assert "empty" in desk("check model.txt model.onnx --input", "", expect=2).stderr
    assert desk.names() == before


def test_an_output_is_never_an_input(desk):
    (desk / "names.json").write_text(json.dumps(NAMES))
    (desk / "link.parquet").symlink_to("rows.parquet")
    (desk / "model.json").write_bytes((desk / "model.onnx").read_bytes())
    before = {name: (desk / name).read_bytes() for name in desk.names()}
    for words in [
        "convert model.txt -o ./model.txt",
        "run model.onnx --input rows.parquet --output link.parquet",
        "check model.txt model.onnx --feature-names names.json --out names.json",
        "check model.txt model.json@nonesuch --out model.json",
    ]:
        assert "is the input" in desk(words, expect=2).stderr
    assert {name: (desk / name).read_bytes() for name in desk.names()} == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: re.sub(r"left_child=\d+", "left_child=99", text, count=1),
        lambda text: re.sub(r"left_child=\d+", "left_child=0", text, count=1),
        lambda text: "",
    ],
    ids=["cut", "child out of range", "cycle", "empty"],
)
def test_a_damaged_model_never_reaches_its_library(desk, damage):
    (desk / "bad.txt").write_text(damage((desk / "model.txt").read_text()))
    before = (desk / "model.onnx").read_bytes()
    for words in ["convert bad.txt -o model.onnx", "check bad.txt model.onnx", "run bad.txt"]:
        result = desk.result(words, expect=2)
        assert result["verdict"] == "error"
        assert "bad.txt" in result["stderr"]
        assert "crash" not in result["stderr"]
    assert (desk / "model.onnx").read_bytes() == before


def test_one_bad_target_leaves_the_rest_reported(desk):
    (desk / "cut.onnx").write_bytes((desk / "model.onnx").read_bytes()[:500])
    result = desk.result("check model.txt cut.onnx cut.onnx@ort model.onnx@ort,lib=absent.so model.onnx", 2)
    assert [c["verdict"] for c in result["comparisons"]] == ["error", "error", "error", "pass"]
    assert "cut.onnx" in result["targets"][1]["error"]
    assert "absent.so" in result["stderr"]
    assert "PASS  model.onnx@native" in result["stdout"]


def test_models_that_take_different_input_are_refused(desk):
    save_unary(desk / "three.onnx", "Identity")
    assert (
        "takes 4 features, but three.onnx@ort takes 3"
        in desk("check model.txt three.onnx@ort", expect=2).stderr
    )
    (desk / "renamed.txt").write_text((desk / "model.txt").read_text().replace("income", "salary"))
    assert "'salary'" in desk("check renamed.txt model.onnx", expect=2).stderr
    for names, cause in [(NAMES[:3], "3 names"), (NAMES[::-1], "another order")]:
        (desk / "names.json").write_text(json.dumps(names))
        assert cause in desk("run model.onnx --feature-names names.json", expect=2).stderr
    (desk / "names.json").write_text(json.dumps(NAMES))
    desk("check renamed.txt model.onnx --feature-names names.json")


def test_a_bad_cell_late_in_a_table_keeps_the_old_scores(desk):
    (desk / "rows.csv").write_text(",".join(NAMES) + "\n" + "1,2,3,4\n" * 20000 + "1,oops,3,4\n")
    (desk / "scores.csv").write_text("old")
    before = desk.names()
    for words in ["run model.onnx --output scores.csv", "check model.txt model.onnx"]:
        done = desk(words, "--input", "rows.csv", expect=2)
        assert "'oops'" in done.stderr
        assert "PASS" not in done.stdout
    assert (desk.names(), (desk / "scores.csv").read_text()) == (before, "old")


@pytest.mark.parametrize(
    ("words", "name"), [("convert model.txt -o", "old.onnx"), ("runtimes --out", "old.json")]
)
def test_a_full_disk_keeps_the_old_file(desk, words, name):
    (desk / name).write_text("old")
    before = desk.names()
    done = subprocess.run(
        [desk.kilter.path, *words.split(), name],
        cwd=desk.folder,
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
    )
    assert done.returncode == 2
    assert f"cannot write {name}" in done.stderr
    assert (desk.names(), (desk / name).read_text()) == (before, "old")


def test_control_characters_in_a_name_stay_text(desk):
    name = "\x1b[2Jmodel.onnx"
    assert "\x1b" not in desk("run", name, expect=2).stderr
    (desk / "model.onnx").rename(desk / name)
    assert "\x1b" not in desk("check model.txt", name, "--out", "result.json").stdout
    assert json.loads((desk / "result.json").read_text())["targets"][1]["id"] == name + "@native"
