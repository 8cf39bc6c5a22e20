// Everything that changes during a run. A frame serves one run at a time, and is used again.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "host/value_view.h"
#include "memory/arena.h"
#include "session/execution.h"
#include "session/plan.h"
#include "session/recordings.h"
#include "session/run_options.h"
#include "session/streams.h"

namespace tenon::core {

// What the frames of one program share.
struct Executable {
  Executable(Program compiled, Execution settings)
      : execution(std::move(settings)),
        program(std::move(compiled)),
        stages(SplitIntoStages(program)),
        plans(stages.size()) {}

  const Execution execution;
  const Program program;
  const std::vector<Stage> stages;
  mutable PlanCache plans;
};

// A run is: BindInput for each input, Execute, read the outputs, drain the streams, Clear. With
// shapes that it has seen, a frame allocates only the values that leave a stage.
class Frame {
 public:
  // One that so many runs in a row have done without is dropped, with its memory.
  static constexpr uint64_t kMostIdleRuns = 256;

  // `executable` must outlive the frame, and so must the streams that a body gets from its holder.
  explicit Frame(const Executable& executable, Streams* holders = nullptr);
  Frame(const Frame&) = delete;
  ~Frame();

  Streams& streams() const { return streams_; }

  // Inputs and outputs are numbered as the program's. Values are borrowed until Clear, and may lie
  // in any of the program's memories.
  void BindInput(size_t index, const Value& value) { bound_[program_.inputs[index]] = &value; }
  const Value* input(size_t index) const { return bound_[program_.inputs[index]]; }
  // Lets steps write straight into `buffer`, if it has the output's memory, type and shape.
  // If it is also `input`, that is only for a step which may overwrite that, as its one reader.
  void OfferBuffer(size_t index, const Value& buffer, std::optional<size_t> input = {}) {
    offered_[program_.outputs[index]] = {&buffer, input ? program_.inputs[*input] : kNoValue};
  }

  // It may leave work queued on devices, unless it fails. The inputs from `first_unchanged` on are
  // those of the last call, and are not copied again.
  Status Execute(const RunOptions& options, size_t first_unchanged = SIZE_MAX);

  const Value& output(size_t index) const { return *bound_[program_.outputs[index]]; }
  // Whether the output shares its memory with nothing.
  bool OwnsOutput(size_t index) const;
  // Moves the output to `destination`, which then serves as the output until Clear. Copies it,
  // within its memory, if the frame does not own it.
  Status TakeOutput(size_t index, Value& destination);
  // Queues a copy of `source`, which is the output or equals it.
  Status DeliverOutput(size_t index, const Value& source, const Value& destination,
                       const RunOptions& options);

  void Clear() noexcept;

  // Room for the caller's results, so that a run need not allocate a list.
  std::vector<Value>& results() { return results_; }

 private:
  class StepRun;

  // A stage's values and operand lists, in the form that steps get.
  struct StageState {
    std::shared_ptr<const Plan> plan;  // The one used last.
    std::vector<TenonValue> values;
    std::vector<const TenonValue*> operands;  // For each step: inputs, then outputs.
    std::vector<bool> is_on_device;           // For each of those.
    std::vector<size_t> first_operands;       // Of each step, and then the end.
    std::vector<Recordings> recordings;       // For each stretch.
  };

  struct Offer {
    const Value* buffer = nullptr;
    ValueId input = kNoValue;
  };

  struct InputPort {
    size_t input;
    Value copy;  // Kept, for its memory and perhaps its content.
  };

  // Does `work`, and tells the observer, if there is one, how long that took.
  template <class Work>
  Status Observe(const Listing& listing, const RunOptions& options, Work work);

  Status RunStages(const RunOptions& options, size_t first_unchanged);
  Status FillInputPort(size_t index, const RunOptions& options, size_t first_unchanged);
  Status FillOutputPort(const Port& port, const RunOptions& options);
  Status RunStage(size_t index, const RunOptions& options);
  Status ChoosePlan(size_t index);
  Status PlaceValues(const Stage& stage, StageState& state);
  Status RunStretch(const Stage& stage, StageState& state, size_t index, const RunOptions& options);
  Status RunWave(const Stage& stage, const StageState& state, const Wave& wave,
                 const RunOptions& options);
  // With a `recording_stream`, their work goes there in place of the frame's own stream.
  Status RunSteps(const Stage& stage, const StageState& state, const Stage::Stretch& stretch,
                  const RunOptions& options, void* recording_stream = nullptr);
  Status CopyOutWhatIsNeededLater(const Stage& stage, const StageState& state);
  // Gives the slot memory of its own: the caller's buffer if that fits, or a new allocation.
  Status Materialize(ValueId id, Dims shape, ValueId may_replace = kNoValue);
  void Unbind(ValueId id) noexcept;

  const Executable& executable_;
  const Program& program_;
  const std::unique_ptr<Streams> own_streams_;  // Null for a body.
  Streams& streams_;
  std::vector<Arena> arenas_;  // By MemoryId, as is the next.
  std::vector<std::byte*> arena_starts_;
  std::vector<void*> step_states_;
  std::vector<StageState> stages_;
  PlanKey key_;
  Recordings::Addresses addresses_;

  std::vector<const Value*> bound_;  // By ValueId, as are the next two.
  std::vector<Offer> offered_;
  std::vector<Value> owned_;
  std::vector<std::unique_ptr<ValueView>> containers_;  // The stage's inputs that have items.
  std::vector<Value> results_;
  std::vector<InputPort> input_ports_;
  // For each output on a device: its memory from the last run, if nobody took that.
  std::map<ValueId, Value> spare_outputs_;
};

}  // namespace tenon::core
