// Session options.
#include "api.h"
#include "base/text.h"

namespace tenon::capi {
namespace {

Status FixDimension(std::map<std::string, int64_t>& sizes, const std::string& key, int64_t size) {
  if (size < 0)
    return InvalidArgument("dimension \"{}\": expected at least 0, found {}", key, size);
  sizes[key] = size;
  return {};
}

}  // namespace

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
  if (mode != ORT_SEQUENTIAL && mode != ORT_PARALLEL) {
    return InvalidArgument("execution mode: expected 0 or 1, found {}", static_cast<int>(mode));
  }
  options->is_parallel = mode == ORT_PARALLEL;
  return {};
}

Status GetSessionExecutionMode(const OrtSessionOptions* options, ExecutionMode* out) {
  TENON_REQUIRE(options, out);
  *out = options->is_parallel ? ORT_PARALLEL : ORT_SEQUENTIAL;
  return {};
}

Status SetSessionGraphOptimizationLevel(OrtSessionOptions* options, GraphOptimizationLevel level) {
  TENON_REQUIRE(options);
  if ((level < ORT_DISABLE_ALL || level > ORT_ENABLE_LAYOUT) && level != ORT_ENABLE_ALL) {
    return InvalidArgument("optimisation level: expected 0 to 3 or 99, found {}",
                           static_cast<int>(level));
  }
  options->core.execution.optimize = level != ORT_DISABLE_ALL;
  return {};
}

Status SetOptimizedModelFilePath(OrtSessionOptions* options, const char* path) {
  TENON_REQUIRE(options, path);
  options->core.simplified_model.reset();
  if (*path != '\0') options->core.simplified_model = {.path = path};
  return {};
}

Status SetDeterministicCompute(OrtSessionOptions* options, bool deterministic) {
  TENON_REQUIRE(options);
  options->core.execution.deterministic = deterministic;
  return {};
}

Status EnableMemPattern(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->core.execution.keeps_plans = true;
  return {};
}

Status DisableMemPattern(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->core.execution.keeps_plans = false;
  return {};
}

Status GetMemPatternEnabled(const OrtSessionOptions* options, int* out) {
  TENON_REQUIRE(options, out);
  *out = options->core.execution.keeps_plans ? 1 : 0;
  return {};
}

Status EnableCpuMemArena(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->core.execution.keeps_host_arena = true;
  return {};
}

Status DisableCpuMemArena(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->core.execution.keeps_host_arena = false;
  return {};
}

Status AddFreeDimensionOverride(OrtSessionOptions* options, const char* denotation, int64_t size) {
  TENON_REQUIRE(options, denotation);
  return FixDimension(options->core.fixed_denotations, core::LowerCase(denotation), size);
}

Status AddFreeDimensionOverrideByName(OrtSessionOptions* options, const char* name, int64_t size) {
  TENON_REQUIRE(options, name);
  return FixDimension(options->core.fixed_dims, name, size);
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
  return FillTextBuffer(options->config.at(key), buffer, *size);
}

Status GetSessionOptionsConfigEntries(const OrtSessionOptions* options, OrtKeyValuePairs** out) {
  TENON_REQUIRE(options, out);
  *out = new OrtKeyValuePairs(options->config);
  return {};
}

}  // namespace tenon::capi
