// The GPU provider on the emulated machine. With the option "libraries", it also calls cuBLASLt and
// cuDNN as the cuda provider does, but those in the folder that the option names.
#include <tenon/plugin/entry.h>

#include <cstdlib>

#include "cuda/libraries.h"
#include "gpu/provider.h"

namespace tenon::emulated {
namespace {

std::vector<plugin::Option> DeclareOptions() {
  std::vector<plugin::Option> options = gpu::DeclareDeviceOptions("enable_cuda_graph", true, {});
#ifdef TENON_WITH_STAND_INS
  for (const plugin::Option& option : cuda::LibraryOptions::Declare()) options.push_back(option);
  options.push_back({"libraries", TENON_OPTION_TEXT, "", "A folder with cuBLASLt and cuDNN."});
#endif
  return options;
}

// With STAND_IN_FOLDER set, it notes what is wrong with the libraries there.
Result<plugin::DeviceList> ListDevices() {
  TENON_TRY(plugin::DeviceList devices, gpu::DescribeDevices());
#ifdef TENON_WITH_STAND_INS
  if (const char* folder = std::getenv("STAND_IN_FOLDER")) {
    devices.back().description += cuda::NoteOnLibraries(Format("{}/", folder));
  }
#endif
  return devices;
}

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  TENON_TRY(const auto options, gpu::DeviceOptions::Parse(values));
  TENON_TRY(auto device, gpu::Device::Open(options));
  auto libraries = std::make_unique<gpu::Libraries>();
#ifdef TENON_WITH_STAND_INS
  if (const std::string& folder = values.at("libraries"); !folder.empty()) {
    TENON_TRY(auto of_libraries, cuda::LibraryOptions::Parse(values, options.index));
    of_libraries.folder = folder + "/";
    TENON_TRY(libraries, cuda::OpenLibraries(of_libraries));
  }
#endif
  return gpu::MakeProvider(std::move(device), std::move(libraries));
}

}  // namespace
}  // namespace tenon::emulated

TENON_PLUGIN(plugin, "emulated", "1.0") {
  using namespace tenon;
  plugin.SetProvider({.options = emulated::DeclareOptions(),
                      .list_devices = emulated::ListDevices,
                      .create = emulated::Create,
                      .list_operators = gpu::ListOperators,
                      .get_current_device = gpu::GetCurrentDevice,
                      .set_current_device = gpu::SetCurrentDevice});
}
