#include "graph/resolve.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "base/text.h"
#include "graph/calls.h"
#include "graph/content.h"
#include "graph/control_flow.h"
#include "graph/rules/inference.h"
#include "graph/schema.h"
#include "graph/simplify.h"

namespace tenon::core {
namespace {

bool IsWhollyDefined(const Type& type) {
  return type.is_defined() && std::all_of(type.item.begin(), type.item.end(), IsWhollyDefined);
}

bool Fits(const Constant& tensor, const Type& type) {
  if (!type.is_tensor() || type.element_type != tensor.type()) return false;
  return !type.dims ||
         std::equal(type.dims->begin(), type.dims->end(), tensor.shape().begin(),
                    tensor.shape().end(), [](int64_t a, int64_t b) { return a < 0 || a == b; });
}

// Whether a tensor could have all the sizes among `dims`.
bool CouldExist(Shape dims) {
  std::erase_if(dims, [](int64_t dim) { return dim < 0; });
  return CheckedElementCount(dims).has_value();
}

// Drops each symbol of `type` that is not among `known`.
void KeepSymbols(Type& type, const std::set<int64_t>& known) {
  for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
    int64_t& dim = (*type.dims)[axis];
    if (dim < 0 && !known.contains(dim)) dim = TENON_UNKNOWN;
  }
  for (Type& item : type.item) KeepSymbols(item, known);
}

struct UnknownOperator {
  std::string note;
  std::string first_node;
  size_t count = 0;
};

// What the resolvers of a graph and of its subgraphs share.
struct Findings {
  size_t room_to_fold;
  SchemaChecker schemas;
  std::map<std::string, UnknownOperator> unknown;  // By OperatorName.
};

class Resolver {
 public:
  Resolver(Graph& graph, const ResolveOptions& options, Findings& findings)
      : graph_(graph), options_(options), findings_(findings) {}

  Status ResolveInputs() {
    for (const GraphInput& input : graph_.inputs) {
      TENON_CHECK(ResolveInput(input).In("input {}", Quoted(graph_.values[input.value].name)));
    }
    return {};
  }

  // Unknown operators are noted, and are no failure.
  Status ResolveNodes() {
    // Dimensions of one name do not share a symbol: models reuse names for different sizes.
    for (const GraphInput& input : graph_.inputs) NameUnknownDims(input.value);
    for (const ValueId capture : graph_.captures) {
      if (capture != kNoValue) NameUnknownDims(capture);
    }
    if (options_.simplify) simplifier_.emplace(graph_, options_.fold, findings_.room_to_fold);
    pending_.reserve(graph_.nodes.size());
    Enqueue(graph_.nodes);
    for (const ValueId output : graph_.outputs) is_output_[output] = true;

    while (!pending_.empty()) {
      Node node = std::move(pending_.back());
      pending_.pop_back();
      // After an unknown operator, types are guesses that may be the real cause of a failure.
      if (const Status status = Visit(node); !status.ok() && unknown_.empty()) {
        return status.In("{}", Label(node));
      }
    }
    if (!simplifier_ || !unknown_.empty()) return {};
    for (const Node& node : simplifier_->Finish()) NoteRemoved(node, "unused");
    return {};
  }

 private:
  // Takes the nodes, which come next. They, and the values that have been added to the graph, are
  // new.
  void Enqueue(std::vector<Node>& nodes) {
    for (size_t id = is_output_.size(); id < graph_.values.size(); ++id) {
      TrackContent(graph_.values[id]);
    }
    is_output_.resize(graph_.values.size());
    if (simplifier_) simplifier_->Expect(nodes);
    std::move(nodes.rbegin(), nodes.rend(), std::back_inserter(pending_));
    nodes.clear();
  }

  // Unless it fails, it moves from `node`.
  Status Visit(Node& node) {
    if (simplifier_) simplifier_->Redirect(node);
    if (node.is_call) return VisitCall(node);
    TENON_TRY(const int64_t opset, OpsetFor(node));
    TENON_TRY(std::optional<std::vector<Type>> types, findings_.schemas.Check(graph_, node, opset));
    const bool is_standard = types.has_value();
    const bool may_simplify = simplifier_ && is_standard && unknown_.empty();
    if (may_simplify && simplifier_->ChooseBranch(node)) return VisitCall(node);
    if (!is_standard) {
      TENON_TRY(types, InferWithCatalog(node, opset));
    } else if (IsControlFlow(node)) {
      TENON_TRY(types, ResolveControlFlow(graph_, node, [&](Graph& body) {
                  return Resolver(body, options_, findings_).ResolveNodes();
                }));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue)
        TENON_CHECK(SetType(node.outputs[i], std::move((*types)[i])));
    }
    if (is_standard) InferShapes(graph_, node);
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) NameUnknownDims(output);
    }
    if (const char* fate = may_simplify ? simplifier_->Absorb(node) : nullptr) {
      NoteRemoved(node, fate);
    } else {
      graph_.nodes.push_back(std::move(node));
    }
    return {};
  }

  void NoteRemoved(const Node& node, const char* fate) const {
    if (options_.removed != nullptr) options_.removed->emplace_back(node, fate);
  }

  Status VisitCall(Node& call) {
    TENON_TRY(std::vector<Node> nodes, Inline(graph_, call));
    NoteRemoved(call, "expanded");
    Enqueue(nodes);
    if (simplifier_) simplifier_->ReleaseInputs(call);
    return {};
  }

  Status ResolveInput(const GraphInput& input) {
    Type& type = graph_.values[input.value].type;
    if (!IsWhollyDefined(type)) {
      return InvalidModel("expected a tensor, sequence, map or optional of a known type, found {}",
                          Describe(type));
    }
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const auto fixed = options_.fixed_dims.find(input.dim_names[axis]);
      if (fixed == options_.fixed_dims.end() || fixed->first.empty()) continue;
      if (fixed->second < 0) {
        return InvalidArgument("dimension {}: expected a size of 0 or more, found {}",
                               Quoted(fixed->first), fixed->second);
      }
      (*type.dims)[axis] = fixed->second;
    }
    if (type.dims && !CouldExist(*type.dims)) {
      return InvalidModel("{} has too many elements", Describe(type));
    }
    if (input.default_value && !Fits(*input.default_value, type)) {
      return InvalidModel("expected its initialiser to be {}, found {}{}", Describe(type),
                          input.default_value->type(), input.default_value->shape());
    }
    return {};
  }

  void NameUnknownDims(ValueId value) {
    std::optional<Shape>& dims = graph_.values[value].type.dims;
    if (!dims) return;
    if (dims->size() > kMaxRank) return dims.reset();
    const bool could_exist = CouldExist(*dims);
    for (size_t axis = 0; axis < dims->size(); ++axis) {
      int64_t& dim = (*dims)[axis];
      if (dim == TENON_UNKNOWN || !could_exist) dim = EncodeDim(graph_.symbols->Leaf(value, axis));
    }
  }

  Result<int64_t> OpsetFor(const Node& node) const {
    const std::optional<int64_t> newest = NewestOpset(node.domain);
    const std::string_view domain = node.domain.empty() ? "ai.onnx" : std::string_view(node.domain);
    if (!node.opset) {
      if (newest) return InvalidModel("the model imports no opset of \"{}\"", domain);
      // ONNX Runtime lets models leave out the domains of custom operators, and many do.
      return std::numeric_limits<int32_t>::max();
    }
    if (newest && *node.opset > *newest && !options_.allow_newer_opsets) {
      return NotImplemented(
          "expected opset {} of \"{}\" or an older one, found opset {}; to try it anyway, pass "
          "--allow-newer-opsets, or set the config entry session.allow_released_opsets_only to 0",
          *newest, domain, *node.opset);
    }
    return *node.opset;
  }

  Status SetType(ValueId value, Type inferred) {
    Type& type = graph_.values[value].type;  // As declared, so far.
    if (!inferred.is_defined()) return {};
    // Callers size their buffers by what the model declares for its outputs.
    if (is_output_[value] && IsWhollyDefined(type) && !SameType(type, inferred)) {
      return InvalidModel("output {}: the model declares {}, but the node gives {}",
                          Quoted(graph_.values[value].name), Describe(type), Describe(inferred));
    }
    type = std::move(inferred);
    return {};
  }

  // The types are undefined if nobody knows the operator.
  Result<std::vector<Type>> InferWithCatalog(Node& node, int64_t opset) {
    const std::optional<int32_t> version =
        options_.catalog != nullptr ? options_.catalog->Find(node.domain, node.op_type, opset)
                                    : std::nullopt;
    if (!version) NoteUnknown(node);
    // A plugin is not asked about inputs whose types are missing.
    if (!unknown_.empty()) return std::vector<Type>(node.outputs.size());

    node.version = *version;
    TENON_TRY(std::vector<Type> types, options_.catalog->Infer(graph_, node));
    types.resize(node.outputs.size());
    std::set<int64_t> input_dims;
    for (const ValueId input : node.Reads()) {
      const std::optional<Shape>& dims = graph_.values[input].type.dims;
      if (dims) input_dims.insert(dims->begin(), dims->end());
    }
    for (Type& type : types) KeepSymbols(type, input_dims);
    return types;
  }

  void NoteUnknown(const Node& node) {
    const std::string name = OperatorName(node.domain, node.op_type);
    UnknownOperator& unknown = unknown_[name];
    if (unknown.count++ > 0) return;
    unknown.first_node = node.name;
    if (NewestOpset(node.domain)) unknown.note = Format("not in opset {}; ", *node.opset);
  }

  Graph& graph_;
  const ResolveOptions& options_;
  Findings& findings_;
  std::map<std::string, UnknownOperator>& unknown_ = findings_.unknown;
  std::optional<Simplifier> simplifier_;
  std::vector<Node> pending_;  // The next is last.
  std::vector<bool> is_output_;
};

Status ReportUnknown(const std::map<std::string, UnknownOperator>& operators) {
  std::string list;
  for (const auto& [name, unknown] : operators) {
    if (name.starts_with("com.microsoft.nchwc.") || name == "com.microsoft.EPContext") {
      return NotImplemented(
          "{} (node {}): ONNX Runtime has optimised or compiled this model for one machine, so use "
          "the model that it was made from",
          Printable(name), Quoted(unknown.first_node));
    }
    const std::string others = unknown.count > 1 ? Format(" and {} more", unknown.count - 1) : "";
    AppendItem(list, Format("{} ({}node {}{})", Printable(name), unknown.note,
                            Quoted(unknown.first_node), others));
  }
  return NotImplemented("unknown operator{}, defined neither by ONNX nor by a plugin: {}",
                        operators.size() > 1 ? "s" : "", list);
}

}  // namespace

Status Resolve(Graph& graph, const ResolveOptions& options) {
  Findings findings{2 * options.weight_bytes + kTotalFoldSlackBytes};
  Resolver resolver(graph, options, findings);
  TENON_CHECK(resolver.ResolveInputs());
  TENON_CHECK(resolver.ResolveNodes());
  return findings.unknown.empty() ? Status() : ReportUnknown(findings.unknown);
}

}  // namespace tenon::core
