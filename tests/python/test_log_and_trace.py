"""TENON_LOG, TENON_PROFILE, and ONNX Runtime's profiling calls."""

import ctypes
import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import make_model, make_session, node, parse

import tenon

ROOT = Path(__file__).resolve().parents[2]
X = {"x": np.ones(3, "f")}
SINE = parse("(float[3] x) => (y) { [sine] y = Sin(x) }")
LOOP = parse("""(float[3] x, int64 n) => (y) {
    [loop] y = Loop(n, "", x) <
        body = g(int64 i, bool c, float[3] v) => (c, w) { [sine] w = Sin(v) }> }""")


@pytest.fixture
def trace(tmp_path, monkeypatch):
    path = tmp_path / "trace.json"
    monkeypatch.setenv("TENON_PROFILE", str(path))
    return path


def events(path, name=None):
    return [e for e in json.loads(Path(path).read_bytes()) if name in (None, e["name"])]


def holds(outer, inner):
    def end(event):
        return round(event["ts"] * 1000) + round(event["dur"] * 1000)

    return outer["tid"] == inner["tid"] and outer["ts"] <= inner["ts"] and end(inner) <= end(outer)


def log_of(cli, *arguments, **environment):
    cli.environment |= environment
    result = cli.execute("run", cli.write("m.onnx", SINE), "--random", *arguments)
    assert result.returncode == 0
    return result.stderr.decode()


def test_the_log_tells_of_plugins_and_providers(cli, build_dir):
    plugins = str(build_dir / "tests/plugins")
    log = log_of(cli, "-p", "simulated", TENON_LOG="INFO", TENON_PLUGIN_PATH=plugins)
    assert re.search(r"^tenon: info: .*/libtenon_simulated.so: opened simulated", log, re.MULTILINE)
    assert "m.onnx: simulated took 1 node, cpu took 0 nodes" in log


def test_the_level_can_be_raised_and_a_bad_one_is_ignored(cli):
    assert log_of(cli, TENON_LOG="off", TENON_PROFILE="absent/trace.json") == ""
    bad_level, bad_path = log_of(cli, TENON_LOG="loud").splitlines()
    assert 'TENON_LOG: expected verbose, info, warning, error or off, found "loud"' in bad_level
    assert "warning: TENON_PROFILE: cannot write absent/trace.json: No such file" in bad_path


def test_a_trace_is_whole_while_the_session_lives(trace):
    trace.write_text("from an earlier run")
    session = make_session(LOOP)
    (created,) = events(trace)
    assert (created["name"], created["args"]["providers"]) == ("session_initialization", ["cpu"])
    # More steps than are buffered.
    session.run(None, X | {"n": np.array(5000)})
    (run,), (loop,), body = (events(trace, name) for name in ("model_run", "Loop", "Sin"))
    assert (len(body), run["pid"]) == (5000, os.getpid())
    assert holds(run, loop) and all(holds(loop, step) for step in body)
    assert (body[0]["args"]["provider"], body[0]["args"]["nodes"]) == ("cpu", ["sine"])
    with pytest.raises(tenon.Error):
        session.run(None, X)
    assert 'missing input: "n"' in events(trace, "model_run")[1]["args"]["error"]


def test_sessions_threads_and_processes_share_a_trace(trace, cli):
    sessions = [make_session(SINE) for _ in range(2)]
    command = [cli.program, "bench", cli.write("m.onnx", SINE), "--runs", "100"]
    children = [
        subprocess.Popen(command, cwd=cli.folder, stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: sessions[i % 2].run(None, X), range(400)))
    assert [child.wait() for child in children] == [0, 0]
    runs = [(run["pid"], run["args"]["session"]) for run in events(trace, "model_run")]
    # A bench has a first run, 3 to warm up and 20 for its steps.
    assert sorted(runs.count(key) for key in set(runs)) == [124, 124, 200, 200]
    assert len(events(trace, "Sin")) == len(runs)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_adds_to_its_parents_trace(trace):
    session = make_session(SINE, threads=1)
    child = os.fork()
    try:
        for _ in range(200):
            session.run(None, X)
    finally:
        if child == 0:
            os._exit(0)
    os.waitpid(child, 0)
    pids = [run["pid"] for run in events(trace, "model_run")]
    assert (pids.count(os.getpid()), pids.count(child)) == (200, 200)


def test_a_later_process_starts_afresh_unless_the_path_has_its_id(cli):
    for path in ["one.json", "one.json", "each-%p.json", "each-%p.json"]:
        assert log_of(cli, TENON_PROFILE=path) == ""
    assert len(events(cli.folder / "one.json", "model_run")) == 1
    paths = list(cli.folder.glob("each-*.json"))
    assert [f"each-{events(path)[0]['pid']}.json" for path in paths] == [p.name for p in paths]
    assert len(paths) == 2


def test_names_stay_text(trace):
    name = '"},\n{}\\\x1b\u00e9\U0001f600 <bad>'
    model = make_model([node("Sin", ["x"], ["y"], name)], X).SerializeToString()
    tenon.InferenceSession(model.replace(b"<bad>", b"\xed\xa0\x80\xff\xc3")).run(None, X)
    assert events(trace, "Sin")[0]["args"]["nodes"] == [name.replace("<bad>", "\ufffd" * 5)]


def test_a_trace_stops_at_its_limit(trace, capfd):
    session = make_session(SINE)
    os.truncate(trace, 256 << 20)
    for _ in range(2):
        np.testing.assert_allclose(session.run(None, X)[0], np.sin(X["x"]), rtol=1e-6)
    assert trace.stat().st_size == 256 << 20
    assert capfd.readouterr().err.count("has reached its limit of 256 MiB") == 1


def test_a_full_disk_leaves_a_whole_trace(cli):
    cli.environment["TENON_PROFILE"] = "trace.json"
    command = ["prlimit", "--fsize=2000", cli.program, "bench", cli.write("m.onnx", SINE), "-n20"]
    result = subprocess.run(
        command, cwd=cli.folder, env=cli.environment, capture_output=True, check=True
    )
    assert result.stderr.count(b"cannot write trace.json: File too large") == 1
    assert 0 < len(events(cli.folder / "trace.json", "model_run")) < 20


class Ort:
    """Calls ONNX Runtime's C API. Each argument is a pointer, bytes or a size."""

    def __init__(self, build_dir):
        slots = (ROOT / "bindings/c/include/tenon/ort_api_slots.inc").read_text()
        self.slots = re.findall(r"^TENON_(?:PLAIN\([^,]+, |\w+\()(\w+)", slots, re.MULTILINE)
        get_base = ctypes.CDLL(build_dir / "lib/libtenon.so").OrtGetApiBase
        table = ctypes.POINTER(ctypes.c_void_p)
        get_base.restype = table
        self.table = ctypes.CFUNCTYPE(table, ctypes.c_uint32)(get_base()[0])(1)

    def call(self, name, *arguments):
        result = None if name.startswith("Release") else ctypes.c_void_p
        signature = ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * len(arguments))
        assert signature(self.table[self.slots.index(name)])(*arguments) is None

    def get(self, name, *arguments):
        result = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value or 0

    def end_profiling(self, session):
        allocator = self.get("GetAllocatorWithDefaultOptions")
        text = self.get("SessionEndProfiling", session, allocator)
        path = ctypes.string_at(text).decode()
        self.call("AllocatorFree", allocator, text)
        return path


def test_onnx_runtimes_profiling_calls(build_dir, tmp_path, trace):
    ort = Ort(build_dir)
    model = parse("() => (y) { [draw] y = RandomNormal <shape = [2]> () }").SerializeToString()
    env, options = ort.get("CreateEnv", 2, b"test"), ort.get("CreateSessionOptions")

    def create():
        return ort.get("CreateSessionFromArray", env, model, len(model), options)

    def run(session):
        output = ort.get("Run", session, None, None, None, 0, (ctypes.c_char_p * 1)(b"y"), 1)
        ort.call("ReleaseValue", output)

    ort.call("EnableProfiling", options, bytes(tmp_path / "ort"))
    before = time.time_ns()
    first, second = create(), create()
    assert before <= ort.get("SessionGetProfilingStartTimeNs", first) <= time.time_ns()
    ort.call("DisableProfiling", options)
    third = create()
    run(first)
    path = ort.end_profiling(first)
    run(first)
    assert re.fullmatch(r"ort_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d{3}\.json", Path(path).name)
    created, step, ran = events(path)
    assert (created["name"], created["ts"], ran["name"]) == (
        "session_initialization",
        0,
        "model_run",
    )
    assert (step["cat"], step["name"], type(step["dur"])) == ("Node", "draw_kernel_time", int)
    assert step["args"]["op_name"] == "RandomNormal"
    assert step["args"]["provider"] == "CPUExecutionProvider"
    assert len(events(ort.end_profiling(second))) == 1
    assert (ort.end_profiling(first), ort.end_profiling(third)) == ("", "")
    assert ort.get("SessionGetProfilingStartTimeNs", third) == 0
    assert len(events(trace, "model_run")) == 2
    for session in (first, second, third):
        ort.call("ReleaseSession", session)
    ort.call("ReleaseSessionOptions", options)
    ort.call("ReleaseEnv", env)
