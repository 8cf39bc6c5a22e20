"""Reductions, ArgMax and ArgMin, against NumPy."""

import numpy as np
import pytest
from harness import check_op, is_float, random_array
from properties import (
    SPECIAL_FLOATS,
    check_forms,
    check_refused,
    ints,
    legal_dtypes,
    random_axes,
    random_shape,
    tolerance_for,
)

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

REDUCTIONS = {
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": np.logaddexp.reduce,
    "ReduceMax": lambda x, **how: x.max(initial=-np.inf, **how),
    "ReduceMean": np.mean,
    "ReduceMin": lambda x, **how: x.min(initial=np.inf, **how),
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **how: np.square(x).sum(**how),
}


def reduce(op, x, axes, keepdims=True):
    """Computes in float64."""
    axis = tuple(range(x.ndim) if axes is None else axes)
    y = REDUCTIONS[op](x.astype(np.float64), axis=axis, keepdims=bool(keepdims))
    return np.asarray(y).astype(x.dtype)


@pytest.mark.parametrize("op", REDUCTIONS)
class TestReduction:
    def test_every_type(self, rng, op):
        for dtype in legal_dtypes(op, opset=23):
            x = rng.integers(0 if dtype.kind == "b" else 1, 4, [3, 4, 2]).astype(dtype)
            if dtype.kind != "u" and dtype.kind != "b" and op != "ReduceLogSum":
                x[0] = -x[0]
            check_op(op, [x, ints(1)], reduce(op, x, [1]), **tolerance_for(dtype))

    def test_any_axes(self, rng, op):
        for _ in range(6):
            x = random_array(rng, random_shape(rng, 1, 5))
            axes, keep = random_axes(rng, x.ndim), int(rng.integers(2))
            check_forms(op, [x], [ints(*axes)], reduce(op, x, axes, keep), keepdims=keep)
        check_forms(op, [x], [], reduce(op, x, axes), opset=11, axes=axes)

    def test_no_axes(self, rng, op):
        x = random_array(rng, [3, 4])
        check_forms(op, [x], [], reduce(op, x, None))
        check_forms(op, [x], [ints()], reduce(op, x, None, False), keepdims=0)
        check_forms(op, [x], [ints()], reduce(op, x, []), noop_with_empty_axes=1)
        check_op(op, [np.array(2.0)], reduce(op, np.array(2.0), None))

    def test_empty_tensors(self, op):
        x = np.zeros([2, 0, 3], np.float32)
        for axis in (-2, -1):
            check_op(op, [x, ints(axis)], reduce(op, x, [axis]))

    def test_nan_and_infinity_in_any_lane(self, op):
        for length in (7, 8, 9, 17):
            x = np.ones([len(SPECIAL_FLOATS), length, length], np.float32)
            x[:, range(length), range(length)] = np.array(SPECIAL_FLOATS)[:, None]
            check_op(op, [x, ints(-1)], reduce(op, x, [-1]))


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1, 2]], ids=str)
def test_large_sums_keep_their_precision(rng, axes):
    x = random_array(rng, [3, 301, 259]) + np.float32(1000)
    check_op("ReduceSum", [x, ints(*axes)], reduce("ReduceSum", x, axes), rtol=1e-6)


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1e4, 1e4], [-1e4, -1e4], [-np.inf, -np.inf]])
    check_op("ReduceLogSumExp", [x, ints(1)], reduce("ReduceLogSumExp", x, [1]))


def test_integers_stay_exact():
    x = ints(2**62 + 1, 2**62 + 3, -(2**62))
    check_op("ReduceSum", [x], ints(2**62 + 4))
    check_op("ReduceMax", [x], ints(2**62 + 3))
    check_op("ReduceMean", [x[:2]], ints(2**62 + 2))
    check_op("ReduceProd", [ints(3**20, -(3**19))], ints(-(3**39)))


@pytest.mark.parametrize(("op", "find"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_position_of_the_extreme(rng, op, find):
    for dtype in legal_dtypes(op):
        shape = random_shape(rng, 1)
        (axis,) = random_axes(rng, len(shape), 1)
        shape[axis] += 3
        # Few values, so that there are ties.
        values = [-np.inf, 0, 0, 1, 1, np.nan] if is_float(dtype) else [0, 1, 2]
        x, keep = rng.choice(values, shape), int(rng.integers(2))
        first = find(x, axis, keepdims=bool(keep))
        last = shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keep))
        check_forms(op, [x.astype(dtype)], [], first, axis=axis, keepdims=keep)
        check_op(op, [x.astype(dtype)], last, axis=axis, keepdims=keep, select_last_index=1)


X = np.ones([2, 3], np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("ReduceSum", [X, ints(2)], {}, "from -2 to 1, found 2"),
        ("ReduceSum", [X, ints([0])], {}, '"axes"'),
        ("ReduceMean", [X], {"opset": 13, "axes": [-3]}, "found -3"),
        ("ReduceMax", [X[0, 0], ints(0)], {}, "scalar"),
        ("ArgMax", [X], {"axis": 2}, "found 2"),
        ("ArgMin", [X[:0]], {}, "expected elements on axis 0"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
