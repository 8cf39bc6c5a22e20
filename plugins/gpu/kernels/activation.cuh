// kit::Activation, on a device.
#pragma once

#include "gpu/kernels/elements.cuh"
#include "kit/activation.h"

namespace tenon::gpu {

// Keeps NaN, and gives `high` where the bounds cross.
TENON_DEVICE float Clip(float x, float low, float high) { return Min(Max(x, low), high); }

TENON_DEVICE float Sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return (x < 0 ? small : 1) / (1 + small);
}

TENON_DEVICE float Softplus(float x) { return Max(x, 0.0F) + log1pf(expf(-fabsf(x))); }

TENON_DEVICE_CALL float ActivateAny(kit::Activation activation, float x) {
  using Kind = kit::Activation::Kind;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Kind::kIdentity:
      return x;
    case Kind::kRelu:
      return Max(x, 0.0F);
    case Kind::kClip:
      return Clip(x, alpha, beta);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kHardSigmoid:
      return Clip(alpha * x + beta, 0, 1);
    case Kind::kHardSwish:
      return x * Clip(alpha * x + beta, 0, 1);
    case Kind::kSigmoid:
      return Sigmoid(x);
    case Kind::kSwish:
      return x * Sigmoid(alpha * x);
    case Kind::kTanh:
      return tanhf(x);
    case Kind::kGelu:
      return 0.5F * x * erfcf(-0.70710678F * x);
    case Kind::kGeluTanh:
      return x * Sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    case Kind::kErf:
      return erff(x);
    case Kind::kExp:
      return expf(x);
    case Kind::kLog:
      return logf(x);
    case Kind::kElu:
      return beta * (x < 0 ? alpha * expm1f(x) : x);
    case Kind::kSoftplus:
      return Softplus(x);
    case Kind::kMish:
      return x * tanhf(Softplus(x));
  }
  return x;
}

// The cheapest kinds cost less than a call.
TENON_DEVICE float Activate(kit::Activation activation, float x) {
  if (activation.kind == kit::Activation::Kind::kIdentity) return x;
  return activation.kind == kit::Activation::Kind::kRelu ? Max(x, 0.0F)
                                                         : ActivateAny(activation, x);
}

}  // namespace tenon::gpu
