// The most that one core of this machine can do. Each is measured on the first call.
#pragma once

#include "cpu/kernels/isa.h"

namespace tenon::cpu {

// Of float32, in independent fused multiply-adds, each of which counts as two.
double MostOperationsPerSecond(Isa isa);
// From far beyond the caches.
double MostBytesPerSecond();
// Fetches one of so many shares of a large array, and says how many bytes that was.
size_t ReadMemory(int share, int shares);

}  // namespace tenon::cpu
