#include <algorithm>
#include <cmath>

#include "kit/fused_products.h"
#include "kit/matcher.h"
#include "kit/small_floats.h"
#include "kit/window.h"

namespace tenon::kit {
namespace {

constexpr Capture product{"product"}, operand{"operand"};

// ---- Which nodes the fast kernels take ----

// Whether `value` has `size` elements along the axis that is `from_end` before its last, and one
// along every other, whose number is `max_rank` at most.
bool LiesAlong(const Value& value, size_t from_end, int64_t size, size_t max_rank) {
  if (!value.shape || value.shape->size() <= from_end || value.shape->size() > max_rank) {
    return false;
  }
  Shape expected(value.shape->size(), 1);
  expected.rbegin()[from_end] = size;
  return ProvablyEqual(*value.shape, expected);
}

// Whether `value` has one element for each column of a MatMul's or Gemm's output.
bool IsRowFor(const Node& node, const Value& value) {
  const auto& b = node.input(1)->shape;
  const auto& y = node.output(0)->shape;
  return b && b->size() > 1 && y && !y->empty() && LiesAlong(value, 0, y->back(), y->size());
}

bool FitsConvolutionKernel(const Node& conv) {
  const auto& w = conv.input(1)->shape;
  return w && w->size() > 2 && w->size() <= 2 + kMaxImageAxes &&
         *std::min_element(w->begin(), w->end()) > 0 && CheckedElementCount(*w) &&
         (!conv.input(0)->shape || conv.input(0)->HasRank(w->size()));
}

// Each phase of a ConvTranspose's strides gets packed weights, even if no cell of the kernel is in
// it.
bool FitsPhases(const Node& conv) {
  constexpr int64_t kMostPhases = 4096;
  constexpr int64_t kMostPhasesPerCell = 16;
  const Shape& w = *conv.input(1)->shape;
  const Result<TransposedConvolution> parsed = TransposedConvolution::Parse(conv.attributes());
  if (!parsed.ok() || !parsed->CheckWeights(w).ok()) return false;
  const std::optional<int64_t> phases = CheckedElementCount(*conv.attributes().Ints("strides"));
  return phases &&
         *phases <= std::min(kMostPhases, kMostPhasesPerCell * ElementCount(Dims(w).subspan(2)));
}

bool HasPlainBias(const Node& gemm) {
  const Value* c = gemm.input(kBiasInput);
  const Result<float> beta = gemm.attributes().Float("beta", 1);
  return c == nullptr || (beta.ok() && *beta == 1 && IsRowFor(gemm, *c));
}

const char* FusedFormOf(const Graph& graph, const Node& node) {
  if (node.input(0) == nullptr || !graph.fused_types().Has(node.input(0)->type)) return nullptr;
  if (node.op == "MatMul") return kFusedMatMul;
  if (node.op == "Gemm" && HasPlainBias(node)) return kFusedGemm;
  if (node.op == "Conv" && FitsConvolutionKernel(node)) return kFusedConv;
  if (node.op == "ConvTranspose" && FitsConvolutionKernel(node) && FitsPhases(node)) {
    return kFusedConvTranspose;
  }
  return nullptr;
}

// ---- What they absorb ----

// The epilogue's order is fixed, so nothing can join it ahead of what is already there.
Verdict RequireNothingAfterBias(const Node& node) {
  if (HasActivation(node)) return Decline("an activation comes first");
  if (node.input(kResidualInput) != nullptr) {
    return Decline("a residual comes first");
  }
  return Accept();
}

// Makes the root a part of the product, which keeps its inputs.
Node& Absorb(Match& m) {
  const Node& node = m.node(product);
  const std::string label = node.label + "+" + m.root().op;
  Node& fused = m.ReplaceWith(node.op, {node.inputs().begin(), node.inputs().end()}, &node);
  fused.label = label;
  return fused;
}

// x * scale + shift, for one channel.
struct Affine {
  double scale = 1;
  double shift = 0;
};

// One number for each channel, or for all; `absent` if there is no value.
Result<std::vector<double>> ReadChannels(const Graph& graph, const Value* value, int64_t channels,
                                         double absent = 0) {
  if (value == nullptr) return std::vector<double>(channels, absent);
  if (!value->is_constant) return Decline("a parameter is not constant");
  TENON_CHECK(RequireFusedType(graph, value));
  TENON_TRY(const Tensor tensor, graph.ReadConstant(*value));
  std::vector<double> numbers(tensor.element_count());
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = value->type == ElementType::kFloat32
                     ? tensor.data<float>()[i]
                     : HalfToFloat(value->type, tensor.data<uint16_t>()[i]);
  }
  if (numbers.size() == 1) return std::vector<double>(channels, numbers[0]);
  return numbers;
}

Verdict RequireVector(const Value* value, int64_t channels) {
  if (value == nullptr || LiesAlong(*value, 0, channels, 1)) return Accept();
  return Decline("a parameter is not a vector of {}", channels);
}

Result<std::vector<Affine>> NormalizationOf(const Graph& graph, const Node& norm,
                                            int64_t channels) {
  TENON_TRY(const bool training, norm.attributes().Bool("training_mode", false));
  const auto statistics = norm.outputs().subspan(1);
  if (training || std::any_of(statistics.begin(), statistics.end(), std::identity())) {
    return Decline("it is in training mode");
  }
  TENON_TRY(const float epsilon, norm.attributes().Float("epsilon", 1e-5F));
  std::vector<double> parameters[4];
  for (size_t i = 0; i < 4; ++i) {
    TENON_CHECK(RequireVector(norm.input(i + 1), channels));
    TENON_TRY(parameters[i], ReadChannels(graph, norm.input(i + 1), channels));
  }
  const auto& [scale, bias, mean, variance] = parameters;
  std::vector<Affine> maps;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = scale[c] / std::sqrt(variance[c] + epsilon);
    maps.push_back({factor, bias[c] - mean[c] * factor});
  }
  return maps;
}

// What the root, a Mul or an Add, does to each channel of an image of `rank`.
Result<std::vector<Affine>> ArithmeticOf(const Match& m, int64_t channels, size_t rank) {
  const Value& value = *m[operand];
  if (!LiesAlong(value, rank - 2, channels, rank) && !value.HasRank(0) &&
      !LiesAlong(value, 0, 1, rank)) {
    return Decline("the operand does not go by channel");
  }
  TENON_TRY(const auto numbers, ReadChannels(m.graph(), &value, channels));
  std::vector<Affine> maps;
  maps.reserve(numbers.size());
  for (const double number : numbers) {
    maps.push_back(m.root().op == "Mul" ? Affine{.scale = number} : Affine{.shift = number});
  }
  return maps;
}

// A Conv's filter scales and bias, once the root has been folded into them.
struct Folded {
  std::vector<float> scales;
  std::vector<float> bias;
};

Result<Folded> FoldIntoConv(const Match& m) {
  const Node& conv = m.node(product);
  TENON_CHECK(RequireNothingAfterBias(conv));
  if (!conv.input(1)->is_constant) return Decline("the weights are not constant");
  const Shape& w = *conv.input(1)->shape;
  const int64_t filters = conv.op == kFusedConv ? w[0] : w[1] * *conv.attributes().Int("group", 1);
  TENON_TRY(const auto maps, m[operand] != nullptr ? ArithmeticOf(m, filters, w.size())
                                                   : NormalizationOf(m.graph(), m.root(), filters));
  TENON_CHECK(RequireVector(conv.input(kBiasInput), filters));
  TENON_TRY(const auto bias, ReadChannels(m.graph(), conv.input(kBiasInput), filters));
  TENON_TRY(const auto scales, ReadChannels(m.graph(), conv.input(kFilterScalesInput), filters, 1));
  Folded folded;
  for (int64_t c = 0; c < filters; ++c) {
    folded.scales.push_back(static_cast<float>(scales[c] * maps[c].scale));
    folded.bias.push_back(static_cast<float>(bias[c] * maps[c].scale + maps[c].shift));
    // Infinite weights of both signs would sum to NaN.
    if (!std::isfinite(folded.scales.back())) return Decline("a scale is not finite");
    // Below this bound, a weight of ordinary size cannot overflow.
    if (conv.input(1)->type == ElementType::kFloat16 &&
        std::max(std::abs(folded.scales.back()), std::abs(folded.bias.back())) > 1024) {
      return Decline("a scale or a bias is too large for float16");
    }
  }
  return folded;
}

Status ReplaceWithFolded(Match& m) {
  TENON_TRY(const Folded folded, FoldIntoConv(m));
  const Shape shape{std::ssize(folded.bias)};
  TENON_TRY(Value * scales,
            m.graph().AddConstant(ElementType::kFloat32, shape, folded.scales.data()));
  TENON_TRY(Value * bias, m.graph().AddFloats(m[product]->type, shape, folded.bias));
  Node& conv = Absorb(m);
  conv.SetInput(kFilterScalesInput, scales);
  conv.SetInput(kBiasInput, bias);
  return {};
}

Verdict CanAddBias(const Match& m) {
  const Node& node = m.node(product);
  if (node.input(kBiasInput) != nullptr) return Decline("it has a bias");
  if (!IsRowFor(node, *m[operand])) return Decline("the operand is not one row");
  return RequireNothingAfterBias(node);
}

Verdict CanAddResidual(const Match& m) {
  if (m.node(product).op == kFusedConvTranspose) return Decline("it takes no residual");
  const auto& shape = m[product]->shape;
  if (!shape || !m[operand]->shape || !ProvablyEqual(*shape, *m[operand]->shape)) {
    return Decline("the operand may not have the product's shape");
  }
  return RequireNothingAfterBias(m.node(product));
}

Verdict CanActivate(const Match& m) {
  if (!ActivationOf(m.graph(), m.root())) return Decline("its parameters are not constant");
  return HasActivation(m.node(product)) ? Decline("it has an activation") : Accept();
}

}  // namespace

Result<std::vector<Node*>> SpellAsScaleAndShift(Graph& graph, Node& norm) {
  Value& x = *norm.input(0);
  const bool has_channels = x.shape && x.shape->size() > 2 && (*x.shape)[1] > 0;
  if (x.type != ElementType::kFloat32 || !has_channels) return std::vector<Node*>();
  const Result<std::vector<Affine>> maps = NormalizationOf(graph, norm, (*x.shape)[1]);
  if (!maps.ok()) return std::vector<Node*>();
  std::vector<float> scales;
  std::vector<float> shifts;
  for (const Affine& map : *maps) {
    scales.push_back(static_cast<float>(map.scale));
    shifts.push_back(static_cast<float>(map.shift));
    if (!std::isfinite(scales.back()) || !std::isfinite(shifts.back())) return std::vector<Node*>();
  }
  Shape shape(x.shape->size(), 1);
  shape[1] = std::ssize(scales);
  TENON_TRY(Value * scale, graph.AddConstant(x.type, shape, scales.data()));
  TENON_TRY(Value * shift, graph.AddConstant(x.type, shape, shifts.data()));
  TENON_TRY(Value * scaled, graph.AddValue(x.type, x.shape));
  Node& multiply = graph.InsertBefore(norm, {"Mul", {&x, scale}, {scaled}});
  return std::vector{&multiply, &graph.Replace(norm, {"Add", {scaled, shift}, {norm.output(0)}})};
}

Status FuseProducts(Graph& graph, const char* own_product) {
  for (Node* node : graph.Nodes()) {
    if (const char* fused = FusedFormOf(graph, *node)) node->label = std::exchange(node->op, fused);
  }

  const Pattern conv =
      Either({Op(kFusedConv, Rest()), Op(kFusedConvTranspose, Rest())}).As(product);
  std::vector<Pattern> products{Op(kFusedMatMul, Rest()), Op(kFusedGemm, Rest())};
  if (own_product != nullptr) products.push_back(Op(own_product, Rest()));
  const Pattern matrices = Either(std::move(products)).As(product);
  const Pattern any = Either({conv, matrices});
  std::vector<Pattern> activations;
  for (const std::string_view op : ActivationOps()) activations.push_back(Op(op, any, Rest()));

  Status failure;
  Fuse(
      graph,
      {{.name = "channel scale and shift",
        .pattern = Either({Op("BatchNormalization", conv, Rest()),
                           Op("Mul", AnyOrder(conv, operand)), Op("Add", AnyOrder(conv, operand))}),
        .guard = [](const Match& m) { return FoldIntoConv(m).status(); },
        .replacement =
            [&](Match& m) {
              if (failure.ok()) failure = ReplaceWithFolded(m);
            }},
       {.name = "bias",
        .pattern = Op("Add", AnyOrder(matrices, operand)),
        .guard = CanAddBias,
        .replacement = [](Match& m) { Absorb(m).SetInput(kBiasInput, m[operand]); }},
       {.name = "residual",
        .pattern = Op("Add", AnyOrder(any, operand)),
        .guard = CanAddResidual,
        .replacement = [](Match& m) { Absorb(m).SetInput(kResidualInput, m[operand]); }},
       {.name = "activation",
        .pattern = Either(std::move(activations)),
        .guard = CanActivate,
        .replacement = [](Match& m) {
          const Activation activation = *ActivationOf(m.graph(), m.root());
          SetActivation(Absorb(m), activation);
        }}});
  return failure;
}

}  // namespace tenon::kit
