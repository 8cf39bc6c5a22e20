// The form that the passes give a Conv between DequantizeLinear and QuantizeLinear.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/op_table.h"

namespace tenon::cpu {

// It is a kit::kFusedConv with one group, whose X and constant W are bytes. So is its output, if it
// has a scale for that; then it has no residual, and no activation but Relu or Clip.
// These further inputs are constant. W's may have an element for each filter, and the rest have
// one.
struct QuantizedConvInput {
  enum Index : size_t { kXScale = 5, kXZeroPoint, kWScale, kWZeroPoint, kYScale, kYZeroPoint };
};

Status LowerQuantizedConv(kit::Lowering& op, Isa isa);

}  // namespace tenon::cpu
