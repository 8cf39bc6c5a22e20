// An operator library that defines what others do. RIVAL_SHAPE gives it one more operator with that
// shape for its output, so that a test can make a schema wrong.
#include <tenon/plugin/library.h>

#include <cstdlib>

#include "simulated/launch.h"

namespace {

using namespace tenon;
using namespace tenon::plugin;

// Differs from the example's by giving zeros.
Operator ScaleColumns() {
  return Operator("com.example", "ScaleColumns")
      .Input("x", kTypes<float>, "[...]")
      .Input("scale", kTypes<float>)
      .Output("y", kTypes<float>, "[...]")
      .Kernel("cpu", [](KernelContext& run) {
        for (float& y : run.output<float>(0)) y = 0;
      });
}

// The sample library's operator, for vectors on the simulated device.
Operator ScaleOnDevice() {
  return Operator("sample", "Scale")
      .Input("x", kTypes<float>, "[n]")
      .Output("y", kTypes<float>, "[n]")
      .Attribute<float>("factor")
      .Kernel("simulated", [](KernelContext& run) -> Status {
        const int64_t n = run.dim("n");
        const float factor = run.attribute<float>("factor");
        TENON_TRY(const float* x, simulated::Reach(run, run.input<float>(0).data(), n));
        TENON_TRY(float* y, simulated::Reach(run, run.output<float>(0).data(), n));
        simulated::Launch(run, [=] {
          for (int64_t i = 0; i < n; ++i) y[i] = factor * x[i];
        });
        return {};
      });
}

// y = reversed x * 2w + offset. x, scratch and the packed 2w are on the device, and offset is not.
Result<KernelFunction> SetUpMirror(SetupContext& setup) {
  const auto twice = [](Tensor w, std::span<float> packed) {
    for (size_t i = 0; i < packed.size(); ++i) packed[i] = 2 * w.data<float>()[i];
  };
  TENON_TRY(const float* packed, setup.Pack<float>(1, "twice", setup.dim("n"), twice));
  setup.KeepOnHost(2);
  setup.SetScratch(
      [](const ShapeContext& shapes, int64_t) { return shapes.dim("n") * sizeof(float); });
  return [packed](KernelContext& run) -> Status {
    const int64_t n = run.dim("n");
    const float offset = run.input<float>(2)[0];
    TENON_TRY(const float* x, simulated::Reach(run, run.input<float>(0).data(), n));
    TENON_TRY(const float* w, simulated::Reach(run, packed, n));
    TENON_TRY(float* reversed, simulated::Reach(run, run.scratch<float>(), n));
    TENON_TRY(float* y, simulated::Reach(run, run.output<float>(0).data(), n));
    simulated::Launch(run, [=] {
      std::reverse_copy(x, x + n, reversed);
      for (int64_t i = 0; i < n; ++i) y[i] = reversed[i] * w[i] + offset;
    });
    return {};
  };
}

}  // namespace

TENON_PLUGIN(plugin, "rival", "1.0") {
  plugin.AddOperator(ScaleColumns());
  plugin.AddOperator(ScaleOnDevice());
  plugin.AddOperator(Operator("rival", "Mirror")
                         .Input("x", kTypes<float>, "[n]")
                         .Input("w", kTypes<float>, "[n]")
                         .Input("offset", kTypes<float>, "[]")
                         .Output("y", kTypes<float>, "[n]")
                         .Kernel("simulated", SetUpMirror));
  // It disagrees with the sample library about the output's type.
  plugin.AddOperator(Operator("sample", "Count")
                         .Input("x", kAnyType)
                         .Output("counts", kTypes<int8_t>, "[2]")
                         .Kernel("simulated", [](KernelContext&) {}));
  if (const char* shape = std::getenv("RIVAL_SHAPE")) {
    plugin.AddOperator(Operator("rival", "Shaped")
                           .Input("x", kTypes<float>, "[n]")
                           .Output("y", kTypes<float>, *shape != '\0' ? shape : nullptr));
  }
}
