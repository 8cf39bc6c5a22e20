// Reductions, ArgMax, ArgMin and Hardmax. Floats are summed as float64, and integers wrap around.
#include <algorithm>
#include <cmath>

#include "cpu/ops/families.h"
#include "cpu/ops/numbers.h"
#include "cpu/ops/walk.h"
#include "kit/reduction.h"

namespace tenon::cpu {
namespace {

// A reduction of T maps each element to a Total, combines those starting from kStart, and finishes.
template <class T,
          class TotalType = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>>
struct Sum {
  using Total = TotalType;
  static constexpr Total kStart = 0;
  static Total Map(T x) { return static_cast<Total>(x); }
  static Total Combine(Total a, Total b) { return a + b; }
  static T Finish(Total total, int64_t /*count*/) { return Convert<T>(total); }
};

template <class T>
struct Mean : Sum<T, std::conditional_t<std::is_floating_point_v<T>, double, __int128>> {
  static T Finish(auto total, int64_t count) {
    if (count == 0) return std::numeric_limits<T>::quiet_NaN();  // Zero for an integer.
    return static_cast<T>(total / count);
  }
};

template <class T>
struct L1 : Sum<T> {
  static auto Map(T x) { return Sum<T>::Map(Absolute(x)); }
};

template <class T>
struct SumSquare : Sum<T> {
  static auto Map(T x) { return Sum<T>::Map(x) * Sum<T>::Map(x); }
};

template <class T>
struct L2 : Sum<T, double> {
  static double Map(T x) { return static_cast<double>(x) * static_cast<double>(x); }
  static T Finish(double total, int64_t) { return Convert<T>(std::sqrt(total)); }
};

template <class T>
struct LogSum : Sum<T, double> {
  static T Finish(double total, int64_t) { return Convert<T>(std::log(total)); }
};

// The total stays a logarithm throughout, so nothing overflows.
double AddLogarithms(double a, double b) {
  const double larger = Larger(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::fabs(a - b)));
}

template <class T>
struct LogSumExp : Sum<T, double> {
  static constexpr double kStart = -std::numeric_limits<double>::infinity();
  static double Combine(double a, double b) { return AddLogarithms(a, b); }
};

template <class T>
struct Prod : Sum<T> {
  static constexpr typename Sum<T>::Total kStart = 1;
  static auto Combine(auto a, auto b) { return a * b; }
};

template <class T>
struct Max : Sum<T, T> {
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity ? Limits::infinity() * -1.0 : Limits::lowest();
  static T Combine(T a, T b) { return Larger(a, b); }
};

template <class T>
struct Min : Sum<T, T> {
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static T Combine(T a, T b) { return Smaller(a, b); }
};

// The typed loops of a reduction, over `width` totals that belong to neighbouring outputs.
struct Reducer {
  void (*start)(void* totals, int64_t width);
  // Adds x[j + i * step] to totals[j], for each i below `length`.
  void (*add)(void* totals, int64_t width, const void* x, int64_t length, int64_t step);
  void (*finish)(const void* totals, int64_t width, int64_t count, void* y);
};

template <class R, class T>
struct ReducerOf {
  using Total = typename R::Total;

  static void Start(void* totals, int64_t width) {
    std::fill_n(static_cast<Total*>(totals), width, R::kStart);
  }

  static void Add(void* memory, int64_t width, const void* x, int64_t length, int64_t step) {
    auto* const totals = static_cast<Total*>(memory);
    int64_t i = 0;
    if constexpr (std::is_same_v<T, float>) {
      // Independent lanes, so that one addition need not wait for the last.
      constexpr int64_t kLanes = 8;
      if (width == 1 && step == 1 && length >= kLanes) {
        Total lanes[kLanes];
        Start(lanes, kLanes);
        for (; i + kLanes <= length; i += kLanes) {
          for (int64_t j = 0; j < kLanes; ++j) {
            lanes[j] = R::Combine(lanes[j], R::Map(Load<T>(x, i + j)));
          }
        }
        for (const Total lane : lanes) *totals = R::Combine(*totals, lane);
      }
    }
    for (; i < length; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        totals[j] = R::Combine(totals[j], R::Map(Load<T>(x, j + i * step)));
      }
    }
  }

  static void Finish(const void* totals, int64_t width, int64_t count, void* y) {
    for (int64_t j = 0; j < width; ++j) {
      static_cast<T*>(y)[j] = R::Finish(static_cast<const Total*>(totals)[j], count);
    }
  }

  static constexpr Reducer kReducer{Start, Add, Finish};
};

// `kept` walks the outputs, and `reduced` the elements of one output; both with the input's
// strides.
Status Reduce(RunContext& run, const Reducer& reducer, const Walk& kept, const Walk& reduced) {
  constexpr int64_t kMaxWidth = 256;
  const auto size = static_cast<int64_t>(ByteSize(run.input(0).type(), 1));
  const char* const x = run.input(0).data<char>();
  char* const y = run.output(0).data<char>();
  const int64_t tile = kept.steps()[0] == 1 ? kMaxWidth : 1;

  const auto reduce_row = [&](int64_t index, const Walk::Offsets& row, int64_t outputs) {
    alignas(__int128) char totals[kMaxWidth * sizeof(__int128)];
    for (int64_t j = 0; j < outputs; j += tile) {
      const int64_t width = std::min(tile, outputs - j);
      const int64_t first = row[0] + j * kept.steps()[0];
      reducer.start(totals, width);
      reduced.ForRows(0, reduced.count(), [&](int64_t, const Walk::Offsets& at, int64_t length) {
        reducer.add(totals, width, x + (first + at[0]) * size, length, reduced.steps()[0]);
      });
      reducer.finish(totals, width, reduced.count(), y + (index + j) * size);
    }
  };
  const int64_t grain = std::max(tile, CopyGrain(8 * size, reduced.count()));
  return run.pool().ForRanges(kept.count(), grain, [&](int64_t begin, int64_t end) {
    kept.ForRows(begin, end, reduce_row);
  });
}

Status EmitReduction(Lowering& op, const Reducer& reducer) {
  TENON_TRY(const auto attributes, kit::ReductionAttributes::Parse(op.attributes()));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const auto axes, attributes.Prepare(context));
    const Shape strides[] = {kit::StridesOf(context.input(0).shape())};
    return [reducer, outputs = Walk(axes.kept, strides), terms = Walk(axes.reduced, strides)](
               RunContext& run) { return Reduce(run, reducer, outputs, terms); };
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

template <template <class...> class R, class... More>
Status LowerReduction(Lowering& op) {
  TENON_TRY(const Reducer* reducer,
            kit::ForType<float, double, int32_t, int64_t, uint32_t, uint64_t, More...>(
                op.input(0)->type, []<class T>() { return &ReducerOf<R<T>, T>::kReducer; }));
  return EmitReduction(op, *reducer);
}

// The position of the extreme among `size` elements that lie `step` apart. NaN beats every number.
template <class T>
int64_t FindExtreme(const void* x, int64_t size, int64_t step, bool largest, bool last) {
  int64_t found = last ? size - 1 : 0;
  T best = Load<T>(x, found * step);
  for (int64_t n = 1; n < size && !IsNan(best); ++n) {
    const int64_t i = last ? size - 1 - n : n;
    const T element = Load<T>(x, i * step);
    if (largest ? !(element <= best) : !(element >= best)) {
      best = element;
      found = i;
    }
  }
  return found;
}

Status LowerArgExtreme(Lowering& op, bool largest) {
  TENON_TRY(const auto attributes, kit::ArgExtremeAttributes::Parse(op.attributes()));
  const ElementType type = op.input(0)->type;
  TENON_TRY(const auto find, kit::ForNumber(type, []<class T>() { return &FindExtreme<T>; }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::AxisSplit x, attributes.Prepare(context));
    return [=](RunContext& run) {
      const int64_t grain = CopyGrain(static_cast<int64_t>(BitsOf(type)), x.size);
      return run.pool().ForRanges(x.outer * x.inner, grain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t first = i / x.inner * x.size * x.inner + i % x.inner;
          run.output(0).data<int64_t>()[i] = find(run.input(0).data<char>() + ByteSize(type, first),
                                                  x.size, x.inner, largest, attributes.last);
        }
      });
    };
  });
}

template <class T>
Status RunHardmax(const RunContext& run, kit::AxisSplit x) {
  const int64_t grain = CopyGrain(8 * sizeof(T), x.size);
  return run.pool().ForRanges(x.outer * x.inner, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i / x.inner * x.size * x.inner + i % x.inner;
      const int64_t found = FindExtreme<T>(run.input(0).data<T>() + first, x.size, x.inner,
                                           /*largest=*/true, /*last=*/false);
      T* const y = run.output(0).data<T>() + first;
      for (int64_t j = 0; j < x.size; ++j) y[j * x.inner] = j == found ? 1 : 0;
    }
  });
}

Status LowerHardmax(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis", -1));
  TENON_TRY(const auto hardmax, kit::ForType<float, double>(
                                    op.input(0)->type, []<class T>() { return &RunHardmax<T>; }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(given, x.rank()));
    context.SetOutputShape(0, x.shape());
    if (x.element_count() == 0) return Task();
    return [=, split = kit::SplitAtAxis(x.shape(), axis)](RunContext& run) {
      return hardmax(run, split);
    };
  });
}

}  // namespace

void AddReductions(OpTable& ops) {
  using kit::kNumbers;
  constexpr kit::TypeSet kOrdered = kNumbers | ElementType::kBool;
  ops.Add("ReduceSum", Since{1}, kNumbers, LowerReduction<Sum>);
  ops.Add("ReduceMean", Since{1}, kNumbers, LowerReduction<Mean>);
  ops.Add("ReduceProd", Since{1}, kNumbers, LowerReduction<Prod>);
  ops.Add("ReduceL1", Since{1}, kNumbers, LowerReduction<L1>);
  ops.Add("ReduceL2", Since{1}, kNumbers, LowerReduction<L2>);
  ops.Add("ReduceSumSquare", Since{1}, kNumbers, LowerReduction<SumSquare>);
  ops.Add("ReduceLogSum", Since{1}, kNumbers, LowerReduction<LogSum>);
  ops.Add("ReduceLogSumExp", Since{1}, kNumbers, LowerReduction<LogSumExp>);
  ops.Add("ReduceMax", Since{1}, kOrdered, LowerReduction<Max, int8_t, uint8_t, bool>);
  ops.Add("ReduceMin", Since{1}, kOrdered, LowerReduction<Min, int8_t, uint8_t, bool>);
  ops.Add("ArgMax", Since{1}, kNumbers, kit::With(true, LowerArgExtreme));
  ops.Add("ArgMin", Since{1}, kNumbers, kit::With(false, LowerArgExtreme));
  ops.Add("Hardmax", Since{1}, kit::kFloats, LowerHardmax);
}

}  // namespace tenon::cpu
