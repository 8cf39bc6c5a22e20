// NumPy arrays and tensors over each other's memory.
#include "native.h"

// After Python.h.
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <array>
#include <bit>

namespace tenon::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

// By ONNX's number, which up to here is ONNX Runtime's too.
constexpr std::array<int, 16> kNumpyTypes = {
    NPY_NOTYPE, NPY_FLOAT32, NPY_UINT8,     NPY_INT8,      NPY_UINT16,  NPY_INT16,
    NPY_INT32,  NPY_INT64,   NPY_NOTYPE,    NPY_BOOL,      NPY_FLOAT16, NPY_FLOAT64,
    NPY_UINT32, NPY_UINT64,  NPY_COMPLEX64, NPY_COMPLEX128};

PyArrayObject* AsArray(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

// Aligned, contiguous, and in the machine's byte order.
bool IsUsableInPlace(nb::handle object) {
  return PyArray_Check(object.ptr()) && PyArray_ISCARRAY_RO(AsArray(object));
}

Value Borrow(PyArrayObject* array, ONNXTensorElementDataType type, std::span<const int64_t> shape) {
  static const auto* const kHost =
      detail::Get<const OrtMemoryInfo*>(OrtTable().AllocatorGetInfo, DefaultAllocator());
  return Value(detail::Get<OrtValue*>(
      OrtTable().CreateTensorWithDataAsOrtValue, kHost, PyArray_DATA(array),
      static_cast<size_t>(PyArray_NBYTES(array)), shape.data(), shape.size(), type));
}

// Takes the reference to `type`. `strides` may be null.
nb::object MakeArray(PyArray_Descr* type, std::span<const int64_t> shape, const int64_t* strides,
                     void* data, bool is_writable, nb::object owner) {
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, type, static_cast<int>(shape.size()), shape.data(),
                           strides, data, is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

Held BorrowAs(nb::handle array, int32_t type, const Shape& shape) {
  if (!IsUsableInPlace(array)) throw nb::type_error("expected a contiguous, aligned array");
  return {nb::borrow(array), Borrow(AsArray(array), TenonElementTypeFromOnnx(type), shape),
          PyArray_ISWRITEABLE(AsArray(array)) != 0};
}

nb::object ArrayAt(uintptr_t address, nb::handle dtype, const Shape& shape, const Shape& strides,
                   bool is_writable, nb::object owner) {
  PyArray_Descr* type = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &type) == NPY_FAIL) throw nb::python_error();
  return MakeArray(type, shape, strides.empty() ? nullptr : strides.data(),
                   std::bit_cast<void*>(address), is_writable, std::move(owner));
}

}  // namespace

Value BorrowIfPlain(nb::handle object) {
  if (!IsUsableInPlace(object)) return Value();
  PyArrayObject* const array = AsArray(object);
  const auto* const found = std::ranges::find(kNumpyTypes, PyArray_TYPE(array));
  if (found == kNumpyTypes.end()) return Value();
  return Borrow(array, static_cast<ONNXTensorElementDataType>(found - kNumpyTypes.begin()),
                {PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))});
}

nb::object TakeIfPlain(Value& tensor) {
  const size_t type = tensor.element_type();
  if (type >= kNumpyTypes.size() || kNumpyTypes[type] == NPY_NOTYPE) return {};
  const std::span<const int64_t> shape = tensor.shape();
  void* const data = tensor.data();
  nb::object owner = nb::steal(PyCapsule_New(tensor.get(), nullptr, [](PyObject* capsule) {
    OrtTable().ReleaseValue(static_cast<OrtValue*>(PyCapsule_GetPointer(capsule, nullptr)));
  }));
  if (!owner.is_valid()) throw nb::python_error();
  tensor.release();
  return MakeArray(PyArray_DescrFromType(kNumpyTypes[type]), shape, nullptr, data,
                   /*is_writable=*/true, std::move(owner));
}

void DefineArrays(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error();
  module.def("borrow", BorrowAs);
  module.def("array_at", ArrayAt);
}

}  // namespace tenon::python
