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

// A few rows of A times a part of a panel of B. Each row is made of segments that may lie anywhere,
// which is what lets a convolution read its image in place.
struct GemmTile {
  const float* const* a;  // Segment s of row r starts at a[s * a_stride + r] + a_offset.
  int64_t a_stride;
  int64_t a_offset;
  int64_t segments;
  int64_t segment_depth;
  const float* b;    // segments * segment_depth rows, each of whole vectors.
  int64_t b_stride;  // From one panel to the next, for a tile that has several.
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

// The first pixels of a line of a depthwise convolution's output, kSlidePixels at a time. Their
// windows overlap, so each element of the input is loaded once for several of them.
struct SlidingLine {
  const float* input;
  const float* weights;
  const Tap* rows;  // The start of each row of the windows that lies in the image.
  int64_t row_count;
  int64_t input_width;
  int64_t pad;  // Before a row.
  float* output;
  int64_t pixels;
  int64_t channels;
  StoreRule store;
};
inline constexpr int kSlidePixels = 7;

// Winograd's convolution makes a tile of the output from a patch of the input, with one product at
// each of 6 x 6 points. These, their negatives and infinity lose less precision than whole numbers
// would.
inline constexpr int kTileSide = 4;
inline constexpr int kPatchSide = 6;
inline constexpr int64_t kPoints = int64_t{kPatchSide} * kPatchSide;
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

// So few rows wait for memory, which serves several streams faster than one. Their tiles have this
// many whole panels, by rows - 1.
inline constexpr int kFewRows = 3;
inline constexpr int kPanelsOfFewRows[kFewRows] = {4, 2, 2};

struct GemmTiles {
  void (*of_one_panel[kTileRows][kMaxTileVectors])(const GemmTile&);  // By rows - 1, vectors - 1.
  void (*of_few_rows[kFewRows])(const GemmTile&);
};

// For a B whose every word is a pair of bfloat16, neighbours along the depth, which then counts
// pairs.
struct PairMicrokernels {
  GemmTiles gemm;
  // Unless this is null, the tiles want such pairs for A too, and it makes `count` of them.
  void (*make_pairs)(const float* a, int64_t count, float* pairs);
};

struct Microkernels {
  int64_t lanes;
  int64_t panel_width;
  GemmTiles gemm;
  PairMicrokernels pairs;
  void (*slide[3][2])(const SlidingLine&);  // For windows 3, 5 and 7 wide, by stride - 1.
  // These reduce each channel over the taps.
  void (*weighted_sum)(const PixelRun&);
  void (*sum)(const PixelRun&);
  void (*max)(const PixelRun&);
  void (*transform_filters)(const FilterTransform&);
  bool (*transform_patch)(const PatchTransform&);  // False if a square is not finite.
  void (*transform_sums)(const SumTransform&);
};

const Microkernels& MicrokernelsFor(Isa isa);
// That table's own, unless the processor has an instruction for pairs.
const PairMicrokernels& PairMicrokernelsFor(Isa isa);

// Each exists only where it can be built.
extern const Microkernels kPortableMicrokernels;
extern const Microkernels kNeonMicrokernels;
extern const Microkernels kAvx2Microkernels;
extern const Microkernels kAvx512Microkernels;
extern const PairMicrokernels kAvx512PairMicrokernels;

}  // namespace tenon::cpu
