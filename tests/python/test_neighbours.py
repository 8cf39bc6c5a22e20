"""What Tenon leaves alone in the process that it serves."""

import os
import platform
import re
import subprocess

import child
import numpy as np
import onnx
import pytest
from harness import make_model, node, parse

import tenon

SQUARE = parse("(float[n, n] x) => (y) { p = MatMul(x, x) y = Softmax(p) }")
NAME = "a\n\x1b[2J\u202eb"


@pytest.fixture
def folder(tmp_path):
    onnx.save(SQUARE, tmp_path / "square.onnx")
    return tmp_path


def test_the_default_threads_follow_the_affinity(folder):
    program = """
        import os, numpy, tenon
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = len(os.listdir("/proc/self/task"))
        session = tenon.InferenceSession("square.onnx")
        session.run(None, {"x": numpy.ones((256, 256), "f")})
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert child.run(folder, program) == "0"


def test_idle_threads_sleep(folder):
    program = """
        import glob, time, numpy, tenon
        options = tenon.SessionOptions(intra_op_num_threads=3)
        session = tenon.InferenceSession("square.onnx", options)
        session.run(None, {"x": numpy.ones((256, 256), "f")})
        def look():
            texts = [open(path).read() for path in glob.glob("/proc/self/task/*/status")]
            return [(text.split("State:")[1].split()[0], text.split("voluntary_ctxt")[1])
                    for text in texts if text.startswith("Name:\\ttenon")]
        while any(state != "S" for state, _ in look()):
            time.sleep(0.05)
        time.sleep(0.1)
        before = look()
        time.sleep(0.3)
        print(len(before), look() == before)
    """
    assert child.run(folder, program) == "2 True"


def test_a_child_runs_whatever_other_threads_were_doing_at_the_fork(folder):
    onnx.save(parse("(double[n, n] x) => (y) { y = MatMul(x, x) }"), folder / "double.onnx")
    program = """
        import itertools, os, signal, threading, numpy, tenon
        session, doubles = map(tenon.InferenceSession, ["square.onnx", "double.onnx"])
        def use(session, n, dtype="f"):
            return session.run(None, {"x": numpy.ones((n, n), dtype)})[0][0, 0]
        works = [
            lambda i: use(session, 1 + i % 100),
            lambda i: use(doubles, 200, "d"),
            lambda i: use(tenon.InferenceSession("square.onnx"), 2),
        ]
        def repeat(work):
            for i in itertools.count():
                work(i)
        for work in works:
            work(0)
            threading.Thread(target=repeat, args=[work], daemon=True).start()
        statuses = set()
        for _ in range(40):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                os._exit([work(63) for work in works] != [1 / 64, 200, 1 / 2])
            statuses.add(os.waitpid(pid, 0)[1])
        print(statuses, flush=True)
        os._exit(0)
    """
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("GCC 12's AddressSanitizer leaves its own locks held in a child")
    assert child.run(folder, program, OPENBLAS_NUM_THREADS=1) == "{0}"


@pytest.mark.usefixtures("needs_openvino")
def test_a_child_gets_an_error_from_a_vendors_runtime_and_can_use_the_cpu(folder):
    program = """
        import os, signal, sys, numpy, tenon
        feed = {"x": numpy.ones((64, 64), "f")}
        def new(provider):
            return tenon.InferenceSession("square.onnx", providers=[provider])
        session = new("openvino")
        session.run(None, feed)
        if os.fork() == 0:
            signal.alarm(60)
            for attempt in (lambda: session.run(None, feed), lambda: new("openvino")):
                try:
                    attempt()
                except tenon.Error as error:
                    print("before this process was forked" in str(error))
            del session
            print(new("cpu").run(None, feed)[0][0, 0] * 64)
            sys.exit()
        print(os.wait()[1], session.run(None, feed)[0][0, 0] * 64)
    """
    assert child.run(folder, program).split() == ["True", "True", "1.0", "0", "1.0"]


@pytest.mark.parametrize("how", ["alone", "in a burst", "in a branch"])
def test_memory_comes_back_after_an_outsized_run(tmp_path, how):
    bulky = "a = ConstantOfShape(n) b = Softmax(a) r = ReduceSum<keepdims = 0>(b)"
    model = parse(f"""(int64[1] n, bool c) => (y) {{ y = If(c) <
        then_branch = t () => (r) {{ {bulky} }}, else_branch = e () => (r) {{ {bulky} }}> }}""")
    onnx.save(model, tmp_path / "model.onnx")
    program = """
        import sys, threading, tenon
        session = tenon.InferenceSession("model.onnx")
        def run(n, c=True):
            session.run(None, {"n": [n], "c": c})
        def resident():
            return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) >> 10
        run(1)
        before = resident()
        while resident() - before < (120 if sys.argv[1] == "in a burst" else 60):
            count = 3 if sys.argv[1] == "in a burst" else 1
            threads = [threading.Thread(target=run, args=[1 << 24]) for _ in range(count)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        for _ in range(20 if sys.argv[1] == "alone" else 300):
            run(1, sys.argv[1] != "in a branch")
        print(resident() - before)
    """
    quick = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    assert int(child.run(tmp_path, program, how, ASAN_OPTIONS=quick)) < 40


def test_the_callers_floating_point_state_is_left_alone_and_changes_no_answer(tmp_path):
    model = parse("""(float[n] x) => (y, z) <float three = {3}, float zero = {0}> {
        third = Reciprocal(three) a = Mul(x, third) y = Div(a, three) z = Div(x, zero) }""")
    onnx.save(model, tmp_path / "model.onnx")
    program = """
        import ctypes, sys, numpy, tenon
        libm = ctypes.CDLL("libm.so.6")
        upward, traps, every_flag = map(int, sys.argv[1:])
        x = numpy.arange(100_000, dtype="f")
        expected = (x * (numpy.float32(1) / numpy.float32(3)) / numpy.float32(3)).tobytes()
        def state():
            return libm.fegetround(), libm.fegetexcept(), libm.fetestexcept(every_flag)
        for is_unusual in (True, False):
            libm.fesetround(upward if is_unusual else 0)
            libm.feclearexcept(every_flag)
            (libm.feenableexcept if is_unusual else libm.fedisableexcept)(traps)
            session = tenon.InferenceSession("model.onnx")
            libm.feclearexcept(every_flag)
            before = state()
            y, z = session.run(None, {"x": x})
            print(state() == before, y.tobytes() == expected, before[0] == upward)
    """
    # From <fenv.h>: FE_UPWARD, FE_INVALID | FE_DIVBYZERO and FE_ALL_EXCEPT.
    constants = {"x86_64": (0x800, 5, 0x3D), "aarch64": (0x400000, 3, 0x1F)}[platform.machine()]
    output = child.run(tmp_path, program, *map(str, constants))
    assert output == "True True True\nTrue True False"


def test_no_part_can_open_a_connection(build_dir):
    parts = [build_dir / "bin/tenon", build_dir / "lib/libtenon.so"]
    parts += [*build_dir.glob("lib/tenon/plugins/*.so"), *build_dir.glob("python/tenon/*.so")]
    # CUDA's runtime is linked into these, and speaks to its daemon on this machine.
    parts = [
        part for part in parts if part.name not in ("libtenon_cuda.so", "libtenon_tensorrt.so")
    ]
    needs = subprocess.check_output(["nm", "-D", "--undefined-only", "-j", *parts], text=True)
    assert re.search(r"^dlopen\b", needs, re.MULTILINE)
    assert re.findall(r"^(?:socket|connect|sendto|getaddrinfo|gethostbyname)\b", needs, re.M) == []


@pytest.mark.parametrize("fault", ["missing", "unfit", "attribute"])
def test_a_name_stays_text_in_an_error(fault):
    x = np.ones(2, np.float32)
    mode = NAME if fault == "attribute" else "none"
    model = make_model([node("Gelu", [NAME], ["y"], approximate=mode)], {NAME: x})
    with pytest.raises(tenon.Error) as caught:
        session = tenon.InferenceSession(model.SerializeToString())
        session.run(None, {} if fault == "missing" else {NAME: x[:1]})
    assert r"a\x0a\x1b[2J\xe2\x80\xaeb" in str(caught.value)
    assert str(caught.value).isprintable()
