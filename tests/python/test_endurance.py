"""Long use, and use from many threads. With TENON_RANDOM_EFFORT=100, a million runs."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import child
import numpy as np
import onnx
import pytest
from harness import make_session, parse, random_array
from onnx import numpy_helper
from random_graphs.graph import EFFORT

import tenon

# It has fusions, shape arithmetic, a second stage, and control flow.
TEXT = """(float[n, m, 16] x) => (y, places) <int64 two = {2}> {
    p = MatMul(x, w) a = Gelu(p) t = Transpose<perm = [0, 2, 1]>(a) s = MatMul(a, t) b = Softmax(s)
    c = MatMul(b, a) shape = Shape(x) d = Reshape(c, shape) positive = Relu(d)
    places = NonZero(positive)
    y = Loop<body = g (i, go, v) => (go, u) { e = Add(v, x) u = Tanh(e) }>(two, "", d) }"""
ENDLESS = parse("""(float[n] x) => (y) {
    y = Loop<body = g (i, go, v) => (go, u) { u = Neg(v) }>("", "", x) }""")


@pytest.fixture
def model(rng):
    model = parse(TEXT)
    model.graph.initializer.append(numpy_helper.from_array(random_array(rng, [16, 16]), "w"))
    return model


def test_sixteen_threads_get_the_bits_of_one_while_other_sessions_come_and_go(model, rng):
    shapes = [[n, m, 16] for n in range(1, 9) for m in range(1, 12)] + [[4, 150, 16]]
    inputs = [random_array(rng, shape) for shape in shapes]  # More than there are kept plans.

    def bits(session, i):
        return [output.tobytes() for output in session.run(None, {"x": inputs[i]})]

    alone = make_session(model, threads=1)
    expected = [bits(alone, i) for i in range(len(inputs))]
    shared, done = make_session(model, threads=0), threading.Event()

    def serve(seed):
        for i in np.random.default_rng(seed).integers(len(inputs), size=40 * EFFORT):
            assert bits(shared, i) == expected[i]

    def create(threads):
        assert bits(make_session(model, threads=threads), -1) == expected[-1]

    def terminate(_):
        options = tenon.RunOptions()
        threading.Timer(0.002, setattr, (options, "terminate", True)).start()
        with pytest.raises(tenon.Error, match="terminated"):
            make_session(ENDLESS, threads=0).run(None, {"x": inputs[0].ravel()}, options)

    def repeat(disturb, argument):
        disturb(argument)
        while not done.is_set():
            disturb(argument)

    with ThreadPoolExecutor(19) as pool:
        others = [pool.submit(repeat, *x) for x in [(create, 0), (create, 3), (terminate, None)]]
        try:
            list(pool.map(serve, range(16)))
        finally:
            done.set()
        for other in others:
            other.result()


PROGRAM = """
    import ctypes, json, os, sys, numpy, tenon
    class Heap(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    def measure():
        heap, status = mallinfo2(), open("/proc/self/status").read()
        return {
            "heap": heap.used + heap.mapped,
            "resident": int(status.split("VmRSS:")[1].split()[0]) << 10,
            "mappings": len(open("/proc/self/maps").readlines()),
            "threads": len(os.listdir("/proc/self/task")),
            "files": len(os.listdir("/proc/self/fd")),
        }
    data, rng = numpy.ones(40 * 25 * 16, "f"), numpy.random.default_rng(0)
    session = tenon.InferenceSession("model.onnx")
    def run(i, session=session):
        n, m = (rng.integers(1, 40), rng.integers(1, 25)) if i % 8 == 0 else (i % 11, i % 7)
        width = 15 if i % 97 == 1 else 16
        try:
            session.run(None, {"x": data[: n * m * width].reshape(n, m, width)})
        except tenon.InvalidArgument:
            assert width == 15
    def make(i):
        options = tenon.SessionOptions(intra_op_num_threads=i % 3)
        options.add_session_config_entry("tenon.cache", "cache" if i % 2 else "")
        options.add_session_config_entry("tenon.memory_limit", str(i % 5 * 100))
        run(i, tenon.InferenceSession("model.onnx", options))
    work, count = globals()[sys.argv[1]], int(sys.argv[2])
    marks = []
    for turns in (max(count // 10, 2000 if work is run else 60), count):
        for i in range(turns):
            work(i)
        for i in range(1000):  # So that both marks find the same plans.
            run(8 * (i % 77) + 2)
        marks.append(measure())
    print(json.dumps(marks))
"""


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the sanitizers have heaps of their own")
@pytest.mark.parametrize(("work", "count"), [("run", 10_000), ("make", 100)])
def test_memory_threads_and_files_stay_flat(tmp_path, model, rng, work, count):
    table = numpy_helper.from_array(random_array(rng, [16, 2048]), "table")  # For the cache.
    model.graph.initializer.append(table)
    model.graph.node.extend(
        parse("() => () { k = ReduceSum<keepdims = 0>(x) z = Max(k, table) }").graph.node
    )
    model.graph.output.add(name="z")
    onnx.save(model, tmp_path / "model.onnx")
    process = child.start(tmp_path, PROGRAM, work, str(count * EFFORT))
    before, after = json.loads(child.finish(process, seconds=1200)[0])
    print(before, after)
    growth = {name: after[name] - before[name] for name in before}
    assert (growth["threads"], growth["files"]) == (0, 0)
    assert growth["mappings"] <= 8
    # The least leak, of 32 bytes each time, would exceed it in the runs.
    assert growth["heap"] < 256 << 10
    assert growth["resident"] < 8 << 20
