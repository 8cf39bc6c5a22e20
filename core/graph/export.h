// Writes part of a graph as an ONNX model.
#pragma once

#include <tenon/plugin/result.h>

#include <string>
#include <vector>

#include "graph/subgraph.h"

namespace onnx {
class AttributeProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

namespace tenon::core {

void WriteType(const Type& type, onnx::TypeProto& proto);
void WriteTensor(const Value& tensor, onnx::TensorProto& proto);
// Describes a tensor of numbers that lies elsewhere.
void WriteExternalTensor(const Constant& constant, const std::string& location, uint64_t offset,
                         onnx::TensorProto& proto);
// Fails for one that holds graphs.
Status WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto);

// A node from a function's body may have been written for another opset than the model's. Fails if
// that one cannot express it.
Status CheckOpset(const Graph& graph, const Node& node);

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
