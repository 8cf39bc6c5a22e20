#include "gpu/kernels/reduction.h"
#include "gpu/kernels/teams.cuh"

namespace tenon::gpu {
namespace {

using R = Reduction;

TENON_DEVICE float Bound(float, Type, bool highest) { return highest ? INFINITY : -INFINITY; }
TENON_DEVICE int64_t Bound(int64_t, Type type, bool highest) {
  return highest ? HighestOf(type) : LowestOf(type);
}

// The total stays a logarithm throughout, so nothing overflows.
TENON_DEVICE_CALL float AddLogarithms(float a, float b) {
  const float larger = Larger(a, b);
  return fabsf(larger) == INFINITY ? larger : larger + log1pf(expf(-fabsf(a - b)));
}

TENON_DEVICE float Finish(R reduction, float total, int64_t terms) {
  if (reduction == R::kMean) return total / static_cast<float>(terms);
  if (reduction == R::kL2) return sqrtf(total);
  return reduction == R::kLogSum ? logf(total) : total;
}
TENON_DEVICE int64_t Finish(R reduction, int64_t total, int64_t terms) {
  return reduction == R::kMean && terms > 0 ? total / terms : total;
}

template <class V>
struct ReduceKernel {
  TENON_DEVICE static void Run(const ReduceArgs& args, const Team& team, int64_t line) {
    const R reduction = args.reduction;
    const auto combine = [=](V a, V b) -> V {
      if (reduction == R::kProd) return Times(a, b);
      if (reduction == R::kMax) return Larger(a, b);
      if (reduction == R::kMin) return Smaller(a, b);
      if constexpr (sizeof(V) == sizeof(float)) {
        if (reduction == R::kLogSumExp) return AddLogarithms(a, b);
      }
      return Plus(a, b);
    };
    V total = reduction == R::kProd ? 1 : 0;
    if (reduction == R::kMax || reduction == R::kMin || reduction == R::kLogSumExp) {
      total = Bound(total, args.x.type, reduction == R::kMin);
    }
    const int64_t first = args.kept.At(line);
    for (int64_t i = team.rank; i < args.terms; i += team.size) {
      V term = Load<V>(args.x, first + args.reduced.At(i));
      if (reduction == R::kL1) term = Absolute(term);
      if (reduction == R::kSumSquare || reduction == R::kL2) term = Times(term, term);
      total = combine(total, term);
    }
    total = team.All(total, combine);
    if (team.rank == 0) Store(args.y, line, Finish(reduction, total, args.terms));
  }
};

template <class V>
struct ArgExtremeKernel {
  struct Best {
    V value;
    int64_t position;  // Negative for none.
  };

  TENON_DEVICE static void Run(const ArgExtremeArgs& args, const Team& team, int64_t line) {
    const auto better = [&](Best a, Best b) {
      if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
      if (IsNan(a.value) != IsNan(b.value)) return IsNan(a.value) ? a : b;
      if (IsNan(a.value) || a.value == b.value)
        return (a.position > b.position) == args.last ? a : b;
      return (a.value > b.value) == args.largest ? a : b;
    };
    const int64_t first = args.lines.Start(line);
    Best best{0, -1};
    for (int64_t i = team.rank; i < args.lines.length; i += team.size) {
      best = better(best, {Load<V>(args.x, first + i * args.lines.inner), i});
    }
    best = team.All(best, better);
    if (team.rank == 0) Write(args.positions, line, best.position);
  }
};

// V loads and stores, and Total accumulates.
template <class V, class Total>
struct AccumulateKernel {
  TENON_DEVICE static double Extend(bool multiply, double total, float x) {
    return multiply ? total * x : total + x;
  }
  TENON_DEVICE static int64_t Extend(bool multiply, int64_t total, int64_t x) {
    return multiply ? Times(total, x) : Plus(total, x);
  }

  TENON_DEVICE static void Run(const AccumulateArgs& args) {
    const Lines& lines = args.lines;
    for (int64_t line = GridIndex(); line < lines.count; line += GridSize()) {
      const int64_t first = lines.Start(line);
      Total total = args.multiply ? 1 : 0;
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t at = first + (args.reverse ? lines.length - 1 - i : i) * lines.inner;
        const Total before = total;
        total = Extend(args.multiply, total, Load<V>(args.x, at));
        Store(args.y, at, static_cast<V>(args.exclusive ? before : total));
      }
    }
  }
};

}  // namespace

Error Reduce(Stream stream, const ReduceArgs& args) {
  const TeamKind team = TeamFor(args.outputs, args.terms, args.reduced.strides[0] == 1);
  return IsFloat(args.x.type) ? LaunchTeams<ReduceKernel<float>>(stream, team, args)
                              : LaunchTeams<ReduceKernel<int64_t>>(stream, team, args);
}

Error ArgExtreme(Stream stream, const ArgExtremeArgs& args) {
  const TeamKind team = TeamFor(args.lines.count, args.lines.length, args.lines.inner == 1);
  return IsFloat(args.x.type) ? LaunchTeams<ArgExtremeKernel<float>>(stream, team, args)
                              : LaunchTeams<ArgExtremeKernel<int64_t>>(stream, team, args);
}

Error Accumulate(Stream stream, const AccumulateArgs& args) {
  const int64_t count = args.lines.count;
  return IsFloat(args.x.type)
             ? LaunchThreads<AccumulateKernel<float, double>>(stream, count, args)
             : LaunchThreads<AccumulateKernel<int64_t, int64_t>>(stream, count, args);
}

}  // namespace tenon::gpu
