"""The attention operators of com.microsoft and its RotaryEmbedding, against onnxruntime."""

import re

import numpy as np
import pytest
from harness import (
    Constant,
    assert_same,
    check,
    check_fails,
    node,
    onnx_type,
    random_array,
    run,
    step_names,
)
from peer import check_against_peer, microsoft_model, peer_outputs

pytestmark = pytest.mark.also_on_gpu


def int32(*values):
    return np.array(values, np.int32)


def check_peer(op, inputs, **arguments):
    check_against_peer(*microsoft_model(op, inputs, **arguments), atol=2e-5)


def check_refused(op, inputs, cause, **arguments):
    model = microsoft_model(op, inputs, static=False, name="culprit", **arguments)
    check_fails(*model, f'{op} "culprit": .*{re.escape(cause)}')


# ---- GroupQueryAttention ----

GQA = "GroupQueryAttention"
GQA_INPUTS = [
    *("query", "key", "value", "past_key", "past_value", "seqlens_k", "total", "cos", "sin"),
    *("position_ids", "bias", "head_sink", "k_scale", "v_scale", "q_norm", "k_norm"),
    "query_seqlens",
]
GROUPS = {"num_heads": 6, "kv_num_heads": 2}
SIZE = 32


def gqa_inputs(rng, tokens, totals, capacity, **others):
    """Sample i has totals[i] tokens after the step, and a cache of `capacity` before it."""
    batch = len(totals)
    inputs = {
        "query": random_array(rng, [batch, tokens, 6 * SIZE]),
        "key": random_array(rng, [batch, tokens, 2 * SIZE]),
        "value": random_array(rng, [batch, tokens, 2 * SIZE]),
        "seqlens_k": int32(*totals) - 1,
        "total": np.int32(max(totals)),
    }
    if capacity is not None:
        inputs["past_key"], inputs["past_value"] = random_array(rng, [2, batch, 2, capacity, SIZE])
    return inputs | others


def as_list(inputs):
    values = [inputs.get(name) for name in GQA_INPUTS]
    while values[-1] is None:
        values.pop()
    return values


def rotary_tables(rng, pairs=SIZE // 2):
    angles = rng.uniform(0, 7, [200, pairs]).astype(np.float32)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


def check_gqa(inputs, *, outputs=3, cached=None, **attributes):
    """Compares all but the rows of padding, of which the operator promises nothing."""
    model, feeds = microsoft_model(GQA, as_list(inputs), outputs=outputs, **GROUPS, **attributes)
    totals = inputs["seqlens_k"] + 1
    expected = peer_outputs(model, feeds)
    for optimize in (False, True):
        actual = run(model, feeds, optimize=optimize)
        assert [x.shape for x in actual] == [x.shape for x in expected]
        for i, total in enumerate(totals):
            queries = slice(inputs.get("query_seqlens", totals)[i])
            rows = np.s_[i, :, : cached(total) if cached else total]
            parts = [np.s_[i, queries], rows, rows, np.s_[i, :, queries, :total]]
            for a, b, part in zip(actual, expected, parts, strict=False):
                assert_same(a[part], b[part], atol=2e-5)


STEPS = {
    "first token": (1, [1], None),
    "prompt": (70, [70], 0),
    "padded prompts": (9, [9, 4], None),
    "prompt in a large cache": (5, [5, 5], 12),
    "token": (1, [81], 80),
    "ragged tokens in a large cache": (1, [7, 30, 1], 40),
    "two tokens": (2, [22], 20),
    "later prompt": (55, [130], 75),
}
FEATURES = {
    "plain": {},
    "scale and softcap": {"scale": 0.5, "softcap": 2.0},
    "window": {"local_window_size": 3},
    "wide window": {"local_window_size": 66},
    "smooth": {"smooth_softmax": 1},
    "bidirectional": {"causal": 0},
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_group_query_attention(rng, step):
    for attributes in FEATURES.values():
        check_gqa(gqa_inputs(rng, *step), **attributes)


@pytest.mark.parametrize("step", ["token", "later prompt"])
def test_windows_under_every_instruction_set(rng, isa, step):
    check_gqa(gqa_inputs(rng, *STEPS[step]), local_window_size=21)


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_rotation_and_packed_inputs(rng, step):
    inputs = gqa_inputs(rng, *step, **rotary_tables(rng))
    check_gqa(inputs, do_rotary=1)
    check_gqa(inputs | rotary_tables(rng, 8), do_rotary=1, rotary_interleaved=1)
    ids = rng.integers(0, 100, inputs["query"].shape[:2])
    check_gqa(inputs | {"position_ids": ids}, do_rotary=1)
    packed = np.concatenate([inputs.pop(name) for name in ("query", "key", "value")], 2)
    check_gqa(inputs | {"query": packed}, do_rotary=1)


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_bias_sinks_and_scores(rng, step):
    tokens, totals, _ = step
    for mode, leading in [(1, [len(totals), 1]), (2, [1, 6])]:
        bias = random_array(rng, [*leading, tokens, max(totals)])
        inputs = gqa_inputs(rng, *step, bias=bias, head_sink=random_array(rng, [6]))
        check_gqa(inputs, outputs=4, qk_output=mode, softcap=3.0, local_window_size=6)


def test_padded_chunks(rng):
    inputs = gqa_inputs(rng, 5, [9, 3, 7], 16, query_seqlens=int32(5, 2, 0), **rotary_tables(rng))
    check_gqa(inputs | {"total": np.int32(16)}, do_rotary=1, local_window_size=4)


@pytest.mark.parametrize(("tokens", "totals"), [(1, [9, 9]), (4, [9])])
def test_a_layer_that_shares_another_layers_cache(rng, tokens, totals):
    nothing = np.zeros([len(totals), 0, 2 * SIZE], np.float32)
    inputs = gqa_inputs(rng, tokens, totals, 9, key=nothing, value=nothing, **rotary_tables(rng))
    check_gqa(inputs, do_rotary=1)


@pytest.mark.parametrize("capacity", [4, 6])
@pytest.mark.parametrize(
    ("tokens", "totals"),
    [(1, [3, 5, 7, 8, 30]), (3, [3]), (3, [8]), (11, [11]), (11, [25])],
    ids=str,
)
def test_a_cache_that_holds_only_the_window(rng, capacity, tokens, totals):
    def cached(total):
        while total > capacity:
            total -= capacity - 4 + 1
        return total

    bias = random_array(rng, [1, 1, tokens, max(totals)])
    inputs = gqa_inputs(rng, tokens, totals, capacity, bias=bias, **rotary_tables(rng))
    check_gqa(inputs, cached=cached, do_rotary=1, local_window_size=4, sliding_window_cache=1)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 4, "sliding_window_cache": 1}])
def test_a_cache_that_is_updated_in_place(rng, attributes):
    """The cache comes from other nodes, so that its memory may be reused for the present one."""
    inputs = gqa_inputs(rng, 1, [5, 5] if not attributes else [7, 7], 5 if not attributes else 4)
    model, feeds = microsoft_model(GQA, as_list(inputs), outputs=3, **GROUPS, **attributes)
    gqa = model.graph.node[0]
    gqa.input[3:5], gqa.output[1:3] = ["k", "v"], ["new_k", "new_v"]
    for name, i in [("k", 1), ("v", 2)]:
        model.graph.node.insert(0, node("Neg", [f"x{i + 2}"], [name]))
        model.graph.node.append(node("Neg", [f"new_{name}"], [f"y{i}"]))
    check_against_peer(model, feeds, atol=2e-5)


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.int8), (4, np.uint8)])
@pytest.mark.parametrize(("mode", "shape"), [("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, SIZE])])
def test_a_quantized_cache(rng, bits, dtype, mode, shape):
    attributes = {"kv_cache_bit_width": bits, "k_quant_type": mode, "v_quant_type": mode}
    for step in [(1, [6, 2], 8), (5, [9], 4), (3, [3], 0)]:
        inputs = gqa_inputs(rng, *step)
        cache = [2, len(step[1]), 2, step[2], SIZE * bits // 8]
        inputs["past_key"], inputs["past_value"] = random_array(rng, cache, dtype)
        scales = rng.uniform(3, 6, [2, *shape]).astype(np.float32) / 2**bits
        check_gqa(inputs | {"k_scale": scales[0], "v_scale": scales[1]}, **attributes)


def test_group_query_attention_in_float16(rng):
    inputs = as_list(gqa_inputs(rng, 2, [7], 5))
    halves = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs]
    check_against_peer(*microsoft_model(GQA, halves, outputs=3, **GROUPS), rtol=2e-3, atol=2e-3)


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("changes", "attributes", "cause"),
    [
        ({"seqlens_k": int32(7)}, {}, 'input "seqlens_k": expected 0 to 6, found 7'),
        ({"seqlens_k": int32(-1)}, {}, "expected 0 to 6, found -1"),
        ({"seqlens_k": int32(6, 6)}, {}, 'input "seqlens_k": expected shape [1]'),
        ({"seqlens_k": int32(8), "total": np.int32(9)}, {}, "expected the 7 tokens"),
        ({"past_key": None, "past_value": None}, {}, "expected the 5 tokens"),
        ({"total": np.int32(1)}, {}, "expected at least 2, found 1"),
        ({"query_seqlens": int32(3)}, {}, 'input "query_seqlens": expected 0 to 2, found 3'),
        ({"value": None}, {}, "both or neither"),
        ({"key": zeros(1, 3, 64), "value": zeros(1, 3, 64)}, {}, 'input "key": expected shape'),
        ({"value": zeros(1, 2, 32)}, {}, 'input "value": expected shape [1, 2, 64]'),
        ({"past_value": zeros(1, 2, 4, 32)}, {}, 'input "past_value": expected shape'),
        ({"bias": zeros(1, 1, 2, 5)}, {}, 'input "attention_bias"'),
        ({"head_sink": zeros(2)}, {}, 'input "head_sink": expected shape [6]'),
        ({"cos": zeros(6, 16), "sin": zeros(6, 16)}, {"do_rotary": 1}, "positions from 0 to 5"),
        ({}, {"do_rotary": 1}, 'needs the input "cos_cache"'),
        ({}, {"num_heads": 0}, 'attribute "num_heads"'),
        ({}, {"local_window_size": 2, "causal": 0}, 'attribute "local_window_size"'),
        ({}, {"local_window_size": 6, "sliding_window_cache": 1}, "room for a window of 6"),
        ({"k_scale": zeros(1)}, {}, 'expected all or none of "kv_cache_bit_width"'),
        (
            dict.fromkeys(["past_key", "past_value"], np.zeros([1, 2, 5, 32], np.int8)),
            {},
            "found int8",
        ),
        ({"q_norm": zeros(32)}, {}, 'input "q_norm_weight" is not implemented'),
    ],
)
@pytest.mark.cpu_only("a GPU words it otherwise: see test_gpu_device.py")
def test_bad_group_query_attentions(rng, changes, attributes, cause):
    inputs = as_list(gqa_inputs(rng, 2, [7], 5, **changes))
    check_refused(GQA, inputs, cause, outputs=3, **GROUPS | attributes)


# ---- MultiHeadAttention and Attention ----

MHA = "MultiHeadAttention"


def padding_masks(rng, queries, keys):
    """Every form for two samples. All leave the first key visible."""
    flags = rng.integers(0, 2, [2, queries, keys], np.int32)
    flags[..., 0] = 1
    return [None, int32(keys, 1), flags[:, 0], flags]


@pytest.mark.parametrize(
    ("queries", "keys", "past"), [(1, 1, 9), (1, 7, None), (5, 5, None), (5, 5, 3), (50, 9, None)]
)
def test_multi_head_attention(rng, queries, keys, past):
    total = keys + (past or 0)
    for mask in padding_masks(rng, queries, total):
        width = 8 if past else int(rng.choice([8, 5]))
        shapes = [[2, queries, 24], [2, keys, 24], [2, keys, 3 * width], [48 + 3 * width]]
        q, k, v, bias = (random_array(rng, shape) for shape in shapes)
        score_bias = random_array(
            rng, [*rng.choice([[1, 1], [2, 1], [1, 3], [2, 3]]), queries, total]
        )
        bias, score_bias = (x if rng.random() < 0.5 else None for x in (bias, score_bias))
        cache = [] if past is None else random_array(rng, [2, 2, 3, past, 8])
        attributes = {"scale": 0.25, "mask_filter_value": -3.0} if rng.random() < 0.5 else {}
        if queries in (1, keys) and not attributes:
            attributes["unidirectional"] = int(rng.integers(2))
        inputs = [q, k, v, bias, mask, score_bias, *cache]
        check_peer(MHA, inputs, outputs=3 if past else 1, num_heads=3, **attributes)


@pytest.mark.parametrize("queries", [1, 6])
def test_cross_attention_on_a_cache(rng, queries):
    q, k, v = (random_array(rng, s) for s in ([2, queries, 24], [2, 3, 7, 8], [2, 3, 7, 8]))
    check_peer(MHA, [q, k, v, random_array(rng, [72])], num_heads=3)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_reports_its_scores(rng, unidirectional):
    inputs = [*random_array(rng, [3, 2, 4, 24]), None, int32(6, 5), random_array(rng, [1, 3, 4, 6])]
    inputs += list(random_array(rng, [2, 2, 3, 2, 8]))
    model, feeds = microsoft_model(
        MHA, inputs, outputs=4, num_heads=3, unidirectional=unidirectional
    )
    model.graph.output[3].type.tensor_type.elem_type = onnx_type(np.float32)
    check_against_peer(model, feeds, atol=2e-5)


def beam_inputs(rng):
    """Two samples of two beams, with 5 tokens in a cache for 9."""
    cache = random_array(rng, [2, 4, 3, 9, 8])
    beams = rng.integers(0, 2, [2, 2, 9], np.int32)
    return [*random_array(rng, [3, 4, 1, 24]), None, None, None, *cache, int32(5), beams]


@pytest.mark.parametrize("count", [9, 10])
def test_a_partly_filled_cache_with_or_without_beams(rng, count):
    model, feeds = microsoft_model(MHA, beam_inputs(rng)[:count], outputs=3, num_heads=3)
    expected = peer_outputs(model, feeds)
    for present in expected[1:]:
        present[:, :, 6:] = 0
    check(model, feeds, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("index", "value", "cause"),
    [
        (8, int32(9), 'input "past_sequence_length": expected 0 to 8, found 9'),
        (9, np.full([2, 2, 9], 2, np.int32), "expected beams from 0 to 1, found 2"),
        (9, np.zeros([2, 2, 4], np.int32), "expected 4 beams in all, of 5 tokens or more"),
    ],
)
def test_bad_beams(rng, index, value, cause):
    inputs = beam_inputs(rng)
    inputs[index] = value
    check_refused(MHA, inputs, cause, outputs=3, num_heads=3)


def test_packed_inputs_equal_separate_ones(rng):
    packed, bias = random_array(rng, [2, 5, 3, 3, 8]), random_array(rng, [72])
    q, k, v = (packed[:, :, :, i].reshape(2, 5, 24) for i in range(3))
    expected = peer_outputs(*microsoft_model(MHA, [q, k, v, bias], num_heads=3))
    for inputs in ([packed, None, None, bias], [q, packed[:, :, :, 1:].copy(), None, bias]):
        check(*microsoft_model(MHA, inputs, num_heads=3), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("index", "value", "cause"),
    [
        (0, zeros(2, 5, 25), "that 3 heads divide"),
        (1, zeros(2, 2, 7, 8), 'input "key": expected 3 heads'),
        (2, None, 'input "key": expected rank 5'),
        (3, zeros(71), 'input "bias": expected shape [72]'),
        (4, np.zeros([2, 6], np.int32), 'input "key_padding_mask": expected shape'),
        (5, zeros(2, 3, 5, 6), 'input "attention_bias"'),
        (6, zeros(2, 3, 1, 8), "both or neither"),
    ],
)
def test_bad_multi_head_attentions(index, value, cause):
    inputs = [zeros(2, 5, 24), zeros(2, 7, 24), zeros(2, 7, 24), *[None] * 4]
    inputs[index] = value
    check_refused(MHA, inputs, cause, num_heads=3)


@pytest.mark.parametrize(("tokens", "past"), [(1, 6), (5, None), (5, 2), (50, None)])
def test_attention_with_its_projection(rng, tokens, past):
    total = tokens + (past or 0)
    starts = int32(total, total - 1, 2, 1)
    for mask in [*padding_masks(rng, tokens, total), starts, np.ones([1, 1], np.int32)]:
        sizes = [24, 24, 24 if past else int(rng.choice([24, 15]))]
        weights, bias = random_array(rng, [10, sum(sizes)]) / 3, random_array(rng, [sum(sizes)])
        inputs = [random_array(rng, [2, tokens, 10]), Constant(weights), Constant(bias), mask]
        inputs.append(random_array(rng, [2, 2, 3, past, 8]) if past else None)
        if not past and rng.random() < 0.5:
            inputs.append(random_array(rng, [1, 3, tokens, total]))
        attributes = {"unidirectional": 0 if mask is starts else int(rng.integers(2))}
        attributes |= {"qkv_hidden_sizes": sizes} if sizes[2] != 24 else {}
        check_peer("Attention", inputs, outputs=2 if past else 1, num_heads=3, **attributes)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("columns", [[], [72]], ids=["per tensor", "per column"])
def test_quantized_attention(rng, dtype, columns):
    """Weights have 7 bits, with which onnxruntime's sums cannot saturate on any processor."""
    middle = 0 if dtype == np.int8 else 64
    weights = Constant(rng.integers(-63, 64, [10, 72]) + middle, dtype)
    scales = Constant(rng.uniform(0.004, 0.008, columns), np.float32)
    inputs = [random_array(rng, [2, 5, 10], np.uint8), weights, Constant(random_array(rng, [72]))]
    inputs += [np.float32(0.01), scales, int32(5, 3), np.uint8(120)]
    inputs.append(Constant(np.full(columns, middle), dtype))
    check_peer("QAttention", inputs, num_heads=3)
    inputs[5] = None
    inputs.append(random_array(rng, [2, 2, 3, 4, 8]))
    check_peer("QAttention", inputs, outputs=2, num_heads=3, unidirectional=1)


def test_the_projection_is_one_product(rng):
    inputs = [zeros(2, 5, 10), Constant(zeros(10, 72)), Constant(zeros(72))]
    model, _ = microsoft_model("Attention", inputs, num_heads=3)
    assert step_names(model) == ["MatMul+Add", "Attention"]


@pytest.mark.parametrize(
    ("past", "attributes", "cause"),
    [
        (None, {"num_heads": 5}, "that 5 heads divide"),
        (None, {"qkv_hidden_sizes": [24, 24, 27]}, "add up to the 72 columns"),
        (None, {"qkv_hidden_sizes": [21, 27, 24]}, "the same batch and head size"),
        (None, {"do_rotary": 1}, 'attribute "do_rotary": only 0 is implemented'),
        (zeros(2, 2, 3, 4, 7), {}, 'input "past": expected shape [2, 2, 3, 4, 8]'),
        (zeros(2, 2, 3, 4, 9), {"qkv_hidden_sizes": [27, 27, 18]}, "of one head size"),
    ],
)
def test_bad_attentions(past, attributes, cause):
    inputs = [zeros(2, 5, 10), zeros(10, 72), None, None, past]
    check_refused("Attention", inputs, cause, **{"num_heads": 3} | attributes)


# ---- RotaryEmbedding ----


@pytest.mark.parametrize("shape", [[2, 5, 96], [2, 3, 5, 32]], ids=str)
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(rng, shape, interleaved):
    for ids in (np.array([7]), rng.integers(0, 200, [2, 5])):
        for pairs, attributes in [(16, {}), (4, {"rotary_embedding_dim": 8, "num_heads": 3})]:
            inputs = [random_array(rng, shape), ids, *rotary_tables(rng, pairs).values()]
            check_peer("RotaryEmbedding", inputs, interleaved=interleaved, **attributes)


@pytest.mark.parametrize("first", [196, -1, 2**63 - 1])
@pytest.mark.cpu_only("a GPU words it otherwise: see test_gpu_device.py")
def test_positions_beyond_the_tables(rng, first):
    inputs = [zeros(2, 5, 96), np.array([first]), *rotary_tables(rng).values()]
    check_refused("RotaryEmbedding", inputs, "expected positions from 0 to 199")
