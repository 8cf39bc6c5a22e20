"""Cast and CastLike, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from harness import check, check_op, is_float, make_model, node, onnx_type, random_array
from properties import NEWEST_OPSET, check_refused, legal_dtypes

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

NUMBERS = [dtype for dtype in legal_dtypes("Cast") if dtype.kind != "O"]
INTEGERS = [dtype for dtype in NUMBERS if "int" in dtype.name]
FLOAT8 = [dtype for dtype in NUMBERS if dtype.name.startswith(("float8_e4", "float8_e5"))]
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)


def check_casts(x, expected, opset=NEWEST_OPSET, **attributes):
    """One model casts `x` to the type of each array in `expected`, and must give it exactly."""
    nodes = [
        node("Cast", ["x"], [f"y{i}"], to=onnx_type(y.dtype), **attributes)
        for i, y in enumerate(expected)
    ]
    model = make_model(nodes, {"x": x}, [cast.output[0] for cast in nodes], opset=opset)
    check(model, {"x": x}, expected, rtol=0, atol=0)


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits).astype(np.uint16 if bits == 16 else np.uint8).view(dtype)


def strings(*texts):
    return np.array(texts, object)


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_every_pair_of_types(rng, source):
    # An odd length ends within a byte of a packed type. E8M0 has no zero.
    for shape in ([], [0, 2], [601]):
        x = np.asarray(rng.integers(1 if source == E8M0 else 0, 2, shape), np.float32)
        targets = [dtype for dtype in NUMBERS if dtype != E8M0]
        check_casts(x.astype(source), [x.astype(dtype) for dtype in targets])
    ones = np.ones(3, np.float32)
    check_casts(ones.astype(source), [ones.astype(E8M0)])


@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_integers_wrap_and_round(rng, source):
    x = random_array(rng, 301, source)
    wide = x.astype(np.uint64 if source == np.uint64 else np.int64)
    check_casts(x, [wide.astype(dtype) for dtype in [*INTEGERS, bool, np.float32, np.float64]])


def test_floats_are_cut_towards_zero():
    x = np.array([-127.9, -1.5, -0.9, -0.0, 0.5, 2.5, 126.99], np.float32)
    check_casts(x, [x.astype(dtype) for dtype in (np.int8, np.int16, np.int32, np.int64, bool)])
    check_casts(np.array([np.nan, -np.inf, 1e-300]), [np.ones(3, bool)])


@pytest.mark.parametrize("dtype", [t for t in NUMBERS if is_float(t) and t.itemsize <= 2], ids=str)
def test_small_floats_decode(dtype):
    x = every_value(dtype)
    check_casts(x, [x.astype(np.float32)])


@pytest.mark.parametrize("dtype", HALVES + FLOAT8, ids=str)
def test_small_floats_round_to_even(dtype):
    values = np.unique(every_value(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    x = np.append(x, [np.nan, np.inf, -np.inf, 3.4e38, -3.4e38, 1e-45]).astype(np.float32)
    check_casts(x, [x.astype(dtype)], saturate=0)
    if dtype in FLOAT8:
        check_casts(x, [np.clip(x, values[0], values[-1]).astype(np.float32).astype(dtype)])


def test_wide_types_are_rounded_once():
    # Each is just above a tie, and would become the tie itself as a float32.
    check_casts(np.array([1 + 2**-11 + 2**-40]), [np.array([1 + 2**-10], np.float16)])
    check_casts(np.array([2**40 + 2**32 + 1]), [np.array([2.0**40 + 2**33], ml_dtypes.bfloat16)])


def test_from_strings():
    x = strings("3.14", "-1e-5", "+1E8", "NaN", "INF", "+inf", "-INF", "100")
    check_casts(x, [x.astype(np.float64), x.astype(np.float32)])
    check_casts(strings("9007199254740993", "-7", "100.5"), [np.array([2**53 + 1, -7, 100])])
    check_casts(strings(str(2**64 - 1)), [np.array([2**64 - 1], np.uint64)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64, np.uint64])
def test_strings_keep_every_digit(rng, dtype):
    x = np.frombuffer(rng.bytes(4000), dtype)
    nodes = [node("Cast", ["x"], ["t"], to=onnx_type(object)), node("CastLike", ["t", "x"], ["y"])]
    check(make_model(nodes, {"x": x}), {"x": x}, x, rtol=0, atol=0)


def test_to_strings():
    check_casts(np.array([-128, 0, 7], np.int8), [strings("-128", "0", "7")])
    x = np.array([0.5, np.nan, np.inf, -np.inf], np.float32)
    check_casts(x, [strings("0.5", "NaN", "INF", "-INF")])


def test_cast_like_ignores_the_shape_of_its_target(rng):
    x = random_array(rng, [3, 40001])
    check_op("CastLike", [x, np.zeros([0, 5], np.float16)], x.astype(np.float16), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("x", "attributes", "cause"),
    [
        (strings("1", "one"), {"to": onnx_type(np.float32)}, 'found "one"'),
        (strings(""), {"to": onnx_type(np.int32)}, "expected a number"),
        (np.ones(2), {}, "to"),
        (np.ones(2), {"to": 999}, "999"),
        (np.ones(2), {"to": onnx_type(np.complex64)}, "complex64"),
        (np.ones(2), {"to": onnx_type(E8M0), "round_mode": "sideways"}, '"sideways"'),
    ],
)
def test_refusals(x, attributes, cause):
    check_refused("Cast", [x], cause, opset=NEWEST_OPSET, **attributes)
