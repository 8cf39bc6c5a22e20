// Writes a whole model as ONNX.
#pragma once

#include "graph/import.h"

namespace tenon::core {

// For a resolved model. The file has the inputs, outputs and metadata of the original, and only
// operators that the original used or that its functions stood for. A failure leaves no part of it.
Status SaveModel(const Model& model, const ModelDestination& destination);

}  // namespace tenon::core
