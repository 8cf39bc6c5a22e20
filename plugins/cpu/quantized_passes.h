// The passes for quantised models. They come before FuseProducts, which builds on them.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Lets a Conv, MatMul or Gemm read the bytes that are dequantised for it, if its weights are
// constant.
void ReadBytesInProducts(kit::Graph& graph);

// Applies each DequantizeLinear of constants now, with any widening Cast or matrix Transpose after
// it, so that weights can be packed. A Gather instead reads the small table itself.
Status DequantizeWeights(kit::Graph& graph, Isa isa);

// Makes one product of a MatMulInteger, a Cast to float32 and a Mul by scales. It takes in a
// DynamicQuantizeLinear that nothing else needs.
void FuseIntegerProducts(kit::Graph& graph);

}  // namespace tenon::cpu
