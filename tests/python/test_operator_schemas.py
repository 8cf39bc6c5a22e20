"""tenon/plugin/library.h, through custom_ops/example and tests/plugins/sample_operators.cc."""

import os
import re

import numpy as np
import pytest
from harness import Constant, check_op, check_op_fails, make_model, node, op_model, run, step_names
from installed import ROOT
from onnx import TensorProto, numpy_helper
from properties import check_forms, random_shape

import tenon

X = np.float32([1, -2, 3])
ONE = np.int64(1)
GUIDE = (ROOT / "docs/writing-operators.md").read_text()


@pytest.fixture(autouse=True)
def _libraries(build_dir, monkeypatch):
    monkeypatch.setenv(
        "TENON_PLUGIN_PATH", f"{build_dir}/tests/plugins:{build_dir}/examples/plugins"
    )


def domain_of(op):
    return "com.example" if op == "ScaleColumns" else "sample"


@pytest.mark.parametrize("seed", range(10))
def test_the_example_at_any_rank(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(random_shape(rng, 1)).astype(np.float32)
    scale = rng.standard_normal(x.shape[-1]).astype(np.float32)
    attributes = {"alpha": 3.0} if seed % 2 else {}
    expected = attributes.get("alpha", 1) * x * scale
    check_forms("ScaleColumns", [x], [scale], expected, domain="com.example", **attributes)


@pytest.mark.parametrize("seed", range(10))
def test_formulas_an_optional_input_scratch_and_a_packed_constant(seed):
    rng = np.random.default_rng(seed)
    window, stride = int(rng.choice([1, 3, 5])), int(rng.integers(1, 4))
    x, w = (rng.standard_normal(n).astype(np.float32) for n in (rng.integers(5, 300), window))
    windows = np.lib.stride_tricks.sliding_window_view(x, window)[::stride]
    y = np.median(windows * w[::-1], axis=1)
    bias = rng.standard_normal(len(y)).astype(np.float32)
    arguments = {"domain": "sample", "stride": stride, "static": bool(seed % 2)}
    check_op("Median", [x, Constant(w)], y, **arguments)
    check_op("Median", [x, Constant(w), bias], y + bias, **arguments)


def test_division_rounds_down_below_zero():
    check_op("Median", [X[:2], Constant(X)], X[:0], domain="sample", stride=2)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_variadic_inputs_and_a_rule_that_reads_an_input(rng, count):
    parts = [rng.integers(0, 99, rng.integers(1, 4), np.int32) for _ in range(count)]
    expected = np.tile(np.concatenate(parts), 3)
    for times in (np.int32(3), np.int64(3), Constant(3)):
        for static in (False, True):
            check_op("Join", [times, *parts], expected, domain="sample", static=static)


def test_variadic_outputs_may_be_left_out():
    model = make_model([node("Copies", ["x"], ["a", "", "c", "d"], domain="sample")], {"x": X})
    np.testing.assert_array_equal(run(model, {"x": X}), [X] * 3)


@pytest.mark.parametrize(
    ("op", "inputs", "shapes", "known"),
    [
        ("ScaleColumns", [X[None], X], {"x0": ["n", "m"], "x1": [3]}, [1, 3]),
        ("Median", [X, Constant(X[:1])], {}, [3]),
        ("Join", [Constant(2), X, X], {}, [12]),
    ],
)
def test_shapes_are_known_at_load(op, inputs, shapes, known):
    """So the node is not needed for its shape, even where that has an input's symbol."""
    model, feeds = op_model(op, inputs, domain=domain_of(op))
    constants = {c.name: numpy_helper.to_array(c) for c in model.graph.initializer}
    nodes = [*model.graph.node, node("Shape", ["y0"], ["shape"])]
    model = make_model(nodes, feeds, constants=constants, shapes=shapes)
    assert op not in step_names(model)
    assert run(model, feeds)[0].tolist() == known


def test_only_the_outputs_with_unknown_shapes_are_left_to_the_kernel():
    words = np.array(["the number 1 is positive", "the number 3 is positive"], object)
    check_op("Describe", [X], [words, np.int64(2)], domain="sample")


def test_strings_come_in_and_an_attribute_gives_the_type():
    text = np.array([["", "né"], ["a\0b", "x" * 100]], object)
    lengths = [[0, 3], [3, 100]]
    check_op("Length", [text], np.int32(lengths), domain="sample")
    check_op("Length", [text], np.float32(lengths), domain="sample", to=TensorProto.FLOAT)


def test_attributes_of_each_kind_and_their_defaults():
    check_op("Recite", [], np.array("none 0 [1, 2] 0.5", object), domain="sample")
    given = {"word": "w", "mode": "fast", "ints": [7], "floats": [1.5, 2.0], "words": ["a", "b"]}
    given |= {"table": numpy_helper.from_array(np.array([4, 5])), "__note": 1}
    check_op("Recite", [], np.array("w 1 [7] 1.5 2 a b [4, 5]", object), domain="sample", **given)


TEXT = np.array(["a"], object)


@pytest.mark.parametrize(
    ("op", "inputs", "arguments", "message"),
    [
        ("ScaleColumns", [X], {}, 'input "scale": is required, but was left out'),
        ("ScaleColumns", [X, X, X], {}, "expected at most 2 inputs, found 3"),
        ("ScaleColumns", [X, X], {"outputs": 2}, "expected at most 1 output, found 2"),
        ("ScaleColumns", [X, np.int8(X)], {}, 'input "scale": expected float32, found int8'),
        ("ScaleColumns", [X[0], X], {}, 'input "x": expected rank 1 or more, found 0'),
        ("ScaleColumns", [X, X[None]], {}, "expected rank 1, found 2 (for [columns])"),
        ("ScaleColumns", [X, X[:2]], {}, 'axis 0 of [columns]: expected 3 like input "x", found 2'),
        ("ScaleColumns", [X, X], {"alpha": 1}, 'attribute "alpha": expected a float'),
        ("ScaleColumns", [X, X], {"beta": 1.0}, 'unknown attribute "beta"; the operator has alpha'),
        ("Join", [ONE], {}, 'input "parts"[0]: is required'),
        ("Join", [ONE, X, None, X], {}, 'input "parts"[1]: is required'),
        ("Join", [ONE, X, np.int32(X)], {}, '"parts"[1]: expected float32 like input "parts"[0]'),
        ("Join", [ONE, np.int8(X)], {}, "expected one of float32, int32, found int8"),
        ("Join", [ONE, X[:0]], {}, "expected an element, found none"),
        ("Join", [-ONE, X], {}, 'output "joined": axis 0: expected a size of 0 or more, found -3'),
        ("Join", [ONE << 62, X], {}, "expected a size that fits 64 bits, found 3 * 4611686018427"),
        ("Join", [ONE << 60, X], {}, "too many elements"),
        ("Median", [X, X], {}, 'input "weights": expected a constant'),
        ("Median", [X, Constant(X), X], {}, "stride + 1]: expected 1, found 3"),
        ("Median", [Constant(X), Constant(X)], {"stride": 0}, "found 0 / 0"),
        ("Median", [X, Constant(X)], {"stride": -1}, "expected a window and a stride of 1 or more"),
        ("Length", [TEXT], {"to": 7}, '"to": expected one of float32, int32, found int64'),
        ("Length", [TEXT], {"to": 2**32 + 1}, "expected the number of an element type"),
        ("Recite", [], {"mode": "quick"}, '"mode": expected one of slow, fast, found "quick"'),
        ("Recite", [], {"table": numpy_helper.from_array(TEXT)}, "expected a tensor of numbers"),
        ("Careless", [X], {"fault": "element"}, "a tensor of float32 is read as int32"),
        ("Careless", [X], {"fault": "attribute"}, 'attribute "beta" is read, but not declared'),
        ("Careless", [X], {"fault": "kind"}, 'attribute "fault" is read as another type'),
        ("Careless", [X], {"fault": "size"}, '"m" is no axis of an input and no integer attribute'),
    ],
)
@pytest.mark.parametrize("static", [False, True])
def test_a_fault_is_named_with_its_node(op, inputs, arguments, message, static):
    match = f'{op} "culprit": .*{re.escape(message)}'
    check_op_fails(
        op, inputs, match, static=static, domain=domain_of(op), name="culprit", **arguments
    )


def test_shapes_that_can_never_agree_fail_the_load():
    model, _ = op_model("ScaleColumns", [X, X[:2]], domain="com.example")
    with pytest.raises(tenon.InvalidGraph):
        tenon.InferenceSession(model.SerializeToString())


def test_the_guide_quotes_code_that_these_tests_run():
    example = (ROOT / "custom_ops/example/example.cc").read_text()
    others = "".join(path.read_text() for path in ROOT.glob("tests/plugins/*_operators.cc"))
    first, *rest = re.findall(r"^```cpp\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL)
    assert first == example
    assert rest
    for block in rest:
        assert block in others


def test_the_guides_commands_build_and_run_the_example(sdk):
    source = (ROOT / "custom_ops/example/example.cc").read_text()
    folder = sdk.project("operator_guide", {"example.cc": source})
    model, _ = op_model("ScaleColumns", [Constant(X), Constant(X)], domain="com.example", alpha=7.0)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    commands = re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1]
    # Optimising would take longer than all other tests of this file.
    commands = commands.replace("-O2", "-O0")
    path = f"{sdk.prefix}/bin:{os.environ['PATH']}"
    assert re.search(r"7\D+28\D+63", sdk.run("sh", "-ec", commands, cwd=folder, PATH=path))
