"""Arithmetic, comparisons and logic, against NumPy and Python's integers."""

import functools

import numpy as np
import pytest
from harness import check_op, is_float, random_array
from properties import (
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


def divide(a, b):
    """Integers round towards zero."""
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


UNARY = {
    "Abs": np.abs,
    "IsNaN": np.isnan,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
}
BINARY = {
    "Add": np.add,
    "And": np.logical_and,
    "Div": divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Sum": np.add,
    "Xor": np.logical_xor,
}


def sample(rng, dtype):
    """Some random elements, and the awkward ones."""
    awkward = []
    if is_float(dtype):
        awkward = SPECIAL_FLOATS
    elif dtype.kind in "iu":
        awkward = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 3]
        awkward += [-1, -3] if dtype.kind == "i" else []
    return np.concatenate([random_array(rng, 9, dtype), np.array(awkward, dtype)])


def divisors(x):
    return x if is_float(x.dtype) else x[x != 0]


@pytest.mark.parametrize("op", UNARY)
def test_unary_on_every_type(rng, op):
    for dtype in legal_dtypes(op, opset=23):
        x = sample(rng, dtype)
        check_op(op, [x], UNARY[op](x), **tolerance_for(dtype))
    for shape in ([], [0], [2, 0, 3], [3, 20001]):
        x = random_array(rng, shape, bool if op == "Not" else np.float32)
        check_op(op, [x], UNARY[op](x))


@pytest.mark.parametrize("op", BINARY)
def test_binary_on_every_type(rng, op):
    for dtype in legal_dtypes(op, opset=23):
        x = sample(rng, dtype)
        a, b = x[:, None], divisors(x) if op == "Div" else x
        check_op(op, [a, b], BINARY[op](a, b), **tolerance_for(dtype))


def test_mod(rng):
    for dtype in legal_dtypes("Mod", opset=23):
        x = sample(rng, dtype)
        a, b = x[:, None], divisors(x)
        check_op("Mod", [a, b], np.fmod(a, b), fmod=1, **tolerance_for(dtype))
        if not is_float(dtype):
            check_op("Mod", [a, b], np.mod(a, b))


@pytest.mark.parametrize("base_type", legal_dtypes("Pow"), ids=str)
def test_pow_on_every_pair_of_types(base_type):
    base = np.array([[-3], [-1], [0], [1], [2], [5]]).astype(base_type)
    for exponent_type in legal_dtypes("Pow", 1):
        exponent = np.arange(6).astype(exponent_type)
        expected = (base.astype(np.float64) ** exponent.astype(np.float64)).astype(base_type)
        check_op("Pow", [base, exponent], expected, **tolerance_for(base_type))


def test_pow_of_special_floats():
    x = np.array([*SPECIAL_FLOATS, 0.5, -0.5, 2, 3, -2.5], np.float32)
    expected = [[np.float64(a) ** np.float64(b) for b in x] for a in x]
    check_op("Pow", [x[:, None], x], np.array(expected, np.float32))


def test_pow_of_integers_is_exact():
    check_op(
        "Pow", [ints(3, -7, 2**31 + 1), ints(39, 21, 2)], ints(3**39, -(7**21), (2**31 + 1) ** 2)
    )
    check_op("Pow", [ints(1, -1, -1, 2), ints(-5, -3, -2, -1)], ints(1, -1, 1, 0))


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div"])
def test_vector_rows(rng, isa, op):
    for length in VECTOR_LENGTHS:
        a, b = random_array(rng, [2, 2, length])
        a[0, -1], b[1, 0] = np.nan, np.inf
        for left, right in ((a, b[0]), (a, b[:, :1]), (a[:, :1], b)):
            check_op(op, [left, right], BINARY[op](left, right))


@pytest.mark.parametrize("op", ["Sub", "Less", "Max"])
def test_broadcasting(rng, op):
    for _ in range(12):
        shape = random_shape(rng, most_rank=6)
        a, b = (random_array(rng, broadcast_source(rng, shape)) for _ in range(2))
        check_forms(op, [a, b], [], BINARY[op](a, b))


def test_broadcasting_across_threads(rng):
    a, b = random_array(rng, [37, 1, 129]), random_array(rng, [23, 1])
    check_op("Sub", [a, b], a - b)


@pytest.mark.parametrize("op", ["Sum", "Min", "Max"])
@pytest.mark.parametrize("count", [1, 3, 5])
def test_any_number_of_inputs(rng, op, count):
    for _ in range(3):
        shape = random_shape(rng)
        inputs = [random_array(rng, broadcast_source(rng, shape)) for _ in range(count)]
        check_forms(op, inputs, [], functools.reduce(BINARY[op], inputs))


def test_where(rng):
    for dtype in legal_dtypes("Where", 1):
        shape = random_shape(rng)
        condition = random_array(rng, broadcast_source(rng, shape), bool)
        a, b = (
            random_array(rng, shape, dtype),
            random_array(rng, broadcast_source(rng, shape), dtype),
        )
        check_forms("Where", [condition, a, b], [], np.where(condition, a, b))


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Greater", "Less", "Pow", "And", "Xor"])
def test_broadcast_attributes_of_opset_6(rng, op):
    dtype = bool if op in ("And", "Xor") else np.float32
    function = BINARY.get(op, np.power)
    a, b = np.abs(random_array(rng, [2, 3, 3], dtype)), random_array(rng, [3], dtype)
    check_forms(op, [a, b], [], function(a, b), opset=6, broadcast=1)
    check_forms(op, [a, b], [], function(a, b[:, None]), opset=6, broadcast=1, axis=1)


FLOATS = np.ones([2, 3], np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Add", [FLOATS, FLOATS.T], {}, "found [2, 3] and [3, 2]"),
        ("Add", [FLOATS, FLOATS[:0]], {}, "found [2, 3] and [0, 3]"),
        ("Add", [FLOATS, ints(1)], {}, "int64"),
        ("Add", [FLOATS, FLOATS], {"opset": 6, "broadcast": 1, "axis": 1}, "from axis 1"),
        ("Sum", [FLOATS, FLOATS, FLOATS.T], {}, "broadcast"),
        ("Sum", [FLOATS, None], {}, "left out"),
        ("Where", [FLOATS > 0, FLOATS, FLOATS.T], {}, "broadcast"),
        ("Div", [ints(1, 2), ints(1, 0)], {}, "zero"),
        ("Mod", [ints(1, 2), ints(1, 0)], {}, "zero"),
        ("Pow", [ints(0), ints(-1)], {}, "zero"),
        ("Mod", [FLOATS, FLOATS], {}, '"fmod"'),
        ("Sqrt", [ints(4)], {}, "int64"),
        ("Neg", [FLOATS], {"alpha": 1.0}, "alpha"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
