// A depthwise convolution, with a pointwise one before it, after it or both, computed depth first:
// a few lines at a time go through all of them, and what lies between them never leaves the cache.
// The rules of convolution.h hold, and the bits are those of one convolution after another.
#pragma once

#include <optional>
#include <span>

#include "cpu/kernels/channelwise.h"
#include "cpu/kernels/filters.h"

namespace tenon::cpu {

struct PlacedFilters {
  Filters filters;
  ImageWindow window;
};

class SeparableConvolution {
 public:
  // Empty unless it is expected to be faster. One of the stages is depthwise, and the others have
  // one group and one cell.
  static std::optional<SeparableConvolution> Plan(Isa isa, std::span<const PlacedFilters> stages,
                                                  int64_t threads);

  int64_t part_count() const { return parts_; }
  // In bytes, for each thread.
  size_t ScratchSize() const;
  // Ignores the inputs and outputs between stages. Only the last may have a residual, and the
  // output overlaps no input.
  void Run(std::span<const ConvolutionOperands> stages, int64_t part, void* scratch) const;

 private:
  explicit SeparableConvolution(const Channelwise& depthwise) : depthwise_(depthwise) {}

  // In floats.
  int64_t RingSize() const;
  int64_t BandSize() const;
  void Expand(const ConvolutionOperands& stage, int64_t begin, int64_t end, float* ring) const;

  Channelwise depthwise_;
  int64_t inputs_ = 0;      // The channels that go into the stage before it, if there is one.
  int64_t outputs_ = 0;     // Likewise, out of the stage after it.
  int64_t band_lines_ = 1;  // How many go through at a time.
  int64_t parts_ = 1;
};

}  // namespace tenon::cpu
