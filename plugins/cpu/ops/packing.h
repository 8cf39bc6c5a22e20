// Packing a weight on the session's threads.
#pragma once

#include <tenon/plugin/builder.h>

#include <functional>

#include "cpu/kernels/gemm.h"
#include "kit/graph.h"

namespace tenon::cpu {

// Calls pack(first column, count) for runs of whole panels, from any thread.
template <class F>
Status PackByColumns(const plugin::Builder& builder, Isa isa, int64_t depth, int64_t columns,
                     F pack) {
  constexpr int64_t kElementsWorthAThread = 1 << 16;
  const int64_t run = RoundUp(CeilDiv(kElementsWorthAThread, depth + 1), PanelWidth(isa));
  return builder.pool().For(CeilDiv(columns, run), [&](int64_t part, int64_t) {
    pack(part * run, std::min(run, columns - part * run));
  });
}

// The constant right operand of a float32 Gemm, or a stack of them.
struct PackedWeights {
  const float* data = nullptr;
  Precision precision = Precision::kFloat32;
  int64_t matrix_size = 0;  // In floats.
};

struct WeightMatrices {
  std::vector<ValueId> sources;
  std::string layout;  // As for Builder::Pack.
  int64_t depth;
  int64_t columns;
  int64_t count = 1;
  // Writes what PackPanels would, for some columns of a matrix. Any thread may call it.
  std::function<void(std::span<const plugin::Tensor> sources, int64_t matrix, int64_t first_column,
                     int64_t columns, float* packed)>
      pack;
};

// An odd depth stays float32.
Result<PackedWeights> PackWeights(plugin::Builder& builder, ProductSettings settings,
                                  const WeightMatrices& matrices);
// For a constant of rank 2 or more that has elements.
Result<PackedWeights> PackWeights(plugin::Builder& builder, ProductSettings settings,
                                  const kit::Value& b, bool is_transposed);

}  // namespace tenon::cpu
