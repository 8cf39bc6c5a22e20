// MatMul and Gemm: float32 on the GEMM kernel, float64 on OpenBLAS, and integers in plain loops.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/kernels/blas.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/transpose.h"
#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/packing.h"
#include "cpu/ops/scratch.h"
#include "kit/products.h"

namespace tenon::cpu {
namespace {

using kit::MatrixSizes;
using kit::ProductAttributes;
using kit::Products;

// ---- Gemm's alpha, beta and C, for any type ----

// Integers stay exact, and wrap, if both factors are whole. Otherwise they truncate and saturate.
template <class T>
T Combine(float alpha, T product, float beta, T c) {
  if constexpr (std::is_floating_point_v<T>) {
    return alpha * product + beta * c;
  } else {
    const auto is_whole = [](float x) { return x == std::trunc(x) && std::abs(x) < 0x1p63F; };
    if (is_whole(alpha) && is_whole(beta)) {
      const auto times = [](float factor, T x) {
        return static_cast<uint64_t>(static_cast<int64_t>(factor)) * static_cast<uint64_t>(x);
      };
      return static_cast<T>(times(alpha, product) + times(beta, c));
    }
    using Limits = std::numeric_limits<T>;
    const double sum = Combine<double>(alpha, product, beta, c);
    if (sum >= static_cast<double>(Limits::max())) return Limits::max();
    return sum > static_cast<double>(Limits::min()) ? static_cast<T>(sum) : Limits::min();
  }
}

template <class T>
void ScaleAndAddC(const RunContext& run, float alpha, float beta) {
  const Tensor c = beta != 0 ? run.input(kBiasInput) : Tensor();
  if (!c && alpha == 1) return;
  const int64_t c_columns = c && c.rank() > 0 ? c.shape().back() : 1;
  const int64_t row_stride = c && c.rank() == 2 && c.dim(0) > 1 ? c_columns : 0;
  const int64_t column_stride = c_columns > 1 ? 1 : 0;
  T* y = run.output(0).data<T>();
  const Dims shape = run.output(0).shape();
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j, ++y) {
      *y = c ? Combine(alpha, *y, beta, c.data<T>()[i * row_stride + j * column_stride])
             : Combine(alpha, *y, 0, T{0});
    }
  }
}

// ---- Other types than float32 ----

// Integers come as unsigned, so that they wrap.
template <class T>
void MultiplyPlainly(const MatrixSizes& sizes, const T* a, const T* b, T* y) {
  const auto [rows, columns, depth, transpose_a, transpose_b] = sizes;
  if constexpr (std::is_same_v<T, double>) {
    if (const Blas* blas = Blas::Get(); blas != nullptr && Blas::Accepts(sizes)) {
      return blas->Multiply(sizes, a, b, y);
    }
  }
  std::fill_n(y, rows * columns, T{0});
  for (int64_t i = 0; i < rows; ++i, y += columns) {
    for (int64_t k = 0; k < depth; ++k) {
      const T factor = a[transpose_a ? k * rows + i : i * depth + k];
      for (int64_t j = 0; j < columns; ++j) {
        y[j] += factor * b[transpose_b ? j * depth + k : k * columns + j];
      }
    }
  }
}

template <class T>
void RunPlainly(const RunContext& run, const ProductAttributes& attributes,
                const Products& products) {
  using Number = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;
  const MatrixSizes& sizes = products.sizes;
  for (int64_t index = 0; index < products.count(); ++index) {
    const auto [a, b] = products.OperandsOf(index);
    MultiplyPlainly(sizes, run.input(0).data<Number>() + a * sizes.rows * sizes.depth,
                    run.input(1).data<Number>() + b * sizes.depth * sizes.columns,
                    run.output(0).data<Number>() + index * sizes.rows * sizes.columns);
  }
  ScaleAndAddC<T>(run, attributes.alpha, attributes.beta);
}

Status LowerPlainly(Lowering& op, const ProductAttributes& attributes) {
  const ElementType type = op.input(0)->type;
  TENON_TRY(const auto multiply, kit::ForType<double, int32_t, int64_t, uint32_t, uint64_t>(
                                     type, []<class T>() { return &RunPlainly<T>; }));
  if (type == ElementType::kFloat64) Blas::Get();  // Now, rather than in the first run.
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(Products products, attributes.Prepare(context, context.input(1).shape()));
    if (ElementCount(products.output_shape) == 0) return Task();
    return [=, products = std::move(products)](RunContext& run) {
      multiply(run, attributes, products);
    };
  });
}

// ---- float32 ----

class FloatProduct {
 public:
  static Status Lower(Lowering& op, ProductSettings settings, const ProductAttributes& attributes) {
    FloatProduct product;
    product.isa_ = settings.isa;
    product.attributes_ = attributes;
    product.is_fused_ = op.node().op == kit::kFusedGemm || op.node().op == kit::kFusedMatMul;
    TENON_TRY(product.epilogue_, FusedEpilogue::Parse(op.node(), settings.isa));
    kit::EmitOptions options;
    const kit::Value& b = *op.input(1);
    if (op.builder().optimize() && b.is_constant && b.shape->size() > 1 &&
        ElementCount(*b.shape) > 0) {
      TENON_TRY(product.packed_, PackWeights(op.builder(), settings, b, attributes.transpose_b));
      product.packed_shape_ = *b.shape;
      options.omit = {1};
    }
    return op.Emit(std::move(product), options);
  }

  Result<Task> operator()(PrepareContext& context) const {
    const Dims b = packed_.data != nullptr ? Dims(packed_shape_) : context.input(1).shape();
    TENON_TRY(Products products, attributes_.Prepare(context, b));
    TENON_CHECK(kit::PrepareResidual(context, products.output_shape));
    const MatrixSizes sizes = products.sizes;
    if (const Tensor bias = context.input(kBiasInput); bias && is_fused_) {
      TENON_CHECK(CheckIsRow(bias, sizes.columns));
    }
    if (ElementCount(products.output_shape) == 0) return Task();

    const int64_t threads = context.thread_count();
    const bool threads_share_stack = products.count() % threads == 0;
    const BlockGrid grid(isa_, sizes.rows, sizes.columns, sizes.depth,
                         threads_share_stack ? 1 : threads);
    const int64_t chunk = packed_.data != nullptr ? 0 : std::min(sizes.columns, kChunkColumns);
    const ScratchLayout scratch(context, sizes.transpose_a ? context.input(0).byte_size() : 0,
                                PackedSize(isa_, sizes.depth, chunk) * sizeof(float));
    return [=, this, products = std::move(products)](RunContext& run) {
      return Run(run, products, grid, scratch);
    };
  }

 private:
  // A right operand that is not constant is packed so many columns at a time: whole panels.
  static constexpr int64_t kChunkColumns = 256;

  static Status CheckIsRow(Tensor bias, int64_t columns) {
    if (bias.element_count() == columns && bias.shape().back() == columns) return {};
    return InvalidArgument("bias: expected one row of {}, found shape {}", columns, bias.shape());
  }

  StridedMatrix MatrixB(const float* data, int64_t depth, int64_t columns) const {
    return attributes_.transpose_b ? StridedMatrix{data, 1, depth}
                                   : StridedMatrix{data, columns, 1};
  }

  Status Run(const RunContext& run, const Products& products, const BlockGrid& grid,
             const ScratchLayout& scratch) const {
    const MatrixSizes& sizes = products.sizes;
    Gemm first{.isa = isa_,
               .rows = sizes.rows,
               .columns = sizes.columns,
               .depth = sizes.depth,
               .a = run.input(0).data<float>(),
               .a_stride = sizes.depth,
               .packed_b = packed_.data,
               .c = run.output(0).data<float>(),
               .c_stride = sizes.columns,
               .precision = packed_.precision};
    if (sizes.transpose_a) {
      TransposeMatrix(sizeof(float), sizes.depth, sizes.rows, first.a, sizes.rows, run.scratch(),
                      sizes.depth);
      first.a = run.scratch<float>();
    }
    if (is_fused_) {
      first.epilogue = epilogue_.Bind(run);
      first.epilogue.scale = attributes_.alpha;
    }
    TENON_CHECK(run.pool().For(products.count() * grid.size(), [&](int64_t part, int64_t worker) {
      const int64_t index = part / grid.size();
      const Block block = grid[part % grid.size()];
      const auto [a, b] = products.OperandsOf(index);
      Gemm gemm = first;
      gemm.a += a * gemm.rows * gemm.depth;
      gemm.c += index * gemm.rows * gemm.columns;
      gemm.epilogue = first.epilogue.From(index * gemm.rows, 0, gemm.columns);
      if (packed_.data != nullptr) {
        gemm.packed_b += b * packed_.matrix_size;
        Multiply(gemm, block);
      } else {
        PackAndMultiply(gemm, block, run.input(1).data<float>() + b * gemm.depth * gemm.columns,
                        static_cast<float*>(scratch.OfWorker(run, worker)));
      }
    }));
    if (!is_fused_) ScaleAndAddC<float>(run, attributes_.alpha, attributes_.beta);
    return {};
  }

  void PackAndMultiply(const Gemm& gemm, const Block& block, const float* b, float* panels) const {
    for (int64_t j = block.column_begin; j < block.column_end; j += kChunkColumns) {
      Gemm chunk = gemm;
      chunk.columns = std::min(kChunkColumns, block.column_end - j);
      chunk.packed_b = panels;
      chunk.c += j;
      chunk.epilogue = gemm.epilogue.From(0, j, 0);
      StridedMatrix columns = MatrixB(b, gemm.depth, gemm.columns);
      if (gemm.depth > 0) columns.data += j * columns.column_stride;
      PackPanels(isa_, gemm.depth, chunk.columns, columns, panels);
      Multiply(chunk, {block.row_begin, block.row_end, 0, chunk.columns});
    }
  }

  Isa isa_ = Isa::kPortable;
  ProductAttributes attributes_;
  bool is_fused_ = false;  // If not, C may have any shape and is added afterwards.
  FusedEpilogue epilogue_;
  PackedWeights packed_;  // B, if it is constant.
  Shape packed_shape_;
};

Status LowerProduct(Lowering& op, ProductSettings settings) {
  TENON_TRY(const auto attributes, ProductAttributes::Parse(op.node()));
  return op.input(0)->type == ElementType::kFloat32 ? FloatProduct::Lower(op, settings, attributes)
                                                    : LowerPlainly(op, attributes);
}

}  // namespace

void AddMatrixProducts(OpTable& ops, ProductSettings settings) {
  constexpr kit::TypeSet kTypes = kit::kFloats | kit::kTypes<int32_t, int64_t, uint32_t, uint64_t>;
  ops.Add("MatMul", Since{1}, kTypes, kit::With(settings, LowerProduct));
  ops.Add("Gemm", Since{1}, kTypes, kit::With(settings, LowerProduct));
  ops.AddPrivate(kit::kFusedMatMul, kit::With(settings, LowerProduct));
  ops.AddPrivate(kit::kFusedGemm, kit::With(settings, LowerProduct));
}

}  // namespace tenon::cpu
