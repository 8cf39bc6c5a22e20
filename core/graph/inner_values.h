// Reaching the values inside a model by their names. A failure lists those most like the one given.
#pragma once

#include <tenon/plugin/result.h>

#include <map>
#include <string>
#include <vector>

#include "graph/resolve.h"

namespace tenon::core {

// Resolves the graph without simplifying it, makes the named values its last outputs, and appends
// them to `declared`. A name that is there already is skipped.
Status AddOutputs(Graph& graph, const std::vector<std::string>& names, ResolveOptions options,
                  std::vector<DeclaredValue>& declared);

// Makes the nodes that read each named value read its tensor instead. The graph's outputs stay what
// their nodes compute. For a graph that has not been resolved yet.
Status ReplaceValues(Graph& graph, const std::map<std::string, Value>& tensors);

}  // namespace tenon::core
