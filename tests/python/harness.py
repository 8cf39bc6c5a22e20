"""Builds small models, runs them on Tenon and compares the results.

check_op("Add", [a, b], a + b)

model = make_model([node("Neg", ["x"], ["y"])], {"x": x})
check(model, {"x": x})  # Against onnx.reference.
assert step_names(model) == ["Neg"]
"""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenon

OPSET = 23
node = helper.make_node


class Constant:
    """Marks an input of op_model as an initializer."""

    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def make_model(nodes, inputs, outputs=None, constants=None, *, opset=OPSET, shapes=None):
    """`inputs` maps names to arrays that give their types and shapes.

    `shapes` replaces some of those shapes, with a list of sizes and symbols or with None for an
    unknown rank. `outputs` lists names, by default those of the last node; their types are left
    for Tenon to work out.
    """
    shapes = shapes or {}
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, onnx_type(x.dtype), shapes.get(name, x.shape))
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output if name],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def op_model(op, inputs, *, outputs=1, opset=OPSET, static=True, **attributes):
    """A model of one node, and its feeds. Each input is an array, a Constant or None.

    Unless `static`, the model declares no shapes, so that all checks fall to the run.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: np.asarray(x) for name, x in given.items() if not isinstance(x, Constant)}
    constants = {name: x.value for name, x in given.items() if isinstance(x, Constant)}
    nodes = [node(op, names, [f"y{i}" for i in range(outputs)], **attributes)]
    shapes = None if static else dict.fromkeys(feeds)
    return make_model(nodes, feeds, constants=constants, opset=opset, shapes=shapes), feeds


def make_session(model, *, optimize=True, threads=2, providers=("cpu",), **more):
    options = tenon.SessionOptions(**more)
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_DISABLE_ALL
    return tenon.InferenceSession(model.SerializeToString(), options, list(providers))


def run(model, feeds, **options):
    return make_session(model, **options).run(None, feeds)


def step_names(model, **options):
    """Without the copies between devices."""
    names = [step.name for step in make_session(model, **options).steps()]
    return [name for name in names if not name.startswith("CopyTo")]


def reference(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def is_float(dtype):
    """True for the float types of ml_dtypes too."""
    return "float" in np.dtype(dtype).name


def assert_same(actual, expected, *, rtol=1e-5, atol=1e-6):
    """Types and shapes must be equal, and so must all elements but floats."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if is_float(expected.dtype):
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def check(model, feeds, expected=None, *, threads=2, **tolerance):
    """Runs the model with and without optimisation, and compares its outputs.

    `expected` is an array or a list of them, and by default what onnx.reference gives.
    """
    if expected is None:
        expected = reference(model, feeds)
    if not isinstance(expected, list):
        expected = [expected]
    for optimize in (False, True):
        outputs = run(model, feeds, optimize=optimize, threads=threads)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same(actual, wanted, **tolerance)


def check_op(op, inputs, expected=None, *, rtol=1e-5, atol=1e-6, **arguments):
    """`check` for op_model(op, inputs, **arguments)."""
    if isinstance(expected, list):
        arguments.setdefault("outputs", len(expected))
    check(*op_model(op, inputs, **arguments), expected, rtol=rtol, atol=atol)


def check_fails(model, feeds, match):
    """Loading or running must fail, optimised or not, with a message in which `match` is found."""
    for optimize in (False, True):
        with pytest.raises(tenon.Error, match=match):
            run(model, feeds, optimize=optimize)


def check_op_fails(op, inputs, match, *, static=False, **arguments):
    check_fails(*op_model(op, inputs, static=static, **arguments), match)


def random_array(rng, shape, dtype=np.float32):
    """Floats are standard normal; integers cover their whole range."""
    dtype = np.dtype(dtype)
    if is_float(dtype) or dtype.kind == "c":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    numbers = np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 100, shape))
    return numbers.astype(str).astype(object) if dtype.kind == "O" else numbers.astype(dtype)


def parse(text, opset=OPSET):
    """From ONNX's text format: "(float[N] x) => (y) { y = Relu(x) }", then any functions."""
    return onnx.parser.parse_model(
        f'<ir_version: 11, opset_import: ["": {opset}, "local": 1]> main {text}'
    )
