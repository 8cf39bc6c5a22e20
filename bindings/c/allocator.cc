// Allocators: Tenon's, as a program sees them, and a program's, as Tenon does.
#include "memory/allocator.h"

#include <algorithm>

#include "api.h"

namespace tenon::capi {
namespace {

struct TenonsAllocator : OrtAllocator {
  explicit TenonsAllocator(std::shared_ptr<core::Allocator> allocator)
      : OrtAllocator{.version = ORT_API_VERSION,
                     .Alloc = Give,
                     .Free = Take,
                     .Info = allocator->location().is_host() ? TellHost : Tell,
                     .Reserve = Give,
                     .GetStats = kGuarded<Count>,
                     .Shrink = kGuarded<ShrinkCore>},
        core(std::move(allocator)),
        memory(MemoryInfoOf(core->location())) {}

  // Null if `allocator` is a program's.
  static TenonsAllocator* From(OrtAllocator& allocator) {
    return allocator.Alloc == Give ? static_cast<TenonsAllocator*>(&allocator) : nullptr;
  }

  static void* Give(OrtAllocator* self, size_t size) noexcept {
    try {
      const Result<void*> address = static_cast<TenonsAllocator*>(self)->core->Allocate(size);
      return address.ok() ? *address : nullptr;
    } catch (...) {
      return nullptr;
    }
  }
  static void Take(OrtAllocator* self, void* address) noexcept {
    if (address != nullptr) static_cast<TenonsAllocator*>(self)->core->Free(address);
  }
  static Status Count(const OrtAllocator* self, OrtKeyValuePairs** out) {
    TENON_REQUIRE(self, out);
    // A program may have copied the struct, for an allocator of its own.
    const auto* const ours = From(const_cast<OrtAllocator&>(*self));
    Settings texts;
    if (const auto* pool = ours ? dynamic_cast<const core::Pool*>(ours->core.get()) : nullptr) {
      const auto [limit, held, in_use, most_in_use, allocation_count] = pool->statistics();
      texts = {{"Limit", Format("{}", static_cast<int64_t>(limit))},
               {"TotalAllocated", Format("{}", held)},
               {"InUse", Format("{}", in_use)},
               {"MaxInUse", Format("{}", most_in_use)},
               {"NumAllocs", Format("{}", allocation_count)}};
    }
    *out = new OrtKeyValuePairs(texts);
    return {};
  }
  static Status ShrinkCore(OrtAllocator* self) {
    TENON_REQUIRE(self);
    if (const TenonsAllocator* ours = From(*self)) ours->core->Shrink();
    return {};
  }
  static const OrtMemoryInfo* Tell(const OrtAllocator* self) noexcept {
    return &static_cast<const TenonsAllocator*>(self)->memory;
  }
  // Without `self`, so that a program may borrow it for an allocator of its own.
  static const OrtMemoryInfo* TellHost(const OrtAllocator*) noexcept {
    return &MemoryInfoOf(core::Location::Host());
  }

  std::shared_ptr<core::Allocator> core;
  const OrtMemoryInfo& memory;
};

// An allocator that does not say is taken to be the host's.
const core::Location& LocationOf(const OrtAllocator& allocator) {
  const OrtMemoryInfo* const memory =
      allocator.Info != nullptr ? allocator.Info(&allocator) : nullptr;
  return memory != nullptr ? capi::LocationOf(*memory) : core::Location::Host();
}

Result<void*> AllocateWith(OrtAllocator& allocator, size_t size) {
  // Free may be missing: onnxruntime-genai has names put into its strings by an Alloc alone.
  if (allocator.Alloc == nullptr) return InvalidArgument("the allocator has no function Alloc");
  // Allocators may answer a request for nothing with null.
  void* const address = allocator.Alloc(&allocator, std::max<size_t>(size, 1));
  if (address != nullptr) return address;
  return Fail(ErrorCode::kOutOfMemory, "the allocator could not give {} bytes", size);
}

class ProgramAllocator final : public core::Allocator {
 public:
  explicit ProgramAllocator(OrtAllocator& allocator) : allocator_(allocator) {}
  const core::Location& location() const override { return LocationOf(allocator_); }
  Result<void*> Allocate(size_t size) override { return AllocateWith(allocator_, size); }
  void Free(void* address) noexcept override { allocator_.Free(&allocator_, address); }

 private:
  OrtAllocator& allocator_;
};

}  // namespace

OrtAllocator* NewAllocator(std::shared_ptr<core::Allocator> allocator) {
  return new TenonsAllocator(std::move(allocator));
}

OrtAllocator& DefaultAllocator() {
  // Still there while the process exits.
  static auto* const allocator = new TenonsAllocator(core::HostAllocator());
  return *allocator;
}

Status GetAllocatorWithDefaultOptions(OrtAllocator** out) {
  TENON_REQUIRE(out);
  *out = &DefaultAllocator();
  return {};
}

// It and its tensors keep the device open, so both may outlive the session.
Status CreateAllocator(const OrtSession* session, const OrtMemoryInfo* memory, OrtAllocator** out) {
  TENON_REQUIRE(session, memory, out);
  TENON_TRY(auto allocator, session->core->AllocatorFor(LocationOf(*memory)));
  *out = NewAllocator(std::move(allocator));
  return {};
}

void ReleaseAllocator(OrtAllocator* allocator) noexcept {
  if (allocator != nullptr && allocator != &DefaultAllocator())
    delete TenonsAllocator::From(*allocator);
}

Status AllocatorAlloc(OrtAllocator* allocator, size_t size, void** out) {
  TENON_REQUIRE(allocator, out);
  const TenonsAllocator* const ours = TenonsAllocator::From(*allocator);
  TENON_TRY(*out, ours != nullptr ? ours->core->Allocate(size) : AllocateWith(*allocator, size));
  return {};
}

Status AllocatorFree(OrtAllocator* allocator, void* address) {
  TENON_REQUIRE(allocator);
  if (allocator->Free == nullptr) return InvalidArgument("the allocator has no function Free");
  allocator->Free(allocator, address);
  return {};
}

Status AllocatorGetInfo(const OrtAllocator* allocator, const OrtMemoryInfo** out) {
  TENON_REQUIRE(allocator, out);
  if (allocator->Info == nullptr) return InvalidArgument("the allocator has no function Info");
  *out = allocator->Info(allocator);
  return {};
}

Status AllocatorGetStats(const OrtAllocator* allocator, OrtKeyValuePairs** out) {
  TENON_REQUIRE(allocator, out);
  constexpr uint32_t kSinceVersion = 23;
  if (allocator->version >= kSinceVersion && allocator->GetStats != nullptr) {
    return FromOrt(allocator->GetStats(allocator, out));
  }
  *out = new OrtKeyValuePairs;
  return {};
}

Result<std::shared_ptr<core::Allocator>> ToCore(OrtAllocator& allocator) {
  if (const TenonsAllocator* ours = TenonsAllocator::From(allocator)) return ours->core;
  if (allocator.Free == nullptr) return InvalidArgument("the allocator has no function Free");
  return std::make_shared<ProgramAllocator>(allocator);
}

Result<void*> AllocateOnHost(OrtAllocator& allocator, size_t size) {
  if (const core::Location& location = LocationOf(allocator); !location.is_host()) {
    return InvalidArgument("expected an allocator of host memory, found one of {}",
                           location.Describe());
  }
  return AllocateWith(allocator, size);
}

Status CopyText(std::string_view text, OrtAllocator& allocator, char*& out) {
  TENON_TRY(void* const memory, AllocateOnHost(allocator, text.size() + 1));
  out = static_cast<char*>(memory);
  out[text.copy(out, text.size())] = '\0';
  return {};
}

Status CopyTexts(std::span<const std::string_view> texts, OrtAllocator& allocator, char**& out) {
  out = nullptr;
  if (texts.empty()) return {};
  TENON_TRY(void* const memory, AllocateOnHost(allocator, texts.size() * sizeof(char*)));
  auto** const copies = static_cast<char**>(memory);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (Status status = CopyText(texts[i], allocator, copies[i]); !status.ok()) {
      FreeTexts(copies, i, allocator);
      return status;
    }
  }
  out = copies;
  return {};
}

void FreeTexts(char** texts, size_t count, OrtAllocator& allocator) {
  if (texts == nullptr || allocator.Free == nullptr) return;
  for (char* const text : std::span(texts, count)) allocator.Free(&allocator, text);
  allocator.Free(&allocator, texts);
}

}  // namespace tenon::capi
