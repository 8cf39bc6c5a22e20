// A Python function as one of ONNX Runtime's custom operators.
#include <cstring>

#include "native.h"

namespace tenon::python {
namespace {

using detail::Get;

template <class T>
nb::list NumbersIn(const std::string& bytes) {
  std::vector<T> numbers(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
  return ToList(numbers, [](T number) { return number; });
}

nb::object ReadAttribute(const OrtOpAttr* attribute) {
  const OrtApi& ort = OrtTable();
  const auto type = Get<OrtOpAttrType>(ort.OpAttr_GetType, attribute);
  if (type == ORT_OP_ATTR_TENSOR) {
    return ToPython(Value(Get<OrtValue*>(ort.OpAttr_GetTensorAttributeAsOrtValue, attribute)));
  }
  size_t size = 0;
  ort.ReleaseStatus(ort.ReadOpAttr(attribute, type, nullptr, 0, &size));  // It only tells the size.
  std::string bytes(size, 0);
  ThrowOnError(ort.ReadOpAttr(attribute, type, bytes.data(), size, &size));
  switch (type) {
    case ORT_OP_ATTR_INT:
      return NumbersIn<int64_t>(bytes)[0];
    case ORT_OP_ATTR_INTS:
      return NumbersIn<int64_t>(bytes);
    case ORT_OP_ATTR_FLOAT:
      return NumbersIn<float>(bytes)[0];
    case ORT_OP_ATTR_FLOATS:
      return NumbersIn<float>(bytes);
    case ORT_OP_ATTR_STRING:
      return ExactText(bytes);
    case ORT_OP_ATTR_STRINGS: {
      nb::list texts;
      for (size_t at = 0; at < size; at += std::strlen(&bytes[at]) + 1)
        texts.append(ExactText(&bytes[at]));
      return texts;
    }
    default:
      throw Error(ORT_NOT_IMPLEMENTED, "expected attributes of numbers, strings or a tensor");
  }
}

// Stands where Tenon calls Python.
template <class Function>
OrtStatus* Guarded(Function function) {
  const Locked locked;
  try {
    function();
    return nullptr;
  } catch (nb::python_error& error) {
    return Call::StatusOf(std::move(error));
  } catch (const Error& error) {
    return OrtTable().CreateStatus(error.code(), error.what());
  }
}

void CopyTo(OrtValue* destination, const OrtValue* source) {
  ThrowOnError(OrtTable().CopyTensors(Environment().get(), &source, &destination, nullptr, 1));
}

// A copy, since the function may keep it or write to it.
nb::object InputToPython(const OrtValue* input) {
  if (input == nullptr) return nb::none();
  ONNXTensorElementDataType type{};
  const int64_t* dims = nullptr;
  size_t rank = 0;
  ThrowOnError(OrtTable().GetTensorElementTypeAndShapeDataReference(input, &type, &dims, &rank));
  Value copy = Value::Allocate(type, {dims, dims + rank});
  CopyTo(copy.get(), input);
  return ToPython(std::move(copy));
}

// The session keeps it alive. `definition` is a tenon._operators.Operator.
struct Operator : OrtCustomOp {
  explicit Operator(nb::object given);

  static const Operator& Of(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }

  nb::object definition;
  CText name;
  int since_version;
  std::vector<int32_t>
      output_types;  // Zero stands for the first input's. Empty: any number of those.
};

int32_t OutputType(const OrtKernelInfo* info, size_t index) {
  const auto type = detail::Make<OrtTypeInfo>(OrtTable().KernelInfo_GetOutputTypeInfo, info, index);
  return TenonElementTypeToOnnx(detail::ReadType(type.get()).element_type);
}

struct Kernel {
  Kernel(const Operator& of, const OrtKernelInfo* info) : op(of) {
    while (const auto* attribute = Get<const OrtOpAttr*>(TenonTable().KernelInfoGetAttributeAt,
                                                         info, attributes.size())) {
      attributes[ExactText(Get<const char*>(OrtTable().OpAttr_GetName, attribute))] =
          ReadAttribute(attribute);
    }
    const auto count = Get<size_t>(OrtTable().KernelInfo_GetOutputCount, info);
    for (size_t i = 0; i < count; ++i) {
      size_t name_size = 0;
      ThrowOnError(OrtTable().KernelInfo_GetOutputName(info, i, nullptr, &name_size));
      output_types.push_back(name_size > 1 ? OutputType(info, i) : 0);  // The size counts the NUL.
    }
    const nb::int_ input_count(Get<size_t>(OrtTable().KernelInfo_GetInputCount, info));
    Invoke(op.definition.attr("check_node"), {input_count, attributes});
  }

  void Compute(OrtKernelContext* context) const {
    nb::list inputs;
    const auto count = Get<size_t>(OrtTable().KernelContext_GetInputCount, context);
    for (size_t i = 0; i < count; ++i) {
      inputs.append(
          InputToPython(Get<const OrtValue*>(OrtTable().KernelContext_GetInput, context, i)));
    }
    const nb::list results(
        Invoke(op.definition.attr("compute"), {inputs, attributes, nb::cast(output_types)}));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_none()) continue;
      const Value& result = nb::cast<const Held&>(results[i]).value;
      CopyTo(Get<OrtValue*>(OrtTable().KernelContext_GetOutput, context, i, result.shape().data(),
                            result.shape().size()),
             result.get());
    }
  }

  const Operator& op;
  nb::dict attributes;
  std::vector<int32_t> output_types;  // Zero where the node leaves an output out.
};

// The context does not tell how many outputs the node has, but refuses one past the last.
OrtStatus* InferTypes(const OrtCustomOp* op, OrtShapeInferContext* context) {
  const OrtApi& ort = OrtTable();
  const std::vector<int32_t>& types = Operator::Of(op).output_types;
  auto first = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  if (Get<size_t>(ort.ShapeInferContext_GetInputCount, context) > 0) {
    const auto* input =
        Get<OrtTensorTypeAndShapeInfo*>(ort.ShapeInferContext_GetInputTypeShape, context, 0);
    first = Get<ONNXTensorElementDataType>(ort.GetTensorElementType, input);
  }
  auto* const info = Get<OrtTensorTypeAndShapeInfo*>(ort.CreateTensorTypeAndShapeInfo);
  detail::Owned<OrtStatus> status(ort.SetTensorElementType(info, first));
  for (size_t i = 0; !status && (types.empty() || i < types.size()); ++i) {
    status.reset(ort.ShapeInferContext_SetOutputTypeShape(context, i, info));
  }
  ort.ReleaseTensorTypeAndShapeInfo(info);
  return nullptr;
}

Operator::Operator(nb::object given)
    : OrtCustomOp{.version = ORT_API_VERSION},
      definition(std::move(given)),
      name(definition.attr("op_type")),
      since_version(nb::cast<int>(definition.attr("since_version"))),
      output_types(nb::cast<std::vector<int32_t>>(definition.attr("output_types"))) {
  using Op = const OrtCustomOp*;
  GetName = [](Op op) { return Of(op).name.get(); };
  GetStartVersion = [](Op op) { return Of(op).since_version; };
  GetInputTypeCount = [](Op) { return size_t{1}; };
  GetInputType = [](Op, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
  GetInputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_VARIADIC; };
  GetOutputTypeCount = [](Op op) { return std::max<size_t>(Of(op).output_types.size(), 1); };
  GetOutputType = [](Op op, size_t i) {
    return TenonElementTypeFromOnnx(Of(op).output_types.empty() ? 0 : Of(op).output_types[i]);
  };
  GetOutputCharacteristic = [](Op op, size_t) {
    return Of(op).output_types.empty() ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_OPTIONAL;
  };
  GetVariadicInputMinArity = GetVariadicInputHomogeneity = [](Op) { return 0; };
  GetVariadicOutputMinArity = GetVariadicOutputHomogeneity = [](Op) { return 0; };
  InferOutputShapeFn = InferTypes;
  CreateKernelV2 = [](Op op, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
    return Guarded([&] { *kernel = new Kernel(Of(op), info); });
  };
  KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return Guarded([&] { static_cast<const Kernel*>(kernel)->Compute(context); });
  };
  KernelDestroy = [](void* kernel) {
    const Locked locked;
    delete static_cast<Kernel*>(kernel);
  };
}

void AddTo(const Operator& op, SessionOptions& options) {
  const OrtApi& ort = OrtTable();
  const std::unique_ptr<OrtCustomOpDomain, void (*)(OrtCustomOpDomain*)> domain(
      Get<OrtCustomOpDomain*>(ort.CreateCustomOpDomain, CText(op.definition.attr("domain")).get()),
      ort.ReleaseCustomOpDomain);
  ThrowOnError(ort.CustomOpDomain_Add(domain.get(), &op));
  ThrowOnError(ort.AddCustomOpDomain(options.get(), domain.get()));
}

}  // namespace

void DefineOperators(nb::module_& module) {
  nb::class_<Operator>(module, "Operator",
                       nb::type_slots(Traversing<Operator, &Operator::definition>()))
      .def(nb::init<nb::object>())
      .def("add_to", AddTo);
}

}  // namespace tenon::python
