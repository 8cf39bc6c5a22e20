// The loop that matrix products, convolutions and attention share.
#pragma once

#include "matrix_units.cuh"

namespace tenon::gpu {

// An operand of a product gives a Line for each of its rows or columns, and a Line gives the Quad
// at any depth that is a multiple of four. Beyond the operand's end, either way, it is zeros.
struct StridedLine {
  Input x;
  int64_t first;
  int64_t stride;
  int64_t length;

  TENON_DEVICE Quad operator()(int64_t k) const {
    return LoadQuad(x, first + k * stride, stride, length - k);
  }
};

// The two Quads that a thread brings into each tile of an operand.
struct TileShare {
  static_assert(2 * 4 * kThreads == kTileSide * kTileDepth);

  // Neighbouring threads go the way in which the operand is dense.
  TENON_DEVICE explicit TileShare(bool has_dense_lines)
      : line(has_dense_lines ? ThreadIndex() / 4 : ThreadIndex() % kTileSide),
        depth(4 * (has_dense_lines ? ThreadIndex() % 4 : ThreadIndex() / kTileSide)) {}

  int line;
  int depth;  // Of the first. The second is half a tile deeper.
};

template <class Product>
using TilesOf = Tiles<typename Product::Element>;

// Leaves the product in tiles.c, where the block may use it until it calls this again. `a` and `b`
// are this thread's Lines, and may read what any thread left in tiles.c before the call.
template <class Product, class A, class B>
TENON_DEVICE void MultiplyTile(TilesOf<Product>& tiles, int64_t depth, TileShare of_a, const A& a,
                               TileShare of_b, const B& b) {
  constexpr int kHalf = kTileDepth / 2;
  Product product;
  Quad next_a[2];
  Quad next_b[2];
  // Each round loads the next tiles while it multiplies those of the round before.
  for (int64_t k = 0; k < depth + kTileDepth; k += kTileDepth) {
    if (k > 0) {
      TENON_UNROLL
      for (int i = 0; i < 2; ++i) {
        Product::Put(&tiles.a[of_a.line][of_a.depth + i * kHalf], next_a[i]);
        Product::Put(&tiles.b[of_b.line][of_b.depth + i * kHalf], next_b[i]);
      }
    }
    SyncBlock();
    if (k < depth) {
      TENON_UNROLL
      for (int i = 0; i < 2; ++i) {
        next_a[i] = a(k + of_a.depth + i * kHalf);
        next_b[i] = b(k + of_b.depth + i * kHalf);
      }
    }
    if (k > 0) {
      product.Add(tiles);
      SyncBlock();
    }
  }
  product.Store(tiles);
  SyncBlock();
}

// Launches Kernel<TileProduct<type>>.
template <template <class> class Kernel, class Args>
Error LaunchTiles(Stream stream, Type type, int64_t tiles, const Args& args) {
  if (type == TENON_FLOAT16) {
    return LaunchBlocks<Kernel<TileProduct<TENON_FLOAT16>>>(stream, tiles, args);
  }
  if (type == TENON_BFLOAT16) {
    return LaunchBlocks<Kernel<TileProduct<TENON_BFLOAT16>>>(stream, tiles, args);
  }
  return LaunchBlocks<Kernel<PlainTileProduct>>(stream, tiles, args);
}

}  // namespace tenon::gpu
