"""Activations, Softmax and the normalisations, against NumPy in float64."""

import math

import numpy as np
import pytest
from harness import check, check_op, is_float, make_model, node, random_array
from properties import (
    NEWEST_OPSET,
    SPECIAL_FLOATS,
    VECTOR_LENGTHS,
    broadcast_source,
    check_forms,
    check_refused,
    legal_dtypes,
    random_axes,
    random_shape,
    tolerance_for,
)

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FLOATS = legal_dtypes("Softmax")
erf = np.vectorize(math.erf, [np.float64])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(x, 0)


def mish(x):
    return x * np.tanh(softplus(x))


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# Attributes are float32, so these have values that it holds exactly.
ACTIVATIONS = [
    ("Elu", {"alpha": 1.5}, lambda x: np.where(x < 0, 1.5 * np.expm1(x), x)),
    ("Erf", {}, erf),
    ("Exp", {}, np.exp),
    ("Gelu", {}, lambda x: x / 2 * (1 + erf(x / math.sqrt(2)))),
    ("Gelu", {"approximate": "tanh"}, tanh_gelu),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.375}, lambda x: np.clip(x / 4 + 0.375, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x * np.float32(1 / 6) + 0.5, 0, 1)),
    ("LeakyRelu", {"alpha": 1.5}, lambda x: np.where(x < 0, 1.5 * x, x)),
    ("Log", {}, np.log),
    ("Mish", {}, mish),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Selu", {"alpha": 2.0, "gamma": 0.75}, lambda x: 0.75 * np.where(x < 0, 2 * np.expm1(x), x)),
    ("Sigmoid", {}, sigmoid),
    ("Softplus", {}, softplus),
    ("Swish", {"alpha": 1.75}, lambda x: x * sigmoid(1.75 * x)),
    ("Tanh", {}, np.tanh),
]
each_activation = pytest.mark.parametrize(
    ("op", "attributes", "function"), ACTIVATIONS, ids=[op for op, _, _ in ACTIVATIONS]
)


def precisely(function, x, *others, **options):
    """Computes in float64, and rounds to the type of `x`."""
    wide = [array.astype(np.float64) for array in (x, *others)]
    return np.asarray(function(*wide, **options)).astype(x.dtype)


def check_each(op, cases, *, rtol=1e-5, atol=1e-6, **attributes):
    """Checks many pairs of inputs and expected output with one model."""
    feeds, nodes = {}, []
    for i, (inputs, _) in enumerate(cases):
        named = {f"x{i}_{k}": x for k, x in enumerate(inputs)}
        nodes.append(node(op, list(named), [f"y{i}"], **attributes))
        feeds |= named
    model = make_model(nodes, feeds, [each.output[0] for each in nodes], opset=NEWEST_OPSET)
    check(model, feeds, [expected for _, expected in cases], rtol=rtol, atol=atol)


# ---- Activations ----


@each_activation
def test_activation_on_every_type(rng, op, attributes, function):
    for dtype in legal_dtypes(op):
        inputs = [(3 * random_array(rng, shape)).astype(dtype) for shape in ([], [2, 0], [5, 7])]
        cases = [([np.asarray(x)], precisely(function, x)) for x in inputs]
        check_each(op, cases, **tolerance_for(dtype), **attributes)


@each_activation
def test_activation_vectors(rng, isa, op, attributes, function):
    magnitudes = np.concatenate([np.geomspace(1e-44, 3e38, 500), np.linspace(0, 110, 2000)])
    inputs = [np.concatenate([SPECIAL_FLOATS, magnitudes, -magnitudes]).astype(np.float32)]
    inputs += [3 * random_array(rng, length) for length in VECTOR_LENGTHS]
    check_each(op, [([x], precisely(function, x)) for x in inputs], **attributes)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Elu", np.expm1),
        ("Erf", erf),
        ("Exp", np.exp),
        ("Mish", mish),
        ("Sigmoid", sigmoid),
        ("Softplus", softplus),
        ("Tanh", np.tanh),
    ],
)
def test_small_results_keep_their_digits(isa, op, function):
    x = -np.geomspace(1e-30, 80, 2000).astype(np.float32)
    check_op(op, [x], precisely(function, x), rtol=2e-6, atol=0)


def test_activation_across_threads(rng):
    x = random_array(rng, 50001)
    check_op("Tanh", [x], precisely(np.tanh, x))


def test_clip_on_every_type(rng):
    for dtype in legal_dtypes("Clip"):
        x = random_array(rng, 19, dtype)
        low, high = (np.asarray(bound) for bound in np.sort(x)[[5, 12]])
        if is_float(dtype):
            x[3] = np.nan
        check_forms("Clip", [x], [low, high], np.minimum(np.maximum(x, low), high))
        check_op("Clip", [x, low], np.maximum(x, low))
        check_op("Clip", [x, None, high], np.minimum(x, high))
        check_op("Clip", [x, high, low], np.minimum(np.maximum(x, high), low))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clip_of_opset_6(rng, dtype):
    x = random_array(rng, 19, dtype)
    check_op("Clip", [x], np.clip(x, -0.5, 0.25), opset=6, min=-0.5, max=0.25)
    check_op("Clip", [x], np.maximum(x, 0), opset=6, min=0.0)


# ---- Softmax ----


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x, axis):
    return np.exp(log_softmax(x, axis))


@pytest.mark.parametrize(("op", "function"), [("Softmax", softmax), ("LogSoftmax", log_softmax)])
class TestSoftmax:
    def test_any_type_and_axis(self, rng, op, function):
        for dtype in FLOATS * 3:
            x = random_array(rng, random_shape(rng, 1), dtype)
            (axis,) = random_axes(rng, x.ndim, 1)
            expected = precisely(function, x, axis=axis)
            check_forms(op, [x], [], expected, axis=axis, **tolerance_for(dtype))

    def test_vectors(self, rng, isa, op, function):
        inputs = [10 * random_array(rng, [7, length]) for length in VECTOR_LENGTHS]
        for x in inputs:
            x[0] += 1e4
            x[1] -= 1e4
            x[2, -1], x[3, -1], x[4, -1], x[5] = np.nan, np.inf, -np.inf, -np.inf
        check_each(op, [([x], precisely(function, x, axis=-1)) for x in inputs])

    def test_blocks_of_an_inner_axis(self, rng, op, function):
        x = random_array(rng, [2, 130, 101])
        check_op(op, [x], precisely(function, x, axis=1), axis=1)

    @pytest.mark.parametrize("axis", [0, 1, 2, -1, -2])
    def test_old_form_flattens(self, rng, op, function, axis):
        x = random_array(rng, [2, 3, 4])
        expected = precisely(function, x, axis=tuple(range(axis % 3, 3)))
        check_forms(op, [x], [], expected, opset=11, axis=axis)


# ---- Normalisations ----


def layer_norm(x, scale, bias=0, axis=-1, epsilon=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    deviation = np.sqrt(x.var(axes, keepdims=True) + np.float32(epsilon))
    return (x - x.mean(axes, keepdims=True)) / deviation * scale + bias


def batch_norm(x, scale, bias, mean, variance):
    normalized = (np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + np.float32(1e-5))
    return np.moveaxis(normalized * scale + bias, -1, 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_layer_norm_on_any_axis_and_broadcast(rng, dtype):
    for _ in range(6):
        x = random_array(rng, random_shape(rng, 1), dtype)
        (axis,) = random_axes(rng, x.ndim, 1)
        shapes = [x.shape[axis:], broadcast_source(rng, x.shape)][: rng.integers(1, 3)]
        affine = [random_array(rng, shape, dtype) for shape in shapes[:: rng.choice([1, -1])]]
        options = {"axis": axis, "epsilon": 0.125}
        expected = precisely(layer_norm, x, *affine, **options)
        check_forms("LayerNormalization", [x], affine, expected, **options, **tolerance_for(dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_layer_norm_statistics_are_float32(rng, dtype):
    x, scale = random_array(rng, [3, 9], dtype), random_array(rng, [9], dtype)
    wide = x.astype(np.float64)
    mean, inverse = wide.mean(1, keepdims=True), (wide.var(1, keepdims=True) + 1e-5) ** -0.5
    expected = [
        precisely(layer_norm, x, scale),
        mean.astype(np.float32),
        inverse.astype(np.float32),
    ]
    check_forms("LayerNormalization", [x], [scale], expected, rtol=1e-3)


def test_layer_norm_vectors(rng, isa):
    cases = []
    for length in VECTOR_LENGTHS:
        x, (scale, bias) = random_array(rng, [5, length]), random_array(rng, [2, length])
        x[0, -1], x[1, -1], x[2] = np.nan, np.inf, 3
        x[3] += 100
        cases.append(([x, scale, bias], precisely(layer_norm, x, scale, bias)))
    check_each("LayerNormalization", cases, rtol=1e-4, atol=1e-4)


def batch_norm_inputs(rng, shape, dtype=np.float32):
    scale, bias, mean, root = random_array(rng, [4, shape[1]], dtype)
    return [random_array(rng, shape, dtype), scale, bias, mean, np.abs(root) + np.ones(1, dtype)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_batch_norm(rng, dtype):
    for shape in ([3, 2], [0, 2, 3], [2, 3, 0], [2, 3, 5], [2, 3, 2, 3, 4]):
        x, *parameters = batch_norm_inputs(rng, shape, dtype)
        expected = precisely(batch_norm, x, *parameters)
        check_forms("BatchNormalization", [x], parameters, expected, **tolerance_for(dtype))


def test_batch_norm_vectors(rng, isa):
    inputs = [batch_norm_inputs(rng, [2, 2, length]) for length in VECTOR_LENGTHS]
    check_each("BatchNormalization", [(each, precisely(batch_norm, *each)) for each in inputs])


@pytest.mark.parametrize(("opset", "attributes"), [(6, {"is_test": 1}), (7, {}), (9, {}), (14, {})])
def test_batch_norm_of_old_opsets(rng, opset, attributes):
    inputs = batch_norm_inputs(rng, [2, 3, 4, 5])
    check_op(
        "BatchNormalization", inputs, precisely(batch_norm, *inputs), opset=opset, **attributes
    )


def test_batch_norm_in_training(rng):
    x, scale, bias, mean, variance = inputs = batch_norm_inputs(rng, [4, 3, 11])
    now = [precisely(function, x, axis=(0, 2)) for function in (np.mean, np.var)]
    running = [0.75 * old + 0.25 * new for old, new in zip([mean, variance], now, strict=True)]
    expected = [precisely(batch_norm, x, scale, bias, *now), *running]
    check_forms("BatchNormalization", [x], inputs[1:], expected, training_mode=1, momentum=0.75)


X = np.ones([2, 3], np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Gelu", [X], {"approximate": "fast"}, '"fast"'),
        ("LeakyRelu", [X], {"alpha": "steep"}, "alpha"),
        ("Clip", [X, X[0]], {}, '"min"'),
        ("Softmax", [X], {"axis": 2}, "found 2"),
        ("Softmax", [X], {"axis": -3, "opset": 11}, "found -3"),
        ("LogSoftmax", [X[0, 0]], {}, "scalar"),
        ("LayerNormalization", [X, X[0]], {"axis": -3}, "found -3"),
        ("LayerNormalization", [X, X[:, 0]], {}, '"Scale"'),
        ("LayerNormalization", [X, X[0], X[None]], {}, '"B"'),
        ("BatchNormalization", [X, X[0], X[0], X[:, 0], X[0]], {}, '"input_mean"'),
        ("BatchNormalization", [X[0, 0], *[X[0]] * 4], {}, '"X"'),
        ("BatchNormalization", [X, *[X[0]] * 4], {"outputs": 3}, "training_mode"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
