// Writes part of a graph as an ONNX model.
#pragma once

#include <tenon/plugin/result.h>

#include <string>
#include <vector>

#include "graph/subgraph.h"

namespace onnx {
class AttributeProto;
class TypeProto;
}  // namespace onnx

namespace tenon::core {

void WriteType(const Type& type, onnx::TypeProto& proto);
// Fails for one that holds graphs.
Status WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto);

// As TenonOnnxModel.
struct ExportedModel {
  std::string bytes;
  std::vector<Value> weights;  // What `bytes` points at: numbers above kSmallConstantBytes.
};

enum class Weights { kByAddress, kInside };

// For a resolved graph. Inputs and outputs carry their static types, and equal symbols get equal
// names.
Result<ExportedModel> ExportOnnx(const Graph& graph, const Subgraph& subgraph,
                                 Weights weights = Weights::kByAddress);

}  // namespace tenon::core
