"""Tensors, strings, sequences, maps, optionals and opaque values."""

import ctypes as c

import numpy as np
import pytest
from binding import K
from helpers import FLOAT, INT64, STRING, differs, fails, floats, model


def test_a_tensor_lies_in_the_callers_memory(ort):
    array = np.arange(6).reshape(2, 3)
    value = ort.tensor(array)
    assert (ort.IsTensor(value), ort.IsSparseTensor(value), ort.HasValue(value)) == (1, 0, 1)
    assert ort.GetValueType(value) == K.TYPE_TENSOR
    assert ort.GetTensorMutableData(value) == ort.GetTensorData(value) == array.ctypes.data
    assert ort.declared(ort.GetTypeInfo(value)) == (INT64, [2, 3])
    assert ort.MemoryInfoGetName(ort.GetTensorMemoryInfo(value)) == "Cpu"
    assert ort.TensorAt(value, [1, 1], 2) == array.ctypes.data + 4 * 8
    for place in ([2, 0], [0, -1], [0]):
        with fails(K.INVALID_ARGUMENT, "[2, 3]"):
            ort.TensorAt(value, place, len(place))


@pytest.mark.parametrize("shape", [[4], [-1]])
def test_a_tensor_must_fit_its_memory(ort, shape):
    with fails(K.INVALID_ARGUMENT):
        ort.CreateTensorWithDataAsOrtValue(ort.cpu(), floats(1, 2, 3), 12, shape, 1, FLOAT)


def test_a_type_and_shape_can_be_made(ort):
    info = ort.CreateTensorTypeAndShapeInfo()
    ort.SetTensorElementType(info, INT64)
    ort.SetDimensions(info, [2, 3], 2)
    assert (ort.described(info), ort.GetTensorShapeElementCount(info)) == ((INT64, [2, 3]), 6)
    ort.SetDimensions(info, [-1, 3], 2)
    ort.SetSymbolicDimensions(info, ["n", ""], 2)
    names = (c.c_char_p * 2)()
    ort.GetSymbolicDimensions(info, names, 2)
    assert [*names] == [b"n", b""]


def test_strings_are_set_and_read_together_or_one_by_one(ort):
    value = ort.tensor(np.array(["größe", "", "c"]))
    ort.FillStringTensorElement(value, "b", 1)
    c.memmove(ort.GetResizedStringTensorElementBuffer(value, 2, 3), b"x\0y", 3)
    assert ort.strings(value, 3) == ["größe", "b", "x\0y"]
    buffer = c.create_string_buffer(ort.GetStringTensorElementLength(value, 0))
    ort.GetStringTensorElement(value, len(buffer), 0, buffer)
    assert buffer.raw.decode() == "größe"
    with fails(K.FAIL, "expected 7 bytes"):
        ort.GetStringTensorElement(value, 6, 0, buffer)
    with fails(K.FAIL, "expected 11 bytes"):
        ort.GetStringTensorContent(value, buffer, 7, [0, 0, 0], 3)
    with fails(K.INVALID_ARGUMENT, "less than 3"):
        ort.GetStringTensorElementLength(value, 3)
    with fails(K.INVALID_ARGUMENT, "less than 3"):
        ort.FillStringTensorElement(value, "d", 3)
    with fails(K.INVALID_ARGUMENT, "3 strings"):
        ort.FillStringTensor(value, ["a"], 1)


def test_a_sequence_goes_through_a_model(ort):
    proto = model("""g (seq(float[n]) x) => (seq(float[n]) y) <float[1] last = {9}> {
        y = SequenceInsert(x, last) }""")
    given = ort.CreateValue([ort.tensor(floats(1)), ort.tensor(floats(2, 3))], 2, K.TYPE_SEQUENCE)
    (result,) = ort.run_values(ort.session(proto), {"x": given})
    assert (ort.GetValueType(result), ort.IsTensor(result)) == (K.TYPE_SEQUENCE, 0)
    members = [ort.GetValue(result, i, ort.allocator()) for i in range(ort.GetValueCount(result))]
    assert [ort.array(member).tolist() for member in members] == [[1], [2, 3], [9]]
    with fails(K.FAIL, "found a tensor"):
        ort.GetValueCount(members[0])


def test_a_map_goes_through_a_model(ort):
    proto = model("""g (map(string, float) x) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x) }""")
    given = ort.CreateValue(
        [ort.tensor(np.array(["a", "c"])), ort.tensor(floats(1, 3))], 2, K.TYPE_MAP
    )
    assert ort.array(ort.GetValue(given, 0, ort.allocator())).tolist() == ["a", "c"]
    assert ort.GetMapKeyType(ort.CastTypeInfoToMapTypeInfo(ort.GetTypeInfo(given))) == STRING
    assert ort.run(ort.session(proto), x=given) == [[1, 0, 3]]


def test_an_optional_may_be_left_out_and_may_come_back_empty(ort):
    session = ort.session(
        model("g (optional(float[1]) x) => (optional(float[1]) y) { y = Identity(x) }")
    )
    assert ort.run(session, x=floats(4)) == [4]
    assert ort.HasValue(*ort.run_values(session, {})) == 0


@differs(
    "A value of the wrong kind, or an item out of range, is always ORT_INVALID_ARGUMENT.", run=False
)
def test_a_value_of_the_wrong_kind_is_an_error(ort):
    numbers = ort.tensor(floats(1))
    sequence = ort.CreateValue([numbers], 1, K.TYPE_SEQUENCE)
    for call in (
        lambda: ort.GetTensorMutableData(sequence),
        lambda: ort.GetTensorMutableData(ort.tensor(np.array(["a"]))),
        lambda: ort.GetStringTensorDataLength(numbers),
        lambda: ort.GetValue(sequence, 1, ort.allocator()),
        lambda: ort.CreateValue([numbers, ort.tensor(np.int64([1]))], 2, K.TYPE_SEQUENCE),
    ):
        with fails(K.INVALID_ARGUMENT):
            call()


@differs("An opaque value is bytes under any domain and type name; none need be compiled in.")
def test_an_opaque_value_keeps_its_bytes(ort):
    value, buffer = ort.CreateOpaqueValue("d", "t", b"a\0b", 3), c.create_string_buffer(3)
    ort.GetOpaqueValue("d", "t", value, buffer, 3)
    assert buffer.raw == b"a\0b"
    assert (
        ort.GetValueType(value)
        == ort.GetOnnxTypeFromTypeInfo(ort.GetTypeInfo(value))
        == K.TYPE_OPAQUE
    )
    assert (ort.HasValue(value), ort.IsTensor(value)) == (1, 0)
    for domain, kind, size in (("e", "t", 3), ("d", "u", 3), ("d", "t", 2)):
        with fails(K.INVALID_ARGUMENT, "opaque(d, t) of 3"):
            ort.GetOpaqueValue(domain, kind, value, buffer, size)
    with fails(K.INVALID_ARGUMENT, "opaque"):
        ort.run(ort.session(), x=value)
