// Kernels that run along lines of a tensor. Floats are summed in float32, and integers wrap around.
#pragma once

#include <cstddef>

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

// The last three are for floats alone.
enum class Reduction { kSum, kMean, kProd, kMax, kMin, kL1, kSumSquare, kL2, kLogSum, kLogSumExp };

struct ReduceArgs {
  Reduction reduction;
  int64_t outputs;
  int64_t terms;  // Of each output. May be zero.
  Walk kept;      // From an output to its first term,
  Walk reduced;   // and on to the others.
  Input x;
  Output y;

  constexpr int64_t line_count() const { return outputs; }
};
Error Reduce(Stream stream, const ReduceArgs& args);

// NaN beats every number.
struct ArgExtremeArgs {
  Lines lines;
  bool largest;
  bool last;  // Which of equal elements wins.
  Input x;
  void* positions;  // int64s.

  constexpr int64_t line_count() const { return lines.count; }
};
Error ArgExtreme(Stream stream, const ArgExtremeArgs& args);

struct AccumulateArgs {
  Lines lines;
  bool multiply, exclusive, reverse;
  Input x;
  Output y;  // May be x.
};
Error Accumulate(Stream stream, const AccumulateArgs& args);

// Sorted, with equal elements in their order. NaN is the largest. A line is shorter than 2^32.
struct TopKArgs {
  Lines lines;
  int64_t k;
  bool largest;
  int size;  // Of an element, in bytes.
  Input x;
  void* values;  // Either of these two may be null.
  void* positions;
  void* scratch;
};
size_t TopKScratchSize(const TopKArgs& args);
Error TopK(Stream stream, const TopKArgs& args);

}  // namespace tenon::gpu
