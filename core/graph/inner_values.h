// Reaching the values inside a model by their names.
#pragma once

#include <tenon/plugin/result.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/resolve.h"

namespace tenon::core {

// A failure lists the names that are most like `name`.
Result<ValueId> FindValue(const Graph& graph, std::string_view name);

// Resolves the graph without simplifying it, makes the named values its last outputs, and appends
// them to `declared`. A name that is there already is skipped.
Status AddOutputs(Graph& graph, const std::vector<std::string>& names, ResolveOptions options,
                  std::vector<DeclaredValue>& declared);

// Makes the nodes that read each named value read its tensor instead. The graph's outputs stay what
// their nodes compute. For a graph that has not been resolved yet.
Status ReplaceValues(Graph& graph, const std::map<std::string, Value>& tensors);

}  // namespace tenon::core
