#include "graph/subgraph.h"

#include <algorithm>

#include "graph/shape_values.h"

namespace tenon::core {

Dependencies::Dependencies(const Graph& graph, const std::vector<bool>& computes_shapes)
    : graph_(graph),
      computes_shapes_(computes_shapes),
      producers_(graph.values.size(), kNone),
      reads_(graph.nodes.size()),
      needed_(graph.nodes.size()) {
  const auto need = [&](ValueId value) {
    if (producers_[value] != kNone) needed_[producers_[value]] = true;
  };
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    std::vector<ValueId>& reads = reads_[index];
    for (const ValueId value : node.Reads()) {
      if (computes_shapes[index] && graph.values[value].from_shapes) {
        const std::vector<ValueId>& measured = graph.nodes[producers_[value]].inputs;
        reads.insert(reads.end(), measured.begin(), measured.end());
      } else {
        reads.push_back(value);
        need(value);
      }
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) producers_[output] = index;
    }
    needed_[index] = !IsShapeValue(node);
  }
  for (const ValueId output : graph.outputs) need(output);
}

std::vector<Subgraph> Dependencies::Split(const std::vector<int>& group_of_node,
                                          size_t group_count) const {
  const auto group_of_value = [&](ValueId value) {
    return producers_[value] == kNone ? kNone : group_of_node[producers_[value]];
  };
  std::vector<Subgraph> groups(group_count);
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    if (!needed_[i]) continue;
    const int group = group_of_node[i];
    if (group != kNone) {
      groups[group].nodes.push_back(&graph_.nodes[i]);
      groups[group].computes_shapes = computes_shapes_[i];
    }
    for (const ValueId value : reads_[i]) {
      const int source = group_of_value(value);
      if (source == group || graph_.values[value].constant) continue;
      if (group != kNone) groups[group].inputs.push_back(value);
      if (source != kNone) groups[source].outputs.push_back(value);
    }
  }
  for (const ValueId value : graph_.outputs) {
    if (group_of_value(value) != kNone) groups[group_of_value(value)].outputs.push_back(value);
  }
  for (Subgraph& group : groups) {
    for (std::vector<ValueId>* border : {&group.inputs, &group.outputs}) {
      std::ranges::sort(*border);
      border->erase(std::unique(border->begin(), border->end()), border->end());
    }
  }
  return groups;
}

Subgraph SubgraphOf(const Graph& graph, const std::vector<bool>& chosen, bool computes_shapes) {
  std::vector<int> groups(chosen.size());
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = chosen[i] ? 0 : Dependencies::kNone;
  const Dependencies dependencies(graph,
                                  computes_shapes ? chosen : std::vector<bool>(chosen.size()));
  return std::move(dependencies.Split(groups, 1).front());
}

}  // namespace tenon::core
