// The threads that compute. Any thread may call any function.
#pragma once

#include <tenon/plugin.h>

#include <atomic>
#include <memory>
#include <vector>

#include "base/abi_error.h"
#include "base/thread.h"

struct TenonThreadPool {};

namespace tenon::core {

struct ThreadOptions {
  size_t count = 0;  // With the thread that calls For. 0 is one for each usable core.
  bool spin = true;  // False makes a thread sleep as soon as it has to wait.
  // Empty, or for each thread but the caller: the processors that it may run on.
  std::vector<std::vector<int>> affinities;
  ThreadStarter starter;
};

// Threads start on first use, spin briefly after each loop and then sleep. A forked child starts
// threads of its own. They treat denormals as the caller of the loop does.
class ThreadPool : public TenonThreadPool {
 public:
  using Body = TenonError* (*)(void* state, size_t index, size_t worker);
  static constexpr size_t kMaxThreads = 1024;

  // Checks the options. With a starter of the program's, the threads start now.
  static Result<std::shared_ptr<ThreadPool>> Create(ThreadOptions options);
  explicit ThreadPool(ThreadOptions options);
  ~ThreadPool();

  // The pool that sessions share unless told otherwise. It lasts as long as one of them does.
  static std::shared_ptr<ThreadPool> Shared();

  size_t thread_count() const { return options_.count; }
  const ThreadStarter& starter() const { return options_.starter; }

  // Watches for a reason to end a loop early.
  struct Vigil {
    // Any thread may call.
    virtual bool MustStop() const noexcept = 0;

   protected:
    ~Vigil() = default;
  };

  // While it lives, this thread's loops, and those within them, ask `vigil` before each index, and
  // now and then while the caller waits for the others. It may be null.
  class Watch {
   public:
    explicit Watch(const Vigil* vigil);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    const Vigil* outer_;
  };
  static Status Stopped();

  // As TenonHost::parallel_for. A caller that finds the threads busy does all the work itself.
  TenonError* For(size_t count, Body body, void* state) noexcept;
  // The same for a function of the index that gives a Status, and may throw.
  template <class F>
  Status ForEach(size_t count, F function) {
    const Body body = [](void* state, size_t index, size_t) {
      try {
        return ToError((*static_cast<F*>(state))(index));
      } catch (...) {
        return ToError(StatusFromException());
      }
    };
    return FromError(For(count, body, &function));
  }

 private:
  class Crew;
  Crew* CurrentCrew() noexcept;

  ThreadOptions options_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace tenon::core
