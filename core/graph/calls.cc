#include "graph/calls.h"

#include "graph/schema.h"

namespace tenon::core {

void MakeCall(Node& node, Graph body) {
  node.attributes = {{.name = "body", .kind = AttributeKind::kGraph}};
  node.attributes[0].graphs.push_back(std::move(body));
  node.is_call = true;
}

Result<std::vector<Node>> Inline(Graph& graph, Node& call) {
  Graph& body = call.attributes[0].graphs[0];
  if (body.inputs.size() != call.inputs.size() || body.outputs.size() != call.outputs.size()) {
    return InvalidModel("expected a graph with {} inputs and {} outputs, found {} and {}",
                        call.inputs.size(), call.outputs.size(), body.inputs.size(),
                        body.outputs.size());
  }
  std::vector<ValueId> outer_ids(body.values.size(), kNoValue);
  for (size_t i = 0; i < call.inputs.size(); ++i) outer_ids[body.inputs[i].value] = call.inputs[i];
  for (size_t i = 0; i < call.captures.size(); ++i) {
    if (body.captures[i] != kNoValue) outer_ids[body.captures[i]] = call.captures[i];
  }

  // A node of the body fills an output of the call itself. An input, a constant, or a value that is
  // returned twice, needs another.
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    ValueId inner = body.outputs[i];
    if (call.outputs[i] == kNoValue) continue;
    if (outer_ids[inner] != kNoValue || body.values[inner].constant) {
      body.nodes.push_back({.name = body.values[inner].name,
                            .op_type = "Identity",
                            .opset = NewestOpset(""),
                            .inputs = {inner},
                            .outputs = {static_cast<ValueId>(outer_ids.size())},
                            .expansion = call.expansion});
      inner = outer_ids.size();
      outer_ids.push_back(kNoValue);
    }
    outer_ids[inner] = call.outputs[i];
  }

  // Every name within repeats the caller's, so that must not be long.
  constexpr size_t kLongestPrefix = 512;
  const std::string prefix = call.name.size() <= kLongestPrefix
                                 ? call.name
                                 : "..." + call.name.substr(call.name.size() - kLongestPrefix);
  for (size_t inner = 0; inner < body.values.size(); ++inner) {
    if (outer_ids[inner] != kNoValue) continue;
    ValueInfo& value = body.values[inner];
    // The number keeps apart the values of calls that have one name.
    outer_ids[inner] = graph.AddValue(Format("{}/{}#{}", prefix, value.name, graph.values.size()),
                                      WithoutShape(std::move(value.type)));
    if (value.constant) graph.SetConstant(outer_ids[inner], std::move(value.constant));
  }
  for (Node& node : body.nodes) {
    node.name = prefix + '/' + node.name;
    for (std::vector<ValueId>* ids : {&node.inputs, &node.outputs, &node.captures}) {
      for (ValueId& id : *ids) id = id == kNoValue ? kNoValue : outer_ids[id];
    }
  }
  return std::move(body.nodes);
}

}  // namespace tenon::core
