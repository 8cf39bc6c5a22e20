// Finds ONNX's schemas. Its own registry would first build all of them, which takes longer than
// loading a small model.
#pragma once

#include <cstdint>
#include <string>

namespace onnx {
class OpSchema;
}

namespace tenon::core {

// The newest form up to `opset`, or null. It lasts as long as the process. Any thread may call.
const onnx::OpSchema* FindOnnxSchema(const std::string& domain, const std::string& op_type,
                                     int64_t opset);

}  // namespace tenon::core
