"""`tenon explain`: its text and its JSON. test_explain_page.py has the page."""

import numpy as np
import onnx.parser
import pytest
from harness import make_model, node

X = np.zeros((2, 4), np.float32)
QUICK = ("--warmup", "0", "--runs", "2")


@pytest.fixture
def cli(cli, build_dir):
    cli.environment["TENON_PLUGIN_PATH"] = str(build_dir / "tests/plugins")
    return cli


@pytest.fixture
def chain(cli):
    nodes = [
        node("MatMul", ["x", "w"], ["product"], name="dense/product"),
        node("Add", ["product", "bias"], ["a"], name="dense/sum"),
        node("Softmax", ["a"], ["b"], name="first"),
        node("Softmax", ["b"], ["c"], name="second", axis=0),
        node("CumSum", ["c", "axis"], ["y"], name="last"),
    ]
    constants = {"w": np.eye(4, dtype=np.float32), "bias": X[0] + 1, "axis": np.int64(1)}
    return cli.write("chain.onnx", make_model(nodes, {"x": X}, constants=constants))


def parsed(cli, text):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
    return cli.write("m.onnx", model)


def rows(text):
    return [line.split() for line in text.splitlines()]


def names(report, indices):
    return [report["nodes"][i]["name"] for i in indices]


def copies(report):
    steps = [step for step in report["steps"] if step["role"] == "copy"]
    return sorted((*step["inputs"], step["from_memory"], step["to_memory"]) for step in steps)


def test_a_model_that_runs_where_it_was_asked_to(cli, chain):
    report = cli.json("explain", chain, *QUICK, "-t", "1")
    assert report["verdict"] == "Every node that needs a provider is on cpu."
    assert (report["providers"], report["threads"], report["error"]) == (["cpu"], 1, None)
    assert report["refusals"] == copies(report) == []
    assert report["inputs"] == [{"name": "x", "type": "float32[2, 4]"}]
    assert report["nodes"][0] == {
        "name": "dense/product",
        "operator": "MatMul",
        "fate": "provider",
        "provider": "cpu",
        "library": None,
        "refusals": [],
        "parent": None,
        "body": None,
        "inputs": [
            {"name": "x", "type": "float32[2, 4]", "constant": False},
            {"name": "w", "type": "float32[4, 4]", "constant": True},
        ],
        "outputs": [{"name": "product", "type": "float32[2, 4]", "constant": False}],
        "steps": [0],
    }
    assert report["fusions"] == [
        {"provider": "cpu", "kind": "MatMul+Add", "steps": [0], "node_count": 2}
    ]
    assert (report["timing"]["runs"], report["untimed_reason"]) == (2, None)
    assert all(step["ms"] > 0 for step in report["steps"])
    ms = pytest.approx(sum(step["ms"] for step in report["steps"]))
    assert report["totals"] == [
        {"role": "provider", "provider": "cpu", "node_count": 5, "step_count": 4, "ms": ms}
    ]
    assert cli.json("explain", chain, "--no-run", "--no-optimize")["fusions"] == []


def test_a_node_that_nobody_took_keeps_its_refusals(cli):
    model = parsed(
        cli, "g (float[2, 4] x, int64[2] t) => (y) { y = NegativeLogLikelihoodLoss(x, t) }"
    )
    report = cli.json("explain", model, "-p", "simulated", "--no-run")
    (whole,) = (n for n in report["nodes"] if n["name"] == "y")
    assert whole["fate"] == "expanded"
    assert [refusal["provider"] for refusal in whole["refusals"]] == ["simulated", "cpu"]


def test_refusals_and_copies(cli, chain):
    arguments = ("explain", chain, "-p", "simulated:exclude_ops=Softmax")
    report = cli.json(*arguments, *QUICK)
    assert report["verdict"] == "simulated took 3 of 5 nodes, and left 2 to cpu."
    (refusal,) = report["refusals"]
    assert (refusal["provider"], refusal["operator"]) == ("simulated", "Softmax")
    assert "exclude_ops" in refusal["reason"]
    assert names(report, refusal["nodes"]) == ["first", "second"]
    up, down = ("host", "simulated:0"), ("simulated:0", "host")
    assert copies(report) == [("a", *down), ("c", *up), ("x", *up), ("y", *down)]

    text = cli.text(*arguments, "--no-run")
    assert report["verdict"] in text
    assert ["2", "Softmax", *refusal["reason"].split(), "first"] in rows(text)
    assert [*down, "float32[2,", "4]", "a"] in rows(text)
    assert ["(copies)", "4"] in rows(text)
    assert "second" not in text
    assert f"second; refused by simulated: {refusal['reason']}" in cli.text(
        *arguments, "--no-run", "--nodes"
    )


def test_a_change_of_layout_is_no_fusion(cli):
    nodes = [node("Conv", ["x", "w"], ["a"]), node("Relu", ["a"], ["y"])]
    image, weight = np.ones((1, 8, 6, 6), np.float32), np.ones((8, 8, 3, 3), np.float32)
    model = cli.write("m.onnx", make_model(nodes, {"x": image}, constants={"w": weight}))
    report = cli.json("explain", model, "--no-run")
    assert "Transpose" in [step["kind"] for step in report["steps"]]
    assert [(f["kind"], f["node_count"]) for f in report["fusions"]] == [("Conv+Relu", 2)]


def test_nodes_that_are_taken_out(cli):
    model = parsed(
        cli,
        """g (float[n, 4] x) => (float[n, 4] y) <float[1] k = {2}, int64[1] zero = {0}> {
            [constant] root = Sqrt(k)
            [dead] nothing = Exp(x)
            [same] a = Identity(x)
            [kept] y = Mul(a, root)
        }""",
    )
    fates = {n["name"]: n["fate"] for n in cli.json("explain", model, "--no-run")["nodes"]}
    assert fates == {"constant": "folded", "dead": "unused", "same": "merged", "kept": "provider"}
    counts = [row[:2] for row in rows(cli.text("explain", model, "--no-run"))]
    assert all(["1", fate] in counts for fate in ("folded", "unused", "merged"))


def test_bodies_are_explained_and_timed_once(cli):
    model = parsed(
        cli,
        """g (bool c, float[4] x) => (float[4] y) {
            [gate] y = If(c) <
                then_branch = t () => (float[4] u) { [soft] s = Softmax(x) [neg] u = Neg(s) },
                else_branch = e () => (float[4] v) { [abs] v = Abs(x) }>
        }""",
    )
    arguments = ("explain", model, "-p", "simulated:exclude_ops=Softmax", *QUICK)
    report = cli.json(*arguments)
    nodes = {n["name"]: n for n in report["nodes"]}
    gate = report["nodes"].index(nodes["gate"])
    assert {name: (n["provider"], n["parent"], n["body"]) for name, n in nodes.items()} == {
        "gate": (None, None, None),
        "soft": ("cpu", gate, "then_branch"),
        "neg": ("simulated", gate, "then_branch"),
        "abs": ("simulated", gate, "else_branch"),
    }
    # A made-up bool is true.
    ms = {name: report["steps"][n["steps"][0]]["ms"] for name, n in nodes.items()}
    assert ms["abs"] == 0 < ms["soft"]
    outermost = sum(step["ms"] for step in report["steps"] if step["parent"] is None)
    assert sum(total["ms"] for total in report["totals"]) == pytest.approx(outermost)
    text = cli.text(*arguments)
    assert "soft in then_branch of gate" in text
    assert " s in then_branch of gate" in text


@pytest.mark.parametrize("in_environment", [False, True])
def test_a_ban_on_fallback_is_explained(cli, chain, in_environment):
    providers = "simulated:fallback=false:exclude_ops=Softmax+CumSum"
    if in_environment:
        cli.environment["TENON_PROVIDERS"] = providers
    arguments = ["explain", chain, "--no-run", *([] if in_environment else ["-p", providers])]
    result = cli.execute(*arguments)
    assert (result.returncode, result.stderr) == (1, b"")
    text = result.stdout.decode()
    assert "This session cannot be made: " in text
    assert "simulated took 2 of 5 nodes, and left 3 to cpu." in text
    assert {("2", "Softmax"), ("1", "CumSum")} <= {tuple(row[:2]) for row in rows(text)}


def test_a_ban_that_is_kept_is_no_failure(cli, chain):
    report = cli.json("explain", chain, "--no-run", "-p", "simulated:fallback=false")
    assert report["verdict"] == "Every node that needs a provider is on simulated."


@pytest.mark.parametrize("providers", ["simulated", "simulated:fallback=false"])
def test_nodes_that_nobody_takes_are_all_named(cli, chain, providers):
    providers += ":exclude_ops=MatMul+CumSum,cpu:exclude_nodes=dense/product+last"
    line = cli.error("explain", chain, "-p", providers)
    assert all(word in line for word in ('"dense/product"', '"last"', "=MatMul", "=CumSum"))


def test_a_model_that_cannot_run_is_explained_without_times(cli):
    model = parsed(
        cli,
        "g (float[n] x) => (float[2, 3] y) <int64[2] s = {2, 3}> { [fold] y = Reshape(x, s) }",
    )
    report = cli.json("explain", model, *QUICK)
    assert report["timing"] is None
    assert "fold" in report["untimed_reason"]
    assert [item["ms"] for item in report["steps"] + report["totals"]] == [None, None]
    assert f"No times: {report['untimed_reason']}" in cli.text("explain", model, *QUICK)
    timing = cli.json("explain", model, *QUICK, "--dim", "n=6")["timing"]
    assert timing["inputs"][0]["shape"] == [6]


def test_inputs_that_cannot_be_made_up_leave_no_times(cli):
    model = parsed(cli, "g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }")
    assert "only tensors can be made up" in cli.json("explain", model)["untimed_reason"]


def test_faults_in_the_options_are_errors(cli, chain):
    assert "cannot read absent.npy" in cli.error("explain", chain, "absent.npy")
    assert "absent/p.html" in cli.error("explain", chain, "--no-run", "--html", "absent/p.html")


def test_long_lists_are_shortened_unless_all_is_asked_for(cli):
    operators = ["Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Neg", "Sin", "Sqrt", "Tan", "Tanh"]
    nodes = [node(op, [f"v{i}"], [f"v{i + 1}"]) for i, op in enumerate(operators)]
    model = cli.write("m.onnx", make_model(nodes, {"v0": X}))
    arguments = ("explain", model, "--no-run", "-p", "simulated:share=0")
    assert "and 3 more (--nodes lists all)" in cli.text(*arguments)
    whole = cli.text(*arguments, "--nodes")
    assert all(["1", op] in [row[:2] for row in rows(whole)] for op in operators)
