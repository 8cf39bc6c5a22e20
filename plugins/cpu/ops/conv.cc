// Conv, plainly for any rank and type. The passes make faster forms of it.
#include "cpu/ops/families.h"
#include "cpu/ops/float_conv.h"
#include "cpu/ops/quantized_conv.h"
#include "cpu/ops/windows.h"
#include "kit/fused_conv.h"

namespace tenon::cpu {
namespace {

using kit::ConvAttributes;

// Fills one channel of one image.
template <class T>
void ConvolvePlane(const RunContext& run, const PlaneWindows& windows, int64_t groups,
                   int64_t plane) {
  const int64_t filters = run.input(1).dim(0);
  const int64_t channels = run.input(1).dim(1);
  const int64_t filter = plane % filters;
  const int64_t group = plane / filters * groups + filter / (filters / groups);
  const T* x = run.input(0).data<T>() + group * channels * windows.input_size();
  const T* w = run.input(1).data<T>() + filter * channels * windows.kernel_size();
  const T* bias = run.input(2).data<T>();
  T* y = run.output(0).data<T>() + plane * windows.output_size();
  for (int64_t position = 0; position < windows.output_size(); ++position) {
    double sum = bias != nullptr ? bias[filter] : 0;
    windows.ForEachCell(position, [&](int64_t in_plane, int64_t in_kernel) {
      double cell_sum = 0;
      for (int64_t c = 0; c < channels; ++c) {
        cell_sum += static_cast<double>(x[c * windows.input_size() + in_plane]) *
                    w[c * windows.kernel_size() + in_kernel];
      }
      sum += cell_sum;
    });
    y[position] = static_cast<T>(sum);
  }
}

Status LowerConv(Lowering& op) {
  TENON_TRY(const auto conv, ConvAttributes::Parse(op.attributes()));
  TENON_TRY(const auto convolve, kit::ForType<float, double>(op.input(0)->type, []<class T>() {
              return &ConvolvePlane<T>;
            }));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(kit::Window window,
              conv.Place(context.input(0).shape(), context.input(1).shape(), context.input(2)));
    context.SetOutputShape(0, window.output_shape);
    if (ElementCount(window.output_shape) == 0) return Task();
    const int64_t planes = window.output_shape[0] * window.output_shape[1];
    return
        [=, groups = conv.groups, windows = PlaneWindows(std::move(window.axes))](RunContext& run) {
          return run.pool().For(
              planes, [&](int64_t plane, int64_t) { convolve(run, windows, groups, plane); });
        };
  });
}

Status LowerFusedConv(Lowering& op, ProductSettings settings) {
  return op.input(0)->type == ElementType::kFloat32 ? LowerFloatConv(op, settings)
                                                    : LowerQuantizedConv(op, settings.isa);
}

}  // namespace

void AddConvolutions(OpTable& ops, ProductSettings settings) {
  ops.Add("Conv", Since{1}, kit::kFloats, LowerConv);
  ops.AddPrivate(kit::kFusedConv, kit::With(settings, LowerFusedConv));
  kit::AddFusedConvRewrite(ops);
}

}  // namespace tenon::cpu
