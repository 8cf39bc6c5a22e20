// The fusions that end in a QuantizeLinear.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Lets a convolution of bytes write bytes, and makes the steps of ops/byte_operators.h. For a graph
// that is channels-last.
void KeepBytes(kit::Graph& graph, Isa isa);

}  // namespace tenon::cpu
