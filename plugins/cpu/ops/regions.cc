// RoiAlign and MaxRoiPool, which pool regions of an image into bins.
#include <limits>

#include "cpu/kernels/shares.h"
#include "cpu/ops/families.h"
#include "cpu/ops/stencils.h"

namespace tenon::cpu {
namespace {

// Checks X and the rois, which have `columns` each, and returns the output's number of elements.
Result<int64_t> PlaceRegions(PrepareContext& context, int64_t columns, Dims bins) {
  const Dims x = context.input(0).shape();
  const Dims rois = context.input(1).shape();
  TENON_CHECK(kit::ExpectRank("X", x, 4));
  TENON_CHECK(kit::ExpectRank("rois", rois, 2));
  TENON_CHECK(kit::ExpectShape("rois", rois, Shape{rois[0], columns}));
  const Shape shape{rois[0], x[1], bins[0], bins[1]};
  TENON_TRY(const int64_t count, kit::CountElements(shape));
  if (count > 0 && ElementCount(x) == 0) {
    return InvalidArgument("input \"X\": expected elements to pool, found shape {}", x);
  }
  context.SetOutputShape(0, shape);
  return count;
}

// Calls pool(region, first channel, end channel, worker) for every channel of the output.
template <class F>
Status ForRegions(const RunContext& run, F pool) {
  constexpr int64_t kChannels = 32;
  const int64_t channels = run.output(0).dim(1);
  const int64_t parts = CeilDiv(channels, kChannels);
  return run.pool().For(run.output(0).dim(0) * parts, [&](int64_t index, int64_t worker) {
    const int64_t first = index % parts * kChannels;
    return pool(index / parts, first, std::min(first + kChannels, channels), worker);
  });
}

// ---- RoiAlign ----

struct RoiAlign {
  enum class Mode { kAverage, kMax };
  enum class Transform { kHalfPixel, kOutputHalfPixel };

  // Where one bin is sampled along one axis.
  struct BinAxis {
    const WeightedIndex* taps;  // Two for each sample in the image.
    int64_t tap_count;
    double samples;  // Those outside it too, which count as zeros.

    std::span<const WeightedIndex> list() const { return {taps, taps + tap_count}; }
  };

  // For one axis, with a share for each worker.
  struct AxisMemory {
    ScratchArray<BinAxis> bins;
    ScratchArray<WeightedIndex> taps;
  };
  using Memory = std::array<AxisMemory, 2>;

  Mode mode;
  Transform transform;
  Shape bins{0, 0};
  int64_t sampling_ratio;
  float spatial_scale;

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const int64_t count, PlaceRegions(context, 4, bins));
    TENON_CHECK(kit::ExpectShape("batch_indices", context.input(2).shape(),
                                 context.input(1).shape().first(1)));
    if (count == 0) return Task();
    const int64_t threads = context.thread_count();
    Memory memory;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t samples = MostSamples(context.input(0).dim(axis + 2));
      TENON_TRY(memory[axis].bins, ScratchArray<BinAxis>::Reserve(context, {threads, bins[axis]}));
      TENON_TRY(memory[axis].taps,
                ScratchArray<WeightedIndex>::Reserve(context, {threads, bins[axis], samples, 2}));
    }
    return [this, memory](RunContext& run) {
      return run.input(0).type() == ElementType::kFloat32 ? Run<float>(run, memory)
                                                          : Run<double>(run, memory);
    };
  }

  // Of one bin, within an axis of `size`. Adaptive ones are more than half an element apart.
  int64_t MostSamples(int64_t size) const {
    return sampling_ratio > 0 ? sampling_ratio : 2 * size + 4;
  }

  // The bins are worked out in T, as by the frameworks that train with them.
  template <class T>
  void PlaceBins(T from, T to, int64_t size, std::span<BinAxis> placed, WeightedIndex* taps) const {
    const T shift = transform == Transform::kHalfPixel ? 0.5 : 0;
    const T start = from * spatial_scale - shift;
    T length = to * spatial_scale - shift - start;
    if (transform == Transform::kOutputHalfPixel) length = std::max<T>(length, 1);
    const T bin_length = length / static_cast<T>(placed.size());
    const double samples = sampling_ratio > 0 ? static_cast<double>(sampling_ratio)
                                              : std::max<double>(0, std::ceil(bin_length));
    const double step = bin_length / samples;
    const auto end = static_cast<double>(size);
    for (size_t bin = 0; bin < placed.size(); ++bin) {
      const double origin = start + static_cast<double>(bin) * bin_length + step / 2;
      // However large the region is, only the samples near the image take time.
      const double skipped =
          sampling_ratio > 0 ? 0 : std::max(0.0, std::floor((-1 - origin) / step));
      int64_t count = 0;
      for (int64_t i = 0; i < MostSamples(size) && skipped + i < samples; ++i) {
        const double at = origin + (skipped + i) * step;
        if (!(at >= -1 && at <= end)) continue;
        const double inside = std::clamp(at, 0.0, end - 1);
        const auto below = static_cast<int64_t>(inside);
        taps[count++] = {below, 1 - (inside - below)};
        taps[count++] = {std::min(below + 1, size - 1), inside - below};
      }
      placed[bin] = {taps, count, samples};
      taps += count;
    }
  }

  template <class T>
  static double Average(const T* plane, int64_t width, const BinAxis& rows,
                        const BinAxis& columns) {
    double sum = 0;
    for (const WeightedIndex& row : rows.list()) {
      double row_sum = 0;
      for (const auto [column, weight] : columns.list()) {
        row_sum += weight * plane[row.index * width + column];
      }
      sum += row.weight * row_sum;
    }
    return sum == 0 ? 0 : sum / (rows.samples * columns.samples);
  }

  // The largest of the terms that interpolation would add up, which is what ONNX's tests expect.
  template <class T>
  static double Largest(const T* plane, int64_t width, const BinAxis& rows,
                        const BinAxis& columns) {
    const auto is_inside = [](const BinAxis& axis) {
      return axis.tap_count > 0 && static_cast<double>(axis.tap_count) == 2 * axis.samples;
    };
    double largest = is_inside(rows) && is_inside(columns) ? -HUGE_VAL : 0;
    for (const WeightedIndex& row : rows.list()) {
      for (const auto [column, weight] : columns.list()) {
        largest = Larger(largest, row.weight * weight * plane[row.index * width + column]);
      }
    }
    return largest;
  }

  template <class T>
  Status Run(const RunContext& run, const Memory& memory) const {
    const Tensor x = run.input(0);
    const Dims images = run.input(2).elements<int64_t>();
    for (const int64_t image : images) {
      if (image >= 0 && image < x.dim(0)) continue;
      return InvalidArgument("input \"batch_indices\": expected indices from 0 to {}, found {}",
                             x.dim(0) - 1, image);
    }
    return ForRegions(run, [&](int64_t region, int64_t first, int64_t end, int64_t worker) {
      const T* roi = run.input(1).data<T>() + 4 * region;
      const std::span<BinAxis> rows(memory[0].bins.In(run, worker), bins[0]);
      const std::span<BinAxis> columns(memory[1].bins.In(run, worker), bins[1]);
      PlaceBins(roi[1], roi[3], x.dim(2), rows, memory[0].taps.In(run, worker));
      PlaceBins(roi[0], roi[2], x.dim(3), columns, memory[1].taps.In(run, worker));
      // A loop of the pool's, so that a run can be terminated however fine the sampling is.
      return run.pool().For(bins[0] * bins[1], [&](int64_t bin, int64_t) {
        const BinAxis& row = rows[bin / bins[1]];
        const BinAxis& column = columns[bin % bins[1]];
        for (int64_t c = first; c < end; ++c) {
          const T* plane = x.data<T>() + (images[region] * x.dim(1) + c) * x.dim(2) * x.dim(3);
          run.output(0).data<T>()[(region * x.dim(1) + c) * bins[0] * bins[1] + bin] =
              static_cast<T>(mode == Mode::kMax ? Largest(plane, x.dim(3), row, column)
                                                : Average(plane, x.dim(3), row, column));
        }
      });
    });
  }
};

Result<int64_t> IntAtLeast(const Attributes& attributes, std::string_view name, int64_t least) {
  TENON_TRY(const int64_t value, attributes.Int(name, least));
  if (value >= least) return value;
  return InvalidModel("attribute \"{}\": expected {} or more, found {}", name, least, value);
}

Status LowerRoiAlign(Lowering& op) {
  const Attributes& attributes = op.attributes();
  RoiAlign align{};
  TENON_TRY(align.mode, kit::ParseChoice<RoiAlign::Mode>(attributes, "mode", {"avg", "max"}));
  TENON_TRY(align.transform,
            kit::ParseChoice<RoiAlign::Transform>(attributes, "coordinate_transformation_mode",
                                                  {"half_pixel", "output_half_pixel"}));
  TENON_TRY(align.bins[0], IntAtLeast(attributes, "output_height", 1));
  TENON_TRY(align.bins[1], IntAtLeast(attributes, "output_width", 1));
  TENON_TRY(align.sampling_ratio, IntAtLeast(attributes, "sampling_ratio", 0));
  if (constexpr int64_t kMost = 1024; align.sampling_ratio > kMost) {
    return NotImplemented("attribute \"sampling_ratio\": expected at most {}, found {}", kMost,
                          align.sampling_ratio);
  }
  TENON_TRY(align.spatial_scale, attributes.Float("spatial_scale", 1));
  return op.Emit(std::move(align));
}

// ---- MaxRoiPool ----

// As Fast R-CNN has it: corners are rounded and inclusive, and a bin outside the image gives zero.
struct MaxRoiPool {
  static constexpr int64_t kColumns = 5;

  struct Range {
    int64_t begin;
    int64_t end;
  };

  Shape bins;
  float spatial_scale;

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const int64_t count, PlaceRegions(context, kColumns, bins));
    if (count == 0) return Task();
    return [this](RunContext& run) {
      return run.input(0).type() == ElementType::kFloat32 ? Run<float>(run) : Run<double>(run);
    };
  }

  template <class T>
  Range PlaceBin(T from, T to, int64_t bin, int64_t bin_count, int64_t size) const {
    const T start = std::round(from * spatial_scale);
    const T length = std::max<T>(std::round(to * spatial_scale) - start + 1, 1);
    const T bin_length = length / static_cast<T>(bin_count);
    const auto inside = [=](T at) { return std::clamp<int64_t>(Convert<int64_t>(at), 0, size); };
    return {inside(start + std::floor(static_cast<T>(bin) * bin_length)),
            inside(start + std::ceil(static_cast<T>(bin + 1) * bin_length))};
  }

  template <class T>
  static T Largest(const T* plane, int64_t width, Range rows, Range columns) {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return 0;
    T largest = -std::numeric_limits<T>::infinity();
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        largest = Larger(largest, plane[i * width + j]);
      }
    }
    return largest;
  }

  template <class T>
  Status Run(const RunContext& run) const {
    const Tensor x = run.input(0);
    const T* rois = run.input(1).data<T>();
    for (int64_t region = 0; region < run.input(1).dim(0); ++region) {
      const double image = rois[kColumns * region];
      if (image >= 0 && image < static_cast<double>(x.dim(0))) continue;
      return InvalidArgument("input \"rois\": expected batch indices from 0 to {}, found {}",
                             x.dim(0) - 1, image);
    }
    return ForRegions(run, [&](int64_t region, int64_t first, int64_t end, int64_t) {
      const T* roi = rois + kColumns * region;
      const int64_t plane_size = x.dim(2) * x.dim(3);
      const T* image = x.data<T>() + static_cast<int64_t>(roi[0]) * x.dim(1) * plane_size;
      const int64_t bin_count = bins[0] * bins[1];
      T* y = run.output(0).data<T>() + region * x.dim(1) * bin_count;
      for (int64_t bin = 0; bin < bin_count; ++bin) {
        const Range rows = PlaceBin(roi[2], roi[4], bin / bins[1], bins[0], x.dim(2));
        const Range columns = PlaceBin(roi[1], roi[3], bin % bins[1], bins[1], x.dim(3));
        for (int64_t c = first; c < end; ++c) {
          y[c * bin_count + bin] = Largest(image + c * plane_size, x.dim(3), rows, columns);
        }
      }
    });
  }
};

Status LowerMaxRoiPool(Lowering& op) {
  MaxRoiPool pool{};
  TENON_TRY(pool.bins, op.attributes().Ints("pooled_shape"));
  if (pool.bins.size() != 2 || pool.bins[0] < 1 || pool.bins[1] < 1) {
    return InvalidModel("attribute \"pooled_shape\": expected two sizes above 0, found {}",
                        pool.bins);
  }
  TENON_TRY(pool.spatial_scale, op.attributes().Float("spatial_scale", 1));
  return op.Emit(std::move(pool));
}

}  // namespace

void AddRegionPools(OpTable& ops) {
  ops.Add("MaxRoiPool", Since{1}, kit::kFloats, LowerMaxRoiPool);
  ops.Add("RoiAlign", Since{10}, kit::kFloats, LowerRoiAlign);
}

}  // namespace tenon::cpu
