#include "cpu/quantized_passes.h"

#include <algorithm>

#include "cpu/kernels/transpose.h"
#include "cpu/ops/cast.h"
#include "cpu/ops/integer_products.h"
#include "cpu/ops/quantize.h"
#include "kit/matcher.h"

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

}  // namespace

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
}

}  // namespace tenon::cpu
