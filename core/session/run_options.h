// What the caller may ask of one run.
#pragma once

#include <tenon/plugin/result.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

namespace tenon::core {

// Hears of each step once it has run, so of a body's steps before the step that holds them. While
// there is one, a device's work is waited for after every step.
class StepObserver {
 public:
  using Time = std::chrono::steady_clock::time_point;

  virtual ~StepObserver() = default;
  // `step` is an index into Session::steps(). Called on the thread that ran it, but never on
  // two at once.
  virtual void OnStep(size_t step, Time start, Time end) = 0;
};

struct RunOptions {
  // When it becomes true, the run fails before its next step.
  const std::atomic<bool>* terminate = nullptr;
  // Empty, or an entry for each of Session::steps(), to which the run adds that step's time.
  std::span<int64_t> step_nanoseconds;
  StepObserver* observer = nullptr;
  // Afterwards the session gives back the memory that it keeps for later runs.
  bool shrinks_memory = false;

  Status CheckNotTerminated() const {
    if (terminate == nullptr || !terminate->load(std::memory_order_relaxed)) return {};
    return Fail(ErrorCode::kCancelled, "the run was terminated by its caller");
  }
};

}  // namespace tenon::core
