// What the steps of matrix products and convolutions share.
#pragma once

#include "gpu/libraries.h"
#include "gpu/ops/families.h"

namespace tenon::gpu {

// With the types of the bias and the residual that the step has, and no addresses yet.
Epilogue EpilogueOf(const PrepareContext& context, const kit::Activation& activation);

// These two multiply input 0 by `weights`, or by input 1 if that is null. The task calls a library
// if one takes the problem and its addresses, and otherwise our kernel.
Result<Task> PlanProduct(PrepareContext& context, Libraries& libraries, const ProductArgs& args,
                         const void* weights);
Result<Task> PlanProduct(PrepareContext& context, Libraries& libraries, const ConvolutionArgs& args,
                         const void* weights);

}  // namespace tenon::gpu
