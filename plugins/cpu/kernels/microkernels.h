// The innermost loops of products, convolutions and pools: one table for each instruction set.
//
// Files that are built with special flags include this, so it defines no function. The linker
// could otherwise keep their copy of it, and run that on a machine that lacks the instructions.
#pragma once

#include <cstdint>

namespace tenon::cpu {

enum class Isa;

// Done to the results while they are in registers: clamp(scale * result + bias + addend).
struct StoreRule {
  float scale;
  const float* bias;    // A row, or null.
  const float* addend;  // Laid out as the output, or null.
  bool clamps;
  float min;
  float max;
};

// A few rows of A times a part of one panel of B. Each row is made of segments that may lie
// anywhere, which is what lets a convolution read its image in place.
struct GemmTile {
  const float* const* a;  // Segment s of row r starts at a[s * a_stride + r] + a_offset.
  int64_t a_stride;
  int64_t a_offset;
  int64_t segments;
  int64_t segment_depth;
  const float* b;  // segments * segment_depth rows, each of whole vectors.
  float* c;
  int64_t c_stride;
  int64_t columns;
  StoreRule store;
  // Weights that will be needed soon. The address moves on by `prefetch_step` bytes for every
  // row of `b`, and need not be valid.
  uintptr_t prefetch;
  uintptr_t prefetch_step;
};

// A cell of a window, as offsets into the image and the filter.
struct Tap {
  int64_t input;
  int64_t weight;
};

// Neighbouring pixels of a channels-last output whose windows have the same cells in the image.
struct PixelRun {
  const float* input;
  int64_t input_step;  // From one pixel's window to the next.
  const float* weights;
  const Tap* taps;
  int64_t tap_count;
  float* output;
  int64_t pixels;
  int64_t channels;
  StoreRule store;
};

// Winograd's convolution makes a tile of the output from a patch of the input, with one product at
// each of 6 x 6 points. These, their negatives and infinity lose less precision than whole numbers
// would.
inline constexpr int kTileSide = 4;
inline constexpr int kPatchSide = 6;
inline constexpr float kWinogradPoints[] = {0, 0.625F, 1.5F};

// Evaluates filters at two lines of the points. Each array has `count` elements, in whole vectors.
struct FilterTransform {
  const float* weights;  // Of the first cell.
  int64_t cell_stride;
  int64_t count;
  float point;  // Of the first line. The second has its negative, or infinity after 0.
  float* output;
  int64_t stride;  // From one point's output to the next.
};

struct PatchTransform {
  const float* const* pixels;
  int64_t channels;  // A vector's at least.
  float* output;
  int64_t stride;
};

struct SumTransform {
  const float* sums;  // Whole vectors.
  int64_t stride;
  int64_t channels;
  float* output;
  int64_t pixel_stride;
  int64_t line_pixels;
  int64_t height;  // Of the part of the tile that is written.
  int64_t width;
  StoreRule store;
};

inline constexpr int kMaxLanes = 16;
inline constexpr int kTileRows = 6;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int kLineBytes = 64;

struct Microkernels {
  int64_t lanes;
  int64_t panel_width;
  void (*gemm[kTileRows][kMaxTileVectors])(const GemmTile&);  // By rows - 1 and vectors - 1.
  // These reduce each channel over the taps.
  void (*weighted_sum)(const PixelRun&);
  void (*sum)(const PixelRun&);
  void (*max)(const PixelRun&);
  void (*transform_filters)(const FilterTransform&);
  bool (*transform_patch)(const PatchTransform&);  // False if a square is not finite.
  void (*transform_sums)(const SumTransform&);
};

const Microkernels& MicrokernelsFor(Isa isa);

// Each exists only where it can be built.
extern const Microkernels kPortableMicrokernels;
extern const Microkernels kNeonMicrokernels;
extern const Microkernels kAvx2Microkernels;
extern const Microkernels kAvx512Microkernels;

}  // namespace tenon::cpu
