// Checks and shape rules that many operators share. `name` is always an input's, as ONNX has it.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/tensor.h>

#include <string_view>
#include <vector>

namespace tenon::kit {

// From [-rank, rank) to [0, rank).
Result<int64_t> NormalizeAxis(int64_t axis, int64_t rank);
// Keeps their order, and refuses an axis that is named twice.
Result<std::vector<int64_t>> NormalizeAxes(Dims axes, int64_t rank);

Status ExpectRank(std::string_view name, Dims shape, int64_t rank);
Status ExpectRankAtLeast(std::string_view name, Dims shape, int64_t rank);
Status ExpectShape(std::string_view name, Dims shape, Dims expected);
Status ExpectLength(std::string_view name, Dims list, size_t length);
// Any rank will do, since exporters write [1] for a scalar. A tensor that is left out passes.
Status ExpectOneElement(std::string_view name, plugin::Tensor tensor);

// ElementCount for a shape that an operator has worked out, and which may be negative or too large.
Result<int64_t> CountElements(Dims shape);

// NumPy's rule, for sizes (not symbols). The result has passed CountElements.
Result<Shape> BroadcastShapes(Dims a, Dims b);
// Whether `from` can be broadcast to exactly `to`.
bool BroadcastsTo(Dims from, Dims to);
Status ExpectBroadcastsTo(std::string_view name, Dims from, Dims to);

// In elements, for a dense row-major tensor.
Shape StridesOf(Dims shape);
// The strides that read a dense tensor of shape `from` as one of `rank` dimensions that it
// broadcasts to: zero wherever `from` has a 1, or no dimension.
Shape BroadcastStrides(Dims from, size_t rank);

// Where element `index` of `shape`, counted in row-major order, lies by the leading `strides`.
inline int64_t OffsetOf(int64_t index, Dims shape, Dims strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

// Where a box of elements lies within a tensor, in elements. A stride may be zero or negative.
struct Placement {
  Shape strides;
  int64_t offset = 0;
};

// A tensor seen as [outer, size, inner] around one axis.
struct AxisSplit {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
inline AxisSplit SplitAtAxis(Dims shape, int64_t axis) {
  return {ElementCount(shape.first(axis)), shape[axis], ElementCount(shape.subspan(axis + 1))};
}

// An int32 or int64 tensor of rank 0 or 1, whose data is at hand. Empty if it is left out.
Result<std::vector<int64_t>> ReadInts(plugin::Tensor tensor, std::string_view name);

}  // namespace tenon::kit
