"""The time from a file to a session that is ready to run."""

from __future__ import annotations

import statistics
import time

import onnxruntime

import graphs
import kilter
from lightgbm_speed import trained_cases
from measure import Case, print_table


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


def loading() -> None:
    load_times(trained_cases())
    chain_load_times()
