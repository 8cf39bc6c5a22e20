// Has a provider compile one partition.
#pragma once

#include "session/assembler.h"
#include "session/partitioner.h"

namespace tenon::core {

// One graph, while it is compiled.
struct Compilation {
  const Graph& graph;
  size_t first_node;  // Its nodes' place in Session::nodes().
  GraphView view;
  Assembler assembler;

  size_t NumberOf(const Node& node) const { return first_node + (&node - graph.nodes.data()); }
};

// Adds the steps to the assembler. It holds the plugin to the partition's wiring.
Status CompilePartition(Compilation& compilation, const Partition& partition);

}  // namespace tenon::core
