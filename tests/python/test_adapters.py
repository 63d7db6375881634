"""One suite for every runtime of networks. Expected values are NumPy's."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import pytest

import tflite_models
from test_workers import is_running, said, subprocess_ids, wait_for

WHEELS = {
    "ort": ("onnxruntime", "onnxruntime/capi/libonnxruntime.so*"),
    "litert": ("ai-edge-litert", "ai_edge_litert/libLiteRt.so"),
    "tract": ("tract", "tract/tract.*so"),
    "openvino": ("openvino", "openvino/libs/libopenvino_c.so*"),
}
LIBRARIES = ["m.onnx@ort", "m.tflite@litert", "m.onnx@tract", "m.onnx@openvino"]
TARGETS = ["m.onnx@native", *LIBRARIES, "m.tflite@openvino"]
every_target = pytest.mark.parametrize("target", TARGETS)
every_library = pytest.mark.parametrize("target", LIBRARIES)

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(5, 3)).astype(np.float32)
ROWS = RANDOM.normal(size=(7, 3)).astype(np.float32)


def runtime_of(target):
    return target.partition("@")[2]


def library_of(runtime):
    return next(Path(np.__file__).parents[1].glob(WHEELS[runtime][1]))


def save_onnx(path, text, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 14, "own": 1]> {text}')
    for name, array in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)


def save_dense(folder, batch=None):
    rows = batch or "N"
    text = f"g (float[{rows}, 3] x) => (float[{rows}, 5] y) {{ [product] y = MatMul(x, w) }}"
    save_onnx(folder / "m.onnx", text, w=WEIGHTS.T)
    tflite_models.dense(folder / "m.tflite", WEIGHTS, batch=batch)


@pytest.fixture
def call(kilter, tmp_path):
    return lambda *arguments, **options: kilter(*arguments, cwd=tmp_path, **options)


@pytest.fixture
def run(call, tmp_path):
    def outputs(target, **feed):
        np.savez(tmp_path / "in.npz", **feed)
        assert call("run", target, "--input", "in.npz", "--output", "out.npz").stderr == ""
        return dict(np.load(tmp_path / "out.npz"))

    return outputs


@pytest.fixture
def result(call, tmp_path):
    def written(*arguments, **options):
        call(*arguments, "--out", "r.json", **options)
        return json.loads((tmp_path / "r.json").read_text())

    return written


def build_library(path, source):
    compiler = next(Path(sys.executable).parent.glob("*-linux-gnu-gcc"), None) or shutil.which("cc")
    command = [compiler, "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


def test_runtimes_lists_each_wheel(result):
    listed = {entry["name"]: entry for entry in result("runtimes")["runtimes"]}
    for runtime, (package, _) in WHEELS.items():
        assert listed[runtime]["version"] == metadata.version(package)
        assert Path(listed[runtime]["path"]).samefile(library_of(runtime))


@every_target
def test_each_type_goes_in_and_out(run, tmp_path, target):
    types = {"float": "float32", "int64": "int64", "int32": "int32", "int8": "int8", "uint8": "uint8"}
    types |= {"int16": "int16", "bool": "bool"}
    inputs = ", ".join(f"{name}[2, 3] in_{name}" for name in types)
    outputs = ", ".join(f"{name}[3, 2] out_{name}" for name in types)
    nodes = " ".join(f"out_{name} = Transpose(in_{name})" for name in types)
    save_onnx(tmp_path / "m.onnx", f"g ({inputs}) => ({outputs}) {{ {nodes} }}")
    g = tflite_models.Graph()
    for name, dtype in types.items():
        g.output(f"out_{name}", g.transpose(g.input(f"in_{name}", [2, 3], dtype), [1, 0]))
    g.save(tmp_path / "m.tflite")

    values = np.array([[0, -1, 2], [100, 0, -128]])
    found = run(target, **{f"in_{name}": values.astype(dtype) for name, dtype in types.items()})
    for name, dtype in types.items():
        np.testing.assert_array_equal(found[f"out_{name}"], values.astype(dtype).T, strict=True)


@every_target
def test_inputs_and_outputs_keep_their_names(run, tmp_path, target):
    ports = "(float[N, 3] b, float[N, 3] idle, float[N, 3] a) => (float[N, 3] z, float[N, 3] y)"
    save_onnx(tmp_path / "m.onnx", f"g {ports} {{ [first] y = Sub(a, b) [second] z = Mul(y, a) }}")
    g = tflite_models.Graph()
    b, _, a = (g.input(name, [None, 3]) for name in ("b", "idle", "a"))
    y = g.op("SUB", [a, b], options="SubOptions")
    g.output("z", g.mul(y, a))
    g.output("y", y)
    g.stored_order = ["y", "z"]
    g.save(tmp_path / "m.tflite")

    found = run(target, a=ROWS, b=ROWS[::-1], idle=ROWS + 9)
    assert list(found) == ["z", "y"]
    np.testing.assert_array_equal(found["y"], ROWS - ROWS[::-1])
    np.testing.assert_array_equal(found["z"], (ROWS - ROWS[::-1]) * ROWS)


@every_library
def test_an_output_may_be_an_input_a_constant_or_a_shape(run, tmp_path, target):
    outputs = "float[N, 3] same, float[5, 3] fixed, int64[2] sizes"
    nodes = "same = Identity(x) fixed = Identity(w) sizes = Shape(x)"
    save_onnx(tmp_path / "m.onnx", f"g (float[N, 3] x) => ({outputs}) {{ {nodes} }}", w=WEIGHTS)
    g = tflite_models.Graph()
    x = g.input("x", [None, 3])
    g.output("same", x)
    g.output("fixed", g.constant(WEIGHTS))
    g.output("sizes", g.op("SHAPE", [x], [2], np.int64, options="ShapeOptions", outType=4))
    g.save(tmp_path / "m.tflite")

    found = run(target, x=ROWS)
    np.testing.assert_array_equal(found["same"], ROWS)
    np.testing.assert_array_equal(found["fixed"], WEIGHTS)
    np.testing.assert_array_equal(found["sizes"], [7, 3])


@every_target
def test_scalars(run, tmp_path, target):
    save_onnx(tmp_path / "m.onnx", "g (float x) => (float y) { y = Mul(x, x) }")
    g = tflite_models.Graph()
    x = g.input("x", [])
    g.output("y", g.mul(x, x))
    g.save(tmp_path / "m.tflite")
    np.testing.assert_array_equal(run(target, x=np.float32(-3))["y"], np.float32(9), strict=True)


@pytest.mark.parametrize("runtime", ["native", "ort", "tract", "openvino"])
def test_an_empty_cache_goes_in_and_out(run, tmp_path, runtime):
    ports = "(float[1, P] past, float[1, 3] x) => (float[1, T] present, float[1, P] negated)"
    save_onnx(tmp_path / "m.onnx", f"g {ports} {{ present = Concat<axis = 1>(past, x) negated = Neg(past) }}")
    found = run(f"m.onnx@{runtime}", past=ROWS[:1, :0], x=ROWS[:1])
    np.testing.assert_array_equal(found["present"], ROWS[:1])
    assert found["negated"].shape == (1, 0)


@every_target
def test_two_dynamic_axes(run, tmp_path, target):
    text = "g (int32[N, L] ids) => (float[N, L, 3] vectors) { vectors = Gather(table, ids) }"
    save_onnx(tmp_path / "m.onnx", text, table=WEIGHTS)
    tflite_models.embedding(tmp_path / "m.tflite", WEIGHTS)
    ids = np.int32([[0, 4, 2, 2], [3, 1, 0, 4]])
    np.testing.assert_array_equal(run(target, ids=ids)["vectors"], WEIGHTS[ids])


@every_target
def test_a_fixed_batch_is_fed_in_pieces(run, tmp_path, target):
    save_dense(tmp_path, batch=2)
    np.testing.assert_allclose(run(target, x=ROWS)["y"], ROWS @ WEIGHTS.T, atol=1e-6)


@pytest.mark.parametrize("runtime", ["native", "ort", "tract", "openvino"])
def test_a_recurrent_layer_starts_afresh_in_each_call(run, tmp_path, runtime):
    text = "g (float[1, 2, 3] x) => (float[1, 1, 5] y) {"
    text += "t = Transpose<perm = [1, 0, 2]>(x) all, y = RNN<hidden_size = 5>(t, w, r) }"
    save_onnx(tmp_path / "m.onnx", text, w=WEIGHTS[None], r=np.eye(5, dtype=np.float32)[None])
    x = ROWS[:6].reshape(3, 2, 3)
    expected = np.tanh(x[:, 1] @ WEIGHTS.T + np.tanh(x[:, 0] @ WEIGHTS.T))
    np.testing.assert_allclose(run(f"m.onnx@{runtime}", x=x)["y"][:, 0], expected, atol=1e-5)


def test_one_worker_checks_and_times_changing_shapes(result, tmp_path):
    save_dense(tmp_path)
    np.save(tmp_path / "rows.npy", ROWS)
    settings = ["--batch", "3,16", "--threads", "1,2", "--n", 15, "--warmup", 0]
    found = result("bench", *TARGETS, "--input", "rows.npy", *settings)
    assert [entry["verdict"] for entry in found["comparisons"]] == ["pass"] * (len(TARGETS) - 1)
    timed = [(entry["backend"], entry["batch"], entry["threads"]) for entry in found["latency"]]
    cores = len(os.sched_getaffinity(0))
    most = {"tract": 1, "openvino": cores}
    assert sorted(timed) == sorted(
        (target, batch, threads)
        for target in TARGETS
        for batch in (3, 16)
        for threads in (1, 2)
        if threads <= most.get(runtime_of(target), 2)
    )
    assert all(entry["n"] == 15 and entry["min_ms"] > 0 for entry in found["latency"])


@pytest.mark.parametrize("target", ["m.onnx@tract", "m.onnx@openvino"])
def test_threads_that_are_not_used_are_not_reported(result, tmp_path, target):
    save_dense(tmp_path)
    found = result("bench", target, "--threads", "1,999,1000", "--n", 15, "--warmup", 0)
    threads = [entry["threads"] for entry in found["latency"]]
    assert len(set(threads)) == len(threads)
    assert max(threads) <= (1 if "tract" in target else os.cpu_count())


@every_target
def test_a_model_that_cannot_load_leaves_the_others_reported(result, tmp_path, target):
    save_dense(tmp_path)
    text = "g (float[N, 3] x) => (float[N, 5] y) { y = own.Mystery(x) }"
    save_onnx(tmp_path / "odd_m.onnx", text)
    g = tflite_models.Graph()
    g.output("y", g.op("Mystery", [g.input("x", [None, 3])], [None, 5]))
    g.save(tmp_path / "odd_m.tflite")

    found = result("check", "m.onnx", f"odd_{target}", "m.tflite", expect=2)
    assert "Mystery" in found["targets"][1]["error"]
    assert [c["candidate"] for c in found["comparisons"] if c["verdict"] == "pass"] == ["m.tflite@litert"]


@every_target
def test_a_cut_file_is_an_error(call, tmp_path, target):
    save_dense(tmp_path)
    path = tmp_path / target.partition("@")[0]
    path.write_bytes(path.read_bytes()[:90])
    message = said(call("run", target, expect=2))
    assert target in message
    assert "crashed" not in message


@every_target
def test_a_shape_that_fails_inside_the_model_is_an_error(call, tmp_path, target):
    text = "g (float[N, 3] x) => (float[M, 2] y) { y = Reshape(x, sizes) }"
    save_onnx(tmp_path / "m.onnx", text, sizes=np.int64([-1, 2]))
    g = tflite_models.Graph()
    g.output("y", g.reshape(g.input("x", [None, 3]), [None, 2]))
    g.save(tmp_path / "m.tflite")
    np.save(tmp_path / "rows.npy", ROWS)
    message = said(call("run", target, "--input", "rows.npy", expect=2))
    assert "reshape" in message.lower()
    assert "crashed" not in message


@pytest.mark.parametrize("runtime", ["ort", "openvino"])
def test_a_branch_that_is_not_taken_may_refuse_the_shape(run, tmp_path, runtime):
    branches = "then_branch = a () => (float[?, ?] p) { p = Reshape(x, sizes) },"
    branches += "else_branch = b () => (float[?, ?] q) { q = Neg(x) }"
    text = f"g (float[N, 3] x, bool pairs) => (float[?, ?] y) {{ y = If<{branches}>(pairs) }}"
    save_onnx(tmp_path / "m.onnx", text, sizes=np.int64([-1, 2]))
    np.testing.assert_array_equal(run(f"m.onnx@{runtime}", x=ROWS, pairs=False)["y"], -ROWS)


def test_missing_runtimes_say_how_to_install_them(kilter, result, tmp_path):
    save_dense(tmp_path)
    workers = tmp_path / "bare" / "libexec" / "kilter"
    shutil.copytree(kilter.path.resolve().parents[1] / "libexec" / "kilter", workers)
    bare = dict.fromkeys(["PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH"], str(tmp_path))
    bare["KILTER_WORKER_DIR"] = str(workers)
    missing = {entry["name"] for entry in result("runtimes", env=bare)["runtimes"] if not entry["found"]}
    if not missing >= WHEELS.keys():
        pytest.skip("a runtime is installed for the whole system")

    found = result("check", "m.onnx", *LIBRARIES, "./m.onnx", env=bare, expect=2)
    for target in found["targets"][1:-1]:
        assert f"pip install {WHEELS[target['runtime']][0]}" in target["error"]
    assert [c["candidate"] for c in found["comparisons"] if c["verdict"] == "pass"] == ["./m.onnx@native"]
    assert result("run", "m.tflite", "--list-io", env=bare)["run"]["inputs"][0]["name"] == "x"
    assert result("inspect", "m.tflite", env=bare)["inspection"]["parameters"] == 20


@every_library
def test_lib_chooses_the_library(call, run, tmp_path, target):
    save_dense(tmp_path)
    runtime = runtime_of(target)
    np.testing.assert_allclose(
        run(f"{target},lib={library_of(runtime)}", x=ROWS)["y"], ROWS @ WEIGHTS.T, atol=1e-6
    )
    other = library_of("ort" if runtime == "litert" else "litert")
    assert "it is not the library of" in said(call("run", f"{target},lib={other}", expect=2))


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("m.tflite@litert", "void LiteRtCreateEnvironment() {}", "older than LiteRT 2.1.6"),
        (
            "m.tflite@litert",
            "void LiteRtCreateEnvironment() {} void LiteRtCreateModelFromFd() {}"
            'int LiteRtGetRuntimeAbiVersion(const char** version) { *version = "2.0.0"; return 0; }',
            "version '2.0.0' of LiteRT's ABI",
        ),
        ("m.onnx@tract", 'const char* tract_version() { return "0.22.1"; }', "is tract 0.22.1"),
        (
            "m.onnx@openvino",
            "void ov_version_free() {}"
            'int ov_get_openvino_version(const char** build) { *build = "2024.6.0-17404"; return 0; }',
            "is OpenVINO 2024.6.0",
        ),
    ],
    ids=["old litert", "new litert", "tract", "openvino"],
)
def test_an_unknown_abi_is_refused(call, tmp_path, target, source, message):
    save_dense(tmp_path)
    build_library(tmp_path / "other.so", source)
    assert message in said(call("run", f"{target},lib=other.so", expect=2))


@pytest.mark.parametrize("runtime", ["tract", "openvino"])
def test_ports_that_are_not_numbers_are_named(call, tmp_path, runtime):
    save_onnx(tmp_path / "m.onnx", "g (float[3] x) => (seq(float) items) { items = SequenceConstruct(x) }")
    assert "'items' is a sequence" in said(call("run", f"m.onnx@{runtime}", expect=2))


def test_a_panic_in_tract_is_a_result(result, tmp_path):
    text = "g (int32[N, 1] a, int32[N, 1] b) => (int32[N, 1] y) { y = Div(a, b) }"
    save_onnx(tmp_path / "m.onnx", text)
    error = result("run", "m.onnx@tract", expect=2, env={"RUST_BACKTRACE": "full"})["error"]
    assert "tract crashed" in error
    assert "divide by zero" in error


def save_slow(folder):
    wide = np.ones((200_000, 3), np.float32)
    text = "g (float[N, 3] x) => (float[N, 200000] y) { y = MatMul(x, w) }"
    save_onnx(folder / "slow_m.onnx", text, w=wide.T)
    tflite_models.dense(folder / "slow_m.tflite", wide)


@pytest.mark.parametrize("target", ["m.onnx@native", "m.onnx@ort", "m.tflite@litert"])
def test_the_thread_count_reaches_the_library(kilter, tmp_path, target):
    save_slow(tmp_path)
    command = subprocess.Popen(
        [kilter.path, "run", f"slow_{target},threads=9", "--iters", "100000000"],
        cwd=tmp_path,
        env={**os.environ, "VIRTUAL_ENV": sys.prefix},
    )
    try:
        wait_for(
            lambda: any(
                len(os.listdir(f"/proc/{worker}/task")) >= 9 for worker in subprocess_ids(command.pid)
            )
        )
    finally:
        command.kill()
        command.wait()


def cpu_seconds(pid):
    times = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize(
    ("number", "timeout", "message"),
    [(signal.SIGKILL, 60, "crashed with signal 9"), (signal.SIGSTOP, 2, "hung")],
    ids=["killed", "hung"],
)
def test_workers_that_stop_in_mid_run_leave_nothing_behind(kilter, tmp_path, number, timeout, message):
    save_dense(tmp_path)
    save_slow(tmp_path)
    settings = ["--no-check", "--warmup", "200000", "--n", "15", "--timeout", str(timeout)]
    # At once, so that their time limits run out together.
    commands = {
        target: subprocess.Popen(
            [kilter.path, "bench", f"slow_{target}", "m.onnx", *settings, "--out", f"{target}.json"],
            cwd=tmp_path,
            env={**os.environ, "VIRTUAL_ENV": sys.prefix},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for target in ["m.onnx@native", *LIBRARIES]
    }
    workers = set()
    named_memory = set()

    def stop_busy_workers():
        for command in commands.values():
            for worker in subprocess_ids(command.pid) if command.poll() is None else []:
                workers.add(worker)
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    if cpu_seconds(worker) > 0.4:
                        named_memory.update(
                            re.findall(r"/dev/shm/\S+|/SYSV\S+", Path(f"/proc/{worker}/maps").read_text())
                        )
                        os.kill(int(worker), number)
        return all(command.poll() is not None for command in commands.values())

    try:
        wait_for(stop_busy_workers)
    finally:
        for command in commands.values():
            command.kill()
    for target, command in commands.items():
        assert command.returncode == 2
        found = json.loads((tmp_path / f"{target}.json").read_text())
        assert message in found["targets"][0]["error"]
        assert [entry["backend"] for entry in found["latency"]] == ["m.onnx@native"]
    assert not any(map(is_running, workers))
    assert not named_memory  # only memory without a name is sure to go with its processes
