"""Operators that are Python functions."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from harness import assert_same, parse

import tenon

X = np.float32([[1, -2, 3], [0, 5, -6]])


def load(nodes, function, outputs="y", options=None, **declared):
    options = options or tenon.SessionOptions()
    options.register_operator(function, "local", "F", **declared)
    return tenon.InferenceSession(parse(f"(float[n, 3] x) => ({outputs}) {{ {nodes} }}"), options)


def scale(x, factor=2.0):
    return x.astype(np.float64) * factor


def test_it_runs_between_other_nodes_and_in_a_pickle():
    options = tenon.SessionOptions()
    options.register_operator(scale, "local")
    nodes = "a = Relu(x) b = local.scale<factor = 3.0>(a) c = local.scale(b) y = Add(c, x)"
    session = tenon.InferenceSession(parse(f"(float[n, 3] x) => (y) {{ {nodes} }}"), options)
    assert session.get_outputs()[0].type == "tensor(float)"
    for one in (session, pickle.loads(pickle.dumps(session))):
        assert_same(one.run(None, {"x": X})[0], 6 * np.maximum(X, 0) + X)
    with pytest.raises(tenon.Error, match="scale"):
        tenon.InferenceSession(parse(f"(float[n, 3] x) => (y) {{ {nodes} }}"))


def test_it_gets_every_kind_of_attribute_and_absent_inputs():
    seen = {}

    def look(x, absent, again, **attributes):
        seen.update(attributes, absent=absent)
        return x + again

    attributes = 'i = 1, f = 0.5, s = "é", ii = [1, 2], ff = [1.5], ss = ["a", ""], t = int8[1] {7}'
    assert_same(load(f'y = local.F<{attributes}>(x, "", x)', look).run(None, {"x": X})[0], 2 * X)
    assert_same(seen.pop("t"), np.int8([7]))
    assert seen == {
        "i": 1,
        "f": 0.5,
        "s": "é",
        "ii": [1, 2],
        "ff": [1.5],
        "ss": ["a", ""],
        "absent": None,
    }


def test_outputs_have_any_types_and_shapes():
    def describe(x):
        return x[x > 0], [str(v) for v in x[0]], int(x.size), x.T

    types = [None, str, np.int64, ml_dtypes.bfloat16]
    a, b, c, d = load("a, b, c, d = local.F(x)", describe, "a, b, c, d", output_types=types).run(
        None, {"x": X}
    )
    assert_same(a, X[X > 0])
    assert b.tolist() == ["1.0", "-2.0", "3.0"]
    assert_same(c, np.int64(6))
    assert_same(d, X.T.astype(ml_dtypes.bfloat16))
    (c,) = load('"", "", c = local.F(x)', describe, "c", output_types=types).run(None, {"x": X})
    assert c == 6
    a, b = load("a, b = local.F(x)", np.modf, "a, b").run(None, {"x": X / 2})
    assert_same(a + b, X / 2)


def test_it_may_keep_and_change_its_inputs():
    kept = []

    def spoil(x):
        kept.append(x)
        x += 1
        return x

    session = load("a = Neg(x) b = local.F(a) y = Sub(b, a)", spoil)
    for x in (X, 2 * X):
        assert_same(session.run(None, {"x": x})[0], np.ones_like(X))
    del session
    assert_same(kept[0], 1 - X)


def test_its_exception_is_the_cause_and_the_session_goes_on():
    def picky(x):
        return x if len(x) == 2 else {}["rows"]

    session = load("y = local.F(x)", picky)
    with pytest.raises(tenon.Fail, match=r"local\.F.*KeyError: 'rows'") as raised:
        session.run(None, {"x": X[:1]})
    assert isinstance(raised.value.__cause__, KeyError)
    assert_same(session.run(None, {"x": X})[0], X)


def test_a_keyboard_interrupt_passes_through():
    def stop(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load("y = local.F(x)", stop).run(None, {"x": X})


@pytest.mark.parametrize(
    ("nodes", "function", "types", "cause"),
    [
        ("y = local.F<fctor = 1.0>(x)", scale, None, r"takes \(x, factor=2.0\).*'fctor'"),
        ("y = local.F(x, x, x)", scale, None, "the node has 3 inputs"),
        ("y, z = local.F(x)", scale, None, "expected a tuple of 2 outputs, found 1"),
        ("y, z = local.F(x)", scale, [None], "expected at most 1 outputs, found 2"),
        ("y = local.F(x)", lambda x: None, None, "output 0: expected an array, found None"),
        (
            "y = local.F(x)",
            lambda x: x / 2,
            [np.int64],
            "output 0: expected int64 elements, found 0.5",
        ),
        ("y = local.F(x)", 3, None, "expected a function, found 3"),
    ],
)
def test_a_misfit_is_named(nodes, function, types, cause):
    with pytest.raises(tenon.Error, match=cause):
        load(nodes, function, output_types=types).run(None, {"x": X})


def test_it_runs_on_many_threads_and_may_run_a_session_itself():
    inner = tenon.InferenceSession(parse("(float[n, 3] x) => (y) {y = Neg(x)}"))
    options = tenon.SessionOptions(execution_mode=tenon.ExecutionMode.ORT_PARALLEL)
    nodes = "a = local.F(x) b = Abs(x) c = local.F(b) y = Add(a, c)"
    session = load(nodes, lambda x: inner.run(None, {"x": x})[0], options=options)
    with ThreadPoolExecutor(4) as pool:
        for i, (y,) in enumerate(pool.map(lambda i: session.run(None, {"x": X * i}), range(40))):
            assert_same(y, -(X + abs(X)) * i)


def test_an_object_that_is_its_sessions_operator_is_collected():
    class Owner:
        def __init__(self):
            self.session = load("y = local.F(x)", self.double)

        def double(self, x):
            return 2 * x

    owner = Owner()
    assert_same(owner.session.run(None, {"x": X})[0], 2 * X)
    held = weakref.ref(owner)
    del owner
    gc.collect()
    assert held() is None
