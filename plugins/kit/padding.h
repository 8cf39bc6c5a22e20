// Pad and CenterCropPad. Negative pads crop first, and what is left is then extended.
#pragma once

#include "kit/op_table.h"
#include "kit/padded_axis.h"

namespace tenon::kit {

// `axes` end with the last one that changes, whose stride is a block that moves as one. The output
// has `count` elements, and some. The constant is input 2, or else zero.
using PlanPadding = Result<Task> (*)(Tensor data, PadMode mode, std::vector<PaddedAxis> axes,
                                     int64_t count);

void AddPad(OpTable& ops, PlanPadding plan);

}  // namespace tenon::kit
