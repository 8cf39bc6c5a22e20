"""The provider in examples/onednn, as the tree builds it. test_sdk.py builds it outside."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from backend_cases import load_values
from harness import Constant, assert_same, make_model, node, op_model, random_array, reference, run

import tenon

CASES = Path(onnx.__file__).parent / "backend/test/data"
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
ACTIVATIONS = ["Elu", "Gelu", "LeakyRelu", "Relu", "Sigmoid", "Tanh"]
POOLS = ["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"]


@pytest.fixture(autouse=True)
def _example_provider(build_dir, monkeypatch):
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(build_dir / "examples/onednn"))


def load(model, *, fallback=False, optimize=True, threads=1):
    options = tenon.SessionOptions(intra_op_num_threads=threads)
    if not optimize:
        options.graph_optimization_level = tenon.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = [("onednn", {} if fallback else {"fallback": "false"})]
    return tenon.InferenceSession(model.SerializeToString(), options, providers)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def free_model(op, inputs, **attributes):
    """As op_model, with known ranks and free sizes."""
    model, feeds = op_model(op, inputs, **attributes)
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    return model, feeds


def test_onnxs_cases_are_right():
    operators = {"Conv", "Gemm", "MatMul", *POOLS, *ACTIVATIONS}
    taken = []
    for path in sorted(CASES.glob("*/test_*/model.onnx")):
        model = onnx.load(path)
        if len(model.graph.node) != 1 or model.graph.node[0].op_type not in operators:
            continue
        session = load(model, fallback=True)
        if [step.provider for step in session.steps()] != ["onednn"]:
            continue
        taken.append(model.graph.node[0].op_type)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        data = path.parent / "test_data_set_0"
        (actual,) = session.run(None, load_values(data, "input", inputs))
        (expected,) = load_values(data, "output", model.graph.output).values()
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-7, err_msg=str(path), strict=True)
    assert set(taken) == operators
    assert len(taken) >= 100


def random_window(rng, axes, kernel):
    attributes = {"strides": rng.integers(1, 4, axes).tolist()}
    if rng.random() < 0.3:
        return attributes | {"auto_pad": str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))}
    return attributes | {"pads": rng.integers(0, np.tile(kernel, 2)).tolist()}


def random_conv(rng):
    axes, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 16]))
    kernel, dilations = rng.integers(1, 4, axes), rng.integers(1, 3, axes)
    channels, maps = groups * rng.choice([1, 3] if groups == 16 else [1, 3, 16, 20], 2)
    image = (kernel - 1) * dilations + rng.integers(1, 6, axes)
    shapes = [(rng.integers(1, 4), channels, *image), (maps, channels // groups, *kernel), (maps,)]
    attributes = random_window(rng, axes, kernel + 3)
    return (
        "Conv",
        shapes[: rng.integers(2, 4)],
        attributes | {"group": groups, "dilations": dilations.tolist()},
    )


def random_pool(rng):
    op, axes = str(rng.choice(POOLS)), rng.integers(1, 4)
    kernel = rng.integers(1, 5, axes)
    shape = (rng.integers(1, 3), rng.choice([1, 5, 17]), *(kernel + rng.integers(0, 6, axes)))
    attributes = random_window(rng, axes, kernel) | {"kernel_shape": kernel.tolist()}
    if op == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    return op, [shape], {} if op.startswith("Global") else attributes


def random_matmul(rng):
    m, k, n = rng.choice([1, 2, 7, 33, 70], 3)
    batch = rng.integers(1, 4, 3)
    a, b = (np.where(rng.random(3) < 0.3, 1, batch)[rng.integers(4) :] for _ in range(2))
    return "MatMul", [(*a, m, k), (*b, k, n)], {}


def random_gemm(rng):
    m, k, n = rng.choice([1, 2, 7, 33, 70], 3)
    a, b = rng.integers(2, size=2).tolist()
    bias = [[], [()], [(n,)], [(m, 1)], [(1, n)], [(m, n)]][rng.integers(6)]
    return (
        "Gemm",
        [(k, m) if a else (m, k), (n, k) if b else (k, n), *bias],
        {"transA": a, "transB": b},
    )


@pytest.mark.parametrize("draw", [random_conv, random_pool, random_matmul, random_gemm])
def test_random_nodes_agree_with_the_cpu(rng, draw):
    for _ in range(60):
        op, shapes, attributes = draw(rng)
        x, *others = (random_array(rng, shape) for shape in shapes)
        others = [Constant(value) if rng.random() < 0.6 else value for value in others]
        make = free_model if rng.random() < 0.5 else op_model
        model, feeds = make(op, [x, *others], **attributes)
        (actual,), (expected,) = load(model).run(None, feeds), run(model, feeds, threads=1)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, **TOLERANCE, err_msg=f"{shapes} {attributes}")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_is_fused_unless_its_input_is_needed(rng, activation):
    feeds = {"x": random_array(rng, (2, 3, 5))}
    constants = {"w": random_array(rng, (4, 3, 2))}
    nodes = [node("Conv", ["x", "w"], ["c"]), node(activation, ["c"], ["y"])]
    for extra, outputs, optimize, steps in [
        ([], ["y"], True, [f"Conv+{activation}"]),
        ([], ["y"], False, ["Conv", activation]),
        ([], ["y", "c"], True, ["Conv", activation]),
        (
            [node("GlobalMaxPool", ["c"], ["z"])],
            ["y", "z"],
            True,
            ["Conv", activation, "GlobalMaxPool"],
        ),
    ]:
        model = make_model(nodes + extra, feeds, outputs, constants)
        session = load(model, optimize=optimize)
        assert [step.name for step in session.steps()] == steps
        assert_same(session.run(None, feeds)[0], reference(model, feeds)[0], **TOLERANCE)


def test_one_weight_may_be_packed_in_two_ways(rng):
    x, w = random_array(rng, (3, 20)), random_array(rng, (20, 20))
    nodes = [node("Gemm", ["x", "w"], ["a"]), node("Gemm", ["a", "w"], ["y"], transB=1)]
    (y,) = load(make_model(nodes, {"x": x}, constants={"w": w})).run(None, {"x": x})
    assert_same(y, x @ w @ w.T, **TOLERANCE)


def test_threads_share_a_session_while_its_shapes_change(rng):
    w = random_array(rng, (96, 96, 3, 3)) / 30
    images = [random_array(rng, (n, 96, s, s)) for n, s in [(1, 1), (3, 7), (0, 4), (2, 12)]]
    shapes = {"x": ["n", 96, "h", "w"]}
    model = make_model(
        [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)],
        {"x": images[0]},
        None,
        {"w": w},
        shapes=shapes,
    )
    expected = [run(model, {"x": x})[0] for x in images]
    session = load(model, threads=2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], images * 4))
    for actual, wanted in zip(results, expected * 4, strict=True):
        assert_same(actual, wanted, **TOLERANCE)


@pytest.mark.parametrize("threads", [1, 3])
def test_it_computes_on_the_sessions_number_of_threads(cli, threads):
    model, _ = op_model("Conv", [zeros(3, 16, 32, 32), Constant(zeros(16, 16, 3, 3))])
    cli.write("m.onnx", model)
    # OpenMP announces each thread of a team, unless there is only one.
    cli.environment |= {
        "TENON_PLUGIN_PATH": str(cli.program.parents[1] / "examples/onednn"),
        "OMP_NUM_THREADS": "5",
        "OMP_DISPLAY_AFFINITY": "true",
        "OMP_AFFINITY_FORMAT": "team of %N",
    }
    result = cli.execute("run", "m.onnx", "--random", "-p", "onednn", "-t", str(threads))
    assert result.returncode == 0
    sizes = map(int, re.findall(rb"team of (\d+)", result.stdout + result.stderr))
    assert max(sizes, default=1) == threads


def test_weights_are_reordered_once_for_all_runs(cli):
    model, _ = op_model("Conv", [zeros(1, 32, 8, 8), Constant(zeros(48, 32, 3, 3))])
    cli.environment |= {
        "TENON_PLUGIN_PATH": str(cli.program.parents[1] / "examples/onednn"),
        "ONEDNN_VERBOSE": "1",
    }
    trace = cli.text("bench", cli.write("m.onnx", model), "-p", "onednn", "-t", "1", "-n", "3")
    assert len(re.findall(r"exec,cpu,convolution,", trace)) >= 3
    assert len(re.findall(r"exec,cpu,reorder,.*,48x32x3x3,", trace)) == 1


def test_a_product_over_nothing_is_zero():
    model, feeds = free_model("MatMul", [zeros(2, 0), zeros(0, 3)])
    assert_same(load(model).run(None, feeds)[0], zeros(2, 3))


IMAGE = zeros(1, 2, 6)


@pytest.mark.parametrize(
    ("op", "inputs", "arguments", "reason"),
    [
        ("Neg", [IMAGE], {}, "it has no Neg"),
        ("MatMul", [zeros(2, 2, dtype=np.float64)] * 2, {}, "expected float32, found float64"),
        ("Conv", [IMAGE, zeros(1, 2, 1)], {"static": False}, "found an unknown one"),
        ("Conv", [IMAGE, zeros(1, 2, 1)], {"strides": [2**40]}, 'attribute "strides"'),
        ("MatMul", [zeros(3), zeros(3, 2)], {}, "expected a rank from 2 to 12, found 1"),
        ("Gemm", [zeros(2, 0), zeros(0, 2)], {}, '"x0" is empty'),
        ("Gemm", [zeros(2, 2)] * 2, {"alpha": 0.5}, '"alpha": expected 1, found 0.5'),
        ("MaxPool", [IMAGE], {"kernel_shape": [2], "outputs": 2}, "Indices"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2], "ceil_mode": 1}, "ceil_mode"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2], "dilations": [2]}, "dilated"),
        ("AveragePool", [IMAGE], {"kernel_shape": [2], "pads": [2, 0]}, "only padding"),
    ],
)
def test_a_refusal_has_its_reason(op, inputs, arguments, reason):
    with pytest.raises(tenon.Error, match=reason):
        load(op_model(op, inputs, **arguments)[0])


@pytest.mark.parametrize(
    ("op", "shapes", "arguments", "cause"),
    [
        ("Conv", [(1, 2, 6), (1, 3, 1)], {}, r"\[1, 3, 1\] does not suit an image of \[1, 2, 6\]"),
        ("Conv", [(1, 2, 6), (1, 2, 7)], {}, r"a window of \[7\] does not fit"),
        ("Conv", [(1, 2, 6), (1, 2, 1), (2,)], {}, r'"B": expected \[1\], found \[2\]'),
        ("Conv", [(1, 2, 6), (1, 2, 1)], {"kernel_shape": [3]}, r"expected a kernel of \[3\]"),
        ("Conv", [(1, 1, 1, 1, 1)] * 2, {"pads": [9999] * 6}, r"fewer than 2\^31 elements"),
        ("MatMul", [(2, 3), (4, 2)], {}, "cannot multiply"),
        ("MatMul", [(2, 1, 1), (3, 1, 1)], {}, "cannot multiply"),
        ("Gemm", [(2, 3), (3, 2), (3,)], {}, '"C": cannot broadcast'),
        ("Gemm", [(2, 0), (0, 2), (2,)], {}, "the first input is empty"),
    ],
)
def test_shapes_are_checked_before_the_run(op, shapes, arguments, cause):
    model, feeds = free_model(op, [zeros(*shape) for shape in shapes], **arguments)
    session = load(model)
    with pytest.raises(tenon.Error, match=cause):
        session.run(None, feeds)
