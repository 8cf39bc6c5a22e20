#include "gpu/kernels/windows.cuh"

namespace tenon::gpu {
namespace {

struct PoolKernel {
  TENON_DEVICE static void Run(const PoolArgs& args) {
    const Windows& windows = args.windows;
    const bool is_max = args.kind == PoolArgs::Kind::kMax;
    for (int64_t i = GridIndex(); i < windows.batch * windows.y.image; i += GridSize()) {
      const OutputPlace place(windows, args.channels, i);
      const PixelWindow window(windows, place.pixel);
      float result = is_max ? -INFINITY : 0;
      int64_t cells = 0;
      window.ForEachCellInside([&](int64_t at) {
        const auto x = Load<float>(args.x, at + place.channel * windows.x.channel);
        result = is_max ? Larger(result, x) : result + x;
        ++cells;
      });
      if (args.kind == PoolArgs::Kind::kAverageWithPads) cells = window.CellsWithPads();
      Store(args.y, i, is_max ? result : result / static_cast<float>(cells));
    }
  }
};

struct ResizeKernel {
  struct Tap {
    int64_t offset = 0;
    float weight = 1;
    int64_t count = 1;  // Of all the taps of this element. Zero if it lies outside.
  };

  TENON_DEVICE static Tap FindTap(const ResizeArgs& args, int64_t element, int64_t number) {
    Tap tap;
    for (int i = 0; i < args.rank; ++i) {
      const ResizeArgs::Axis& axis = args.axes[i];
      int64_t position = element % axis.output;
      element /= axis.output;
      if (axis.first_word >= 0) {
        constexpr int kBefore = ResizeArgs::kWordsBeforeWeights;
        const int64_t entry = axis.first_word + position * (kBefore + axis.taps);
        const auto count = Read<int32_t>(args.table, entry + 1);
        position = Read<int32_t>(args.table, entry);
        tap.count *= position < 0 ? 0 : count;
        tap.weight *= Read<float>(args.table, entry + kBefore + number % count);
        position += number % count;
        number /= count;
      }
      tap.offset += position * axis.input_stride;
    }
    return tap;
  }

  TENON_DEVICE static void Run(const ResizeArgs& args) {
    for (int64_t i = GridIndex(); i < args.count; i += GridSize()) {
      const Tap first = FindTap(args, i, 0);
      if (first.count == 0) {
        Store(args.y, i, args.outside);
      } else if (args.is_nearest) {
        StoreBytes(args.size, args.y.data, i, LoadBytes(args.size, args.x.data, first.offset));
      } else {
        float sum = first.weight * LoadFloat(args.x, first.offset);
        for (int64_t number = 1; number < first.count; ++number) {
          const Tap tap = FindTap(args, i, number);
          sum += tap.weight * LoadFloat(args.x, tap.offset);
        }
        StoreFloat(args.y, i, sum);
      }
    }
  }
};

}  // namespace

Error Pool(Stream stream, const PoolArgs& args) {
  return LaunchThreads<PoolKernel>(stream, args.windows.batch * args.windows.y.image, args);
}

Error Resize(Stream stream, const ResizeArgs& args) {
  return LaunchThreads<ResizeKernel>(stream, args.count, args);
}

}  // namespace tenon::gpu
