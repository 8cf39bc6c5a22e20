// Host memory that many sessions take turns with.
#pragma once

#include <map>
#include <set>

#include "base/mutex.h"
#include "memory/allocator.h"

namespace tenon::core {

// All sizes count bytes.
struct PoolOptions {
  size_t limit = SIZE_MAX;  // Of all regions together.
  // Without `doubles`, a new region is as large as the request, and the next three do not count.
  bool doubles = true;
  size_t first_region = size_t{1} << 20;
  size_t second_region = size_t{2} << 20;
  size_t doubling_limit = size_t{1} << 30;
  // A free block is split if it is twice the request, or exceeds it by this much.
  size_t most_slack = size_t{128} << 20;
};

// Cuts blocks from regions, best fit first, and keeps the regions until it shrinks.
class Pool final : public Allocator {
 public:
  struct Statistics {
    size_t limit = 0;
    size_t held = 0;
    size_t in_use = 0;
    size_t most_in_use = 0;
    size_t allocation_count = 0;
  };

  explicit Pool(const PoolOptions& options) : options_(options), statistics_{options.limit} {}

  Result<void*> Allocate(size_t size) override;
  void Free(void* address) noexcept override;
  void Shrink() override;
  Statistics statistics() const;

 private:
  using FreeBlocks = std::set<std::pair<size_t, std::byte*>>;  // By size.
  struct Block {
    size_t size;
    FreeBlocks::node_type entry;  // Held while the block is in use, so that Free needs no memory.
    bool is_free() const { return entry.empty(); }
  };

  Status AddRegion(size_t needed);
  void AddFreeBlock(std::byte* start, size_t size);
  void DropFreeRegions();

  const PoolOptions options_;
  mutable Mutex mutex_;
  std::map<std::byte*, Buffer> regions_;
  std::map<std::byte*, Block> blocks_;  // They cover the regions.
  FreeBlocks free_;
  Statistics statistics_;
};

}  // namespace tenon::core
