"""Products and convolutions of bytes, against NumPy in 64 bits."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from harness import (
    Constant,
    check,
    check_op,
    make_model,
    node,
    op_model,
    random_array,
    reference,
    step_names,
)
from properties import check_refused

F32 = np.float32
BYTES = [np.uint8, np.int8]
# The shapes of A and B, and of their zero points and scales.
PRODUCTS = [
    ([5], [5], [], []),
    ([5], [2, 5, 4], [1], [4]),
    ([4, 5], [5], [4], []),
    ([7, 33], [33, 70], [7], [70]),
    ([2, 7, 5], [5, 19], [7], [1, 19]),
    ([2, 3, 4, 5], [2, 3, 5, 6], [2, 3, 4, 1], [2, 3, 1, 6]),
    ([2, 1, 4, 5], [3, 5, 6], [2, 1, 1, 1], [3, 1, 1]),
    ([3, 0], [0, 300], [3], [300]),
    ([0, 3], [3, 4], [], [4]),
    ([30, 1100], [1100, 270], [30], [270]),
]


def by_rows(parameter):
    return parameter[:, None] if parameter.ndim == 1 and parameter.size > 1 else parameter


def powers_of_two(rng, shape, least, most):
    """With these, float32 scales exactly, and ties are common."""
    return np.asarray(2.0 ** rng.integers(least, most, shape), F32)


def requantized(x, zero):
    limits = np.iinfo(zero.dtype)
    return np.asarray(np.clip(np.rint(x) + zero, limits.min, limits.max)).astype(zero.dtype)


@pytest.mark.parametrize(("a_type", "b_type"), list(itertools.product(BYTES, BYTES)))
def test_products(rng, a_type, b_type):
    for shapes in PRODUCTS:
        dtypes = [a_type, b_type] * 2
        a, b, a_zero, b_zero = map(random_array, [rng] * 4, shapes, dtypes)
        left, right = a.astype(np.float64) - by_rows(a_zero), b.astype(np.float64) - b_zero
        for weights in (b, Constant(b)):
            expected = np.asarray(left @ right).astype(np.int32)
            check_op("MatMulInteger", [a, weights, a_zero, b_zero], expected)
        a_scale, b_scale = (powers_of_two(rng, z.shape, -4, 0) for z in (a_zero, b_zero))
        y_zero = random_array(rng, [], BYTES[rng.integers(2)])
        sums = np.asarray((left * by_rows(a_scale)) @ (right * b_scale)).astype(F32)
        inputs = [a, a_scale, a_zero, Constant(b), b_scale, b_zero, F32(8), y_zero]
        check_op("QLinearMatMul", inputs, requantized(sums / 8, y_zero))


def test_sums_never_saturate_and_wrap_at_32_bits(isa):
    for depth in (2, 70000):
        a, b = np.full((2, depth), 255, np.uint8), np.full((depth, 3), -128, np.int8)
        check_op("MatMulInteger", [a, b], np.full((2, 3), -255 * 128 * depth).astype(np.int32))


def test_float8_products(rng):
    dtype = ml_dtypes.float8_e4m3fn
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in ([2, 3, 4], [2, 4, 5]))
    for shapes in (([], []), ([3], [5]), ([2, 3, 1], [2, 1, 5])):
        a_scale, b_scale = (powers_of_two(rng, shape, -2, 1) for shape in shapes)
        a_zero, b_zero = (np.zeros(shape, dtype) for shape in shapes)
        y = (a.astype(F32) * by_rows(a_scale)) @ (b.astype(F32) * b_scale) * 2
        inputs = [a, a_scale, a_zero, b, b_scale, b_zero, F32(0.5), dtype(0)]
        check_op("QLinearMatMul", inputs, y.astype(dtype))


def random_convolution(rng):
    rank, groups = rng.integers(1, 5), int(rng.choice([1, 1, 3]))
    kernel, strides, dilations = (rng.integers(1, most, rank) for most in (4, 3, 3))
    sizes = (kernel - 1) * dilations + 1 + rng.integers(0, [0, 300, 16, 5, 2][rank], rank)
    attributes = {
        "group": groups,
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": (rng.integers(0, 4 if rank < 4 else 2, 2 * rank) * rng.integers(2)).tolist(),
    }
    channels, filters = rng.integers(1, 4), rng.choice([1, 7, 40])
    x, w = [rng.integers(1, 3), groups * channels, *sizes], [groups * filters, channels, *kernel]
    return x, w, attributes


def test_convolutions(rng, isa):
    fixed = [
        ([2, 5, 13, 11], [3, 5, 1, 1], {}),
        ([1, 2, 6, 6], [4, 2, 3, 3], {"auto_pad": "SAME_LOWER"}),
    ]
    for x_shape, w_shape, attributes in [*fixed, *(random_convolution(rng) for _ in range(8))]:
        x_type, w_type, y_type = (BYTES[i] for i in rng.integers(2, size=3))
        x, x_zero = random_array(rng, x_shape, x_type), random_array(rng, [], x_type)
        w = random_array(rng, w_shape, w_type)
        w_zero = random_array(rng, w_shape[: rng.integers(2)], w_type)
        trailing = [1] * (w.ndim - 2)
        centred = [x - np.float64(x_zero), w - np.float64(w_zero).reshape(-1, 1, *trailing)]
        [sums] = reference(*op_model("Conv", centred, **attributes))
        check_op("ConvInteger", [x, w, x_zero, w_zero], sums.astype(np.int32), **attributes)

        bias = rng.integers(-9999, 9999, w_shape[0], np.int32)
        w_scale, y_zero = powers_of_two(rng, w_zero.shape, -7, -2), random_array(rng, [], y_type)
        y = (sums + bias.reshape(-1, *trailing)) * w_scale.reshape(-1, *trailing) / 8
        inputs = [x, F32(0.5), x_zero, w, w_scale, w_zero, F32(4), y_zero, bias]
        check_op("QLinearConv", inputs, requantized(y, y_zero), **attributes)


def test_empty_convolutions():
    for x, w in [([0, 2, 3], [4, 2, 2]), ([1, 0, 3], [4, 0, 2]), ([1, 2, 3], [0, 2, 2])]:
        inputs = [np.zeros(x, np.uint8), np.zeros(w, np.int8)]
        check_op("ConvInteger", inputs, np.zeros((x[0], w[0], 2), np.int32))


def test_operands_that_do_not_fit_are_refused():
    def ones(*shape):
        return np.ones(shape, np.uint8)

    a, b, x, w, one = ones(2, 3), ones(3, 4), ones(1, 2, 5), ones(4, 2, 3), F32(1)
    for op, inputs, cause in [
        ("MatMulInteger", [a, a], "expected equal inner dimensions"),
        ("MatMulInteger", [a, b, ones(3)], '"a_zero_point": expected one element or one for each'),
        ("MatMulInteger", [a, b, None, ones(3, 1)], "one for each column in [1, 4]"),
        ("QLinearMatMul", [a, one, ones(), b, one, ones(), one, ones(4)], '"y_zero_point"'),
        ("ConvInteger", [x, w, ones(2)], '"x_zero_point"'),
        ("ConvInteger", [x, w, None, ones(3)], '"w_zero_point": expected shape [4], found [3]'),
        ("QLinearConv", [x, one, ones(), w, np.ones(2, F32), ones(), one, ones()], '"w_scale"'),
    ]:
        check_refused(op, inputs, cause)


@pytest.mark.parametrize(
    ("scale_shape", "fuses"), [([], True), ([70], True), ([5, 1], False), ([1, 1, 1, 1], False)]
)
def test_a_dynamically_quantized_layer_is_one_product(rng, scale_shape, fuses):
    feeds = {"x": random_array(rng, [2, 5, 70])}
    constants = {
        "w": random_array(rng, [70, 70], np.int8),
        "w_scale": rng.uniform(0.01, 0.02, scale_shape).astype(F32),
        "w_zero": np.int8(3),
        "bias": random_array(rng, [70]),
    }
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "x_scale", "x_zero"]),
        node("Mul", ["x_scale", "w_scale"], ["scale"]),
        node("MatMulInteger", ["q", "w", "x_zero", "w_zero"], ["sums"]),
        node("Cast", ["sums"], ["floats"], to=1),
        node("Mul", ["floats", "scale"], ["scaled"]),
        node("Add", ["bias", "scaled"], ["shifted"]),
        node("Add", ["shifted", "x"], ["sum"]),
        node("Tanh", ["sum"], ["y"]),
    ]
    model = make_model(nodes, feeds, constants=constants)
    check(model, feeds, atol=1e-5)
    assert (step_names(model) == ["DynamicQuantizeMatMul+Add+Add+Tanh"]) == fuses
    for needed in ("q", "x_scale", "x_zero", "scale"):
        model = make_model(nodes, feeds, ["y", needed], constants)
        check(model, feeds, atol=1e-5)
        assert ("MatMulIntegerToFloat+Add+Add+Tanh" in step_names(model)) == fuses
