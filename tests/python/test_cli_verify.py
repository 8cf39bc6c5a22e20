"""tenon verify, and the inner values of tenon run. The simulated device supplies the faults."""

import json

import numpy as np
import onnx
import pytest
from harness import assert_same, make_model, node, parse, random_array
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator


@pytest.fixture
def verify(cli, build_dir):
    """Gives the JSON report, whose verdict must match the exit code."""
    cli.environment["TENON_PLUGIN_PATH"] = str(build_dir / "tests/plugins")

    def run(model, *arguments):
        result = cli.execute("verify", cli.write("m.onnx", model), *arguments, "--json")
        assert result.stderr == b""
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["passed"] else 1)
        return report

    return run


def findings(report):
    return [(f["kind"], *(n["name"] for n in f["nodes"])) for f in report["findings"]]


def save(cli, name, /, **arrays):
    np.savez(cli.folder / name, **arrays)
    return name


@pytest.fixture
def network(cli, rng):
    """A model, and all its values as ONNX's reference has them. x.npz holds its input."""
    nodes = [
        node("Conv", ["x", "w"], ["/a/c:0"], "first", pads=[1] * 4),
        node("Tanh", ["/a/c:0"], ["t"], "tanh"),
        node("Softmax", ["t"], ["s"], "softmax"),
        node("Conv", ["s", "w"], ["d"], "second"),
        node("Relu", ["d"], ["r"], "relu"),
        node("ReduceL2", ["r"], ["y"], "norm", axes=[2, 3]),
    ]
    x = {"x": random_array(rng, (1, 4, 5, 5))}
    model = make_model(nodes, x, constants={"w": random_array(rng, (4, 4, 3, 3))}, opset=17)
    save(cli, "x.npz", **x)
    values = ReferenceEvaluator(model).run(None, x, intermediate=True)
    return model, {n.output[0]: values[n.output[0]] for n in nodes} | x


# ---- Providers and optimisation ------------------------------------------------------------------


def test_a_right_model_passes(verify, network):
    report = verify(network[0], "--inner")
    assert (report["providers"], report["reference"]) == (["cpu"], ["cpu"])
    assert (report["passed"], report["findings"]) == (True, [])
    assert [(v["name"], v["comparison"]["agrees"]) for v in report["values"]] == [("y", True)]


@pytest.mark.parametrize("culprit", ["first", "softmax", "second", "relu", "norm"])
@pytest.mark.parametrize("memory", ["2048", "0"])
def test_a_fault_is_pinned_on_its_node(verify, network, culprit, memory):
    report = verify(network[0], "x.npz", "-p", f"simulated:wrong={culprit}", "--memory", memory)
    assert findings(report) == [("wrong", culprit)]
    assert report["findings"][0]["nodes"][0]["provider"] == "simulated"


def test_the_text_says_where_and_how_much(cli, verify, network):
    model, values = network
    cli.environment["TENON_PROVIDERS"] = "simulated:nan=second"
    (finding,) = verify(model, "x.npz")["findings"]
    worst = finding["comparison"]["worst"]
    assert (worst["index"], worst["actual"]) == ([0, 0, 0, 0], "NaN")
    assert float(worst["expected"]) == pytest.approx(values["d"][0, 0, 0, 0], rel=1e-4)
    text = cli.execute("verify", "m.onnx", "x.npz").stdout.decode()
    for part in ['First difference: Conv "second"', "Conv+Relu (2 nodes)", "found NaN"]:
        assert part in text
    assert text.endswith("\nFailed\n")


def test_a_fault_that_needs_its_fusion_is_reported_as_such(verify, network):
    report = verify(network[0], "-p", "simulated:wrong=Conv+Relu")
    assert findings(report) == [("wrong_as_group", "second", "relu")]
    assert verify(network[0], "-p", "simulated:wrong=Conv+Relu", "--no-optimize")["passed"]


def test_a_failure_during_the_search_keeps_what_is_known(verify, network):
    # Only a session that gives inner values too has a second download.
    report = verify(network[0], "-p", "simulated:wrong=relu:fail=download:fail_at=2")
    assert not report["values"][0]["comparison"]["agrees"]
    assert "download" in report["interruption"]


@pytest.mark.parametrize("seed", range(6))
def test_a_fault_is_found_in_a_random_split_of_a_random_graph(verify, seed):
    rng = np.random.default_rng(seed)
    names, nodes, constants = ["x"], [], {}
    for i in range(40):
        op = rng.choice(["MatMul", "Add", "Tanh", "Softmax", "Sub"])
        constants[f"w{i}"] = random_array(rng, (4, 4)) / 2
        second = {"MatMul": [f"w{i}"], "Add": [f"w{i}"], "Sub": [rng.choice(names[:-1] or ["w0"])]}
        nodes.append(node(op, [names[-1], *second.get(op, [])], [f"v{i}"], f"n{i}"))
        names.append(f"v{i}")
    model = make_model(nodes, {"x": np.ones((4, 4), "f")}, constants=constants)
    culprit, *on_cpu = (f"n{i}" for i in rng.permutation(40)[:15])
    provider = f"simulated:delay=0:exclude_nodes={'+'.join(on_cpu)}:wrong={culprit}"
    assert findings(verify(model, "-p", provider, "--inner")) == [("wrong", culprit)]


def test_the_reference_may_be_any_provider(verify, network):
    report = verify(network[0], "--against", "simulated:wrong=softmax")
    assert (report["reference"][0], findings(report)) == ("simulated", [("wrong", "softmax")])


def test_inner_finds_a_fault_that_the_outputs_hide(verify):
    model = parse("(float[8] x) => (y) { [exp] e = Exp(x) y = ArgMax(e) }")
    assert verify(model, "-p", "simulated:wrong=exp")["passed"]
    assert findings(verify(model, "-p", "simulated:wrong=exp", "--inner")) == [("wrong", "exp")]


def test_a_fault_in_a_body_names_its_loop(verify):
    model = parse("""(float[3] x) => (y) <int64 n = {2}> {
        a = Neg(x)
        [loop] b = Loop(n, "", a) <body = g(int64 i, bool c, float[3] v) => (c, w) { w = Sin(v) }>
        y = Abs(b) }""")
    report = verify(model, "-p", "simulated:wrong=Sin")
    assert findings(report) == [("wrong", "loop")]
    assert report["findings"][0]["nodes"][0]["provider"] == "simulated"


def test_a_fault_in_a_function_names_its_nodes(verify):
    model = parse("""(float[3] x) => (y) { [call] a = local.F(x) y = Abs(a) }
        <domain: "local", opset_import: ["": 23]>
        F (p) => (r) { [sin] q = Sin(p) [neg] r = Neg(q) }""")
    report = verify(model, "-p", "simulated:wrong=Sin")
    assert findings(report) == [("wrong", "call/sin", "call/neg")]


def test_sequences_are_compared_and_looked_through(verify):
    model = parse("""(float[4] x) => (s, y) <int64 i = {1}> {
        [sin] a = Sin(x) s = SplitToSequence(a) b = SequenceAt(s, i) [cos] y = Cos(b) }""")
    for culprit in ("sin", "cos"):
        assert findings(verify(model, "-p", f"simulated:wrong={culprit}")) == [("wrong", culprit)]


def test_random_operators_raise_no_alarm_and_hide_no_fault(verify):
    model = parse("""(float[64] x) => (r, y) {
        r = RandomNormalLike(x) b = Bernoulli(x) a = Add(r, b) [sin] y = Sin(a) }""")
    report = verify(model)
    assert report["passed"]
    assert {v["name"]: v["comparison"] is None for v in report["values"]} == {"r": True, "y": False}
    assert findings(verify(model, "-p", "simulated:wrong=sin")) == [("wrong", "sin")]


# ---- NaN and infinity ----------------------------------------------------------------------------

MASKED = """(float[2, 2] x, float[2, 2] mask) => (y) <float two = {2}> {
    harmless = Log(mask) known = IsNaN(harmless) a = Where(known, x, x)
    [add] b = Add(a, mask) [softmax] c = Softmax(b)
    d = Sub(two, c) e = Sub(d, x) [root] y = Sqrt(e) }"""


@pytest.mark.parametrize(
    ("x", "mask", "expected", "source"),
    [
        (0, [0, -np.inf], [], None),
        (9, [0, -np.inf], [("nan", "root")], None),
        (0, [-np.inf, -np.inf], [("nan", "softmax"), ("infinity", "add")], "mask"),
        (0, [0, np.nan], [("nan", "add")], "mask"),
    ],
)
def test_a_nan_is_traced_from_the_output(cli, verify, x, mask, expected, source):
    inputs = save(cli, "x.npz", x=np.full((2, 2), x, "f"), mask=np.array([[1, 1], mask], "f"))
    report = verify(parse(MASKED), inputs)
    assert (findings(report), report["passed"]) == (expected, not expected)
    if expected:
        assert report["findings"][-1]["source"] == source
        assert verify(parse(MASKED), inputs, "--allow-non-finite")["passed"]


@pytest.mark.parametrize(
    ("weight", "kind", "source", "passed"),
    [(np.nan, "nan", "w", False), (-np.inf, "infinity", "w", True), (0, "infinity", None, False)],
)
def test_what_a_weight_holds_is_told_from_what_a_node_makes(verify, weight, kind, source, passed):
    nodes = [node("Div", ["x", "w"] if weight == 0 else ["w", "x"], ["a"], "div")]
    nodes.append(node("Neg", ["a"], ["y"]))
    model = make_model(nodes, {"x": np.ones(2, "f")}, constants={"w": np.array([1, weight], "f")})
    report = verify(model)
    assert (findings(report), report["passed"]) == ([(kind, "div")], passed)
    assert (report["findings"][0]["source"], report["findings"][0]["index"]) == (source, [1])


# ---- Saved values --------------------------------------------------------------------------------


def test_saved_values_come_in_any_format(cli, verify, network):
    model, values = network
    for folder in ("npy", "pb", "test_data_set_0"):
        (cli.folder / folder).mkdir()
    for i, (name, value) in enumerate(values.items()):
        np.save(cli.folder / "npy" / name.replace("/", "_").replace(":", "_"), value)
        cli.write(f"pb/{i}.pb", numpy_helper.from_array(value, name))
    cli.write("test_data_set_0/input_0.pb", numpy_helper.from_array(values["x"]))
    cli.write("test_data_set_0/output_0.pb", numpy_helper.from_array(values["y"], "other"))
    cli.write("all.json", json.dumps({name: value.tolist() for name, value in values.items()}))
    save(cli, "all.npz", **values, w=np.zeros(1), foreign=np.zeros(1))
    for path, count in [("npy", 6), ("pb", 6), ("test_data_set_0", 1), ("all.json", 6)]:
        report = verify(model, "-e", path)
        assert [v["comparison"]["agrees"] for v in report["values"]] == [True] * count
    assert verify(model, "-e", "all.npz")["ignored"] == ["foreign"]
    report = verify(model, "x.npz", "-e", "t=npy/s.npy")
    assert findings(report) == [("wrong", "first", "tanh")]


def test_saved_values_tell_the_provider_from_the_other_runtime(cli, verify, network):
    model, values = network
    report = verify(
        model, "-e", save(cli, "y.npz", y=values["y"]), "x.npz", "-p", "simulated:wrong=relu"
    )
    assert (findings(report), report["reference_differs_too"]) == ([("wrong", "relu")], False)

    other = onnx.ModelProto.FromString(model.SerializeToString())
    other.graph.node[1].op_type = "Sigmoid"
    theirs = ReferenceEvaluator(other).run(None, {"x": values["x"]}, intermediate=True)
    report = verify(model, "-e", save(cli, "all.npz", **{name: theirs[name] for name in values}))
    assert (findings(report), report["reference_differs_too"]) == ([("wrong", "tanh")], True)


def test_a_saved_value_of_another_shape_is_a_difference(cli, verify, network):
    model, values = network
    report = verify(model, "-e", save(cli, "all.npz", **values | {"s": values["s"][0]}))
    assert findings(report) == [("wrong", "softmax")]
    assert "found float32[1, 4, 5, 5]" in report["findings"][0]["comparison"]["mismatch"]


def test_a_node_that_amplifies_an_error_is_not_blamed_for_it(cli, verify):
    model = parse("""(float[2] x) => (y) {
        [abs] a = Abs(x) [neg] b = Neg(a) [floor] c = Floor(b) y = Neg(c) }""")
    x = np.array([1, 2.5], "f")
    a = x * np.float32(1.0001)
    saved = save(cli, "all.npz", x=x, a=a, b=-a, c=np.floor(-a), y=-np.floor(-a))
    assert findings(verify(model, "-e", saved)) == [("drift", "floor"), ("largest_error", "abs")]
    assert findings(verify(model, "-e", saved, "--rtol", "1e-5")) == [("wrong", "abs")]


@pytest.mark.parametrize(
    ("dtype", "x", "saved", "flags", "agrees"),
    [
        ("f4", [1, 0], [1, 5e-4], [], True),
        ("f4", [1, 0], [1, 2e-3], [], False),
        ("f4", [1, 0], [1, 2e-3], ["--atol", "0.01"], True),
        ("f4", [1, 1], [1, 1.01], ["--rtol", "float32=0.1", "--rtol", "0"], True),
        ("f4", [1, 1], [1, 1.01], ["--rtol", "float16=0.1"], False),
        ("f4", [1, -1e4], [1.01, -1e4], [], False),
        ("f2", [1, 1], [1, 1.01], [], True),
        ("f8", [1, 1], [1, 1.00001], [], False),
        ("i8", [2**62, 0], [2**62 + 1, 0], ["--rtol", "1"], False),
    ],
)
def test_tolerances(cli, verify, dtype, x, saved, flags, agrees):
    arrays = {"x": np.array(x, dtype)}
    model = make_model([node("Identity", ["x"], ["y"])], arrays)
    path = save(cli, "all.npz", **arrays, y=np.array(saved, dtype))
    assert verify(model, "-e", path, *flags)["passed"] == agrees


def test_half_precision_on_the_way_widens_the_tolerance(cli, verify):
    model = parse("(float[1] x) => (y) { h = Cast <to = 10> (x) y = Cast <to = 1> (h) }")
    x = np.ones(1, "f")
    assert verify(model, "-e", save(cli, "all.npz", x=x, y=x * np.float32(1.01)))["passed"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--rtol", "-1"], 2, '--rtol: expected [TYPE=]NUMBER, with 0 or more, found "-1"'),
        (["--atol", "int8=1"], 2, "expected one of the types float32, "),
        (["--against", "none"], 1, "the reference (none, which --against changes) cannot load"),
        (["-e", "y.npz"], 1, 'no value for input "x"; give -i NAME=FILE'),
        (["-e", "x.npz"], 1, "expected an output or an inner value that is not random"),
        (["-e", "q.npz"], 1, 'expected values with the model\'s names, found "q"'),
        (["-e", "q=y.npz"], 1, 'the model computes no value "q"'),
        (["-e", "y.npz", "-e", "y.npz"], 1, '"y" is in y.npz too'),
        (["-e", "case"], 1, "such as case/test_data_set_0"),
        (["-e", "absent.npz"], 1, "cannot read absent.npz"),
    ],
)
def test_bad_arguments(cli, network, arguments, status, message):
    model, values = network
    save(cli, "y.npz", y=values["y"])
    save(cli, "q.npz", q=values["y"])
    (cli.folder / "case/test_data_set_0").mkdir(parents=True)
    assert message in cli.error("verify", cli.write("m.onnx", model), *arguments, status=status)


def test_names_cannot_drive_the_terminal(cli):
    name = "a\x1b[2J\n"
    model = make_model([node("Log", ["x"], [name], name)], {"x": np.ones(1, "f")})
    text = cli.execute("verify", cli.write("m.onnx", model), "--range", "x=-2,-1").stdout.decode()
    assert r'First NaN: Log "a\x1b[2J\x0a"' in text
    assert "\x1b" not in text


# ---- tenon run --outputs -------------------------------------------------------------------------


def test_run_gives_inner_values(cli, network):
    model, values = network
    cli.text("run", cli.write("m.onnx", model), "x.npz", "--outputs", "d,/a/c:0,y", "-o", "o.npz")
    with np.load(cli.folder / "o.npz") as outputs:
        assert list(outputs) == ["d", "/a/c:0", "y"]
        for name in outputs:
            assert_same(outputs[name], values[name], atol=1e-5)


def test_run_helps_to_find_a_name(cli):
    model = parse("""(float[1] x, bool c) => (y) {
        [sine] "/encoder/Sin_output_0" = Sin(x) "a,b" = Neg("/encoder/Sin_output_0")
        [choice] y = If(c) <then_branch = t() => (hidden) { hidden = Abs("a,b") },
                            else_branch = e() => (other) { other = Neg(x) }> }""")
    run = ["run", cli.write("m.onnx", model), "--random", "--outputs"]
    for name, advice in [
        ("/encoder/sin_ouput_0", 'the nearest names are "/encoder/Sin_output_0"'),
        ("Sin_out", 'the nearest names are "/encoder/Sin_output_0"'),
        ("sine", 'that is a node, which gives "/encoder/Sin_output_0"'),
        ("hidden", 'inside If "choice"'),
    ]:
        assert advice in cli.error(*run, name)
    assert [output["name"] for output in cli.json(*run, r"a\,b,x")["outputs"]] == ["a,b", "x"]
