// gpu/runtime.h on the emulated machine.
#include "gpu/runtime.h"

#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "emulated/machine.h"

namespace tenon::emulated {
namespace {

using Work = std::function<void()>;
using Recording = std::shared_ptr<const std::deque<Work>>;

struct Queue {
  intptr_t device;
  bool is_recording = false;
  std::deque<Work> pending;
  uint64_t started = 0;
};

// All the work of a queue before `end`.
struct Event {
  std::shared_ptr<Queue> queue;
  uint64_t end = 0;
};

struct Machine {
  std::recursive_mutex mutex;
  std::map<void*, std::shared_ptr<Queue>> queues;
  std::map<const void*, size_t> pinned;
  std::map<std::string, int64_t> counts;
  int depth_of_access = 0;
};

Machine& TheMachine() {
  static auto* const machine = new Machine;
  return *machine;
}

constexpr intptr_t kNoDevice = -1;
thread_local intptr_t current_device = kNoDevice;

// Holds the machine, for a call that needs a current device.
struct Lock {
  Lock() {
    if (current_device == kNoDevice) Breach("no device is current");
  }
  std::lock_guard<std::recursive_mutex> guard{TheMachine().mutex};
};

struct Access {
  Access() {
    if (TheMachine().depth_of_access++ == 0) SetMemoryAccessible(true);
  }
  ~Access() {
    if (--TheMachine().depth_of_access == 0) SetMemoryAccessible(false);
  }
};

const std::shared_ptr<Queue>& QueueOf(void* stream) {
  const auto found = TheMachine().queues.find(stream);
  if (found == TheMachine().queues.end()) Breach("a stream does not exist");
  if (found->second->device != current_device) Breach("a stream's device is not the current one");
  return found->second;
}

Event EndOf(const std::shared_ptr<Queue>& queue) {
  if (queue->is_recording) Breach("a stream that is recording is waited for");
  return {queue, queue->started + queue->pending.size()};
}

void Await(const Event& event) {
  if (!event.queue || event.queue->started >= event.end) return;
  const Access access;
  for (Queue& queue = *event.queue; queue.started < event.end;) {
    const Work work = std::move(queue.pending.front());
    queue.pending.pop_front();
    ++queue.started;
    work();
  }
}

bool IsPinned(const void* address, size_t size) {
  const auto found = TheMachine().pinned.find(address);
  return found != TheMachine().pinned.end() && size <= found->second;
}

}  // namespace

void Enqueue(void* stream, Work work) {
  const Lock lock;
  QueueOf(stream)->pending.push_back(std::move(work));
}

int WarpSizeOf(void* stream) {
  const Lock lock;
  return QueueOf(stream)->device == 0 ? 32 : 64;
}

void Count(const char* what, int64_t amount) {
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().counts[what] += amount;
}

int64_t EmulatedCount(const char* what) {
  const std::lock_guard lock(TheMachine().mutex);
  return TheMachine().counts[what];
}

// A stream of a program's own, on device 0.
extern "C" void* EmulatedCreateStream() {
  void* const previous = *gpu::runtime::Enter(0);
  void* const stream = *gpu::runtime::CreateStream();
  Count("objects", -1);
  return gpu::runtime::Leave(previous).ok() ? stream : nullptr;
}

}  // namespace tenon::emulated

namespace tenon::gpu::runtime {

using namespace emulated;

uint32_t Vendor() { return 0; }
const char* MemoryName() { return "emulated"; }

Status Check(Error error, const char* call) {
  return error == 0 ? Status() : Fail(ErrorCode::kFailed, "{}: error {}", call, error);
}

Result<std::vector<DeviceInfo>> ListDevices() {
  return std::vector<DeviceInfo>{{"emulated", "warps of 32", kMemorySize},
                                 {"emulated", "warps of 64", kMemorySize}};
}

Result<void*> Enter(int index) {
  return std::bit_cast<void*>(std::exchange(current_device, index));
}

Result<int32_t> CurrentDevice() { return static_cast<int32_t>(current_device); }

Status Leave(void* previous) {
  current_device = std::bit_cast<intptr_t>(previous);
  return {};
}

Result<void*> CreatePool(int) { return nullptr; }
Status ReleasePool(void*) { return {}; }

Result<void*> Allocate(void*, size_t size, Stream) {
  const Lock lock;
  const Access access;
  void* const address = AllocatePages(size);
  if (address == nullptr) return Fail(ErrorCode::kOutOfMemory, "Allocate: no room");
  Count("objects");
  return address;
}

Status Free(void*, void* address, Stream stream) {
  Enqueue(stream, [=] {
    FreePages(address);
    Count("objects", -1);
  });
  return {};
}

Result<void*> AllocatePinned(size_t size) {
  const Lock lock;
  void* const address = new char[size];
  TheMachine().pinned[address] = size;
  Count("objects");
  return address;
}

Status FreePinned(void* address) {
  const Lock lock;
  TheMachine().pinned.erase(address);
  delete[] static_cast<char*>(address);
  Count("objects", -1);
  return {};
}

Result<Stream> CreateStream() {
  const Lock lock;
  auto queue = std::make_shared<Queue>(current_device);
  Count("objects");
  return TheMachine().queues.emplace(queue.get(), queue).first->first;
}

// As on a GPU, its work is still done.
Status ReleaseStream(Stream stream) {
  const Lock lock;
  Await(EndOf(QueueOf(stream)));
  TheMachine().queues.erase(stream);
  Count("objects", -1);
  return {};
}

Status Copy(Stream stream, TenonCopyDirection direction, void* destination, const void* source,
            size_t size) {
  Count(direction == TENON_COPY_ON_DEVICE ? "device copies" : "host copies");
  Enqueue(stream, [=] {
    if (!(direction == TENON_COPY_TO_HOST ? IsPinned : IsAllocated)(destination, size) ||
        !(direction == TENON_COPY_TO_DEVICE ? IsPinned : IsAllocated)(source, size)) {
      Breach("a copy reaches memory that is neither allocated nor pinned");
    }
    std::memcpy(destination, source, size);
  });
  return {};
}

Status Synchronize(Stream stream) {
  const Lock lock;
  Await(EndOf(QueueOf(stream)));
  return {};
}

Status SynchronizeAll() {
  const Lock lock;
  for (const auto& [stream, queue] : TheMachine().queues) Await(EndOf(queue));
  return {};
}

Result<void*> CreateEvent() {
  const Lock lock;
  Count("objects");
  return new Event;
}

Status ReleaseEvent(void* event) {
  const Lock lock;
  delete static_cast<Event*>(event);
  Count("objects", -1);
  return {};
}

Status RecordEvent(Stream stream, void* event) {
  const Lock lock;
  *static_cast<Event*>(event) = EndOf(QueueOf(stream));
  return {};
}

Status WaitForEvent(void* event) {
  const Lock lock;
  Await(*static_cast<Event*>(event));
  return {};
}

Status OrderAfter(Stream stream, void* event) {
  const Lock lock;
  Enqueue(stream, [awaited = *static_cast<Event*>(event)] { Await(awaited); });
  return {};
}

Status BeginRecording(Stream stream) {
  const Lock lock;
  QueueOf(stream)->is_recording = true;
  return {};
}

Result<void*> EndRecording(Stream stream) {
  const Lock lock;
  Queue& queue = *QueueOf(stream);
  queue.is_recording = false;
  Count("objects");
  Count("recordings");
  return new Recording(std::make_shared<const std::deque<Work>>(std::exchange(queue.pending, {})));
}

Status Replay(Stream stream, void* recording) {
  Count("replays");
  Enqueue(stream, [works = *static_cast<Recording*>(recording)] {
    for (const Work& work : *works) work();
  });
  return {};
}

Status ReleaseRecording(void* recording) {
  const Lock lock;
  delete static_cast<Recording*>(recording);
  Count("objects", -1);
  return {};
}

}  // namespace tenon::gpu::runtime
