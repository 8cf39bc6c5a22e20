#include "verify/dataflow.h"

#include <algorithm>

#include "text.h"

namespace tenon::cli::verify {
namespace {

// From the most precise to the least.
constexpr ElementType kPrecisions[] = {ElementType::kUndefined, ElementType::kFloat64,
                                       ElementType::kFloat32, ElementType::kFloat16,
                                       ElementType::kBfloat16};

ElementType LessPrecise(ElementType a, ElementType b) {
  return std::ranges::find(kPrecisions, a) < std::ranges::find(kPrecisions, b) ? b : a;
}

ElementType FloatTypeOf(const ValueReport& value) {
  const std::string name = Split(value.type_text, "[").front();
  const auto* const type = std::ranges::find_if(
      kPrecisions, [&](ElementType candidate) { return NameOf(candidate) == name; });
  return type != std::end(kPrecisions) ? *type : ElementType::kUndefined;
}

// The runtime calls such a value "caller/name#number".
bool IsInsideFunction(const std::string& value) {
  const size_t mark = value.rfind('#');
  return mark != std::string::npos && value.find('/') < mark &&
         ParseInteger(value.substr(mark + 1)).has_value();
}

bool Draws(const NodeReport& node) {
  if (!node.domain.empty()) return false;
  // Only one that is told whether it is in training may be.
  if (node.op_type == "Dropout") return node.inputs.size() > 2 && !node.inputs[2].name.empty();
  return node.op_type.starts_with("Random") || node.op_type == "Bernoulli" ||
         node.op_type == "Multinomial";
}

bool IsInMainGraph(const NodeReport& node) { return node.parent < 0 && !node.outputs.empty(); }

}  // namespace

Dataflow::Dataflow(const Session& session) : nodes_(session.Explain()) {
  // A node takes on what its bodies do. They come after it.
  std::vector<Facts> own(nodes_.size());
  for (size_t i = nodes_.size(); i-- > 0;) {
    const NodeReport& node = nodes_[i];
    own[i].is_random |= Draws(node);
    for (const ValueReport& output : node.outputs) {
      own[i].precision = LessPrecise(own[i].precision, FloatTypeOf(output));
    }
    if (node.parent < 0) continue;
    own[node.parent].is_random |= own[i].is_random;
    own[node.parent].precision = LessPrecise(own[node.parent].precision, own[i].precision);
  }
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (!IsInMainGraph(nodes_[i])) continue;
    Facts facts{i, own[i].is_random, own[i].is_random, own[i].precision};
    for (const ValueReport& input : nodes_[i].inputs) {
      const Facts* const earlier = Find(input.name);
      if (earlier == nullptr) continue;
      facts.is_random |= earlier->is_random && IsInsideFunction(input.name);
      facts.depends_on_random |= earlier->depends_on_random;
      facts.precision = LessPrecise(facts.precision, earlier->precision);
    }
    for (const ValueReport& output : nodes_[i].outputs) {
      if (!output.name.empty()) values_[output.name] = facts;
    }
  }
}

const Dataflow::Facts* Dataflow::Find(const std::string& value) const {
  const auto found = values_.find(value);
  return found != values_.end() ? &found->second : nullptr;
}

const NodeReport* Dataflow::ProducerOf(const std::string& value) const {
  const Facts* const facts = Find(value);
  return facts != nullptr ? &nodes_[facts->producer] : nullptr;
}

Names Dataflow::Computed() const {
  NameSet names;
  for (const auto& [name, facts] : values_) {
    if (!IsInsideFunction(name)) names.insert(name);
  }
  return InOrder(names);
}

Names Dataflow::InOrder(const NameSet& values) const {
  std::set<std::pair<size_t, std::string>> ranked;
  for (const std::string& value : values) {
    const Facts* const facts = Find(value);
    ranked.emplace(facts != nullptr ? facts->producer + 1 : 0, value);
  }
  Names names;
  for (const auto& [rank, value] : ranked) names.push_back(value);
  return names;
}

Region Dataflow::Behind(std::span<const std::string> targets, const NameSet& borders) const {
  std::set<size_t> nodes;
  NameSet values(targets.begin(), targets.end());
  NameSet read_borders;
  NameSet sources;
  Names pending(targets.begin(), targets.end());
  while (!pending.empty()) {
    const Facts* const facts = Find(pending.back());
    pending.pop_back();
    if (facts == nullptr || !nodes.insert(facts->producer).second) continue;
    for (const ValueReport& input : nodes_[facts->producer].inputs) {
      const std::string& name = input.name;
      if (name.empty() || IsInsideFunction(name)) {
        pending.push_back(name);
      } else if (Find(name) == nullptr) {
        sources.insert(name);
      } else if (borders.contains(name) || IsRandom(name)) {
        read_borders.insert(name);
      } else {
        values.insert(name);
        pending.push_back(name);
      }
    }
  }
  return {{nodes.begin(), nodes.end()}, InOrder(values), InOrder(read_borders), InOrder(sources)};
}

bool Dataflow::IsRandom(const std::string& value) const {
  return Find(value) != nullptr && Find(value)->is_random;
}

bool Dataflow::DependsOnRandom(const std::string& value) const {
  return Find(value) != nullptr && Find(value)->depends_on_random;
}

ElementType Dataflow::PrecisionOf(const std::string& value, ElementType type) const {
  const Facts* const facts = Find(value);
  return facts != nullptr ? LessPrecise(type, facts->precision) : type;
}

NameSet StepBorders(std::span<const NodeReport> nodes) {
  std::map<std::string, const NodeReport*> producers;
  NameSet borders;
  for (const NodeReport& node : nodes) {
    // A formula of shapes reads no element, so it does not stand in a fusion's way.
    if (!IsInMainGraph(node) || node.fate == "shape") continue;
    for (const ValueReport& input : node.inputs) {
      const auto producer = producers.find(input.name);
      if (producer == producers.end()) continue;
      const std::vector<size_t>& steps = producer->second->steps;
      if (std::ranges::find_first_of(steps, node.steps) == steps.end()) borders.insert(input.name);
    }
    for (const ValueReport& output : node.outputs) producers[output.name] = &node;
  }
  return borders;
}

}  // namespace tenon::cli::verify
