#include "openvino/refusals.h"

#include <tenon/plugin/attributes.h>

#include "openvino/words.h"

namespace tenon::openvino {
namespace {

Status CheckType(const TenonValueInfo& value) {
  if (value.type->kind != TENON_KIND_TENSOR) {
    return NotImplemented("OpenVINO exchanges only tensors, and \"{}\" is a {}", value.name,
                          static_cast<ValueKind>(value.type->kind));
  }
  switch (const ElementType type = plugin::ElementTypeOf(value)) {
    case ElementType::kFloat64:
      return NotImplemented("OpenVINO computes float64 in float32");
    case ElementType::kUint32:
    case ElementType::kUint64:
      return NotImplemented("OpenVINO computes {} in int32", type);
    case ElementType::kString:
      return NotImplemented("strings are not handed to OpenVINO");
    default:
      return {};
  }
}

}  // namespace

Status CheckForKnownFaults(const TenonNode& node) {
  for (const plugin::ValueList values : {plugin::Inputs(node), plugin::Outputs(node)}) {
    for (const TenonValueInfo* value : values) {
      if (value != nullptr) TENON_CHECK(CheckType(*value));
    }
  }
  return {};
}

}  // namespace tenon::openvino
