"""`make bench`: the native engine against its peers on forests. Prints Markdown tables."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd

import forests
import graphs
import kilter
import peers

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "build" / "bench"
SHARED = ROOT.parent / "shared" / "data" / "lightgbm"
KILTER = Path(sys.executable).with_name("kilter")
GOAL = 8.0

# A small parent, because a child's peak starts from that of the process that made it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

Command = list[str | Path]
Result = dict[str, Any]


@dataclass(frozen=True)
class Case:
    model: Path
    rows: Path | None  # without a file, `kilter bench` draws rows from the model's thresholds
    input_type: str

    @property
    def converted(self) -> Path:
        return FOLDER / f"{self.model.stem}-{self.input_type}.onnx"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |", flush=True)


def prepare(model: Path, rows: Path | None, input_type: str) -> Case:
    if rows and input_type == "float32":
        # Every target must see the same values, or the check would blame the narrowing.
        narrow = rows.with_name(f"{rows.stem}-float32.parquet")
        pd.read_parquet(rows).astype(np.float32).to_parquet(narrow, index=False)
        rows = narrow
    case = Case(model, rows, input_type)
    command: Command = [
        KILTER,
        "convert",
        model,
        "-o",
        case.converted,
        "--input-type",
        input_type,
        "--no-verify",
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return case


def bench(case: Case, targets: list[str], threads: str) -> Result:
    """Targets that fail the check are still timed, so only an error stops the run."""
    out = FOLDER / "result.json"
    command: Command = [KILTER, "bench", *targets, "--batch", "1,1024", "--threads", threads, "--out", out]
    if case.rows:
        command += ["--input", case.rows]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    result: Result = json.loads(out.read_text())
    return result


def microseconds_a_row(result: Result, batch: int, threads: int) -> list[float]:
    """The median for each target, in their order."""
    setting = (batch, threads)
    medians = {x["backend"]: x["p50_ms"] for x in result["latency"] if (x["batch"], x["threads"]) == setting}
    return [medians[target["id"]] * 1e3 / batch for target in result["targets"]]


def against_runtimes(title: str, cases: list[Case]) -> float:
    """Prints the table, and gives the lowest speed-up on one thread."""
    rows, ratios = [], []
    for case in cases:
        result = bench(case, [str(case.model), f"{case.converted}@ort", str(case.converted)], "1,2")
        if result["verdict"] != "pass":
            sys.exit(f"{case.converted.name} failed its check: {result['comparisons']}")
        for batch, threads in ((1, 1), (1024, 1), (1024, 2)):
            source, ort, native = microseconds_a_row(result, batch, threads)
            ratio = min(source, ort) / native
            ratios += [ratio] if threads == 1 else []
            times = [f"{source:.1f}", f"{ort:.1f}", f"{native:.2f}", f"**{ratio:.1f}x**"]
            rows.append([case.model.stem, case.input_type, f"{batch:,}", str(threads), *times])
    header = ["Model", "Input", "Batch", "Threads", "LightGBM", "ONNX Runtime", "Native", "Over the faster"]
    print_table(f"{title}, microseconds a row", header, rows)
    return min(ratios)


def against_compilers(cases: list[Case]) -> None:
    python = peers.install(FOLDER)
    if python is None:
        print("\nlleaves and TL2cgen do not install here.")
        return
    rows = []
    for case in cases:
        for peer in peers.PEERS:
            library = peers.build(python, peer, case.model, FOLDER)
            if library is None:
                rows.append([case.model.stem, peer, "did not compile", "", "", "", ""])
                continue
            result = bench(
                case, [str(case.model), f"{case.model}@lightgbm,lib={library}", str(case.converted)], "1"
            )
            for batch in (1, 1024):
                _, theirs, native = microseconds_a_row(result, batch, 1)
                times = [f"{theirs:.2f}", f"{native:.2f}", f"**{theirs / native:.1f}x**"]
                rows.append(
                    [case.model.stem, peer, f"{batch:,}", *times, result["comparisons"][0]["verdict"]]
                )
    header = ["Model", "Compiler", "Batch", "Compiled", "Native", "Speed-up", "Compiler's check"]
    print_table("Forest compilers, float64, one thread, microseconds a row", header, rows)


def load_times(cases: list[Case]) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    rows = []
    for case in cases:
        seconds: tuple[list[float], list[float]] = ([], [])
        for _ in range(5):
            start = time.perf_counter()
            session = onnxruntime.InferenceSession(case.converted, options)
            middle = time.perf_counter()
            native_session = kilter.InferenceSession(case.converted, threads=1)
            seconds[1].append(time.perf_counter() - middle)
            seconds[0].append(middle - start)
            del session, native_session
        ort, native = (statistics.median(times) * 1e3 for times in seconds)
        rows.append(
            [case.model.stem, case.input_type, f"{ort:.0f}", f"{native:.0f}", f"**{ort / native:.1f}x**"]
        )
    print_table("Loading, milliseconds", ["Model", "Input", "ONNX Runtime", "Native", "Speed-up"], rows)


def chain_load_times() -> None:
    short, long = (graphs.seconds_to_first_answer(length) * 1e3 for length in (10_000, 100_000))
    row = [f"{short:.0f}", f"{long:.0f}", f"{long / short:.1f}"]
    print_table("Loading a chain, milliseconds", ["10,000 nodes", "100,000 nodes", "Ratio"], [row])


def check_memory() -> None:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((1_000_000, 8))).add_prefix("f")
    model = FOLDER / "tiny.txt"
    data = lightgbm.Dataset(frame[:5000], frame["f0"][:5000] > frame["f1"][:5000])
    lightgbm.train({"objective": "binary", "verbose": -1}, data, 10).save_model(model)
    case = prepare(model, FOLDER / "many.parquet", "float64")
    rows = []
    for millions in (1, 10):
        pd.concat([frame] * millions).to_parquet(case.rows, index=False, row_group_size=10**7)
        command = [KILTER, "check", model, f"{case.converted}@ort", case.converted, "--input", case.rows]
        peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *map(str, command)])
        rows.append([f"{millions * len(frame):,}", f"{int(peak) / 1024:.0f}"])
    (FOLDER / "many.parquet").unlink()
    print_table("Checking Parquet rows in one row group", ["Rows", "Peak MiB of the largest process"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--no-compilers", action="store_true", help="skip lleaves and TL2cgen, which compile for long"
    )
    arguments = parser.parse_args()
    trained = [forests.train(recipe, FOLDER) for recipe in forests.RECIPES]
    cases = [prepare(model, rows, kind) for model, rows in trained for kind in ("float64", "float32")]
    public = [prepare(model, None, "float64") for model in sorted(SHARED.glob("*.txt"))]

    print(", ".join(f"{each.__name__} {each.__version__}" for each in (kilter, lightgbm, onnxruntime)))
    lowest = against_runtimes("Trained forests", cases)
    if public:
        against_runtimes("Public models", public)
    load_times(cases)
    chain_load_times()
    check_memory()
    if not arguments.no_compilers:
        against_compilers([case for case in cases + public if case.input_type == "float64"])
    print(f"\nLowest speed-up on the trained forests, on one thread: {lowest:.1f}x (the goal is {GOAL:.0f}x)")
    sys.exit(0 if lowest >= GOAL else 1)


if __name__ == "__main__":
    main()
