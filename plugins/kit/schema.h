// The definition of an operator that ONNX lacks and a provider lowers itself, so that the lowering
// can count on the same checks of arity and element types that the host makes for ONNX's own.
//
//   constexpr TypeVariable T{kFloats};
//   const Schema kGelu{kMicrosoft, "Gelu", {{"X", T}}, {{"Y", T}}, LikeFirstInput};
//   ops.Add(kGelu, LowerGelu);
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/signature.h>

#include <optional>
#include <vector>

#include "kit/type_set.h"

namespace tenon::plugin {
class Inference;
}

namespace tenon::kit {

inline constexpr const char* kMicrosoft = "com.microsoft";

using plugin::kOptional;
using plugin::kRequired;

// These two are tenon/plugin/signature.h's, for a TypeSet that keeps its flags.
struct TypeVariable {
  TypeSet types;
};

struct Parameter {
  const char* name;
  const TypeVariable& type;
  plugin::Presence presence = kRequired;
};

struct OutputType {
  ElementType type;
  // Sizes, TENON_UNKNOWN and the inputs' symbols. It must hold in every run that succeeds.
  std::optional<Shape> shape;
};

struct Schema {
  const char* domain;
  const char* op_type;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  // Optional. Gets a node that has passed the checks, and an entry for each of `outputs`. An entry
  // has no shape yet. Its type is that of the inputs with its variable, or else the variable's
  // first, in ONNX's numbering.
  Status (*refine)(const TenonNode& node, std::vector<OutputType>& outputs) = nullptr;
  // The last this many inputs may be repeated, as a group.
  size_t repeated_inputs = 0;

  Status Infer(const TenonNode& node, plugin::Inference& inference) const;
};

// A `refine` for an operator whose first output has the shape of its first input.
Status LikeFirstInput(const TenonNode& node, std::vector<OutputType>& outputs);

}  // namespace tenon::kit
