// The environment, and the providers that the process has.
#include "environment.h"

#include <algorithm>
#include <vector>

#include "host/registry.h"

namespace tenon::capi {
namespace {

// The first call sets the log, and the first with `threading` makes the global threads.
Status AcquireEnv(OrtLoggingLevel level, core::LogSink sink, const OrtThreadingOptions* threading,
                  OrtEnv*& out) {
  static auto* const env = new OrtEnv;  // Still there while the process exits.
  TENON_CHECK(CheckLogLevel(level));
  const std::lock_guard lock(env->mutex);
  if (threading != nullptr && !env->shared.threads) {
    core::Execution threads;
    TENON_CHECK(MakeThreads(*threading, /*is_parallel=*/true, threads));
    env->shared.threads = std::move(threads);
  }
  if (env->references++ == 0) {
    core::SetLogThreshold(level);
    core::SetLogSink(std::move(sink));
  }
  out = env;
  return {};
}

// Some clients reject a name that they do not know, so only these are ever listed. The order is
// ONNX Runtime's, whose clients take it as one of preference.
constexpr std::string_view kOrtProviderNames[] = {
    "TensorrtExecutionProvider", "CUDAExecutionProvider",     "MIGraphXExecutionProvider",
    "ROCMExecutionProvider",     "OpenVINOExecutionProvider", "DnnlExecutionProvider",
    "CPUExecutionProvider"};

}  // namespace

std::string PluginNameOf(std::string_view name) {
  std::string canonical = core::CanonicalProviderName(name);
  return canonical == "dnnl" ? "onednn" : canonical;
}

std::string OrtProviderName(const std::string& name) {
  const auto* const known = std::ranges::find(kOrtProviderNames, name, PluginNameOf);
  return known != std::end(kOrtProviderNames) ? std::string(*known) : name;
}

Status CreateEnv(OrtLoggingLevel level, const char* /*log_id*/, OrtEnv** out) {
  TENON_REQUIRE(out);
  return AcquireEnv(level, {}, nullptr, *out);
}

Status CreateEnvWithCustomLogger(OrtLoggingFunction logger, void* logger_state,
                                 OrtLoggingLevel level, const char* log_id, OrtEnv** out) {
  TENON_REQUIRE(out);
  TENON_TRY(core::LogSink sink, MakeSink(logger, logger_state, log_id));
  return AcquireEnv(level, std::move(sink), nullptr, *out);
}

Status CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char* /*log_id*/,
                                      const OrtThreadingOptions* threading, OrtEnv** out) {
  TENON_REQUIRE(threading, out);
  return AcquireEnv(level, {}, threading, *out);
}

Status CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction logger, void* logger_state,
                                                     OrtLoggingLevel level, const char* log_id,
                                                     const OrtThreadingOptions* threading,
                                                     OrtEnv** out) {
  TENON_REQUIRE(threading, out);
  TENON_TRY(core::LogSink sink, MakeSink(logger, logger_state, log_id));
  return AcquireEnv(level, std::move(sink), threading, *out);
}

void ReleaseEnv(OrtEnv* env) noexcept {
  if (env == nullptr) return;
  const std::lock_guard lock(env->mutex);
  if (env->references == 0) return;
  if (--env->references > 0) return;
  for (const auto& [name, plugin] : env->shared.provider_libraries) core::UnregisterPlugin(plugin);
  env->shared = {};
  core::SetLogThreshold(TENON_LOG_WARNING);
  core::SetLogSink({});
}

Status UpdateEnvWithCustomLogLevel(OrtEnv* env, OrtLoggingLevel level) {
  TENON_REQUIRE(env);
  TENON_CHECK(CheckLogLevel(level));
  core::SetLogThreshold(level);
  return {};
}

// These three concern telemetry, and Tenon has none.
Status EnableTelemetryEvents(const OrtEnv*) { return {}; }
Status DisableTelemetryEvents(const OrtEnv*) { return {}; }
Status SetLanguageProjection(const OrtEnv*, OrtLanguageProjection) { return {}; }

Status GetAvailableProviders(char*** names, int* count) {
  TENON_REQUIRE(names, count);
  const std::vector<core::PluginReport> plugins = core::ReportPlugins();
  std::vector<std::string_view> available;
  for (const std::string_view name : kOrtProviderNames) {
    for (const core::PluginReport& plugin : plugins) {
      if (plugin.available && plugin.kind == core::PluginKind::kProvider &&
          plugin.name == PluginNameOf(name)) {
        available.push_back(name);
        break;
      }
    }
  }
  TENON_CHECK(CopyTexts(available, DefaultAllocator(), *names));
  *count = static_cast<int>(available.size());
  return {};
}

Status ReleaseAvailableProviders(char** names, int count) {
  if (count < 0) return InvalidArgument("count: expected at least 0, found {}", count);
  FreeTexts(names, count, DefaultAllocator());
  return {};
}

}  // namespace tenon::capi
