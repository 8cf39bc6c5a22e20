"""Motifs for activations, LayerNorm and attention, in the many ways that they are spelled."""

import math

import numpy as np

from random_graphs.graph import require
from random_graphs.motif import LEAK, joined, motif

ARRAYS = range(1, 6)
FLAWS_OF_NUMBERS = ("wrong number", "number is an input", "number is a vector", "number adds axes")


def _source(g, ranks=ARRAYS):
    return g.operand([g.float], ranks)


def _number(g, flaw, number, x):
    """An operand for x, which is `number` unless the flaw is about numbers."""
    array = np.array(number, x.dtype)
    if flaw == "number is an input":
        return g.input(array)
    if flaw == "number is a vector":
        require(x.shape[-1] > 1)
        return g.constant(np.linspace(array, array * 2, x.shape[-1], dtype=x.dtype))
    if flaw == "number adds axes":
        return g.constant(array.reshape([1] * (x.rank + 1)))
    return g.constant(array * x.dtype(1.05) if flaw == "wrong number" else array)


def _scaled(g, x, factor, flaw=None):
    if g.chance():
        return x * _number(g, flaw, factor, x)
    return x / _number(g, flaw, 1 / factor, x)


def _product(g, a, b, factor):
    if g.chance(1 / 3):
        return _scaled(g, a * b, factor)
    a, b = g.shuffled([a, b])
    return _scaled(g, a, factor) * b


def _square(g, x):
    return x**2 if g.chance() else x * x


def _same(g, flaw, x):
    return g.input(g.random(x.shape, x.dtype)) if flaw == "two sources" else x


# ---- Activations ----


def _became(op, g, flaw, inner, last):
    """As `joined`. A step that only chains the nodes names each of them, and does not count."""
    _, is_joined = joined(g, flaw, inner, last)

    def stands_for_more(step):
        return op in step.name.split("+") and step.name.count("+") + 1 < len(step.nodes)

    return last, lambda steps: is_joined(filter(stands_for_more, steps))


def _gated(g, x, curve):
    return _product(g, x, curve + 1, 0.5) if g.chance(0.7) else x * (_scaled(g, curve, 0.5) + 0.5)


@motif(*FLAWS_OF_NUMBERS, "two sources", LEAK)
def gelu(g, flaw):
    x = _source(g)
    curve = g.op("Erf", _scaled(g, x, math.sqrt(0.5), flaw))
    return _became("Gelu", g, flaw, curve, _gated(g, _same(g, flaw, x), curve))


@motif("wrong number", "number is an input", "a square for the cube", "two sources", LEAK)
def tanh_gelu(g, flaw):
    x = _source(g)
    outer, inner = math.sqrt(2 / math.pi), 0.044715
    if flaw == "a square for the cube":
        argument = _scaled(g, x + _scaled(g, _square(g, x), inner), outer)
    elif g.chance():
        cube = x**3 if g.chance() else _square(g, x) * x
        argument = _scaled(g, x + _scaled(g, cube, inner, flaw), outer)
    else:
        argument = _product(g, x, _scaled(g, _square(g, x), inner, flaw) + 1, outer)
    curve = g.op("Tanh", argument)
    return _became("Gelu", g, flaw, curve, _gated(g, _same(g, flaw, x), curve))


@motif("number is an input", "number is a vector", "number adds axes", "two sources", LEAK)
def swish(g, flaw):
    x = _source(g)
    is_scaled = flaw in FLAWS_OF_NUMBERS or g.chance()
    gate = g.op("Sigmoid", x * _number(g, flaw, 1.702, x) if is_scaled else x)
    return _became("Swish", g, flaw, gate, _same(g, flaw, x) * gate)


@motif("another curve", "two sources", LEAK)
def mish(g, flaw):
    x = _source(g)
    gate = g.op("Tanh", g.op("Softsign" if flaw == "another curve" else "Softplus", x))
    return _became("Mish", g, flaw, gate, _same(g, flaw, x) * gate)


def _relu6(g, flaw, x):
    high = 4 if flaw == "wrong bound" else 6
    bounds = {"min": np.array(0, x.dtype), "max": np.array(high, x.dtype)}
    return g.op("Clip", x + _number(g, flaw, 3, x), **bounds)


@motif(*FLAWS_OF_NUMBERS, "wrong bound", LEAK)
def hard_sigmoid(g, flaw):
    clipped = _relu6(g, flaw, _source(g))
    return _became("HardSigmoid", g, flaw, clipped, _scaled(g, clipped, 1 / 6))


@motif("wrong number", "wrong bound", "two sources", LEAK)
def hard_swish(g, flaw):
    x = _source(g)
    if flaw in ("wrong number", "wrong bound") or g.chance():
        gate = _relu6(g, flaw, x)
        return _became("HardSwish", g, flaw, gate, _scaled(g, _same(g, flaw, x) * gate, 1 / 6))
    gate = g.op("HardSigmoid", x, **g.some(alpha=0.3, beta=0.25))
    return _became("HardSwish", g, flaw, gate, _same(g, flaw, x) * gate)


# ---- LayerNorm ----


@motif(
    *FLAWS_OF_NUMBERS[1:],
    *("leading axes", "axes differ", "axes are dropped", "not centred", "two sources", LEAK),
)
def layer_norm(g, flaw):
    x = _source(g, range(2, 6))
    axes = variance_axes = list(range(x.rank))[-g.between(1, 2) :]
    keepdims = 1
    if flaw == "leading axes":
        axes = variance_axes = [x.rank - 2]
    elif flaw == "axes differ":
        variance_axes = list(range(x.rank))[len(axes) - 3 :]
    elif flaw == "axes are dropped":  # The means of a square's rows broadcast along its columns.
        x, axes, variance_axes, keepdims = g.input(g.random([3, 3])), [1], [1], 0

    def mean(y, axes):
        spelled = [g.spelled(axis, x.rank) for axis in g.shuffled(axes)]
        return g.op("ReduceMean", y, axes=spelled, keepdims=keepdims)

    centred = x - mean(_same(g, flaw, x), axes)
    variance = mean(_square(g, x if flaw == "not centred" else centred), variance_axes)
    if flaw == "number is a vector":
        padded = variance + _number(g, flaw, 0.25, x)
    else:
        padded = variance + _number(g, flaw, 0.25, variance)
    result = g.choose(
        [
            lambda: centred / g.op("Sqrt", padded),
            lambda: centred / padded**0.5,
            lambda: centred * padded**-0.5,
            lambda: centred * (1 / g.op("Sqrt", padded)),
            lambda: centred * g.op("Reciprocal", g.op("Sqrt", padded)),
        ]
    )()
    return joined(g, flaw, variance, result)


def _normalize(g, x, axes):
    scale = g.leaf(x.shape[-axes:], x.dtype)
    return g.op("LayerNormalization", x, scale, axis=g.spelled(x.rank - axes, x.rank), epsilon=0.25)


def _row_for(g, flaw, x, axes):
    shape = x.shape[-axes:]
    if flaw == "a row for each":
        shape = x.shape
        require(math.prod(x.shape[:-axes]) > 1)
    elif flaw == "row adds axes":
        shape = [1] * (x.rank + 1 - axes) + shape
    return g.leaf(shape, x.dtype)


@motif("a row for each", "row adds axes", "bias comes first", LEAK)
def layer_norm_scale(g, flaw):
    x = _source(g, range(2, 5))
    centred = x - g.op("ReduceMean", x, axes=[x.rank - 1])
    variance = g.op("ReduceMean", _square(g, centred), axes=[x.rank - 1])
    bare = centred / g.op("Sqrt", variance + 0.25)
    shifted = bare + _row_for(g, None, x, 1) if flaw == "bias comes first" else bare
    return joined(g, flaw, bare, shifted * _row_for(g, flaw, x, 1))


@motif("a row for each", "row adds axes", "second bias", LEAK)
def layer_norm_bias(g, flaw):
    x, axes = _source(g, range(2, 5)), g.between(1, 2)
    norm = _normalize(g, x, axes)
    shifted = norm + _row_for(g, None, x, axes) if flaw == "second bias" else norm
    return joined(g, flaw, norm, shifted + _row_for(g, flaw, x, axes))


@motif("the sum spreads a column", "a difference", LEAK)
def add_layer_norm(g, flaw):
    x, axes = _source(g, range(2, 5)), g.between(1, 2)
    shape = [g.choose([1, size]) for size in x.shape[:-axes]] + x.shape[-axes:]
    if flaw == "the sum spreads a column":
        require(shape[-1] > 1)
        shape[-1] = 1
    residual = g.partner(shape, x.dtype)
    total = x - residual if flaw == "a difference" else x + residual
    return joined(g, flaw, total, _normalize(g, total, axes))


# ---- Attention ----


def _heads(g, shape):
    """Transposed into `shape` half of the time."""
    if g.chance():
        return g.input(g.random(shape))
    perm = g.shuffled(range(len(shape)))
    return g.op("Transpose", g.input(g.random(np.take(shape, np.argsort(perm)))), perm=perm)


def _query(g):
    """Q, and the shapes of K and V to go with it. Their batch may broadcast."""
    q = _source(g, range(2, 5))
    batch = [g.choose([1, size, size]) for size in q.shape[:-2]][g.choose([0, 0, 1]) :]
    length = g.choose([1, 2, 5, 19])
    return q, [*batch, q.shape[-1], length], [*batch, length, g.choose([1, 3, 17])]


def _filled(g, flaw, scores):
    """A whole row may be filled, and is then attended evenly."""
    shape = [g.choose([1, size]) for size in scores.shape[g.between(0, 1) :]]
    fill = _number(g, flaw, g.choose([-1e4, -2]), scores)
    return g.op("Where", g.leaf(shape, np.bool_), *g.shuffled([scores, fill]))


@motif("softmax across queries", "constant keys", "log softmax", "values are a vector", LEAK)
def attention(g, flaw):
    q, k_shape, v_shape = _query(g)
    k = g.constant(g.random(k_shape)) if flaw == "constant keys" else _heads(g, k_shape)
    v = _heads(g, v_shape[-2:-1] if flaw == "values are a vector" else v_shape)
    q, k = (_scaled(g, x, 0.6) if g.chance(0.3) else x for x in (q, k))
    scores = q @ k
    if g.chance():  # Exporters compute the scale from a shape, so it need not be constant.
        scores = _scaled(g, scores, 0.4, g.choose([None, "number is an input"]))
    if g.chance(0.2):
        scores = _filled(g, None, scores)
    if g.chance():
        mask = g.random([g.choose([1, size]) for size in scores.shape[g.between(0, 1) :]])
        mask[..., 1:][mask[..., 1:] < 0] = g.choose([-np.inf, -1e4])
        scores = scores + g.choose([g.input, g.constant])(mask)
    axis = g.spelled(scores.rank - (2 if flaw == "softmax across queries" else 1), scores.rank)
    weights = g.op("LogSoftmax" if flaw == "log softmax" else "Softmax", scores, axis=axis)
    guarded = (
        g.op("Where", g.op("IsNaN", weights), g.constant(g.float(0)), weights)
        if g.chance(0.3)
        else weights
    )
    return joined(g, flaw, weights, guarded @ v)


@motif("number is a vector", "number adds axes", LEAK)
def attention_with_filled_scores(g, flaw):
    q, k_shape, v_shape = _query(g)
    scores = _filled(g, flaw, q @ _heads(g, k_shape))
    return joined(
        g, flaw, scores, g.op("Softmax", scores, axis=scores.rank - 1) @ _heads(g, v_shape)
    )


def _attend(g, q, k_shape, v_shape):
    return g.op("Softmax", q @ _heads(g, k_shape), axis=q.rank - 1) @ _heads(g, v_shape)


@motif("number is a vector", "number adds axes", LEAK)
def attention_scale(g, flaw):
    q, k_shape, v_shape = _query(g)
    require(q.array.size > 1)  # Otherwise Q could be the scale, and the number Q.
    scaled = _scaled(g, q, 0.6, flaw)
    return joined(g, flaw, scaled, _attend(g, scaled, k_shape, v_shape))


def _permutation(g, flaw, rank):
    perm = [*g.shuffled(range(rank - 1)), rank - 1]
    return perm[::-1] if flaw == "the last axis moves" else perm


@motif("the last axis moves", LEAK)
def attention_of_transpose(g, flaw):
    x = _source(g, [3, 4])
    q = g.op("Transpose", x, perm=_permutation(g, flaw, x.rank))
    result = _attend(g, q, [*q.shape[:-2], q.shape[-1], 5], [*q.shape[:-2], 5, 3])
    return joined(g, flaw, q, result)


@motif("the last axis moves", LEAK)
def transpose_of_attention(g, flaw):
    heads = _attend(g, *_query(g))
    return joined(g, flaw, heads, g.op("Transpose", heads, perm=_permutation(g, flaw, heads.rank)))


@motif("another split", "another merge", "another swap")
def transpose_between_reshapes(g, flaw):
    x = _source(g, [4])
    a, b, rows, columns = x.shape
    require(a != b and rows != columns)
    merged = [-1, columns, rows] if flaw == "another merge" else [-1, rows, columns]
    perm = [1, 0, 2] if flaw == "another swap" else [0, 2, 1]
    split = [b, a, columns, rows] if flaw == "another split" else [a, b, columns, rows]
    swapped = g.op("Transpose", g.op("Reshape", x, shape=merged), perm=perm)
    return joined(g, flaw, swapped, g.op("Reshape", swapped, shape=split))


MOTIFS = [gelu, tanh_gelu, swish, mish, hard_sigmoid, hard_swish]
MOTIFS += [layer_norm, layer_norm_scale, layer_norm_bias, add_layer_norm]
MOTIFS += [attention, attention_scale, attention_of_transpose, transpose_of_attention]
MOTIFS += [attention_with_filled_scores, transpose_between_reshapes]
