// Decides who runs each node.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/resolve.h"
#include "host/operator_catalog.h"
#include "host/provider.h"
#include "session/partitioner.h"

namespace tenon::core {

struct Refusal {
  int provider;  // An index into the session's providers.
  std::string reason;
};

// A graph whose shape arithmetic has been extracted, if it is to be optimised.
struct Placement {
  Graph graph;
  std::vector<Owner> owners;                        // For each node.
  std::vector<std::vector<Refusal>> refusals;       // Likewise, in order of preference.
  std::map<size_t, std::vector<Placement>> bodies;  // Moved out of each node of control flow.
  std::string name;                                 // For a body: the attribute that held it.
  size_t first_node = 0;  // Nodes are numbered through a graph, and then through its bodies.
  std::map<ValueId, std::string> shape_operators;  // The operator that each formula replaced.
};

// Offers the nodes of a resolved graph, and of its bodies, to each provider in turn. One that
// nobody takes is replaced by ONNX's definition of it, and resolved with `options`. Those that are
// left are listed, with the reasons, in one failure.
Result<Placement> Place(Graph graph, const Providers& providers, PluginOperators& operators,
                        const ResolveOptions& options);

}  // namespace tenon::core
