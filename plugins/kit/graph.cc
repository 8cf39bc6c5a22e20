#include "kit/graph.h"

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <unordered_map>

#include "kit/shapes.h"
#include "kit/small_floats.h"

namespace tenon::kit {

struct Node::OwnedAttribute {
  TenonAttribute table;
  std::string name;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::string text;
  TenonString string;
};

Node::Node() = default;
Node::~Node() = default;

void Node::SetInput(size_t i, Value* value) {
  if (i >= inputs_.size()) {
    inputs_.resize(i + 1);
    places_among_consumers_.resize(i + 1);
  }
  if (Value* old = inputs_[i]) {
    const size_t place = places_among_consumers_[i];
    Node* const last = old->consumers_[place] = old->consumers_.back();
    const size_t its_input = old->consumers_inputs_[place] = old->consumers_inputs_.back();
    last->places_among_consumers_[its_input] = place;
    old->consumers_.pop_back();
    old->consumers_inputs_.pop_back();
  }
  inputs_[i] = value;
  if (value == nullptr) return;
  places_among_consumers_[i] = value->consumers_.size();
  value->consumers_.push_back(this);
  value->consumers_inputs_.push_back(i);
}

void Node::SetOutput(size_t i, Value* value) {
  if (i >= outputs_.size()) outputs_.resize(i + 1);
  if (outputs_[i] != nullptr && outputs_[i]->producer_ == this) outputs_[i]->producer_ = nullptr;
  outputs_[i] = value;
  if (value != nullptr) value->producer_ = this;
}

Node::OwnedAttribute& Node::AddAttribute(std::string_view name, TenonAttributeKind kind,
                                         size_t count) {
  OwnedAttribute& added = *owned_attributes_.emplace_back(std::make_unique<OwnedAttribute>());
  added.name = name;
  added.table = {sizeof(TenonAttribute), added.name.c_str(), kind, count};
  attributes_.Set(&added.table);
  return added;
}

void Node::SetInt(std::string_view name, int64_t value) {
  SetInts(name, {&value, 1});
  owned_attributes_.back()->table.kind = TENON_ATTRIBUTE_INT;
}

void Node::SetInts(std::string_view name, Dims values) {
  OwnedAttribute& added = AddAttribute(name, TENON_ATTRIBUTE_INTS, values.size());
  added.ints = ToShape(values);
  added.table.ints = added.ints.data();
}

void Node::SetFloat(std::string_view name, float value) {
  SetFloats(name, {&value, 1});
  owned_attributes_.back()->table.kind = TENON_ATTRIBUTE_FLOAT;
}

void Node::SetFloats(std::string_view name, std::span<const float> values) {
  OwnedAttribute& added = AddAttribute(name, TENON_ATTRIBUTE_FLOATS, values.size());
  added.floats.assign(values.begin(), values.end());
  added.table.floats = added.floats.data();
}

void Node::SetString(std::string_view name, std::string_view value) {
  OwnedAttribute& added = AddAttribute(name, TENON_ATTRIBUTE_STRING, 1);
  added.text = value;
  added.string = {added.text.data(), added.text.size()};
  added.table.strings = &added.string;
}

std::string OpNameOf(const TenonNode& node) {
  return *node.domain == '\0' ? node.op_type : std::string(node.domain) + "." + node.op_type;
}

Graph::Graph(const TenonGraph& partition, plugin::Builder& builder, TypeSet fused_types)
    : builder_(builder), fused_types_(fused_types) {
  end_.previous_ = end_.next_ = &end_;
  std::pmr::monotonic_buffer_resource entries;
  std::pmr::unordered_map<ValueId, Value*> by_id(2 * partition.node_count, &entries);
  const auto import = [&](const TenonValueInfo* info) -> Value* {
    if (info == nullptr) return nullptr;
    Value*& value = by_id[info->id];
    if (value == nullptr) {
      value = &NewValue(info->id, plugin::ElementTypeOf(*info), std::nullopt);
      if (const auto dims = plugin::StaticShapeOf(*info)) value->shape = ToShape(*dims);
      value->kind = static_cast<ValueKind>(info->type->kind);
      value->is_constant = plugin::IsConstant(*info);
    }
    return value;
  };
  for (const TenonNode* source : plugin::Nodes(partition)) {
    NodeSpec spec{OpNameOf(*source)};
    for (const auto* input : plugin::Inputs(*source)) spec.inputs.push_back(import(input));
    for (const auto* output : plugin::Outputs(*source)) spec.outputs.push_back(import(output));
    Node& node = Link(end_, std::move(spec));
    node.version = source->version;
    node.sources.push_back(source);
    node.attributes_ = Attributes(*source);
  }
  for (const auto* output : plugin::Outputs(partition)) import(output)->is_output = true;
}

Graph::~Graph() = default;

std::vector<Node*> Graph::Nodes() const {
  if (order_.empty()) {
    order_.reserve(nodes_.size());
    for (Node* node = end_.next_; node != &end_; node = node->next_) order_.push_back(node);
  }
  return order_;
}

Node& Graph::Link(Node& next, NodeSpec spec) {
  order_.clear();
  Node& node = *nodes_.emplace_back(std::make_unique<Node>());
  node.op = std::move(spec.op);
  for (size_t i = 0; i < spec.inputs.size(); ++i) node.SetInput(i, spec.inputs[i]);
  for (size_t i = 0; i < spec.outputs.size(); ++i) node.SetOutput(i, spec.outputs[i]);
  node.next_ = &next;
  node.previous_ = next.previous_;
  next.previous_ = node.previous_->next_ = &node;
  return node;
}

Node& Graph::InsertBefore(Node& anchor, NodeSpec spec) {
  Node& node = Link(anchor, std::move(spec));
  node.sources = anchor.sources;
  return node;
}

Node& Graph::InsertAfter(Node& anchor, NodeSpec spec) {
  Node& node = Link(*anchor.next_, std::move(spec));
  node.sources = anchor.sources;
  return node;
}

Node& Graph::Replace(Node& root, NodeSpec spec, std::span<Node* const> absorbed) {
  Node& node = Link(root, std::move(spec));
  const auto absorb = [&](Node& old) {
    for (const TenonNode* source : old.sources) {
      if (std::find(node.sources.begin(), node.sources.end(), source) == node.sources.end()) {
        node.sources.push_back(source);
      }
    }
    Remove(old);
  };
  for (Node* old : absorbed) absorb(*old);
  absorb(root);
  return node;
}

void Graph::Remove(Node& node) {
  if (node.removed()) return;
  order_.clear();
  for (size_t i = 0; i < node.inputs_.size(); ++i) node.SetInput(i, nullptr);
  for (size_t i = 0; i < node.outputs_.size(); ++i) node.SetOutput(i, nullptr);
  node.previous_->next_ = node.next_;
  node.next_->previous_ = node.previous_;
  node.previous_ = node.next_ = nullptr;
}

void Graph::RemoveUnused() {
  const auto needed = [](const Value* value) {
    return value != nullptr && (value->is_output || !value->consumers().empty());
  };
  for (Node* node : std::views::reverse(Nodes())) {
    if (std::none_of(node->outputs_.begin(), node->outputs_.end(), needed)) Remove(*node);
  }
}

void Graph::ReplaceUses(Value& from, Value& to) {
  while (&from != &to && !from.consumers().empty()) {
    from.consumers_.back()->SetInput(from.consumers_inputs_.back(), &to);
  }
}

Value& Graph::NewValue(ValueId id, ElementType type, std::optional<Shape> shape) {
  Value& value = *values_.emplace_back(std::make_unique<Value>());
  value.id = id;
  value.type = type;
  value.shape = std::move(shape);
  return value;
}

Result<Value*> Graph::AddValue(ElementType type, std::optional<Shape> shape) {
  TENON_TRY(const ValueId id, builder_.AddValue(type));
  return &NewValue(id, type, std::move(shape));
}

Result<Value*> Graph::AddConstant(ElementType type, Dims shape, const void* data) {
  TENON_TRY(const ValueId id, builder_.AddConstant(type, shape, data));
  Value& value = NewValue(id, type, ToShape(shape));
  value.is_constant = true;
  return &value;
}

Result<Value*> Graph::AddInts(Dims list) {
  return AddConstant(ElementType::kInt64, Shape{std::ssize(list)}, list.data());
}

Result<Value*> Graph::AddFloats(ElementType type, Dims shape, std::span<const float> numbers) {
  if (type == ElementType::kFloat32) return AddConstant(type, shape, numbers.data());
  if (type == ElementType::kFloat64) {
    return AddConstant(type, shape, std::vector<double>(numbers.begin(), numbers.end()).data());
  }
  std::vector<uint16_t> halves(numbers.size());
  std::ranges::transform(numbers, halves.begin(), [&](float x) { return FloatToHalf(type, x); });
  return AddConstant(type, shape, halves.data());
}

std::optional<double> Graph::ScalarOf(const Value* value) const {
  if (value == nullptr || !value->is_constant || !value->shape) return std::nullopt;
  if (ElementCount(*value->shape) != 1) return std::nullopt;
  const Result<Tensor> tensor = ReadConstant(*value);
  if (!tensor.ok()) return std::nullopt;
  switch (value->type) {
    case ElementType::kFloat16:
      return Float16ToFloat(*tensor->data<uint16_t>());
    case ElementType::kBfloat16:
      return Bfloat16ToFloat(*tensor->data<uint16_t>());
    case ElementType::kFloat32:
      return *tensor->data<float>();
    case ElementType::kFloat64:
      return *tensor->data<double>();
    case ElementType::kInt32:
      return *tensor->data<int32_t>();
    case ElementType::kInt64:
      return static_cast<double>(*tensor->data<int64_t>());
    default:
      return std::nullopt;
  }
}

std::optional<std::vector<int64_t>> Graph::IntsOf(const Value* value) const {
  if (value == nullptr || !value->is_constant) return std::nullopt;
  if (value->type != ElementType::kInt32 && value->type != ElementType::kInt64) return std::nullopt;
  const Result<Tensor> tensor = ReadConstant(*value);
  if (!tensor.ok()) return std::nullopt;
  Result<std::vector<int64_t>> list = ReadInts(*tensor, "");
  if (!list.ok()) return std::nullopt;
  return *std::move(list);
}

}  // namespace tenon::kit
