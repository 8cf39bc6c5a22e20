// MatMul, Gemm and MatMulNBits.
#include "gpu/ops/products.h"

#include <algorithm>

#include "gpu/ops/chain.h"
#include "kit/fused_products.h"
#include "kit/low_bits.h"
#include "kit/quantized_operators.h"

namespace tenon::gpu {
namespace {

bool IsAligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % LibraryCall::kAlignment == 0;
}

// False if the library cannot.
Result<bool> CallLibrary(const LibraryCall& call, const RunContext& run, const void* weights,
                         const Epilogue& epilogue) {
  const void* const x = run.input(0).data();
  const void* const addresses[] = {x, weights, epilogue.bias.data, epilogue.residual.data,
                                   epilogue.y.data};
  if (!std::ranges::all_of(addresses, IsAligned)) return false;
  const size_t skipped =
      -reinterpret_cast<uintptr_t>(run.scratch()) % LibraryCall::kWorkspaceAlignment;
  TENON_TRY(const bool ran,
            call.Run(run.stream(), x, weights, epilogue, run.scratch<char>() + skipped));
  if (ran && !call.activates && epilogue.activation.kind != kit::Activation::Kind::kIdentity) {
    TENON_CHECK(ActivateInPlace(run.stream(), epilogue.activation, epilogue.y,
                                run.output(0).element_count()));
  }
  return ran;
}

Error Launch(Stream stream, ProductArgs& args, const void* x, const void* weights) {
  args.a.tensor.data = x;
  args.b.tensor.data = weights;
  return Multiply(stream, args);
}

Error Launch(Stream stream, ConvolutionArgs& args, const void* x, const void* weights) {
  args.x.data = x;
  args.w.data = weights;
  return Convolve(stream, args);
}

template <class Args>
Result<Task> Plan(PrepareContext& context, Libraries& libraries, const Args& placed,
                  const void* packed) {
  TENON_TRY(std::shared_ptr<const LibraryCall> call, libraries.Plan(placed));
  if (call && call->workspace_size > 0) {
    context.SetScratchSize(call->workspace_size + LibraryCall::kWorkspaceAlignment);
  }
  return [placed, packed, call = std::move(call)](RunContext& run) -> Status {
    Args args = placed;
    Epilogue& epilogue = args.epilogue;
    if (epilogue.bias.type != TENON_UNDEFINED) epilogue.bias = In(run.input(kit::kBiasInput));
    epilogue.residual = In(run.input(kit::kResidualInput));
    epilogue.y = Out(run.output(0));
    const void* const weights = packed != nullptr ? packed : run.input(1).data();
    if (call) {
      TENON_TRY(const bool ran, CallLibrary(*call, run, weights, epilogue));
      if (ran) return {};
    }
    return Launched(Launch(run.stream(), args, run.input(0).data(), weights));
  };
}

class MatrixProduct {
 public:
  static Status Lower(Lowering& op, Libraries* libraries) {
    MatrixProduct product;
    product.libraries_ = libraries;
    TENON_TRY(product.attributes_, kit::ProductAttributes::Parse(op.node()));
    TENON_TRY(product.activation_, kit::FusedActivationOf(op.node()));
    const kit::Value& b = *op.input(1);
    if (!op.builder().optimize() || !b.is_constant || !b.HasRank(2) ||
        product.attributes_.transpose_b || ElementCount(*b.shape) == 0) {
      return op.Emit(product);
    }
    TENON_CHECK(product.PackAtLoad(op));
    return op.Emit(product, {.omit = {1}});
  }

  Result<Task> operator()(PrepareContext& context) const {
    const Dims b = packed_ != nullptr ? Dims(packed_shape_) : context.input(1).shape();
    TENON_TRY(const kit::Products products, attributes_.Prepare(context, b));
    TENON_CHECK(kit::PrepareResidual(context, products.output_shape));
    if (ElementCount(products.output_shape) == 0) return Task();

    const kit::MatrixSizes& sizes = products.sizes;
    ProductArgs args{products.count(), sizes.rows, sizes.columns, sizes.depth};
    const auto operand = [&](Shape strides, int64_t lines, bool depth_is_last) -> Result<Operand> {
      for (int64_t& stride : strides) stride *= lines * sizes.depth;
      TENON_TRY(const Walk stack, MakeWalk(products.stack, strides));
      return Operand{{nullptr, TypeOf(context.input(0).type())},
                     stack,
                     depth_is_last ? sizes.depth : 1,
                     depth_is_last ? 1 : lines};
    };
    TENON_TRY(args.a, operand(products.a_strides, sizes.rows, !sizes.transpose_a));
    TENON_TRY(args.b,
              operand(products.b_strides, sizes.columns, sizes.transpose_b || packed_ != nullptr));
    args.epilogue = EpilogueOf(context, activation_);
    args.epilogue.alpha = attributes_.alpha;
    if (const Tensor c = context.input(kit::kBiasInput)) {
      // That of a MatMul is one row, whatever its rank.
      const Shape strides = kit::BroadcastStrides(c.shape(), std::max<size_t>(c.shape().size(), 2));
      args.epilogue.bias_row_stride = strides.end()[-2];
      args.epilogue.bias_column_stride = strides.back();
      args.epilogue.beta = attributes_.beta;
      if (attributes_.beta == 0) args.epilogue.bias = {};
    }
    return PlanProduct(context, *libraries_, args, packed_);
  }

 private:
  // Our kernels and the vendor's both read B best with its depth last.
  Status PackAtLoad(const Lowering& op) {
    const kit::Value& b = *op.input(1);
    packed_shape_ = *b.shape;
    const int64_t depth = packed_shape_[0];
    const int64_t columns = packed_shape_[1];
    const auto transpose = [&]<class T>(const T* from, T* to) {
      constexpr int64_t kStrip = 32;
      return op.builder().pool().For(CeilDiv(columns, kStrip), [&](int64_t strip, int64_t) {
        const int64_t end = std::min((strip + 1) * kStrip, columns);
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t j = strip * kStrip; j < end; ++j) to[j * depth + k] = from[k * columns + j];
        }
      });
    };
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      return b.type == ElementType::kFloat32
                 ? transpose(sources[0].data<float>(), static_cast<float*>(packed))
                 : transpose(sources[0].data<uint16_t>(), static_cast<uint16_t*>(packed));
    };
    TENON_TRY(packed_,
              op.builder().Pack({b.id}, "transposed", ByteSize(b.type, depth * columns), fill));
    return {};
  }

  Libraries* libraries_ = nullptr;
  kit::ProductAttributes attributes_;
  kit::Activation activation_;
  Shape packed_shape_;  // Before it was transposed.
  const void* packed_ = nullptr;
};

using enum kit::NBitsInput::Index;

Status AcceptLowBits(const TenonNode& node) {
  const bool has_groups = node.input_count > kGroups && node.inputs[kGroups] != nullptr;
  return has_groups ? NotImplemented("the input \"g_idx\" is not implemented") : Status();
}

Status LowerLowBits(Lowering& op) {
  TENON_TRY(const kit::LowBitFormat given, kit::ParseMatMulNBits(op.node()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    kit::LowBitFormat format = given;
    TENON_TRY(const auto sizes, kit::PlaceLowBitProduct(context, format.depth, format.columns));
    if (const Tensor bias = context.input(kBias)) {
      TENON_CHECK(kit::ExpectCount("bias", bias.shape(), format.columns));
    }
    if (kit::AreCodesOmitted(format, context.input(kCodes).shape())) {
      format.depth = 0;
    } else {
      const Tensor zeros = context.input(kZeroPoints);
      TENON_CHECK(kit::CheckLowBitWeights(
          format, context.input(kCodes).shape(), context.input(kScales).shape(),
          zeros ? zeros.shape() : Dims(), zeros ? zeros.type() : ElementType()));
    }
    if (sizes.rows == 0 || sizes.columns == 0) return Task();
    return [=](RunContext& run) {
      return Launched(Multiply(
          run.stream(), LowBitArgs{format,
                                   sizes.rows,
                                   In(run.input(kA)),
                                   run.input(kCodes).data(),
                                   In(run.input(kScales)),
                                   In(run.input(kZeroPoints)),
                                   {.bias = In(run.input(kBias)), .y = Out(run.output(0))}}));
    };
  });
}

}  // namespace

Epilogue EpilogueOf(const PrepareContext& context, const kit::Activation& activation) {
  return {.bias = In(context.input(kit::kBiasInput)),
          .residual = In(context.input(kit::kResidualInput)),
          .activation = activation,
          .y = {nullptr, TypeOf(context.input(0).type())}};
}

Result<Task> PlanProduct(PrepareContext& context, Libraries& libraries, const ProductArgs& args,
                         const void* weights) {
  return Plan(context, libraries, args, weights);
}

Result<Task> PlanProduct(PrepareContext& context, Libraries& libraries, const ConvolutionArgs& args,
                         const void* weights) {
  return Plan(context, libraries, args, weights);
}

void AddProducts(OpTable& ops, Libraries* libraries) {
  const kit::LowerFunction lower = kit::With(libraries, MatrixProduct::Lower);
  ops.Add("MatMul", Since{1}, kFloats, lower);
  ops.Add("Gemm", Since{1}, kFloats, lower);
  ops.AddPrivate(kit::kFusedMatMul, lower);
  ops.AddPrivate(kit::kFusedGemm, lower);
  ops.Add(kit::kMatMulNBits, LowerLowBits, AcceptLowBits);
}

}  // namespace tenon::gpu
