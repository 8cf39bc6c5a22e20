#include "graph/schema.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "graph/import/declarations.h"
#include "graph/output_types.h"
#include "graph/schema_index.h"

namespace tenon::core {
namespace {

using Parameter = onnx::OpSchema::FormalParameter;

const onnx::OpSchema* FindSchema(const Node& node, int64_t opset) {
  return FindOnnxSchema(node.domain, node.op_type, opset);
}

Status CheckCount(std::string_view what, size_t found, int min, int max) {
  if (std::cmp_greater_equal(found, min) && std::cmp_less_equal(found, max)) return {};
  const std::string expected = min == max ? Format("{}", min)
                               : max == std::numeric_limits<int>::max()
                                   ? Format("at least {}", min)
                                   : Format("{} to {}", min, max);
  return InvalidModel("expected {} {}{}, found {}", expected, what, max == 1 ? "" : "s", found);
}

const std::string& KindName(int32_t kind) {
  return onnx::AttributeProto::AttributeType_Name(
      static_cast<onnx::AttributeProto::AttributeType>(kind));
}

// The last parameter may be variadic.
const Parameter& ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  return parameters[std::min(index, parameters.size() - 1)];
}

std::string Join(const std::set<std::string>& names) {
  std::string list;
  for (const std::string& name : names) AppendItem(list, name);
  return list;
}

}  // namespace

class SchemaChecker::NodeCheck {
 public:
  NodeCheck(SchemaChecker& checker, const onnx::OpSchema& schema, const Graph& graph,
            const Node& node)
      : checker_(checker), schema_(schema), graph_(graph), node_(node) {}

  Result<std::vector<Type>> Run() {
    TENON_CHECK(CheckCount("input", node_.inputs.size(), schema_.min_input(), schema_.max_input()));
    TENON_CHECK(
        CheckCount("output", node_.outputs.size(), schema_.min_output(), schema_.max_output()));
    TENON_CHECK(CheckAttributes());
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const Parameter& parameter = ParameterAt(schema_.inputs(), i);
      TENON_CHECK(CheckInput(parameter, node_.inputs[i]).In("input \"{}\"", parameter.GetName()));
    }
    TENON_CHECK(CheckRelatedInputs(graph_, node_));
    std::vector<Type> types;
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      TENON_TRY(types.emplace_back(), OutputType(i));
    }
    return types;
  }

 private:
  struct Binding {
    const Type* type;
    const Parameter* parameter;
  };

  const Type& TypeNamed(onnx::DataType name) {
    const auto [entry, is_new] = checker_.types_.try_emplace(name);
    if (is_new) {
      entry->second = WithoutShape(*ReadType(onnx::Utils::DataTypeUtils::ToTypeProto(name)));
    }
    return entry->second;
  }

  Status CheckAllowed(const Parameter& parameter, const Type& type) {
    for (const onnx::DataType allowed : parameter.GetTypes()) {
      if (SameType(TypeNamed(allowed), type)) return {};
    }
    std::set<std::string> names;
    for (const onnx::DataType allowed : parameter.GetTypes()) {
      names.insert(Describe(TypeNamed(allowed)));
    }
    return InvalidModel("expected {}{}, found {}", names.size() > 1 ? "one of " : "", Join(names),
                        Describe(WithoutShape(type)));
  }

  Status CheckAttributes() const {
    const auto& known = schema_.attributes();
    for (const Attribute& attribute : node_.attributes) {
      const auto found = known.find(attribute.name);
      if (found == known.end()) {
        // ONNX lets tools add attributes named so, and lets this one operator have any.
        if (attribute.name.starts_with("__") || node_.op_type == "LayerNormalization") continue;
        std::set<std::string> names;
        for (const auto& entry : known) names.insert(entry.first);
        return InvalidModel("unknown attribute {}: version {} of the operator has {}",
                            Quoted(attribute.name), node_.version,
                            names.empty() ? "none" : Join(names));
      }
      const auto kind = static_cast<int32_t>(attribute.kind);
      if (kind != found->second.type) {
        return InvalidModel("attribute \"{}\": expected {}, found {}", attribute.name,
                            KindName(found->second.type), KindName(kind));
      }
    }
    for (const auto& [name, attribute] : known) {
      if (attribute.required && node_.FindAttribute(name) == nullptr) {
        return InvalidModel("attribute \"{}\" is required", name);
      }
    }
    return {};
  }

  Status CheckInput(const Parameter& parameter, ValueId value) {
    if (value == kNoValue) {
      if (parameter.GetOption() == onnx::OpSchema::Optional) return {};
      return InvalidModel("is required, but was left out");
    }
    const Type& type = graph_.values[value].type;
    if (!type.is_defined()) return {};
    TENON_CHECK(CheckAllowed(parameter, type));
    if (!parameter.GetIsHomogeneous()) return {};
    const Binding& first =
        bindings_.try_emplace(parameter.GetTypeStr(), Binding{&type, &parameter}).first->second;
    if (SameType(*first.type, type)) return {};
    return InvalidModel("expected {} like input \"{}\", found {}",
                        Describe(WithoutShape(*first.type)), first.parameter->GetName(),
                        Describe(WithoutShape(type)));
  }

  Result<Type> OutputType(size_t index) {
    const Parameter& parameter = ParameterAt(schema_.outputs(), index);
    if (node_.outputs[index] == kNoValue) {
      if (parameter.GetOption() != onnx::OpSchema::Single) return Type{};
      return InvalidModel("output \"{}\": is required, but was left out", parameter.GetName());
    }
    if (const auto bound = bindings_.find(parameter.GetTypeStr());
        bound != bindings_.end() && parameter.GetIsHomogeneous()) {
      return WithoutShape(*bound->second.type);
    }
    if (parameter.GetTypes().size() == 1) return TypeNamed(*parameter.GetTypes().begin());
    TENON_TRY(Type type, OpenOutputType(graph_, node_, index));
    if (type.is_defined()) {
      TENON_CHECK(CheckAllowed(parameter, type).In("output \"{}\"", parameter.GetName()));
    }
    return type;
  }

  SchemaChecker& checker_;
  const onnx::OpSchema& schema_;
  const Graph& graph_;
  const Node& node_;
  std::map<std::string_view, Binding> bindings_;  // By type variable, such as "T".
};

std::optional<int64_t> NewestOpset(const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(domain);
  if (found == ranges.end()) return std::nullopt;
  return found->second.second;
}

std::optional<int32_t> VersionIn(const Node& node, int64_t opset) {
  const onnx::OpSchema* schema = FindSchema(node, opset);
  return schema != nullptr ? std::optional(schema->since_version()) : std::nullopt;
}

Result<std::optional<std::vector<Type>>> SchemaChecker::Check(const Graph& graph, Node& node,
                                                              int64_t opset) {
  const onnx::OpSchema* schema = FindSchema(node, opset);
  if (schema == nullptr) return std::nullopt;
  node.version = schema->since_version();
  TENON_TRY(std::vector<Type> types, NodeCheck(*this, *schema, graph, node).Run());
  return types;
}

}  // namespace tenon::core
