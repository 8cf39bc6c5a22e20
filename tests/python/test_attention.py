"""ONNX's Attention, RotaryEmbedding, RMSNormalization, LinearAttention and CausalConvWithState."""

import numpy as np
import pytest
from harness import check, check_op, make_session, op_model, random_array, reference, run
from properties import (
    VECTOR_LENGTHS,
    broadcast_source,
    check_forms,
    check_refused,
    ints,
    legal_dtypes,
    tolerance_for,
)

pytestmark = pytest.mark.also_on_gpu

# ---- Attention ----


def softmax(scores):
    """A row that is all masked gives zeros."""
    largest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(largest == -np.inf, 0, largest))
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def attention(q, k, v, mask=None, past_k=None, past_v=None, lengths=None, **attributes):
    """All four outputs, for inputs of rank 4."""
    past = 0 if past_k is None else past_k.shape[2]
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    keys, values = (x.astype(np.float64).repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scale = attributes.get("scale", q.shape[3] ** -0.5)
    stages = [q.astype(np.float64) @ keys.swapaxes(2, 3) * scale]
    cap = attributes.get("softcap")
    stages.append(cap * np.tanh(stages[0] / cap) if cap else stages[0])
    scores = stages[1].copy()
    if mask is not None:
        width = mask.shape[-1]
        scores[..., :width] += np.where(mask, 0, -np.inf) if mask.dtype.kind == "b" else mask
        scores[..., width:] = -np.inf
    if attributes.get("is_causal"):
        scores[..., ~np.tri(*scores.shape[2:], past, bool)] = -np.inf
    for sample, length in enumerate([] if lengths is None else lengths):
        scores[sample, ..., length:] = -np.inf
    stages += [scores, softmax(scores)]
    reported = stages[attributes.get("qk_matmul_output_mode", 0)]
    return [(stages[3] @ values).astype(q.dtype), k, v, reported.astype(q.dtype)]


def merge_heads(x):
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def random_attention(rng, dtype):
    batch, kv_heads, group = rng.integers(1, 4, 3).tolist()
    queries, fresh = (int(rng.choice([0, 1, 1, 2, 3, 4, 9, 50, 70])) for _ in range(2))
    depth, width = (int(rng.choice([1, 8, 19, 70])) for _ in range(2))
    past = int(rng.choice([0, 5, 66])) if rng.random() < 0.5 else None
    total = fresh + (past or 0)

    def heads(count, length, size):
        return None if length is None else random_array(rng, [batch, count, length, size], dtype)

    q = heads(kv_heads * group, queries, depth)
    mask = lengths = None
    if rng.random() < 0.6:
        columns = total if rng.random() < 0.7 else total // 2
        shape = [*broadcast_source(rng, list(q.shape[:3])), columns]
        mask = random_array(rng, shape, bool if rng.random() < 0.5 else dtype)
    if past is None and rng.random() < 0.5:
        lengths = rng.integers(0, total, batch, endpoint=True)
    k, past_k = (heads(kv_heads, length, depth) for length in (fresh, past))
    v, past_v = (heads(kv_heads, length, width) for length in (fresh, past))
    attributes = {"is_causal": int(rng.integers(2)), "qk_matmul_output_mode": int(rng.integers(4))}
    attributes |= {"softcap": 1.5} if rng.random() < 0.3 else {}
    attributes |= {"scale": 0.125} if rng.random() < 0.3 else {}
    return [q, k, v, mask, past_k, past_v, lengths], attributes


def check_random_attentions(rng, dtype, count, **tolerance):
    for _ in range(count):
        inputs, attributes = random_attention(rng, dtype)
        expected = attention(*inputs, **attributes)[: rng.choice([1, 1, 3, 4])]
        if rng.random() < 0.5:
            attributes |= {"q_num_heads": inputs[0].shape[1], "kv_num_heads": inputs[1].shape[1]}
            inputs[:3] = map(merge_heads, inputs[:3])
            expected[0] = merge_heads(expected[0])
        check_op("Attention", inputs, expected, opset=24, **tolerance, **attributes)


def test_random_attentions(rng, isa):
    check_random_attentions(rng, np.float32, 25, atol=1e-5)


def test_random_attentions_in_float64(rng):
    check_random_attentions(rng, np.float64, 15, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("dtype", legal_dtypes("Attention", 3), ids=str)
def test_masks_of_every_type(rng, dtype):
    q, k, v = (random_array(rng, [1, 2, 5, 4]) for _ in range(3))
    mask = rng.integers(0, 3, [5, 5]).astype(dtype)
    expected = attention(q, k, v, mask if dtype.kind == "b" else mask.astype(np.float64))
    check_op("Attention", [q, k, v, mask], expected[0])


@pytest.mark.parametrize("q_type", legal_dtypes("Attention", 0), ids=str)
@pytest.mark.parametrize("v_type", [np.float16, np.float64])
def test_values_of_another_type(rng, q_type, v_type):
    q, k, v = (random_array(rng, [1, 2, 5, 4], dtype) for dtype in (q_type, q_type, v_type))
    check_op("Attention", [q, k, v], attention(q, k, v)[:3], **tolerance_for(q_type))


@pytest.mark.parametrize("rank", [3, 4])
def test_attention_shape_rule(rng, rank):
    inputs = [random_array(rng, shape) for shape in ([2, 6, 3, 4], [2, 2, 5, 4], [2, 2, 5, 7])]
    y = attention(*inputs)[0]
    if rank == 3:
        inputs, y = [merge_heads(x) for x in inputs], merge_heads(y)
    check_forms("Attention", inputs, [], y, q_num_heads=6, kv_num_heads=2)


def test_a_mask_of_one_column_broadcasts_before_opset_24(rng):
    q, k, v = (random_array(rng, [1, 2, 5, 4]) for _ in range(3))
    mask = random_array(rng, [5, 1])
    check_op("Attention", [q, k, v, mask], attention(q, k, v)[0], opset=23)
    check_op("Attention", [q, k, v, mask], v[:, :, :1].repeat(5, 2), opset=24)


@pytest.mark.parametrize("queries", [1, 9])
def test_padding_is_never_read_and_nan_is_kept(rng, queries):
    q, k, v = (random_array(rng, [2, 1, length, 4]) for length in (queries, 20, 20))
    q[1, 0, 0, 0] = np.nan
    expected = attention(q, k[:, :, :7], v[:, :, :7])[0]
    k[:, :, 7:] = v[:, :, 7:] = np.nan
    check_op("Attention", [q, k, v, np.ones(20, bool), None, None, ints(7, 7)], expected, opset=24)


@pytest.mark.parametrize(("queries", "causal"), [(1, 0), (150, 0), (150, 1)])
def test_threads_change_no_bit(rng, queries, causal):
    inputs = [
        random_array(rng, [1, n, length, 32]) for n, length in [(4, queries), *[(1, 300)] * 2]
    ]
    model, feeds = op_model("Attention", inputs, is_causal=causal)
    check(model, feeds, attention(*inputs, is_causal=causal)[0], threads=3, atol=1e-5)
    np.testing.assert_array_equal(run(model, feeds, threads=1), run(model, feeds, threads=3))


HEADS = [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("shapes", "attributes", "cause"),
    [
        ([[3, 4]] * 3, {}, 'input "Q": expected rank 3 or 4, found 2'),
        ([HEADS, [1, 3, 8], HEADS], {}, 'input "K": expected rank 4, found 3'),
        ([[1, 3, 8]] * 3, {}, "needs an attribute for the number of heads"),
        ([[1, 3, 8]] * 3, {"q_num_heads": 3, "kv_num_heads": 1}, "that 3 heads divide"),
        ([HEADS] * 3, {"q_num_heads": -2}, 'attribute "q_num_heads"'),
        ([HEADS] * 3, {"qk_matmul_output_mode": 4}, "expected 0 to 3, found 4"),
        ([HEADS, [1, 2, 3, 5], HEADS], {}, "the same batch and head size"),
        ([HEADS, HEADS, [1, 2, 2, 4]], {}, "the same batch, heads and length"),
        ([[1, 3, 3, 4], HEADS, HEADS], {}, "whole groups of query heads"),
        ([HEADS, [1, 0, 3, 4], [1, 0, 3, 4]], {}, "whole groups of query heads"),
        ([*[HEADS] * 3, [3, 4]], {}, 'input "attn_mask": expected a shape that broadcasts'),
        ([*[HEADS] * 3, None, HEADS], {}, "both or neither"),
        ([*[HEADS] * 3, None, HEADS, [1, 1, 3, 4]], {}, 'input "past_value": expected shape'),
        ([*[HEADS] * 3, None, HEADS, [1, 2, 1, 4]], {}, "the same batch, heads and length"),
    ],
)
def test_bad_attentions(shapes, attributes, cause):
    inputs = [None if shape is None else np.zeros(shape, np.float32) for shape in shapes]
    check_refused("Attention", inputs, cause, **attributes)


@pytest.mark.parametrize(
    ("lengths", "cause"), [([4], "0 to 3, found 4"), ([-1], "found -1"), ([1, 1], "shape [1]")]
)
def test_bad_valid_lengths(lengths, cause):
    x = np.zeros(HEADS, np.float32)
    check_refused("Attention", [x, x, x, None, None, None, ints(*lengths)], cause, opset=24)


# ---- RotaryEmbedding ----


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(rng, isa, interleaved):
    for pairs in (1, 4, 9, 16, 35):
        rest = int(rng.choice([0, 2, 6]))
        x = random_array(rng, [2, 3, 5, 2 * pairs + rest])
        ids = rng.integers(0, 7, [2, 5]) if rng.random() < 0.5 else None
        tables = [random_array(rng, [2, 5, pairs] if ids is None else [7, pairs]) for _ in range(2)]
        check_op(
            "RotaryEmbedding",
            [merge_heads(x) if rng.random() < 0.5 else x, *tables, ids],
            interleaved=interleaved,
            num_heads=3,
            rotary_embedding_dim=2 * pairs if rest else 0,
        )


@pytest.mark.parametrize(
    ("cos", "sin", "ids", "cause"),
    [
        ([7, 2], [7, 2], [[0, 7, 1]], "expected positions from 0 to 6"),
        ([7, 2], [7, 2], [[0, -1, 1]], "found -1"),
        ([7, 2], [7, 2], [[0, 1]], 'input "position_ids": expected shape [1, 3]'),
        ([7, 3], [7, 3], [[0, 1, 2]], "expected at most 2 columns"),
        ([7, 1], [7, 1], [[0, 1, 2]], "a column for each pair of 4 elements"),
        ([7, 2], [6, 2], [[0, 1, 2]], 'input "sin_cache": expected shape [7, 2]'),
        ([1, 2, 2], [1, 2, 2], None, 'input "cos_cache": expected shape [1, 3, 2]'),
    ],
)
@pytest.mark.cpu_only("a GPU words it otherwise: see test_gpu_device.py")
def test_bad_rotations(cos, sin, ids, cause):
    inputs = [np.zeros(shape, np.float32) for shape in (HEADS, cos, sin)]
    check_refused("RotaryEmbedding", [*inputs, None if ids is None else np.array(ids)], cause)


# ---- RMSNormalization ----


def rms_norm(x, scale, axis):
    wide = x.astype(np.float64)
    mean_square = (wide**2).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
    return (wide / np.sqrt(mean_square + np.float32(1e-5)) * scale.astype(np.float64)).astype(
        x.dtype
    )


def test_rms_normalization_of_every_length(rng, isa):
    session = make_session(op_model("RMSNormalization", [np.float32(0)] * 2, static=False)[0])
    for length in VECTOR_LENGTHS:
        x, scale = random_array(rng, [3, length]) + 2, random_array(rng, [length])
        (y,) = session.run(None, {"x0": x, "x1": scale})
        np.testing.assert_allclose(y, rms_norm(x, scale, -1), rtol=1e-5)


@pytest.mark.parametrize("dtype", legal_dtypes("RMSNormalization"), ids=str)
def test_rms_normalization_with_any_axis_and_scale(rng, dtype):
    for axis in range(-3, 3):
        x = random_array(rng, [2, 3, 5], dtype)
        scale = random_array(rng, broadcast_source(rng, [2, 3, 5]), dtype)
        expected = rms_norm(x, scale, axis)
        check_op("RMSNormalization", [x, scale], expected, axis=axis, **tolerance_for(dtype))


# ---- Layers with a state ----


def linear_attention_inputs(rng, rule, tokens, depth, width):
    decay = -rng.random([2, tokens, 2 * rng.choice([1, depth])], np.float32)
    beta = rng.random([2, tokens, rng.choice([1, 2])], np.float32)
    return [
        random_array(rng, [2, tokens, 6 * depth]),
        random_array(rng, [2, tokens, 2 * depth]) / np.float32(np.sqrt(depth)),
        random_array(rng, [2, tokens, 2 * width]),
        random_array(rng, [2, 2, depth, width]) if rng.random() < 0.7 else None,
        decay if "gated" in rule else None,
        beta if "delta" in rule else None,
    ]


LINEAR = {"opset": 27, "outputs": 2, "q_num_heads": 6, "kv_num_heads": 2}


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(rng, rule):
    for sizes in [(0, 3, 2), (1, 1, 1), (1, 16, 16), (5, 19, 7), (3, 4, 35)]:
        inputs = linear_attention_inputs(rng, rule, *sizes)
        scale = float(rng.choice([0, 0.5]))
        check_op("LinearAttention", inputs, update_rule=rule, scale=scale, atol=1e-5, **LINEAR)


@pytest.mark.parametrize(
    ("index", "shape", "cause"),
    [
        (0, [2, 4, 18], 'input "key": expected shape [2, 4, 6]'),
        (2, [2, 4, 10], "the same batch, heads and length"),
        (3, [2, 2, 5, 3], 'input "past_state": expected shape [2, 2, 3, 5]'),
        (4, [2, 3, 4], 'input "decay": expected shape [2, 3, 6]'),
        (4, None, 'input "decay": this "update_rule" needs it'),
        (5, [2, 3, 6], 'input "beta": expected shape [2, 3, 2]'),
    ],
)
def test_bad_linear_attentions(rng, index, shape, cause):
    inputs = linear_attention_inputs(rng, "gated_delta", 3, 3, 5)
    inputs[index] = None if shape is None else np.zeros(shape, np.float32)
    check_refused("LinearAttention", inputs, cause, **LINEAR)


@pytest.mark.parametrize("taps", [1, 2, 4, 19])
@pytest.mark.parametrize("activation", ["none", "silu"])
def test_causal_convolution(rng, taps, activation):
    for length in (1, 3, 4, 40):
        inputs = [
            random_array(rng, s) for s in ([2, 3, length], [3, 1, taps], [3], [2, 3, taps - 1])
        ]
        inputs[2:] = [x if rng.random() < 0.7 else None for x in inputs[2:]]
        model, feeds = op_model(
            "CausalConvWithState", inputs, opset=27, outputs=2, activation=activation
        )
        check(model, feeds, reference(model, feeds), atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([[2, 3, 5], [3, 2, 4]], 'input "weight": expected shape [3, 1, 4]'),
        ([[2, 3, 5], [3, 1, 0]], 'input "weight": expected shape [3, 1, 1]'),
        ([[2, 3, 5], [3, 1, 4], [2]], 'input "bias": expected shape [3]'),
        ([[2, 3, 5], [3, 1, 4], [3], [2, 3, 4]], 'input "past_state": expected shape [2, 3, 3]'),
    ],
)
def test_bad_causal_convolutions(shapes, cause):
    inputs = [np.zeros(shape, np.float32) for shape in shapes]
    check_refused("CausalConvWithState", inputs, cause, opset=27, outputs=2)
