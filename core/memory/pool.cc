#include "memory/pool.h"

#include <algorithm>

namespace tenon::core {

Result<void*> Pool::Allocate(size_t size) {
  if (size > SIZE_MAX / 4) {
    return Fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes", size);
  }
  size = Aligned(std::max<size_t>(size, 1));
  const std::lock_guard lock(mutex_);
  if (free_.empty() || free_.rbegin()->first < size) TENON_CHECK(AddRegion(size));
  const auto fit = free_.lower_bound({size, nullptr});
  const auto [room, start] = *fit;
  const size_t slack = room - size;
  const bool splits = slack > 0 && (slack >= size || slack >= options_.most_slack);
  if (splits) AddFreeBlock(start + size, slack);
  Block& block = blocks_.at(start) = {splits ? size : room, free_.extract(fit)};
  statistics_.in_use += block.size;
  statistics_.most_in_use = std::max(statistics_.most_in_use, statistics_.in_use);
  ++statistics_.allocation_count;
  return start;
}

void Pool::Free(void* address) noexcept {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(static_cast<std::byte*>(address));
  if (block == blocks_.end() || block->second.is_free()) return;
  statistics_.in_use -= block->second.size;
  FreeBlocks::node_type entry = std::exchange(block->second.entry, {});
  const auto continues_region = [&](auto later) {
    return later != blocks_.end() && !regions_.contains(later->first);
  };
  if (const auto next = std::next(block); continues_region(next) && next->second.is_free()) {
    free_.erase({next->second.size, next->first});
    block->second.size += next->second.size;
    blocks_.erase(next);
  }
  if (continues_region(block) && std::prev(block)->second.is_free()) {
    const auto later = block--;
    free_.erase({block->second.size, block->first});
    block->second.size += later->second.size;
    blocks_.erase(later);
  }
  entry.value() = {block->second.size, block->first};
  free_.insert(std::move(entry));
}

void Pool::Shrink() {
  const std::lock_guard lock(mutex_);
  DropFreeRegions();
}

Pool::Statistics Pool::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

Status Pool::AddRegion(size_t needed) {
  if (needed > options_.limit - statistics_.held) DropFreeRegions();
  const size_t left = (options_.limit - statistics_.held) / TENON_ALIGNMENT * TENON_ALIGNMENT;
  if (needed > left) {
    return Fail(ErrorCode::kOutOfMemory,
                "out of memory: the shared arena is limited to {} bytes, has {} in use, and was "
                "asked for {} more",
                options_.limit, statistics_.in_use, needed);
  }
  size_t size = needed;
  if (options_.doubles) {
    size = regions_.empty() ? options_.first_region : options_.second_region;
    size = std::clamp<size_t>(size, 1, SIZE_MAX / 4);
    for (size_t doubled = 1; doubled < regions_.size() || size < needed; ++doubled) {
      if (size > std::min(options_.doubling_limit, left) / 2) break;
      size *= 2;
    }
  }
  size = std::clamp(Aligned(size), needed, left);
  const std::shared_ptr<Budget> none;  // Each block counts for the session that takes it.
  const BudgetScope scope(none);
  TENON_TRY(Buffer region, Buffer::Allocate(size));
  std::byte* const start = region.data();
  decltype(regions_) added;  // First, so that a failure leaves the pool as it was.
  added.emplace(start, std::move(region));
  AddFreeBlock(start, size);
  regions_.merge(added);
  statistics_.held += size;
  return {};
}

void Pool::AddFreeBlock(std::byte* start, size_t size) {
  FreeBlocks entry{{size, start}};  // First, so that a failure leaves both lists as they were.
  blocks_.emplace(start, Block{size});
  free_.merge(entry);
}

void Pool::DropFreeRegions() {
  std::erase_if(regions_, [&](const auto& entry) {
    const auto& [start, region] = entry;
    if (free_.erase({region.size(), start}) == 0) return false;
    blocks_.erase(start);
    statistics_.held -= region.size();
    return true;
  });
}

}  // namespace tenon::core
