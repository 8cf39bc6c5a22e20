#include "kit/shapes.h"

#include <algorithm>

namespace tenon::kit {

Result<int64_t> NormalizeAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  if (rank == 0) return InvalidArgument("expected no axis for a scalar, found axis {}", axis);
  return InvalidArgument("expected an axis from {} to {}, found {}", -rank, rank - 1, axis);
}

Result<std::vector<int64_t>> NormalizeAxes(Dims axes, int64_t rank) {
  std::vector<int64_t> normalized;
  for (const int64_t given : axes) {
    TENON_TRY(const int64_t axis, NormalizeAxis(given, rank));
    if (std::find(normalized.begin(), normalized.end(), axis) != normalized.end()) {
      return InvalidArgument("expected each axis once, found axis {} twice in {}", axis, axes);
    }
    normalized.push_back(axis);
  }
  return normalized;
}

Status ExpectRank(std::string_view name, Dims shape, int64_t rank) {
  if (std::ssize(shape) == rank) return {};
  return InvalidArgument("input \"{}\": expected rank {}, found {}", name, rank, shape.size());
}

Status ExpectRankAtLeast(std::string_view name, Dims shape, int64_t rank) {
  if (std::ssize(shape) >= rank) return {};
  return InvalidArgument("input \"{}\": expected rank {} or more, found {}", name, rank,
                         shape.size());
}

Status ExpectShape(std::string_view name, Dims shape, Dims expected) {
  if (SameShape(shape, expected)) return {};
  return InvalidArgument("input \"{}\": expected shape {}, found {}", name, expected, shape);
}

Status ExpectLength(std::string_view name, Dims list, size_t length) {
  if (list.size() == length) return {};
  return InvalidArgument("input \"{}\": expected a list of length {}, found {}", name, length,
                         list);
}

Status ExpectOneElement(std::string_view name, plugin::Tensor tensor) {
  if (!tensor || tensor.element_count() == 1) return {};
  return InvalidArgument("input \"{}\": expected one element, found shape {}", name,
                         tensor.shape());
}

Result<int64_t> CountElements(Dims shape) {
  if (const auto count = CheckedElementCount(shape)) return *count;
  return InvalidArgument(
      "expected a shape with no negative dimension and at most 2^55 elements, found {}", shape);
}

Result<Shape> BroadcastShapes(Dims a, Dims b) {
  Shape shape = ToShape(a.size() >= b.size() ? a : b);
  const Dims shorter = a.size() >= b.size() ? b : a;
  int64_t* dim = shape.data() + (shape.size() - shorter.size());
  for (const int64_t other : shorter) {
    if (*dim == 1) *dim = other;
    if (other != *dim++ && other != 1) {
      return InvalidArgument("expected shapes that broadcast, found {} and {}", a, b);
    }
  }
  TENON_CHECK(CountElements(shape).status());
  return shape;
}

bool BroadcastsTo(Dims from, Dims to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](int64_t have, int64_t want) { return have == 1 || have == want; });
}

Status ExpectBroadcastsTo(std::string_view name, Dims from, Dims to) {
  if (BroadcastsTo(from, to)) return {};
  return InvalidArgument("input \"{}\": expected a shape that broadcasts to {}, found {}", name, to,
                         from);
}

Shape StridesOf(Dims shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) strides[i] = stride;
  return strides;
}

Shape BroadcastStrides(Dims from, size_t rank) {
  Shape strides(rank);
  int64_t stride = 1;
  for (size_t i = from.size(); i-- > 0; stride *= from[i]) {
    if (from[i] != 1) strides[rank - from.size() + i] = stride;
  }
  return strides;
}

Result<std::vector<int64_t>> ReadInts(plugin::Tensor tensor, std::string_view name) {
  if (!tensor) return std::vector<int64_t>();
  if (tensor.rank() > 1) return ExpectRank(name, tensor.shape(), 1);
  if (tensor.type() == ElementType::kInt64) return ToShape(tensor.elements<int64_t>());
  if (tensor.type() != ElementType::kInt32) {
    return InvalidArgument("input \"{}\": expected int32 or int64, found {}", name, tensor.type());
  }
  const auto narrow = tensor.elements<int32_t>();
  return std::vector<int64_t>(narrow.begin(), narrow.end());
}

}  // namespace tenon::kit
