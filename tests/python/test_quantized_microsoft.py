"""The quantised operators of com.microsoft, against onnxruntime and NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest
from harness import Constant, check, check_fails, node, random_array, run
from onnx import helper
from peer import check_against_peer, microsoft_model, peer_outputs

pytestmark = pytest.mark.also_on_gpu

F32 = np.float32


def check_op(op, inputs, *, rtol=1e-5, atol=1e-4, **attributes):
    """Against the peer. The output's shape is checked too, as far as it is known at load."""
    model, feeds = microsoft_model(op, inputs, **attributes)
    [y] = peer_outputs(model, feeds)
    model.graph.node.append(node("Shape", ["y0"], ["shape"]))
    model.graph.output.add(name="shape")
    check(model, feeds, [y, np.array(y.shape, np.int64)], rtol=rtol, atol=atol)
    return y


def constants(*arrays):
    return [None if x is None else Constant(x) for x in arrays]


def scales(rng, shape=(), dtype=F32):
    return np.asarray(rng.uniform(0.02, 0.05, shape)).astype(dtype)


def pack(codes, bits):
    """Along the last axis, from the lowest bit on."""
    planes = codes[..., None].astype(np.uint8) >> np.arange(bits, dtype=np.uint8) & 1
    return np.packbits(planes.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def low_bit_weights(rng, k, n, bits, block_size, zeros, groups=None, dtype=F32):
    """MatMulNBits's inputs from B to g_idx, its attributes, and the matrix that they stand for."""
    blocks = -(-k // block_size)
    codes = rng.integers(0, 2**bits, (n, blocks, block_size))
    scale = scales(rng, (n, blocks), dtype) * dtype(2.0 ** (4 - bits))
    zero, given = np.full((n, blocks), 2 ** (bits - 1)), None
    if zeros == "packed":
        zero = rng.integers(0, 2**bits, (n, blocks))
        given = pack(zero, bits)
    elif zeros == "floats":
        zero = given = rng.uniform(0, 2**bits, (n, blocks)).astype(dtype)
    block = np.arange(k) // block_size if groups is None else groups
    matrix = (codes.reshape(n, -1)[:, :k] - np.float64(zero[:, block])) * scale[:, block]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block_size}
    return [pack(codes, bits), scale, given, groups], attributes, matrix.T


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_low_bit_products_against_numpy(rng, isa, bits):
    for rows, k, n, block_size, zeros in [
        ([], 16, 1, 16, None),
        ([1], 1100, 130, 32, "packed"),
        ([3], 45, 17, 16, "floats"),
        ([2, 4], 5, 9, 128, "packed"),
        ([9], 531, 70, 64, None),
        ([40], 1030, 19, 1024, "floats"),
        ([0], 16, 3, 16, None),
    ]:
        weights, attributes, matrix = low_bit_weights(rng, k, n, bits, block_size, zeros)
        a, bias = random_array(rng, [*rows, k]), random_array(rng, [n])
        model = microsoft_model("MatMulNBits", [a, *constants(*weights), bias], **attributes)
        check(*model, (a @ matrix + bias).astype(F32), atol=1e-4)


def test_threads_change_no_bit_of_a_low_bit_product(rng):
    weights, attributes, _ = low_bit_weights(rng, 4096, 8, 4, 32, None)
    inputs = [random_array(rng, [12, 4096]), *constants(*weights)]
    model = microsoft_model("MatMulNBits", inputs, **attributes)
    np.testing.assert_array_equal(run(*model, threads=1), run(*model, threads=2))


def test_low_bit_products_against_the_peer(rng):
    in_order = np.arange(48, dtype=np.int32) // 16
    for bits, zeros, groups, dtype in [
        (2, None, None, F32),
        (2, "packed", None, F32),
        (4, "packed", None, np.float16),
        (4, "floats", None, F32),
        (4, None, in_order, F32),
        (4, "floats", rng.permutation(in_order), F32),
        (8, "packed", None, F32),
    ]:
        weights, attributes, _ = low_bit_weights(rng, 48, 5, bits, 16, zeros, groups, dtype)
        a, error = random_array(rng, [2, 3, 48], dtype), 1e-5 if dtype == F32 else 5e-3
        for given in (weights, constants(*weights)):
            check_op("MatMulNBits", [a, *given], atol=error, accuracy_level=1, **attributes)


@pytest.mark.cpu_only("a GPU does not round")
@pytest.mark.parametrize(("block_size", "zeros"), [(32, None), (64, "packed"), (32, "floats")])
def test_accuracy_level_4_rounds_each_32_activations_to_bytes(rng, block_size, zeros):
    weights, attributes, matrix = low_bit_weights(rng, 160, 37, 4, block_size, zeros)
    for rows in (1, 6, 70):
        a = random_array(rng, [rows, 160])
        groups = a.reshape(rows, -1, 32)
        scales = np.abs(groups).max(-1, keepdims=True) / F32(127)
        rounded = (np.rint(groups * (1 / scales)) * scales).reshape(a.shape)
        model = microsoft_model(
            "MatMulNBits", [a, *constants(*weights)], accuracy_level=4, **attributes
        )
        np.testing.assert_allclose(run(*model)[0], rounded @ matrix, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(run(*model, optimize=False)[0], a @ matrix, rtol=1e-5, atol=1e-4)


def test_g_idx_also_chooses_packed_zero_points(rng):
    """The peer gets these wrong: a g_idx that changes nothing changes its answer."""
    in_order = np.arange(48, dtype=np.int32) // 16
    for groups in (in_order, rng.permutation(in_order)):
        weights, attributes, matrix = low_bit_weights(rng, 48, 5, 4, 16, "packed", groups)
        a = random_array(rng, [2, 48])
        model = microsoft_model("MatMulNBits", [a, *constants(*weights)], **attributes)
        check(*model, (a @ matrix).astype(F32), atol=1e-5)


def test_empty_low_bit_weights_stand_for_zeros(rng):
    weights = constants(np.zeros((0, 2, 8), np.uint8), np.zeros(0, F32), None, None)
    inputs = [random_array(rng, [2, 32]), *weights, random_array(rng, [3])]
    check_op("MatMulNBits", inputs, K=32, N=3, block_size=16)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4(rng, quant_type):
    for k, n in [(64, 70), (21, 5)]:
        codes = random_array(rng, [(k * n + 1) // 2], np.uint8)
        weights = constants(codes, scales(rng, [-(-k * n // 16)]))
        attributes = {"K": k, "N": n, "block_size": 16, "quant_type": quant_type}
        matrix = check_op("MatMulBnb4", [np.eye(k, dtype=F32), *weights], atol=0, **attributes)
        # The peer's kernel transposes whatever transB says, against its own documentation.
        a = random_array(rng, [2, 3, n])
        check(*microsoft_model("MatMulBnb4", [a, *weights], transB=0, **attributes), a @ matrix.T)


@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_block_gathers(rng, dtype):
    def gather(data, scale, zero, **attributes):
        inputs = [Constant(data), np.array([[1, -2], [99, 0]]), *constants(scale, zero)]
        check_op("GatherBlockQuantized", inputs, rtol=0, atol=0, **attributes)

    for bits in (2, 4, 8):
        data, scale = (
            pack(rng.integers(0, 2**bits, (5, 2, 304)), bits),
            scales(rng, (5, 2, 19), dtype),
        )
        for zero in (None, pack(rng.integers(0, 2**bits, scale.shape), bits)):
            gather(data, scale, zero, bits=bits, block_size=16, quantize_axis=-1)
    for small, gather_axis, axis in [(ml_dtypes.int4, 0, 2), (ml_dtypes.uint4, -1, 1)]:
        shape = [3, 19, 35]
        data = rng.integers(0, 16, shape).astype(small)
        shape[axis] = -(-shape[axis] // 16)
        for zero in (None, rng.integers(0, 16, shape).astype(small)):
            attributes = {"gather_axis": gather_axis, "quantize_axis": axis, "block_size": 16}
            gather(data, scales(rng, shape, dtype), zero, **attributes)
    data = random_array(rng, (4, 21), ml_dtypes.float8_e4m3fn)
    gather(data, scales(rng, (1, 1), dtype), None, block_size=0)
    gather(data, scales(rng, (1, 2), dtype), None, block_size=16)


def small_bytes(rng, shape, dtype):
    """Without VNNI, the peer's sums of larger ones saturate."""
    return random_array(rng, shape, dtype) // dtype(2)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_products_to_floats(rng, dtype):
    for b_shape, columns in [([9, 20], []), ([9, 20], [20]), ([2, 9, 20], [2, 1, 20])]:
        b, b_zero = Constant(small_bytes(rng, b_shape, dtype)), small_bytes(rng, columns, dtype)
        a, b_scale, bias = random_array(rng, [2, 3, 9]), scales(rng, columns), scales(rng, [20])
        check_op("DynamicQuantizeMatMul", [a, b, b_scale, b_zero, bias])
        check_op("DynamicQuantizeMatMul", [a, b, b_scale])
        a = random_array(rng, a.shape, np.uint8)
        check_op("MatMulIntegerToFloat", [a, b, scales(rng), b_scale, np.uint8(7), b_zero, bias])
    check_op("MatMulIntegerToFloat", [a, b, scales(rng, [20]), scales(rng)])


def test_qgemm(rng):
    for i, c_shape in enumerate([None, [], [300], [1, 300], [4, 1], [4, 300]]):
        transposes = {"transA": i % 2, "transB": i // 2 % 2}
        a = random_array(rng, [6, 4] if transposes["transA"] else [4, 6], np.uint8)
        b = small_bytes(rng, [300, 6] if transposes["transB"] else [6, 300], np.int8)
        columns = [300] if i % 3 else []
        c = None if c_shape is None else np.asarray(rng.integers(-999, 999, c_shape), np.int32)
        inputs = [a, scales(rng), np.uint8(99), Constant(b), scales(rng, columns)]
        inputs += [small_bytes(rng, columns, np.int8), c]
        check_op("QGemm", inputs, alpha=0.7, **transposes)
        check_op("QGemm", [*inputs, F32(0.1), np.uint8(120)], alpha=0.7, **transposes)


def check_within_a_step(op, inputs, form=None, **attributes):
    """The peer rounds at other places, or looks up a table."""
    model, feeds = microsoft_model(op, inputs, **attributes)
    if form:
        model.graph.node[0].attribute.append(helper.make_attribute("opset", form))
    [expected] = peer_outputs(model, feeds)
    assert len(np.unique(expected)) > 2
    model.graph.node.append(node("Shape", ["y0"], ["shape"]))
    model.graph.output.add(name="shape")
    for optimize in (False, True):
        y, shape = run(model, feeds, optimize=optimize)
        assert (y.dtype, y.shape, tuple(shape)) == (expected.dtype, expected.shape, expected.shape)
        errors = np.abs(y.astype(int) - expected)
        assert errors.max() <= 1
        assert errors.mean() < 0.05


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_operators_on_quantized_tensors(rng, dtype):
    middle = np.iinfo(dtype).min + 128

    def parameters():
        return constants(scales(rng), dtype(middle + rng.integers(-9, 9)))

    def tensor(*shape):
        return [random_array(rng, shape, dtype), *parameters()]

    for op in ("QLinearAdd", "QLinearMul"):
        check_within_a_step(op, [*tensor(4, 1, 9), *tensor(5, 1), *parameters()])
        check_within_a_step(op, [*tensor(70), *tensor(70), scales(rng)])
    check_within_a_step("QLinearLeakyRelu", [*tensor(3, 50), *parameters()], alpha=0.3)
    probabilities = constants(F32(1 / 256), dtype(middle - 128))
    check_within_a_step("QLinearSigmoid", [*tensor(3, 50), *probabilities])
    for attributes in ({"form": 13}, {"form": 13, "axis": 1}, {"form": 11, "axis": 1}):
        check_within_a_step("QLinearSoftmax", [*tensor(9, 3, 4), *probabilities], **attributes)
    check_within_a_step("QLinearConcat", [*parameters(), *tensor(9, 3), *tensor(9, 5)], axis=-1)
    condition = random_array(rng, [6, 1], bool)
    check_within_a_step("QLinearWhere", [condition, *tensor(9), *tensor(6, 9), *parameters()])
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    for last in (0, 1):
        inputs = [*tensor(5, 6, 7, 8), *parameters()]
        check_within_a_step("QLinearGlobalAveragePool", inputs, channels_last=last)
        attributes = {"channels_last": last, "count_include_pad": last, **window}
        check_within_a_step("QLinearAveragePool", inputs, **attributes)


def test_quantize_and_dequantize(rng):
    x, scale = random_array(rng, [3, 5]), scales(rng, [3])
    for zero in (np.arange(3, dtype=np.int8), np.arange(3, dtype=np.uint16)):
        y = check_op("QuantizeLinear", [x, scale, zero], axis=0)
        check_op("DequantizeLinear", [y, scale, zero], axis=0)
    check_against_peer(*microsoft_model("QuantizeLinear", [x, F32(0.1)]))


def check_refused(op, inputs, cause, **attributes):
    for given in (inputs, [inputs[0], *constants(*inputs[1:])]):
        check_fails(*microsoft_model(op, given, **attributes), re.escape(cause))


def test_low_bit_weights_that_do_not_fit_are_refused(rng):
    weights, attributes, _ = low_bit_weights(rng, 40, 3, 4, 16, "packed")
    a = random_array(rng, [2, 40])
    for changes, cause in [
        ({"bits": 3}, '"bits": expected 2, 4 or 8, found 3'),
        ({"bits": 8}, 'input "B": expected 144 elements'),
        ({"block_size": 24}, '"block_size": expected a power of two'),
        ({"block_size": 2**62}, "expected the sizes of a matrix"),
        ({"N": -3}, "expected the sizes of a matrix"),
        ({"K": 41}, "expected equal inner dimensions"),
        ({"weight_prepacked": 1}, '"weight_prepacked": expected 0'),
    ]:
        check_refused("MatMulNBits", [a, *weights], cause, **attributes | changes)
    b, scale, zero, _ = weights
    for rest, cause in [
        ([scale[1:]], 'input "scales": expected 9 elements'),
        ([scale, zero[1:]], 'input "zero_points": expected 6 elements'),
        ([scale, None, np.zeros(39, np.int32)], 'input "g_idx": expected 40 elements'),
        ([scale, None, np.full(40, 3, np.int32)], "expected indices from 0 to 2, found 3"),
        ([scale, None, None, scale], 'input "bias": expected 3 elements'),
    ]:
        check_refused("MatMulNBits", [a, b, *rest], cause, **attributes)
    sizes = {"K": 40, "N": 3, "block_size": 16, "quant_type": 1}
    check_refused("MatMulBnb4", [a, b, scale], 'input "B": expected 60 elements', **sizes)
    check_refused("MatMulBnb4", [a, b.ravel()[:60], scale], '"absmax": expected 8', **sizes)


def test_other_inputs_that_do_not_fit_are_refused():
    x, one, zero, ids = np.ones((3, 16), np.uint8), F32(1), np.uint8(0), np.array([0])
    two = np.ones((3, 2), F32)
    gather = "GatherBlockQuantized"
    check_refused(gather, [x, ids, two], '"scales": expected shape [3, 1], found [3, 2]')
    check_refused(gather, [x, ids, two, x], '"zero_points": expected shape [3, 1]', block_size=16)
    check_refused(gather, [x, ids, two], "its last axis as quantize_axis", quantize_axis=0)
    check_refused(gather, [x, ids, two], '"bits": expected 2, 4 or 8', bits=0)
    check_refused("QLinearSigmoid", [x, np.ones(16, F32), None, one], "expected one scale")
    operands = [x, one, zero, x.T.copy(), one, zero]
    check_refused("QGemm", [*operands, None, one], "or neither")
    check_refused("QGemm", [*operands, np.ones(2, np.int32)], "broadcasts to [3, 3]")
    inputs = [x, x.T.copy(), one, one, None, None, two]
    check_refused("MatMulIntegerToFloat", inputs, '"bias": expected 3 elements')
