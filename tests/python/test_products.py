"""MatMul and Gemm, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    Constant,
    assert_same,
    check_op,
    check_op_fails,
    make_session,
    op_model,
    random_array,
    run,
)

pytestmark = pytest.mark.also_on_gpu

SHAPES = [
    ([5], [5]),
    ([5], [5, 3]),
    ([4, 5], [5]),
    ([5], [2, 3, 5, 4]),
    ([2, 3, 4, 5], [5]),
    ([2, 3, 7, 5], [5, 19]),
    ([7, 5], [1, 1, 5, 19]),
    ([7, 5], [3, 5, 19]),
    ([2, 1, 7, 5], [3, 5, 19]),
    ([4, 7, 5], [4, 5, 19]),
    ([3, 0], [0, 300]),
    ([0, 3], [3, 4]),
    ([2, 3], [3, 0]),
    ([0, 2, 3], [1, 3, 4]),
]


def product(a, b):
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def test_matmul(rng, isa):
    for shapes in [*SHAPES, ([1, 530], [530, 300]), ([3, 140, 40], [3, 40, 70])]:
        a, b = (random_array(rng, shape) for shape in shapes)
        check_op("MatMul", [a, b], product(a, b), atol=1e-4, static=False)
        check_op("MatMul", [a, Constant(b)], product(a, b), atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 1e-3)])
def test_matmul_of_other_floats(rng, dtype, tolerance):
    for shapes in SHAPES:
        a, b = (random_array(rng, shape, dtype) for shape in shapes)
        check_op("MatMul", [a, Constant(b)], product(a, b), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integer_products_are_exact_and_wrap(rng, dtype):
    for shapes in SHAPES:
        a, b = (random_array(rng, shape, dtype) for shape in shapes)
        check_op("MatMul", [a, b], np.asarray(a @ b))
    a, b, c = (random_array(rng, shape, dtype) for shape in ([5, 3], [4, 5], [4]))
    expected = 2 * (a.T @ b.T) + 3 * c
    check_op("Gemm", [a, b, c], expected, alpha=2.0, beta=3.0, transA=1, transB=1)


def test_integer_gemm_with_a_fraction_truncates():
    a, b, c = np.int32([[7], [-7]]), np.int32([[1]]), np.int32(1)
    check_op("Gemm", [a, b, c], np.int32([[3], [-3]]), alpha=0.5, beta=0.25)


@pytest.mark.parametrize("c_shape", [None, [], [1], [21], [1, 21], [9, 1], [9, 21]])
def test_gemm(rng, isa, c_shape):
    for case in range(12):
        dtype, atol = (np.float32, 1e-5) if case < 8 else (np.float64, 1e-13)
        a, b = random_array(rng, [9, 13], dtype), random_array(rng, [13, 21], dtype)
        c = None if c_shape is None else random_array(rng, c_shape, dtype)
        alpha, beta = float(rng.choice([1, -0.5])), float(rng.choice([1, 1, 0.25]))
        expected = alpha * product(a, b) + (0 if c is None else beta * c)
        flips = {"transA": case & 1, "transB": case >> 1 & 1}
        a, b = (x.T.copy() if flip else x for x, flip in zip((a, b), flips.values(), strict=True))
        inputs = [a, Constant(b) if case & 4 else b, c]
        check_op("Gemm", inputs, expected, alpha=alpha, beta=beta, rtol=atol, atol=atol, **flips)


def test_gemm_ignores_c_if_beta_is_zero(rng):
    a, b = random_array(rng, [2, 3]), random_array(rng, [3, 4])
    check_op("Gemm", [a, b, np.full(4, np.nan, np.float32)], product(a, b), beta=0.0)


@pytest.mark.parametrize("rows", [1, 49, 300])
def test_matmul_gives_the_same_bits_on_any_number_of_threads(rng, rows):
    a, b = random_array(rng, [rows, 600]), random_array(rng, [600, 150])
    models = [op_model("MatMul", [a, right]) for right in (b, Constant(b))]
    assert len({run(*model, threads=n)[0].tobytes() for model in models for n in (1, 2, 3)}) == 1


def test_float64_products_may_run_at_once(rng):
    a, b = (random_array(rng, [150, 150], np.float64) for _ in range(2))
    model, feeds = op_model("MatMul", [a, b])
    session, expected = make_session(model), a @ b
    with ThreadPoolExecutor(4) as threads:
        for (y,) in threads.map(lambda _: session.run(None, feeds), range(100)):
            assert_same(y, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("MatMul", ([2, 3], [4, 5]), "expected equal inner dimensions, found 3 and 4"),
        ("MatMul", ([2, 2, 3], [4, 3, 5]), "the leading axes"),
        ("MatMul", ([], [3]), '"A".*rank'),
        ("Gemm", ([2, 2, 3], [3, 5]), '"A": expected rank 2, found 3'),
        ("Gemm", ([2, 3], [3, 5], [2]), r'"C": expected a shape that broadcasts to \[2, 5\]'),
        ("Gemm", ([2, 3], [3, 5], [1, 2, 5]), '"C"'),
    ],
)
def test_products_refuse(op, shapes, message):
    check_op_fails(op, [np.zeros(shape, np.float32) for shape in shapes], message)
