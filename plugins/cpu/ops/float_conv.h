// A kit::kFusedConv of float32.
#pragma once

#include "cpu/kernels/filters.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/packing.h"

namespace tenon::cpu {

struct FloatConv {
  // Packs the weights, if they are constant.
  static Result<FloatConv> Parse(plugin::Builder& builder, const kit::Node& node,
                                 ProductSettings settings);

  kit::ConvAttributes attributes;
  FusedEpilogue epilogue;
  Shape weight_shape;
  Filters filters{};
  PackedWeights packed;
};

enum class ConvKind { kOther, kDepthwise, kPointwise };

// The last two are for a kit::kFusedConv of flat float32 images, with constant weights. A pointwise
// one may still have strides and pads. `node` may be null.
ConvKind ConvKindOf(const kit::Node* node);

Status LowerFloatConv(kit::Lowering& op, ProductSettings settings);

}  // namespace tenon::cpu
