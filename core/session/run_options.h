// What the caller may ask of one run.
#pragma once

#include <pthread.h>
#include <tenon/plugin/result.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <span>

#include "base/thread_pool.h"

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

// Asks the program whether a run is to stop. Only the thread that made it asks, and
// at most ten times a second. The run's other threads learn of the answer.
class Interrupter {
 public:
  Interrupter(int (*check)(void*), void* state) : check_(check), state_(state) {}

  bool IsInterrupted() {
    if (pthread_equal(pthread_self(), caller_) != 0 && Now() >= due_ && !is_interrupted_) {
      is_interrupted_ = check_(state_) != 0;
      due_ = Now() + kInterval;
    }
    return is_interrupted_.load(std::memory_order_relaxed);
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{100};

  // The coarse clock takes a fifth of the time to read, which shows in a model of tiny steps.
  static std::chrono::nanoseconds Now() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  }

  int (*check_)(void*);
  void* state_;
  const pthread_t caller_ = pthread_self();
  std::chrono::nanoseconds due_ = Now() + kInterval;
  std::atomic<bool> is_interrupted_ = false;
};

struct RunOptions {
  // When it becomes true, the run fails before its next step, or the next index of a parallel loop.
  const std::atomic<bool>* terminate = nullptr;
  Interrupter* interrupter = nullptr;
  // Empty, or an entry for each of Session::steps(), to which the run adds that step's time.
  std::span<int64_t> step_nanoseconds;
  StepObserver* observer = nullptr;
  // Afterwards the session gives back the memory that it keeps for later runs.
  bool shrinks_memory = false;

  bool IsTerminated() const {
    return (terminate != nullptr && terminate->load(std::memory_order_relaxed)) ||
           (interrupter != nullptr && interrupter->IsInterrupted());
  }
  Status CheckNotTerminated() const { return IsTerminated() ? ThreadPool::Stopped() : Status(); }
};

}  // namespace tenon::core
