#include "session/compiler.h"

#include "graph/control_flow.h"
#include "graph/shape_values.h"
#include "session/control_flow.h"
#include "session/partition_builder.h"

namespace tenon::core {
namespace {

Step CoreStep(Step::Kind kind, const Compilation& compilation, const Node& node) {
  Step step{.kind = kind,
            .listing = {.info = {.nodes = {node.name}}, .nodes = {compilation.NumberOf(node)}},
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

class Compiler {
 public:
  Compiler(const Providers& providers, const std::shared_ptr<ThreadPool>& pool, bool optimize)
      : shared_(providers), pool_(pool), optimize_(optimize) {}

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
        const Status status = CompilePartition(compilation, partition, provider, *pool_, optimize_);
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
    std::vector<Body> bodies;
    std::vector<Whereabouts> results(node.outputs.size());
    for (const Placement& body : placement.bodies.at(&node - placement.graph.nodes.data())) {
      TENON_TRY(Program program, CompileBody(body, node, outer.assembler, results));
      bodies.emplace_back(body.name, body.graph, std::move(program), pool_);
    }
    Step step = CoreStep(Step::Kind::kControl, outer, node);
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

  // Adds to `results` where the body leaves each of the node's outputs.
  Result<Program> CompileBody(const Placement& placement, const Node& node, const Assembler& outer,
                              std::vector<Whereabouts>& results) {
    TENON_TRY(const Wiring wiring, WiringOf(node));
    Compilation body = Begin(placement);
    const Graph& graph = body.graph;
    Assembler& inner = body.assembler;
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const ValueId source = node.inputs[node.inputs.size() - graph.inputs.size() + i];
      inner.Expect(graph.inputs[i].value,
                   outer.WhereaboutsOf(i < wiring.own_inputs ? kNoValue : source));
    }
    for (size_t i = 0; i < graph.captures.size(); ++i) {
      inner.Expect(graph.captures[i], outer.WhereaboutsOf(node.captures[i]));
    }
    TENON_CHECK(AddSteps(placement, body));

    std::vector<ValueId> outputs = graph.outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      // The core reads a condition, and the members of sequences lie on the host.
      if (i < wiring.own_outputs || node.op_type == "SequenceMap") {
        outputs[i] = inner.InMemory(outputs[i], kHostMemory);
      }
      if (i < wiring.own_outputs) continue;
      const size_t result = i - wiring.own_outputs;
      Whereabouts whereabouts = inner.WhereaboutsOf(outputs[i]);
      if (result < wiring.carried) {
        inner.Expect(graph.inputs[wiring.own_inputs + result].value, whereabouts);
      }
      if (result < results.size()) results[result].merge(whereabouts);
    }
    return std::move(inner).Finish(std::move(outputs));
  }

  SharedParts shared_;
  const std::shared_ptr<ThreadPool>& pool_;
  const bool optimize_;
};

}  // namespace

Result<Program> Compile(const Placement& placement, const Providers& providers,
                        const std::shared_ptr<ThreadPool>& pool, bool optimize) {
  return Compiler(providers, pool, optimize).Compile(placement);
}

}  // namespace tenon::core
