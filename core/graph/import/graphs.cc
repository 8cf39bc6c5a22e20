#include "graph/import/graphs.h"

#include <algorithm>
#include <memory_resource>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/calls.h"
#include "graph/import/attributes.h"
#include "graph/import/declarations.h"

namespace tenon::core {
namespace {

// Since this IR version, an initialiser that is also an input is only that input's default.
constexpr int64_t kOverridableSinceIr = 4;

using FunctionKey = std::tuple<std::string, std::string, std::string>;  // Domain, name, overload.

// What all graphs of one model share.
struct Source {
  ModelInfo& info;
  TensorReader& tensors;
  std::map<FunctionKey, const onnx::FunctionProto*> functions;
  bool is_definition = false;
  std::shared_ptr<const Opsets> opsets = std::make_shared<Opsets>(info.opsets);
  size_t nodes_from_functions = 0;
  size_t bytes_from_functions = 0;

  Status CountExpansion(size_t nodes, size_t bytes) {
    nodes_from_functions += nodes;
    bytes_from_functions += bytes;
    if (nodes_from_functions > kMaxNodesFromFunctions) {
      return InvalidModel("the model's functions expand to more than {} nodes",
                          kMaxNodesFromFunctions);
    }
    if (bytes_from_functions <= kMaxBytesFromFunctions) return {};
    return InvalidModel("the model's functions expand to more than {} MiB",
                        kMaxBytesFromFunctions >> 20);
  }
};

// What a function's body, with its subgraphs, knows of one call. The model's graph has no caller.
struct Scope {
  Opsets opsets;  // The function's own, which go before the model's.
  const Node* caller = nullptr;
  const onnx::FunctionProto* function = nullptr;
};

std::optional<Shape> SizesOf(const DeclaredType& declared) {
  if (!declared.shape) return std::nullopt;
  Shape sizes;
  for (const DeclaredDim& dim : *declared.shape) sizes.push_back(dim.size);
  return sizes;
}

Status CheckCount(const char* what, size_t count, size_t most) {
  if (count <= most) return {};
  return InvalidModel("expected at most {} {}, found {}", most, what, count);
}

std::string NameOf(const onnx::NodeProto& proto) {
  if (!proto.name().empty()) return proto.name();
  for (const std::string& output : proto.output()) {
    if (!output.empty()) return output;
  }
  return "unnamed";
}

// Imports one graph: the model's own, a function's body, or a subgraph of the node that `outer` is
// at.
class GraphImporter {
 public:
  GraphImporter(Source& source, const Scope& scope, size_t depth, GraphImporter* outer = nullptr)
      : source_(source), scope_(scope), depth_(depth), outer_(outer) {
    graph_.opsets = source.opsets;
  }

  // Makes `node` a call of `function`.
  static Status ImportCall(Source& source, const onnx::FunctionProto& function, Node& node,
                           size_t depth) {
    const Scope scope{ReadOpsets(function.opset_import()), &node, &function};
    TENON_CHECK(source.CountExpansion(0, function.ByteSizeLong()));
    TENON_TRY(Graph body, GraphImporter(source, scope, depth).ImportBody());
    std::erase(node.inputs, kNoValue);
    std::erase(node.outputs, kNoValue);
    MakeCall(node, std::move(body));
    return {};
  }

  Result<Graph> Import(const onnx::GraphProto& proto) && {
    TENON_CHECK(ImportInitializers(proto));
    TENON_CHECK(ImportInputs(proto));
    TENON_CHECK(ImportNodes(proto.node()));
    for (const onnx::ValueInfoProto& value : proto.value_info()) {
      const auto found = ids_.find(value.name());
      // These are hints, so a bad one is no error.
      const Result<DeclaredType> declared = ReadType(value.type());
      if (found != ids_.end() && found->second != kNoValue && declared.ok())
        Hint(found->second, *declared);
    }
    TENON_CHECK(ImportOutputs(proto));
    TENON_CHECK(SortNodes(graph_));
    return std::move(graph_);
  }

 private:
  Result<Graph> ImportBody() && {
    const Node& caller = *scope_.caller;
    const onnx::FunctionProto& function = *scope_.function;
    if (std::ssize(caller.inputs) > function.input_size() ||
        std::ssize(caller.outputs) > function.output_size()) {
      return InvalidModel("expected at most {} inputs and {} outputs, found {} and {}",
                          function.input_size(), function.output_size(), caller.inputs.size(),
                          caller.outputs.size());
    }
    for (int i = 0; i < function.input_size(); ++i) {
      TENON_TRY(const ValueId value, Define(function.input(i)));
      if (i < std::ssize(caller.inputs) && caller.inputs[i] != kNoValue) {
        graph_.inputs.push_back({value});
      } else {
        ids_[function.input(i)] = kNoValue;
      }
    }
    while (graph_.captures.size() < caller.captures.size()) {
      graph_.captures.push_back(graph_.AddValue("captured"));
    }
    TENON_CHECK(ImportNodes(function.node()));
    for (int i = 0; i < std::ssize(caller.outputs); ++i) {
      if (caller.outputs[i] != kNoValue) TENON_CHECK(AddOutput(function.output(i)));
    }
    TENON_CHECK(SortNodes(graph_));
    return std::move(graph_);
  }

  bool is_main() const { return depth_ == 0; }

  Status ImportNodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    TENON_CHECK(CountGraph(nodes.size(), depth_));
    graph_.nodes.reserve(nodes.size());
    graph_.values.reserve(graph_.values.size() + nodes.size());
    ids_.reserve(graph_.values.capacity());
    // Nodes may come in any order, so every name is defined before any is looked up.
    for (const onnx::NodeProto& node : nodes) {
      for (const std::string& output : node.output()) {
        if (!output.empty()) TENON_CHECK(Define(output).status());
      }
    }
    for (const onnx::NodeProto& node : nodes) TENON_CHECK(ImportNode(node));
    return {};
  }

  Status CountGraph(size_t node_count, size_t depth) {
    if (depth > kMaxCallDepth) {
      return InvalidModel(
          "subgraphs and calls nest more than {} deep; does a function call itself?",
          kMaxCallDepth);
    }
    return scope_.caller != nullptr ? source_.CountExpansion(node_count, 0) : Status();
  }

  // Copies share their tensors.
  Status CountCopy(const Attribute& attribute, size_t depth) {
    size_t bytes = attribute.name.size() + sizeof(float) * attribute.floats.size() +
                   sizeof(int64_t) * attribute.ints.size() +
                   sizeof(Value) * attribute.tensors.size();
    for (const std::string& text : attribute.strings) bytes += sizeof(std::string) + text.size();
    for (const DeclaredType& type : attribute.types) bytes += sizeof type + Describe(type).size();
    for (const Graph& graph : attribute.graphs) {
      TENON_CHECK(CountGraph(graph.nodes.size(), depth));
      bytes += sizeof graph + sizeof(ValueId) * (graph.outputs.size() + graph.captures.size());
      for (const ValueInfo& value : graph.values) bytes += sizeof value + value.name.size();
      for (const Node& node : graph.nodes) {
        bytes += node.name.size() + node.domain.size() + node.op_type.size() +
                 sizeof(ValueId) * (node.inputs.size() + node.outputs.size());
        for (const Attribute& inner : node.attributes) TENON_CHECK(CountCopy(inner, depth + 1));
      }
    }
    return source_.CountExpansion(0, bytes);
  }

  Result<ValueId> Define(const std::string& name) {
    if (name.empty()) return InvalidModel("an input or initialiser has no name");
    const auto [entry, is_new] = ids_.try_emplace(name, graph_.values.size());
    if (!is_new) return InvalidModel("value {} is defined twice", Quoted(name));
    return graph_.AddValue(name);
  }

  // kNoValue for an input of a function that its caller left out.
  Result<ValueId> Find(const std::string& name) {
    if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
    if (outer_ == nullptr) {
      return InvalidModel("expected {} to be an input, an initialiser or a node's output",
                          Quoted(name));
    }
    TENON_TRY(const ValueId outer_value, outer_->Find(name));
    return ids_[name] = outer_value == kNoValue ? kNoValue : Inherit(outer_value);
  }

  // What stands here for the caller's capture of that index.
  ValueId FindCallersCapture(size_t index) {
    return outer_ == nullptr ? graph_.captures[index] : Inherit(outer_->FindCallersCapture(index));
  }

  ValueId Inherit(ValueId outer_value) {
    ValueId& value = SlotIn(graph_.captures, outer_->Capture(outer_value));
    if (value == kNoValue) value = graph_.AddValue(outer_->graph_.values[outer_value].name);
    return value;
  }

  static ValueId& SlotIn(std::vector<ValueId>& captures, size_t slot) {
    captures.resize(std::max(captures.size(), slot + 1), kNoValue);
    return captures[slot];
  }

  // The position of `value` among the captures of the node that is being imported.
  size_t Capture(ValueId value) {
    const auto [entry, is_new] = capture_slots_.try_emplace(value, captures_.size());
    if (is_new) captures_.push_back(value);
    return entry->second;
  }

  // Resolve falls back on this type if it cannot work one out.
  void Hint(ValueId value, const DeclaredType& declared) {
    Type& type = graph_.values[value].type;
    if (!type.is_defined()) type = WithoutShape(declared);
  }

  void SetWeight(ValueId value, Constant weight) {
    // Many weights may name one range of a file, so the sums have no other bound.
    info_.weight_count = std::min(info_.weight_count + weight.element_count(), kMaxElements);
    info_.weight_bytes = std::min<int64_t>(info_.weight_bytes + weight.byte_size(), kMaxElements);
    graph_.SetConstant(value, std::make_shared<Constant>(std::move(weight)));
  }

  Status AddInitializer(const std::string& name, Result<Constant> read) {
    TENON_TRY(Constant weight, std::move(read).In("initialiser {}", Quoted(name)));
    TENON_TRY(const ValueId value, Define(name));
    SetWeight(value, std::move(weight));
    return {};
  }

  Status ImportInitializers(const onnx::GraphProto& proto) {
    for (const onnx::TensorProto& tensor : proto.initializer()) {
      TENON_CHECK(AddInitializer(tensor.name(), source_.tensors.ReadInitializer(tensor)));
    }
    for (const onnx::SparseTensorProto& tensor : proto.sparse_initializer()) {
      TENON_CHECK(AddInitializer(tensor.values().name(), source_.tensors.Read(tensor)));
    }
    return {};
  }

  Status ImportInputs(const onnx::GraphProto& proto) {
    std::vector<GraphInput> overridable;
    for (const onnx::ValueInfoProto& declaration : proto.input()) {
      const std::string& name = declaration.name();
      GraphInput input;
      if (const auto found = ids_.find(name);
          found != ids_.end() && graph_.values[found->second].constant) {
        if (info_.ir_version < kOverridableSinceIr || !is_main()) continue;
        input.value = found->second;
        input.default_value = std::move(graph_.values[input.value].constant);
      } else {
        TENON_TRY(input.value, Define(name));
      }

      TENON_TRY(DeclaredType declared, ReadType(declaration.type()).In("input {}", Quoted(name)));
      Type& type = graph_.values[input.value].type;
      type = WithoutShape(declared);
      type.dims = SizesOf(declared);
      const bool has_default = input.default_value != nullptr;
      if (is_main()) {
        for (size_t i = 0; declared.shape && i < declared.shape->size(); ++i) {
          input.dim_names.push_back((*declared.shape)[i].name);
        }
        (has_default ? info_.overridable_inputs : info_.inputs)
            .push_back({name, std::move(declared)});
      }
      (has_default ? overridable : graph_.inputs).push_back(std::move(input));
    }
    graph_.inputs.insert(graph_.inputs.end(), overridable.begin(), overridable.end());
    return {};
  }

  Status AddOutput(const std::string& name) {
    TENON_TRY(graph_.outputs.emplace_back(), Find(name).In("graph output"));
    if (graph_.outputs.back() != kNoValue) return {};
    return InvalidModel("output {} is an input that the caller left out", Quoted(name));
  }

  Status ImportOutputs(const onnx::GraphProto& proto) {
    for (const onnx::ValueInfoProto& output : proto.output()) {
      const std::string& name = output.name();
      TENON_CHECK(AddOutput(name));
      TENON_TRY(DeclaredType declared, ReadType(output.type()).In("output {}", Quoted(name)));
      Hint(graph_.outputs.back(), declared);
      graph_.declared_output_dims.push_back(SizesOf(declared));
      if (is_main()) info_.outputs.push_back({name, std::move(declared)});
    }
    return {};
  }

  Status ImportNode(const onnx::NodeProto& proto) {
    Node node{.name = NameOf(proto),
              .domain = CanonicalDomain(proto.domain()),
              .op_type = proto.op_type()};
    if (node.op_type.empty()) return InvalidModel("node {} has no operator", Quoted(node.name));
    const bool is_constant = node.domain.empty() && node.op_type == "Constant";
    Status status = is_constant ? ImportConstant(proto) : FillNode(proto, node);
    // A line for each level of a runaway recursion would bury the cause.
    constexpr size_t kDeepestLabel = 8;
    if (!status.ok())
      return depth_ < kDeepestLabel ? status.In("{}", Label(node)) : std::move(status);
    if (!node.is_call) ++info_.node_counts[OperatorName(node.domain, node.op_type)];
    if (!is_constant) graph_.nodes.push_back(std::move(node));
    return {};
  }

  Status ImportConstant(const onnx::NodeProto& proto) {
    if (proto.input_size() != 0 || proto.output_size() != 1 || proto.output(0).empty()) {
      return InvalidModel("expected 0 inputs and 1 output, found {} and {}", proto.input_size(),
                          proto.output_size());
    }
    TENON_TRY(const ValueId value, Find(proto.output(0)));
    TENON_TRY(Constant weight, ReadConstant(proto));
    SetWeight(value, std::move(weight));
    return {};
  }

  Result<Constant> ReadConstant(const onnx::NodeProto& proto) {
    // This way a large tensor stays in the file.
    if (proto.attribute_size() == 1 && proto.attribute(0).name() == "value" &&
        proto.attribute(0).has_t()) {
      return source_.tensors.Read(proto.attribute(0).t());
    }
    Node node;
    TENON_CHECK(FillAttributes(proto, node));
    if (node.attributes.size() != 1) {
      return InvalidModel("expected 1 attribute, found {}", node.attributes.size());
    }
    TENON_TRY(Value tensor, ConstantOf(node.attributes[0]));
    return Constant(std::move(tensor));
  }

  Status FindAll(const google::protobuf::RepeatedPtrField<std::string>& names,
                 std::vector<ValueId>& values) {
    for (const std::string& name : names) {
      TENON_TRY(values.emplace_back(), name.empty() ? kNoValue : Find(name));
    }
    return {};
  }

  Status FillNode(const onnx::NodeProto& proto, Node& node) {
    TENON_CHECK(FindAll(proto.input(), node.inputs));
    TENON_CHECK(FindAll(proto.output(), node.outputs));
    TENON_CHECK(FillAttributes(proto, node));
    for (const Opsets* opsets : {source_.opsets.get(), &scope_.opsets}) {
      if (const auto found = opsets->find(node.domain); found != opsets->end())
        node.opset = found->second;
    }
    node.is_call = source_.is_definition && node.domain == kCallDomain;
    const auto function = source_.functions.find({node.domain, node.op_type, proto.overload()});
    if (function == source_.functions.end()) return {};
    return ImportCall(source_, *function->second, node, depth_ + 1);
  }

  Status FillAttributes(const onnx::NodeProto& proto, Node& node) {
    size_t count = 0;
    for (const onnx::AttributeProto& each : proto.attribute())
      count += std::max(each.graphs_size(), 1);
    TENON_CHECK(CheckCount("attributes", count, kMaxAttributes));
    std::unordered_set<std::string_view> names;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      const Status status = names.insert(attribute.name()).second ? AddAttribute(attribute, node)
                                                                  : InvalidModel("is given twice");
      if (!status.ok()) return status.In("attribute {}", Quoted(attribute.name()));
    }
    node.captures = std::exchange(captures_, {});
    capture_slots_ = {};
    for (Attribute& attribute : node.attributes) {
      for (Graph& graph : attribute.graphs) graph.captures.resize(node.captures.size(), kNoValue);
    }
    return {};
  }

  Result<Attribute> Read(const onnx::AttributeProto& proto) {
    return ReadAttribute(proto, source_.tensors, [&](const onnx::GraphProto& graph) {
      return GraphImporter(source_, scope_, depth_ + 1, this).Import(graph);
    });
  }

  // A reference to an attribute that the caller leaves out, and that has no default, adds nothing.
  Status AddAttribute(const onnx::AttributeProto& proto, Node& node) {
    const std::string& reference = proto.ref_attr_name();
    if (reference.empty()) {
      TENON_TRY(node.attributes.emplace_back(), Read(proto));
      return {};
    }
    if (scope_.caller == nullptr) {
      return InvalidModel("refers to an attribute of a function, but is not in one");
    }
    if (const Attribute* given = scope_.caller->FindAttribute(reference)) {
      TENON_CHECK(CountCopy(*given, depth_ + 1));
      for (Graph& graph : node.attributes.emplace_back(*given).graphs) Recapture(graph);
    } else {
      const auto& defaults = scope_.function->attribute_proto();
      const auto fallback = std::ranges::find(defaults, reference, &onnx::AttributeProto::name);
      if (fallback == defaults.end()) return {};
      TENON_TRY(node.attributes.emplace_back(), Read(*fallback));
    }
    node.attributes.back().name = proto.name();
    return {};
  }

  // Moves a subgraph of the caller to the node that is being imported.
  void Recapture(Graph& graph) {
    const std::vector<ValueId> captures = std::exchange(graph.captures, {});
    for (size_t i = 0; i < captures.size(); ++i) {
      if (captures[i] != kNoValue)
        SlotIn(graph.captures, Capture(FindCallersCapture(i))) = captures[i];
    }
  }

  Source& source_;
  ModelInfo& info_ = source_.info;
  const Scope& scope_;
  const size_t depth_;
  GraphImporter* const outer_;
  Graph graph_;
  std::pmr::monotonic_buffer_resource memory_;
  // The keys point into the model's protobuf.
  std::pmr::unordered_map<std::string_view, ValueId> ids_{&memory_};
  std::vector<ValueId> captures_;  // Of the node that is being imported.
  std::unordered_map<ValueId, size_t> capture_slots_;
};

}  // namespace

Result<Graph> ImportGraph(const onnx::ModelProto& model, TensorReader& tensors, ModelInfo& info) {
  TENON_CHECK(CheckCount("opset imports", model.opset_import_size(), kMaxOpsets));
  Source source{info, tensors};
  for (const onnx::FunctionProto& function : model.functions()) {
    TENON_CHECK(CheckCount("opset imports", function.opset_import_size(), kMaxOpsets));
    TENON_CHECK(CheckCount("attributes", function.attribute_proto_size(), kMaxAttributes));
    const std::string domain = CanonicalDomain(function.domain());
    if (!source.functions.try_emplace({domain, function.name(), function.overload()}, &function)
             .second) {
      return InvalidModel("function {} is defined twice",
                          Quoted(OperatorName(domain, function.name())));
    }
  }
  return GraphImporter(source, {}, /*depth=*/0).Import(model.graph());
}

Status ImportDefinition(const onnx::FunctionProto& function, Node& node) {
  const ModelSource no_file;
  ModelInfo info;
  TensorReader tensors(no_file, nullptr);
  Source source{.info = info, .tensors = tensors, .is_definition = true};
  return GraphImporter::ImportCall(source, function, node, /*depth=*/1);
}

}  // namespace tenon::core
