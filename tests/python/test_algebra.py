"""Einsum, Det and the training optimizers, against NumPy."""

import numpy as np
import pytest
from harness import check, check_fails, check_op, is_float, op_model, random_array
from onnx import helper
from properties import check_forms, check_refused, legal_dtypes, tolerance_for

pytestmark = [pytest.mark.also_on_gpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def einsum(equation, inputs):
    dtype = inputs[0].dtype
    wide = [x.astype(np.float64) for x in inputs] if is_float(dtype) else inputs
    return np.asarray(np.einsum(equation, *wide)).astype(dtype)


def random_einsum(rng):
    """An equation and shapes, with diagonals, ellipses, broadcasting and a few empty axes."""
    sizes = dict(zip("abZAe", rng.choice(6, 5, p=[0.02, 0.13, 0.25, 0.2, 0.2, 0.2]), strict=True))
    covered = rng.integers(1, 4, rng.integers(3)).tolist()
    terms, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        own = {letter: size if rng.random() < 0.9 else 1 for letter, size in sizes.items()}
        parts = [(letter, [own[letter]]) for letter in rng.choice(list(sizes), rng.integers(4))]
        if covered and rng.random() < 0.7:
            dims = [size if rng.random() < 0.7 else 1 for size in covered[rng.integers(2) :]]
            parts.insert(rng.integers(len(parts) + 1), ("...", dims))
        terms.append("".join(symbol for symbol, _ in parts))
        shapes.append([size for _, dims in parts for size in dims])
    equation = ", ".join(terms)
    if rng.random() < 0.75:
        output = [letter for letter in sizes if letter in equation and rng.random() < 0.6]
        equation += " -> " + "".join(rng.permutation([*output, "..."]))
    return equation, shapes


@pytest.mark.parametrize("dtype", legal_dtypes("Einsum"), ids=str)
def test_random_equations(rng, dtype):
    for _ in range(100 if dtype == np.float32 else 8):
        equation, shapes = random_einsum(rng)
        inputs = [random_array(rng, shape, dtype) for shape in shapes]
        tolerance = {**tolerance_for(dtype), "atol": 1e-12 if dtype == np.float64 else 1e-4}
        check_forms("Einsum", inputs, [], einsum(equation, inputs), equation=equation, **tolerance)


@pytest.mark.parametrize(
    "equation",
    [
        "bik,kj->bij",
        "bik,jk->bij",
        "ik,kbh->ibh",
        "ibh,bhj->ij",
        "ibh,jhb->ij",
        "bihk,bjhk->bhij",
        "ki,kj->ji",
        "bik,hik->bhi",
        "ij,ij->i",
        "i,j->ij",
        "ik,kj,j->i",
    ],
)
def test_products_larger_than_a_tile(rng, isa, equation):
    sizes = {"b": 2, "h": 3, "i": 70, "j": 300, "k": 33}
    terms = equation.split("->")[0].split(",")
    inputs = [random_array(rng, [sizes[letter] for letter in term]) for term in terms]
    expected = einsum(equation, inputs)
    check_op("Einsum", inputs, expected, equation=equation, atol=1e-3)
    check_forms("Einsum", inputs[:1], inputs[1:], expected, equation=equation, atol=1e-3)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...k,kj", [[2, 3, 5], [5, 6]]),
        ("ik,kj", [[3, 1], [5, 6]]),
        ("ik,kj", [[3, 5], [1, 6]]),
        ("ik,kj", [[0, 5], [5, 6]]),
        ("bik,jbk->ijb", [[1, 3, 5], [6, 2, 5]]),
        ("bik,bkj->bij", [[2, 3, 5], [1, 5, 6]]),
        ("ixk,kkj->ij", [[3, 2, 5], [5, 5, 6]]),
        ("ik,kxj->ij", [[3, 5], [5, 2, 6]]),
        ("ikl,ljkm->ijm", [[3, 1, 2], [2, 3, 5, 4]]),
    ],
)
def test_packed_weights_with_broadcasts_sums_and_diagonals(rng, equation, shapes):
    x, w = (random_array(rng, shape) for shape in shapes)
    check_forms("Einsum", [x], [w], einsum(equation, [x, w]), equation=equation, atol=1e-5)


def test_an_ellipsis_that_the_output_lacks_is_summed(rng):
    x = random_array(rng, [2, 3, 4])
    check_forms("Einsum", [x], [], x.sum((0, 1)), equation="...i->i")


def test_einsum_never_forms_a_large_product_that_it_can_avoid(rng):
    a, b = rng.integers(-9, 9, [2, 200000])
    check_op("Einsum", [a, b, a, b], (a @ a) * (b @ b), equation="i,j,i,j")


def test_det(rng):
    for dtype in legal_dtypes("Det"):
        for shape in ([1, 1], [0, 0], [0, 2, 2], [2, 0, 0], [2, 3, 4, 4], [300, 7, 7]):
            x = random_array(rng, shape, dtype)
            expected = np.asarray(np.linalg.det(x.astype(np.float64))).astype(dtype)
            check_op("Det", [x], expected, **{**tolerance_for(dtype), "atol": 1e-7})


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0, 2], [3, 0]], -6),
        ([[0, 1], [0, 2]], 0),
        ([[0, 1], [np.nan, 2]], np.nan),
        ([[1e-20, 1], [1, 1]], -1),
        (np.diag([1e200, 1e200, 1e-200, 1e-200]), 1),
    ],
)
def test_det_of_awkward_matrices(matrix, expected):
    check_forms("Det", [np.float64(matrix)], [], np.float64(expected))


def optimizer_model(op, inputs, outputs, **attributes):
    domain = "ai.onnx.preview.training"
    model, feeds = op_model(op, inputs, outputs=outputs, domain=domain, **attributes)
    model.opset_import.append(helper.make_opsetid(domain, 1))
    return model, feeds


MOMENTUM = {"alpha": 0.75, "beta": 0.5, "norm_coefficient": 0.125}


@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize(
    ("op", "states", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.5, "epsilon": 0.25, "norm_coefficient": 0.125}),
        ("Adam", 2, {**MOMENTUM, "epsilon": 0.25, "norm_coefficient_post": 0.25}),
        ("Momentum", 1, {**MOMENTUM, "mode": "standard"}),
        ("Momentum", 1, {**MOMENTUM, "mode": "nesterov"}),
    ],
)
def test_optimizers(rng, op, states, attributes, step):
    shapes = [[2, 3], [5000], [0]]
    gradients = [[2, 1], [5000], [0]]
    tensors = [abs(random_array(rng, shape)) for shape in shapes + gradients + shapes * states]
    inputs = [np.float32(0.5), np.int64(step), *tensors]
    check(*optimizer_model(op, inputs, 3 * (1 + states), **attributes))
    inputs = [np.float32(0.5), np.int64(step), *(x.astype(np.float64) for x in tensors[::3])]
    check(*optimizer_model(op, inputs, 1 + states, **attributes))


X = np.ones([2, 3], np.float32)


def test_optimizers_refuse_shapes_that_do_not_belong_together():
    start = [np.float32(0.5), np.int64(1)]
    check_fails(*optimizer_model("Adagrad", [*start, X, X.T, X], 2), "input 3: .* broadcasts")
    check_fails(*optimizer_model("Adagrad", [X, start[1], X, X, X], 2), '"R"')
    check_fails(*optimizer_model("Adam", [*start, X, X, X], 2), "inputs")


@pytest.mark.parametrize(
    ("inputs", "equation", "cause"),
    [
        ([X], "i1", "letters"),
        ([X], "i..j", "letters"),
        ([X], "...i...", "one ellipsis"),
        ([X], "ij->i->j", "letters"),
        ([X], "ij,jk", "each of 1 inputs"),
        ([X], "ij->k", "that the inputs have"),
        ([X], "ij->ii", "distinct"),
        ([X], "i", "rank 1"),
        ([X], "...ijk", "rank 3 or more"),
        ([X], "ii", "size 2 on axis 1"),
        ([X[:1]], "ii", "size 1 on axis 1"),
        ([X, X], "ij,jk", "size 3 on axis 0"),
        ([X, X.T], "...,...", "size 2 on axis 0"),
    ],
)
def test_einsum_refusals(inputs, equation, cause):
    check_refused("Einsum", inputs, cause, equation=equation)


def test_det_refusals():
    check_refused("Det", [X], "square")
    check_refused("Det", [X[0]], "rank 2")
