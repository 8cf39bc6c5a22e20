"""The plugin ABI, through the plugins in tests/plugins."""

import numpy as np
import onnx
import pytest
from harness import make_model, node, op_model
from onnx import helper

import tenon

X = np.array([1, -2, 3], np.float32)


@pytest.fixture(autouse=True)
def _test_plugins(build_dir, monkeypatch):
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(build_dir / "tests/plugins"))


def load(model, *providers):
    model.opset_import.append(helper.make_opsetid("sample", 2))
    return tenon.InferenceSession(model.SerializeToString(), providers=list(providers) or None)


def sample(op, inputs, output, **attributes):
    return node(op, inputs, [output], domain="sample", **attributes)


def steps(session):
    return [(step.provider, step.name) for step in session.steps()]


def test_a_provider_in_plain_c_takes_its_nodes_and_the_cpu_the_rest():
    model = make_model([node("Neg", ["x"], ["n"]), node("Abs", ["n"], ["y"])], {"x": X})
    session = load(model, "PlainExecutionProvider")
    assert steps(session) == [("plain", "PlainNeg"), ("cpu", "Abs")]
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], abs(X))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("takes too much", "node 1 was not on offer"),
        ("no step", 'no step fills "y0"'),
        ("small struct", "TenonStep: expected a struct_size of at least"),
        ("unknown input", "input 0 is no constant"),
        ("fills its input", "not the partition's to fill"),
        ("no shape", "gave output 0 no shape"),
        ("negative shape", "negative dimension"),
        ("wrong shape", r"promises \[3\], found \[1000\]"),
        ("view past the end", "12 bytes at offset 4"),
        ("no task", "no task to fill output 0"),
        ("late output", "only a step with shapes from run"),
        ("run fails", 'Neg ".*": it was asked to fail'),
    ],
)
def test_a_provider_that_breaks_the_rules_gets_an_error(monkeypatch, fault, message):
    monkeypatch.setenv("PLAIN_FAULT", fault)
    model, feeds = op_model("Neg", [X])
    with pytest.raises(tenon.Error, match=message):
        load(model, "plain").run(None, feeds)


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("tpu", r'"tpu" is not installed.*Installed providers: .*plain, .*simulated, .*cpu'),
        (
            ("simulated", {"colour": "red"}),
            'unknown option "colour"; its options are: device .*, share',
        ),
        (("simulated", {"device": "1st"}), 'option "device": expected an integer, found "1st"'),
        (("simulated", {"lazy": "maybe"}), 'expected true or false, found "maybe"'),
        (("simulated", {"fail": "compile"}), 'provider "simulated": simulated failure of compile'),
    ],
)
def test_a_provider_that_was_asked_for_loads_or_fails(provider, message):
    with pytest.raises(tenon.Error, match=message):
        load(op_model("Add", [X, X])[0], provider)


def test_partitions_are_as_large_as_dependencies_allow(tmp_path):
    nodes = [
        node("Mul", ["x", "large"], ["a"]),
        node("Abs", ["x"], ["b"]),
        node("Add", ["a", "x"], ["c"]),
        node("Sub", ["b", "c"], ["y"]),
    ]
    x = np.ones(1000, np.float32)
    model = make_model(nodes, {"x": x}, constants={"large": x}, shapes={"x": ["n"]})
    load(model, ("simulated", {"export": tmp_path / "partition.onnx", "exclude_ops": "Abs+Sub"}))

    graph = onnx.load(tmp_path / "partition.onnx", load_external_data=False).graph
    assert [n.op_type for n in graph.node] == ["Mul", "Add"]
    assert ([i.name for i in graph.input], [o.name for o in graph.output]) == (["x"], ["c"])
    (weight,) = graph.initializer
    assert not weight.raw_data
    assert "_ORT_MEM_ADDR_" in weight.external_data[0].value


@pytest.mark.parametrize(("opset", "added"), [(1, 0), (2, 0), (3, 2), (7, 2)])
def test_an_operator_library_is_found_and_its_version_chosen(opset, added):
    model = make_model([sample("Scale", ["x"], "y", factor=2.0)], {"x": X})
    model.opset_import.append(helper.make_opsetid("sample", opset))
    session = tenon.InferenceSession(model.SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], 2 * X + added)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([sample("Scale", ["x"], "y")], 'attribute "factor": is required'),
        ([sample("Scale", ["x", "x"], "y")], 'Scale "y": expected at most 1 input, found 2'),
        ([sample("OnGpu", ["x"], "y", factor=1.0)], r'no provider can run .*OnGpu "y" \(cpu: '),
        ([sample("First", ["x"], "a"), sample("Second", ["a"], "y")], "First.*Second"),
    ],
)
def test_a_custom_node_that_cannot_run_is_named(nodes, message):
    with pytest.raises(tenon.Error, match=message):
        load(make_model(nodes, {"x": X}))


def test_an_exception_on_a_worker_thread_becomes_an_error():
    x = np.arange(1000, dtype=np.float32)
    session = load(make_model([sample("Scale", ["x"], "y", factor=1.0)], {"x": x}))
    with pytest.raises(tenon.Error, match="met a NaN"):
        session.run(None, {"x": np.where(x == 900, np.nan, x)})
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)


def test_plans_are_cached_by_shape_and_the_cache_is_bounded():
    session = load(make_model([sample("Count", ["x"], "y")], {"x": X}, shapes={"x": ["n"]}))

    def prepares_and_runs(length):
        return session.run(None, {"x": np.zeros(length, np.float32)})[0].tolist()

    assert [prepares_and_runs(n) for n in (1, 1, 2, 1)] == [[1, 1], [1, 2], [2, 3], [2, 4]]
    prepares = [prepares_and_runs(n)[0] for n in (*range(3, 200), 199, 190, 1)]
    assert prepares[-4:] == [199, 199, 199, 200]


def test_strings_made_in_a_run_outlive_it():
    nodes = [
        sample("Describe", ["x"], "words"),
        node("Concat", ["words", "words"], ["y"], axis=0),
        node("Unsqueeze", ["y", "axis"], ["z"]),
    ]
    session = load(make_model(nodes, {"x": X}, ["y", "z"], {"axis": [0]}))
    y, z = session.run(None, {"x": X})
    assert y.tolist() == ["the number 1 is positive", "the number 3 is positive"] * 2
    assert z.tolist() == [y.tolist()]
    assert session.run(["y"], {"x": -abs(X)})[0].shape == (0,)


def test_a_sequence_passes_between_steps():
    nodes = [
        node("Neg", ["x"], ["n"]),
        sample("Gather", ["x", "n"], "both"),
        node("Abs", ["x"], ["a"]),
        sample("Last", ["both"], "last"),
        node("Add", ["last", "a"], ["y"]),
    ]
    (y,) = load(make_model(nodes, {"x": X})).run(None, {"x": X})
    np.testing.assert_array_equal(y, abs(X) - X)
