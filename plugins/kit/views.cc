#include "kit/views.h"

#include <algorithm>

#include "kit/fused_products.h"
#include "kit/late.h"
#include "kit/shapes.h"
#include "kit/window.h"

namespace tenon::kit {
namespace {

Result<Task> ViewAs(PrepareContext& context, Dims shape) {
  context.SetOutputShape(0, shape);
  context.SetView(0, 0);
  return Task();
}

// Fills in the zeros that copy a dimension, and the -1 that takes what is left.
Result<Shape> ResolveShape(Dims from, Dims wanted, bool allow_zero) {
  Shape shape = ToShape(wanted);
  int64_t* inferred = nullptr;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == -1 && inferred == nullptr) {
      inferred = &shape[i];
      shape[i] = 1;
    } else if (shape[i] < 0) {
      return InvalidArgument("input \"shape\": expected sizes and at most one -1, found {}",
                             wanted);
    } else if (shape[i] == 0 && !allow_zero) {
      if (i >= from.size()) {
        return InvalidArgument("input \"shape\": the 0 at index {} of {} copies nothing from {}", i,
                               wanted, from);
      }
      shape[i] = from[i];
    }
  }
  const int64_t count = ElementCount(from);
  TENON_TRY(const int64_t known, CountElements(shape));
  if (inferred != nullptr ? known == 0 || count % known != 0 : known != count) {
    return InvalidArgument("input \"shape\": expected a shape for the {} elements of {}, found {}",
                           count, from, wanted);
  }
  if (inferred != nullptr) *inferred = count / known;
  return shape;
}

Result<Shape> ResolveImageShape(Dims from, Dims wanted, bool allow_zero) {
  TENON_CHECK(ExpectRankAtLeast("data", from, 3));
  const Shape image = ChannelsFirst(from);
  TENON_TRY(const Shape shape, ResolveShape(image, wanted, allow_zero));
  if (shape.size() > 2 && shape[0] == image[0] && shape[1] == image[1]) return ChannelsLast(shape);
  return InvalidArgument("input \"shape\": expected the batch and channels of {}, found {}", image,
                         shape);
}

Status LowerReshape(Lowering& op) {
  TENON_TRY(const bool allow_zero, op.attributes().Bool("allowzero", false));
  const bool is_channels_last = op.attributes().Has(kChannelsLastAttribute);
  return op.Emit(
      [=](PrepareContext& context) -> Result<Task> {
        TENON_TRY(const Shape wanted, ReadInts(context.input(1), "shape"));
        const Dims from = context.input(0).shape();
        TENON_TRY(const Shape shape, is_channels_last ? ResolveImageShape(from, wanted, allow_zero)
                                                      : ResolveShape(from, wanted, allow_zero));
        return ViewAs(context, shape);
      },
      {.read_in_prepare = {1}});
}

Status LowerFlatten(Lowering& op) {
  TENON_TRY(const int64_t axis, op.attributes().Int("axis", 1));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims from = context.input(0).shape();
    const int64_t rank = std::ssize(from);
    if (axis < -rank || axis > rank) {
      return InvalidArgument("expected an axis from {} to {}, found {}", -rank, rank, axis);
    }
    const int64_t cut = axis < 0 ? axis + rank : axis;
    return ViewAs(context, Shape{ElementCount(from.first(cut)), ElementCount(from.subspan(cut))});
  });
}

Result<Task> PrepareSqueeze(PrepareContext& context) {
  const Tensor data = context.input(0);
  Shape shape = ToShape(data.shape());
  if (!context.input(1)) {
    std::erase(shape, 1);
    return ViewAs(context, shape);
  }
  TENON_TRY(const auto axes, ReadInts(context.input(1), "axes"));
  constexpr int64_t kDropped = -1;
  for (const int64_t given : axes) {
    TENON_TRY(const int64_t axis, NormalizeAxis(given, data.rank()));
    if (data.dim(axis) != 1) {
      return InvalidArgument("input \"data\": expected size 1 on axis {}, found shape {}", given,
                             data.shape());
    }
    shape[axis] = kDropped;
  }
  std::erase(shape, kDropped);
  return ViewAs(context, shape);
}

Result<Task> PrepareUnsqueeze(PrepareContext& context) {
  const Tensor data = context.input(0);
  TENON_TRY(const auto given, ReadInts(context.input(1), "axes"));
  const int64_t rank = data.rank() + std::ssize(given);
  TENON_TRY(const auto axes, NormalizeAxes(given, rank));
  Shape shape(rank, 0);
  for (const int64_t axis : axes) shape[axis] = 1;
  int64_t next = 0;
  for (int64_t& dim : shape) {
    if (dim == 0) dim = data.dim(next++);
  }
  return ViewAs(context, shape);
}

Status LowerReshapeLike(Lowering& op) {
  return op.Emit([](PrepareContext& context) { return ViewAs(context, context.input(1).shape()); });
}

Status LowerAlignToAxis(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis"));
  TENON_TRY(const bool only_lower_rank, op.attributes().Bool("only_lower_rank", false));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor other = context.input(1);
    Shape shape = ToShape(context.input(0).shape());
    if (ElementCount(shape) == 1) return ViewAs(context, {});
    if (only_lower_rank && std::ssize(shape) >= other.rank()) return ViewAs(context, shape);
    TENON_TRY(const int64_t axis, NormalizeAxis(given, other.rank()));
    if (std::ssize(shape) > other.rank() - axis) {
      return InvalidArgument("input \"B\": expected a shape that fits {} from axis {} on, found {}",
                             other.shape(), axis, shape);
    }
    shape.resize(other.rank() - axis, 1);
    return ViewAs(context, shape);
  });
}

}  // namespace

Status LowerIdentity(Lowering& op) {
  if (op.input(0)->kind != ValueKind::kTensor) {
    return EmitLate(op, [](RunContext& run) { return run.SetOutput(0, *run.input(0).raw()); });
  }
  return op.Emit([](PrepareContext& context) { return ViewAs(context, context.input(0).shape()); });
}

void AddViews(OpTable& ops) {
  ops.Add("Identity", Since{1}, kAnyType.OrContainers(), LowerIdentity);
  ops.Add("Reshape", Since{5}, kAnyType, LowerReshape);
  ops.Add("Flatten", Since{1}, kAnyType, LowerFlatten);
  ops.Add("Squeeze", Since{1}, kAnyType, LowerTo(PrepareSqueeze, {.read_in_prepare = {1}}));
  ops.Add("Unsqueeze", Since{1}, kAnyType, LowerTo(PrepareUnsqueeze, {.read_in_prepare = {1}}));
  ops.AddPrivate(kReshapeLike, LowerReshapeLike);
  ops.AddPrivate(kAlignToAxis, LowerAlignToAxis);
}

}  // namespace tenon::kit
