// Checks a node against its custom operator, and works out its outputs.
#include <algorithm>

#include "custom_ops/definition.h"
#include "host/calls.h"

struct OrtShapeInferContext {
  std::vector<OrtOpAttr> attributes;
  mutable std::vector<OrtTypeInfo> inputs;
  mutable std::vector<tenon::core::DeclaredType> outputs;
};

namespace tenon::capi {
namespace {

Status CheckPresence(const char* what, const Parameters& parameters, plugin::ValueList operands) {
  if (!operands.empty() && !parameters.Allows(operands.size() - 1)) {
    return InvalidModel("expected at most {} {}s, found {}", parameters.list.size(), what,
                        operands.size());
  }
  const size_t fixed = parameters.list.size() - (parameters.is_variadic ? 1 : 0);
  for (size_t i = 0; i < fixed; ++i) {
    if (parameters[i].is_optional || (i < operands.size() && operands[i] != nullptr)) continue;
    return InvalidModel("{} {} is missing", what, i);
  }
  if (const size_t least = parameters.least_repeats;
      parameters.is_variadic && least > 0 && operands.size() < fixed + least) {
    return InvalidModel("expected at least {} {}s, found {}", fixed + least, what, operands.size());
  }
  return {};
}

// Gives the type of the last input that was free to have any.
Result<ElementType> CheckInputTypes(const Parameters& parameters, plugin::ValueList inputs) {
  ElementType free_type = ElementType::kUndefined;
  ElementType repeated = ElementType::kUndefined;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (inputs[i]->type->kind != TENON_KIND_TENSOR) {
      return InvalidModel("input {}: expected a tensor, found a {}", i,
                          static_cast<ValueKind>(inputs[i]->type->kind));
    }
    if (parameters.Repeats(i) && !parameters.is_homogeneous) continue;
    const ElementType found = plugin::ElementTypeOf(*inputs[i]);
    ElementType expected = parameters[i].type;
    if (expected == ElementType::kUndefined) {
      free_type = found;
      if (parameters.Repeats(i)) expected = std::exchange(repeated, found);
    }
    if (expected != ElementType::kUndefined && expected != found) {
      return InvalidModel("input {}: expected {}, found {}", i, expected, found);
    }
  }
  return free_type;
}

// What the operator's own function says of each output, if it has one.
Result<std::vector<core::DeclaredType>> AskOperator(const Definition& definition,
                                                    const TenonNode& node) {
  OrtShapeInferContext context{.outputs = std::vector<core::DeclaredType>(node.output_count)};
  if (definition.functions.InferOutputShapeFn == nullptr) return std::move(context.outputs);
  TENON_TRY(context.attributes, CopyAttributes(node));
  bool knows_ranks = true;
  for (const TenonValueInfo* input : plugin::Inputs(node)) {
    context.inputs.push_back({input != nullptr ? Declare(*input->type) : core::DeclaredType()});
    knows_ranks &= input == nullptr || input->type->rank >= 0;
  }
  Status status = FromOrt(definition.functions.InferOutputShapeFn(definition.op, &context));
  if (knows_ranks) TENON_CHECK(std::move(status));
  // It has taken an unknown rank for that of a scalar.
  for (size_t i = 0; !knows_ranks && i < node.output_count; ++i) context.outputs[i].shape.reset();
  return std::move(context.outputs);
}

}  // namespace

core::DeclaredType Declare(const TenonType& type) {
  core::DeclaredType declared{.element_type = static_cast<ElementType>(type.element_type)};
  if (type.rank < 0) return declared;
  declared.shape.emplace();
  for (const int64_t dim : Dims(type.dims, type.rank)) {
    declared.shape->push_back({std::max<int64_t>(dim, -1), dim < -1 ? Format("d{}", -dim) : ""});
  }
  return declared;
}

Status InferOutputs(const Definition& definition, const TenonNode& node,
                    TenonInference& inference) {
  const Parameters& outputs = definition.outputs;
  TENON_CHECK(CheckPresence("input", definition.inputs, plugin::Inputs(node)));
  TENON_CHECK(CheckPresence("output", outputs, plugin::Outputs(node)));
  TENON_TRY(const ElementType free_type, CheckInputTypes(definition.inputs, plugin::Inputs(node)));
  TENON_TRY(const auto told, AskOperator(definition, node));
  for (size_t i = 0; i < node.output_count; ++i) {
    if (node.outputs[i] == nullptr) continue;
    // A kernel writes as many bytes as it believes in, so the model's own word comes last.
    const bool is_mixed = outputs.Repeats(i) && !outputs.is_homogeneous;
    const ElementType candidates[] = {outputs[i].type, told[i].element_type,
                                      is_mixed ? ElementType::kUndefined : free_type,
                                      plugin::ElementTypeOf(*node.outputs[i])};
    const auto* const type =
        std::ranges::find_if(candidates, [](ElementType one) { return BitsOf(one) > 0; });
    if (type == std::end(candidates)) {
      return InvalidModel("output {}: neither the operator nor the model gives its type", i);
    }
    // Sizes are checked in each run. A symbol could not be, and so is not passed on.
    Shape dims;
    for (const core::DeclaredDim& dim : told[i].shape.value_or(std::vector<core::DeclaredDim>())) {
      dims.push_back(dim.size >= 0 && dim.name.empty() ? dim.size : TENON_UNKNOWN);
    }
    TENON_CHECK(static_cast<core::InferCall&>(inference).SetOutputType(
        i, {sizeof(TenonType), TENON_KIND_TENSOR, static_cast<TenonElementType>(*type),
            told[i].shape ? std::ssize(dims) : TENON_UNKNOWN, dims.data()}));
  }
  return {};
}

Status ShapeInferContext_GetInputCount(const OrtShapeInferContext* context, size_t* out) {
  TENON_REQUIRE(context, out);
  *out = context->inputs.size();
  return {};
}

// The result belongs to the context.
Status ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext* context, size_t index,
                                           OrtTensorTypeAndShapeInfo** out) {
  TENON_REQUIRE(context, out);
  TENON_CHECK(CheckIndex("input", index, context->inputs.size()));
  *out = reinterpret_cast<OrtTensorTypeAndShapeInfo*>(&context->inputs[index]);
  return {};
}

Status ShapeInferContext_GetAttribute(const OrtShapeInferContext* context, const char* name,
                                      const OrtOpAttr** out) {
  TENON_REQUIRE(context, name, out);
  *out = FindAttribute(context->attributes, name);
  return *out != nullptr ? Status() : InvalidArgument("the node has no attribute \"{}\"", name);
}

Status ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext* context, size_t index,
                                            const OrtTensorTypeAndShapeInfo* info) {
  TENON_REQUIRE(context, info);
  TENON_CHECK(CheckIndex("output", index, context->outputs.size()));
  context->outputs[index] = reinterpret_cast<const OrtTypeInfo*>(info)->core;
  return {};
}

}  // namespace tenon::capi
