#include "cpu/kernels/winograd_tiles.h"

namespace tenon::cpu {

int64_t WinogradTiles::Count(const ImageWindow& window) {
  const auto& [depth, height, width] = window.axes;
  const auto is_dense = [](const kit::WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const bool is_flat = depth.input == 1 && depth.output == 1 && depth.kernel == 1;
  if (!is_flat || depth.pad_begin > 0 || !is_dense(height) || !is_dense(width)) return 0;
  return window.batch * CeilDiv(height.output, kTileSide) * CeilDiv(width.output, kTileSide);
}

WinogradTiles::WinogradTiles(Isa isa, const ImageWindow& window, int64_t filters,
                             int64_t most_tiles, int64_t threads)
    : window_(window),
      filters_(filters),
      panel_width_(PanelWidth(isa)),
      count_(Count(window)),
      tile_parts_(CeilDiv(count_, most_tiles)) {
  // Parts with the same tiles repeat the patches' transform, and with the same filters, theirs.
  if (tile_parts_ >= threads) {
    tile_parts_ = RoundUp(tile_parts_, threads);
  } else {
    column_parts_ = std::min(threads / tile_parts_, CeilDiv(filters, panel_width_));
    tile_parts_ = std::clamp(CeilDiv(count_, kTileRows), tile_parts_, threads / column_parts_);
  }
}

Block WinogradTiles::PartAt(int64_t index) const {
  const int64_t i = index / column_parts_;
  const int64_t j = index % column_parts_;
  const int64_t panels = CeilDiv(filters_, panel_width_);
  return {ShareStart(count_, tile_parts_, i), ShareStart(count_, tile_parts_, i + 1),
          ShareStart(panels, column_parts_, j) * panel_width_,
          std::min(filters_, ShareStart(panels, column_parts_, j + 1) * panel_width_)};
}

WinogradTile WinogradTiles::operator[](int64_t index) const {
  const int64_t height = window_.axes[1].output;
  const int64_t width = window_.axes[2].output;
  const int64_t across = CeilDiv(width, kTileSide);
  const int64_t down = CeilDiv(height, kTileSide);
  const int64_t image = index / across / down;
  const int64_t y = index / across % down * kTileSide;
  const int64_t x = index % across * kTileSide;
  return {image,
          y,
          x,
          std::min<int64_t>(kTileSide, height - y),
          std::min<int64_t>(kTileSide, width - x),
          (image * height + y) * width + x};
}

}  // namespace tenon::cpu
