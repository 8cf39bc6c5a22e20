#include "cpu/kernels/integer_chunk.h"

namespace tenon::cpu {
namespace {

uint8_t ZeroPointAt(const ByteCoding& coding, int64_t index) {
  if (coding.zero_points == nullptr) return 0;
  return static_cast<const uint8_t*>(coding.zero_points)[index * coding.zero_point_step];
}

float ScaleAt(const ByteCoding& coding, int64_t index) {
  return coding.scales != nullptr ? coding.scales[index * coding.scale_step] : 1;
}

ByteRange RangeOfBytes(const IntegerGemm& gemm) {
  const int32_t least = gemm.output == IntegerOutput::kInt8 ? INT8_MIN : 0;
  const auto min = static_cast<float>(least - gemm.c_zero_point);
  const float max = min + UINT8_MAX;
  const StoreRule rule = gemm.epilogue.InRegisters();
  if (!rule.clamps) return {min, max, gemm.c_zero_point};
  return {std::clamp(rule.min / gemm.c_scale, min, max),
          std::clamp(rule.max / gemm.c_scale, min, max), gemm.c_zero_point};
}

}  // namespace

IntegerChunk::IntegerChunk(const IntegerGemm& gemm, int64_t first_column, int64_t columns,
                           uint32_t shift_of_a)
    : gemm_(gemm),
      kernels_(IntegerMicrokernelsFor(gemm.isa)),
      first_column_(first_column),
      shift_of_a_(shift_of_a) {
  terms_.count = columns;
  const auto fill = [&](auto* terms, bool varies, auto term_of) {
    if (!varies) return void(std::fill_n(terms, columns, term_of(0)));
    for (int64_t j = 0; j < columns; ++j) terms[j] = term_of(first_column + j);
  };
  const ByteCoding& b = gemm.b_coding;
  fill(terms_.zero_points, b.zero_point_step != 0, [&](int64_t j) -> int32_t {
    return static_cast<int8_t>(ZeroPointAt(b, j) ^ (b.is_signed ? 0 : kTopBit));
  });
  const IntegerBias& bias = gemm.integer_bias;
  const bool by_columns = bias.data != nullptr && bias.row_stride == 0;
  fill(terms_.bias, by_columns,
       [&](int64_t j) { return by_columns ? bias.data[j * bias.column_stride] : 0; });
  fill(terms_.scales, b.scale_step != 0,
       [&](int64_t j) { return b.scale_step == 0 ? 1 : ColumnScale(j); });
  if (gemm.GivesBytes()) {
    const float* const shifts = gemm.epilogue.bias;
    fill(terms_.shifts, shifts != nullptr,
         [&](int64_t j) { return shifts != nullptr ? shifts[j] / gemm.c_scale : 0; });
    range_ = RangeOfBytes(gemm);
  }
  for (int64_t j = 0; j < columns; j += kernels_.panel_width) {
    std::memcpy(terms_.sums + j, Panel(j), Width(j) * sizeof(uint32_t));
  }
  const bool bias_goes_by_rows = bias.data != nullptr && bias.row_stride != 0;
  terms_.is_plain = gemm.a_coding.zero_point_step == 0 && !bias_goes_by_rows &&
                    std::count(terms_.zero_points, terms_.zero_points + columns, 0) == columns;
  if (!terms_.is_plain) return;
  const uint32_t zero_point = (ZeroPointAt(gemm.a_coding, 0) ^ FlipOfA()) - shift_of_a;
  for (int64_t j = 0; j < columns; ++j) terms_.bias[j] -= zero_point * terms_.sums[j];
}

// The scale of a sum is its row's times its column's. Where only one of them varies, that one
// holds it all, so that it is rounded as in the formula.
float IntegerChunk::WholeScale(float a, float b) const {
  return gemm_.epilogue.scale * a * b / gemm_.c_scale;
}

float IntegerChunk::ColumnScale(int64_t j) const {
  const float a = gemm_.a_coding.scale_step == 0 ? ScaleAt(gemm_.a_coding, 0) : 1;
  return WholeScale(a, ScaleAt(gemm_.b_coding, j));
}

float IntegerChunk::RowScale(int64_t i) const {
  const float a = ScaleAt(gemm_.a_coding, i);
  if (gemm_.b_coding.scale_step == 0) return WholeScale(a, ScaleAt(gemm_.b_coding, 0));
  return gemm_.a_coding.scale_step == 0 ? 1 : a;
}

void IntegerChunk::PrefetchResults(int64_t first_row, int64_t rows) const {
  const int64_t size = gemm_.GivesBytes() ? 1 : sizeof(float);
  for (int64_t r = 0; r < rows; ++r) {
    const char* const c = static_cast<const char*>(gemm_.c) +
                          ((first_row + r) * gemm_.c_stride + first_column_) * size;
    for (int64_t at = 0; at < terms_.count * size; at += kLineBytes)
      __builtin_prefetch(c + at, 1, 2);
  }
}

void IntegerChunk::Store(int64_t first_row, int64_t rows, uint32_t* sums, int64_t stride,
                         const uint32_t* row_sums) const {
  const int64_t alike = terms_.is_plain && gemm_.a_coding.scale_step == 0 ? rows : 1;
  for (int64_t r = 0; r < rows; r += alike) {
    StoreAlike(first_row + r, alike, sums + r * stride, stride, terms_.is_plain ? 0 : row_sums[r]);
  }
  if (gemm_.output == IntegerOutput::kFloat32) {
    gemm_.epilogue.finish(Output<float>(first_row), rows, terms_.count, gemm_.c_stride);
  }
}

void IntegerChunk::StoreAlike(int64_t index, int64_t count, uint32_t* sums, int64_t stride,
                              uint32_t row_sum) const {
  uint32_t row_bias = 0;
  if (const IntegerBias bias = gemm_.integer_bias; bias.data != nullptr && bias.row_stride != 0) {
    const int32_t* row = bias.data + index * bias.row_stride + first_column_ * bias.column_stride;
    if (bias.column_stride == 0) {
      row_bias = *row;
    } else {
      for (int64_t j = 0; j < terms_.count; ++j) sums[j] += row[j * bias.column_stride];
    }
  }
  const uint32_t zero_point = ZeroPointAt(gemm_.a_coding, index) ^ FlipOfA();
  const SumRows rows{.sums = sums,
                     .stride = stride,
                     .count = count,
                     .c_stride = gemm_.c_stride,
                     .zero_point = zero_point - shift_of_a_,
                     .centred_sum = row_sum - zero_point * static_cast<uint32_t>(gemm_.depth),
                     .bias = row_bias,
                     .scale = RowScale(index)};
  if (gemm_.output == IntegerOutput::kInt32) {
    kernels_.store_integers(terms_, rows, Output<int32_t>(index));
  } else if (gemm_.output == IntegerOutput::kFloat32) {
    const Epilogue epilogue = gemm_.epilogue.From(index, first_column_, gemm_.c_stride);
    kernels_.store_floats(terms_, rows, epilogue.InRegisters(), Output<float>(index));
  } else {
    kernels_.store_bytes(terms_, rows, range_, Output<uint8_t>(index));
  }
}

}  // namespace tenon::cpu
