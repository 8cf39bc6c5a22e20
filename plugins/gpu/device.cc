#include "gpu/device.h"

#include <shared_mutex>

namespace tenon::gpu {
namespace {

// Waiting for a whole device is an error while one of its streams is recording.
std::shared_mutex& RecordingMutex() {
  static auto* const mutex = new std::shared_mutex;  // Still there while the process exits.
  return *mutex;
}

struct Event {
  OwnedEvent native;
  StagedCopies* copies = nullptr;  // Of the stream on which it was last recorded.
  uint64_t mark = 0;
};

}  // namespace

Result<plugin::DeviceList> DescribeDevices() {
  TENON_TRY(const auto devices, runtime::ListDevices());
  plugin::DeviceList list;
  for (const auto& [name, architecture, memory] : devices) {
    const auto index = static_cast<int32_t>(list.size());
    list.push_back({Format("{}: {} ({}, {} MiB)", index, name, architecture, memory >> 20),
                    TENON_DEVICE_GPU, runtime::Vendor(), "device", Format("{}", index),
                    runtime::MemoryName(), index});
  }
  return list;
}

Result<int32_t> GetCurrentDevice() {
  TENON_CHECK(runtime::ListDevices().status());
  return runtime::CurrentDevice();
}

Status SetCurrentDevice(int32_t index) {
  TENON_TRY(const auto devices, runtime::ListDevices());
  if (index < 0 || index >= std::ssize(devices)) {
    return InvalidArgument("expected a GPU from 0 to {}, found {}", devices.size() - 1, index);
  }
  return runtime::Enter(index).status();
}

Result<std::unique_ptr<Device>> Device::Open(const DeviceOptions& options) {
  TENON_TRY(const auto devices, runtime::ListDevices());
  if (options.index >= std::ssize(devices)) {
    return Fail(ErrorCode::kUnavailable, "option \"device\": expected a GPU from 0 to {}, found {}",
                devices.size() - 1, options.index);
  }
  std::unique_ptr<Device> device(new Device(options, devices[options.index]));
  TENON_CHECK(OnDevice(options.index, [&]() -> Status {
    Resources& resources = *device->resources_;
    TENON_CHECK(Adopt(resources.pool, runtime::CreatePool(options.index)));
    TENON_CHECK(Adopt(resources.pool_stream, runtime::CreateStream()));
    return Adopt(resources.fence, runtime::CreateEvent());
  }));
  return device;
}

Device::~Device() {
  CleanUpOnDevice(index(), [&] {
    const auto resources = std::move(resources_);
    return resources->pool_stream ? runtime::Synchronize(resources->pool_stream.get()) : Status();
  });
}

// The host may use the memory on any stream, so it has to be ready.
Result<void*> Device::Allocate(size_t size) {
  return OnDevice(index(), [&]() -> Result<void*> {
    void* const stream = resources_->pool_stream.get();
    std::unique_lock lock(memory_mutex_);
    if (size > options_.memory_limit - bytes_in_use_) {
      return Fail(ErrorCode::kOutOfMemory,
                  "the device's memory_limit is reached: {} of its {} bytes are in use",
                  bytes_in_use_, options_.memory_limit);
    }
    Result<void*> address = runtime::Allocate(resources_->pool.get(), size, stream);
    if (!address.ok() && address.status().code() == ErrorCode::kOutOfMemory) {
      return address.status().In("the GPU is out of memory; this session holds {} of its {} MiB",
                                 bytes_in_use_ >> 20, info_.memory >> 20);
    }
    if (!address.ok()) return address;
    bytes_in_use_ += sizes_[*address] = size;
    lock.unlock();
    Status ready = runtime::Synchronize(stream);
    if (ready.ok()) return address;
    Free(*address);
    return ready;
  });
}

// It returns at once. The pool gets the memory when every stream has done what it has now.
void Device::Free(void* address) noexcept {
  CleanUpOnDevice(index(), [&]() -> Status {
    const std::scoped_lock lock(memory_mutex_, lanes_mutex_);
    bytes_in_use_ -= sizes_.extract(address).mapped();
    for (const auto& [stream, lane] : resources_->lanes) {
      TENON_CHECK(runtime::RecordEvent(stream, resources_->fence.get()));
      TENON_CHECK(runtime::OrderAfter(resources_->pool_stream.get(), resources_->fence.get()));
    }
    return runtime::Free(resources_->pool.get(), address, resources_->pool_stream.get());
  });
}

Result<void*> Device::CreateStream() {
  return OnDevice(index(), [&]() -> Result<void*> {
    OwnedStream owned;
    if (!options_.user_stream) TENON_CHECK(Adopt(owned, runtime::CreateStream()));
    void* const stream = options_.user_stream.value_or(owned.get());
    const std::lock_guard lock(lanes_mutex_);
    Lane& lane = resources_->lanes.try_emplace(stream, stream, resources_->chunks).first->second;
    lane.owned = std::move(owned);
    ++lane.users;
    return stream;
  });
}

void Device::ReleaseStream(void* stream) noexcept {
  CleanUpOnDevice(index(), [&] {
    const std::lock_guard lock(lanes_mutex_);
    if (--resources_->lanes.at(stream).users == 0) resources_->lanes.erase(stream);
    return Status();
  });
}

StagedCopies& Device::CopiesOf(Stream stream) {
  const std::lock_guard lock(lanes_mutex_);
  return resources_->lanes.at(stream).copies;
}

Status Device::Copy(void* stream, TenonCopyDirection direction, void* destination,
                    const void* source, size_t size) {
  return OnDevice(index(),
                  [&] { return CopiesOf(stream).Queue(direction, destination, source, size); });
}

Status Device::Synchronize(void* stream) {
  return OnDevice(index(), [&] {
    StagedCopies& copies = CopiesOf(stream);
    Status copied = copies.Finish(copies.Mark());
    Status waited = runtime::Synchronize(stream);
    return copied.ok() ? std::move(waited) : std::move(copied);
  });
}

Status Device::SynchronizeAll() {
  const std::lock_guard lock(RecordingMutex());
  return OnDevice(index(), runtime::SynchronizeAll);
}

Result<void*> Device::CreateEvent() {
  return OnDevice(index(), []() -> Result<void*> {
    auto event = std::make_unique<Event>();
    TENON_CHECK(Adopt(event->native, runtime::CreateEvent()));
    return event.release();
  });
}

void Device::ReleaseEvent(void* event) noexcept {
  CleanUpOnDevice(index(), [&] {
    delete static_cast<Event*>(event);
    return Status();
  });
}

Status Device::RecordEvent(void* stream, void* event) {
  Event& own = *static_cast<Event*>(event);
  own.copies = &CopiesOf(stream);
  own.mark = own.copies->Mark();
  return OnDevice(index(), [&] { return runtime::RecordEvent(stream, own.native.get()); });
}

Status Device::WaitForEvent(void* event) {
  const Event& own = *static_cast<Event*>(event);
  return OnDevice(index(), [&]() -> Status {
    if (own.copies != nullptr) TENON_CHECK(own.copies->Finish(own.mark));
    return runtime::WaitForEvent(own.native.get());
  });
}

Result<void*> Device::BeginRecording() {
  return OnDevice(index(), []() -> Result<void*> {
    OwnedStream stream;
    TENON_CHECK(Adopt(stream, runtime::CreateStream()));
    std::shared_lock lock(RecordingMutex());
    TENON_CHECK(runtime::BeginRecording(stream.get()));
    lock.release();
    return stream.release();
  });
}

Result<void*> Device::EndRecording(void* stream) {
  const std::shared_lock lock(RecordingMutex(), std::adopt_lock);
  return OnDevice(index(), [&] {
    const OwnedStream ended(stream);
    return runtime::EndRecording(stream);
  });
}

Status Device::Replay(void* stream, void* recording) {
  return OnDevice(index(), [&] { return runtime::Replay(stream, recording); });
}

void Device::ReleaseRecording(void* recording) noexcept {
  CleanUpOnDevice(index(), [&] { return runtime::ReleaseRecording(recording); });
}

}  // namespace tenon::gpu
