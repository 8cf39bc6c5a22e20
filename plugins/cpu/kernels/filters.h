// What the ways to convolve have in common.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/isa.h"
#include "cpu/kernels/transpose.h"

namespace tenon::cpu {

// The sizes of a convolution's weights, none of them zero.
struct Filters {
  int64_t groups;
  int64_t outputs;  // Channels in each group.
  int64_t inputs;   // Likewise.
  int64_t cells;

  bool IsDepthwise() const { return groups > 1 && outputs == 1 && inputs == 1; }
  int64_t depth() const { return cells * inputs; }
};

// Makes a column of each of `count` filters, which lie as in ONNX. Rows go by cell, then by input
// channel, and are `stride` elements apart.
inline void TransposeFilters(const Filters& filters, size_t element_size, int64_t count,
                             const void* weights, void* matrix, int64_t stride) {
  const int64_t depth = filters.depth();
  if (filters.cells == 1) {
    return TransposeMatrix(element_size, count, depth, weights, depth, matrix, stride);
  }
  for (int64_t c = 0; c < filters.inputs; ++c) {
    TransposeMatrix(element_size, count, filters.cells,
                    static_cast<const char*>(weights) + c * filters.cells * element_size, depth,
                    static_cast<char*>(matrix) + c * stride * element_size,
                    filters.inputs * stride);
  }
}

struct ConvolutionOperands {
  const float* input;
  const float* packed_filters;
  float* output;
  Epilogue epilogue;
  // As a Gemm's. bfloat16 needs one group, an even number of inputs, and no Winograd.
  Precision precision = Precision::kFloat32;
};

}  // namespace tenon::cpu
