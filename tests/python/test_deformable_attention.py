"""custom_ops/deformable_attention, against NumPy."""

import itertools

import numpy as np
import pytest
from harness import Constant, check, check_op, check_op_fails, make_model, node, op_model, run
from properties import INT64, check_forms, tolerance_for

MMCV = {"op": "MMCVMultiScaleDeformableAttention", "domain": "mmdeploy"}
TRT = {"op": "MultiscaleDeformableAttnPlugin_TRT", "domain": "nvidia"}


def attend(value, shapes, starts, locations, weights):
    """Bilinear sampling as a product of two triangle filters, over all keys of a level."""
    value, locations, weights = (x.astype(np.float64) for x in (value, locations, weights))
    batch, _, heads, channels = value.shape
    output = np.zeros((batch, locations.shape[1], heads, channels))
    for level, ((height, width), start) in enumerate(zip(shapes, starts, strict=True)):
        image = value[:, start : start + height * width]
        image = image.reshape(batch, height, width, heads, channels)
        x, y = (locations[:, :, :, level, :, axis, None] for axis in (0, 1))
        across = np.maximum(0, 1 - abs(x * width - 0.5 - np.arange(width)))
        down = np.maximum(0, 1 - abs(y * height - 0.5 - np.arange(height)))
        output += np.einsum(
            "bqhp,bqhpy,bqhpx,byxhc->bqhc", weights[:, :, :, level], down, across, image
        )
    return output


def problem(rng, *, shapes=((3, 4), (2, 2)), dtype=np.float32, index_type=np.int64, **sizes):
    sizes = {"batch": 2, "queries": 3, "heads": 2, "channels": 4, "points": 2} | sizes
    shapes = np.array(shapes, index_type).reshape(-1, 2)
    areas = shapes.prod(axis=1)
    each_point = (sizes["batch"], sizes["queries"], sizes["heads"], len(shapes), sizes["points"])
    value_shape = (sizes["batch"], areas.sum(), sizes["heads"], sizes["channels"])
    return [
        rng.standard_normal(value_shape).astype(dtype),
        shapes,
        (areas.cumsum() - areas).astype(index_type),
        rng.uniform(-0.3, 1.3, (*each_point, 2)).astype(dtype),
        rng.uniform(0, 1, each_point).astype(dtype),
    ]


def expected_of(inputs, op):
    y = attend(*inputs).astype(inputs[0].dtype)
    return y if op == TRT["op"] else y.reshape(*y.shape[:2], y.shape[2] * y.shape[3])


@pytest.mark.parametrize("seed", range(30))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    dtype = [np.float32, np.float64, np.float16][seed % 3]
    inputs = problem(
        rng,
        shapes=rng.integers(1, 6, (rng.integers(1, 4), 2)),
        dtype=dtype,
        index_type=rng.choice([np.int32, np.int64]),
        batch=rng.integers(1, 3),
        queries=rng.choice([1, 5, 63, 64, 65]),
        heads=rng.integers(1, 4),
        channels=rng.choice([1, 7, 8, 9, 31, 32, 33, 75]),
        points=rng.integers(1, 4),
    )
    form = [MMCV, TRT][seed % 2]
    # A sum of up to 36 terms, each of about 1, may cancel.
    tolerance = tolerance_for(dtype) | {"atol": 1e-13 if dtype == np.float64 else 1e-5}
    check_op(inputs=inputs, expected=expected_of(inputs, form["op"]), **form, **tolerance)


@pytest.mark.parametrize("form", [MMCV, TRT])
def test_the_shape_is_right_however_much_is_known_at_load(rng, form):
    inputs = problem(rng)
    check_forms(form["op"], inputs, [], expected_of(inputs, form["op"]), domain=form["domain"])


@pytest.mark.parametrize(
    ("op", "domain", "attributes"),
    [
        *((MMCV["op"], domain, {"im2col_step": 64}) for domain in ("mmdeploy", "mmcv", "")),
        *(
            (TRT["op"], domain, {"plugin_version": "2", "plugin_namespace": ""})
            for domain in ("nvidia", "com.nvidia", "trt", "TRT", "trt.plugins", "com.microsoft", "")
        ),
    ],
)
def test_each_exporters_spelling_loads(rng, op, domain, attributes):
    value, shapes, starts, *rest = inputs = problem(rng)
    given = [value, Constant(shapes), Constant(starts), *rest]
    model, feeds = op_model(op, given, domain=domain, **attributes)
    if domain:
        model.opset_import.add(domain=domain, version=1)
    check(model, feeds, expected_of(inputs, op))


def test_a_location_is_x_then_y_and_keys_lie_at_the_centres_of_cells():
    value = np.float32([1, 2, 3, 4, 10, 20, 30, 40]).reshape(1, 8, 1, 1)
    places = {(5 / 8, 1 / 4): 3, (1 / 8, 3 / 4): 10, (1 / 4, 1 / 2): 8.25, (0, 0): 0.25, (1, 1): 10}
    locations = np.float32([*places]).reshape(1, -1, 1, 1, 1, 2)
    inputs = [value, [[2, 4]], [0], locations, np.ones(locations.shape[:-1], np.float32)]
    check_op(inputs=inputs, expected=np.float32([*places.values()]).reshape(1, -1, 1), **MMCV)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_a_location_that_is_far_away_or_nan_adds_nothing(rng, dtype):
    inputs = problem(rng, dtype=dtype, queries=40)
    most = np.finfo(dtype).max
    wild = np.array([np.nan, np.inf, -np.inf, most, -most, 60000], dtype)
    chosen = rng.random(inputs[3].shape) < 0.3
    inputs[3][chosen] = 5
    expected = expected_of(inputs, TRT["op"])
    inputs[3][chosen] = rng.choice(wild, chosen.sum())
    check_op(inputs=inputs, expected=expected, **TRT, **tolerance_for(dtype) | {"atol": 1e-5})


@pytest.mark.parametrize(
    "types", list(itertools.permutations([np.float16, np.float32, np.float64]))
)
def test_value_locations_and_weights_may_differ_in_type(rng, types):
    inputs = problem(rng)
    for index, dtype in zip((0, 3, 4), types, strict=True):
        inputs[index] = inputs[index].astype(dtype)
    expected = expected_of(inputs, TRT["op"])
    check_op(inputs=inputs, expected=expected, **TRT, **tolerance_for(types[0]) | {"atol": 1e-5})


def test_levels_may_come_in_any_order_overlap_and_leave_gaps(rng):
    inputs = problem(rng, shapes=[(4, 4), (3, 3), (1, 1)])
    inputs[1:3] = np.array([(2, 3), (3, 2), (2, 2)]), np.array([20, 1, 3])
    check_op(inputs=inputs, expected=expected_of(inputs, TRT["op"]), **TRT)


@pytest.mark.parametrize(
    "sizes",
    [
        *({name: 0} for name in ("batch", "queries", "heads", "channels", "points")),
        *({"shapes": shapes} for shapes in ([], [(0, 3)], [(2, 0), (2, 2)])),
    ],
)
def test_empty_tensors(rng, sizes):
    inputs = problem(rng, **sizes)
    check_op(inputs=inputs, expected=expected_of(inputs, MMCV["op"]), **MMCV)


def test_the_result_does_not_depend_on_the_threads(rng):
    model, feeds = op_model(inputs=problem(rng, queries=300), **TRT)
    np.testing.assert_array_equal(*(run(model, feeds, threads=count)[0] for count in (1, 3)))


@pytest.mark.parametrize(
    ("index", "wrong", "message"),
    [
        (1, [[3, 4], [2, 3]], '"spatial_shapes": level 1: .* 4 keys from 12 on, found 2 by 3'),
        (1, [[-3, -4], [2, 2]], "level 0: .*found -3 by -4"),
        (1, [[2**32, 2**32], [2, 2]], "level 0: .*found 4294967296 by"),
        (1, [[3, 4], [INT64.max, INT64.max]], "level 1: "),
        (
            1,
            [[3, 4, 1], [2, 2, 1]],
            r'"spatial_shapes": axis 1 of \[levels, 2\]: expected 2, found 3',
        ),
        (2, [0, -1], '"level_start_index": level 1: expected 0 to 16, found -1'),
        (2, [0, INT64.max], "level 1: expected 0 to 16"),
        (2, [0, 13], "level 1: .* 3 keys from 13 on"),
        (2, [0], 'expected 2 like input "spatial_shapes", found 1'),
        (0, np.ones((2, 16, 8), np.float32), '"value": expected rank 4, found 3'),
        (3, np.ones((1, 3, 2, 2, 2, 2), np.float32), 'axis 0 .*expected 2 like input "value"'),
        (3, np.ones((2, 3, 2, 2, 2, 1), np.float32), "axis 5 .*expected 2, found 1"),
        (4, np.ones((2, 3, 2, 2, 3), np.float32), 'expected 2 like input "sampling_locations"'),
        (4, np.ones((2, 3, 2, 2, 2), np.int32), "one of float32, float16, float64, found int32"),
        (4, None, '"attention_weights": is required'),
    ],
)
def test_bad_input_is_named(rng, index, wrong, message):
    inputs = problem(rng)
    inputs[index] = wrong
    check_op_fails(inputs=inputs, match=message, **MMCV)


def test_it_runs_between_the_layers_that_an_exporter_puts_around_it(rng):
    value, shapes, starts, locations, scores = problem(rng)
    nodes = [
        node("Softmax", ["scores"], ["weights"]),
        node(
            TRT["op"], ["value", "shapes", "starts", "locations", "weights"], ["a"], domain="nvidia"
        ),
        node("Reshape", ["a", "rows"], ["b"]),
        node("MatMul", ["b", "projection"], ["y"]),
    ]
    projection = rng.standard_normal((8, 5)).astype(np.float32)
    feeds = {"value": value, "locations": locations, "scores": scores}
    constants = {"shapes": shapes, "starts": starts, "rows": [0, 0, -1], "projection": projection}
    free_batch = {name: ["batch", *x.shape[1:]] for name, x in feeds.items()}
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    expected = expected_of([value, shapes, starts, locations, weights], MMCV["op"]) @ projection
    check(make_model(nodes, feeds, None, constants, shapes=free_batch), feeds, expected, atol=1e-5)
