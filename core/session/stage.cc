#include "session/stage.h"

#include <algorithm>

namespace tenon::core {
namespace {

using Origin = Stage::Origin;

class Splitter {
 public:
  explicit Splitter(const Program& program) : program_(program), latest_(program.slots.size()) {}

  std::vector<Stage> Split() && {
    auto wave = program_.waves.begin();
    for (size_t begin = 0, end = 0; begin < program_.steps.size(); begin = end) {
      const bool is_wave = wave != program_.waves.end() && wave->front() == begin;
      end = is_wave ? wave->back() : begin + 1;
      const auto steps = std::span(program_.steps).subspan(begin, end - begin);
      const auto needs_result = [&](const Step& step) { return NeedsResultOfCurrentStage(step); };
      if (stages_.empty() || std::ranges::any_of(steps, needs_result)) {
        stages_.push_back({.first_step = begin});
      }
      first_beside_ = stages_.back().steps.size();
      last_beside_ = first_beside_ + steps.size() - 1;
      for (const Step& step : steps) Add(step);
      is_wave ? AddWave(*wave++) : ExtendStretches(steps[0]);
    }
    for (const ValueId output : program_.outputs) {
      if (latest_[output].stage != kNever) LatestUse(output).needed_later = true;
    }
    CountReaders();
    return std::move(stages_);
  }

 private:
  static constexpr size_t kNever = SIZE_MAX;
  struct Position {
    size_t stage = kNever;
    int32_t index = 0;
  };

  Stage::Use& LatestUse(ValueId id) { return stages_[latest_[id].stage].values[latest_[id].index]; }
  bool IsInCurrentStage(ValueId id) const { return latest_[id].stage == stages_.size() - 1; }

  bool NeedsResultOfCurrentStage(const Step& step) {
    return std::ranges::any_of(step.inputs, [&](const Step::Input& input) {
      if (input.value == kNoValue || !IsInCurrentStage(input.value)) return false;
      const Origin origin = LatestUse(input.value).origin;
      return origin == Origin::kLate || (origin == Origin::kPlanned && input.read_in_prepare);
    });
  }

  int32_t AddUse(ValueId id, Origin origin) {
    Stage& stage = stages_.back();
    const auto index = static_cast<int32_t>(stage.values.size());
    if (latest_[id].stage != kNever) LatestUse(id).needed_later = true;
    latest_[id] = {stages_.size() - 1, index};
    stage.values.push_back(
        {.id = id, .origin = origin, .first_step = first_beside_, .last_step = last_beside_});
    if (origin == Origin::kEarlier) stage.from_earlier.push_back(index);
    return index;
  }

  int32_t AddInput(const Step& step, const Step::Input& input) {
    if (input.value == kNoValue) return Stage::kLeftOut;
    if (!IsInCurrentStage(input.value)) {
      const bool constant = program_.slots[input.value].constant.is_tensor();
      AddUse(input.value, constant ? Origin::kConstant : Origin::kEarlier);
    }
    Stage::Use& use = LatestUse(input.value);
    use.read_in_prepare |= input.read_in_prepare;
    // A formula reads shapes, not memory.
    if (!step.formula) use.last_step = last_beside_;
    return latest_[input.value].index;
  }

  void Add(const Step& step) {
    const Origin origin = step.formula           ? Origin::kFormula
                          : step.shapes_from_run ? Origin::kLate
                                                 : Origin::kPlanned;
    Stage::Operands operands{.first_beside = first_beside_, .last_beside = last_beside_};
    for (const Step::Input& input : step.inputs) operands.inputs.push_back(AddInput(step, input));
    for (const ValueId output : step.outputs) {
      operands.outputs.push_back(output == kNoValue ? Stage::kLeftOut : AddUse(output, origin));
    }
    stages_.back().steps.push_back(std::move(operands));
  }

  void CountReaders() {
    std::vector<size_t> counts(program_.slots.size());
    for (const ValueId output : program_.outputs) ++counts[output];
    for (const Step& step : program_.steps) {
      for (const Step::Input& input : step.inputs) {
        if (input.value != kNoValue && !step.formula) ++counts[input.value];
      }
    }
    for (Stage& stage : stages_) {
      for (Stage::Use& use : stage.values) use.has_one_reader = counts[use.id] == 1;
    }
  }

  void AddWave(Wave wave) {
    for (size_t& bound : wave) bound -= stages_.back().first_step;
    stages_.back().stretches.push_back({wave.front(), wave.back(), kHostMemory, wave});
  }

  // A formula does nothing in a run, so it joins any stretch.
  void ExtendStretches(const Step& step) {
    const bool is_recorded = step.is_recordable && step.memory != kHostMemory &&
                             program_.memories.device(step.memory).can_record();
    const MemoryId recorder = is_recorded ? step.memory : kHostMemory;
    std::vector<Stage::Stretch>& stretches = stages_.back().stretches;
    const size_t end = stages_.back().steps.size();
    if (!stretches.empty() && stretches.back().wave.empty() &&
        (step.formula || stretches.back().recorder == recorder)) {
      stretches.back().end = end;
    } else {
      stretches.push_back({end - 1, end, recorder});
    }
  }

  const Program& program_;
  std::vector<Stage> stages_;
  std::vector<Position> latest_;  // By ValueId.
  uint32_t first_beside_ = 0;
  uint32_t last_beside_ = 0;
};

}  // namespace

std::vector<Stage> SplitIntoStages(const Program& program) { return Splitter(program).Split(); }

}  // namespace tenon::core
