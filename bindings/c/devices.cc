// Choosing a provider by its device, and the current GPU.
#include <algorithm>
#include <deque>

#include "base/abi_error.h"
#include "environment.h"
#include "host/device.h"
#include "host/registry.h"
#include "provider_settings.h"

struct OrtHardwareDevice {
  tenon::plugin::DeviceInfo info;
  OrtKeyValuePairs metadata{{{"Description", info.description}}};
};

struct OrtEpDevice {
  OrtEpDevice(const tenon::core::PluginReport& plugin, const tenon::plugin::DeviceInfo& device)
      : name(tenon::capi::OrtProviderName(plugin.name)),
        hardware{device},
        metadata({{"version", plugin.version}, {"library_path", plugin.path}}),
        options(device.option_name.empty()
                    ? tenon::capi::Settings()
                    : tenon::capi::Settings{{device.option_name, device.option_value}}),
        memory(&tenon::capi::MemoryInfoOf(
            device.memory_name.empty()
                ? tenon::core::Location::Host()
                : tenon::core::Location::OnDevice(device.memory_name, device.memory_index))) {}

  bool operator==(const OrtEpDevice& other) const {
    return name == other.name && metadata.entries == other.metadata.entries &&
           options.entries == other.options.entries &&
           hardware.info.description == other.hardware.info.description;
  }

  std::string name;
  OrtHardwareDevice hardware;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;  // That choose it.
  const OrtMemoryInfo* memory;
};

namespace tenon::capi {
namespace {

// Programs keep these pointers, so none is ever freed. Needs the environment's lock.
const OrtEpDevice* Intern(const core::PluginReport& plugin, const plugin::DeviceInfo& device) {
  static auto& known = *new std::deque<OrtEpDevice>;
  const auto found = std::ranges::find(known, OrtEpDevice(plugin, device));
  return found != known.end() ? &*found : &known.emplace_back(plugin, device);
}

// The first of ONNX Runtime's two vendors that has a GPU here.
Result<const TenonProviderFactory*> FindGpuRuntime(int32_t& current) {
  std::string reasons;
  for (const char* name : {"cuda", "rocm"}) {
    const Result<const TenonPlugin*> plugin = core::OpenProvider(name);
    const TenonProviderFactory* const factory = plugin.ok() ? (*plugin)->provider : nullptr;
    if (!plugin.ok()) AppendItem(reasons, plugin.status().message(), "; ");
    if (factory == nullptr || factory->get_current_device == nullptr) continue;
    const Status status = core::FromError(factory->get_current_device(factory->state, &current));
    if (status.ok()) return factory;
    AppendItem(reasons, status.In("provider \"{}\"", name).message(), "; ");
  }
  return Fail(ErrorCode::kFailed, "there is no current GPU: {}", reasons);
}

Result<std::shared_ptr<core::Allocator>> OpenMemory(const core::Location& location) {
  if (location.is_host()) return core::HostAllocator();
  if (auto open = core::Device::FindOpen(location); open.ok()) return *std::move(open);
  std::string reasons;
  for (const core::PluginReport& plugin : core::ReportPlugins()) {
    if (plugin.kind == core::PluginKind::kProvider && !plugin.available) {
      AppendItem(reasons, Format("{} cannot run: {}", plugin.name, plugin.reason), "; ");
    }
    for (const plugin::DeviceInfo& device : plugin.devices) {
      if (device.memory_name != location.name() || device.memory_index != location.index())
        continue;
      core::ProviderRequest request{plugin.name};
      if (!device.option_name.empty())
        request.options = {{device.option_name, device.option_value}};
      TENON_TRY(auto provider, core::Provider::Create(request));
      if (provider->table().device != nullptr) return core::Device::Open(std::move(provider));
    }
  }
  return Fail(ErrorCode::kUnavailable, "no installed provider has the memory {}{}{}",
              location.Describe(), reasons.empty() ? "" : "; ", reasons);
}

}  // namespace

Status CreateMemoryAllocator(const OrtMemoryInfo* memory, OrtAllocator** out) {
  TENON_REQUIRE(memory, out);
  TENON_TRY(auto allocator, OpenMemory(LocationOf(*memory)));
  *out = NewAllocator(std::move(allocator));
  return {};
}

Status GetCurrentGpuDeviceId(int* out) {
  TENON_REQUIRE(out);
  return FindGpuRuntime(*out).status();
}

Status SetCurrentGpuDeviceId(int index) {
  int32_t before = 0;
  TENON_TRY(const TenonProviderFactory* const factory, FindGpuRuntime(before));
  return core::FromError(factory->set_current_device(factory->state, index));
}

// ---- Libraries ----------------------------------------------------------------------------------

Status RegisterExecutionProviderLibrary(OrtEnv* env, const char* name, const char* path) {
  TENON_REQUIRE(env, name, path);
  const std::lock_guard lock(env->mutex);
  if (env->shared.provider_libraries.contains(name)) {
    return Fail(ErrorCode::kFailed, "a library is already registered as \"{}\"", name);
  }
  TENON_TRY(const TenonPlugin* const plugin, core::RegisterPluginFile(path));
  env->shared.provider_libraries[name] = plugin;
  env->shared.devices.reset();
  return {};
}

Status UnregisterExecutionProviderLibrary(OrtEnv* env, const char* name) {
  TENON_REQUIRE(env, name);
  const std::lock_guard lock(env->mutex);
  const auto entry = env->shared.provider_libraries.extract(name);
  if (!entry) return Fail(ErrorCode::kFailed, "no library is registered as \"{}\"", name);
  core::UnregisterPlugin(entry.mapped());
  env->shared.devices.reset();
  return {};
}

// ---- Devices ------------------------------------------------------------------------------------

// The list is valid until a library is registered or unregistered. The CPU provider comes first.
Status GetEpDevices(const OrtEnv* env, const OrtEpDevice* const** devices, size_t* count) {
  TENON_REQUIRE(env, devices, count);
  const std::lock_guard lock(env->mutex);
  if (!env->shared.devices) {
    std::vector<const OrtEpDevice*> list;
    for (const core::PluginReport& plugin : core::ReportPlugins()) {
      if (!plugin.available) continue;
      for (const plugin::DeviceInfo& device : plugin.devices) {
        list.insert(plugin.name == "cpu" ? list.begin() : list.end(), Intern(plugin, device));
      }
    }
    env->shared.devices = std::move(list);
  }
  *devices = env->shared.devices->data();
  *count = env->shared.devices->size();
  return {};
}

// The provider is appended once for each device.
Status SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions* options, OrtEnv* env,
                                                const OrtEpDevice* const* devices,
                                                size_t device_count, const char* const* keys,
                                                const char* const* values, size_t count) {
  TENON_REQUIRE(options, env, devices);
  if (device_count == 0) return InvalidArgument("expected a device, found none");
  std::vector<core::ProviderRequest> requests;
  for (size_t i = 0; i < device_count; ++i) {
    TENON_REQUIRE(devices[i]);
    if (devices[i]->name != devices[0]->name) {
      return InvalidArgument("expected devices of one provider, found {} and {}", devices[0]->name,
                             devices[i]->name);
    }
    Settings settings(devices[i]->options.entries.begin(), devices[i]->options.entries.end());
    TENON_CHECK(Update(settings, keys, values, count));
    requests.push_back({devices[i]->name, {settings.begin(), settings.end()}});
  }
  options->core.providers.insert(options->core.providers.end(), requests.begin(), requests.end());
  return {};
}

const char* EpDevice_EpName(const OrtEpDevice* device) noexcept {
  return device != nullptr ? device->name.c_str() : "";
}

const char* EpDevice_EpVendor(const OrtEpDevice* /*device*/) noexcept { return "Tenon"; }

const OrtKeyValuePairs* EpDevice_EpMetadata(const OrtEpDevice* device) noexcept {
  return device != nullptr ? &device->metadata : nullptr;
}

const OrtKeyValuePairs* EpDevice_EpOptions(const OrtEpDevice* device) noexcept {
  return device != nullptr ? &device->options : nullptr;
}

const OrtHardwareDevice* EpDevice_Device(const OrtEpDevice* device) noexcept {
  return device != nullptr ? &device->hardware : nullptr;
}

const OrtMemoryInfo* EpDevice_MemoryInfo(const OrtEpDevice* device,
                                         OrtDeviceMemoryType access) noexcept {
  return device != nullptr && access == OrtDeviceMemoryType_DEFAULT ? device->memory : nullptr;
}

OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice* hardware) noexcept {
  const TenonDeviceKind kind = hardware != nullptr ? hardware->info.kind : TENON_DEVICE_CPU;
  if (kind == TENON_DEVICE_CPU) return OrtHardwareDeviceType_CPU;
  return kind == TENON_DEVICE_GPU ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU;
}

uint32_t HardwareDevice_VendorId(const OrtHardwareDevice* hardware) noexcept {
  return hardware != nullptr ? hardware->info.vendor : 0;
}

const char* HardwareDevice_Vendor(const OrtHardwareDevice* hardware) noexcept {
  const uint32_t vendor = HardwareDevice_VendorId(hardware);
  if (vendor == 0x1002 || vendor == 0x1022) return "AMD";
  if (vendor == 0x10de) return "NVIDIA";
  return vendor == 0x8086 ? "Intel" : "";
}

// Plugins do not tell a device's PCI number. This is what ONNX Runtime gives for an unknown one.
uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice* /*hardware*/) noexcept { return 0; }

const OrtKeyValuePairs* HardwareDevice_Metadata(const OrtHardwareDevice* hardware) noexcept {
  return hardware != nullptr ? &hardware->metadata : nullptr;
}

}  // namespace tenon::capi
