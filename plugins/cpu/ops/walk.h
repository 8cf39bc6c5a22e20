// The one loop over the elements of strided tensors, and the copy that is built on it.
#pragma once

#include <tenon/plugin/host.h>
#include <tenon/plugin/tensor.h>

#include <array>
#include <vector>

#include "kit/shapes.h"

namespace tenon::cpu {

// Moving or mapping fewer bytes than this is not worth a second thread.
inline constexpr int64_t kGrainBytes = int64_t{1} << 16;

// Visits the elements of a shape in row-major order, in rows that are as long as the strides of
// its operands allow. Immutable, so any thread may use it.
class Walk {
 public:
  static constexpr size_t kMaxOperands = 3;
  using Offsets = std::array<int64_t, kMaxOperands>;  // In elements, one for each operand.

  struct Axis {
    int64_t size;
    Offsets strides;
  };

  // `strides` has a list for each operand, with an entry for each dimension. `shape` must be
  // within kMaxElements.
  Walk(Dims shape, std::span<const Shape> strides);

  int64_t count() const { return count_; }
  // What is left once ones are dropped and neighbours are merged: innermost first, and never none.
  std::span<const Axis> axes() const { return axes_; }
  // The distance between neighbours within a row.
  const Offsets& steps() const { return axes_[0].strides; }

  // Calls visit(index, offsets, length) for each row, or part of one, in the elements
  // [begin, end). `index` counts elements, so it is also the offset in a dense operand.
  template <class F>
  void ForRows(int64_t begin, int64_t end, const F& visit) const {
    ForRows(begin, end, &visit,
            [](const void* state, int64_t index, const Offsets& offsets, int64_t length) {
              (*static_cast<const F*>(state))(index, offsets, length);
            });
  }

 private:
  void ForRows(int64_t begin, int64_t end, const void* state,
               void (*visit)(const void*, int64_t, const Offsets&, int64_t)) const;

  std::vector<Axis> axes_;
  int64_t count_;
};

using kit::Placement;

// Copies a box of `shape` from one tensor to another, for any element type. Immutable.
class StridedCopy {
 public:
  StridedCopy(ElementType type, Dims shape, Placement from, Placement to);
  // Into a dense tensor of that shape.
  StridedCopy(ElementType type, Dims shape, Placement from);

  // The elements that are read and those that are written must not overlap.
  Status Run(plugin::ThreadPool pool, const void* source, void* destination) const;

 private:
  void JoinShortRows();
  Status RunTransposed(plugin::ThreadPool pool, const char* source, char* destination) const;

  int64_t bits_;
  int64_t from_offset_;
  int64_t to_offset_;
  Walk walk_;
  // For a copy that is a batch of matrix transposes: the axis that is dense in the source, and
  // the walk over all but that one and the row.
  Walk::Axis across_{};
  std::optional<Walk> matrices_;
};

// Copies `count` elements of `bits` each. Positions and steps count elements. Elements below a
// byte share bytes, so only one thread at a time may write such a tensor.
void CopyElements(int64_t bits, const void* source, int64_t from, int64_t from_step,
                  void* destination, int64_t to, int64_t to_step, int64_t count);

// The same for one element, without a call for the common sizes.
inline void CopyElement(int64_t bits, const void* source, int64_t from, void* destination,
                        int64_t to) {
  const auto copy = [&](int64_t size) {
    __builtin_memcpy(static_cast<char*>(destination) + to * size,
                     static_cast<const char*>(source) + from * size, size);
  };
  bits == 32   ? copy(4)
  : bits == 64 ? copy(8)
               : CopyElements(bits, source, from, 1, destination, to, 1, 1);
}

// The grain for ForRanges over items that each write `elements` elements of `bits`.
int64_t CopyGrain(int64_t bits, int64_t elements = 1);

// Zeroes the last byte of an output whose elements leave part of it unused.
void ClearPadding(const plugin::OutputTensor& output);

}  // namespace tenon::cpu
