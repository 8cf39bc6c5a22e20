// Gathers and scatters. An index that is out of range is a fault of input 1, and is not followed.
#pragma once

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

// Each pick is a block of the data, which a tuple of indices names. Offsets in the data count
// blocks.
struct Picks {
  int size;  // Of an element, in bytes.
  int64_t count;
  int64_t block;
  Walk starts;  // From a pick to the offset that its tuple is counted from.
  Walk tuples;  // From a pick to its tuple.
  int depth;    // The length of a tuple.
  int64_t sizes[kMaxAxes];
  int64_t strides[kMaxAxes];
  Input indices;
  Fault fault;
};

Error Gather(Stream stream, Picks picks, const void* data, void* picked);

// Anything but kReplace needs float32, int32 or int64. Updates of one element come in any order,
// unless `in_order` is set, which is far slower.
enum class Update { kReplace, kAdd, kMul, kMax, kMin };
Error Scatter(Stream stream, const Picks& picks, Update update, bool in_order, const void* updates,
              Output data);

}  // namespace tenon::gpu
