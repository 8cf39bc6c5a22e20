// The CUDA provider: Tenon's kernels, with cuBLASLt and cuDNN for what they do faster.
#include <tenon/plugin/entry.h>

#include "cuda/libraries.h"
#include "gpu/provider.h"

namespace tenon::cuda {
namespace {

std::vector<plugin::Option> DeclareOptions() {
  std::vector<plugin::Option> options = LibraryOptions::Declare();
  const std::vector<plugin::Option> of_device = gpu::DeclareDeviceOptions(
      "enable_cuda_graph", /*graphs_by_default=*/true,
      {"arena_extend_strategy", "cudnn_conv_algo_search", "cudnn_conv_use_max_workspace",
       "cudnn_conv1d_pad_to_nc1d", "do_copy_in_default_stream",
       "enable_skip_layer_norm_strict_mode", "fuse_conv_bias", "prefer_nhwc", "sdpa_kernel",
       "tunable_op_enable", "tunable_op_tuning_enable", "tunable_op_max_tuning_duration_ms",
       "use_ep_level_unified_stream"});
  options.insert(options.begin(), of_device.begin(), of_device.end());
  return options;
}

Result<plugin::DeviceList> ListDevices() {
  TENON_TRY(plugin::DeviceList devices, gpu::DescribeDevices());
  devices.back().description += NoteOnLibraries("");
  return devices;
}

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  TENON_TRY(const auto of_device, gpu::DeviceOptions::Parse(values));
  TENON_TRY(const auto of_libraries, LibraryOptions::Parse(values, of_device.index));
  TENON_TRY(auto device, gpu::Device::Open(of_device));
  TENON_TRY(auto libraries, OpenLibraries(of_libraries));
  return gpu::MakeProvider(std::move(device), std::move(libraries));
}

}  // namespace
}  // namespace tenon::cuda

TENON_PLUGIN(plugin, "cuda", TENON_VERSION) {
  using namespace tenon::cuda;
  plugin.SetProvider({.flags = TENON_PROVIDER_LOST_IN_FORK,
                      .options = DeclareOptions(),
                      .list_devices = ListDevices,
                      .create = Create,
                      .list_operators = tenon::gpu::ListOperators,
                      .get_current_device = tenon::gpu::GetCurrentDevice,
                      .set_current_device = tenon::gpu::SetCurrentDevice});
}
