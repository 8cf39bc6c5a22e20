// Between float32 and bytes that share one scale and zero point. Any thread may call.
#pragma once

#include <cstdint>

#include "cpu/kernels/isa.h"

namespace tenon::cpu {

struct Range {
  float min = 0;
  float max = 0;
};

// A byte stands for (byte - zero_point) * scale.
struct Quantization {
  float scale;
  int32_t zero_point;

  bool operator==(const Quantization&) const = default;
};

// Includes zero, and passes over NaN.
Range RangeOf(Isa isa, const float* x, int64_t count);

// Spreads uint8 over `range`, as DynamicQuantizeLinear does. If that is only zero, the scale is 1.
Quantization ChooseQuantization(Range range);

// Divides, rounds ties to even and saturates. NaN gives the least value.
void QuantizeBytes(Isa isa, const float* x, int64_t count, Quantization quantization,
                   bool is_signed, void* y);
void DequantizeBytes(Isa isa, const void* x, int64_t count, Quantization quantization,
                     bool is_signed, float* y);

// y = a + b, or its Relu, as if dequantised and quantised again, but for the rounding of the
// scales' ratios. All three have one type, and `y` may be `a` or `b`.
struct QuantizedSum {
  Quantization a;
  Quantization b;
  Quantization y;
  bool is_signed;
  bool rectifies;

  void Run(Isa isa, const void* first, const void* second, int64_t count, void* result) const;
};

}  // namespace tenon::cpu
