// A provider's own copy of a partition, which its passes rewrite before the nodes become steps.
// For the thread that compiles, until compile returns: a step must capture nothing from here.
#pragma once

#include <tenon/plugin/attributes.h>
#include <tenon/plugin/builder.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kit/type_set.h"

namespace tenon::kit {

using plugin::Attributes;
using plugin::Tensor;

class Lowering;
class Node;

// Emits the steps of one node. See op_table.h.
using LowerFunction = std::function<Status(Lowering& op)>;

class Value {
 public:
  ValueId id = kNoValue;
  ValueKind kind = ValueKind::kTensor;
  ElementType type = ElementType::kUndefined;  // Of a tensor, or of a map's keys.
  // Sizes, TENON_UNKNOWN and symbols, as in TenonType::dims. Empty if even the rank is unknown.
  std::optional<Shape> shape;
  bool is_constant = false;
  bool is_output = false;  // Needed outside the partition, so some node must go on producing it.

  bool HasRank(size_t rank) const { return shape && shape->size() == rank; }
  // Null for a constant or an input of the partition.
  Node* producer() const { return producer_; }
  // One entry for each use, in no particular order.
  std::span<Node* const> consumers() const { return consumers_; }
  // The node with the only use of this value, inside the partition or out; otherwise null.
  Node* SoleConsumer() const {
    return !is_output && consumers_.size() == 1 ? consumers_[0] : nullptr;
  }

 private:
  friend class Graph;
  friend class Node;
  Node* producer_ = nullptr;
  std::vector<Node*> consumers_;
  std::vector<size_t> consumers_inputs_;  // Which of each one's inputs it is.
};

// What a node is made from. Null stands for an optional input or output that is left out.
struct NodeSpec {
  std::string op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
};

class Node {
 public:
  Node();
  ~Node();

  // Its key in the OpTable: ONNX's name, "<domain>.<name>", or a private name for a fused node.
  std::string op;
  std::string label;    // The name of its step, such as "Conv+Add+Relu". Empty means `op`.
  int32_t version = 0;  // As TenonNode::version; 0 for a node that a pass made.
  std::vector<const TenonNode*> sources;  // What it stands for. Errors name the first.
  // Optional, and used in place of the table's: for a pass with more to say than attributes can.
  LowerFunction lower;

  std::span<Value* const> inputs() const { return inputs_; }
  std::span<Value* const> outputs() const { return outputs_; }
  // Null if left out or past the end.
  Value* input(size_t i) const { return i < inputs_.size() ? inputs_[i] : nullptr; }
  Value* output(size_t i) const { return i < outputs_.size() ? outputs_[i] : nullptr; }
  // These grow the list as needed. The caller keeps producers ahead of their consumers.
  void SetInput(size_t i, Value* value);
  void SetOutput(size_t i, Value* value);

  const Attributes& attributes() const { return attributes_; }
  // Each hides any attribute of the same name.
  void SetInt(std::string_view name, int64_t value);
  void SetInts(std::string_view name, Dims values);
  void SetFloat(std::string_view name, float value);
  void SetFloats(std::string_view name, std::span<const float> values);
  void SetString(std::string_view name, std::string_view value);
  // Replaces all attributes with those of another node of the same graph, removed or not.
  void CopyAttributesFrom(const Node& other) { attributes_ = other.attributes_; }

  bool removed() const { return next_ == nullptr; }

 private:
  friend class Graph;
  struct OwnedAttribute;
  OwnedAttribute& AddAttribute(std::string_view name, TenonAttributeKind kind, size_t count);

  std::vector<Value*> inputs_;
  std::vector<size_t> places_among_consumers_;  // For each input.
  std::vector<Value*> outputs_;
  Attributes attributes_;
  std::vector<std::unique_ptr<OwnedAttribute>> owned_attributes_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
};

// Owns its nodes and values, whose addresses stay valid even after they are removed. The time that
// an edit takes does not depend on the number of nodes.
class Graph {
 public:
  // Borrows the first two arguments.
  Graph(const TenonGraph& partition, plugin::Builder& builder,
        TypeSet fused_types = ElementType::kFloat32);
  Graph(const Graph&) = delete;
  ~Graph();

  plugin::Builder& builder() const { return builder_; }
  // Those in which the provider can lower what fusions make: float32, and perhaps the 16-bit ones.
  TypeSet fused_types() const { return fused_types_; }

  // The nodes as they are now, producers first. A pass may edit the graph while it walks this
  // list, and then skips the nodes that are removed().
  std::vector<Node*> Nodes() const;

  // The new node stands for the same sources as `anchor`, and becomes the producer of its outputs.
  Node& InsertBefore(Node& anchor, NodeSpec spec);
  Node& InsertAfter(Node& anchor, NodeSpec spec);
  // Puts a new node where `root` is, and removes `root` and `absorbed`. The new node stands for
  // all their sources, those of `absorbed` first. It has no attributes yet.
  Node& Replace(Node& root, NodeSpec spec, std::span<Node* const> absorbed = {});
  // The caller gives its outputs another producer, unless nothing needs them.
  void Remove(Node& node);
  // Removes every node whose outputs nothing needs.
  void RemoveUnused();
  // Makes every consumer of `from` read `to` instead.
  static void ReplaceUses(Value& from, Value& to);

  Result<Value*> AddValue(ElementType type, std::optional<Shape> shape = {});
  // Copies `data`.
  Result<Value*> AddConstant(ElementType type, Dims shape, const void* data);
  Result<Value*> AddInts(Dims list);  // An int64 constant of rank 1.
  // A constant of any type that ScalarOf reads as a float, with the nearest of each number.
  Result<Value*> AddFloats(ElementType type, Dims shape, std::span<const float> numbers);

  // Keeps the tensor in memory until compile returns: prefer Builder::Pack for a weight.
  Result<Tensor> ReadConstant(const Value& value) const { return builder_.ReadConstant(value.id); }
  // For guards. These are empty unless `value` is a readable constant that holds, in turn: one
  // float16, bfloat16, float32, float64, int32 or int64, at any rank; int32s or int64s, at rank 0
  // or 1.
  std::optional<double> ScalarOf(const Value* value) const;
  std::optional<std::vector<int64_t>> IntsOf(const Value* value) const;

 private:
  Value& NewValue(ValueId id, ElementType type, std::optional<Shape> shape);
  Node& Link(Node& next, NodeSpec spec);

  plugin::Builder& builder_;
  TypeSet fused_types_;
  std::vector<std::unique_ptr<Value>> values_;
  std::vector<std::unique_ptr<Node>> nodes_;
  mutable std::vector<Node*> order_;  // What Nodes() gave, or empty after an edit.
  Node end_;                          // Closes the ring of nodes.
};

// The name under which a Graph and an OpTable know the operator of `node`.
std::string OpNameOf(const TenonNode& node);

}  // namespace tenon::kit
