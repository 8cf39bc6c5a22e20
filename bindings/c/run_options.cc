// Run options.
#include "api.h"

namespace tenon::capi {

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
  *options->terminate = true;
  return {};
}

Status RunOptionsUnsetTerminate(OrtRunOptions* options) {
  TENON_REQUIRE(options);
  *options->terminate = false;
  return {};
}

Status RunOptionsSetInterruptCheck(OrtRunOptions* options, int (*check)(void*), void* state) {
  TENON_REQUIRE(options);
  options->interrupt_check = check;
  options->interrupt_state = state;
  return {};
}

Status AddRunConfigEntry(OrtRunOptions* options, const char* key, const char* value) {
  TENON_REQUIRE(options, key, value);
  if (*key == '\0') return InvalidArgument("config entry: expected a key, found empty text");
  options->config[key] = value;
  return {};
}

const char* GetRunConfigEntry(const OrtRunOptions* options, const char* key) noexcept {
  if (options == nullptr || key == nullptr) return nullptr;
  for (const auto& [known, value] : options->config) {
    if (known == key) return value.c_str();
  }
  return nullptr;
}

}  // namespace tenon::capi
