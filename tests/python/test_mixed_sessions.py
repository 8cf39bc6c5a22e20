"""Sessions of the simulated device and the CPU: placement, copies, waits and failures."""

import numpy as np
import pytest
from harness import assert_same, parse, reference
from simulated import COPIES, WAITS

import tenon

X = np.float32([1, -2, 3])
EVERY_TIMING = pytest.mark.parametrize(
    "timing", [{"lazy": True}, {"lazy": True, "events": False}, {"delay": 300}], ids=str
)


def check(session, model, **feeds):
    feeds = {name: np.asarray(x) for name, x in feeds.items()}
    for actual, wanted in zip(session.run(None, feeds), reference(model, feeds), strict=True):
        assert_same(actual, wanted)


def calls_of_run(simulator, session, model, **feeds):
    simulator.calls()
    check(session, model, **feeds)
    return simulator.calls()


def copies_of_run(simulator, session, model, **feeds):
    """Counts the uploads and the downloads."""
    calls = calls_of_run(simulator, session, model, **feeds)
    return calls["upload"], calls["download"]


def nodes_on(session, provider):
    return {name for step in session.steps() if step.provider == provider for name in step.nodes}


# ---- Copies and waits ----

CHAIN = parse("""(float[3] x) => (y) <float[3] w = {6, 3, 8}> {
  a = Mul(x, w)  b = Add(a, x)  c = Abs(b)  d = Sub(c, w)  y = Max(d, a)
}""")


@EVERY_TIMING
@pytest.mark.parametrize(
    ("excluded", "copies"),
    [
        ("", (1, 1)),
        ("Abs", (2, 2)),  # a stays on the device while the CPU works.
        ("Abs+Sub+Max", (1, 2)),
        ("Mul+Add+Abs+Sub", (2, 1)),
        ("Mul+Add+Abs+Sub+Max", (0, 0)),
    ],
)
def test_values_are_copied_only_where_the_device_changes(simulator, timing, excluded, copies):
    session = simulator.load(CHAIN, exclude_ops=excluded, **timing)
    for x in (X, X + 1):
        assert copies_of_run(simulator, session, CHAIN, x=x) == copies
    names = [step.name for step in session.steps()]
    assert (names.count("CopyToDevice"), names.count("CopyToHost")) == copies


def test_a_repeated_run_makes_nothing_on_the_device(simulator):
    session = simulator.load(CHAIN, exclude_ops="Abs")
    check(session, CHAIN, x=X)
    calls = calls_of_run(simulator, session, CHAIN, x=-X)
    assert set(calls) <= {*COPIES, *WAITS, "record_event", "run", "late"}


@pytest.mark.parametrize("events", [True, False])
def test_the_host_does_not_wait_between_steps_of_one_device(simulator, events):
    simulator.load(CHAIN, events=events).run(None, {"x": X})
    kinds = [line.split()[0] for line in simulator.lines()]
    first, last = kinds.index("run"), len(kinds) - kinds[::-1].index("run")
    assert kinds[first:last].count("run") == 5
    assert not set(kinds[first:last]) & set(WAITS)


@pytest.mark.parametrize(("second_device", "copies"), [(0, (1, 1)), (1, (3, 3))])
def test_two_providers_of_one_device_share_its_values(simulator, second_device, copies):
    first = simulator.provider(exclude_ops="Abs", lazy=True)
    session = simulator.load(CHAIN, first, simulator.provider(device=second_device, lazy=True))
    assert not nodes_on(session, "cpu")
    assert copies_of_run(simulator, session, CHAIN, x=X) == copies


def test_a_shape_costs_no_copy(simulator):
    model = parse("""(float[n] x) => (y) <int64[1] one = {1}> {
      a = Neg(x)  s = Shape(a)  t = Concat<axis = 0>(one, s)  b = Reshape(a, t)  y = Abs(b)
    }""")
    assert copies_of_run(simulator, simulator.load(model), model, x=X) == (1, 1)


@EVERY_TIMING
def test_a_value_stays_on_the_device_from_one_stage_to_the_next(simulator, timing):
    model = parse("""(float[3] x) => (y) {
      a = Mul(x, x)  r = Relu(x)  i = NonZero(r)  y = Gather(a, i)
    }""")
    session = simulator.load(model, **timing)
    for x in (X, -X, X * X):
        assert copies_of_run(simulator, session, model, x=x) == (1, 1)


def test_a_step_on_the_cpu_spares_what_is_still_to_be_uploaded(simulator, rng):
    """Unique waits for device 1 alone. Its scratch takes the place of `a`, which device 0 needs."""
    model = parse("""(float[64] x, float[8] z) => (b, u) {
      e = Floor(z)  a = Neg(x)  c = Relu(e)  b = Abs(a)  u = Unique(c)
    }""")
    first = simulator.provider(exclude_ops="Neg+Floor+Unique+Relu", lazy=True)
    second = simulator.provider(exclude_ops="Neg+Floor+Unique", lazy=True, device=1)
    x = rng.random(64, np.float32)
    check(simulator.load(model, first, second), model, x=x, z=x[:8])


# ---- Control flow ----

LOOP = parse("""(int64 n, float[3] x) => (y) <float[3] w = {0.5, 1, -1}, bool go = {1}> {
  square = Mul(x, x)
  last = Loop(n, go, square) <body = b (i, c, v) => (c, t) { u = Mul(v, w) t = Add(u, square) }>
  y = Sub(last, x)
}""")


@EVERY_TIMING
@pytest.mark.parametrize("optimize", [False, True])
def test_a_value_carried_through_a_loop_stays_on_the_device(simulator, timing, optimize):
    session = simulator.load(LOOP, optimize=optimize, **timing)
    assert nodes_on(session, "simulated") == {"square", "u", "t", "y"}
    for n in (0, 1, 2, 9):
        assert copies_of_run(simulator, session, LOOP, n=n, x=X + n) == (1, 1)


@EVERY_TIMING
@pytest.mark.parametrize("on_cpu", ["square+y", "u+t"])
def test_values_enter_a_body_in_another_memory_once(simulator, timing, on_cpu):
    session = simulator.load(LOOP, exclude_nodes=on_cpu, **timing)
    check(session, LOOP, n=0, x=X)
    few, many = (copies_of_run(simulator, session, LOOP, n=n, x=X + n) for n in (1, 9))
    assert few == many


@EVERY_TIMING
@pytest.mark.parametrize("excluded", ["", "Mul", "Add", "Less"])
def test_a_loop_ends_by_a_condition_from_the_device(simulator, timing, excluded):
    model = parse("""(float x) => (y, all) <float limit = {100}, bool go = {1}, int64 n = {50}> {
      y, all = Loop(n, go, x) <body = b (i, c, v) => (more, t, u) {
        u = Mul(v, x)  t = Add(u, v)  more = Less(t, limit)
      }>
    }""")
    y, scanned = simulator.load(model, exclude_ops=excluded, **timing).run(
        None, {"x": np.array(2, np.float32)}
    )
    assert (y, scanned.tolist()) == (162, [4, 12, 36, 108])


@EVERY_TIMING
def test_a_scan_keeps_its_state_on_the_device(simulator, timing):
    model = parse("""(float[3] x, float[n, 3] rows) => (y, z) {
      start = Neg(x)  negated = Neg(rows)
      last, all = Scan(start, negated) <num_scan_inputs = 1, body = b (s, row) => (t, u) {
        t = Add(s, row)  u = Mul(t, row)
      }>
      y = Abs(last)  z = Abs(all)
    }""")
    session = simulator.load(model, **timing)
    for n in (1, 2, 7):
        rows = np.arange(3 * n, dtype=np.float32).reshape(n, 3)
        assert copies_of_run(simulator, session, model, x=X, rows=rows) == (2, 2)


BRANCH = parse("""(bool c, float[3] x) => (y) {
  a = Mul(x, x)
  b = If(c) <then_branch = t () => (p) { p = Add(a, a) }, else_branch = e () => (q) { q = Neg(a) }>
  y = Sub(b, a)
}""")


@EVERY_TIMING
def test_only_a_branch_on_the_cpu_needs_copies(simulator, timing):
    session = simulator.load(BRANCH, **timing)
    for c in (True, False):
        assert copies_of_run(simulator, session, BRANCH, c=c, x=X) == (1, 1)
    session = simulator.load(BRANCH, exclude_ops="Neg", **timing)
    assert copies_of_run(simulator, session, BRANCH, c=False, x=X) == (2, 2)
    check(session, BRANCH, c=True, x=X + 1)


def test_a_condition_from_the_device_has_a_copy_step(simulator):
    model = parse("""(bool c, float[3] x) => (y) {
      d = Not(c)
      y = If(d) <then_branch = t () => (p) { p = Abs(x) }, else_branch = e () => (q) { q = Neg(x) }>
    }""")
    session = simulator.load(model, lazy=True)
    assert copies_of_run(simulator, session, model, c=True, x=X) == (2, 2)
    assert [step.name for step in session.steps()].count("CopyToHost") == 2


@pytest.mark.parametrize(("other_branch", "skipped"), [("Neg(z)", 2), ("Neg(x)", 1)])
def test_bodies_share_the_copy_of_an_input(simulator, other_branch, skipped):
    model = parse(f"""(bool c, float[3] x, float[3] z) => (y) {{
      a = Mul(x, x)
      b = If(c) <then_branch = t () => (r) {{ s = Add(a, x) r = Sub(s, z) }},
                 else_branch = e () => (r) {{ r = {other_branch} }}>
      y = If(c) <then_branch = t () => (r) {{ r = Mul(b, x) }},
                 else_branch = e () => (r) {{ r = Abs(b) }}>
    }}""")
    session = simulator.load(model, lazy=True)
    assert copies_of_run(simulator, session, model, c=True, x=X, z=-X) == (2, 1)
    # What only the other branch reads is not copied.
    assert copies_of_run(simulator, session, model, c=False, x=X, z=-X) == (skipped, 1)


@EVERY_TIMING
def test_a_body_plans_with_a_shape_from_the_device(simulator, timing):
    model = parse("""(bool c, float[6] x, int64[2] s) => (y) {
      shape = Abs(s)
      y = If(c) <then_branch = t () => (p) { p = Reshape(x, shape) },
                 else_branch = e () => (q) { q = Expand(x, shape) }>
    }""")
    session = simulator.load(model, **timing)
    for s in ([-2, 3], [6, -1]):
        check(session, model, c=True, x=np.arange(6, dtype=np.float32), s=s)


def test_a_loop_may_outgrow_the_cache_of_plans_while_its_work_is_queued(simulator):
    """Each iteration has a plan of its own, and frees nothing, which would wait for the work."""
    model = parse("""(float[80] x) => (y) <int64 n = {80}, bool go = {1}, int64[1] zero = {0},
                                          int64[1] end = {80}> {
      y = Loop(n, go) <body = b (i, c) => (c, t) {
        start = Unsqueeze(i, zero)  rest = Slice(x, start, end)  t = ReduceMin<keepdims = 0>(rest)
      }>
    }""")
    x = np.arange(80, dtype=np.float32)
    (y,) = simulator.load(model, lazy=True, exclude_ops="Unsqueeze").run(None, {"x": x})
    assert_same(y, x)


@EVERY_TIMING
def test_sequences_and_strings_meet_values_of_the_device(simulator, timing):
    model = parse("""(float[3] x) => (y, words) <int64 at = {1}> {
      a = Neg(x)  both = SequenceConstruct(x, a)
      squares = SequenceMap(both) <body = b (v) => (t) { t = Mul(v, a) }>
      one = SequenceAt(squares, at)  y = Add(one, a)
      whole = Cast<to = 7>(y)  words = Cast<to = 8>(whole)
    }""")
    for excluded in ("", "SequenceConstruct+SequenceAt", "Mul"):
        y, words = simulator.load(model, exclude_ops=excluded, **timing).run(None, {"x": X})
        assert (y.tolist(), words.tolist()) == ([0, 6, 6], ["0", "6", "6"])


# ---- Placement ----

NAMED = parse("""(float[3] x) => (y) {
  ["stem"] a = Abs(x)  ["/layer1/sin"] b = Sin(a)  ["/layer1/cos"] c = Cos(b)
  ["/layer10/sin"] d = Sin(c)  ["stem2"] y = Neg(d)
}""")


@pytest.mark.parametrize(
    ("options", "on_cpu"),
    [
        ({"exclude_ops": "Sin"}, {"/layer1/sin", "/layer10/sin"}),
        ({"exclude_ops": "Cos+Neg"}, {"/layer1/cos", "stem2"}),
        ({"exclude_nodes": "stem"}, {"stem"}),
        ({"exclude_nodes": "stem+/layer1/*"}, {"stem", "/layer1/sin", "/layer1/cos"}),
        ({"exclude_nodes": "stem*", "exclude_ops": "Cos"}, {"stem", "stem2", "/layer1/cos"}),
    ],
)
def test_operators_and_nodes_are_kept_off_a_provider(simulator, options, on_cpu):
    session = simulator.load(NAMED, **options)
    assert nodes_on(session, "cpu") == on_cpu
    assert len(nodes_on(session, "simulated")) == 5 - len(on_cpu)
    check(session, NAMED, x=X)


# Nobody takes this node whole, so it runs as its definition.
DEFINED = parse("""(float[2, 3] x, int64[2] labels) => (y) {
  ["loss"] y = NegativeLogLikelihoodLoss(x, labels)
}""")


def test_the_definition_of_an_excluded_operator_is_kept_off_too(simulator):
    assert not nodes_on(simulator.load(DEFINED), "cpu")
    session = simulator.load(DEFINED, exclude_ops="NegativeLogLikelihoodLoss")
    assert nodes_on(session, "cpu")
    assert not nodes_on(session, "simulated")


def test_providers_are_asked_in_the_order_given(simulator):
    session = simulator.load(NAMED, ("cpu", {"exclude_ops": "Cos"}), simulator.provider())
    assert nodes_on(session, "simulated") == {"/layer1/cos"}


def test_the_environment_sets_these_options_too(simulator, monkeypatch):
    monkeypatch.setenv("TENON_PROVIDERS", "simulated:exclude_ops=Sin+Cos:exclude_nodes=stem2")
    assert nodes_on(simulator.load(NAMED, "cpu"), "simulated") == {"stem"}


@pytest.mark.parametrize("model", [NAMED, LOOP, BRANCH], ids=["chain", "loop", "branch"])
def test_a_provider_that_takes_everything_needs_no_fallback(simulator, model):
    assert not nodes_on(simulator.load(model, fallback=False), "cpu")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (NAMED, {"exclude_ops": "Cos"}, 'Cos "/layer1/cos".*exclude_ops'),
        (NAMED, {"share": 0}, "not in the device's share"),
        (LOOP, {"exclude_nodes": "t"}, 'Add "t".*exclude_nodes'),
        (BRANCH, {"exclude_ops": "Neg"}, 'Neg "q"'),
        (DEFINED, {"exclude_ops": "Neg"}, 'Loss "loss".*definition, Neg.*exclude_ops'),
    ],
    ids=["excluded", "refused", "in a loop", "in a branch", "in a definition"],
)
def test_a_forbidden_fallback_names_the_node_and_the_reason(simulator, model, options, message):
    with pytest.raises(tenon.Error, match=message) as failure:
        simulator.load(model, simulator.provider(fallback=False, **options), "cpu")
    assert "fallback" in str(failure.value)
    del failure


# ---- Failures ----

# It has a packed weight, a constant, two stages, a body, and values that cross both ways.
EVERYTHING = parse("""(float[1, 3] x) => (y, z, view)
    <float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}, float[3] k = {1, 2, 3}, int64 n = {2},
     int64[1] flat = {3}, bool go = {1}> {
  product = MatMul(x, w)  a = Reshape(product, flat)  b = Neg(a)  c = Mul(b, k)  i = NonZero(c)
  y = Loop(n, go, c) <body = b (j, more, v) => (more, t) { u = Neg(v)  t = Add(u, a) }>
  z = Gather(a, i)  view = Reshape(x, flat)
}""")
FAILURES = [
    *("select", "compile", "allocate", "create_stream", "create_event", "record_event"),
    *("prepare", "run", "late", *COPIES, *WAITS),
]


@pytest.mark.parametrize("kind", FAILURES)
def test_any_call_may_fail_and_the_session_goes_on(simulator, kind):
    x = X[np.newaxis]
    expected = reference(EVERYTHING, {"x": x})
    for turn in range(1, 100):
        options = {"fail": kind, "fail_at": turn, "lazy": turn % 2, "exclude_ops": "Neg"}
        session = message = None
        try:
            session = simulator.load(EVERYTHING, **options)
            session.run(None, {"x": x + 1})
        except tenon.Error as error:
            message = str(error)
        kinds = [line.split()[0] for line in simulator.lines()]
        if "failed" not in kinds:
            break
        if kind != "synchronize":  # Else the log has "failed" in its place.
            last = [k for k in kinds if k in ("run", *COPIES, "synchronize")][-1:]
            assert last in ([], ["synchronize"]), "work was left in the queue"
        assert f"simulated failure of {kind}" in str(message), turn
        if session is not None:
            for actual, wanted in zip(session.run(None, {"x": x}), expected, strict=True):
                assert_same(actual, wanted)
    assert message is None
    assert 1 < turn < 99


@EVERY_TIMING
def test_a_kernel_that_fails_late_fails_its_own_run_only(simulator, timing):
    model = parse("(float[3] x, int64[1] i) => (y) { g = Gather(x, i)  n = Neg(g)  y = Abs(n) }")
    session = simulator.load(model, exclude_ops="Neg", **timing)
    with pytest.raises(tenon.Error, match=r'Gather "g".*7'):
        session.run(None, {"x": X, "i": np.array([7])})
    check(session, model, x=X, i=[1])
