"""What folds into Conv, MatMul and Gemm, what nearly does, and where layouts change."""

import numpy as np
import pytest
from harness import check, make_model, node, random_array, step_names

pytestmark = pytest.mark.also_on_gpu

IMAGE = [2, 6, 6, 6]
NORM = {"scale": [6], "shift": [6], "mean": [6], "variance": [6]}
LAYOUT_STEPS = {"Transpose", "Unsqueeze"}


def conv(x="x", y="p", bias="", **attributes):
    return node("Conv", [x, "w", bias], [y], pads=[1] * 4, **attributes)


def norm(x="p", y="y"):
    return node("BatchNormalization", [x, *NORM], [y])


@pytest.fixture
def steps(rng):
    """Checks a graph's results and returns its steps. Inputs and constants are shapes or arrays."""

    def make(values):
        arrays = {k: random_array(rng, v) / 2 for k, v in values.items() if isinstance(v, list)}
        if "variance" in arrays:
            arrays["variance"] = np.abs(arrays["variance"]) + np.float32(0.1)
        return values | arrays

    def check_graph(nodes, inputs, constants, outputs=None, shapes=None):
        feeds = {name: np.asarray(x) for name, x in make(inputs).items()}
        model = make_model(nodes, feeds, outputs, make(constants), shapes=shapes)
        check(model, feeds, rtol=1e-4, atol=1e-4)
        return step_names(model)

    return check_graph


@pytest.fixture
def conv_steps(steps):
    """The same for a graph with image "x" and filters "w", without the steps that change layout."""

    def check_graph(nodes, inputs=None, constants=None, **options):
        inputs, constants = {"x": IMAGE, **(inputs or {})}, constants or {}
        if "w" not in inputs:
            constants = {"w": [6, 6, 3, 3], **constants}
        names = steps(nodes, inputs, constants, **options)
        return [name for name in names if name not in LAYOUT_STEPS]

    return check_graph


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_conv_absorbs_everything_in_order(conv_steps, isa, groups):
    nodes = [
        conv(bias="b", group=groups),
        norm(y="n"),
        node("Mul", ["gain", "n"], ["m"]),
        node("Add", ["m", "offset"], ["a"]),
        node("Add", ["x", "a"], ["r"]),
        node("Relu", ["r"], ["y"]),
    ]
    constants = {"w": [6, 6 // groups, 3, 3], "b": [6], "gain": [6, 1, 1], "offset": [], **NORM}
    assert conv_steps(nodes, {}, constants) == ["Conv+BatchNormalization+Mul+Add+Add+Relu"]


@pytest.mark.parametrize(
    "op", ["Relu", "Sigmoid", "HardSwish", "LeakyRelu", "Gelu", "Tanh", "Selu", "Mish"]
)
@pytest.mark.parametrize("groups", [1, 6])
def test_conv_absorbs_an_activation(conv_steps, op, groups):
    nodes = [conv(group=groups), node(op, ["p"], ["y"])]
    assert conv_steps(nodes, {}, {"w": [6, 6 // groups, 3, 3]}) == [f"Conv+{op}"]


def test_slopes_of_opset_6_stay_with_their_channels_after_a_conv(rng):
    x, w, slopes = (random_array(rng, shape) for shape in ([1, 4, 4, 4], [4, 4, 1, 1], [4]))
    nodes = [node("Conv", ["x", "w"], ["p"]), node("PRelu", ["p", "slopes"], ["y"])]
    model = make_model(nodes, {"x": x}, constants={"w": w, "slopes": slopes}, opset=6)
    p = np.einsum("nchw,mc->nmhw", x, w[..., 0, 0])
    check(model, {"x": x}, np.where(p < 0, p * slopes[:, None, None], p))


def test_clip_needs_constant_bounds(conv_steps):
    nodes = [conv(), node("Clip", ["p", "low", "high"], ["y"])]
    low, high = {"low": np.float32(-0.5)}, {"high": np.float32(0.75)}
    assert conv_steps(nodes, {}, low | high) == ["Conv+Clip"]
    assert conv_steps(nodes, low, high) == ["Conv", "Clip"]


@pytest.mark.parametrize("op", ["Mul", "Add"])
@pytest.mark.parametrize("shape", [[6], [6, 1], [6, 1, 6], [1, 1, 6, 1, 1], [1, 1, 1, 1, 1]])
def test_a_constant_that_does_not_go_by_channel_stays(conv_steps, op, shape):
    assert conv_steps([conv(), node(op, ["p", "k"], ["y"])], {}, {"k": shape}) == ["Conv", op]


@pytest.mark.parametrize("variable", [{"w": [6, 6, 3, 3]}, {"mean": [6]}, {"b": [6]}])
def test_folding_needs_constants(conv_steps, variable):
    constants = {k: v for k, v in {"b": [6], **NORM}.items() if k not in variable}
    names = conv_steps([conv(bias="b"), norm()], variable, constants)
    assert names == ["Conv", "BatchNormalization" if "mean" in variable else "Mul+Add"]


def test_an_infinite_scale_stays_out_of_the_weights(conv_steps):
    nodes = [conv(), node("Mul", ["p", "k"], ["y"])]
    assert conv_steps(nodes, {}, {"k": np.float32(np.inf)}) == ["Conv", "Mul"]


def test_shared_weights_fold_apart(conv_steps):
    nodes = [conv(), node("Mul", ["p", "k"], ["m"]), conv("m", "q"), node("Mul", ["q", "l"], ["y"])]
    assert conv_steps(nodes, {}, {"k": [6, 1, 1], "l": [6, 1, 1]}) == ["Conv+Mul"] * 2


def test_nothing_moves_ahead_of_a_residual_or_an_activation(conv_steps):
    add, relu = node("Add", ["p", "x"], ["q"]), node("Relu", ["p"], ["q"])
    assert conv_steps([conv(), add, norm("q")], {}, NORM) == ["Conv+Add", "Mul+Add"]
    assert conv_steps([conv(), relu, norm("q")], {}, NORM) == ["Conv+Relu", "Mul+Add"]
    assert conv_steps([conv(), add, node("Add", ["q", "x"], ["y"])]) == ["Conv+Add", "Add"]
    assert conv_steps([conv(), relu, node("Add", ["q", "x"], ["y"])]) == ["Conv+Relu", "Add"]
    assert conv_steps([conv(), relu, node("Tanh", ["q"], ["y"])]) == ["Conv+Relu", "Tanh"]


def test_a_result_that_is_needed_twice_stays(conv_steps):
    assert conv_steps([conv(), node("Relu", ["p"], ["y"])], outputs=["p", "y"]) == ["Conv", "Relu"]
    assert conv_steps([conv(), node("Add", ["p", "p"], ["y"])]) == ["Conv", "Add"]


def test_a_residual_must_have_the_same_shape_in_every_run(conv_steps):
    nodes = [conv(), node("Add", ["p", "r"], ["y"])]
    shapes = {"x": ["n", 6, 6, 6], "r": ["m", 6, 6, 6]}
    assert conv_steps(nodes, {"r": IMAGE}) == ["Conv+Add"]
    assert conv_steps(nodes, {"r": [1, 6, 6, 6]}, shapes=shapes) == ["Conv", "Add"]


def test_a_residual_survives_while_others_need_it(conv_steps):
    nodes = [conv(), conv("p", "q"), node("Add", ["q", "p"], ["r"]), conv("r", "s")]
    nodes += [node("Add", ["s", "r"], ["t"]), node("Mul", ["t", "r"], ["y"])]
    assert conv_steps(nodes) == ["Conv", "Conv+Add", "Conv+Add", "Mul"]


@pytest.mark.parametrize("b_shape", [[600, 20], [3, 600, 20]])
@pytest.mark.parametrize("constant", [False, True])
def test_matmul_absorbs_bias_residual_and_activation(steps, isa, b_shape, constant):
    nodes = [
        node("Neg", ["r"], ["n"]),
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["b", "p"], ["q"]),
        node("Add", ["q", "n"], ["s"]),
        node("Gelu", ["s"], ["t"]),
        node("Neg", ["t"], ["y"]),
    ]
    inputs, weights = {"x": [3, 7, 600], "r": [3, 7, 20]}, {"w": b_shape, "b": [1, 20]}
    names = steps(nodes, inputs, weights) if constant else steps(nodes, inputs | weights, {})
    assert names == ["Neg", "MatMul+Add+Add+Gelu", "Neg"]


@pytest.mark.parametrize(
    ("w", "b"), [([5, 4], [4, 1]), ([5, 4], [1, 1, 4]), ([5, 4], [1]), ([5, 1], [4]), ([5], [1, 4])]
)
def test_only_a_row_is_a_bias(steps, w, b):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["y"])]
    assert steps(nodes, {"x": [4, 5]}, {"w": w, "b": b}) == ["MatMul", "Add"]


@pytest.mark.parametrize(
    ("c", "beta", "expected"),
    [([4], 1.0, ["Gemm+Relu"]), ([4], 0.5, ["Gemm", "Relu"]), ([4, 1], 1.0, ["Gemm", "Relu"])],
)
def test_gemm_absorbs_only_after_a_plain_bias(steps, c, beta, expected):
    gemm = node("Gemm", ["x", "w", "c"], ["p"], alpha=-2.0, beta=beta, transB=1)
    nodes = [gemm, node("Relu", ["p"], ["y"])]
    assert steps(nodes, {"x": [4, 5]}, {"w": [4, 5], "c": c}) == expected


def test_float64_is_not_fused(steps, rng):
    x, w = (random_array(rng, [4, 4], np.float64) for _ in range(2))
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Relu", ["p"], ["y"])]
    assert steps(nodes, {"x": x}, {"w": w}) == ["MatMul", "Relu"]


def test_images_stay_channels_last_between_the_borders(steps, isa):
    nodes = [
        conv(),
        node("MaxPool", ["p"], ["a"], kernel_shape=[2, 2]),
        node("GlobalAveragePool", ["a"], ["g"]),
        node("Sigmoid", ["g"], ["gate"]),
        node("Mul", ["a", "gate"], ["m"]),
        node("Sub", ["m", "half"], ["s"]),
        node("AveragePool", ["p"], ["b"], kernel_shape=[2, 2]),
        node("GlobalMaxPool", ["b"], ["h"]),
        node("Add", ["b", "h"], ["c"]),
        node("Concat", ["s", "c"], ["wide"], axis=-1),
        node("Concat", ["wide", "wide"], ["y"], axis=1),
    ]
    names = steps(nodes, {"x": IMAGE}, {"w": [6, 6, 3, 3], "half": [1]})
    assert [i for i, name in enumerate(names) if name == "Transpose"] == [0, len(names) - 1]


def test_a_models_own_transposes_merge_with_the_borders(steps):
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 3, 2, 1]),
        conv("t"),
        node("Transpose", ["p"], ["y"], perm=[2, 0, 3, 1]),
    ]
    names = steps(nodes, {"x": [2, 4, 5, 6]}, {"w": [3, 6, 3, 3]})
    assert names == ["Transpose", "Conv", "Transpose"]


@pytest.mark.parametrize(
    "middle",
    [
        node("Softmax", ["p"], ["q"], axis=1),
        node("Sub", ["p", "row"], ["q"]),
        # With strides of 1, the indices that onnx.reference gives lie outside their windows.
        node("MaxPool", ["p"], ["q", "indices"], kernel_shape=[2, 2], strides=[2, 2]),
    ],
)
def test_other_readers_get_channels_first(steps, middle):
    nodes = [conv(), middle, conv("q", "y")]
    outputs = ["y", *middle.output[1:]]
    names = steps(nodes, {"x": IMAGE, "row": [6]}, {"w": [6, 6, 3, 3]}, outputs)
    around = ["Transpose", "Conv", "Transpose"]
    assert names == [*around, middle.op_type, *around]


SPATIAL = {"axes": np.array([-1, 2])}
CHANNELS = {"start": np.array([1]), "end": np.array([-1]), "axes": np.array([1])}


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ([node("Abs", ["p"], ["a"]), norm("a")], NORM),
        (
            [node("Split", ["p"], ["a", "b"], axis=1, num_outputs=2), node("Sub", [*"ab"], ["y"])],
            {},
        ),
        ([node("Slice", ["p", *CHANNELS], ["y"])], CHANNELS),
        ([node("ReduceMean", ["p", "axes"], ["m"]), node("Mul", ["p", "m"], ["y"])], SPATIAL),
    ],
)
@pytest.mark.cpu_only("a GPU fuses other chains")
def test_images_stay_channels_last(steps, nodes, constants):
    names = steps([conv(), *nodes], {"x": IMAGE}, {"w": [6, 6, 3, 3]} | constants)
    assert [i for i, name in enumerate(names) if name in LAYOUT_STEPS] == [0, len(names) - 1]


@pytest.mark.parametrize(("axes", "keepdims"), [([1, 2], 1), ([0, 3], 1), ([3], 1), ([2, 3], 0)])
def test_other_means_of_images(steps, axes, keepdims):
    mean = node("ReduceMean", ["p", "axes"], ["y"], keepdims=keepdims)
    names = steps([conv(), mean], {"x": IMAGE}, {"w": [6, 6, 3, 3], "axes": np.array(axes)})
    assert "ReduceMean" in names
