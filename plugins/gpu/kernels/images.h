// Windows over images in either layout, pools, and resizing.
#pragma once

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

// As kit::WindowAxis, but `input` and `output` are the kernel's own, even if it is transposed.
struct Axis {
  int64_t input = 1, output = 1, kernel = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;
};

struct ImageStrides {
  int64_t image, channel, pixel;
};

// Fewer than three axes get unit ones in front.
struct Windows {
  int64_t batch;
  Axis axes[3];
  bool is_transposed;  // Whether each input is spread over a window of the output.
  ImageStrides x, y;

  constexpr int64_t cells() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  constexpr int64_t pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
};

struct PoolArgs {
  enum class Kind { kMax, kAverage, kAverageWithPads };

  Kind kind;
  Windows windows;
  int64_t channels;
  Input x;  // Of floats, or for kMax also of 8-bit integers.
  Output y;
};
Error Pool(Stream stream, const PoolArgs& args);

// An axis that changes has an entry in the table for each position in the output: the first
// position that it reads, or -1 if it takes the value `outside`; how many it reads; and `taps`
// float weights.
struct ResizeArgs {
  static constexpr int kWordsBeforeWeights = 2;
  struct Axis {
    int64_t output;
    int64_t input_stride;
    int64_t first_word;  // Negative if the axis does not change.
    int64_t taps;
  };

  int rank;
  Axis axes[kMaxAxes];  // Innermost first.
  int64_t count;
  bool is_nearest;  // Elements of `size` bytes are then copied, and otherwise they are floats.
  int size;
  float outside;
  const void* table;
  Input x;
  Output y;
};
Error Resize(Stream stream, const ResizeArgs& args);

}  // namespace tenon::gpu
