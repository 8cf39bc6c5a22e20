// What the provider needs of a vendor's runtime. Each plugin links one implementation.
#pragma once

#include <tenon/plugin/result.h>

#include <string>
#include <vector>

#include "gpu/kernels/arguments.h"

namespace tenon::gpu::runtime {

// As TenonDevice::memory_name.
const char* MemoryName();
// As TenonDeviceInfo::vendor.
uint32_t Vendor();

// `call` names what gave the error.
Status Check(Error error, const char* call);

struct DeviceInfo {
  std::string name;
  std::string architecture;
  size_t memory;
};
// Never empty: it fails with the cause instead.
Result<std::vector<DeviceInfo>> ListDevices();

// As TenonDevice's. The functions that follow are for the device that has been entered.
Result<void*> Enter(int index);
Status Leave(void* previous);
Result<int32_t> CurrentDevice();

// Memory may be used, and is given back, in the order of `stream`. A pool may be null.
Result<void*> CreatePool(int index);
Status ReleasePool(void* pool);
Result<void*> Allocate(void* pool, size_t size, Stream stream);
Status Free(void* pool, void* address, Stream stream);

// Host memory that the device can reach.
Result<void*> AllocatePinned(size_t size);
Status FreePinned(void* address);

// Such a stream does not wait for the vendor's default one.
Result<Stream> CreateStream();
Status ReleaseStream(Stream stream);
// The host's side is pinned.
Status Copy(Stream stream, TenonCopyDirection direction, void* destination, const void* source,
            size_t size);
Status Synchronize(Stream stream);
Status SynchronizeAll();

Result<void*> CreateEvent();
Status ReleaseEvent(void* event);
Status RecordEvent(Stream stream, void* event);
Status WaitForEvent(void* event);
// Makes later work on the stream wait for the event as it is now.
Status OrderAfter(Stream stream, void* event);

// On a stream that is used for nothing else.
Status BeginRecording(Stream stream);
Result<void*> EndRecording(Stream stream);
Status Replay(Stream stream, void* recording);
Status ReleaseRecording(void* recording);

}  // namespace tenon::gpu::runtime
