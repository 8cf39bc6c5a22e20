#include "ceilings.h"

#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "cpu/kernels/microkernels.h"

namespace tenon::cpu {
namespace {

// `work` returns how much it has done.
double BestRate(double (*work)()) {
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const double amount = work();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, amount / time.count());
  }
  return best;
}

template <class Vector>
[[gnu::always_inline]] inline double MultiplyAndAdd() {
  constexpr int kChains = 12;  // Enough to hide the latency on two multipliers.
  constexpr int kRepeats = 1 << 20;
  float number = 0.5F;
  benchmark::DoNotOptimize(number);
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = Vector{} + number * static_cast<float>(i);
  const Vector factor = Vector{} + number;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) number += sum[0];
  benchmark::DoNotOptimize(number);
  return 2.0 * kChains * kRepeats * sizeof(Vector) / sizeof(float);
}

using Floats4 = float __attribute__((vector_size(16)));
double WithFourLanes() { return MultiplyAndAdd<Floats4>(); }

#ifdef __x86_64__
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));
[[gnu::target("avx2,fma")]] double WithAvx2() { return MultiplyAndAdd<Floats8>(); }
[[gnu::target("avx512f")]] double WithAvx512() { return MultiplyAndAdd<Floats16>(); }
#endif

double ReadOnce() { return static_cast<double>(ReadMemory(0, 1)); }

}  // namespace

double MostOperationsPerSecond([[maybe_unused]] Isa isa) {
  auto* work = WithFourLanes;
#ifdef __x86_64__
  if (isa == Isa::kAvx2) work = WithAvx2;
  if (isa == Isa::kAvx512) work = WithAvx512;
#endif
  static const double kRate = BestRate(work);
  return kRate;
}

size_t ReadMemory(int share, int shares) {
  constexpr size_t kSize = size_t{512} << 20;
  constexpr size_t kStreams = 4;  // One does not keep the memory busy.
  static const char* const kBytes = [] {
    void* const memory =
        mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, kSize, MADV_HUGEPAGE);
    return static_cast<const char*>(std::memset(memory, 1, kSize));
  }();
  const size_t length = kSize / shares / kStreams;
  const char* const start = kBytes + share * kStreams * length;
  int sum = 0;
  for (size_t at = 0; at < length; at += kLineBytes) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream) sum += start[stream * length + at];
  }
  benchmark::DoNotOptimize(sum);
  return kStreams * length;
}

double MostBytesPerSecond() {
  static const double kRate = BestRate(ReadOnce);
  return kRate;
}

}  // namespace tenon::cpu
