// Values at run time: tensors, sequences, maps and empty optionals.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/types.h>

#include <memory>
#include <string_view>
#include <vector>

#include "memory/allocator.h"

namespace tenon::core {

// Copies share their elements, like shared pointers. The default is an empty optional, which also
// stands for "no value".
class Value {
 public:
  Value() = default;

  // Numbers start with any content, and strings empty. Fails on a bad type or shape.
  static Result<Value> Allocate(ElementType type, Dims shape,
                                const std::shared_ptr<Allocator>& allocator = HostAllocator());
  // A tensor of numbers over `size` bytes that the caller keeps alive. Fails if they are too few.
  static Result<Value> Borrow(ElementType type, Dims shape, void* data, size_t size,
                              const Location& location = Location::Host());
  static Value Sequence(std::vector<Value> members);
  static Value Map(Value keys, Value values);

  ValueKind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == ValueKind::kTensor; }
  bool is_none() const { return kind_ == ValueKind::kOptional; }
  // A sequence's members, or a map's keys and values.
  const std::vector<Value>& items() const { return items_; }

  bool holds_numbers() const { return is_tensor() && type_ != ElementType::kString; }
  bool is_borrowed() const { return is_tensor() && storage_ == nullptr; }
  // Only a tensor of numbers can lie on a device, and no sequence or map holds one that does.
  const Location& location() const { return device_ != nullptr ? *device_ : Location::Host(); }

  ElementType type() const { return type_; }
  Dims shape() const { return shape_; }
  int64_t element_count() const { return ElementCount(shape_); }
  size_t byte_size() const { return ByteSize(type_, element_count()); }
  // The elements of a string tensor are TenonStrings.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  std::string_view StringAt(size_t index) const;
  // Like running out of memory, exceeding the tensor's budget throws.
  void SetString(size_t index, std::string_view text) const;
  // Copies the text that the elements of a string tensor point to into the tensor's own storage.
  void OwnStrings() const;

  // For a sole owner. Its memory counts against no budget from now on.
  void LeaveBudget() const;

  // Another tensor over the same storage. The caller has checked that it fits.
  Value View(ElementType type, Dims shape, size_t byte_offset) const;
  // Becomes a tensor of numbers with any content, in the same place, if it is the sole owner of
  // storage that is large enough and not far too large.
  bool Recycle(ElementType type, Dims shape);
  // A copy that shares nothing. For values in host memory.
  Result<Value> Clone() const;
  // A value that may outlive any lender: it shares what this one owns, and copies what it borrows,
  // which must be in host memory.
  Result<Value> Retain() const;
  // Overwrites every element, from as many at `source`. For tensors in host memory.
  void CopyElementsFrom(const void* source) const;
  // Whether no other Value, and no lender, can reach any of the elements.
  bool IsSoleOwner() const;

 private:
  struct Storage;

  ValueKind kind_ = ValueKind::kOptional;
  ElementType type_ = ElementType::kUndefined;
  Shape shape_;
  void* data_ = nullptr;
  const Location* device_ = nullptr;
  std::shared_ptr<Storage> storage_;
  std::vector<Value> items_;
};

// The bytes that a tensor needs, or why there can be no such tensor.
Result<size_t> CheckedByteSize(ElementType type, Dims shape);

}  // namespace tenon::core
