// The tiles of two matrices in shared memory, and their product on any GPU's ordinary cores.
#pragma once

#include "gpu/kernels/elements.cuh"

namespace tenon::gpu {

constexpr int kTileSide = 64;
constexpr int kTileDepth = 32;

// Both operands have their depth last. Rows are padded, so that neighbours fall in different banks.
template <class Element>
struct Tiles {
  static constexpr int kOperandStride = kTileDepth + 16 / sizeof(Element);
  static constexpr int kResultStride = kTileSide + 4;

  alignas(32) Element a[kTileSide][kOperandStride];
  alignas(32) Element b[kTileSide][kOperandStride];
  alignas(32) float c[kTileSide][kResultStride];
};

// The sums of a tile, spread over the registers of a block. A platform's matrix_units.cuh has a
// TileProduct<Type> with these members, which is this one unless the hardware has better.
class PlainTileProduct {
 public:
  using Element = float;

  TENON_DEVICE static void Put(Element* destination, Quad quad) {
    *reinterpret_cast<Quad*>(destination) = quad;
  }

  // Adds a times the transpose of b.
  TENON_DEVICE void Add(const Tiles<Element>& tiles) {
    for (int k = 0; k < kTileDepth; k += 4) {
      Quad a[4];
      Quad b[4];
      TENON_UNROLL
      for (int i = 0; i < 4; ++i) {
        a[i] = *reinterpret_cast<const Quad*>(&tiles.a[Row(i)][k]);
        b[i] = *reinterpret_cast<const Quad*>(&tiles.b[Column(i)][k]);
      }
      TENON_UNROLL
      for (int i = 0; i < 16; ++i) {
        TENON_UNROLL
        for (int j = 0; j < 4; ++j) sums_[i] += a[i / 4].at[j] * b[i % 4].at[j];
      }
    }
  }

  TENON_DEVICE void Store(Tiles<Element>& tiles) const {
    TENON_UNROLL
    for (int i = 0; i < 16; ++i) tiles.c[Row(i / 4)][Column(i % 4)] = sums_[i];
  }

 private:
  static_assert(kThreads * 16 == kTileSide * kTileSide);

  TENON_DEVICE int Row(int i) const { return thread_ / 16 + 16 * i; }
  TENON_DEVICE int Column(int i) const { return thread_ % 16 + 16 * i; }

  int thread_ = ThreadIndex();
  float sums_[16] = {};
};

}  // namespace tenon::gpu
