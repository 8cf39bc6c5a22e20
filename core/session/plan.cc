#include "session/plan.h"

#include <tenon/plugin/tensor.h>

#include <algorithm>
#include <cstring>

#include "host/value_view.h"

namespace tenon::core {
namespace {

using Origin = Stage::Origin;

// Prepares a stage's steps one by one, as the host's side of each call, then lays out memory.
class Planner final : public PrepareCall {
 public:
  Planner(const Program& program, const Stage& stage, Bindings bindings, Plan& plan)
      : program_(program), stage_(stage), bindings_(bindings), plan_(plan) {
    plan.values.resize(stage.values.size());
    plan.steps.resize(stage.steps.size());
    buffers_.resize(stage.values.size());
    described_.resize(stage.values.size());
    is_view_.resize(stage.values.size());
  }

  Status Run(size_t threads) {
    static_cast<TenonPrepareContext&>(*this) = {.struct_size = sizeof(TenonPrepareContext),
                                                .thread_count = threads};
    for (int32_t i = 0; i < std::ssize(stage_.values); ++i) {
      const Stage::Use& use = stage_.values[i];
      buffers_[i] = {BufferUse::kForeign, SlotOf(i).memory, 0, use.first_step, use.last_step};
      if (use.origin == Origin::kEarlier) Describe(i, *bindings_[use.id], /*is_fixed=*/false);
      if (use.origin == Origin::kConstant) Describe(i, SlotOf(i).constant, /*is_fixed=*/true);
    }
    for (now_ = 0; now_ < stage_.steps.size(); ++now_) {
      if (const Status status = PlanStep(); !status.ok()) return status.In("{}", step().label);
    }
    LayOut();
    return {};
  }

  Status SetOutputShape(size_t output, Dims shape) override {
    TENON_TRY(const int32_t value, PlannedOutput(output));
    if (value == Stage::kLeftOut) return {};
    const Slot& slot = SlotOf(value);
    TENON_TRY(buffers_[value].size, CheckedByteSize(slot.type, shape).In("output {}", output));
    if (slot.memory == kHostMemory) {
      TENON_CHECK(Budget::CheckCouldFit(buffers_[value].size).In("output {}", output));
    }
    Plan::Tensor& tensor = plan_.values[value];
    tensor.shape = ToShape(shape);
    tensor.abi = plugin::DescribeTensor(slot.type, tensor.shape, nullptr);
    described_[value] = true;
    buffers_[value].kind = !slot.holds_numbers()               ? BufferUse::kSeparate
                           : stage_.values[value].needed_later ? BufferUse::kKept
                                                               : BufferUse::kTemporary;
    return {};
  }

  Status PlaceOutput(size_t output, TenonPlacement placement, size_t input,
                     size_t offset) override {
    TENON_TRY(const int32_t value, PlannedOutput(output));
    if (value == Stage::kLeftOut) return {};
    const std::vector<int32_t>& sources = operands().inputs;
    if (input >= sources.size() || sources[input] == Stage::kLeftOut) {
      return Misuse("output {} is placed on input {}, which the step lacks", output, input);
    }
    if (placement == TENON_PLACE_OVERWRITE) {
      // Another strand of its wave may be reading the input.
      if (operands().first_beside != operands().last_beside) return {};
      offset = 0;
    }
    if (placement == TENON_PLACE_VIEW) {
      if (is_view_[value]) return Misuse("output {} is made a view twice", output);
      is_view_[value] = true;
    }
    requests_.push_back({placement, now_, static_cast<uint32_t>(value),
                         static_cast<uint32_t>(sources[input]), offset, sources});
    return {};
  }

  void SetTask(OwnedTask task) noexcept override { plan_.steps[now_].task = std::move(task); }

 private:
  const Step& step() const { return program_.steps[stage_.first_step + now_]; }
  const Stage::Operands& operands() const { return stage_.steps[now_]; }
  const Slot& SlotOf(size_t value) const { return program_.slots[stage_.values[value].id]; }

  Result<int32_t> PlannedOutput(size_t output) const {
    if (output >= operands().outputs.size()) return Stage::kLeftOut;
    if (step().shapes_from_run) return Misuse("a step with shapes from run planned an output");
    return operands().outputs[output];
  }

  void Describe(int32_t index, const Value& value, bool is_fixed) {
    Plan::Tensor& tensor = plan_.values[index];
    tensor.shape = ToShape(value.shape());
    tensor.abi = AbiTensor(value);
    tensor.abi.dims = tensor.shape.data();
    if (!is_fixed) tensor.abi.data = nullptr;
    buffers_[index].size = value.byte_size();
  }

  Status PlanStep() {
    switch (step().kind) {
      case Step::Kind::kProvider:
        return Prepare();
      case Step::Kind::kShape:
        return EvaluateFormula();
      case Step::Kind::kCopy:
        return SetOutputShape(0, plan_.values[operands().inputs[0]].shape);
      case Step::Kind::kControl:
        break;
    }
    return {};
  }

  Status EvaluateFormula() {
    std::vector<Dims> shapes;
    for (const int32_t input : operands().inputs) shapes.emplace_back(plan_.values[input].shape);
    const int32_t output = operands().outputs[0];
    TENON_TRY(plan_.values[output].from_formula, step().formula->Evaluate(shapes));
    Describe(output, plan_.values[output].from_formula, /*is_fixed=*/true);
    return {};
  }

  void ShowInputs() {
    const std::vector<int32_t>& sources = operands().inputs;
    shown_.resize(sources.size());
    shown_pointers_.assign(sources.size(), nullptr);
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] == Stage::kLeftOut) continue;
      shown_pointers_[i] = &(shown_[i] = plan_.values[sources[i]].abi);
      const Stage::Use& use = stage_.values[sources[i]];
      if (!step().inputs[i].read_in_prepare) {
        shown_[i].data = nullptr;
      } else if (use.origin == Origin::kEarlier) {
        shown_[i].data = bindings_[use.id]->data();
      }
    }
    input_count = sources.size();
    inputs = shown_pointers_.data();
    output_count = operands().outputs.size();
  }

  Status Prepare() {
    ShowInputs();
    const size_t earlier_requests = requests_.size();
    TENON_CHECK(Finish(step().prepare(step().state.get(), this)));
    TENON_CHECK(CheckOutputs());
    for (size_t i = earlier_requests; i < requests_.size(); ++i) {
      TENON_CHECK(CheckRange(requests_[i]));
    }

    if (const size_t size = plan_.steps[now_].task.scratch_size; size > 0) {
      if (size > size_t{kMaxElements}) {
        return Fail(ErrorCode::kOutOfMemory, "it needs {} bytes of scratch memory", size);
      }
      buffers_.push_back({BufferUse::kTemporary, step().memory, size, operands().first_beside,
                          operands().last_beside});
    }
    return {};
  }

  Status CheckOutputs() const {
    const bool has_task = plan_.steps[now_].task.run != nullptr;
    if (step().shapes_from_run) return has_task ? Status() : Misuse("prepare set no task");
    for (size_t i = 0; i < operands().outputs.size(); ++i) {
      const int32_t value = operands().outputs[i];
      if (value == Stage::kLeftOut) continue;
      if (!described_[value]) return Misuse("prepare gave output {} no shape", i);
      TENON_CHECK(CheckPromise(SlotOf(value), plan_.values[value].shape));
      if (!has_task && buffers_[value].size > 0 && !is_view_[value]) {
        return Misuse("prepare set no task to fill output {}", i);
      }
    }
    return {};
  }

  Status CheckRange(const SharingRequest& request) const {
    const bool is_view = request.placement == TENON_PLACE_VIEW;
    if (!is_view && request.placement != TENON_PLACE_INPUT_INSIDE) return {};
    const uint32_t part = is_view ? request.output : request.input;
    const uint32_t whole = is_view ? request.input : request.output;
    const size_t element = ByteSize(SlotOf(part).type, 1);
    if (buffers_[part].size > buffers_[whole].size ||
        request.offset > buffers_[whole].size - buffers_[part].size || element == 0 ||
        request.offset % element != 0) {
      return Misuse("{} bytes at offset {} are no aligned part of a tensor of {} bytes",
                    buffers_[part].size, request.offset, buffers_[whole].size);
    }
    if (is_view && (SlotOf(part).memory != SlotOf(whole).memory ||
                    SlotOf(part).holds_numbers() != SlotOf(whole).holds_numbers())) {
      return Misuse("a view differs from its input in memory or in kind of element");
    }
    return {};
  }

  void LayOut() {
    BufferPlan layout = PlanBuffers(buffers_, requests_, program_.memories.size());
    auto place = layout.places.begin();
    for (Plan::Tensor& tensor : plan_.values) tensor.place = *place++;
    for (Plan::Work& work : plan_.steps) {
      if (work.task.scratch_size > 0) work.scratch_offset = place++->offset;
    }
    plan_.arena_sizes = std::move(layout.arena_sizes);
    // With a device, a copy that is still queued may be a reader too.
    if (!program_.memories.has_devices()) FindReplacements();
  }

  void FindReplacements() {
    for (const SharingRequest& request : requests_) {
      const Stage::Use& input = stage_.values[request.input];
      if (request.placement == TENON_PLACE_OVERWRITE && input.origin == Origin::kEarlier &&
          input.has_one_reader && buffers_[request.input].size == buffers_[request.output].size) {
        plan_.values[request.output].may_replace = input.id;
      }
    }
    // Not if the memory is first lent to an earlier result, or the step also makes a view of it.
    for (size_t i = 0; i < plan_.values.size(); ++i) {
      const int32_t holder = plan_.values[i].place.holder;
      if (stage_.values[i].origin != Origin::kPlanned || holder == BufferPlace::kArena) continue;
      if (stage_.values[i].first_step < stage_.values[holder].first_step) {
        plan_.values[holder].may_replace = kNoValue;
      }
      if (stage_.values[holder].origin != Origin::kEarlier) continue;
      for (const int32_t output : stage_.steps[stage_.values[i].first_step].outputs) {
        if (output != Stage::kLeftOut) plan_.values[output].may_replace = kNoValue;
      }
    }
  }

  const Program& program_;
  const Stage& stage_;
  const Bindings bindings_;
  Plan& plan_;
  uint32_t now_ = 0;

  std::vector<BufferUse> buffers_;  // The stage's values, then the scratch of each step with any.
  std::vector<SharingRequest> requests_;
  std::vector<bool> described_;
  std::vector<bool> is_view_;
  std::vector<TenonValue> shown_;
  std::vector<const TenonValue*> shown_pointers_;
};

}  // namespace

void FillPlanKey(const Stage& stage, Bindings bindings, PlanKey& key) {
  key.clear();
  for (const uint32_t index : stage.from_earlier) {
    const Stage::Use& use = stage.values[index];
    const Value& value = *bindings[use.id];
    key.push_back(value.is_tensor() ? std::ssize(value.shape())
                                    : -static_cast<int64_t>(value.kind()));
    key.insert(key.end(), value.shape().begin(), value.shape().end());
    if (!use.read_in_prepare || value.byte_size() == 0) continue;
    const size_t start = key.size();
    key.resize(start + (value.byte_size() + sizeof(int64_t) - 1) / sizeof(int64_t));
    std::memcpy(&key[start], value.data(), value.byte_size());
  }
}

Result<std::shared_ptr<const Plan>> MakePlan(const Program& program, const Stage& stage,
                                             Bindings bindings, size_t thread_count) {
  auto plan = std::make_shared<Plan>();
  FillPlanKey(stage, bindings, plan->key);
  TENON_CHECK(Planner(program, stage, bindings, *plan).Run(thread_count));
  return plan;
}

Status CheckPromise(const Slot& slot, Dims shape) {
  const auto fits = [](int64_t promised, int64_t size) { return promised < 0 || promised == size; };
  if (!slot.promised_dims || std::ranges::equal(*slot.promised_dims, shape, fits)) return {};
  Shape expected = *slot.promised_dims;
  for (int64_t& dim : expected) dim = std::max<int64_t>(dim, -1);
  return Fail(ErrorCode::kFailed, "an output's shape: its operator promises {}, found {}", expected,
              shape);
}

std::shared_ptr<const Plan> PlanCache::Find(size_t stage, const PlanKey& key) {
  const std::lock_guard lock(mutex_);
  auto& plans = newest_first_[stage];
  const auto found =
      std::ranges::find_if(plans, [&](const auto& plan) { return plan->key == key; });
  if (found == plans.end()) return nullptr;
  std::rotate(plans.begin(), found, found + 1);
  return plans.front();
}

void PlanCache::Add(size_t stage, std::shared_ptr<const Plan> plan) {
  std::shared_ptr<const Plan> evicted;  // Released after the lock, since that calls into plugins.
  const std::lock_guard lock(mutex_);
  auto& plans = newest_first_[stage];
  if (plans.size() == kCapacity) {
    evicted = std::move(plans.back());
    plans.pop_back();
  }
  plans.insert(plans.begin(), std::move(plan));
}

}  // namespace tenon::core
