#include "cpu/quantized_passes.h"

#include <algorithm>

#include "cpu/kernels/transpose.h"
#include "cpu/ops/cast.h"
#include "cpu/ops/integer_products.h"
#include "cpu/ops/quantize.h"
#include "cpu/ops/quantized_conv.h"
#include "kit/fused_products.h"
#include "kit/matcher.h"
#include "kit/products.h"
#include "kit/window.h"

namespace tenon::cpu {
namespace {

using enum ElementType;
using kit::Capture;
using kit::Match;
using kit::Node;
using kit::Value;

// ---- Weights ----

// A copy, for a loop that changes them.
std::vector<Node*> ConsumersOf(const Value& value) {
  return {value.consumers().begin(), value.consumers().end()};
}

Status FuseIntoGathers(kit::Graph& graph, const Node& dequantize) {
  Value* const scale = dequantize.input(1);
  if (BitsOf(dequantize.input(0)->type) > 8 || scale->type == kFloat8E8M0) return {};
  for (Node* gather : ConsumersOf(*dequantize.output(0))) {
    if (gather->op != "Gather") continue;
    TENON_TRY(const int64_t axis, gather->attributes().Int("axis", 0));
    Node& fused =
        graph.Replace(*gather, {kGatherDequantized,
                                {dequantize.input(0), gather->input(1), scale, dequantize.input(2)},
                                {gather->output(0)}});
    fused.label = "DequantizeLinear+Gather";
    fused.sources.push_back(dequantize.sources.front());
    fused.CopyAttributesFrom(dequantize);
    fused.SetInt("gather_axis", axis);
  }
  return {};
}

bool WidensToFloat32(const Node& node) {
  return node.op == "Cast" && kit::kHalves.Has(node.input(0)->type) &&
         node.output(0)->type == kFloat32;
}

bool TransposesMatrix(const Node& node) {
  if (node.op != "Transpose" || !node.input(0)->HasRank(2)) return false;
  const Result<Shape> perm = node.attributes().Ints("perm");
  return !node.attributes().Has("perm") || (perm.ok() && *perm == Shape{1, 0});
}

// The output of `node`, which is one of the two above and has a constant input.
Result<Value*> Fold(kit::Graph& graph, const Node& node) {
  TENON_TRY(const Tensor x, graph.ReadConstant(*node.input(0)));
  std::vector<float> y(x.element_count());  // No output type is wider.
  if (node.op == "Transpose") {
    TransposeMatrix(ByteSize(x.type(), 1), x.dim(0), x.dim(1), x.data(), x.dim(1), y.data(),
                    x.dim(0));
    return graph.AddConstant(x.type(), Shape{x.dim(1), x.dim(0)}, y.data());
  }
  TENON_TRY(const UnaryLoop widen, CastLoop(x.type(), kFloat32));
  widen(x.data(), y.data(), x.element_count());
  return graph.AddConstant(kFloat32, x.shape(), y.data());
}

// Makes the readers of a computed value read `constant`, and folds those that can be.
Status Substitute(kit::Graph& graph, Value& computed, Value& constant) {
  std::vector<std::pair<Value*, Value*>> pending{{&computed, &constant}};
  while (!pending.empty()) {
    const auto [from, to] = pending.back();
    pending.pop_back();
    kit::Graph::ReplaceUses(*from, *to);
    for (const Node* reader : to->consumers()) {
      if (!WidensToFloat32(*reader) && !TransposesMatrix(*reader)) continue;
      TENON_TRY(Value* const folded, Fold(graph, *reader));
      pending.emplace_back(reader->output(0), folded);
    }
  }
  return {};
}

Status DequantizeWeight(kit::Graph& graph, const Node& node, Isa isa) {
  TENON_CHECK(FuseIntoGathers(graph, node));
  if (node.output(0)->consumers().empty()) return {};
  TENON_TRY(Value* const constant, DequantizeConstant(graph, node, isa));
  return Substitute(graph, *node.output(0), *constant);
}

// ---- Products ----

constexpr Capture a{"a"}, b{"b"}, a_zero{"a_zero"}, b_zero{"b_zero"}, scale{"scale"};

kit::Verdict CanScaleColumns(const Match& m) {
  TENON_CHECK(kit::RequireFusedType(m.graph(), m[scale]));
  const std::optional<Shape>& shape = m[scale]->shape;
  if (shape && shape->empty()) return kit::Accept();
  if (!m[scale]->HasRank(1) || !m[b]->shape || m[b]->shape->size() < 2 ||
      (shape->front() != 1 && !kit::ProvablyEqual(shape->front(), m[b]->shape->back()))) {
    return kit::Decline("the scale is neither one number nor one for each column");
  }
  return kit::Accept();
}

void ReplaceWithScaledProduct(Match& m) {
  Node& fused = m.ReplaceWith(kFusedIntegerMatMul, {m[a], m[b]});
  fused.label = "MatMulIntegerToFloat";
  fused.SetInput(kFusedIntegerInputs.a.zero_point, m[a_zero]);
  fused.SetInput(kFusedIntegerInputs.b.zero_point, m[b_zero]);
  fused.SetInput(kFusedIntegerInputs.b.scale, m[scale]);
}

// Lets a product do a DynamicQuantizeLinear that serves it alone. The scale from that is A's, or
// else a factor of B's.
void AbsorbDynamicQuantization(kit::Graph& graph, Node& product) {
  constexpr IntegerInputs kAt = kFusedIntegerInputs;
  Node* const quantize = product.input(0)->producer();
  if (quantize == nullptr || quantize->op != "DynamicQuantizeLinear") return;
  const auto serves_only = [&](const Value* value, size_t input) {
    return value != nullptr && value == product.input(input) && value->SoleConsumer() == &product;
  };
  if (quantize->input(0)->type != kFloat32 || !serves_only(quantize->output(0), 0) ||
      !serves_only(quantize->output(2), kAt.a.zero_point)) {
    return;
  }
  std::vector<Value*> inputs(product.inputs().begin(), product.inputs().end());
  std::vector<Node*> absorbed{quantize};
  if (const Value* const a_scale = quantize->output(1); !serves_only(a_scale, kAt.a.scale)) {
    Node* const mul = a_scale != nullptr ? a_scale->SoleConsumer() : nullptr;
    if (mul == nullptr || mul->op != "Mul" || !serves_only(mul->output(0), kAt.b.scale) ||
        inputs[kAt.a.scale] != nullptr) {
      return;
    }
    inputs[kAt.b.scale] = mul->input(mul->input(0) == a_scale ? 1 : 0);
    absorbed.push_back(mul);
  }
  inputs[0] = quantize->input(0);
  inputs[kAt.a.scale] = inputs[kAt.a.zero_point] = nullptr;
  graph.Replace(product, {kFusedIntegerMatMul, inputs, {product.output(0)}}, absorbed).label =
      "DynamicQuantizeMatMul";
}

// ---- Between DequantizeLinear and QuantizeLinear ----

// The DequantizeLinear that gives `value` from bytes with one constant scale, or else null.
const Node* ByteSourceOf(const kit::Graph& graph, const Value* value) {
  const Node* const node = value->producer();
  const bool fits = node && node->op == "DequantizeLinear" && ConstantQuantizationOf(graph, *node);
  return fits ? node : nullptr;
}

// The same for constant bytes, whose scales and zero points may go along `axis`.
const Node* WeightSourceOf(const kit::Graph& graph, const Value* value, int64_t axis) {
  const Node* const node = value->producer();
  if (node == nullptr || node->op != "DequantizeLinear" || value->type != kFloat32) return nullptr;
  const Value& bytes = *node->input(0);
  if (!bytes.is_constant || axis >= std::ssize(*bytes.shape) || ElementCount(*bytes.shape) == 0) {
    return nullptr;
  }
  if (ConstantQuantizationOf(graph, *node)) return node;
  const Result<int64_t> named = node->attributes().Int("axis", 1);
  const Result<int64_t> block_size = node->attributes().Int("block_size", 0);
  const auto lies_along = [&](const Value* parameter, ElementType type) {
    return parameter->is_constant && parameter->type == type &&
           parameter->shape == Shape{(*bytes.shape)[axis]};
  };
  const bool fits = (bytes.type == kInt8 || bytes.type == kUint8) && block_size.ok() &&
                    *block_size == 0 && named.ok() &&
                    (*named == axis || *named == axis - std::ssize(*bytes.shape)) &&
                    lies_along(node->input(1), kFloat32) &&
                    (node->input(2) == nullptr || lies_along(node->input(2), bytes.type));
  return fits ? node : nullptr;
}

// Sums of so many products of bytes cannot overflow.
constexpr int64_t kDeepestSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

// Gives `node` the bytes that `source` reads, at `index`, and their scale and zero point.
void ReadBytes(Node& node, size_t index, const Node& source, size_t scale, size_t zero_point) {
  node.SetInput(index, source.input(0));
  node.SetInput(scale, source.input(1));
  node.SetInput(zero_point, source.input(2));
  node.sources.insert(node.sources.end(), source.sources.begin(), source.sources.end());
}

void ReadBytesInConv(const kit::Graph& graph, Node& conv, const Node& x) {
  using enum QuantizedConvInput::Index;
  const Node* const w = WeightSourceOf(graph, conv.input(1), 0);
  const Result<int64_t> groups = conv.attributes().Int("group", 1);
  if (w == nullptr || !groups.ok() || *groups != 1) return;
  const Shape& shape = *w->input(0)->shape;
  if (shape.size() < 3 || shape.size() > 2 + kit::kMaxImageAxes ||
      !x.input(0)->HasRank(shape.size()) || ElementCount(shape) / shape[0] > kDeepestSum) {
    return;
  }
  conv.op = kit::kFusedConv;
  conv.label = "DequantizeLinear+Conv";
  ReadBytes(conv, 0, x, kXScale, kXZeroPoint);
  ReadBytes(conv, 1, *w, kWScale, kWZeroPoint);
}

// Whether a Gemm is a MatMul, of B or its transpose, and a bias.
bool IsLinearLayer(const Node& gemm, const kit::ProductAttributes& attributes, int64_t columns) {
  const Value* const c = gemm.input(kit::kBiasInput);
  return !attributes.transpose_a && attributes.alpha == 1 && gemm.input(0)->HasRank(2) &&
         (c == nullptr || (attributes.beta == 1 && c->shape == Shape{columns}));
}

void ReadBytesInMatMul(const kit::Graph& graph, Node& product, const Node& x) {
  const Result<kit::ProductAttributes> attributes = kit::ProductAttributes::Parse(product);
  if (!attributes.ok()) return;
  const int64_t axis = attributes->transpose_b ? 0 : 1;
  const Node* const w = WeightSourceOf(graph, product.input(1), axis);
  if (w == nullptr || !w->input(0)->HasRank(2)) return;
  const Shape& shape = *w->input(0)->shape;
  if (shape[1 - axis] > kDeepestSum) return;
  if (attributes->is_gemm && !IsLinearLayer(product, *attributes, shape[axis])) return;
  product.label = "DequantizeLinear+" + std::exchange(product.op, kFusedIntegerMatMul);
  ReadBytes(product, 0, x, kFusedIntegerInputs.a.scale, kFusedIntegerInputs.a.zero_point);
  ReadBytes(product, 1, *w, kFusedIntegerInputs.b.scale, kFusedIntegerInputs.b.zero_point);
}

}  // namespace

void ReadBytesInProducts(kit::Graph& graph) {
  for (Node* node : graph.Nodes()) {
    if (node->op != "Conv" && node->op != "MatMul" && node->op != "Gemm") continue;
    const Node* const x = ByteSourceOf(graph, node->input(0));
    if (x != nullptr) (node->op == "Conv" ? ReadBytesInConv : ReadBytesInMatMul)(graph, *node, *x);
  }
  graph.RemoveUnused();
}

Status DequantizeWeights(kit::Graph& graph, Isa isa) {
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant; };
  for (const Node* node : graph.Nodes()) {
    if (node->op == "DequantizeLinear" && std::ranges::all_of(node->inputs(), is_known)) {
      TENON_CHECK(kit::InNode(DequantizeWeight(graph, *node, isa), *node));
    }
  }
  graph.RemoveUnused();
  return {};
}

void FuseIntegerProducts(kit::Graph& graph) {
  using kit::Op;
  const kit::Pattern sums = Op("MatMulInteger", a, b, kit::Optional(a_zero), kit::Optional(b_zero));
  kit::Fuse(graph, {{.name = "scaled integer product",
                     .pattern = Op("Mul", kit::AnyOrder(Op("Cast", sums), scale)),
                     .guard = CanScaleColumns,
                     .replacement = ReplaceWithScaledProduct}});
  for (Node* node : graph.Nodes()) {
    if (node->op == kFusedIntegerMatMul) AbsorbDynamicQuantization(graph, *node);
  }
}

}  // namespace tenon::cpu
