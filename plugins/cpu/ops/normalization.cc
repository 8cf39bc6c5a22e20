// LayerNormalization, alone or after a residual sum, RMSNormalization and BatchNormalization.
#include <algorithm>
#include <cmath>

#include "cpu/kernels/vector.h"
#include "cpu/ops/families.h"
#include "kit/fusions.h"
#include "kit/normalization.h"
#include "kit/transformer_schemas.h"

namespace tenon::cpu {
namespace {

using plugin::OutputTensor;

// Elements that are worth a thread.
constexpr int64_t kGrain = 4096;

// Parameters and statistics may be float32 or float64, whichever the data is.
double Read(Tensor tensor, int64_t i) {
  return tensor.type() == ElementType::kFloat32 ? tensor.data<float>()[i]
                                                : tensor.data<double>()[i];
}

void WriteIfPresent(OutputTensor tensor, int64_t i, double value) {
  if (!tensor) return;
  if (tensor.type() == ElementType::kFloat32) {
    tensor.data<float>()[i] = static_cast<float>(value);
  } else {
    tensor.data<double>()[i] = value;
  }
}

struct Statistics {
  double mean;
  double variance;
};

// Of `runs` runs of `length` elements that start `stride` apart, from element `first` on.
Statistics StatisticsOf(Tensor x, int64_t first, int64_t runs, int64_t length, int64_t stride) {
  const auto average = [&](auto function) {
    double sum = 0;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < length; ++i) sum += function(Read(x, first + run * stride + i));
    }
    return sum / static_cast<double>(runs * length);
  };
  const double mean = average([](double value) { return value; });
  return {mean, average([=](double value) { return (value - mean) * (value - mean); })};
}

// ---- LayerNormalization and RMSNormalization ----

class LayerNorm {
 public:
  using Input = kit::LayerNormAttributes::Input;
  using enum kit::LayerNormAttributes::Input;

  struct Options : kit::LayerNormAttributes {
    Isa isa;
  };

  static Result<Task> Prepare(PrepareContext& context, const Options& options) {
    LayerNorm norm(options);
    TENON_TRY(const auto rows, options.Prepare(context));
    norm.shape_ = rows.shape;
    norm.outer_rank_ = rows.outer_rank;
    norm.length_ = rows.length;
    norm.in_rows_ = options.keeps_type && norm.length_ > 0;
    for (const Input input : {kX, kScale, kBias, kResidual}) {
      if (!context.input(input)) continue;
      const Dims dims = context.input(input).shape();
      norm.strides_[input] = kit::BroadcastStrides(dims, rows.shape.size());
      const size_t inner_rank = std::min(dims.size(), rows.shape.size() - rows.outer_rank);
      if (ElementCount(dims.last(inner_rank)) != norm.length_) norm.in_rows_ = false;
      if (context.input(input).type() != ElementType::kFloat32) norm.in_rows_ = false;
    }
    if (norm.length_ == 0 && context.output_count() == 1) return Task();
    return [rows = rows.count, norm = std::move(norm)](RunContext& run) {
      const int64_t grain = kGrain / std::max<int64_t>(norm.length_, 1);
      return run.pool().ForRanges(rows, grain, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          norm.in_rows_ ? norm.RunVectors(run, row) : norm.RunPlain(run, row);
        }
      });
    };
  }

 private:
  explicit LayerNorm(const Options& options) : options_(options) {}

  void RunVectors(const RunContext& run, int64_t row) const {
    const auto row_of = [&](Input input) -> const float* {
      if (!run.input(input)) return nullptr;
      return run.input(input).data<float>() +
             kit::OffsetOf(row, Dims(shape_).first(outer_rank_), strides_[input]);
    };
    const float* x = row_of(kX);
    float* y = run.output(0).data<float>() + row * length_;
    if (const float* residual = row_of(kResidual)) {
      ArithmeticRow(options_.isa, Arithmetic::kAdd, x, residual, y, length_);
      x = y;
    }
    const auto normalize = options_.centers ? LayerNormRow : RmsNormRow;
    const Moments moments =
        normalize(options_.isa, x, row_of(kScale), row_of(kBias), options_.epsilon, y, length_);
    WriteIfPresent(run.output(1), row, moments.mean);
    WriteIfPresent(run.output(2), row, moments.inverse_deviation);
  }

  // For any type and broadcasting.
  void RunPlain(const RunContext& run, int64_t row) const {
    const auto element = [&](Input input, int64_t i, double fallback) {
      if (!run.input(input)) return fallback;
      return Read(run.input(input), kit::OffsetOf(i, shape_, strides_[input]));
    };
    const OutputTensor y = run.output(0);
    const int64_t first = row * length_;
    for (int64_t i = first; i < first + length_; ++i) {
      WriteIfPresent(y, i, element(kX, i, 0) + element(kResidual, i, 0));
    }
    auto [mean, variance] = StatisticsOf(y, first, 1, length_, 0);
    if (!options_.centers) {
      variance = std::isinf(mean) ? mean * mean : variance + mean * mean;
      mean = 0;
    }
    const double inverse_deviation = 1 / std::sqrt(variance + options_.epsilon);
    for (int64_t i = first; i < first + length_; ++i) {
      const double normalized = (Read(y, i) - mean) * inverse_deviation;
      WriteIfPresent(y, i, normalized * element(kScale, i, 1) + element(kBias, i, 0));
    }
    WriteIfPresent(run.output(1), row, mean);
    WriteIfPresent(run.output(2), row, inverse_deviation);
  }

  Options options_;
  Shape shape_;  // Of the output.
  size_t outer_rank_ = 0;
  int64_t length_ = 0;    // Of a row.
  bool in_rows_ = false;  // Whether each input supplies whole rows of float32.
  Shape strides_[kResidual + 1];
};

// Statistics are at least as precise as "stash_type" asks.
Status LowerLayerNorm(Lowering& op, Isa isa) {
  TENON_TRY(const auto attributes, kit::LayerNormAttributes::Parse(op.node()));
  const LayerNorm::Options options{attributes, isa};
  return op.Emit([=](PrepareContext& context) { return LayerNorm::Prepare(context, options); });
}

// ---- BatchNormalization ----

struct BatchNorm : kit::BatchNormAttributes {
  // y = (x - mean) * factor + bias
  struct Channel {
    double mean;
    double factor;
    double bias;
  };

  Isa isa;

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const kit::AxisSplit split, Prepare(context));
    context.SetScratchSize(split.size * sizeof(Channel));
    return [this, split](RunContext& run) -> Status {
      const int64_t work = is_training ? split.outer * split.inner : 0;
      TENON_CHECK(
          run.pool().ForRanges(split.size, kGrain / (work + 1), [&](int64_t begin, int64_t end) {
            for (int64_t c = begin; c < end; ++c)
              run.scratch<Channel>()[c] = Measure(run, split, c);
          }));
      if (split.inner == 0) return {};
      return run.pool().ForRanges(split.outer * split.size, kGrain / split.inner,
                                  [&](int64_t begin, int64_t end) {
                                    for (int64_t plane = begin; plane < end; ++plane) {
                                      Normalize(run, run.scratch<Channel>()[plane % split.size],
                                                plane * split.inner, split.inner);
                                    }
                                  });
    };
  }

  Channel Measure(const RunContext& run, const kit::AxisSplit& split, int64_t c) const {
    Statistics used{Read(run.input(kMean), c), Read(run.input(kVariance), c)};
    if (is_training) {
      const Statistics running = used;
      used = StatisticsOf(run.input(kX), c * split.inner, split.outer, split.inner,
                          split.size * split.inner);
      WriteIfPresent(run.output(1), c, std::lerp(used.mean, running.mean, momentum));
      WriteIfPresent(run.output(2), c, std::lerp(used.variance, running.variance, momentum));
      WriteIfPresent(run.output(3), c, used.mean);
      WriteIfPresent(run.output(4), c, used.variance);
    }
    return {used.mean, Read(run.input(kScale), c) / std::sqrt(used.variance + epsilon),
            Read(run.input(kBias), c)};
  }

  void Normalize(const RunContext& run, const Channel& channel, int64_t first,
                 int64_t count) const {
    constexpr int64_t kShortestRow = 8;
    const Tensor x = run.input(kX);
    if (x.type() == ElementType::kFloat32 && count >= kShortestRow) {
      StandardizeRow(isa, x.data<float>() + first, static_cast<float>(channel.mean),
                     static_cast<float>(channel.factor), static_cast<float>(channel.bias),
                     run.output(0).data<float>() + first, count);
      return;
    }
    for (int64_t i = first; i < first + count; ++i) {
      WriteIfPresent(run.output(0), i, (Read(x, i) - channel.mean) * channel.factor + channel.bias);
    }
  }
};

Status LowerBatchNorm(Lowering& op, Isa isa) {
  TENON_TRY(const auto attributes, kit::BatchNormAttributes::Parse(op.node()));
  return op.Emit(BatchNorm{attributes, isa});
}

}  // namespace

void AddNormalizations(OpTable& ops, Isa isa) {
  ops.Add("BatchNormalization", Since{1}, kit::kFloats, kit::With(isa, LowerBatchNorm));
  ops.Add(kit::kLayerNormalization, kit::With(isa, LowerLayerNorm));
  ops.Add("RMSNormalization", Since{23}, kit::kFloats, kit::With(isa, LowerLayerNorm));
  ops.AddPrivate(kit::kAddLayerNorm, kit::With(isa, LowerLayerNorm));
}

}  // namespace tenon::cpu
