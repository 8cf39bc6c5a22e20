#include "session/explanation.h"

#include "session/control_flow.h"

namespace tenon::core {
namespace {

void AddOperands(const Graph& graph, const std::vector<ValueId>& values,
                 std::vector<NodeInfo::Operand>& operands) {
  for (const ValueId id : values) {
    NodeInfo::Operand& operand = operands.emplace_back();
    if (id == kNoValue) continue;
    const ValueInfo& value = graph.values[id];
    operand = {value.name, Describe(value.type), value.constant != nullptr};
  }
}

void AddNodes(const Placement& placement, const Providers& providers,
              const PluginOperators& operators, int64_t parent, std::vector<NodeInfo>& nodes) {
  const Graph& graph = placement.graph;
  nodes.resize(std::max(nodes.size(), placement.first_node + graph.nodes.size()));
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    NodeInfo& info = nodes[placement.first_node + i];
    info = {node.name, node.domain, node.op_type};
    info.parent = parent;
    info.body = placement.name;
    if (const Owner& owner = placement.owners[i]; IsShapeValue(node)) {
      info.fate = "shape";
      info.domain = "";
      info.op_type = placement.shape_operators.at(node.outputs[0]);
    } else if (owner.provider == Owner::kCore) {
      info.fate = "control";
    } else {
      info.provider = providers[owner.provider]->name();
      if (owner.kernel != nullptr) info.library = operators.LibraryOf(owner.kernel);
    }
    for (const Refusal& refusal : placement.refusals[i]) {
      info.refusers.push_back(providers[refusal.provider]->name());
      info.reasons.push_back(refusal.reason);
    }
    AddOperands(graph, node.inputs, info.inputs);
    AddOperands(graph, node.captures, info.inputs);
    AddOperands(graph, node.outputs, info.outputs);
  }
  for (const auto& [holder, bodies] : placement.bodies) {
    for (const Placement& body : bodies) {
      AddNodes(body, providers, operators, static_cast<int64_t>(placement.first_node + holder),
               nodes);
    }
  }
}

void AddListing(const Listing& listing, int64_t parent, const std::string& body,
                Explanation& explanation) {
  if (listing.info.name.empty()) return;
  auto& [nodes, steps, step_of_listing] = explanation;
  step_of_listing.resize(std::max(step_of_listing.size(), listing.id + 1), Explanation::kUnlisted);
  step_of_listing[listing.id] = steps.size();
  for (const size_t node : listing.nodes) nodes[node].steps.push_back(steps.size());
  steps.push_back(listing.info);
  steps.back().parent = parent;
  steps.back().body = body;
}

void AddSteps(const Program& program, int64_t parent, const std::string& body,
              Explanation& explanation) {
  for (const Port& port : program.ports) AddListing(port.listing, parent, body, explanation);
  for (const Step& step : program.steps) {
    const int64_t index = std::ssize(explanation.steps);
    AddListing(step.listing, parent, body, explanation);
    if (step.kind != Step::Kind::kControl) continue;
    for (const Body& inner : step.control_flow->bodies()) {
      AddSteps(inner.executable->program, index, inner.name, explanation);
    }
    for (const Port& port : step.ports) AddListing(port.listing, parent, body, explanation);
  }
}

}  // namespace

Explanation Explain(const Placement& placement, const Program& program,
                    const PluginOperators& operators, const std::vector<RemovedNode>& removed) {
  Explanation explanation;
  AddNodes(placement, program.providers, operators, kNoParent, explanation.nodes);
  for (const RemovedNode& node : removed) {
    explanation.nodes.push_back({node.name, node.domain, node.op_type, node.fate});
    if (!node.expansion) continue;
    explanation.nodes.back().refusers = node.expansion->refusers;
    explanation.nodes.back().reasons = node.expansion->reasons;
  }
  AddSteps(program, kNoParent, "", explanation);
  for (const Listing& delivery : program.deliveries)
    AddListing(delivery, kNoParent, "", explanation);
  return explanation;
}

}  // namespace tenon::core
