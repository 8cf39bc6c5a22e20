// Tiles of every type are multiplied on the ordinary cores, in float32.
#pragma once

#include "gpu/kernels/tile.cuh"

namespace tenon::gpu {

template <Type>
using TileProduct = PlainTileProduct;

}  // namespace tenon::gpu
