#include "kit/schema.h"

#include <tenon/plugin/operator.h>

namespace tenon::kit {
namespace {

plugin::ParameterList ListOf(const std::vector<Parameter>& parameters, size_t repeated) {
  plugin::ParameterList list{.repeated = repeated};
  for (const auto& [name, variable, presence] : parameters) {
    list.declared.push_back({name, {variable.types, &variable}, presence});
  }
  return list;
}

}  // namespace

Status Schema::Infer(const TenonNode& node, plugin::Inference& inference) const {
  const plugin::Signature signature{ListOf(inputs, repeated_inputs), ListOf(outputs, 0)};
  TENON_TRY(const std::vector<ElementType> element_types, signature.Check(node));
  std::vector<OutputType> types(element_types.size());
  for (size_t i = 0; i < types.size(); ++i) types[i].type = element_types[i];
  if (refine != nullptr) TENON_CHECK(refine(node, types));
  for (size_t i = 0; i < node.output_count; ++i) {
    inference.SetOutput(i, types[i].type, types[i].shape);
  }
  return {};
}

Status LikeFirstInput(const TenonNode& node, std::vector<OutputType>& outputs) {
  if (const auto shape = plugin::StaticShapeOf(*node.inputs[0])) outputs[0].shape = ToShape(*shape);
  return {};
}

}  // namespace tenon::kit
