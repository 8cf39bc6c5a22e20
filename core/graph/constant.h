// Tensors that a model carries, or that were worked out from it.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/types.h>

#include <memory>

#include "memory/value.h"

namespace tenon::core {

class ByteSource;
class ThreadPool;

// A tensor of up to this many bytes is kept in memory, and written inline when it is exported.
inline constexpr size_t kSmallConstantBytes = 1024;

// A tensor in memory, or a range of a file or of the caller's bytes. Immutable: any thread may
// call.
class Constant {
 public:
  explicit Constant(Value tensor);
  // The caller has checked the type and shape, and that the elements lie within `source`.
  Constant(ElementType type, Shape shape, std::shared_ptr<const ByteSource> source,
           uint64_t offset);

  ElementType type() const { return type_; }
  Dims shape() const { return shape_; }
  int64_t element_count() const { return ElementCount(shape_); }
  size_t byte_size() const { return ByteSize(type_, element_count()); }
  bool in_memory() const { return source_ == nullptr; }
  // Where it lies, unless it is in memory.
  const ByteSource& source() const { return *source_; }
  uint64_t offset() const { return offset_; }
  // Null unless it is a small tensor of numbers.
  const Value* small_numbers() const {
    const bool small = type_ != ElementType::kString && byte_size() <= kSmallConstantBytes;
    return small && in_memory() ? &tensor_ : nullptr;
  }

  // The tensor, which must not be written. A range is read anew into memory of its own by each
  // call, so that a weight which has been packed takes no room here. A range of ModelSource::bytes
  // may be loaded only while those bytes live.
  Result<Value> Load(ThreadPool* pool = nullptr) const;
  // A part of its bytes, unless it is in memory.
  Status ReadRange(size_t begin, size_t length, void* destination) const;

 private:
  ElementType type_;
  Shape shape_;
  Value tensor_;
  std::shared_ptr<const ByteSource> source_;
  uint64_t offset_ = 0;
};

// None stands for null.
Result<std::vector<Value>> LoadAll(std::span<const std::shared_ptr<const Constant>> constants,
                                   ThreadPool& pool);

}  // namespace tenon::core
