"""Sessions among threads, signals and processes."""

import asyncio
import os
import pickle
import shutil
import threading

import child
import numpy as np
import onnx
import pytest
from harness import assert_same, make_model, make_session, node, parse

import tenon

X = np.float32([[1, 2, 3]])
ADD = make_model([node("Add", ["x", "w"], ["y"])], {"x": X}, constants={"w": 10 * X})
COUNT = """body = step (int64 i, bool go, float[1] before) => (bool on, float[1] after) {
    on = Identity(go) after = Add(before, x)}"""
LOOPS = parse(f"""(int64 n, float[1] x) => (y) {{
    most = Constant<value = int64 {{5000}}>() few = Min(n, most)
    a = Loop<{COUNT}>(few, "", x) m = Neg(x) b = Loop<{COUNT}>(n, "", m) y = Add(a, b)}}""")
FOREVER = {"n": 2**62, "x": [1]}


def test_another_thread_runs_meanwhile_and_can_stop_the_run():
    options = tenon.RunOptions()

    def stop():
        options.logid = "changed while in use"
        make_session(LOOPS).run(None, {"n": 1, "x": [1]}, options)
        options.terminate = True

    session = make_session(LOOPS)
    threading.Timer(0.05, stop).start()
    with pytest.raises(tenon.Fail, match="terminated"):
        session.run(None, FOREVER, options)


@pytest.mark.parametrize("way", ["run", "options", "binding", "parallel"])
def test_ctrl_c_stops_a_run(tmp_path, way):
    onnx.save(LOOPS, tmp_path / "loops.onnx")
    program = """
        import os, signal, sys, threading, tenon
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        way, forever = sys.argv[1], {"n": 2**62, "x": [1]}
        options = tenon.SessionOptions(execution_mode=way == "parallel", inter_op_num_threads=2)
        session = tenon.InferenceSession("loops.onnx", options)
        binding = session.io_binding()
        for name, value in forever.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("y")
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            if way == "binding":
                session.run_with_iobinding(binding)
            session.run(None, forever, tenon.RunOptions() if way == "options" else None)
        except KeyboardInterrupt:
            print(session.run(None, {"n": 3, "x": [1]})[0])
    """
    assert child.run(tmp_path, program, way) == "[6.]"


def test_a_handler_that_does_not_raise_lets_the_run_go_on(tmp_path):
    onnx.save(LOOPS, tmp_path / "loops.onnx")
    program = """
        import signal, tenon
        session, calls = tenon.InferenceSession("loops.onnx"), []
        def handle(*_):
            calls.append(session.run(None, {"n": 1, "x": [1]})[0].item())
            if len(calls) == 2:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            session.run(None, {"n": 2**62, "x": [1]})
        except TimeoutError:
            print(calls)
    """
    assert child.run(tmp_path, program) == "[2.0, 2.0]"


def test_a_program_ends_cleanly_while_its_daemons_run(tmp_path):
    onnx.save(LOOPS, tmp_path / "loops.onnx")
    program = """
        import threading, time, tenon
        session = tenon.InferenceSession("loops.onnx")
        def work(n):
            while True:
                session.run(None, {"n": n, "x": [1]})
        for n in (1, 1000, 2**62):
            threading.Thread(target=work, args=(n,), daemon=True).start()
        session.run_async(None, {"n": 50000, "x": [1]}, lambda y, *_: print(y[0]))
        time.sleep(0.05)
    """
    assert child.finish(child.start(tmp_path, program)) == ("[55000.]", "")


def test_a_program_ends_cleanly_while_its_daemons_are_in_python_code_that_a_run_called(tmp_path):
    onnx.save(ADD, tmp_path / "add.onnx")
    program = """
        import threading, time, tenon
        session = tenon.InferenceSession("add.onnx")
        inside = threading.Semaphore(0)
        def stay(*_, **__):
            inside.release()
            while True:
                time.sleep(0.0001)
        class Endless:
            __array__ = __iter__ = keys = stay
        x = [[0, 0, 0]]
        for arguments in (None, {"x": Endless()}), (None, Endless()), (Endless(), {"x": x}):
            threading.Thread(target=session.run, args=arguments, daemon=True).start()
            inside.acquire()
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # The interpreter is ending by now, and the daemons ask for its lock.
        import sys, types
        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].slow = Slow()
    """
    assert child.finish(child.start(tmp_path, program)) == ("", "")


def test_run_async_can_be_awaited_and_works_after_a_fork(tmp_path):
    session = make_session(ADD, threads=1)

    async def both():
        futures = [session.run_async(None, {"x": x}) for x in (X, X.T)]
        return await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)

    (y,), error = asyncio.run(both())
    assert_same(y, 11 * X)
    assert isinstance(error, tenon.InvalidArgument)

    onnx.save(ADD, tmp_path / "add.onnx")
    program = """
        import os, tenon
        session = tenon.InferenceSession("add.onnx")
        run = lambda: session.run_async(None, {"x": [[0, 0, 0]]}).result(60)[0].sum()
        run()
        if os.fork() == 0:
            os._exit(int(run()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert child.run(tmp_path, program) == "60"


def save_with_external_data(folder):
    folder.mkdir()
    (folder / "sub").mkdir()
    model = onnx.ModelProto.FromString(ADD.SerializeToString())
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="sub/w", size_threshold=0
    )
    return folder / "m.onnx"


def test_a_pickle_needs_no_file(tmp_path, monkeypatch):
    save_with_external_data(tmp_path / "model")
    monkeypatch.chdir(tmp_path / "model")
    options = tenon.SessionOptions(intra_op_num_threads=1, logid="kept")
    session = tenon.InferenceSession("m.onnx", options, [("cpu", {"precision": "f32"})])
    monkeypatch.chdir(tmp_path)
    once = pickle.dumps(session)
    shutil.rmtree(tmp_path / "model")
    (tmp_path / "twice").write_bytes(pickle.dumps(pickle.loads(once)))
    program = """
        import pickle
        session = pickle.load(open("twice", "rb"))
        print(session.run(None, {"x": [[0, 0, 1]]})[0], session.get_session_options().logid)
        print(session.get_provider_options())
    """
    expected = "[[10. 20. 31.]] kept\n{'CPUExecutionProvider': {'precision': 'f32'}}"
    assert child.run(tmp_path, program) == expected


def test_a_pickle_holds_given_weights():
    options = tenon.SessionOptions()
    options.add_initializer("w", tenon.OrtValue.ortvalue_from_numpy(-X))
    session = pickle.loads(pickle.dumps(tenon.InferenceSession(ADD, options)))
    assert_same(
        session.run(None, {"x": X}, pickle.loads(pickle.dumps(tenon.RunOptions())))[0], 0 * X
    )


def test_a_session_whose_files_have_changed_is_not_pickled(tmp_path):
    session = tenon.InferenceSession(save_with_external_data(tmp_path / "model"))
    os.truncate(tmp_path / "model/sub/w", 4)
    with pytest.raises(tenon.Fail, match="sub/w has changed or gone"):
        pickle.dumps(session)
    assert_same(session.run(None, {"x": X})[0], 11 * X)


def pickle_of(format_number):
    """Spelled out as format 1 has it, which every later release must open."""

    def state(value):
        return pickle.dumps(value, 2)[2:-1]

    def instance(name, fields):
        return b"c" + name + b"\n)\x81" + fields + b"b"

    options = instance(
        b"tenon\nSessionOptions", state({"logid": "old", "_config": {"custom_op.a": "b"}})
    )
    fields = state(
        {"format": format_number, "model": ADD.SerializeToString(), "providers": [("cpu", {})]}
    )
    return (
        b"\x80\x02"
        + instance(b"tenon\nInferenceSession", fields + state("options") + options + b"s")
        + b"."
    )


def test_the_first_format_of_pickles_opens():
    session = pickle.loads(pickle_of(1))
    assert session.get_session_options().get_session_config_entry("custom_op.a") == "b"
    assert_same(session.run(None, {"x": X})[0], 11 * X)
    with pytest.raises(tenon.Fail, match="format 2, of a newer Tenon"):
        pickle.loads(pickle_of(2))


def test_a_pickle_names_nothing_private_of_tenons():
    options = tenon.SessionOptions()
    options.add_initializer("w", tenon.OrtValue.ortvalue_from_numpy(X))
    options.register_operator(abs, "local")
    stored = pickle.dumps([tenon.InferenceSession(ADD, options), tenon.RunOptions(), tenon.Fail()])
    assert b"tenon" in stored and b"tenon._" not in stored


def test_set_providers_that_fails_changes_nothing(simulator):
    session = make_session(ADD)
    with pytest.raises(tenon.EPFail):
        session.set_providers(["absent"])
    assert_same(session.run(None, {"x": X})[0], 11 * X)
    session.set_providers([simulator.provider()])
    assert session.get_providers() == ["simulated", "CPUExecutionProvider"]
    assert_same(session.run(None, {"x": X})[0], 11 * X)


def test_settings_of_the_process(tmp_path):
    onnx.save(ADD, tmp_path / "add.onnx")
    program = """
        import tenon
        tenon.set_default_logger_severity(1)
        tenon.set_global_thread_pool_sizes(3, 1)
        tenon.InferenceSession("add.onnx", tenon.SessionOptions(use_per_session_threads=False))
    """
    assert "threads: 3" in child.finish(child.start(tmp_path, program))[1]
