"""Activations, LayerNorm and attention: what fuses, and what nearly does.

Every graph's results are compared with those of onnx.reference, which fuses nothing.
"""

import math

import numpy as np
import pytest
from formulas import Term, formula_model, op
from harness import check, check_fails, random_array, step_names
from properties import broadcast_source

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def steps(*outputs, **options):
    """Checks a graph's results and returns its steps."""
    model, feeds = formula_model(*outputs, **options)
    check(model, feeds, rtol=1e-4, atol=1e-5)
    return step_names(model)


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases)


@pytest.fixture
def given(rng):
    """Makes a random input of a shape."""
    return lambda *shape: Term.input(random_array(rng, shape))


# ---- Activations ----

ROOT_2 = math.sqrt(2)
OUTER, INNER = math.sqrt(2 / math.pi), 0.044715


def erf_gate(x, divisor=ROOT_2):
    return op("Erf", x / divisor) + 1


def tanh_gelu(x, argument):
    return 0.5 * x * (1 + op("Tanh", argument))


def relu6(x, high=6):
    return op("Clip", x, 0, high)


GELUS = {
    "half last": lambda x: x * erf_gate(x) * 0.5,
    "half first": lambda x: (x * 0.5) * erf_gate(x),
    "half on the gate": lambda x: x * (0.5 * erf_gate(x)),
    "half within the gate": lambda x: x * (0.5 + 0.5 * op("Erf", x * (1 / ROOT_2))),
    "divided by two": lambda x: erf_gate(x) * x / 2,
    "tanh with Pow": lambda x: tanh_gelu(x, OUTER * (x + INNER * x**3)),
    "tanh with products": lambda x: tanh_gelu(x, (x + x * x * x * INNER) * OUTER),
    "tanh factored": lambda x: tanh_gelu(x, x * 0.7978845608 * (1 + INNER * x * x)),
    "tanh multiplied out": lambda x: tanh_gelu(x, x * (OUTER + OUTER * INNER * (x * x))),
}


@each("formula", GELUS)
def test_gelu(formula):
    assert steps(formula(Term.input(np.linspace(-9, 9, 101, dtype=np.float32)))) == ["Gelu"]


OTHER_ACTIVATIONS = {
    "SiLU": ("Swish", lambda x: op("Sigmoid", x) * x),
    "quick GELU": ("Swish", lambda x: x * op("Sigmoid", 1.702 * x)),
    "Mish": ("Mish", lambda x: op("Tanh", op("Softplus", x)) * x),
    "ReLU6 over six": ("HardSigmoid", lambda x: relu6(x + 3) / 6),
    "product over six": ("HardSwish", lambda x: x * relu6(x + 3) / 6),
    "gate over six": ("HardSwish", lambda x: x * (relu6(3 + x) / 6)),
    "any hard gate": ("HardSwish", lambda x: x * op("HardSigmoid", x, alpha=0.3, beta=0.4)),
}


@each("case", OTHER_ACTIVATIONS)
def test_other_activations(case):
    name, formula = case
    x = np.append(np.linspace(-9, 9, 101), [np.nan, np.inf]).astype(np.float32)
    assert steps(formula(Term.input(x))) == [name]


NEAR_ACTIVATIONS = {
    "a Mish gate of another value": lambda x, z: x * op("Tanh", op("Softplus", z)),
    "a rough root of two": lambda x, z: x * erf_gate(x, 1.41) * 0.5,
    "not a half": lambda x, z: x * erf_gate(x) * 0.501,
    "gated by another value": lambda x, z: z * erf_gate(x) * 0.5,
    "a half that adds axes": lambda x, z: x * erf_gate(x) * np.full([1, 1, 1], 0.5, np.float32),
    "halves and others": lambda x, z: x * erf_gate(x) * np.float32([0.5, 0.5, 0.7]),
    "inverse argument": lambda x, z: x * (op("Erf", ROOT_2 / x) + 1) * 0.5,
    "a square for the cube": lambda x, z: tanh_gelu(x, OUTER * (x + INNER * x**2)),
    "another cubic": lambda x, z: tanh_gelu(x, OUTER * (x + 0.045 * x**3)),
    "GLU": lambda x, z: z * op("Sigmoid", x),
    "a slope that is an input": lambda x, z: x * op("Sigmoid", x * Term.input(np.float32(2))),
    "clipped at five": lambda x, z: x * relu6(x + 3, 5) / 6,
    "shifted by two": lambda x, z: x * relu6(x + 2) / 6,
}


@each("formula", NEAR_ACTIVATIONS)
def test_near_activations(given, formula):
    names = steps(formula(given(20, 3), given(20, 3)))
    assert not {"Gelu", "Swish", "Mish", "HardSwish", "HardSigmoid"} & set(
        "+".join(names).split("+")
    )


@pytest.mark.cpu_only("a GPU also fuses a result that is read twice")
def test_a_gate_that_is_read_elsewhere(given):
    x = given(5, 3)
    gate = op("Sigmoid", x)
    assert steps(x * gate, gate) == ["Sigmoid", "Mul"]
    assert steps(x * gate + gate) == ["Sigmoid", "Mul+Add"]


# ---- LayerNorm ----

NORM = "LayerNormalization"
SCALE, BIAS = np.linspace([0.5, -1], [2, 1], 6, dtype=np.float32).T


def mean(x, axes=(-1,), **attributes):
    return op("ReduceMean", x, list(axes), **attributes)


def moments(x, axes=(-1,), variance_axes=None, epsilon=1e-2, power=2, **attributes):
    """x less its mean, and the variance plus epsilon."""
    centered = x - mean(x, axes, **attributes)
    return centered, mean(centered**power, variance_axes or axes, **attributes) + epsilon


def normalized(x, **options):
    centered, variance = moments(x, **options)
    return centered / op("Sqrt", variance)


LAYER_NORMS = {
    "bare": lambda centered, variance: centered / op("Sqrt", variance),
    "scale": lambda centered, variance: SCALE * (centered / variance**0.5),
    "bias": lambda centered, variance: centered * variance**-0.5 + BIAS,
    "both": lambda centered, variance: centered / op("Sqrt", variance) * SCALE + BIAS,
    "scale first": lambda centered, variance: SCALE * centered / op("Sqrt", variance) + BIAS,
    "scale on the inverse": lambda centered, variance: (
        BIAS + centered * (op("Reciprocal", op("Sqrt", variance)) * SCALE)
    ),
    "padded scale": lambda centered, variance: centered * (1 / op("Sqrt", variance)) * SCALE[None],
}


@each("formula", LAYER_NORMS)
def test_layer_norm(given, formula):
    assert steps(formula(*moments(given(2, 5, 6))), free_axes=[0, 1]) == [NORM]


@pytest.mark.parametrize("axes", [[2], [1, 2], [-1, 1], [0, 1, 2]], ids=str)
def test_layer_norm_over_trailing_axes(given, axes):
    assert steps(normalized(given(2, 5, 6), axes=axes)) == [NORM]


def test_layer_norm_of_opset_11(given):
    x = given(5, 6)
    centered = x - op("ReduceMean", x, axes=[-1])
    variance = op("ReduceMean", centered * centered, axes=[-1])
    assert steps(centered / op("Sqrt", variance + 1e-12) * SCALE + BIAS, opset=11) == [NORM]


NEAR_LAYER_NORMS = {
    "a leading axis": {"axes": [0]},
    "dropped axes": {"keepdims": 0},
    "two different axes": {"variance_axes": [0]},
    "a wider variance": {"variance_axes": [0, 1]},
    "a fourth power": {"power": 4},
    "an epsilon for each column": {"epsilon": SCALE},
    "an epsilon that adds axes": {"epsilon": np.ones([1, 1, 1], np.float32)},
    "an epsilon that is an input": {"epsilon": Term.input(np.float32(0.5))},
}


@each("options", NEAR_LAYER_NORMS)
def test_near_layer_norms(given, options):
    assert NORM not in steps(normalized(given(6, 6), **options))


def test_layer_norm_lookalikes(given):
    centered, variance = moments(x := given(6, 6))
    assert NORM not in steps(x / op("Sqrt", variance))
    assert NORM not in steps(centered / (op("Sqrt", mean(centered**2)) + 0.5))
    assert NORM not in steps(centered / op("Sqrt", variance), variance)


def test_what_layer_norm_cannot_take_in(given):
    assert steps(normalized(given(6, 6)) * SCALE[:, None]) == [NORM, "Mul"]
    assert steps(normalized(given(6, 6)) + BIAS[None, None]) == [NORM, "Add"]
    assert steps(normalized(given(6, 1)) * SCALE) == [NORM, "Mul"]
    assert steps((normalized(given(6, 6)) + BIAS) * SCALE) == [NORM, "Mul"]


@pytest.mark.parametrize("shapes", [([2, 5, 6], [2, 5, 6]), ([5, 6], [2, 1, 6]), ([6], [5, 6])])
def test_sum_and_layer_norm(given, shapes):
    total = given(*shapes[0]) + given(*shapes[1])
    assert len(steps(op(NORM, total, SCALE, BIAS))) == 1
    assert len(steps(normalized(total) * SCALE + BIAS)) == 1


def test_sums_that_stay_apart_from_layer_norm(given):
    assert steps(op(NORM, given(6, 6) + given(6, 1), SCALE)) == ["Add", NORM]
    total = given(5, 6) + given(5, 6)
    assert steps(op(NORM, total, SCALE), total) == ["Add", NORM]


def test_a_fused_sum_may_overwrite_only_what_is_dead(given):
    x = op("Neg", given(5, 6))
    steps(op(NORM, x + x, SCALE))
    steps(op(NORM, x + given(5, 6), SCALE) - x)
    row = op("Neg", given(6))
    steps(op(NORM, row + given(6), row, row))


# ---- Attention ----


def softmax(x, axis=-1):
    return op("Softmax", x, axis=axis)


def transpose(x, *perm):
    return op("Transpose", x, perm=perm)


@pytest.fixture
def qkv(given):
    """Two samples of three heads, with 5 queries and 7 keys. K is already transposed."""
    return given(2, 3, 5, 4), given(2, 3, 4, 7), given(2, 3, 7, 6)


ATTENTIONS = {
    "plain": lambda q, k, v: softmax(q @ k, axis=3) @ v,
    "divided scores": lambda q, k, v: softmax(q @ k / 2) @ v,
    "negative scale": lambda q, k, v: softmax(-0.7 * (q @ k)) @ v,
    "scaled operands": lambda q, k, v: softmax((q * 0.6) @ (k / 1.5)) @ v,
    "a scale that is an input": lambda q, k, v: softmax(q @ k * Term.input(np.float32(0.3))) @ v,
}


@each("formula", ATTENTIONS)
def test_attention(qkv, formula):
    assert steps(formula(*qkv), free_axes=[0, 2]) == ["Attention"]


@pytest.mark.parametrize(
    ("queries", "keys", "depth"), [(1, 1, 1), (1, 33, 8), (47, 15, 3), (49, 16, 17), (101, 67, 32)]
)
def test_attention_around_tile_sizes(given, isa, queries, keys, depth):
    q, k, v = given(3, queries, depth), given(3, depth, keys), given(3, keys, depth + 1)
    assert steps(softmax(q @ k * 0.25 + given(queries, keys)) @ v) == ["Attention"]


@pytest.mark.parametrize("empty", range(5))
def test_attention_of_empty_tensors(given, empty):
    batch, queries, depth, keys, width = (0 if i == empty else 3 for i in range(5))
    q, k, v = given(batch, queries, depth), given(batch, depth, keys), given(batch, keys, width)
    model, feeds = formula_model(softmax(q @ k) @ v, free_axes=[0, 1, 2])
    weights = np.exp(q.array @ k.array)
    check(model, feeds, weights / weights.sum(-1, keepdims=True) @ v.array)
    assert step_names(model) == ["Attention"]


def test_attention_with_broadcast_batches(rng, given):
    for _ in range(10):
        q, k, v, mask = (
            given(*broadcast_source(rng, [2, 3, 2]), *matrix)
            for matrix in ([5, 4], [4, 7], [7, 6], [5, 7])
        )
        assert steps(softmax(q @ k + mask) @ v) == ["Attention"]


@pytest.mark.parametrize(
    "shape", [[], [1], [7], [5, 1], [5, 7], [2, 1, 1, 7], [3, 5, 1], [4, 1, 1, 1, 7]], ids=str
)
def test_attention_masks_of_any_shape(qkv, given, shape):
    q, k, v = qkv
    assert steps(softmax(given(*shape) + q @ k / 2) @ v) == ["Attention"]


def test_a_mask_may_enlarge_the_scores(given):
    q, k, v = given(2, 1, 4), given(2, 4, 7), given(2, 7, 6)
    assert steps(softmax(q @ k + given(5, 7)) @ v) == ["Attention"]
    assert steps(softmax(q @ given(2, 4, 1) + given(5, 7)) @ v) == ["Attention"]


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e9], ids=str)
@pytest.mark.parametrize("columns", [1, 19])
def test_attention_with_fully_masked_rows(rng, given, isa, hidden, columns):
    q, k, v = given(2, 5, 4), given(2, 4, 19), given(2, 19, 6)
    mask = np.where(random_array(rng, [5, columns], bool), hidden, 0).astype(np.float32)
    mask[2] = hidden
    weights = softmax(q @ k / 2 + Term.input(mask))
    assert steps(weights @ v) == ["Attention"]
    # As PyTorch exports it: a row with nothing to attend to gives zeros, not NaN.
    assert steps(op("Where", op("IsNaN", weights), 0, weights) @ v) == ["Attention"]


@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min, 0.5], ids=str)
@pytest.mark.parametrize(
    "shape", [[], [5, 1], [1, 1, 5, 7], [2, 1, 1, 7], [4, 1, 1, 5, 7]], ids=str
)
def test_attention_with_masked_fill(rng, qkv, given, fill, shape):
    q, k, v = qkv
    condition, fill = Term.input(random_array(rng, shape, bool)), np.float32(fill)
    assert steps(softmax(op("Where", condition, fill, q @ k)) @ v) == ["Attention"]
    scores = op("Where", condition, q @ k / 2, Term.input(fill))
    assert steps(softmax(scores + given(2, 1, 1, 7)) @ v) == ["Attention"]


def test_masked_fill_replaces_scores_that_are_not_finite(given):
    q, k, v = given(5, 4), given(4, 7), given(7, 6)
    k.array[:, 5:] = np.nan, np.inf
    model, feeds = formula_model(softmax(op("Where", np.arange(7) < 5, q @ k, -1e9)) @ v)
    weights = np.exp(q.array @ k.array[:, :5])
    check(model, feeds, weights / weights.sum(-1, keepdims=True) @ v.array[:5], atol=1e-5)
    assert step_names(model) == ["Attention"]


@pytest.mark.parametrize("queries", [1, 2, 3])
def test_attention_of_few_queries_on_a_cache(given, isa, queries):
    q, k, v = given(2, queries, 19), given(2, 37, 19), given(2, 37, 35)
    assert steps(softmax(q @ transpose(k, 0, 2, 1) / 4 + given(37)) @ v) == ["Attention"]


def test_attention_takes_in_the_transposes_of_its_heads(given):
    q, k, v = (op("Reshape", given(2, 5, 12), [0, 0, 3, 4]) for _ in range(3))
    scores = transpose(q, 0, 2, 1, 3) @ transpose(transpose(k, 0, 2, 1, 3), 0, 1, 3, 2)
    heads = softmax(scores / 2) @ transpose(v, 0, 2, 1, 3)
    names = steps(op("Reshape", transpose(heads, 0, 2, 1, 3), [0, 0, 12]), free_axes=[0, 1])
    assert [name for name in names if name != "Reshape"] == ["Attention"]


def test_attention_between_any_transposes(rng, given):
    def shuffled(*shape):
        perm = rng.permutation(len(shape))
        return transpose(given(*np.array(shape)[np.argsort(perm)]), *perm.tolist())

    for _ in range(20):
        y = softmax(shuffled(2, 3, 5, 4) @ shuffled(3, 4, 7)) @ shuffled(2, 1, 7, 6)
        assert "Attention" in steps(transpose(y, *rng.permutation(4).tolist()))


def test_keys_transposed_by_way_of_rank_3(qkv, given):
    q, _, v = qkv

    def keys(merged):
        swapped = transpose(op("Reshape", given(2, 3, 7, 4), merged), 0, 2, 1)
        return op("Reshape", swapped, [2, 3, 4, 7])

    assert steps(softmax(q @ keys([6, 7, 4])) @ v) == ["Attention"]
    assert "Transpose" in steps(softmax(q @ keys([6, 4, 7])) @ v)


LOWER = np.tri(6, dtype=bool)
NEAR_ATTENTIONS = {
    "a fill for each key": lambda q, k, v: softmax(op("Where", LOWER, q @ k, SCALE)) @ v,
    "a scaled fill": lambda q, k, v: softmax(op("Where", LOWER, q @ k, -3) / 2) @ v,
    "a fill after the mask": lambda q, k, v: softmax(op("Where", LOWER, q @ k + v, -3)) @ v,
    "a fill after the softmax": lambda q, k, v: op("Where", LOWER, softmax(q @ k), 0) @ v,
    "a fill of higher rank": lambda q, k, v: (
        softmax(op("Where", LOWER, q @ k, np.zeros([1] * 4, np.float32))) @ v
    ),
    "softmax over the queries": lambda q, k, v: softmax(q @ k, axis=-2) @ v,
    "log-softmax": lambda q, k, v: op("LogSoftmax", q @ k) @ v,
    "a scale for each key": lambda q, k, v: softmax(q @ k * SCALE) @ v,
    "scores as the divisor": lambda q, k, v: softmax(0.01 / (q @ k)) @ v,
    "weights on the right": lambda q, k, v: v @ softmax(q @ k),
    "a vector of values": lambda q, k, v: softmax(q @ k) @ Term.input(SCALE),
    "NaN to one": lambda q, k, v: op("Where", op("IsNaN", w := softmax(q @ k)), 1, w) @ v,
    "weights read twice": lambda q, k, v: (w := softmax(q @ k)) @ v - w,
}


@each("formula", NEAR_ATTENTIONS)
def test_near_attentions(given, formula):
    assert "Attention" not in steps(formula(given(2, 6, 6), given(2, 6, 6), given(2, 6, 6)))


def test_an_old_softmax_over_two_axes_is_no_attention(given):
    q, k, v = given(2, 6, 6), given(2, 6, 6), given(2, 6, 6)
    model, feeds = formula_model(op("Softmax", q @ k) @ v, opset=11)
    weights = np.exp(q.array @ k.array)
    check(model, feeds, weights / weights.sum((1, 2), keepdims=True) @ v.array, atol=1e-5)
    assert "Attention" not in step_names(model)


@pytest.mark.parametrize(
    "shapes", [([3, 7], [7, 6], [7]), ([4, 7], [8, 6], [7]), ([4, 7], [7, 6], [8])], ids=str
)
def test_attention_checks_its_shapes(given, shapes):
    k, v, mask = (given(*shape) for shape in shapes)
    model, feeds = formula_model(softmax(given(5, 4) @ k + mask) @ v, free_axes=[0, 1])
    assert step_names(model) == ["Attention"]
    check_fails(model, feeds, "expected .*found")
