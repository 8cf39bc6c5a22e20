#include "gpu/kernels/normalization.h"
#include "gpu/kernels/teams.cuh"

namespace tenon::gpu {
namespace {

struct SoftmaxKernel {
  TENON_DEVICE static void Run(const SoftmaxArgs& args, const Team& team, int64_t line) {
    const int64_t first = args.lines.Start(line) + team.rank * args.lines.inner;
    const int64_t end = args.lines.Start(line) + args.lines.length * args.lines.inner;
    const int64_t step = team.size * args.lines.inner;
    float largest = -INFINITY;
    for (int64_t i = first; i < end; i += step) largest = fmaxf(largest, LoadFloat(args.x, i));
    largest = team.Largest(largest);
    float total = 0;
    for (int64_t i = first; i < end; i += step) total += expf(LoadFloat(args.x, i) - largest);
    total = team.Sum(total);
    const float log_total = logf(total);
    for (int64_t i = first; i < end; i += step) {
      const float shifted = LoadFloat(args.x, i) - largest;
      StoreFloat(args.y, i, args.is_log ? shifted - log_total : expf(shifted) / total);
    }
  }
};

struct NormalizeKernel {
  TENON_DEVICE static Quad LoadQuadOr(const Broadcast& x, int64_t position, int64_t count,
                                      float absent) {
    if (x.tensor.data == nullptr) return {{absent, absent, absent, absent}};
    return LoadQuad(x, position, count);
  }

  // Calls visit(position, elements, how many of them count) for this thread's share of a row.
  template <class F>
  TENON_DEVICE static void ForQuads(const NormalizeArgs& args, const Team& team, int64_t row,
                                    F visit) {
    const int64_t end = (row + 1) * args.length;
    for (int64_t i = row * args.length + 4 * team.rank; i < end; i += 4 * team.size) {
      Quad sum = LoadQuad(args.x, i, end - i);
      const Quad residual = LoadQuadOr(args.residual, i, end - i, 0);
      TENON_UNROLL
      for (int j = 0; j < 4; ++j) sum.at[j] += residual.at[j];
      visit(i, sum, end - i);
    }
  }

  // The second pass also measures what rounding left of the mean, so a large one costs no
  // precision.
  TENON_DEVICE static void Run(const NormalizeArgs& args, const Team& team, int64_t row) {
    const auto length = static_cast<float>(args.length);
    float mean = 0;
    if (args.centers) {
      ForQuads(args, team, row, [&](int64_t, Quad x, int64_t) {
        mean += (x.at[0] + x.at[1]) + (x.at[2] + x.at[3]);
      });
      mean = team.Sum(mean) / length;
    }
    float remainder = 0;
    float squares = 0;
    ForQuads(args, team, row, [&](int64_t, Quad x, int64_t count) {
      TENON_UNROLL
      for (int j = 0; j < 4; ++j) {
        const float centered = j < count ? x.at[j] - mean : 0;
        remainder += centered;
        squares += centered * centered;
      }
    });
    remainder = args.centers ? team.Sum(remainder) / length : 0;
    const float variance = Max(team.Sum(squares) / length - remainder * remainder, 0.0F);
    const float factor = 1 / sqrtf(variance + args.epsilon);
    ForQuads(args, team, row, [&](int64_t i, Quad x, int64_t count) {
      const Quad scale = LoadQuadOr(args.scale, i, count, 1);
      const Quad bias = LoadQuadOr(args.bias, i, count, 0);
      TENON_UNROLL
      for (int j = 0; j < 4; ++j) {
        x.at[j] = (x.at[j] - mean - remainder) * factor * scale.at[j] + bias.at[j];
      }
      StoreQuad(args.y, i, x, count);
    });
    if (team.rank != 0) return;
    if (args.means.data != nullptr) StoreFloat(args.means, row, mean + remainder);
    if (args.inverse_deviations.data != nullptr) StoreFloat(args.inverse_deviations, row, factor);
  }
};

struct BatchNormKernel {
  TENON_DEVICE static void Run(const BatchNormArgs& args) {
    for (int64_t i = GridIndex(); i < args.shape.count; i += GridSize()) {
      const int64_t c = i / args.shape.inner % args.shape.channels;
      const float factor =
          LoadFloat(args.scale, c) / sqrtf(LoadFloat(args.variance, c) + args.epsilon);
      const float centered = LoadFloat(args.x, i) - LoadFloat(args.mean, c);
      StoreFloat(args.y, i, centered * factor + LoadFloat(args.bias, c));
    }
  }
};

struct LocalResponseKernel {
  TENON_DEVICE static void Run(const LocalResponseArgs& args) {
    const Channels& shape = args.shape;
    for (int64_t i = GridIndex(); i < shape.count; i += GridSize()) {
      const int64_t channel = i / shape.inner % shape.channels;
      const int64_t after = Min(args.size / 2, shape.channels - 1 - channel);
      float squares = 0;
      for (int64_t c = -Min((args.size - 1) / 2, channel); c <= after; ++c) {
        const float neighbour = LoadFloat(args.x, i + c * shape.inner);
        squares += neighbour * neighbour;
      }
      const float base = args.bias + args.alpha / static_cast<float>(args.size) * squares;
      StoreFloat(args.y, i, LoadFloat(args.x, i) / powf(base, args.beta));
    }
  }
};

}  // namespace

Error Softmax(Stream stream, const SoftmaxArgs& args) {
  const Lines& lines = args.lines;
  return LaunchTeams<SoftmaxKernel>(stream, TeamFor(lines.count, lines.length, lines.inner == 1),
                                    args);
}

Error Normalize(Stream stream, const NormalizeArgs& args) {
  return LaunchTeams<NormalizeKernel>(stream, TeamFor(args.rows, args.length, true), args);
}

Error BatchNorm(Stream stream, const BatchNormArgs& args) {
  return LaunchThreads<BatchNormKernel>(stream, args.shape.count, args);
}

Error LocalResponse(Stream stream, const LocalResponseArgs& args) {
  return LaunchThreads<LocalResponseKernel>(stream, args.shape.count, args);
}

}  // namespace tenon::gpu
