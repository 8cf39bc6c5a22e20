// A provider's operators: which nodes it takes, and how each becomes steps.
//
//   Status LowerFlatten(Lowering& op) {
//     TENON_TRY(const int64_t axis, op.attributes().Int("axis", 1));
//     return op.Emit([=](PrepareContext& context) -> Result<Task> { ... });
//   }
//   ops.Add("Flatten", Since{1}, kAnyType, LowerFlatten);
#pragma once

#include <tenon/plugin/builder.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "kit/graph.h"
#include "kit/type_set.h"

namespace tenon::plugin {
class Plugin;
class Selection;
struct OperatorSupport;
}  // namespace tenon::plugin

namespace tenon::kit {

using plugin::Prepare;
using plugin::PrepareContext;
using plugin::RunContext;
using plugin::Task;

struct Schema;

// Indices count the node's inputs, and may name ones that are left out.
struct EmitOptions {
  std::vector<size_t> read_in_prepare;
  // Inputs that the step does without, such as weights that it has packed. They appear left out.
  std::vector<size_t> omit;
  bool shapes_from_run = false;
  // In place of the node's own, which the indices then count.
  std::optional<std::vector<const Value*>> inputs;
};

// One node on its way to becoming steps. Valid until the lowering function returns.
class Lowering {
 public:
  Lowering(Graph& graph, const Node& node, bool recordable)
      : graph_(graph), node_(node), recordable_(recordable) {}

  Graph& graph() const { return graph_; }
  plugin::Builder& builder() const { return graph_.builder(); }
  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes(); }
  // Null if left out or past the end.
  const Value* input(size_t i) const { return node_.input(i); }
  const Value* output(size_t i) const { return node_.output(i); }

  // For an operator with any number of inputs, whose schema lets a model leave one out.
  Status ExpectEveryInput() const;

  // Adds the step that has the node's name, inputs and outputs.
  Status Emit(Prepare prepare, const EmitOptions& options = {}) const;

 private:
  Graph& graph_;
  const Node& node_;
  bool recordable_;
};

// The lowering of an operator with no attributes.
LowerFunction LowerTo(Result<Task> (*prepare)(PrepareContext& context), EmitOptions options = {});

// For a lowering that needs a setting of its provider's: With(isa, LowerConv).
template <class Setting>
LowerFunction With(Setting setting, Status (*lower)(Lowering& op, Setting setting)) {
  return [=](Lowering& op) { return lower(op, setting); };
}

// Fails, with the reason, for a node that the provider should leave to others.
using AcceptFunction = Status (*)(const TenonNode& node);

// Removes `node` from the graph, and puts nodes of other operators in its place.
using RewriteFunction = Status (*)(Graph& graph, Node& node);

// The oldest form of an operator that is taken. AdaptOpsets brings it up to date.
struct Since {
  int32_t version;
};

// The newest opset whose forms the kit knows.
inline constexpr int32_t kNewestOpset = 27;

// Filled once; after that any thread may use it.
class OpTable {
 public:
  // `op` is as Node::op. `types` is what the node's first input may hold. The host has already
  // checked the others against the schema.
  void Add(const char* op, Since since, TypeSet types, LowerFunction lower,
           AcceptFunction accept = nullptr);
  // An operator that ONNX does not define. `schema` must last as long as the process.
  void Add(const Schema& schema, LowerFunction lower, AcceptFunction accept = nullptr);
  // One that is only another spelling of operators in the table. See Rewrite.
  void AddRewrite(const Schema& schema, RewriteFunction rewrite, AcceptFunction accept = nullptr);
  // For an operator that was added, and some of whose nodes `rewrite` replaces.
  void SetRewrite(const char* op, RewriteFunction rewrite) { entries_.at(op).rewrite = rewrite; }
  // An operator that only passes make, and that no model can name.
  void AddPrivate(const char* op, LowerFunction lower);

  // Gives the host the schemas that were added.
  void DefineOperators(plugin::Plugin& plugin) const;
  std::vector<plugin::OperatorSupport> ListOperators() const;

  // Takes or refuses each node. `accept` has the last word on those that the table would take.
  void Select(const TenonGraph& graph, plugin::Selection& selection,
              AcceptFunction accept = nullptr) const;
  // Whether `op` was added with kHalvesViaFloat32.
  bool WidensHalves(const std::string& op) const;
  // Replaces the nodes of operators that were added with AddRewrite. A provider calls it after
  // WidenHalves and before its fusions, optimising or not.
  Status Rewrite(Graph& graph) const;
  // Emits the steps of every node, all with TENON_STEP_RECORDABLE or none.
  Status Lower(Graph& graph, bool recordable = false) const;

 private:
  struct Entry {
    std::optional<Since> since;  // Empty for a private operator.
    TypeSet types;
    LowerFunction lower;
    AcceptFunction accept;
    const Schema* schema;
    RewriteFunction rewrite;
  };

  Status Accept(const TenonNode& node) const;

  std::unordered_map<std::string, Entry> entries_;
};

// The position of a string attribute among `choices`, as an enumerator. The default is the first.
Result<int> IndexOfChoice(const Attributes& attributes, std::string_view name,
                          std::initializer_list<std::string_view> choices);
template <class Enum>
Result<Enum> ParseChoice(const Attributes& attributes, std::string_view name,
                         std::initializer_list<std::string_view> choices) {
  TENON_TRY(const int index, IndexOfChoice(attributes, name, choices));
  return static_cast<Enum>(index);
}

// A failure with the operator and name of the node that `node` stands for before its message.
Status InNode(const Status& status, const Node& node);

}  // namespace tenon::kit
