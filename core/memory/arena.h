// The block of memory in which a run's temporary values lie.
#pragma once

#include <algorithm>

#include "memory/allocator.h"

namespace tenon::core {

// Grows on demand, and gives its memory back once runs have long needed far less. For one thread.
class Arena {
 public:
  // Unless it `is_kept`, its memory goes back to the allocator after every run.
  explicit Arena(std::shared_ptr<Allocator> allocator, bool is_kept = true)
      : allocator_(std::move(allocator)), is_kept_(is_kept) {}

  // The content is lost when it grows. On a device it is null until something is needed.
  Result<std::byte*> Reserve(size_t size) {
    needed_in_run_ = std::max(needed_in_run_, size);
    if (size > buffer_.size() || (buffer_.data() == nullptr && allocator_->location().is_host())) {
      buffer_ = {};  // First, so that the two never exist together.
      TENON_TRY(buffer_, Buffer::Allocate(size, allocator_));
    }
    return buffer_.data();
  }

  size_t size() const { return buffer_.size(); }

  void EndRun() {
    const bool oversized = buffer_.size() > kAlwaysKept && needed_in_run_ < buffer_.size() / 4;
    oversized_runs_ = oversized ? oversized_runs_ + 1 : 0;
    needed_in_run_ = 0;
    if (oversized_runs_ == kPatience || !is_kept_) buffer_ = {};
  }

 private:
  static constexpr size_t kAlwaysKept = size_t{4} << 20;
  static constexpr int kPatience = 16;

  std::shared_ptr<Allocator> allocator_;
  bool is_kept_;
  Buffer buffer_;
  size_t needed_in_run_ = 0;
  int oversized_runs_ = 0;
};

}  // namespace tenon::core
