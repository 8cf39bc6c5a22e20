// A stage, prepared for particular shapes: a task for each step and a place for each value.
#pragma once

#include <memory>
#include <vector>

#include "base/mutex.h"
#include "host/calls.h"
#include "memory/buffer_planner.h"
#include "session/stage.h"

namespace tenon::core {

// All that a plan depends on: the shapes that enter its stage, and the values read in prepare.
using PlanKey = std::vector<int64_t>;

// The value that each slot has so far in a run, by ValueId.
using Bindings = std::span<const Value* const>;

// Reuses the key's memory.
void FillPlanKey(const Stage& stage, Bindings bindings, PlanKey& key);

// Immutable, and shared by the runs that have its key.
struct Plan {
  struct Tensor {
    Shape shape;
    TenonValue abi{};  // Its `data` is set only if that is the same in every run.
    Value from_formula;
    BufferPlace place;
    // A value from before the stage whose memory this one may have, if the caller gives it up.
    ValueId may_replace = kNoValue;
  };
  struct Work {
    OwnedTask task;
    size_t scratch_offset = 0;
  };

  PlanKey key;
  std::vector<Tensor> values;  // As Stage::values.
  std::vector<Work> steps;
  std::vector<size_t> arena_sizes;
};

Result<std::shared_ptr<const Plan>> MakePlan(const Program& program, const Stage& stage,
                                             Bindings bindings, size_t thread_count);

// Fails unless `shape` is what other partitions were told of the slot.
Status CheckPromise(const Slot& slot, Dims shape);

// For each stage of a program, the plans that were used last. Any thread may call.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 64;

  explicit PlanCache(size_t stage_count) : newest_first_(stage_count) {}

  std::shared_ptr<const Plan> Find(size_t stage, const PlanKey& key);
  void Add(size_t stage, std::shared_ptr<const Plan> plan);

 private:
  Mutex mutex_;
  std::vector<std::vector<std::shared_ptr<const Plan>>> newest_first_;
};

}  // namespace tenon::core
