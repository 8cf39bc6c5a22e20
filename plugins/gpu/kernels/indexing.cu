#include "gpu/kernels/elements.cuh"
#include "gpu/kernels/indexing.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kNowhere = -1;

// Where in the data element `i` of the picked blocks lies.
TENON_DEVICE int64_t Locate(const Picks& picks, int64_t i) {
  const int64_t pick = i / picks.block;
  const int64_t tuple = picks.tuples.At(pick);
  int64_t offset = picks.starts.At(pick);
  for (int axis = 0; axis < picks.depth; ++axis) {
    const int64_t size = picks.sizes[axis];
    const int64_t index = LoadInteger(picks.indices, tuple + axis);
    if (!ExpectWithin(picks.fault, 1, index, -size, size - 1)) return kNowhere;
    offset += (index < 0 ? index + size : index) * picks.strides[axis];
  }
  return (offset - pick) * picks.block + i;
}

struct GatherKernel {
  Picks picks;
  const void* data;
  void* picked;

  TENON_DEVICE static void Run(const GatherKernel& args) {
    const Picks& picks = args.picks;
    for (int64_t i = GridIndex(); i < picks.count * picks.block; i += GridSize()) {
      const int64_t from = Locate(picks, i);
      StoreBytes(picks.size, args.picked, i,
                 from != kNowhere ? LoadBytes(picks.size, args.data, from) : Bytes16{});
    }
  }
};

struct ScatterKernel {
  Picks picks;
  Update update;
  bool in_order;  // Then each thread sees every update, and applies those of its own elements.
  const void* updates;
  Output data;

  // Elements are of type T, held as Bits and computed as V.
  template <class T, class Bits, class V>
  TENON_DEVICE void Combine(int64_t from, int64_t to) const {
    const V given = Read<T>(updates, from);
    Bits expected = Read<Bits>(data.data, to);
    while (true) {
      const V held = BitCast<T>(expected);
      V wanted = update == Update::kAdd ? Plus(held, given) : Times(held, given);
      if (update == Update::kMax) wanted = Larger(held, given);
      if (update == Update::kMin) wanted = Smaller(held, given);
      const Bits found = AtomicSwapIf(static_cast<Bits*>(data.data) + to, expected,
                                      BitCast<Bits>(static_cast<T>(wanted)));
      if (found == expected) return;
      expected = found;
    }
  }

  TENON_DEVICE static void Run(const ScatterKernel& args) {
    const Picks& picks = args.picks;
    const int64_t stride = args.in_order ? 1 : GridSize();
    for (int64_t i = args.in_order ? 0 : GridIndex(); i < picks.count * picks.block; i += stride) {
      const int64_t to = Locate(picks, i);
      if (to == kNowhere || (args.in_order && to % GridSize() != GridIndex())) continue;
      if (args.update == Update::kReplace) {
        StoreBytes(picks.size, args.data.data, to, LoadBytes(picks.size, args.updates, i));
      } else if (args.data.type == TENON_FLOAT32) {
        args.Combine<float, uint32_t, float>(i, to);
      } else if (args.data.type == TENON_INT32) {
        args.Combine<int32_t, uint32_t, int64_t>(i, to);
      } else {
        args.Combine<int64_t, unsigned long long, int64_t>(i, to);
      }
    }
  }
};

}  // namespace

Error Gather(Stream stream, Picks picks, const void* data, void* picked) {
  while (picks.block % 2 == 0 && CanDouble(picks.size, data, picked)) {
    picks.size *= 2;
    picks.block /= 2;
  }
  return LaunchThreads<GatherKernel>(stream, picks.count * picks.block,
                                     GatherKernel{picks, data, picked});
}

Error Scatter(Stream stream, const Picks& picks, Update update, bool in_order, const void* updates,
              Output data) {
  return LaunchThreads<ScatterKernel>(stream, in_order ? kThreads : picks.count * picks.block,
                                      ScatterKernel{picks, update, in_order, updates, data});
}

}  // namespace tenon::gpu
