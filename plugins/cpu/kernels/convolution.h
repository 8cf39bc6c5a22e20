// Float32 convolution of channels-last images. It is a matrix product with a row for each output
// pixel and a column for each filter, whose rows are read from the image in place. Nothing here
// allocates, and any thread may call. Where winograd.h's way is faster, it is taken instead.
#pragma once

#include <optional>

#include "cpu/kernels/channelwise.h"
#include "cpu/kernels/winograd.h"

namespace tenon::cpu {

int64_t PackedSize(Isa isa, const Filters& filters);
// `weights` is [groups * outputs, inputs, cells], as in ONNX. `scales`, unless null, has a factor
// for each filter. Writes PackedSize elements.
void PackFilters(Isa isa, const Filters& filters, const float* weights, const float* scales,
                 float* packed);

// A convolution for one shape, cut into parts that may run in any order or at once.
class Convolution {
 public:
  using Operands = ConvolutionOperands;

  Convolution(Isa isa, const Filters& filters, const ImageWindow& window, int64_t threads);

  int64_t part_count() const;
  // In bytes, for each thread.
  size_t ScratchSize() const;
  void Run(const Operands& operands, int64_t part, void* scratch) const;

 private:
  class Gatherer;

  Channelwise AsChannelwise() const;
  void MultiplyDirectly(const Operands& operands, int64_t group_run, const Block& block,
                        void* scratch) const;
  int64_t segments() const { return filters_.cells / cells_per_segment_; }

  Isa isa_;
  Filters filters_;
  ImageWindow window_;
  int64_t cells_per_segment_;
  int64_t group_runs_;  // Each part has a run of the groups, which share the finding of their rows.
  BlockGrid grid_;      // Of each group.
  int64_t line_parts_;  // Of a depthwise one.
  std::optional<Winograd> winograd_;
};

}  // namespace tenon::cpu
