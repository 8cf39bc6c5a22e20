#include "session/compiler.h"

#include <algorithm>
#include <deque>

#include "graph/control_flow.h"
#include "graph/shape_values.h"
#include "session/control_flow.h"
#include "session/partition_builder.h"

namespace tenon::core {
namespace {

Step CoreStep(Step::Kind kind, const Compilation& compilation, const Node& node) {
  Step step{.kind = kind,
            .listing = Listing{.info = StepInfo{.nodes = {node.name}},
                               .nodes = {compilation.NumberOf(node)}},
            .outputs = node.outputs};
  for (const std::vector<ValueId>* values : {&node.inputs, &node.captures}) {
    for (const ValueId value : *values) step.inputs.push_back({value});
  }
  return step;
}

void AddShapeStep(Compilation& compilation, const Node& node) {
  Step step = CoreStep(Step::Kind::kShape, compilation, node);
  step.listing.info.name = "ShapeArithmetic";
  step.listing.info.kind = "shape";
  step.label = Format("the sizes in \"{}\"", compilation.graph.values[node.outputs[0]].name);
  step.formula = node.formula;
  compilation.assembler.AddStep(std::move(step));
}

// A Loop's body has its count and its condition in front of its inputs, and its condition in front
// of its outputs.
struct Wiring {
  size_t own_inputs = 0;
  size_t own_outputs = 0;
  size_t carried = 0;  // The outputs after those that come back as the inputs after those.
};

Result<Wiring> WiringOf(const Node& node) {
  if (node.op_type == "Loop") return Wiring{2, 1, node.inputs.size() - 2};
  if (node.op_type != "Scan") return Wiring{};
  TENON_TRY(const ScanLayout layout, ReadScanLayout(node));
  return Wiring{.carried = layout.state_count};
}

// The value that stands for an operand in a body, if any. Operands are the node's inputs, and then
// its captures.
ValueId WithinBody(const Graph& body, const Node& node, size_t operand) {
  if (operand >= node.inputs.size()) return body.captures[operand - node.inputs.size()];
  const size_t from_end = node.inputs.size() - operand;
  return from_end <= body.inputs.size() ? body.inputs[body.inputs.size() - from_end].value
                                        : kNoValue;
}

// If the bodies read an operand in one memory alone, the graph around them may supply it there, and
// share that copy with its other readers. It makes none for a branch that may not be taken.
ValueId MoveAhead(ValueId value, size_t operand, const Node& node,
                  const std::deque<Compilation>& bodies, Assembler& outer) {
  if (value == kNoValue || !outer.slot(value).holds_numbers()) return value;
  std::set<MemoryId> wanted;
  bool by_all = true;
  for (const Compilation& body : bodies) {
    const ValueId inner = WithinBody(body.graph, node, operand);
    if (std::ranges::count(body.graph.outputs, inner) > 0) return value;
    std::set<MemoryId> copies = body.assembler.CopiesOf(inner);
    by_all &= !copies.empty();
    wanted.merge(copies);
  }
  if (wanted.size() != 1) return value;
  const MemoryId memory = *wanted.begin();
  return by_all || outer.CopiesOf(value).contains(memory) ? outer.InMemory(value, memory) : value;
}

void ExpectOperands(Compilation& body, const Node& node, const Wiring& wiring, const Step& step,
                    const Assembler& outer) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    body.assembler.Expect(
        WithinBody(body.graph, node, i),
        outer.WhereaboutsOf(i < wiring.own_inputs ? kNoValue : step.inputs[i].value));
  }
}

// Adds to `results` where the body leaves each of the node's outputs.
Result<Program> FinishBody(Compilation& body, const Node& node, const Wiring& wiring,
                           std::vector<Whereabouts>& results) {
  Assembler& inner = body.assembler;
  std::vector<ValueId> outputs = body.graph.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // The core reads a condition, and the members of sequences lie on the host.
    if (i < wiring.own_outputs || node.op_type == "SequenceMap") {
      outputs[i] = inner.InMemory(outputs[i], kHostMemory);
    }
    if (i < wiring.own_outputs) continue;
    const size_t result = i - wiring.own_outputs;
    Whereabouts whereabouts = inner.WhereaboutsOf(outputs[i]);
    if (result < wiring.carried) {
      const ValueId input = body.graph.inputs[wiring.own_inputs + result].value;
      Whereabouts either = inner.WhereaboutsOf(input);
      either.insert(whereabouts.begin(), whereabouts.end());
      inner.Expect(input, either);
    }
    if (result < results.size()) results[result].merge(whereabouts);
  }
  return std::move(inner).Finish(std::move(outputs));
}

class Compiler {
 public:
  Compiler(const Providers& providers, const Execution& execution, Cache* cache)
      : shared_(providers, execution, cache) {}

  Result<Program> Compile(const Placement& placement) {
    Compilation main = Begin(placement);
    for (const GraphInput& input : main.graph.inputs) {
      main.assembler.Expect(input.value, {kHostMemory});
    }
    TENON_CHECK(AddSteps(placement, main));
    return std::move(main.assembler).Finish(main.graph.outputs);
  }

 private:
  Compilation Begin(const Placement& placement) {
    const Graph& graph = placement.graph;
    return {graph, placement.first_node, GraphView(graph), Assembler(graph, shared_)};
  }

  Status AddSteps(const Placement& placement, Compilation& compilation) {
    const std::vector<Partition> partitions =
        PartitionGraph(placement.graph, placement.owners, shared_.providers);
    for (const Partition& partition : partitions) {
      const std::vector<const Node*>& nodes = partition.subgraph.nodes;
      const Node& first = *nodes.front();
      if (IsShapeValue(first)) {
        AddShapeStep(compilation, first);
      } else if (partition.owner.provider == Owner::kCore) {
        TENON_CHECK(AddControlFlow(placement, first, compilation).In("{}", Label(first)));
      } else {
        const Provider& provider = *shared_.providers[partition.owner.provider];
        const Status status = CompilePartition(compilation, partition);
        if (status.ok()) continue;
        if (partition.owner.kernel != nullptr) return status.In("{}", Label(first));
        if (partitions.size() == 1) return status.In("provider \"{}\"", provider.name());
        return status.In("provider \"{}\", in the partition of {} nodes from \"{}\"",
                         provider.name(), nodes.size(), first.name);
      }
    }
    return {};
  }

  // Its operands go in, and its results come out, in whatever memory they lie.
  Status AddControlFlow(const Placement& placement, const Node& node, Compilation& outer) {
    TENON_TRY(const Wiring wiring, WiringOf(node));
    const std::vector<Placement>& placed =
        placement.bodies.at(&node - placement.graph.nodes.data());
    std::deque<Compilation> compiled;
    Step step = CoreStep(Step::Kind::kControl, outer, node);
    for (const Placement& body : placed) {
      // For the bodies within it. Its own ports are judged below, once operands have moved.
      ExpectOperands(compiled.emplace_back(Begin(body)), node, wiring, step, outer.assembler);
      TENON_CHECK(AddSteps(body, compiled.back()));
    }
    // The core reads a condition or a count itself.
    for (size_t i = 0; i < (node.op_type == "If" ? 1 : wiring.own_inputs); ++i) {
      ValueId& operand = step.inputs[i].value;
      if (operand != kNoValue) operand = outer.assembler.InMemory(operand, kHostMemory);
    }
    // What a Scan or a SequenceMap takes apart must be left where it is.
    const size_t first_whole = node.op_type == "Loop" ? wiring.own_inputs : node.inputs.size();
    for (size_t i = first_whole; i < step.inputs.size(); ++i) {
      step.inputs[i].value = MoveAhead(step.inputs[i].value, i, node, compiled, outer.assembler);
    }
    std::vector<Body> bodies;
    std::vector<Whereabouts> results(node.outputs.size());
    for (size_t i = 0; i < placed.size(); ++i) {
      ExpectOperands(compiled[i], node, wiring, step, outer.assembler);
      TENON_TRY(Program program, FinishBody(compiled[i], node, wiring, results));
      bodies.emplace_back(placed[i].name, placed[i].graph, std::move(program), shared_.execution);
    }
    step.listing.info.name = node.op_type;
    step.listing.info.kind = "control";
    step.label = Label(node);
    step.shapes_from_run = true;
    step.release_frame_state = ControlFlow::ReleaseFrameState;
    TENON_TRY(step.control_flow, ControlFlow::Create(node, std::move(bodies)));
    outer.assembler.AddStep(std::move(step));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kNoValue) continue;
      outer.assembler.slot(output).promised_dims = placement.graph.values[output].type.dims;
      outer.assembler.Expect(output, results[i]);
    }
    return {};
  }

  SharedParts shared_;
};

}  // namespace

Result<Program> Compile(const Placement& placement, const Providers& providers,
                        const Execution& execution, Cache* cache) {
  return Compiler(providers, execution, cache).Compile(placement);
}

}  // namespace tenon::core
