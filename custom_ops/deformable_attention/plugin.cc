// Multi-scale deformable attention, as Deformable DETR and its descendants export it.
#include <tenon/plugin/library.h>

#include "sampling.h"

namespace tenon::deformable {
namespace {

using namespace tenon::plugin;

enum Input { kValue, kSpatialShapes, kLevelStarts, kLocations, kWeights };

constexpr int64_t kRowsPerTask = 64;

int64_t IntegerAt(Tensor tensor, int64_t i) {
  return tensor.type() == ElementType::kInt32 ? tensor.data<int32_t>()[i]
                                              : tensor.data<int64_t>()[i];
}

// The levels are data, so each run checks them.
Status ReadLevels(const KernelContext& run, std::span<Level> levels) {
  const int64_t keys = run.dim("keys");
  for (int64_t i = 0; i < std::ssize(levels); ++i) {
    const int64_t height = IntegerAt(run.input(kSpatialShapes), 2 * i);
    const int64_t width = IntegerAt(run.input(kSpatialShapes), 2 * i + 1);
    const int64_t start = IntegerAt(run.input(kLevelStarts), i);
    if (start < 0 || start > keys) {
      return InvalidArgument("input \"level_start_index\": level {}: expected 0 to {}, found {}", i,
                             keys, start);
    }
    if (height < 0 || width < 0 || (width > 0 && height > (keys - start) / width)) {
      return InvalidArgument(
          "input \"spatial_shapes\": level {}: expected a height and width that fit the {} keys "
          "from {} on, found {} by {}",
          i, keys - start, start, height, width);
    }
    levels[i] = {height, width, start};
  }
  return {};
}

// Scratch holds each thread's taps, and then the levels.
Dim TapsPerThread(Dim levels, Dim points) {
  constexpr int64_t kCacheLine = 64 / sizeof(Tap);  // So that no two threads write to one.
  return levels * points * kTapsPerPoint + kCacheLine;
}

Dim ScratchSize(const ShapeContext& shapes, int64_t threads) {
  const Dim levels = shapes.dim("levels");
  return TapsPerThread(levels, shapes.dim("points")) * threads * sizeof(Tap) +
         levels * sizeof(Level);
}

template <class T>
Status Run(KernelContext& run) {
  const int64_t taps_per_thread = TapsPerThread(run.dim("levels"), run.dim("points")).value();
  Tap* const taps = run.scratch<Tap>();
  const std::span levels(
      reinterpret_cast<Level*>(taps + taps_per_thread * run.pool().thread_count()),
      run.dim("levels"));
  TENON_CHECK(ReadLevels(run, levels));
  if (run.output<T>(0).empty()) return {};

  const Problem<T> problem{.keys = run.dim("keys"),
                           .heads = run.dim("heads"),
                           .channels = run.dim("channels"),
                           .queries = run.dim("queries"),
                           .points = run.dim("points"),
                           .levels = levels,
                           .value = run.input<T>(kValue).data(),
                           .locations = run.input(kLocations),
                           .weights = run.input(kWeights),
                           .output = run.output<T>(0).data()};
  const int64_t rows = run.dim("batch") * problem.queries * problem.heads;
  return run.pool().For((rows + kRowsPerTask - 1) / kRowsPerTask, [&](int64_t task,
                                                                      int64_t worker) {
    const int64_t begin = task * kRowsPerTask;
    Attend(problem, begin, std::min(begin + kRowsPerTask, rows), taps + worker * taps_per_thread);
  });
}

Result<KernelFunction> SetUp(SetupContext& setup) {
  setup.SetScratch(ScratchSize);
  const ElementType type = setup.input_type(kValue);
  return type == ElementType::kFloat32   ? &Run<float>
         : type == ElementType::kFloat64 ? &Run<double>
                                         : &Run<uint16_t>;
}

Operator Define(const char* domain, const char* op_type, const char* output_shape) {
  // Exporters leave locations and weights in a wider type than the value, or a narrower one.
  constexpr TypeSet kFloats = kTypes<float, double> | ElementType::kFloat16;
  static constexpr TypeVariable T{kFloats};
  constexpr TypeSet kIndices = kTypes<int32_t, int64_t>;
  return Operator(domain, op_type)
      .Input("value", T, "[batch, keys, heads, channels]")
      .Input("spatial_shapes", kIndices, "[levels, 2]")
      .Input("level_start_index", kIndices, "[levels]")
      .Input("sampling_locations", kFloats, "[batch, queries, heads, levels, points, 2]")
      .Input("attention_weights", kFloats, "[batch, queries, heads, levels, points]")
      .Output("output", T, output_shape)
      // Exporters write these three, which do not change the result.
      .Attribute<int64_t>("im2col_step", 64)
      .Attribute<std::string>("plugin_version", "1")
      .Attribute<std::string>("plugin_namespace", "")
      .Kernel("cpu", SetUp);
}

}  // namespace
}  // namespace tenon::deformable

// TensorRT, for which both are exported, finds a plugin by its name alone. So domains vary.
TENON_PLUGIN(plugin, "deformable_attention", TENON_VERSION) {
  using tenon::deformable::Define;
  for (const char* domain : {"mmdeploy", "mmcv", ""}) {
    plugin.AddOperator(
        Define(domain, "MMCVMultiScaleDeformableAttention", "[batch, queries, heads * channels]"));
  }
  for (const char* domain :
       {"nvidia", "com.nvidia", "trt", "TRT", "trt.plugins", "com.microsoft", ""}) {
    plugin.AddOperator(
        Define(domain, "MultiscaleDeformableAttnPlugin_TRT", "[batch, queries, heads, channels]"));
  }
}
