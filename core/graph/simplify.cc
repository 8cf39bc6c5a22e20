#include "graph/simplify.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/calls.h"
#include "graph/content.h"
#include "graph/control_flow.h"

namespace tenon::core {
namespace {

// With the text of its strings. Those are always in memory.
size_t RoomOf(const Constant& constant) {
  size_t room = constant.byte_size();
  if (constant.type() != ElementType::kString) return room;
  const Value tensor = *constant.Load();
  for (int64_t i = 0; i < tensor.element_count(); ++i) room += tensor.StringAt(i).size();
  return room;
}

bool IsRandom(const Node& node) {
  return node.op_type.starts_with("Random") || node.op_type == "Bernoulli" ||
         node.op_type == "Multinomial" || node.op_type == "Dropout";
}

// Casting to these saturates, which changes an infinity even within one type.
bool IsNarrowFloat(ElementType type) { return NameOf(type).starts_with("float8"); }

// Builds a string that is equal for equal sequences of parts.
class Key {
 public:
  template <class T>
  void Add(std::span<const T> items) {
    const size_t size = items.size_bytes();
    text_.append(reinterpret_cast<const char*>(&size), sizeof size);
    if (size > 0) text_.append(reinterpret_cast<const char*>(items.data()), size);
  }
  void Add(std::string_view text) { Add<char>(text); }
  void Add(int64_t number) { Add<int64_t>({&number, 1}); }
  void Add(const Value& tensor) {
    Add(static_cast<int64_t>(tensor.type()));
    Add(tensor.shape());
    if (tensor.type() != ElementType::kString) {
      Add<std::byte>({tensor.data<std::byte>(), tensor.byte_size()});
      return;
    }
    for (int64_t i = 0; i < tensor.element_count(); ++i) Add(tensor.StringAt(i));
  }
  std::pmr::string Take() { return std::move(text_); }

 private:
  std::pmr::string text_;
};

// Equal for nodes that compute the same. For nodes with no graphs or types among their attributes.
std::pmr::string ComputationOf(const Graph& graph, const Node& node) {
  Key key;
  if (node.outputs.size() == 1 && HasWholeContent(graph.values[node.outputs[0]])) {
    // It does not matter from which tensors' shapes, or by which steps, the elements came.
    const ValueInfo& value = graph.values[node.outputs[0]];
    key.Add(static_cast<int64_t>(value.type.element_type));
    key.Add<int64_t>(*value.type.dims);
    for (const Expr element : *value.content) {
      key.Add(element.is_number() ? "number" : "symbol");
      key.Add(element.number().value_or(EncodeDim(element)));
    }
    return key.Take();
  }
  key.Add(node.domain);
  key.Add(node.op_type);
  key.Add<ValueId>(node.inputs);
  key.Add(std::ssize(node.outputs));
  for (const ValueId output : node.outputs) key.Add(output == kNoValue ? 0 : 1);
  for (const Attribute& attribute : node.attributes) {
    key.Add(attribute.name);
    key.Add<float>(attribute.floats);
    key.Add<int64_t>(attribute.ints);
    key.Add(std::ssize(attribute.strings) + std::ssize(attribute.tensors));
    for (const std::string& text : attribute.strings) key.Add(text);
    for (const Value& tensor : attribute.tensors) key.Add(tensor);
  }
  return key.Take();
}

bool IsPure(const Node& node) {
  return !IsRandom(node) && !node.has_subgraphs() &&
         std::all_of(node.attributes.begin(), node.attributes.end(),
                     [](const Attribute& attribute) { return attribute.types.empty(); });
}

// A graph of just `node`, whose inputs are constants.
Graph Isolate(const Graph& graph, const Node& node) {
  Graph single{.nodes = {node}, .opsets = graph.opsets};
  std::unordered_map<ValueId, ValueId> inputs;
  for (ValueId& input : single.nodes[0].inputs) {
    if (input == kNoValue) continue;
    const auto [entry, is_new] = inputs.try_emplace(input, single.values.size());
    if (is_new) single.values.push_back(graph.values[input]);
    input = entry->second;
  }
  for (ValueId& output : single.nodes[0].outputs) {
    if (output == kNoValue) continue;
    output = single.AddValue(graph.values[output].name, graph.values[output].type);
    single.outputs.push_back(output);
    std::optional<Shape>& dims = single.values[output].type.dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if ((*dims)[axis] < 0) (*dims)[axis] = EncodeDim(single.symbols->Leaf(output, axis));
    }
  }
  return single;
}

std::vector<ValueId> OutputsOf(const Node& node) {
  std::vector<ValueId> outputs = node.outputs;
  std::erase(outputs, kNoValue);
  return outputs;
}

}  // namespace

Simplifier::Simplifier(Graph& graph, const Folder& fold, size_t& room_to_fold)
    : graph_(graph), fold_(fold), room_to_fold_(room_to_fold), reader_counts_(graph.values.size()) {
  for (const ValueId output : graph.outputs) ++reader_counts_[output];
  computations_.reserve(graph.nodes.size());
}

void Simplifier::Expect(const std::vector<Node>& nodes) {
  reader_counts_.resize(graph_.values.size());
  for (const Node& node : nodes) {
    for (const ValueId read : node.Reads()) ++reader_counts_[read];
  }
  for (ValueId value = replacements_.size(); value < graph_.values.size(); ++value) {
    replacements_.push_back(value);
    if (graph_.values[value].constant) ShareIfSmall(value);
  }
}

bool Simplifier::ChooseBranch(Node& node) {
  if (!IsControlFlow(node) || node.op_type != "If") return false;
  const auto& condition = graph_.values[node.inputs[0]].content;
  if (!condition || condition->size() != 1 || !condition->front().is_number()) return false;
  MakeCall(node, std::move(BodiesOf(node)[condition->front() == 0 ? 1 : 0]->graphs[0]));
  --reader_counts_[node.inputs[0]];
  node.inputs.clear();
  return true;
}

void Simplifier::Redirect(Node& node) const {
  for (ValueId& input : node.inputs) {
    if (input != kNoValue) input = replacements_[input];
  }
  for (ValueId& capture : node.captures) capture = replacements_[capture];
}

const char* Simplifier::Absorb(const Node& node) {
  const std::vector<ValueId> outputs = OutputsOf(node);
  // Folding for nobody would be wasted work. Finish removes the node.
  if (std::all_of(outputs.begin(), outputs.end(),
                  [&](ValueId output) { return reader_counts_[output] == 0; })) {
    return nullptr;
  }
  const char* fate = "folded";
  if (ForwardsItsInput(node)) {
    Replace(node.outputs[0], node.inputs[0]);
    fate = "merged";
  } else if (!IsPure(node)) {
    return nullptr;
  } else if (!TakeKnownContent(node)) {
    std::pmr::vector<ValueId>& earlier_outputs = computations_[ComputationOf(graph_, node)];
    if (MergeWith(node, earlier_outputs)) {
      fate = "merged";
    } else {
      earlier_outputs.assign(outputs.begin(), outputs.end());
      if (!Fold(node)) return nullptr;
    }
  }
  ReleaseInputs(node);
  return fate;
}

std::vector<Node> Simplifier::Finish() {
  for (ValueId& output : graph_.outputs) output = replacements_[output];
  return RemoveDeadNodes(graph_);
}

bool Simplifier::ForwardsItsInput(const Node& node) const {
  if (!node.domain.empty()) return false;
  if (node.op_type == "Identity") return true;
  if (node.op_type == "Cast" || node.op_type == "CastLike") {
    const Type& type = graph_.values[node.inputs[0]].type;
    return type.is_defined() && SameType(type, graph_.values[node.outputs[0]].type) &&
           !IsNarrowFloat(type.element_type);
  }
  if (node.op_type != "Dropout") return false;
  const ValueId mask = node.outputs.size() > 1 ? node.outputs[1] : kNoValue;
  if (mask != kNoValue && reader_counts_[mask] > 0) return false;
  if (node.version < 7) {
    const Attribute* is_test = node.FindAttribute("is_test");
    return is_test != nullptr && is_test->ints[0] != 0;
  }
  const ValueId training = node.inputs.size() > 2 ? node.inputs[2] : kNoValue;
  return training == kNoValue || graph_.values[training].content == std::vector<Expr>{0};
}

bool Simplifier::TakeKnownContent(const Node& node) {
  std::vector<std::pair<ValueId, Value>> results;
  for (const ValueId output : OutputsOf(node)) {
    const ValueInfo& value = graph_.values[output];
    if (!value.content) return false;
    Result<Value> tensor = Value::Allocate(value.type.element_type, *value.type.dims);
    if (!tensor.ok()) return false;
    for (size_t i = 0; i < value.content->size(); ++i) {
      const std::optional<int64_t> number = (*value.content)[i].number();
      if (!number) return false;
      StoreInteger(*tensor, i, *number);
    }
    results.emplace_back(output, *std::move(tensor));
  }
  for (auto& [output, tensor] : results) SetConstant(output, std::move(tensor));
  return true;
}

bool Simplifier::MergeWith(const Node& node, std::span<const ValueId> earlier_outputs) {
  // What was folded and has had its last reader is gone.
  const auto is_gone = [&](ValueId value) { return replacements_[value] == kNoValue; };
  if (earlier_outputs.empty() ||
      std::any_of(earlier_outputs.begin(), earlier_outputs.end(), is_gone)) {
    return false;
  }
  const std::vector<ValueId> outputs = OutputsOf(node);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Replace(outputs[i], replacements_[earlier_outputs[i]]);
  }
  return true;
}

bool Simplifier::Fold(const Node& node) {
  // Providers fuse DequantizeLinear with its readers, to compute on the small weights.
  if (!fold_ || node.op_type == "DequantizeLinear") return false;
  size_t input_bytes = 0;
  for (const ValueId input : node.Reads()) {
    if (!graph_.values[input].constant) return false;
    input_bytes =
        std::min<size_t>(input_bytes + RoomOf(*graph_.values[input].constant), kMaxElements);
  }
  const size_t most = std::min(2 * input_bytes + kFoldSlackBytes, room_to_fold_);
  const std::vector<ValueId> outputs = OutputsOf(node);
  for (const ValueId output : outputs) {
    const Type& type = graph_.values[output].type;
    if (!type.is_tensor() || !type.is_defined()) return false;
    if (type.has_fixed_shape() && ByteSize(type.element_type, ElementCount(*type.dims)) > most) {
      return false;
    }
  }

  // Some sizes show only in the run. There is room for weights to be packed and widened.
  const auto budget =
      std::make_shared<Budget>("the room to fold a node",
                               8 * (input_bytes + most) + kTotalFoldSlackBytes, Budget::Current());
  const BudgetScope scope(budget);
  Result<std::vector<Value>> results = fold_(Isolate(graph_, node));
  if (!results.ok() || results->size() != outputs.size()) return false;
  std::vector<size_t> sizes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& result = (*results)[i];
    if (!result.is_tensor() || result.type() != graph_.values[outputs[i]].type.element_type)
      return false;
    sizes.push_back(RoomOf(Constant(result)));
  }
  if (std::reduce(sizes.begin(), sizes.end()) > most) return false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    room_to_fold_ -= folded_sizes_[outputs[i]] = sizes[i];
    SetConstant(outputs[i], std::move((*results)[i]));
  }
  return true;
}

void Simplifier::SetConstant(ValueId value, Value tensor) {
  graph_.SetConstant(value, std::make_shared<Constant>(std::move(tensor)));
  TrackContent(graph_.values[value]);
  ShareIfSmall(value);
}

// Exporters write a new constant for each use, which would hide common subexpressions.
void Simplifier::ShareIfSmall(ValueId constant) {
  if (graph_.values[constant].constant->byte_size() > kSmallConstantBytes) return;
  const Result<Value> tensor = graph_.values[constant].constant->Load();
  if (!tensor.ok()) return;
  Key key;
  key.Add(*tensor);
  const auto [entry, is_new] = small_constants_.try_emplace(key.Take(), constant);
  if (!is_new) Replace(constant, entry->second);
}

void Simplifier::Replace(ValueId value, ValueId replacement) {
  replacements_[value] = replacement;
  reader_counts_[replacement] += std::exchange(reader_counts_[value], 0);
}

// Lets go of weights at once, so that folding a chain of nodes does not keep each stage in memory.
void Simplifier::ReleaseInputs(const Node& node) {
  for (const ValueId input : node.Reads()) {
    std::shared_ptr<const Constant>& constant = graph_.values[input].constant;
    if (--reader_counts_[input] == 0 && constant && constant->byte_size() > kSmallConstantBytes) {
      constant.reset();
      if (const auto folded = folded_sizes_.extract(input)) room_to_fold_ += folded.mapped();
      replacements_[input] = kNoValue;
    }
  }
}

}  // namespace tenon::core
