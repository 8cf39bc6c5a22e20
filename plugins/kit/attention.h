// The attributes and shape rules of ONNX's Attention.
#pragma once

#include <array>

#include "kit/heads.h"
#include "kit/op_table.h"

namespace tenon::kit {

struct AttentionAttributes {
  enum Input : size_t { kQ, kK, kV, kMask, kPastKey, kPastValue, kValidKeys };
  enum Output : size_t { kY, kPresentKey, kPresentValue, kScores };

  static Result<AttentionAttributes> Parse(const Node& node);

  // Those of Q, K and V.
  Result<std::array<Heads, 3>> FindHeads(const PrepareContext& context) const;
  // Checks the lengths against `scores`, which is [batch, query heads, queries, keys], and sets the
  // shape of that output. Gives the number of keys that the mask reaches: the rest count as masked.
  Result<int64_t> PrepareScores(PrepareContext& context, Dims scores) const;
  double ScaleFor(int64_t head_size) const { return scale ? *scale : ScaleOrDefault(0, head_size); }

  std::optional<int64_t> q_heads;
  std::optional<int64_t> kv_heads;
  std::optional<float> scale;
  float softcap = 0;
  bool is_causal = false;
  bool pads_one_column = false;  // Opset 23 broadcasts a mask of one column instead.
  bool reports_scores = false;
  int64_t score_stage = 0;  // As "qk_matmul_output_mode".
};

}  // namespace tenon::kit
