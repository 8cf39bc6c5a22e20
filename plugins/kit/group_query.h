// The inputs and attributes of com.microsoft's GroupQueryAttention.
#pragma once

#include <array>
#include <optional>

#include "kit/graph.h"
#include "kit/heads.h"

namespace tenon::kit {

struct GroupQueryInput {
  enum Index : size_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCos,
    kSin,
    kPositionIds,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths,
  };
  static const char* NameOf(size_t input);
};
struct GroupQueryOutput {
  enum Index : size_t { kY, kPresentKey, kPresentValue, kScores };
};

struct GroupQueryAttributes {
  enum class Scores { kNone, kBeforeSoftmax, kAfterSoftmax };
  enum class Scales { kNone, kPerTensor, kPerChannel };

  // Also checks that the node's inputs go with its attributes and with each other.
  static Result<GroupQueryAttributes> Parse(const Node& node);

  // Those of the queries, keys and values. All lie in input kQuery if kKey is left out.
  Result<std::array<Heads, 3>> FindHeads(const plugin::PrepareContext& context) const;
  // The most tokens that a sample may have. Also checks the shapes of the other lengths.
  Result<int64_t> ReadTotalLength(const plugin::PrepareContext& context,
                                  const Heads& queries) const;

  // How many of a sequence's first `tokens` are no longer in a cache of `capacity`.
  int64_t Evicted(int64_t tokens, int64_t capacity) const;

  int64_t heads;
  int64_t kv_heads;
  float scale;
  float softcap;
  bool is_causal;
  bool rotates;
  bool interleaved;
  bool is_smooth;
  std::optional<int64_t> window;
  bool evicts;  // Whether the cache holds only the latest tokens.
  Scores scores;
  // Of a quantised cache, and otherwise 0. With 8 it is int8. With 4 it is uint8, and each half of
  // a byte, the lower first, holds a number plus 8.
  int64_t cache_bits;
  // These are for keys and for values.
  std::array<Scales, 2> scales;
  std::array<bool, 2> has_present;
};

}  // namespace tenon::kit
