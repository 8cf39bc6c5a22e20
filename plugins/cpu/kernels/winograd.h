// Convolution with 3 x 3 filters by Winograd's F(4 x 4, 3 x 3), in a quarter of the
// multiplications.
//
// It reads the filters as they are packed for the direct way, and transforms a few at a time in the
// cache. So weights take no more memory, and each shape can have the way that suits it.
#pragma once

#include "cpu/kernels/winograd_tiles.h"

namespace tenon::cpu {

class Winograd {
 public:
  // Whether it applies, and is expected to be faster. The number of threads has no say, so that it
  // changes no bit.
  static bool Pays(Isa isa, const Filters& filters, const ImageWindow& window);

  Winograd(Isa isa, const Filters& filters, const ImageWindow& window, int64_t threads);

  int64_t part_count() const { return tiles_.part_count(); }
  // In bytes, for each thread.
  size_t ScratchSize() const;
  // Writes nothing, and returns false, if the part reads a number that is huge or not finite, which
  // would spoil all of its tile.
  bool Run(const ConvolutionOperands& operands, int64_t part, float* scratch) const;

  // Calls visit(block) for the pixels and filters of a part.
  template <class F>
  void ForEachBlock(int64_t index, F visit) const {
    const Block part = tiles_.PartAt(index);
    for (int64_t i = part.row_begin; i < part.row_end; ++i) {
      const WinogradTile tile = tiles_[i];
      for (int64_t line = 0; line < tile.height; ++line) {
        const int64_t pixel = tile.first_pixel + line * tiles_.line_pixels();
        visit(Block{pixel, pixel + tile.width, part.column_begin, part.column_end});
      }
    }
  }

 private:
  class Worker;

  Isa isa_;
  Filters filters_;
  WinogradTiles tiles_;
};

}  // namespace tenon::cpu
