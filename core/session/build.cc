#include "session/build.h"

#include <algorithm>

#include "base/text.h"
#include "graph/inner_values.h"
#include "graph/save.h"
#include "graph/schema.h"
#include "session/compiler.h"
#include "session/frame.h"

namespace tenon::core {
namespace {

// Compiles and runs a graph that has no inputs. It shares nothing, so it may be called at any time.
Result<std::vector<Value>> Evaluate(Graph graph, const Providers& providers,
                                    const std::shared_ptr<ThreadPool>& pool) {
  PluginOperators operators(providers);
  operators.KeepLibrariesClosed();
  TENON_TRY(const Placement placement, Place(std::move(graph), providers, operators, {}));
  const Execution plain{.optimize = false, .pool = pool};
  TENON_TRY(Program program, Compile(placement, providers, plain));
  const Executable executable(std::move(program), plain);
  Frame frame(executable);
  TENON_CHECK(frame.Execute({}));
  std::vector<Value> outputs(placement.graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    TENON_TRY(const Value output, frame.streams().Fetch(frame.output(i)));
    TENON_TRY(outputs[i], output.Retain());
  }
  return outputs;
}

void FixDims(std::vector<DeclaredValue>& values, const std::map<std::string, int64_t>& sizes) {
  for (DeclaredValue& value : values) {
    if (!value.type.shape) continue;
    for (DeclaredDim& dim : *value.type.shape) {
      const auto fixed = sizes.find(dim.name);
      if (fixed != sizes.end() && !dim.name.empty()) dim = {fixed->second, "", dim.denotation};
    }
  }
}

// Adds the names of the dimensions that it fixes to `named`.
Status FixDenotedDims(DeclaredValue& input, Shape& dims,
                      const std::map<std::string, int64_t>& sizes,
                      std::map<std::string, int64_t>& named) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    DeclaredDim& dim = (*input.type.shape)[axis];
    const auto fixed = sizes.find(LowerCase(dim.denotation));
    if (fixed == sizes.end() || dim.denotation.empty()) continue;
    if (dim.size >= 0 && dim.size != fixed->second) {
      return InvalidArgument("input {}: its dimension {} is to be {}, but the model fixes it at {}",
                             Quoted(input.name), Quoted(dim.denotation), fixed->second, dim.size);
    }
    named.emplace(std::exchange(dim.name, {}), fixed->second);
    dims[axis] = dim.size = fixed->second;
  }
  return {};
}

// Resolve does the same to the graph for the dimensions that are fixed by name.
Status FixDims(Model& model, const SessionOptions& options) {
  std::map<std::string, int64_t> of_outputs = options.fixed_dims;
  auto input = model.graph.inputs.begin();
  for (auto* list : {&model.info.inputs, &model.info.overridable_inputs}) {
    FixDims(*list, options.fixed_dims);
    for (DeclaredValue& declared : *list) {
      std::optional<Shape>& dims = model.graph.values[input++->value].type.dims;
      if (dims) TENON_CHECK(FixDenotedDims(declared, *dims, options.fixed_denotations, of_outputs));
    }
  }
  FixDims(model.info.outputs, of_outputs);
  return {};
}

// Programs size their buffers by this, so what the model leaves out is taken from the graph.
void CompleteOutputs(Model& model) {
  for (size_t i = 0; i < model.info.outputs.size(); ++i) {
    DeclaredType& declared = model.info.outputs[i].type;
    DeclaredType inferred = Declare(model.graph.values[model.graph.outputs[i]].type);
    if (declared.kind != ValueKind::kTensor) continue;
    if (declared.element_type == ElementType::kUndefined) {
      declared = std::move(inferred);
    } else if (!declared.shape) {
      declared.shape = std::move(inferred.shape);
    }
  }
}

// Steps and explanations repeat the names of their operands.
Status ChargeFor(const Graph& graph, Charge& charge) {
  constexpr size_t kBytesOfANode = 2048;
  constexpr size_t kBytesOfAnOperand = 256;
  constexpr size_t kCopiesOfAName = 4;
  for (const Node& node : graph.nodes) {
    size_t bytes = kBytesOfANode + kCopiesOfAName * node.name.size();
    for (const std::vector<ValueId>* operands : {&node.inputs, &node.captures, &node.outputs}) {
      for (const ValueId id : *operands) {
        bytes += kBytesOfAnOperand +
                 (id != kNoValue ? kCopiesOfAName * graph.values[id].name.size() : 0);
      }
    }
    TENON_CHECK(charge.Add(bytes));
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& body : attribute.graphs) TENON_CHECK(ChargeFor(body, charge));
    }
  }
  return {};
}

}  // namespace

Result<Built> Build(Model& model, const ProviderChoice& providers, const SessionOptions& options,
                    Cache* cache) {
  const Execution& execution = options.execution;
  TENON_CHECK(FixDims(model, options));
  PluginOperators operators(providers.all, options.libraries);
  std::vector<RemovedNode> removed;
  ResolveOptions resolve{.fixed_dims = options.fixed_dims,
                         .catalog = &operators,
                         .simplify = execution.optimize,
                         .allow_newer_opsets = options.allow_newer_opsets,
                         .weight_bytes = static_cast<size_t>(model.info.weight_bytes),
                         .removed = &removed};
  const auto reference = std::ranges::find_if(providers.all, &Provider::is_reference);
  if (reference != providers.all.end()) {
    resolve.fold = [&](Graph one_node) {
      return Evaluate(std::move(one_node), {*reference}, execution.pool);
    };
  }
  TENON_CHECK(AddOutputs(model.graph, options.extra_outputs, resolve, model.info.outputs));
  TENON_CHECK(Resolve(model.graph, resolve));
  Charge structure(Budget::Current());
  TENON_CHECK(ChargeFor(model.graph, structure).In("the graph"));
  CompleteOutputs(model);
  if (options.simplified_model) {
    TENON_CHECK(SaveModel(model, *options.simplified_model).In("saving the optimised model"));
  }
  Result<Placement> placement =
      Place(std::move(model.graph), providers.offered, operators, resolve);
  if (!placement.ok()) {
    const bool is_why = providers.all.size() > providers.offered.size() &&
                        placement.status().code() == ErrorCode::kNotImplemented;
    return is_why ? placement.status().In("fallback is forbidden") : std::move(placement).status();
  }
  TENON_TRY(Program program, Compile(*placement, providers.offered, execution, cache));
  Explanation explanation = Explain(*placement, program, operators, removed);
  CheckExclusions(providers.offered, explanation.nodes);
  return Built{std::move(program), std::move(explanation), std::move(structure)};
}

Model ModelOfNode(Node node, std::span<const Value> inputs,
                  const std::vector<std::string>& output_names) {
  Model model;
  Graph& graph = model.graph;
  graph.opsets =
      std::make_shared<Opsets>(Opsets{{node.domain, *node.opset}, {"", *NewestOpset("")}});
  for (const Value& input : inputs) {
    ValueId& id = node.inputs.emplace_back(kNoValue);
    if (input.is_none()) continue;
    const Type type{.element_type = input.type(),
                    .dims = Shape(input.shape().size(), TENON_UNKNOWN)};
    id = graph.AddValue(Format("input {}", node.inputs.size() - 1), type);
    graph.inputs.push_back({id});
    model.info.inputs.push_back({graph.values[id].name, Declare(type)});
  }
  for (const std::string& name : output_names) node.outputs.push_back(graph.AddValue(name));
  graph.nodes.push_back(std::move(node));
  return model;
}

}  // namespace tenon::core
