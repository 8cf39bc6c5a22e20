// Parts of a graph, and the values that cross their borders.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tenon::core {

// Some of a graph's nodes, with the values on their border.
struct Subgraph {
  std::vector<const Node*> nodes;  // In the graph's order.
  std::vector<ValueId> inputs;     // Read from outside, constants aside.
  std::vector<ValueId> outputs;    // Needed outside.
  // It has its own copy of the shape arithmetic that its nodes read. So its inputs are not the
  // results of that, but the tensors whose shapes go into it.
  bool computes_shapes = false;
};

// What each node needs from others, once some nodes do their own shape arithmetic.
class Dependencies {
 public:
  static constexpr int kNone = -1;

  // `computes_shapes` has an entry for each node. Borrows `graph`.
  Dependencies(const Graph& graph, const std::vector<bool>& computes_shapes);

  // The index of the node that gives `value`, or kNone.
  int ProducerOf(ValueId value) const { return producers_[value]; }
  const std::vector<ValueId>& ReadsOf(size_t node) const { return reads_[node]; }
  // False for shape arithmetic that all of its readers do themselves.
  bool IsNeeded(size_t node) const { return needed_[node]; }

  // Gathers the nodes of each group, and finds its border. A node of group kNone is in none.
  std::vector<Subgraph> Split(const std::vector<int>& group_of_node, size_t group_count) const;

 private:
  const Graph& graph_;
  std::vector<bool> computes_shapes_;
  std::vector<int> producers_;
  std::vector<std::vector<ValueId>> reads_;
  std::vector<bool> needed_;
};

// `chosen` has an entry for each node.
Subgraph SubgraphOf(const Graph& graph, const std::vector<bool>& chosen, bool computes_shapes);

}  // namespace tenon::core
