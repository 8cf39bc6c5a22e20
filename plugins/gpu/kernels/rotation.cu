// Rotary embedding, and the key-value cache that it feeds.
#include "gpu/kernels/lengths.cuh"

namespace tenon::gpu {
namespace {

// Element `index` of a tensor of [batch, count, rows, size].
struct Place {
  TENON_DEVICE Place(const HeadRows& shape, int64_t rows, int64_t index)
      : element(index % shape.size),
        row(index / shape.size % rows),
        head(index / shape.size / rows % shape.count),
        sample(index / shape.size / rows / shape.count) {}

  constexpr int64_t RowIn(const HeadRows& heads, int64_t at) const {
    return heads.offset + sample * heads.batch_stride + head * heads.head_stride +
           at * heads.row_stride;
  }

  int64_t element, row, head, sample;
};

// The positions that a sample's new tokens have, other than padding.
struct Progress {
  TENON_DEVICE Progress(const RotateArgs& args, int64_t sample) : end(args.from.length) {
    if (args.lengths.numbers.data == nullptr) return;
    end = LengthOf(args.lengths, sample, args.fault);
    first = end - Min(args.from.length, end);
  }

  int64_t first = 0;
  int64_t end;
};

TENON_DEVICE float Rotated(const RotateArgs& args, const Place& place, Progress progress,
                           int64_t token) {
  const Rotation& rotation = args.rotation;
  const int64_t row = place.RowIn(args.from, token);
  const int64_t i = place.element;
  const float x = LoadFloat(args.x, row + i);
  if (i >= 2 * rotation.pairs || progress.first + token >= progress.end) return x;

  int64_t position = place.sample * rotation.sample_stride + token;
  if (rotation.ids.data == nullptr) {
    position += progress.first;
  } else if (rotation.counts_on) {
    position = Plus(LoadInteger(rotation.ids, 0), token);
  } else {
    position = LoadInteger(rotation.ids, position);
  }
  if (!ExpectWithin(args.fault, rotation.ids_input, position, 0, rotation.positions - 1)) return x;

  const bool is_second = rotation.interleaved ? i % 2 == 1 : i >= rotation.pairs;
  const int64_t distance = rotation.interleaved ? 1 : rotation.pairs;
  const int64_t pair = rotation.interleaved ? i / 2 : (is_second ? i - rotation.pairs : i);
  const float other = LoadFloat(args.x, row + (is_second ? i - distance : i + distance));
  const int64_t angle = position * rotation.pairs + pair;
  return x * LoadFloat(rotation.cos, angle) +
         (is_second ? other : -other) * LoadFloat(rotation.sin, angle);
}

constexpr int64_t CountOf(const HeadRows& shape, int64_t rows) {
  return shape.batch * shape.count * rows * shape.size;
}

struct RotateKernel {
  TENON_DEVICE static void Run(const RotateArgs& args) {
    for (int64_t i = GridIndex(); i < CountOf(args.from, args.from.length); i += GridSize()) {
      const Place place(args.from, args.from.length, i);
      StoreFloat(args.y, place.RowIn(args.to, place.row) + place.element,
                 Rotated(args, place, Progress(args, place.sample), place.row));
    }
  }
};

struct AppendKernel {
  static constexpr bool IsInPlace(const AppendArgs& args) {
    return args.past.data == args.fresh.y.data && args.past_rows == args.fresh.to.length;
  }
  static constexpr int64_t RowsToVisit(const AppendArgs& args) {
    return IsInPlace(args) ? args.fresh.from.length : args.fresh.to.length;
  }

  TENON_DEVICE static void Run(const AppendArgs& args) {
    const RotateArgs& fresh = args.fresh;
    const HeadRows& cache = fresh.to;
    for (int64_t i = GridIndex(); i < CountOf(cache, RowsToVisit(args)); i += GridSize()) {
      const Place place(cache, RowsToVisit(args), i);
      const Progress progress(fresh, place.sample);
      const int64_t row = IsInPlace(args) ? progress.first + place.row : place.row;
      float value = 0;
      if (row < progress.first) {
        const int64_t head = place.sample * cache.count + place.head;
        value = LoadFloat(args.past, (head * args.past_rows + row) * cache.size + place.element);
      } else if (row < progress.end) {
        value = Rotated(fresh, place, progress, row - progress.first);
      } else if (IsInPlace(args)) {
        continue;
      }
      StoreFloat(fresh.y, place.RowIn(cache, row) + place.element, value);
    }
  }
};

}  // namespace

Error Rotate(Stream stream, const RotateArgs& args) {
  return LaunchThreads<RotateKernel>(stream, CountOf(args.from, args.from.length), args);
}

Error Append(Stream stream, const AppendArgs& args) {
  const int64_t count = CountOf(args.fresh.to, AppendKernel::RowsToVisit(args));
  return count > 0 ? LaunchThreads<AppendKernel>(stream, count, args) : 0;
}

}  // namespace tenon::gpu
