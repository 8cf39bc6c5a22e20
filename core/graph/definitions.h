// ONNX defines some of its operators in terms of others, by a function body.
#pragma once

#include <tenon/plugin/result.h>

#include "graph/graph.h"

namespace tenon::core {

// Makes a resolved node of `graph` a call of its operator's body, and says whether there was one.
// The body's nodes remember `expansion`.
Result<bool> ExpandByDefinition(const Graph& graph, Node& node, Expansion expansion);

}  // namespace tenon::core
