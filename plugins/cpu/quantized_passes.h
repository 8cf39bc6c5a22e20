// The passes for quantised models. All but the last come before FuseProducts, which builds on them.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Lets a Conv or MatMul read the bytes that are dequantised for it, if its weights are constant.
void ReadBytesInProducts(kit::Graph& graph);

// Applies each DequantizeLinear of constants now, with any widening Cast or matrix Transpose after
// it, so that weights can be packed. A Gather instead reads the small table itself.
Status DequantizeWeights(kit::Graph& graph, Isa isa);

// Makes one product of a MatMulInteger, a Cast to float32 and a Mul by scales.
void FuseIntegerProducts(kit::Graph& graph);

// Lets a convolution of bytes do the QuantizeLinear that follows it.
void WriteBytesFromConvolutions(kit::Graph& graph);

}  // namespace tenon::cpu
