// com.microsoft's GroupQueryAttention. A run appends the new keys and values to the cache, in place
// if it can, and then attends. The lengths of the samples never leave the device.
#include <algorithm>

#include "gpu/ops/heads.h"
#include "kit/group_query.h"
#include "kit/rotary.h"
#include "kit/transformer_schemas.h"

namespace tenon::gpu {
namespace {

using kit::Heads;
using Options = kit::GroupQueryAttributes;
using enum kit::GroupQueryInput::Index;
using enum kit::GroupQueryOutput::Index;

Status Accept(const TenonNode& node) {
  for (const char* name : {"sliding_window_cache", "kv_cache_bit_width", "qk_output"}) {
    TENON_CHECK(kit::RefuseAttribute(Attributes(node), name));
  }
  if (node.input_count > kQueryLengths && node.inputs[kQueryLengths] != nullptr) {
    return NotImplemented("the input \"query_seqlens\" is not implemented");
  }
  if (node.output_count <= kPresentValue || !node.outputs[kPresentKey] ||
      !node.outputs[kPresentValue]) {
    return NotImplemented("it needs both present outputs");
  }
  return {};
}

class GroupQueryAttention {
 public:
  static Result<Task> Prepare(PrepareContext& context, const Options& options) {
    GroupQueryAttention attention;
    TENON_CHECK(attention.Plan(context, options));
    return [attention](RunContext& run) { return attention.Run(run); };
  }

 private:
  Status Plan(PrepareContext& context, const Options& options) {
    TENON_TRY(fresh_, options.FindHeads(context));
    const auto& [q, k, v] = fresh_;
    TENON_TRY(const int64_t total, options.ReadTotalLength(context, q));
    TENON_CHECK(PlanCache(context, total));
    queries_ = q;
    if (options.rotates) TENON_CHECK(PlanRotation(context, options, total));
    TENON_TRY(args_, PlaceHeads(context, queries_, cache_.WithLength(total),
                                cache_.WithLength(total), false));
    // The past must hold all of a sample's tokens but the new ones.
    args_.lengths = {{}, 1, 0, std::min(total, past_rows_ + k.length) - 1, kLastPositions};
    args_.scale = static_cast<float>(kit::ScaleOrDefault(options.scale, q.size));
    args_.softcap = options.softcap;
    if (options.is_causal) args_.order = AttentionArgs::Order::kAtEnd;
    args_.window = options.window.value_or(0);
    args_.has_sink = options.is_smooth || context.input(kSinks);
    if (const Tensor bias = context.input(kBias)) {
      TENON_CHECK(kit::ExpectRank("attention_bias", bias.shape(), 4));
      TENON_TRY(args_.addend,
                PlaceOverScores("attention_bias", bias.shape(),
                                Shape{q.batch, q.count, q.length, std::max(total, bias.dim(3))}));
    }
    const Tensor sinks = context.input(kSinks);
    return sinks ? kit::ExpectShape("head_sink", sinks.shape(), Shape{q.count}) : Status();
  }

  Status PlanCache(PrepareContext& context, int64_t total) {
    const Heads& k = fresh_[1];
    if (const Tensor past = context.input(kPastKey)) {
      TENON_TRY(const Heads held, kit::CacheOf("past_key", past.shape(), k));
      TENON_CHECK(kit::ExpectShape("past_value", context.input(kPastValue).shape(), past.shape()));
      past_rows_ = held.length;
    }
    TENON_CHECK(kit::CountElements(k.WithLength(total).shape()).status());
    cache_ = Heads::Planar(k.batch, k.count, std::max(past_rows_, total), k.size);
    for (size_t i = 0; i < 2; ++i) {
      context.SetOutputShape(kPresentKey + i, cache_.shape());
      if (context.input(kPastKey) && cache_.length == past_rows_) {
        context.AllowOverwrite(kPresentKey + i, kPastKey + i);
      }
    }
    return {};
  }

  Status PlanRotation(PrepareContext& context, const Options& options, int64_t total) {
    const Heads& q = fresh_[0];
    TENON_TRY(const auto tables,
              kit::RotaryTables::Of(context.input(kCos), context.input(kSin), 2, q.size));
    rotation_ = {.positions = tables.positions,
                 .pairs = tables.pairs,
                 .interleaved = options.interleaved,
                 .ids_input = kLastPositions};
    if (const Tensor ids = context.input(kPositionIds)) {
      TENON_CHECK(kit::ExpectShape("position_ids", ids.shape(), Shape{q.batch, q.length}));
      rotation_.ids_input = kPositionIds;
      rotation_.sample_stride = q.length;
      rotation_.counts_on = total == q.length;  // In a first prompt, only the first id is read.
    }
    if (tables.pairs == 0) return {};
    queries_ = Heads::Planar(q.batch, q.count, q.length, q.size);
    context.SetScratchSize(ByteSize(context.input(kQuery).type(), ElementCount(q.shape())));
    return {};
  }

  Status Run(const RunContext& run) const {
    AttentionArgs args = args_;
    TENON_TRY(args.fault, FaultOf(run));
    args.lengths.numbers = In(run.input(kLastPositions));
    Rotation rotation = rotation_;
    rotation.cos = In(run.input(kCos));
    rotation.sin = In(run.input(kSin));
    rotation.ids = In(run.input(kPositionIds));
    const auto copy = [&](size_t index, Output y, const Heads& to) {
      const Input x = In(run.input(run.input(kKey) ? index : size_t{kQuery}));
      return RotateArgs{x,
                        RowsOf(fresh_[index]),
                        y,
                        RowsOf(to),
                        index == kValue ? Rotation{} : rotation,
                        args.lengths,
                        args.fault};
    };
    for (size_t i = 0; i < 2; ++i) {
      TENON_CHECK(
          Launched(Append(run.stream(), {copy(kKey + i, Out(run.output(kPresentKey + i)), cache_),
                                         In(run.input(kPastKey + i)), past_rows_})));
    }
    if (args.heads * args.queries == 0) return {};
    args.q.tensor = In(run.input(kQuery));
    if (rotation.pairs > 0) {
      args.q.tensor.data = run.scratch();
      TENON_CHECK(Launched(
          Rotate(run.stream(), copy(kQuery, {run.scratch(), args.q.tensor.type}, queries_))));
    }
    args.k.tensor = In(run.output(kPresentKey));
    args.v.tensor = In(run.output(kPresentValue));
    args.y.tensor = In(run.output(kY));
    args.addend.tensor = In(run.input(kBias));
    args.sinks = In(run.input(kSinks));
    return Launched(Attend(run.stream(), args));
  }

  std::array<Heads, 3> fresh_{};
  Heads queries_{};  // After any rotation, which puts them in the scratch.
  Heads cache_{};
  int64_t past_rows_ = 0;
  Rotation rotation_{};
  AttentionArgs args_{};
};

Status Lower(Lowering& op) {
  TENON_TRY(const Options options, Options::Parse(op.node()));
  return op.Emit(
      [=](PrepareContext& context) { return GroupQueryAttention::Prepare(context, options); },
      {.read_in_prepare = {kTotalLength}});
}

}  // namespace

void AddGroupQueryAttention(OpTable& ops) { ops.Add(kit::kGroupQueryAttention, Lower, Accept); }

}  // namespace tenon::gpu
