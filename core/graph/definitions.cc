#include "graph/definitions.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "graph/export.h"
#include "graph/import/graphs.h"
#include "graph/schema_index.h"

namespace tenon::core {
namespace {

// ONNX's builders copy the nodes of a subgraph into the body. This one has a single node, which
// calls the real subgraph once the body is imported. So no weight passes through protobuf.
void WriteStandIn(const Attribute& attribute, onnx::AttributeProto& proto) {
  proto.set_name(attribute.name);
  proto.set_type(onnx::AttributeProto::GRAPH);
  onnx::GraphProto& graph = *proto.mutable_g();
  onnx::NodeProto& call = *graph.add_node();
  call.set_name(attribute.name);
  call.set_domain(kCallDomain);
  call.set_op_type(attribute.name);
  onnx::AttributeProto& reference = *call.add_attribute();
  reference.set_name("body");
  reference.set_ref_attr_name(attribute.name);
  for (size_t i = 0; i < attribute.graphs[0].inputs.size(); ++i) {
    graph.add_input()->set_name(*call.add_input() = Format("input{}", i));
  }
  for (size_t i = 0; i < attribute.graphs[0].outputs.size(); ++i) {
    graph.add_output()->set_name(*call.add_output() = Format("output{}", i));
  }
}

// For a body that depends on the node's attributes and types.
Status BuildBody(const onnx::OpSchema& schema, int opset, const Graph& graph, const Node& node,
                 onnx::FunctionProto& body) {
  onnx::NodeProto proto;
  std::vector<onnx::TypeProto> types(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    proto.add_input(node.inputs[i] == kNoValue ? "" : "given");
    if (node.inputs[i] != kNoValue) WriteType(graph.values[node.inputs[i]].type, types[i]);
  }
  for (const ValueId output : node.outputs) proto.add_output(output == kNoValue ? "" : "given");
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind == AttributeKind::kGraph) {
      WriteStandIn(attribute, *proto.add_attribute());
    } else {
      TENON_CHECK(WriteAttribute(attribute, *proto.add_attribute()));
    }
  }
  try {
    const onnx::FunctionBodyBuildContextImpl context(proto, types);
    if (schema.BuildContextDependentFunction(context, body, opset)) return {};
  } catch (const std::exception& error) {
    return InvalidModel("ONNX cannot build its function body: {}", Quoted(error.what()));
  }
  return NotImplemented("ONNX has no function body for these attributes and types");
}

// Of the opsets that bodies were written for: the newest that the node's allows, or the oldest.
int ChooseOpset(const std::vector<int>& ascending, int64_t opset) {
  const auto newer = std::ranges::upper_bound(ascending, opset);
  return newer == ascending.begin() ? *newer : *(newer - 1);
}

void Mark(Node& node, const std::shared_ptr<const Expansion>& expansion) {
  node.expansion = expansion;
  for (Attribute& attribute : node.attributes) {
    for (Graph& body : attribute.graphs) {
      for (Node& inner : body.nodes) Mark(inner, expansion);
    }
  }
}

}  // namespace

Result<bool> ExpandByDefinition(const Graph& graph, Node& node, Expansion expansion) {
  const auto* schema = FindOnnxSchema(node.domain, node.op_type, node.version);
  if (schema == nullptr) return false;
  onnx::FunctionProto body;
  if (schema->HasContextDependentFunction()) {
    const int opset = ChooseOpset(schema->context_dependent_function_opset_versions(), *node.opset);
    TENON_CHECK(BuildBody(*schema, opset, graph, node, body));
  } else if (schema->HasFunction()) {
    body = *schema->GetFunction(ChooseOpset(schema->function_opset_versions(), *node.opset));
  } else {
    return false;
  }
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type()) *body.add_attribute_proto() = attribute.default_value;
  }
  // The first of these bodies names no opset. The second passes bfloat16 to an operator that has
  // taken it only since opset 22.
  if (node.op_type == "FlexAttention" ||
      (node.op_type == "SoftmaxCrossEntropyLoss" && node.version == 13)) {
    body.add_opset_import()->set_version(22);
  }
  TENON_CHECK(ImportDefinition(body, node));
  Mark(node, std::make_shared<const Expansion>(std::move(expansion)));
  return true;
}

}  // namespace tenon::core
