#include "kit/padding.h"

#include <algorithm>
#include <numeric>

#include "kit/shapes.h"

namespace tenon::kit {
namespace {

// The axes that are given, or else all.
Result<Shape> NamedAxes(bool is_given, Shape given, int64_t rank) {
  if (!is_given) {
    given.resize(rank);
    std::iota(given.begin(), given.end(), 0);
  }
  return NormalizeAxes(given, rank);
}

Result<std::vector<PaddedAxis>> PadAxes(Dims dims, Dims named, Dims pads) {
  TENON_CHECK(ExpectLength("pads", pads, 2 * named.size()));

  const Shape strides = StridesOf(dims);
  std::vector<PaddedAxis> axes(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) axes[i] = {strides[i], 0, dims[i], 0, dims[i]};
  for (size_t i = 0; i < named.size(); ++i) {
    const int64_t dim = dims[named[i]];
    const int64_t begin = pads[i];
    const int64_t end = pads[named.size() + i];
    if (std::max(begin, end) > kMaxElements || std::min(begin, end) < -kMaxElements ||
        dim + begin + end < 0) {
      return InvalidArgument(
          "input \"pads\": expected pads that leave a valid shape of {}, found {}", dims, pads);
    }
    PaddedAxis& axis = axes[named[i]];
    axis.size = dim + begin + end;
    axis.first = std::max<int64_t>(-begin, 0);
    axis.kept = std::max<int64_t>(dim - axis.first + std::min<int64_t>(end, 0), 0);
    axis.before = std::clamp<int64_t>(begin, 0, axis.size);
  }
  return axes;
}

Result<Task> PreparePad(PrepareContext& context, PlanPadding plan, PadMode mode, Dims named,
                        Dims pads) {
  const Tensor data = context.input(0);
  if (mode == PadMode::kConstant) {
    TENON_CHECK(ExpectOneElement("constant_value", context.input(2)));
  }
  TENON_TRY(auto axes, PadAxes(data.shape(), named, pads));
  Shape shape;
  for (const PaddedAxis& axis : axes) shape.push_back(axis.size);
  TENON_TRY(const int64_t count, CountElements(shape));
  context.SetOutputShape(0, shape);
  if (count == 0) return Task();
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].kept == 0 && mode != PadMode::kConstant) {
      return InvalidArgument("expected elements to repeat on axis {} of {}, found none", i,
                             data.shape());
    }
  }

  while (!axes.empty() && axes.back().kept == axes.back().size &&
         axes.back().size == data.dim(std::ssize(axes) - 1)) {
    axes.pop_back();
  }
  if (axes.empty()) {
    context.SetView(0, 0);
    return Task();
  }
  return plan(data, mode, std::move(axes), count);
}

Status LowerPad(Lowering& op, PlanPadding plan) {
  TENON_TRY(const PadMode mode,
            ParseChoice<PadMode>(op.attributes(), "mode", {"constant", "reflect", "edge", "wrap"}));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const Shape pads, ReadInts(context.input(1), "pads"));
    TENON_TRY(const Shape given, ReadInts(context.input(3), "axes"));
    TENON_TRY(const Shape named, NamedAxes(bool{context.input(3)}, given, context.input(0).rank()));
    return PreparePad(context, plan, mode, named, pads);
  };
  return op.Emit(prepare, {.read_in_prepare = {1, 3}});
}

// ONNX's function body fails on a shape of int32s, which the schema allows.
Status LowerCenterCropPad(Lowering& op, PlanPadding plan) {
  const bool has_axes = op.attributes().Has("axes");
  TENON_TRY(const Shape given, op.attributes().Ints("axes"));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    const Tensor data = context.input(0);
    TENON_TRY(const Shape named, NamedAxes(has_axes, given, data.rank()));
    TENON_TRY(const Shape sizes, ReadInts(context.input(1), "shape"));
    TENON_CHECK(ExpectLength("shape", sizes, named.size()));
    TENON_CHECK(CountElements(sizes).status().In("input \"shape\""));
    Shape pads(2 * named.size());
    for (size_t i = 0; i < named.size(); ++i) {
      const int64_t growth = sizes[i] - data.dim(named[i]);
      pads[i] = growth / 2;
      pads[named.size() + i] = growth - pads[i];
    }
    return PreparePad(context, plan, PadMode::kConstant, named, pads);
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

}  // namespace

void AddPad(OpTable& ops, PlanPadding plan) {
  ops.Add("CenterCropPad", Since{18}, kWholeBytes, With(plan, LowerCenterCropPad));
  ops.Add("Pad", Since{2}, kAnyType, With(plan, LowerPad));
}

}  // namespace tenon::kit
