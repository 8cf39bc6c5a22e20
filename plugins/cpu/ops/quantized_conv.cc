#include "cpu/ops/quantized_conv.h"

#include "cpu/kernels/integer_convolution.h"
#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/packing.h"
#include "cpu/ops/scratch.h"

namespace tenon::cpu {
namespace {

using enum QuantizedConvInput::Index;

class QuantizedConv {
 public:
  static Status Lower(Lowering& op, Isa isa) {
    QuantizedConv conv;
    conv.isa_ = isa;
    TENON_TRY(conv.attributes_, kit::ConvAttributes::Parse(op.attributes()));
    TENON_TRY(conv.epilogue_, FusedEpilogue::Parse(op.node(), isa));
    const Shape& w = conv.weight_shape_ = *op.input(1)->shape;
    conv.filters_ = {1, w[0], w[1], ElementCount(Dims(w).subspan(2))};
    conv.has_signed_weights_ = op.input(1)->type == ElementType::kInt8;
    TENON_CHECK(conv.ReadScales(op));
    TENON_CHECK(conv.ReadZeroPoints(op));
    TENON_CHECK(conv.Pack(op));
    return op.Emit(std::move(conv), {.omit = {1, kFilterScalesInput, kWScale}});
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const auto window, PlaceFusedConv(context, attributes_, weight_shape_));
    if (!window) return Task();

    const IntegerConvolution convolution(isa_, filters_, is_symmetric_, *window,
                                         context.thread_count());
    const ScratchLayout scratch(context, 0, convolution.ScratchSize());
    return [=, this](RunContext& run) {
      const IntegerGemm gemm = Describe(run);
      return run.pool().For(convolution.part_count(), [&](int64_t part, int64_t worker) {
        convolution.Run(gemm, part, scratch.OfWorker(run, worker));
      });
    };
  }

 private:
  Status ReadScales(const Lowering& op) {
    scales_.assign(filters_.outputs, 1);
    for (const size_t input : {size_t{kWScale}, kFilterScalesInput}) {
      if (op.input(input) == nullptr) continue;
      TENON_TRY(const Tensor factors, op.graph().ReadConstant(*op.input(input)));
      for (size_t i = 0; i < scales_.size(); ++i) {
        scales_[i] *= factors.data<float>()[factors.element_count() > 1 ? i : 0];
      }
    }
    return {};
  }

  Status ReadZeroPoints(const Lowering& op) {
    is_symmetric_ = has_signed_weights_;
    if (op.input(kWZeroPoint) == nullptr) return {};
    TENON_TRY(const Tensor zeros, op.graph().ReadConstant(*op.input(kWZeroPoint)));
    const std::span bytes(zeros.data<uint8_t>(), zeros.element_count());
    is_symmetric_ = std::ranges::count(bytes, has_signed_weights_ ? 0 : 128) == std::ssize(bytes);
    return {};
  }

  Status Pack(const Lowering& op) {
    const int64_t depth = filters_.depth();
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      return PackByColumns(
          op.builder(), isa_, depth, filters_.outputs, [&](int64_t j, int64_t count) {
            std::vector<uint8_t> staging(count * depth);
            PackIntegerFilters(isa_, filters_, count, sources[0].data<uint8_t>() + j * depth,
                               has_signed_weights_, staging.data(),
                               static_cast<char*>(packed) + PackedIntegerSize(isa_, depth, j));
          });
    };
    TENON_TRY(packed_,
              op.builder().Pack({op.input(1)->id}, "integer filters " + IntegerLayoutName(isa_),
                                PackedIntegerSize(isa_, depth, filters_.outputs), fill));
    return {};
  }

  IntegerGemm Describe(const RunContext& run) const {
    const Tensor x = run.input(0);
    const Tensor w_zeros = run.input(kWZeroPoint);
    IntegerGemm gemm{
        .isa = isa_,
        .a = x.data(),
        .a_coding = {.is_signed = x.type() == ElementType::kInt8,
                     .zero_points = run.input(kXZeroPoint).data(),
                     .scales = run.input(kXScale).data<float>()},
        .packed_b = packed_,
        .b_coding = {has_signed_weights_, w_zeros.data(),
                     w_zeros && w_zeros.element_count() > 1 ? 1 : 0, scales_.data(), 1},
        .output = IntegerOutput::kFloat32,
        .c = run.output(0).data(),
        .epilogue = epilogue_.Bind(run)};
    if (const Tensor scale = run.input(kYScale)) {
      const bool is_signed = run.output(0).type() == ElementType::kInt8;
      gemm.output = is_signed ? IntegerOutput::kInt8 : IntegerOutput::kUint8;
      gemm.c_scale = *scale.data<float>();
      if (const Tensor zero = run.input(kYZeroPoint)) {
        gemm.c_zero_point = is_signed ? int32_t{*zero.data<int8_t>()} : *zero.data<uint8_t>();
      }
    }
    return gemm;
  }

  Isa isa_ = Isa::kPortable;
  kit::ConvAttributes attributes_;
  FusedEpilogue epilogue_;
  Shape weight_shape_;
  Filters filters_{};
  bool has_signed_weights_ = false;
  bool is_symmetric_ = false;
  std::vector<float> scales_;  // For each filter.
  const void* packed_ = nullptr;
};

}  // namespace

Status LowerQuantizedConv(Lowering& op, Isa isa) { return QuantizedConv::Lower(op, isa); }

}  // namespace tenon::cpu
