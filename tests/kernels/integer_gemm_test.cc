// The quantised kernels of each instruction set, against naive loops in 64 bits.
#include "cpu/kernels/integer_gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cpu/kernels/integer_convolution.h"
#include "cpu/kernels/integer_microkernels.h"
#include "cpu/kernels/low_bit_gemm.h"
#include "cpu/kernels/quantize.h"

namespace tenon::cpu {

std::vector<Isa> IsasUnderTest();  // In kernels_test.cc.

namespace {

class QuantizedKernels : public testing::TestWithParam<Isa> {
 protected:
  int64_t Below(int64_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>(state_ >> 33) % limit;
  }

  // Half of them are the extremes of either type, whose products overflow 16 bits in pairs.
  std::vector<uint8_t> Bytes(int64_t count) {
    constexpr uint8_t kExtremes[] = {0, 127, 128, 255};
    std::vector<uint8_t> bytes(count + 1);
    for (uint8_t& byte : bytes) byte = Below(2) != 0 ? kExtremes[Below(4)] : Below(256);
    return bytes;
  }

  // Powers of two, so that scaling is exact and ties are common.
  std::vector<float> Scales(int64_t count) {
    std::vector<float> scales(count + 1);
    for (float& scale : scales) scale = std::ldexp(1.0F, -static_cast<int>(Below(8)));
    return scales;
  }

  ByteCoding RandomCoding(const std::vector<uint8_t>& zeros, const std::vector<float>& scales) {
    return {Below(2) != 0, Below(4) != 0 ? zeros.data() : nullptr, Below(2),
            Below(4) != 0 ? scales.data() : nullptr, Below(2)};
  }

  void Check(int64_t rows, int64_t columns, int64_t depth, IntegerOutput output);

  uint64_t state_ = 7;
};

int64_t Centred(const ByteCoding& coding, uint8_t byte, int64_t line) {
  const auto* zeros = static_cast<const uint8_t*>(coding.zero_points);
  const uint8_t zero = zeros != nullptr ? zeros[line * coding.zero_point_step] : 0;
  return coding.is_signed ? static_cast<int8_t>(byte) - static_cast<int8_t>(zero) : byte - zero;
}

// Writes what `gemm` should make of the sum at row i and column j.
void Finish(const IntegerGemm& gemm, int32_t sum, int64_t i, int64_t j, uint8_t* c) {
  const auto scale = [](const ByteCoding& coding, int64_t line) {
    return coding.scales != nullptr ? coding.scales[line * coding.scale_step] : 1;
  };
  const int64_t at = i * gemm.c_stride + j;
  const Epilogue& epilogue = gemm.epilogue;
  float x =
      static_cast<float>(sum) * scale(gemm.a_coding, i) * scale(gemm.b_coding, j) * epilogue.scale;
  if (gemm.output == IntegerOutput::kInt32) {
    std::memcpy(c + at * sizeof sum, &sum, sizeof sum);
  } else if (gemm.output == IntegerOutput::kFloat32) {
    x = std::min(x + epilogue.bias[j] + epilogue.residual[at], epilogue.clamp.max);
    std::memcpy(c + at * sizeof x, &x, sizeof x);
  } else {
    const float least = gemm.output == IntegerOutput::kInt8 ? -128 : 0;
    x = std::min(x + epilogue.bias[j], epilogue.clamp.max);
    x = std::nearbyint(x) + static_cast<float>(gemm.c_zero_point);
    c[at] = static_cast<int>(std::clamp(x, least, least + 255));
  }
}

// Rows have gaps between them, which must keep their content.
void QuantizedKernels::Check(int64_t rows, int64_t columns, int64_t depth, IntegerOutput output) {
  const Isa isa = GetParam();
  const int64_t a_stride = depth + Below(3);
  const int64_t c_stride = columns + Below(3);
  const auto a = Bytes(rows * a_stride);
  auto b = Bytes(depth * columns);
  const auto a_zeros = Bytes(rows), b_zeros = Bytes(columns);
  const auto a_scales = Scales(rows), b_scales = Scales(columns), bias = Scales(columns);
  std::vector<int32_t> integer_bias(rows * columns + rows + columns + 1);
  for (int32_t& x : integer_bias) x = static_cast<int32_t>(Below(2000) - 1000);
  std::vector<uint8_t> packed(PackedIntegerSize(isa, depth, columns), 0xAB);
  std::vector<float> c = Scales(rows * c_stride), expected = c;

  const IntegerGemm gemm{
      .isa = isa,
      .rows = rows,
      .columns = columns,
      .depth = depth,
      .a = a.data(),
      .a_stride = a_stride,
      .a_coding = RandomCoding(a_zeros, a_scales),
      .packed_b = packed.data(),
      .b_coding = RandomCoding(b_zeros, b_scales),
      .integer_bias = {Below(2) != 0 ? integer_bias.data() : nullptr, Below(2) * columns, Below(2)},
      .output = output,
      .c = c.data(),
      .c_stride = c_stride,
      .c_zero_point = static_cast<int32_t>(Below(128)),
      .epilogue = {
          .scale = 0.25F, .bias = bias.data(), .residual = c.data(), .clamp = {.max = 900}}};
  const bool is_signed = gemm.b_coding.is_signed;
  // Some panels then take the way for small weights, and one weight may be just too large for it.
  if (const int64_t small = Below(3) * std::ssize(b) / 2; small > 0) {
    constexpr int8_t kSmall[] = {-64, 64, 63, 1};
    for (int64_t i = 0; i < small; ++i) b[i] = kSmall[Below(4)] ^ (is_signed ? 0 : 0x80);
    if (Below(2) != 0) b[Below(small)] = 65 ^ (is_signed ? 0 : 0x80);
  }
  const ByteMatrix view = Below(2) != 0 ? ByteMatrix{b.data(), is_signed, columns, 1}
                                        : ByteMatrix{b.data(), is_signed, 1, depth};
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const auto [start, row_stride, column_stride] = gemm.integer_bias;
      int64_t sum = start != nullptr ? start[i * row_stride + j * column_stride] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += Centred(gemm.a_coding, a[i * a_stride + k], i) *
               Centred(gemm.b_coding, b[k * view.row_stride + j * view.column_stride], j);
      }
      Finish(gemm, static_cast<int32_t>(sum), i, j, reinterpret_cast<uint8_t*>(expected.data()));
    }
  }

  PackIntegers(isa, depth, columns, view, packed.data());
  const BlockGrid grid(isa, rows, columns, 1 << 20, 1 + Below(4));
  for (int64_t i = 0; i < grid.size(); ++i) Multiply(gemm, grid[i]);
  EXPECT_EQ(std::memcmp(c.data(), expected.data(), c.size() * sizeof(float)), 0)
      << rows << " x " << depth << " x " << columns << ", output " << static_cast<int>(output);
}

TEST_P(QuantizedKernels, EveryTileIsExact) {
  for (const int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7, 25}) {
    for (const int64_t columns : {0, 1, 7, 8, 9, 16, 17, 33, 64, 65}) {
      for (int output = 0; output < 4; ++output) {
        Check(rows, columns, Below(14), static_cast<IntegerOutput>(output));
      }
    }
  }
}

TEST_P(QuantizedKernels, SlicesAndChunksAreExact) {
  for (const int64_t depth : {512, 1023, 1024, 1025, 2051}) {
    Check(7, 19, depth, IntegerOutput::kInt32);
  }
  Check(3, 530, 70, IntegerOutput::kFloat32);
  Check(50, 257, 5, IntegerOutput::kInt8);
}

// Both ways are exact, so only this shows which one a convolution takes.
TEST_P(QuantizedKernels, SymmetricFiltersTakeWinogradWhereItExists) {
  const Isa isa = GetParam();
  const kit::WindowAxis axis{8, 8, 3, 1, 1, 1, 1};
  const ImageWindow window(1, std::array{axis, axis});
  const Filters filters{1, 16, 272, 9};
  const size_t gathered = window.pixels() * filters.depth();
  const size_t expected = IntegerMicrokernelsFor(isa).winograd != nullptr
                              ? IntegerWinograd(isa, filters, window, 1).ScratchSize()
                              : gathered;
  EXPECT_EQ(IntegerConvolution(isa, filters, true, window, 1).ScratchSize(), expected);
  EXPECT_EQ(IntegerConvolution(isa, filters, false, window, 1).ScratchSize(), gathered);
}

// Every sum is a small multiple of a power of two, and so exact.
TEST_P(QuantizedKernels, LowBitWeightsAreDecodedInPlaceAndInPanels) {
  const Isa isa = GetParam();
  constexpr int64_t kDepth = 531, kColumns = 19;
  for (const int64_t bits : {2, 4, 8}) {
    const LowBitFormat format{kDepth, kColumns, bits, 32, true};
    const auto codes = Bytes(kColumns * format.column_bytes());
    std::vector<float> scales(kColumns * format.blocks()), zeros = scales;
    for (float& scale : scales) scale = static_cast<float>(1 + Below(4)) / 4;
    for (float& zero : zeros) zero = static_cast<float>(Below(1 << bits));
    std::vector<float> packed(PackedLowBitSize(isa, format) / sizeof(float));
    PackLowBits(isa, format, {codes.data(), scales.data(), zeros.data()}, packed.data());
    for (const int64_t rows : {1, 3, 9}) {
      std::vector<float> a(rows * kDepth), c(rows * kColumns), expected = c;
      for (float& x : a) x = static_cast<float>(Below(7) - 3);
      for (int64_t at = 0; at < rows * kColumns * kDepth; ++at) {
        const int64_t k = at % kDepth, j = at / kDepth % kColumns, i = at / kDepth / kColumns;
        const int64_t block = j * format.blocks() + k / format.block_size;
        const int code = ReadCode(&codes[j * format.column_bytes()], bits, k);
        expected[at / kDepth] +=
            a[i * kDepth + k] * (static_cast<float>(code) - zeros[block]) * scales[block];
      }
      std::vector<float> scratch(LowBitScratchSize(isa, rows));
      Multiply({isa, format, rows, a.data(), packed.data(), nullptr, c.data()},
               {0, rows, 0, kColumns}, scratch.data());
      EXPECT_TRUE(c == expected) << rows << " rows, " << bits << " bits";
    }
  }
}

// Each group of A reaches 127, so rounding changes nothing. Extremes fill the 16-bit sums.
TEST_P(QuantizedKernels, RoundedRowsTimesFourBitsAreExact) {
  const Isa isa = GetParam();
  constexpr int64_t kDepth = 96, kColumns = 83, kRows = 5;
  const LowBitFormat format{kDepth, kColumns, 4, 64, false};
  auto codes = Bytes(kColumns * format.column_bytes());
  std::fill_n(codes.begin(), format.column_bytes(), 255);
  std::vector<float> scales(kColumns * format.blocks());
  for (float& scale : scales) scale = static_cast<float>(1 + Below(4)) / 4;
  std::vector<float> packed(PackedLowBitSize(isa, format) / sizeof(float));
  PackLowBits(isa, format, {codes.data(), scales.data()}, packed.data());

  std::vector<float> a(kRows * kDepth), c(kRows * kColumns), expected = c;
  for (int64_t i = 0; i < kRows * kDepth; ++i) {
    a[i] = i < kDepth || i % 32 == 9 ? -127 : static_cast<float>(Below(255) - 127);
  }
  for (int64_t at = 0; at < kRows * kColumns * kDepth; ++at) {
    const int64_t k = at % kDepth, j = at / kDepth % kColumns, i = at / kDepth / kColumns;
    const int code = ReadCode(&codes[j * format.column_bytes()], 4, k);
    expected[at / kDepth] +=
        a[i * kDepth + k] * static_cast<float>(code - 8) * scales[2 * j + k / 64];
  }
  const int64_t row_floats = RoundedRowSize(format) / int64_t{sizeof(float)};
  std::vector<float> rounded(kRows * row_floats);
  const auto multiply = [&] {
    for (int64_t i = 0; i < kRows; ++i)
      RoundRow(isa, format, &a[i * kDepth], &rounded[i * row_floats]);
    Multiply({isa, format, kRows, a.data(), packed.data(), nullptr, c.data(), rounded.data()},
             {0, kRows, 0, kColumns}, nullptr);
  };
  multiply();
  EXPECT_TRUE(c == expected);
  std::fill_n(c.begin(), kColumns, 0);
  Multiply({isa, format, 1, a.data(), packed.data(), nullptr, c.data(), rounded.data()},
           {0, 1, 0, kColumns}, nullptr);
  EXPECT_TRUE(c == expected) << "with one row";
  a[kDepth + 40] = std::nanf("");
  multiply();
  EXPECT_EQ(std::count_if(c.begin(), c.end(), [](float x) { return std::isnan(x); }), kColumns);
}

TEST_P(QuantizedKernels, BytesRoundToEvenAndComeBack) {
  constexpr int64_t kCount = 203;
  std::vector<float> x(kCount), back(kCount);
  for (float& element : x) element = static_cast<float>(Below(601) - 300) / 4;
  const Range range = RangeOf(GetParam(), x.data(), kCount);
  EXPECT_EQ(range.min, *std::min_element(x.begin(), x.end()));
  EXPECT_EQ(range.max, *std::max_element(x.begin(), x.end()));
  std::vector<int8_t> bytes(kCount);
  QuantizeBytes(GetParam(), x.data(), kCount, {0.5F, 3}, true, bytes.data());
  DequantizeBytes(GetParam(), bytes.data(), kCount, {0.5F, 3}, true, back.data());
  for (int64_t i = 0; i < kCount; ++i) {
    const float expected = std::clamp(std::nearbyint(x[i] * 2) + 3, -128.0F, 127.0F);
    EXPECT_EQ(bytes[i], expected);
    EXPECT_EQ(back[i], (expected - 3) / 2);
  }
}

TEST_P(QuantizedKernels, SumsOfBytesRoundToEvenAndSaturate) {
  constexpr int64_t kCount = 203;
  for (int trial = 0; trial < 8; ++trial) {
    const bool is_signed = trial % 2 != 0;
    const int least = is_signed ? INT8_MIN : 0;
    const auto coding = [&] {
      return Quantization{Scales(1)[0], static_cast<int>(Below(256)) + least};
    };
    const QuantizedSum sum{coding(), coding(), coding(), is_signed, trial / 2 % 2 != 0};
    const auto real = [&](uint8_t byte, Quantization of) {
      return ((is_signed ? static_cast<int8_t>(byte) : byte) - of.zero_point) * double{of.scale};
    };
    const auto a = Bytes(kCount), b = Bytes(kCount);
    auto y = a, expected = a;
    for (int64_t i = 0; i < kCount; ++i) {
      double x = real(a[i], sum.a) + real(b[i], sum.b);
      if (sum.rectifies) x = std::max(x, 0.0);
      const int whole = static_cast<int>(std::nearbyint(x / sum.y.scale)) + sum.y.zero_point;
      expected[i] = std::clamp(whole, least, least + 255);
    }
    sum.Run(GetParam(), y.data(), b.data(), kCount, y.data());
    EXPECT_TRUE(y == expected) << "trial " << trial;
  }
}

INSTANTIATE_TEST_SUITE_P(, QuantizedKernels, testing::ValuesIn(IsasUnderTest()),
                         [](const auto& test) { return std::string(NameOf(test.param)); });

}  // namespace
}  // namespace tenon::cpu
