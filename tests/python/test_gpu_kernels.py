"""The GPU's kernels around the sizes of their tiles, warps and blocks, with fallback forbidden."""

import ml_dtypes
import numpy as np
import pytest
from harness import Constant, assert_same, op_model, parse, random_array, reference
from peer import microsoft_model, peer_outputs
from properties import ints
from test_attention import attention
from test_microsoft_attention import GQA, GROUPS, as_list, gqa_inputs, rotary_tables
from test_quantized_microsoft import low_bit_weights

# One rounding of the result, and a few of operands that are about 1.
ERRORS = {np.float32: 2e-5, np.float16: 2**-9, ml_dtypes.bfloat16: 2**-6}
EVERY_FLOAT = pytest.mark.parametrize("dtype", ERRORS, ids=lambda dtype: dtype.__name__)


def wide(x):
    return x.astype(np.float64)


def check_op(gpu, op, inputs, expected, dtype, **attributes):
    model, feeds = op_model(op, inputs, outputs=len(expected), **attributes)
    rounded = [y.astype(dtype) if y.dtype == np.float64 else y for y in expected]
    gpu.check(model, feeds, rounded, rtol=ERRORS[dtype], atol=ERRORS[dtype])


def check_against_reference(gpu, op, inputs, dtype, **attributes):
    precise = [wide(x) if getattr(x, "dtype", None) == dtype else x for x in inputs]
    check_op(gpu, op, inputs, reference(*op_model(op, precise, **attributes)), dtype, **attributes)


@EVERY_FLOAT
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1), (1, 4200, 3), (4, 70, 65), (5, 31, 63), (64, 32, 64), (65, 67, 130)],
    ids=str,
)
def test_products(each_gpu, rng, dtype, sizes):
    m, k, n = sizes
    a = (random_array(rng, [m, k]) / k**0.5).astype(dtype)
    b, c = random_array(rng, [k, n], dtype), random_array(rng, [n], dtype)
    y = wide(a) @ wide(b) + wide(c)
    check_op(each_gpu, "Gemm", [a, Constant(b), Constant(c)], [y], dtype)
    check_op(each_gpu, "Gemm", [a.T, b.T, c], [y], dtype, transA=1, transB=1)


@EVERY_FLOAT
@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ([2, 3, 13, 11], [66, 3, 7, 7], {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ([1, 12, 9, 9], [10, 6, 3, 2], {"group": 2, "dilations": [2, 1], "pads": [1, 0, 2, 1]}),
        ([2, 20, 6, 7], [40, 1, 3, 3], {"group": 20, "pads": [1, 1, 1, 1]}),
        ([1, 36, 70], [8, 36, 1], {}),
        ([1, 5, 4, 4, 5], [7, 5, 2, 3, 2], {}),
    ],
    ids=["stem", "grouped", "depthwise", "1-d", "3-d"],
)
def test_convolutions(each_gpu, rng, dtype, image, filters, attributes):
    x, b = random_array(rng, image, dtype), random_array(rng, filters[:1], dtype)
    w = (random_array(rng, filters) / np.prod(filters[1:]) ** 0.5).astype(dtype)
    y = reference(*op_model("Conv", [wide(x), wide(w), wide(b)], **attributes))
    check_op(each_gpu, "Conv", [x, Constant(w), Constant(b)], y, dtype, **attributes)


# A thread, a warp and a block take a line of these lengths.
@EVERY_FLOAT
@pytest.mark.parametrize("shape", [[300, 7], [9, 33], [5, 65], [2, 1030], [1, 70, 3]], ids=str)
def test_lines(each_gpu, rng, dtype, shape):
    x, scale = random_array(rng, shape, dtype), random_array(rng, shape[1:], dtype)
    for op in ("Softmax", "LogSoftmax", "ArgMax"):
        check_against_reference(each_gpu, op, [x], dtype, axis=1)
    for op in ("ReduceMean", "ReduceMin", "ReduceLogSumExp"):
        check_against_reference(each_gpu, op, [x, Constant(ints(1))], dtype)
    check_against_reference(each_gpu, "LayerNormalization", [x, scale, scale], dtype, axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
@pytest.mark.parametrize("k", [1, 50, 300, 700])
def test_top_k_breaks_ties_by_position(each_gpu, rng, dtype, k):
    x = rng.integers(-200, 200, [4, 700]).astype(dtype)
    for largest in (0, 1):
        order = np.argsort(-x if largest else x, kind="stable")[:, :k]
        model, feeds = op_model("TopK", [x, Constant(ints(k))], outputs=2, largest=largest)
        each_gpu.check(model, feeds, [np.take_along_axis(x, order, 1), order], rtol=0, atol=0)


@EVERY_FLOAT
@pytest.mark.parametrize("sizes", [(1, 300, 16), (7, 7, 70), (8, 63, 8), (66, 130, 68)], ids=str)
def test_attention(each_gpu, rng, dtype, sizes):
    queries, keys, depth = sizes
    q = random_array(rng, [1, 2, queries, depth], dtype)
    k, v = random_array(rng, [2, 1, 1, keys, depth], dtype)
    mask = rng.random([queries, keys]) < 0.8
    check_op(each_gpu, "Attention", [q, k, v, mask], attention(q, k, v, mask)[:1], dtype)
    causal = attention(q, k, v, is_causal=1)[:1]
    check_op(each_gpu, "Attention", [q, k, v], causal, dtype, is_causal=1)


@pytest.mark.parametrize("step", [(70, [70], 0), (1, [281], 280), (20, [90], 70)], ids=str)
def test_attention_with_a_cache_and_rotation(each_gpu, rng, step):
    tables = {name: np.tile(table, [2, 1]) for name, table in rotary_tables(rng).items()}
    inputs = as_list(gqa_inputs(rng, *step, **tables))
    model, feeds = microsoft_model(GQA, inputs, outputs=3, do_rotary=1, **GROUPS)
    each_gpu.check(model, feeds, peer_outputs(model, feeds), atol=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (8, "floats"), (2, "packed")]
)
def test_low_bit_products(each_gpu, rng, dtype, bits, zeros):
    for rows, k, n in [(1, 530, 9), (66, 75, 65)]:
        weights, attributes, matrix = low_bit_weights(rng, k, n, bits, 32, zeros, dtype=dtype)
        a = random_array(rng, [rows, k], dtype)
        inputs = [a, *(Constant(w) for w in weights if w is not None)]
        y = wide(a) @ matrix
        model, feeds = microsoft_model("MatMulNBits", inputs, **attributes)
        each_gpu.check(model, feeds, [y.astype(dtype)], atol=ERRORS[dtype] * np.abs(y).max())


def test_a_chain_is_one_kernel_and_rounds_as_its_nodes_would(each_gpu, rng):
    model = parse("""(float16[5, 211] x, float16[211] w, float16[5, 1] b) => (y) {
      p = Mul(x, w)  q = Add(p, b)  r = Abs(q)  s = Sub(r, x)  y = Max(s, w)
    }""")
    x, w, b = (random_array(rng, shape, np.float16) for shape in ([5, 211], [211], [5, 1]))
    session = each_gpu.load(model)
    (y,) = session.run(None, {"x": x, "w": w, "b": b})
    assert_same(y, np.maximum(np.abs(x * w + b) - x, w), rtol=0, atol=0)
    assert each_gpu.counts()["launches"] == 1


def test_integers_are_rounded_to_bfloat16_once(gpu):
    tie = 2**40 + 2**32
    x = ints(tie - 1, tie, tie + 1, -tie - 1, 0, 257, -(2**63))
    y = np.array([2**40, 2**40, 2**40 + 2**33, -(2**40) - 2**33, 0, 256, -(2**63)], np.float32)
    gpu.check(*op_model("Cast", [x], to=16), [y.astype(ml_dtypes.bfloat16)], rtol=0, atol=0)
