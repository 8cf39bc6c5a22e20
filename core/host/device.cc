#include "host/device.h"

#include <algorithm>

#include "base/abi_error.h"
#include "base/mutex.h"
#include "base/text.h"

namespace tenon::core {
namespace {

struct OpenDevices {
  Mutex mutex;
  std::vector<std::pair<const Location*, std::weak_ptr<Device>>> entries;
};

OpenDevices& TheOpenDevices() {
  static auto* const devices = new OpenDevices;  // Still there while the process exits.
  return *devices;
}

// An allocator that does not know the device's streams, on which work may still use what is freed.
class LentToDevice final : public Allocator {
 public:
  LentToDevice(std::shared_ptr<Allocator> source, std::shared_ptr<Device> device)
      : source_(std::move(source)), device_(std::move(device)) {}

  const Location& location() const override { return device_->location(); }
  Result<void*> Allocate(size_t size) override { return source_->Allocate(size); }
  void Free(void* address) noexcept override {
    static_cast<void>(device_->SynchronizeAll());
    source_->Free(address);
  }

 private:
  std::shared_ptr<Allocator> source_;
  std::shared_ptr<Device> device_;
};

}  // namespace

Device::Device(std::shared_ptr<const Provider> provider)
    : provider_(std::move(provider)),
      table_(*provider_->table().device),
      location_(Location::OnDevice(LowerCase(table_.memory_name), table_.index)) {}

std::shared_ptr<Device> Device::Open(std::shared_ptr<const Provider> provider) {
  std::shared_ptr<Device> device(new Device(std::move(provider)));
  auto& [mutex, entries] = TheOpenDevices();
  const std::lock_guard lock(mutex);
  std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
  entries.emplace_back(&device->location_, device);
  return device;
}

Result<std::shared_ptr<Device>> Device::FindOpen(const Location& location) {
  auto& [mutex, entries] = TheOpenDevices();
  const std::lock_guard lock(mutex);
  for (const auto& [where, entry] : entries) {
    if (*where != location) continue;
    if (std::shared_ptr<Device> device = entry.lock()) return device;
  }
  return InvalidArgument("no session has a provider on the device {}", location.Describe());
}

Result<void*> Device::Allocate(size_t size) {
  TENON_CHECK(provider_->CheckNotLostInFork());
  void* address = nullptr;
  if (TenonError* error = table_.allocate(table_.state, std::max<size_t>(size, 1), &address)) {
    return FromError(error).In("allocating {} bytes on {}", size, location_.Describe());
  }
  if (address == nullptr) return Misuse("allocate gave neither memory nor an error");
  if (reinterpret_cast<uintptr_t>(address) % TENON_ALIGNMENT == 0) return address;
  Free(address);
  return Misuse("allocate gave an address that is no multiple of {}", TENON_ALIGNMENT);
}

void Device::Free(void* address) noexcept {
  if (!provider_->is_lost_in_fork()) table_.free(table_.state, address);
}

Result<Device::Stream> Device::CreateStream() const {
  TENON_CHECK(provider_->CheckNotLostInFork());
  void* stream = nullptr;
  TENON_CHECK(FromError(table_.create_stream(table_.state, &stream))
                  .In("creating a stream on {}", location_.Describe()));
  return Stream(stream, [this](void* ended) { table_.release_stream(table_.state, ended); });
}

Status Device::Copy(void* stream, TenonCopyDirection direction, void* destination,
                    const void* source, size_t size) const {
  return FromError(table_.copy(table_.state, stream, direction, destination, source, size));
}

Status Device::Synchronize(void* stream) const {
  return FromError(table_.synchronize(table_.state, stream));
}

Status Device::SynchronizeAll() const {
  return table_.synchronize_all ? FromError(table_.synchronize_all(table_.state)) : Status();
}

Result<Device::Event> Device::CreateEvent() const {
  void* event = nullptr;
  TENON_CHECK(FromError(table_.create_event(table_.state, &event))
                  .In("creating an event on {}", location_.Describe()));
  return Event(event, [this](void* ended) { table_.release_event(table_.state, ended); });
}

Status Device::RecordEvent(void* stream, void* event) const {
  return FromError(table_.record_event(table_.state, stream, event));
}

Status Device::WaitForEvent(void* event) const {
  return FromError(table_.wait_for_event(table_.state, event));
}

Status Device::RunTask(const OwnedTask& task, RunCall& call) const {
  void* previous = nullptr;
  if (table_.enter != nullptr) TENON_CHECK(FromError(table_.enter(table_.state, &previous)));
  TenonError* const error = task.run(task.state(), &call);
  if (table_.leave != nullptr) table_.leave(table_.state, previous);
  return call.Finish(error);
}

Result<Device::Recording> Device::Record(const std::function<Status(void* stream)>& work) const {
  void* stream = nullptr;
  TENON_CHECK(FromError(table_.begin_recording(table_.state, &stream)));
  Status status;
  try {
    status = work(stream);
  } catch (...) {
    status = StatusFromException();
  }
  void* made = nullptr;
  if (TenonError* error = table_.end_recording(table_.state, stream, &made)) {
    Status ended = FromError(error);
    return status.ok() ? std::move(ended) : std::move(status);
  }
  Recording recording(made, [this](void* ended) { table_.release_recording(table_.state, ended); });
  if (!status.ok()) return status;
  return recording;
}

Status Device::Replay(void* stream, void* recording) const {
  return FromError(table_.replay(table_.state, stream, recording));
}

MemoryId Memories::Add(std::shared_ptr<Device> device) {
  if (const Result<MemoryId> known = Find(device->location()); known.ok()) return *known;
  allocators_.push_back(device);
  devices_.push_back(std::move(device));
  return devices_.size();
}

void Memories::Use(std::shared_ptr<Allocator> allocator) {
  const Result<MemoryId> memory = Find(allocator->location());
  if (!memory.ok()) return;
  if (*memory != kHostMemory) {
    allocator = std::make_shared<LentToDevice>(std::move(allocator), devices_[*memory - 1]);
  }
  allocators_[*memory] = std::move(allocator);
}

Result<MemoryId> Memories::Find(const Location& wanted) const {
  for (MemoryId memory = 0; memory < size(); ++memory) {
    if (location(memory) == wanted) return memory;
  }
  std::string names;
  for (MemoryId memory = 0; memory < size(); ++memory)
    AppendItem(names, location(memory).Describe());
  return InvalidArgument("expected one of the session's memories ({}), found {}", names,
                         wanted.Describe());
}

}  // namespace tenon::core
