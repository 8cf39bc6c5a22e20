// The simulated devices' memory and streams. Like real ones, they belong to the process, so every
// session that names an index sees the same device.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "launch.h"
#include "monitor.h"

namespace tenon::simulated {

// No process can map a device's address, so the host crashes if it touches one. None is used twice.
bool IsDeviceAddress(const void* address);
// Every bit of new memory is set, which makes floats NaN.
Result<void*> AllocateMemory(int32_t device, size_t size);
// Waits for the queued work that uses the memory, and for no later work.
Status FreeMemory(int32_t device, void* address);
// The host memory that stands for a range of the device's.
Result<void*> FindMemory(int32_t device, const void* address, size_t size);

struct Timing {
  bool lazy = false;  // Nothing runs until it is waited for.
  uint64_t longest_delay_microseconds = 0;
  uint64_t seed = 0;
};

// Mixes the bits of a number: SplitMix64's output function.
uint64_t Scramble(uint64_t number);

// A queue of work, and the thread that does it.
class Stream final : public StreamHandle {
 public:
  // Counts the pieces of work up to some point.
  using Position = uint64_t;
  using Work = std::function<Status()>;

  static std::shared_ptr<Stream> Open(int32_t device, Timing timing,
                                      std::shared_ptr<Monitor> monitor);
  // From what the host holds. Null unless that is an open stream of the device.
  static std::shared_ptr<Stream> Find(int32_t device, const void* handle);
  // Returns once all work on the device's streams is done.
  static void RunAll(int32_t device);
  // Drops the work that has not begun. Says whether all work had been waited for.
  bool Close();

  // As FindMemory, and notes that the next piece of work uses the memory.
  Result<void*> Reach(const void* address, size_t size);
  void Enqueue(Work work);
  Position end();

  // Returns once the work before `position` is done.
  void RunUntil(Position position);
  // The same, and reports a failure of that work, once. What was queued behind it never runs.
  Status Wait(Position position);
  // Returns once no queued work uses the allocation that starts at `address`.
  void LetGoOf(uintptr_t address);

 private:
  Stream(int32_t device, Timing timing, std::shared_ptr<Monitor> monitor);
  void Serve();

  const int32_t device_;
  const Timing timing_;
  const std::shared_ptr<Monitor> monitor_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> queue_;
  Position queued_ = 0;
  Position awaited_ = 0;
  Position done_ = 0;
  Status failure_;
  Position failed_at_ = 0;
  Position skip_until_ = 0;
  bool closed_ = false;
  std::map<uintptr_t, Position> last_uses_;  // By the start of each allocation.
  std::thread thread_;
};

}  // namespace tenon::simulated
