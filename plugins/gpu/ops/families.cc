#include "gpu/ops/families.h"

namespace tenon::gpu {

Result<Fault> FaultOf(const RunContext& run) {
  TENON_TRY(const plugin::FaultRecord fault, run.fault_record());
  return Fault{fault.record, fault.reporter};
}

Result<Walk> MakeWalk(Dims shape, Dims strides) {
  Walk walk;
  if (ElementCount(shape) == 0) return walk;
  int rank = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (rank > 0 && strides[axis] == walk.strides[rank - 1] * walk.sizes[rank - 1]) {
      walk.sizes[rank - 1] *= shape[axis];
      continue;
    }
    if (rank == kMaxAxes)
      return NotImplemented("expected at most {} axes, found {}", kMaxAxes, shape);
    walk.sizes[rank] = shape[axis];
    walk.strides[rank] = strides[axis];
    walk.rank = ++rank;
  }
  return walk;
}

Result<Walk> BroadcastWalk(Dims from, Dims to) {
  return MakeWalk(to, kit::BroadcastStrides(from, to.size()));
}

}  // namespace tenon::gpu
