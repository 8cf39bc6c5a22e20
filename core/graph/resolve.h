// Checks a graph's nodes, works out the types and shapes of its values, and simplifies it.
#pragma once

#include <tenon/plugin/result.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

// The operators for which ONNX has no schema.
class OperatorCatalog {
 public:
  virtual ~OperatorCatalog() = default;
  // The version of the newest definition that `opset` allows, if there is one.
  virtual std::optional<int32_t> Find(const std::string& domain, const std::string& op_type,
                                      int64_t opset) = 0;
  // Checks a node that Find knew, and gives a type for each of its outputs. The node's version and
  // the types of its inputs are set. Only `graph.values` may be read. Resolve labels a failure.
  virtual Result<std::vector<Type>> Infer(const Graph& graph, const Node& node) = 0;
};

// Runs a resolved graph that has one node, whose inputs are all constants, and gives its outputs.
using Folder = std::function<Result<std::vector<Value>>(Graph one_node_graph)>;

// A node that left its graph.
struct RemovedNode {
  RemovedNode(const Node& node, const char* why)
      : name(node.name), domain(node.domain), op_type(node.op_type), fate(why) {
    // The names of a definition's own nodes are longer than that of its call.
    if (node.expansion && node.expansion->name == name) expansion = node.expansion;
  }

  std::string name;
  std::string domain;
  std::string op_type;
  const char* fate;                            // As TenonNodeReport's.
  std::shared_ptr<const Expansion> expansion;  // Set if it left because nobody took it.
};

struct ResolveOptions {
  // Fixes the inputs' dimensions of these names. A name that no input has is ignored.
  std::map<std::string, int64_t> fixed_dims;
  OperatorCatalog* catalog = nullptr;  // Optional. Borrowed for the call.
  // Removes dead nodes, identities and common subexpressions, and folds constants. It happens in
  // the same pass, so that what it learns sharpens the shapes that follow.
  bool simplify = false;
  // Reads an opset that is newer than any we know as the newest that we do.
  bool allow_newer_opsets = false;
  size_t weight_bytes = 0;  // The model's. It bounds what folding may add.
  Folder fold;              // Optional. A node that it fails on stays in the graph.
  std::vector<RemovedNode>* removed = nullptr;  // Optional. It is appended to.
};

// Afterwards no call is left, each node has its version, and each dimension of a tensor of known
// rank is a size or a symbol. A type that cannot be worked out is as the model declares it, without
// the shape, or else undefined. The same holds in the bodies of control flow. A graph or a body may
// be resolved again, once some of its nodes have become calls.
//
// The operators that nobody defines are listed in one kNotImplemented failure. After a failure the
// graph is of no use.
Status Resolve(Graph& graph, const ResolveOptions& options = {});

}  // namespace tenon::core
