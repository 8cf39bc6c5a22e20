// Runs elementwise operators together, a few kilobytes at a time.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Makes one node of each tree of float32 arithmetic, activations, DequantizeLinear and
// QuantizeLinear whose inner results have one shape and one reader. No bit of a result changes.
// For last, since it takes what other fusions would.
void FuseElementwise(kit::Graph& graph, Isa isa);

}  // namespace tenon::cpu
