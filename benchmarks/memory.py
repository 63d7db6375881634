"""The peak memory of `kilter check` on many rows."""

from __future__ import annotations

import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd

from measure import FOLDER, KILTER, prepare, print_table

# A small parent, because a child's peak starts from that of the process that made it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
