"""Thread pools, parallel execution, RunAsync and terminating a run."""

import ctypes as c
import json
import os
import queue
import sys
import threading
import time

import numpy as np
import pytest
from binding import CALLBACKS, POINTER, K, OrtError
from custom import on_threads, spy
from helpers import PATIENCE, Logger, ThreadMaker, differs, fails, floats, model

X = floats(1)
TWO_BRANCHES = model("""g (float[n] x) => (float[n] y) {
    a1 = Neg(x)  a2 = test.Op(a1)
    b1 = Abs(x)  b2 = Exp(b1)  b3 = test.Op(b2)  y = Add(a2, b3) }""")
ENDLESS = model("""g (float[n] x) => (float[n] y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[n] a) => (bool d, float[n] e) {
        d = Identity(c)  e = test.Op(a) }> }""")


def with_threads(ort, count, config=None):
    options = ort.options(config)
    ort.SetIntraOpNumThreads(options, count)
    return options


def on_global_threads(ort):
    options = ort.options()
    ort.DisablePerSessionThreads(options)
    return options


def make_global_threads(ort, count, *settings):
    threading_options = ort.CreateThreadingOptions()
    ort.SetGlobalIntraOpNumThreads(threading_options, count)
    ort.SetGlobalInterOpNumThreads(threading_options, 1)
    for function, *arguments in settings:
        function(threading_options, *arguments)
    ort.env = ort.CreateEnvWithGlobalThreadPools(K.LOGGING_LEVEL_ERROR, "test", threading_options)
    ort.ReleaseThreadingOptions(threading_options)


def look_from(ort, count, look, options):
    """By thread, without the caller's."""
    session, seen = on_threads(ort, count, look, options)
    ort.run(session, x=X)
    assert len(seen) == count
    del seen[threading.get_native_id()]
    return seen


def test_a_session_has_as_many_threads_as_it_asks_for(ort):
    first, second = (look_from(ort, 3, lambda: 0, with_threads(ort, 3)) for _ in range(2))
    assert not first.keys() & second.keys()


def test_one_thread_is_the_callers(ort):
    seen = set()

    def look(context):
        ort.KernelContext_ParallelFor(context, lambda *_: seen.add(threading.get_ident()), 99, 0, 0)

    ort.run(spy(ort, look, with_threads(ort, 1)), x=X)
    assert seen == {threading.get_ident()}


def test_sessions_share_the_global_threads(ort):
    make_global_threads(ort, 3)
    first, second = (look_from(ort, 3, lambda: 0, on_global_threads(ort)) for _ in range(2))
    assert first.keys() == second.keys()
    assert not first.keys() & look_from(ort, 3, lambda: 0, with_threads(ort, 3)).keys()


def test_global_threads_come_with_a_logger_too(ort):
    logger, settings = Logger(), ort.CreateThreadingOptions()
    ort.SetGlobalIntraOpNumThreads(settings, 4)
    ort.env = ort.CreateEnvWithCustomLoggerAndGlobalThreadPools(logger.hear, 0, 3, "", settings)
    assert len(look_from(ort, 4, lambda: 0, on_global_threads(ort))) == 3

    def say(info):
        ort.Logger_LogMessage(ort.KernelInfo_GetLogger(info), 3, "hello", "", 0, "")

    spy(ort, None, create=say)
    assert len(logger.take("hello")) == 1


def test_there_are_no_global_threads_unless_they_were_made(ort):
    with fails(K.FAIL, "CreateEnvWithGlobalThreadPools"):
        ort.session(options=on_global_threads(ort))


@pytest.mark.parametrize("scope", ["session", "environment"])
def test_threads_run_on_the_processors_that_they_are_given(ort, scope):
    first, *_, last = sorted(os.sched_getaffinity(0)) * 2
    text = f"{first + 1};{last + 1}-{last + 1}"
    if scope == "session":
        options = with_threads(ort, 3, {"session.intra_op_thread_affinities": text})
    else:
        make_global_threads(ort, 3, (ort.SetGlobalIntraOpThreadAffinity, text))
        options = on_global_threads(ort)
    seen = look_from(ort, 3, lambda: sorted(os.sched_getaffinity(0)), options)
    assert sorted(seen.values()) == [[first], [last]]


@differs("Affinities are checked when they are set, and bad ones are ORT_INVALID_ARGUMENT.")
def test_affinities_are_checked(ort):
    for text in ("0", "2-1", "1;x", ";", "1,99999"):
        with fails(K.INVALID_ARGUMENT, text):
            ort.SetGlobalIntraOpThreadAffinity(ort.CreateThreadingOptions(), text)
    with fails(K.INVALID_ARGUMENT, "for 2 of 3 threads"):
        ort.session(options=with_threads(ort, 3, {"session.intra_op_thread_affinities": "1"}))


def busy_microseconds(thread):
    return time.clock_gettime_ns(time.pthread_getcpuclockid(thread)) // 1000


@pytest.mark.parametrize("scope", ["session", "environment"])
def test_a_thread_that_may_not_spin_sleeps_between_loops(ort, scope):
    if scope == "session":
        options = with_threads(ort, 2, {"session.intra_op.allow_spinning": "0"})
    else:
        make_global_threads(ort, 2, (ort.SetGlobalSpinControl, 0))
        options = on_global_threads(ort)
    loops, spent = 100, []
    meeting, threads = threading.Barrier(2, timeout=PATIENCE), set()
    nothing = c.cast(c.CDLL(None).getpid, CALLBACKS["LoopBody"])

    def meet(*_):
        meeting.wait()
        threads.add(threading.get_ident())

    def look(context):
        ort.KernelContext_ParallelFor(context, meet, 2, 0, None)
        (worker,) = threads - {threading.get_ident()}
        before = busy_microseconds(worker)
        for _ in range(loops):
            ort.KernelContext_ParallelFor(context, nothing, 2, 0, None)
            time.sleep(0.001)
        spent.append(busy_microseconds(worker) - before)

    ort.run(spy(ort, look, options), x=X)
    assert spent[0] < loops * 400  # Spinning takes 500 for each.
    with fails(K.INVALID_ARGUMENT, "found 2"):
        ort.SetGlobalSpinControl(ort.CreateThreadingOptions(), 2)


def keeps_denormals():
    return sys.float_info.min / float(len("four")) > 0


def test_the_global_threads_can_take_denormals_for_zero(ort):
    make_global_threads(ort, 2, (ort.SetGlobalDenormalAsZero,))
    assert [*look_from(ort, 2, keeps_denormals, on_global_threads(ort)).values()] == [False]
    assert [*look_from(ort, 2, keeps_denormals, with_threads(ort, 2)).values()] == [True]


@differs(
    "Denormals are zero on the calling thread during each run of such a session, and only then.",
    run=False,
)
def test_a_session_can_take_denormals_for_zero(ort):
    tiny = np.full(1 << 18, 1e-40, np.float32)
    flushing = ort.session(options=ort.options({"session.set_denormal_as_zero": "1"}))
    assert not any(ort.run(flushing, x=tiny))
    assert keeps_denormals()
    assert all(ort.run(ort.session(), x=tiny))


def test_a_program_can_make_a_sessions_threads(ort):
    maker, options = ThreadMaker(), with_threads(ort, 3)
    ort.SessionOptionsSetCustomCreateThreadFn(options, maker.create)
    ort.SessionOptionsSetCustomThreadCreationOptions(options, 7)
    ort.SessionOptionsSetCustomJoinThreadFn(options, maker.join)
    session, seen = on_threads(ort, 3, lambda: 0, options)
    assert maker.states == [7, 7]
    ort.run(session, x=X)
    assert {thread.native_id for thread in maker.threads} < seen.keys()
    ort.ReleaseSession(session)
    assert maker.joined == 2


def test_a_program_can_make_the_global_threads(ort):
    maker = ThreadMaker()
    make_global_threads(
        ort,
        3,
        (ort.SetGlobalCustomCreateThreadFn, maker.create),
        (ort.SetGlobalCustomThreadCreationOptions, 8),
        (ort.SetGlobalCustomJoinThreadFn, maker.join),
    )
    seen = look_from(ort, 3, lambda: 0, on_global_threads(ort))
    assert (maker.states, {thread.native_id for thread in maker.threads}) == ([8, 8], seen.keys())
    ort.release_all()
    assert maker.joined == 2


def test_a_thread_that_cannot_be_made_or_joined_is_an_error(ort):
    options = with_threads(ort, 2)
    ort.SessionOptionsSetCustomCreateThreadFn(options, lambda *_: None)
    with fails(K.FAIL, "joins"):
        ort.session(options=options)
    ort.SessionOptionsSetCustomJoinThreadFn(options, lambda _: None)
    with fails(K.FAIL, "gave none"):
        ort.session(options=options)


# ---- Parallel execution


def parallel(ort, count=2):
    options = with_threads(ort, 1)
    ort.SetSessionExecutionMode(options, K.PARALLEL)
    ort.SetInterOpNumThreads(options, count)
    return options


@differs("In parallel mode, independent branches on the CPU overlap.", run=False)
@pytest.mark.parametrize("scope", ["session", "environment"])
def test_branches_overlap(ort, scope, tmp_path):
    if scope == "environment":
        make_global_threads(ort, 1, (ort.SetGlobalInterOpNumThreads, 2))
    options = parallel(ort) if scope == "session" else on_global_threads(ort)
    ort.SetSessionExecutionMode(options, K.PARALLEL)
    ort.EnableProfiling(options, tmp_path / "trace")
    meeting = threading.Barrier(2, timeout=PATIENCE)
    session = spy(ort, lambda _: meeting.wait(), options, TWO_BRANCHES)
    assert ort.run(session, x=X) == pytest.approx([np.e - 1])
    with open(ort.take_text(ort.SessionEndProfiling(session, ort.allocator()))) as trace:
        steps = [event for event in json.load(trace) if event["args"].get("op_name") == "Op"]
    assert len({event["tid"] for event in steps}) == 2


@pytest.mark.parametrize(("mode", "count"), [(K.SEQUENTIAL, 2), (K.PARALLEL, 1)])
def test_branches_take_turns_otherwise(ort, mode, count):
    options, seen = parallel(ort, count), set()
    ort.SetSessionExecutionMode(options, mode)
    assert ort.GetSessionExecutionMode(options) == mode

    def look(_):
        seen.add(threading.get_ident())
        time.sleep(0.02)

    ort.run(spy(ort, look, options, TWO_BRANCHES), x=X)
    assert seen == {threading.get_ident()}


def test_a_failing_branch_fails_the_run_and_spoils_nothing(ort):
    faults = [OrtError(K.INVALID_ARGUMENT, "no good")]

    def look(_):
        for fault in faults:
            raise fault

    session = spy(ort, look, parallel(ort), TWO_BRANCHES)
    with fails(K.INVALID_ARGUMENT, "no good"):
        ort.run(session, x=X)
    faults.clear()
    assert ort.run(session, x=X) == pytest.approx([np.e - 1])


# ---- RunAsync and terminate


def start(ort, session, x=X, options=None, then=lambda: None):
    """A queue that gets the output "y", or the error, and then the callback's thread."""
    results = queue.Queue()

    def done(state, outputs, count, status):
        try:
            ort.check(status)
            results.put((state, count, ort.array(ort.own(outputs[0], "Value")).tolist()))
        except OrtError as error:
            results.put((error.code, count))
        then()
        results.put(threading.get_ident())

    ort.RunAsync(session, options, *arguments_for(ort, x), done, 9)
    return results


def arguments_for(ort, x):
    return ["x"], [ort.tensor(x)], 1, ["y"], 1, (POINTER * 1)()


def test_a_run_goes_on_after_the_call_has_returned(ort):
    go = threading.Event()
    results = start(ort, spy(ort, lambda _: go.wait(PATIENCE), with_threads(ort, 2)))
    assert results.empty()
    go.set()
    assert results.get(timeout=PATIENCE) == (9, 1, [1])
    assert results.get(timeout=PATIENCE) != threading.get_ident()


def test_each_of_many_runs_gets_its_own_answer_or_error(ort):
    session = ort.session(options=with_threads(ort, 3))
    queues = [start(ort, session, floats(i)) for i in range(30)]
    assert [one.get(timeout=PATIENCE)[2] for one in queues] == [[2 * i] for i in range(30)]
    assert start(ort, session, np.int64([1])).get(timeout=PATIENCE) == (K.INVALID_ARGUMENT, 0)


def test_a_session_of_one_thread_has_none_to_run_on(ort):
    with fails(K.INVALID_ARGUMENT, "thread count is 1"):
        start(ort, ort.session(options=with_threads(ort, 1)))


@differs(
    "A session, its inputs and run options may be released while RunAsync has them.", run=False
)
def test_a_session_can_be_released_during_its_runs(ort):
    session = spy(ort, lambda _: time.sleep(0.01), with_threads(ort, 2))
    options = ort.CreateRunOptions()
    queues = [start(ort, session, options=options) for _ in range(5)]
    ort.ReleaseRunOptions(options)
    ort.ReleaseSession(session)
    assert [one.get_nowait() for one in queues] == [(9, 1, [1])] * 5

    session = ort.session(options=with_threads(ort, 2))
    results = start(ort, session, then=lambda: ort.ReleaseSession(session))
    assert results.get(timeout=PATIENCE) == (9, 1, [2])
    assert results.get(timeout=PATIENCE)


def test_terminate_stops_an_endless_loop(ort):
    running, options = threading.Event(), ort.CreateRunOptions()
    session = spy(ort, lambda _: running.set(), with_threads(ort, 2), ENDLESS)
    results = start(ort, session, options=options)
    assert running.wait(PATIENCE)
    ort.RunOptionsSetTerminate(options)
    assert results.get(timeout=PATIENCE) == (K.FAIL, 0)
    results.get(timeout=PATIENCE)
    with fails(K.FAIL, "terminated"):
        ort.run(ort.session(), options, x=X)
    ort.RunOptionsUnsetTerminate(options)
    assert ort.run(ort.session(), options, x=X) == [2]


def test_parallel_for_visits_each_index_once_in_few_batches(ort):
    visits = []

    def look(context):
        def body(state, index):
            visits.append((index, state, threading.get_ident()))

        ort.KernelContext_ParallelFor(context, body, 101, 2, 5)

    ort.run(spy(ort, look, with_threads(ort, 4)), x=X)
    assert sorted(visit[:2] for visit in visits) == [(i, 5) for i in range(101)]
    assert len({visit[2] for visit in visits}) <= 2
