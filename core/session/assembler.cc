#include "session/assembler.h"

#include <algorithm>

#include "base/abi_error.h"
#include "cache/cache.h"
#include "cache/code_identity.h"
#include "host/calls.h"
#include "host/value_view.h"
#include "session/streams.h"
#include "session/waves.h"

namespace tenon::core {
namespace {

// The sources are in memory only while they are packed.
Result<Value> Fill(const TenonPacking& packing, std::span<const Value> sources) {
  std::vector<std::unique_ptr<ValueView>> views;
  std::vector<const TenonValue*> pointers(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].is_none()) continue;
    pointers[i] = views.emplace_back(std::make_unique<ValueView>(sources[i]))->abi();
  }
  const int64_t size[] = {static_cast<int64_t>(packing.size)};
  TENON_TRY(Value bytes, Value::Allocate(ElementType::kUint8, size));
  TENON_CHECK(FromError(packing.fill(packing.state, pointers.data(), bytes.data())));
  return bytes;
}

Result<Value> Packed(const TenonPacking& packing, std::span<const SharedParts::Source> sources,
                     const SharedParts& shared) {
  const auto fill = [&](std::span<const Value> loaded) { return Fill(packing, loaded); };
  if (shared.cache == nullptr) {
    TENON_TRY(const std::vector<Value> loaded, LoadAll(sources, *shared.execution.pool));
    return fill(loaded);
  }
  std::string recipe = IdentityOfCode(reinterpret_cast<const void*>(packing.fill));
  if (!recipe.empty()) {
    recipe += Format(" {} {}", shared.execution.denormals_as_zero ? 1 : 0, packing.layout_key);
  }
  const int64_t size[] = {static_cast<int64_t>(packing.size)};
  return shared.cache->Get({std::move(recipe), sources, ElementType::kUint8, size}, fill);
}

// The cache saves it no work, but lets processes share it.
Result<Value> Unpacked(const SharedParts::Source& constant, const SharedParts& shared,
                       MemoryId memory) {
  if (shared.cache == nullptr || memory != kHostMemory) {
    return constant->Load(shared.execution.pool.get());
  }
  return shared.cache->Get(
      {"as it is", {&constant, 1}, constant->type(), constant->shape()},
      [](std::span<const Value> loaded) -> Result<Value> { return loaded[0]; });
}

// Puts a weight where it will stay.
Result<Value> Settle(Value weight, const SharedParts& shared, MemoryId memory) {
  if (memory == kHostMemory) {
    return shared.execution.weights ? shared.execution.weights->Share(std::move(weight)) : weight;
  }
  Streams streams(shared.memories);
  TENON_TRY(Value placed, streams.Bring(weight, memory));
  TENON_CHECK(streams.Drain());
  return placed;
}

}  // namespace

SharedParts::SharedParts(Providers all, const Execution& settings, Cache* folder)
    : providers(std::move(all)), execution(settings), cache(folder) {
  for (const auto& provider : providers) {
    const bool has_device = provider->table().device != nullptr;
    memory_of_provider.push_back(has_device ? memories.Add(Device::Open(provider)) : kHostMemory);
  }
  for (const auto& allocator : execution.allocators) memories.Use(allocator);
}

Assembler::Assembler(const Graph& graph, SharedParts& shared) : graph_(graph), shared_(shared) {
  program_.providers = shared.providers;
  program_.memories = shared.memories;
  for (const ValueInfo& value : graph.values) {
    program_.slots.push_back({value.type.kind, value.type.element_type});
    constants_.push_back(value.constant);
  }
  for (const GraphInput& input : graph.inputs) program_.inputs.push_back(input.value);
  for (const ValueId capture : graph.captures) {
    if (capture != kNoValue) program_.inputs.push_back(capture);
  }
  for (const ValueId input : program_.inputs) LetFloat(input, std::nullopt);
}

const Constant* Assembler::ConstantOf(ValueId value) const {
  return value < constants_.size() ? constants_[value].get() : nullptr;
}

Result<Value> Assembler::LoadConstant(ValueId value, MemoryId memory) {
  Value& loaded = shared_.loaded[{constants_[value], memory}];
  if (loaded.is_none()) {
    TENON_TRY(Value tensor, Unpacked(constants_[value], shared_, memory));
    TENON_TRY(loaded, Settle(std::move(tensor), shared_, memory));
  }
  return loaded;
}

ValueId Assembler::AddValue(ElementType type) {
  constants_.emplace_back();
  program_.slots.push_back({ValueKind::kTensor, type});
  return program_.slots.size() - 1;
}

ValueId Assembler::AddConstant(Value tensor) {
  const ValueId value = AddValue(tensor.type());
  constants_[value] = std::make_shared<Constant>(std::move(tensor));
  return value;
}

void Assembler::AddStep(Step step) {
  step.listing.id = shared_.listing_count++;
  if (step.kind == Step::Kind::kControl) {
    for (const ValueId output : step.outputs) LetFloat(output, program_.steps.size());
  }
  program_.steps.push_back(std::move(step));
}

// An optional may hold a tensor on a device too. Everything else is always on the host.
void Assembler::LetFloat(ValueId value, std::optional<size_t> step) {
  if (value == kNoValue || !shared_.memories.has_devices()) return;
  if (slot(value).holds_numbers() || slot(value).kind == ValueKind::kOptional) {
    floating_[value].step = step;
  }
}

std::set<MemoryId> Assembler::CopiesOf(ValueId value) const {
  std::set<MemoryId> memories;
  for (MemoryId memory = 0; memory < shared_.memories.size(); ++memory) {
    if (copies_.contains({value, memory})) memories.insert(memory);
  }
  return memories;
}

Whereabouts Assembler::WhereaboutsOf(ValueId value) const {
  const auto floating = floating_.find(value);
  if (floating != floating_.end()) return floating->second.whereabouts;
  return {value == kNoValue ? kHostMemory : program_.slots[value].memory};
}

void Assembler::Expect(ValueId value, const Whereabouts& memories) {
  const auto floating = floating_.find(value);
  if (floating != floating_.end()) floating->second.whereabouts = memories;
}

ValueId Assembler::InMemory(ValueId value, MemoryId memory) {
  if (!slot(value).holds_numbers()) memory = kHostMemory;
  const bool floats = floating_.contains(value);
  if (!floats && slot(value).memory == memory) return value;
  if (const auto found = copies_.find({value, memory}); found != copies_.end()) {
    return found->second;
  }

  const ValueId copy = copies_[{value, memory}] = AddValue(slot(value).type);
  originals_[copy] = value;
  slot(copy).kind = slot(value).kind;
  slot(copy).memory = memory;
  constants_[copy] = constants_[value];
  if (floats) {
    AddPort(value, copy);
  } else if (!constants_[copy]) {
    // From one device to another, a value goes through the host.
    AddCopyStep(memory == kHostMemory ? value : InMemory(value, kHostMemory), copy);
  }
  return copy;
}

void Assembler::AddPort(ValueId source, ValueId value) {
  const std::optional<size_t> step = floating_.at(source).step;
  (step ? program_.steps[*step].ports : program_.ports)
      .push_back({source, value, {.id = shared_.listing_count++}});
  if (step) program_.steps[*step].outputs.push_back(value);
}

void Assembler::AddCopyStep(ValueId source, ValueId copy) {
  StepInfo info = DescribeCopy(copy, {slot(source).memory}, slot(copy).memory);
  const std::string name = NameOf(copy);
  std::string label = name.empty() ? info.name : Format("{} of {}", info.name, Quoted(name));
  AddStep({.kind = Step::Kind::kCopy,
           .listing = Listing{.info = std::move(info)},
           .label = std::move(label),
           .inputs = {{source}},
           .outputs = {copy}});
}

Result<const void*> Assembler::Pack(const TenonPacking& packing, const void* author,
                                    MemoryId memory) {
  std::vector<SharedParts::Source> sources;
  for (const ValueId id : std::span(packing.sources, packing.source_count)) {
    if (id != kNoValue && !ConstantOf(id)) {
      return Misuse("value {} cannot be packed: it is no constant", id);
    }
    sources.push_back(id != kNoValue ? constants_[id] : nullptr);
  }
  auto& packed = shared_.packed[{author, memory, packing.size, packing.layout_key, sources}];
  if (packed.is_none()) {
    TENON_TRY(Value bytes, Packed(packing, sources, shared_));
    TENON_TRY(packed, Settle(std::move(bytes), shared_, memory));
  }
  return program_.packed_weights.emplace_back(packed).data();
}

// Returns which values the outputs and the remaining steps need.
std::vector<bool> Assembler::DropUnneededSteps() {
  std::vector<bool> needed(program_.slots.size());
  for (const ValueId output : program_.outputs) needed[output] = true;
  const auto is_needed = [&](ValueId value) { return value != kNoValue && needed[value]; };
  const auto is_unneeded = [&](const Step& step) {
    return std::ranges::none_of(step.outputs, is_needed);
  };
  const auto is_unused = [&](const Port& port) { return !needed[port.value]; };
  for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
    if (is_unneeded(*step)) continue;
    for (const Step::Input& input : step->inputs) {
      if (input.value != kNoValue) needed[input.value] = true;
    }
    step->outputs.resize(step->outputs.size() - step->ports.size());
    std::erase_if(step->ports, is_unused);
    for (const Port& port : step->ports) step->outputs.push_back(port.value);
  }
  std::erase_if(program_.steps, is_unneeded);
  std::erase_if(program_.ports, is_unused);
  return needed;
}

// Empty for a constant, and for a provider's private value.
std::string Assembler::NameOf(ValueId value) const {
  if (const auto original = originals_.find(value); original != originals_.end()) {
    value = original->second;
  }
  return value < graph_.values.size() && !constants_[value] ? graph_.values[value].name : "";
}

// It has no name if the value is expected to be there already.
StepInfo Assembler::DescribeCopy(ValueId value, const Whereabouts& sources, MemoryId target) const {
  const auto source = std::ranges::find_if(sources, [&](MemoryId from) { return from != target; });
  if (source == sources.end()) return {};
  StepInfo info{.name = target == kHostMemory ? "CopyToHost" : "CopyToDevice",
                .kind = "copy",
                .from_memory = shared_.memories.location(*source).Describe(),
                .to_memory = shared_.memories.location(target).Describe()};
  if (const std::string name = NameOf(value); !name.empty()) info.inputs = info.outputs = {name};
  return info;
}

void Assembler::Describe(std::vector<Port>& ports) const {
  for (Port& port : ports) {
    port.listing.info =
        DescribeCopy(port.value, WhereaboutsOf(port.source), program_.slots[port.value].memory);
  }
}

void Assembler::Describe(Step& step) const {
  if (step.kind == Step::Kind::kCopy) return;
  StepInfo& info = step.listing.info;
  const auto add = [&](ValueId value, std::vector<std::string>& names) {
    if (std::string name = NameOf(value); !name.empty()) names.push_back(std::move(name));
  };
  for (const Step::Input& input : step.inputs) add(input.value, info.inputs);
  for (size_t i = 0; i < step.outputs.size() - step.ports.size(); ++i) {
    add(step.outputs[i], info.outputs);
  }
  info.from_memory = info.to_memory = shared_.memories.location(step.memory).Describe();
  Describe(step.ports);
}

Result<Program> Assembler::Finish(std::vector<ValueId> outputs) && {
  program_.outputs = std::move(outputs);
  const std::vector<bool> needed = DropUnneededSteps();
  for (ValueId value = 0; value < needed.size(); ++value) {
    if (!needed[value] || !constants_[value]) continue;
    TENON_TRY(slot(value).constant, LoadConstant(value, slot(value).memory));
  }
  for (const auto& [value, floating] : floating_) {
    if (!floating.whereabouts.empty()) slot(value).memory = *floating.whereabouts.rbegin();
  }
  Describe(program_.ports);
  for (Step& step : program_.steps) Describe(step);
  for (const ValueId output : program_.outputs) {
    program_.deliveries.push_back(
        {shared_.listing_count++, DescribeCopy(output, WhereaboutsOf(output), kHostMemory)});
  }
  if (shared_.execution.branch_pool && !shared_.memories.has_devices()) ArrangeInWaves(program_);
  return std::move(program_);
}

}  // namespace tenon::core
