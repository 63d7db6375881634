"""LightGBM forests against LightGBM, ONNX Runtime and the forest compilers."""

from __future__ import annotations

import functools

import forests
import peers
from measure import FOLDER, ROOT, Case, Score, bench, checked_bench, microseconds_a_row, prepare, print_table

SHARED = ROOT.parent / "shared" / "data" / "lightgbm"
GOAL = 8.0


@functools.cache
def trained_cases() -> list[Case]:
    trained = [forests.train(recipe, FOLDER) for recipe in forests.RECIPES]
    return [prepare(model, rows, kind) for model, rows in trained for kind in ("float64", "float32")]


@functools.cache
def public_cases() -> list[Case]:
    return [prepare(model, None, "float64") for model in sorted(SHARED.glob("*.txt"))]


def against_runtimes(title: str, cases: list[Case]) -> float:
    """Prints the table, and gives the lowest speed-up on one thread."""
    rows, ratios = [], []
    for case in cases:
        result = checked_bench(
            case.rows, [str(case.model), f"{case.converted}@ort", str(case.converted)], "1,2"
        )
        for batch, threads in ((1, 1), (1024, 1), (1024, 2)):
            source, ort, native = microseconds_a_row(result, batch, threads)
            ratio = min(source, ort) / native
            ratios += [ratio] if threads == 1 else []
            times = [f"{source:.1f}", f"{ort:.1f}", f"{native:.2f}", f"**{ratio:.1f}x**"]
            rows.append([case.model.stem, case.input_type, f"{batch:,}", str(threads), *times])
    header = ["Model", "Input", "Batch", "Threads", "LightGBM", "ONNX Runtime", "Native", "Over the faster"]
    print_table(f"{title}, microseconds a row", header, rows)
    return min(ratios)


def runtimes() -> list[Score]:
    lowest = against_runtimes("Trained forests", trained_cases())
    if public_cases():
        against_runtimes("Public models", public_cases())
    return [Score("LightGBM forests", lowest, GOAL)]


def compilers() -> None:
    cases = [case for case in trained_cases() + public_cases() if case.input_type == "float64"]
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
                case.rows, [str(case.model), f"{case.model}@lightgbm,lib={library}", str(case.converted)], "1"
            )
            for batch in (1, 1024):
                _, theirs, native = microseconds_a_row(result, batch, 1)
                times = [f"{theirs:.2f}", f"{native:.2f}", f"**{theirs / native:.1f}x**"]
                rows.append(
                    [case.model.stem, peer, f"{batch:,}", *times, result["comparisons"][0]["verdict"]]
                )
    header = ["Model", "Compiler", "Batch", "Compiled", "Native", "Speed-up", "Compiler's check"]
    print_table("Forest compilers, float64, one thread, microseconds a row", header, rows)
