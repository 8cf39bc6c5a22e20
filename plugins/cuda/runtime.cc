// gpu/runtime.h on CUDA.
#include <cuda.h>
#include <cuda_runtime.h>

#define TENON_VENDOR(name) cuda##name
#define TENON_VENDOR_PREFIX "cuda"

#include "gpu/shared_library.h"
#include "gpu/vendor_runtime.h"

namespace tenon::gpu::runtime {
namespace {

template <class... Args>
Status Unavailable(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kUnavailable, pattern, args...);
}

// The runtime gives one error for a driver that is missing and one that is old, so the driver is
// asked first. It also knows when a thread has no device at all, which the runtime calls device 0.
struct Driver {
  TENON_DECLARE_FUNCTION(cuDriverGetVersion)
  TENON_DECLARE_FUNCTION(cuInit)
  TENON_DECLARE_FUNCTION(cuCtxGetCurrent)
  TENON_DECLARE_FUNCTION(cuCtxSetCurrent)

  static Result<Driver> Open() {
    const Result<SharedLibrary> library = SharedLibrary::Open("libcuda.so.1");
    if (!library.ok()) return library.status().In("there is no NVIDIA driver");
    Driver driver;
    TENON_CHECK(driver.Find(*library).In("libcuda.so.1 is no NVIDIA driver"));
    TENON_CHECK(driver.Start());
    return driver;
  }

  Status Find(const SharedLibrary& library) {
    TENON_FIND_FUNCTION(cuDriverGetVersion)
    TENON_FIND_FUNCTION(cuInit)
    TENON_FIND_FUNCTION(cuCtxGetCurrent)
    TENON_FIND_FUNCTION(cuCtxSetCurrent)
    return {};
  }

  // Any driver of the toolkit's major version will do.
  Status Start() const {
    constexpr int kMajor = CUDART_VERSION / 1000;
    int version = 0;
    CUresult result = cuDriverGetVersion(&version);
    if (result == CUDA_SUCCESS && version / 1000 < kMajor) {
      return Unavailable(
          "the NVIDIA driver is too old: it is for CUDA {}.{}, and this plugin needs {}.0",
          version / 1000, version % 1000 / 10, kMajor);
    }
    if (result == CUDA_SUCCESS) result = cuInit(0);
    if (result == CUDA_SUCCESS) return {};
    if (result == CUDA_ERROR_NO_DEVICE) return Unavailable("the NVIDIA driver finds no GPU");
    if (result == CUDA_ERROR_STUB_LIBRARY) {
      return Unavailable("there is no NVIDIA driver: libcuda.so.1 is the toolkit's stub");
    }
    return Unavailable("the NVIDIA driver does not start: cuInit gives error {}",
                       static_cast<int>(result));
  }
};

const Result<Driver>& TheDriver() {
  static const auto* const driver = new Result<Driver>(Driver::Open());
  return *driver;
}

Status CheckDriver(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED) return {};
  return Fail(ErrorCode::kFailed, "{}: driver error {}", call, static_cast<int>(result));
}

}  // namespace

uint32_t Vendor() { return 0x10de; }
const char* MemoryName() { return "cuda"; }

// Sessions may be released while the process exits, after the runtime has freed everything.
Status Check(Error error, const char* call) {
  if (error == cudaSuccess || error == cudaErrorCudartUnloading) return {};
  const auto code = static_cast<cudaError_t>(error);
  return Fail(code == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : ErrorCode::kFailed,
              "{}: {} ({})", call, cudaGetErrorString(code), cudaGetErrorName(code));
}

Result<std::vector<DeviceInfo>> ListDevices() {
  if (const auto& driver = TheDriver(); !driver.ok())
    return Unavailable("{}", driver.status().message());
  int count = 0;
  if (const Status counted = TENON_CALL(GetDeviceCount, &count); !counted.ok()) {
    return Unavailable("{}", counted.message());
  }
  if (count == 0) return Unavailable("the NVIDIA driver finds no GPU");
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp device{};
    TENON_CHECK(TENON_CALL(GetDeviceProperties, &device, index));
    devices.push_back(
        {device.name, Format("sm_{}{}", device.major, device.minor), device.totalGlobalMem});
  }
  return devices;
}

// Going back by cudaSetDevice would open device 0 on a thread that never had one.
Result<void*> Enter(int index) {
  CUcontext previous = nullptr;
  TENON_CHECK(CheckDriver(TheDriver()->cuCtxGetCurrent(&previous), "cuCtxGetCurrent"));
  TENON_CHECK(TENON_CALL(SetDevice, index));
  return previous;
}

Result<int32_t> CurrentDevice() {
  int index = 0;
  TENON_CHECK(TENON_CALL(GetDevice, &index));
  return index;
}

Status Leave(void* previous) {
  return CheckDriver(TheDriver()->cuCtxSetCurrent(static_cast<CUcontext>(previous)),
                     "cuCtxSetCurrent");
}

Result<void*> CreatePool(int index) {
  int has_pools = 0;
  TENON_CHECK(TENON_CALL(DeviceGetAttribute, &has_pools, cudaDevAttrMemoryPoolsSupported, index));
  if (has_pools == 0) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  TENON_CHECK(TENON_CALL(MemPoolCreate, &pool, &properties));
  // By default a pool hands all that is free back to the driver at every wait.
  uint64_t kept = uint64_t{1} << 30;
  Status set = TENON_CALL(MemPoolSetAttribute, pool, cudaMemPoolAttrReleaseThreshold, &kept);
  if (set.ok()) return pool;
  TENON_CHECK(ReleasePool(pool));
  return set;
}

Status ReleasePool(void* pool) {
  return TENON_CALL(MemPoolDestroy, static_cast<cudaMemPool_t>(pool));
}

Result<void*> Allocate(void* pool, size_t size, Stream stream) {
  void* address = nullptr;
  TENON_CHECK(pool != nullptr ? TENON_CALL(MallocFromPoolAsync, &address, size,
                                           static_cast<cudaMemPool_t>(pool), StreamOf(stream))
                              : TENON_CALL(Malloc, &address, size));
  return address;
}

Status Free(void* pool, void* address, Stream stream) {
  if (pool != nullptr) return TENON_CALL(FreeAsync, address, StreamOf(stream));
  TENON_CHECK(Synchronize(stream));
  return TENON_CALL(Free, address);
}

Result<void*> AllocatePinned(size_t size) {
  void* address = nullptr;
  TENON_CHECK(TENON_CALL(HostAlloc, &address, size, cudaHostAllocDefault));
  return address;
}

Status FreePinned(void* address) { return TENON_CALL(FreeHost, address); }

}  // namespace tenon::gpu::runtime
