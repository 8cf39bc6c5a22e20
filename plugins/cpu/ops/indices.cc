#include "cpu/ops/indices.h"

#include "kit/indexing.h"

namespace tenon::cpu {

Status Indices::Check(Dims sizes) const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t size = sizes[axis];
    for (auto i = static_cast<int64_t>(axis); i < count_; i += std::ssize(sizes)) {
      if (Raw(i) >= -size && Raw(i) < size) continue;
      if (size == 0) {
        return InvalidArgument("input \"indices\": expected none for an empty axis, found {}",
                               Raw(i));
      }
      return InvalidArgument("input \"indices\": expected indices from {} to {}, found {}", -size,
                             size - 1, Raw(i));
    }
  }
  return {};
}

Result<ElementPicks> ElementPicks::Make(Dims data, Dims indices, int64_t axis) {
  TENON_TRY(axis, kit::CheckElementIndices(data, indices, axis));
  Shape strides = kit::StridesOf(data);
  const int64_t stride = std::exchange(strides[axis], 0);
  return ElementPicks(data[axis], stride, Walk(indices, {&strides, 1}));
}

}  // namespace tenon::cpu
