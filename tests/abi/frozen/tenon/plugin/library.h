// All that an operator library includes. An operator is a schema and a kernel for each provider:
//
//   TENON_PLUGIN(plugin, "shift", "1.0") {
//     plugin.AddOperator(Operator("com.example", "Shift")
//                            .Input("x", kTypes<float>, "[...]")
//                            .Output("y", kTypes<float>, "[...]")
//                            .Attribute<float>("amount", 1)
//                            .Kernel("cpu", Shift));
//   }
//
// shape_pattern.h says how shapes are written, schema.h what a shape rule sees, and kernel.h what a
// kernel sees.
#pragma once

#include <tenon/plugin/entry.h>
#include <tenon/plugin/kernel.h>

#include <memory>
#include <stdexcept>
#include <vector>

namespace tenon::plugin {

// Builds an OperatorDefinition. Text is borrowed, and must last for the life of the process.
// A schema that makes no sense throws, so the library fails to load with the cause.
class Operator {
 public:
  // A node gets the newest version that the model's opset of `domain` allows.
  Operator(const char* domain, const char* op_type, int32_t since_version = 1)
      : domain_(domain), op_type_(op_type), since_version_(since_version) {}

  // Without a `shape`, any will do.
  Operator& Input(const char* name, TypeConstraint type, const char* shape = nullptr) {
    return AddInput({name, type}, shape);
  }
  Operator& OptionalInput(const char* name, TypeConstraint type, const char* shape = nullptr) {
    return AddInput({name, type, kOptional}, shape);
  }
  // The last input, one or more times. If it is kOptional, any of them may be left out, or all.
  Operator& VariadicInput(const char* name, TypeConstraint type, const char* shape = nullptr,
                          Presence presence = kRequired) {
    AddInput({name, type, presence}, shape).schema_.signature.inputs.repeated = 1;
    return *this;
  }

  // Without a `shape`, the ShapeRule gives it. "?" says that only the kernel knows even the rank.
  Operator& Output(const char* name, TypeConstraint type, const char* shape = nullptr) {
    return AddOutput({name, type}, shape);
  }
  Operator& OptionalOutput(const char* name, TypeConstraint type, const char* shape = nullptr) {
    return AddOutput({name, type, kOptional}, shape);
  }
  Operator& VariadicOutput(const char* name, TypeConstraint type, const char* shape = nullptr,
                           Presence presence = kRequired) {
    AddOutput({name, type, presence}, shape).schema_.signature.outputs.repeated = 1;
    return *this;
  }

  // Gives an output the element type whose number an integer attribute holds, as in Cast.
  Operator& TypeFrom(const char* output, const char* attribute) {
    schema_.outputs[IndexIn(schema_.signature.outputs, output)].type_attribute = attribute;
    return *this;
  }

  // T is int64_t, float, std::string, a std::vector of one of them, or TensorAttribute.
  // An attribute without a default is required.
  template <class T>
  Operator& Attribute(const char* name) {
    return Add({name, detail::AttributeValue::Of(T{}), /*required=*/true});
  }
  template <class T>
  Operator& Attribute(const char* name, std::type_identity_t<T> default_value) {
    return Add({name, detail::AttributeValue::Of(std::move(default_value))});
  }
  // A string attribute that is one of `choices`. The first is its default.
  Operator& Choice(const char* name, std::initializer_list<std::string_view> choices) {
    if (choices.size() == 0) Reject(Format("attribute \"{}\" has no choices", name));
    return Add({name, detail::AttributeValue::Of(std::string(*choices.begin())), /*required=*/false,
                choices});
  }

  // For what patterns cannot say. See ShapeContext.
  Operator& ShapeRule(std::function<Status(ShapeContext&)> rule) {
    schema_.rule = std::move(rule);
    return *this;
  }

  // Lets the ShapeRule read the elements of a small input of int32 or int64.
  Operator& ReadByRule(const char* input) {
    constexpr TypeSet kAllowed = kTypes<int32_t, int64_t>;
    const size_t index = IndexIn(schema_.signature.inputs, input);
    if ((schema_.signature.inputs[index].type.types | kAllowed).bits() != kAllowed.bits()) {
      Reject(Format("ReadByRule: expected \"{}\" to be int32 or int64", input));
    }
    schema_.inputs[index].read_by_rule = true;
    return *this;
  }

  Operator& Kernel(const char* provider, KernelFunction function) {
    return Kernel(provider, [function = std::move(function)](SetupContext&) { return function; });
  }
  // `set_up` is called once for each node, and returns the function for its runs.
  Operator& Kernel(const char* provider, SetupFunction set_up) {
    kernels_.emplace_back(provider, std::move(set_up));
    return *this;
  }

  operator OperatorDefinition() const {
    Validate();
    const auto schema = std::make_shared<const detail::OperatorSchema>(schema_);
    OperatorDefinition definition{domain_, op_type_, since_version_};
    definition.infer = [schema](const TenonNode& node, Inference& inference) {
      return Infer(*schema, node, inference);
    };
    for (const auto& kernel : kernels_) {
      definition.kernels.push_back(
          {kernel.first, [schema, set_up = kernel.second](const TenonNode& node, Builder& builder) {
             return detail::NodeKernel::Compile(*schema, set_up, node, builder);
           }});
    }
    return definition;
  }

 private:
  static Status Infer(const detail::OperatorSchema& schema, const TenonNode& node,
                      Inference& inference) {
    TENON_TRY(const auto checked, detail::CheckedNode::Make(schema, node));
    const auto shapes = ShapeContext::Solve(checked, detail::StaticFactsOf(schema, node));
    // What a run would blame on its inputs is the model's fault here.
    if (!shapes.ok()) return {ErrorCode::kInvalidModel, shapes.status().message()};
    for (size_t i = 0; i < node.output_count; ++i) {
      if (!shapes->has_output(i)) continue;
      if (const auto& shape = shapes->output_shape(i)) {
        inference.SetOutput(i, shapes->output_type(i), detail::EncodeDims(*shape));
      } else {
        inference.SetOutput(i, shapes->output_type(i), std::nullopt);
      }
    }
    return {};
  }

  [[noreturn]] void Reject(std::string_view cause) const {
    throw std::logic_error(Format("the schema of {}: {}", op_type_, cause));
  }

  size_t IndexIn(const ParameterList& list, std::string_view name) const {
    for (size_t i = 0; i < list.declared.size(); ++i) {
      if (name == list.declared[i].name) return i;
    }
    Reject(Format("\"{}\" is used before it is declared", name));
  }

  detail::ParameterShape Declare(ParameterList& list, const Parameter& parameter,
                                 const char* shape) {
    if (list.repeated > 0) Reject(Format("\"{}\" follows one that is variadic", parameter.name));
    list.declared.push_back(parameter);
    if (shape == nullptr || std::string_view(shape) == "?") return {};
    try {
      return {detail::ShapePattern(shape)};
    } catch (const std::logic_error& error) {
      Reject(error.what());
    }
  }

  Operator& AddInput(const Parameter& parameter, const char* shape) {
    schema_.inputs.push_back(Declare(schema_.signature.inputs, parameter, shape));
    return *this;
  }

  Operator& AddOutput(const Parameter& parameter, const char* shape) {
    detail::ParameterShape output = Declare(schema_.signature.outputs, parameter, shape);
    output.from_run = shape != nullptr && (!output.pattern || output.pattern->has_wildcard());
    schema_.outputs.push_back(std::move(output));
    return *this;
  }

  Operator& Add(detail::DeclaredAttribute attribute) {
    if (detail::FindAttribute(schema_.attributes, attribute.name) != nullptr) {
      Reject(Format("attribute \"{}\" is declared twice", attribute.name));
    }
    schema_.attributes.push_back(std::move(attribute));
    return *this;
  }

  void Validate() const {
    detail::NamedDims names;
    for (const detail::DeclaredAttribute& attribute : schema_.attributes) {
      if (attribute.value.kind == TENON_ATTRIBUTE_INT) names.entries.push_back({attribute.name});
    }
    for (const detail::ParameterShape& output : schema_.outputs) {
      if (!output.pattern && !output.from_run && !schema_.rule) {
        Reject("expected a shape for each output, or a ShapeRule");
      }
      if (output.type_attribute == nullptr || names.Find(output.type_attribute)) continue;
      Reject(Format("TypeFrom: \"{}\" is no integer attribute", output.type_attribute));
    }
    bool has_ellipsis = false;
    for (const detail::ParameterShape& input : schema_.inputs) {
      if (!input.pattern) continue;
      input.pattern->Declare(names);
      has_ellipsis |= input.pattern->has_ellipsis();
    }
    for (const auto* side : {&schema_.inputs, &schema_.outputs}) {
      for (const detail::ParameterShape& parameter : *side) {
        if (!parameter.pattern) continue;
        if (parameter.pattern->has_ellipsis() && !has_ellipsis) {
          Reject("an output has ..., but no input does");
        }
        try {
          parameter.pattern->Validate(names);
        } catch (const std::logic_error& error) {
          Reject(error.what());
        }
      }
    }
  }

  const char* domain_;
  const char* op_type_;
  int32_t since_version_;
  detail::OperatorSchema schema_;
  std::vector<std::pair<const char*, SetupFunction>> kernels_;
};

}  // namespace tenon::plugin
