#include "hardware.h"

#include <cstdlib>
#include <cstring>
#include <shared_mutex>
#include <vector>

namespace tenon::simulated {
namespace {

// Beyond what Linux maps, and below the top byte, which Arm ignores.
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 54;
constexpr int kPoison = 0xff;

struct Allocation {
  uintptr_t start;
  size_t size;
  int32_t device;
  std::byte* memory;
};

struct Machine {
  // Readers do not order one another, so concurrent runs stay unordered to ThreadSanitizer.
  std::shared_mutex mutex;
  uintptr_t next_address = kFirstAddress;
  std::map<uintptr_t, Allocation> allocations;
  std::map<const void*, std::shared_ptr<Stream>> streams;
};

// Never destroyed, because sessions may be released while the process exits.
Machine& TheMachine() {
  static auto* const machine = new Machine;
  return *machine;
}

Result<Allocation> AllocationAround(int32_t device, const void* address, size_t size) {
  if (!IsDeviceAddress(address)) {
    return InvalidArgument("expected a device's address, found the host's");
  }
  const auto start = reinterpret_cast<uintptr_t>(address);
  Machine& machine = TheMachine();
  const std::shared_lock lock(machine.mutex);
  const auto next = machine.allocations.upper_bound(start);
  const Allocation allocation =
      next == machine.allocations.begin() ? Allocation{} : std::prev(next)->second;
  if (start - allocation.start > allocation.size) {
    return InvalidArgument("the address was freed, or never allocated");
  }
  if (allocation.device != device) {
    return InvalidArgument("expected memory of device {}, found that of device {}", device,
                           allocation.device);
  }
  if (const size_t offset = start - allocation.start; size > allocation.size - offset) {
    return InvalidArgument("{} bytes at offset {} do not fit in an allocation of {}", size, offset,
                           allocation.size);
  }
  return allocation;
}

std::vector<std::shared_ptr<Stream>> OpenStreams() {
  std::vector<std::shared_ptr<Stream>> streams;
  const std::shared_lock lock(TheMachine().mutex);
  for (const auto& [handle, stream] : TheMachine().streams) streams.push_back(stream);
  return streams;
}

void* MemoryAt(const Allocation& allocation, const void* address) {
  return allocation.memory + (reinterpret_cast<uintptr_t>(address) - allocation.start);
}

}  // namespace

bool IsDeviceAddress(const void* address) {
  return reinterpret_cast<uintptr_t>(address) / kFirstAddress == 1;
}

Result<void*> AllocateMemory(int32_t device, size_t size) {
  void* memory = nullptr;
  if (posix_memalign(&memory, TENON_ALIGNMENT, size) != 0) {
    return Status::OutOfMemory();
  }
  std::memset(memory, kPoison, size);
  Machine& machine = TheMachine();
  const std::lock_guard lock(machine.mutex);
  const uintptr_t start = machine.next_address;
  machine.next_address += (size / TENON_ALIGNMENT + 2) * TENON_ALIGNMENT;  // With a gap.
  machine.allocations[start] = {start, size, device, static_cast<std::byte*>(memory)};
  return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
}

Status FreeMemory(int32_t device, void* address) {
  TENON_TRY(const Allocation allocation, AllocationAround(device, address, 0));
  if (MemoryAt(allocation, address) != allocation.memory) {
    return InvalidArgument("the address is not the start of its allocation");
  }
  {
    const std::lock_guard lock(TheMachine().mutex);
    TheMachine().allocations.erase(allocation.start);
  }
  for (const auto& stream : OpenStreams()) stream->LetGoOf(allocation.start);
  std::memset(allocation.memory, kPoison, allocation.size);
  std::free(allocation.memory);
  return {};
}

Result<void*> FindMemory(int32_t device, const void* address, size_t size) {
  TENON_TRY(const Allocation allocation, AllocationAround(device, address, size));
  return MemoryAt(allocation, address);
}

uint64_t Scramble(uint64_t number) {
  number += 0x9e3779b97f4a7c15;
  number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
  return number ^ (number >> 31);
}

Stream::Stream(int32_t device, Timing timing, std::shared_ptr<Monitor> monitor)
    : device_(device), timing_(timing), monitor_(std::move(monitor)) {
  reach = [](StreamHandle& stream, const void* address, size_t size) {
    return static_cast<Stream&>(stream).Reach(address, size);
  };
  launch = [](StreamHandle& stream, std::function<void()> work) {
    static_cast<Stream&>(stream).Enqueue([work = std::move(work)] {
      work();
      return Status();
    });
  };
  thread_ = std::thread(&Stream::Serve, this);
}

std::shared_ptr<Stream> Stream::Open(int32_t device, Timing timing,
                                     std::shared_ptr<Monitor> monitor) {
  std::shared_ptr<Stream> stream(new Stream(device, timing, std::move(monitor)));
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().streams[static_cast<StreamHandle*>(stream.get())] = stream;
  return stream;
}

std::shared_ptr<Stream> Stream::Find(int32_t device, const void* handle) {
  Machine& machine = TheMachine();
  const std::shared_lock lock(machine.mutex);
  const auto found = machine.streams.find(handle);
  const bool fits = found != machine.streams.end() && found->second->device_ == device;
  return fits ? found->second : nullptr;
}

void Stream::RunAll(int32_t device) {
  for (const auto& stream : OpenStreams()) {
    if (stream->device_ == device) stream->RunUntil(stream->end());
  }
}

bool Stream::Close() {
  bool all_awaited = false;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    all_awaited = awaited_ == queued_;
  }
  changed_.notify_all();
  thread_.join();
  queue_.clear();
  const std::lock_guard lock(TheMachine().mutex);
  TheMachine().streams.erase(static_cast<StreamHandle*>(this));
  return all_awaited;
}

Result<void*> Stream::Reach(const void* address, size_t size) {
  if (address == nullptr && size == 0) return nullptr;
  const Result<Allocation> allocation = AllocationAround(device_, address, size);
  if (!allocation.ok()) return monitor_->Breach(allocation.status().message());
  const std::lock_guard lock(mutex_);
  last_uses_[allocation->start] = queued_ + 1;
  return MemoryAt(*allocation, address);
}

void Stream::Enqueue(Work work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  ++queued_;
  if (!timing_.lazy) changed_.notify_all();
}

Stream::Position Stream::end() {
  const std::lock_guard lock(mutex_);
  return queued_;
}

void Stream::RunUntil(Position position) {
  std::unique_lock lock(mutex_);
  position = std::min(position, queued_);
  if (position > awaited_) {
    awaited_ = position;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return done_ >= position || closed_; });
}

Status Stream::Wait(Position position) {
  RunUntil(position);
  const std::lock_guard lock(mutex_);
  if (failure_.ok() || failed_at_ > position) return {};
  skip_until_ = queued_;
  return std::exchange(failure_, {});
}

void Stream::LetGoOf(uintptr_t address) {
  std::unique_lock lock(mutex_);
  const auto use = last_uses_.extract(address);
  lock.unlock();
  if (use) RunUntil(use.mapped());
}

void Stream::Serve() {
  std::unique_lock lock(mutex_);
  for (uint64_t chance = timing_.seed;; changed_.notify_all()) {
    changed_.wait(lock, [&] { return done_ < (timing_.lazy ? awaited_ : queued_) || closed_; });
    if (closed_) return;
    Work work = std::move(queue_.front());
    queue_.pop_front();
    const bool skipped = !failure_.ok() || done_ < skip_until_;
    lock.unlock();

    // Half of the work starts at once, so that the host also meets work that is already done.
    chance = Scramble(chance);
    if (!timing_.lazy && chance % 2 == 0) {
      const uint64_t delay = chance / 2 % (timing_.longest_delay_microseconds + 1);
      std::this_thread::sleep_for(std::chrono::microseconds(delay));
    }
    Status status = skipped ? Status() : work();
    work = nullptr;

    lock.lock();
    ++done_;
    if (status.ok()) continue;
    failure_ = std::move(status);
    failed_at_ = done_;
  }
}

}  // namespace tenon::simulated
