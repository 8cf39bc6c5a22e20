// Turns a model's bytes into protobuf messages, leaving the weights where they are.
#pragma once

#include <onnx/onnx_pb.h>
#include <tenon/plugin/result.h>

#include "graph/byte_source.h"

namespace tenon::core {

// A tensor whose elements lie in `source` as they would in memory, and are
// more than kSmallConstantBytes, comes back without them. Its `segment` then gives their range of
// bytes in `source`. ONNX's own use of that field is refused.
// Annotations that Tenon has no use for, such as a node's metadata, are left out.
//
// If the bytes are no model, the failure says what they look like.
Status ParseModel(const ByteSource& source, onnx::ModelProto& model);

}  // namespace tenon::core
