// Descriptions of types.
#include <algorithm>
#include <vector>

#include "api.h"
#include "sparse.h"

namespace tenon::capi {
namespace {

// The handles for each kind of type are other names for an OrtTypeInfo.
template <class Handle>
const core::DeclaredType& TypeOf(const Handle* handle) {
  return reinterpret_cast<const OrtTypeInfo*>(handle)->core;
}

core::DeclaredType& MutableTypeOf(OrtTensorTypeAndShapeInfo* handle) {
  return reinterpret_cast<OrtTypeInfo*>(handle)->core;
}

// Null for a type of another kind.
template <class Handle>
const Handle* Cast(const OrtTypeInfo* info, ValueKind kind) {
  return info->core.kind == kind && !info->is_opaque ? reinterpret_cast<const Handle*>(info)
                                                     : nullptr;
}

OrtTensorTypeAndShapeInfo* NewInfo(core::DeclaredType type) {
  return reinterpret_cast<OrtTensorTypeAndShapeInfo*>(new OrtTypeInfo{std::move(type)});
}

OrtTypeInfo* NewItemInfo(const core::DeclaredType& container) {
  return new OrtTypeInfo{container.item.empty() ? core::DeclaredType{} : container.item.front()};
}

// A tensor of unknown rank reads as one of rank 0, as in ONNX Runtime.
std::span<const core::DeclaredDim> DimsOf(const OrtTensorTypeAndShapeInfo* info) {
  const core::DeclaredType& type = TypeOf(info);
  return type.shape ? *type.shape : std::span<const core::DeclaredDim>();
}

std::vector<core::DeclaredDim> Declare(Dims dims) {
  std::vector<core::DeclaredDim> declared(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) declared[i].size = dims[i];
  return declared;
}

core::DeclaredType Declare(const core::Value& value) {
  core::DeclaredType type{.kind = value.kind()};
  if (value.is_tensor()) {
    type.element_type = value.type();
    type.shape = Declare(value.shape());
  } else if (!value.items().empty()) {
    // A map's last item is its values. A sequence's members share a type, but not a shape.
    type.item.push_back(Declare(value.items().back()));
    type.item.front().shape.reset();
    if (value.kind() == ValueKind::kMap) type.element_type = value.items().front().type();
  }
  return type;
}

core::DeclaredType Declare(const OrtValue& value) {
  if (!value.sparse) return Declare(value.core);
  return {.element_type = value.sparse->type,
          .shape = Declare(value.sparse->dense_shape),
          .is_sparse = true};
}

}  // namespace

OrtTensorTypeAndShapeInfo* NewTensorInfo(const core::Value& tensor) {
  return NewInfo(Declare(tensor));
}

ONNXType ToOrt(ValueKind kind) {
  switch (kind) {
    case ValueKind::kTensor:
      return ONNX_TYPE_TENSOR;
    case ValueKind::kSequence:
      return ONNX_TYPE_SEQUENCE;
    case ValueKind::kMap:
      return ONNX_TYPE_MAP;
    case ValueKind::kOptional:
      return ONNX_TYPE_OPTIONAL;
  }
  return ONNX_TYPE_UNKNOWN;
}

// ---- Any type -----------------------------------------------------------------------------------

Status GetTypeInfo(const OrtValue* value, OrtTypeInfo** out) {
  TENON_REQUIRE(value, out);
  *out = new OrtTypeInfo{Declare(*value), value->opaque != nullptr};
  return {};
}

void ReleaseTypeInfo(OrtTypeInfo* info) noexcept { delete info; }

Status GetOnnxTypeFromTypeInfo(const OrtTypeInfo* info, ONNXType* out) {
  TENON_REQUIRE(info, out);
  *out = info->core.is_sparse ? ONNX_TYPE_SPARSETENSOR
         : info->is_opaque    ? ONNX_TYPE_OPAQUE
                              : ToOrt(info->core.kind);
  return {};
}

Status GetDenotationFromTypeInfo(const OrtTypeInfo* info, const char** text, size_t* size) {
  TENON_REQUIRE(info, text, size);
  *text = info->core.denotation.c_str();
  *size = info->core.denotation.size();
  return {};
}

// ---- Tensors ------------------------------------------------------------------------------------

Status CastTypeInfoToTensorInfo(const OrtTypeInfo* info, const OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = Cast<OrtTensorTypeAndShapeInfo>(info, ValueKind::kTensor);
  return {};
}

Status GetTensorTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(value, out);
  if (!value->sparse) TENON_CHECK(RequireTensor(*value));
  *out = NewInfo(Declare(*value));
  return {};
}

Status CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(out);
  *out = NewInfo({.element_type = ElementType::kFloat32});
  return {};
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* info) noexcept {
  delete reinterpret_cast<OrtTypeInfo*>(info);
}

Status SetTensorElementType(OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType type) {
  TENON_REQUIRE(info);
  MutableTypeOf(info).element_type = ToCore(type);
  return {};
}

Status SetDimensions(OrtTensorTypeAndShapeInfo* info, const int64_t* dims, size_t rank) {
  TENON_REQUIRE(info);
  TENON_REQUIRE_ARRAY(dims, rank);
  MutableTypeOf(info).shape = Declare(Dims(dims, rank));
  return {};
}

// As in ONNX Runtime, a name beyond the rank adds a dimension.
Status SetSymbolicDimensions(OrtTensorTypeAndShapeInfo* info, const char** names, size_t rank) {
  TENON_REQUIRE(info);
  TENON_REQUIRE_ARRAY(names, rank);
  std::vector<core::DeclaredDim> dims(DimsOf(info).begin(), DimsOf(info).end());
  dims.resize(std::max(dims.size(), rank));
  for (size_t i = 0; i < dims.size(); ++i)
    dims[i].name = i < rank && names[i] != nullptr ? names[i] : "";
  MutableTypeOf(info).shape = std::move(dims);
  return {};
}

Status GetTensorElementType(const OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType* out) {
  TENON_REQUIRE(info, out);
  *out = ToOrt(TypeOf(info).element_type);
  return {};
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* info) noexcept {
  return info != nullptr && TypeOf(info).shape.has_value();
}

Status GetDimensionsCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  TENON_REQUIRE(info, out);
  *out = DimsOf(info).size();
  return {};
}

Status GetDimensions(const OrtTensorTypeAndShapeInfo* info, int64_t* dims, size_t capacity) {
  TENON_REQUIRE(info);
  const size_t count = std::min(capacity, DimsOf(info).size());
  TENON_REQUIRE_ARRAY(dims, count);
  for (size_t i = 0; i < count; ++i) dims[i] = std::max<int64_t>(DimsOf(info)[i].size, -1);
  return {};
}

Status GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo* info, const char** names,
                             size_t capacity) {
  TENON_REQUIRE(info);
  const size_t count = std::min(capacity, DimsOf(info).size());
  TENON_REQUIRE_ARRAY(names, count);
  for (size_t i = 0; i < count; ++i) names[i] = DimsOf(info)[i].name.c_str();
  return {};
}

// Clients read the result as signed: it is -1 when a dimension is not fixed.
Status GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo* info, size_t* out) {
  TENON_REQUIRE(info, out);
  *out = static_cast<size_t>(-1);
  Shape shape;
  for (const core::DeclaredDim& dim : DimsOf(info)) {
    if (dim.size < 0) return {};
    shape.push_back(dim.size);
  }
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) return InvalidArgument("shape {} has too many elements", shape);
  *out = *count;
  return {};
}

// ---- Sequences, maps and optionals --------------------------------------------------------------

// The only such handles are casts, which belong to their OrtTypeInfo.
void ReleaseMapTypeInfo(OrtMapTypeInfo* /*info*/) noexcept {}
void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo* /*info*/) noexcept {}

Status CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo* info, const OrtSequenceTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = Cast<OrtSequenceTypeInfo>(info, ValueKind::kSequence);
  return {};
}

Status GetSequenceElementType(const OrtSequenceTypeInfo* info, OrtTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = NewItemInfo(TypeOf(info));
  return {};
}

Status CastTypeInfoToMapTypeInfo(const OrtTypeInfo* info, const OrtMapTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = Cast<OrtMapTypeInfo>(info, ValueKind::kMap);
  return {};
}

Status GetMapKeyType(const OrtMapTypeInfo* info, ONNXTensorElementDataType* out) {
  TENON_REQUIRE(info, out);
  *out = ToOrt(TypeOf(info).element_type);
  return {};
}

Status GetMapValueType(const OrtMapTypeInfo* info, OrtTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = NewItemInfo(TypeOf(info));
  return {};
}

Status CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo* info, const OrtOptionalTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = Cast<OrtOptionalTypeInfo>(info, ValueKind::kOptional);
  return {};
}

Status GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo* info, OrtTypeInfo** out) {
  TENON_REQUIRE(info, out);
  *out = NewItemInfo(TypeOf(info));
  return {};
}

}  // namespace tenon::capi
