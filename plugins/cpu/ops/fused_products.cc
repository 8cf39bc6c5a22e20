#include "cpu/ops/fused_products.h"

#include "cpu/kernels/vector.h"

namespace tenon::cpu {

Result<FusedEpilogue> FusedEpilogue::Parse(const kit::Node& node, Isa isa) {
  FusedEpilogue parsed;
  parsed.isa_ = isa;
  TENON_TRY(parsed.activation_, kit::FusedActivationOf(node));
  return parsed;
}

Epilogue FusedEpilogue::Bind(const kit::RunContext& run) const {
  return Bind(run.input(kBiasInput), run.input(kit::kResidualInput));
}

Epilogue FusedEpilogue::Bind(kit::Tensor bias, kit::Tensor residual) const {
  Epilogue epilogue{.bias = bias.data<float>(), .residual = residual.data<float>()};
  switch (activation_.kind) {
    case kit::Activation::Kind::kIdentity:
      break;
    case kit::Activation::Kind::kRelu:
      epilogue.clamp.min = 0;
      break;
    case kit::Activation::Kind::kClip:
      epilogue.clamp = {activation_.alpha, activation_.beta};
      break;
    default:
      epilogue.finish.state = this;
      epilogue.finish.call = [](const void* state, float* tile, int64_t rows, int64_t columns,
                                int64_t stride) {
        const auto& self = *static_cast<const FusedEpilogue*>(state);
        ActivateTile(self.isa_, self.activation_, tile, rows, columns, stride);
      };
  }
  return epilogue;
}

Result<std::optional<ImageWindow>> PlaceFusedConv(kit::PrepareContext& context,
                                                  const kit::ConvAttributes& attributes, Dims w) {
  TENON_TRY(const kit::Window window, attributes.Place(kit::ChannelsFirst(context.input(0).shape()),
                                                       w, context.input(kBiasInput)));
  const Shape output_shape = kit::ChannelsLast(window.output_shape);
  context.SetOutputShape(0, output_shape);
  TENON_CHECK(kit::PrepareResidual(context, output_shape));
  if (ElementCount(output_shape) == 0) return std::optional<ImageWindow>();
  return std::optional(ImageWindow(output_shape[0], window.axes));
}

}  // namespace tenon::cpu
