#include "kit/activation.h"

#include <limits>

#include "kit/graph.h"

namespace tenon::kit {
namespace {

using Kind = Activation::Kind;

struct Definition {
  std::string_view op;
  Activation defaults;  // The attributes "alpha" and `beta_name` override these.
  std::string_view beta_name = "beta";
};

constexpr Definition kDefinitions[] = {
    {"Relu", {Kind::kRelu}},
    {"LeakyRelu", {Kind::kLeakyRelu, 0.01f}},
    {"HardSigmoid", {Kind::kHardSigmoid, 0.2f, 0.5f}},
    {"HardSwish", {Kind::kHardSwish, 1.0f / 6, 0.5f}},
    {"Sigmoid", {Kind::kSigmoid}},
    {"Swish", {Kind::kSwish, 1}},
    {"Tanh", {Kind::kTanh}},
    {"Erf", {Kind::kErf}},
    {"Exp", {Kind::kExp}},
    {"Log", {Kind::kLog}},
    {"Elu", {Kind::kElu, 1, 1}},
    {"Selu", {Kind::kElu, 1.67326319217681884765625f, 1.05070102214813232421875f}, "gamma"},
    {"Softplus", {Kind::kSoftplus}},
    {"Mish", {Kind::kMish}},
};

std::optional<Activation> ClipOf(const Graph& graph, const Node& node) {
  if (!graph.fused_types().Has(node.input(0)->type)) return std::nullopt;
  constexpr double kLargest = std::numeric_limits<float>::max();
  const auto low = node.input(1) != nullptr ? graph.ScalarOf(node.input(1)) : -kLargest;
  const auto high = node.input(2) != nullptr ? graph.ScalarOf(node.input(2)) : kLargest;
  if (!low || !high) return std::nullopt;
  return Activation{Kind::kClip, static_cast<float>(*low), static_cast<float>(*high)};
}

std::optional<Activation> GeluOf(const Node& node) {
  const Result<std::string> form = node.attributes().String("approximate", "none");
  if (!form.ok() || (*form != "none" && *form != "tanh")) return std::nullopt;
  return Activation{*form == "none" ? Kind::kGelu : Kind::kGeluTanh};
}

}  // namespace

std::optional<Activation> ActivationOf(const Graph& graph, const Node& node) {
  if (node.op == "Clip") return ClipOf(graph, node);
  if (node.op == "Gelu") return GeluOf(node);
  for (const auto& [op, defaults, beta_name] : kDefinitions) {
    if (node.op != op) continue;
    const Result<float> alpha = node.attributes().Float("alpha", defaults.alpha);
    const Result<float> beta = node.attributes().Float(beta_name, defaults.beta);
    if (alpha.ok() && beta.ok()) return Activation{defaults.kind, *alpha, *beta};
  }
  return std::nullopt;
}

std::vector<std::string_view> ActivationOps() {
  std::vector<std::string_view> ops{"Clip", "Gelu"};
  for (const Definition& definition : kDefinitions) ops.push_back(definition.op);
  return ops;
}

}  // namespace tenon::kit
