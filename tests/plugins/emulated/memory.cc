#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "emulated/machine.h"

namespace tenon::emulated {
namespace {

// From the first page of each allocation to the one after its last.
std::map<size_t, size_t>& Allocations() {
  static auto* const allocations = new std::map<size_t, size_t>;
  return *allocations;
}

char* AddressOf(size_t page) { return const_cast<char*>(memory_map.start) + page * kPage; }

MemoryMap Reserve() {
  void* const start =
      mmap(nullptr, kMemorySize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) Breach("there are no addresses for the device's memory");
  static uint16_t bytes_in_use[kMemorySize / kPage];
  return {static_cast<char*>(start), bytes_in_use};
}

}  // namespace

MemoryMap memory_map = Reserve();

void Breach(const char* rule) {
  std::fprintf(stderr, "emulated GPU: %s\n", rule);
  std::abort();
}

void SetMemoryAccessible(bool accessible) {
  if (mprotect(AddressOf(0), kMemorySize, accessible ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
    Breach("mprotect failed");
  }
}

// A page stays free on either side.
void* AllocatePages(size_t size) {
  const size_t pages = (size + kPage - 1) / kPage;
  size_t first = 1;
  for (const auto& [begin, end] : Allocations()) {
    if (first + pages < begin) break;
    first = end + 1;
  }
  if (first + pages >= kMemorySize / kPage) return nullptr;
  Allocations()[first] = first + pages;
  for (size_t i = 0; i < pages; ++i)
    memory_map.bytes_in_use[first + i] = std::min(kPage, size - i * kPage);
  return std::memset(AddressOf(first), 0xFF, size);
}

void FreePages(void* address) {
  const auto allocation =
      Allocations().extract((static_cast<char*>(address) - AddressOf(0)) / kPage);
  if (allocation.empty()) Breach("memory is freed that is not allocated");
  std::fill(memory_map.bytes_in_use + allocation.key(),
            memory_map.bytes_in_use + allocation.mapped(), 0);
}

}  // namespace tenon::emulated
