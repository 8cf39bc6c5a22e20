#include "cpu/kernels/quantize.h"

#include <cmath>

#include "cpu/kernels/integer_microkernels.h"

namespace tenon::cpu {

Range RangeOf(Isa isa, const float* x, int64_t count) {
  Range range;
  IntegerMicrokernelsFor(isa).widen_range(x, count, range.min, range.max);
  return range;
}

Quantization ChooseQuantization(Range range) {
  const float scale = range.max == range.min ? 1 : (range.max - range.min) / UINT8_MAX;
  const float zero_point = std::fmin(std::fmax(-range.min / scale, 0.0F), float{UINT8_MAX});
  return {scale, static_cast<int32_t>(std::nearbyint(zero_point))};
}

void QuantizeBytes(Isa isa, const float* x, int64_t count, Quantization quantization,
                   bool is_signed, void* y) {
  IntegerMicrokernelsFor(isa).quantize(x, count, quantization.scale, quantization.zero_point,
                                       is_signed ? INT8_MIN : 0, static_cast<uint8_t*>(y));
}

void DequantizeBytes(Isa isa, const void* x, int64_t count, Quantization quantization,
                     bool is_signed, float* y) {
  IntegerMicrokernelsFor(isa).dequantize(static_cast<const uint8_t*>(x), count, quantization.scale,
                                         quantization.zero_point, is_signed ? INT8_MIN : 0, y);
}

void QuantizedSum::Run(Isa isa, const void* first, const void* second, int64_t count,
                       void* result) const {
  const int32_t least = is_signed ? INT8_MIN : 0;
  const auto min = static_cast<float>(least - y.zero_point);
  const ByteSum sum{.flip = static_cast<uint8_t>(least),
                    .a_zero_point = a.zero_point - least,
                    .b_zero_point = b.zero_point - least,
                    .a_factor = a.scale / y.scale,
                    .b_factor = b.scale / y.scale,
                    .range = {rectifies ? 0 : min, min + UINT8_MAX, y.zero_point}};
  IntegerMicrokernelsFor(isa).add_bytes(static_cast<const uint8_t*>(first),
                                        static_cast<const uint8_t*>(second), count, sum,
                                        static_cast<uint8_t*>(result));
}

}  // namespace tenon::cpu
