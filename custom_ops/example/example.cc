// example.cc: a whole operator library. y = alpha * x * scale, along the last axis.
#include <tenon/plugin/library.h>

using namespace tenon::plugin;

static void ScaleColumns(KernelContext& run) {
  const auto x = run.input<float>(0), scale = run.input<float>(1);
  const auto y = run.output<float>(0);
  const float alpha = run.attribute<float>("alpha");
  for (size_t i = 0; i < y.size(); ++i) y[i] = alpha * x[i] * scale[i % scale.size()];
}

TENON_PLUGIN(plugin, "example", "1.0") {
  plugin.AddOperator(Operator("com.example", "ScaleColumns")
                         .Input("x", kTypes<float>, "[..., columns]")
                         .Input("scale", kTypes<float>, "[columns]")
                         .Output("y", kTypes<float>, "[..., columns]")
                         .Attribute<float>("alpha", 1)
                         .Kernel("cpu", ScaleColumns));
}
