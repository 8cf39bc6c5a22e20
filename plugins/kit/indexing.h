// The shape rules of the operators that gather and scatter.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/types.h>

namespace tenon::kit {

// `axis` is in range.
Shape GatherShape(Dims data, Dims indices, int64_t axis);

// For GatherElements and ScatterElements. Gives the axis, counted from the front.
Result<int64_t> CheckElementIndices(Dims data, Dims indices, int64_t axis);

// For GatherND and ScatterND, whose indices are tuples that each name a block of the data.
struct Tuples {
  Shape picked_shape;  // Of all the blocks together.
  Shape sizes;         // Of the axes that a tuple names.
  int64_t per_batch;
  int64_t block;
};
Result<Tuples> PlaceGatherNd(Dims data, Dims indices, int64_t batch_rank);
Result<Tuples> PlaceScatterNd(Dims data, Dims indices, Dims updates);

}  // namespace tenon::kit
