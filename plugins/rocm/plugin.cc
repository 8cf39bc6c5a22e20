// The ROCm provider: Tenon's kernels on AMD's GPUs.
#include <tenon/plugin/entry.h>

#include "gpu/provider.h"

namespace tenon::rocm {
namespace {

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  TENON_TRY(const auto options, gpu::DeviceOptions::Parse(values));
  TENON_TRY(auto device, gpu::Device::Open(options));
  return gpu::MakeProvider(std::move(device), std::make_unique<gpu::Libraries>());
}

}  // namespace
}  // namespace tenon::rocm

TENON_PLUGIN(plugin, "rocm", TENON_VERSION) {
  using namespace tenon;
  // HIP 5 calls its graphs a beta.
  plugin.SetProvider(
      {.flags = TENON_PROVIDER_LOST_IN_FORK,
       .options = gpu::DeclareDeviceOptions(
           "enable_hip_graph", /*graphs_by_default=*/false,
           {"arena_extend_strategy", "do_copy_in_default_stream", "miopen_conv_exhaustive_search",
            "miopen_conv_use_max_workspace", "tunable_op_enable", "tunable_op_tuning_enable",
            "tunable_op_max_tuning_duration_ms"}),
       .list_devices = gpu::DescribeDevices,
       .create = rocm::Create,
       .list_operators = gpu::ListOperators,
       .get_current_device = gpu::GetCurrentDevice,
       .set_current_device = gpu::SetCurrentDevice});
}
