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
  Epilogue epilogue{.bias = run.input(kBiasInput).data<float>(),
                    .residual = run.input(kit::kResidualInput).data<float>()};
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

}  // namespace tenon::cpu
