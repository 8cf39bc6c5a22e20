// What the steps of attention share.
#pragma once

#include <array>

#include "gpu/kernels/attention.h"
#include "gpu/ops/families.h"
#include "kit/heads.h"

namespace tenon::gpu {

inline HeadRows RowsOf(const kit::Heads& heads) {
  return {heads.batch,        heads.count,       heads.length,     heads.size,
          heads.batch_stride, heads.head_stride, heads.row_stride, heads.offset};
}

// Checks the heads against each other, and sets the shape of output 0: of rank 4 if `planar`, and 3
// if not. The matrices do not include the heads' offsets.
Result<AttentionArgs> PlaceHeads(PrepareContext& context, const kit::Heads& q, const kit::Heads& k,
                                 const kit::Heads& v, bool planar);

// For a tensor that must broadcast to `scores`, which is [batch, query heads, queries, keys].
Result<HeadMatrices> PlaceOverScores(std::string_view name, Dims shape, Dims scores);

}  // namespace tenon::gpu
