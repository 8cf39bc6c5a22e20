// The innermost loops of quantised operators: one table for each instruction set. Like
// microkernels.h, it defines no function.
//
// Tiles multiply an unsigned A by a signed B, a group of the depth at a time. A group of A is one
// 32-bit word: four bytes, or two halves where the instructions for bytes would saturate.
#pragma once

#include <cstdint>

#include "cpu/kernels/microkernels.h"

namespace tenon::cpu {

// The stride of the sums that a product keeps on the stack.
inline constexpr int kSumColumns = 256;

struct IntegerTile {
  const uint8_t* a;
  int64_t a_stride;  // In bytes.
  const int8_t* b;   // groups x whole vectors of columns x the elements of a group.
  int64_t groups;
  uint32_t* sums;  // Rows are kSumColumns apart.
  bool adds;       // To what is there.
  // As in a GemmTile, for every group.
  uintptr_t prefetch;
  uintptr_t prefetch_step;
};

// What turns the sums of a chunk of columns into results.
struct ColumnTerms {
  int64_t count;
  bool is_plain;               // Then `bias` is all that is added to a sum.
  uint32_t sums[kSumColumns];  // Of B.
  uint32_t zero_points[kSumColumns];
  uint32_t bias[kSumColumns];
  float scales[kSumColumns];
  float shifts[kSumColumns];  // Of results that become bytes.
};

// Neighbouring rows that have the same terms.
struct SumRows {
  const uint32_t* sums;
  int64_t stride;
  int64_t count;
  int64_t c_stride;
  uint32_t zero_point;
  uint32_t centred_sum;  // Of the row of A, less its zero point.
  uint32_t bias;
  float scale;
};

// A byte is round(clamp(x, min, max)) + zero_point, and NaN counts as `min`.
struct ByteRange {
  float min;
  float max;
  int32_t zero_point;
};

// a * a_factor + b * b_factor, of bytes less their zero points. Each is XORed with `flip` first.
struct ByteSum {
  uint8_t flip;
  int32_t a_zero_point;
  int32_t b_zero_point;
  float a_factor;
  float b_factor;
  ByteRange range;
};

inline constexpr int kStripRows = 4;
// Memory serves several streams faster than one, and the strips share each load of A.
inline constexpr int kStripsAtOnce = 2;
inline constexpr int kRoundedGroupSize = 32;

// Neighbours in a row of A, as multiples of `scale` from -127 to 127. Of each eight, one word has
// those at even places and the next the rest, as the halves of the bytes of 4-bit codes do.
struct RoundedGroup {
  uint32_t words[kRoundedGroupSize / 4];
  float scale;
  float sum;  // Of the multiples.
};

// Low-bit weights of as many columns as a vector has lanes. Each array is a list of such vectors.
struct CodeStrip {
  const float* scales;   // One for each block.
  const float* offsets;  // 2^bits + the zero point.
  int64_t offset_step;   // From one block's to the next.
  const uint32_t* words;
  int log_block_words;
  int64_t stride;  // To the next strip, for a kernel that takes several.
};

// These write a vector of results for each strip and row, for one and for kStripRows rows of A.
template <class T>
struct StripProducts {
  void (*of_row)(const CodeStrip&, const T* const* a, int64_t length, float* results);
  void (*of_rows)(const CodeStrip&, const T* const* a, int64_t length, float* results);
};

struct CodeMicrokernels {
  // Writes a row of weights for each code in the words from `begin` to `end`.
  void (*decode)(const CodeStrip&, int64_t begin, int64_t end, float* rows, int64_t stride);
  StripProducts<float> products;
};

// One way to multiply, with its own layouts of A and B.
struct IntegerTiles {
  int64_t group;
  // Makes whole groups of the bytes, each XORed with `flip`, and returns their sum.
  uint32_t (*pack_row)(const uint8_t* bytes, int64_t count, uint8_t flip, uint32_t* groups);
  // Makes a group of each column of `group` rows, whose bytes it XORs with `flip` and adds to
  // `sums`. Returns false if the tiles would not be exact with these weights.
  bool (*pack_columns)(const uint8_t* const* rows, int64_t columns, uint8_t flip, int8_t* groups,
                       uint32_t* sums);
  void (*multiply[kTileRows][kMaxTileVectors])(const IntegerTile&);  // By rows - 1, vectors - 1.
};

// Winograd's convolution of bytes, in 16 bits, for a panel of kWinogradUnit filters. Channels come
// in multiples of that too. Arrays are dense, and start at a cache line.
inline constexpr int kWinogradUnit = 16;
struct WinogradByteMicrokernels {
  // Makes [point][channel] of the bytes, which are signed once they are XORed with `flip`.
  void (*transform_patch)(const uint8_t* const* pixels, int64_t channels, uint8_t flip,
                          int16_t* patch);
  // By way. Makes [pair of channels][point][filter][2].
  void (*transform_filters[2])(const int8_t* weights, int64_t cell_stride, int64_t channels,
                               int16_t* filters);
  // Makes [tile][point][filter], from the first `channels` of patches that have `all_channels`.
  void (*multiply)(const int16_t* patches, int64_t tiles, int64_t all_channels, int64_t channels,
                   const int16_t* filters, uint32_t* sums);
  // Adds to the results of a tile's pixels, which are `stride` apart. Each addend must fit in 26
  // bits.
  void (*transform_sums)(const uint32_t* sums, uint32_t* results, int64_t stride);
};

// `least` is the least value of the bytes' type.
struct IntegerMicrokernels {
  int64_t lanes;
  int64_t panel_width;  // Divides that of the float kernels.
  uint32_t shift_of_a;  // The tiles multiply A less this.
  // The faster first. The last takes any weights.
  int64_t way_count;
  IntegerTiles ways[2];
  void (*store_integers)(const ColumnTerms&, const SumRows&, int32_t* c);
  void (*store_floats)(const ColumnTerms&, const SumRows&, const StoreRule&,
                       float* c);  // Not its scale.
  void (*store_bytes)(const ColumnTerms&, const SumRows&, const ByteRange&, uint8_t* c);

  void (*widen_range)(const float* x, int64_t count, float& min, float& max);
  void (*quantize)(const float* x, int64_t count, float scale, int32_t zero_point, int32_t least,
                   uint8_t* y);
  void (*dequantize)(const uint8_t* x, int64_t count, float scale, int32_t zero_point,
                     int32_t least, float* y);
  void (*add_bytes)(const uint8_t* a, const uint8_t* b, int64_t count, const ByteSum&, uint8_t* y);

  CodeMicrokernels codes[3];  // For 2, 4 and 8 bits.
  void (*round_groups)(const float* a, int64_t count, RoundedGroup* groups);
  // For 4-bit codes in blocks of whole groups.
  StripProducts<RoundedGroup> rounded_strip;
  StripProducts<RoundedGroup>
      rounded_strips;  // kStripsAtOnce. `of_rows` needs 32 registers, or is null.

  // Null where bytes are multiplied much faster than 16-bit numbers.
  const WinogradByteMicrokernels* winograd;
};

const IntegerMicrokernels& IntegerMicrokernelsFor(Isa isa);

// Each exists only where it can be built.
extern const IntegerMicrokernels kPortableIntegerMicrokernels;
extern const IntegerMicrokernels kNeonIntegerMicrokernels;
extern const IntegerMicrokernels kNeonDotIntegerMicrokernels;
extern const IntegerMicrokernels kAvx2IntegerMicrokernels;
extern const IntegerMicrokernels kVnniIntegerMicrokernels;
extern const WinogradByteMicrokernels kAvx2WinogradByteMicrokernels;

}  // namespace tenon::cpu
