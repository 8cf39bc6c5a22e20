// Threads for work that nobody waits for.
#pragma once

#include <atomic>
#include <functional>

#include "base/thread.h"

namespace tenon::core {

// Starts threads as jobs need them. Any thread may call, a job too.
class JobQueue {
 public:
  JobQueue(size_t most_threads, ThreadStarter starter)
      : most_threads_(most_threads), starter_(std::move(starter)) {}
  // A job must keep its queue alive, so none is left. The last one may be what destroys the queue.
  ~JobQueue();

  // Jobs begin in order, and must not throw.
  Status Add(std::function<void()> job);
  // Waits until all jobs have been run and destroyed, unless the caller is one of them.
  void AwaitJobs();

 private:
  struct State;
  using SharedState = std::shared_ptr<State>;

  const size_t most_threads_;
  const ThreadStarter starter_;
  std::atomic<SharedState*> state_ = nullptr;  // A forked child abandons its parent's.
};

}  // namespace tenon::core
