// A stage is a stretch of steps that can be planned at once: all that their prepare functions need
// is known before the first of them runs. Most programs are one stage. A new one begins where a
// step depends on a shape, or reads a value in prepare, that only a run of the current one gives.
#pragma once

#include <span>
#include <vector>

#include "session/program.h"

namespace tenon::core {

// Within a stage, values are numbered from 0, so that planning it costs nothing for the others.
struct Stage {
  static constexpr int32_t kLeftOut = -1;

  enum class Origin : uint8_t {
    kConstant,
    kEarlier,  // An input of the program, or the result of an earlier stage.
    kFormula,  // Worked out by the planner.
    kPlanned,  // Filled by a step, where the planner put it.
    kLate,     // Made by a step as it runs.
  };

  struct Use {
    ValueId id;
    Origin origin;
    bool read_in_prepare = false;
    bool needed_later = false;
    bool has_one_reader = false;  // In the whole program, where an output counts as one.
    // Its life. That spans the whole of any wave in which it is used.
    uint32_t first_step = 0;
    uint32_t last_step = 0;
  };

  struct Operands {
    std::vector<int32_t> inputs;
    std::vector<int32_t> outputs;
    // The steps that may be running with it: itself, or its wave.
    uint32_t first_beside = 0;
    uint32_t last_beside = 0;
  };

  // Steps [begin, end). Unless `recorder` is the host's memory, its device can record them as one.
  struct Stretch {
    size_t begin;
    size_t end;
    MemoryId recorder;
    Wave wave;  // Empty unless the steps overlap.
  };

  size_t first_step = 0;  // In the program.
  std::vector<Operands> steps;
  std::vector<Stretch> stretches;  // They cover the steps, in order.
  std::vector<Use> values;
  std::vector<uint32_t> from_earlier;  // The values of that origin. They key its plans.
};

std::vector<Stage> SplitIntoStages(const Program& program);

}  // namespace tenon::core
