"""Conv and the pools, against NumPy."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from harness import Constant, check, check_op, check_op_fails, op_model, random_array, run

pytestmark = pytest.mark.also_on_gpu


@dataclass
class Axis:
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    def coordinates(self, cell):
        return np.arange(self.outputs) * self.stride + cell * self.dilation - self.before


def random_window(rng, rank, *, pool):
    """Attributes, and the axes that the operator's text derives from them."""
    mode = rng.choice(["NOTSET"] * 3 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    ceil = pool and mode == "NOTSET" and rng.random() < 0.5
    axes = []
    for _ in range(rank):
        kernel, stride, dilation = (int(n) for n in rng.integers(1, [4, 4, 3]))
        reach = (kernel - 1) * dilation + 1
        size = reach + int(rng.integers(0, 12 // rank))
        if mode.startswith("SAME"):
            outputs = math.ceil(size / stride)
            total = max((outputs - 1) * stride + reach - size, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        else:
            limit = 1 if mode == "VALID" else kernel if pool else 4
            before, after = (int(n) for n in rng.integers(0, limit, 2))
            outputs = (math.ceil if ceil else math.floor)((size + before + after - reach) / stride)
            outputs += not (ceil and outputs * stride >= size + before)
        axes.append(Axis(size, kernel, stride, dilation, before, after, outputs))
    attributes = {
        "auto_pad": str(mode),
        "kernel_shape": [a.kernel for a in axes],
        "strides": [a.stride for a in axes],
        "dilations": [a.dilation for a in axes],
    }
    if mode == "NOTSET":
        attributes["pads"] = [a.before for a in axes] + [a.after for a in axes]
    if ceil:
        attributes["ceil_mode"] = 1
    return attributes, axes


def cells(x, axes, pad, beyond=None):
    """What each cell of the kernel sees, as [cell, batch, channel, *output]."""
    x = np.pad(x, [(0, 0)] * 2 + [(a.before, a.after) for a in axes], constant_values=pad)
    if beyond is not None:
        x = np.pad(x, [(0, 0)] * 2 + [(0, a.stride) for a in axes], constant_values=beyond)
    views = []
    for cell in itertools.product(*(range(a.kernel) for a in axes)):
        places = [a.coordinates(c) + a.before for a, c in zip(axes, cell, strict=True)]
        views.append(x[(..., *np.ix_(*places))])
    return np.stack(views)


def convolve(x, w, b, groups, axes):
    seen = cells(x.astype(np.float64), axes, 0)
    grouped = seen.reshape(*seen.shape[:2], groups, w.shape[1], -1)
    filters = w.astype(np.float64).reshape(groups, -1, w.shape[1], len(seen))
    y = np.einsum("kngcp,gmck->ngmp", grouped, filters).reshape(len(x), len(w), -1)
    if b is not None:
        y = y + b.astype(np.float64)[:, None]
    return y.reshape(len(x), len(w), *seen.shape[3:]).astype(x.dtype)


def check_random_conv(rng, rank, groups, inputs, outputs, dtype=np.float32, tolerance=2e-5):
    attributes, axes = random_window(rng, rank, pool=False)
    x = random_array(rng, [rng.integers(1, 3), groups * inputs, *(a.size for a in axes)], dtype)
    w = random_array(rng, [groups * outputs, inputs, *attributes["kernel_shape"]], dtype)
    b = random_array(rng, len(w), dtype) if rng.random() < 0.7 else None
    if rng.random() < 0.5:
        del attributes["kernel_shape"]
    weights = [p if p is None or rng.random() < 0.3 else Constant(p) for p in (w, b)]
    expected = convolve(x, w, b, groups, axes)
    # The rounding of a sum goes by the size of its terms, however small the result.
    terms = convolve(np.abs(x), np.abs(w), b if b is None else np.abs(b), groups, axes).max()
    atol = float(terms) * min(np.finfo(dtype).eps, np.finfo(np.float32).eps)
    attributes.update(group=groups, static=rng.random() < 0.8, rtol=tolerance, atol=atol)
    check_op("Conv", [x, *weights], expected, **attributes)


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_conv(rng, isa, rank):
    for groups, inputs, outputs in [(1, 3, 9), (1, 17, 70), (3, 2, 5), (21, 1, 1), (2, 1, 3)] * 2:
        check_random_conv(rng, rank, groups, inputs, outputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 2e-3)])
def test_conv_types(rng, dtype, tolerance):
    check_random_conv(rng, 2, 2, 3, 4, dtype, tolerance)


@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 40)])
def test_conv_gives_the_same_bits_on_any_number_of_threads(rng, kernel, groups):
    x, w = random_array(rng, [1, 40, 23, 23]), random_array(rng, [40, 40 // groups, kernel, kernel])
    model, feeds = op_model("Conv", [x, Constant(w)], group=groups)
    axes = [Axis(23, kernel, 1, 1, 0, 0, 24 - kernel)] * 2
    check(model, feeds, convolve(x, w, None, groups, axes), atol=1e-4)
    assert len({run(model, feeds, threads=n)[0].tobytes() for n in (1, 2, 3)}) == 1


def zeros(*shape):
    return np.zeros(shape, np.float32)


def test_conv_of_nothing():
    bias = np.float32([1, 2])
    check_op("Conv", [zeros(0, 3, 4), Constant(zeros(2, 3, 2))], zeros(0, 2, 3))
    check_op("Conv", [zeros(1, 3, 4), Constant(zeros(0, 3, 2))], zeros(1, 0, 3))
    check_op("Conv", [zeros(1, 0, 2), Constant(zeros(2, 0, 2)), bias], bias.reshape(1, 2, 1))
    only_pads = [zeros(1, 3, 0), Constant(zeros(2, 3, 2)), bias]
    check_op("Conv", only_pads, bias.reshape(1, 2, 1), pads=[1, 1])


@pytest.mark.parametrize(
    ("x", "b", "attributes", "message"),
    [
        ((1, 5, 8, 8), 4, {}, r"expected 1 group\(s\) of 3 channels, found 5"),
        ((1, 3, 8), 4, {}, "expected rank (3, found 4|4, found 3)"),
        ((1, 3, 8, 8), 5, {}, r'"B": expected shape \[4\], found \[5\]'),
        ((1, 3, 2, 8), 4, {}, "axis 2: expected at least the window's 3 cells, found 2"),
        ((1, 3, 8, 8), 4, {"group": 0}, "group"),
        ((1, 9, 8, 8), 4, {"group": 3}, "a divisor of the 4 filters, found 3"),
        ((1, 3, 8, 8), 4, {"strides": [0, 1]}, "strides"),
        ((1, 3, 8, 8), 4, {"dilations": [2**62, 1]}, "dilations"),
        ((1, 3, 8, 8), 4, {"pads": [1, 1]}, "pads"),
        ((1, 3, 8, 8), 4, {"pads": [-1, 0, 0, 0]}, "pads"),
        ((1, 3, 8, 8), 4, {"pads": [2**31 - 1] * 4}, "at most"),
        ((1, 3, 8, 8), 4, {"kernel_shape": [2, 2]}, "kernel_shape"),
        ((1, 3, 8, 8), 4, {"auto_pad": "SAME"}, "auto_pad"),
    ],
)
def test_conv_refuses(x, b, attributes, message):
    inputs = [zeros(*x), Constant(zeros(4, 3, 3, 3)), zeros(b)]
    check_op_fails("Conv", inputs, message, **attributes)


def random_pool(rng, rank, dtype=np.float32):
    attributes, axes = random_window(rng, rank, pool=True)
    shape = [rng.integers(1, 3), rng.choice([1, 5, 37]), *(a.size for a in axes)]
    return random_array(rng, shape, dtype), attributes, axes


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_max_pool(rng, isa, rank):
    for _ in range(8):
        x, attributes, axes = random_pool(rng, rank)
        x.flat[rng.integers(x.size)] = np.nan
        check_op("MaxPool", [x], cells(x, axes, -np.inf, -np.inf).max(0), **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.uint8])
@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices(rng, dtype, storage_order):
    for rank in (1, 2, 3):
        x, attributes, axes = random_pool(rng, rank, dtype)
        places = np.arange(x.size).reshape(x.shape)
        if storage_order:
            places = places.reshape(*x.shape[:2], *x.shape[:1:-1])
            places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1))
        seen = cells(x.astype(np.float64), axes, -np.inf, -np.inf)
        indices = np.take_along_axis(cells(places, axes, -1, -1), seen.argmax(0)[None], 0)[0]
        expected = [seen.max(0).astype(dtype), indices]
        check_op("MaxPool", [x], expected, storage_order=storage_order, **attributes)


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@pytest.mark.parametrize("with_pads", [0, 1])
def test_average_pool(rng, isa, rank, with_pads):
    for dtype in [np.float32] * 5 + [np.float64]:
        x, attributes, axes = random_pool(rng, rank, dtype)
        expected = np.nanmean(cells(x, axes, 0 if with_pads else np.nan, np.nan), 0)
        check_op("AveragePool", [x], expected, count_include_pad=with_pads, **attributes)


@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 70, 7, 7), (2, 2, 3, 1, 4), (0, 3, 2, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_global_pools(rng, shape, dtype):
    x, spatial = random_array(rng, shape, dtype), tuple(range(2, len(shape)))
    check_op("GlobalAveragePool", [x], x.mean(spatial, keepdims=True))
    check_op("GlobalMaxPool", [x], x.max(spatial, keepdims=True))


def test_a_huge_window_costs_only_what_it_covers():
    x, wide = np.float32([[[1, 5, 3]]]), 2**30
    attributes = {"kernel_shape": [wide], "pads": [wide - 3, 0]}
    check_op("MaxPool", [x], np.float32([[[5]]]), **attributes)
    check_op("AveragePool", [x], np.float32([[[3]]]), **attributes)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pools_refuse(op, static):
    x = [zeros(1, 2, 4, 4)]
    check_op_fails(op, x, "kernel_shape", static=static, kernel_shape=[2])
    check_op_fails(op, x, "kernel_shape", static=static, kernel_shape=[0, 2])
    check_op_fails(op, x, "the window's 6 cells, found 4", static=static, kernel_shape=[2, 6])
