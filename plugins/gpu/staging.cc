#include "gpu/staging.h"

#include <algorithm>
#include <cstring>

namespace tenon::gpu {

Result<Chunk> ChunkStore::Take() {
  Chunk chunk;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    chunk = std::move(idle_.back());
    idle_.pop_back();
    return chunk;
  }
  TENON_CHECK(Adopt(chunk.memory, runtime::AllocatePinned(Chunk::kSize)));
  TENON_CHECK(Adopt(chunk.copied, runtime::CreateEvent()));
  return chunk;
}

void ChunkStore::Return(Chunk chunk) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(chunk));
}

Status StagedCopies::Queue(TenonCopyDirection direction, void* destination, const void* source,
                           size_t size) {
  if (direction == TENON_COPY_ON_DEVICE) {
    return runtime::Copy(stream_, direction, destination, source, size);
  }
  constexpr size_t kMostInFlight = 16;
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < size; done += Chunk::kSize) {
    if (oldest_first_.size() == kMostInFlight) TENON_CHECK(FinishOldest());
    TENON_CHECK(QueueChunk(direction, static_cast<char*>(destination) + done,
                           static_cast<const char*>(source) + done,
                           std::min(Chunk::kSize, size - done)));
  }
  return {};
}

Status StagedCopies::QueueChunk(TenonCopyDirection direction, void* destination, const void* source,
                                size_t size) {
  TENON_TRY(Chunk chunk, store_.Take());
  Transfer& transfer = oldest_first_.emplace_back(std::move(chunk), nullptr, size);
  void* const pinned = transfer.chunk.memory.get();
  const bool is_upload = direction == TENON_COPY_TO_DEVICE;
  if (is_upload) std::memcpy(pinned, source, size);
  TENON_CHECK(runtime::Copy(stream_, direction, is_upload ? destination : pinned,
                            is_upload ? pinned : source, size));
  TENON_CHECK(runtime::RecordEvent(stream_, transfer.chunk.copied.get()));
  if (!is_upload) transfer.host_destination = destination;
  return {};
}

uint64_t StagedCopies::Mark() {
  const std::lock_guard lock(mutex_);
  return finished_ + oldest_first_.size();
}

Status StagedCopies::Finish(uint64_t mark) {
  const std::lock_guard lock(mutex_);
  Status first_failure;
  while (finished_ < mark) {
    Status status = FinishOldest();
    if (first_failure.ok()) first_failure = std::move(status);
  }
  return first_failure;
}

Status StagedCopies::FinishOldest() {
  Transfer transfer = std::move(oldest_first_.front());
  oldest_first_.pop_front();
  ++finished_;
  TENON_CHECK(runtime::WaitForEvent(transfer.chunk.copied.get()));
  if (transfer.host_destination != nullptr) {
    std::memcpy(transfer.host_destination, transfer.chunk.memory.get(), transfer.size);
  }
  store_.Return(std::move(transfer.chunk));
  return {};
}

}  // namespace tenon::gpu
