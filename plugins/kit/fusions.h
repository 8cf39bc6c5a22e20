// Fusions that suit any provider. They expect a graph that AdaptOpsets has brought up to date, and
// fuse its fused_types alone. A provider that calls one must be able to lower the nodes that it
// makes.
#pragma once

#include "kit/graph.h"

namespace tenon::kit {

// Makes Gelu, Swish, Mish, HardSigmoid and HardSwish. The last may have HardSigmoid's attributes.
void FuseActivations(Graph& graph);

// Makes LayerNormalization, whose scale may be left out.
void FuseLayerNorm(Graph& graph);

// Private. LayerNormalization of the sum of inputs 0 and 3, which are alike in the normalised axes
// and broadcast in the others. Its "axis" is negative.
inline constexpr const char* kAddLayerNorm = "Add+LayerNormalization";
// Best run last, since a matrix product may add a residual for less.
void FuseAddLayerNorm(Graph& graph);

// Private. Softmax(scale * Q K + mask) V along the last axis, broadcast as by MatMul and Add.
//
// Inputs: Q, K and V, each of rank 2 or more; an optional mask; an optional condition, and the one
// number that replaces scores by it before the mask is added; then up to kMostAttentionScalars
// scalars. Attributes:
//   "fill_if"      The value of the condition at which a score is replaced.
//   "exponents"    1 or -1 for each scalar. The scale is the product of those powers.
//   "zero_nans"    Whether probabilities that are NaN count as zero.
//   kAttentionPerms  Optional. Q, K and V are transposed so before use, and the result after.
//                  Those of Q and of the result leave the last axis in place.
inline constexpr const char* kAttention = "FusedAttention";
inline constexpr const char* kAttentionPerms[] = {"q_perm", "k_perm", "v_perm", "y_perm"};
inline constexpr size_t kMostAttentionScalars = 8;
void FuseAttention(Graph& graph);

}  // namespace tenon::kit
