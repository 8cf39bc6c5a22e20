"""The openvino provider, on OpenVINO's CPU device. test_openvino_cases.py has ONNX's cases."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    Constant,
    assert_same,
    make_model,
    make_session,
    node,
    op_model,
    parse,
    random_array,
    reference,
)

import tenon

pytestmark = pytest.mark.usefixtures("needs_openvino")

WIDE = np.array([1, 2**40 + 3, -(2**33)])


def load(model, threads=2, **options):
    return make_session(model, threads=threads, providers=[("openvino", options)])


def providers_of(session):
    return [step.provider for step in session.steps() if step.provider]


def check(session, model, feeds):
    for actual, expected in zip(session.run(None, feeds), reference(model, feeds), strict=True):
        assert_same(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def layer(rng):
    """Its weight is large enough to reach OpenVINO by address."""
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["y"])]
    x, w = random_array(rng, (3, 64)), random_array(rng, (64, 48))
    return make_model(nodes, {"x": x}, constants={"w": w}, shapes={"x": ["n", 64]})


def test_shapes_change_and_float32_is_the_default(layer, rng):
    session = load(layer, fallback="false")
    assert [(step.provider, step.name) for step in session.steps()] == [("openvino", "OpenVINO")]
    for rows in (3, 17, 0, 1, 3):
        check(session, layer, {"x": random_array(rng, (rows, 64))})


@pytest.mark.parametrize("streams", ["1", "2"])
def test_concurrent_runs(layer, rng, streams):
    session = load(layer, streams=streams)
    feeds = [{"x": random_array(rng, (1 + i % 5, 64))} for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed)[0], feeds))
    for feed, actual in zip(feeds, results, strict=True):
        assert_same(actual, reference(layer, feed)[0], rtol=1e-4, atol=1e-5)


def test_arithmetic_on_inner_shapes_does_not_split_the_partition():
    model = parse("""(float[n] x, float[m] z) => (y) <int64[1] two = {2}, int64[1] five = {5}> {
        positions = NonZero(x)
        count = Shape<start = 1>(positions)
        sum = Add(x, z)
        size = Shape(sum)
        less = Sub(count, five)
        half = Div(less, two)
        shifted = Add(half, five)
        most = Max(shifted, size)
        least = Min(shifted, size)
        shape = Concat<axis = 0>(most, least)
        total = ReduceSum(sum)
        y = Expand(total, shape) }""")
    session = load(model)
    assert [step.name for step in session.steps()] == ["OpenVINO"]
    for x, z in (([0, 1], [1]), ([1], [1, 2, 3, 4, 5, 6]), ([1] * 8, [2] * 8), ([1, 2], [0, 0])):
        check(session, model, {"x": np.float32(x), "z": np.float32(z)})


def test_an_output_that_is_an_input_or_another_output_is_written():
    model = parse("(float[3] x) => (a, b, c) { a = Sum(x) b = Neg(x) c = Max(b) }")
    session = make_session(model, optimize=False, providers=["openvino"])
    assert providers_of(session) == ["openvino"]
    check(session, model, {"x": np.float32([1, 2, 3])})


def test_a_node_that_openvino_cannot_read_goes_to_the_cpu(rng):
    model = parse("(float[2, 3, 3] x) => (y) { a = Relu(x) b = Det(a) y = Neg(b) }")
    session = load(model)
    assert providers_of(session) == ["openvino", "cpu", "openvino"]
    check(session, model, {"x": random_array(rng, (2, 3, 3))})
    with pytest.raises(tenon.Error, match=r"Det.*OpenVINO"):
        load(model, fallback="false")


def test_the_bodies_of_control_flow():
    model = parse("""(float[n] x, int64 count) => (y) {
        y = Loop(count, "", x) <body = g (int64 i, bool go, float[n] a) => (bool on, float[n] d) {
            on = Identity(go)
            turn = Cast<to = 1>(i)
            b = Mul(turn, x)
            c = Tanh(b)
            d = Add(a, c) }> }""")
    session = load(model)
    steps = {step.provider: step.nodes for step in session.steps()}
    assert {"b", "c"} <= set(steps["openvino"])
    for x in (np.float32([0.5, -2]), np.float32([1, 2, 3])):
        (y,) = session.run(None, {"x": x, "count": np.array(3)})
        assert_same(y, x + np.tanh(x) + np.tanh(2 * x), rtol=1e-4)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_run_is_an_error_and_the_next_one_works(threads):
    model = parse("(float[n] a, float[m] b) => (y) { y = Add(a, b) }")
    session = load(model, threads)
    with pytest.raises(tenon.Error, match="OpenVINO"):
        session.run(None, {"a": np.ones(3, np.float32), "b": np.ones(4, np.float32)})
    check(session, model, {"a": np.ones(3, np.float32), "b": np.ones(1, np.float32)})


BEFORE_FAILURE = parse("""(float[i, j] a, float[k, l] b) => (y) {
  c = Softmax(a)  y = MatMul(c, b)
}""")


@pytest.mark.parametrize(("threads", "cached"), [(1, False), (2, False), (2, True)])
def test_a_failed_run_leaves_no_shape_in_the_nodes_before_it(rng, threads, cached, tmp_path):
    options = {"cache": str(tmp_path)} if cached else {}
    load(BEFORE_FAILURE, threads, **options)
    session = load(BEFORE_FAILURE, threads, **options)
    a, b = rng.random((2, 3), np.float32), rng.random((3, 4), np.float32)
    for wrong in (b, a.T):
        check(session, BEFORE_FAILURE, {"a": a, "b": b})
        with pytest.raises(tenon.Error, match="OpenVINO"):
            session.run(None, {"a": wrong, "b": b})
    check(session, BEFORE_FAILURE, {"a": a, "b": b})


def test_an_empty_batch_does_not_crash_a_recurrent_layer(rng):
    model = parse("""(float[2, n, 2] x, float[1, 9, 2] w, float[1, 9, 3] r) => (y) {
      y = GRU<hidden_size = 3>(x, w, r)
    }""")
    feeds = {"w": rng.random((1, 9, 2), np.float32), "r": rng.random((1, 9, 3), np.float32)}
    with pytest.raises(tenon.Error, match='"x" is empty'):
        load(model).run(None, {"x": np.zeros((2, 0, 2), np.float32), **feeds})


X = np.float32([3, 1, 3, 2, 3, 1])


@pytest.mark.parametrize(
    ("provider", "op", "inputs", "attributes"),
    [
        ("cpu", "Add", [WIDE, WIDE], {}),
        ("cpu", "Concat", [WIDE, WIDE], {"axis": 0}),
        ("cpu", "Equal", [WIDE, Constant(2**40 + 3)], {}),
        ("cpu", "Cast", [np.float32([1e12])], {"to": 7}),
        ("cpu", "Div", [np.int32([2**25 + 3]), np.int32([1])], {}),
        ("cpu", "Add", [np.uint8([200]), np.uint8([100])], {}),
        ("cpu", "Sub", [np.float64([1 + 1e-12]), np.float64([1])], {}),
        ("cpu", "Tile", [X.reshape(1, 2, 3, 1), np.array([2, 2, 2, 2])], {}),
        ("cpu", "Slice", [X, Constant([1]), Constant([1]), np.array([0])], {}),
        ("openvino", "Equal", [WIDE, Constant(3)], {}),
        ("openvino", "Gather", [X, np.array([5, -2])], {}),
        ("openvino", "Slice", [X, np.array([1]), np.array([2**63 - 1])], {}),
        ("openvino", "TopK", [X, Constant([4])], {"outputs": 2}),
    ],
)
def test_what_openvino_would_get_wrong_is_mended_or_refused(provider, op, inputs, attributes):
    model, feeds = op_model(op, inputs, **attributes)
    session = load(model)
    assert providers_of(session) == [provider]
    for actual, expected in zip(session.run(None, feeds), reference(model, feeds), strict=True):
        assert_same(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "options"),
    [
        ("Cast", [WIDE], {"to": 1}, {}),
        ("Less", [WIDE.astype(np.uint64)] * 2, {}, {}),
        ("Add", [WIDE, WIDE], {}, {"narrow_integers": "true"}),
    ],
)
def test_an_integer_that_does_not_fit_fails_the_run(op, inputs, attributes, options):
    model, feeds = op_model(op, inputs, **attributes)
    session = load(model, fallback="false", **options)
    check(session, model, {name: x % 1000 for name, x in feeds.items()})
    with pytest.raises(tenon.Error, match='"x0" holds 1099511627779, but OpenVINO computes'):
        session.run(None, feeds)


@pytest.mark.parametrize("device", ["cpu", "AUTO", "AUTO:NPU.7,CPU", "HETERO+CPU"])
def test_onnx_runtimes_names_and_lists_of_devices(layer, rng, device):
    options = {"device_type": device, "precision": "FP32", "num_of_threads": "1"}
    options |= {"num_streams": "1", "model_priority": "HIGH", "fallback": "false"}
    session = make_session(layer, providers=[("OpenVINOExecutionProvider", options)])
    check(session, layer, {"x": random_array(rng, (2, 64))})


def test_lower_precision_is_used_when_it_is_asked_for(layer, rng):
    feeds = {"x": random_array(rng, (8, 64))}
    error = np.abs(load(layer, precision="bf16").run(None, feeds)[0] - reference(layer, feeds)[0])
    assert error.max() < 0.5
    with open("/proc/cpuinfo") as processor:
        if "avx512_bf16" in processor.read():
            assert error.max() > 1e-3


def test_the_cache_tells_weights_apart(layer, rng, tmp_path):
    feeds = {"x": random_array(rng, (2, 64))}
    for _ in range(2):
        check(load(layer, cache_dir=str(tmp_path)), layer, feeds)
    assert len(list(tmp_path.glob("*.blob"))) == 1
    layer.graph.initializer[0].raw_data = random_array(rng, (64, 48)).tobytes()
    check(load(layer, cache=str(tmp_path)), layer, feeds)
    assert len(list(tmp_path.glob("*.blob"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "NPU.7"}, r'no device "NPU.7" here; its devices are: CPU'),
        ({"device": "HETERO:NPU.7,CPU"}, 'no device "NPU.7"'),
        ({"device": "GPU,CPU"}, 'option "device": expected a device such as CPU'),
        ({"device": ""}, 'option "device": expected'),
        ({"precision": "int8"}, 'expected f32, f16 or bf16, found "int8"'),
        ({"streams": "0"}, 'option "streams": expected 1 to 4096, found 0'),
        ({"threads": "-1"}, 'option "threads": expected 0 to 4096'),
        ({"priority": "first"}, "expected default, low, medium or high"),
        ({"load_config": "{}"}, r'unknown option "load_config".*device'),
    ],
)
def test_bad_options(layer, options, message):
    with pytest.raises(tenon.Error, match=message):
        make_session(layer, providers=[("openvino", options)])


def test_a_cpu_session_does_not_open_openvino(layer, build_dir, tmp_path):
    (tmp_path / "model.onnx").write_bytes(layer.SerializeToString())
    program = """if True:
        import tenon
        for provider in ("cpu", "openvino"):
            tenon.InferenceSession("model.onnx", providers=[provider])
            print("libopenvino" in open("/proc/self/maps").read())"""
    environment = os.environ | {"PYTHONPATH": str(build_dir / "python")}
    command = [sys.executable, "-c", program]
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert said.split() == ["False", "True"]
