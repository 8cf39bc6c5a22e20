"""One session over changing shapes, shapes that depend on data, and runs from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from formulas import Term, formula_model, op
from harness import assert_same, make_session, random_array, reference

import tenon

pytestmark = pytest.mark.also_on_gpu

WEIGHTS = np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)


@pytest.fixture(params=[False, True], ids=["plain", "optimized"])
def optimize(request):
    return request.param


@pytest.fixture
def compiled(optimize):
    """Turns a formula of one input into a function of arrays, which checks each result.

    The input's first `free` axes may change.
    """

    def compile_formula(formula, example, free=1):
        x = Term.input(example)
        model, _ = formula_model(*formula(x), free_axes=range(free))
        session = make_session(model, optimize=optimize)

        def check_run(array, expected=None):
            outputs = session.run(None, {x.name: array})
            expected = expected or reference(model, {x.name: array})
            for actual, wanted in zip(outputs, expected, strict=True):
                assert_same(actual, wanted, rtol=1e-4, atol=1e-5)
            return outputs

        return check_run

    return compile_formula


def size_of(x, axis):
    return op("Gather", op("Shape", x), [axis])


def join(*parts):
    return op("Concat", *parts, axis=0)


def encoder(x):
    """Self-attention with two heads and positions, over [batch, length, 8]."""
    batch, length = size_of(x, 0), size_of(x, 1)
    positions = op("Range", np.int64(0), op("Squeeze", length), np.int64(1))
    x = x + op("Unsqueeze", op("CastLike", positions, x), [1]) / 50
    split = op("Reshape", x @ WEIGHTS, join(batch, length, [2, 4]))
    heads, keys = (op("Transpose", split, perm=perm) for perm in ([0, 2, 1, 3], [0, 2, 3, 1]))
    mixed = op("Transpose", op("Softmax", heads @ keys / 8) @ heads, perm=[0, 2, 1, 3])
    return [op("LayerNormalization", op("Reshape", mixed, op("Shape", x)) + x, WEIGHTS[0])]


def positives(x):
    """Shapes that depend on data twice over, and a value that outlives both."""
    early = op("Neg", x)
    picked = op("GatherND", x, op("Transpose", op("NonZero", op("Relu", x))))
    large = op("Gather", picked, op("Squeeze", op("NonZero", op("Greater", picked, 1)), [0]))
    table = op("Expand", large, join([2], op("Shape", large)))
    return [picked * 2, table, early + op("ReduceSum", large)]


def expected_positives(x):
    large = x[x > 1]
    return [x[x > 0] * 2, np.stack([large, large]), large.sum() - x]


def test_dimensions_change_from_run_to_run(rng, compiled):
    check_run = compiled(encoder, random_array(rng, [1, 1, 8]), free=2)
    for batch, length in [(1, 1), (2, 7), (7, 2), (3, 60), (1, 1), (2, 7), (2, 8)]:
        check_run(random_array(rng, [batch, length, 8]))


def test_more_shapes_than_a_session_keeps_plans_for(rng, compiled):
    check_run = compiled(lambda x: [join(op("Relu", x), op("Neg", x)) * 2], WEIGHTS)
    for rows in [3000, *range(70), *range(70), 3000]:
        x = random_array(rng, [rows, 8])
        check_run(x, [np.concatenate([np.maximum(x, 0), -x]) * 2])


def test_outputs_outlive_later_runs(rng, compiled):
    check_run = compiled(lambda x: [op("Flatten", op("Neg", x)), op("Identity", x)], WEIGHTS)
    inputs = random_array(rng, [3, 5, 8])
    results = [check_run(x.copy()) for x in inputs]
    assert_same(np.array(results), np.stack([-inputs, inputs], 1))


def test_arithmetic_on_shapes(rng, compiled):
    def formula(x):
        rows, one, three = size_of(x, 0), np.array([1]), np.array([3])
        below = rows - np.array([5])  # Its sign changes, and Div and Mod then round differently.
        sizes = [below / three, op("Mod", below, three), op("Mod", below, three, fmod=1)]
        sizes += [op("Max", below, one), below * below, op("Neg", below), op("Abs", below)]
        sizes += [op("Where", op("Less", below, one), rows, three)]
        tail = op("Slice", x, below, rows - one)
        narrow = op("Cast", rows * np.array([2**30]), to=6)
        return [join(*sizes), tail, op("Shape", tail), narrow]

    check_run = compiled(formula, WEIGHTS)
    for rows in range(11):
        check_run(random_array(rng, [rows, 8]))


def test_shapes_that_depend_on_data(rng, compiled):
    check_run = compiled(positives, WEIGHTS)
    for rows, shift in [(5, 0), (5, 0), (5, -9), (5, 9), (0, 0), (40, 0), (5, 0)]:
        x = random_array(rng, [rows, 8]) + np.float32(shift)
        check_run(x, expected_positives(x))


def test_a_computed_target_shape(compiled):
    def formula(target):
        return [op("Neg", op("Reshape", WEIGHTS, op("Abs", target)))]

    check_run = compiled(formula, np.array([8, 8]))
    for target in ([4, -16], [-16, 4], [2, 2, 16], [4, -16]):
        check_run(np.array(target), [-WEIGHTS.reshape(np.abs(target))])
        with pytest.raises(tenon.InvalidArgument, match="64 elements"):
            check_run(np.array([5, 5]))


def test_runs_from_several_threads(rng, compiled):
    run_encoder = compiled(encoder, random_array(rng, [1, 1, 8]), free=2)
    run_positives = compiled(positives, WEIGHTS)
    inputs = [random_array(rng, [2, length, 8]) for length in (1, 5, 17, 70)]
    cases = [(x, run_encoder(x)) for x in inputs]

    def work(index):
        x, expected = cases[index % len(cases)]
        run_encoder(x, expected)
        run_positives(x[0], expected_positives(x[0]))
        with pytest.raises(tenon.InvalidArgument):
            run_encoder(x[0])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(60)))
