// ONNX's Attention, the node that FuseAttention makes, and RotaryEmbedding.
#include "kit/attention.h"

#include "gpu/ops/heads.h"
#include "gpu/ops/movement.h"
#include "kit/fusions.h"
#include "kit/rotary.h"
#include "kit/stacked_attention.h"
#include "kit/transformer_schemas.h"

namespace tenon::gpu {
namespace {

using kit::Heads;

// ---- Attention ----

class Attention {
 public:
  static Status Accept(const TenonNode& node) {
    const auto has = [](plugin::ValueList values, size_t i) {
      return i < values.size() && values[i];
    };
    const plugin::ValueList inputs = plugin::Inputs(node);
    const plugin::ValueList outputs = plugin::Outputs(node);
    if (has(inputs, kPastKey) && !(has(outputs, kPresentKey) && has(outputs, kPresentValue))) {
      return NotImplemented("a past without the present outputs is not implemented");
    }
    if (has(inputs, kMask)) {
      TENON_CHECK(
          kit::ExpectType(plugin::ElementTypeOf(*inputs[kMask]), kFloats | ElementType::kBool)
              .In("input \"attn_mask\""));
    }
    TENON_TRY(const int64_t precision, Attributes(node).Int("softmax_precision", 0));
    return precision == TENON_FLOAT64 ? NotImplemented("a softmax in float64 is not implemented")
                                      : Status();
  }

  static Status Lower(Lowering& op) {
    TENON_TRY(const auto attributes, kit::AttentionAttributes::Parse(op.node()));
    return op.Emit(Attention(attributes));
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(auto heads, attributes_.FindHeads(context));
    auto& [q, k, v] = heads;
    TENON_CHECK(kit::ExpectMatchingHeads(q, k, v));
    const int64_t fresh_keys = k.length;
    TENON_TRY(Task join_keys, PlanCache(context, "past_key", 0, k));
    TENON_TRY(Task join_values, PlanCache(context, "past_value", 1, v));
    TENON_TRY(AttentionArgs placed, PlaceHeads(context, q, k, v, context.input(kQ).rank() == 4));
    placed.scale = static_cast<float>(attributes_.ScaleFor(q.size));
    placed.softcap = attributes_.softcap;
    placed.zero_weights = AttentionArgs::ZeroWeights::kIfAllMasked;
    placed.lengths = {{}, 0, 0, k.length, kValidKeys};
    if (attributes_.is_causal) placed.order = AttentionArgs::Order::kAfterPast;
    placed.past = k.length - fresh_keys;
    placed.stage = static_cast<AttentionArgs::Stage>(attributes_.score_stage);
    Shape scores{q.batch, q.count, q.length, k.length};
    TENON_TRY(placed.unmasked_keys, attributes_.PrepareScores(context, scores));
    if (const Tensor mask = context.input(kMask)) {
      scores.back() = placed.unmasked_keys;
      TENON_TRY(MaskIn(placed, mask), PlaceOverScores("attn_mask", mask.shape(), scores));
    }
    return [placed, join_keys = std::move(join_keys),
            join_values = std::move(join_values)](RunContext& run) -> Status {
      TENON_CHECK(join_keys(run));
      TENON_CHECK(join_values(run));
      return placed.heads * placed.queries > 0 ? Run(run, placed) : Status();
    };
  }

 private:
  using enum kit::AttentionAttributes::Input;
  using enum kit::AttentionAttributes::Output;

  explicit Attention(const kit::AttentionAttributes& attributes) : attributes_(attributes) {}

  static HeadMatrices& MaskIn(AttentionArgs& args, Tensor mask) {
    return mask.type() == ElementType::kBool ? args.condition : args.addend;
  }

  // Plans the present keys (0) or values (1). With a past, `heads` become those of the present.
  static Result<Task> PlanCache(PrepareContext& context, const char* name, size_t index,
                                Heads& heads) {
    if (context.output_count() <= kPresentKey + index) return Task();
    const Tensor given = context.input(kPastKey + index);
    TENON_TRY(const Heads past,
              given ? kit::CacheOf(name, given.shape(), heads) : heads.WithLength(0));
    TENON_CHECK(kit::CountElements(heads.WithLength(past.length + heads.length).shape()).status());
    const Heads present =
        Heads::Planar(heads.batch, heads.count, past.length + heads.length, heads.size);
    context.SetOutputShape(kPresentKey + index, present.shape());
    std::vector<kit::BoxCopy> copies;
    const auto add = [&](size_t input, const Heads& from, int64_t first_row) {
      if (ElementCount(from.shape()) == 0) return;
      copies.push_back({input, kPresentKey + index, from.shape(),
                        kit::Placement{{from.batch_stride, from.head_stride, from.row_stride, 1}},
                        kit::Placement{kit::StridesOf(present.shape()), first_row * heads.size}});
    };
    add(kPastKey + index, past, 0);
    add(kK + index, heads, past.length);
    if (given) heads = present;
    return PlanCopies(context.input(kK + index).type(), copies);
  }

  static Status Run(const RunContext& run, AttentionArgs args) {
    const bool has_past{run.input(kPastKey)};
    args.q.tensor = In(run.input(kQ));
    args.k.tensor = In(has_past ? run.output(kPresentKey) : run.input(kK));
    args.v.tensor = In(has_past ? run.output(kPresentValue) : run.input(kV));
    args.y.tensor = In(run.output(kY));
    if (const Tensor mask = run.input(kMask)) MaskIn(args, mask).tensor = In(mask);
    args.scores = Out(run.output(kScores));
    args.lengths.numbers = In(run.input(kValidKeys));
    if (run.input(kValidKeys)) {
      TENON_TRY(args.fault, FaultOf(run));
    }
    return Launched(Attend(run.stream(), args));
  }

  kit::AttentionAttributes attributes_;
};

// ---- The fused node ----

Result<Task> PrepareStacked(PrepareContext& context, const kit::StackedAttention& attributes) {
  using enum kit::StackedAttention::Input;
  TENON_TRY(const std::vector<kit::Stack> stacks, attributes.Prepare(context));
  const kit::Stack& y = stacks.back();
  if (ElementCount(y.shape) == 0) return Task();
  AttentionArgs placed{.heads = ElementCount(y.batch()),
                       .queries = y.rows(),
                       .keys = stacks[kV].rows(),
                       .depth = stacks[kQ].columns(),
                       .value_depth = y.columns(),
                       .scalar_count = static_cast<int>(attributes.exponents.size()),
                       .fill_if = attributes.fill_if};
  const kit::Stack* stack = stacks.data();
  for (HeadMatrices* matrices :
       {&placed.q, &placed.k, &placed.v, &placed.addend, &placed.condition, &placed.y}) {
    TENON_TRY(const Walk heads, MakeWalk(y.batch(), stack->strides));
    *matrices = {{}, heads, stack->row_stride(), stack->column_stride()};
    ++stack;
  }
  std::swap(placed.k.row_stride, placed.k.column_stride);  // This K has a column for each key.
  for (int i = 0; i < placed.scalar_count; ++i) placed.divides[i] = attributes.exponents[i] < 0;
  if (attributes.zero_nans) placed.zero_weights = AttentionArgs::ZeroWeights::kIfNan;
  return [placed](RunContext& run) {
    AttentionArgs args = placed;
    size_t input = 0;
    for (HeadMatrices* matrices : {&args.q, &args.k, &args.v, &args.addend, &args.condition}) {
      matrices->tensor = In(run.input(input++));
    }
    args.y.tensor = In(run.output(0));
    args.fill = In(run.input(kFill));
    for (int i = 0; i < args.scalar_count; ++i) args.scalars[i] = In(run.input(kFirstScalar + i));
    return Launched(Attend(run.stream(), args));
  };
}

Status LowerStacked(Lowering& op) {
  static_assert(AttentionArgs::kMostScalars == kit::kMostAttentionScalars);
  TENON_TRY(const auto attributes, kit::StackedAttention::Parse(op.attributes()));
  return op.Emit([=](PrepareContext& context) { return PrepareStacked(context, attributes); });
}

// ---- RotaryEmbedding ----

Status LowerRotary(Lowering& op) {
  TENON_TRY(const auto attributes, kit::RotaryAttributes::Parse(op.node()));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const auto place, attributes.Prepare(context));
    if (context.input(0).element_count() == 0) return Task();
    return [=](RunContext& run) -> Status {
      const Rotation rotation{In(run.input(attributes.cos_input)),
                              In(run.input(attributes.cos_input + 1)),
                              place.tables.positions,
                              place.tables.pairs,
                              attributes.interleaved,
                              In(run.input(attributes.ids_input)),
                              static_cast<int64_t>(attributes.ids_input),
                              place.sample_stride,
                              place.counts_on};
      TENON_TRY(const Fault fault, FaultOf(run));
      return Launched(Rotate(run.stream(), {In(run.input(0)),
                                            RowsOf(place.x),
                                            Out(run.output(0)),
                                            RowsOf(place.x),
                                            rotation,
                                            {},
                                            fault}));
    };
  });
}

}  // namespace

Result<AttentionArgs> PlaceHeads(PrepareContext& context, const Heads& q, const Heads& k,
                                 const Heads& v, bool planar) {
  TENON_CHECK(kit::ExpectMatchingHeads(q, k, v));
  const Shape shape{q.batch, q.count, q.length, v.size};
  TENON_CHECK(kit::CountElements(shape).status());
  context.SetOutputShape(0, planar ? shape : Shape{q.batch, q.length, q.count * v.size});
  const Heads y = (planar ? Heads::Planar : Heads::Interleaved)(q.batch, q.count, q.length, v.size);

  AttentionArgs args{q.batch * q.count, q.count, q.length, k.length, q.size, v.size};
  const auto place = [&](const Heads& heads, HeadMatrices& matrices) -> Status {
    // A head of keys or values serves a group of query heads.
    const Shape groups{q.batch, heads.count, heads.count > 0 ? q.count / heads.count : 0};
    TENON_TRY(matrices.heads, MakeWalk(groups, Shape{heads.batch_stride, heads.head_stride, 0}));
    matrices.row_stride = heads.row_stride;
    return {};
  };
  TENON_CHECK(place(q, args.q));
  TENON_CHECK(place(k, args.k));
  TENON_CHECK(place(v, args.v));
  TENON_CHECK(place(y, args.y));
  return args;
}

Result<HeadMatrices> PlaceOverScores(std::string_view name, Dims shape, Dims scores) {
  TENON_CHECK(kit::ExpectBroadcastsTo(name, shape, scores));
  const Shape strides = kit::BroadcastStrides(shape, scores.size());
  TENON_TRY(const Walk heads, MakeWalk(scores.first(2), strides));
  return HeadMatrices{{}, heads, strides[2], strides[3]};
}

void AddAttention(OpTable& ops) {
  ops.Add("Attention", Since{23}, kFloats, Attention::Lower, Attention::Accept);
  ops.AddPrivate(kit::kAttention, LowerStacked);
  ops.Add("RotaryEmbedding", Since{23}, kFloats, LowerRotary);
  ops.Add(kit::kMicrosoftRotaryEmbedding, LowerRotary);
}

}  // namespace tenon::gpu
