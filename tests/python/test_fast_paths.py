"""The CPU's ways with less arithmetic or less traffic: Winograd, QDQ in integers, formulas."""

import numpy as np
import pytest
from formulas import Term, formula_model, op
from harness import assert_same, check, check_fails, make_model, node, random_array, run, step_names

F32 = np.float32


def convolved(x, w, pads=(1, 1, 1, 1), stride=1, dilation=1):
    """In float64."""
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    reach = [(size - 1) * dilation + 1 for size in w.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    with np.errstate(invalid="ignore"):
        return np.einsum("ncyxij,fcij->nfyx", windows, w.astype(np.float64))


# ---- Winograd ----


def winograd_model(x, w, **attributes):
    return make_model([node("Conv", ["x", "w"], ["y"], **attributes)], {"x": x}, constants={"w": w})


def test_winograd_loses_little_precision_and_no_bit_to_threads(rng):
    x, w = random_array(rng, [2, 72, 19, 26]), random_array(rng, [40, 72, 3, 3])
    model, expected = winograd_model(x, w, pads=[1, 0, 2, 1]), convolved(x, w, (1, 0, 2, 1))
    [y] = run(model, {"x": x}, threads=1)
    assert np.linalg.norm(y - expected) < 2e-6 * np.linalg.norm(expected)
    for threads in (2, 5):
        np.testing.assert_array_equal(run(model, {"x": x}, threads=threads)[0], y)


@pytest.mark.parametrize("special", [np.nan, np.inf, -1e30])
def test_a_special_number_stays_within_its_windows(rng, special):
    x, w = random_array(rng, [1, 32, 12, 12]), random_array(rng, [32, 32, 3, 3])
    x[0, 31, 5, 6] = special
    [y] = run(winograd_model(x, w, pads=[1] * 4), {"x": x})
    assert_same(y, convolved(x, w).astype(F32), rtol=1e-4, atol=1e-4)


# ---- Between DequantizeLinear and QuantizeLinear ----


def codes(rng, shape, dtype):
    return np.asarray(rng.integers(0, 256, shape), np.uint8).view(dtype)


def real(bytes_, scale, zero):
    return (bytes_.astype(np.float64) - zero) * scale


def test_quantised_convolutions_are_exact(rng):
    """Scales are powers of two, so the expected bytes are certain."""
    for trial in range(60):
        x_type, w_type, y_type = rng.choice([np.uint8, np.int8], 3)
        filters, channels, side = rng.choice([3, 20, 70]), rng.choice([1, 3, 8]), rng.choice([1, 3])
        stride, dilation, pads = *rng.integers(1, 3, 2).tolist(), rng.integers(0, 3, 4).tolist()
        x, w = (
            codes(rng, [2, channels, 9, 11], x_type),
            codes(rng, [filters, channels, side, side], w_type),
        )
        by_filter = [filters] * (trial % 2)
        given = {
            "xs": F32(2**-4),
            "xz": codes(rng, [], x_type),
            "w": w,
            "ws": F32(2.0 ** -rng.integers(6, 9, by_filter)),
            "wz": codes(rng, by_filter, w_type) * w_type(trial % 4 < 2),
            "b": F32(rng.integers(-20, 20, filters) / 4),
            "ys": F32(2**-2),
            "yz": codes(rng, [], y_type),
            "low": F32(-3.1),
            "high": F32(9),
        }
        window = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
        ending = ["Identity", "Relu", "Clip", "Neg"][trial % 5 % 4]
        nodes = [
            node("DequantizeLinear", ["x", "xs", "xz"], ["xf"]),
            node("DequantizeLinear", ["w", "ws", "wz"], ["wf"], axis=0),
            node("Conv", ["xf", "wf", "b"], ["c"], **window),
            node(ending, ["c", "low", "high"][: 3 if ending == "Clip" else 1], ["a"]),
            node("QuantizeLinear", ["a", "ys", "yz"], ["y"]),
        ]
        weights = real(w, *(given[name].reshape(-1, 1, 1, 1) for name in ("ws", "wz")))
        c = convolved(real(x, given["xs"], given["xz"]), weights, pads, stride, dilation)
        c += given["b"].reshape(-1, 1, 1)
        a = {"Relu": np.maximum(c, 0), "Clip": c.clip(given["low"], 9), "Neg": -c}.get(ending, c)
        limits = np.iinfo(y_type)
        y = (np.rint(a * 4) + given["yz"]).clip(limits.min, limits.max).astype(y_type)

        model = make_model(nodes, {"x": x}, constants=given)
        check(model, {"x": x}, y)
        [name] = (name for name in step_names(model) if "Conv" in name)
        assert name.startswith("DequantizeLinear+Conv")
        assert name.endswith("+QuantizeLinear") == (ending != "Neg")


def test_a_quantised_convolution_takes_a_batch_norm_and_a_residual(rng):
    feeds = {"x": codes(rng, [1, 4, 6, 6], np.uint8), "r": random_array(rng, [1, 5, 6, 6])}
    given = {"s": F32(0.01), "w": codes(rng, [5, 4, 3, 3], np.int8), "v": F32(rng.uniform(1, 2, 5))}
    nodes = [
        node("DequantizeLinear", ["x", "s"], ["xf"]),
        node("DequantizeLinear", ["w", "s"], ["wf"]),
        node("Conv", ["xf", "wf"], ["c"], pads=[1] * 4),
        node("BatchNormalization", ["c", *"vvvv"], ["n"]),
        node("Add", ["n", "r"], ["a"]),
        node("Tanh", ["a"], ["y"]),
    ]
    model = make_model(nodes, feeds, constants=given)
    check(model, feeds, atol=1e-5)
    assert "DequantizeLinear+Conv+BatchNormalization+Add+Tanh" in step_names(model)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_product_reads_bytes_unless_its_scales_go_along_the_depth(rng, axis):
    x = codes(rng, [2, 3, 7], np.int8)
    given = {"s": F32(0.02), "z": np.int8(-3), "w": codes(rng, [7, 7], np.uint8)}
    given |= {"ws": F32(rng.uniform(0.01, 0.02, 7)), "wz": codes(rng, [7], np.uint8)}
    nodes = [
        node("DequantizeLinear", ["x", "s", "z"], ["xf"]),
        node("DequantizeLinear", ["w", "ws", "wz"], ["wf"], axis=axis),
        node("MatMul", ["xf", "wf"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, constants=given)
    check(model, {"x": x}, atol=1e-5)
    assert (step_names(model) == ["DequantizeLinear+MatMul"]) == (axis == 1)


# ---- Formulas ----


@pytest.mark.parametrize("shape", [[], [0, 3], [1, 1], [5, 3], [7, 41, 129]])
def test_a_formula_is_one_step_and_changes_no_bit(rng, shape):
    x, y = (Term.input(random_array(rng, shape)) for _ in range(2))
    row = Term.input(random_array(rng, shape[-1:]))
    column = Term.input(random_array(rng, shape[:-1] + [1] * min(len(shape), 1)))
    model, feeds = formula_model((op("Tanh", x * row - column) / (y + 3)) * (op("Exp", y) - x))
    assert step_names(model) == ["Mul+Sub+Tanh+Add+Div+Exp+Sub+Mul"]
    np.testing.assert_array_equal(run(model, feeds)[0], run(model, feeds, optimize=False)[0])
    check(model, feeds, atol=1e-5, rtol=1e-4)


def test_a_smaller_result_is_not_computed_for_each_row(rng):
    x, row = Term.input(random_array(rng, [5, 3])), Term.input(random_array(rng, [3]))
    model, feeds = formula_model(op("Relu", x * op("Exp", row)))
    check(model, feeds)
    assert step_names(model) == ["Exp", "Mul+Relu"]


def test_a_long_chain_is_cut(rng):
    x = y = Term.input(random_array(rng, [9]))
    for _ in range(50):
        y = x - op("Tanh", y)
    model, feeds = formula_model(y)
    check(model, feeds, atol=1e-5)
    assert len(step_names(model)) == 7


def test_shapes_that_do_not_broadcast_are_named():
    feeds = {"a": np.zeros([2, 3], F32), "b": np.zeros([4], F32)}
    nodes = [node("Relu", ["a"], ["r"]), node("Add", ["r", "b"], ["y"])]
    model = make_model(nodes, feeds, shapes={"b": ["n"]})
    assert step_names(model) == ["Relu+Add"]
    check_fails(model, feeds, r"\[2, 3\].*\[4\]")
