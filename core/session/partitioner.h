// Groups the nodes of a graph into partitions.
#pragma once

#include <vector>

#include "host/graph_view.h"
#include "host/provider.h"

namespace tenon::core {

// Who runs a node.
struct Owner {
  static constexpr int kCore = -1;  // Shape arithmetic and control flow.
  static constexpr int kNobody = -2;

  int provider = kNobody;  // An index into the session's providers, or one of the above.
  // Set if an operator library supplies the step, on that provider's memory and stream.
  const TenonKernel* kernel = nullptr;

  bool operator==(const Owner&) const = default;
};

// The core's nodes and those with a kernel stand alone.
struct Partition {
  Owner owner;
  Subgraph subgraph;
};

// Every node has an owner. Partitions come in an order in which they can run, so they form no
// cycle, and each takes every node of its provider that is ready by then. Shape arithmetic that
// all of its readers do themselves is in none.
std::vector<Partition> PartitionGraph(const Graph& graph, const std::vector<Owner>& owners,
                                      const Providers& providers);

}  // namespace tenon::core
