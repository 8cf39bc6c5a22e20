// Copies between ordinary host memory and a device, by way of pinned memory. A vendor's runtime
// would block the thread for such a copy. The device must be current for all that is here.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "gpu/handles.h"

namespace tenon::gpu {

struct Chunk {
  static constexpr size_t kSize = size_t{1} << 20;

  PinnedMemory memory;
  OwnedEvent copied;
};

// Pinning is slow, so a device keeps its chunks. Any thread may call.
class ChunkStore {
 public:
  Result<Chunk> Take();
  void Return(Chunk chunk);

 private:
  std::mutex mutex_;
  std::vector<Chunk> idle_;
};

// The copies of one stream. Any thread may call.
class StagedCopies {
 public:
  // Borrows both.
  StagedCopies(Stream stream, ChunkStore& store) : stream_(stream), store_(store) {}

  // A destination on the host is filled by Finish at the latest.
  Status Queue(TenonCopyDirection direction, void* destination, const void* source, size_t size);

  // Stands for the copies that have been queued so far.
  uint64_t Mark();
  // Waits for those. Even after a failure, none of them is left.
  Status Finish(uint64_t mark);

 private:
  struct Transfer {
    Chunk chunk;
    void* host_destination;  // Null for an upload.
    size_t size;
  };

  Status QueueChunk(TenonCopyDirection direction, void* destination, const void* source,
                    size_t size);
  Status FinishOldest();

  Stream stream_;
  ChunkStore& store_;
  std::mutex mutex_;
  std::deque<Transfer> oldest_first_;
  uint64_t finished_ = 0;
};

}  // namespace tenon::gpu
