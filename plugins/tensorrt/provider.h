// The TensorRT provider. Each partition goes to TensorRT's builder as ONNX, and becomes one step.
#pragma once

#include <tenon/plugin/provider.h>

#include "tensorrt/toolkit.h"

namespace tenon::tensorrt {

// The toolkit lasts as long as the process. Each plugin links one implementation.
Result<Toolkit*> OpenToolkit();

plugin::ProviderDefinition DefineProvider();

}  // namespace tenon::tensorrt
