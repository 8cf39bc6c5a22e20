// A provider's device: its memory, streams and events.
#pragma once

#include <tenon/plugin.h>

#include <functional>
#include <memory>
#include <vector>

#include "host/calls.h"
#include "host/provider.h"
#include "memory/allocator.h"

namespace tenon::core {

// It keeps its provider alive. Any thread may call.
class Device final : public Allocator {
 public:
  // These own what they point to, which may be null. The device must outlive them.
  using Stream = std::shared_ptr<void>;
  using Event = std::shared_ptr<void>;
  using Recording = std::shared_ptr<void>;

  // For a provider that has a device.
  static std::shared_ptr<Device> Open(std::shared_ptr<const Provider> provider);
  // One that a session, an allocator or a tensor still holds.
  static Result<std::shared_ptr<Device>> FindOpen(const Location& location);

  const Location& location() const override { return location_; }
  Result<void*> Allocate(size_t size) override;
  void Free(void* address) noexcept override;

  // The rest is as in TenonDevice.
  Result<Stream> CreateStream() const;
  Status Copy(void* stream, TenonCopyDirection direction, void* destination, const void* source,
              size_t size) const;
  Status Synchronize(void* stream) const;
  Status SynchronizeAll() const;

  bool has_events() const { return table_.create_event != nullptr; }
  Result<Event> CreateEvent() const;
  Status RecordEvent(void* stream, void* event) const;
  Status WaitForEvent(void* event) const;

  // Runs a task while this is the thread's current device.
  Status RunTask(const OwnedTask& task, RunCall& call) const;

  bool can_record() const { return table_.begin_recording != nullptr; }
  // Notes what `work` queues on the stream that it is given.
  Result<Recording> Record(const std::function<Status(void* stream)>& work) const;
  Status Replay(void* stream, void* recording) const;

 private:
  explicit Device(std::shared_ptr<const Provider> provider);

  std::shared_ptr<const Provider> provider_;
  const TenonDevice& table_;
  const Location& location_;
};

// Within a session, memories are numbered: the host's, and then those of its devices.
using MemoryId = uint32_t;
inline constexpr MemoryId kHostMemory = 0;

class Memories {
 public:
  // The number of the device's memory. Of devices that share one, the first serves all.
  MemoryId Add(std::shared_ptr<Device> device);

  // Makes the values of runs in its memory come from `allocator`. No such memory is no error.
  void Use(std::shared_ptr<Allocator> allocator);

  size_t size() const { return devices_.size() + 1; }
  bool has_devices() const { return !devices_.empty(); }
  const Device& device(MemoryId memory) const { return *devices_[memory - 1]; }
  const std::shared_ptr<Allocator>& allocator(MemoryId memory) const { return allocators_[memory]; }
  const Location& location(MemoryId memory) const {
    return memory == kHostMemory ? Location::Host() : device(memory).location();
  }
  // The failure lists the memories that there are.
  Result<MemoryId> Find(const Location& wanted) const;

 private:
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<std::shared_ptr<Allocator>> allocators_{HostAllocator()};
};

}  // namespace tenon::core
