#include "kit/indexing.h"

#include <algorithm>

#include "kit/shapes.h"

namespace tenon::kit {

Shape GatherShape(Dims data, Dims indices, int64_t axis) {
  Shape shape = ToShape(data);
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  return shape;
}

Result<int64_t> CheckElementIndices(Dims data, Dims indices, int64_t axis) {
  const int64_t rank = std::ssize(data);
  TENON_TRY(axis, NormalizeAxis(axis, rank));
  TENON_CHECK(ExpectRank("indices", indices, rank));
  for (int64_t i = 0; i < rank; ++i) {
    if (i != axis && indices[i] > data[i]) {
      return InvalidArgument(
          "input \"indices\": expected a shape within {} but for axis {}, found {}", data, axis,
          indices);
    }
  }
  return axis;
}

Result<Tuples> PlaceGatherNd(Dims data, Dims indices, int64_t batch_rank) {
  if (batch_rank < 0 || batch_rank >= std::min(std::ssize(data), std::ssize(indices))) {
    return InvalidArgument(
        "attribute \"batch_dims\": expected 0 or more, and less than the ranks of {} and {}, found "
        "{}",
        data, indices, batch_rank);
  }
  if (!SameShape(data.first(batch_rank), indices.first(batch_rank))) {
    return InvalidArgument("input \"indices\": expected a shape that starts with {}, found {}",
                           data.first(batch_rank), indices);
  }
  const int64_t depth = indices.back();
  if (depth < 1 || depth > std::ssize(data) - batch_rank) {
    return InvalidArgument("input \"indices\": expected a last dimension from 1 to {}, found {}",
                           std::ssize(data) - batch_rank, depth);
  }
  Shape shape = ToShape(indices.first(indices.size() - 1));
  const int64_t per_batch = ElementCount(Dims(shape).subspan(batch_rank));
  const Dims block = data.subspan(batch_rank + depth);
  shape.insert(shape.end(), block.begin(), block.end());
  return Tuples{shape, ToShape(data.subspan(batch_rank, depth)), per_batch, ElementCount(block)};
}

Result<Tuples> PlaceScatterNd(Dims data, Dims indices, Dims updates) {
  TENON_CHECK(ExpectRankAtLeast("indices", indices, 1));
  const int64_t depth = indices.back();
  if (depth > std::ssize(data)) {
    return InvalidArgument("input \"indices\": expected a last dimension of at most {}, found {}",
                           data.size(), depth);
  }
  Shape shape = ToShape(indices.first(indices.size() - 1));
  shape.insert(shape.end(), data.begin() + depth, data.end());
  TENON_CHECK(ExpectShape("updates", updates, shape));
  return Tuples{shape, ToShape(data.first(depth)), ElementCount(indices.first(indices.size() - 1)),
                ElementCount(data.subspan(depth))};
}

}  // namespace tenon::kit
