// ONNX's Attention.
#include <algorithm>

#include "cpu/ops/multi_head.h"
#include "kit/attention.h"

namespace tenon::cpu {
namespace {

using Input = kit::AttentionAttributes::Input;
using enum kit::AttentionAttributes::Input;
using enum kit::AttentionAttributes::Output;

class Attention {
 public:
  static Status Lower(Lowering& op, Isa isa) {
    Attention attention;
    attention.isa_ = isa;
    TENON_TRY(attention.attributes_, kit::AttentionAttributes::Parse(op.node()));
    attention.present_key_ = IfPresent(op, kPresentKey);
    attention.present_value_ = IfPresent(op, kPresentValue);
    return op.Emit(attention);
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const auto fresh, attributes_.FindHeads(context));
    MultiHead::Operands operands;
    for (const Input input : {kQ, kK, kV}) {
      operands[input].fresh = {fresh[input], PlacedHeads::kInput, input};
    }
    auto& [q, k, v] = operands;
    TENON_CHECK(k.AddCache(context, "past_key", kPastKey, present_key_));
    TENON_CHECK(v.AddCache(context, "past_value", kPastValue, present_value_));
    TENON_TRY(const MultiHead heads,
              MultiHead::Plan(context, isa_, operands, context.input(kQ).rank() == 4));

    Plan plan{.heads = heads,
              .scale = attributes_.ScaleFor(q.fresh.size),
              .past = k.length() - k.fresh.length,
              .keys = k.length()};
    Shape scores = heads.scores_shape();
    TENON_TRY(plan.unmasked_keys, attributes_.PrepareScores(context, scores));
    if (attributes_.reports_scores) {
      TENON_TRY(plan.scores, ScoreStrides::Of("qk_matmul_output", scores, scores));
    }
    if (const Tensor mask = context.input(kMask)) {
      scores.back() = plan.unmasked_keys;
      TENON_TRY(plan.mask, ScoreStrides::Of("attn_mask", mask.shape(), scores));
    }
    return [this, plan](RunContext& run) -> Status {
      TENON_CHECK(CheckLengths(run.input(kValidKeys), plan.keys));
      return run.input(kQ).type() == ElementType::kFloat32 ? Run<float>(run, plan)
                                                           : Run<double>(run, plan);
    };
  }

 private:
  struct Plan {
    MultiHead heads;
    double scale;
    int64_t past;
    int64_t keys;
    int64_t unmasked_keys;
    ScoreStrides mask;
    ScoreStrides scores;
  };

  static Status CheckLengths(Tensor lengths, int64_t keys) {
    if (!lengths) return {};
    for (const int64_t length : lengths.elements<int64_t>()) {
      if (length < 0 || length > keys) {
        return InvalidArgument(
            "input \"nonpad_kv_seqlen\": expected lengths from 0 to {}, found {}", keys, length);
      }
    }
    return {};
  }

  template <class T>
  Status Run(const RunContext& run, const Plan& plan) const {
    return plan.heads.Run<T>(run, [&](AttentionGroup<T>& group, int64_t sample, int64_t head) {
      group.scale = static_cast<T>(plan.scale);
      group.softcap = attributes_.softcap;
      if (const Tensor mask = run.input(kMask); mask && mask.type() == ElementType::kBool) {
        group.condition = plan.mask.From(mask.data<uint8_t>(), sample, head);
      } else {
        group.addends[0] = plan.mask.From(mask.data<T>(), sample, head);
      }
      group.zero_weights = ZeroWeights::kIfAllMasked;
      const auto* const lengths = run.input(kValidKeys).data<int64_t>();
      group.valid_keys = std::min(plan.unmasked_keys, lengths ? lengths[sample] : plan.keys);
      if (attributes_.is_causal) group.first_position = plan.past;
      group.scores = plan.scores.From(run.output(kScores).data<T>(), sample, head);
      group.stage = static_cast<ScoreStage>(attributes_.score_stage);
      if (group.stage == ScoreStage::kMasked)
        group.unseen_score = -std::numeric_limits<T>::infinity();
    });
  }

  Isa isa_ = Isa::kPortable;
  kit::AttentionAttributes attributes_;
  std::optional<size_t> present_key_;
  std::optional<size_t> present_value_;
};

// Q, V, the mask and the softmax may each have a type of their own. If they do, all is computed in
// float32, or in float64 if one of them has that.
Status UnifyTypes(kit::Graph& graph, kit::Node& node) {
  constexpr size_t kNumericInputs = 6;
  TENON_TRY(const int64_t precision, node.attributes().Int("softmax_precision", 0));
  const bool is_precise = precision == static_cast<int64_t>(ElementType::kFloat64);
  const auto is_numeric = [](const kit::Value* value) {
    return value != nullptr && value->type != ElementType::kBool;
  };
  kit::TypeSet types = is_precise ? ElementType::kFloat64 : kit::TypeSet();
  for (size_t i = 0; i < kNumericInputs; ++i) {
    if (is_numeric(node.input(i))) types = types | node.input(i)->type;
  }
  if (types.bits() == kit::TypeSet(node.input(0)->type).bits()) return {};

  const ElementType common =
      types.Has(ElementType::kFloat64) ? ElementType::kFloat64 : ElementType::kFloat32;
  for (size_t i = 0; i < kNumericInputs; ++i) {
    kit::Value* const given = node.input(i);
    if (!is_numeric(given) || given->type == common) continue;
    TENON_TRY(kit::Value* const cast, graph.AddValue(common, given->shape));
    graph.InsertBefore(node, {"Cast", {given}, {cast}});
    node.SetInput(i, cast);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    kit::Value* const wanted = node.output(i);
    if (wanted == nullptr || wanted->type == common) continue;
    TENON_TRY(kit::Value* const computed, graph.AddValue(common, wanted->shape));
    node.SetOutput(i, computed);
    graph.InsertAfter(node, {"Cast", {computed}, {wanted}});
  }
  return {};
}

}  // namespace

void AddAttention(OpTable& ops, Isa isa) {
  ops.Add("Attention", Since{23}, kit::kFloats, kit::With(isa, Attention::Lower));
  ops.SetRewrite("Attention", UnifyTypes);
}

}  // namespace tenon::cpu
