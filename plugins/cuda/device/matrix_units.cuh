// Products of 16-bit tiles on tensor cores. See PlainTileProduct.
#pragma once

#include <cuda_bf16.h>
#include <mma.h>

#include <type_traits>

#include "gpu/kernels/tile.cuh"

namespace tenon::gpu {

// Each of the eight warps has 16 rows and 32 columns of the tile.
template <Type kType>
class TileProduct {
 public:
  using Element = uint16_t;

  TENON_DEVICE TileProduct() {
    TENON_UNROLL
    for (auto& sums : sums_) nvcuda::wmma::fill_fragment(sums, 0.0F);
  }

  TENON_DEVICE static void Put(Element* destination, Quad quad) {
    HalfQuad halves;
    TENON_UNROLL
    for (int j = 0; j < 4; ++j) halves.at[j] = Narrow(kType, quad.at[j]);
    *reinterpret_cast<HalfQuad*>(destination) = halves;
  }

  TENON_DEVICE void Add(const Tiles<Element>& tiles) {
    namespace wmma = nvcuda::wmma;
    using Number = std::conditional_t<kType == TENON_FLOAT16, __half, __nv_bfloat16>;
    TENON_UNROLL
    for (int k = 0; k < kTileDepth; k += kSide) {
      wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, Number, wmma::row_major> a;
      wmma::load_matrix_sync(a, reinterpret_cast<const Number*>(&tiles.a[Top()][k]), kStride);
      TENON_UNROLL
      for (int i = 0; i < 2; ++i) {
        wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, Number, wmma::col_major> b;
        wmma::load_matrix_sync(b, reinterpret_cast<const Number*>(&tiles.b[Left(i)][k]), kStride);
        wmma::mma_sync(sums_[i], a, b, sums_[i]);
      }
    }
  }

  TENON_DEVICE void Store(Tiles<Element>& tiles) const {
    TENON_UNROLL
    for (int i = 0; i < 2; ++i) {
      nvcuda::wmma::store_matrix_sync(&tiles.c[Top()][Left(i)], sums_[i],
                                      Tiles<Element>::kResultStride, nvcuda::wmma::mem_row_major);
    }
  }

 private:
  static constexpr int kSide = 16;
  static constexpr int kStride = Tiles<Element>::kOperandStride;
  // A fragment must start at a multiple of 32 bytes, and its rows lie a multiple of 16 apart.
  static_assert(kStride * sizeof(Element) % 16 == 0 && Tiles<Element>::kResultStride % 4 == 0);
  static_assert(kThreads == 256 && kTileSide == 64);

  TENON_DEVICE static int Top() { return ThreadIndex() / 64 * kSide; }
  TENON_DEVICE static int Left(int i) { return (ThreadIndex() / 32 % 2 * 2 + i) * kSide; }

  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, kSide, kSide, kSide, float> sums_[2];
};

}  // namespace tenon::gpu
