"""The Python module."""

import gc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_same, make_model, node, op_model, random_array, run
from onnx import TensorProto, helper

import tenon

X = np.arange(6, dtype=np.float32).reshape(2, 3)
MODEL = make_model(
    [node("Neg", ["x"], ["negative"], name="flip"), node("Add", ["x", "x"], ["double"])],
    {"x": X},
    ["negative", "double"],
    shapes={"x": ["batch", None]},
).SerializeToString()


@pytest.fixture
def session():
    return tenon.InferenceSession(MODEL)


def test_a_model_comes_from_a_path_or_from_bytes(tmp_path):
    path = tmp_path / "modèle.onnx"
    path.write_bytes(MODEL)
    for source in (path, str(path), MODEL, bytearray(MODEL), memoryview(MODEL)):
        assert_same(tenon.InferenceSession(source).run(None, {"x": X})[0], -X)


def test_external_data_is_found_beside_the_model(tmp_path):
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": X}, constants={"w": X})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert_same(tenon.InferenceSession(tmp_path / "m.onnx").run(None, {"x": X})[0], 2 * X)


def test_outputs_come_in_the_order_asked_for(session):
    double, negative = session.run(["double", "negative"], {"x": X})
    assert_same(double, 2 * X)
    assert_same(negative, -X)
    assert len(session.run([], {"x": X})) == 2


def test_descriptions(session):
    assert session.get_inputs() == [tenon.NodeArg("x", "tensor(float)", ["batch", None])]
    assert [output.name for output in session.get_outputs()] == ["negative", "double"]
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert tenon.Step("Neg", "cpu", ["flip"]) in session.steps()


@pytest.mark.parametrize("number", range(1, 27), ids=TensorProto.DataType.Name)
def test_every_element_type_goes_in_and_comes_out(rng, number):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    for shape in [(), (0, 2), (3, 3)]:
        x = np.asarray(rng.integers(1, 100, shape)).astype(np.int8).astype(dtype)
        if dtype.kind == "O":
            x = random_array(rng, shape, dtype)
        model, feeds = op_model("Identity", [x], opset=25)
        (y,) = run(model, feeds)
        assert_same(y, x, rtol=0, atol=0)


def test_packed_elements_are_in_onnx_order():
    x = np.array([-8, 7, 1], ml_dtypes.int4)
    assert_same(run(*op_model("Cast", [x], to=TensorProto.INT32))[0], np.int32([-8, 7, 1]))


def test_strings_keep_any_bytes():
    x = np.array(["", "a\0b", "日本語", b"\xff"], object)
    assert run(*op_model("Identity", [x]))[0].tolist() == ["", "a\0b", "日本語", "\udcff"]


def test_any_layout_of_an_array_is_read(session):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (X.T, X[::-1, ::2], X.astype(">f4"), np.broadcast_to(X[0], (4, 3)), unaligned):
        assert_same(session.run(["negative"], {"x": x})[0], -x.astype(np.float32))


def test_an_output_is_the_callers_own():
    model = make_model([node("Identity", ["x"], ["y"])], {"x": X}, ["y", "w"], {"w": X})
    session = tenon.InferenceSession(model.SerializeToString())
    x = X.copy()
    for output in session.run(None, {"x": x}):
        output += 1
    outputs = session.run(None, {"x": x})
    x.fill(7)
    del session
    gc.collect()
    for output in outputs:
        assert_same(output, X)


def test_sequences_and_optionals():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    values = [
        helper.make_value_info("many", helper.make_sequence_type_proto(tensor)),
        helper.make_value_info("maybe", helper.make_optional_type_proto(tensor)),
    ]
    model = helper.make_model(helper.make_graph([], "test", values, values))
    session = tenon.InferenceSession(model.SerializeToString())
    types = [argument.type for argument in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))"]
    assert session.run(None, {"many": [], "maybe": None}) == [[], None]
    (first, second), maybe = session.run(None, {"many": [X, X[0]], "maybe": X})
    for actual, expected in [(first, X), (second, X[0]), (maybe, X)]:
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("outputs", "feed", "cause"),
    [
        (None, {}, '"x"'),
        (None, {"y": X}, 'no input "y"; its inputs are "x"'),
        (None, {0: X}, "expected text without a NUL, found 0"),
        (None, {"x\0y": X}, "expected text without a NUL, found 'x"),
        (None, {"x": X.astype(int)}, r"expected float32\[batch, \?\], found int64\[2, 3\]"),
        (None, {"x": X[0]}, r"found float32\[3\]"),
        (None, {"x": [[1], [1, 2]]}, 'input "x": expected an array'),
        (None, {"x": X.astype("M8[s]")}, "found datetime64"),
        (None, {"x": {}}, "found dict"),
        (["z"], {"x": X}, 'no output "z"'),
        ([0], {"x": X}, "expected text without a NUL, found 0"),
        ("double", {"x": X}, "expected a list of names"),
    ],
)
def test_a_bad_run_says_why_and_leaves_the_session_usable(session, outputs, feed, cause):
    with pytest.raises(tenon.InvalidArgument, match=cause):
        session.run(outputs, feed)
    assert_same(session.run(None, {"x": X})[0], -X)


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        (["absent.onnx"], tenon.NoSuchFile, "absent.onnx"),
        (["a\0b"], tenon.InvalidArgument, "NUL"),
        ([b""], tenon.InvalidProtobuf, "empty"),
        ([MODEL[:40]], tenon.InvalidProtobuf, "cut short"),
        ([MODEL.replace(b"Add", b"Abs")], tenon.InvalidGraph, "Abs"),
        ([MODEL.replace(b"Add", b"Zzz")], tenon.Error, "Zzz"),
        ([MODEL, None, ["absent"]], tenon.EPFail, "libtenon_absent.so"),
        ([MODEL, None, "cpu"], tenon.InvalidArgument, "a list of names"),
        ([MODEL, None, [("cpu", {"colour": 1})]], tenon.InvalidArgument, "colour"),
        ([MODEL, None, ["cpu"], []], tenon.InvalidArgument, "provider_options"),
        ([MODEL, tenon.SessionOptions(intra_op_num_threads=9999)], tenon.InvalidArgument, "9999"),
    ],
)
def test_a_bad_session_raises_the_class_for_its_cause(arguments, kind, cause):
    with pytest.raises(kind, match=cause):
        tenon.InferenceSession(*arguments)


def test_options_are_read_by_their_meaning(session):
    options = tenon.SessionOptions(intra_op_num_threads=np.int64(1), enable_mem_pattern=np.False_)
    twice = tenon.InferenceSession(MODEL, options, iter(["cpu", "CPUExecutionProvider"]))
    assert twice.get_providers() == ["CPUExecutionProvider"]
    for name, expected in {
        "enable_profiling": "a bool",
        "inter_op_num_threads": "an integer",
    }.items():
        with pytest.raises(tenon.InvalidArgument, match=f"{name}: expected {expected}, found '0'"):
            tenon.InferenceSession(MODEL, tenon.SessionOptions(**{name: "0"}))
    with pytest.raises(tenon.InvalidArgument, match="expected RunOptions, found SessionOptions"):
        session.run(None, {"x": X}, options)


def test_threads_share_a_session(session, rng):
    inputs = [random_array(rng, (size % 7 + 1, 2000)) for size in range(60)]
    with ThreadPoolExecutor(4) as pool:
        outputs = pool.map(lambda x: session.run(["double"], {"x": x})[0], inputs)
        for x, y in zip(inputs, outputs, strict=True):
            np.testing.assert_array_equal(y, 2 * x)
