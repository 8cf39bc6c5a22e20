// Convolution of bytes with 3 x 3 filters by Winograd's F(4 x 4, 3 x 3). It is exact, and like the
// float32 one, reads the filters as they are packed for the direct way.
#pragma once

#include "cpu/kernels/integer_gemm.h"
#include "cpu/kernels/winograd_tiles.h"

namespace tenon::cpu {

class IntegerWinograd {
 public:
  // Whether it applies, and is expected to be faster. The weights must also be symmetric.
  static bool Pays(Isa isa, const Filters& filters, const ImageWindow& window);

  IntegerWinograd(Isa isa, const Filters& filters, const ImageWindow& window, int64_t threads);

  int64_t part_count() const { return tiles_.part_count(); }
  // In bytes, for each thread.
  size_t ScratchSize() const;
  // `gemm` has the sizes of the direct way, and the image for `a`. `scratch` starts a cache line.
  void Run(const IntegerGemm& gemm, int64_t part, void* scratch) const;

 private:
  int64_t inputs_;
  WinogradTiles tiles_;
};

}  // namespace tenon::cpu
