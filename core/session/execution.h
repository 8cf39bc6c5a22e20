// How a session's graphs are compiled and run.
#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "host/device.h"
#include "memory/weight_store.h"

namespace tenon::core {

struct Execution {
  // False runs each node as written: nothing is folded, merged or fused.
  bool optimize = true;
  bool deterministic = false;  // As TenonBuilder's.
  bool denormals_as_zero = false;

  // The threads within a step. A session that is given none shares the process's default pool.
  std::shared_ptr<ThreadPool> pool;
  // Optional. With it, steps that do not depend on each other overlap, unless there is a device.
  std::shared_ptr<ThreadPool> branch_pool;

  // Each serves runs in its memory, in place of that memory's own. They align to TENON_ALIGNMENT.
  std::vector<std::shared_ptr<Allocator>> allocators;
  bool keeps_host_arena = true;          // False gives it back to its allocator after every run.
  bool keeps_plans = true;               // False remembers only the shapes of a frame's last run.
  std::shared_ptr<WeightStore> weights;  // Optional.
  std::shared_ptr<Budget> budget;        // Optional.
};

// Where a step will run.
struct Site {
  Providers providers;  // The step's own, and those that follow it in the session.
  Memories memories;
  MemoryId memory;
  Execution execution;
};

}  // namespace tenon::core
