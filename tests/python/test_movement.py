"""Views, copies, gathers, Pad and generators, against NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from harness import check_op, onnx_type, random_array
from onnx import numpy_helper
from properties import (
    INT64,
    NEWEST_OPSET,
    broadcast_source,
    check_forms,
    check_refused,
    ints,
    legal_dtypes,
    random_axes,
    random_shape,
)

pytestmark = pytest.mark.also_on_gpu

ROUNDS = 15
PICKS = ints([[2, -3, 1]], [[0, 0, -1]])

# Each operator's further inputs, its attributes, and what it does to a tensor of shape [3, 1, 5].
EXAMPLES = {
    "Expand": ([ints(2, 1)], {}, lambda x: np.broadcast_to(x, [3, 2, 5])),
    "Flatten": ([], {}, lambda x: x.reshape(3, 5)),
    "Gather": ([ints(4, -2, 0)], {"axis": 2}, lambda x: x[..., [4, -2, 0]]),
    "GatherElements": ([PICKS], {}, lambda x: np.take_along_axis(x[..., :3], PICKS, 0)),
    "GatherND": ([ints([2, 0], [-3, 0])], {}, lambda x: x[[2, 0], 0]),
    "Identity": ([], {}, lambda x: x),
    "Pad": (
        [ints(1, 0, 2, 0, 0, 0)],
        {"mode": "edge"},
        lambda x: x[[0, 0, 1, 2]][..., [0, 0, *range(5)]],
    ),
    "Reshape": ([ints(5, -1)], {}, lambda x: x.reshape(5, 3)),
    "Shape": ([], {}, lambda x: ints(3, 1, 5)),
    "Size": ([], {}, lambda x: np.int64(15)),
    "Slice": ([ints(3), ints(0), ints(2), ints(-2)], {}, lambda x: x[..., 3:0:-2]),
    "Split": ([ints(2, 3)], {"axis": 2}, lambda x: [x[..., :2], x[..., 2:]]),
    "Squeeze": ([], {}, np.squeeze),
    "Tile": ([ints(1, 2, 3)], {}, lambda x: np.tile(x, [1, 2, 3])),
    "Transpose": ([], {}, np.transpose),
    "Unsqueeze": ([ints(0)], {}, lambda x: x[None]),
}


def random_data(rng, shape):
    return random_array(rng, shape, rng.choice(["uint8", "float16", "float32", "int64", "object"]))


def random_indices(rng, size, shape):
    return np.asarray(rng.integers(-size, size, shape), rng.choice(["int32", "int64"]))


def filled_shape(rng, least_rank=1):
    return [max(size, 1) for size in random_shape(rng, least_rank)]


@pytest.mark.parametrize("op", EXAMPLES)
def test_every_type(rng, op):
    parameters, attributes, function = EXAMPLES[op]
    for dtype in legal_dtypes(op):
        x = random_array(rng, [3, 1, 5], dtype)
        check_op(op, [x, *parameters], function(x), opset=NEWEST_OPSET, **attributes)


# ---- Views ----


def test_reshape(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, random_shape(rng))
        shape = rng.permutation([*x.shape, 1]).tolist()
        check_forms("Reshape", [x], [ints(*shape)], x.reshape(shape), allowzero=1)
        if x.size > 0 and x.ndim > 0:
            check_forms("Reshape", [x], [ints(0, -1)], x.reshape(len(x), -1))
    check_forms("Reshape", [np.ones([1, 1])], [ints()], np.ones([]))
    check_forms("Reshape", [np.ones([0, 6])], [ints(-1, 2)], np.ones([0, 2]))
    check_forms("Reshape", [np.ones([0, 6])], [ints(0, 7)], np.ones([0, 7]))


def test_flatten(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, random_shape(rng))
        axis = int(rng.integers(-x.ndim, x.ndim, endpoint=True))
        expected = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
        check_forms("Flatten", [x], [], expected, axis=axis)


def test_squeeze_and_unsqueeze(rng):
    for _ in range(ROUNDS // 2):
        x = random_data(rng, random_shape(rng))
        axes = random_axes(rng, x.ndim + 2, 2)
        y = np.expand_dims(x, axes)
        check_forms("Unsqueeze", [x], [ints(*axes)], y)
        check_forms("Unsqueeze", [x], [], y, opset=11, axes=axes)
        check_forms("Squeeze", [y], [ints(*axes)], x)
        check_forms("Squeeze", [y], [], x, opset=11, axes=axes)
        check_forms("Squeeze", [y], [], y.squeeze())


def test_dropout_passes_its_input_on(rng):
    x = random_array(rng, [3, 4])
    kept = np.ones(x.shape, bool)
    check_forms("Dropout", [x], [np.float32(0.5), np.False_], [x, kept])
    check_forms("Dropout", [x], [np.float32(0), np.True_], [x, kept])
    check_forms("Dropout", [x], [], [x, kept], opset=10, ratio=0.3)
    check_forms("Dropout", [x], [], x, opset=6, is_test=1)


# ---- Copies ----


def test_transpose(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, random_shape(rng, 1, 6))
        perm = rng.permutation(x.ndim).tolist()
        check_forms("Transpose", [x], [], x.transpose(perm), perm=perm)
    check_forms("Transpose", [np.ones([])], [], np.ones([]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_transpose_in_tiles_and_across_threads(rng, dtype):
    x = random_array(rng, [5, 131, 67], dtype)
    for perm in ([0, 2, 1], [1, 0, 2], [2, 0, 1], [2, 1, 0]):
        check_op("Transpose", [x], x.transpose(perm), perm=perm)


def test_slice(rng):
    bounds = [*range(-6, 7), INT64.min, INT64.max]
    for _ in range(3 * ROUNDS):
        x = random_data(rng, random_shape(rng, 1, 3))
        axes = random_axes(rng, x.ndim)
        starts, ends = rng.choice(bounds, [2, len(axes)])
        steps = rng.choice([1, 1, 2, 3, -1, -1, -2, INT64.min, INT64.max], len(axes))
        box = [slice(None)] * x.ndim
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            # Python takes nothing backwards from before the first element, and ONNX takes that one.
            box[axis] = slice(max(int(start), -x.shape[axis]), int(end), int(step))
        check_forms("Slice", [x], [starts, ends, ints(*axes), steps], x[tuple(box)])


def test_slice_defaults_and_old_form(rng):
    x = random_array(rng, [4, 5, 6])
    check_forms("Slice", [x], [np.int32([1, -3]), np.int32([3, 99])], x[1:3, -3:])
    check_forms("Slice", [x], [ints(-1), ints(INT64.min), None, ints(-1)], x[::-1])
    check_forms("Slice", [x], [], x[..., 1:-1], opset=9, starts=[1], ends=[-1], axes=[2])


def test_expand_and_tile(rng):
    for _ in range(ROUNDS):
        whole = random_shape(rng)
        x, shape = random_data(rng, broadcast_source(rng, whole)), broadcast_source(rng, whole)
        expected = np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))
        check_forms("Expand", [x], [ints(*shape)], expected)
        repeats = rng.choice([0, 1, 1, 2, 3], x.ndim)
        check_forms("Tile", [x], [repeats], np.tile(x, repeats))


def test_concat_and_split(rng):
    for dtype in legal_dtypes("Concat"):
        shape, sizes = random_shape(rng, 1), rng.integers(0, 4, rng.integers(1, 5))
        (axis,) = random_axes(rng, len(shape), 1)
        shape[axis] = sizes.sum()
        x = random_array(rng, shape, dtype)
        parts = np.split(x, np.cumsum(sizes)[:-1], axis)
        check_forms("Concat", parts, [], x, axis=axis)
        check_forms("Split", [x], [sizes], parts, axis=axis)


def test_split_without_sizes_and_old_form():
    x = np.arange(8.0)
    check_forms("Split", [x], [], [x[:3], x[3:6], x[6:]], num_outputs=3)
    check_forms("Split", [x], [], [x[:4], x[4:]], opset=13)
    check_forms("Split", [x], [], [x[:1], x[1:]], opset=11, split=[1, 7])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(rng, mode):
    for _ in range(ROUNDS):
        shape = random_shape(rng, 1, 3) if mode == "constant" else filled_shape(rng)[:3]
        x = random_array(rng, shape, rng.choice(["int8", "float16", "float32", "float64"]))
        axes = random_axes(rng, x.ndim)
        pads = rng.integers(0, 7, [2, len(axes)])
        widths = np.zeros([x.ndim, 2], int)
        widths[axes] = pads.T
        value = random_array(rng, [], x.dtype) if mode == "constant" else None
        expected = np.pad(x, widths, mode, **({} if value is None else {"constant_values": value}))
        check_forms("Pad", [x], [pads.ravel(), value, ints(*axes)], expected, mode=mode)


def test_pad_crops_defaults_and_old_form(rng):
    x = random_array(rng, [4, 5])
    check_forms("Pad", [x], [ints(-1, 2, 1, -3)], np.pad(x[1:, :2], [(0, 1), (2, 0)]))
    check_forms("Pad", [x], [ints(-2, 0, -2, 0)], x[:0])
    expected = np.pad(x, [(1, 0), (0, 2)], constant_values=1.5)
    check_forms("Pad", [x], [], expected, opset=2, pads=[1, 0, 0, 2], value=1.5)
    check_op("Pad", [np.array(["a"], object), ints(1, 0)], np.array(["", "a"], object))
    large = random_array(rng, [300, 301])
    check_op("Pad", [large, ints(2, 3, 2, 3)], np.pad(large, [(2, 2), (3, 3)]))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint2])
def test_packed_types_across_threads(rng, dtype):
    # Rows of an odd length share bytes, which two threads must not both write.
    wide = random_array(rng, [701, 403], np.int8)
    x, one = wide.astype(dtype), np.ones([], dtype)
    check_op("Cast", [wide], x, to=onnx_type(dtype), opset=NEWEST_OPSET)
    check_op("Transpose", [x], x.T, opset=NEWEST_OPSET)
    expected = np.pad(wide, [(1, 0), (3, 1)], constant_values=1).astype(dtype)
    check_op("Pad", [x, ints(1, 3, 0, 1), one], expected, opset=NEWEST_OPSET)


# ---- Gathers ----


def test_gather(rng):
    for _ in range(ROUNDS):
        shape = random_shape(rng, 1)
        (axis,) = random_axes(rng, len(shape), 1)
        shape[axis] += 1
        x = random_data(rng, shape)
        indices = random_indices(rng, shape[axis], random_shape(rng, 0, 2))
        expected = np.asarray(np.take(x, indices, axis), x.dtype)
        check_forms("Gather", [x], [indices], expected, axis=axis)


def test_gather_elements(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, filled_shape(rng))
        (axis,) = random_axes(rng, x.ndim, 1)
        shape = rng.integers(1, x.shape, endpoint=True)
        shape[axis] = rng.integers(7)
        indices = random_indices(rng, x.shape[axis], shape)
        where = list(np.indices(shape))
        where[axis] = indices
        check_forms("GatherElements", [x], [indices], x[tuple(where)], axis=axis)


def test_gather_nd(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, filled_shape(rng))
        batch = int(rng.integers(x.ndim))
        sizes = x.shape[batch : rng.integers(batch, x.ndim) + 1]
        shape = [*x.shape[:batch], *random_shape(rng, 0, 2)]
        columns = [np.asarray(rng.integers(-size, size, shape)) for size in sizes]
        expected = np.asarray(x[(*np.indices(shape)[:batch], *columns)], x.dtype)
        check_forms("GatherND", [x], [np.stack(columns, -1)], expected, batch_dims=batch)


# ---- Generators ----


def test_shape_and_size(rng):
    for _ in range(ROUNDS):
        x = random_data(rng, random_shape(rng))
        start, end = rng.integers(-5, 6, 2).tolist()
        check_forms("Shape", [x], [], ints(*x.shape[start:end]), start=start, end=end)
        check_forms("Size", [x], [], np.int64(x.size))


def test_constant_of_shape(rng):
    for dtype in legal_dtypes("ConstantOfShape", output=True):
        value, shape = random_array(rng, [1], dtype), random_shape(rng)
        options = {"value": numpy_helper.from_array(value), "opset": NEWEST_OPSET}
        check_forms("ConstantOfShape", [], [ints(*shape)], np.full(shape, value[0]), **options)
    check_forms("ConstantOfShape", [], [ints(2)], np.zeros(2, np.float32))


@pytest.mark.parametrize("dtype", legal_dtypes("Range"), ids=str)
def test_range(dtype):
    for bounds in ([0, 5, 1], [1, 10, 3], [10, -3, -4], [3, 3, 1], [5, 0, 2], [0, 5, -1]):
        expected = np.arange(*bounds).astype(dtype)
        check_forms("Range", [], list(np.array(bounds, dtype)), expected, opset=NEWEST_OPSET)


def test_range_that_spans_its_type():
    bounds = [INT64.min, INT64.max, 2**62]
    check_forms("Range", [], list(ints(*bounds)), ints(*range(*bounds)))


def test_non_zero(rng):
    for dtype in legal_dtypes("NonZero"):
        keep = random_array(rng, random_shape(rng, 1), bool)
        x = np.where(keep, "a", "").astype(object) if dtype.kind == "O" else keep.astype(dtype)
        check_forms("NonZero", [x], [], np.argwhere(keep).T)
    check_op("NonZero", [np.float32([-0.0, np.nan, 0, 1e-45])], ints([1, 3]))
    check_forms("NonZero", [np.ones([])], [], np.zeros([0, 1], np.int64))


X = np.ones([2, 3], np.float32)
HUGE = 2**62


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Reshape", [X, ints(4, 2)], {}, "6 elements"),
        ("Reshape", [X, ints(4, -1)], {}, "6 elements"),
        ("Reshape", [X, ints(-1, -1)], {}, "at most one -1"),
        ("Reshape", [X, ints(6, 1, 0)], {}, "copies nothing"),
        ("Reshape", [X, ints(HUGE, HUGE)], {}, "elements"),
        ("Reshape", [X, ints([2, 3])], {}, "expected rank 1, found 2"),
        ("Flatten", [X], {"axis": 3}, "found 3"),
        ("Squeeze", [X, ints(0)], {}, "expected size 1 on axis 0"),
        ("Squeeze", [X, ints(2)], {}, "found 2"),
        ("Unsqueeze", [X, ints(3)], {}, "found 3"),
        ("Unsqueeze", [X, ints(0, -4)], {}, "twice"),
        ("Transpose", [X], {"perm": [0, 0]}, '"perm"'),
        ("Transpose", [X], {"perm": [0]}, "expected rank 1, found 2"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, '"steps"'),
        ("Slice", [X, ints(0), ints(1, 1)], {}, '"ends"'),
        ("Slice", [X, ints(0), ints(1), ints(INT64.min)], {}, "expected an axis"),
        ("Slice", [X, ints(0, 0), ints(1, 1), ints(1, -1)], {}, "twice"),
        ("Expand", [X, ints(2)], {}, "broadcast"),
        ("Expand", [X, ints(-1, 2, 3)], {}, "negative"),
        ("Expand", [X, ints(HUGE, 2, 3)], {}, "elements"),
        ("Tile", [X, ints(2)], {}, '"repeats"'),
        ("Tile", [X, ints(-1, 1)], {}, '"repeats"'),
        ("Tile", [X, ints(HUGE, HUGE)], {}, '"repeats"'),
        ("Concat", [X, X.T], {"axis": 0}, "found [3, 2]"),
        ("Concat", [X, X[0]], {"axis": 1}, "found [3]"),
        ("Concat", [X, X], {"axis": -3}, "found -3"),
        ("Split", [X, ints(1, 2)], {"outputs": 2}, "add up to 2"),
        ("Split", [X, ints(-1, 3)], {"outputs": 2}, "add up to 2"),
        ("Split", [X], {"outputs": 2, "axis": 1, "opset": 13}, "2 parts"),
        ("Split", [X], {"outputs": 2, "num_outputs": 3}, '"num_outputs"'),
        ("Pad", [X, ints(1, 1)], {}, '"pads"'),
        ("Pad", [X, ints(-2, 0, -1, 0)], {}, '"pads"'),
        ("Pad", [X, ints(INT64.max, 0, INT64.max, 0)], {}, '"pads"'),
        ("Pad", [X, ints(1, 1, 1, 1), X], {}, '"constant_value"'),
        ("Pad", [X, ints(1, 1, 1, 1)], {"mode": "mirror"}, '"mirror"'),
        ("Pad", [X[:0], ints(1, 0, 0, 0)], {"mode": "edge"}, "found none"),
        ("Gather", [X, ints(2)], {}, "from -2 to 1, found 2"),
        ("Gather", [X, ints(INT64.min)], {}, "from -2 to 1"),
        ("Gather", [ints(4, 5), ints(-3)], {}, "from -2 to 1, found -3"),
        ("Gather", [X[:0], ints(0)], {}, "empty axis"),
        ("Gather", [X, ints(0)], {"axis": 2}, "found 2"),
        ("GatherElements", [X, ints([0, 1, -3])], {}, "found -3"),
        ("GatherElements", [X, ints([0, 0, 0, 0])], {}, "found [1, 4]"),
        ("GatherElements", [X, ints(0)], {}, "expected rank 2"),
        ("GatherND", [X, ints([1, 3])], {}, "from -3 to 2, found 3"),
        ("GatherND", [X, ints([0, 0, 0])], {}, "last dimension"),
        ("GatherND", [X, ints([0])], {"batch_dims": 1}, "starts with [2]"),
        ("GatherND", [X, ints([0])], {"batch_dims": -1}, '"batch_dims"'),
        ("ConstantOfShape", [ints(2, -1)], {}, "negative"),
        ("ConstantOfShape", [ints(2)], {"value": numpy_helper.from_array(X)}, '"value"'),
        ("Range", list(ints(0, 5, 0)), {}, '"delta"'),
        ("Range", list(ints(0, INT64.max, 1)), {}, "fits in a tensor"),
        ("Range", list(np.float32([0, np.nan, 1])), {}, "fits in a tensor"),
        ("Range", [ints(0, 1), np.int64(5), np.int64(1)], {}, '"start"'),
        ("Dropout", [X, np.float32(1), np.True_], {}, '"ratio"'),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
