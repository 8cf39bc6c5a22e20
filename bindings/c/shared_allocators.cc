// The allocators that an environment shares between sessions, and the settings of arenas.
#include <algorithm>

#include "base/text.h"
#include "environment.h"
#include "provider_settings.h"

namespace tenon::capi {
namespace {

// Steps count on more alignment than a program's allocator need give.
class Aligning final : public core::Allocator {
 public:
  explicit Aligning(std::shared_ptr<core::Allocator> source) : source_(std::move(source)) {}

  const core::Location& location() const override { return location_; }

  Result<void*> Allocate(size_t size) override {
    if (size > SIZE_MAX - TENON_ALIGNMENT) return Status::OutOfMemory();
    TENON_TRY(void* const start, source_->Allocate(on_host() ? size + TENON_ALIGNMENT : size));
    const size_t gap = TENON_ALIGNMENT - reinterpret_cast<uintptr_t>(start) % TENON_ALIGNMENT;
    if (on_host()) {
      uint8_t* const aligned = static_cast<uint8_t*>(start) + gap;
      aligned[-1] = gap;
      return aligned;
    }
    if (gap == TENON_ALIGNMENT) return start;
    source_->Free(start);
    return InvalidArgument("the allocator for {}: expected an address that is a multiple of {}",
                           location_.Describe(), TENON_ALIGNMENT);
  }

  void Free(void* address) noexcept override {
    auto* const aligned = static_cast<uint8_t*>(address);
    source_->Free(on_host() ? aligned - aligned[-1] : aligned);
  }

 private:
  bool on_host() const { return location_.is_host(); }

  std::shared_ptr<core::Allocator> source_;
  const core::Location& location_ = source_->location();
};

Result<SharedByEnv::Allocator> EntryFor(const OrtMemoryInfo& memory) {
  const char* name = nullptr;
  int id = 0;
  TENON_CHECK(MemoryInfoGetName(&memory, &name));
  TENON_CHECK(MemoryInfoGetId(&memory, &id));
  return SharedByEnv::Allocator{core::LowerCase(name), id};
}

auto Find(const OrtEnv& env, const SharedByEnv::Allocator& wanted) {
  return std::ranges::find_if(env.shared.allocators, [&](const SharedByEnv::Allocator& entry) {
    return entry.memory_name == wanted.memory_name && entry.memory_id == wanted.memory_id;
  });
}

// It replaces an earlier one for that memory, in the sessions to come.
Status Register(OrtEnv& env, const OrtMemoryInfo& memory,
                std::shared_ptr<core::Allocator> allocator) {
  TENON_TRY(SharedByEnv::Allocator entry, EntryFor(memory));
  entry.core = std::move(allocator);
  const std::lock_guard lock(env.mutex);
  const auto earlier = Find(env, entry);
  if (earlier != env.shared.allocators.end()) env.shared.allocators.erase(earlier);
  env.shared.allocators.push_back(std::move(entry));
  return {};
}

Result<bool> IsArena(const OrtMemoryInfo& memory) {
  OrtAllocatorType type = OrtInvalidAllocator;
  TENON_CHECK(MemoryInfoGetType(&memory, &type));
  return type == OrtArenaAllocator;
}

// Programs pass -1 for a default, as an int or as a size_t.
Status SetArenaKey(OrtArenaCfg& arena, std::string_view key, size_t value) {
  const bool is_default = value == SIZE_MAX;
  if (key == "arena_extend_strategy") {
    arena.doubles = value != 1;
    if (is_default || value <= 1) return {};
    return InvalidArgument("{}: expected -1, 0 or 1, found {}", key, static_cast<int64_t>(value));
  }
  const std::pair<std::string_view, size_t*> sizes[] = {
      {"max_mem", &arena.limit},
      {"initial_chunk_size_bytes", &arena.first_region},
      {"initial_growth_chunk_size_bytes", &arena.second_region},
      {"max_power_of_two_extend_bytes", &arena.doubling_limit},
      {"max_dead_bytes_per_chunk", &arena.most_slack}};
  std::string names = "arena_extend_strategy";
  for (const auto& [name, field] : sizes) {
    AppendItem(names, name);
    if (name != key) continue;
    if (!is_default && (value > 0 || field != &arena.limit)) *field = value;
    return {};
  }
  return InvalidArgument("unknown arena setting \"{}\": expected one of {}", key, names);
}

}  // namespace

Status CreateArenaCfg(size_t limit, int extend_strategy, int first_region, int most_slack,
                      OrtArenaCfg** out) {
  const char* const keys[] = {"max_mem", "arena_extend_strategy", "initial_chunk_size_bytes",
                              "max_dead_bytes_per_chunk"};
  const auto widen = [](int64_t number) { return static_cast<size_t>(number); };
  const size_t values[] = {limit, widen(extend_strategy), widen(std::max(first_region, -1)),
                           widen(std::max(most_slack, -1))};
  return CreateArenaCfgV2(keys, values, std::size(keys), out);
}

Status CreateArenaCfgV2(const char* const* keys, const size_t* values, size_t count,
                        OrtArenaCfg** out) {
  TENON_REQUIRE(out);
  TENON_REQUIRE_ARRAY(keys, count);
  TENON_REQUIRE_ARRAY(values, count);
  OrtArenaCfg arena;
  for (size_t i = 0; i < count; ++i) {
    TENON_REQUIRE(keys[i]);
    TENON_CHECK(SetArenaKey(arena, keys[i], values[i]));
  }
  *out = new OrtArenaCfg(arena);
  return {};
}

void ReleaseArenaCfg(OrtArenaCfg* arena) noexcept { delete arena; }

Status CreateAndRegisterAllocator(OrtEnv* env, const OrtMemoryInfo* memory,
                                  const OrtArenaCfg* arena) {
  TENON_REQUIRE(env, memory);
  if (!LocationOf(*memory).is_host()) {
    return InvalidArgument("expected host memory, found {}: use CreateAndRegisterAllocatorV2",
                           LocationOf(*memory).Describe());
  }
  TENON_TRY(const bool is_arena, IsArena(*memory));
  if (!is_arena) return Register(*env, *memory, core::HostAllocator());
  return Register(*env, *memory, std::make_shared<core::Pool>(arena ? *arena : OrtArenaCfg()));
}

// On a device, it is the allocator of an instance of the provider that is made for the purpose.
Status CreateAndRegisterAllocatorV2(OrtEnv* env, const char* provider, const OrtMemoryInfo* memory,
                                    const OrtArenaCfg* arena, const char* const* keys,
                                    const char* const* values, size_t count) {
  TENON_REQUIRE(env, provider, memory);
  const core::Location& location = LocationOf(*memory);
  if (location.is_host()) return CreateAndRegisterAllocator(env, memory, arena);
  Settings settings{{"device_id", Format("{}", location.index())}};
  TENON_CHECK(Update(settings, keys, values, count));
  SetMemoryLimit(settings, arena);
  TENON_TRY(auto instance,
            core::Provider::Create({PluginNameOf(provider), {settings.begin(), settings.end()}}));
  const auto device = instance->table().device ? core::Device::Open(std::move(instance)) : nullptr;
  if (device == nullptr || device->location() != location) {
    return InvalidArgument("provider \"{}\" does not have the memory {}", provider,
                           location.Describe());
  }
  return Register(*env, *memory, device);
}

Status RegisterAllocator(OrtEnv* env, OrtAllocator* allocator) {
  TENON_REQUIRE(env, allocator);
  const OrtMemoryInfo* memory = nullptr;
  TENON_CHECK(AllocatorGetInfo(allocator, &memory));
  TENON_REQUIRE(memory);
  TENON_TRY(const bool is_arena, IsArena(*memory));
  if (is_arena) {
    return InvalidArgument(
        "a program's allocator must be an OrtDeviceAllocator, even if it has an arena");
  }
  TENON_TRY(auto source, ToCore(*allocator));
  return Register(*env, *memory, std::make_shared<Aligning>(std::move(source)));
}

Status UnregisterAllocator(OrtEnv* env, const OrtMemoryInfo* memory) {
  TENON_REQUIRE(env, memory);
  TENON_TRY(const SharedByEnv::Allocator wanted, EntryFor(*memory));
  const std::lock_guard lock(env->mutex);
  const auto entry = Find(*env, wanted);
  if (entry == env->shared.allocators.end()) {
    return InvalidArgument("no allocator for {}:{} has been registered", wanted.memory_name,
                           wanted.memory_id);
  }
  env->shared.allocators.erase(entry);
  return {};
}

}  // namespace tenon::capi
