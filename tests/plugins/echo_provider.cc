// A provider that takes its name from its file's, and fails with a list of the options it was
// given.
#include <dlfcn.h>
#include <tenon/plugin/entry.h>

namespace tenon::echo {
namespace {

const char* Name() {
  static const std::string name = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&Name), &self);
    const std::string path = self.dli_fname;
    const size_t start = path.rfind('_') + 1;
    return path.substr(start, path.rfind('.') - start);
  }();
  return name.c_str();
}

std::vector<plugin::Option> DeclareOptions() {
  std::vector<plugin::Option> options;
  for (const char* name :
       {"cache_dir", "colour", "device_id", "device_type", "enable_hip_graph", "flags",
        "gpu_mem_limit", "has_user_compute_stream", "migraphx_fp16_enable", "num_of_threads",
        "precision", "trt_engine_cache_enable", "trt_engine_cache_path", "trt_fp16_enable",
        "trt_max_workspace_size", "user_compute_stream"}) {
    options.push_back({name, TENON_OPTION_TEXT, "", "It is echoed."});
  }
  return options;
}

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  std::string given = Name();
  for (const auto& [key, value] : values) {
    if (!value.empty()) given += Format(" {}={}", key, value);
  }
  return Fail(ErrorCode::kFailed, "<{}>", given);
}

thread_local int32_t current_device = 0;

Status SetCurrentDevice(int32_t index) {
  if (index < 0 || index > 3) return InvalidArgument("there is no device {}", index);
  current_device = index;
  return {};
}

}  // namespace
}  // namespace tenon::echo

TENON_PLUGIN(plugin, tenon::echo::Name(), "1.0") {
  using namespace tenon;
  plugin.SetProvider(
      {.options = echo::DeclareOptions(),
       .list_devices = []() -> Result<plugin::DeviceList> { return plugin::DeviceList{{"echo"}}; },
       .create = echo::Create,
       .get_current_device = []() -> Result<int32_t> { return echo::current_device; },
       .set_current_device = echo::SetCurrentDevice});
}
