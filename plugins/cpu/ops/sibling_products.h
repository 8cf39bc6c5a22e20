// One step for the products of one input with several weights, such as attention's Q, K and V.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/graph.h"

namespace tenon::cpu {

// For a graph that has been through FuseProducts.
Status FuseSiblingProducts(kit::Graph& graph, ProductSettings settings);

}  // namespace tenon::cpu
