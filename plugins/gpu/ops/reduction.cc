// Reductions, global pools, ArgMax, ArgMin, cumulative sums and TopK.
#include "gpu/kernels/reduction.h"

#include "gpu/ops/families.h"
#include "kit/fused_products.h"
#include "kit/reduction.h"
#include "kit/window.h"

namespace tenon::gpu {
namespace {

Result<Task> PlanReduction(Reduction reduction, Dims x,
                           const kit::ReductionAttributes::Axes& axes) {
  ReduceArgs placed{reduction, ElementCount(axes.kept), ElementCount(axes.reduced)};
  if (placed.outputs == 0) return Task();
  const Shape strides = kit::StridesOf(x);
  TENON_TRY(placed.kept, MakeWalk(axes.kept, strides));
  TENON_TRY(placed.reduced, MakeWalk(axes.reduced, strides));
  return [placed](RunContext& run) {
    ReduceArgs args = placed;
    args.x = In(run.input(0));
    args.y = Out(run.output(0));
    return Launched(Reduce(run.stream(), args));
  };
}

Status LowerReduction(Lowering& op, Reduction reduction) {
  TENON_TRY(const auto attributes, kit::ReductionAttributes::Parse(op.attributes()));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const auto axes, attributes.Prepare(context));
    return PlanReduction(reduction, context.input(0).shape(), axes);
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

Status LowerGlobalPool(Lowering& op, Reduction reduction) {
  const bool is_last = op.attributes().Has(kit::kChannelsLastAttribute);
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims x = context.input(0).shape();
    TENON_TRY(const auto window,
              kit::PlaceGlobalPool(is_last ? kit::ChannelsFirst(x) : ToShape(x)));
    kit::ReductionAttributes::Axes axes{
        is_last ? kit::ChannelsLast(window.output_shape) : window.output_shape, ToShape(x)};
    axes.reduced[0] = axes.reduced[is_last ? x.size() - 1 : 1] = 1;
    context.SetOutputShape(0, axes.kept);
    return PlanReduction(reduction, x, axes);
  });
}

Status LowerArgExtreme(Lowering& op, bool largest) {
  TENON_TRY(const auto attributes, kit::ArgExtremeAttributes::Parse(op.attributes()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::AxisSplit x, attributes.Prepare(context));
    if (LinesOf(x).count == 0) return Task();
    return [=](RunContext& run) {
      return Launched(ArgExtreme(run.stream(), {LinesOf(x), largest, attributes.last,
                                                In(run.input(0)), run.output(0).data()}));
    };
  });
}

Status LowerCumulative(Lowering& op, bool multiply) {
  TENON_TRY(const bool exclusive, op.attributes().Bool("exclusive", false));
  TENON_TRY(const bool reverse, op.attributes().Bool("reverse", false));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    const Tensor given = context.input(1);
    TENON_CHECK(kit::ExpectOneElement("axis", given));
    const bool is_wide = given.type() == ElementType::kInt64;
    TENON_TRY(
        const int64_t axis,
        kit::NormalizeAxis(is_wide ? *given.data<int64_t>() : *given.data<int32_t>(), x.rank()));
    context.SetOutputShape(0, x.shape());
    context.AllowOverwrite(0, 0);
    if (x.element_count() == 0) return Task();
    return [=, lines = LinesOf(kit::SplitAtAxis(x.shape(), axis))](RunContext& run) {
      return Launched(Accumulate(run.stream(), {lines, multiply, exclusive, reverse,
                                                In(run.input(0)), Out(run.output(0))}));
    };
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

Status LowerTopK(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", -1));
  TENON_TRY(const bool largest, op.attributes().Bool("largest", true));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::TopKPlace place, kit::PrepareTopK(context, axis));
    const TopKArgs placed{LinesOf(place.x), place.k, largest, SizeOf(context.input(0).type())};
    if (placed.lines.count * placed.k == 0) return Task();
    if (place.x.size > UINT32_MAX) {
      return NotImplemented("expected an axis shorter than 2^32, found {}", place.x.size);
    }
    context.SetScratchSize(TopKScratchSize(placed));
    return [placed](RunContext& run) {
      TopKArgs args = placed;
      args.x = In(run.input(0));
      args.values = run.output(0).data();
      args.positions = run.output(1).data();
      args.scratch = run.scratch();
      return Launched(TopK(run.stream(), args));
    };
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

}  // namespace

void AddReductions(OpTable& ops) {
  using enum Reduction;
  using kit::With;
  ops.Add("ReduceSum", Since{1}, kNumbers, With(kSum, LowerReduction));
  ops.Add("ReduceMean", Since{1}, kFloats | ElementType::kInt32, With(kMean, LowerReduction));
  ops.Add("ReduceProd", Since{1}, kNumbers, With(kProd, LowerReduction));
  ops.Add("ReduceMax", Since{1}, kElements, With(kMax, LowerReduction));
  ops.Add("ReduceMin", Since{1}, kElements, With(kMin, LowerReduction));
  ops.Add("ReduceL1", Since{1}, kNumbers, With(kL1, LowerReduction));
  ops.Add("ReduceSumSquare", Since{1}, kNumbers, With(kSumSquare, LowerReduction));
  ops.Add("ReduceL2", Since{1}, kFloats, With(kL2, LowerReduction));
  ops.Add("ReduceLogSum", Since{1}, kFloats, With(kLogSum, LowerReduction));
  ops.Add("ReduceLogSumExp", Since{1}, kFloats, With(kLogSumExp, LowerReduction));
  ops.Add("GlobalAveragePool", Since{1}, kFloats, With(kMean, LowerGlobalPool));
  ops.Add("GlobalMaxPool", Since{1}, kFloats, With(kMax, LowerGlobalPool));
  ops.Add("ArgMax", Since{1}, kNumbers, With(true, LowerArgExtreme));
  ops.Add("ArgMin", Since{1}, kNumbers, With(false, LowerArgExtreme));
  ops.Add("CumSum", Since{11}, kNumbers, With(false, LowerCumulative));
  ops.Add("CumProd", Since{26}, kNumbers, With(true, LowerCumulative));
  ops.Add("TopK", Since{1}, kNumbers, LowerTopK);
}

}  // namespace tenon::gpu
