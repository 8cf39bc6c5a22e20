#include "graph/inner_values.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"

namespace tenon::core {
namespace {

// The edits that turn `part` into some stretch of `whole`.
size_t EditsToFit(std::string_view part, std::string_view whole) {
  std::vector<size_t> edits(whole.size() + 1);
  for (const char wanted : part) {
    size_t diagonal = edits[0]++;
    for (size_t i = 0; i < whole.size(); ++i) {
      const size_t substituted = diagonal + (whole[i] == wanted ? 0 : 1);
      diagonal = edits[i + 1];
      edits[i + 1] = std::min({substituted, edits[i] + 1, diagonal + 1});
    }
  }
  return *std::ranges::min_element(edits);
}

// Exporters' names are long, so users give a part of one as often as they mistype it.
std::string NamesLike(const Graph& graph, std::string_view name) {
  constexpr size_t kMostListed = 5;
  constexpr size_t kMostCompared = 256;  // Bounds the work, which grows with both lengths.
  const std::string wanted = LowerCase(name.substr(0, kMostCompared));
  std::vector<std::tuple<size_t, size_t, size_t>> ranks;  // Edits, length and index.
  for (size_t i = 0; i < graph.values.size(); ++i) {
    const std::string& other = graph.values[i].name;
    const size_t edits = EditsToFit(wanted, LowerCase(other.substr(0, kMostCompared)));
    if (!other.empty() && edits <= wanted.size() / 3) ranks.emplace_back(edits, other.size(), i);
  }
  std::ranges::sort(ranks);
  ranks.resize(std::min(ranks.size(), kMostListed));
  std::string names;
  for (const auto& [edits, length, i] : ranks) AppendItem(names, Quoted(graph.values[i].name));
  return names;
}

// The node in whose bodies a value of this name is computed, or null.
const Node* FindHolder(const Graph& graph, std::string_view name) {
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& body : attribute.graphs) {
        if (std::ranges::count(body.values, name, &ValueInfo::name) > 0) return &node;
        if (FindHolder(body, name) != nullptr) return &node;
      }
    }
  }
  return nullptr;
}

std::string AdviceOn(const Graph& graph, std::string_view name) {
  if (const Node* holder = FindHolder(graph, name)) {
    return Format("one lies inside {}, where it cannot be reached", Label(*holder));
  }
  std::string names;
  if (const auto node = std::ranges::find(graph.nodes, name, &Node::name);
      node != graph.nodes.end()) {
    for (const ValueId output : node->outputs) {
      if (output != kNoValue) AppendItem(names, Quoted(graph.values[output].name));
    }
    return Format("that is a node, which gives {}", names);
  }
  names = NamesLike(graph, name);
  if (!names.empty()) return "the nearest names are " + names;
  constexpr size_t kMostOutputs = 20;
  for (size_t i = 0; i < std::min(graph.outputs.size(), kMostOutputs); ++i) {
    AppendItem(names, Quoted(graph.values[graph.outputs[i]].name));
  }
  return Format("its outputs are {}{}", names, graph.outputs.size() > kMostOutputs ? ", ..." : "");
}

// The first value of each name.
Result<std::vector<ValueId>> FindValues(const Graph& graph, const std::vector<std::string>& names) {
  std::unordered_map<std::string_view, ValueId> index;
  for (size_t i = 0; i < graph.values.size(); ++i) index.emplace(graph.values[i].name, i);
  std::vector<ValueId> values;
  for (const std::string& name : names) {
    const auto found = index.find(name);
    if (found == index.end()) {
      return InvalidArgument("the model has no value {}; {}", Quoted(name), AdviceOn(graph, name));
    }
    values.push_back(found->second);
  }
  return values;
}

}  // namespace

Status AddOutputs(Graph& graph, const std::vector<std::string>& names, ResolveOptions options,
                  std::vector<DeclaredValue>& declared) {
  if (names.empty()) return {};
  // First, so that the values within functions exist, and each value has its true type.
  options.simplify = false;
  TENON_CHECK(Resolve(graph, options));
  std::unordered_set<std::string_view> known;
  for (const DeclaredValue& output : declared) known.insert(output.name);
  std::vector<std::string> added;
  for (const std::string& name : names) {
    if (known.insert(name).second) added.push_back(name);
  }
  TENON_TRY(const std::vector<ValueId> values, FindValues(graph, added));
  for (const ValueId value : values) {
    graph.outputs.push_back(value);
    declared.push_back({graph.values[value].name, Declare(graph.values[value].type)});
  }
  return {};
}

Status ReplaceValues(Graph& graph, const std::map<std::string, Value>& tensors) {
  if (tensors.empty()) return {};
  std::vector<ValueId> replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  TENON_TRY(const std::vector<ValueId> values, FindValues(graph, names));
  for (auto value = values.begin(); const auto& [name, tensor] : tensors) {
    ValueId& replacement = replacements[*value++];
    replacement = graph.AddValue(Format("{}#{}", name, graph.values.size()));
    graph.SetConstant(replacement, std::make_shared<Constant>(tensor));
  }
  for (Node& node : graph.nodes) {
    for (std::vector<ValueId>* reads : {&node.inputs, &node.captures}) {
      for (ValueId& read : *reads) {
        if (read != kNoValue) read = replacements[read];
      }
    }
  }
  return {};
}

}  // namespace tenon::core
