// Softmax and the normalisations.
#include "gpu/kernels/normalization.h"

#include "gpu/ops/families.h"
#include "kit/fusions.h"
#include "kit/normalization.h"
#include "kit/transformer_schemas.h"

namespace tenon::gpu {
namespace {

Status LowerSoftmax(Lowering& op, bool is_log) {
  TENON_TRY(const int64_t written_axis, op.attributes().Int("axis", -1));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(written_axis, x.rank()));
    context.SetOutputShape(0, x.shape());
    context.AllowOverwrite(0, 0);
    if (x.element_count() == 0) return Task();
    return [=, lines = LinesOf(kit::SplitAtAxis(x.shape(), axis))](RunContext& run) {
      return Launched(Softmax(run.stream(), {lines, is_log, In(run.input(0)), Out(run.output(0))}));
    };
  });
}

// Both kinds of normalisation have their inputs and outputs in this order.
Task PlanNormalization(const NormalizeArgs& placed) {
  if (placed.rows == 0) return {};
  return [placed](RunContext& run) {
    NormalizeArgs args = placed;
    size_t input = 0;
    for (Broadcast* operand : {&args.x, &args.scale, &args.bias, &args.residual}) {
      operand->tensor = In(run.input(input++));
    }
    args.y = Out(run.output(0));
    args.means = Out(run.output(1));
    args.inverse_deviations = Out(run.output(2));
    return Launched(Normalize(run.stream(), args));
  };
}

Status LowerLayerNorm(Lowering& op) {
  TENON_TRY(const auto attributes, kit::LayerNormAttributes::Parse(op.node()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const auto rows, attributes.Prepare(context));
    NormalizeArgs args{rows.count, rows.length, attributes.epsilon, attributes.centers};
    size_t input = 0;
    for (Broadcast* operand : {&args.x, &args.scale, &args.bias, &args.residual}) {
      const Tensor tensor = context.input(input++);
      TENON_TRY(operand->walk, BroadcastWalk(tensor ? tensor.shape() : Dims(), rows.shape));
    }
    return PlanNormalization(args);
  });
}

Status LowerGroupNorm(Lowering& op) {
  TENON_TRY(const auto attributes, kit::GroupNormAttributes::Parse(op.node()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_CHECK(attributes.Prepare(context));
    const Tensor x = context.input(0);
    const int64_t count = x.element_count();
    if (count == 0) return Task();
    const int64_t rows = x.dim(0) * attributes.groups.value_or(x.dim(1));
    const int64_t parameters = context.input(1).dim(0);
    NormalizeArgs args{rows, count / rows, attributes.epsilon, true, {{}, {1, {count}, {1}}}};
    TENON_TRY(args.scale.walk,
              BroadcastWalk(Shape{parameters, 1},
                            Shape{x.dim(0), parameters, count / x.dim(0) / parameters}));
    args.bias = args.scale;
    return PlanNormalization(args);
  });
}

Status AcceptBatchNorm(const TenonNode& node) {
  TENON_TRY(const bool is_training, Attributes(node).Bool("training_mode", false));
  const bool has_statistics =
      std::ranges::any_of(plugin::Outputs(node).subspan(1), std::identity());
  return is_training || has_statistics ? NotImplemented("training mode is not implemented")
                                       : Status();
}

Status LowerBatchNorm(Lowering& op) {
  TENON_TRY(const auto attributes, kit::BatchNormAttributes::Parse(op.node()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::AxisSplit x, attributes.Prepare(context));
    const Channels shape{context.input(0).element_count(), x.size, x.inner};
    if (shape.count == 0) return Task();
    return [=](RunContext& run) {
      return Launched(BatchNorm(run.stream(), {shape, attributes.epsilon, In(run.input(0)),
                                               In(run.input(1)), In(run.input(2)), In(run.input(3)),
                                               In(run.input(4)), Out(run.output(0))}));
    };
  });
}

Status LowerLocalResponse(Lowering& op) {
  TENON_TRY(const auto norm, kit::LocalResponseAttributes::Parse(op.attributes()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    TENON_CHECK(kit::ExpectRankAtLeast("X", x.shape(), 2));
    context.SetOutputShape(0, x.shape());
    const Channels shape{x.element_count(), x.dim(1), ElementCount(x.shape().subspan(2))};
    if (shape.count == 0) return Task();
    return [=](RunContext& run) {
      return Launched(
          LocalResponse(run.stream(), {shape, norm.size, norm.alpha, norm.beta, norm.bias,
                                       In(run.input(0)), Out(run.output(0))}));
    };
  });
}

}  // namespace

void AddNormalizations(OpTable& ops) {
  ops.Add("Softmax", Since{1}, kFloats, kit::With(false, LowerSoftmax));
  ops.Add("LogSoftmax", Since{1}, kFloats, kit::With(true, LowerSoftmax));
  ops.Add(kit::kLayerNormalization, LowerLayerNorm);
  ops.Add("RMSNormalization", Since{23}, kFloats, LowerLayerNorm);
  ops.AddPrivate(kit::kAddLayerNorm, LowerLayerNorm);
  ops.Add("GroupNormalization", Since{18}, kFloats, LowerGroupNorm);
  ops.Add("InstanceNormalization", Since{1}, kFloats, LowerGroupNorm);
  ops.Add("BatchNormalization", Since{1}, kFloats, LowerBatchNorm, AcceptBatchNorm);
  ops.Add("LRN", Since{1}, kFloats, LowerLocalResponse);
}

}  // namespace tenon::gpu
