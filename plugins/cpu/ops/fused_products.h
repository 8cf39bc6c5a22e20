// What the steps of the operators in kit/fused_products.h share.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/images.h"
#include "cpu/kernels/isa.h"
#include "kit/fused_products.h"

namespace tenon::cpu {

using kit::kBiasInput;
using kit::kFilterScalesInput;

// What follows the product in one of these operators.
class FusedEpilogue {
 public:
  static Result<FusedEpilogue> Parse(const kit::Node& node, Isa isa);

  // The results borrow this object. The first has the operator's own inputs.
  Epilogue Bind(const kit::RunContext& run) const;
  Epilogue Bind(kit::Tensor bias, kit::Tensor residual = {}) const;

 private:
  Isa isa_ = Isa::kPortable;
  kit::Activation activation_;
};

// Checks the operands of a kFusedConv whose weights have the shape `w`, and gives its output a
// shape. Empty if that has no elements.
Result<std::optional<ImageWindow>> PlaceFusedConv(kit::PrepareContext& context,
                                                  const kit::ConvAttributes& attributes, Dims w);

}  // namespace tenon::cpu
