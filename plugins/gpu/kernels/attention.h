// Attention in one kernel, which keeps no matrix of scores, and what feeds it.
#pragma once

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

// A matrix for each head.
struct HeadMatrices {
  Input tensor;
  Walk heads;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// How many tokens each sample has. A number out of [least, most] is a fault of input `input`.
struct Lengths {
  Input numbers;   // Null if every sample has all.
  int64_t addend;  // A length is the number plus this.
  int64_t least, most;
  int64_t input;
};

struct AttentionArgs {
  static constexpr int kMostScalars = 8;
  // When a query's weights are zeros instead of NaN. They always are if it may see no key.
  enum class ZeroWeights { kNever, kIfAllMasked, kIfNan };
  // Where the first query stands among the keys. A query sees none that come after it.
  enum class Order { kNone, kAfterPast, kAtEnd };
  enum class Stage { kScaled, kCapped, kMasked, kWeights };

  int64_t heads;  // In all samples.
  int64_t heads_per_sample = 1;
  int64_t queries, keys, depth, value_depth;
  HeadMatrices q, k, v, y;  // K and V have a row for each key. Y's rows are dense.

  // What happens to the scores, in this order. The matrices have a row for each query.
  float scale = 1;
  int scalar_count = 0;  // Further factors, or divisors, that only the device knows.
  Input scalars[kMostScalars];
  bool divides[kMostScalars] = {};
  float softcap = 0;       // If positive: softcap * tanh(score / softcap).
  HeadMatrices condition;  // Where its truth equals `fill_if`, the score is `fill`.
  bool fill_if = false;
  Input fill;  // Null for minus infinity.
  HeadMatrices addend;
  bool has_sink = false;  // One more score, which takes weight but has no value:
  Input sinks;            // one for each head of a sample, or else zero.
  ZeroWeights zero_weights = ZeroWeights::kNever;

  // Which keys a query sees.
  int64_t unmasked_keys = INT64_MAX;
  Lengths lengths{};
  Order order = Order::kNone;
  int64_t past = 0;
  int64_t window = 0;  // If positive, only so many, from the last.

  Output scores;  // Optional and dense. Gets them at `stage`.
  Stage stage = Stage::kScaled;
  Fault fault;
};
Error Attend(Stream stream, const AttentionArgs& args);

// As kit::Heads.
struct HeadRows {
  int64_t batch, count, length, size;
  int64_t batch_stride, head_stride, row_stride, offset;
};

// Turns pairs of elements at the start of each row by the angle of its position.
struct Rotation {
  Input cos, sin;            // A row for each position.
  int64_t positions, pairs;  // With no pairs, nothing turns.
  bool interleaved;
  // A token's position is its id. Without ids it is its index, plus its sample's times the stride.
  Input ids;
  int64_t ids_input;
  int64_t sample_stride;
  bool counts_on;  // Whether the first id is the position of each sample's first token.
};

// With `lengths`, the tokens are the last ones of their sample, and any beyond its end are padding.
struct RotateArgs {
  Input x;
  HeadRows from;
  Output y;  // Not x.
  HeadRows to;
  Rotation rotation;
  Lengths lengths;
  Fault fault;
};
Error Rotate(Stream stream, const RotateArgs& args);

// Fills a dense cache with each sample's past, then its new rows, then zeros. If the cache is the
// past, only the new rows are written.
struct AppendArgs {
  RotateArgs fresh;  // Its output is the cache.
  Input past;
  int64_t past_rows;
};
Error Append(Stream stream, const AppendArgs& args);

}  // namespace tenon::gpu
