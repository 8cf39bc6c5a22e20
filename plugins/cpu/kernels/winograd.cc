#include "cpu/kernels/winograd.h"

#include <bit>

namespace tenon::cpu {
namespace {

constexpr int64_t kPointsAtOnce = int64_t{2} * kPatchSide;
constexpr int64_t kCells = 9;
constexpr int64_t kPointsForCell = kPoints / kCells;
constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
// The patches of a part should stay in the second-level cache.
constexpr int64_t kMostTiles = 66;

// The input channels of a panel whose filters are transformed at once.
int64_t SliceDepth(int64_t panel_width) { return panel_width > 32 ? 64 : 128; }

// An odd number of cache lines, so that arrays which lie so far apart do not evict each other.
int64_t Staggered(int64_t floats) { return (CeilDiv(floats, kLineFloats) | 1) * kLineFloats; }

// Where things lie in a thread's scratch, in floats. Each array has a matrix for each point.
struct Layout {
  Layout(int64_t tiles, int64_t inputs, int64_t panel_width)
      : patch_stride(Staggered(tiles * inputs)),
        sum_stride(Staggered(tiles * panel_width)),
        filter_stride(Staggered(std::min(inputs, SliceDepth(panel_width)) * panel_width)),
        sums(kPoints * patch_stride),
        filters(sums + kPoints * sum_stride),
        zeros(filters + kPointsAtOnce * filter_stride),
        size(zeros + inputs) {}

  int64_t patch_stride;
  int64_t sum_stride;
  int64_t filter_stride;  // These are for kPointsAtOnce.
  int64_t sums;
  int64_t filters;
  int64_t zeros;
  int64_t size;
};

}  // namespace

class Winograd::Worker {
 public:
  Worker(const Winograd& conv, const ConvolutionOperands& operands, const Block& part,
         float* scratch)
      : conv_(conv),
        kernels_(MicrokernelsFor(conv.isa_)),
        operands_(operands),
        count_(part.row_end - part.row_begin),
        inputs_(conv.filters_.inputs),
        layout_(count_, inputs_, kernels_.panel_width),
        scratch_(scratch) {
    for (int64_t i = 0; i < count_; ++i) {
      tiles_[i] = conv.tiles_[part.row_begin + i];
      patches_[i] = scratch + i * inputs_;
    }
  }

  bool TransformPatches() const {
    float* const zeros = scratch_ + layout_.zeros;
    std::fill_n(zeros, inputs_, 0.0F);
    for (int64_t i = 0; i < count_; ++i) {
      const float* pixels[kPoints];
      conv_.tiles_.FindPatch<float>(tiles_[i], operands_.input, inputs_, zeros, pixels);
      const PatchTransform job{pixels, inputs_, scratch_ + i * inputs_, layout_.patch_stride};
      if (!kernels_.transform_patch(job)) return false;
    }
    return true;
  }

  // Sums the products at each point, for the panel of filters that starts at `column`.
  void Multiply(int64_t column, int64_t columns) const {
    const int64_t width = RoundUp(columns, kernels_.lanes);
    const int64_t cell_stride = inputs_ * width;
    const float* const panel = operands_.packed_filters + column * conv_.filters_.depth();
    const int64_t groups = CeilDiv(count_, kTileRows);
    GemmTile tile{.segments = 1,
                  .c_stride = width,
                  .columns = width,
                  .store = {.scale = 1},
                  .prefetch_step = static_cast<uintptr_t>(CeilDiv(width, groups))};
    const int64_t slices = CeilDiv(inputs_, SliceDepth(kernels_.panel_width));
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t begin = ShareStart(inputs_, slices, slice);
      const int64_t end = ShareStart(inputs_, slices, slice + 1);
      tile.segment_depth = end - begin;
      // Meanwhile the next slice comes from memory. A whole panel would not stay in the cache.
      const auto next =
          reinterpret_cast<uintptr_t>(panel + (end < inputs_ ? end * width : kCells * cell_stride));
      for (int64_t pair = 0; pair < kPatchSide / 2; ++pair) {
        float* const filters = scratch_ + layout_.filters;
        kernels_.transform_filters({.weights = panel + begin * width,
                                    .cell_stride = cell_stride,
                                    .count = tile.segment_depth * width,
                                    .point = kWinogradPoints[pair],
                                    .output = filters,
                                    .stride = layout_.filter_stride});
        for (int64_t x = 0; x < kPointsAtOnce; ++x) {
          // The line of 0 is the first, and that of infinity the last.
          const int64_t point = pair == 0 && x >= kPatchSide
                                    ? kPoints - kPointsAtOnce + x
                                    : std::max<int64_t>(2 * pair - 1, 0) * kPatchSide + x;
          if (const int64_t turn = pair * kPointsAtOnce + x; turn % kPointsForCell == 0) {
            tile.prefetch = next + turn / kPointsForCell * cell_stride * sizeof(float);
          }
          tile.a = patches_;
          tile.a_offset = point * layout_.patch_stride + begin;
          tile.b = filters + x * layout_.filter_stride;
          tile.c = scratch_ + layout_.sums + point * layout_.sum_stride;
          MultiplyRows(tile, groups, slice > 0);
        }
      }
    }
  }

  void Store(int64_t column, int64_t columns) const {
    const int64_t stride = conv_.filters_.outputs;
    const int64_t line_pixels = conv_.tiles_.line_pixels();
    const int64_t width = RoundUp(columns, kernels_.lanes);
    for (int64_t i = 0; i < count_; ++i) {
      const WinogradTile& tile = tiles_[i];
      kernels_.transform_sums(
          {.sums = scratch_ + layout_.sums + i * width,
           .stride = layout_.sum_stride,
           .channels = columns,
           .output = operands_.output + tile.first_pixel * stride + column,
           .pixel_stride = stride,
           .line_pixels = line_pixels,
           .height = tile.height,
           .width = tile.width,
           .store = operands_.epilogue.From(tile.first_pixel, column, stride).InRegisters()});
    }
  }

 private:
  // In groups of nearly equal height.
  void MultiplyRows(GemmTile& tile, int64_t groups, bool adds) const {
    const int64_t vectors = tile.columns >> std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
    for (int64_t i = 0; i < groups; ++i) {
      const int64_t height = low_height_ + (i < high_groups_ ? 1 : 0);
      tile.store.addend = adds ? tile.c : nullptr;
      kernels_.gemm.of_one_panel[height - 1][vectors - 1](tile);
      tile.a += height;
      tile.c += height * tile.c_stride;
      tile.prefetch += tile.segment_depth * tile.prefetch_step;
    }
  }

  const Winograd& conv_;
  const Microkernels& kernels_;
  const ConvolutionOperands& operands_;
  const int64_t count_;  // Of tiles.
  const int64_t low_height_ = count_ / CeilDiv(count_, kTileRows);
  const int64_t high_groups_ = count_ % CeilDiv(count_, kTileRows);
  const int64_t inputs_;
  const Layout layout_;
  float* const scratch_;
  WinogradTile tiles_[kMostTiles];
  const float* patches_[kMostTiles];  // At the first point.
};

bool Winograd::Pays(Isa isa, const Filters& filters, const ImageWindow& window) {
  const int64_t tiles = WinogradTiles::Count(window);
  if (tiles == 0 || filters.groups > 1 || filters.inputs < kMaxLanes) return false;

  // In multiply-adds of vectors, for each input channel and each vector of filters.
  constexpr double kFilterCost = 100;
  constexpr double kPatchCost = 300;
  constexpr double kSumCost = 300;
  constexpr double kProductCost = 1.2 * kPoints;
  const auto outputs = static_cast<double>(PackedSize(isa, 1, filters.outputs));
  const double per_tile =
      kProductCost + kPatchCost / outputs + kSumCost / static_cast<double>(filters.inputs);
  const double cost = static_cast<double>(std::max<int64_t>(tiles, kTileSide)) * per_tile +
                      static_cast<double>(CeilDiv(tiles, kMostTiles)) * kFilterCost;
  return cost < 0.9 * static_cast<double>(window.pixels() * filters.cells);
}

Winograd::Winograd(Isa isa, const Filters& filters, const ImageWindow& window, int64_t threads)
    : isa_(isa), filters_(filters), tiles_(isa, window, filters.outputs, kMostTiles, threads) {}

size_t Winograd::ScratchSize() const {
  const Layout layout(tiles_.most_in_a_part(), filters_.inputs, PanelWidth(isa_));
  return layout.size * sizeof(float);
}

bool Winograd::Run(const ConvolutionOperands& operands, int64_t part, float* scratch) const {
  const Block block = tiles_.PartAt(part);
  const Worker worker(*this, operands, block, scratch);
  if (!worker.TransformPatches()) return false;
  for (int64_t j = block.column_begin; j < block.column_end; j += PanelWidth(isa_)) {
    const int64_t columns = std::min(PanelWidth(isa_), block.column_end - j);
    worker.Multiply(j, columns);
    worker.Store(j, columns);
  }
  if (operands.epilogue.finish.call == nullptr) return true;
  ForEachBlock(part, [&](const Block& pixels) {
    operands.epilogue.finish(
        operands.output + pixels.row_begin * filters_.outputs + pixels.column_begin,
        pixels.row_end - pixels.row_begin, pixels.column_end - pixels.column_begin,
        filters_.outputs);
  });
  return true;
}

}  // namespace tenon::cpu
