"""onnxruntime's fused activations, products, normalisations and embeddings, against its outputs."""

import re

import numpy as np
import pytest
from harness import (
    Constant,
    check,
    check_fails,
    make_model,
    node,
    op_model,
    random_array,
    step_names,
)
from peer import MICROSOFT, check_against_peer, microsoft_model, peer_outputs

pytestmark = pytest.mark.also_on_gpu


def check_peer(op, inputs, **arguments):
    """Also compares the first output's shape, which the core may derive from the schema."""
    model, feeds = microsoft_model(op, inputs, **arguments)
    model.graph.node.append(node("Shape", ["y0"], ["shape"]))
    model.graph.output.add(name="shape")
    check_against_peer(model, feeds, atol=1e-5)


def check_refused(op, inputs, cause, **arguments):
    model = microsoft_model(op, inputs, name="culprit", **arguments)
    check_fails(*model, f'{op} "culprit": .*{re.escape(cause)}')


@pytest.fixture
def given(rng):
    return lambda *shape: random_array(rng, shape)


@pytest.mark.parametrize("static", [False, True])
def test_gelu_family(given, static):
    x, bias = 3 * given(2, 3, 19), given(19)
    check_peer("Gelu", [x], static=static)
    check_peer("BiasGelu", [x, bias], static=static)
    check_peer("FastGelu", [x], static=static)
    check_peer("FastGelu", [x, Constant(bias)], static=static)
    check_peer("QuickGelu", [x], static=static)
    check_peer("QuickGelu", [x], static=static, alpha=0.5)


def test_a_product_takes_in_the_gelu_after_it(given):
    nodes = [
        node("MatMul", ["x", "w"], ["product"]),
        node("BiasGelu", ["product", "b"], ["y"], domain=MICROSOFT),
    ]
    feeds = {"x": given(2, 5, 8)}
    model = make_model(nodes, feeds, constants={"w": given(8, 6), "b": given(6)})
    model.opset_import.add(domain=MICROSOFT, version=1)
    check_against_peer(model, feeds, atol=1e-5)
    assert step_names(model) == ["MatMul+Add+Gelu"]


@pytest.mark.parametrize("rank", [2, 3, 4])
def test_fused_matmul(rng, given, rank):
    def operand(name, rows, columns, attributes):
        shape = [*[2, 3][: rank - 2], rows, columns]
        if attributes[f"trans{name}"]:
            shape[-2:] = columns, rows
        if attributes.get(f"transBatch{name}"):
            shape.insert(0, shape.pop(-2))
        return given(*shape)

    for _ in range(8):
        names = ["transA", "transB", *["transBatchA", "transBatchB"] * (rank > 2)]
        attributes = {name: int(rng.integers(2)) for name in names}
        inputs = [operand("A", 4, 5, attributes), operand("B", 5, 6, attributes)]
        attributes["alpha"] = float(rng.choice([1, 0.25]))
        for static in (False, True):
            check_peer("FusedMatMul", inputs, static=static, **attributes)


@pytest.mark.parametrize(
    ("a", "b"), [([5], [2, 5, 6]), ([2, 4, 5], [5]), ([3, 1, 4, 5], [2, 5, 6])], ids=str
)
def test_fused_matmul_broadcasts(given, a, b):
    check_peer("FusedMatMul", [given(*a), given(*b)], alpha=2.0, transA=int(len(a) == 1))


def test_fused_matmul_in_float64(rng):
    a, b = random_array(rng, [2, 2, 4, 5], np.float64)
    model = microsoft_model("FusedMatMul", [a, b], alpha=0.5, transB=1)
    check(*model, 0.5 * a @ b.swapaxes(1, 2), rtol=1e-12, atol=1e-14)


ACTIVATIONS = {
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
    "Softplus": {},
    "Softsign": {},
    "Elu": {"activation_alpha": 0.5},
    "LeakyRelu": {"activation_alpha": 0.25},
    "ThresholdedRelu": {"activation_alpha": 0.5},
    "Selu": {"activation_alpha": 0.5, "activation_gamma": 1.5},
    "HardSigmoid": {"activation_alpha": 0.25, "activation_beta": 0.375},
    "ScaledTanh": {"activation_alpha": 2.0, "activation_beta": 0.5},
    "ParametricSoftplus": {"activation_alpha": 2.0, "activation_beta": 0.5},
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_fused_gemm(given, name):
    inputs = [given(4, 5), Constant(given(6, 5)), given(6)]
    check_peer(
        "FusedGemm", inputs, transB=1, alpha=0.5, beta=2.0, activation=name, **ACTIVATIONS[name]
    )


def test_fused_gemm_names_the_activations_that_it_knows(given):
    check_refused("FusedGemm", [given(4, 5), given(5, 6)], 'found "Reshape"', activation="Reshape")


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_normalization(given, axis):
    x = given(2, 3, 19) + 1
    model, feeds = op_model(
        "SimplifiedLayerNormalization",
        [x, given(*x.shape[axis:])],
        outputs=2,
        axis=axis,
        epsilon=0.5,
    )
    check_against_peer(model, feeds)


@pytest.mark.parametrize("opset", [11, 16])
def test_layer_normalization_before_onnx_had_it(given, opset):
    inputs = [given(2, 3, 19), given(3, 19), given(3, 19)]
    check_against_peer(*op_model("LayerNormalization", inputs, outputs=3, axis=1, opset=opset))


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("skip", [[2, 3, 19], [1, 3, 19], [3, 19]], ids=str)
def test_skip_layer_normalization(given, op, skip):
    for static in (False, True):
        rows = [given(19) for _ in range(2 if "Simplified" in op else 3)]
        inputs = [given(2, 3, 19), given(*skip), *rows]
        check_peer(op, inputs, static=static)
        check_peer(op, inputs[:3], static=static, epsilon=0.5)
        model, feeds = microsoft_model(op, inputs, static=static, outputs=4)
        y, _, _, total = peer_outputs(model, feeds)
        mean = total.mean(-1, keepdims=True) * ("Simplified" not in op)
        inverse = ((total - mean) ** 2).mean(-1, keepdims=True) ** -0.5
        check(model, feeds, [y, mean, inverse, total], atol=1e-5)


def test_skip_layer_normalization_is_one_step(given):
    model, _ = microsoft_model("SkipLayerNormalization", [given(2, 3, 8), given(2, 3, 8), given(8)])
    assert len(step_names(model)) == 1


def test_rows_of_the_wrong_shape(given):
    x = given(2, 3, 8)
    check_refused("BiasGelu", [x, given(3, 8)], 'input "B": expected rank 1, found 2')
    check_refused("SkipLayerNormalization", [x, x, given(1)], 'input "gamma": expected shape [8]')


def embedding_inputs(rng, given):
    def ids(limit, *shape):
        return rng.integers(0, limit, shape, np.int32)

    tables = [given(11, 19), given(7, 19), given(2, 19)]
    mask = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    return [ids(11, 2, 5), ids(2, 2, 5), *tables, given(19), given(19), mask, ids(7, 2, 5)]


@pytest.mark.parametrize("missing", [[], [1, 4], [7], [8], [1, 4, 7, 8]], ids=str)
def test_embed_layer_normalization(rng, given, missing):
    inputs = [None if i in missing else x for i, x in enumerate(embedding_inputs(rng, given))]
    check_peer("EmbedLayerNormalization", inputs, outputs=2, epsilon=0.25)
    if inputs[8] is not None:
        inputs[8] = inputs[8][:1]
    check_peer("EmbedLayerNormalization", inputs, outputs=3)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantized_embed_layer_normalization(rng, given, dtype):
    inputs = embedding_inputs(rng, given)[:8]
    inputs[2:7] = [random_array(rng, x.shape, dtype) for x in inputs[2:7]]
    inputs += [*rng.uniform(0.005, 0.01, 5).astype(np.float32), *random_array(rng, [5], dtype)]
    check_peer("QEmbedLayerNormalization", inputs, outputs=2)
    inputs[10] = None
    check_refused("QEmbedLayerNormalization", inputs, '"segment_embedding_scale"', outputs=2)
    inputs[1] = inputs[4] = inputs[15] = None
    check_peer("QEmbedLayerNormalization", inputs, outputs=2)


@pytest.mark.parametrize(
    ("index", "value", "cause"),
    [
        (
            0,
            np.full([2, 5], 11, np.int32),
            '"word_embedding": expected a row from 0 to 10, found 11',
        ),
        (1, np.full([2, 5], -1, np.int32), '"segment_embedding": expected a row from 0 to 1'),
        (1, None, "both or neither"),
        (3, np.zeros([4, 19], np.float32), '"position_embedding": expected a row from 0 to 3'),
        (3, np.zeros([7, 18], np.float32), '"position_embedding": expected shape [7, 19]'),
        (6, np.zeros([18], np.float32), '"beta": expected shape [19]'),
        (7, np.zeros([2, 4], np.int32), '"mask": expected shape [2, 5]'),
    ],
)
def test_bad_embeddings(rng, given, index, value, cause):
    inputs = embedding_inputs(rng, given)[:8]
    inputs[index] = value
    check_refused("EmbedLayerNormalization", inputs, cause, outputs=2)
