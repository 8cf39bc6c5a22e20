// What an operator declares, the check of a node against it, and the node's shapes.
#pragma once

#include <tenon/plugin/attribute_schema.h>
#include <tenon/plugin/shape_pattern.h>
#include <tenon/plugin/signature.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace tenon::plugin {

class ShapeContext;

namespace detail {

// What a schema says of an input or output besides its Parameter.
struct ParameterShape {
  std::optional<ShapePattern> pattern;
  bool read_by_rule = false;             // Of an input.
  bool from_run = false;                 // Of an output: only the kernel knows its shape.
  const char* type_attribute = nullptr;  // Of an output.
};

struct OperatorSchema {
  const ParameterShape& input(size_t i) const { return inputs[signature.inputs.IndexFor(i)]; }
  const ParameterShape& output(size_t i) const { return outputs[signature.outputs.IndexFor(i)]; }

  Signature signature;
  std::vector<ParameterShape> inputs;
  std::vector<ParameterShape> outputs;
  AttributeList attributes;
  std::function<Status(ShapeContext&)> rule;
};

// A node that fits its schema. It borrows only the schema.
struct CheckedNode {
  static Result<CheckedNode> Make(const OperatorSchema& schema, const TenonNode& node) {
    CheckedNode checked{.schema = &schema};
    TENON_TRY(checked.output_types, schema.signature.Check(node));
    TENON_TRY(checked.attributes, ReadAttributes(schema.attributes, node));
    for (const TenonValueInfo* input : Inputs(node)) {
      checked.input_types.push_back(input ? ElementTypeOf(*input) : ElementType::kUndefined);
    }
    checked.output_types.resize(node.output_count);
    for (size_t i = 0; i < node.output_count; ++i) {
      if (node.outputs[i] == nullptr) {
        checked.output_types[i] = ElementType::kUndefined;
      } else if (const char* name = schema.output(i).type_attribute) {
        TENON_CHECK(checked.ReadOutputType(i, name).In("attribute \"{}\"", name));
      }
    }
    return checked;
  }

  Status ReadOutputType(size_t output, const char* attribute) {
    const int64_t number = AttributeValues(attributes).attribute<int64_t>(attribute);
    if (!std::in_range<TenonElementType>(number) || BitsOf(static_cast<ElementType>(number)) == 0) {
      return InvalidModel("expected the number of an element type, found {}", number);
    }
    output_types[output] = static_cast<ElementType>(number);
    return ExpectType(output_types[output], schema->signature.outputs[output].type.types);
  }

  const OperatorSchema* schema;
  AttributeList attributes;
  // kUndefined where one is left out.
  std::vector<ElementType> input_types;
  std::vector<ElementType> output_types;
};

// What is known of an input: at load perhaps nothing, and before a run all but most elements.
struct InputFacts {
  std::optional<DimList> shape;
  std::optional<std::vector<int64_t>> elements;
};

inline DimList DecodeDims(Dims dims) {
  DimList list;
  for (const int64_t dim : dims) list.push_back(Dim::Decode(dim));
  return list;
}

inline Shape EncodeDims(const DimList& list) {
  Shape shape;
  for (const Dim dim : list) shape.push_back(dim.value());
  return shape;
}

}  // namespace detail

// What shape rules and kernels alike may ask about their node.
class NodeContext : public AttributeValues {
 public:
  explicit NodeContext(const detail::CheckedNode& node)
      : AttributeValues(node.attributes), node_(&node) {}

  size_t input_count() const { return node_->input_types.size(); }
  size_t output_count() const { return node_->output_types.size(); }
  // kUndefined for one that is left out, or past the end.
  ElementType input_type(size_t i) const {
    return i < input_count() ? node_->input_types[i] : ElementType::kUndefined;
  }
  ElementType output_type(size_t i) const {
    return i < output_count() ? node_->output_types[i] : ElementType::kUndefined;
  }
  bool has_input(size_t i) const { return input_type(i) != ElementType::kUndefined; }
  bool has_output(size_t i) const { return output_type(i) != ElementType::kUndefined; }

 protected:
  const detail::OperatorSchema& schema() const { return *node_->schema; }
  std::string InputLabel(size_t i) const { return "input " + schema().signature.inputs.Label(i); }
  std::string OutputLabel(size_t i) const {
    return "output " + schema().signature.outputs.Label(i);
  }

 private:
  const detail::CheckedNode* node_;
};

// A node's shapes. They are worked out when the model loads, where a Dim may be unknown, and again
// for each new set of input shapes, where all are known. First the patterns apply, and then the
// schema's rule, which may check more and set any output. At load it is skipped if an input's rank
// is unknown.
class ShapeContext : public NodeContext {
 public:
  static Result<ShapeContext> Solve(const detail::CheckedNode& node,
                                    std::vector<detail::InputFacts> inputs) {
    ShapeContext context(node, std::move(inputs));
    TENON_CHECK(context.MatchInputs());
    TENON_CHECK(context.DeriveOutputs());
    return context;
  }

  // The size that the patterns know by that name.
  Dim dim(std::string_view name) const { return names_.Get(name); }

  // Throws for an input that is left out, or whose rank is unknown.
  const DimList& input_shape(size_t i) const {
    if (has_input(i) && inputs_[i].shape) return *inputs_[i].shape;
    throw std::logic_error(Format("the shape of input {} is read, but there is none", i));
  }

  // An element of an input that the schema marks ReadByRule. At load, only a constant's is known.
  Dim element(size_t input, size_t index) const {
    if (!has_input(input) || !schema().input(input).read_by_rule) {
      throw std::logic_error(Format("input {} is read, but is absent or not ReadByRule", input));
    }
    const auto& elements = inputs_[input].elements;
    if (!elements) return {};
    if (index < elements->size()) return (*elements)[index];
    throw std::out_of_range(Format("{}: expected more than {} elements, found {}",
                                   InputLabel(input), index, elements->size()));
  }

  // Ignored for an output that is left out.
  void SetOutputShape(size_t i, DimList shape) {
    if (has_output(i)) outputs_[i] = std::move(shape);
  }
  // Empty while even its rank is unknown.
  const std::optional<DimList>& output_shape(size_t i) const { return outputs_.at(i); }

  // For before a run: fails unless all of it is known.
  Result<Shape> KnownOutputShape(size_t i) const {
    const auto is_known = [](Dim dim) { return dim.known(); };
    if (outputs_[i] && std::all_of(outputs_[i]->begin(), outputs_[i]->end(), is_known)) {
      return detail::EncodeDims(*outputs_[i]);
    }
    return Fail(ErrorCode::kFailed, "{}: the schema leaves its shape unknown, but has no ? in it",
                OutputLabel(i));
  }

 private:
  ShapeContext(const detail::CheckedNode& node, std::vector<detail::InputFacts> inputs)
      : NodeContext(node), inputs_(std::move(inputs)), outputs_(output_count()) {
    for (const detail::DeclaredAttribute& attribute : node.attributes) {
      if (attribute.value.kind == TENON_ATTRIBUTE_INT) {
        names_.entries.push_back(
            {attribute.name, attribute.value.integer, Format("attribute \"{}\"", attribute.name)});
      }
    }
    for (const detail::ParameterShape& input : schema().inputs) {
      if (input.pattern) input.pattern->Declare(names_);
    }
  }

  Status MatchInputs() {
    for (size_t i = 0; i < input_count(); ++i) {
      const auto& pattern = schema().input(i).pattern;
      if (!pattern || !inputs_[i].shape) continue;
      const std::string label = InputLabel(i);
      TENON_CHECK(pattern->Bind(*inputs_[i].shape, label, names_).In("{}", label));
    }
    for (size_t i = 0; i < input_count(); ++i) {
      const auto& pattern = schema().input(i).pattern;
      if (!pattern || !has_input(i)) continue;
      if (inputs_[i].shape) {
        TENON_CHECK(pattern->CheckFormulas(*inputs_[i].shape, names_).In("{}", InputLabel(i)));
      } else {
        inputs_[i].shape = pattern->Evaluate(names_);
      }
    }
    return {};
  }

  Status DeriveOutputs() {
    for (size_t i = 0; i < output_count(); ++i) {
      const auto& pattern = schema().output(i).pattern;
      if (pattern && has_output(i)) outputs_[i] = pattern->Evaluate(names_);
    }
    bool ranks_are_known = true;
    for (size_t i = 0; i < input_count(); ++i) {
      if (has_input(i) && !inputs_[i].shape) ranks_are_known = false;
    }
    if (schema().rule && ranks_are_known) TENON_CHECK(schema().rule(*this));

    for (size_t i = 0; i < output_count(); ++i) {
      for (size_t axis = 0; outputs_[i] && axis < outputs_[i]->size(); ++axis) {
        const Dim size = (*outputs_[i])[axis];
        if (!Dim(0).Exceeds(size)) continue;
        return InvalidArgument("{}: axis {}: expected a size of 0 or more, found {}",
                               OutputLabel(i), axis, size.value());
      }
    }
    return {};
  }

  std::vector<detail::InputFacts> inputs_;
  std::vector<std::optional<DimList>> outputs_;
  detail::NamedDims names_;
};

}  // namespace tenon::plugin
