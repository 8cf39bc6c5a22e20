"""The CPU's ways with less arithmetic or less traffic: Winograd, depth first, QDQ and more."""

import numpy as np
import pytest
from formulas import Term, formula_model, op
from harness import (
    assert_same,
    check,
    check_fails,
    make_model,
    make_session,
    node,
    random_array,
    reference,
    run,
    step_names,
)
from ml_dtypes import bfloat16

import tenon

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


# ---- Depth first ----


def bottleneck(rng, x, channels, *, side=3, stride=1, outputs=None, squeezes=1):
    given = {
        "expand": random_array(rng, [channels, x.shape[1], 1, 1]) / 3,
        "filter": random_array(rng, [channels, 1, side, side]) / side,
        "project": random_array(rng, [x.shape[1], channels, 1, 1]) / F32(channels**0.5),
        "bias": random_array(rng, [channels]),
    }
    window = {"group": channels, "pads": [side // 2] * 4, "strides": [stride] * 2}
    nodes = [
        node("Conv", ["x", "expand", "bias"], ["a"], strides=[squeezes] * 2),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "filter", "bias"], ["c"], **window),
        node("HardSwish", ["c"], ["d"]),
        node("Conv", ["d", "project"], ["e"]),
        node("Add", ["e", "x" if stride == squeezes == 1 else "e"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, outputs, given, shapes={"x": ["n", *x.shape[1:]]})
    return model, [name for name in step_names(model) if "Conv" in name]


@pytest.mark.parametrize(
    ("shape", "channels", "options"),
    [
        ([2, 8, 30, 17], 24, {}),
        ([1, 5, 33, 29], 19, {"side": 5, "stride": 2}),
        ([1, 4, 9, 9], 8, {"squeezes": 2}),
        ([1, 160, 3, 3], 400, {}),  # Its weights do not fit in the cache.
        ([0, 4, 9, 9], 8, {}),
    ],
)
def test_a_bottleneck_is_one_step_and_loses_no_bit_to_threads(rng, shape, channels, options):
    feeds = {"x": random_array(rng, shape)}
    model, [step] = bottleneck(rng, feeds["x"], channels, **options)
    assert step.startswith("Conv+Relu+Conv+HardSwish+Conv")
    [y] = run(model, feeds, threads=1)
    assert_same(y, run(model, feeds, optimize=False)[0], atol=1e-4)
    for threads in (2, 7):
        np.testing.assert_array_equal(run(model, feeds, threads=threads)[0], y)


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        ("b", ["Conv+Relu", "Conv+HardSwish+Conv+Add"]),
        ("d", ["Conv+Relu+Conv+HardSwish", "Conv+Add"]),
    ],
)
def test_an_image_that_is_needed_elsewhere_is_made_whole(rng, kept, expected):
    feeds = {"x": random_array(rng, [1, 4, 16, 9])}
    model, steps = bottleneck(rng, feeds["x"], 6, outputs=["y", kept])
    assert steps == expected
    check(model, feeds, atol=1e-4)


# ---- Products of one input ----


@pytest.mark.parametrize("shape", [[64], [0, 64], [2, 70, 64]])
def test_up_to_three_like_products_are_one_step(rng, shape):
    feeds = {"x": random_array(rng, shape), "late": random_array(rng, [80])}
    given = {name: random_array(rng, [64, 80]) for name in "ABCDF"}
    given |= {"E": random_array(rng, [64, 81]), "bias": random_array(rng, [80])}
    nodes = [node("MatMul", ["x", name], [name.lower()]) for name in "AEFBCD"]
    nodes += [node("Add", ["b", "bias"], ["g"]), node("Tanh", ["c"], ["h"])]
    nodes += [node("Add", ["f", "late"], ["i"])]
    model = make_model(nodes, feeds, list("adeghi"), given)
    check(model, feeds, atol=1e-4)
    joined = [sorted(name.split("|")) for name in step_names(model) if "|" in name]
    assert [len(parts) for parts in joined] == [3]
    assert len(step_names(model)) == 4


# ---- bfloat16 ----

BF16 = [("cpu", {"precision": "bf16"})]


@pytest.mark.parametrize(
    ("op_type", "x", "w", "attributes", "rounds"),
    [
        ("MatMul", [9, 64], [2, 64, 70], {}, True),
        ("Gemm", [1, 64], [70, 64], {"transB": 1}, True),
        ("Conv", [1, 6, 9, 9], [20, 6, 3, 3], {"strides": [2, 2], "pads": [1] * 4}, True),
        ("MatMul", [9, 63], [63, 70], {}, False),
        ("Conv", [1, 32, 16, 16], [20, 32, 3, 3], {}, False),
        ("Conv", [1, 6, 9, 9], [20, 3, 1, 1], {"group": 2}, False),
    ],
)
def test_bfloat16_rounds_weights_to_even_on_request(rng, op_type, x, w, attributes, rounds):
    """The input is exact in bfloat16, since only some processors round it."""
    feeds, w = {"x": F32(random_array(rng, x, bfloat16))}, random_array(rng, w)
    nodes = [node(op_type, ["x", "w"], ["y"], **attributes)]
    model = make_model(nodes, feeds, constants={"w": w})
    as_used = make_model(nodes, feeds, constants={"w": F32(w.astype(bfloat16)) if rounds else w})
    assert_same(run(model, feeds, providers=BF16)[0], reference(as_used, feeds)[0], atol=1e-4)
    check(model, feeds, atol=1e-4)


def test_an_unknown_precision_is_refused():
    model = make_model([node("Neg", ["x"], ["y"])], {"x": F32([1])})
    with pytest.raises(tenon.Error, match='"precision": expected f32 or bf16, found "f16"'):
        make_session(model, providers=[("cpu", {"precision": "f16"})])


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


@pytest.mark.parametrize(
    ("shape", "filters", "weights"),
    [
        ([2, 32, 13, 18], 80, "any"),
        ([1, 144, 7, 8], 32, "small"),
        ([1, 48, 31, 24], 32, "mixed"),
        ([1, 272, 8, 8], 16, "extreme"),
        ([1, 32, 12, 12], 16, "unsigned"),
        ([1, 32, 12, 12], 16, "asymmetric"),
    ],
)
@pytest.mark.parametrize("x_type", [np.uint8, np.int8])
def test_winograd_is_exact_for_bytes(rng, shape, filters, weights, x_type):
    x, w = codes(rng, shape, x_type), codes(rng, [filters, shape[1], 3, 3], np.int8)
    w_zero = np.int8(weights == "asymmetric")
    if weights == "extreme":
        x[..., :6, :6], w[:8], w[8:12] = np.iinfo(x_type).min, -128, 127
    elif weights == "unsigned":
        w, w_zero = w.view(np.uint8), np.uint8(128)
    elif weights != "any":
        w[: 16 if weights == "mixed" else None] >>= 1
    given = {"s": F32(1), "xz": codes(rng, [], x_type), "w": w, "wz": w_zero}
    nodes = [
        node("DequantizeLinear", ["x", "s", "xz"], ["xf"]),
        node("DequantizeLinear", ["w", "s", "wz"], ["wf"]),
        node("Conv", ["xf", "wf"], ["y"], pads=[1, 2, 1, 0]),
    ]
    expected = F32(convolved(real(x, 1, given["xz"]), real(w, 1, w_zero), (1, 2, 1, 0)))
    for threads in (1, 3):
        [y] = run(make_model(nodes, {"x": x}, constants=given), {"x": x}, threads=threads)
        np.testing.assert_array_equal(y, expected)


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


@pytest.mark.parametrize("attributes", [{}, {"transB": 1}, {"alpha": 2.0}, {"transA": 1}])
def test_a_gemm_reads_bytes_if_it_is_a_linear_layer(rng, attributes):
    feeds = {"x": codes(rng, [7, 7], np.uint8)}
    given = {"s": F32(0.02), "z": np.uint8(9), "w": codes(rng, [7, 7], np.int8)}
    given |= {"ws": F32(rng.uniform(0.01, 0.02, 7)), "c": random_array(rng, [7])}
    nodes = [
        node("DequantizeLinear", ["x", "s", "z"], ["xf"]),
        node("DequantizeLinear", ["w", "ws"], ["wf"], axis=int("transB" not in attributes)),
        node("Gemm", ["xf", "wf", "c"], ["y"], **attributes),
    ]
    model = make_model(nodes, feeds, constants=given)
    check(model, feeds, atol=1e-4)
    assert (step_names(model) == ["DequantizeLinear+Gemm"]) == (set(attributes) <= {"transB"})


@pytest.mark.parametrize("ending", ["Identity", "Relu"])
@pytest.mark.parametrize(
    ("types", "shape", "fuses"),
    [("BBB", [3, 20011], True), ("bbb", [3, 20011], True), ("BBB", [20011], False)]
    + [(types, [3, 20011], False) for types in ("BbB", "BBb")],
)
def test_a_sum_of_like_bytes_needs_no_floats(rng, ending, types, shape, fuses):
    feeds = {"a": codes(rng, [3, 20011], types[0]), "b": codes(rng, shape, types[1])}
    given = {"as": F32(0.5), "bs": F32(0.125), "ys": F32(1)}
    given |= {f"{name}z": codes(rng, [], dtype) for name, dtype in zip("aby", types, strict=True)}
    nodes = [node("DequantizeLinear", [x, f"{x}s", f"{x}z"], [f"{x}f"]) for x in "ab"]
    nodes += [node("Add", ["af", "bf"], ["c"]), node(ending, ["c"], ["d"])]
    model = make_model(
        [*nodes, node("QuantizeLinear", ["d", "ys", "yz"], ["y"])], feeds, None, given
    )
    check(model, feeds)
    assert (step_names(model) == ["QuantizedAdd"]) == fuses


def channels_last_bytes():
    """Makes "qf", the real values of "x", from bytes that a pool has laid out."""
    return [
        node("DequantizeLinear", ["x", "s", "z"], ["xf"]),
        node("AveragePool", ["xf"], ["pooled"], kernel_shape=[1, 1]),
        node("QuantizeLinear", ["pooled", "s", "z"], ["q"]),
        node("DequantizeLinear", ["q", "s", "z"], ["qf"]),
    ]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("scale", [0.5, 0.25])
def test_a_max_pool_keeps_bytes_whose_scale_stays(rng, dtype, scale):
    feeds = {"x": codes(rng, [2, 37, 9, 8], dtype)}
    nodes = [
        *channels_last_bytes(),
        node("MaxPool", ["qf"], ["p"], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        node("QuantizeLinear", ["p", "ys", "z"], ["y"]),
    ]
    given = {"s": F32(0.5), "ys": F32(scale), "z": dtype(7)}
    model = make_model(nodes, feeds, constants=given)
    check(model, feeds)
    assert ("QuantizedMaxPool" in step_names(model)) == (scale == 0.5)


def test_a_depthwise_convolution_between_bytes_is_one_exact_step(rng):
    for trial in range(24):
        x_type, y_type = rng.choice([np.uint8, np.int8], 2)
        channels, side = rng.choice([2, 19, 64]), rng.choice([1, 3, 5])
        stride, dilation, pads = *rng.integers(1, 4, 2).tolist(), rng.integers(0, 4, 4).tolist()
        feeds = {"x": codes(rng, [2, channels, 13, 31], x_type)}
        given = {
            "s": F32(0.25),
            "z": codes(rng, [], x_type),
            "ys": F32(2),
            "yz": codes(rng, [], y_type),
        }
        given["w"] = F32(rng.integers(-8, 9, [channels, 1, side, side]) / 4)
        window = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
        nodes = [
            *channels_last_bytes(),
            node("Conv", ["qf", "w"], ["c"], group=channels, **window),
            node("QuantizeLinear", ["c", "ys", "yz"], ["y"]),
        ]
        outputs = ["y"] if trial % 4 else ["y", "c"]
        model = make_model(nodes, feeds, outputs, given)
        check(model, feeds, run(model, feeds, optimize=False))
        assert ("DequantizeLinear+Conv+QuantizeLinear" in step_names(model)) == (outputs == ["y"])


# ---- Short rows ----


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, F32, np.int64])
@pytest.mark.parametrize("length", [2, 3, 4, 16])
def test_short_rows_move_whole_from_any_offset(rng, dtype, length):
    x = random_array(rng, [3, 5, 7, 2 * length], dtype)
    for start in (0, 1, length):
        nodes = [
            node("Slice", ["x", "start", "end", "axis"], ["rows"]),
            node("Transpose", ["rows"], ["y"], perm=[0, 2, 1, 3]),
        ]
        given = {"start": [start], "end": [start + length], "axis": [3]}
        expected = x[..., start : start + length].transpose(0, 2, 1, 3)
        check(make_model(nodes, {"x": x}, constants=given), {"x": x}, expected)


# ---- Images and lists of their pixels ----


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize(("listed", "moves"), [([0, 6, 20], True), ([0, 4, 30], False)])
def test_a_reshape_of_the_pixels_stays_channels_last(rng, batch, listed, moves):
    feeds = {"x": random_array(rng, [batch, 6, 4, 5])}
    given = {"w": random_array(rng, [6, 6, 3, 3]), "list": listed, "image": [0, 6, 4, 5]}
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        node("Reshape", ["a", "list"], ["b"]),
        node("Transpose", ["b"], ["c"], perm=[0, 2, 1]),
        node("Softmax", ["c"], ["d"]),
        node("Transpose", ["d"], ["e"], perm=[0, 2, 1]),
        node("Reshape", ["e", "image"], ["f"]),
        node("Conv", ["f", "w"], ["y"]),
    ]
    model = make_model(nodes, feeds, constants=given, shapes={"x": ["n", 6, 4, 5]})
    check(
        model, feeds, reference(model, feeds) if batch else np.zeros([0, 6, 2, 3], F32), atol=1e-4
    )
    assert (step_names(model).count("Transpose") == 2) == moves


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
