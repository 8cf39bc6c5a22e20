// MaxPool, AveragePool, LpPool and their global forms: plainly, and the first two also over
// channels-last float32 images.
#include <cmath>
#include <limits>

#include "cpu/kernels/channelwise.h"
#include "cpu/ops/families.h"
#include "cpu/ops/numbers.h"
#include "cpu/ops/scratch.h"
#include "cpu/ops/windows.h"
#include "kit/fused_products.h"

namespace tenon::cpu {
namespace {

using Kind = Channelwise::Kind;

struct Pool {
  Kind kind;
  std::optional<kit::WindowAttributes> window;  // Empty for a global pool.
  bool column_major_indices = false;
  int64_t p = 0;  // Unless zero, the pool takes this norm in place of an average.

  Result<kit::Window> Place(Dims x) const {
    return window ? kit::PlacePool(*window, x) : kit::PlaceGlobalPool(x);
  }
};

int64_t ToColumnMajor(const PlaneWindows& windows, int64_t offset) {
  int64_t reversed = 0;
  for (auto axis = windows.axes().rbegin(); axis != windows.axes().rend(); ++axis) {
    reversed = reversed * axis->input + offset % axis->input;
    offset /= axis->input;
  }
  return reversed;
}

// The first of equal cells wins, and NaN beats every number. A window with nothing but pads gives
// the least value, at index -1.
template <class T>
void MaxOfPlane(const RunContext& run, const Pool& pool, const PlaneWindows& windows,
                int64_t plane) {
  using Limits = std::numeric_limits<T>;
  const T* x = run.input(0).data<T>() + plane * windows.input_size();
  T* y = run.output(0).data<T>() + plane * windows.output_size();
  int64_t* indices = run.output(1).data<int64_t>();
  for (int64_t position = 0; position < windows.output_size(); ++position) {
    T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    int64_t found = -1;
    windows.ForEachCell(position, [&](int64_t offset, int64_t) {
      if (found >= 0 && (x[offset] <= best || std::isnan(best))) return;
      best = x[offset];
      found = offset;
    });
    y[position] = best;
    if (indices == nullptr) continue;
    if (found >= 0) {
      if (pool.column_major_indices) found = ToColumnMajor(windows, found);
      found += plane * windows.input_size();
    }
    indices[plane * windows.output_size() + position] = found;
  }
}

template <class T>
void AverageOfPlane(const RunContext& run, const Pool& pool, const PlaneWindows& windows,
                    int64_t plane) {
  const T* x = run.input(0).data<T>() + plane * windows.input_size();
  T* y = run.output(0).data<T>() + plane * windows.output_size();
  for (int64_t position = 0; position < windows.output_size(); ++position) {
    double sum = 0;
    int64_t cells = 0;
    windows.ForEachCell(position, [&](int64_t offset, int64_t) {
      sum += x[offset];
      ++cells;
    });
    if (pool.kind == Kind::kAverageWithPads) cells = windows.CellsWithPads(position);
    y[position] = static_cast<T>(sum / static_cast<double>(cells));
  }
}

// Powers are taken of fractions of the largest cell, so that they stay in range whatever p is.
template <class T>
void NormOfPlane(const RunContext& run, const Pool& pool, const PlaneWindows& windows,
                 int64_t plane) {
  const T* x = run.input(0).data<T>() + plane * windows.input_size();
  T* y = run.output(0).data<T>() + plane * windows.output_size();
  const auto p = static_cast<double>(pool.p);
  for (int64_t position = 0; position < windows.output_size(); ++position) {
    T largest = 0;
    windows.ForEachCell(
        position, [&](int64_t offset, int64_t) { largest = Larger(largest, std::abs(x[offset])); });
    y[position] = largest;
    if (!std::isfinite(largest) || largest == 0) continue;
    double sum = 0;
    windows.ForEachCell(position, [&](int64_t offset, int64_t) {
      const double fraction = std::abs(static_cast<double>(x[offset])) / largest;
      sum += pool.p == 2 ? fraction * fraction : std::pow(fraction, p);
    });
    y[position] = static_cast<T>(largest * std::pow(sum, 1 / p));
  }
}

Status EmitPlain(Lowering& op, const Pool& pool) {
  const ElementType type = op.input(0)->type;
  TENON_TRY(const auto reduce, pool.kind == Kind::kMax
                                   ? kit::ForType<float, double, int8_t, uint8_t>(
                                         type, []<class T>() { return &MaxOfPlane<T>; })
                                   : kit::ForType<float, double>(type, [&]<class T>() {
                                       return pool.p != 0 ? &NormOfPlane<T> : &AverageOfPlane<T>;
                                     }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(kit::Window window, pool.Place(context.input(0).shape()));
    for (size_t i = 0; i < context.output_count(); ++i) {
      context.SetOutputShape(i, window.output_shape);
    }
    if (ElementCount(window.output_shape) == 0) return Task();
    const int64_t planes = window.output_shape[0] * window.output_shape[1];
    return [=, &pool, windows = PlaneWindows(std::move(window.axes))](RunContext& run) {
      constexpr int64_t kLeastElementsForThread = 1 << 12;
      const int64_t grain = kLeastElementsForThread / (windows.input_size() + 1);
      return run.pool().ForRanges(planes, grain, [&](int64_t begin, int64_t end) {
        for (int64_t plane = begin; plane < end; ++plane) reduce(run, pool, windows, plane);
      });
    };
  });
}

Status EmitChannelsLast(Lowering& op, Isa isa, const Pool& pool) {
  return op.Emit([pool, isa](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::Window window, pool.Place(ChannelsFirst(context.input(0).shape())));
    const Shape& shape = window.output_shape;
    context.SetOutputShape(0, ChannelsLast(shape));
    if (ElementCount(shape) == 0) return Task();
    const Channelwise kernel{isa, pool.kind, ImageWindow(shape[0], window.axes), shape[1]};
    const int64_t parts = kernel.PartCount(context.thread_count());
    const ScratchLayout scratch(context, 0, kernel.ScratchSize());
    return [=](RunContext& run) {
      return run.pool().For(parts, [&](int64_t part, int64_t worker) {
        kernel.Run(run.input(0).data<float>(), nullptr, {}, run.output(0).data<float>(), part,
                   parts, scratch.OfWorker(run, worker));
      });
    };
  });
}

Status Emit(Lowering& op, Isa isa, const Pool& pool) {
  return op.attributes().Has(kit::kChannelsLastAttribute) ? EmitChannelsLast(op, isa, pool)
                                                          : EmitPlain(op, pool);
}

Status LowerMaxPool(Lowering& op, Isa isa) {
  TENON_TRY(const auto window, kit::WindowAttributes::Parse(op.attributes()));
  TENON_TRY(const int64_t order, op.attributes().Int("storage_order", 0));
  if (order != 0 && order != 1) {
    return InvalidModel("attribute \"storage_order\": expected 0 or 1, found {}", order);
  }
  return Emit(op, isa, {Kind::kMax, window, order == 1});
}

Status LowerAveragePool(Lowering& op, Isa isa) {
  TENON_TRY(const auto window, kit::WindowAttributes::Parse(op.attributes()));
  TENON_TRY(const bool with_pads, op.attributes().Bool("count_include_pad", false));
  return Emit(op, isa, {with_pads ? Kind::kAverageWithPads : Kind::kAverage, window});
}

Status LowerLpPool(Lowering& op) {
  Pool pool{Kind::kAverage};
  if (op.node().op == "LpPool") {
    TENON_TRY(pool.window, kit::WindowAttributes::Parse(op.attributes()));
  }
  TENON_TRY(pool.p, op.attributes().Int("p", 2));
  if (pool.p < 1) return InvalidModel("attribute \"p\": expected 1 or more, found {}", pool.p);
  return EmitPlain(op, pool);
}

}  // namespace

void AddPools(OpTable& ops, Isa isa) {
  using kit::kFloats;
  ops.Add("MaxPool", Since{1}, kFloats | kit::kTypes<int8_t, uint8_t>,
          kit::With(isa, LowerMaxPool));
  ops.Add("AveragePool", Since{1}, kFloats, kit::With(isa, LowerAveragePool));
  ops.Add("LpPool", Since{2}, kFloats, LowerLpPool);
  ops.Add("GlobalLpPool", Since{2}, kFloats, LowerLpPool);
  ops.Add("GlobalMaxPool", Since{1}, kFloats,
          [isa](Lowering& op) { return Emit(op, isa, {Kind::kMax}); });
  ops.Add("GlobalAveragePool", Since{1}, kFloats,
          [isa](Lowering& op) { return Emit(op, isa, {Kind::kAverage}); });
}

}  // namespace tenon::cpu
