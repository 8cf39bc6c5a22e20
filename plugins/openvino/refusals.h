// The nodes that OpenVINO would accept and then get wrong.
#pragma once

#include <tenon/plugin/graph.h>
#include <tenon/plugin/result.h>

namespace tenon::openvino {

// Fails with the reason for such a node. Integers are for IntegerUses to judge.
Status CheckForKnownFaults(const TenonNode& node);

}  // namespace tenon::openvino
