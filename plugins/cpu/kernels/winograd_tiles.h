// How Winograd's F(4 x 4, 3 x 3) cuts a convolution's output into tiles, and those into parts.
#pragma once

#include "cpu/kernels/filters.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/images.h"

namespace tenon::cpu {

// Up to 4 x 4 pixels of the output.
struct WinogradTile {
  int64_t image;
  int64_t y;
  int64_t x;
  int64_t height;
  int64_t width;
  int64_t first_pixel;
};

class WinogradTiles {
 public:
  // Zero unless the windows are 3 x 3, and dense.
  static int64_t Count(const ImageWindow& window);

  // Filters are transformed anew for each part, which has up to `most_tiles`.
  WinogradTiles(Isa isa, const ImageWindow& window, int64_t filters, int64_t most_tiles,
                int64_t threads);

  int64_t part_count() const { return tile_parts_ * column_parts_; }
  int64_t most_in_a_part() const { return CeilDiv(count_, tile_parts_); }
  int64_t line_pixels() const { return window_.axes[2].output; }
  Block PartAt(int64_t index) const;  // Its rows are tiles.
  WinogradTile operator[](int64_t index) const;

  // The kPoints pixels of the input from which a tile is made, line by line.
  template <class T>
  void FindPatch(const WinogradTile& tile, const T* input, int64_t channels, const T* pad,
                 const T** pixels) const {
    const auto& [depth, height, width] = window_.axes;
    for (int64_t down = 0; down < kPatchSide; ++down) {
      const int64_t y = tile.y + down - height.pad_begin;
      const int64_t line = (tile.image * height.input + y) * width.input;
      for (int64_t across = 0; across < kPatchSide; ++across) {
        const int64_t x = tile.x + across - width.pad_begin;
        const bool is_inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        *pixels++ = is_inside ? input + (line + x) * channels : pad;
      }
    }
  }

 private:
  ImageWindow window_;
  int64_t filters_;
  int64_t panel_width_;
  int64_t count_;
  int64_t tile_parts_;
  int64_t column_parts_ = 1;
};

}  // namespace tenon::cpu
