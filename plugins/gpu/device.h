// A GPU's memory, streams, events and recordings, on any vendor's runtime.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "gpu/options.h"
#include "gpu/staging.h"

namespace tenon::gpu {

// A description is such as "0: NVIDIA H100 (sm_90, 81559 MiB)".
Result<plugin::DeviceList> DescribeDevices();

// As TenonProviderFactory's.
Result<int32_t> GetCurrentDevice();
Status SetCurrentDevice(int32_t index);

// The streams that it gives out are the vendor's own, so any library can queue work on them.
class Device final : public plugin::Device, plugin::Events, plugin::Recorder {
 public:
  static Result<std::unique_ptr<Device>> Open(const DeviceOptions& options);
  ~Device() override;

  const runtime::DeviceInfo& info() const { return info_; }

  const char* memory_name() const override { return runtime::MemoryName(); }
  int32_t index() const override { return options_.index; }
  Result<void*> Allocate(size_t size) override;
  void Free(void* address) noexcept override;
  Result<void*> CreateStream() override;
  void ReleaseStream(void* stream) noexcept override;
  Status Copy(void* stream, TenonCopyDirection direction, void* destination, const void* source,
              size_t size) override;
  Status Synchronize(void* stream) override;
  Status SynchronizeAll() override;
  Result<void*> Enter() override { return runtime::Enter(index()); }
  void Leave(void* previous) noexcept override { Warn(runtime::Leave(previous)); }
  plugin::Events* events() override { return this; }
  plugin::Recorder* recorder() override { return options_.records ? this : nullptr; }

 private:
  struct Lane {
    Lane(Stream stream, ChunkStore& chunks) : copies(stream, chunks) {}

    OwnedStream owned;  // Null for the user's.
    StagedCopies copies;
    int users = 0;
  };
  struct Resources {
    OwnedPool pool;
    OwnedStream pool_stream;
    OwnedEvent fence;
    ChunkStore chunks;
    std::map<Stream, Lane> lanes;
  };

  Device(const DeviceOptions& options, runtime::DeviceInfo info)
      : options_(options), info_(std::move(info)) {}

  Result<void*> CreateEvent() override;
  void ReleaseEvent(void* event) noexcept override;
  Status RecordEvent(void* stream, void* event) override;
  Status WaitForEvent(void* event) override;

  Result<void*> BeginRecording() override;
  Result<void*> EndRecording(void* stream) override;
  Status Replay(void* stream, void* recording) override;
  void ReleaseRecording(void* recording) noexcept override;

  StagedCopies& CopiesOf(Stream stream);

  const DeviceOptions options_;
  const runtime::DeviceInfo info_;
  std::unique_ptr<Resources> resources_ = std::make_unique<Resources>();
  std::mutex lanes_mutex_;
  std::mutex memory_mutex_;
  std::unordered_map<void*, size_t> sizes_;
  size_t bytes_in_use_ = 0;
};

}  // namespace tenon::gpu
