// GCC would merge the loops over two taps' channels, which makes them about twice as slow.
#ifndef __clang__
#pragma GCC optimize("no-loop-unroll-and-jam")
#endif

#include "sampling.h"

#include <tenon/plugin/half.h>

#include <type_traits>

namespace tenon::deformable {
namespace {

float Widen(uint16_t half) { return plugin::Float16ToFloat(half); }
float Widen(float x) { return x; }
double Widen(double x) { return x; }

template <class T>
using Wide = decltype(Widen(T{}));

template <class T>
T Narrow(Wide<T> x) {
  if constexpr (std::is_same_v<T, uint16_t>) {
    return plugin::FloatToFloat16(x);
  } else {
    return x;
  }
}

template <class F>
F At(plugin::Tensor tensor, int64_t i) {
  if (tensor.type() == ElementType::kFloat32) return tensor.data<float>()[i];
  if (tensor.type() == ElementType::kFloat64) return static_cast<F>(tensor.data<double>()[i]);
  return Widen(tensor.data<uint16_t>()[i]);
}

// Appends those of the four keys around a point that lie in the level, with bilinear weights.
// `stride` is the distance between keys. Returns the new end of `taps`.
template <class F>
inline Tap* AddTaps(const Level& level, int64_t stride, F u, F v, F weight, Tap* taps) {
  const auto width = static_cast<F>(level.width), height = static_cast<F>(level.height);
  // Keys lie at the centres of their cells.
  const F x = u * width - F(0.5), y = v * height - F(0.5);
  // False for NaN too, so that what passes can be converted to an integer.
  if (!(x > -1 && x < width && y > -1 && y < height)) return taps;
  const int64_t left = x < 0 ? -1 : static_cast<int64_t>(x);
  const int64_t top = y < 0 ? -1 : static_cast<int64_t>(y);
  const F right_share = x - static_cast<F>(left), bottom_share = y - static_cast<F>(top);
  const auto add = [&](int64_t row, int64_t column, F share) {
    if (row < 0 || row >= level.height || column < 0 || column >= level.width) return;
    *taps++ = {(level.start + row * level.width + column) * stride, share * weight};
  };
  add(top, left, (1 - bottom_share) * (1 - right_share));
  add(top, left + 1, (1 - bottom_share) * right_share);
  add(top + 1, left, bottom_share * (1 - right_share));
  add(top + 1, left + 1, bottom_share * right_share);
  return taps;
}

// Sums whole blocks of kBlock channels from `channel` on, which stay in registers meanwhile.
// Returns the first channel that is left.
template <int kBlock, class T>
int64_t SumBlocks(std::span<const Tap> taps, const T* value, int64_t channel, int64_t channels,
                  T* output) {
  for (; channel + kBlock <= channels; channel += kBlock) {
    Wide<T> sums[kBlock] = {};
    for (const Tap& tap : taps) {
      const T* key = value + tap.offset + channel;
      const auto weight = static_cast<Wide<T>>(tap.weight);
      for (int i = 0; i < kBlock; ++i) sums[i] += weight * Widen(key[i]);
    }
    for (int i = 0; i < kBlock; ++i) output[channel + i] = Narrow<T>(sums[i]);
  }
  return channel;
}

}  // namespace

template <class T>
void Attend(const Problem<T>& problem, int64_t begin, int64_t end, Tap* taps) {
  using F = Wide<T>;
  const int64_t channels = problem.channels, stride = problem.heads * channels;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t image = row / (problem.queries * problem.heads), head = row % problem.heads;
    // With no keys there are no taps, and perhaps no memory to point into.
    const T* value = problem.value;
    if (problem.keys > 0) value += image * problem.keys * stride + head * channels;
    int64_t point = row * std::ssize(problem.levels) * problem.points;
    Tap* taps_end = taps;
    for (const Level& level : problem.levels) {
      for (const int64_t last = point + problem.points; point < last; ++point) {
        taps_end = AddTaps(level, stride, At<F>(problem.locations, 2 * point),
                           At<F>(problem.locations, 2 * point + 1), At<F>(problem.weights, point),
                           taps_end);
      }
    }
    T* output = problem.output + row * channels;
    int64_t done = SumBlocks<32>({taps, taps_end}, value, 0, channels, output);
    done = SumBlocks<8>({taps, taps_end}, value, done, channels, output);
    SumBlocks<1>({taps, taps_end}, value, done, channels, output);
  }
}

template void Attend(const Problem<float>&, int64_t, int64_t, Tap*);
template void Attend(const Problem<double>&, int64_t, int64_t, Tap*);
template void Attend(const Problem<uint16_t>&, int64_t, int64_t, Tap*);

}  // namespace tenon::deformable
