// Gathers and scatters.
#include "gpu/kernels/indexing.h"

#include "gpu/kernels/movement.h"
#include "gpu/ops/families.h"
#include "kit/indexing.h"

namespace tenon::gpu {
namespace {

Result<Picks> PickSlices(Tensor data, int64_t axis, int64_t indices) {
  const kit::AxisSplit x = kit::SplitAtAxis(data.shape(), axis);
  Picks picks{SizeOf(data.type()), x.outer * indices, x.inner, {}, {}, 1, {x.size}, {1}};
  TENON_TRY(picks.starts, MakeWalk(Shape{x.outer, indices}, Shape{x.size, 0}));
  TENON_TRY(picks.tuples, MakeWalk(Shape{x.outer, indices}, Shape{0, 1}));
  return picks;
}

Result<Picks> PickElements(Tensor data, Dims indices, int64_t written_axis) {
  TENON_TRY(const int64_t axis, kit::CheckElementIndices(data.shape(), indices, written_axis));
  Shape strides = kit::StridesOf(data.shape());
  const int64_t count = ElementCount(indices);
  Picks picks{SizeOf(data.type()), count,          1, {}, {1, {count}, {1}}, 1,
              {data.dim(axis)},    {strides[axis]}};
  strides[axis] = 0;
  TENON_TRY(picks.starts, MakeWalk(indices, strides));
  return picks;
}

Result<Picks> PickTuples(Tensor data, Dims indices, const kit::Tuples& tuples) {
  const int64_t depth = std::ssize(tuples.sizes);
  if (depth > kMaxAxes) return kit::ExpectRank("data", data.shape(), kMaxAxes);
  const int64_t count = ElementCount(indices.first(indices.size() - 1));
  Picks picks{SizeOf(data.type()),    count, tuples.block, {}, {1, {count}, {depth}},
              static_cast<int>(depth)};
  std::ranges::copy(tuples.sizes, picks.sizes);
  std::ranges::copy(kit::StridesOf(tuples.sizes), picks.strides);
  if (count == 0) return picks;
  TENON_TRY(picks.starts, MakeWalk(Shape{count / tuples.per_batch, tuples.per_batch},
                                   Shape{ElementCount(tuples.sizes), 0}));
  return picks;
}

Result<Picks> Bind(Picks picks, const RunContext& run) {
  picks.indices = In(run.input(1));
  TENON_TRY(picks.fault, FaultOf(run));
  return picks;
}

Result<Task> PlanGather(PrepareContext& context, Dims shape, const Picks& picks) {
  TENON_TRY(const int64_t count, kit::CountElements(shape));
  context.SetOutputShape(0, shape);
  if (count == 0) return Task();
  return [picks](RunContext& run) -> Status {
    TENON_TRY(const Picks bound, Bind(picks, run));
    return Launched(Gather(run.stream(), bound, run.input(0).data(), run.output(0).data()));
  };
}

Status LowerGather(Lowering& op) {
  TENON_TRY(const int64_t written_axis, op.attributes().Int("axis", 0));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor data = context.input(0);
    const Tensor indices = context.input(1);
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(written_axis, data.rank()));
    const Shape shape = kit::GatherShape(data.shape(), indices.shape(), axis);
    TENON_CHECK(kit::CountElements(shape).status());
    TENON_TRY(const Picks picks, PickSlices(data, axis, indices.element_count()));
    return PlanGather(context, shape, picks);
  });
}

Status LowerGatherElements(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", 0));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const Picks picks, PickElements(context.input(0), context.input(1).shape(), axis));
    return PlanGather(context, context.input(1).shape(), picks);
  });
}

Status LowerGatherNd(Lowering& op) {
  TENON_TRY(const int64_t batch_rank, op.attributes().Int("batch_dims", 0));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims indices = context.input(1).shape();
    TENON_TRY(const auto tuples, kit::PlaceGatherNd(context.input(0).shape(), indices, batch_rank));
    TENON_TRY(const Picks picks, PickTuples(context.input(0), indices, tuples));
    return PlanGather(context, tuples.picked_shape, picks);
  });
}

Result<Update> ParseUpdate(const Attributes& attributes) {
  return kit::ParseChoice<Update>(attributes, "reduction", {"none", "add", "mul", "max", "min"});
}

Status AcceptScatter(const TenonNode& node) {
  TENON_TRY(const Update update, ParseUpdate(Attributes(node)));
  if (update == Update::kReplace) return {};
  return kit::ExpectType(plugin::ElementTypeOf(*node.inputs[0]),
                         kit::kTypes<float, int32_t, int64_t>)
      .In("with a reduction");
}

Task PlanScatter(PrepareContext& context, Update update, bool in_order, const Picks& picks) {
  context.SetOutputShape(0, context.input(0).shape());
  context.AllowOverwrite(0, 0);
  return [=](RunContext& run) -> Status {
    const Tensor data = run.input(0);
    const Output y = Out(run.output(0));
    if (y.data != data.data() && data.element_count() > 0) {
      TENON_CHECK(Launched(CopyBytes(run.stream(), y.data, data.data(), data.byte_size())));
    }
    if (run.input(2).element_count() == 0) return {};
    TENON_TRY(const Picks bound, Bind(picks, run));
    return Launched(Scatter(run.stream(), bound, update, in_order, run.input(2).data(), y));
  };
}

Status LowerScatterElements(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", 0));
  TENON_TRY(const Update update, ParseUpdate(op.attributes()));
  const bool in_order = op.builder().deterministic();
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims indices = context.input(1).shape();
    TENON_TRY(const Picks picks, PickElements(context.input(0), indices, axis));
    TENON_CHECK(kit::ExpectShape("updates", context.input(2).shape(), indices));
    return PlanScatter(context, update, in_order, picks);
  });
}

Status LowerScatterNd(Lowering& op) {
  TENON_TRY(const Update update, ParseUpdate(op.attributes()));
  const bool in_order = op.builder().deterministic();
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor data = context.input(0);
    const Dims indices = context.input(1).shape();
    TENON_TRY(const auto tuples,
              kit::PlaceScatterNd(data.shape(), indices, context.input(2).shape()));
    TENON_TRY(const Picks picks, PickTuples(data, indices, tuples));
    return PlanScatter(context, update, in_order, picks);
  });
}

}  // namespace

void AddIndexing(OpTable& ops) {
  ops.Add("Gather", Since{1}, kElements, LowerGather);
  ops.Add("GatherElements", Since{11}, kElements, LowerGatherElements);
  ops.Add("GatherND", Since{11}, kElements, LowerGatherNd);
  ops.Add("Scatter", Since{9}, kElements, LowerScatterElements);
  ops.Add("ScatterElements", Since{11}, kElements, LowerScatterElements, AcceptScatter);
  ops.Add("ScatterND", Since{11}, kElements, LowerScatterNd, AcceptScatter);
}

}  // namespace tenon::gpu
