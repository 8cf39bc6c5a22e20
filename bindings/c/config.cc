// Turns a program's options and config entries into the core's.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <set>

#include "base/mutex.h"
#include "base/text.h"
#include "environment.h"
#include "host/provider_request.h"

namespace tenon::capi {
namespace {

constexpr const char* kFallbackProvider = "cpu";
constexpr const char* kExternalDataFolderKey =
    "session.model_external_initializers_file_folder_path";
constexpr const char* kNoFallbackKey = "session.disable_cpu_ep_fallback";

void WarnOnceOfUnknownKey(const char* source, const std::string& key) {
  struct Warned {
    core::Mutex mutex;
    std::set<std::string> keys;
  };
  static auto* const warned = new Warned;  // Still there while the process exits.
  if (const std::lock_guard lock(warned->mutex); !warned->keys.insert(key).second) return;
  core::Log(TENON_LOG_WARNING, source,
            Format("the config entry \"{}\" has no effect in Tenon", key));
}

struct Setting {
  const char* source;
  std::string text;
};

// Of a setting in MiB. Empty for empty text.
Result<std::optional<uint64_t>> BytesIn(const Setting& setting) {
  const auto& [source, text] = setting;
  if (text.empty()) return std::optional<uint64_t>();
  uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (error == std::errc() && end == text.data() + text.size())
    return std::optional(uint64_t{mebibytes} << 20);
  return InvalidArgument("{}: expected a whole number of MiB, found \"{}\"", source, text);
}

// Each entry is taken out as it is read, which leaves the unknown ones.
class Config {
 public:
  explicit Config(Settings entries) : unread_(std::move(entries)) {}

  std::string Text(const char* key) {
    const auto entry = unread_.extract(key);
    return entry ? entry.mapped() : std::string();
  }

  // An entry of the program's goes before the environment's variable.
  Setting Inherited(const char* key, const char* variable) {
    const char* const inherited = secure_getenv(variable);
    if (inherited != nullptr && !unread_.contains(key)) return {variable, inherited};
    return {key, Text(key)};
  }

  bool Flag(const char* key, bool otherwise) {
    const std::string text = Text(key);
    return text == "1" || (text != "0" && otherwise);
  }

  const Settings& unread() const { return unread_; }

 private:
  Settings unread_;
};

Status ResolveProviders(Config& config, core::SessionOptions& resolved) {
  std::vector<core::ProviderRequest>& providers = resolved.providers;
  if (const char* list = OverridingProviders()) {
    TENON_TRY(providers, core::ParseProviderList(list).In("TENON_PROVIDERS"));
  }
  for (core::ProviderRequest& provider : providers) provider.name = PluginNameOf(provider.name);
  resolved.fallback = kFallbackProvider;
  resolved.forbid_fallback = config.Flag(kNoFallbackKey, false);
  if (providers.empty() && resolved.forbid_fallback) {
    return InvalidArgument("{} is set, and no provider is", kNoFallbackKey);
  }
  return {};
}

Status ResolveThreads(const OrtEnv& env, const OrtSessionOptions& options, Config& config,
                      core::Execution& execution) {
  OrtThreadingOptions threading = options.threading;
  threading.denormals_as_zero = config.Flag("session.set_denormal_as_zero", false);
  threading.within_steps.spin = config.Flag("session.intra_op.allow_spinning", true);
  threading.between_steps.spin = config.Flag("session.inter_op.allow_spinning", true);
  constexpr const char* kAffinitiesKey = "session.intra_op_thread_affinities";
  if (const std::string text = config.Text(kAffinitiesKey); !text.empty()) {
    TENON_TRY(threading.within_steps.affinities, ParseAffinities(text).In(kAffinitiesKey));
  }
  if (!options.uses_global_threads) return MakeThreads(threading, options.is_parallel, execution);

  const std::lock_guard lock(env.mutex);
  const std::optional<core::Execution>& global = env.shared.threads;
  if (!global) {
    return Fail(
        ErrorCode::kFailed,
        "DisablePerSessionThreads needs an environment from CreateEnvWithGlobalThreadPools");
  }
  execution.pool = global->pool;
  if (options.is_parallel) execution.branch_pool = global->branch_pool;
  execution.denormals_as_zero = global->denormals_as_zero || threading.denormals_as_zero;
  return {};
}

void UseSharedAllocators(const OrtEnv& env, core::Execution& execution) {
  const std::lock_guard lock(env.mutex);
  for (const SharedByEnv::Allocator& shared : env.shared.allocators) {
    const bool on_host = shared.core->location().is_host();
    if (on_host && shared.memory_name != "cpu")
      continue;  // Providers keep their own pinned memory.
    execution.allocators.push_back(shared.core);
    // So that the sessions take turns with the same memory.
    if (on_host) execution.keeps_host_arena = false;
  }
}

Status ResolveSizes(Config& config, core::SessionOptions& resolved) {
  resolved.cache_folder = config.Inherited("tenon.cache", "TENON_CACHE").text;
  TENON_TRY(const auto cache_limit,
            BytesIn(config.Inherited("tenon.cache_limit", "TENON_CACHE_LIMIT")));
  resolved.cache_limit = cache_limit.value_or(resolved.cache_limit);
  TENON_TRY(const auto limit,
            BytesIn(config.Inherited("tenon.memory_limit", "TENON_MEMORY_LIMIT")));
  if (limit.value_or(0) > 0) {
    resolved.execution.budget =
        std::make_shared<core::Budget>("the session's memory limit", *limit);
  }
  return {};
}

Status ResolveSaving(Config& config, std::optional<core::ModelDestination>& destination) {
  const std::string format = config.Text("session.save_model_format");
  const std::string file = config.Text("session.optimized_model_external_initializers_file_name");
  constexpr const char* kSizeKey =
      "session.optimized_model_external_initializers_min_size_in_bytes";
  const std::string size = config.Text(kSizeKey);
  if (!destination) return {};
  if (format == "ORT" || (format.empty() && core::LowerCase(destination->path).ends_with(".ort"))) {
    return NotImplemented("cannot save \"{}\": Tenon writes ONNX, and not the .ort format",
                          destination->path);
  }
  destination->data_file = file;
  const char* const end = size.data() + size.size();
  const auto parsed = std::from_chars(size.data(), end, destination->least_external_bytes);
  if (size.empty() || (parsed.ec == std::errc() && parsed.ptr == end)) return {};
  return InvalidArgument("{}: expected a whole number, found \"{}\"", kSizeKey, size);
}

}  // namespace

const char* OverridingProviders() {
  const char* const list = std::getenv("TENON_PROVIDERS");
  return list != nullptr && *list != '\0' ? list : nullptr;
}

Result<core::SessionOptions> ResolveOptions(const OrtEnv& env, const OrtSessionOptions& options) {
  Config config(options.config);
  core::SessionOptions resolved = options.core;
  resolved.allow_newer_opsets = !config.Flag("session.allow_released_opsets_only", true);
  TENON_CHECK(ResolveProviders(config, resolved));
  TENON_CHECK(ResolveSizes(config, resolved));
  TENON_CHECK(ResolveSaving(config, resolved.simplified_model));
  TENON_CHECK(ResolveThreads(env, options, config, resolved.execution));
  if (config.Flag("session.use_env_allocators", false))
    UseSharedAllocators(env, resolved.execution);
  for (const auto& [key, value] : config.unread()) {
    // Those of custom operators are for them to read.
    if (key == kExternalDataFolderKey || key.starts_with("custom_op.")) continue;
    WarnOnceOfUnknownKey("session options", key);
  }
  return resolved;
}

std::string ExternalDataFolder(const OrtSessionOptions& options) {
  return Config(options.config).Text(kExternalDataFolderKey);
}

Status ApplyRunConfig(const Settings& config, core::RunOptions& options) {
  for (const auto& [key, value] : config) {
    if (key != "memory.enable_memory_arena_shrinkage") {
      WarnOnceOfUnknownKey("run options", key);
      continue;
    }
    for (const std::string_view memory : core::Split(value, ';')) {
      const std::string_view kind = memory.substr(0, memory.find(':'));
      if (kind != "cpu" && kind != "gpu") {
        return InvalidArgument("{}: expected a list such as cpu:0;gpu:0, found \"{}\"", key, value);
      }
      options.shrinks_memory = true;
    }
  }
  return {};
}

}  // namespace tenon::capi
