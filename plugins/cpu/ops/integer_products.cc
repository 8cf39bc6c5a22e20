// MatMulInteger, QLinearMatMul, QGemm and MatMulIntegerToFloat: one product, whose inputs come in
// different orders.
#include "cpu/ops/integer_products.h"

#include <cstring>

#include "cpu/kernels/transpose.h"
#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/quantize.h"
#include "cpu/ops/scratch.h"
#include "kit/products.h"
#include "kit/quantization.h"
#include "kit/quantized_operators.h"

namespace tenon::cpu {
namespace {

using enum ElementType;

constexpr IntegerInputs kMatMulIntegerInputs{.a = {.data = 0, .zero_point = 2},
                                             .b = {.data = 1, .zero_point = 3}};
constexpr IntegerInputs kQLinearInputs{
    .a = {0, 1, 2}, .b = {3, 4, 5}, .y = {.scale = 6, .zero_point = 7}};
constexpr IntegerInputs kQGemmInputs{
    .a = {0, 1, 2}, .b = {3, 4, 5}, .y = {.scale = 7, .zero_point = 8}, .integer_bias = 6};

// Scales or zero points: one for a whole operand, or one for each of its lines, which are the rows
// of A and the columns of B. One that only some matrices of a stack share is spread in scratch.
class LineParameter {
 public:
  // `lines` is the operand's shape, with 1 for its depth. Reserves scratch after `scratch_size`.
  static Result<LineParameter> Place(const char* name, Tensor tensor, const Shape& lines,
                                     bool is_of_rows, size_t& scratch_size) {
    LineParameter placed;
    if (!tensor || tensor.element_count() == 1) return placed;
    const Shape shape =
        is_of_rows && tensor.rank() == 1 ? Shape{tensor.dim(0), 1} : ToShape(tensor.shape());
    if (!kit::BroadcastsTo(shape, lines)) {
      return InvalidArgument(
          "input \"{}\": expected one element or one for each {} in {}, found shape {}", name,
          is_of_rows ? "row" : "column", lines, tensor.shape());
    }
    placed.step_ = 1;
    if (tensor.element_count() == ElementCount(lines)) return placed;
    placed.lines_ = lines;
    placed.strides_ = kit::BroadcastStrides(shape, lines.size());
    placed.offset_ = scratch_size;
    scratch_size += ElementCount(lines) * sizeof(float);
    return placed;
  }

  int64_t step() const { return step_; }

  const void* Bind(const RunContext& run, Tensor tensor) const {
    if (lines_.empty()) return tensor.data();
    const size_t size = ByteSize(tensor.type(), 1);
    char* spread = run.scratch<char>() + offset_;
    for (int64_t i = 0, count = ElementCount(lines_); i < count; ++i) {
      const int64_t source = kit::OffsetOf(i, lines_, strides_);
      std::memcpy(spread + i * size, tensor.data<char>() + source * size, size);
    }
    return spread;
  }

 private:
  int64_t step_ = 0;
  Shape lines_;  // Empty unless it must be spread.
  Shape strides_;
  size_t offset_ = 0;
};

struct OperandCoding {
  LineParameter scale;
  LineParameter zero_point;

  ByteCoding Bind(const RunContext& run, IntegerInputs::Operand inputs, bool is_signed) const {
    return {is_signed, zero_point.Bind(run, run.input(inputs.zero_point)), zero_point.step(),
            static_cast<const float*>(scale.Bind(run, run.input(inputs.scale))), scale.step()};
  }
};

ByteCoding FromLine(ByteCoding coding, int64_t line) {
  if (coding.zero_point_step != 0) {
    coding.zero_points = static_cast<const uint8_t*>(coding.zero_points) + line;
  }
  if (coding.scale_step != 0) coding.scales += line;
  return coding;
}

class IntegerProduct {
 public:
  static Status Lower(Lowering& op, Isa isa, const IntegerInputs& inputs) {
    IntegerProduct product;
    product.isa_ = isa;
    product.inputs_ = inputs;
    product.is_gemm_ =
        inputs.integer_bias != IntegerInputs::kAbsent || op.attributes().Has("transB");
    if (product.is_gemm_) {
      TENON_TRY(product.transpose_a_, op.attributes().Bool("transA", false));
      TENON_TRY(product.transpose_b_, op.attributes().Bool("transB", false));
      TENON_TRY(product.alpha_, op.attributes().Float("alpha", 1));
    }
    if (op.node().op == kFusedIntegerMatMul) {
      TENON_TRY(product.epilogue_, FusedEpilogue::Parse(op.node(), isa));
    }
    const kit::Value& b = *op.input(inputs.b.data);
    product.b_is_signed_ = b.type == kInt8;
    kit::EmitOptions options;
    if (op.builder().optimize() && b.is_constant && b.HasRank(2) && ElementCount(*b.shape) > 0) {
      TENON_CHECK(product.PackAtLoad(op.builder(), b));
      options.omit = {inputs.b.data};
    }
    return op.Emit(std::move(product), options);
  }

  Result<Task> operator()(PrepareContext& context) const {
    const Dims a = context.input(inputs_.a.data).shape();
    const Dims b = packed_ != nullptr ? Dims(packed_shape_) : context.input(inputs_.b.data).shape();
    TENON_TRY(kit::Products products, is_gemm_ ? kit::GemmProduct(a, b, transpose_a_, transpose_b_)
                                               : kit::MatMulProducts(a, b));
    const kit::MatrixSizes sizes = products.sizes;
    context.SetOutputShape(0, products.output_shape);
    TENON_CHECK(CheckAddends(context, products));
    TENON_CHECK(inputs_.CheckOutputParameters(context));

    Shape rows = is_gemm_ ? Shape{sizes.rows, 1} : ToShape(a);
    Shape columns = is_gemm_ ? Shape{1, sizes.columns} : ToShape(b);
    rows.back() = 1;
    columns[std::max<size_t>(columns.size(), 2) - 2] = 1;
    const bool quantizes = context.input(inputs_.a.data).type() == kFloat32;
    size_t shared = transpose_a_ || quantizes ? RoundUp(ElementCount(a), sizeof(float)) : 0;
    OperandCoding of_a;
    OperandCoding of_b;
    const auto place = [&](const char* name, size_t input, bool is_of_rows) {
      return LineParameter::Place(name, context.input(input), is_of_rows ? rows : columns,
                                  is_of_rows, shared);
    };
    TENON_TRY(of_a.scale, place("a_scale", inputs_.a.scale, true));
    TENON_TRY(of_a.zero_point, place("a_zero_point", inputs_.a.zero_point, true));
    TENON_TRY(of_b.scale, place("b_scale", inputs_.b.scale, false));
    TENON_TRY(of_b.zero_point, place("b_zero_point", inputs_.b.zero_point, false));
    if (ElementCount(products.output_shape) == 0) return Task();

    const int64_t threads = context.thread_count();
    const BlockGrid grid = IntegerGrid(isa_, sizes.rows, sizes.columns, sizes.depth,
                                       products.count() % threads == 0 ? 1 : threads);
    const int64_t chunk = packed_ != nullptr ? 0 : std::min(sizes.columns, kChunkColumns);
    const ScratchLayout scratch(context, shared, PackedIntegerSize(isa_, sizes.depth, chunk));
    return [=, this, products = std::move(products)](RunContext& run) -> Status {
      IntegerGemm first = Describe(run, sizes);
      first.a_coding = of_a.Bind(run, inputs_.a, run.input(inputs_.a.data).type() == kInt8);
      first.b_coding = of_b.Bind(run, inputs_.b, b_is_signed_);
      Quantization chosen{};
      uint8_t zero_point = 0;
      if (quantizes) {
        TENON_TRY(chosen, QuantizeDynamically(run, isa_, threads, run.scratch<uint8_t>()));
        zero_point = chosen.zero_point;
        first.a = run.scratch();
        first.a_coding = {.zero_points = &zero_point, .scales = &chosen.scale};
      }
      return run.pool().For(products.count() * grid.size(), [&](int64_t part, int64_t worker) {
        RunBlock(run, products, first, part / grid.size(), grid[part % grid.size()],
                 scratch.OfWorker(run, worker));
      });
    };
  }

 private:
  // A right operand that is not constant is packed so many columns at a time: whole panels.
  static constexpr int64_t kChunkColumns = 256;

  ByteMatrix MatrixB(const void* data, int64_t depth, int64_t columns) const {
    return {data, b_is_signed_, transpose_b_ ? 1 : columns, transpose_b_ ? depth : 1};
  }

  Status PackAtLoad(plugin::Builder& builder, const kit::Value& b) {
    packed_shape_ = *b.shape;
    const int64_t depth = packed_shape_[transpose_b_ ? 1 : 0];
    const int64_t columns = packed_shape_[transpose_b_ ? 0 : 1];
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      PackIntegers(isa_, depth, columns, MatrixB(sources[0].data(), depth, columns), packed);
    };
    const std::string key =
        Format("integer panels {}{}", IntegerLayoutName(isa_), transpose_b_ ? " transposed" : "");
    TENON_TRY(packed_, builder.Pack({b.id}, key, PackedIntegerSize(isa_, depth, columns), fill));
    return {};
  }

  Status CheckAddends(PrepareContext& context, const kit::Products& products) const {
    const Tensor c = context.input(inputs_.integer_bias);
    if (c && !kit::BroadcastsTo(c.shape(), products.output_shape)) {
      return InvalidArgument("input \"C\": expected a shape that broadcasts to {}, found {}",
                             products.output_shape, c.shape());
    }
    if (!epilogue_) return {};
    const Tensor bias = context.input(kBiasInput);
    if (bias && bias.element_count() != products.sizes.columns) {
      return InvalidArgument("input \"bias\": expected {} elements, found shape {}",
                             products.sizes.columns, bias.shape());
    }
    return kit::PrepareResidual(context, products.output_shape);
  }

  // The first product of the stack, without the codings of its operands.
  IntegerGemm Describe(const RunContext& run, const kit::MatrixSizes& sizes) const {
    IntegerGemm gemm{.isa = isa_,
                     .rows = sizes.rows,
                     .columns = sizes.columns,
                     .depth = sizes.depth,
                     .a = run.input(inputs_.a.data).data(),
                     .a_stride = sizes.depth,
                     .packed_b = packed_,
                     .c = run.output(0).data(),
                     .c_stride = sizes.columns,
                     .epilogue = epilogue_ ? epilogue_->Bind(run) : Epilogue{.scale = alpha_}};
    inputs_.DescribeOutput(run, gemm);
    if (transpose_a_) {
      TransposeMatrix(1, sizes.depth, sizes.rows, gemm.a, sizes.rows, run.scratch(), sizes.depth);
      gemm.a = run.scratch();
    }
    if (const Tensor c = run.input(inputs_.integer_bias)) {
      const int64_t columns = c.rank() > 0 ? c.shape().back() : 1;
      gemm.integer_bias = {c.data<int32_t>(), c.rank() == 2 && c.dim(0) > 1 ? columns : 0,
                           columns > 1 ? 1 : 0};
    }
    return gemm;
  }

  void RunBlock(const RunContext& run, const kit::Products& products, const IntegerGemm& first,
                int64_t index, const Block& block, void* panels) const {
    if (packed_ != nullptr) return Multiply(first, block);
    const auto [a, b] = products.OperandsOf(index);
    const auto* matrix =
        run.input(inputs_.b.data).data<uint8_t>() + b * first.depth * first.columns;
    for (int64_t j = block.column_begin; j < block.column_end; j += kChunkColumns) {
      IntegerGemm gemm = first;
      gemm.columns = std::min(kChunkColumns, block.column_end - j);
      gemm.a = static_cast<const uint8_t*>(first.a) + a * gemm.rows * gemm.depth;
      gemm.a_coding = FromLine(first.a_coding, a * gemm.rows);
      gemm.packed_b = panels;
      gemm.b_coding = FromLine(first.b_coding, b * first.columns + j);
      gemm.integer_bias.data += j * gemm.integer_bias.column_stride;
      gemm.c = static_cast<char*>(first.c) +
               ByteSize(run.output(0).type(), index * gemm.rows * gemm.c_stride + j);
      gemm.epilogue = first.epilogue.From(index * gemm.rows, j, gemm.c_stride);
      ByteMatrix columns = MatrixB(matrix, gemm.depth, first.columns);
      if (gemm.depth > 0) columns.data = matrix + j * columns.column_stride;
      PackIntegers(isa_, gemm.depth, gemm.columns, columns, panels);
      Multiply(gemm, {block.row_begin, block.row_end, 0, gemm.columns});
    }
  }

  Isa isa_ = Isa::kPortable;
  IntegerInputs inputs_;
  bool is_gemm_ = false;
  bool transpose_a_ = false;
  bool transpose_b_ = false;
  bool b_is_signed_ = false;
  float alpha_ = 1;
  std::optional<FusedEpilogue> epilogue_;
  const void* packed_ = nullptr;  // B, if it is one constant matrix.
  Shape packed_shape_;
};

Status RewriteIntegerToFloat(kit::Graph& graph, kit::Node& node) {
  kit::Value* a_scale = node.input(2);
  kit::Value* b_scale = node.input(3);
  // onnxruntime's optimiser takes the two from a Mul, in either order.
  if (a_scale->HasRank(1) && a_scale->shape->front() > 1 && b_scale->shape &&
      b_scale->shape->size() <= 1 && ElementCount(*b_scale->shape) == 1) {
    std::swap(a_scale, b_scale);
  }
  graph
      .Replace(node, {kFusedIntegerMatMul,
                      {node.input(0), node.input(1), node.input(6), nullptr, a_scale, node.input(4),
                       b_scale, node.input(5)},
                      {node.output(0)}})
      .label = "MatMulIntegerToFloat";
  return {};
}

}  // namespace

Status IntegerInputs::CheckOutputParameters(const PrepareContext& context) const {
  TENON_CHECK(kit::ExpectOneElement("y_scale", context.input(y.scale)));
  return kit::ExpectOneElement("y_zero_point", context.input(y.zero_point));
}

void IntegerInputs::DescribeOutput(const RunContext& run, IntegerGemm& gemm) const {
  const Tensor zero_point = run.input(y.zero_point);
  if (!zero_point) {
    gemm.output = run.output(0).type() == kInt32 ? IntegerOutput::kInt32 : IntegerOutput::kFloat32;
    return;
  }
  const bool is_signed = zero_point.type() == kInt8;
  gemm.output = is_signed ? IntegerOutput::kInt8 : IntegerOutput::kUint8;
  gemm.c_scale = *run.input(y.scale).data<float>();
  gemm.c_zero_point = is_signed ? int32_t{*zero_point.data<int8_t>()} : *zero_point.data<uint8_t>();
}

void AddIntegerProducts(OpTable& ops, Isa isa) {
  constexpr kit::TypeSet kBytes = kit::kTypes<int8_t, uint8_t>;
  const auto with = [=](const IntegerInputs& inputs) {
    return [=](Lowering& op) { return IntegerProduct::Lower(op, isa, inputs); };
  };
  ops.Add("MatMulInteger", Since{10}, kBytes, with(kMatMulIntegerInputs));
  ops.Add("QLinearMatMul", Since{10}, (kBytes | kit::kFloat8s).ViaFloat32(), with(kQLinearInputs));
  ops.SetRewrite("QLinearMatMul", kit::RewriteFloat8Product);
  ops.Add(kit::kQGemm, with(kQGemmInputs));
  ops.AddRewrite(kit::kMatMulIntegerToFloat, RewriteIntegerToFloat);
  ops.AddPrivate(kFusedIntegerMatMul, with(kFusedIntegerInputs));
}

}  // namespace tenon::cpu
