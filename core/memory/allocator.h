// Where memory comes from.
#pragma once

#include <tenon/plugin/result.h>

#include <cstddef>
#include <memory>

#include "memory/budget.h"
#include "memory/location.h"

namespace tenon::core {

// Any thread may call.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual const Location& location() const { return Location::Host(); }
  // Never null, even for size 0. Tenon's own allocators align to TENON_ALIGNMENT.
  virtual Result<void*> Allocate(size_t size) = 0;
  virtual void Free(void* address) noexcept = 0;
  // Gives back what it holds for later use.
  virtual void Shrink() {}
};

const std::shared_ptr<Allocator>& HostAllocator();

// Owns one allocation, and keeps its allocator alive. Host memory counts against the current
// budget.
class Buffer {
 public:
  Buffer() = default;
  static Result<Buffer> Allocate(size_t size,
                                 const std::shared_ptr<Allocator>& allocator = HostAllocator());

  std::byte* data() const { return data_.get(); }
  size_t size() const { return data_ ? size_ : 0; }
  // For what goes with the allocation, and for taking it out of the budget.
  Charge& charge() { return charge_; }

 private:
  struct Deleter {
    std::shared_ptr<Allocator> allocator;
    void operator()(std::byte* address) const { allocator->Free(address); }
  };

  std::unique_ptr<std::byte, Deleter> data_;
  size_t size_ = 0;
  Charge charge_;
};

constexpr size_t Aligned(size_t size) {
  return (size + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
}

}  // namespace tenon::core
