// What gpu/kernels needs, on the emulated machine. See gpu/kernels/elements.cuh.
#pragma once

#include <tenon/plugin/half.h>

#include "emulated/machine.h"

#define TENON_DEVICE inline
#define TENON_DEVICE_CALL [[gnu::noinline]] inline
#define TENON_UNROLL

namespace tenon::gpu {

constexpr int kThreads = emulated::kBlockSize;
constexpr int64_t kMostBlocks = 3;  // So that small tensors take several steps of the grid too.

inline int ThreadIndex() { return emulated::position.thread; }
inline int64_t BlockIndex() { return emulated::position.block; }
inline int64_t BlockCount() { return emulated::position.blocks; }
inline int WarpSize() { return emulated::position.warp_size; }

using emulated::ShuffleXor;
using emulated::SyncBlock;

template <class T>
T& Shared() {
  static char key;
  return *static_cast<T*>(emulated::SharedMemory(&key, sizeof(T)));
}

template <class T>
void CheckAccess(const T* address) {
  if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0)
    emulated::Breach("a kernel's access is misaligned");
  if (!emulated::IsAllocated(address, sizeof(T)))
    emulated::Breach("a kernel reaches outside the device's allocations");
}

// Threads give way only at barriers and shuffles.
inline uint32_t AtomicAdd(uint32_t* address, uint32_t addend) {
  return (*address += addend) - addend;
}
template <class T>
T AtomicSwapIf(T* address, T expected, T wanted) {
  CheckAccess(address);
  const T found = *address;
  if (found == expected) *address = wanted;
  return found;
}

inline float HalfToFloat(uint16_t bits) { return plugin::Float16ToFloat(bits); }
inline uint16_t FloatToHalf(float x) { return plugin::FloatToFloat16(x); }

template <class Kernel, class Args>
int Launch(void* stream, int64_t blocks, const Args& args) {
  emulated::Count("launches");
  emulated::Enqueue(stream, [=, warp_size = emulated::WarpSizeOf(stream)] {
    emulated::RunGrid(blocks, warp_size, [&] { Kernel::Run(args); });
  });
  return 0;
}

}  // namespace tenon::gpu
