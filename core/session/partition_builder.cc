#include "session/partition_builder.h"

#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "host/calls.h"
#include "host/value_view.h"

namespace tenon::core {
namespace {

// The host's side of one call to compile.
class PartitionBuilder final : public CompileCall {
 public:
  PartitionBuilder(Compilation& compilation, const Partition& partition)
      : compilation_(compilation),
        view_(compilation.view),
        assembler_(compilation.assembler),
        partition_(partition),
        provider_(*assembler_.shared().providers[partition.owner.provider]),
        memory_(assembler_.MemoryOf(partition.owner.provider)) {
    filled_.reserve(partition.subgraph.inputs.size() + partition.subgraph.nodes.size());
    filled_.insert(partition.subgraph.inputs.begin(), partition.subgraph.inputs.end());
    fillable_.reserve(partition.subgraph.nodes.size());
    for (const Node* node : partition.subgraph.nodes) {
      fillable_.insert(node->outputs.begin(), node->outputs.end());
    }
  }

  Status Build() {
    const Execution& execution = assembler_.shared().execution;
    static_cast<TenonBuilder&>(*this) = {sizeof(TenonBuilder), execution.pool.get(),
                                         execution.optimize ? 1 : 0,
                                         execution.deterministic ? 1 : 0};
    const Subgraph& subgraph = partition_.subgraph;
    const TenonKernel* kernel = partition_.owner.kernel;
    const TenonProvider& table = provider_.table();
    TENON_CHECK(Finish(kernel != nullptr
                           ? kernel->compile(kernel->state, view_.View(*subgraph.nodes[0]), this)
                           : table.compile(table.state, view_.View(subgraph), this)));
    for (const ValueId output : subgraph.outputs) {
      const ValueInfo& value = compilation_.graph.values[output];
      if (!filled_.contains(output)) return Misuse("no step fills \"{}\"", value.name);
      assembler_.slot(output).promised_dims = value.type.dims;
    }
    return {};
  }

  Result<const TenonValue*> ReadConstant(ValueId id) override {
    const Constant* constant = assembler_.ConstantOf(id);
    if (constant == nullptr) return Misuse("value {} cannot be read: it is no constant", id);
    if (const auto found = read_.find(id); found != read_.end()) return found->second.abi();
    TENON_TRY(Value tensor, constant->Load());
    return read_.try_emplace(id, std::move(tensor)).first->second.abi();
  }

  Result<ValueId> AddConstant(const TenonValue& tensor) override {
    TENON_TRY(Value copy, CopyTensor(tensor));
    return assembler_.AddConstant(std::move(copy));
  }

  Result<ValueId> AddValue(ElementType type) override {
    if (BitsOf(type) == 0) return Misuse("a new value has no element type");
    return *fillable_.insert(assembler_.AddValue(type)).first;
  }

  Result<const void*> Pack(const TenonPacking& packing) override {
    if (!packing.layout_key || !packing.fill || (!packing.sources && packing.source_count > 0)) {
      return Misuse("a packing lacks its sources, its key or its function");
    }
    const void* author = partition_.owner.kernel;
    if (author == nullptr) author = &provider_;
    return assembler_.Pack(packing, author, memory_);
  }

  Status AddStep(const TenonStep& abi, std::shared_ptr<void> state) override {
    if (!abi.name || !abi.prepare || (!abi.nodes && abi.node_count > 0) ||
        (!abi.inputs && abi.input_count > 0) || (!abi.outputs && abi.output_count > 0)) {
      return Misuse("a step lacks its name, its prepare function or one of its lists");
    }
    Step step{.listing = Listing{.info = StepInfo{abi.name, provider_.name()}},
              .label = abi.name,
              .memory = memory_,
              .shapes_from_run = (abi.flags & TENON_STEP_SHAPES_FROM_RUN) != 0,
              .state = std::move(state),
              .prepare = abi.prepare,
              .release_frame_state = abi.release_frame_state};
    step.is_recordable = (abi.flags & TENON_STEP_RECORDABLE) != 0 && !step.shapes_from_run;
    TENON_CHECK(NameNodes(abi, step));
    TENON_CHECK(WireInputs(abi, step).In("{}", step.label));
    TENON_CHECK(WireOutputs(abi, step).In("{}", step.label));
    assembler_.AddStep(std::move(step));
    return {};
  }

  Result<Value> ShareConstant(ValueId id, bool on_host) override {
    if (!assembler_.ConstantOf(id)) return Misuse("value {} cannot be read: it is no constant", id);
    return assembler_.LoadConstant(
        id, on_host || !assembler_.slot(id).holds_numbers() ? kHostMemory : memory_);
  }

  Site site() const override {
    const SharedParts& shared = assembler_.shared();
    return {{shared.providers.begin() + partition_.owner.provider, shared.providers.end()},
            shared.memories,
            memory_,
            shared.execution};
  }

 private:
  Status NameNodes(const TenonStep& abi, Step& step) const {
    for (const TenonNode* view : std::span(abi.nodes, abi.node_count)) {
      const Node* node = view_.NodeOf(view);
      if (node == nullptr) return Misuse("step {} names a node that is not the graph's", abi.name);
      if (step.listing.nodes.empty()) step.label = Label(*node);
      step.listing.nodes.push_back(compilation_.NumberOf(*node));
      step.listing.info.nodes.push_back(node->name);
    }
    if (abi.node_count > 1) step.label += Format(" (fused as {})", abi.name);
    return {};
  }

  Status WireInputs(const TenonStep& abi, Step& step) {
    for (size_t i = 0; i < abi.input_count; ++i) {
      const ValueId value = abi.inputs[i];
      Step::Input& input = step.inputs.emplace_back(Step::Input{kNoValue});
      if (value == kNoValue) continue;
      if (!filled_.contains(value) && assembler_.ConstantOf(value) == nullptr) {
        return Misuse("input {} is no constant, input of the partition or earlier output", i);
      }
      const uint32_t flags = abi.input_flags != nullptr ? abi.input_flags[i] : 0;
      input.read_in_prepare = (flags & TENON_INPUT_READ_IN_PREPARE) != 0;
      if (input.read_in_prepare && !assembler_.slot(value).holds_numbers()) {
        return Misuse("input {} cannot be read in prepare: it is no tensor of numbers", i);
      }
      const bool on_host = input.read_in_prepare || (flags & TENON_INPUT_ON_HOST) != 0;
      input.value = assembler_.InMemory(value, on_host ? kHostMemory : memory_);
    }
    return {};
  }

  Status WireOutputs(const TenonStep& abi, Step& step) {
    step.outputs.assign(abi.outputs, abi.outputs + abi.output_count);
    for (const ValueId value : step.outputs) {
      if (value == kNoValue) continue;
      if (!fillable_.contains(value) || !filled_.insert(value).second) {
        return Misuse("value {} is filled twice, or is not the partition's to fill", value);
      }
      Slot& slot = assembler_.slot(value);
      if (slot.kind != ValueKind::kTensor && !step.shapes_from_run) {
        return Misuse("an output that is a {} needs TENON_STEP_SHAPES_FROM_RUN", slot.kind);
      }
      const bool on_host = !slot.holds_numbers() || (abi.flags & TENON_STEP_OUTPUTS_ON_HOST) != 0;
      slot.memory = on_host ? kHostMemory : memory_;
      step.makes_strings |= slot.type == ElementType::kString;
    }
    return {};
  }

  const Compilation& compilation_;
  GraphView& view_;
  Assembler& assembler_;
  const Partition& partition_;
  const Provider& provider_;
  const MemoryId memory_;
  std::pmr::monotonic_buffer_resource entries_;
  std::pmr::unordered_set<ValueId> filled_{&entries_};
  std::pmr::unordered_set<ValueId> fillable_{&entries_};
  std::unordered_map<ValueId, ValueView> read_;
};

}  // namespace

Status CompilePartition(Compilation& compilation, const Partition& partition) {
  return PartitionBuilder(compilation, partition).Build();
}

}  // namespace tenon::core
