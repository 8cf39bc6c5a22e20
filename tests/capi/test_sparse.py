"""Sparse tensors, by themselves and at a model's ends."""

import ctypes as c

import numpy as np
import onnx
import pytest
from binding import K, OrtError
from helpers import FLOAT, STRING, array_at, differs, fails, floats, model

DENSE = floats([0, 1, 0], [2, 0, 3])
VALUES = floats(1, 2, 3)
# For each form: its function's name, its format, and each kind of indices that it has.
FORMS = {
    "flat": ("Coo", K.SPARSE_COO, {0: [1, 3, 5]}),
    "pairs": ("Coo", K.SPARSE_COO, {0: [[0, 1], [1, 0], [1, 2]]}),
    "rows": ("Csr", K.SPARSE_CSRC, {1: [1, 0, 2], 2: [0, 1, 3]}),
}


def make(ort, name, indices, copied, values=VALUES, shape=DENSE.shape):
    arguments = []
    for given in indices:
        array = np.array(given, np.int32 if name == "BlockSparse" else np.int64)
        arguments += (
            [array.shape, array.ndim, array] if name == "BlockSparse" else [array, array.size]
        )
    dims = (values.shape, values.ndim)
    if not copied:
        value = ort.CreateSparseTensorWithValuesAsOrtValue(
            ort.cpu(), values, shape, 2, *dims, FLOAT
        )
        getattr(ort, f"Use{name}Indices")(value, *arguments)
        return value
    is_text = values.dtype.kind == "U"
    value = ort.CreateSparseTensorAsOrtValue(
        ort.allocator(), shape, 2, STRING if is_text else FLOAT
    )
    assert ort.GetSparseTensorFormat(value) == K.SPARSE_UNDEFINED
    data = values.tolist() if is_text else values
    getattr(ort, f"FillSparseTensor{name}")(value, ort.cpu(), *dims, data, *arguments)
    return value


def values_of(ort, value):
    _, shape = ort.described(ort.GetSparseTensorValuesTypeAndShape(value))
    numbers = array_at(ort.GetSparseTensorValues(value), c.c_float, int(np.prod(shape)))
    return np.reshape(numbers, shape).tolist()


def indices_of(ort, value, which):
    kind, shape = ort.described(ort.GetSparseTensorIndicesTypeShape(value, which))
    count, address = ort.GetSparseTensorIndices(value, which)
    return np.reshape(array_at(address, {6: c.c_int32, 7: c.c_int64}[kind], count), shape).tolist()


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_the_parts_come_back(ort, form, copied):
    name, number, indices = FORMS[form]
    value = make(ort, name, indices.values(), copied)
    assert (ort.IsSparseTensor(value), ort.IsTensor(value), ort.HasValue(value)) == (1, 0, 1)
    assert ort.GetValueType(value) == ort.GetOnnxTypeFromTypeInfo(ort.GetTypeInfo(value)) == 5
    assert ort.described(ort.GetTensorTypeAndShape(value)) == (FLOAT, [2, 3])
    assert (ort.GetSparseTensorFormat(value), values_of(ort, value)) == (number, [1, 2, 3])
    assert (ort.GetSparseTensorValues(value) != VALUES.ctypes.data) == copied
    assert {which: indices_of(ort, value, which) for which in indices} == indices
    with fails(K.FAIL, "no indices"):
        ort.GetSparseTensorIndices(value, K.SPARSE_BLOCK_SPARSE_INDICES)


@pytest.mark.parametrize("copied", [False, True])
def test_blocks_keep_their_shape(ort, copied):
    blocks, places = np.arange(8, dtype=np.float32).reshape(2, 2, 2), [[0, 1], [0, 1]]
    value = make(ort, "BlockSparse", [places], copied, blocks, (4, 4))
    assert ort.GetSparseTensorFormat(value) == K.SPARSE_BLOCK_SPARSE
    assert (values_of(ort, value), indices_of(ort, value, 3)) == (blocks.tolist(), places)


def test_strings_are_read_as_a_tensors_are(ort):
    value = make(ort, "Coo", [[1, 3]], True, np.array(["a", "bc"]))
    assert ort.strings(value, 2) == ["a", "bc"]
    with fails(K.INVALID_ARGUMENT, "GetStringTensor"):
        ort.GetSparseTensorValues(value)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(
    ("name", "indices"),
    [("Coo", [[1, 3]]), ("Csr", [[1, 0, 2], [0, 3]]), ("BlockSparse", [[[0], [0]]])],
)
def test_the_indices_must_match_the_values(ort, name, indices, copied):
    with fails(K.INVALID_ARGUMENT if name == "Coo" else K.FAIL, "expected"):
        make(ort, name, indices, copied)


def test_indices_are_given_once_and_to_a_sparse_tensor(ort):
    with fails(K.FAIL, "already"):
        ort.UseCooIndices(make(ort, "Coo", [[1, 3, 5]], False), [0, 1, 2], 3)
    with pytest.raises(OrtError):
        ort.GetSparseTensorFormat(ort.tensor(DENSE))


def product(ort):
    text = """g (sparse_tensor(float[2, 3]) x, float[3, 2] b) => (float[2, 2] y) {
        y = com.microsoft.SparseToDenseMatMul<alpha = 2.0>(x, b) }"""
    return ort.session(model(text))


B = floats([1, 2], [3, 4], [5, 6])


@pytest.mark.parametrize("form", ["pairs", "rows"])
def test_a_model_takes_a_sparse_input(ort, form):
    session, (name, _, indices) = product(ort), FORMS[form]
    info = ort.SessionGetInputTypeInfo(session, 0)
    assert (ort.GetOnnxTypeFromTypeInfo(info), ort.declared(info)) == (5, (FLOAT, [2, 3]))
    assert (
        ort.run(session, x=make(ort, name, indices.values(), True), b=B) == (2 * DENSE @ B).tolist()
    )
    with fails(K.INVALID_ARGUMENT, "sparse"):
        ort.run(ort.session(), x=make(ort, name, indices.values(), True))


@differs("A sparse input is made dense for the run, and its indices are checked.", run=False)
def test_a_sparse_inputs_indices_are_checked(ort):
    session = product(ort)
    assert ort.run(session, x=make(ort, "Coo", [[1, 3, 5]], False), b=B) == (2 * DENSE @ B).tolist()
    for name, indices, words in (
        ("Coo", [[1, 3, 6]], "outside"),
        ("Coo", [[1, 3, 3]], "twice"),
        ("Coo", [[[0, 1], [1, 0], [0, 3]]], "outside"),
        ("Csr", [[1, 0, -1], [0, 1, 3]], "outside"),
        ("Csr", [[1, 0, 2], [0, 4, 3]], "rise"),
    ):
        with fails(K.INVALID_ARGUMENT, words):
            ort.run(session, x=make(ort, name, indices, False), b=B)


def test_a_sparse_initialiser_comes_out_sparse(ort):
    proto = model("g () => (sparse_tensor(float[2, 3]) y) {}")
    parts = (
        onnx.numpy_helper.from_array(VALUES, "y"),
        onnx.numpy_helper.from_array(np.int64([1, 3, 5])),
    )
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    (value,) = ort.run_values(ort.session(proto), {})
    assert (values_of(ort, value), indices_of(ort, value, 0)) == ([1, 2, 3], [1, 3, 5])
