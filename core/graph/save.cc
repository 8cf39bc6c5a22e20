#include "graph/save.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "base/replacement_file.h"
#include "graph/export.h"
#include "graph/schema.h"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

// Protocol buffers end at 2 GiB, and the nodes need room too.
constexpr size_t kMostInlineBytes = size_t{1800} << 20;
// Since this IR version, an initialiser need not be an input.
constexpr int64_t kOldestIrVersion = 4;

void WriteTensorType(const DeclaredType& type, auto& proto) {
  proto.set_elem_type(static_cast<int32_t>(type.element_type));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *proto.mutable_shape();
  for (const DeclaredDim& dim : *type.shape) {
    onnx::TensorShapeProto::Dimension& written = *shape.add_dim();
    if (dim.size >= 0) written.set_dim_value(dim.size);
    if (dim.size < 0 && !dim.name.empty()) written.set_dim_param(dim.name);
    if (!dim.denotation.empty()) written.set_denotation(dim.denotation);
  }
}

void WriteDeclaredType(const DeclaredType& type, onnx::TypeProto& proto) {
  if (!type.denotation.empty()) proto.set_denotation(type.denotation);
  switch (type.kind) {
    case ValueKind::kSequence:
      return WriteDeclaredType(type.item[0], *proto.mutable_sequence_type()->mutable_elem_type());
    case ValueKind::kOptional:
      return WriteDeclaredType(type.item[0], *proto.mutable_optional_type()->mutable_elem_type());
    case ValueKind::kMap:
      proto.mutable_map_type()->set_key_type(static_cast<int32_t>(type.element_type));
      return WriteDeclaredType(type.item[0], *proto.mutable_map_type()->mutable_value_type());
    case ValueKind::kTensor:
      if (type.is_sparse) return WriteTensorType(type, *proto.mutable_sparse_tensor_type());
      if (type.element_type != ElementType::kUndefined) {
        WriteTensorType(type, *proto.mutable_tensor_type());
      }
  }
}

void WriteValue(const std::string& name, const DeclaredType& type, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  WriteDeclaredType(type, *proto.mutable_type());
}

class UniqueNames {
 public:
  std::string Take(const std::string& wish) {
    std::string name = wish;
    while (!taken_.insert(name).second) name = Format("{}_{}", wish, ++renamed_count_);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  size_t renamed_count_ = 0;
};

// Names are unique throughout the model. All constants go to the main graph, so that bodies which
// share one do not repeat it.
class Writer {
 public:
  explicit Writer(onnx::ModelProto& proto) : proto_(proto) {}

  Status Write(const Model& model) {
    const auto& [info, graph] = model;
    WriteHeader(info);
    onnx::GraphProto& main = *proto_.mutable_graph();
    Scope scope{graph, main, std::vector<std::string>(graph.values.size())};
    auto input = graph.inputs.begin();
    for (const auto* list : {&info.inputs, &info.overridable_inputs}) {
      for (const auto& [name, type] : *list) {
        WriteValue(scope.names[input->value] = values_.Take(name), type, *main.add_input());
        if (input->default_value) weights_.emplace_back(name, input->default_value.get());
        ++input;
      }
    }
    std::unordered_set<std::string> filled(scope.names.begin(), scope.names.end());
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const auto& [name, type] = info.outputs[i];
      WriteValue(name, type, *main.add_output());
      values_.Take(name);
      const ValueId value = graph.outputs[i];
      if (scope.names[value].empty() && !graph.values[value].constant) {
        filled.insert(scope.names[value] = name);
      }
    }
    TENON_CHECK(WriteNodes(scope));
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string& name = info.outputs[i].name;
      if (filled.insert(name).second) AddIdentity(NameOf(graph.outputs[i], scope), name, main);
    }
    opsets_.insert(info.opsets.begin(), info.opsets.end());
    for (const auto& [domain, version] : opsets_) {
      onnx::OperatorSetIdProto& opset = *proto_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(info.opsets.contains(domain) ? info.opsets.at(domain) : version);
    }
    return {};
  }

  // Those of at least `least_external_bytes` go to `data`, if there is one.
  Status WriteWeights(const ModelDestination& destination, ReplacementFile* data) {
    for (const auto& [name, constant] : weights_) {
      onnx::TensorProto& tensor = *proto_.mutable_graph()->add_initializer();
      tensor.set_name(name);
      TENON_TRY(const Value value, constant->Load());
      const size_t size = value.byte_size();
      if (!data || !value.holds_numbers() ||
          size < std::max<size_t>(destination.least_external_bytes, 1)) {
        WriteTensor(value, tensor);
        continue;
      }
      TENON_CHECK(data->Append(std::string(Aligned(data->size()) - data->size(), '\0')));
      WriteExternalTensor(*constant, destination.data_file, data->size(), tensor);
      TENON_CHECK(data->Append({value.data<char>(), size}));
    }
    return {};
  }

  size_t weight_bytes() const {
    size_t total = 0;
    for (const auto& [name, constant] : weights_) total += constant->byte_size();
    return total;
  }

 private:
  struct Scope {
    const Graph& graph;
    onnx::GraphProto& proto;
    std::vector<std::string> names;  // By ValueId. Empty until a value is first needed.
  };

  void WriteHeader(const ModelInfo& info) {
    proto_.set_ir_version(std::max(info.ir_version, kOldestIrVersion));
    proto_.set_producer_name(info.producer_name);
    proto_.set_producer_version(info.producer_version);
    proto_.set_domain(info.domain);
    proto_.set_model_version(info.model_version);
    proto_.set_doc_string(info.description);
    proto_.mutable_graph()->set_name(info.graph_name.empty() ? "main" : info.graph_name);
    proto_.mutable_graph()->set_doc_string(info.graph_description);
    for (const auto& [key, value] : info.metadata) {
      onnx::StringStringEntryProto& entry = *proto_.add_metadata_props();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  std::string NameOf(ValueId id, Scope& scope) {
    if (id == kNoValue) return "";
    const ValueInfo& value = scope.graph.values[id];
    std::string& name = value.constant ? constant_names_[value.constant.get()] : scope.names[id];
    if (name.empty()) {
      name = values_.Take(value.name);
      if (value.constant) weights_.emplace_back(name, value.constant.get());
    }
    return name;
  }

  void AddIdentity(const std::string& from, const std::string& to, onnx::GraphProto& graph) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_name(nodes_.Take(to));
    node.set_op_type("Identity");
    node.add_input(from);
    node.add_output(to);
    opsets_.emplace("", *NewestOpset(""));
  }

  Status WriteNodes(Scope& scope) {
    for (const Node& node : scope.graph.nodes) {
      TENON_CHECK(WriteNode(node, scope).In("{}", Label(node)));
    }
    return {};
  }

  Status WriteNode(const Node& node, Scope& scope) {
    // Inlining adds some of the newest opset, and every opset has one that does the same.
    if (node.op_type != "Identity") TENON_CHECK(CheckOpset(scope.graph, node));
    int64_t& opset = opsets_[node.domain];
    opset = std::max(opset, node.opset.value_or(node.version));
    onnx::NodeProto& proto = *scope.proto.add_node();
    proto.set_name(nodes_.Take(node.name));
    proto.set_domain(node.domain);
    proto.set_op_type(node.op_type);
    for (const ValueId input : node.inputs) proto.add_input(NameOf(input, scope));
    for (const ValueId output : node.outputs) {
      proto.add_output(NameOf(output, scope));
      // A custom operator may leave the types of its outputs to the model.
      if (output == kNoValue || NewestOpset(node.domain)) continue;
      if (std::ranges::count(scope.graph.outputs, output) > 0) continue;
      WriteValue(NameOf(output, scope), Declare(WithoutShape(scope.graph.values[output].type)),
                 *scope.proto.add_value_info());
    }
    for (const Attribute& attribute : node.attributes) {
      onnx::AttributeProto& written = *proto.add_attribute();
      if (attribute.kind != AttributeKind::kGraph) {
        TENON_CHECK(WriteAttribute(attribute, written));
        continue;
      }
      written.set_name(attribute.name);
      written.set_type(onnx::AttributeProto::GRAPH);
      written.mutable_g()->set_name(attribute.name);
      TENON_CHECK(WriteBody(attribute.graphs[0], node, scope, *written.mutable_g()));
    }
    return {};
  }

  Status WriteBody(const Graph& body, const Node& holder, Scope& outer, onnx::GraphProto& proto) {
    Scope scope{body, proto, std::vector<std::string>(body.values.size())};
    for (size_t i = 0; i < body.captures.size(); ++i) {
      if (body.captures[i] != kNoValue)
        scope.names[body.captures[i]] = NameOf(holder.captures[i], outer);
    }
    for (const GraphInput& input : body.inputs) {
      WriteValue(NameOf(input.value, scope), Declare(body.values[input.value].type),
                 *proto.add_input());
    }
    TENON_CHECK(WriteNodes(scope));
    // Each output needs a node of the body that fills it alone.
    std::unordered_set<ValueId> unclaimed;
    for (const Node& node : body.nodes) unclaimed.insert(node.outputs.begin(), node.outputs.end());
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      std::string name = NameOf(body.outputs[i], scope);
      if (unclaimed.erase(body.outputs[i]) == 0) {
        const std::string source = std::exchange(name, values_.Take(name));
        AddIdentity(source, name, proto);
      }
      WriteValue(name, TypeOfOutput(body, i), *proto.add_output());
    }
    return {};
  }

  // What the body declares gives the shape of its results when it never runs.
  static DeclaredType TypeOfOutput(const Graph& body, size_t index) {
    Type type = body.values[body.outputs[index]].type;
    const std::optional<Shape>& declared = body.declared_output_dims[index];
    if (!type.is_tensor() || !declared) return Declare(type);
    if (!type.dims) type.dims = declared;
    for (size_t axis = 0; type.dims->size() == declared->size() && axis < declared->size();
         ++axis) {
      if ((*type.dims)[axis] < 0) (*type.dims)[axis] = (*declared)[axis];
    }
    return Declare(type);
  }

  onnx::ModelProto& proto_;
  UniqueNames values_;
  UniqueNames nodes_;
  std::map<std::string, int64_t> opsets_;
  std::unordered_map<const Constant*, std::string> constant_names_;
  std::vector<std::pair<std::string, const Constant*>> weights_;
};

}  // namespace

Status SaveModel(const Model& model, const ModelDestination& destination) {
  onnx::ModelProto proto;
  Writer writer(proto);
  TENON_CHECK(writer.Write(model));

  ModelDestination place = destination;
  const fs::path path(place.path);
  if (place.data_file.empty() && writer.weight_bytes() > kMostInlineBytes) {
    place.data_file = path.filename().string() + ".data";
  }
  std::optional<ReplacementFile> data;
  if (!place.data_file.empty()) {
    const fs::path relative = fs::path(place.data_file).lexically_normal();
    if (relative.is_absolute() || *relative.begin() == ".." || relative == path.filename()) {
      return InvalidArgument("the file for its weights: expected another in its folder, found {}",
                             Quoted(place.data_file));
    }
    TENON_TRY(ReplacementFile created, ReplacementFile::Create(path.parent_path() / relative));
    data.emplace(std::move(created));
  }
  TENON_TRY(ReplacementFile file, ReplacementFile::Create(place.path));
  TENON_CHECK(writer.WriteWeights(place, data ? &*data : nullptr));
  std::string bytes;
  if (!proto.SerializeToString(&bytes)) return NotImplemented("the model exceeds 2 GiB");
  TENON_CHECK(file.Append(bytes));
  if (data) TENON_CHECK(data->Commit());
  return file.Commit();
}

}  // namespace tenon::core
