#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tenon::core {

DeclaredType Declare(const Type& type) {
  DeclaredType declared{.kind = type.kind, .element_type = type.element_type};
  if (type.dims) {
    declared.shape.emplace();
    for (const int64_t dim : *type.dims)
      declared.shape->push_back({.size = std::max<int64_t>(dim, -1)});
  }
  for (const Type& item : type.item) declared.item.push_back(Declare(item));
  return declared;
}

std::string Describe(const DeclaredType& type) {
  if (type.kind != ValueKind::kTensor) {
    std::string parts(type.kind == ValueKind::kMap ? NameOf(type.element_type) : "");
    for (const DeclaredType& item : type.item) AppendItem(parts, Describe(item));
    return Format("{}<{}>", type.kind, parts);
  }
  if (!type.shape) return std::string(NameOf(type.element_type));
  std::string dims;
  for (const DeclaredDim& dim : *type.shape) {
    const std::string symbol = dim.name.empty() ? "?" : Printable(dim.name);
    AppendItem(dims, dim.size >= 0 ? std::to_string(dim.size) : symbol);
  }
  return Format("{}[{}]", type.element_type, dims);
}

std::string Describe(const Type& type) { return Describe(Declare(type)); }

Type WithoutShape(const DeclaredType& declared) {
  Type type{.kind = declared.kind, .element_type = declared.element_type};
  for (const DeclaredType& item : declared.item) type.item.push_back(WithoutShape(item));
  return type;
}

Type WithoutShape(Type type) {
  type.dims.reset();
  for (Type& item : type.item) item = WithoutShape(std::move(item));
  return type;
}

bool SameType(const Type& a, const Type& b) {
  return a.kind == b.kind && a.element_type == b.element_type &&
         std::equal(a.item.begin(), a.item.end(), b.item.begin(), b.item.end(), SameType);
}

bool Type::has_fixed_shape() const { return is_tensor() && dims && CheckedElementCount(*dims); }

const Attribute* Node::FindAttribute(std::string_view attribute_name) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == attribute_name) return &attribute;
  }
  return nullptr;
}

bool Node::has_subgraphs() const {
  return std::any_of(attributes.begin(), attributes.end(),
                     [](const Attribute& attribute) { return !attribute.graphs.empty(); });
}

std::vector<ValueId> Node::Reads() const {
  std::vector<ValueId> reads = inputs;
  std::erase(reads, kNoValue);
  reads.insert(reads.end(), captures.begin(), captures.end());
  return reads;
}

std::string Quoted(std::string_view text) { return '"' + Printable(text) + '"'; }

std::string OperatorName(std::string_view domain, std::string_view op_type) {
  return std::string(domain).append(domain.empty() ? "" : ".").append(op_type);
}

std::string Label(const Node& node) {
  return Printable(OperatorName(node.domain, node.op_type)) + ' ' + Quoted(node.name);
}

ValueId Graph::AddValue(std::string name, Type type) {
  values.push_back({.name = std::move(name), .type = std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

void Graph::SetConstant(ValueId value, std::shared_ptr<const Constant> constant) {
  values[value].type = {.element_type = constant->type(), .dims = ToShape(constant->shape())};
  values[value].constant = std::move(constant);
}

Status SortNodes(Graph& graph) {
  constexpr size_t kNoNode = SIZE_MAX;
  std::vector<size_t> producers(graph.values.size(), kNoNode);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) {
      if (output != kNoValue) producers[output] = i;
    }
  }

  enum class State : uint8_t { kNew, kWaiting, kPlaced };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  std::vector<size_t> stack;
  for (size_t i = graph.nodes.size(); i > 0; --i) stack.push_back(i - 1);
  while (!stack.empty()) {
    const size_t current = stack.back();
    if (states[current] != State::kNew) {
      if (states[current] == State::kWaiting) sorted.push_back(std::move(graph.nodes[current]));
      states[current] = State::kPlaced;
      stack.pop_back();
      continue;
    }
    states[current] = State::kWaiting;
    for (const ValueId read : graph.nodes[current].Reads()) {
      const size_t producer = producers[read];
      if (producer == kNoNode || states[producer] == State::kPlaced) continue;
      if (states[producer] == State::kWaiting) {
        return InvalidModel("{}: the graph has a cycle: input {} depends on this node",
                            Label(graph.nodes[current]), Quoted(graph.values[read].name));
      }
      stack.push_back(producer);
    }
  }
  graph.nodes = std::move(sorted);
  return {};
}

std::vector<Node> RemoveDeadNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  const auto is_dead = [&](const Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](ValueId output) { return output != kNoValue && needed[output]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const ValueId read : node->Reads()) needed[read] = true;
  }
  std::vector<Node> dead;
  auto kept = graph.nodes.begin();
  for (Node& node : graph.nodes) {
    if (is_dead(node)) {
      dead.push_back(std::move(node));
    } else if (Node& place = *kept++; &place != &node) {
      place = std::move(node);
    }
  }
  graph.nodes.erase(kept, graph.nodes.end());
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!needed[value]) graph.values[value].constant.reset();
  }
  return dead;
}

}  // namespace tenon::core
