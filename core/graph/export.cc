#include "graph/export.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "graph/formula_writer.h"
#include "graph/schema.h"

namespace tenon::core {
namespace {

// The oldest IR version that can hold a model, since vendors' parsers refuse newer ones than
// theirs.
int64_t IrVersionFor(int64_t opset) {
  constexpr std::pair<int64_t, int64_t> kFirstOpsets[] = {{25, 13}, {24, 12}, {23, 11},
                                                          {21, 10}, {19, 9},  {15, 8}};
  for (const auto& [first_opset, ir_version] : kFirstOpsets) {
    if (opset >= first_opset) return ir_version;
  }
  return 7;
}

void WriteValue(const ValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.name);
  WriteType(value.type, *proto.mutable_type());
}

void WriteTensorHeader(ElementType type, Dims shape, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(type));
  proto.mutable_dims()->Add(shape.begin(), shape.end());
}

Status WriteConstant(const ValueInfo& value, Weights place, onnx::TensorProto& proto,
                     std::vector<Value>& weights) {
  const Constant& constant = *value.constant;
  proto.set_name(value.name);
  TENON_TRY(const Value tensor, constant.Load());
  if (place == Weights::kInside || constant.byte_size() <= kSmallConstantBytes ||
      constant.type() == ElementType::kString) {
    WriteTensor(tensor, proto);
    return {};
  }
  weights.push_back(tensor);
  WriteExternalTensor(constant, "*/_ORT_MEM_ADDR_/*", reinterpret_cast<uintptr_t>(tensor.data()),
                      proto);
  return {};
}

Status WriteNode(const Graph& graph, const Node& node, onnx::NodeProto& proto) {
  TENON_CHECK(CheckOpset(graph, node));
  proto.set_name(node.name);
  proto.set_domain(node.domain);
  proto.set_op_type(node.op_type);
  const auto name_of = [&](ValueId id) { return id == kNoValue ? "" : graph.values[id].name; };
  for (const ValueId input : node.inputs) proto.add_input(name_of(input));
  for (const ValueId output : node.outputs) proto.add_output(name_of(output));
  for (const Attribute& attribute : node.attributes) {
    TENON_CHECK(WriteAttribute(attribute, *proto.add_attribute()));
  }
  return {};
}

}  // namespace

void WriteTensor(const Value& tensor, onnx::TensorProto& proto) {
  WriteTensorHeader(tensor.type(), tensor.shape(), proto);
  if (tensor.type() == ElementType::kString) {
    for (int64_t i = 0; i < tensor.element_count(); ++i) {
      proto.add_string_data(std::string(tensor.StringAt(i)));
    }
  } else if (tensor.byte_size() > 0) {
    proto.set_raw_data(tensor.data<char>(), tensor.byte_size());
  }
}

void WriteExternalTensor(const Constant& constant, const std::string& location, uint64_t offset,
                         onnx::TensorProto& proto) {
  WriteTensorHeader(constant.type(), constant.shape(), proto);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  const auto add = [&](const char* key, const std::string& text) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(text);
  };
  add("location", location);
  add("offset", std::to_string(offset));
  add("length", std::to_string(constant.byte_size()));
}

Status CheckOpset(const Graph& graph, const Node& node) {
  const auto opset = graph.opsets->find(node.domain);
  if (opset == graph.opsets->end() || node.opset == opset->second ||
      VersionIn(node, opset->second).value_or(node.version) == node.version) {
    return {};
  }
  return NotImplemented("has the form of opset {}, which opset {} cannot express", node.version,
                        opset->second);
}

void WriteType(const Type& type, onnx::TypeProto& proto) {
  const auto element_type = static_cast<int32_t>(type.element_type);
  switch (type.kind) {
    case ValueKind::kSequence:
      return WriteType(type.item[0], *proto.mutable_sequence_type()->mutable_elem_type());
    case ValueKind::kOptional:
      return WriteType(type.item[0], *proto.mutable_optional_type()->mutable_elem_type());
    case ValueKind::kMap:
      proto.mutable_map_type()->set_key_type(element_type);
      return WriteType(type.item[0], *proto.mutable_map_type()->mutable_value_type());
    case ValueKind::kTensor:
      break;
  }
  proto.mutable_tensor_type()->set_elem_type(element_type);
  if (!type.dims) return;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t dim : *type.dims) {
    onnx::TensorShapeProto::Dimension& written = *shape.add_dim();
    if (dim >= 0) {
      written.set_dim_value(dim);
    } else if (dim != TENON_UNKNOWN) {
      written.set_dim_param(Format("d{}", -dim));
    }
  }
}

Status WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  proto.set_name(attribute.name);
  proto.set_type(static_cast<onnx::AttributeProto::AttributeType>(attribute.kind));
  switch (attribute.kind) {
    case AttributeKind::kFloat:
      proto.set_f(attribute.floats[0]);
      return {};
    case AttributeKind::kInt:
      proto.set_i(attribute.ints[0]);
      return {};
    case AttributeKind::kString:
      proto.set_s(attribute.strings[0]);
      return {};
    case AttributeKind::kTensor:
      WriteTensor(attribute.tensors[0], *proto.mutable_t());
      return {};
    case AttributeKind::kType:
      WriteType(WithoutShape(attribute.types[0]), *proto.mutable_tp());
      return {};
    case AttributeKind::kFloats:
      proto.mutable_floats()->Add(attribute.floats.begin(), attribute.floats.end());
      return {};
    case AttributeKind::kInts:
      proto.mutable_ints()->Add(attribute.ints.begin(), attribute.ints.end());
      return {};
    case AttributeKind::kStrings:
      for (const std::string& text : attribute.strings) proto.add_strings(text);
      return {};
    case AttributeKind::kTensors:
      for (const Value& tensor : attribute.tensors) WriteTensor(tensor, *proto.add_tensors());
      return {};
    default:
      return NotImplemented("attribute {}: one of kind {} cannot be exported",
                            Quoted(attribute.name),
                            onnx::AttributeProto::AttributeType_Name(proto.type()));
  }
}

Result<ExportedModel> ExportOnnx(const Graph& graph, const Subgraph& subgraph, Weights weights) {
  const auto& [nodes, inputs, outputs, computes_shapes] = subgraph;
  onnx::ModelProto model;
  model.set_producer_name("tenon");
  onnx::GraphProto& body = *model.mutable_graph();
  body.set_name("partition");
  for (const ValueId input : inputs) WriteValue(graph.values[input], *body.add_input());
  for (const ValueId output : outputs) WriteValue(graph.values[output], *body.add_output());

  std::set<ValueId> reads(outputs.begin(), outputs.end());
  std::map<std::string, int64_t> opsets;
  if (graph.opsets->contains("")) opsets[""] = graph.opsets->at("");
  FormulaWriter formulas(graph, body);
  for (const Node* node : nodes) {
    for (const ValueId read : node->Reads()) {
      if (reads.insert(read).second && computes_shapes && graph.values[read].from_shapes) {
        TENON_CHECK(formulas.Write(graph.values[read]).In("{}", Label(*node)));
      }
    }
    TENON_CHECK(WriteNode(graph, *node, *body.add_node()).In("{}", Label(*node)));
    const auto imported = graph.opsets->find(node->domain);
    int64_t& opset = opsets[node->domain];
    opset = std::max(opset, imported != graph.opsets->end() ? imported->second : node->version);
  }
  ExportedModel exported;
  for (const ValueId read : reads) {
    if (graph.values[read].constant) {
      TENON_CHECK(
          WriteConstant(graph.values[read], weights, *body.add_initializer(), exported.weights));
    }
  }
  for (const auto& [domain, version] : opsets) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  model.set_ir_version(IrVersionFor(opsets[""]));

  if (!model.SerializeToString(&exported.bytes)) return NotImplemented("the model exceeds 2 GiB");
  return exported;
}

}  // namespace tenon::core
