"""GridSample, AffineGrid, RoiAlign, MaxRoiPool and NonMaxSuppression."""

import numpy as np
import pytest
from harness import check_op, op_model, random_array
from peer import peer_outputs
from properties import check_forms, check_refused, ints, legal_dtypes, tolerance_for


def ones(*shape):
    return np.ones(shape, np.float32)


def check_like_peer(op, data, parameters, **arguments):
    expected = peer_outputs(*op_model(op, [*data, *parameters], **arguments))
    check_forms(op, data, parameters, expected, atol=1e-5, **arguments)


def filter_weights(mode, at, places):
    distance = abs(places - at)
    if mode == "nearest":
        return places == np.rint(at)
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near = 1.25 * distance**3 - 2.25 * distance**2 + 1
    far = -0.75 * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return np.select([distance <= 1, distance < 2], [near, far])


def grid_sample(x, grid, mode, padding_mode, align_corners):
    """Pads the image widely, and weighs all of that."""
    margin = 10
    reflection = "reflect" if align_corners else "symmetric"
    style = {"zeros": "constant", "border": "edge", "reflection": reflection}[padding_mode]
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * (x.ndim - 2), style)
    y = np.zeros((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    for n, *point in np.ndindex(grid.shape[:-1]):
        planes = padded[n]
        for at, size in zip(grid[n, *point], x.shape[:1:-1], strict=True):
            at = (at + 1) / 2 * (size - 1) if align_corners else ((at + 1) * size - 1) / 2
            planes = planes @ filter_weights(mode, at, np.arange(-margin, size + margin))
        y[n, :, *point] = planes
    return y


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(rng, mode, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    for sizes, points in [([4], [70]), ([3, 5], [4, 3]), ([2, 1, 3], [2, 1, 3])]:
        x = random_array(rng, (2, 2, *sizes))
        grid = rng.uniform(-3.5, 3.5, (2, *points, len(sizes))).astype(np.float32)
        grid[0] = np.round(grid[0]) / 2  # Corners and ties.
        expected = grid_sample(x, grid, **attributes)
        check_op("GridSample", [x, grid], expected, atol=1e-5, **attributes)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_first_grid_sample(rng, mode):
    grid = rng.uniform(-1.2, 1.2, (2, 3, 4, 2)).astype(np.float32)
    check_like_peer("GridSample", [random_array(rng, (2, 3, 5, 6))], [grid], opset=16, mode=mode)


@pytest.mark.parametrize("dtype", legal_dtypes("GridSample"), ids=str)
def test_grid_sample_of_every_type(rng, dtype):
    x = random_array(rng, (1, 2, 3), dtype)
    expected = x[..., [2, 0, 0]]
    expected[..., 2] = "" if dtype.kind == "O" else 0
    grid = np.float64([[[0.9], [-0.9], [5]]])
    check_op("GridSample", [x, grid], expected, mode="nearest")
    if dtype.kind != "O":
        factor = 1 + 2j if dtype.kind == "c" else 1
        x, expected = (np.multiply([[v]], factor).astype(dtype) for v in ([0, 7], [3.5, 5.25]))
        grid = np.float16([[[0], [0.5]]])
        check_op("GridSample", [x, grid], expected, align_corners=1, **tolerance_for(dtype))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_points_that_are_nowhere(mode):
    x, grid = np.float32([[[3, 5]]]), np.float32([[[-np.inf], [1e30], [np.nan]]])
    for padding, expected in [("zeros", [0, 0, 0]), ("border", [3, 5, 0])]:
        check_op("GridSample", [x, grid], np.float32([[expected]]), mode=mode, padding_mode=padding)
    expected = np.float32([[[0, 1, 0]]])
    check_op("GridSample", [ones(1, 1, 2), grid], expected, mode=mode, padding_mode="reflection")


@pytest.mark.parametrize("dtype", legal_dtypes("AffineGrid"), ids=str)
@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(rng, align_corners, dtype):
    def places(size):
        if align_corners:
            return np.linspace(-1, 1, size) if size != 1 else np.zeros(1)
        return np.linspace(-1, 1, 2 * size + 1)[1::2]

    for sizes in [(3, 4), (2, 1, 5), (0, 2)]:
        theta = random_array(rng, (2, len(sizes), len(sizes) + 1), dtype)
        axes = np.meshgrid(*map(places, sizes), indexing="ij")
        points = np.stack([*axes[::-1], np.ones(sizes)], -1)
        expected = np.einsum("nij,...j->n...i", theta.astype("d"), points).astype(dtype)
        arguments = {"align_corners": align_corners, **tolerance_for(dtype)}
        check_forms("AffineGrid", [theta], [ints(2, 7, *sizes)], expected, **arguments)


def random_regions(rng, count):
    """Some reach beyond the image, and the last has no area."""
    corners = rng.uniform(-6, 20, (count, 2))
    sizes = rng.uniform(0, 18, (count, 2))
    sizes[-1] = 0
    return np.hstack([corners, corners + sizes]).astype(np.float32)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 1, 3])
def test_roi_align(rng, mode, sampling_ratio):
    x = random_array(rng, (2, 35, 9, 11))
    attributes = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.5}
    attributes |= {"output_height": 2, "output_width": 3}
    regions = [random_regions(rng, 12), rng.integers(0, 2, 12)]
    for form in (
        {"opset": 16},
        {"opset": 16, "coordinate_transformation_mode": "output_half_pixel"},
    ):
        expected = peer_outputs(*op_model("RoiAlign", [x, *regions], **form, **attributes))
        check_forms("RoiAlign", [x], regions, expected, atol=1e-5, **form, **attributes)
    wide = [x.astype("d"), regions[0].astype("d"), regions[1]]
    check_op("RoiAlign", wide, expected[0].astype("d"), opset=10, atol=1e-5, **attributes)


def test_roi_align_takes_no_longer_for_a_huge_region():
    rois = np.float32([[-1e9, -1e9, 1e9, 1e9], [0, 0, np.inf, 3e38], [np.nan] * 4])
    # The first has 2e9 samples a side, of which 6 lie within one element of the image.
    expected = np.float32([(6 / 2e9) ** 2, 0, 0]).reshape(3, 1, 1, 1)
    inputs = [ones(1, 1, 5, 5), rois, ints(0, 0, 0)]
    check_op("RoiAlign", inputs, expected, atol=1e-30, coordinate_transformation_mode="half_pixel")


def test_max_roi_pool(rng):
    rois = np.hstack([np.float32(rng.integers(0, 2, (20, 1))), random_regions(rng, 20)])
    x = random_array(rng, (2, 35, 9, 11))
    check_like_peer("MaxRoiPool", [x], [rois], opset=21, pooled_shape=[2, 3], spatial_scale=0.5)
    rois = np.float32([[0, -1e30, 0, np.inf, np.nan]])
    check_op("MaxRoiPool", [x, rois], np.zeros((1, 35, 1, 1), "f"), pooled_shape=[1, 1])


def test_no_regions():
    x, expected = ones(1, 2, 3, 3), ones(0, 2, 1, 1)
    check_forms("RoiAlign", [x], [ones(0, 4), ints()], expected)
    check_forms("MaxRoiPool", [x], [ones(0, 5)], expected, pooled_shape=[1, 1])


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(rng, centered):
    # Small whole numbers make equal scores, flat boxes and overlaps that equal the threshold.
    boxes = np.float32(rng.integers(0, 6, (2, 60, 4)))
    scores = np.float32(rng.integers(0, 8, (2, 3, 60)))
    for limits in (
        [ints(2**62), np.float32([0.5]), np.float32([2])],
        [np.int64(4), np.float32(0.25)],
        [ints(9)],
        [ints(-1)],
        [],
    ):
        check_like_peer("NonMaxSuppression", [boxes, scores], limits, center_point_box=centered)


def test_suppression_of_nothing_and_of_nan():
    check_op("NonMaxSuppression", [ones(2, 0, 4), ones(2, 3, 0), ints(5)], ints().reshape(0, 3))
    scores = np.float32([[[np.nan, 1, np.nan, 2]]])
    check_op("NonMaxSuppression", [ones(1, 4, 4), scores, ints(5)], ints([0, 0, 3], [0, 0, 1]))


X = ones(2, 1, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("GridSample", [X, ones(2, 1, 1, 3)], {}, "expected shape [2, ..., 2], found [2, 1, 1, 3]"),
        ("GridSample", [X, ones(1, 1, 1, 2)], {}, 'input "grid"'),
        ("GridSample", [X, ones(2, 2)], {}, 'input "grid": expected rank 4'),
        ("GridSample", [ones(1, 1, 0), ones(1, 1, 1)], {}, "expected elements to sample"),
        ("GridSample", [X, ones(2, 1, 1, 2)], {"padding_mode": "wrap"}, 'found "wrap"'),
        ("AffineGrid", [ones(1, 2, 3), ints(1, 1, 2)], {}, "expected 4 or 5 values"),
        ("AffineGrid", [ones(1, 2, 3), ints(1, 1, 2, -2)], {}, 'input "size"'),
        ("AffineGrid", [ones(1, 2, 3), ints(2, 1, 2, 2)], {}, '"theta": expected shape [2, 2, 3]'),
        ("RoiAlign", [X, ones(1, 4), ints(2)], {}, "from 0 to 1, found 2"),
        ("RoiAlign", [X, ones(1, 4), ints(-1)], {}, "from 0 to 1, found -1"),
        ("RoiAlign", [X, ones(1, 5), ints(0)], {}, 'input "rois": expected shape [1, 4]'),
        ("RoiAlign", [X, ones(2, 4), ints(0)], {}, 'input "batch_indices"'),
        ("RoiAlign", [X, ones(1, 4), ints(0)], {"output_width": 0}, '"output_width"'),
        ("RoiAlign", [X, ones(1, 4), ints(0)], {"sampling_ratio": 2**62}, "expected at most 1024"),
        ("RoiAlign", [ones(1, 1, 0, 3), ones(1, 4), ints(0)], {}, "expected elements to pool"),
        ("MaxRoiPool", [X, 2 * ones(1, 5)], {"pooled_shape": [1, 1]}, "from 0 to 1, found 2"),
        ("MaxRoiPool", [X, ones(1, 5)], {"pooled_shape": [1]}, '"pooled_shape"'),
        ("NonMaxSuppression", [ones(1, 2, 3), ones(1, 1, 2)], {}, 'input "boxes"'),
        ("NonMaxSuppression", [ones(1, 2, 4), ones(1, 1, 3)], {}, 'input "scores"'),
        ("NonMaxSuppression", [ones(1, 2, 4), ones(1, 1, 2), ints(1, 1)], {}, "max_output"),
        ("NonMaxSuppression", [ones(1, 2, 4), ones(1, 1, 2), None, 2 * ones(1)], {}, "0 to 1"),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
