// MatMulNBits and MatMulBnb4, whose weights stay small in memory. The plain way decodes a panel of
// columns at a time for the float GEMM. MatMulNBits with constant weights has kernels of its own.
#include <bit>

#include "cpu/kernels/integer_gemm.h"
#include "cpu/kernels/low_bit_gemm.h"
#include "cpu/ops/families.h"
#include "cpu/ops/scratch.h"
#include "kit/low_bits.h"
#include "kit/products.h"
#include "kit/quantized_operators.h"

namespace tenon::cpu {
namespace {

using kit::ExpectCount;

// Cuts a product's output into panels. Each share of the rows decodes its weights anew, so rows are
// cut only when there are fewer panels than threads.
class PanelGrid {
 public:
  PanelGrid(Isa isa, const kit::MatrixSizes& sizes, int64_t threads, int64_t panels_in_block = 1)
      : rows_(sizes.rows),
        columns_(sizes.columns),
        width_(PanelWidth(isa) * panels_in_block),
        panels_(CeilDiv(columns_, width_)),
        shares_(std::clamp<int64_t>(threads / panels_, 1, rows_)),
        is_worth_threads_(BlockGrid(isa, rows_, columns_, sizes.depth, threads).size() > 1) {}

  // Calls body(block, worker) for each block.
  Status ForEach(const RunContext& run, const auto& body) const {
    const auto visit = [&](int64_t part, int64_t worker) {
      const int64_t j = part / shares_ * width_;
      const int64_t share = part % shares_;
      body(Block{ShareStart(rows_, shares_, share), ShareStart(rows_, shares_, share + 1), j,
                 std::min(j + width_, columns_)},
           worker);
    };
    if (is_worth_threads_) return run.pool().For(panels_ * shares_, visit);
    for (int64_t part = 0; part < panels_ * shares_; ++part) visit(part, 0);
    return {};
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  int64_t panels_;
  int64_t shares_;
  bool is_worth_threads_;
};

// Multiplies the first input by a matrix that is decoded as it is needed.
class DecodedProduct {
 public:
  DecodedProduct(PrepareContext& context, Isa isa, const kit::MatrixSizes& sizes)
      : isa_(isa),
        sizes_(sizes),
        grid_(isa, sizes, context.thread_count()),
        panel_size_(PackedSize(isa, sizes.depth, std::min(sizes.columns, PanelWidth(isa)))),
        scratch_(context, 0, 2 * panel_size_ * sizeof(float)) {}

  // decode(j, weights) writes column j.
  Status Run(const RunContext& run, const float* bias, const auto& decode) const {
    return grid_.ForEach(run, [&](const Block& block, int64_t worker) {
      auto* panel = static_cast<float*>(scratch_.OfWorker(run, worker));
      float* decoded = panel + panel_size_;
      const int64_t j = block.column_begin;
      const int64_t columns = block.column_end - j;
      for (int64_t i = 0; i < columns; ++i) decode(j + i, decoded + i * sizes_.depth);
      PackPanels(isa_, sizes_.depth, columns, {decoded, 1, sizes_.depth}, panel);
      const Gemm gemm{.isa = isa_,
                      .rows = sizes_.rows,
                      .columns = columns,
                      .depth = sizes_.depth,
                      .a = run.input(0).data<float>(),
                      .a_stride = sizes_.depth,
                      .packed_b = panel,
                      .c = run.output(0).data<float>() + j,
                      .c_stride = sizes_.columns,
                      .epilogue = Epilogue{.bias = bias}.From(0, j, 0)};
      Multiply(gemm, {block.row_begin, block.row_end, 0, columns});
    });
  }

 private:
  Isa isa_;
  kit::MatrixSizes sizes_;
  PanelGrid grid_;
  int64_t panel_size_;
  ScratchLayout scratch_;
};

class MatMulNBits {
 public:
  static Status Lower(Lowering& op, Isa isa) {
    MatMulNBits product;
    product.isa_ = isa;
    TENON_TRY(product.format_, kit::ParseMatMulNBits(op.node()));
    if (!op.builder().optimize() || !product.CanPack(op)) return op.Emit(product);
    TENON_CHECK(product.PackAtLoad(op));
    constexpr int64_t kInt8Level = 4;  // The model lets A be rounded to 8 bits.
    TENON_TRY(const int64_t level, op.attributes().Int("accuracy_level", 0));
    if (level == kInt8Level) product.rounded_row_size_ = RoundedRowSize(product.format_);
    return op.Emit(product, {.omit = {kCodes, kScales, kZeroPoints, kGroups}});
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(kit::MatrixSizes sizes,
              kit::PlaceLowBitProduct(context, format_.depth, format_.columns));
    if (const Tensor bias = context.input(kBias)) {
      TENON_CHECK(ExpectCount("bias", bias.shape(), sizes.columns));
    }
    if (packed_ == nullptr && kit::AreCodesOmitted(format_, context.input(kCodes).shape())) {
      sizes.depth = 0;
    } else if (packed_ == nullptr) {
      const Tensor zeros = context.input(kZeroPoints);
      TENON_CHECK(kit::CheckLowBitWeights(
          format_, context.input(kCodes).shape(), context.input(kScales).shape(),
          zeros ? zeros.shape() : Dims(), zeros ? zeros.type() : ElementType()));
      TENON_CHECK(CheckGroupCount(context.input(kGroups)));
    }
    if (sizes.rows == 0 || sizes.columns == 0) return Task();
    if (packed_ != nullptr) return PackedTask(context, sizes);
    return [this, sizes, product = DecodedProduct(context, isa_, sizes)](RunContext& run) {
      return RunPlainly(run, product, sizes.depth);
    };
  }

 private:
  using enum kit::NBitsInput::Index;

  static LowBitMatrix MatrixOf(Tensor codes, Tensor scales, Tensor zeros) {
    const bool as_codes = zeros && zeros.type() == ElementType::kUint8;
    return {codes.data<uint8_t>(), scales.data<float>(), as_codes ? nullptr : zeros.data<float>(),
            as_codes ? zeros.data<uint8_t>() : nullptr};
  }

  // It may also cover the padding of the last block.
  Status CheckGroupCount(Tensor groups) const {
    if (!groups || groups.element_count() == format_.blocks() * format_.block_size) return {};
    return ExpectCount("g_idx", groups.shape(), format_.depth);
  }

  // The kernels need each block to be a stretch of the depth, as it mostly is even with a g_idx.
  bool CanPack(const Lowering& op) const {
    for (const size_t i : {kCodes, kScales, kZeroPoints, kGroups}) {
      if (op.input(i) != nullptr && !op.input(i)->is_constant) return false;
    }
    if (ElementCount(*op.input(kCodes)->shape) == 0) return false;
    if (op.input(kGroups) == nullptr) return true;
    const auto groups = op.graph().IntsOf(op.input(kGroups));
    if (!groups || std::ssize(*groups) != format_.depth) return false;
    for (int64_t k = 0; k < format_.depth; ++k) {
      if ((*groups)[k] != k / format_.block_size) return false;
    }
    return true;
  }

  Status PackAtLoad(const Lowering& op) {
    const kit::Value* zeros = op.input(kZeroPoints);
    TENON_CHECK(kit::CheckLowBitWeights(
        format_, *op.input(kCodes)->shape, *op.input(kScales)->shape,
        zeros ? Dims(*zeros->shape) : Dims(), zeros ? zeros->type : ElementType()));
    const auto fill = [&](std::span<const Tensor> sources, void* packed) {
      PackLowBits(isa_, format_, MatrixOf(sources[0], sources[1], sources[2]), packed);
    };
    const std::string key =
        Format("strips {} {} x {} of {} bits in blocks of {}", IntegerLayoutName(isa_),
               format_.depth, format_.columns, format_.bits, format_.block_size);
    TENON_TRY(packed_, op.builder().Pack({op.input(kCodes)->id, op.input(kScales)->id,
                                          zeros ? zeros->id : kNoValue},
                                         key, PackedLowBitSize(isa_, format_), fill));
    return {};
  }

  Task PackedTask(PrepareContext& context, const kit::MatrixSizes& sizes) const {
    // For a single row, one panel is too little work to hand out.
    const int64_t threads = context.thread_count();
    const int64_t panels = sizes.columns / PanelWidth(isa_);
    const int64_t blocks = threads * (sizes.rows > 1 ? 8 : 2);
    const PanelGrid grid(isa_, sizes, threads, std::max<int64_t>(CeilDiv(panels, blocks), 1));
    const ScratchLayout scratch(context, sizes.rows * rounded_row_size_,
                                LowBitScratchSize(isa_, sizes.rows) * sizeof(float));
    return [=, this](RunContext& run) -> Status {
      LowBitGemm gemm{isa_,
                      format_,
                      sizes.rows,
                      run.input(0).data<float>(),
                      packed_,
                      run.input(kBias).data<float>(),
                      run.output(0).data<float>()};
      if (rounded_row_size_ > 0) {
        TENON_CHECK(RoundRows(run, sizes.rows));
        gemm.rounded_a = run.scratch();
      }
      return grid.ForEach(run, [&](const Block& block, int64_t worker) {
        Multiply(gemm, block, static_cast<float*>(scratch.OfWorker(run, worker)));
      });
    };
  }

  Status RoundRows(const RunContext& run, int64_t rows) const {
    constexpr int64_t kElementsWorthAThread = 1 << 13;
    const int64_t grain = CeilDiv(kElementsWorthAThread, format_.depth);
    return run.pool().ForRanges(rows, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        RoundRow(isa_, format_, run.input(0).data<float>() + i * format_.depth,
                 run.scratch<char>() + i * rounded_row_size_);
      }
    });
  }

  Status RunPlainly(const RunContext& run, const DecodedProduct& product, int64_t depth) const {
    const auto* groups = run.input(kGroups).data<int32_t>();
    for (int64_t k = 0; groups != nullptr && k < depth; ++k) {
      if (groups[k] >= 0 && groups[k] < format_.blocks()) continue;
      return InvalidArgument("input \"g_idx\": expected indices from 0 to {}, found {}",
                             format_.blocks() - 1, groups[k]);
    }
    const LowBitMatrix b = MatrixOf(run.input(kCodes), run.input(kScales), run.input(kZeroPoints));
    return product.Run(run, run.input(kBias).data<float>(), [&](int64_t j, float* weights) {
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t block = groups != nullptr ? groups[k] : k / format_.block_size;
        const int code = ReadCode(b.codes + j * format_.column_bytes(), format_.bits, k);
        weights[k] = (static_cast<float>(code) - b.ZeroPoint(format_, j, block)) *
                     b.scales[j * format_.blocks() + block];
      }
    });
  }

  Isa isa_ = Isa::kPortable;
  LowBitFormat format_{};
  const void* packed_ = nullptr;
  int64_t rounded_row_size_ = 0;  // Unless it is zero, A is rounded.
};

// What the codes of bitsandbytes stand for, by quant_type: FP4, then NF4.
constexpr float kBnb4Levels[2][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 1 / 2.0F, 1 / 6.0F, 1 / 4.0F, -0.0F, -1 / 192.0F,
     -2 / 3.0F, -1, -1 / 3.0F, -1 / 2.0F, -1 / 6.0F, -1 / 4.0F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

// An N x K matrix as one list, whose blocks run on from row to row. Bytes start at their high half.
struct Bnb4List {
  const uint8_t* codes;
  const float* scales;
  const float* levels;
  int log_block_size;

  float At(int64_t i) const {
    return levels[codes[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15] * scales[i >> log_block_size];
  }

  void Decode(int64_t first, int64_t step, int64_t count, float* weights) const {
    int64_t k = 0;
    for (; step == 1 && first % 2 == 0 && k + 2 <= count; k += 2) {
      const float scale = scales[(first + k) >> log_block_size];
      const uint8_t pair = codes[(first + k) >> 1];
      weights[k] = levels[pair >> 4] * scale;
      weights[k + 1] = levels[pair & 15] * scale;
    }
    for (; k < count; ++k) weights[k] = At(first + k * step);
  }
};

Status LowerBnb4(Lowering& op, Isa isa) {
  TENON_TRY(const LowBitFormat format, kit::ParseLowBitFormat(op.attributes(), 4));
  TENON_TRY(const bool transposed, op.attributes().Bool("transB", true));
  TENON_TRY(const int64_t kind, op.attributes().Int("quant_type"));
  if (kind != 0 && kind != 1) {
    return InvalidModel("attribute \"quant_type\": expected 0 or 1, found {}", kind);
  }
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const int64_t n = format.columns;
    const int64_t k = format.depth;
    TENON_TRY(const kit::MatrixSizes sizes,
              kit::PlaceLowBitProduct(context, transposed ? k : n, transposed ? n : k));
    TENON_CHECK(ExpectCount("B", context.input(1).shape(), CeilDiv(n * k, 2)));
    TENON_CHECK(ExpectCount("absmax", context.input(2).shape(), CeilDiv(n * k, format.block_size)));
    if (sizes.rows == 0 || sizes.columns == 0) return Task();
    return [=, product = DecodedProduct(context, isa, sizes)](RunContext& run) {
      const Bnb4List list{run.input(1).data<uint8_t>(), run.input(2).data<float>(),
                          kBnb4Levels[kind],
                          std::countr_zero(static_cast<uint64_t>(format.block_size))};
      return product.Run(run, nullptr, [&](int64_t j, float* weights) {
        list.Decode(transposed ? j * k : j, transposed ? 1 : k, sizes.depth, weights);
      });
    };
  });
}

}  // namespace

void AddLowBitProducts(OpTable& ops, Isa isa) {
  ops.Add(kit::kMatMulBnb4, kit::With(isa, LowerBnb4));
  ops.Add(kit::kMatMulNBits, kit::With(isa, MatMulNBits::Lower));
}

}  // namespace tenon::cpu
