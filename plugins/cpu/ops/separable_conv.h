// One step for a depthwise convolution and the pointwise ones around it.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// For a graph that is channels-last.
Status FuseSeparableConvolutions(kit::Graph& graph, ProductSettings settings);

}  // namespace tenon::cpu
