"""ConvTranspose, DeformConv, FusedConv, Col2Im, LpPool and MaxUnpool."""

import numpy as np
import pytest
from harness import (
    Constant,
    check,
    check_fails,
    check_op,
    make_model,
    node,
    op_model,
    random_array,
    step_names,
)
from peer import check_against_peer, microsoft_model
from properties import check_forms, check_refused, ints, legal_dtypes, tolerance_for

pytestmark = pytest.mark.also_on_gpu


def ones(*shape):
    return np.ones(shape, np.float32)


def reach_of(kernel, dilations):
    return (np.array(kernel) - 1) * dilations + 1


def cell_slices(cell, positions, strides, dilations):
    """Where one cell of each window lies in the padded image."""
    starts = np.multiply(cell, dilations)
    stops = starts + (np.array(positions) - 1) * strides + 1
    return (..., *map(slice, starts, stops, strides))


def crop(padded, pads):
    rank = len(pads) // 2
    return padded[..., *map(slice, pads[:rank], np.subtract(padded.shape[2:], pads[rank:]))]


def conv_transpose(x, w, b, group, strides, dilations, pads, output_padding):
    sizes = (np.array(x.shape[2:]) - 1) * strides + reach_of(w.shape[2:], dilations)
    y = np.zeros((len(x), group * w.shape[1], *(sizes + output_padding)))
    parts = [
        np.split(t, group, axis) for t, axis in ((x.astype("d"), 1), (w.astype("d"), 0), (y, 1))
    ]
    for xs, ws, ys in zip(*parts, strict=True):
        for cell in np.ndindex(w.shape[2:]):
            spread = np.einsum("nc...,cm->nm...", xs, ws[..., *cell])
            ys[cell_slices(cell, x.shape[2:], strides, dilations)] += spread
    return (crop(y, pads) + b.astype("d").reshape(-1, *[1] * len(strides))).astype(x.dtype)


def random_transposed(rng, rank, dtype=np.float32):
    group, inputs, outputs = [(1, 3, 5), (1, 17, 19), (2, 2, 3), (9, 1, 1)][rng.integers(4)]
    strides, dilations = rng.integers(1, 5 if rank < 3 else 3, (2, rank))
    kernel, sizes = rng.integers(1, 6 if rank < 3 else 3, (2, rank))
    if rng.random() < 0.5:  # As in most models, which take a wider path.
        kernel[-1], dilations[-1] = strides[-1] * rng.integers(1, 3), 1
    whole = (sizes - 1) * strides + reach_of(kernel, dilations)
    attributes = {
        "group": group,
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, (whole + 1) // 2, (2, rank)).ravel().tolist(),
        "output_padding": rng.integers(0, strides).tolist(),
    }
    shapes = [(2, group * inputs, *sizes), (group * inputs, outputs, *kernel), group * outputs]
    return [random_array(rng, shape, dtype) for shape in shapes], attributes


@pytest.mark.usefixtures("isa")
def test_conv_transpose(rng):
    for rank in [1, 1, 1, 1, 2, 2, 2, 2, 3, 4]:
        (x, w, b), attributes = random_transposed(rng, rank)
        expected = conv_transpose(x, w, b, **attributes)
        check_op("ConvTranspose", [x, w, b], expected, atol=1e-4, **attributes)
        check_forms("ConvTranspose", [x], [w, b], expected, atol=1e-4, **attributes)


@pytest.mark.parametrize("dtype", legal_dtypes("ConvTranspose"), ids=str)
def test_conv_transpose_of_every_type(rng, dtype):
    inputs, attributes = random_transposed(rng, 1, dtype)
    expected = conv_transpose(*inputs, **attributes)
    tolerance = tolerance_for(dtype)["rtol"]
    check_op("ConvTranspose", inputs, expected, rtol=tolerance, atol=tolerance, **attributes)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"strides": [2], "auto_pad": "SAME_UPPER"}, [1, 2, 13, 20]),
        ({"strides": [2], "auto_pad": "SAME_LOWER"}, [2, 13, 20, 30]),
        ({"strides": [2], "auto_pad": "VALID"}, [1, 2, 13, 20, 30]),
        ({"strides": [2], "output_shape": [2], "pads": [9, 9]}, [13, 20]),
        ({"strides": [2], "output_shape": [1, 1, 4]}, [2, 13, 20, 30]),
        ({"strides": [2], "output_shape": [7]}, [1, 2, 13, 20, 30, 0, 0]),
        ({"strides": [5], "auto_pad": "SAME_UPPER"}, [1, 2, 3, 0, 0, 10, 20, 30, 0, 0]),
        ({"strides": [100], "pads": [99, 0]}, [0, 10, 20, 30]),
        ({"strides": [3], "pads": [4, 0], "output_padding": [2]}, [20, 30, 0, 0]),
        ({"strides": [3], "output_shape": [10]}, [1, 2, 3, 10, 20, 30, 0, 0, 0, 0]),
        ({"pads": [2, 2]}, []),
    ],
)
def test_conv_transpose_pads(attributes, expected):
    x, w = np.float32([[[1, 10]]]), np.float32([[[1, 2, 3]]])
    check_forms("ConvTranspose", [x], [w], np.float32([[expected]]), **attributes)


@pytest.mark.parametrize("group", [1, 2])
def test_conv_transpose_absorbs_what_follows_it_except_a_residual(rng, group):
    feeds = {"x": random_array(rng, (1, 6, 300)), "z": random_array(rng, (1, 40, 1200))}
    constants = {name: rng.uniform(0.5, 2, 40).astype("f") for name in "sbmv"}
    nodes = [
        node("ConvTranspose", ["x", "w"], ["c"], group=group, strides=[4], pads=[2, 2]),
        node("BatchNormalization", ["c", *"sbmv"], ["n"]),
        node("LeakyRelu", ["n"], ["r"]),
        node("ConvTranspose", ["x", "w"], ["d"], group=group, strides=[4], pads=[1, 3]),
        node("Add", ["d", "z"], ["y"]),
    ]
    model = make_model(
        nodes, feeds, ["r", "y"], constants | {"w": random_array(rng, (6, 40 // group, 8))}
    )
    check_against_peer(model, feeds, atol=1e-4)
    steps = [name for name in step_names(model) if name != "Transpose"]
    assert steps == ["ConvTranspose+BatchNormalization+LeakyRelu", "ConvTranspose", "Add"]


def deform_conv(x, w, offset, b, mask, group, offset_group, strides, dilations, pads):
    """Weighs every element of the image by a tent around each sampling point."""
    rank, pixels = x.ndim - 2, offset.shape[2:]
    offset = offset.reshape(len(x), offset_group, *w.shape[2:], rank, *pixels)
    mask = mask.reshape(len(x), offset_group, *w.shape[2:], *pixels)
    y = np.zeros((len(x), len(w), *pixels))
    for n, *pixel in np.ndindex(len(x), *pixels):
        for cell in np.ndindex(w.shape[2:]):
            regular = np.multiply(pixel, strides) - pads[:rank] + np.multiply(cell, dilations)
            samples = []
            for k, planes in enumerate(np.split(x[n].astype("d"), offset_group)):
                for at in (regular + offset[n, k, *cell, :, *pixel])[::-1]:
                    planes = planes @ np.maximum(1 - abs(np.arange(planes.shape[-1]) - at), 0)
                samples.extend(planes * mask[n, k, *cell, *pixel])
            by_filter = np.reshape(samples, (group, -1)).repeat(len(w) // group, 0)
            y[n, :, *pixel] += (by_filter * w[..., *cell]).sum(1)
    return (y + b.reshape(-1, *[1] * rank)).astype(x.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("sizes", "kernel"), [([140], [2]), ([5, 4], [2, 3]), ([3, 1, 3], [2, 1, 1])]
)
def test_deform_conv(rng, sizes, kernel, dtype):
    rank = len(sizes)
    strides, dilations, pads = [2, 1, 1][:rank], [1, 2, 1][:rank], [1] * rank + [0] * rank
    pixels = (np.add(sizes, 1) - reach_of(kernel, dilations)) // strides + 1
    cells = int(np.prod(kernel))
    shapes = [(2, 6, *sizes), (4, 3, *kernel), (2, 3 * cells * rank, *pixels), 4]
    x, *rest = [random_array(rng, shape, dtype) for shape in [*shapes, (2, 3 * cells, *pixels)]]
    attributes = {"group": 2, "offset_group": 3, "strides": strides, "dilations": dilations}
    expected = deform_conv(x, *rest, pads=pads, **attributes)
    check_forms("DeformConv", [x], rest, expected, atol=1e-5, pads=pads, **attributes)


def test_deform_conv_samples_zero_far_outside():
    offset = np.float32([[[0, np.inf, -1e30, np.nan]]])
    check_op("DeformConv", [ones(1, 1, 4), ones(1, 1, 1), offset], np.float32([[[1, 0, 0, 0]]]))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.3, 0.4]),
        ("Clip", [-1.0, 2.0]),
    ],
)
def test_fused_conv_becomes_one_step(rng, activation, parameters):
    x, w, b, z = (random_array(rng, s) for s in [(2, 4, 6, 5), (6, 2, 3, 3), 6, (2, 6, 3, 5)])
    attributes = {"activation": activation, "activation_params": parameters, "group": 2}
    attributes |= {"strides": [2, 1], "pads": [1, 1, 1, 1]}
    for rest, label in [([], ["Conv"]), ([Constant(b), z], ["Conv", "Add"])]:
        model, feeds = microsoft_model("FusedConv", [x, Constant(w), *rest], **attributes)
        check_against_peer(model, feeds, atol=1e-5)
        steps = [name for name in step_names(model) if name != "Transpose"]
        assert steps == ["+".join([*label, activation] if activation else label)]
    check_against_peer(
        *microsoft_model("FusedConv", [x, w, b, z], static=False, **attributes), atol=1e-5
    )


def test_fused_conv_with_silu_in_float64(rng):
    x = random_array(rng, (1, 1, 5), np.float64)
    model, feeds = microsoft_model("FusedConv", [x, np.ones((1, 1, 1))], activation="Silu")
    check(model, feeds, x / (1 + np.exp(-x)), rtol=1e-12)


def test_fused_conv_refusals():
    x, w = ones(1, 1, 3), ones(2, 1, 1)
    for inputs, attributes, cause in [
        ([x, w], {"activation": "Elu"}, 'attribute "activation": .*found "Elu"'),
        (
            [x, w],
            {"activation": "Clip", "activation_params": [0.0]},
            "expected 2 for Clip, found 1",
        ),
        ([x, w, None, ones(1, 2, 2)], {}, r"\[1, 2, 2\]"),
    ]:
        model, feeds = microsoft_model("FusedConv", inputs, name="culprit", **attributes)
        check_fails(model, feeds, f'FusedConv "culprit": .*{cause}')


@pytest.mark.parametrize("dtype", [t for t in legal_dtypes("Col2Im") if t.kind != "O"], ids=str)
def test_col2im(rng, dtype):
    rank = rng.integers(1, 4)
    block, strides, dilations, blocks = rng.integers(1, 3, (4, rank))
    padded = (blocks - 1) * strides + reach_of(block, dilations) + rng.integers(0, strides)
    pads = rng.integers(0, (padded + 1) // 2, (2, rank))
    x = random_array(rng, (2, 3, *block, *blocks), dtype)
    y = np.zeros((2, 3, *padded), np.float32 if dtype.name.endswith("float16") else dtype)
    for cell in np.ndindex(*block):
        y[cell_slices(cell, blocks, strides, dilations)] += x[:, :, *cell].astype(y.dtype)
    expected = crop(y, pads.ravel()).astype(dtype)
    lists = {"strides": strides, "dilations": dilations, "pads": pads.ravel()}
    arguments = {name: values.tolist() for name, values in lists.items()} | tolerance_for(dtype)
    columns = x.reshape(2, -1, blocks.prod())
    check_forms("Col2Im", [columns], [ints(*expected.shape[2:]), block], expected, **arguments)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(rng, p):
    x = random_array(rng, (2, 3, 7, 6))
    attributes = {"kernel_shape": [3, 2], "strides": [2, 1], "dilations": [1, 2]}
    check_against_peer(*op_model("LpPool", [x], p=p, pads=[1, 0, 0, 1], ceil_mode=1, **attributes))
    expected = np.linalg.norm(x.reshape(2, 3, -1), p, 2)[..., None, None]
    check_forms("GlobalLpPool", [x], [], expected, p=p)


def test_an_lp_pool_does_not_overflow_on_the_way():
    x = np.float64([[[3e200, -4e200], [0, 0], [np.inf, 1], [np.nan, 1]]])
    check_op("GlobalLpPool", [x], np.float64([[[5e200], [0], [np.inf], [np.nan]]]))
    check_op("GlobalLpPool", [x[:, :1]], np.float64([[[4e200]]]), p=1000)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(4, 6), (5, 7), (5, 6), (9,), (2, 3, 5)])
def test_max_unpool_undoes_max_pool(rng, sizes, dtype):
    x = rng.permutation(6 * np.prod(sizes)).reshape(2, 3, *sizes).astype(dtype) + 1
    windows = {"kernel_shape": [2] * len(sizes), "strides": [2] * len(sizes)}
    nodes = [
        node("MaxPool", ["x"], ["largest", "places"], **windows),
        node("Shape", ["x"], ["shape"]),
        node("MaxUnpool", ["largest", "places", "shape"], ["y"], **windows),
    ]
    halves = np.array(sizes) // 2
    cells = [
        x[cell_slices(cell, halves, [2] * len(sizes), 1)] for cell in np.ndindex(*[2] * len(sizes))
    ]
    expected = np.where(np.isin(x, np.max(cells, 0)), x, 0)
    check(make_model(nodes, {"x": x}), {"x": x}, expected)


X = ones(1, 2, 3)
PLACES = np.zeros((1, 2, 3), np.int64)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("ConvTranspose", [X, ones(3, 1, 1)], {}, 'input "X": expected 3 channels, found 2'),
        ("ConvTranspose", [X, ones(2, 1)], {}, 'input "W": expected rank 3, found 2'),
        ("ConvTranspose", [X, ones(2, 1, 1), ones(2)], {}, 'input "B": expected shape [1]'),
        ("ConvTranspose", [X, ones(2, 1, 1)], {"group": 0}, 'attribute "group"'),
        ("ConvTranspose", [X, ones(2, 1, 1)], {"strides": [1, 1]}, 'attribute "strides"'),
        ("ConvTranspose", [X, ones(2, 1, 1)], {"output_padding": [1]}, '"output_padding"'),
        ("ConvTranspose", [X, ones(2, 1, 1)], {"output_shape": [1, 1]}, '"output_shape"'),
        ("ConvTranspose", [X, ones(2, 1, 1)], {"pads": [2, 2]}, "found -1"),
        ("DeformConv", [X, ones(1, 2, 2), ones(1, 2, 3)], {}, '"offset": expected shape [1, 2, 2]'),
        ("DeformConv", [X, ones(1, 2, 1), ones(1, 1, 3), None, X], {}, 'input "mask"'),
        ("DeformConv", [X, ones(1, 2, 1), X], {"offset_group": 3}, '"offset_group"'),
        ("Col2Im", [X, ints(5), ints(2)], {}, "expected 4 blocks"),
        ("Col2Im", [X, ints(5), ints(3)], {}, "divides the 2 rows"),
        ("Col2Im", [X, ints(4), ints(-2)], {}, 'input "block_shape"'),
        ("Col2Im", [X, ints(-4), ints(2)], {}, 'input "image_shape"'),
        ("LpPool", [X], {"kernel_shape": [2], "p": 0}, 'attribute "p"'),
        ("MaxUnpool", [X, PLACES + 8], {"kernel_shape": [2]}, "from 0 to 7, found 8"),
        ("MaxUnpool", [X, PLACES - 1], {"kernel_shape": [2]}, "found -1"),
        ("MaxUnpool", [X, PLACES[:, :1]], {"kernel_shape": [2]}, 'input "I"'),
        ("MaxUnpool", [X, PLACES, ints(1, 1, 9)], {"kernel_shape": [2]}, '"output_shape"'),
    ],
)
def test_refusals(op, inputs, attributes, cause):
    check_refused(op, inputs, cause, **attributes)
