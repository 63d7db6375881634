"""Compiles a LightGBM model with lleaves or TL2cgen into a library that `kilter bench` can load.

The compilers live in a virtual environment of their own, where this file runs again as a script.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PEERS = ("lleaves", "TL2cgen")
MOST_INLINED_BYTES = 10_000_000
TIME_LIMIT_S = 600
ROOT = Path(__file__).resolve().parent.parent
COMPILER = ROOT / ".toolchain" / "bin" / "x86_64-conda-linux-gnu-gcc"
SHIM = ROOT / "build" / "release" / "benchmarks" / "libpeer_shim.a"


def install(folder: Path) -> Path | None:
    """The interpreter that has the compilers, or None if they do not install here."""
    python = folder / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "peers"], check=True)
    pip = [str(python), "-m", "pip", "install", "--quiet", "-r", str(Path(__file__).with_name("peers.txt"))]
    return python if subprocess.run(pip, check=False).returncode == 0 else None


def build(python: Path, peer: str, model: Path, folder: Path) -> Path | None:
    """The library, kept for later runs, or None if the peer cannot compile this model in time."""
    library = folder / f"{model.stem}-{peer}.so"
    if not library.exists() or library.stat().st_mtime < model.stat().st_mtime:
        print(f"Compiling {model.name} with {peer} (kept for later runs)", file=sys.stderr)
        try:
            subprocess.run([python, __file__, peer, model, library], check=True, timeout=TIME_LIMIT_S)
        except subprocess.SubprocessError:
            return None
    return library


def lleaves_objects(model: Path, folder: Path) -> list[Path]:
    # With inlining, the default, the large forest was still compiling after 20 minutes.
    inline = model.stat().st_size < MOST_INLINED_BYTES
    importlib.import_module("lleaves").Model(str(model)).compile(
        cache=str(folder / "forest.o"), finline=inline
    )
    return [folder / "forest.o"]


def tl2cgen_objects(model: Path, folder: Path) -> list[Path]:
    forest = importlib.import_module("treelite").frontend.load_lightgbm_model(str(model))
    options = {"parallel_comp": max(forest.num_tree // 10, 1), "quantize": 1}
    importlib.import_module("tl2cgen").generate_c_code(forest, dirpath=folder, params=options)

    def compile_one(source: Path) -> Path:
        # The level that TL2cgen's own build uses.
        subprocess.run([COMPILER, "-O3", "-std=c99", "-fPIC", "-c", source.name], cwd=folder, check=True)
        return source.with_suffix(".o")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sorted(folder.glob("*.c"))))


def main(peer: str, model: Path, library: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        objects = (lleaves_objects if peer == "lleaves" else tl2cgen_objects)(model, Path(folder))
        shim = ["-Wl,--whole-archive", str(SHIM), "-Wl,--no-whole-archive"]
        flags = ["-shared", "-Wl,-Bsymbolic", "-Wl,-z,noexecstack"]
        subprocess.run([COMPILER, *flags, *objects, *shim, "-lstdc++", "-lm", "-o", library], check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
