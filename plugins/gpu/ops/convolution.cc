// Conv and ConvTranspose, as ONNX has them and in their fused, channels-last forms.
#include <algorithm>

#include "gpu/ops/products.h"
#include "gpu/ops/windows.h"
#include "kit/fused_products.h"
#include "kit/small_floats.h"

namespace tenon::gpu {
namespace {

using Strides = ConvolutionArgs::Strides;

// Each pixel is then a row of a matrix.
bool IsPointwise(const ConvolutionArgs& args) {
  const auto is_unit = [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.input == axis.output;
  };
  return args.groups == 1 && std::ranges::all_of(args.windows.axes, is_unit);
}

class Convolution {
 public:
  static Status Lower(Lowering& op, Libraries* libraries) {
    Convolution conv;
    conv.libraries_ = libraries;
    const std::string& name = op.node().op;
    conv.layout_ = {name == kit::kFusedConv || name == kit::kFusedConvTranspose};
    if (name.ends_with("Transpose")) {
      TENON_TRY(conv.transposed_, kit::TransposedConvolution::Parse(op.attributes()));
    }
    TENON_TRY(conv.plain_, kit::ConvAttributes::Parse(op.attributes()));
    TENON_TRY(conv.activation_, kit::FusedActivationOf(op.node()));
    if (!conv.layout_.channels_last || !op.input(1)->is_constant) return op.Emit(conv);
    TENON_CHECK(conv.PackAtLoad(op));
    return op.Emit(conv, {.omit = {1, kit::kFilterScalesInput}});
  }

  Result<Task> operator()(PrepareContext& context) const {
    const Shape x = layout_.InputShape(context);
    const Dims w = packed_ != nullptr ? Dims(packed_shape_) : context.input(1).shape();
    const Tensor bias = context.input(kit::kBiasInput);
    TENON_TRY(const kit::Window window,
              transposed_
                  ? transposed_->Place(x, w, bias ? std::optional(bias.shape()) : std::nullopt)
                  : plain_.Place(x, w, bias));
    ConvolutionArgs args = GroupsOf(w);
    TENON_TRY(args.windows, layout_.Place(context, window, transposed_.has_value()));
    TENON_CHECK(kit::PrepareResidual(context, kit::ChannelsLast(window.output_shape)));
    if (ElementCount(window.output_shape) == 0) return Task();

    args.x.type = args.w.type = TypeOf(context.input(0).type());
    if (packed_ != nullptr) args.w_strides = PackedStrides(args, args.windows.cells());
    args.epilogue = EpilogueOf(context, activation_);
    if (!layout_.channels_last || !IsPointwise(args)) {
      return PlanProduct(context, *libraries_, args, packed_);
    }
    const ProductArgs product{1,
                              args.windows.batch * args.windows.pixels(),
                              args.filters,
                              args.channels,
                              {args.x, {}, args.channels, 1},
                              {args.w, {}, args.w_strides.filter, args.w_strides.channel},
                              args.epilogue};
    return PlanProduct(context, *libraries_, product, packed_);
  }

 private:
  // With the strides of ONNX's layout. The shape has been checked.
  ConvolutionArgs GroupsOf(Dims w) const {
    const int64_t groups = plain_.groups;
    const int64_t cells = ElementCount(w.subspan(2));
    const int64_t first = w[0] / groups;
    if (transposed_) {
      return {{}, groups, w[1], first, {}, {}, {first * w[1] * cells, cells, w[1] * cells, 1}};
    }
    return {{}, groups, first, w[1], {}, {}, {first * w[1] * cells, w[1] * cells, cells, 1}};
  }

  // What neighbouring threads read lies side by side: the filters of a depthwise convolution, and
  // otherwise the channels. The latter is also what cuDNN wants.
  static Strides PackedStrides(const ConvolutionArgs& args, int64_t cells) {
    const int64_t all_filters = args.groups * args.filters;
    if (args.is_depthwise()) return {args.filters, 1, all_filters, args.channels * all_filters};
    return {args.filters * cells * args.channels, cells * args.channels, 1, args.channels};
  }

  Status PackAtLoad(const Lowering& op) {
    const kit::Value& w = *op.input(1);
    packed_shape_ = *w.shape;
    TENON_CHECK(transposed_ ? transposed_->CheckWeights(packed_shape_)
                            : kit::CheckGroups(plain_.groups, packed_shape_[0]));
    const ConvolutionArgs args = GroupsOf(packed_shape_);
    const int64_t cells = ElementCount(Dims(packed_shape_).subspan(2));
    const Strides from = args.w_strides;
    const Strides to = PackedStrides(args, cells);
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      return op.builder().pool().For(args.groups * args.filters, [&](int64_t index, int64_t) {
        const float scale = sources[1] ? sources[1].data<float>()[index] : 1;
        const auto at = [&](const Strides& strides, int64_t i) {
          return index / args.filters * strides.group + index % args.filters * strides.filter +
                 i / cells * strides.channel + i % cells * strides.cell;
        };
        for (int64_t i = 0; i < args.channels * cells; ++i) {
          if (w.type == ElementType::kFloat32) {
            static_cast<float*>(packed)[at(to, i)] = sources[0].data<float>()[at(from, i)] * scale;
          } else {
            const float weight = kit::HalfToFloat(w.type, sources[0].data<uint16_t>()[at(from, i)]);
            static_cast<uint16_t*>(packed)[at(to, i)] = kit::FloatToHalf(w.type, weight * scale);
          }
        }
      });
    };
    const kit::Value* const scales = op.input(kit::kFilterScalesInput);
    TENON_TRY(packed_, op.builder().Pack({w.id, scales != nullptr ? scales->id : kNoValue},
                                         Format("{} in {} groups", op.node().op, args.groups),
                                         ByteSize(w.type, ElementCount(packed_shape_)), fill));
    return {};
  }

  Libraries* libraries_ = nullptr;
  ImageLayout layout_{};
  kit::ConvAttributes plain_;
  std::optional<kit::TransposedConvolution> transposed_;
  kit::Activation activation_;
  Shape packed_shape_;  // As ONNX had it.
  const void* packed_ = nullptr;
};

}  // namespace

void AddConvolutions(OpTable& ops, Libraries* libraries) {
  const kit::LowerFunction lower = kit::With(libraries, Convolution::Lower);
  ops.Add("Conv", Since{1}, kFloats, lower, AcceptImages);
  ops.Add("ConvTranspose", Since{1}, kFloats, lower, AcceptImages);
  ops.AddPrivate(kit::kFusedConv, lower);
  ops.AddPrivate(kit::kFusedConvTranspose, lower);
}

}  // namespace tenon::gpu
