"""How long `kilter check` takes to prove the conversions of the large forest."""

from __future__ import annotations

import json
import resource
import subprocess
import time

from lightgbm_speed import trained_cases
from measure import FOLDER, KILTER, Command, print_table


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def proof_times() -> None:
    """The times are the whole command's: loading, the proof, and the built rows."""
    out, rows = FOLDER / "result.json", []
    for case in trained_cases():
        if case.model.stem != "large":
            continue
        command: Command = [KILTER, "check", case.model, case.converted, "--out", out]
        wall, cpu = time.perf_counter(), cpu_seconds()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        proof = json.loads(out.read_text())["comparisons"][0]["proof"]
        rows.append([case.input_type, proof["outcome"], str(proof["bound"]), f"{wall:.1f}", f"{cpu:.1f}"])
    print_table("Checking and proving 770 trees, seconds", ["Input", "Outcome", "Bound", "Wall", "CPU"], rows)
