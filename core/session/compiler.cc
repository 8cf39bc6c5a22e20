#include "session/compiler.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/shape_values.h"
#include "host/calls.h"
#include "host/value_view.h"
#include "session/assembler.h"
#include "session/control_flow.h"

namespace tenon::core {
namespace {

// The host's side of one call to compile. It holds the plugin to the partition's wiring.
class PartitionBuilder final : public CompileCall {
 public:
  PartitionBuilder(const Graph& graph, GraphView& view, Assembler& assembler,
                   const Partition& partition, const Provider& provider)
      : graph_(graph),
        view_(view),
        assembler_(assembler),
        partition_(partition),
        provider_(provider),
        memory_(assembler.MemoryOf(partition.owner.provider)),
        filled_(partition.subgraph.inputs.begin(), partition.subgraph.inputs.end()) {
    for (const Node* node : partition.subgraph.nodes) {
      fillable_.insert(node->outputs.begin(), node->outputs.end());
    }
  }

  Status Build(ThreadPool& threads, bool may_optimize) {
    static_cast<TenonBuilder&>(*this) = {sizeof(TenonBuilder), &threads, may_optimize ? 1 : 0};
    const Subgraph& subgraph = partition_.subgraph;
    const TenonKernel* kernel = partition_.owner.kernel;
    const TenonProvider& table = provider_.table();
    TENON_CHECK(Finish(kernel != nullptr
                           ? kernel->compile(kernel->state, view_.View(*subgraph.nodes[0]), this)
                           : table.compile(table.state, view_.View(subgraph), this)));
    for (const ValueId output : subgraph.outputs) {
      const ValueInfo& value = graph_.values[output];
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
    Step step{.info = {abi.name, provider_.name()},
              .label = abi.name,
              .memory = memory_,
              .shapes_from_run = (abi.flags & TENON_STEP_SHAPES_FROM_RUN) != 0,
              .state = std::move(state),
              .prepare = abi.prepare,
              .release_frame_state = abi.release_frame_state};
    TENON_CHECK(NameNodes(abi, step));
    TENON_CHECK(WireInputs(abi, step).In("{}", step.label));
    TENON_CHECK(WireOutputs(abi, step).In("{}", step.label));
    assembler_.AddStep(std::move(step));
    return {};
  }

 private:
  Status NameNodes(const TenonStep& abi, Step& step) const {
    for (const TenonNode* view : std::span(abi.nodes, abi.node_count)) {
      const Node* node = view_.NodeOf(view);
      if (node == nullptr) return Misuse("step {} names a node that is not the graph's", abi.name);
      if (step.info.nodes.empty()) step.label = Label(*node);
      step.info.nodes.push_back(node->name);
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

  const Graph& graph_;
  GraphView& view_;
  Assembler& assembler_;
  const Partition& partition_;
  const Provider& provider_;
  const MemoryId memory_;
  std::unordered_set<ValueId> filled_;
  std::unordered_set<ValueId> fillable_;
  std::unordered_map<ValueId, ValueView> read_;
};

Step ShapeStep(const Node& node, const Graph& graph) {
  Step step{.info = {.name = "ShapeArithmetic", .nodes = {node.name}},
            .label = Format("the sizes in \"{}\"", graph.values[node.outputs[0]].name),
            .outputs = node.outputs,
            .formula = node.formula};
  for (const ValueId input : node.inputs) step.inputs.push_back({input});
  return step;
}

class Compiler {
 public:
  Compiler(const Providers& providers, const std::shared_ptr<ThreadPool>& pool, bool optimize)
      : providers_(providers), pool_(pool), optimize_(optimize) {}

  Result<Program> Compile(const Placement& placement) {
    const Graph& graph = placement.graph;
    const std::vector<Partition> partitions = PartitionGraph(graph, placement.owners, providers_);
    GraphView view(graph);
    Assembler assembler(graph, providers_, weights_);
    for (const Partition& partition : partitions) {
      const std::vector<const Node*>& nodes = partition.subgraph.nodes;
      const Node& first = *nodes.front();
      if (IsShapeValue(first)) {
        assembler.AddStep(ShapeStep(first, graph));
      } else if (partition.owner.provider == Owner::kCore) {
        TENON_CHECK(AddControlFlow(placement, first, assembler).In("{}", Label(first)));
      } else {
        const Provider& provider = *providers_[partition.owner.provider];
        const Status status =
            PartitionBuilder(graph, view, assembler, partition, provider).Build(*pool_, optimize_);
        if (status.ok()) continue;
        if (partition.owner.kernel != nullptr) return status.In("{}", Label(first));
        if (partitions.size() == 1) return status.In("provider \"{}\"", provider.name());
        return status.In("provider \"{}\", in the partition of {} nodes from \"{}\"",
                         provider.name(), nodes.size(), first.name);
      }
    }
    return std::move(assembler).Finish();
  }

 private:
  Status AddControlFlow(const Placement& placement, const Node& node, Assembler& assembler) {
    std::vector<Body> bodies;
    for (const Placement& body : placement.bodies.at(&node - placement.graph.nodes.data())) {
      TENON_TRY(Program program, Compile(body));
      bodies.emplace_back(body.graph, std::move(program), pool_);
    }
    Step step{.info = {.name = node.op_type, .nodes = {node.name}},
              .label = Label(node),
              .outputs = node.outputs,
              .shapes_from_run = true,
              .release_frame_state = ControlFlow::ReleaseFrameState};
    TENON_TRY(step.control_flow, ControlFlow::Create(node, std::move(bodies)));
    for (const std::vector<ValueId>* values : {&node.inputs, &node.captures}) {
      for (const ValueId value : *values) {
        step.inputs.push_back({value == kNoValue ? value : assembler.InMemory(value, kHostMemory)});
      }
    }
    for (const ValueId output : node.outputs) {
      if (output == kNoValue) continue;
      assembler.slot(output).promised_dims = placement.graph.values[output].type.dims;
    }
    assembler.AddStep(std::move(step));
    return {};
  }

  const Providers& providers_;
  const std::shared_ptr<ThreadPool>& pool_;
  const bool optimize_;
  SharedWeights weights_;
};

}  // namespace

Result<Program> Compile(const Placement& placement, const Providers& providers,
                        const std::shared_ptr<ThreadPool>& pool, bool optimize) {
  return Compiler(providers, pool, optimize).Compile(placement);
}

}  // namespace tenon::core
