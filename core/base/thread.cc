#include "base/thread.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <system_error>

namespace tenon::core {
namespace {

std::atomic<uint32_t> fork_count = 0;
thread_local const void* state_of_this_thread = nullptr;

}  // namespace

struct Thread::State {
  static void Work(void* argument) {
    const std::shared_ptr<State> state = std::move(static_cast<State*>(argument)->share_of_thread);
    state_of_this_thread = state.get();
    state->work();
    state_of_this_thread = nullptr;
  }

  int StartNatively() {
    // Signals are the application's business. New threads inherit this mask.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const auto entry = [](void* argument) -> void* {
      pthread_setname_np(pthread_self(), "tenon");
      Work(argument);
      return nullptr;
    };
    const int error = pthread_create(&native, nullptr, entry, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error;
  }

  std::function<void()> work;
  std::shared_ptr<State> share_of_thread;  // Until it has begun.
  std::function<void()> join;              // Empty for a native one.
  pthread_t native{};
};

Result<Thread> Thread::Start(std::function<void()> work, const ThreadStarter& starter) {
  auto state = std::make_shared<State>();
  state->work = std::move(work);
  state->share_of_thread = state;
  if (starter) state->join = starter(State::Work, state.get());
  const int error = starter ? 0 : state->StartNatively();
  if (starter ? state->join != nullptr : error == 0) return Thread(std::move(state));
  state->share_of_thread = nullptr;
  return Fail(
      ErrorCode::kFailed, "cannot start a thread: {}",
      starter ? "the program's function gave none" : std::generic_category().message(error));
}

Thread::Thread(Thread&&) noexcept = default;

Thread::~Thread() {
  if (state_ == nullptr) return;
  if (state_.get() == state_of_this_thread) {
    if (!state_->join) pthread_detach(pthread_self());
  } else if (state_->join) {
    state_->join();
  } else {
    pthread_join(state_->native, nullptr);
  }
}

ForkWatch::ForkWatch() {
  [[maybe_unused]] static const int counting =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
  forks_at_start_ = fork_count;
}

bool ForkWatch::has_forked() const { return forks_at_start_ != fork_count; }

}  // namespace tenon::core
