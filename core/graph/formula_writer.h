// Spells shape arithmetic as ONNX nodes.
#pragma once

#include <tenon/plugin/result.h>

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace onnx {
class GraphProto;
class NodeProto;
}  // namespace onnx

namespace tenon::core {

// Numbers stay constants, so that a vendor's shape inference sees them. Every other integer is an
// int64 tensor of shape [1], computed once.
class FormulaWriter {
 public:
  // Borrows both.
  FormulaWriter(const Graph& graph, onnx::GraphProto& body);

  // Appends the nodes that compute a value with `from_shapes`, under its name.
  Status Write(const ValueInfo& value);

 private:
  // Each gives the name of its result.
  std::string Write(Expr expr);
  std::string Write(const ExprNode& node);
  std::string WriteSum(const std::vector<ExprNode::Term>& terms);
  std::string WriteBinary(ExprNode::Op op, const std::string& a, const std::string& b);
  std::string WriteNumbers(const Shape& numbers);
  std::string WriteOp(const std::string& op_type, const std::vector<std::string>& inputs);

  onnx::NodeProto& AddNode(const std::string& op_type, const std::vector<std::string>& inputs);
  std::string NewName();

  const Graph& graph_;
  onnx::GraphProto& body_;
  std::string prefix_;  // No name in the graph starts with it.
  size_t name_count_ = 0;
  std::map<const ExprNode*, std::string> expressions_;
  std::map<Shape, std::string> numbers_;
  std::map<std::pair<std::string, std::vector<std::string>>, std::string> results_;
};

}  // namespace tenon::core
