#include "cpu/kernels/integer_winograd.h"

#include "cpu/kernels/integer_chunk.h"

namespace tenon::cpu {
namespace {

// With these, a part stays in the second-level cache.
constexpr int64_t kMostTiles = 30;
constexpr int64_t kSliceChannels = 128;
constexpr int64_t kChunkColumns = 64;
constexpr int64_t kTilePixels = int64_t{kTileSide} * kTileSide;
static_assert(9 * kSliceChannels * 128 * 128 < 1 << 25, "The sum of a slice has 26 bits.");

// Where things lie in a thread's scratch, in bytes. The patches come first.
struct Layout {
  Layout(int64_t tiles, int64_t inputs)
      : filters(tiles * kPoints * inputs * 2),
        sums(filters + std::min(inputs, kSliceChannels) * kPoints * kWinogradUnit * 2),
        results(sums + tiles * kPoints * kWinogradUnit * 4),
        pad(results + tiles * kTilePixels * kChunkColumns * 4),
        size(pad + inputs) {}

  int64_t filters;
  int64_t sums;
  int64_t results;
  int64_t pad;
  int64_t size;
};

}  // namespace

bool IntegerWinograd::Pays(Isa isa, const Filters& filters, const ImageWindow& window) {
  const int64_t tiles = WinogradTiles::Count(window);
  if (tiles == 0 || IntegerMicrokernelsFor(isa).winograd == nullptr ||
      filters.inputs % kWinogradUnit != 0 || filters.outputs % kWinogradUnit != 0) {
    return false;
  }
  // In multiply-adds, for each input channel and filter.
  constexpr int64_t kFilterCost = 120;
  constexpr int64_t kPatchCost = 300;
  constexpr int64_t kSumCost = 800;
  const int64_t per_tile =
      kPoints + kPatchCost / filters.outputs + kSumCost / std::min(filters.inputs, kSliceChannels);
  return tiles * per_tile + CeilDiv(tiles, kMostTiles) * kFilterCost < window.pixels() * 8;
}

IntegerWinograd::IntegerWinograd(Isa isa, const Filters& filters, const ImageWindow& window,
                                 int64_t threads)
    : inputs_(filters.inputs), tiles_(isa, window, filters.outputs, kMostTiles, threads) {}

size_t IntegerWinograd::ScratchSize() const {
  return Layout(tiles_.most_in_a_part(), inputs_).size;
}

void IntegerWinograd::Run(const IntegerGemm& gemm, int64_t part, void* scratch) const {
  const WinogradByteMicrokernels& kernels = *IntegerMicrokernelsFor(gemm.isa).winograd;
  const Block block = tiles_.PartAt(part);
  const int64_t count = block.row_end - block.row_begin;
  const Layout layout(count, inputs_);
  auto* const bytes = static_cast<uint8_t*>(scratch);
  auto* const patches = static_cast<int16_t*>(scratch);
  auto* const filters = reinterpret_cast<int16_t*>(bytes + layout.filters);
  auto* const sums = reinterpret_cast<uint32_t*>(bytes + layout.sums);
  auto* const results = reinterpret_cast<uint32_t*>(bytes + layout.results);

  const auto* const zero = static_cast<const uint8_t*>(gemm.a_coding.zero_points);
  std::fill_n(bytes + layout.pad, inputs_, zero != nullptr ? *zero : 0);
  WinogradTile tiles[kMostTiles];
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* pixels[kPoints];
    tiles[i] = tiles_[block.row_begin + i];
    tiles_.FindPatch<uint8_t>(tiles[i], static_cast<const uint8_t*>(gemm.a), inputs_,
                              bytes + layout.pad, pixels);
    kernels.transform_patch(pixels, inputs_, gemm.a_coding.is_signed ? 0 : kTopBit,
                            patches + i * kPoints * inputs_);
  }

  for (int64_t first = block.column_begin; first < block.column_end; first += kChunkColumns) {
    const int64_t columns = std::min(kChunkColumns, block.column_end - first);
    const IntegerChunk chunk(gemm, first, columns, kTopBit);
    std::fill_n(results, count * kTilePixels * columns, 0);
    for (int64_t c = 0; c < inputs_; c += kSliceChannels) {
      const int64_t channels = std::min(kSliceChannels, inputs_ - c);
      for (int64_t j = 0; j < columns; j += kWinogradUnit) {
        kernels.transform_filters[chunk.Way(j)](chunk.Weights(j, c), inputs_ * kWinogradUnit,
                                                channels, filters);
        kernels.multiply(patches + c, count, inputs_, channels, filters, sums);
        for (int64_t i = 0; i < count; ++i) {
          kernels.transform_sums(sums + i * kPoints * kWinogradUnit,
                                 results + i * kTilePixels * columns + j, columns);
        }
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t line = 0; line < tiles[i].height; ++line) {
        chunk.Store(tiles[i].first_pixel + line * tiles_.line_pixels(), tiles[i].width,
                    results + (i * kTilePixels + line * kTileSide) * columns, columns, nullptr);
      }
    }
  }
}

}  // namespace tenon::cpu
