// The objects in which a program collects a provider's options. The plugin checks what they hold.
#include "provider_settings.h"

#include <bit>
#include <charconv>

#include "host/registry.h"

namespace tenon::capi {
namespace {

constexpr const char* kStreamKey = "user_compute_stream";

template <class T>
Status Parse(const std::string& key, const std::string& text, T& out) {
  using Number = std::conditional_t<std::is_pointer_v<T>, uintptr_t, T>;
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    return InvalidArgument(R"(option "{}": expected a whole number, found "{}")", key, text);
  }
  out = std::bit_cast<T>(number);
  return {};
}

std::string TextOf(const void* address) { return Format("{}", std::bit_cast<uintptr_t>(address)); }
std::string TextOf(std::integral auto number) { return Format("{}", number); }

Status WriteOut(const Settings& settings, OrtAllocator& allocator, char*& out) {
  std::string text;
  for (const auto& [key, value] : settings) {
    text += Format("{}{}={}", text.empty() ? "" : ";", key, value);
  }
  return CopyText(text, allocator, out);
}

Status ExpectStreamKey(std::string_view key) {
  if (key == kStreamKey) return {};
  return InvalidArgument(R"(expected the key "{}", found "{}")", kStreamKey, key);
}

Status SetAddress(Settings* settings, const char* key, void* value) {
  TENON_REQUIRE(settings, key);
  TENON_CHECK(ExpectStreamKey(key));
  SetStream(*settings, value);
  return {};
}

Status GetAddress(const Settings* settings, const char* key, void** out) {
  TENON_REQUIRE(settings, key, out);
  TENON_CHECK(ExpectStreamKey(key));
  *out = nullptr;
  const auto found = settings->find(key);
  return found != settings->end() ? Parse(key, found->second, *out) : Status();
}

// Calls visit(name, field).
void ForEachField(auto& rocm, const auto& visit) {
  visit("device_id", rocm.device_id);
  visit("miopen_conv_exhaustive_search", rocm.miopen_conv_exhaustive_search);
  visit("gpu_mem_limit", rocm.gpu_mem_limit);
  visit("do_copy_in_default_stream", rocm.do_copy_in_default_stream);
  visit("has_user_compute_stream", rocm.has_user_compute_stream);
  visit(kStreamKey, rocm.user_compute_stream);
  visit("enable_hip_graph", rocm.enable_hip_graph);
  visit("tunable_op_enable", rocm.tunable_op_enable);
  visit("tunable_op_tuning_enable", rocm.tunable_op_tuning_enable);
  visit("tunable_op_max_tuning_duration_ms", rocm.tunable_op_max_tuning_duration_ms);
}

constexpr const char* kStrategyKey = "arena_extend_strategy";
constexpr const char* kStrategies[] = {"kNextPowerOfTwo", "kSameAsRequested"};

Status SetField(OrtROCMProviderOptions& rocm, const std::string& key, const std::string& text) {
  if (key == kStrategyKey) {
    rocm.arena_extend_strategy = text == kStrategies[1] ? 1 : 0;
    if (text == kStrategies[rocm.arena_extend_strategy]) return {};
    return InvalidArgument(R"(option "{}": expected {} or {}, found "{}")", key, kStrategies[0],
                           kStrategies[1], text);
  }
  std::string names = kStrategyKey;
  std::optional<Status> parsed;
  ForEachField(rocm, [&](const char* name, auto& field) {
    AppendItem(names, name);
    if (key == name) parsed = Parse(key, text, field);
  });
  if (key == kStreamKey) rocm.has_user_compute_stream = rocm.user_compute_stream != nullptr;
  if (parsed) return *std::move(parsed);
  return InvalidArgument(R"(unknown option "{}": expected one of {})", key, names);
}

// Making a provider's options is how programs ask whether their ONNX Runtime was built with it.
Status RequireInstalled(const char* provider) {
  if (OverridingProviders() != nullptr) return {};
  const Result<const TenonPlugin*> plugin = core::OpenProvider(PluginNameOf(provider));
  return plugin.ok() ? Status() : Fail(ErrorCode::kFailed, "{}", plugin.status().message());
}

}  // namespace

Status Update(Settings& settings, const char* const* keys, const char* const* values,
              size_t count) {
  TENON_REQUIRE_ARRAY(keys, count);
  TENON_REQUIRE_ARRAY(values, count);
  Settings updated = settings;
  for (size_t i = 0; i < count; ++i) {
    TENON_REQUIRE(keys[i], values[i]);
    updated[keys[i]] = values[i];
  }
  settings.swap(updated);
  return {};
}

void SetStream(Settings& settings, const void* stream) {
  settings["has_user_compute_stream"] = "1";
  settings[kStreamKey] = TextOf(stream);
}

void SetMemoryLimit(Settings& settings, const OrtArenaCfg* arena) {
  if (arena != nullptr && arena->limit != SIZE_MAX)
    settings["gpu_mem_limit"] = TextOf(arena->limit);
}

#define TENON_DEFINE_SETTINGS(Name, Type)                                                  \
  Status Create##Name##ProviderOptions(Type** out) {                                       \
    TENON_REQUIRE(out);                                                                    \
    TENON_CHECK(RequireInstalled(#Name));                                                  \
    *out = new Type;                                                                       \
    return {};                                                                             \
  }                                                                                        \
  void Release##Name##ProviderOptions(Type* settings) noexcept { delete settings; }        \
  Status Update##Name##ProviderOptions(Type* settings, const char* const* keys,            \
                                       const char* const* values, size_t count) {          \
    TENON_REQUIRE(settings);                                                               \
    return Update(*settings, keys, values, count);                                         \
  }                                                                                        \
  Status Get##Name##ProviderOptionsAsString(const Type* settings, OrtAllocator* allocator, \
                                            char** out) {                                  \
    TENON_REQUIRE(settings, allocator, out);                                               \
    return WriteOut(*settings, *allocator, *out);                                          \
  }

TENON_DEFINE_SETTINGS(CANN, OrtCANNProviderOptions)
TENON_DEFINE_SETTINGS(CUDA, OrtCUDAProviderOptionsV2)
TENON_DEFINE_SETTINGS(Dnnl, OrtDnnlProviderOptions)
TENON_DEFINE_SETTINGS(TensorRT, OrtTensorRTProviderOptionsV2)

Status UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2* settings, const char* key,
                                          void* value) {
  TENON_REQUIRE(settings, key);
  if (key != std::string_view("default_memory_arena_cfg")) return SetAddress(settings, key, value);
  SetMemoryLimit(*settings, static_cast<const OrtArenaCfg*>(value));
  return {};
}

Status GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2* settings, const char* key,
                                    void** out) {
  return GetAddress(settings, key, out);
}

Status UpdateTensorRTProviderOptionsWithValue(OrtTensorRTProviderOptionsV2* settings,
                                              const char* key, void* value) {
  return SetAddress(settings, key, value);
}

Status GetTensorRTProviderOptionsByName(const OrtTensorRTProviderOptionsV2* settings,
                                        const char* key, void** out) {
  return GetAddress(settings, key, out);
}

// ---- ROCm's object is the public struct, so its options are fields ------------------------------

Status CreateROCMProviderOptions(OrtROCMProviderOptions** out) {
  TENON_REQUIRE(out);
  TENON_CHECK(RequireInstalled("rocm"));
  *out = new OrtROCMProviderOptions{.gpu_mem_limit = SIZE_MAX, .do_copy_in_default_stream = 1};
  return {};
}

void ReleaseROCMProviderOptions(OrtROCMProviderOptions* settings) noexcept { delete settings; }

Status UpdateROCMProviderOptions(OrtROCMProviderOptions* settings, const char* const* keys,
                                 const char* const* values, size_t count) {
  TENON_REQUIRE(settings);
  Settings given;
  TENON_CHECK(Update(given, keys, values, count));
  OrtROCMProviderOptions updated = *settings;
  for (const auto& [key, text] : given) TENON_CHECK(SetField(updated, key, text));
  *settings = updated;
  return {};
}

Status GetROCMProviderOptionsAsString(const OrtROCMProviderOptions* settings,
                                      OrtAllocator* allocator, char** out) {
  TENON_REQUIRE(settings, allocator, out);
  Settings texts{{kStrategyKey, kStrategies[settings->arena_extend_strategy == 1 ? 1 : 0]}};
  ForEachField(*settings, [&](const char* name, auto field) { texts[name] = TextOf(field); });
  return WriteOut(texts, *allocator, *out);
}

}  // namespace tenon::capi
