#include "gpu/kernels/product_kernels.cuh"

namespace tenon::gpu {
namespace {

struct MatrixProblem {
  ProductArgs args;

  constexpr int64_t count() const { return args.count; }
  constexpr int64_t rows() const { return args.rows; }
  constexpr int64_t columns() const { return args.columns; }
  constexpr int64_t depth() const { return args.depth; }
  constexpr int64_t line_count() const { return args.count * args.columns; }
  constexpr const Epilogue& epilogue() const { return args.epilogue; }
  constexpr bool has_dense_rows() const { return args.a.depth_stride == 1; }
  constexpr bool has_dense_columns() const { return args.b.depth_stride == 1; }

  TENON_DEVICE StridedLine LineOf(const Operand& operand, int64_t matrix, int64_t line,
                                  int64_t lines) const {
    return {operand.tensor, operand.stack.At(matrix) + line * operand.line_stride,
            operand.depth_stride, line < lines ? args.depth : 0};
  }
  TENON_DEVICE StridedLine Row(int64_t matrix, int64_t row) const {
    return LineOf(args.a, matrix, row, args.rows);
  }
  TENON_DEVICE StridedLine Column(int64_t matrix, int64_t column) const {
    return LineOf(args.b, matrix, column, args.columns);
  }
  constexpr int64_t OutputOffset(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * args.rows + row) * args.columns + column;
  }
  static constexpr int64_t BiasColumn(int64_t, int64_t column) { return column; }
};

// A column of weights, decoded as it is read. A Quad never spans two blocks.
struct CodedLine {
  const LowBitArgs& args;
  int64_t column;
  int64_t blocks;
  int block_shift;

  TENON_DEVICE float ZeroPoint(int64_t block) const {
    const int64_t bits = args.format.bits;
    if (args.zero_points.data == nullptr) return static_cast<float>(1 << (bits - 1));
    if (IsFloat(args.zero_points.type)) return LoadFloat(args.zero_points, column * blocks + block);
    const int64_t byte = column * CeilDiv(blocks * bits, 8) + block * bits / 8;
    return static_cast<float>(Read<uint8_t>(args.zero_points.data, byte) >> block * bits % 8 &
                              ((1 << bits) - 1));
  }

  TENON_DEVICE Quad operator()(int64_t k) const {
    const kit::LowBitFormat& format = args.format;
    if (column >= format.columns || k >= format.depth) return {};
    const auto bits = static_cast<int>(format.bits);
    const int64_t first_byte = ((column * blocks << block_shift) + k) * bits / 8;
    uint32_t codes = 0;
    TENON_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (2 * i < bits) codes |= uint32_t{Read<uint8_t>(args.codes, first_byte + i)} << 8 * i;
    }
    const float zero_point = ZeroPoint(k >> block_shift);
    const float scale = LoadFloat(args.scales, column * blocks + (k >> block_shift));
    Quad weights;
    TENON_UNROLL
    for (int j = 0; j < 4; ++j) {
      const auto code = static_cast<float>(codes >> j * bits & ((1U << bits) - 1));
      weights.at[j] = k + j < format.depth ? (code - zero_point) * scale : 0;
    }
    return weights;
  }
};

struct LowBitProblem {
  LowBitArgs args;
  int block_shift;

  static constexpr int64_t count() { return 1; }
  constexpr int64_t rows() const { return args.rows; }
  constexpr int64_t columns() const { return args.format.columns; }
  constexpr int64_t depth() const { return args.format.depth; }
  constexpr int64_t line_count() const { return columns(); }
  constexpr const Epilogue& epilogue() const { return args.epilogue; }
  static constexpr bool has_dense_rows() { return true; }
  static constexpr bool has_dense_columns() { return true; }

  TENON_DEVICE StridedLine Row(int64_t, int64_t row) const {
    return {args.a, row * depth(), 1, row < args.rows ? depth() : 0};
  }
  TENON_DEVICE CodedLine Column(int64_t, int64_t column) const {
    return {args, column, args.format.blocks(), block_shift};
  }
  constexpr int64_t OutputOffset(int64_t, int64_t row, int64_t column) const {
    return row * columns() + column;
  }
  static constexpr int64_t BiasColumn(int64_t, int64_t column) { return column; }
};

template <class Problem>
Error Solve(Stream stream, const Problem& problem) {
  if (problem.rows() > ThinKernel::kMostRows) {
    return LaunchTiles<TiledKernel>(stream, problem.epilogue().y.type, TileCount(problem), problem);
  }
  const int64_t quads = CeilDiv(problem.depth(), 4);
  return LaunchTeams<ThinKernel>(
      stream, TeamFor(problem.line_count(), quads, problem.has_dense_columns()), problem);
}

}  // namespace

Error Multiply(Stream stream, const ProductArgs& args) {
  return Solve(stream, MatrixProblem{args});
}

Error Multiply(Stream stream, const LowBitArgs& args) {
  return Solve(stream, LowBitProblem{args, __builtin_ctzll(args.format.block_size)});
}

}  // namespace tenon::gpu
