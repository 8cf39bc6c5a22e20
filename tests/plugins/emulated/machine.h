// What the parts of the emulated GPU offer each other. README.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace tenon::emulated {

inline constexpr int kBlockSize = 256;
inline constexpr size_t kPage = 4096;
inline constexpr size_t kMemorySize = size_t{4} << 30;

[[noreturn]] void Breach(const char* rule);

// ---- runtime.cc ----

// The stream's device must be current. `work` runs when someone waits for it, one at a time.
void Enqueue(void* stream, std::function<void()> work);
int WarpSizeOf(void* stream);
// For tests, by way of ctypes: how often that has happened so far.
extern "C" int64_t EmulatedCount(const char* what);
void Count(const char* what, int64_t amount = 1);

// ---- memory.cc. For whoever holds the machine's lock, as queued work does. ----

struct MemoryMap {
  const char* start;
  uint16_t* bytes_in_use;  // Of each page.
};
extern MemoryMap memory_map;

void* AllocatePages(size_t size);  // Null if there is no room.
void FreePages(void* address);
void SetMemoryAccessible(bool accessible);

inline bool IsAllocated(const void* address, size_t size) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory_map.start);
  const size_t last = offset + size - 1;
  return offset < kMemorySize && last < kMemorySize &&
         memory_map.bytes_in_use[offset / kPage] > 0 &&
         last % kPage < memory_map.bytes_in_use[last / kPage];
}

// ---- blocks.cc. For queued work. ----

struct Position {
  int thread;
  int warp_size;
  int64_t block;
  int64_t blocks;
};
extern Position position;  // Of the thread that is running.

void RunGrid(int64_t blocks, int warp_size, const std::function<void()>& thread);
void SyncBlock();
uint32_t ShuffleXor(uint32_t word, int mask);
// The block's memory for `key`.
void* SharedMemory(const void* key, size_t size);

}  // namespace tenon::emulated
