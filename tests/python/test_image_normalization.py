"""InstanceNormalization, GroupNormalization, MeanVarianceNormalization, LRN and LpNormalization."""

import numpy as np
import pytest
from harness import check_op, random_array
from properties import check_forms, check_refused, legal_dtypes, tolerance_for

pytestmark = pytest.mark.also_on_gpu

FLOAT_TYPES = pytest.mark.parametrize("dtype", legal_dtypes("InstanceNormalization"), ids=str)


def group_norm(x, scale, bias, groups, epsilon=1e-5):
    """`scale` and `bias` go by channel or by group."""
    rows = x.astype(np.longdouble).reshape(len(x), groups, -1)
    rows = rows - rows.mean(2, keepdims=True)
    rows /= np.sqrt(rows.var(2, keepdims=True) + np.float32(epsilon))
    y = rows.astype("d").reshape(len(x), len(scale), -1) * scale.astype("d")[:, None]
    return (y + bias.astype("d")[:, None]).reshape(x.shape).astype(x.dtype)


@FLOAT_TYPES
@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 33), (1, 6, 3, 2, 5), (2, 6, 40, 41)])
def test_instances_and_groups(rng, shape, dtype):
    x, scale, bias = (random_array(rng, s, dtype) for s in (shape, 6, 6))
    tolerance = tolerance_for(dtype)["rtol"]
    arguments = {"epsilon": 0.01, "rtol": tolerance, "atol": tolerance}
    check_op(
        "InstanceNormalization", [x, scale, bias], group_norm(x, scale, bias, 6, 0.01), **arguments
    )
    for opset, count in [(21, 6), (18, 2)]:
        inputs = [x, scale[:count], bias[:count]]
        expected = group_norm(*inputs, 2, 0.01)
        check_op("GroupNormalization", inputs, expected, opset=opset, num_groups=2, **arguments)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e5), (np.float64, 1e13)])
def test_a_large_mean_with_a_small_spread(rng, dtype, mean):
    x = (mean + 0.1 * rng.standard_normal((1, 4, 50, 51))).astype(dtype)
    scale, bias = random_array(rng, (2, 4), dtype)
    spread = x - dtype(mean)  # Exact.
    inputs = [x, scale, bias]
    check_op("InstanceNormalization", inputs, group_norm(spread, scale, bias, 4), atol=1e-5)
    check_op(
        "GroupNormalization", inputs, group_norm(spread, scale, bias, 2), atol=1e-5, num_groups=2
    )


@FLOAT_TYPES
@pytest.mark.parametrize(("size", "beta"), [(1, 0.5), (4, 0.75), (5, 1.25), (2**62, 0.75)])
def test_lrn(rng, size, beta, dtype):
    x = random_array(rng, (2, 6, 3), dtype)
    squares = x.astype("d") ** 2
    sums = [squares[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1].sum(1) for c in range(6)]
    expected = (x.astype("d") / (2 + 0.5 / size * np.stack(sums, 1)) ** beta).astype(dtype)
    check_op(
        "LRN", [x], expected, size=size, alpha=0.5, beta=beta, bias=2.0, **tolerance_for(dtype)
    )


@FLOAT_TYPES
@pytest.mark.parametrize(("p", "axis"), [(1, 0), (2, 1), (1, -1), (2, -1)])
def test_lp_normalization(rng, p, axis, dtype):
    x = random_array(rng, (3, 4, 5), dtype)
    x[0] = 0
    norms = np.linalg.norm(x.astype("d"), p, axis, keepdims=True)
    expected = (x.astype("d") / np.where(norms == 0, 1, norms)).astype(dtype)
    check_op("LpNormalization", [x], expected, p=p, axis=axis, **tolerance_for(dtype))


@FLOAT_TYPES
@pytest.mark.parametrize("axes", [None, [-1], [3, 1], [0, 1, 2, 3]])
def test_mean_variance_normalization(rng, axes, dtype):
    spread = rng.integers(-8, 8, (2, 3, 4, 5)) / 8
    spread[:, 0] = 0
    mean = {"float32": 2**20, "float64": 2**48}.get(dtype.name, 8)
    reduced = {"axis": tuple(axes or [0, 2, 3]), "keepdims": True}
    expected = (spread - spread.mean(**reduced)) / (spread.std(**reduced) + 1e-9)
    x, expected = (spread + mean).astype(dtype), expected.astype(dtype)
    check_op("MeanVarianceNormalization", [x], expected, axes=axes, **tolerance_for(dtype))


def test_the_squares_of_float32_may_be_out_of_its_range():
    x = np.float32([[3e30, -4e30], [3e-30, 4e-30]])
    check_op("LpNormalization", [x], np.float32([[0.6, -0.8], [0.6, 0.8]]))


@pytest.mark.parametrize("shape", [(0, 2, 3), (1, 0, 3), (1, 2, 0)])
def test_empty_tensors(shape):
    x, parameters = np.ones(shape, "f"), [np.ones(shape[1], "f")] * 2
    check_forms("InstanceNormalization", [x], parameters, x)
    check_forms("GroupNormalization", [x], parameters, x, num_groups=2)
    check_forms("MeanVarianceNormalization", [x], [], x, axes=[0, 2])
    check_forms("LRN", [x], [], x, size=3)
    check_forms("LpNormalization", [x], [], x)


X, FOUR, TWO = (np.ones(shape, np.float32) for shape in [(1, 4, 2), 4, 2])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("InstanceNormalization", [FOUR, FOUR, FOUR], {}, 'input "input": expected rank'),
        ("InstanceNormalization", [X, FOUR, TWO], {}, 'input "B": expected shape [4], found [2]'),
        ("GroupNormalization", [X, TWO, TWO], {"num_groups": 2}, '"scale": expected shape [4]'),
        ("GroupNormalization", [X, FOUR, FOUR], {"num_groups": 2, "opset": 18}, "shape [2]"),
        ("GroupNormalization", [X, FOUR, FOUR], {"num_groups": 3}, "divisor of the 4 channels"),
        ("GroupNormalization", [X, FOUR, FOUR], {"num_groups": 0}, '"num_groups"'),
        ("MeanVarianceNormalization", [X], {}, "axis"),
        ("LRN", [X], {"size": 0}, 'attribute "size"'),
        ("LRN", [FOUR], {"size": 1}, 'input "X": expected rank'),
        ("LpNormalization", [X], {"p": 3}, "expected 1 or 2, found 3"),
        ("LpNormalization", [X], {"axis": 3}, "axis"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
