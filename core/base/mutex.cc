#include "base/mutex.h"

#include <chrono>
#include <thread>
#include <utility>

namespace tenon::core {

// All that exist.
struct Mutex::List {
  static inline constinit std::mutex mutex;
  static inline constinit Mutex* first = nullptr;

  static bool TakeAll() {
    bool took_all = true;
    for (Mutex* each = first; each != nullptr; each = each->next_) {
      took_all &= each->is_held_for_fork_ = each->try_lock();
    }
    return took_all;
  }

  static void GiveBack() {
    for (Mutex* each = first; each != nullptr; each = each->next_) {
      if (std::exchange(each->is_held_for_fork_, false)) each->unlock();
    }
    mutex.unlock();
  }

  // It takes all or none, so the order in which other threads take theirs does not matter. A holder
  // may be in a callback that waits for the forking thread, so patience has an end.
  static void BeforeFork() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    for (mutex.lock(); !TakeAll() && std::chrono::steady_clock::now() < deadline; mutex.lock()) {
      GiveBack();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  static void InChild() {
    for (Mutex* each = first; each != nullptr; each = each->next_) {
      if (each->is_held_for_fork_) continue;
      std::construct_at(&each->plain_);  // Its holder stayed behind.
      each->owner_ = pthread_t();
      each->depth_ = 0;
    }
    GiveBack();
  }

  static inline const int registered = pthread_atfork(BeforeFork, GiveBack, InChild);
};

Mutex::Mutex() {
  const std::lock_guard lock(List::mutex);
  next_ = std::exchange(List::first, this);
  if (next_ != nullptr) next_->previous_ = this;
}

Mutex::~Mutex() {
  const std::lock_guard lock(List::mutex);
  (previous_ != nullptr ? previous_->next_ : List::first) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

void Mutex::lock() {
  if (owner_.load(std::memory_order_relaxed) != pthread_self()) plain_.lock();
  owner_.store(pthread_self(), std::memory_order_relaxed);
  ++depth_;
}

bool Mutex::try_lock() {
  if (owner_.load(std::memory_order_relaxed) != pthread_self() && !plain_.try_lock()) return false;
  owner_.store(pthread_self(), std::memory_order_relaxed);
  ++depth_;
  return true;
}

void Mutex::unlock() {
  if (--depth_ > 0) return;
  owner_.store(pthread_t(), std::memory_order_relaxed);
  plain_.unlock();
}

}  // namespace tenon::core
