// The arithmetic of multi-scale deformable attention.
#pragma once

#include <tenon/plugin/tensor.h>

#include <cstdint>
#include <span>

namespace tenon::deformable {

// A feature map: `height` rows of `width` keys, from key number `start` on.
struct Level {
  int64_t height;
  int64_t width;
  int64_t start;
};

// A key that adds to a result.
struct Tap {
  int64_t offset;  // Of its channels, in elements from those of the first key.
  double weight;
};
inline constexpr int64_t kTapsPerPoint = 4;

// T is float, double, or uint16_t for float16, which is summed as float. The locations and the
// weights may each have any of those three types.
template <class T>
struct Problem {
  int64_t keys, heads, channels, queries, points;
  std::span<const Level> levels;  // Each lies within `keys`.
  const T* value;                 // [batch, keys, heads, channels]
  plugin::Tensor locations;       // [batch, queries, heads, levels, points, 2]: x and y
  plugin::Tensor weights;         // [batch, queries, heads, levels, points]
  T* output;                      // [batch, queries, heads, channels]
};

// Fills the output's rows of channels from `begin` to `end`. `taps` has room for kTapsPerPoint for
// each point of each level.
template <class T>
void Attend(const Problem<T>& problem, int64_t begin, int64_t end, Tap* taps);

}  // namespace tenon::deformable
