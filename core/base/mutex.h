// The lock for anything that a forked child may go on using.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace tenon::core {

// A fork waits until no other thread holds one, so the child finds them free and their data whole.
// It is recursive, since a program's callbacks may call back in.
class Mutex {
 public:
  Mutex();
  Mutex(const Mutex&) = delete;
  ~Mutex();

  void lock();
  bool try_lock();
  void unlock();

 private:
  struct List;

  std::mutex plain_;
  std::atomic<pthread_t> owner_{};  // Unlike a thread's id, it is the same in a child.
  size_t depth_ = 0;
  bool is_held_for_fork_ = false;
  Mutex* previous_ = nullptr;
  Mutex* next_ = nullptr;
};

}  // namespace tenon::core
