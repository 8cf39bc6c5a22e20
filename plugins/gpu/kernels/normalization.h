// Softmax and normalisations, of floats. Unless said otherwise, y may be x.
#pragma once

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

struct SoftmaxArgs {
  Lines lines;
  bool is_log;
  Input x;
  Output y;

  constexpr int64_t line_count() const { return lines.count; }
};
Error Softmax(Stream stream, const SoftmaxArgs& args);

// y = (s - mean) / sqrt(variance + epsilon) * scale + bias, for each row of s = x + residual.
struct NormalizeArgs {
  int64_t rows;
  int64_t length;  // May be zero.
  float epsilon;
  bool centers;  // If not, the mean counts as zero.
  Broadcast x;
  Broadcast residual, scale, bias;  // These three, and the last two outputs, may be null.
  Output y;
  Output means, inverse_deviations;

  constexpr int64_t line_count() const { return rows; }
};
Error Normalize(Stream stream, const NormalizeArgs& args);

// A tensor seen as [any, channels, inner].
struct Channels {
  int64_t count;  // Of all elements.
  int64_t channels;
  int64_t inner;
};

struct BatchNormArgs {
  Channels shape;
  float epsilon;
  Input x, scale, bias, mean, variance;
  Output y;
};
Error BatchNorm(Stream stream, const BatchNormArgs& args);

struct LocalResponseArgs {
  Channels shape;
  int64_t size;
  float alpha, beta, bias;
  Input x;
  Output y;  // Not x.
};
Error LocalResponse(Stream stream, const LocalResponseArgs& args);

}  // namespace tenon::gpu
