// Steps that stand for an operator between DequantizeLinear and QuantizeLinear, and keep its bytes.
#pragma once

#include "cpu/ops/quantize.h"
#include "kit/op_table.h"

namespace tenon::cpu {

// Of two inputs with one shape.
Status EmitByteSum(kit::Lowering& op, Isa isa, const QuantizedSum& sum);

// Of a flat channels-last image. The node is a depthwise kit::kFusedConv with constant float32
// weights and no residual. Only a few rows are ever floats.
Status EmitByteDepthwise(kit::Lowering& op, Isa isa, ByteQuantization x, ByteQuantization y);

// Of a channels-last image. The node has MaxPool's attributes.
Status LowerByteMaxPool(kit::Lowering& op);

}  // namespace tenon::cpu
