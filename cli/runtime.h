// Where the command's flags and arrays meet the runtime's sessions and values.
#pragma once

#include <tenon/tenon.hpp>

#include <span>
#include <string>

#include "array.h"
#include "flags.h"

namespace tenon::cli {

// What --plugin asks for. OpenSession() does it too.
void RegisterPlugins(std::span<const std::string> files);

// The flags add to `options`.
Session OpenSession(const ModelFlags& flags, SessionOptions options = {});
// Such as "resnet.onnx on cpu", and printable.
std::string Headline(const ModelFlags& flags, const Session& session);

// Fails on an input that is neither a tensor nor an optional one.
const TypeInfo& TensorTypeOf(const ArgumentInfo& input);

ElementType ElementTypeOf(const TypeInfo& tensor);

// Both copy.
Value ToValue(const Array& array);
Array ToArray(const Value& value);

// Such as `"x", "y"`, or `none`.
std::string NamesText(std::span<const ArgumentInfo> arguments);

}  // namespace tenon::cli
