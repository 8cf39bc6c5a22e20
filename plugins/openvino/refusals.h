// The nodes that OpenVINO would accept and then get wrong. Integers are in integers.h.
#pragma once

#include <tenon/plugin/graph.h>

#include <string>
#include <vector>

namespace tenon::openvino {

// For each node: the reason to refuse it, or nothing.
std::vector<std::string> FindKnownFaults(const TenonGraph& graph);

}  // namespace tenon::openvino
