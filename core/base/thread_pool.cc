#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <system_error>
#include <thread>
#include <vector>

#include "base/abi_error.h"
#include "base/cpu_budget.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "base/mutex.h"

namespace tenon::core {
namespace {

// Long enough to bridge the serial steps of a run, since waking a thread takes tens of
// microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

constinit thread_local const ThreadPool::Vigil* vigil_of_this_thread = nullptr;

TenonError* Call(ThreadPool::Body body, void* state, size_t index, size_t worker) noexcept try {
  if (vigil_of_this_thread == nullptr || !vigil_of_this_thread->MustStop())
    return body(state, index, worker);
  return ToError(ThreadPool::Stopped());
} catch (...) {
  return ToError(StatusFromException());
}

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Returns whether the condition came true in time.
template <class Condition>
bool SpinUntil(Condition condition) {
  std::chrono::steady_clock::time_point deadline;
  for (bool first = true;; first = false) {
    for (int i = 0; i < 256; ++i) {
      if (condition()) return true;
      Pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (first) deadline = now + kSpinTime;
    if (now > deadline) return false;
    // Where threads outnumber cores, the one that we wait for may need this core.
    std::this_thread::yield();
  }
}

// A counter that threads can wait on. It needs no lock, so a fork cannot leave one held.
class Signal {
 public:
  uint32_t count() const { return count_; }

  void Raise() {
    ++count_;
    if (sleepers_ > 0) syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  void WaitWhile(uint32_t seen, bool spin, const ThreadPool::Vigil* vigil = nullptr) {
    static constexpr timespec kVigilInterval{.tv_nsec = 50'000'000};
    if (spin && SpinUntil([&] { return count_ != seen; })) return;
    ++sleepers_;
    while (count_ == seen) {
      syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, seen, vigil ? &kVigilInterval : nullptr);
      if (vigil != nullptr) vigil->MustStop();  // The workers learn of its answer.
    }
    --sleepers_;
  }

 private:
  std::atomic<uint32_t> count_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

void BindThisThread(const std::vector<int>& processors) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  if (const int error = pthread_setaffinity_np(pthread_self(), sizeof set, &set)) {
    Log(TENON_LOG_ERROR, "threads",
        "cannot bind a thread to its processors: " + std::generic_category().message(error));
  }
}

}  // namespace

// The threads of one process, and the one loop that they work on.
class ThreadPool::Crew {
 public:
  explicit Crew(const ThreadOptions& options)
      : spin_(options.spin), shares_(options.count), options_(options) {
    threads_.reserve(options.count);
    // The shares of threads that the system refuses are taken by the others.
    for (size_t worker = 1; worker < options.count && refusal_.ok(); ++worker) {
      refusal_ = Start(worker);
    }
  }

  ~Crew() {
    stopping_ = true;
    posted_.Raise();
    threads_.clear();
  }

  const Status& refusal() const { return refusal_; }
  bool IsInThisProcess() const { return !forks_.has_forked(); }
  bool TryClaim() { return !claimed_.exchange(true, std::memory_order_acquire); }

  // Needs the claim, and gives it back.
  TenonError* Run(size_t count, Body body, void* state) {
    vigil_ = vigil_of_this_thread;
    body_ = body;
    state_ = state;
    denormals_ = DenormalMode::Current();
    const size_t each = count / shares_.size();
    const size_t extra = count % shares_.size();
    for (size_t i = 0, begin = 0; i < shares_.size(); ++i) {
      shares_[i].next.store(begin, std::memory_order_relaxed);
      shares_[i].end = begin += each + (i < extra ? 1 : 0);
    }
    door_.store(kOpen, std::memory_order_release);
    posted_.Raise();

    Work(0);

    // Only workers that came in are waited for, not those that are still waking up.
    const uint32_t seen = emptied_.count();
    if (door_.fetch_and(~kOpen) != kOpen) emptied_.WaitWhile(seen, spin_, vigil_);
    TenonError* error = error_.exchange(nullptr);
    claimed_.store(false, std::memory_order_release);
    return error;
  }

 private:
  // door_ is this bit plus the number of workers inside.
  static constexpr uint32_t kOpen = 1U << 31;

  struct alignas(64) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  Status Start(size_t worker) noexcept try {
    TENON_TRY(Thread thread, Thread::Start([this, worker] { Serve(worker); }, options_.starter));
    threads_.push_back(std::move(thread));
    return {};
  } catch (...) {
    return StatusFromException();
  }

  void Serve(size_t worker) {
    const FloatScope floats;
    if (!options_.affinities.empty()) BindThisThread(options_.affinities[worker - 1]);
    for (uint32_t seen = posted_.count(); !stopping_; seen = posted_.count()) {
      if (Enter()) {
        denormals_.Apply();
        const Watch watch(vigil_);
        Work(worker);
        if (door_.fetch_sub(1) == 1) emptied_.Raise();
      }
      posted_.WaitWhile(seen, spin_);
    }
  }

  bool Enter() {
    for (uint32_t door = door_; (door & kOpen) != 0;) {
      if (door_.compare_exchange_weak(door, door + 1)) return true;
    }
    return false;
  }

  // Does the worker's own share, then what is left of the others'.
  void Work(size_t worker) {
    for (size_t offset = 0; offset < shares_.size(); ++offset) {
      Share& share = shares_[(worker + offset) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index >= share.end) break;
        if (TenonError* error = Call(body_, state_, index, worker)) return Abandon(error);
      }
    }
  }

  void Abandon(TenonError* error) {
    TenonError* none = nullptr;
    if (!error_.compare_exchange_strong(none, error)) ReleaseError(error);
    for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
  }

  // What workers read when a loop starts lies on one cache line.
  alignas(64) Signal posted_;
  std::atomic<uint32_t> door_ = 0;
  std::atomic<bool> stopping_ = false;
  const bool spin_;
  DenormalMode denormals_;
  Body body_ = nullptr;
  void* state_ = nullptr;
  const Vigil* vigil_ = nullptr;
  std::vector<Share> shares_;

  alignas(64) Signal emptied_;
  std::atomic<bool> claimed_ = false;
  const ForkWatch forks_;
  std::atomic<TenonError*> error_ = nullptr;
  const ThreadOptions& options_;
  Status refusal_;
  std::vector<Thread> threads_;
};

Result<std::shared_ptr<ThreadPool>> ThreadPool::Create(ThreadOptions options) {
  if (options.count > kMaxThreads) {
    return InvalidArgument("thread count: expected at most {}, found {}", kMaxThreads,
                           options.count);
  }
  auto pool = std::make_shared<ThreadPool>(std::move(options));
  const auto& [count, spin, affinities, starter] = pool->options_;
  if (!affinities.empty() && affinities.size() != count - 1) {
    return InvalidArgument(
        "expected affinities for {} of {} threads, the caller being one; found {}", count - 1,
        count, affinities.size());
  }
  if (!starter || count == 1) return pool;
  const Crew* const crew = pool->CurrentCrew();
  if (crew == nullptr) return Status::OutOfMemory();
  TENON_CHECK(crew->refusal().In("thread pool"));
  return pool;
}

ThreadPool::ThreadPool(ThreadOptions options) : options_(std::move(options)) {
  if (options_.count == 0) options_.count = std::min(UsableCoreCount(), kMaxThreads);
}

// A parent's crew is abandoned in the child, here and below: its threads are not there to join.
ThreadPool::~ThreadPool() {
  Crew* crew = crew_;
  if (crew != nullptr && crew->IsInThisProcess()) delete crew;
}

ThreadPool::Crew* ThreadPool::CurrentCrew() noexcept {
  Crew* crew = crew_.load(std::memory_order_acquire);
  if (crew != nullptr && crew->IsInThisProcess()) return crew;
  try {
    auto fresh = std::make_unique<Crew>(options_);
    return crew_.compare_exchange_strong(crew, fresh.get()) ? fresh.release() : crew;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

std::shared_ptr<ThreadPool> ThreadPool::Shared() {
  static Mutex& mutex = *new Mutex;  // Both are still there while the process exits.
  static auto* const shared = new std::weak_ptr<ThreadPool>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<ThreadPool> pool = shared->lock();
  if (pool == nullptr) *shared = pool = std::make_shared<ThreadPool>(ThreadOptions());
  return pool;
}

ThreadPool::Watch::Watch(const Vigil* vigil) : outer_(std::exchange(vigil_of_this_thread, vigil)) {}
ThreadPool::Watch::~Watch() { vigil_of_this_thread = outer_; }

Status ThreadPool::Stopped() {
  return Fail(ErrorCode::kCancelled, "the run was terminated by its caller");
}

TenonError* ThreadPool::For(size_t count, Body body, void* state) noexcept {
  Crew* crew = count > 1 && options_.count > 1 ? CurrentCrew() : nullptr;
  if (crew != nullptr && crew->TryClaim()) return crew->Run(count, body, state);
  for (size_t index = 0; index < count; ++index) {
    if (TenonError* error = Call(body, state, index, 0)) return error;
  }
  return nullptr;
}

}  // namespace tenon::core
