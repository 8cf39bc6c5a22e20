// Kernels for any Problem, which is a stack of products with these members:
//   count(), rows(), columns(), depth(), epilogue()
//   Row(matrix, row), Column(matrix, column)   Lines, as in tiled_product.cuh
//   has_dense_rows(), has_dense_columns()
//   OutputOffset(matrix, row, column), BiasColumn(matrix, column)
#pragma once

#include "gpu/kernels/activation.cuh"
#include "gpu/kernels/products.h"
#include "gpu/kernels/teams.cuh"
#include "gpu/kernels/tiled_product.cuh"

namespace tenon::gpu {

TENON_DEVICE void Finish(const Epilogue& epilogue, float sum, int64_t offset, int64_t row,
                         int64_t bias_column) {
  sum *= epilogue.alpha;
  if (epilogue.bias.data != nullptr) {
    const int64_t at = row * epilogue.bias_row_stride + bias_column * epilogue.bias_column_stride;
    sum += epilogue.beta * LoadFloat(epilogue.bias, at);
  }
  if (epilogue.residual.data != nullptr) sum += LoadFloat(epilogue.residual, offset);
  StoreFloat(epilogue.y, offset, Activate(epilogue.activation, sum));
}

template <class Problem>
constexpr int64_t TileCount(const Problem& problem) {
  return problem.count() * CeilDiv(problem.rows(), kTileSide) *
         CeilDiv(problem.columns(), kTileSide);
}

template <class Product>
struct TiledKernel {
  template <class Problem>
  TENON_DEVICE static void Run(const Problem& problem) {
    auto& tiles = Shared<TilesOf<Product>>();
    const int64_t down = CeilDiv(problem.rows(), kTileSide);
    const int64_t across = CeilDiv(problem.columns(), kTileSide);
    const TileShare of_a(problem.has_dense_rows());
    const TileShare of_b(problem.has_dense_columns());
    for (int64_t tile = BlockIndex(); tile < TileCount(problem); tile += BlockCount()) {
      const int64_t left = tile % across * kTileSide;
      const int64_t top = tile / across % down * kTileSide;
      const int64_t matrix = tile / across / down;
      MultiplyTile<Product>(tiles, problem.depth(), of_a, problem.Row(matrix, top + of_a.line),
                            of_b, problem.Column(matrix, left + of_b.line));
      const int64_t column = left + ThreadIndex() % kTileSide;
      if (column >= problem.columns()) continue;
      const int64_t end = Min(top + kTileSide, problem.rows());
      for (int64_t row = top + ThreadIndex() / kTileSide; row < end; row += kThreads / kTileSide) {
        Finish(problem.epilogue(), tiles.c[row - top][column - left],
               problem.OutputOffset(matrix, row, column), row, problem.BiasColumn(matrix, column));
      }
    }
  }
};

// For so few rows that reading B is all the cost, as in decoding. A team takes a column.
struct ThinKernel {
  static constexpr int kMostRows = 4;

  template <class Problem>
  TENON_DEVICE static void Run(const Problem& problem, const Team& team, int64_t line) {
    const int64_t matrix = line / problem.columns();
    const int64_t column = line % problem.columns();
    const auto b = problem.Column(matrix, column);
    const auto first_row = problem.Row(matrix, 0);
    const int64_t row_step = problem.Row(matrix, 1).first - first_row.first;
    // They stay in registers only if the loops over rows unroll, which hipcc does not do past a
    // break.
    float sums[kMostRows] = {};
    for (int64_t k = 4 * team.rank; k < problem.depth(); k += 4 * team.size) {
      const Quad weights = b(k);
      StridedLine a = first_row;
      TENON_UNROLL
      for (int row = 0; row < kMostRows; ++row, a.first += row_step) {
        if (row >= problem.rows()) continue;
        const Quad x = a(k);
        TENON_UNROLL
        for (int j = 0; j < 4; ++j) sums[row] += x.at[j] * weights.at[j];
      }
    }
    TENON_UNROLL
    for (int row = 0; row < kMostRows; ++row) {
      if (row >= problem.rows()) continue;
      const float sum = team.Sum(sums[row]);
      if (team.rank != 0) continue;
      Finish(problem.epilogue(), sum, problem.OutputOffset(matrix, row, column), row, column);
    }
  }
};

}  // namespace tenon::gpu
