// gpu/runtime.h on HIP.
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <bit>

#define TENON_VENDOR(name) hip##name
#define TENON_VENDOR_PREFIX "hip"

#include "gpu/vendor_runtime.h"

namespace tenon::gpu::runtime {
namespace {

// HIP has one error for all of these.
Status WhyThereIsNoDevice() {
  constexpr const char* kDriver = "/dev/kfd";
  const char* cause = "the AMD driver finds no GPU";
  if (access(kDriver, F_OK) != 0) {
    cause = "there is no AMD driver: /dev/kfd does not exist";
  } else if (access(kDriver, R_OK | W_OK) != 0) {
    cause = "this user may not use the AMD driver at /dev/kfd";
  }
  return {ErrorCode::kUnavailable, cause};
}

}  // namespace

uint32_t Vendor() { return 0x1002; }
const char* MemoryName() { return "hip"; }

Status Check(Error error, const char* call) {
  if (error == hipSuccess) return {};
  const auto code = static_cast<hipError_t>(error);
  return Fail(code == hipErrorOutOfMemory ? ErrorCode::kOutOfMemory : ErrorCode::kFailed, "{}: {}",
              call, hipGetErrorName(code));
}

Result<std::vector<DeviceInfo>> ListDevices() {
  int count = 0;
  const hipError_t error = hipGetDeviceCount(&count);
  if (error == hipErrorNoDevice || (error == hipSuccess && count == 0)) return WhyThereIsNoDevice();
  if (error != hipSuccess) {
    return Fail(ErrorCode::kUnavailable, "the AMD driver does not start: {}",
                hipGetErrorName(error));
  }
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    hipDeviceProp_t device{};
    TENON_CHECK(TENON_CALL(GetDeviceProperties, &device, index));
    devices.push_back({device.name, device.gcnArchName, device.totalGlobalMem});
  }
  return devices;
}

// What passes for an address here is the number of the device.
Result<void*> Enter(int index) {
  int previous = 0;
  TENON_CHECK(TENON_CALL(GetDevice, &previous));
  TENON_CHECK(TENON_CALL(SetDevice, index));
  return std::bit_cast<void*>(intptr_t{previous});
}

Result<int32_t> CurrentDevice() {
  int index = 0;
  TENON_CHECK(TENON_CALL(GetDevice, &index));
  return index;
}

Status Leave(void* previous) {
  return TENON_CALL(SetDevice, static_cast<int>(std::bit_cast<intptr_t>(previous)));
}

// HIP 5 calls its pools a beta, so memory comes straight from the driver.
Result<void*> CreatePool(int) { return nullptr; }
Status ReleasePool(void*) { return {}; }

Result<void*> Allocate(void*, size_t size, Stream) {
  void* address = nullptr;
  TENON_CHECK(TENON_CALL(Malloc, &address, size));
  return address;
}

Status Free(void*, void* address, Stream stream) {
  TENON_CHECK(Synchronize(stream));
  return TENON_CALL(Free, address);
}

Result<void*> AllocatePinned(size_t size) {
  void* address = nullptr;
  TENON_CHECK(TENON_CALL(HostMalloc, &address, size, hipHostMallocDefault));
  return address;
}

Status FreePinned(void* address) { return TENON_CALL(HostFree, address); }

}  // namespace tenon::gpu::runtime
