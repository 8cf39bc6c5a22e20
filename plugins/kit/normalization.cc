#include "kit/normalization.h"

#include <algorithm>

#include "kit/adapt.h"

namespace tenon::kit {

Result<LayerNormAttributes> LayerNormAttributes::Parse(const Node& node) {
  TENON_TRY(const int64_t axis, node.attributes().Int("axis", -1));
  TENON_TRY(const float epsilon, node.attributes().Float("epsilon", 1e-5f));
  return LayerNormAttributes{axis, epsilon, node.op != "RMSNormalization",
                             node.output(0)->type == node.input(0)->type};
}

Result<LayerNormAttributes::Rows> LayerNormAttributes::Prepare(PrepareContext& context) const {
  const Tensor x = context.input(kX);
  const Tensor residual = context.input(kResidual);
  TENON_TRY(const Shape shape, BroadcastShapes(x.shape(), residual ? residual.shape() : Dims()));
  TENON_TRY(const int64_t axis, NormalizeAxis(written_axis, std::ssize(shape)));
  for (const Input input : {kScale, kBias}) {
    const Tensor row = context.input(input);
    if (row) TENON_CHECK(ExpectBroadcastsTo(input == kScale ? "Scale" : "B", row.shape(), shape));
  }
  context.SetOutputShape(0, shape);
  if (keeps_type && SameShape(x.shape(), shape)) context.AllowOverwrite(0, kX);
  Shape per_row = shape;
  std::fill(per_row.begin() + axis, per_row.end(), 1);
  for (size_t i = 1; i < context.output_count(); ++i) context.SetOutputShape(i, per_row);
  return Rows{shape, static_cast<size_t>(axis), ElementCount(per_row),
              ElementCount(Dims(shape).subspan(axis))};
}

Result<BatchNormAttributes> BatchNormAttributes::Parse(const Node& node) {
  BatchNormAttributes norm{};
  TENON_TRY(norm.epsilon, node.attributes().Float("epsilon", 1e-5f));
  TENON_TRY(norm.momentum, node.attributes().Float("momentum", 0.9f));
  TENON_TRY(norm.is_spatial, node.attributes().Bool("spatial", true));
  // Before opset 14, a node asks for training by having the outputs for it.
  const auto extras = node.outputs().subspan(1);
  const bool has_extras = std::any_of(extras.begin(), extras.end(),
                                      [](const Value* value) { return value != nullptr; });
  TENON_TRY(norm.is_training,
            node.attributes().Bool("training_mode", has_extras && node.version < 14));
  if (has_extras && !norm.is_training) {
    return InvalidModel("expected 1 output unless \"training_mode\" is set, found {}",
                        extras.size() + 1);
  }
  return norm;
}

Result<AxisSplit> BatchNormAttributes::Prepare(PrepareContext& context) const {
  const Dims shape = context.input(kX).shape();
  TENON_CHECK(ExpectRankAtLeast("X", shape, 1));
  const Shape channels = shape.size() == 1
                             ? Shape{1}
                             : ToShape(shape.subspan(1, is_spatial ? 1 : std::dynamic_extent));
  constexpr const char* kNames[] = {"X", "scale", "B", "input_mean", "input_var"};
  for (const Input input : {kScale, kBias, kMean, kVariance}) {
    TENON_CHECK(ExpectShape(kNames[input], context.input(input).shape(), channels));
  }
  context.SetOutputShape(0, shape);
  context.AllowOverwrite(0, kX);
  for (size_t i = 1; i < context.output_count(); ++i) context.SetOutputShape(i, channels);
  return AxisSplit{shape[0], ElementCount(channels),
                   ElementCount(shape.subspan(std::min(shape.size(), 1 + channels.size())))};
}

Result<GroupNormAttributes> GroupNormAttributes::Parse(const Node& node) {
  TENON_TRY(const float epsilon, node.attributes().Float("epsilon", 1e-5f));
  if (node.op == "InstanceNormalization") return GroupNormAttributes{epsilon};
  TENON_TRY(const int64_t groups, node.attributes().Int("num_groups"));
  if (groups < 1) {
    return InvalidModel("attribute \"num_groups\": expected 1 or more, found {}", groups);
  }
  TENON_TRY(const bool by_group, node.attributes().Bool(kParametersByGroupAttribute, false));
  return GroupNormAttributes{epsilon, groups, by_group};
}

Status GroupNormAttributes::Prepare(PrepareContext& context) const {
  const Tensor x = context.input(0);
  TENON_CHECK(ExpectRankAtLeast(groups ? "X" : "input", x.shape(), 2));
  if (groups && x.dim(1) % *groups != 0) {
    return InvalidArgument(
        "attribute \"num_groups\": expected a divisor of the {} channels, found {}", x.dim(1),
        *groups);
  }
  const Shape parameters{parameters_by_group ? *groups : x.dim(1)};
  TENON_CHECK(ExpectShape("scale", context.input(1).shape(), parameters));
  TENON_CHECK(ExpectShape(groups ? "bias" : "B", context.input(2).shape(), parameters));
  context.SetOutputShape(0, x.shape());
  context.AllowOverwrite(0, 0);
  return {};
}

Result<LocalResponseAttributes> LocalResponseAttributes::Parse(const Attributes& attributes) {
  LocalResponseAttributes norm{};
  TENON_TRY(norm.size, attributes.Int("size"));
  TENON_TRY(norm.alpha, attributes.Float("alpha", 1e-4f));
  TENON_TRY(norm.beta, attributes.Float("beta", 0.75f));
  TENON_TRY(norm.bias, attributes.Float("bias", 1));
  if (norm.size < 1)
    return InvalidModel("attribute \"size\": expected 1 or more, found {}", norm.size);
  return norm;
}

}  // namespace tenon::kit
