// InstanceNormalization, GroupNormalization, MeanVarianceNormalization, LRN and LpNormalization.
#include <algorithm>
#include <cmath>

#include "cpu/kernels/vector.h"
#include "cpu/ops/families.h"
#include "cpu/ops/walk.h"
#include "kit/normalization.h"

namespace tenon::cpu {
namespace {

// Elements that are worth a thread.
constexpr int64_t kGrain = 4096;

// ---- InstanceNormalization and GroupNormalization ----

// To a mean of 0 and a variance of 1. The variance is of what is left once the mean is taken off.
void Standardize(Isa isa, const float* x, float epsilon, float* y, int64_t count) {
  LayerNormRow(isa, x, nullptr, nullptr, epsilon, y, count);
}

void Standardize(Isa /*isa*/, const double* x, float epsilon, double* y, int64_t count) {
  const auto average = [=](auto function) {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += function(x[i]);
    return sum / static_cast<double>(count);
  };
  const double mean = average([](double value) { return value; });
  const double remainder = average([=](double value) { return value - mean; });
  const auto centered = [=](double value) { return value - mean - remainder; };
  const double variance = average([=](double value) { return centered(value) * centered(value); });
  const double deviation = std::sqrt(variance + epsilon);
  for (int64_t i = 0; i < count; ++i) y[i] = centered(x[i]) / deviation;
}

void ScaleAndShift(Isa isa, float scale, float bias, float* y, int64_t count) {
  StandardizeRow(isa, y, 0, scale, bias, y, count);
}

void ScaleAndShift(Isa /*isa*/, double scale, double bias, double* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = y[i] * scale + bias;
}

struct GroupNorm : kit::GroupNormAttributes {
  Isa isa;

  Result<Task> operator()(PrepareContext& context) const {
    TENON_CHECK(Prepare(context));
    if (context.input(0).element_count() == 0) return Task();
    return [this](RunContext& run) {
      return run.input(0).type() == ElementType::kFloat32 ? Run<float>(run) : Run<double>(run);
    };
  }

  template <class T>
  Status Run(const RunContext& run) const {
    const Tensor x = run.input(0);
    const int64_t parameters = run.input(1).dim(0);
    const int64_t rows = x.dim(0) * groups.value_or(x.dim(1));
    const int64_t length = x.element_count() / rows;
    // A piece is the elements that share a scale.
    const int64_t piece_length = x.element_count() / x.dim(0) / parameters;
    const int64_t pieces = length / piece_length;
    T* y = run.output(0).data<T>();
    return run.pool().ForRanges(rows, kGrain / length, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        Standardize(isa, x.data<T>() + row * length, epsilon, y + row * length, length);
        for (int64_t piece = row * pieces; piece < (row + 1) * pieces; ++piece) {
          ScaleAndShift(isa, run.input(1).data<T>()[piece % parameters],
                        run.input(2).data<T>()[piece % parameters], y + piece * piece_length,
                        piece_length);
        }
      }
    });
  }
};

Status LowerGroupNorm(Lowering& op, Isa isa) {
  TENON_TRY(const auto attributes, kit::GroupNormAttributes::Parse(op.node()));
  return op.Emit(GroupNorm{attributes, isa});
}

// ---- MeanVarianceNormalization ----

// Of the elements that `group` walks, from element `first` on.
template <class T>
void StandardizeGroup(const RunContext& run, const Walk& group, int64_t first) {
  constexpr double kEpsilon = 1e-9;  // ONNX's function body adds it to the deviation.
  const T* x = run.input(0).data<T>() + first;
  T* y = run.output(0).data<T>() + first;
  const auto for_each = [&](auto visit) {
    group.ForRows(0, group.count(), [&](int64_t, const Walk::Offsets& offsets, int64_t length) {
      for (int64_t i = 0; i < length; ++i) visit(offsets[0] + i * group.steps()[0]);
    });
  };
  // Differences from one of the elements keep their precision, however large the mean is.
  const double origin = x[0];
  const auto count = static_cast<double>(group.count());
  double sum = 0;
  for_each([&](int64_t i) { sum += x[i] - origin; });
  const auto centered = [&, mean = sum / count](int64_t i) { return x[i] - origin - mean; };
  double squares = 0;
  for_each([&](int64_t i) { squares += centered(i) * centered(i); });
  const double deviation = std::sqrt(squares / count) + kEpsilon;
  for_each([&](int64_t i) { y[i] = static_cast<T>(centered(i) / deviation); });
}

Status LowerMeanVariance(Lowering& op) {
  TENON_TRY(Shape written_axes, op.attributes().Ints("axes"));
  if (!op.attributes().Has("axes")) written_axes = {0, 2, 3};
  TENON_TRY(const auto standardize, kit::ForType<float, double>(op.input(0)->type, []<class T>() {
              return &StandardizeGroup<T>;
            }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    TENON_TRY(const Shape axes, kit::NormalizeAxes(written_axes, x.rank()));
    context.SetOutputShape(0, x.shape());
    context.AllowOverwrite(0, 0);
    if (x.element_count() == 0) return Task();
    Shape groups = ToShape(x.shape());
    Shape members(x.rank(), 1);
    for (const int64_t axis : axes) std::swap(groups[axis], members[axis]);
    if (axes.empty()) groups.swap(members);
    const Shape strides = kit::StridesOf(x.shape());
    return [=, group = Walk(members, {&strides, 1})](RunContext& run) {
      return run.pool().ForRanges(ElementCount(groups), kGrain / group.count(),
                                  [&](int64_t begin, int64_t end) {
                                    for (int64_t i = begin; i < end; ++i)
                                      standardize(run, group, kit::OffsetOf(i, groups, strides));
                                  });
    };
  });
}

// ---- LRN ----

struct LocalResponse : kit::LocalResponseAttributes {
  Result<Task> operator()(PrepareContext& context) const {
    const Tensor x = context.input(0);
    TENON_CHECK(kit::ExpectRankAtLeast("X", x.shape(), 2));
    context.SetOutputShape(0, x.shape());
    if (x.element_count() == 0) return Task();
    return [this, split = kit::SplitAtAxis(x.shape(), 1)](RunContext& run) {
      const bool is_float32 = run.input(0).type() == ElementType::kFloat32;
      const int64_t planes = split.outer * split.size;
      return run.pool().ForRanges(planes, kGrain / split.inner, [&](int64_t begin, int64_t end) {
        for (int64_t plane = begin; plane < end; ++plane) {
          is_float32 ? RunPlane<float>(run, split, plane) : RunPlane<double>(run, split, plane);
        }
      });
    };
  }

  template <class T>
  void RunPlane(const RunContext& run, const kit::AxisSplit& split, int64_t plane) const {
    const int64_t channel = plane % split.size;
    const int64_t before = std::min((size - 1) / 2, channel);
    const int64_t after = std::min(size / 2, split.size - 1 - channel);
    const double factor = alpha / static_cast<double>(size);
    const T* x = run.input(0).data<T>() + plane * split.inner;
    T* y = run.output(0).data<T>() + plane * split.inner;
    for (int64_t i = 0; i < split.inner; ++i) {
      double squares = 0;
      for (int64_t c = -before; c <= after; ++c) {
        const double neighbour = x[c * split.inner + i];
        squares += neighbour * neighbour;
      }
      const double base = bias + factor * squares;
      // Nearly every model has this exponent, and roots are much quicker than pow.
      const double power = beta == 0.75f ? std::sqrt(base * std::sqrt(base)) : std::pow(base, beta);
      y[i] = static_cast<T>(x[i] / power);
    }
  }
};

Status LowerLocalResponse(Lowering& op) {
  TENON_TRY(const auto attributes, kit::LocalResponseAttributes::Parse(op.attributes()));
  return op.Emit(LocalResponse{attributes});
}

// ---- LpNormalization ----

// The lines that run along the axis are counted in row-major order.
template <class T>
void NormalizeLines(const RunContext& run, const kit::AxisSplit& split, int64_t p, int64_t begin,
                    int64_t end) {
  for (int64_t line = begin; line < end; ++line) {
    const int64_t first = line / split.inner * split.size * split.inner + line % split.inner;
    const T* x = run.input(0).data<T>() + first;
    T* y = run.output(0).data<T>() + first;
    double norm = 0;
    for (int64_t i = 0; i < split.size; ++i) {
      const double value = x[i * split.inner];
      norm += p == 1 ? std::abs(value) : value * value;
    }
    if (p == 2) norm = std::sqrt(norm);
    for (int64_t i = 0; i < split.size; ++i) {
      y[i * split.inner] = norm == 0 ? 0 : static_cast<T>(x[i * split.inner] / norm);
    }
  }
}

Status LowerLpNorm(Lowering& op) {
  TENON_TRY(const int64_t written_axis, op.attributes().Int("axis", -1));
  TENON_TRY(const int64_t p, op.attributes().Int("p", 2));
  if (p != 1 && p != 2) return InvalidModel("attribute \"p\": expected 1 or 2, found {}", p);
  TENON_TRY(const auto normalize, kit::ForType<float, double>(op.input(0)->type, []<class T>() {
              return &NormalizeLines<T>;
            }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(written_axis, x.rank()));
    context.SetOutputShape(0, x.shape());
    context.AllowOverwrite(0, 0);
    if (x.element_count() == 0) return Task();
    return [=, split = kit::SplitAtAxis(x.shape(), axis)](RunContext& run) {
      return run.pool().ForRanges(
          split.outer * split.inner, kGrain / split.size,
          [&](int64_t begin, int64_t end) { normalize(run, split, p, begin, end); });
    };
  });
}

}  // namespace

void AddImageNormalizations(OpTable& ops, Isa isa) {
  ops.Add("GroupNormalization", Since{18}, kit::kFloats, kit::With(isa, LowerGroupNorm));
  ops.Add("InstanceNormalization", Since{1}, kit::kFloats, kit::With(isa, LowerGroupNorm));
  ops.Add("LpNormalization", Since{1}, kit::kFloats, LowerLpNorm);
  ops.Add("LRN", Since{1}, kit::kFloats, LowerLocalResponse);
  ops.Add("MeanVarianceNormalization", Since{9}, kit::kFloats, LowerMeanVariance);
}

}  // namespace tenon::cpu
