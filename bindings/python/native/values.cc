// Tensors in any memory, sequences, maps and sparse tensors, and DLPack's capsules.
#include <nanobind/ndarray.h>

#include <bit>

#include "native.h"

namespace tenon::python {
namespace {

using detail::Get;

Held Own(Value value) { return {{}, std::move(value)}; }

nb::list ToList(std::span<const int64_t> numbers) {
  return python::ToList(numbers, [](int64_t number) { return number; });
}

// ---- Reading ------------------------------------------------------------------------------------

nb::list Strings(const Value& tensor, size_t count) {
  nb::list strings;
  for (size_t i = 0; i < count; ++i) strings.append(ExactText(tensor.StringAt(i)));
  return strings;
}

// The keys or the values of a map.
nb::object Column(Value tensor) {
  if (tensor.element_type() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    return Strings(tensor, tensor.element_count());
  }
  return ToPython(std::move(tensor)).attr("tolist")();
}

nb::object ContainerToPython(const Value& value) {
  const ONNXType kind = value.kind();
  if (kind == ONNX_TYPE_OPTIONAL) return nb::none();
  if (kind == ONNX_TYPE_MAP) {
    const nb::list keys(Column(value.item(0)));
    const nb::list values(Column(value.item(1)));
    nb::dict dict;
    for (size_t i = 0; i < keys.size(); ++i) dict[nb::object(keys[i])] = nb::object(values[i]);
    return dict;
  }
  nb::list items;
  for (size_t i = 0; i < value.item_count(); ++i) items.append(ToPython(value.item(i)));
  return items;
}

bool IsForeign(const Held& held) {
  return held.owner.is_valid() && !Memory::Of(held.value).is_host();
}

// ---- Making -------------------------------------------------------------------------------------

Held MakeStrings(const Shape& shape, const nb::list& elements) {
  Value tensor = Value::Allocate(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, shape);
  size_t index = 0;
  for (const nb::handle element : elements) {
    const auto text = nb::cast<nb::bytes>(element);
    tensor.SetString(index++, {text.c_str(), text.size()});
  }
  return Own(std::move(tensor));
}

Held MakeContainer(int kind, const nb::list& items) {
  std::vector<const OrtValue*> handles;
  for (const nb::handle item : items) handles.push_back(nb::cast<const Held&>(item).value.get());
  return Own(Value(Get<OrtValue*>(OrtTable().CreateValue, handles.data(), handles.size(),
                                  static_cast<ONNXType>(kind))));
}

Held Allocate(int32_t type, const Shape& shape, const Memory& memory) {
  return Own(Allocator(memory).Allocate(TenonElementTypeFromOnnx(type), shape));
}

// Only the caller knows how much memory there is.
Held TensorAt(uintptr_t address, int32_t type, const Shape& shape, const Memory& memory,
              bool is_writable, nb::object owner) {
  void* const data = std::bit_cast<void*>(address);
  return {std::move(owner), memory.Borrow(TenonElementTypeFromOnnx(type), shape, data, SIZE_MAX),
          is_writable};
}

void CopyInto(Held& destination, const Held& source) {
  if (!destination.is_writable) throw Error(ORT_INVALID_ARGUMENT, "the destination is read-only");
  const OrtValue* const from = source.value.get();
  OrtValue* const to = destination.value.get();
  ThrowOnError(OrtTable().CopyTensors(Environment().get(), &from, &to, nullptr, 1));
}

// ---- Sparse tensors -----------------------------------------------------------------------------

// It copies its parts. `indices` has the inner and the outer ones for CSR, and one tensor
// otherwise.
Held MakeSparse(int format, const Shape& dense_shape, const Held& given, const nb::list& indices) {
  const Value& values = given.value;
  Value sparse(Get<OrtValue*>(OrtTable().CreateSparseTensorAsOrtValue, DefaultAllocator(),
                              dense_shape.data(), dense_shape.size(), values.element_type()));
  const bool has_strings = values.element_type() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  std::vector<CText> texts;
  std::vector<const char*> strings;
  for (size_t i = 0; has_strings && i < values.element_count(); ++i) {
    strings.push_back(texts.emplace_back(ExactText(values.StringAt(i))).get());
  }
  const auto fill = [&](auto function, auto... more) {
    ThrowOnError(function(sparse.get(), Memory().get(), values.shape().data(),
                          values.shape().size(), has_strings ? strings.data() : values.data(),
                          more...));
  };
  const Value& first = nb::cast<const Held&>(indices[0]).value;
  if (format == ORT_SPARSE_COO) {
    fill(OrtTable().FillSparseTensorCoo, first.elements<int64_t>().data(), first.element_count());
  } else if (format == ORT_SPARSE_CSRC) {
    const auto outer = nb::cast<const Held&>(indices[1]).value.elements<int64_t>();
    fill(OrtTable().FillSparseTensorCsr, first.elements<int64_t>().data(), first.element_count(),
         outer.data(), outer.size());
  } else {
    fill(OrtTable().FillSparseTensorBlockSparse, first.shape().data(), first.shape().size(),
         first.elements<int32_t>().data());
  }
  return Own(std::move(sparse));
}

// Takes `info`.
std::pair<int32_t, Shape> TypeAndShape(OrtTensorTypeAndShapeInfo* info) {
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owned(
      info, OrtTable().ReleaseTensorTypeAndShapeInfo);
  Shape shape(Get<size_t>(OrtTable().GetDimensionsCount, info));
  ThrowOnError(OrtTable().GetDimensions(info, shape.data(), shape.size()));
  return {
      TenonElementTypeToOnnx(Get<ONNXTensorElementDataType>(OrtTable().GetTensorElementType, info)),
      std::move(shape)};
}

std::pair<int32_t, Shape> Describe(const Held& held) {
  return TypeAndShape(
      Get<OrtTensorTypeAndShapeInfo*>(OrtTable().GetTensorTypeAndShape, held.value.get()));
}

// These two give read-only tensors in the sparse one's memory, but for strings, which are copied.
Held SparseValues(nb::pointer_and_handle<Held> self) {
  const Value& sparse = self.p->value;
  const auto [type, shape] = TypeAndShape(
      Get<OrtTensorTypeAndShapeInfo*>(OrtTable().GetSparseTensorValuesTypeAndShape, sparse.get()));
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    const auto* const data = Get<const void*>(OrtTable().GetSparseTensorValues, sparse.get());
    return TensorAt(std::bit_cast<uintptr_t>(data), type, shape, {}, false, nb::borrow(self.h));
  }
  Value copy = Value::Allocate(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, shape);
  for (size_t i = 0; i < copy.element_count(); ++i) copy.SetString(i, sparse.StringAt(i));
  return Own(std::move(copy));
}

Held SparseIndices(nb::pointer_and_handle<Held> self, int number) {
  const OrtValue* const sparse = self.p->value.get();
  const auto which = static_cast<OrtSparseIndicesFormat>(number);
  const auto [type, shape] = TypeAndShape(
      Get<OrtTensorTypeAndShapeInfo*>(OrtTable().GetSparseTensorIndicesTypeShape, sparse, which));
  size_t count = 0;
  const auto* const data =
      Get<const void*>(OrtTable().GetSparseTensorIndices, sparse, which, &count);
  return TensorAt(std::bit_cast<uintptr_t>(data), type, shape, {}, false, nb::borrow(self.h));
}

// ---- DLPack -------------------------------------------------------------------------------------

// An object with __dlpack__. `type` is (code, bits), and `device` is (type, index).
nb::object ExportDlpack(nb::pointer_and_handle<Held> self, std::pair<uint8_t, uint8_t> type,
                        std::pair<int, int> device) {
  Value& tensor = self.p->value;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto make = [&]<class Array>(std::type_identity<Array>) {
    return Array(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                 {type.first, type.second, 1}, device.first, device.second)
        .cast(nb::rv_policy::reference);
  };
  if (self.p->is_writable) return make(std::type_identity<nb::ndarray<nb::array_api>>());
  return make(std::type_identity<nb::ndarray<nb::array_api, nb::ro>>());
}

nb::tuple ImportDlpack(nb::handle capsule) {
  using Array = nb::ndarray<nb::ro>;
  auto array = std::make_unique<Array>();
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, /*convert=*/false);
  if (is_writable) {
    *array = Array(writable);
  } else if (!nb::try_cast(capsule, *array, /*convert=*/false)) {
    throw Error(ORT_INVALID_ARGUMENT, "expected a DLPack capsule that has not been used");
  }
  const Array& tensor = *array;
  const nb::capsule owner(array.get(),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  static_cast<void>(array.release());  // NOLINT(bugprone-unused-return-value): `owner` has it.
  const auto [code, bits, lanes] = tensor.dtype();
  return nb::make_tuple(
      owner, std::bit_cast<uintptr_t>(tensor.data()), nb::make_tuple(code, bits, lanes),
      ToList({tensor.shape_ptr(), tensor.ndim()}), ToList({tensor.stride_ptr(), tensor.ndim()}),
      nb::make_tuple(tensor.device_type(), tensor.device_id()), is_writable);
}

}  // namespace

nb::object DescribeType(const TypeInfo& type) {
  const auto dim = [](const DimInfo& dim) -> nb::object {
    if (dim.size >= 0) return nb::int_(dim.size);
    return dim.name.empty() ? nb::none() : Text(dim.name);
  };
  return nb::make_tuple(static_cast<int>(type.kind), TenonElementTypeToOnnx(type.element_type),
                        type.shape ? ToList(*type.shape, dim) : nb::list(),
                        type.item.empty() ? nb::none() : DescribeType(type.item.front()));
}

nb::object ToPython(Value value) {
  const ONNXType kind = value.kind();
  if (kind == ONNX_TYPE_TENSOR) {
    if (nb::object array = TakeIfPlain(value); array.is_valid()) return array;
  } else if (kind != ONNX_TYPE_SPARSETENSOR) {
    return ContainerToPython(value);
  }
  return Invoke(nb::module_::import_("tenon._feeds").attr("from_value"),
                {nb::cast(Own(std::move(value)))});
}

void DefineValues(nb::module_& module) {
  nb::class_<Memory>(module, "Memory")
      .def("__init__", [](Memory* self, nb::handle name,
                          int index) { new (self) Memory(CText(name).get(), index); })
      .def("name", &Memory::name)
      .def("index", &Memory::index)
      .def("is_host", &Memory::is_host);
  nb::class_<Held>(module, "Value")
      .def_ro("is_writable", &Held::is_writable)
      .def("kind", [](const Held& held) { return static_cast<int>(held.value.kind()); })
      .def("is_foreign", IsForeign)
      .def("type",
           [](const Held& held) {
             return DescribeType(detail::ReadType(
                 detail::Make<OrtTypeInfo>(OrtTable().GetTypeInfo, held.value.get()).get()));
           })
      .def("type_and_shape", Describe)
      .def("memory", [](const Held& held) { return Memory::Of(held.value); })
      .def("address", [](const Held& held) { return std::bit_cast<uintptr_t>(held.value.data()); })
      .def("byte_size", [](const Held& held) { return held.value.byte_size(); })
      .def("strings",
           [](const Held& held) { return Strings(held.value, held.value.element_count()); })
      .def("container", [](const Held& held) { return ContainerToPython(held.value); })
      .def("copy_from", CopyInto)
      .def("sparse_format",
           [](const Held& held) {
             return static_cast<int>(
                 Get<OrtSparseFormat>(OrtTable().GetSparseTensorFormat, held.value.get()));
           })
      .def("sparse_values", SparseValues)
      .def("sparse_indices", SparseIndices)
      .def("export_dlpack", ExportDlpack);
  module.def("allocate", Allocate);
  module.def("tensor_at", TensorAt);
  module.def("make_strings", MakeStrings);
  module.def("make_container", MakeContainer);
  module.def("make_sparse", MakeSparse);
  module.def("import_dlpack", ImportDlpack);
}

}  // namespace tenon::python
