// Conv: plainly for any rank and type, and as a product over channels-last float32 images.
#include "cpu/kernels/convolution.h"
#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/packing.h"
#include "cpu/ops/quantized_conv.h"
#include "cpu/ops/scratch.h"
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

class FusedConv {
 public:
  static Status Lower(Lowering& op, Isa isa) {
    if (op.input(0)->type != ElementType::kFloat32) return LowerQuantizedConv(op, isa);
    FusedConv conv;
    conv.isa_ = isa;
    TENON_TRY(conv.attributes_, ConvAttributes::Parse(op.attributes()));
    TENON_TRY(conv.epilogue_, FusedEpilogue::Parse(op.node(), isa));
    const Shape& w = conv.weight_shape_ = *op.input(1)->shape;
    const int64_t groups = conv.attributes_.groups;
    TENON_CHECK(kit::CheckGroups(groups, w[0]));
    conv.filters_ = {groups, w[0] / groups, w[1], ElementCount(Dims(w).subspan(2))};

    kit::EmitOptions options;
    if (op.input(1)->is_constant) {
      TENON_CHECK(conv.PackAtLoad(op));
      options.omit = {1, kFilterScalesInput};
    }
    return op.Emit(std::move(conv), options);
  }

  Result<Task> operator()(PrepareContext& context) const {
    if (const Tensor w = context.input(1)) {
      TENON_CHECK(kit::ExpectShape("W", w.shape(), weight_shape_));
    }
    TENON_TRY(const auto window, PlaceFusedConv(context, attributes_, weight_shape_));
    if (!window) return Task();

    const Convolution convolution(isa_, filters_, *window, context.thread_count());
    const ScratchLayout scratch(context, packed_ != nullptr ? 0 : PackedBytes(),
                                convolution.ScratchSize());
    return [=, this](RunContext& run) {
      const Convolution::Operands operands{run.input(0).data<float>(), PackedFilters(run),
                                           run.output(0).data<float>(), epilogue_.Bind(run)};
      return run.pool().For(convolution.part_count(), [&](int64_t part, int64_t worker) {
        convolution.Run(operands, part, scratch.OfWorker(run, worker));
      });
    };
  }

 private:
  size_t PackedBytes() const { return PackedSize(isa_, filters_) * sizeof(float); }

  Status PackAtLoad(Lowering& op) {
    const kit::Value* scales = op.input(kFilterScalesInput);
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      const int64_t depth = filters_.depth();
      const auto pack = [&](const Filters& some, int64_t first) {
        PackFilters(isa_, some, sources[0].data<float>() + first * depth,
                    sources[1] ? sources[1].data<float>() + first : nullptr,
                    static_cast<float*>(packed) + first * depth);
      };
      if (filters_.groups > 1) {
        pack(filters_, 0);
        return Status();
      }
      return PackByColumns(
          op.builder(), isa_, depth, filters_.outputs,
          [&](int64_t j, int64_t count) { pack({1, count, filters_.inputs, filters_.cells}, j); });
    };
    TENON_TRY(const void* packed,
              op.builder().Pack({op.input(1)->id, scales != nullptr ? scales->id : kNoValue},
                                Format("filters {} in {} groups", NameOf(isa_), filters_.groups),
                                PackedBytes(), fill));
    packed_ = static_cast<const float*>(packed);
    return {};
  }

  const float* PackedFilters(const RunContext& run) const {
    if (packed_ != nullptr) return packed_;
    PackFilters(isa_, filters_, run.input(1).data<float>(),
                run.input(kFilterScalesInput).data<float>(), run.scratch<float>());
    return run.scratch<float>();
  }

  Isa isa_ = Isa::kPortable;
  ConvAttributes attributes_;
  FusedEpilogue epilogue_;
  Shape weight_shape_;
  Filters filters_{};
  const float* packed_ = nullptr;  // Null unless the weights are constant.
};

}  // namespace

void AddConvolutions(OpTable& ops, Isa isa) {
  ops.Add("Conv", Since{1}, kit::kFloats, LowerConv);
  ops.AddPrivate(kit::kFusedConv, kit::With(isa, FusedConv::Lower));
  kit::AddFusedConvRewrite(ops);
}

}  // namespace tenon::cpu
