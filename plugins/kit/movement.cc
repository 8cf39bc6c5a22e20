#include "kit/movement.h"

#include <algorithm>
#include <numeric>

namespace tenon::kit {
namespace {

// Whether a box is one stretch of its tensor, in order.
bool IsStretch(Dims box, Dims strides) {
  int64_t dense = 1;
  for (size_t i = box.size(); i-- > 0; dense *= box[i]) {
    if (box[i] != 1 && strides[i] != dense) return false;
  }
  return true;
}

// Fills outputs from boxes of the first input.
class BoxReader {
 public:
  BoxReader(PrepareContext& context, PlanCopies plan) : context_(context), plan_(plan) {}

  // `shape` has the elements of `box`, perhaps grouped otherwise.
  void Read(size_t output, Dims shape, Dims box, Placement from) {
    const ElementType type = context_.input(0).type();
    context_.SetOutputShape(output, shape);
    if (ElementCount(box) == 0) return;
    if (IsStretch(box, from.strides)) {
      // Types below a byte only come here to be transposed, and so with no offset.
      context_.SetView(output, 0, ByteSize(type, from.offset));
    } else {
      copies_.push_back({0, output, ToShape(box), std::move(from), Placement{StridesOf(box)}});
    }
  }

  Result<Task> Finish() const {
    return copies_.empty() ? Task() : plan_(context_.input(0).type(), copies_);
  }

 private:
  PrepareContext& context_;
  PlanCopies plan_;
  std::vector<BoxCopy> copies_;
};

Result<Task> ReadBox(PrepareContext& context, PlanCopies plan, Dims shape, Dims box,
                     Placement from) {
  BoxReader reader(context, plan);
  reader.Read(0, shape, box, std::move(from));
  return reader.Finish();
}

// Reads the first input as if it had the shape `dims`, with its axes in another order.
Result<Task> ReadPermuted(PrepareContext& context, PlanCopies plan, Dims dims, Dims order,
                          Dims output_shape) {
  const Shape strides = StridesOf(dims);
  Shape box;
  Placement from;
  for (const int64_t axis : order) {
    box.push_back(dims[axis]);
    from.strides.push_back(strides[axis]);
  }
  return ReadBox(context, plan, output_shape, box, std::move(from));
}

Status LowerTranspose(Lowering& op, PlanCopies plan) {
  const bool reverse = !op.attributes().Has("perm");
  TENON_TRY(const auto given, op.attributes().Ints("perm"));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor data = context.input(0);
    Shape reversed(data.rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    const Shape& order = reverse ? reversed : given;
    // Names no input, since this step may stand for a Conv that changes its image's layout.
    if (std::ssize(order) != data.rank()) {
      return InvalidArgument("input: expected rank {}, found {}", order.size(), data.rank());
    }
    if (!std::is_permutation(order.begin(), order.end(), reversed.begin(), reversed.end())) {
      return InvalidArgument("attribute \"perm\": expected each of {} axes once, found {}",
                             data.rank(), order);
    }
    Shape shape;
    for (const int64_t axis : order) shape.push_back(data.dim(axis));
    return ReadPermuted(context, plan, data.shape(), order, shape);
  });
}

Result<int64_t> ParseBlockSize(const Attributes& attributes) {
  constexpr int64_t kLargest = 1 << 27;  // Whose square is within kMaxElements.
  TENON_TRY(const int64_t block, attributes.Int("blocksize"));
  if (block >= 1 && block <= kLargest) return block;
  return InvalidModel("attribute \"blocksize\": expected 1 to {}, found {}", kLargest, block);
}

Status LowerDepthToSpace(Lowering& op, PlanCopies plan) {
  TENON_TRY(const int64_t block, ParseBlockSize(op.attributes()));
  TENON_TRY(const int mode, IndexOfChoice(op.attributes(), "mode", {"DCR", "CRD"}));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims x = context.input(0).shape();
    TENON_CHECK(ExpectRank("input", x, 4));
    if (x[1] % (block * block) != 0) {
      return InvalidArgument("input \"input\": expected a multiple of {} channels, found {}",
                             block * block, x[1]);
    }
    const int64_t channels = x[1] / (block * block);
    const Shape dims = mode == 0 ? Shape{x[0], block, block, channels, x[2], x[3]}
                                 : Shape{x[0], channels, block, block, x[2], x[3]};
    TENON_CHECK(CountElements(dims).status());
    return ReadPermuted(context, plan, dims,
                        mode == 0 ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3},
                        Shape{x[0], channels, x[2] * block, x[3] * block});
  });
}

Status LowerSpaceToDepth(Lowering& op, PlanCopies plan) {
  TENON_TRY(const int64_t block, ParseBlockSize(op.attributes()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims x = context.input(0).shape();
    TENON_CHECK(ExpectRank("input", x, 4));
    if (x[2] % block != 0 || x[3] % block != 0) {
      return InvalidArgument(
          "input \"input\": expected a height and a width that {} divides, found shape {}", block,
          x);
    }
    const Shape dims{x[0], x[1], x[2] / block, block, x[3] / block, block};
    TENON_CHECK(CountElements(dims).status());
    return ReadPermuted(context, plan, dims, Shape{0, 3, 5, 1, 2, 4},
                        Shape{x[0], x[1] * block * block, dims[2], dims[4]});
  });
}

struct Span {
  int64_t start;
  int64_t count;
};

// What a slice takes from an axis of `size`. `step` is not zero.
Span ClampSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {0, 0};
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  if (step > 0 ? end <= start : end >= start) return {0, 0};
  return {start, (end - start - (step > 0 ? 1 : -1)) / step + 1};
}

Result<Task> PrepareSlice(PrepareContext& context, PlanCopies plan) {
  const Tensor data = context.input(0);
  TENON_TRY(const auto starts, ReadInts(context.input(1), "starts"));
  TENON_TRY(const auto ends, ReadInts(context.input(2), "ends"));
  TENON_TRY(auto axes, ReadInts(context.input(3), "axes"));
  TENON_TRY(auto steps, ReadInts(context.input(4), "steps"));
  if (!context.input(3)) {
    axes.resize(starts.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (!context.input(4)) steps.assign(starts.size(), 1);
  TENON_CHECK(ExpectLength("ends", ends, starts.size()));
  TENON_CHECK(ExpectLength("axes", axes, starts.size()));
  TENON_CHECK(ExpectLength("steps", steps, starts.size()));
  TENON_TRY(axes, NormalizeAxes(axes, data.rank()));

  Shape shape = ToShape(data.shape());
  Placement from{StridesOf(shape)};
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return InvalidArgument("input \"steps\": expected no 0, found {}", steps);
    const Span span = ClampSlice(shape[axes[i]], starts[i], ends[i], steps[i]);
    shape[axes[i]] = span.count;
    from.offset += span.start * from.strides[axes[i]];
    if (span.count > 1) from.strides[axes[i]] *= steps[i];
  }
  return ReadBox(context, plan, shape, shape, std::move(from));
}

Result<Task> PrepareExpand(PrepareContext& context, PlanCopies plan) {
  const Dims from = context.input(0).shape();
  TENON_TRY(const Shape wanted, ReadInts(context.input(1), "shape"));
  TENON_TRY(const Shape shape, BroadcastShapes(from, wanted));
  return ReadBox(context, plan, shape, shape, {BroadcastStrides(from, shape.size())});
}

// Reads each axis as two: the repeats, which do not move, and then the axis itself.
Result<Task> PrepareTile(PrepareContext& context, PlanCopies plan) {
  const Dims dims = context.input(0).shape();
  TENON_TRY(const auto repeats, ReadInts(context.input(1), "repeats"));
  TENON_CHECK(ExpectLength("repeats", repeats, dims.size()));
  const Shape strides = StridesOf(dims);
  Shape box;
  Placement from;
  for (size_t i = 0; i < dims.size(); ++i) {
    box.insert(box.end(), {repeats[i], dims[i]});
    from.strides.insert(from.strides.end(), {0, strides[i]});
  }
  if (!CheckedElementCount(box)) {
    return InvalidArgument(
        "input \"repeats\": expected counts that are not negative or too large for {}, found {}",
        dims, repeats);
  }
  Shape shape(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) shape[i] = repeats[i] * dims[i];
  return ReadBox(context, plan, shape, box, std::move(from));
}

// The sizes of the `count` parts of an axis. With `uneven`, the last may be smaller.
Result<Shape> SplitSizes(Tensor given, int64_t size, int64_t count, bool uneven) {
  if (given) {
    TENON_TRY(Shape sizes, ReadInts(given, "split"));
    TENON_CHECK(ExpectLength("split", sizes, count));
    int64_t left = size;
    for (const int64_t part : sizes) left = part < 0 || part > left ? -1 : left - part;
    if (left == 0) return sizes;
    return InvalidArgument("input \"split\": expected sizes that add up to {}, found {}", size,
                           sizes);
  }
  Shape sizes(count, (size + count - 1) / count);
  sizes.back() = size - sizes[0] * (count - 1);
  if (uneven ? sizes.back() >= 0 : size % count == 0) return sizes;
  return InvalidArgument("expected an axis that splits into {} parts, found size {}", count, size);
}

Status LowerSplit(Lowering& op, PlanCopies plan) {
  const int64_t count = std::ssize(op.node().outputs());
  const bool uneven = op.attributes().Has("num_outputs");
  TENON_TRY(const int64_t given_axis, op.attributes().Int("axis", 0));
  TENON_TRY(const int64_t declared, op.attributes().Int("num_outputs", count));
  if (declared != count) {
    return InvalidModel("attribute \"num_outputs\": expected {}, found {}", count, declared);
  }
  if (uneven && op.input(1) != nullptr) {
    return InvalidModel("expected input \"split\" or attribute \"num_outputs\", found both");
  }
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    Shape shape = ToShape(context.input(0).shape());
    TENON_TRY(const int64_t axis, NormalizeAxis(given_axis, std::ssize(shape)));
    TENON_TRY(const Shape sizes, SplitSizes(context.input(1), shape[axis], count, uneven));
    BoxReader reader(context, plan);
    Placement from{StridesOf(shape)};
    for (size_t i = 0; i < sizes.size(); ++i) {
      shape[axis] = sizes[i];
      reader.Read(i, shape, shape, from);
      from.offset += sizes[i] * from.strides[axis];
    }
    return reader.Finish();
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

Result<Shape> ConcatShape(PrepareContext& context, int64_t axis) {
  Shape shape = ToShape(context.input(0).shape());
  int64_t total = 0;
  for (size_t i = 0; i < context.input_count(); ++i) {
    const Dims dims = context.input(i).shape();
    if (dims.size() == shape.size()) shape[axis] = dims[axis];
    if (!SameShape(dims, shape)) {
      return InvalidArgument(
          "input {}: expected a shape that differs from {} on axis {} only, found {}", i,
          context.input(0).shape(), axis, dims);
    }
    total = std::min(total + dims[axis], kMaxElements + 1);
  }
  shape[axis] = total;
  TENON_CHECK(CountElements(shape).status());
  return shape;
}

Status LowerConcat(Lowering& op, PlanCopies plan) {
  TENON_CHECK(op.ExpectEveryInput());
  TENON_TRY(const int64_t given_axis, op.attributes().Int("axis"));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const ElementType type = context.input(0).type();
    TENON_TRY(const int64_t axis, NormalizeAxis(given_axis, context.input(0).rank()));
    TENON_TRY(const Shape shape, ConcatShape(context, axis));
    context.SetOutputShape(0, shape);
    std::vector<BoxCopy> parts;
    Placement to{StridesOf(shape)};
    for (size_t i = 0; i < context.input_count(); ++i) {
      const Dims dims = context.input(i).shape();
      if (ElementCount(dims) == 0) continue;
      const bool may_be_inside = IsStretch(dims, to.strides) && type != ElementType::kString;
      if (may_be_inside) context.AllowInputInside(0, i, ByteSize(type, to.offset));
      parts.push_back({i, 0, ToShape(dims), Placement{StridesOf(dims)}, to, may_be_inside});
      to.offset += dims[axis] * to.strides[axis];
    }
    return plan(type, parts);
  });
}

}  // namespace

void AddMovement(OpTable& ops, PlanCopies plan) {
  const auto reading = [plan](auto prepare, const std::vector<size_t>& inputs) {
    return [=](Lowering& op) {
      return op.Emit([=](PrepareContext& context) { return prepare(context, plan); },
                     {.read_in_prepare = inputs});
    };
  };
  ops.Add("Transpose", Since{1}, kAnyType, With(plan, LowerTranspose));
  ops.Add("DepthToSpace", Since{1}, kWholeBytes, With(plan, LowerDepthToSpace));
  ops.Add("SpaceToDepth", Since{1}, kWholeBytes, With(plan, LowerSpaceToDepth));
  ops.Add("Slice", Since{1}, kWholeBytes, reading(PrepareSlice, {1, 2, 3, 4}));
  ops.Add("Expand", Since{8}, kWholeBytes, reading(PrepareExpand, {1}));
  ops.Add("Tile", Since{6}, kWholeBytes, reading(PrepareTile, {1}));
  ops.Add("Split", Since{2}, kWholeBytes, With(plan, LowerSplit));
  ops.Add("Concat", Since{4}, kWholeBytes, With(plan, LowerConcat));
}

}  // namespace tenon::kit
