"""Scatters, selections, sorts and running totals, against NumPy and plain loops."""

import numpy as np
import pytest
from harness import check, check_op, is_float, make_model, node, onnx_type, random_array
from properties import (
    INT64,
    NEWEST_OPSET,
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
    "none": lambda _, update: update,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def filled_shape(rng, least_rank=1):
    return [size or 2 for size in random_shape(rng, least_rank)]


def random_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def scatter_operands(rng, reduction):
    """For each type that has `reduction`, a function from a shape to an array."""
    for dtype in legal_dtypes("ScatterND"):
        if reduction == "none" or dtype.kind not in ("Oc" if reduction in ("max", "min") else "O"):

            def make(shape, dtype=dtype):
                x = random_array(rng, shape, dtype)
                if dtype.kind == "c":  # Whole parts, so that products are exact.
                    x.real, x.imag = rng.integers(-3, 4, [2, *shape])
                if is_float(dtype):
                    x[rng.random(shape) < 0.1] = np.nan
                return x

            yield make


@pytest.fixture
def any_update_may_win(reduction, preferred_gpu):
    """ONNX forbids repeated indices without a reduction. The CPU still lets the last one win."""
    return reduction == "none" and preferred_gpu is not None


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_scatter_elements(rng, reduction, any_update_may_win):
    for make in scatter_operands(rng, reduction):
        data = make(filled_shape(rng))
        axis = random_axis(rng, data.ndim)
        shape = [rng.integers(1, size + 1) for size in data.shape]
        shape[axis] = rng.integers(7)
        size = data.shape[axis]
        indices = rng.integers(-size, size, shape).astype(rng.choice(["int32", "int64"]))
        updates, expected = make(shape), data.copy()
        for at in np.ndindex(*shape):
            to = list(at)
            to[axis] = indices[at]
            expected[tuple(to)] = REDUCTIONS[reduction](expected[tuple(to)], updates[at])
        if any_update_may_win:
            corner = [slice(None if i == axis % data.ndim else n) for i, n in enumerate(shape)]
            updates = np.take_along_axis(expected[tuple(corner)], indices, axis)
        inputs = [data, indices, updates]
        check_op("ScatterElements", inputs, expected, axis=axis, reduction=reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_scatter_nd(rng, reduction, any_update_may_win):
    for make in scatter_operands(rng, reduction):
        data = make(filled_shape(rng))
        depth = rng.integers(data.ndim + 1)
        picks, sizes = random_shape(rng, 0, 2), ints(*data.shape[:depth])
        indices = rng.integers(-sizes, sizes, [*picks, depth])
        updates, expected = make([*picks, *data.shape[depth:]]), data.copy()
        for at in np.ndindex(*picks):
            to = tuple(indices[at])
            expected[to] = REDUCTIONS[reduction](expected[to], updates[at])
        for at in np.ndindex(*picks) if any_update_may_win else ():
            updates[at] = expected[tuple(indices[at])]
        check_op("ScatterND", [data, indices, updates], expected, reduction=reduction)


def test_scatter_of_opset_9():
    check_forms("Scatter", [ints(1, 2, 3)], [ints(2, 0), ints(8, 9)], ints(9, 2, 8), opset=9)


def test_updates_in_place_spare_values_that_are_still_needed(rng):
    x = random_array(rng, [3, 3])
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Trilu", ["a"], ["b"]),
        node("ScatterND", ["a", "rows", "a"], ["c"]),
        node("Add", ["b", "c"], ["d"]),
        node("Trilu", ["d"], ["e"], upper=0),
        node("CumSum", ["e", "axis"], ["f"], exclusive=1),
        node("Neg", ["f"], ["y"]),
    ]
    constants = {"rows": ints([2], [1], [0]), "axis": np.int64(1)}
    lower = np.tril(np.triu(x) + x[::-1])
    check(make_model(nodes, {"x": x}, constants=constants), {"x": x}, lower.cumsum(1) - lower)


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(rng, mode):
    for dtype in legal_dtypes("TensorScatter"):
        cache = random_array(rng, filled_shape(rng, 2), dtype)
        axis = int(rng.integers(1, cache.ndim))
        capacity = cache.shape[axis]
        length = rng.integers(capacity + 1)
        update = random_array(rng, [*cache.shape[:axis], length, *cache.shape[axis + 1 :]], dtype)
        low, high = (0, capacity - length) if mode == "linear" else (INT64.min, INT64.max)
        starts = rng.integers(low, high, len(cache), endpoint=True)
        expected = cache.copy()
        for at in np.ndindex(update.shape[: axis + 1]):
            expected[(*at[:-1], (int(starts[at[0]]) + at[-1]) % capacity)] = update[at]
        check_op("TensorScatter", [cache, update, starts], expected, axis=axis, mode=mode, opset=24)


def test_trilu(rng):
    for dtype in legal_dtypes("Trilu"):
        x = random_array(rng, random_shape(rng, 2), dtype)
        zero = np.array("" if dtype.kind == "O" else 0, dtype)
        rows, columns = np.indices(x.shape[-2:])
        k = rng.choice([INT64.min, -5, -1, 0, 1, 2, INT64.max])
        check_op("Trilu", [x, k], np.where(columns - rows >= k, x, zero))
        check_op("Trilu", [x, k], np.where(columns - rows <= k, x, zero), upper=0)
    x = random_array(rng, [3, 130, 170])
    check_forms("Trilu", [x], [], np.triu(x))


def test_eye_like(rng):
    for dtype in legal_dtypes("EyeLike"):
        x, k = random_array(rng, random_shape(rng, 2, 2), dtype), int(rng.integers(-3, 4))
        check_op("EyeLike", [x], np.eye(*x.shape, k).astype(dtype), k=k)
    for k in (INT64.min, INT64.max):
        check_forms("EyeLike", [X], [], np.zeros(X.shape, bool), k=k, dtype=onnx_type(bool))


def test_one_hot(rng):
    number_types = legal_dtypes("OneHot")
    for i, dtype in enumerate(legal_dtypes("OneHot", 2)):
        index_type = number_types[i % len(number_types)]
        low = 0 if index_type.kind == "u" else -6
        indices = np.asarray(rng.integers(low, 6, random_shape(rng)))
        values, axis = random_array(rng, 2, dtype), random_axis(rng, indices.ndim + 1)
        is_on = (indices[..., None] == np.arange(4)) | (indices[..., None] == np.arange(-4, 0))
        expected = np.moveaxis(values[is_on.astype(int)], -1, axis)
        depth = np.array(4, number_types[-1 - i % len(number_types)])
        check_forms("OneHot", [indices.astype(index_type)], [depth, values], expected, axis=axis)


def test_one_hot_of_odd_indices():
    indices, rest = np.float32([1.9, -0.5, -1, np.nan, np.inf]), [np.float32([2.5]), ints(0, 1)]
    check_op("OneHot", [indices, *rest], ints([0, 1], [1, 0], [0, 1], [0, 0], [0, 0]))
    check_op("OneHot", [indices, *rest], ints([0, 1], [1, 0], [0, 0], [0, 0], [0, 0]), opset=9)


def test_compress(rng):
    for dtype in legal_dtypes("Compress"):
        x = random_array(rng, random_shape(rng, 1), dtype)
        axis = random_axis(rng, x.ndim)
        condition = random_array(rng, rng.integers(x.shape[axis] + 1), bool)
        check_op("Compress", [x, condition], np.compress(condition, x, axis), axis=axis)
        condition = np.append(random_array(rng, x.size, bool), False)
        check_op("Compress", [x, condition], np.compress(condition, x))


def test_reverse_sequence(rng):
    for dtype in legal_dtypes("ReverseSequence"):
        x = random_array(rng, random_shape(rng, 2), dtype)
        lengths, y = rng.integers(x.shape[1] + 1, size=len(x)), x.copy()
        for batch, length in enumerate(lengths):
            y[batch, :length] = x[batch, :length][::-1]
        check_op("ReverseSequence", [x, lengths], y, batch_axis=0, time_axis=1)
        check_op("ReverseSequence", [x.swapaxes(0, 1), lengths], y.swapaxes(0, 1))


def test_blocks_between_depth_and_space(rng):
    for dtype in legal_dtypes("DepthToSpace"):
        (n, c, h, w), b = random_shape(rng, 4), int(rng.integers(1, 4))
        space = random_array(rng, [n, c, h * b, w * b], dtype)
        cells = np.stack([space[..., i::b, j::b] for i in range(b) for j in range(b)], 1)
        depth = cells.reshape(n, b * b * c, h, w)
        check_op("SpaceToDepth", [space], depth, blocksize=b)
        check_op("DepthToSpace", [depth], space, blocksize=b)
        by_channel = cells.swapaxes(1, 2).reshape(depth.shape)
        check_op("DepthToSpace", [by_channel], space, blocksize=b, mode="CRD")


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_center_crop_pad(rng, index_type):
    for _ in range(10):
        x = y = random_array(rng, random_shape(rng, 1))
        axes = random_axes(rng, x.ndim)
        sizes = rng.integers(7, size=len(axes)).astype(index_type)
        for axis, size in zip(axes, sizes, strict=True):
            growth, pads = size - y.shape[axis], [(0, 0)] * x.ndim
            pads[axis] = (growth // 2, growth - growth // 2)
            y = np.pad(y, pads) if growth > 0 else y.take(np.arange(size) + -growth // 2, axis)
        check_forms("CenterCropPad", [x], [sizes], y, axes=axes)


def with_ties(rng, shape, dtype):
    """Few distinct elements, the awkward ones among them."""
    pool = random_array(rng, 4, dtype)
    if is_float(dtype):
        pool = np.append(pool, np.array([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0], dtype))
    if dtype.kind == "c":
        pool = np.append(pool, pool + 1j)
    return pool[rng.integers(len(pool), size=shape), ...]


def ranks_of(x):
    """Integers in the order of the elements, with NaN last."""
    return np.unique(x.astype(np.float64) if is_float(x.dtype) else x, return_inverse=True)[1]


def top_k(x, k, axis, largest):
    ranks = ranks_of(x).reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_stable_and_takes_nan_as_largest(rng, largest):
    for dtype in legal_dtypes("TopK"):
        x = with_ties(rng, random_shape(rng, 1), dtype)
        axis = random_axis(rng, x.ndim)
        k = rng.integers(x.shape[axis] + 1)
        expected = top_k(x, k, axis, largest)
        check_forms("TopK", [x], [ints(k)], expected, axis=axis, largest=largest, opset=24)


@pytest.mark.parametrize("k", [1, 7, 300, 1400, 3000])
def test_top_k_of_long_lines(rng, k):
    ties = with_ties(rng, [3000], np.dtype(np.float32))
    x = np.stack([random_array(rng, 3000), ties, np.sort(ties), np.arange(3000, dtype=np.float32)])
    check_op("TopK", [x, ints(k)], top_k(x, k, 1, True))
    check_op("TopK", [x.T, ints(k)], top_k(x.T, k, 0, False), axis=0, largest=0)
    check_op("TopK", [x], top_k(x, k, 1, True), k=k, opset=9)


def unique(x, axis, is_sorted):
    slices = [tuple(each.flat) for each in np.moveaxis(ranks_of(x).reshape(x.shape), axis, 0)]
    kinds = sorted(set(slices)) if is_sorted else list(dict.fromkeys(slices))
    firsts = ints(*map(slices.index, kinds))
    inverse, counts = ints(*map(kinds.index, slices)), ints(*map(slices.count, kinds))
    return [x.take(firsts, axis), firsts, inverse, counts]


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(rng, is_sorted):
    for dtype in legal_dtypes("Unique"):
        x = with_ties(rng, random_shape(rng), dtype)
        check_op("Unique", [x], unique(x.ravel(), 0, is_sorted), sorted=is_sorted)
        axis = random_axis(rng, x.ndim + 1)
        x = np.stack([x, with_ties(rng, x.shape, dtype), x], axis)
        expected = unique(x, axis, is_sorted)[: rng.integers(1, 5)]
        check_op("Unique", [x], expected, sorted=is_sorted, axis=axis)


@pytest.mark.parametrize(("op", "function"), [("CumSum", np.add), ("CumProd", np.multiply)])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_running_totals(rng, op, function, exclusive, reverse):
    cases = [(random_shape(rng, 1), dtype) for dtype in legal_dtypes(op)]
    for shape, dtype in [*cases, ([9, 5, 300], np.dtype(np.float32))]:
        x, axis = random_array(rng, shape, dtype), random_axis(rng, len(shape))
        wide = np.moveaxis(x.astype(np.float64) if is_float(dtype) else x, axis, 0)
        order = slice(None, None, -1 if reverse else 1)
        start = np.full([1, *wide.shape[1:]], function.identity, wide.dtype)
        totals = function.accumulate(np.concatenate([start, wide[order]]), dtype=wide.dtype)
        expected = np.moveaxis((totals[:-1] if exclusive else totals[1:])[order], 0, axis)
        attributes = {"exclusive": exclusive, "reverse": reverse, "opset": NEWEST_OPSET}
        inputs = [x, np.int32(axis)]
        check_op(op, inputs, expected.astype(dtype), **attributes, **tolerance_for(dtype))


def test_a_long_running_sum_does_not_drift():
    x = np.full(100000, 0.1, np.float32)
    check_op("CumSum", [x, np.int64(0)], x.cumsum(dtype=np.float64).astype(np.float32), rtol=1e-7)


X = np.ones([2, 3], np.float32)
IMAGE = np.ones([1, 6, 2, 3], np.float32)
TEXT = np.array(["a"], object)
CACHE = {"axis": 1, "opset": 24}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("CenterCropPad", [X, ints(2)], {}, '"shape"'),
        ("CenterCropPad", [X, ints(2, -1)], {}, '"shape"'),
        ("Compress", [X, np.ones(3, bool)], {"axis": 0}, "from index 2"),
        ("Compress", [X, X > 0], {}, '"condition"'),
        ("CumSum", [X, np.int64(2)], {}, "axis"),
        ("CumSum", [X, ints(0, 1)], {}, '"axis"'),
        ("DepthToSpace", [IMAGE], {"blocksize": 2}, "multiple of 4"),
        ("DepthToSpace", [IMAGE], {"blocksize": 0}, '"blocksize"'),
        ("DepthToSpace", [IMAGE[:, :0]], {"blocksize": 2**27}, "2^55"),
        ("DepthToSpace", [X], {"blocksize": 1}, "rank 4"),
        ("SpaceToDepth", [IMAGE], {"blocksize": 2}, "2 divides"),
        ("SpaceToDepth", [IMAGE], {"blocksize": INT64.max}, '"blocksize"'),
        ("EyeLike", [IMAGE], {}, "rank 2"),
        ("OneHot", [X, np.int64(-1), ints(0, 1)], {}, '"depth"'),
        ("OneHot", [X, np.int64(INT64.max), ints(0, 1)], {}, '"depth"'),
        ("OneHot", [X, np.int64(2), ints(0)], {}, '"values"'),
        ("OneHot", [X, np.int64(2), ints(0, 1)], {"axis": 3}, "axis"),
        ("ReverseSequence", [X, ints(1, 1, 3)], {}, "from 0 to 2"),
        ("ReverseSequence", [X, ints(1, 1, -1)], {}, "from 0 to 2"),
        ("ReverseSequence", [X, ints(1, 1)], {}, '"sequence_lens"'),
        ("ReverseSequence", [X, ints(1, 1)], {"batch_axis": 0}, '"time_axis"'),
        ("ScatterElements", [X, ints([2]), X[:1, :1]], {}, "from -2 to 1"),
        ("ScatterElements", [X, ints([0]), X], {}, '"updates"'),
        ("ScatterElements", [X, ints([0] * 4), np.float32([[0] * 4])], {}, "within [2, 3]"),
        ("ScatterElements", [TEXT, ints(0), TEXT], {"reduction": "add"}, '"reduction"'),
        ("ScatterND", [X, ints([0, -4]), X[0, :1]], {}, "from -3 to 2"),
        ("ScatterND", [X, ints([0, 0, 0]), X[0, :1]], {}, "at most 2"),
        ("ScatterND", [X, ints([0]), X], {}, '"updates"'),
        ("ScatterND", [X, np.int64(0), X], {}, '"indices"'),
        ("TensorScatter", [X, X[:, :2], ints(0, 2)], CACHE, "from 0 to 1"),
        ("TensorScatter", [X, X[:, :2], ints(0, -1)], CACHE, "from 0 to 1"),
        ("TensorScatter", [X, X[:, :2], ints(0)], CACHE, '"write_indices"'),
        ("TensorScatter", [X[:, :2], X], CACHE, '"update"'),
        ("TensorScatter", [X, X], {"opset": 24}, '"axis"'),
        ("TopK", [X, ints(4)], {"outputs": 2}, "from 0 to 3"),
        ("TopK", [X, ints(-1)], {"outputs": 2}, "from 0 to 3"),
        ("TopK", [X, ints()], {"outputs": 2}, '"K"'),
        ("Trilu", [X[0]], {}, "rank 2"),
        ("Trilu", [X, ints()], {}, '"k"'),
        ("Unique", [X], {"axis": -3}, "axis"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
