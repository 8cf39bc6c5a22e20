"""Resize and Upsample."""

import math
from fractions import Fraction

import numpy as np
import pytest
from harness import (
    Constant,
    check,
    check_op,
    make_model,
    node,
    op_model,
    random_array,
    reference,
    step_names,
)
from peer import check_against_peer
from properties import check_forms, check_refused, ints, legal_dtypes, random_axes, tolerance_for

pytestmark = pytest.mark.also_on_gpu

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def floats(*values):
    return np.array(values, np.float32)


def exact_coordinate(transform, position, before, after, scale):
    if after == 1 and transform in ("align_corners", "pytorch_half_pixel"):
        return 0
    if transform == "align_corners":
        return position * Fraction(before - 1, after - 1)
    if transform == "asymmetric":
        return position / scale
    return (position + HALF) / scale - (0 if transform == "tf_half_pixel_for_nn" else HALF)


def exact_nearest(transform, rounding, before, after, scale):
    places = [exact_coordinate(transform, i, before, after, scale) for i in range(after)]
    return np.clip([ROUNDINGS[rounding](at) for at in places], 0, before - 1)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", [*TRANSFORMS, "pytorch_half_pixel", "tf_half_pixel_for_nn"])
def test_nearest_neighbours_are_exact_at_ties(transform, rounding):
    pairs = [(26, 7), (20, 6), (14, 49), (2, 98), (6, 1), (1, 3), (49, 21), (15, 29)]
    nodes, constants, expected = [], {}, []
    for i, (before, after) in enumerate(pairs):
        constants |= {f"x{i}": np.arange(before), f"sizes{i}": ints(after)}
        attributes = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        nodes.append(node("Resize", [f"x{i}", "", "", f"sizes{i}"], [f"y{i}"], **attributes))
        expected.append(exact_nearest(transform, rounding, before, after, Fraction(after, before)))
    check(make_model(nodes, {}, [n.output[0] for n in nodes], constants), {}, expected)


@pytest.mark.parametrize(("size", "scale"), [(10, "0.7"), (7, "0.6"), (33, "1.1"), (23, "1/3")])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_scale_stands_for_the_number_that_was_rounded_to_it(size, scale, rounding):
    scale = Fraction(scale)
    for transform in ("asymmetric", "half_pixel"):
        expected = exact_nearest(transform, rounding, size, math.floor(size * scale), scale)
        attributes = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        check_op("Resize", [np.arange(size), None, floats(scale)], expected, **attributes)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_random_attributes_against_the_reference(rng, mode):
    for _ in range(30):
        x = random_array(rng, rng.integers(1, 8, rng.integers(1, 5)))
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": rng.choice(TRANSFORMS),
            "exclude_outside": int(rng.integers(2)),
            "antialias": int(rng.integers(2)),
            "cubic_coeff_a": rng.choice([-0.5, -0.75]),
        }
        axes = list(range(x.ndim))
        if rng.random() < 0.5:
            axes = attributes["axes"] = random_axes(rng, x.ndim)
        if rng.random() < 0.5:
            choices = [1, 1.25, 2, 3, 2.75]
            scales = [rng.choice(choices + [0.5] * (x.shape[axis] > 1)) for axis in axes]
            parameters = [None, floats(*scales)]
        else:
            policy = rng.choice(["stretch", "stretch", "not_smaller"])
            attributes["keep_aspect_ratio_policy"] = policy
            parameters = [None, None, rng.integers(1, 7, len(axes))]
        positive = attributes | {"axes": [axis % x.ndim for axis in axes]}
        expected = reference(*op_model("Resize", [x, *parameters], **positive))
        check_forms("Resize", [x], parameters, expected, atol=1e-5, **attributes)


def test_nearest_neighbours_along_several_axes(rng):
    for _ in range(20):
        x = expected = random_array(rng, rng.integers(1, 6, rng.integers(1, 5)))
        axes = random_axes(rng, x.ndim)
        sizes = rng.integers(1, 8, len(axes))
        for axis, size in zip(axes, sizes.tolist(), strict=True):
            scale = Fraction(size, x.shape[axis])
            places = exact_nearest("half_pixel", "round_prefer_floor", x.shape[axis], size, scale)
            expected = expected.take(places, axis)
        check_forms("Resize", [x], [None, None, sizes], expected, axes=axes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_cropping(rng, mode):
    x = random_array(rng, (2, 5, 7))
    for roi_type in (np.float16, np.float32, np.float64):
        roi = np.array([0, -0.375, 1.25, 1, 0.875, 0.125], roi_type)
        attributes = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize"}
        attributes["extrapolation_value"] = 7.0
        sizes = ints(2, 9, 5)
        model, feeds = op_model("Resize", [x, np.float64(roi), None, sizes], **attributes)
        check_forms("Resize", [x], [roi, None, sizes], reference(model, feeds), **attributes)


def test_the_extrapolation_value_is_exact_and_may_be_infinite():
    inputs = [floats([1, 2], [3, 4]), floats(0, 0, 2, 1), None, ints(2, 5)]
    attributes = {"mode": "cubic", "coordinate_transformation_mode": "tf_crop_and_resize"}
    model, feeds = op_model("Resize", inputs, extrapolation_value=0.0, **attributes)
    (expected,) = reference(model, feeds)
    expected[1] = np.inf
    check_op("Resize", inputs, expected, extrapolation_value=np.inf, **attributes)


def test_an_element_that_is_hit_exactly_ignores_its_neighbours():
    inputs = [floats(1, np.inf, 3), None, None, ints(2)]
    for mode in ("linear", "cubic"):
        arguments = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        check_op("Resize", inputs, floats(1, 3), **arguments)


@pytest.mark.parametrize("dtype", legal_dtypes("Resize"), ids=str)
def test_every_type(rng, dtype):
    x = random_array(rng, (2, 3, 3), dtype)
    check_op("Resize", [x, None, floats(2, 3, 1)], x.repeat(2, 0).repeat(3, 1))
    check_op("Resize", [x, None, floats(1, 1, 2)], x.repeat(2, 2))
    if dtype.kind in "Ob":
        return
    factor = 1 + 2j if dtype.kind == "c" else 1
    x = (np.array([[0, 7], [100, 107]]) * factor).astype(dtype)
    exact = np.add.outer([0, 25, 75, 100], [0, 1.75, 5.25, 7]) * factor
    expected = (np.rint(exact) if dtype.kind in "iu" else exact).astype(dtype)
    check_op("Resize", [x, None, floats(2, 2)], expected, mode="linear", **tolerance_for(dtype))


def test_integers_saturate_where_a_cubic_overshoots():
    inputs = [np.uint8([0, 0, 255, 255]), None, floats(2)]
    check_op("Resize", inputs, mode="cubic")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_large_image_on_several_threads(rng, mode):
    inputs = [random_array(rng, (2, 5, 61, 47)), None, Constant(floats(1, 1, 2, 4))]
    check_op("Resize", inputs, mode=mode, atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms_agree_with_onnxruntime(rng, mode):
    x = random_array(rng, (1, 2, 5, 6))
    up, mixed = floats(1, 1, 2, 1.5), floats(1, 1, 0.6, 2.5)
    for model, feeds in [
        op_model("Upsample", [x], opset=7, mode=mode, scales=up.tolist()),
        op_model("Upsample", [x, Constant(up)], opset=9, mode=mode),
        op_model("Resize", [x, mixed], opset=10, mode=mode),
        op_model("Resize", [x, floats(), floats(), ints(1, 2, 3, 8)], opset=11, mode=mode),
    ]:
        check_against_peer(model, feeds, atol=1e-5)


def test_the_first_upsample(rng):
    x = random_array(rng, (1, 2, 2, 3))
    expected = x.repeat(2, 2).repeat(3, 3)
    check_op("Upsample", [x], expected, opset=6, height_scale=2.0, width_scale=3.0)


def test_empty_tensors_and_scalars():
    for mode in ("nearest", "cubic"):
        empty = np.zeros((0, 3), np.float32)
        check_forms("Resize", [empty], [None, floats(2, 2)], np.zeros((0, 6), "f"), mode=mode)
        check_forms("Resize", [floats([1, 2])], [None, floats(0.5, 1)], empty[:, :2], mode=mode)
        check_op("Resize", [np.float32(3), None, floats()], np.float32(3), mode=mode)


@pytest.mark.parametrize(
    ("middle", "inputs", "attributes"),
    [
        ("Resize", [None, floats(1, 1, 2, 2)], {}),
        ("Resize", [None, floats(2, 1.5)], {"mode": "linear", "axes": [-1, 2]}),
        ("Resize", [None, None, ints(1, 4, 3, 9)], {"mode": "cubic", "antialias": 1}),
        *[(op, [], {}) for op in ("Atan", "Sin", "Softsign")],
        ("Mean", [np.float32(2)], {}),
        ("Pad", [ints(0, 0, 1, 2, 0, 0, 3, 0)], {"mode": "reflect"}),
        ("Pad", [ints(1, 2, 0, 3), np.float32(5), ints(3, 2)], {}),
    ],
)
def test_images_stay_channels_last(rng, middle, inputs, attributes):
    x = random_array(rng, (1, 4, 5, 6))
    constants = {f"p{i}": value for i, value in enumerate(inputs) if value is not None}
    names = ["" if value is None else f"p{i}" for i, value in enumerate(inputs)]
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node(middle, ["a", *names], ["b"], **attributes),
        node("Conv", ["b", "w"], ["y"]),
    ]
    model = make_model(
        nodes, {"x": x}, constants=constants | {"w": random_array(rng, (4, 4, 1, 1))}
    )
    check_against_peer(model, {"x": x}, atol=1e-4)
    assert step_names(model) == ["Transpose", "Conv", middle, "Conv", "Transpose"]


@pytest.mark.parametrize(
    ("parameters", "attributes", "cause"),
    [
        ([], {}, "found neither"),
        ([None, floats(1, 1), ints(2, 2)], {}, "found both"),
        ([None, floats(2)], {}, 'input "scales": expected shape [2], found [1]'),
        ([None, floats(1, 0)], {}, "expected finite numbers above 0, found 0"),
        ([None, floats(1, np.nan)], {}, "expected finite numbers above 0"),
        ([None, floats(1, 1e30)], {}, "expected an output of at most"),
        ([None, None, ints(2, -1)], {}, 'input "sizes"'),
        ([None, None, ints(2**40, 2**40)], {}, 'input "sizes"'),
        ([None, floats(1, 2)], {"axes": [0, -2]}, 'attribute "axes"'),
        ([None, floats(1, 2)], {"mode": "area"}, 'found "area"'),
        ([None, floats(1, 2)], {"coordinate_transformation_mode": "tf_crop_and_resize"}, '"roi"'),
        (
            [floats(0, 0, 1, np.inf), floats(1, 2)],
            {"coordinate_transformation_mode": "tf_crop_and_resize"},
            'input "roi": expected fractions',
        ),
    ],
)
def test_refusals(parameters, attributes, cause):
    check_refused("Resize", [np.ones((2, 2), np.float32), *parameters], cause, **attributes)


def test_what_cannot_be_sampled_is_refused():
    check_refused("Resize", [floats(), None, None, ints(2)], "expected elements to fill shape [2]")
    strings = np.array(["a"], object)
    check_refused("Resize", [strings, None, floats(2)], "strings cannot be mixed", mode="linear")
