// Descriptions of memory.
#include <algorithm>
#include <set>

#include "api.h"
#include "base/mutex.h"
#include "base/text.h"

// Equal ones are one object, which is never freed. So a tensor can point to its own at no cost.
struct OrtMemoryInfo {
  std::string name;
  OrtMemoryInfoDeviceType device;
  uint32_t vendor;
  int id;
  OrtDeviceMemoryType access;
  OrtAllocatorType allocator_type;
  OrtMemType memory_type;
  const tenon::core::Location* location;

  auto operator<=>(const OrtMemoryInfo&) const = default;
};

namespace tenon::capi {
namespace {

// The names that ONNX Runtime's clients use. Any other is that of a plugin's device.
struct KnownMemory {
  const char* name;
  OrtMemoryInfoDeviceType device;
  uint32_t vendor;  // Its PCI number.
  OrtDeviceMemoryType access = OrtDeviceMemoryType_DEFAULT;
};

constexpr KnownMemory kKnownMemories[] = {
    {"Cpu", OrtMemoryInfoDeviceType_CPU, 0},
    {"Cuda", OrtMemoryInfoDeviceType_GPU, 0x10de},
    {"CudaPinned", OrtMemoryInfoDeviceType_CPU, 0x10de, OrtDeviceMemoryType_HOST_ACCESSIBLE},
    {"Hip", OrtMemoryInfoDeviceType_GPU, 0x1002},
    {"HipPinned", OrtMemoryInfoDeviceType_CPU, 0x1002, OrtDeviceMemoryType_HOST_ACCESSIBLE},
    {"OpenVINO_CPU", OrtMemoryInfoDeviceType_CPU, 0x8086},
    {"OpenVINO_GPU", OrtMemoryInfoDeviceType_GPU, 0x8086},
};

const KnownMemory* FindKnown(std::string_view name) {
  const auto* const known = std::ranges::find_if(kKnownMemories, [&](const KnownMemory& memory) {
    return core::LowerCase(memory.name) == core::LowerCase(name);
  });
  return known != std::end(kKnownMemories) ? known : nullptr;
}

const OrtMemoryInfo& Intern(OrtMemoryInfo memory) {
  struct Interned {
    core::Mutex mutex;
    std::set<OrtMemoryInfo> memories;
  };
  static auto* const interned = new Interned;  // Still there while the process exits.
  const std::lock_guard lock(interned->mutex);
  return *interned->memories.insert(std::move(memory)).first;
}

// Works out the location. To Tenon, memory that the host can reach is the host's.
Status Create(OrtMemoryInfo memory, OrtMemoryInfo*& out) {
  if (memory.name.empty()) return InvalidArgument("expected a memory's name, found empty text");
  const bool on_host = memory.device == OrtMemoryInfoDeviceType_CPU ||
                       memory.access == OrtDeviceMemoryType_HOST_ACCESSIBLE ||
                       memory.memory_type != OrtMemTypeDefault;
  memory.location = on_host ? &core::Location::Host()
                            : &core::Location::OnDevice(core::LowerCase(memory.name), memory.id);
  out = const_cast<OrtMemoryInfo*>(&Intern(std::move(memory)));  // No function changes one.
  return {};
}

OrtMemoryInfo Describe(const char* name, int id) {
  const KnownMemory other{name, OrtMemoryInfoDeviceType_GPU, 0};
  const KnownMemory* const found = FindKnown(name);
  const KnownMemory& known = found != nullptr ? *found : other;
  return {known.name,   known.device,       known.vendor,     id,
          known.access, OrtDeviceAllocator, OrtMemTypeDefault};
}

template <class Get>
Status ListLocations(const OrtMemoryInfo** out, size_t count, size_t expected, Get get) {
  if (count != expected) return InvalidArgument("count: expected {}, found {}", expected, count);
  for (size_t i = 0; i < count; ++i) out[i] = &MemoryInfoOf(get(i));
  return {};
}

}  // namespace

const core::Location& LocationOf(const OrtMemoryInfo& memory) { return *memory.location; }

const OrtMemoryInfo& MemoryInfoOf(const core::Location& location) {
  OrtMemoryInfo memory =
      Describe(location.is_host() ? "Cpu" : location.name().c_str(), location.index());
  memory.location = &location;
  return Intern(std::move(memory));
}

Status CreateMemoryInfo(const char* name, OrtAllocatorType allocator_type, int id,
                        OrtMemType memory_type, OrtMemoryInfo** out) {
  TENON_REQUIRE(name, out);
  OrtMemoryInfo memory = Describe(name, id);
  memory.allocator_type = allocator_type;
  memory.memory_type = memory_type;
  return Create(std::move(memory), *out);
}

// Tenon's allocators align to 64 bytes, and kernels ask only for an element's alignment.
Status CreateMemoryInfo_V2(const char* name, OrtMemoryInfoDeviceType device, uint32_t vendor,
                           int32_t id, OrtDeviceMemoryType access, size_t alignment,
                           OrtAllocatorType allocator_type, OrtMemoryInfo** out) {
  TENON_REQUIRE(name, out);
  if (alignment != 0 && TENON_ALIGNMENT % alignment != 0) {
    return NotImplemented("alignment: expected 0 or a divisor of {}, found {}", TENON_ALIGNMENT,
                          alignment);
  }
  return Create({name, device, vendor, id, access, allocator_type, OrtMemTypeDefault}, *out);
}

Status CreateCpuMemoryInfo(OrtAllocatorType allocator_type, OrtMemType memory_type,
                           OrtMemoryInfo** out) {
  TENON_REQUIRE(out);
  return CreateMemoryInfo("Cpu", allocator_type, 0, memory_type, out);
}

void ReleaseMemoryInfo(OrtMemoryInfo*) noexcept {}

Status CompareMemoryInfo(const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out) {
  TENON_REQUIRE(a, b, out);
  const bool same = a->name == b->name && a->id == b->id &&
                    a->allocator_type == b->allocator_type && a->memory_type == b->memory_type &&
                    *a->location == *b->location;
  *out = same ? 0 : -1;
  return {};
}

Status MemoryInfoGetName(const OrtMemoryInfo* memory, const char** out) {
  TENON_REQUIRE(memory, out);
  *out = memory->name.c_str();
  return {};
}

Status MemoryInfoGetId(const OrtMemoryInfo* memory, int* out) {
  TENON_REQUIRE(memory, out);
  *out = memory->id;
  return {};
}

Status MemoryInfoGetMemType(const OrtMemoryInfo* memory, OrtMemType* out) {
  TENON_REQUIRE(memory, out);
  *out = memory->memory_type;
  return {};
}

Status MemoryInfoGetType(const OrtMemoryInfo* memory, OrtAllocatorType* out) {
  TENON_REQUIRE(memory, out);
  *out = memory->allocator_type;
  return {};
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo* memory, OrtMemoryInfoDeviceType* out) noexcept {
  if (memory != nullptr && out != nullptr) *out = memory->device;
}

OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* memory) noexcept {
  return memory != nullptr ? memory->access : OrtDeviceMemoryType_DEFAULT;
}

uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* memory) noexcept {
  return memory != nullptr ? memory->vendor : 0;
}

Status SessionGetMemoryInfoForInputs(const OrtSession* session, const OrtMemoryInfo** out,
                                     size_t count) {
  TENON_REQUIRE(session);
  TENON_REQUIRE_ARRAY(out, count);
  const core::Session& core = *session->core;
  return ListLocations(out, count, core.info().inputs.size(),
                       [&](size_t i) -> auto& { return core.input_location(i); });
}

Status SessionGetMemoryInfoForOutputs(const OrtSession* session, const OrtMemoryInfo** out,
                                      size_t count) {
  TENON_REQUIRE(session);
  TENON_REQUIRE_ARRAY(out, count);
  const core::Session& core = *session->core;
  return ListLocations(out, count, core.info().outputs.size(),
                       [&](size_t i) -> auto& { return core.output_location(i); });
}

}  // namespace tenon::capi
