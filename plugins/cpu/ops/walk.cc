#include "cpu/ops/walk.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/transpose.h"
#include "kit/shapes.h"

namespace tenon::cpu {
namespace {

template <size_t kSize>
void CopySized(const char* source, int64_t from_step, char* destination, int64_t to_step,
               int64_t count) {
  constexpr auto kBytes = static_cast<int64_t>(kSize);
  if (from_step == 0 && to_step == 1) {
    char element[kSize];
    std::memcpy(element, source, kSize);
    for (int64_t i = 0; i < count; ++i) std::memcpy(destination + i * kBytes, element, kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(destination + i * to_step * kBytes, source + i * from_step * kBytes, kSize);
  }
}

void CopyPacked(int64_t bits, const uint8_t* source, int64_t from, int64_t from_step,
                uint8_t* destination, int64_t to, int64_t to_step, int64_t count) {
  const unsigned mask = (1u << bits) - 1;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t read = (from + i * from_step) * bits;
    const int64_t write = (to + i * to_step) * bits;
    const unsigned element = (source[read / 8] >> (read % 8)) & mask;
    uint8_t& byte = destination[write / 8];
    byte = (byte & ~(mask << (write % 8))) | (element << (write % 8));
  }
}

}  // namespace

Walk::Walk(Dims shape, std::span<const Shape> strides) : count_(ElementCount(shape)) {
  for (size_t dim = shape.size(); count_ > 0 && dim-- > 0;) {
    if (shape[dim] == 1) continue;
    Axis axis{shape[dim], {}};
    bool continues = !axes_.empty();
    for (size_t k = 0; k < strides.size(); ++k) {
      axis.strides[k] = strides[k][dim];
      continues = continues && axis.strides[k] == axes_.back().strides[k] * axes_.back().size;
    }
    if (continues) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, {}});
}

void Walk::ForRows(int64_t begin, int64_t end, const void* state,
                   void (*visit)(const void*, int64_t, const Offsets&, int64_t)) const {
  if (begin >= end) return;
  int64_t position[64];  // Every axis at least doubles the count, so there are fewer than this.
  Offsets offsets{};
  const auto move = [&](size_t axis, int64_t distance) {
    position[axis] += distance;
    for (size_t k = 0; k < kMaxOperands; ++k) offsets[k] += distance * axes_[axis].strides[k];
  };
  int64_t rest = begin;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    position[axis] = 0;
    move(axis, rest % axes_[axis].size);
    rest /= axes_[axis].size;
  }
  for (int64_t index = begin; index < end;) {
    const int64_t length = std::min(axes_[0].size - position[0], end - index);
    visit(state, index, offsets, length);
    index += length;
    move(0, -position[0]);
    for (size_t axis = 1; axis < axes_.size(); ++axis) {
      move(axis, 1);
      if (position[axis] < axes_[axis].size) break;
      move(axis, -position[axis]);
    }
  }
}

StridedCopy::StridedCopy(ElementType type, Dims shape, Placement from)
    : StridedCopy(type, shape, std::move(from), {kit::StridesOf(shape)}) {}

StridedCopy::StridedCopy(ElementType type, Dims shape, Placement from, Placement to)
    : bits_(static_cast<int64_t>(BitsOf(type))),
      from_offset_(from.offset),
      to_offset_(to.offset),
      walk_(shape, std::array{std::move(from.strides), std::move(to.strides)}) {
  JoinShortRows();
  if (bits_ < 8 || walk_.steps()[0] <= 1 || walk_.steps()[1] != 1) return;
  Shape batch;
  std::array<Shape, 2> batch_strides;
  for (size_t i = walk_.axes().size(); i-- > 1;) {
    const Walk::Axis& axis = walk_.axes()[i];
    if (axis.strides[0] == 1 && across_.size == 0) {
      across_ = axis;
      continue;
    }
    batch.push_back(axis.size);
    for (size_t k = 0; k < 2; ++k) batch_strides[k].push_back(axis.strides[k]);
  }
  if (across_.size > 0) matrices_.emplace(batch, batch_strides);
}

// Takes a dense row of a few bytes for one wider element.
void StridedCopy::JoinShortRows() {
  constexpr int64_t kWidestBits = 128;
  const int64_t length = walk_.axes()[0].size;
  if (bits_ < 8 || walk_.steps() != Walk::Offsets{1, 1} || length * bits_ > kWidestBits ||
      !std::has_single_bit(static_cast<uint64_t>(length)) || from_offset_ % length != 0 ||
      to_offset_ % length != 0) {
    return;
  }
  Shape shape;
  std::array<Shape, 2> strides;
  for (size_t i = walk_.axes().size(); i-- > 1;) {
    const Walk::Axis& axis = walk_.axes()[i];
    shape.push_back(axis.size);
    for (size_t k = 0; k < 2; ++k) {
      if (axis.strides[k] % length != 0) return;
      strides[k].push_back(axis.strides[k] / length);
    }
  }
  walk_ = Walk(shape, strides);
  bits_ *= length;
  from_offset_ /= length;
  to_offset_ /= length;
}

Status StridedCopy::Run(plugin::ThreadPool pool, const void* source, void* destination) const {
  if (matrices_) {
    return RunTransposed(pool, static_cast<const char*>(source), static_cast<char*>(destination));
  }
  const Walk::Offsets& steps = walk_.steps();
  return pool.ForRanges(walk_.count(), CopyGrain(bits_), [&](int64_t begin, int64_t end) {
    walk_.ForRows(begin, end, [&](int64_t, const Walk::Offsets& at, int64_t length) {
      CopyElements(bits_, source, from_offset_ + at[0], steps[0], destination, to_offset_ + at[1],
                   steps[1], length);
    });
  });
}

// Threads share the work in strips along the longer side of each matrix.
Status StridedCopy::RunTransposed(plugin::ThreadPool pool, const char* source,
                                  char* destination) const {
  constexpr int64_t kStrip = 256;
  const int64_t size = bits_ / 8;
  const Walk::Axis& along = walk_.axes()[0];
  const bool cut_along = along.size > across_.size;
  const Walk::Axis& cut = cut_along ? along : across_;
  const int64_t strips = (cut.size + kStrip - 1) / kStrip;
  const auto copy_strip = [&](int64_t item) {
    const int64_t first = item % strips * kStrip;
    const int64_t width = std::min(kStrip, cut.size - first);
    matrices_->ForRows(
        item / strips, item / strips + 1, [&](int64_t, const Walk::Offsets& at, int64_t) {
          const int64_t from = from_offset_ + at[0] + first * cut.strides[0];
          const int64_t to = to_offset_ + at[1] + first * cut.strides[1];
          TransposeMatrix(size, cut_along ? width : along.size, cut_along ? across_.size : width,
                          source + from * size, along.strides[0], destination + to * size,
                          across_.strides[1]);
        });
  };
  return pool.ForRanges(matrices_->count() * strips,
                        CopyGrain(bits_, along.size * across_.size / strips),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t item = begin; item < end; ++item) copy_strip(item);
                        });
}

void CopyElements(int64_t bits, const void* source, int64_t from, int64_t from_step,
                  void* destination, int64_t to, int64_t to_step, int64_t count) {
  if (bits < 8) {
    return CopyPacked(bits, static_cast<const uint8_t*>(source), from, from_step,
                      static_cast<uint8_t*>(destination), to, to_step, count);
  }
  const int64_t size = bits / 8;
  const char* read = static_cast<const char*>(source) + from * size;
  char* write = static_cast<char*>(destination) + to * size;
  if (from_step == 1 && to_step == 1 && count > 1) {
    std::memcpy(write, read, count * size);
    return;
  }
  static_assert(sizeof(TenonString) == 16);
  switch (size) {
    case 1:
      return CopySized<1>(read, from_step, write, to_step, count);
    case 2:
      return CopySized<2>(read, from_step, write, to_step, count);
    case 4:
      return CopySized<4>(read, from_step, write, to_step, count);
    case 8:
      return CopySized<8>(read, from_step, write, to_step, count);
    default:
      return CopySized<16>(read, from_step, write, to_step, count);
  }
}

int64_t CopyGrain(int64_t bits, int64_t elements) {
  if (bits < 8) return kMaxElements;
  return kGrainBytes / std::max<int64_t>(elements * (bits / 8), 1);
}

void ClearPadding(const plugin::OutputTensor& output) {
  if (BitsOf(output.type()) < 8 && output.byte_size() > 0) {
    output.data<uint8_t>()[output.byte_size() - 1] = 0;
  }
}

}  // namespace tenon::cpu
