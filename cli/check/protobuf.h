// The little of ONNX's messages that the checks read and rewrite. Only the core links ONNX's
// generated code, so this works on their fields.
#pragma once

#include <tenon/tenon.hpp>

#include <span>
#include <string>
#include <string_view>

#include "array.h"

namespace tenon::cli::check {

// A TensorProto, SequenceProto, MapProto or OptionalProto. Only `type` tells which.
Array DecodeValue(std::string_view bytes, const TypeInfo& type);

// The model with these inputs turned into initialisers.
std::string WithConstants(std::string_view model, std::span<const NamedArray> constants);

// The model with any sizes allowed for these inputs, and any shapes for its outputs.
std::string WithFreeSizes(std::string_view model, std::span<const std::string> inputs);

// A model with no nodes, whose output is its input.
std::string EmptyModel();

}  // namespace tenon::cli::check
