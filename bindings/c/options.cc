// Session options, run options, and the key-value pairs in which newer calls pass options.
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "api.h"
#include "base/log.h"
#include "host/provider_request.h"

struct OrtKeyValuePairs {
  std::map<std::string, std::string, std::less<>> entries;
  // Into `entries`, in its order.
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

namespace tenon::capi {
namespace {

constexpr const char* kExternalDataFolderKey =
    "session.model_external_initializers_file_folder_path";
constexpr const char* kNoFallbackKey = "session.disable_cpu_ep_fallback";
constexpr const char* kKnownOpsetsOnlyKey = "session.allow_released_opsets_only";
constexpr const char* kFallbackProvider = "cpu";

std::string ConfigEntry(const OrtSessionOptions& options, const char* key) {
  const auto entry = options.config.find(key);
  return entry != options.config.end() ? entry->second : std::string();
}

void WarnOnceOfUnknownKey(const std::string& key) {
  struct Warned {
    std::mutex mutex;
    std::set<std::string> keys;
  };
  static auto* const warned = new Warned;  // Still there while the process exits.
  if (const std::lock_guard lock(warned->mutex); !warned->keys.insert(key).second) return;
  core::Log(TENON_LOG_WARNING, "session options",
            Format("the config entry \"{}\" has no effect in Tenon", key));
}

Status CheckThreadCount(int count) {
  if (count >= 0) return {};
  return InvalidArgument("thread count: expected at least 0, found {}", count);
}

// Needs no memory: the lists have room for every entry.
void ListEntries(OrtKeyValuePairs& pairs) {
  pairs.keys.clear();
  pairs.values.clear();
  for (const auto& [key, value] : pairs.entries) {
    pairs.keys.push_back(key.c_str());
    pairs.values.push_back(value.c_str());
  }
}

}  // namespace

Result<core::SessionOptions> ResolveOptions(const OrtSessionOptions& options) {
  for (const auto& [key, value] : options.config) {
    if (key != kExternalDataFolderKey && key != kNoFallbackKey && key != kKnownOpsetsOnlyKey) {
      WarnOnceOfUnknownKey(key);
    }
  }
  core::SessionOptions resolved = options.core;
  resolved.allow_newer_opsets = ConfigEntry(options, kKnownOpsetsOnlyKey) == "0";
  std::vector<core::ProviderRequest>& providers = resolved.providers;
  if (const char* list = std::getenv("TENON_PROVIDERS"); list != nullptr && *list != '\0') {
    TENON_TRY(providers, core::ParseProviderList(list).In("TENON_PROVIDERS"));
  }
  for (core::ProviderRequest& provider : providers) provider.name = PluginNameOf(provider.name);
  resolved.fallback = kFallbackProvider;
  resolved.forbid_fallback = ConfigEntry(options, kNoFallbackKey) == "1";
  if (providers.empty() && resolved.forbid_fallback) {
    return InvalidArgument("{} is set, and no provider is", kNoFallbackKey);
  }
  return resolved;
}

std::string ExternalDataFolder(const OrtSessionOptions& options) {
  return ConfigEntry(options, kExternalDataFolderKey);
}

// ---- Session options ----------------------------------------------------------------------------

Status CreateSessionOptions(OrtSessionOptions** out) {
  TENON_REQUIRE(out);
  *out = new OrtSessionOptions;
  return {};
}

Status CloneSessionOptions(const OrtSessionOptions* options, OrtSessionOptions** out) {
  TENON_REQUIRE(options, out);
  *out = new OrtSessionOptions(*options);
  return {};
}

void ReleaseSessionOptions(OrtSessionOptions* options) noexcept { delete options; }

Status SetSessionExecutionMode(OrtSessionOptions* options, ExecutionMode mode) {
  TENON_REQUIRE(options);
  if (mode == ORT_SEQUENTIAL) return {};
  if (mode == ORT_PARALLEL) return NotImplemented("ORT_PARALLEL is not implemented by Tenon");
  return InvalidArgument("execution mode: expected 0 or 1, found {}", static_cast<int>(mode));
}

Status SetSessionGraphOptimizationLevel(OrtSessionOptions* options, GraphOptimizationLevel level) {
  TENON_REQUIRE(options);
  if ((level < ORT_DISABLE_ALL || level > ORT_ENABLE_LAYOUT) && level != ORT_ENABLE_ALL) {
    return InvalidArgument("optimisation level: expected 0 to 3 or 99, found {}",
                           static_cast<int>(level));
  }
  options->core.optimize = level != ORT_DISABLE_ALL;
  return {};
}

Status SetIntraOpNumThreads(OrtSessionOptions* options, int count) {
  TENON_REQUIRE(options);
  TENON_CHECK(CheckThreadCount(count));
  options->core.thread_count = count;
  return {};
}

// Only ORT_PARALLEL has such threads, and it is refused.
Status SetInterOpNumThreads(OrtSessionOptions* options, int count) {
  TENON_REQUIRE(options);
  return CheckThreadCount(count);
}

Status AddFreeDimensionOverrideByName(OrtSessionOptions* options, const char* name, int64_t size) {
  TENON_REQUIRE(options, name);
  if (size < 0)
    return InvalidArgument("dimension \"{}\": expected at least 0, found {}", name, size);
  options->core.fixed_dims[name] = size;
  return {};
}

Status AddSessionConfigEntry(OrtSessionOptions* options, const char* key, const char* value) {
  TENON_REQUIRE(options, key, value);
  if (*key == '\0') return InvalidArgument("config entry: expected a key, found empty text");
  options->config[key] = value;
  return {};
}

Status HasSessionConfigEntry(const OrtSessionOptions* options, const char* key, int* out) {
  TENON_REQUIRE(options, key, out);
  *out = options->config.contains(key) ? 1 : 0;
  return {};
}

Status GetSessionConfigEntry(const OrtSessionOptions* options, const char* key, char* buffer,
                             size_t* size) {
  TENON_REQUIRE(options, key, size);
  if (!options->config.contains(key)) return InvalidArgument("no config entry \"{}\" is set", key);
  const std::string value = ConfigEntry(*options, key);
  const size_t capacity = std::exchange(*size, value.size() + 1);
  if (buffer == nullptr) return {};
  if (capacity < *size)
    return InvalidArgument("buffer: expected {} bytes, found {}", *size, capacity);
  std::memcpy(buffer, value.c_str(), *size);
  return {};
}

// ---- Run options --------------------------------------------------------------------------------

Status CreateRunOptions(OrtRunOptions** out) {
  TENON_REQUIRE(out);
  *out = new OrtRunOptions;
  return {};
}

void ReleaseRunOptions(OrtRunOptions* options) noexcept { delete options; }

Status RunOptionsSetRunTag(OrtRunOptions* options, const char* tag) {
  TENON_REQUIRE(options, tag);
  options->tag = tag;
  return {};
}

Status RunOptionsGetRunTag(const OrtRunOptions* options, const char** out) {
  TENON_REQUIRE(options, out);
  *out = options->tag.c_str();
  return {};
}

Status RunOptionsSetTerminate(OrtRunOptions* options) {
  TENON_REQUIRE(options);
  options->terminate = true;
  return {};
}

Status RunOptionsUnsetTerminate(OrtRunOptions* options) {
  TENON_REQUIRE(options);
  options->terminate = false;
  return {};
}

// ---- Key-value pairs ----------------------------------------------------------------------------
// These have no status, so a bad argument changes nothing.

void CreateKeyValuePairs(OrtKeyValuePairs** out) noexcept {
  if (out != nullptr) *out = new (std::nothrow) OrtKeyValuePairs;
}

void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) noexcept { delete pairs; }

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  if (pairs == nullptr || key == nullptr || *key == '\0' || value == nullptr) return;
  try {
    pairs->keys.reserve(pairs->entries.size() + 1);
    pairs->values.reserve(pairs->entries.size() + 1);
    pairs->entries.insert_or_assign(key, value);
  } catch (const std::bad_alloc&) {
    return;
  }
  ListEntries(*pairs);
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (GetKeyValue(pairs, key) == nullptr) return;
  pairs->entries.erase(pairs->entries.find(key));
  ListEntries(*pairs);
}

const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (pairs == nullptr || key == nullptr) return nullptr;
  const auto entry = pairs->entries.find(key);
  return entry != pairs->entries.end() ? entry->second.c_str() : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys,
                      const char* const** values, size_t* count) noexcept {
  if (keys == nullptr || values == nullptr || count == nullptr) return;
  *keys = pairs != nullptr ? pairs->keys.data() : nullptr;
  *values = pairs != nullptr ? pairs->values.data() : nullptr;
  *count = pairs != nullptr ? pairs->keys.size() : 0;
}

}  // namespace tenon::capi
