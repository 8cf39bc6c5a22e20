// Decides which nodes go to OpenVINO.
#pragma once

#include <tenon/plugin/provider.h>

#include "openvino/runtime.h"

namespace tenon::openvino {

Status Select(const TenonGraph& graph, const Target& target, const Options& options,
              plugin::Selection& selection);

}  // namespace tenon::openvino
