"""If, Loop, Scan and SequenceMap, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from harness import assert_same, check, check_fails, make_session, parse, random_array, step_names
from onnx import helper, numpy_helper
from properties import ints

pytestmark = pytest.mark.also_on_gpu

X = np.arange(6, dtype=np.float32).reshape(2, 3)
YES, NO = np.array(True), np.array(False)


def test_if_reads_inputs_weights_and_results_from_every_outer_scope():
    model = parse("""(bool a, bool b, float[N, 3] x) => (y, z) <float[3] w = {1, 2, 3}> {
      n = Neg(x)
      y, z = If(a) <
        then_branch = t () => (p, p) {
          m = Mul(n, w)
          p = If(b) <then_branch = tt () => (q) { q = Add(m, x) }, else_branch = te () => (w) {}>
        },
        else_branch = e () => (x, n) {}>
    }""")
    w = np.float32([1, 2, 3])
    check(model, {"a": YES, "b": YES, "x": X}, [x := -X * w + X, x])
    check(model, {"a": YES, "b": NO, "x": X}, [w, w])
    check(model, {"a": NO, "b": NO, "x": X}, [X, -X])


def test_outputs_of_a_body_share_no_memory():
    model = parse("""(bool c, float[2, 3] x) => (y, z, v) <float[1] w = {7}> {
      y, z, v = If(c) <then_branch = t () => (x, x, w) {}, else_branch = e () => (x, x, w) {}>
    }""")
    session, x = make_session(model), X.copy()
    for _ in range(2):
        outputs = session.run(None, {"c": YES, "x": x})
        for output, expected in zip(outputs, [X, X, np.float32([7])], strict=True):
            assert_same(output, expected)
            output += 1


def test_a_body_may_shadow_an_outer_name():
    model = parse("""(int64 n, float x) => (y, z) {
      y = Loop(n, "", x) <body = b (i, c, x) => (c, t) { t = Add(x, x) }>
      z = Neg(x)
    }""")
    check(model, {"n": np.array(3), "x": np.float32(1)}, [np.float32(8), np.float32(-1)])


def test_a_branch_that_is_always_taken_joins_the_graph():
    text = """(float[%s, 1, 3] x) => (y) <int64[1] one = {1}, float[3, 1] w = {1, 2, 3}> {
      size = Shape<end = 1>(x)
      c = Equal(size, one)
      p = If(c) <
        then_branch = t () => (q) { s = Squeeze(x, one) q = MatMul(s, w) },
        else_branch = e () => (x) {}>
      y = Relu(p)
    }"""
    x = np.float32([[[1, -2, 3]]])
    for size in (1, "N"):
        check(parse(text % size), {"x": x}, np.float32([[6]]))
    check(parse(text % 2), {"x": -X[:, None]}, np.zeros((2, 1, 3), np.float32))
    assert step_names(parse(text % 1)) == ["Squeeze", "MatMul+Relu"]
    assert "If" in step_names(parse(text % "N"))


def test_branches_of_different_shapes_promise_nothing_about_either():
    model = parse("""(bool c, float[2, 3] x) => (y) {
      p = If(c) <then_branch = t () => (x) {}, else_branch = e () => (q) { q = Transpose(x) }>
      y = Shape(p)
    }""")
    check(model, {"c": YES, "x": X}, ints(2, 3))
    check(model, {"c": NO, "x": X}, ints(3, 2))


GROWING = """(int64 n, bool go, float limit, float[K] start) => (last, sums) {
  last, sums = Loop(%s, start) <body = b (int64 i, bool c, float[1] v) => (more, longer, sum) {
    f = Cast<to = 1>(i)
    zero = Constant<value_ints = [0]>()
    u = Unsqueeze(f, zero)
    longer = Concat<axis = 0>(v, u)
    sum = ReduceSum<keepdims = 0>(longer)
    more = Less(sum, limit)
  }>
}"""


@pytest.mark.parametrize(
    ("controls", "n", "go", "limit", "iterations"),
    [
        ("n, go", 4, True, 99, 4),
        ("n, go", 9, True, 3, 3),
        ("n, go", 4, False, 99, 0),
        ("n, go", 0, True, 99, 0),
        ("n, go", -5, True, 99, 0),
        ('"", go', 1, True, 10, 5),
        ('n, ""', 70, False, 1e9, 70),
        ('n, ""', 9, False, 3, 3),
    ],
)
def test_loop_carries_a_value_that_outgrows_its_declared_shape(controls, n, go, limit, iterations):
    feeds = {"n": np.array(n), "go": np.array(go), "limit": np.float32(limit), "start": X[0, :1]}
    steps = np.arange(iterations, dtype=np.float32)
    check(parse(GROWING % controls), feeds, [np.append(X[0, :1], steps), steps.cumsum()])


def test_a_loop_that_never_runs_gives_its_scan_outputs_their_rank():
    model = parse("""(int64 n, float[2, 3] x) => (last, a, b) {
      last, a, b = Loop(n, "", x) <body = b (i, c, v) => (c, v, x, float[2, 3] t) { t = Neg(v) }>
    }""")
    nothing = np.zeros((0, 2, 3), np.float32)
    check(model, {"n": np.array(0), "x": X}, [X, nothing, nothing])


def test_loop_counters_have_the_rank_that_the_body_declares():
    model = parse("""(int64[1] n) => (y, z) {
      y, z = Loop(n, "") <body = b (int64[1] i, bool[1] c) => (c, i, c) {}>
    }""")
    check(model, {"n": ints(2)}, [ints(0, 1)[:, None], np.ones((2, 1), bool)])


def test_carried_values_may_swap_and_may_not_be_overwritten():
    model = parse("""(int64 n, float[2, 3] x) => (a, b, history, after) {
      m = Neg(x)
      a, b, history = Loop(n, "", x, m) <body = b (i, c, p, q) => (c, q, r, p) { r = Add(p, m) }>
      after = Abs(m)
    }""")
    check(model, {"n": np.array(3), "x": X}, [-2 * X, -X, np.stack([X, -X, 0 * X]), X])


def test_nested_loops_run_from_many_threads():
    model = parse("""(int64 n, float x) => (y) {
      y = Loop(n, "", x) <body = outer (i, c, v) => (c, w) {
        w = Loop(i, "", v) <body = inner (j, d, u) => (d, t) { t = Add(u, x) }>
      }>
    }""")
    session = make_session(model)

    def total(n):
        return session.run(None, {"n": np.array(n), "x": np.float32(2)})[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(30))) == [2 + n * (n - 1) for n in range(30)]


def test_a_loop_builds_a_sequence_that_sequence_map_reads():
    model = parse("""(int64 n, float[N, 3] x) => (y) {
      empty = SequenceEmpty()
      s = Loop(n, "", empty) <body = b (i, c, v) => (c, longer) {
        f = Cast<to = 1>(i)
        scaled = Mul(x, f)
        longer = SequenceInsert(v, scaled)
      }>
      t = SequenceMap(s, x, s) <body = m (a, b, c) => (r) { d = Sub(a, b) r = Sum(d, c, x) }>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(t)
    }""")
    check(model, {"n": np.array(4), "x": X}, np.stack([2 * i * X for i in range(4)]))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, object, ml_dtypes.int4, ml_dtypes.uint2])
def test_scan_moves_any_type_along_any_axis(rng, dtype):
    for _ in range(12):
        shape = rng.integers(0 if rng.random() < 0.2 else 1, 4, rng.integers(1, 4))
        x = random_array(rng, shape, dtype)
        source, target = rng.integers(-x.ndim, x.ndim, 2)
        backwards, prepend = rng.integers(0, 2, 2)
        model = parse(
            f"""(x) => (y) {{ y = Scan(x) <num_scan_inputs = 1, body = b (s) => (s) {{}},
                scan_input_axes = [{source}], scan_input_directions = [{backwards}],
                scan_output_axes = [{target}], scan_output_directions = [{prepend}]> }}""",
            opset=25,
        )
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input[0].type.CopyFrom(helper.make_tensor_type_proto(element, x.shape))
        expected = np.moveaxis(np.flip(x, source) if backwards != prepend else x, source, target)
        check(model, {"x": x}, expected)


def test_scan_of_opset_8_pads_short_sequences():
    model = parse(
        """(int64[2] lengths, float[2] start, float[2, 3] x) => (last, sums) {
          last, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b (s, v) => (t, t) { t = Add(s, v) }>
        }""",
        opset=8,
    )
    feeds = {"lengths": ints(3, 2), "start": np.float32([10, 20]), "x": X}
    check(model, feeds, [np.float32([13, 27]), np.float32([[12, 13, 13], [24, 27, 0]])])
    check_fails(model, feeds | {"lengths": ints(3, 4)}, '"sequence_lens": expected 1 to 3, found 4')


def test_both_branches_use_one_large_weight(rng):
    model = parse("""(bool c, float[2, 40] x) => (y) {
      y = If(c) <then_branch = t () => (p) { p = MatMul(x, w) },
                 else_branch = e () => (r) { q = MatMul(x, w) r = Relu(q) }>
    }""")
    x, w = random_array(rng, (2, 40)), random_array(rng, (40, 40))
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    check(model, {"c": YES, "x": x}, x @ w, atol=1e-5)
    check(model, {"c": NO, "x": x}, np.maximum(x @ w, 0), atol=1e-5)


@pytest.mark.cpu_only("a GPU words it otherwise: see test_gpu_device.py")
def test_a_failure_in_a_body_names_the_way_there_and_spoils_nothing():
    model = parse("""(int64 n, float[2, 3] x) => (y) {
      y = Loop(n, "") <body = b (i, c) => (c, row) { row = Gather(x, i) }>
    }""")
    session = make_session(model)
    with pytest.raises(Exception, match='Loop "y": iteration 2: Gather "row"'):
        session.run(None, {"n": np.array(3), "x": X})
    assert_same(session.run(None, {"n": np.array(2), "x": X})[0], X)


SAME = "body = b (i, c, v) => (c, v) {}"
LONGER = "t = Concat<axis = 0>(v, v)"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = If(cs) <then_branch = t () => (x) {}, else_branch = e () => (x) {}>", "one element"),
        (
            "y = If(c) <then_branch = t () => (x) {}, else_branch = e () => (n) {}>",
            "else_branch: output 0: expected float32, found int64",
        ),
        (
            "y = If(c) <then_branch = t () => (x, x) {}, else_branch = e () => (x) {}>",
            "then_branch: expected 0 inputs and 1 outputs, found 0 and 2",
        ),
        (f"y = Loop(ns, c, x) <{SAME}>", '"M": expected one element'),
        (f"y = Loop(n, c, x, x) <{SAME}>", "one for each carried value"),
        ("y = Loop(n, c, x) <body = b (i, c, v) => (v, v) {}>", "output 0: expected bool"),
        ("y = Loop(n, c, x) <body = b (i, c, v) => (cs, v) {}>", "condition: expected one"),
        ("y = Loop(n, c, x) <body = b (i, c, v) => (c, i) {}>", "output 1: expected float32"),
        ("y = Loop(n, c, x) <body = b (i, c, int32 v) => (c, v) {}>", "input 2: expected int32"),
        (
            f"z, y = Loop(n, c, x) <body = b (i, c, v) => (c, t, t) {{ {LONGER} }}>",
            r"expected shape \[4, 3\] in every iteration, found \[8, 3\] in iteration 1",
        ),
        (
            "y = Loop(n, c) <body = b (i, c) => (c, s) { s = SequenceConstruct(x) }>",
            "output 1: expected a tensor",
        ),
        (
            f"y = Scan(x, x) <num_scan_inputs = 1, body = b (v, s) => (t) {{ {LONGER} }}>",
            "state 0: expected it to keep shape",
        ),
        ("y = Scan(x) <num_scan_inputs = 2, body = b (s) => (s) {}>", "expected 1 to 1, found 2"),
        ("y = Scan(n) <num_scan_inputs = 1, body = b (s) => (s) {}>", "rank 0, found 0"),
        (
            "y = Scan(x, x) <num_scan_inputs = 2, scan_input_axes = [0, 1],"
            " body = b (s, t) => (s) {}>",
            "every input to have 2 along its axis",
        ),
        (
            "y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [2], body = b (s) => (s) {}>",
            "output 0: expected an axis of a tensor of rank 2, found 2",
        ),
        (
            "s = SequenceConstruct(x) t = SequenceConstruct(x, x)"
            " y = SequenceMap(s, t) <body = b (p, q) => (p) {}>",
            "every sequence to have 1 members, found 2",
        ),
        (
            "z = local.First(x) y = If(c) <then_branch = t () => (p) { p = local.Second(z) },"
            " else_branch = e () => (q) { q = local.Third(x) }>",
            "local.First.*local.Second.*local.Third",
        ),
    ],
)
def test_refusals(nodes, message):
    model = parse(f"(bool c, bool[2] cs, int64 n, int64[2] ns, float[2, 3] x) => (y) {{ {nodes} }}")
    feeds = {"c": YES, "cs": np.ones(2, bool), "n": np.array(2), "ns": ints(1, 2), "x": X}
    check_fails(model, feeds, message)
