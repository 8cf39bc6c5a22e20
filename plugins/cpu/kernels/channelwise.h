// Windows that treat each channel of a channels-last image on its own: pools and depthwise
// convolutions. Nothing here allocates, and any thread may call.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/images.h"
#include "cpu/kernels/isa.h"

namespace tenon::cpu {

struct Channelwise {
  enum class Kind {
    kConvolution,
    kMax,  // NaN wins. A window with nothing but pads gives minus infinity.
    kAverage,
    kAverageWithPads,
  };

  Isa isa;
  Kind kind;
  ImageWindow window;
  int64_t channels;
  // Unless zero, the input holds only so many rows at a time: row r is at r % ring_rows.
  int64_t ring_rows = 0;

  // In bytes, for each thread.
  size_t ScratchSize() const;

  // Into how many parts it is worth cutting the output for `threads`.
  int64_t PartCount(int64_t threads) const;

  // Computes one of `parts`. Only a convolution has weights: `channels` for each cell of the
  // kernel.
  void Run(const float* input, const float* weights, const Epilogue& epilogue, float* output,
           int64_t part, int64_t parts, void* scratch) const;
  // The same for one line, at whose start `output` and the epilogue's residual are.
  void RunLine(const float* input, const float* weights, const Epilogue& epilogue, float* output,
               int64_t line, void* scratch) const;
};

}  // namespace tenon::cpu
