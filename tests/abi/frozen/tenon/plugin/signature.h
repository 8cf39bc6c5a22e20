// The inputs and outputs that an operator expects, and the check of a node against them.
#pragma once

#include <tenon/plugin/graph.h>
#include <tenon/plugin/type_set.h>

#include <bit>
#include <span>
#include <vector>

namespace tenon::plugin {

// Parameters that are declared with the same object have the same element type.
struct TypeVariable {
  TypeSet types;
};

// The element types of a parameter: those of a variable, or a set that ties it to no other.
struct TypeConstraint {
  constexpr TypeConstraint(ElementType type) : types(type) {}
  constexpr TypeConstraint(TypeSet set, const void* identity = nullptr)
      : types(set), variable(identity) {}
  constexpr TypeConstraint(const TypeVariable& shared) : TypeConstraint(shared.types, &shared) {}
  TypeConstraint(TypeVariable&&) = delete;  // Only a variable with a name can be used twice.

  TypeSet types;
  const void* variable = nullptr;  // Only ever compared.
};

enum Presence { kRequired, kOptional };

// An input or output that is a tensor.
struct Parameter {
  const char* name;
  TypeConstraint type;
  Presence presence = kRequired;
};

// Inputs, or outputs.
struct ParameterList {
  std::vector<Parameter> declared;
  size_t repeated = 0;  // The last this many may be repeated, as a group.

  // How many stand for a node's `count`: all that are declared, and whole groups.
  size_t CountFor(size_t count) const {
    size_t total = declared.size();
    while (repeated > 0 && total < count) total += repeated;
    return total;
  }

  // Which of `declared` stands for a node's input or output number `index`.
  size_t IndexFor(size_t index) const {
    if (index < declared.size()) return index;
    return declared.size() - repeated + (index - declared.size()) % repeated;
  }
  const Parameter& operator[](size_t index) const { return declared[IndexFor(index)]; }

  // For messages: "x", or "x"[2] for one that is repeated.
  std::string Label(size_t index) const {
    const size_t first = declared.size() - repeated;
    if (index < first) return Format("\"{}\"", declared[index].name);
    return Format("\"{}\"[{}]", (*this)[index].name, (index - first) / repeated);
  }
};

struct Signature {
  ParameterList inputs;
  ParameterList outputs;

  // Returns an element type for each of outputs.CountFor(node.output_count): that of the inputs
  // with its variable, or else the first that it allows, in ONNX's numbering.
  Result<std::vector<ElementType>> Check(const TenonNode& node) const {
    TENON_CHECK(CheckPresence("input", inputs, Inputs(node)));
    TENON_CHECK(CheckPresence("output", outputs, Outputs(node)));
    for (size_t i = 0; i < node.input_count; ++i) {
      if (node.inputs[i] == nullptr) continue;
      const Status status = CheckInput(node, i);
      if (!status.ok()) return status.In("input {}", inputs.Label(i));
    }
    std::vector<ElementType> types(outputs.CountFor(node.output_count));
    for (size_t i = 0; i < types.size(); ++i) {
      const TypeConstraint& type = outputs[i].type;
      const std::optional<size_t> source = FirstWith(type.variable, node);
      types[i] = source ? ElementTypeOf(*node.inputs[*source])
                        : static_cast<ElementType>(std::countr_zero(type.types.bits()));
    }
    return types;
  }

 private:
  static Status CheckPresence(const char* role, const ParameterList& list, ValueList values) {
    const size_t count = list.CountFor(values.size());
    if (values.size() > count) {
      return InvalidModel("expected at most {} {}{}, found {}", count, role, count == 1 ? "" : "s",
                          values.size());
    }
    for (size_t i = 0; i < count; ++i) {
      if ((i < values.size() && values[i] != nullptr) || list[i].presence == kOptional) continue;
      return InvalidModel("{} {}: is required, but was left out", role, list.Label(i));
    }
    return {};
  }

  // The first of the node's inputs that has the variable.
  std::optional<size_t> FirstWith(const void* variable, const TenonNode& node) const {
    for (size_t i = 0; variable != nullptr && i < node.input_count; ++i) {
      if (node.inputs[i] != nullptr && inputs[i].type.variable == variable) return i;
    }
    return std::nullopt;
  }

  Status CheckInput(const TenonNode& node, size_t index) const {
    if (const auto kind = node.inputs[index]->type->kind; kind != TENON_KIND_TENSOR) {
      return InvalidModel("expected a tensor, found {}", static_cast<ValueKind>(kind));
    }
    const ElementType type = ElementTypeOf(*node.inputs[index]);
    TENON_CHECK(ExpectType(type, inputs[index].type.types));
    const size_t first = FirstWith(inputs[index].type.variable, node).value_or(index);
    const ElementType expected = ElementTypeOf(*node.inputs[first]);
    if (type == expected) return {};
    return InvalidModel("expected {} like input {}, found {}", expected, inputs.Label(first), type);
  }
};

}  // namespace tenon::plugin
