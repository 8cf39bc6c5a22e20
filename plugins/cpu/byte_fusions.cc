#include "cpu/byte_fusions.h"

#include "cpu/ops/byte_operators.h"
#include "cpu/ops/float_conv.h"
#include "cpu/ops/quantized_conv.h"
#include "kit/matcher.h"

namespace tenon::cpu {
namespace {

using enum ElementType;
using kit::Capture;
using kit::Match;
using kit::Node;
using kit::Value;

constexpr Capture a{"a"}, b{"b"}, real_a{"real_a"}, real_b{"real_b"};
constexpr Capture conv{"conv"}, relu{"relu"}, pool{"pool"};

kit::Verdict CanWriteBytes(const Match& m) {
  using enum kit::Activation::Kind;
  const Node& node = m.node(conv);
  if (node.input(0)->type == kFloat32) return kit::Decline("it does not read bytes");
  if (node.input(kit::kResidualInput) != nullptr) return kit::Decline("it has a residual");
  TENON_TRY(const kit::Activation activation, kit::FusedActivationOf(node));
  if (activation.kind != kIdentity && activation.kind != kRelu && activation.kind != kClip) {
    return kit::Decline("its activation is more than a clamp");
  }
  if (!ConstantQuantizationOf(m.graph(), m.root())) return kit::Decline("it has no one scale");
  return kit::Accept();
}

void ReplaceWithByteWriter(Match& m) {
  const Node& node = m.node(conv);
  Value* const y_scale = m.root().input(1);
  Value* const y_zero_point = m.root().input(2);
  Node& fused = m.ReplaceWith(node.op, {node.inputs().begin(), node.inputs().end()}, &node);
  fused.label += "+QuantizeLinear";
  fused.SetInput(QuantizedConvInput::kYScale, y_scale);
  fused.SetInput(QuantizedConvInput::kYZeroPoint, y_zero_point);
}

kit::Pattern Dequantized(Capture bytes, Capture real) {
  return kit::Op("DequantizeLinear", bytes, kit::Rest()).As(real);
}

Result<QuantizedSum> SumOf(const Match& m) {
  const auto first = ConstantQuantizationOf(m.graph(), m.node(real_a));
  const auto second = ConstantQuantizationOf(m.graph(), m.node(real_b));
  const auto y = ConstantQuantizationOf(m.graph(), m.root());
  if (!first || !second || !y) return kit::Decline("an operand has no one scale");
  if (m[a]->type != m[b]->type || first->is_signed != y->is_signed) {
    return kit::Decline("the types differ");
  }
  if (!m[a]->shape || !m[b]->shape || !kit::ProvablyEqual(*m[a]->shape, *m[b]->shape)) {
    return kit::Decline("it may broadcast");
  }
  constexpr float kLargestRatio = 1e30F;  // Beyond it, a term could overflow.
  if (std::max(first->quantization.scale, second->quantization.scale) / y->quantization.scale >
      kLargestRatio) {
    return kit::Decline("the scales are too far apart");
  }
  return QuantizedSum{first->quantization, second->quantization, y->quantization, y->is_signed,
                      m[relu] != nullptr};
}

kit::Fusion ByteSum(Isa isa) {
  using kit::Op;
  const kit::Pattern sum = Op("Add", Dequantized(a, real_a), Dequantized(b, real_b));
  return {
      .name = "sum of bytes",
      .pattern = Op("QuantizeLinear", kit::Either({sum, Op("Relu", sum).As(relu)}), kit::Rest()),
      .guard = [](const Match& m) { return SumOf(m).status(); },
      .replacement =
          [isa](Match& m) {
            const QuantizedSum sum = *SumOf(m);
            m.ReplaceWith("QuantizedAdd", {m[a], m[b]}).lower = [=](kit::Lowering& op) {
              return EmitByteSum(op, isa, sum);
            };
          }};
}

kit::Fusion ByteMaxPool() {
  using kit::Op;
  return {
      .name = "maximum of bytes",
      .pattern = Op("QuantizeLinear", Op("MaxPool", Dequantized(a, real_a)).As(pool), kit::Rest()),
      .guard = [](const Match& m) -> kit::Verdict {
        if (!m.node(pool).attributes().Has(kit::kChannelsLastAttribute)) {
          return kit::Decline("it is not channels-last");
        }
        const auto before = ConstantQuantizationOf(m.graph(), m.node(real_a));
        if (before && before == ConstantQuantizationOf(m.graph(), m.root())) return kit::Accept();
        return kit::Decline("the bytes change their meaning");
      },
      .replacement =
          [](Match& m) {
            Node& fused = m.ReplaceWith("QuantizedMaxPool", {m[a]}, &m.node(pool));
            fused.label = fused.op;
            fused.lower = LowerByteMaxPool;
          }};
}

kit::Fusion ByteDepthwise(Isa isa) {
  using kit::Op, kit::Rest;
  return {.name = "depthwise convolution of bytes",
          .pattern = Op("QuantizeLinear",
                        Op(kit::kFusedConv, Dequantized(a, real_a), Rest()).As(conv), Rest()),
          .guard = [](const Match& m) -> kit::Verdict {
            if (ConvKindOf(&m.node(conv)) != ConvKind::kDepthwise)
              return kit::Decline("it is not depthwise");
            if (m.node(conv).input(kit::kResidualInput) != nullptr)
              return kit::Decline("it has a residual");
            if (ConstantQuantizationOf(m.graph(), m.node(real_a)) &&
                ConstantQuantizationOf(m.graph(), m.root())) {
              return kit::Accept();
            }
            return kit::Decline("it has no one scale");
          },
          .replacement =
              [isa](Match& m) {
                const ByteQuantization x = *ConstantQuantizationOf(m.graph(), m.node(real_a));
                const ByteQuantization y = *ConstantQuantizationOf(m.graph(), m.root());
                const Node& node = m.node(conv);
                std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
                inputs[0] = m[a];
                Node& fused = m.ReplaceWith("QuantizedDepthwise", inputs, &node);
                fused.label = "DequantizeLinear+" + fused.label + "+QuantizeLinear";
                fused.lower = [=](kit::Lowering& op) { return EmitByteDepthwise(op, isa, x, y); };
              }};
}

}  // namespace

void KeepBytes(kit::Graph& graph, Isa isa) {
  using kit::Op, kit::Rest;
  kit::Fuse(graph, {{.name = "quantised convolution",
                     .pattern = Op("QuantizeLinear", Op(kit::kFusedConv, Rest()).As(conv), Rest()),
                     .guard = CanWriteBytes,
                     .replacement = ReplaceWithByteWriter},
                    ByteDepthwise(isa),
                    ByteSum(isa),
                    ByteMaxPool()});
}

}  // namespace tenon::cpu
