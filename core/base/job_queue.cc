#include "base/job_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

namespace tenon::core {
namespace {

thread_local const void* queue_of_this_thread = nullptr;

}  // namespace

struct JobQueue::State {
  void Serve() {
    queue_of_this_thread = this;
    for (std::unique_lock lock(mutex);;) {
      has_work.wait(lock, [&] { return stopping || !jobs.empty(); });
      if (jobs.empty()) break;
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      if (--unfinished == 0) is_idle.notify_all();
    }
    queue_of_this_thread = nullptr;
  }

  const ForkWatch forks;
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable is_idle;
  std::deque<std::function<void()>> jobs;
  size_t unfinished = 0;
  bool stopping = false;
  std::vector<Thread> threads;
};

JobQueue::~JobQueue() {
  const SharedState* const shared = state_;
  if (shared == nullptr || (*shared)->forks.has_forked()) return;
  State& state = **shared;
  {
    const std::lock_guard lock(state.mutex);
    state.stopping = true;
  }
  state.has_work.notify_all();
  state.threads.clear();
  delete shared;
}

Status JobQueue::Add(std::function<void()> job) {
  SharedState* shared = state_;
  if (shared == nullptr || (*shared)->forks.has_forked()) {
    auto fresh = std::make_unique<SharedState>(std::make_shared<State>());
    if (state_.compare_exchange_strong(shared, fresh.get())) shared = fresh.release();
  }
  State& state = **shared;
  const std::lock_guard lock(state.mutex);
  if (state.threads.size() < most_threads_ && state.unfinished >= state.threads.size()) {
    state.threads.reserve(most_threads_);
    Result<Thread> thread = Thread::Start([own = *shared] { own->Serve(); }, starter_);
    if (!thread.ok() && state.threads.empty()) return std::move(thread).status();
    if (thread.ok()) state.threads.push_back(*std::move(thread));
  }
  state.jobs.push_back(std::move(job));
  ++state.unfinished;
  state.has_work.notify_one();
  return {};
}

void JobQueue::AwaitJobs() {
  const SharedState* const shared = state_;
  if (shared == nullptr) return;
  State& state = **shared;
  if (state.forks.has_forked() || queue_of_this_thread == &state) return;
  std::unique_lock lock(state.mutex);
  state.is_idle.wait(lock, [&] { return state.unfinished == 0; });
}

}  // namespace tenon::core
