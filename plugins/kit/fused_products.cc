#include "kit/fused_products.h"

#include "kit/shapes.h"

namespace tenon::kit {
namespace {

constexpr const char* kKind = "activation";
constexpr const char* kAlpha = "activation_alpha";
constexpr const char* kBeta = "activation_beta";

}  // namespace

void SetActivation(Node& node, const Activation& activation) {
  node.SetInt(kKind, static_cast<int64_t>(activation.kind));
  node.SetFloat(kAlpha, activation.alpha);
  node.SetFloat(kBeta, activation.beta);
}

bool HasActivation(const Node& node) { return node.attributes().Has(kKind); }

Result<Activation> FusedActivationOf(const Node& node) {
  Activation activation;
  if (!HasActivation(node)) return activation;
  TENON_TRY(const int64_t kind, node.attributes().Int(kKind));
  activation.kind = static_cast<Activation::Kind>(kind);
  TENON_TRY(activation.alpha, node.attributes().Float(kAlpha));
  TENON_TRY(activation.beta, node.attributes().Float(kBeta));
  return activation;
}

Status PrepareResidual(PrepareContext& context, Dims output_shape) {
  const Tensor residual = context.input(kResidualInput);
  if (!residual) return {};
  context.AllowOverwrite(0, kResidualInput);
  return ExpectShape("residual", residual.shape(), output_shape);
}

}  // namespace tenon::kit
