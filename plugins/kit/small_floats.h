// Floating-point types of 16 bits and fewer, held as their bits.
#pragma once

#include <tenon/plugin/half.h>
#include <tenon/plugin/types.h>

#include <cstdint>

namespace tenon::kit {

using plugin::Bfloat16ToFloat;
using plugin::Float16ToFloat;
using plugin::FloatToBfloat16;
using plugin::FloatToFloat16;

// `type` is float16 or bfloat16.
inline float HalfToFloat(ElementType type, uint16_t bits) {
  return type == ElementType::kFloat16 ? Float16ToFloat(bits) : Bfloat16ToFloat(bits);
}
inline uint16_t FloatToHalf(ElementType type, float value) {
  return type == ElementType::kFloat16 ? FloatToFloat16(value) : FloatToBfloat16(value);
}

// Whether `type` is one of the float8 types or float4e2m1.
bool IsTinyFloat(ElementType type);

// How a value that a tiny float cannot hold is treated.
struct TinyRounding {
  enum Direction { kUp, kDown, kNearest };
  bool saturate = true;  // If not, what is too large becomes infinity, or failing that NaN.
  bool saturate_infinity_in_fnuz = true;  // Before opset 24 it became NaN regardless.
  Direction e8m0_direction = kUp;         // The other types round to the nearest, ties to even.
};

// `type` must be a tiny float.
float TinyToFloat(ElementType type, uint8_t bits);
uint8_t FloatToTiny(ElementType type, float value, TinyRounding rounding);

}  // namespace tenon::kit
