// The host's side of running a step.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "session/arena_fence.h"
#include "session/frame.h"

namespace tenon::core {

class Frame::StepRun final : public RunCall {
 public:
  StepRun(Frame& frame, const Stage& stage, const Plan& plan, const RunOptions& options,
          void* recording_stream);

  // Runs the stage's step of that index, whose inputs and outputs `operands` points to.
  Status Run(size_t index, const TenonValue* const* operands);

  Result<const TenonValue*> AllocateOutput(size_t output, Dims shape) override;
  Status SetOutput(size_t output, const TenonValue& value) override;
  Result<void*> AllocateTemporary(size_t size) override;
  Status FindFaultRecord(TenonFault*& record, uint32_t& reporter) override;

 private:
  Status AwaitOperands(size_t scratch_size);
  Status RunCopy();
  Status RunControlFlow();
  Result<Value> InputValue(size_t input) const;
  Status FinishOutputs();
  Result<ValueId> LateOutput(size_t output) const;
  Result<Value> Import(const TenonValue& value, int depth);
  void IndexShareableInputs();
  void IndexItems(const ValueView& view);

  Frame& frame_;
  const Stage& stage_;
  const Plan& plan_;
  const RunOptions& options_;
  void* const recording_stream_;
  const ArenaFence fence_;
  const Step* step_ = nullptr;
  const Stage::Operands* operands_ = nullptr;

  // These last for one step, and most steps need none of them.
  std::vector<std::unique_ptr<ValueView>> allocated_;
  std::vector<Buffer> temporaries_;
  std::unordered_map<const TenonValue*, const Value*> shareable_;
};

}  // namespace tenon::core
