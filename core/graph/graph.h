// The core's picture of a model: plain data, which the passes in this folder rewrite.
#pragma once

#include <tenon/plugin/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/limits.h"
#include "graph/constant.h"
#include "graph/expr.h"
#include "graph/model_info.h"
#include "memory/value.h"

namespace tenon::core {

struct Graph;
class ShapeFormula;

// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

// What holds for a value in every run that succeeds.
struct Type {
  ValueKind kind = ValueKind::kTensor;
  ElementType element_type = ElementType::kUndefined;  // Of a tensor, or of a map's keys.
  // Empty when the rank is unknown. Encoded as TenonType::dims: each is a size, TENON_UNKNOWN, or
  // a symbol (below -1) that Graph::symbols can decode.
  std::optional<Shape> dims;
  std::vector<Type> item;  // One, for a sequence's members, a map's values or an optional.

  bool is_tensor() const { return kind == ValueKind::kTensor; }
  // False for a value of which not even the kind could be worked out.
  bool is_defined() const { return !is_tensor() || element_type != ElementType::kUndefined; }
  // Whether it is a tensor whose every dimension is a size, and which could exist.
  bool has_fixed_shape() const;
};

// Such as "float32[?, 3]" or "sequence<int64>".
std::string Describe(const Type& type);
// With its sizes, and no names for the other dimensions.
DeclaredType Declare(const Type& type);
// The kinds and element types of a declaration, without its shapes.
Type WithoutShape(const DeclaredType& declared);
Type WithoutShape(Type type);
// Whether the kinds and element types are the same, whatever the shapes.
bool SameType(const Type& a, const Type& b);

struct ValueInfo {
  std::string name;  // Unique within its graph.
  Type type;
  // Set if it is the same in every run. Then no node produces it.
  std::shared_ptr<const Constant> constant;
  // The elements of a small tensor of integers or bools with a fixed shape, as far as shapes and
  // constants determine them. Some may be unknown.
  std::optional<std::vector<Expr>> content;
  bool from_shapes = false;  // Its node has a formula.
};

// Numbered as TenonAttributeKind, and as ONNX's AttributeProto.
enum class AttributeKind : int32_t {
  kFloat = 1,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings,
  kTensors,
  kGraphs,
  kSparseTensor,
  kSparseTensors,
  kType,
  kTypes,
};

// `kind` selects one of the lists. A single value is a list of one.
struct Attribute {
  std::string name;
  AttributeKind kind = AttributeKind::kInt;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  std::vector<Value> tensors;  // Sparse ones too, made dense.
  std::vector<Graph> graphs;
  std::vector<DeclaredType> types;
};

// A node that no provider took, and that gave way to the nodes of its definition.
struct Expansion {
  std::string name;
  std::string domain;
  std::string op_type;
  std::vector<std::string> refusers;
  std::vector<std::string> reasons;        // One for each of those.
  std::shared_ptr<const Expansion> outer;  // Set if the node was itself a part of a definition.
};

struct Node {
  std::string name;    // Never empty. An unnamed node is called after its first output.
  std::string domain;  // "" for ai.onnx.
  std::string op_type;
  // Of its domain, as the model or function that holds the node imports it.
  std::optional<int64_t> opset;
  int32_t version = 0;           // The opset in which this form appeared. Set by Resolve.
  std::vector<ValueId> inputs;   // kNoValue where an optional one is left out.
  std::vector<ValueId> outputs;  // Likewise.
  std::vector<Attribute> attributes;
  // The values of this graph that the node's subgraphs read. They count as uses.
  std::vector<ValueId> captures;
  // The node stands for the graph of its one attribute, which Resolve puts in its place.
  bool is_call = false;
  // Set on the call of a definition, and on all the nodes within it.
  std::shared_ptr<const Expansion> expansion;
  // Set on the core's own nodes, which no provider sees. See shape_values.h.
  std::shared_ptr<const ShapeFormula> formula;

  const Attribute* FindAttribute(std::string_view attribute_name) const;
  bool has_subgraphs() const;
  // Its inputs, without those left out, and then its captures. A value may appear twice.
  std::vector<ValueId> Reads() const;
};

// A model's text in quotes, safe to print.
std::string Quoted(std::string_view text);
// "Conv", or "com.example.Op".
std::string OperatorName(std::string_view domain, std::string_view op_type);
// `Conv "stem"`, to begin a message with.
std::string Label(const Node& node);

struct GraphInput {
  ValueId value = kNoValue;
  std::vector<std::string> dim_names;  // Empty, or the model's name (or "") for each dimension.
  // Set for an overridable initialiser: what a run gets if it does not give this input.
  std::shared_ptr<const Constant> default_value;
};

struct Graph {
  // Indexed by ValueId. Passes keep ids stable, so some values may be neither produced nor read.
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;  // Each after the nodes that it depends on.
  // In the order of ModelInfo::inputs, then of ModelInfo::overridable_inputs.
  std::vector<GraphInput> inputs;
  // In the order of ModelInfo::outputs, which has their names: simplifying may put a value of
  // another name here. One may appear twice, or be an input or a constant.
  std::vector<ValueId> outputs;
  // For a subgraph: the value that stands for each of its node's captures, or kNoValue.
  std::vector<ValueId> captures;
  // For a subgraph: the shape that it declares for each output. A hint, like all inner shapes.
  std::vector<std::optional<Shape>> declared_output_dims;

  std::shared_ptr<const Opsets> opsets = std::make_shared<Opsets>();  // The model's.
  // A symbol means nothing outside its own graph.
  std::shared_ptr<SymbolTable> symbols = std::make_shared<SymbolTable>();

  // Invalidates references into `values`.
  ValueId AddValue(std::string name, Type type = {});
  // Makes `value` a constant, and gives it the constant's type.
  void SetConstant(ValueId value, std::shared_ptr<const Constant> constant);
};

// Puts each node after those that it depends on. An order that is already right is kept.
Status SortNodes(Graph& graph);

// Removes and returns the nodes that no output depends on, and lets go of the constants that nobody
// reads.
std::vector<Node> RemoveDeadNodes(Graph& graph);

}  // namespace tenon::core
