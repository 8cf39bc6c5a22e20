// Kernels that move or make elements. `size` is that of one, in bytes: 1, 2, 4 or 8.
#pragma once

#include <cstddef>

#include "gpu/kernels/arguments.h"
#include "kit/padded_axis.h"

namespace tenon::gpu {

struct CopyArgs {
  int size;
  int64_t count;
  const void* source;
  Walk from;
  void* destination;
  Walk to;
};
Error Copy(Stream stream, CopyArgs args);
Error CopyBytes(Stream stream, void* destination, const void* source, int64_t count);

// The element is the low bytes of `bits`.
Error Fill(Stream stream, int size, uint64_t bits, void* destination, int64_t count);

// Copies a few words from the host, as the arguments of kernels. So they can be recorded, and need
// not outlive the call.
Error Upload(Stream stream, void* destination, const void* words, size_t word_count);

struct RangeArgs {
  Output y;  // Of float32 or of integers, which decides the pair that counts.
  int64_t count;
  double start, delta;
  int64_t integer_start, integer_delta;
};
Error Range(Stream stream, const RangeArgs& args);

// As kit::PlanPadding.
struct PadArgs {
  int size;
  int64_t count;
  kit::PadMode mode;
  int rank;
  kit::PaddedAxis axes[kMaxAxes];
  const void* x;
  const void* constant;  // Null for zero.
  void* y;
};
Error Pad(Stream stream, const PadArgs& args);

struct TriangleArgs {
  int size;
  int64_t count, rows, columns;
  bool keeps_upper;
  const void* diagonal;  // An int64, or null for zero.
  const void* x;
  void* y;  // May be x.
};
Error KeepTriangle(Stream stream, const TriangleArgs& args);

}  // namespace tenon::gpu
