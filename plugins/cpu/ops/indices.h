// How the operators that gather and scatter read their indices.
#pragma once

#include "cpu/ops/families.h"
#include "cpu/ops/walk.h"

namespace tenon::cpu {

// An int32 or int64 tensor of indices, which may count from the end.
class Indices {
 public:
  explicit Indices(Tensor tensor)
      : data_(tensor.data()),
        count_(tensor.element_count()),
        is_wide_(tensor.type() == ElementType::kInt64) {}

  // The indices are for axes of these sizes, in turn and then over again.
  Status Check(Dims sizes) const;

  // These two are for indices that have been checked.
  int64_t At(int64_t i, int64_t size) const { return Raw(i) < 0 ? Raw(i) + size : Raw(i); }
  // The row-major position that the i-th tuple names within the `batch`-th box of `sizes`.
  int64_t TupleAt(int64_t i, Dims sizes, int64_t batch = 0) const {
    int64_t next = i * std::ssize(sizes);
    int64_t position = batch;
    for (const int64_t size : sizes) position = position * size + At(next++, size);
    return position;
  }

 private:
  int64_t Raw(int64_t i) const {
    return is_wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

  const void* data_;
  int64_t count_;
  bool is_wide_;
};

// The elements of `data` that indices of another shape name, each along one axis. Immutable.
class ElementPicks {
 public:
  // `axis` may count from the end.
  static Result<ElementPicks> Make(Dims data, Dims indices, int64_t axis);

  Status Check(const Indices& indices) const { return indices.Check({&size_, 1}); }

  // Calls visit(i, offset in the data) for the checked indices [begin, end), in order.
  template <class F>
  void ForEach(const Indices& indices, int64_t begin, int64_t end, const F& visit) const {
    walk_.ForRows(begin, end, [&](int64_t first, const Walk::Offsets& at, int64_t length) {
      // Copies that no store can change.
      const auto [own_indices, own_visit] = std::pair(indices, visit);
      const auto [start, step, size, stride] = std::array{at[0], walk_.steps()[0], size_, stride_};
      for (int64_t i = 0; i < length; ++i) {
        own_visit(first + i, start + i * step + own_indices.At(first + i, size) * stride);
      }
    });
  }

 private:
  ElementPicks(int64_t size, int64_t stride, Walk walk)
      : size_(size), stride_(stride), walk_(std::move(walk)) {}

  int64_t size_;
  int64_t stride_;
  Walk walk_;  // Along the other axes.
};

}  // namespace tenon::cpu
