#include "memory/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace tenon::core {
namespace {

class SystemAllocator final : public Allocator {
 public:
  Result<void*> Allocate(size_t size) override {
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool huge = size >= kHugePage;
    void* address = nullptr;
    if (posix_memalign(&address, huge ? kHugePage : TENON_ALIGNMENT, std::max<size_t>(size, 1))) {
      return Fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} bytes", size);
    }
    // Kernels stream through weights and arenas; huge pages spare them faults and TLB misses.
    if (huge) madvise(address, size / kHugePage * kHugePage, MADV_HUGEPAGE);
    return address;
  }

  void Free(void* address) noexcept override { std::free(address); }
};

}  // namespace

const std::shared_ptr<Allocator>& HostAllocator() {
  // Still there while the process exits.
  static const auto* const allocator =
      new std::shared_ptr<Allocator>(std::make_shared<SystemAllocator>());
  return *allocator;
}

Result<Buffer> Buffer::Allocate(size_t size, const std::shared_ptr<Allocator>& allocator) {
  constexpr size_t kBookkeeping = 256;  // So that a host of tiny tensors counts too.
  Buffer buffer;
  if (Budget::Current() != nullptr && allocator->location().is_host()) {
    buffer.charge_ = Charge(Budget::Current());
    TENON_CHECK(buffer.charge_.Add(std::max(size, size + kBookkeeping)));
  }
  TENON_TRY(void* address, allocator->Allocate(size));
  buffer.data_ = {static_cast<std::byte*>(address), Deleter{allocator}};
  buffer.size_ = size;
  return buffer;
}

}  // namespace tenon::core
