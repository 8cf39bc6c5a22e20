// What gpu/kernels needs of HIP. See gpu/kernels/elements.cuh.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>

#define TENON_DEVICE __device__ __forceinline__
#define TENON_DEVICE_CALL __device__ __attribute__((noinline)) inline
#define TENON_UNROLL _Pragma("unroll")

namespace tenon::gpu {

constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 1 << 20;  // A grid has fewer than 2^32 threads.

TENON_DEVICE int ThreadIndex() { return static_cast<int>(threadIdx.x); }
TENON_DEVICE int64_t BlockIndex() { return blockIdx.x; }
TENON_DEVICE int64_t BlockCount() { return gridDim.x; }
// 64 on gfx90a and 32 on gfx1030. Only device code knows.
TENON_DEVICE int WarpSize() { return warpSize; }

TENON_DEVICE void SyncBlock() { __syncthreads(); }
TENON_DEVICE uint32_t ShuffleXor(uint32_t word, int mask) { return __shfl_xor(word, mask); }

// A block has one of each type.
template <class T>
TENON_DEVICE T& Shared() {
  __shared__ T memory;
  return memory;
}

// These two give the old value.
TENON_DEVICE uint32_t AtomicAdd(uint32_t* address, uint32_t addend) {
  return atomicAdd(address, addend);
}
template <class T>
TENON_DEVICE T AtomicSwapIf(T* address, T expected, T wanted) {
  return atomicCAS(address, expected, wanted);
}

TENON_DEVICE float HalfToFloat(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
TENON_DEVICE uint16_t FloatToHalf(float x) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(x));
}

TENON_DEVICE void CheckAccess(const void*) {}

template <class Kernel, class Args>
__global__ void __launch_bounds__(kThreads) Entry(const Args args) {
  Kernel::Run(args);
}

template <class Kernel, class Args>
int Launch(void* stream, int64_t blocks, const Args& args) {
  void* arguments[] = {const_cast<Args*>(&args)};
  return hipLaunchKernel(reinterpret_cast<const void*>(Entry<Kernel, Args>),
                         dim3(static_cast<unsigned>(blocks)), dim3(kThreads), arguments, 0,
                         static_cast<hipStream_t>(stream));
}

}  // namespace tenon::gpu
