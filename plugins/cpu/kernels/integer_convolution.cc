#include "cpu/kernels/integer_convolution.h"

#include <cstring>

namespace tenon::cpu {

void PackIntegerFilters(Isa isa, const Filters& filters, int64_t count, const uint8_t* weights,
                        bool is_signed, uint8_t* staging, void* packed) {
  TransposeFilters(filters, 1, count, weights, staging, count);
  PackIntegers(isa, filters.depth(), count, {staging, is_signed, count, 1}, packed);
}

IntegerConvolution::IntegerConvolution(Isa isa, const Filters& filters, bool is_symmetric,
                                       const ImageWindow& window, int64_t threads)
    : filters_(filters),
      window_(window),
      grid_(IntegerGrid(isa, window.pixels(), filters.outputs, filters.depth(), threads)) {
  if (is_symmetric && IntegerWinograd::Pays(isa, filters, window)) {
    winograd_.emplace(isa, filters, window, threads);
  }
}

size_t IntegerConvolution::ScratchSize() const {
  if (winograd_) return winograd_->ScratchSize();
  if (window_.IsPointwise()) return 0;
  return std::min(kMaxGatheredRows, window_.pixels()) * RowSize();
}

// Copies the window of each pixel from `begin` to `end` into a row.
void IntegerConvolution::Gather(const uint8_t* image, uint8_t zero, int64_t begin, int64_t end,
                                uint8_t* rows) const {
  const kit::WindowAxis width = window_.axes.back();
  const int64_t channels = filters_.inputs;
  const int64_t depth = RowSize();
  std::memset(rows, zero, (end - begin) * depth);
  for (int64_t pixel = begin; pixel < end;) {
    const int64_t first_x = pixel % width.output;
    const int64_t count = std::min(end - pixel, width.output - first_x);
    window_.ForEachInputRow(pixel / width.output, [&](int64_t row, int64_t first_cell) {
      uint8_t* target = rows + (pixel - begin) * depth + first_cell * channels;
      for (int64_t x = first_x; x < first_x + count; ++x, target += depth) {
        if (const int64_t left = width.Coordinate(x, 0);
            width.dilation == 1 && left >= 0 && left + width.kernel <= width.input) [[likely]] {
          std::memcpy(target, image + (row * width.input + left) * channels,
                      width.kernel * channels);
          continue;
        }
        const auto cells = width.InInput(x);
        const int64_t adjacent = width.dilation == 1 ? cells.size() : 1;
        for (int64_t cell = cells.begin; cell < cells.end; cell += adjacent) {
          std::memcpy(target + cell * channels,
                      image + (row * width.input + width.Coordinate(x, cell)) * channels,
                      adjacent * channels);
        }
      }
    });
    pixel += count;
  }
}

void IntegerConvolution::Run(IntegerGemm gemm, int64_t part, void* scratch) const {
  gemm.rows = window_.pixels();
  gemm.columns = gemm.c_stride = filters_.outputs;
  gemm.depth = gemm.a_stride = filters_.depth();
  if (winograd_) return winograd_->Run(gemm, part, scratch);
  if (window_.IsPointwise()) return Multiply(gemm, grid_[part]);

  const auto* const zero = static_cast<const uint8_t*>(gemm.a_coding.zero_points);
  ForEachRowGroup(grid_[part], [&](const Block& block) {
    Gather(static_cast<const uint8_t*>(gemm.a), zero != nullptr ? *zero : 0, block.row_begin,
           block.row_end, static_cast<uint8_t*>(scratch));
    IntegerGemm rows = gemm;
    rows.rows = block.row_end - block.row_begin;
    rows.a = scratch;
    rows.depth = rows.a_stride = RowSize();
    rows.c =
        static_cast<char*>(gemm.c) + block.row_begin * gemm.c_stride * (gemm.GivesBytes() ? 1 : 4);
    rows.epilogue = gemm.epilogue.From(block.row_begin, 0, gemm.c_stride);
    Multiply(rows, {0, rows.rows, block.column_begin, block.column_end});
  });
}

}  // namespace tenon::cpu
