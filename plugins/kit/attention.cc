#include "kit/attention.h"

#include <algorithm>

#include "kit/shapes.h"
#include "kit/transformer_schemas.h"

namespace tenon::kit {

Result<AttentionAttributes> AttentionAttributes::Parse(const Node& node) {
  AttentionAttributes parsed{.pads_one_column = node.version >= 24,
                             .reports_scores = node.output(kScores) != nullptr};
  const Attributes& attributes = node.attributes();
  TENON_TRY(parsed.q_heads, OptionalHeadCount(attributes, "q_num_heads"));
  TENON_TRY(parsed.kv_heads, OptionalHeadCount(attributes, "kv_num_heads"));
  TENON_TRY(parsed.is_causal, attributes.Bool("is_causal", false));
  TENON_TRY(parsed.softcap, attributes.Float("softcap", 0));
  if (attributes.Has("scale")) {
    TENON_TRY(parsed.scale, attributes.Float("scale"));
  }
  TENON_TRY(const int64_t mode, attributes.Int("qk_matmul_output_mode", 0));
  if (mode < 0 || mode > 3) {
    return InvalidModel("attribute \"qk_matmul_output_mode\": expected 0 to 3, found {}", mode);
  }
  parsed.score_stage = mode;
  TENON_CHECK(ExpectBothOrNeither(node, kPastKey, "past_key", "past_value"));
  if (node.input(kPastKey) != nullptr && node.input(kValidKeys) != nullptr) {
    return InvalidModel(R"(expected at most one of the inputs "past_key" and "nonpad_kv_seqlen")");
  }
  return parsed;
}

Result<std::array<Heads, 3>> AttentionAttributes::FindHeads(const PrepareContext& context) const {
  std::array<Heads, 3> heads{};
  for (const Input input : {kQ, kK, kV}) {
    const std::string_view name = std::string_view("QKV").substr(input, 1);
    const Dims shape = context.input(input).shape();
    TENON_CHECK(ExpectRank(name, shape, context.input(kQ).rank()));
    TENON_TRY(heads[input], Heads::Of(name, shape, input == kQ ? q_heads : kv_heads));
  }
  return heads;
}

Result<int64_t> AttentionAttributes::PrepareScores(PrepareContext& context, Dims scores) const {
  if (reports_scores) {
    TENON_CHECK(CountElements(scores).status());
    context.SetOutputShape(kScores, scores);
  }
  if (const Tensor lengths = context.input(kValidKeys)) {
    TENON_CHECK(ExpectShape("nonpad_kv_seqlen", lengths.shape(), scores.first(1)));
  }
  const Tensor mask = context.input(kMask);
  if (!mask || mask.rank() == 0 || (mask.shape().back() == 1 && !pads_one_column)) {
    return scores.back();
  }
  return std::min(scores.back(), mask.shape().back());
}

}  // namespace tenon::kit
