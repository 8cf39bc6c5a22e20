// Starting threads.
#pragma once

#include <tenon/plugin/result.h>

#include <functional>
#include <memory>

namespace tenon::core {

// A program's own way to start a thread that calls work(argument). It gives a function that waits
// for the thread's end, or an empty one if it failed.
using ThreadStarter = std::function<std::function<void()>(void (*work)(void*), void* argument)>;

// Its destructor waits for it. One that destroys itself runs on to the end of its work.
class Thread {
 public:
  // Without a starter it is the system's, with all signals blocked but those of faults.
  static Result<Thread> Start(std::function<void()> work, const ThreadStarter& starter = {});

  Thread(Thread&&) noexcept;
  ~Thread();

 private:
  struct State;
  explicit Thread(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Tells an object whether its threads were left behind in a parent process.
class ForkWatch {
 public:
  ForkWatch();
  bool has_forked() const;

 private:
  uint32_t forks_at_start_;
};

}  // namespace tenon::core
