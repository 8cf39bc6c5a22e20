#include "kit/op_table.h"

#include <tenon/plugin/entry.h>

#include "kit/schema.h"

namespace tenon::kit {
namespace {

ValueId IdOf(const Value* value) { return value != nullptr ? value->id : kNoValue; }

Status ExpectTensors(plugin::ValueList values) {
  for (const TenonValueInfo* value : values) {
    if (value == nullptr) continue;
    if (value->type->kind != TENON_KIND_TENSOR) {
      return NotImplemented("value \"{}\": expected a tensor, found {}", value->name,
                            static_cast<ValueKind>(value->type->kind));
    }
    if (!kAnyType.Has(plugin::ElementTypeOf(*value))) {
      return NotImplemented("value \"{}\": expected a known element type, found number {}",
                            value->name, value->type->element_type);
    }
  }
  return {};
}

}  // namespace

Status Lowering::ExpectEveryInput() const {
  for (size_t i = 0; i < node_.inputs().size(); ++i) {
    if (input(i) == nullptr) return InvalidModel("input {}: expected a tensor, found none", i);
  }
  return {};
}

Status Lowering::Emit(Prepare prepare, const EmitOptions& options) const {
  plugin::Step step{.name = node_.label.empty() ? node_.op : node_.label,
                    .nodes = node_.sources,
                    .prepare = std::move(prepare),
                    .shapes_from_run = options.shapes_from_run,
                    .recordable = recordable_};
  const std::vector<const Value*> inputs = options.inputs.value_or(
      std::vector<const Value*>(node_.inputs().begin(), node_.inputs().end()));
  for (const Value* value : inputs) step.inputs.emplace_back(IdOf(value));
  for (const Value* value : node_.outputs()) step.outputs.push_back(IdOf(value));
  const auto has = [&](size_t i) { return i < inputs.size() && inputs[i] != nullptr; };
  for (const size_t i : options.read_in_prepare) {
    if (has(i)) step.inputs[i].flags = TENON_INPUT_READ_IN_PREPARE;
  }
  for (const size_t i : options.omit) {
    if (has(i)) step.inputs[i] = kNoValue;
  }
  return builder().AddStep(std::move(step));
}

LowerFunction LowerTo(Result<Task> (*prepare)(PrepareContext& context), EmitOptions options) {
  return
      [prepare, options = std::move(options)](Lowering& op) { return op.Emit(prepare, options); };
}

void OpTable::Add(const char* op, Since since, TypeSet types, LowerFunction lower,
                  AcceptFunction accept) {
  entries_[op] = {since, types, std::move(lower), accept};
}

void OpTable::Add(const Schema& schema, LowerFunction lower, AcceptFunction accept) {
  const std::string op = OpNameOf({.domain = schema.domain, .op_type = schema.op_type});
  entries_[op] = {Since{1}, schema.inputs.front().type.types, std::move(lower), accept, &schema};
}

void OpTable::AddRewrite(const Schema& schema, RewriteFunction rewrite, AcceptFunction accept) {
  Add(schema, nullptr, accept);
  entries_[OpNameOf({.domain = schema.domain, .op_type = schema.op_type})].rewrite = rewrite;
}

void OpTable::DefineOperators(plugin::Plugin& plugin) const {
  for (const auto& [op, entry] : entries_) {
    if (entry.schema == nullptr) continue;
    plugin.AddOperator({.domain = entry.schema->domain,
                        .op_type = entry.schema->op_type,
                        .infer = std::bind_front(&Schema::Infer, entry.schema)});
  }
}

std::vector<plugin::OperatorSupport> OpTable::ListOperators() const {
  std::vector<plugin::OperatorSupport> list;
  for (const auto& [op, entry] : entries_) {
    if (!entry.since) continue;
    const size_t dot = op.rfind('.');
    list.push_back({dot == std::string::npos ? "" : op.substr(0, dot), op.substr(dot + 1),
                    entry.since->version, entry.types.bits()});
  }
  return list;
}

void OpTable::AddPrivate(const char* op, LowerFunction lower) {
  entries_[op] = {.lower = std::move(lower)};
}

Status OpTable::Accept(const TenonNode& node) const {
  const auto found = entries_.find(OpNameOf(node));
  if (found == entries_.end() || !found->second.since) {
    return NotImplemented("the operator is not implemented");
  }
  const Entry& entry = found->second;
  if (node.version < entry.since->version || node.version > kNewestOpset) {
    return NotImplemented("expected a form from opset {} to {}, found that of opset {}",
                          entry.since->version, kNewestOpset, node.version);
  }
  if (!entry.types.has_containers()) {
    TENON_CHECK(ExpectTensors(plugin::Inputs(node)));
    TENON_CHECK(ExpectTensors(plugin::Outputs(node)));
  }
  const TenonValueInfo* first = node.input_count > 0 ? node.inputs[0] : nullptr;
  if (first != nullptr && first->type->kind == TENON_KIND_TENSOR) {
    TENON_CHECK(
        ExpectType(plugin::ElementTypeOf(*first), entry.types).In("input \"{}\"", first->name));
  }
  return entry.accept != nullptr ? entry.accept(node) : Status();
}

void OpTable::Select(const TenonGraph& graph, plugin::Selection& selection,
                     AcceptFunction accept) const {
  for (size_t i = 0; i < graph.node_count; ++i) {
    Status verdict = Accept(*graph.nodes[i]);
    if (verdict.ok() && accept != nullptr) verdict = accept(*graph.nodes[i]);
    if (verdict.ok()) {
      selection.Take(i);
    } else {
      selection.Refuse(i, verdict.message());
    }
  }
}

bool OpTable::WidensHalves(const std::string& op) const {
  const auto found = entries_.find(op);
  return found != entries_.end() && found->second.types.via_float32();
}

// In rounds, since a rewrite may make nodes that need one themselves.
Status OpTable::Rewrite(Graph& graph) const {
  for (bool changed = true; changed;) {
    changed = false;
    for (Node* node : graph.Nodes()) {
      const auto found = entries_.find(node->op);
      if (node->removed() || found == entries_.end() || found->second.rewrite == nullptr) continue;
      const std::string op = node->op;
      TENON_CHECK(InNode(found->second.rewrite(graph, *node), *node));
      changed = changed || node->removed() || node->op != op;
    }
  }
  return {};
}

Status OpTable::Lower(Graph& graph, bool recordable) const {
  graph.RemoveUnused();
  for (const Node* node : graph.Nodes()) {
    const auto found = entries_.find(node->op);
    if (!node->lower && found == entries_.end()) {
      return InNode(NotImplemented("it needs {}, which is not implemented", node->op), *node);
    }
    Lowering lowering(graph, *node, recordable);
    const LowerFunction& lower = node->lower ? node->lower : found->second.lower;
    TENON_CHECK(InNode(lower(lowering), *node));
  }
  return {};
}

Result<int> IndexOfChoice(const Attributes& attributes, std::string_view name,
                          std::initializer_list<std::string_view> choices) {
  TENON_TRY(const std::string given, attributes.String(name, *choices.begin()));
  std::string expected;
  for (const std::string_view& choice : choices) {
    if (choice == given) return static_cast<int>(&choice - choices.begin());
    AppendItem(expected, choice);
  }
  return InvalidModel("attribute \"{}\": expected one of {}, found \"{}\"", name, expected, given);
}

Status InNode(const Status& status, const Node& node) {
  const TenonNode& source = *node.sources.front();
  if (*source.name == '\0') return status.In("{}", source.op_type);
  return status.In("{} \"{}\"", source.op_type, source.name);
}

}  // namespace tenon::kit
