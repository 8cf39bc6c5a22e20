#include "kit/reduction.h"

namespace tenon::kit {

Result<ReductionAttributes> ReductionAttributes::Parse(const Attributes& attributes) {
  TENON_TRY(const bool keep_dims, attributes.Bool("keepdims", true));
  TENON_TRY(const bool none_if_empty, attributes.Bool("noop_with_empty_axes", false));
  return ReductionAttributes{keep_dims, none_if_empty};
}

Result<ReductionAttributes::Axes> ReductionAttributes::Prepare(PrepareContext& context) const {
  const Dims dims = context.input(0).shape();
  TENON_TRY(const auto axes, ReadInts(context.input(1), "axes"));
  Shape kept = axes.empty() && !none_if_empty ? Shape(dims.size(), -1) : ToShape(dims);
  for (const int64_t given : axes) {
    TENON_TRY(const int64_t axis, NormalizeAxis(given, std::ssize(dims)));
    kept[axis] = -1;
  }
  Shape shape;
  Shape reduced(dims.size(), 1);
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_reduced = kept[i] < 0;
    if (is_reduced) {
      kept[i] = 1;
      reduced[i] = dims[i];
    }
    if (!is_reduced || keep_dims) shape.push_back(kept[i]);
  }
  context.SetOutputShape(0, shape);
  return Axes{std::move(kept), std::move(reduced)};
}

Result<ArgExtremeAttributes> ArgExtremeAttributes::Parse(const Attributes& attributes) {
  TENON_TRY(const int64_t axis, attributes.Int("axis", 0));
  TENON_TRY(const bool keep_dims, attributes.Bool("keepdims", true));
  TENON_TRY(const bool last, attributes.Bool("select_last_index", false));
  return ArgExtremeAttributes{axis, keep_dims, last};
}

Result<AxisSplit> ArgExtremeAttributes::Prepare(PrepareContext& context) const {
  Shape shape = ToShape(context.input(0).shape());
  TENON_TRY(const int64_t axis, NormalizeAxis(written_axis, std::ssize(shape)));
  const AxisSplit x = SplitAtAxis(shape, axis);
  if (x.size == 0 && x.outer * x.inner > 0) {
    return InvalidArgument("input \"data\": expected elements on axis {}, found shape {}", axis,
                           shape);
  }
  shape[axis] = 1;
  if (!keep_dims) shape.erase(shape.begin() + axis);
  context.SetOutputShape(0, shape);
  return x;
}

Result<TopKPlace> PrepareTopK(PrepareContext& context, int64_t written_axis) {
  Shape shape = ToShape(context.input(0).shape());
  TENON_TRY(const int64_t axis, NormalizeAxis(written_axis, std::ssize(shape)));
  TENON_CHECK(ExpectOneElement("K", context.input(1)));
  const int64_t k = *context.input(1).data<int64_t>();
  if (k < 0 || k > shape[axis]) {
    return InvalidArgument("input \"K\": expected a count from 0 to {}, found {}", shape[axis], k);
  }
  const TopKPlace place{SplitAtAxis(shape, axis), k};
  shape[axis] = k;
  context.SetOutputShape(0, shape);
  context.SetOutputShape(1, shape);
  return place;
}

}  // namespace tenon::kit
