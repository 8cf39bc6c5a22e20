"""Random graphs in parallel mode, and after a trip through their saved, optimised form."""

import zlib

import numpy as np
import onnx
import pytest
from harness import assert_same, make_session
from onnx.reference import ReferenceEvaluator
from random_graphs.graph import EFFORT, Graph
from test_random_graphs import MIXES

import tenon


def graphs(name, mix, size):
    for number in range(12 * EFFORT):
        g = Graph(np.random.default_rng([zlib.crc32(f"{name} {mix}".encode()), number]), MIXES[mix])
        g.grow(size)
        yield g.finish()


def check_outputs(session, model, feeds, outputs):
    try:
        for actual, y in zip(session.run(None, feeds), outputs, strict=True):
            assert_same(actual, y.array, rtol=0, atol=y.tolerance)
    except Exception as error:
        error.add_note(onnx.printer.to_text(model))
        raise


@pytest.mark.parametrize("mix", ["movement", "network", "control", "everything"])
def test_parallel_mode_gives_the_same_answers(mix):
    settings = {"execution_mode": tenon.ExecutionMode.ORT_PARALLEL, "inter_op_num_threads": 3}
    for model, feeds, outputs in graphs("parallel", mix, 20):
        session = make_session(model, **settings)
        for _ in range(3):
            check_outputs(session, model, feeds, outputs)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("mix", ["control", "everything"])
def test_the_saved_model_is_valid_and_gives_the_same_answers(mix, optimize, tmp_path):
    for model, feeds, outputs in graphs("saved", mix, 10):
        make_session(model, optimize=optimize, optimized_model_filepath=tmp_path / "saved.onnx")
        saved = onnx.load(tmp_path / "saved.onnx")
        check_outputs(make_session(saved), saved, feeds, outputs)
        # The checker wants a shape where none can be known.
        for value in [*saved.graph.input, *saved.graph.output]:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.shape.SetInParent()
        onnx.checker.check_model(saved)


AWKWARD = """
<ir_version: 9, opset_import: ["": 18, "local": 1], metadata_props: ["key": "value"]>
g (float[n] x, bool c, float[1] w) => (float[n] x, float[n] y, float[n] z, float[1] k, float[n] b)
<float[1] w = {5}> {
  k = Constant<value = float[1] {3}>()
  y = local.Same(x)
  z = Identity(y)
  b = If(c) <
    then_branch = t () => (float[n] r) { v = Add(x, k)  r = Identity(v) },
    else_branch = e () => (float[n] r) { v = Mul(x, w)  r = local.Same(x) }>
}
<domain: "local", opset_import: ["": 18]> Same (a) => (b) { b = Identity(a) }
"""


@pytest.mark.parametrize("optimize", [False, True])
def test_the_saved_model_keeps_its_interface_for_other_runtimes(optimize, tmp_path):
    model = onnx.parser.parse_model(AWKWARD)
    make_session(model, optimize=optimize, optimized_model_filepath=tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert (saved.graph.input, saved.graph.output) == (model.graph.input, model.graph.output)
    assert (saved.metadata_props, [*saved.functions]) == (model.metadata_props, [])
    for c in (False, True):
        feeds = {"x": np.float32([1, 2]), "c": np.array(c)}
        expected = ReferenceEvaluator(model).run(None, feeds)
        np.testing.assert_equal(ReferenceEvaluator(saved).run(None, feeds), expected)
