"""What Python may give a session beyond plain arrays, and values that outlive their owners."""

import copy
import gc
import types
import weakref

import ml_dtypes
import numpy as np
import pytest
from harness import assert_same, make_session, op_model, parse
from onnx import TensorProto, helper

import tenon
from tenon import OrtValue, SparseTensor

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NEG = parse("(float[n, m] x) => (y) {y = Neg(x)}")
NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def echo(dtype):
    model, _ = op_model("Identity", [np.zeros(1, dtype)], static=False, opset=25)
    session = make_session(model)
    return lambda value: session.run(None, {"x0": value})[0]


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        (np.float32, [[0.1, 2], [True, np.float64(3)]]),
        (np.float16, 1.5),
        (np.float32, [2**70, 0.5]),
        (np.int64, [2**63 - 1, -(2**63)]),
        (np.int64, [2**53 + 1, 1.0]),
        (np.uint64, [2**64 - 1, 1]),
        (np.uint8, (255, 0)),
        (np.int32, range(3)),
        (np.int32, []),
        (np.int32, [np.arange(2), np.arange(2)]),
        (np.bool_, [True, 0]),
        (np.complex64, [1j, 2]),
        (ml_dtypes.bfloat16, [0.5, 3]),
        (ml_dtypes.int4, [-8, 7]),
    ],
)
def test_pythons_numbers_take_the_declared_type(dtype, given):
    expected = np.array(np.array(given, object).tolist(), dtype)
    assert_same(echo(dtype)(given), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "given", "cause"),
    [
        (np.int64, [1.5], "expected int64 elements, found 1.5"),
        (np.int64, [float("nan")], "expected int64 elements"),
        (np.int64, [2**63], "out of range"),
        (np.uint64, [-1], "out of range"),
        (np.uint8, [256], "out of range"),
        (ml_dtypes.int4, [8], "out of range"),
        (np.bool_, [2], "out of range"),
        (np.float32, ["1"], "expected float32 elements, found str"),
        (np.float32, [None], "found NoneType"),
        (np.int32, [None], "expected int32 elements"),
        (np.float32, [1j], "found complex"),
        (np.float32, np.float64(1), r"found float64\[\]"),
        (np.float32, X.astype(object), "expected an array of float32, found an array of objects"),
        (np.float32, print, "expected an array of float32, found builtin_function"),
        (object, [1], "expected str or bytes elements, found int"),
    ],
)
def test_what_would_change_is_refused(dtype, given, cause):
    with pytest.raises(tenon.InvalidArgument, match=f'input "x0": .*{cause}'):
        echo(dtype)(given)


def test_any_view_of_any_array_is_read(rng):
    for dtype in (np.float32, np.int16, np.complex64, np.bool_, np.longlong, ml_dtypes.bfloat16):
        run = echo(dtype)
        for _ in range(25):
            x = rng.integers(0, 9, rng.integers(0, 5, rng.integers(1, 4))).astype(dtype)
            if rng.random() < 0.3 and x.dtype.kind != "V":
                x = x.astype(x.dtype.newbyteorder())
            view = x.transpose(rng.permutation(x.ndim))[:: rng.choice([1, -1, 2])]
            view.flags.writeable = rng.random() < 0.5
            assert run(view).tolist() == view.tolist()


def test_a_feed_may_be_any_mapping_and_names_any_iterable():
    session = make_session(NEG)
    assert_same(session.run(iter(["y"]), types.MappingProxyType({"x": X}))[0], -X)
    assert_same(session.run(("y",), {"x": np.ma.array(X)})[0], -X)
    with pytest.raises(tenon.InvalidArgument, match="expected a dict by name, found list"):
        session.run(None, [X])


def test_a_name_that_is_not_utf8_finds_its_way_back():
    session = tenon.InferenceSession(
        parse("(float[1] xyz) => (y) {y = Neg(xyz)}").SerializeToString().replace(b"xyz", b"x\xffz")
    )
    assert session.run(None, {session.get_inputs()[0].name: [2]})[0] == -2


def test_outputs_are_not_copied_and_inputs_are_let_go():
    x = X.copy()
    held = weakref.ref(x)
    (y,) = make_session(NEG).run(None, {"x": x})
    del x
    assert held() is None
    assert not y.flags.owndata and y.flags.writeable


def test_a_value_keeps_its_array_and_an_array_its_value():
    value = OrtValue.ortvalue_from_numpy(np.full(1 << 20, 3, np.float32))
    made = OrtValue.ortvalue_from_shape_and_type([1 << 20], np.float32)
    tenon.copy_tensors([value], [made])
    views = [value.numpy(), made.numpy(), np.from_dlpack(made)]
    del value, made
    gc.collect()
    assert all((view == 3).all() for view in views)


def test_nothing_writes_to_a_read_only_array():
    value = OrtValue.ortvalue_from_numpy(np.frombuffer(X.tobytes(), np.float32).reshape(2, 3))
    for one in (value, OrtValue.from_dlpack(value.numpy())):
        assert not one.numpy().flags.writeable
        assert not np.from_dlpack(one).flags.writeable
        with pytest.raises(tenon.InvalidArgument, match="read-only"):
            one.update_inplace(X)
        with pytest.raises(tenon.InvalidArgument, match="read-only"):
            make_session(NEG).io_binding().bind_ortvalue_output("y", one)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda v: v.update_inplace(X.T), r"expected float32\[3, 2\], found float32\[2, 3\]"),
        (lambda v: v.as_sparse_tensor(), "expected a sparse tensor"),
        (lambda v: OrtValue(X), "ortvalue_from_numpy"),
        (lambda v: OrtValue.ortvalue_from_shape_and_type([-1], np.int8), "-1"),
        (lambda v: OrtValue.ortvalue_from_shape_and_type([1], 99), "found 99"),
        (lambda v: OrtValue.ortvalue_from_shape_and_type([1], "wood"), "found 'wood'"),
        (lambda v: OrtValue.ortvalue_from_numpy_with_onnx_type(X, 16), "as wide as bfloat16"),
        (lambda v: OrtValue.from_dlpack([1]), "expected a DLPack capsule"),
        (lambda v: OrtValue.from_dlpack(X.astype(">f4")), "cannot take this ndarray"),
        (
            lambda v: make_session(NEG).io_binding().bind_input("x", "cpu", 0, 1, [1, 1], 0),
            "expected 4 bytes, found 0",
        ),
        (
            lambda v: make_session(NEG).io_binding().bind_output("y", buffer_ptr=8),
            "needs an element_type",
        ),
        (lambda v: make_session(NEG).io_binding().bind_ortvalue_input("x", X), "found ndarray"),
        (
            lambda v: SparseTensor.sparse_coo_from_numpy([4], X[0], [1]),
            "expected 3 or 6 COO indices",
        ),
    ],
)
def test_misuse_is_named(act, cause):
    with pytest.raises(tenon.InvalidArgument, match=cause):
        act(OrtValue.ortvalue_from_numpy(X.copy()))


class Foreign:
    """Another library's tensor, from before DLPack had versions."""

    def __init__(self, source):
        self._source = source

    def __dlpack__(self, stream=None):
        return self._source.__dlpack__()


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdFD"])
def test_dlpack_agrees_with_numpy_both_ways(dtype):
    x = X.astype(dtype)
    for view in (x, x.T, x[:, ::-1], x[1, 1, ...], x[:0]):
        assert_same(OrtValue.from_dlpack(view).numpy(), view)
        assert_same(np.from_dlpack(OrtValue.ortvalue_from_numpy(view)), view)
    assert np.shares_memory(np.from_dlpack(OrtValue.from_dlpack(x)), x)
    assert not np.shares_memory(np.from_dlpack(OrtValue.from_dlpack(x), copy=True), x)
    assert_same(echo(dtype)(Foreign(x)), x)


@pytest.mark.parametrize("dtype", NARROW)
def test_dlpack_carries_narrow_floats(dtype):
    x = X.astype(dtype)
    assert_same(echo(dtype)(Foreign(OrtValue.ortvalue_from_numpy(x))), x)


def test_a_capsule_serves_once():
    capsule = X.__dlpack__()
    assert_same(OrtValue.from_dlpack(capsule).numpy(), X)
    with pytest.raises(tenon.InvalidArgument, match="has not been used"):
        OrtValue.from_dlpack(capsule)
    with pytest.raises(BufferError, match="cannot carry string"):
        OrtValue.ortvalue_from_numpy(np.array(["a"])).__dlpack__()


def test_a_sparse_tensor_goes_in_and_comes_out():
    values = [
        helper.make_sparse_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in "xy"
    ]
    model = helper.make_model(
        helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "g", values[:1], values[1:])
    )
    session = make_session(model)
    assert session.get_inputs() == [tenon.NodeArg("x", "sparse_tensor(float)", [2, 3])]
    stored = np.float32([5, 7])
    for x in (
        SparseTensor.sparse_coo_from_numpy([2, 3], stored, [[0, 1], [1, 2]]),
        SparseTensor.sparse_csr_from_numpy([2, 3], stored, np.int32([1, 2]), [0, 1, 2]),
    ):
        (y,) = session.run(None, {"x": x})
        assert_same(y.values(), 2 * stored)
        assert y.as_coo_view().indices().tolist() == [1, 5]
    blocks = SparseTensor.blocksparse_from_numpy([2, 3], stored.reshape(1, 1, 2), [[0, 1], [1, 2]])
    assert blocks.as_blocksparse_view().indices().tolist() == [[0, 1], [1, 2]]
    with pytest.raises(tenon.InvalidArgument, match="COO or CSR"):
        session.run(None, {"x": blocks})


def test_values_stay_on_a_device_between_runs(simulator):
    session = simulator.load(NEG)
    assert [memory.name for memory in session.get_input_memory_infos()] == ["simulated"]
    x = OrtValue.ortvalue_from_numpy(X, "simulated", 0)
    binding = session.io_binding()
    simulator.lines()
    for _ in range(3):
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("y", "simulated")
        session.run_with_iobinding(binding)
        (x,) = binding.get_outputs()
    calls = simulator.calls()
    assert (x.device_name(), calls["upload"], calls["download"]) == ("simulated", 0, 0)
    assert_same(binding.copy_outputs_to_cpu()[0], -X)
    x.update_inplace(X + 1)
    assert_same(session.run(None, {"x": copy.deepcopy(x)})[0], -X - 1)
    assert simulator.calls()["synchronize_all"] == 0
    address = x.data_ptr(), 1, [2, 3], tenon._native.Memory("simulated", 0), True, x
    assert_same(session.run(None, {"x": OrtValue(tenon._native.tensor_at(*address))})[0], -X - 1)
    assert simulator.calls()["synchronize_all"] == 1  # Its owner may still have been filling it.
    binding.bind_input("x", "simulated", 0, np.float32, [1, 3], x.data_ptr())
    session.run_with_iobinding(binding)
    assert_same(binding.get_outputs()[0].numpy(), -X[:1] - 1)
    with pytest.raises(BufferError, match="no name for the memory simulated"):
        x.__dlpack_device__()


def test_a_device_opens_without_a_session(simulator):
    value = OrtValue.ortvalue_from_numpy(X, "simulated", 2)
    assert_same(value.numpy(), X)
    with pytest.raises(tenon.EPFail, match="no installed provider has the memory simulated:9"):
        OrtValue.ortvalue_from_numpy(X, "simulated", 9)


def test_dlpack_names_a_gpus_memory():
    """Nothing reads the address, so no GPU is needed."""
    for name, device in [("cuda", 2), ("hip", 10)]:
        memory = tenon._native.Memory(name, 1)
        value = OrtValue(tenon._native.tensor_at(4096, TensorProto.FLOAT, [2, 3], memory, True, ()))
        again = OrtValue.from_dlpack(value)
        assert (again.__dlpack_device__(), again.data_ptr(), again.shape()) == (
            (device, 1),
            4096,
            [2, 3],
        )
