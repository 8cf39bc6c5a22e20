"""Trigonometry, rounding, bits and the rarer activations, against NumPy and Python's integers."""

import numpy as np
import pytest
from harness import Constant, check_op, is_float, onnx_type, op_model, random_array, run
from properties import (
    NEWEST_OPSET,
    SPECIAL_FLOATS,
    VECTOR_LENGTHS,
    broadcast_source,
    check_forms,
    check_refused,
    ints,
    legal_dtypes,
    random_shape,
    tolerance_for,
)

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FUNCTIONS = [
    ("Acos", {}, np.arccos),
    ("Acosh", {}, np.arccosh),
    ("Asin", {}, np.arcsin),
    ("Asinh", {}, np.arcsinh),
    ("Atan", {}, np.arctan),
    ("Atanh", {}, np.arctanh),
    ("Ceil", {}, np.ceil),
    ("Celu", {"alpha": 2.0}, lambda x: np.maximum(0, x) + np.minimum(0, 2 * np.expm1(x / 2))),
    ("Celu", {"alpha": -2.0}, lambda x: np.maximum(0, x) + np.minimum(0, -2 * np.expm1(x / -2))),
    ("Cos", {}, np.cos),
    ("Cosh", {}, np.cosh),
    ("Floor", {}, np.floor),
    ("Round", {}, np.rint),
    (
        "Shrink",
        {"lambd": 1.5, "bias": 0.25},
        lambda x: np.where(abs(x) > 1.5, x - np.sign(x) / 4, 0),
    ),
    ("Sign", {}, np.sign),
    ("Sin", {}, np.sin),
    ("Sinh", {}, np.sinh),
    ("Softsign", {}, lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x)))),
    ("Tan", {}, np.tan),
    ("ThresholdedRelu", {"alpha": 1.5}, lambda x: np.where(x > 1.5, x, 0)),
]


@pytest.mark.parametrize(("op", "attributes", "function"), FUNCTIONS, ids=[f[0] for f in FUNCTIONS])
def test_function_on_every_float(rng, op, attributes, function):
    magnitudes = np.array([0.5, 1.5, 2.5, 0.49999997, 1e-30, 89, 2**23 + 1, 1e10, 3e38])
    values = np.concatenate([SPECIAL_FLOATS, magnitudes, -magnitudes, rng.standard_normal(4500)])
    for dtype in filter(is_float, legal_dtypes(op)):
        x = values.astype(dtype)
        expected = function(x.astype(np.float64)).astype(dtype)
        check_op(op, [x], expected, **tolerance_for(dtype), **attributes)


def test_sign_and_shrink_of_integers_are_exact():
    for dtype in (dtype for dtype in legal_dtypes("Shrink") if not is_float(dtype)):
        limits = np.iinfo(dtype)
        values = [limits.min, limits.min + 3, 0, 1, 2, 3, limits.max - 1, limits.max]
        shrunk = [x + 1 if x < -2 else x - 1 if x > 2 else 0 for x in values]
        x = np.array(values, dtype)
        check_op("Sign", [x], np.sign(x))
        check_op("Shrink", [x], np.array(shrunk, dtype), lambd=2.0, bias=1.0)


def test_is_inf():
    for dtype in legal_dtypes("IsInf"):
        x = np.array(SPECIAL_FLOATS).astype(dtype)
        wide = x.astype(np.float64)
        check_op("IsInf", [x], np.isinf(wide))
        check_op("IsInf", [x], wide == np.inf, detect_negative=0)
        check_op("IsInf", [x], wide == -np.inf, detect_positive=0)


def test_bitwise_operators(rng):
    for dtype in legal_dtypes("BitwiseNot"):
        a, b = random_array(rng, [3, 1], dtype), random_array(rng, [5], dtype)
        check_op("BitwiseNot", [a], ~a)
        for op, expected in {"And": a & b, "Or": a | b, "Xor": a ^ b}.items():
            check_op(f"Bitwise{op}", [a, b], expected)


def test_shifts_by_the_width_or_more_give_zero():
    for dtype in legal_dtypes("BitShift"):
        limits = np.iinfo(dtype)
        counts = [0, 1, limits.bits - 1, limits.bits, 32, 64, 255]
        inputs = [np.array(limits.max, dtype), np.array(counts, dtype)]
        left = [(limits.max << count) & limits.max for count in counts]
        right = [limits.max >> count for count in counts]
        check_op("BitShift", inputs, np.array(left, dtype), direction="LEFT")
        check_op("BitShift", inputs, np.array(right, dtype), direction="RIGHT")


@pytest.mark.parametrize(
    ("source", "target"),
    [("float32", "int32"), ("uint16", "float16"), ("complex64", "int64"), ("int64", "complex64")],
)
def test_bit_cast_keeps_every_bit(rng, source, target):
    x = random_array(rng, [3, 16], np.uint8).view(source)
    for given in (x, Constant(x)):
        (y,) = run(*op_model("BitCast", [given], to=onnx_type(target), opset=NEWEST_OPSET))
        assert (y.dtype, y.shape, y.tobytes()) == (target, x.shape, x.tobytes())


@pytest.mark.parametrize("count", [1, 2, 5])
def test_mean(rng, count):
    for dtype in legal_dtypes("Mean"):
        shape = random_shape(rng)
        inputs = [random_array(rng, broadcast_source(rng, shape), dtype) for _ in range(count)]
        expected = np.asarray(sum(x.astype(np.float64) for x in inputs) / count).astype(dtype)
        check_forms("Mean", inputs, [], expected, **tolerance_for(dtype))


def test_mean_of_halves_does_not_overflow():
    x = np.float16([60000])
    check_op("Mean", [x, x, x], x)


def test_prelu(rng):
    for dtype in legal_dtypes("PRelu"):
        shape = random_shape(rng)
        x, slope = (random_array(rng, s, dtype) for s in (shape, broadcast_source(rng, shape)))
        check_forms("PRelu", [x], [slope], np.where(x < 0, x * slope, x), **tolerance_for(dtype))


def test_prelu_vectors(rng, isa):
    for length in VECTOR_LENGTHS[::2]:
        x, slopes = random_array(rng, [2, 3, length])
        x[0, -1], slopes[1, 0] = np.nan, np.inf
        for slope in (slopes[1], slopes[:, :1]):
            check_op("PRelu", [x, slope], np.where(x < 0, x * slope, x))


def test_prelu_of_opset_6_has_a_slope_for_each_channel(rng):
    x = random_array(rng, [3, 3, 3])
    for data, slope, aligned in [(x, x[0, 0], x[0, 0, :, None]), (x, -x, -x), (*[x[0, 0]] * 3,)]:
        check_forms("PRelu", [data], [slope], np.where(data < 0, data * aligned, data), opset=6)


def hardmax(x, axis):
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.astype(np.float64).argmax(axis, keepdims=True), 1, axis)
    return y


def test_hardmax(rng):
    for dtype in legal_dtypes("Hardmax") * 2:
        x = rng.choice([-np.inf, -1, 2, 2, np.nan], random_shape(rng, 1)).astype(dtype)
        axis = int(rng.integers(-x.ndim, x.ndim))
        check_forms("Hardmax", [x], [], hardmax(x, axis), axis=axis)
    x = random_array(rng, [2, 3, 4])
    check_forms("Hardmax", [x], [], hardmax(x.reshape(2, 12), 1).reshape(x.shape), opset=11)


X = np.ones([2, 3], np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("BitCast", [X], {"to": onnx_type(np.int64), "opset": NEWEST_OPSET}, "32 bits"),
        ("BitShift", [np.uint8(1), np.uint8(1)], {"direction": "UP"}, '"direction"'),
        ("BitwiseAnd", [ints(1, 2), ints(1, 2, 3)], {}, "broadcast"),
        ("Celu", [X], {"alpha": 0.0}, '"alpha"'),
        ("Hardmax", [X], {"axis": 2}, "axis"),
        ("Mean", [X, X, X.T], {}, "broadcast"),
        ("PRelu", [X[0], X], {}, '"slope"'),
        ("PRelu", [X, X[:, 0]], {"opset": 6}, '"slope"'),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
