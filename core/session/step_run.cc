#include "session/step_run.h"

#include <tenon/plugin/tensor.h>

#include "host/struct_sizes.h"
#include "session/control_flow.h"

namespace tenon::core {

Frame::StepRun::StepRun(Frame& frame, const Stage& stage, const Plan& plan,
                        const RunOptions& options, void* recording_stream)
    : frame_(frame),
      stage_(stage),
      plan_(plan),
      options_(options),
      recording_stream_(recording_stream),
      // A queued copy, or another strand, reaches into the arena at any time.
      fence_({frame.arena_starts_[kHostMemory],
              frame.program_.memories.has_devices() || !frame.program_.waves.empty()
                  ? 0
                  : plan.arena_sizes[kHostMemory]}) {
  static_cast<TenonRunContext&>(*this) = {.struct_size = sizeof(TenonRunContext),
                                          .pool = frame.executable_.execution.pool.get()};
}

Status Frame::StepRun::Run(size_t index, const TenonValue* const* operands) {
  const auto& [task, scratch_offset] = plan_.steps[index];
  step_ = &frame_.program_.steps[stage_.first_step + index];
  const bool is_cores = step_->kind == Step::Kind::kControl || step_->kind == Step::Kind::kCopy;
  if (task.run == nullptr && !is_cores) return {};
  operands_ = &stage_.steps[index];
  input_count = operands_->inputs.size();
  inputs = operands;
  output_count = operands_->outputs.size();
  outputs = operands + input_count;
  if (step_->kind == Step::Kind::kCopy) return RunCopy();
  scratch = task.scratch_size > 0 ? frame_.arena_starts_[step_->memory] + scratch_offset : nullptr;
  stream = recording_stream_;
  if (step_->memory != kHostMemory && stream == nullptr) {
    TENON_TRY(stream, frame_.streams_.Use(step_->memory));
  }
  frame_state = &frame_.step_states_[stage_.first_step + index];
  if (frame_.streams_.has_copies_pending()) TENON_CHECK(AwaitOperands(task.scratch_size));

  fence_.SetOpen(*this, task.scratch_size, true);
  if (step_->control_flow) {
    TENON_CHECK(RunControlFlow());
  } else if (step_->memory != kHostMemory) {
    TENON_CHECK(frame_.program_.memories.device(step_->memory).RunTask(task, *this));
  } else if (TenonError* error = task.run(task.state(), this)) {
    return Finish(error);
  }
  if (step_->shapes_from_run || step_->makes_strings) TENON_CHECK(FinishOutputs());
  fence_.SetOpen(*this, task.scratch_size, false);
  temporaries_.clear();
  return {};
}

// An address on a device is in the way of no copy, so there is no need to tell the two apart.
Status Frame::StepRun::AwaitOperands(size_t scratch_size) {
  Streams& streams = frame_.streams_;
  for (const TenonValue* input : std::span(inputs, input_count)) {
    if (input == nullptr || input->kind != TENON_KIND_TENSOR) continue;
    TENON_CHECK(streams.BeforeHostReads(input->data, plugin::Tensor(input).byte_size()));
  }
  for (const TenonValue* output : std::span(outputs, output_count)) {
    if (output == nullptr) continue;
    TENON_CHECK(streams.BeforeHostWrites(output->data, plugin::Tensor(output).byte_size()));
  }
  return streams.BeforeHostWrites(scratch, scratch_size);
}

Status Frame::StepRun::RunCopy() {
  const std::vector<Slot>& slots = frame_.program_.slots;
  return frame_.streams_.Copy(slots[step_->outputs[0]].memory, outputs[0]->data,
                              slots[step_->inputs[0].value].memory, inputs[0]->data,
                              plugin::Tensor(inputs[0]).byte_size());
}

Status Frame::StepRun::RunControlFlow() {
  std::vector<Value> values(input_count);
  for (size_t i = 0; i < input_count; ++i) {
    TENON_TRY(values[i], InputValue(i));
  }
  TENON_TRY(values, step_->control_flow->Run(values, *frame_state, frame_.streams_, options_));
  output_count -= step_->ports.size();  // The frame fills those.
  for (size_t i = 0; i < output_count; ++i) {
    const ValueId id = step_->outputs[i];
    if (id == kNoValue) continue;
    const ValueKind kind = frame_.program_.slots[id].kind;
    if (kind != ValueKind::kOptional && values[i].is_none()) {
      return InvalidArgument("output {}: expected a {}, found an empty optional", i, kind);
    }
    TENON_TRY(frame_.owned_[id], frame_.streams_.Retain(values[i]));
    frame_.bound_[id] = &frame_.owned_[id];
  }
  return {};
}

// It may borrow from the arena.
Result<Value> Frame::StepRun::InputValue(size_t input) const {
  if (inputs[input] == nullptr) return Value();
  if (const Value* whole = frame_.bound_[step_->inputs[input].value]) return *whole;
  const plugin::Tensor tensor(inputs[input]);
  if (tensor.type() == ElementType::kString) return CopyTensor(*inputs[input]);
  const Program& program = frame_.program_;
  return Value::Borrow(tensor.type(), tensor.shape(), inputs[input]->data, tensor.byte_size(),
                       program.memories.location(program.slots[step_->inputs[input].value].memory));
}

Status Frame::StepRun::FinishOutputs() {
  for (size_t i = 0; i < output_count; ++i) {
    const ValueId id = step_->outputs[i];
    if (id == kNoValue) continue;
    const Value* value = frame_.bound_[id];
    if (step_->shapes_from_run) {
      if (value == nullptr) return Misuse("the task did not make output {}", i);
      if (value->is_tensor()) TENON_CHECK(CheckPromise(frame_.program_.slots[id], value->shape()));
    } else if (value != nullptr && value->type() == ElementType::kString) {
      value->OwnStrings();
    }
  }
  for (const auto& view : allocated_) {
    if (view->value().type() == ElementType::kString) view->value().OwnStrings();
  }
  allocated_.clear();
  shareable_.clear();
  return {};
}

Result<ValueId> Frame::StepRun::LateOutput(size_t output) const {
  if (!step_->shapes_from_run) return Misuse("only a step with shapes from run makes its outputs");
  if (output >= output_count || step_->outputs[output] == kNoValue) {
    return Misuse("the step has no output {}", output);
  }
  const ValueId id = step_->outputs[output];
  if (frame_.bound_[id] != nullptr) return Misuse("output {} is made twice", output);
  return id;
}

Result<const TenonValue*> Frame::StepRun::AllocateOutput(size_t output, Dims shape) {
  TENON_TRY(const ValueId id, LateOutput(output));
  const ValueKind kind = frame_.program_.slots[id].kind;
  if (kind != ValueKind::kTensor) return Misuse("output {} is a {}: use set_output", output, kind);
  TENON_CHECK(frame_.Materialize(id, shape).In("output {}", output));
  return allocated_.emplace_back(std::make_unique<ValueView>(*frame_.bound_[id]))->abi();
}

Status Frame::StepRun::SetOutput(size_t output, const TenonValue& value) {
  TENON_TRY(const ValueId id, LateOutput(output));
  const Slot& slot = frame_.program_.slots[id];
  if (slot.memory != kHostMemory) return Misuse("set_output cannot fill a device's memory");
  if (shareable_.empty()) IndexShareableInputs();
  TENON_TRY(Value made, Import(value, /*depth=*/0));
  if (slot.kind != ValueKind::kOptional &&
      (made.kind() != slot.kind || (made.is_tensor() && made.type() != slot.type))) {
    return Misuse("output {} is not of its declared type", output);
  }
  frame_.bound_[id] = &(frame_.owned_[id] = std::move(made));
  return {};
}

Result<void*> Frame::StepRun::AllocateTemporary(size_t size) {
  TENON_TRY(Buffer buffer, Buffer::Allocate(size));
  return temporaries_.emplace_back(std::move(buffer)).data();
}

Status Frame::StepRun::FindFaultRecord(TenonFault*& record, uint32_t& reporter) {
  if (step_->memory == kHostMemory) return Misuse("only a task with a stream has a fault record");
  TENON_TRY(FaultRecord* const faults, frame_.streams_.UseFaultRecord(step_->memory));
  record = faults->address();
  reporter = faults->Enrol(step_->listing.id, step_->label);
  return {};
}

// An input that lies in an arena is not among them: its memory will be reused.
void Frame::StepRun::IndexShareableInputs() {
  for (size_t i = 0; i < input_count; ++i) {
    const ValueId id = step_->inputs[i].value;
    if (id == kNoValue || frame_.program_.slots[id].memory != kHostMemory) continue;
    const Stage::Origin origin = stage_.values[operands_->inputs[i]].origin;
    if (origin == Stage::Origin::kEarlier || origin == Stage::Origin::kConstant) {
      shareable_[inputs[i]] = frame_.bound_[id];
    }
    for (const auto& container : frame_.containers_) {
      if (container->abi()->items == inputs[i]->items) IndexItems(*container);
    }
  }
}

void Frame::StepRun::IndexItems(const ValueView& view) {
  for (const auto& item : view.items()) {
    shareable_[item->abi()] = &item->value();
    IndexItems(*item);
  }
}

Result<Value> Frame::StepRun::Import(const TenonValue& value, int depth) {
  constexpr int kMaxNesting = 8;
  if (const auto found = shareable_.find(&value); found != shareable_.end()) return *found->second;
  if (value.kind == TENON_KIND_TENSOR) return CopyTensor(value);
  if (value.kind == TENON_KIND_OPTIONAL) return Value();

  const bool is_map = value.kind == TENON_KIND_MAP && value.item_count == 2;
  if ((!is_map && value.kind != TENON_KIND_SEQUENCE) || depth > kMaxNesting ||
      (value.items == nullptr && value.item_count > 0)) {
    return Misuse("an output is no well-formed tensor, sequence, map or optional");
  }
  std::vector<Value> items(value.item_count);
  for (size_t i = 0; i < items.size(); ++i) {
    TENON_CHECK(CheckStruct(value.items[i]));
    TENON_TRY(items[i], Import(*value.items[i], depth + 1));
  }
  return is_map ? Value::Map(items[0], items[1]) : Value::Sequence(std::move(items));
}

}  // namespace tenon::core
