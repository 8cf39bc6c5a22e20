// What gpu/kernels needs of CUDA. See gpu/kernels/elements.cuh.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

#define TENON_DEVICE __device__ __forceinline__
#define TENON_DEVICE_CALL __device__ __noinline__ inline
#define TENON_UNROLL _Pragma("unroll")

namespace tenon::gpu {

constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 1 << 20;

TENON_DEVICE int ThreadIndex() { return static_cast<int>(threadIdx.x); }
TENON_DEVICE int64_t BlockIndex() { return blockIdx.x; }
TENON_DEVICE int64_t BlockCount() { return gridDim.x; }
TENON_DEVICE int WarpSize() { return 32; }

TENON_DEVICE void SyncBlock() { __syncthreads(); }
TENON_DEVICE uint32_t ShuffleXor(uint32_t word, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, word, mask);
}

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

TENON_DEVICE float HalfToFloat(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
TENON_DEVICE uint16_t FloatToHalf(float x) { return __half_as_ushort(__float2half_rn(x)); }

TENON_DEVICE void CheckAccess(const void*) {}

// As a grid constant, the arguments can be indexed and pointed at without a copy for each thread.
template <class Kernel, class Args>
__global__ void __launch_bounds__(kThreads) Entry(const __grid_constant__ Args args) {
  Kernel::Run(args);
}

template <class Kernel, class Args>
int Launch(void* stream, int64_t blocks, const Args& args) {
  void* arguments[] = {const_cast<Args*>(&args)};
  return cudaLaunchKernel(Entry<Kernel, Args>, dim3(static_cast<unsigned>(blocks)), dim3(kThreads),
                          arguments, 0, static_cast<cudaStream_t>(stream));
}

}  // namespace tenon::gpu
