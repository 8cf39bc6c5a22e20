#include "graph/import/declarations.h"

#include <algorithm>
#include <utility>

#include "graph/graph.h"

namespace tenon::core {
namespace {

ElementType ReadElementType(int32_t number) {
  const auto type = static_cast<ElementType>(number);
  return BitsOf(type) > 0 ? type : ElementType::kUndefined;
}

Result<std::vector<DeclaredDim>> ReadShape(const onnx::TensorShapeProto& proto) {
  if (std::cmp_greater(proto.dim_size(), kMaxRank)) {
    return InvalidModel("expected a rank of at most {}, found {}", kMaxRank, proto.dim_size());
  }
  std::vector<DeclaredDim> shape;
  for (const onnx::TensorShapeProto::Dimension& dim : proto.dim()) {
    shape.push_back({.size = dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1,
                     .name = dim.dim_param(),
                     .denotation = dim.denotation()});
  }
  return shape;
}

Status ReadTensorType(const auto& proto, DeclaredType& type) {
  type.element_type = ReadElementType(proto.elem_type());
  if (proto.has_shape()) {
    TENON_TRY(type.shape, ReadShape(proto.shape()));
  }
  return {};
}

}  // namespace

std::string CanonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Result<DeclaredType> ReadType(const onnx::TypeProto& proto) {
  DeclaredType type{.denotation = proto.denotation()};
  const onnx::TypeProto* item = nullptr;
  if (proto.has_tensor_type()) {
    TENON_CHECK(ReadTensorType(proto.tensor_type(), type));
  } else if (proto.has_sparse_tensor_type()) {
    type.is_sparse = true;
    TENON_CHECK(ReadTensorType(proto.sparse_tensor_type(), type));
  } else if (proto.has_sequence_type()) {
    type.kind = ValueKind::kSequence;
    item = &proto.sequence_type().elem_type();
  } else if (proto.has_map_type()) {
    type.kind = ValueKind::kMap;
    type.element_type = ReadElementType(proto.map_type().key_type());
    item = &proto.map_type().value_type();
  } else if (proto.has_optional_type()) {
    type.kind = ValueKind::kOptional;
    item = &proto.optional_type().elem_type();
  }
  if (item != nullptr) {
    TENON_TRY(type.item.emplace_back(), ReadType(*item));
  }
  return type;
}

std::map<std::string, int64_t> ReadOpsets(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  std::map<std::string, int64_t> opsets;
  for (const onnx::OperatorSetIdProto& opset : imports) {
    int64_t& version = opsets[CanonicalDomain(opset.domain())];
    version = std::max(version, opset.version());
  }
  return opsets;
}

ModelInfo ReadModelHeader(const onnx::ModelProto& proto) {
  ModelInfo info{.ir_version = proto.ir_version(),
                 .opsets = ReadOpsets(proto.opset_import()),
                 .producer_name = proto.producer_name(),
                 .producer_version = proto.producer_version(),
                 .domain = proto.domain(),
                 .model_version = proto.model_version(),
                 .description = proto.doc_string(),
                 .graph_name = proto.graph().name(),
                 .graph_description = proto.graph().doc_string()};
  if (info.opsets.empty()) info.opsets[""] = 1;  // Implied before IR 3.
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) {
    info.metadata[entry.key()] = entry.value();
  }
  return info;
}

}  // namespace tenon::core
