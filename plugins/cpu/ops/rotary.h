// Rotary position embedding, for the operators of that name and for attention that includes it.
#pragma once

#include "cpu/ops/families.h"
#include "kit/rotary.h"

namespace tenon::cpu {

struct Rotation : kit::RotaryTables {
  // For tables of rank 2.
  static Result<Rotation> Of(Isa isa, Tensor cos, Tensor sin, int64_t head_size, bool interleaved);

  // Fails unless the tables have `count` rows from `first` on.
  Status ExpectPositions(int64_t first, int64_t count) const;

  // Rotates the start of one head's row and copies the rest. `y` must not overlap `x`.
  void Apply(Tensor cos, Tensor sin, int64_t position, const float* x, float* y) const;

  Isa isa;
  int64_t head_size;
  bool interleaved;
};

}  // namespace tenon::cpu
