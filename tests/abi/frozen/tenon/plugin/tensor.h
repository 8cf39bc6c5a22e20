// A typed look at a TenonValue that is a tensor.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/types.h>

#include <span>

namespace tenon::plugin {

// Borrows the value. False when it stands for an input or output that was left out.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const TenonValue* value) : value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  const TenonValue* raw() const { return value_; }

  ElementType type() const { return static_cast<ElementType>(value_->element_type); }
  Dims shape() const { return {value_->dims, value_->rank}; }
  int64_t rank() const { return static_cast<int64_t>(value_->rank); }
  int64_t dim(int64_t axis) const { return value_->dims[axis]; }
  int64_t element_count() const { return ElementCount(shape()); }
  size_t byte_size() const { return ByteSize(type(), element_count()); }

  // Null for a tensor that was left out. T is not checked against type().
  template <class T = void>
  const T* data() const {
    return value_ != nullptr ? static_cast<const T*>(value_->data) : nullptr;
  }
  template <class T>
  std::span<const T> elements() const {
    return {data<T>(), static_cast<size_t>(element_count())};
  }

 private:
  const TenonValue* value_ = nullptr;
};

// A tensor that the step fills.
class OutputTensor : public Tensor {
 public:
  using Tensor::Tensor;

  template <class T = void>
  T* data() const {
    return raw() != nullptr ? static_cast<T*>(raw()->data) : nullptr;
  }
};

// Describes memory of the plugin's own to the host. The result borrows `shape` and `data`.
inline TenonValue DescribeTensor(ElementType type, Dims shape, const void* data) {
  return {.struct_size = sizeof(TenonValue),
          .kind = TENON_KIND_TENSOR,
          .element_type = static_cast<TenonElementType>(type),
          .rank = shape.size(),
          .dims = shape.data(),
          .data = const_cast<void*>(data)};
}

}  // namespace tenon::plugin
