#include "session/frame.h"

#include <algorithm>

#include "base/log.h"
#include "session/step_run.h"

namespace tenon::core {

using Origin = Stage::Origin;

namespace {

bool Fits(const Value& tensor, ElementType type, Dims shape) {
  return tensor.is_tensor() && tensor.type() == type && SameShape(tensor.shape(), shape);
}

}  // namespace

Frame::Frame(const Executable& executable, Streams* holders)
    : executable_(executable),
      program_(executable.program),
      own_streams_(holders ? nullptr : std::make_unique<Streams>(program_.memories)),
      streams_(holders ? *holders : *own_streams_),
      arena_starts_(program_.memories.size()),
      step_states_(program_.steps.size()),
      stages_(executable.stages.size()),
      bound_(program_.slots.size()),
      offered_(program_.slots.size()),
      owned_(program_.slots.size()) {
  for (MemoryId memory = 0; memory < program_.memories.size(); ++memory) {
    arenas_.emplace_back(program_.memories.allocator(memory),
                         memory != kHostMemory || executable.execution.keeps_host_arena);
  }
  std::vector<size_t> input_of(program_.slots.size());
  for (size_t i = 0; i < program_.inputs.size(); ++i) input_of[program_.inputs[i]] = i;
  for (const Port& port : program_.ports) input_ports_.push_back({input_of[port.source]});
  for (const ValueId output : program_.outputs) {
    if (program_.slots[output].memory != kHostMemory) spare_outputs_.try_emplace(output);
  }
  for (const Step& step : program_.steps) {
    if (step.kind != Step::Kind::kControl) continue;
    for (const ValueId output : step.outputs) spare_outputs_.erase(output);  // It makes its own.
  }
  for (ValueId id = 0; id < bound_.size(); ++id) Unbind(id);
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = executable.stages[i];
    StageState& state = stages_[i];
    state.values.resize(stage.values.size());
    const auto add = [&](int32_t value) {
      const bool shown = value != Stage::kLeftOut && stage.values[value].origin != Origin::kLate;
      state.operands.push_back(shown ? &state.values[value] : nullptr);
      state.is_on_device.push_back(shown &&
                                   program_.slots[stage.values[value].id].memory != kHostMemory);
    };
    for (const Stage::Operands& step : stage.steps) {
      state.first_operands.push_back(state.operands.size());
      std::ranges::for_each(step.inputs, add);
      std::ranges::for_each(step.outputs, add);
    }
    state.first_operands.push_back(state.operands.size());
    state.recordings.resize(stage.stretches.size());
  }
}

Frame::~Frame() {
  if (own_streams_) static_cast<void>(own_streams_->Drain());
  for (size_t i = 0; i < step_states_.size(); ++i) {
    const auto release = program_.steps[i].release_frame_state;
    if (step_states_[i] != nullptr && release != nullptr) release(step_states_[i]);
  }
}

template <class Work>
Status Frame::Observe(const Listing& listing, const RunOptions& options, Work work) {
  if (options.observer == nullptr) return work();
  const StepObserver::Time start = StepObserver::Time::clock::now();
  TENON_CHECK(work());
  TENON_CHECK(streams_.Drain());
  options.observer->OnStep(listing.id, start, StepObserver::Time::clock::now());
  return {};
}

Status Frame::Execute(const RunOptions& options, size_t first_unchanged) {
  Status status;
  try {
    status = RunStages(options, first_unchanged);
  } catch (...) {
    status = StatusFromException();
  }
  if (status.ok()) return status;
  // Queued work must not outlive the values that the failure is about to free. If that work found
  // bad input, it is the cause of what followed.
  Status drained = streams_.Drain();
  const bool found_bad_input = !drained.ok() && drained.code() == ErrorCode::kInvalidArgument;
  return found_bad_input ? std::move(drained) : std::move(status);
}

Status Frame::RunStages(const RunOptions& options, size_t first_unchanged) {
  for (size_t i = 0; i < input_ports_.size(); ++i) {
    TENON_CHECK(
        FillInputPort(i, options, first_unchanged).In("copying input {}", input_ports_[i].input));
  }
  TENON_CHECK(streams_.AwaitDownloads());  // A plan may depend on their content.
  for (size_t i = 0; i < stages_.size(); ++i) TENON_CHECK(RunStage(i, options));
  return {};
}

Status Frame::FillInputPort(size_t index, const RunOptions& options, size_t first_unchanged) {
  const Port& port = program_.ports[index];
  const Value& source = *bound_[port.source];
  const MemoryId memory = program_.slots[port.value].memory;
  if (source.location() == program_.memories.location(memory)) {
    bound_[port.value] = &source;
    return {};
  }
  Value& copy = input_ports_[index].copy;
  bound_[port.value] = &copy;
  if (input_ports_[index].input >= first_unchanged) return {};
  return Observe(port.listing, options, [&]() -> Status {
    // At the same address, it keeps recordings valid.
    if (source.holds_numbers() && copy.Recycle(source.type(), source.shape())) {
      return streams_.Copy(copy, source);
    }
    copy = {};
    TENON_TRY(copy, streams_.Bring(source, memory));
    return {};
  });
}

Status Frame::FillOutputPort(const Port& port, const RunOptions& options) {
  const Value& source = *bound_[port.source];
  const MemoryId memory = program_.slots[port.value].memory;
  const auto bring = [&]() -> Status {
    TENON_TRY(owned_[port.value], streams_.Bring(source, memory));
    bound_[port.value] = &owned_[port.value];
    return {};
  };
  const bool is_there = source.location() == program_.memories.location(memory);
  return is_there ? bring() : Observe(port.listing, options, bring);
}

Status Frame::RunStage(size_t index, const RunOptions& options) {
  const Stage& stage = executable_.stages[index];
  StageState& state = stages_[index];
  TENON_CHECK(ChoosePlan(index));
  TENON_CHECK(PlaceValues(stage, state));
  for (size_t i = 0; i < stage.stretches.size(); ++i) {
    TENON_CHECK(RunStretch(stage, state, i, options));
  }
  // The next stage has other uses for the host's arena, and its plan may read what was copied.
  TENON_CHECK(streams_.AwaitCopies());
  TENON_CHECK(CopyOutWhatIsNeededLater(stage, state));
  containers_.clear();
  for (const Stage::Use& use : stage.values) {
    // What the frame merely borrows stays, for the caller to look at.
    if (!use.needed_later && bound_[use.id] == &owned_[use.id]) Unbind(use.id);
  }
  return {};
}

Status Frame::ChoosePlan(size_t index) {
  const Stage& stage = executable_.stages[index];
  std::shared_ptr<const Plan>& plan = stages_[index].plan;
  FillPlanKey(stage, bound_, key_);
  if (plan != nullptr && plan->key == key_) return {};
  // Work from a body's last iteration may still be queued, and needs the plan's tasks.
  if (plan != nullptr && own_streams_ == nullptr) TENON_CHECK(streams_.Drain());
  plan = executable_.plans.Find(index, key_);
  if (plan != nullptr) return {};
  TENON_TRY(plan, MakePlan(program_, stage, bound_, executable_.execution.pool->thread_count()));
  if (executable_.execution.keeps_plans) executable_.plans.Add(index, plan);
  return {};
}

Status Frame::PlaceValues(const Stage& stage, StageState& state) {
  const Plan& plan = *state.plan;
  for (size_t memory = 0; memory < arenas_.size(); ++memory) {
    TENON_TRY(arena_starts_[memory], arenas_[memory].Reserve(plan.arena_sizes[memory]));
  }
  // First the values that hold memory, then those that lie within them.
  for (int32_t i = 0; i < std::ssize(stage.values); ++i) {
    const Stage::Use& use = stage.values[i];
    TenonValue& value = state.values[i] = plan.values[i].abi;
    if (use.origin == Origin::kPlanned && plan.values[i].place.holder == i) {
      TENON_CHECK(Materialize(use.id, plan.values[i].shape, plan.values[i].may_replace));
    } else if (use.origin != Origin::kEarlier) {
      continue;
    }
    const Value& source = *bound_[use.id];
    value.data = source.data();
    if (!source.items().empty()) {
      value = *containers_.emplace_back(std::make_unique<ValueView>(source))->abi();
    }
  }
  for (int32_t i = 0; i < std::ssize(stage.values); ++i) {
    if (stage.values[i].origin != Origin::kPlanned) continue;
    const auto [holder, offset] = plan.values[i].place;
    void* start = holder == BufferPlace::kArena
                      ? arena_starts_[program_.slots[stage.values[i].id].memory]
                      : state.values[holder].data;
    state.values[i].data = static_cast<std::byte*>(start) + offset;
  }
  return {};
}

Status Frame::RunStretch(const Stage& stage, StageState& state, size_t index,
                         const RunOptions& options) {
  const Stage::Stretch& stretch = stage.stretches[index];
  if (!stretch.wave.empty()) return RunWave(stage, state, stretch.wave, options);
  if (stretch.recorder == kHostMemory || options.observer != nullptr) {
    return RunSteps(stage, state, stretch, options);
  }
  addresses_.assign(1, arena_starts_[stretch.recorder]);
  for (size_t i = state.first_operands[stretch.begin]; i < state.first_operands[stretch.end]; ++i) {
    // Shapes and values that were read in prepare are part of the plan.
    if (state.is_on_device[i]) addresses_.push_back(state.operands[i]->data);
  }
  Recordings::Entry* const entry = state.recordings[index].Revisit(state.plan, addresses_);
  const Device& device = program_.memories.device(stretch.recorder);
  if (entry != nullptr && !std::exchange(entry->was_tried, true)) {
    Result<Device::Recording> made = device.Record(
        [&](void* stream) { return RunSteps(stage, state, stretch, options, stream); });
    if (made.ok()) {
      entry->recording = *std::move(made);
    } else {
      Log(TENON_LOG_INFO, "session", made.status().In("doing without a recording").message());
    }
  }
  if (entry == nullptr || !entry->recording) return RunSteps(stage, state, stretch, options);
  TENON_CHECK(options.CheckNotTerminated());
  TENON_TRY(void* const stream, streams_.Use(stretch.recorder));
  return device.Replay(stream, entry->recording.get());
}

// Strands fill different slots and steps' states. They share nothing else that changes, since a
// program with waves has no device.
Status Frame::RunWave(const Stage& stage, const StageState& state, const Wave& wave,
                      const RunOptions& options) {
  const LogScope* const callers_log = LogScope::Current();
  const std::shared_ptr<Budget>& callers_budget = Budget::Current();
  const auto run = [&](size_t strand) {
    const BudgetScope budget(callers_budget);
    std::optional<LogScope> log;
    if (callers_log != nullptr) log.emplace(callers_log->settings(), callers_log->threshold());
    return RunSteps(stage, state, {wave[strand], wave[strand + 1], kHostMemory}, options);
  };
  return executable_.execution.branch_pool->ForEach(wave.size() - 1, run);
}

Status Frame::RunSteps(const Stage& stage, const StageState& state, const Stage::Stretch& stretch,
                       const RunOptions& options, void* recording_stream) {
  StepRun run(*this, stage, *state.plan, options, recording_stream);
  for (size_t i = stretch.begin; i < stretch.end; ++i) {
    const TenonValue* const* operands = state.operands.data() + state.first_operands[i];
    TENON_CHECK(options.CheckNotTerminated());
    const Step& step = program_.steps[stage.first_step + i];
    Status status = Observe(step.listing, options, [&] { return run.Run(i, operands); });
    for (const Port& port : step.ports) {
      if (status.ok()) status = FillOutputPort(port, options);
    }
    if (!status.ok()) return status.In("{}", step.label);
  }
  return {};
}

// For values that lie in memory which is not theirs: an arena, an input, a weight or the plan.
Status Frame::CopyOutWhatIsNeededLater(const Stage& stage, const StageState& state) {
  for (size_t i = 0; i < stage.values.size(); ++i) {
    const ValueId id = stage.values[i].id;
    if (!stage.values[i].needed_later || bound_[id] != nullptr) continue;
    TENON_CHECK(Materialize(id, state.plan->values[i].shape));
    const Value& copy = *bound_[id];
    if (const MemoryId memory = program_.slots[id].memory; memory != kHostMemory) {
      TENON_CHECK(
          streams_.Copy(memory, copy.data(), memory, state.values[i].data, copy.byte_size()));
    } else {
      copy.CopyElementsFrom(state.values[i].data);
    }
  }
  return {};
}

Status Frame::Materialize(ValueId id, Dims shape, ValueId may_replace) {
  const Slot& slot = program_.slots[id];
  const auto [buffer, input] = offered_[id];
  if (buffer != nullptr && (input == kNoValue || input == may_replace) &&
      Fits(*buffer, slot.type, shape) &&
      buffer->location() == program_.memories.location(slot.memory)) {
    bound_[id] = buffer;
    return {};
  }
  if (const auto spare = spare_outputs_.find(id); spare != spare_outputs_.end()) {
    owned_[id] = std::exchange(spare->second, {});
  }
  if (!owned_[id].Recycle(slot.type, shape)) {
    owned_[id] = {};
    TENON_TRY(owned_[id],
              Value::Allocate(slot.type, shape, program_.memories.allocator(slot.memory)));
  }
  bound_[id] = &owned_[id];
  return {};
}

bool Frame::OwnsOutput(size_t index) const {
  const ValueId id = program_.outputs[index];
  return bound_[id] == &owned_[id] && owned_[id].IsSoleOwner();
}

Status Frame::TakeOutput(size_t index, Value& destination) {
  const ValueId id = program_.outputs[index];
  if (OwnsOutput(index)) {
    destination = std::exchange(owned_[id], {});
    bound_[id] = &destination;
    return {};
  }
  TENON_TRY(const MemoryId memory, program_.memories.Find(bound_[id]->location()));
  TENON_TRY(destination, streams_.Clone(*bound_[id], memory));
  return {};
}

Status Frame::DeliverOutput(size_t index, const Value& source, const Value& destination,
                            const RunOptions& options) {
  return Observe(program_.deliveries[index], options,
                 [&] { return streams_.Copy(destination, source); });
}

void Frame::Unbind(ValueId id) noexcept {
  const Value& constant = program_.slots[id].constant;
  if (!owned_[id].is_none()) owned_[id] = {};
  bound_[id] = constant.is_tensor() ? &constant : nullptr;
  offered_[id] = {};
}

void Frame::Clear() noexcept {
  containers_.clear();
  results_.clear();
  for (auto& [id, spare] : spare_outputs_) {
    if (owned_[id].is_tensor() && owned_[id].IsSoleOwner()) spare = std::exchange(owned_[id], {});
  }
  for (const ValueId id : program_.inputs) Unbind(id);
  for (const ValueId id : program_.outputs) Unbind(id);
  for (const Stage& stage : executable_.stages) {
    for (const Stage::Use& use : stage.values) {
      if (use.origin != Origin::kConstant && bound_[use.id] != nullptr) Unbind(use.id);
    }
  }
  for (Arena& arena : arenas_) arena.EndRun();
}

}  // namespace tenon::core
