// com.microsoft's GroupQueryAttention. Its cache has a capacity, of which each sample fills its own
// share. A run first appends the new keys and values, in place if it can, and then attends.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "cpu/ops/multi_head.h"
#include "cpu/ops/rotary.h"
#include "kit/group_query.h"
#include "kit/transformer_schemas.h"

namespace tenon::cpu {
namespace {

using kit::Heads;

using Options = kit::GroupQueryAttributes;
using Input = kit::GroupQueryInput::Index;
using enum kit::GroupQueryInput::Index;
using enum kit::GroupQueryOutput::Index;

const char* NameOf(size_t input) { return kit::GroupQueryInput::NameOf(input); }

// How the past and the present cache hold the rows of one head.
struct RowCoding {
  int64_t row_bytes() const {
    return bits == 0 ? size * int64_t{sizeof(float)} : (size * bits + 7) / 8;
  }

  void Decode(const uint8_t* from, int64_t rows, float* to) const {
    if (bits == 0) {
      std::memcpy(to, from, rows * row_bytes());
      return;
    }
    for (int64_t row = 0; row < rows; ++row, from += row_bytes(), to += size) {
      for (int64_t i = 0; i < size; ++i) {
        const int code =
            bits == 8 ? static_cast<int8_t>(from[i]) : (from[i / 2] >> i % 2 * 4 & 15) - 8;
        to[i] = static_cast<float>(code) * scales[i * scale_step];
      }
    }
  }

  void Encode(const float* from, int64_t rows, uint8_t* to) const {
    if (bits == 0) {
      std::memcpy(to, from, rows * row_bytes());
      return;
    }
    std::fill_n(to, rows * row_bytes(), 0);
    for (int64_t row = 0; row < rows; ++row, from += size, to += row_bytes()) {
      for (int64_t i = 0; i < size; ++i) {
        const int code = CodeOf(from[i], i);
        to[i * bits / 8] |= static_cast<uint8_t>(bits == 8 ? code : (code + 8) << i % 2 * 4);
      }
    }
  }

  // Leaves what encoding and decoding would.
  void Round(float* data, int64_t rows) const {
    for (int64_t row = 0; bits != 0 && row < rows; ++row, data += size) {
      for (int64_t i = 0; i < size; ++i) {
        data[i] = static_cast<float>(CodeOf(data[i], i)) * scales[i * scale_step];
      }
    }
  }

  int CodeOf(float value, int64_t channel) const {
    const auto limit = static_cast<float>(1 << (bits - 1));
    const float code = std::nearbyint(value / scales[channel * scale_step]);
    return std::isnan(code) ? 0 : static_cast<int>(std::clamp(code, -limit, limit - 1));
  }

  int64_t bits;  // As GroupQueryAttributes::cache_bits.
  int64_t size;
  const float* scales;
  int64_t scale_step;
};

// Positions in one sample's sequence.
struct Progress {
  int64_t first_query;
  int64_t cached;  // The end of the past.
  int64_t total;   // The end of the tokens that this run adds.
  // Those of row 0 in the three buffers.
  int64_t past_origin;
  int64_t working_origin;
  int64_t present_origin;
};

class GroupQueryAttention {
 public:
  static Result<Task> Prepare(PrepareContext& context, Isa isa, const Options& options) {
    GroupQueryAttention attention(options);
    TENON_CHECK(attention.FindHeads(context));
    if (options.rotates) TENON_CHECK(attention.PlanRotation(context, isa));
    for (size_t i = 0; i < 2; ++i) TENON_CHECK(attention.PlanCache(context, i));
    const MultiHead::Operands operands{
        {{attention.queries_}, {attention.working_[0]}, {attention.working_[1]}}};
    TENON_TRY(const MultiHead heads,
              MultiHead::Plan(context, isa, operands, false, attention.scratch_));
    TENON_CHECK(attention.PlanScores(context));
    return [=](RunContext& run) { return attention.Run(run, heads); };
  }

 private:
  explicit GroupQueryAttention(const Options& options) : options_(options) {}

  Status FindHeads(const PrepareContext& context) {
    TENON_TRY(const auto found, options_.FindHeads(context));
    const auto placed = [&](size_t i) {
      return PlacedHeads(found[i], PlacedHeads::kInput, context.input(kKey) ? i : size_t{kQuery});
    };
    queries_ = given_queries_ = placed(0);
    fresh_ = {placed(1), placed(2)};
    TENON_TRY(total_, options_.ReadTotalLength(context, queries_));
    return {};
  }

  Result<PlacedHeads> TakeScratch(const Heads& like, int64_t length) {
    TENON_TRY(const int64_t count, kit::CountElements(like.WithLength(length).shape()));
    Heads heads = Heads::Planar(like.batch, like.count, length, like.size);
    heads.offset = std::exchange(scratch_, scratch_ + count);
    return PlacedHeads(heads, PlacedHeads::kScratch);
  }

  Status PlanRotation(const PrepareContext& context, Isa isa) {
    TENON_TRY(rotation_, Rotation::Of(isa, context.input(kCos), context.input(kSin), queries_.size,
                                      options_.interleaved));
    if (const Tensor ids = context.input(kPositionIds)) {
      TENON_CHECK(kit::ExpectShape(NameOf(kPositionIds), ids.shape(),
                                   Shape{queries_.batch, queries_.length}));
      ids_count_on_ = total_ == queries_.length && !context.input(kQueryLengths);
    }
    TENON_TRY(queries_, TakeScratch(queries_, queries_.length));
    return {};
  }

  // `index` is 0 for keys and 1 for values.
  Status PlanCache(PrepareContext& context, size_t index) {
    const Heads& fresh = fresh_[index];
    const size_t input = kPastKey + index;
    const int64_t width = options_.cache_bits == 4 ? (fresh.size + 1) / 2 : fresh.size;
    const auto shape_for = [&](int64_t rows) {
      return Shape{fresh.batch, fresh.count, rows, width};
    };
    const Tensor past = context.input(input);
    if (past) {
      TENON_CHECK(kit::ExpectRank(NameOf(input), past.shape(), 4));
      past_rows_ = context.input(kPastKey).dim(2);
      TENON_CHECK(kit::ExpectShape(NameOf(input), past.shape(), shape_for(past_rows_)));
    }
    if (options_.evicts && past_rows_ < *options_.window) {
      return InvalidArgument("input \"{}\": expected room for a window of {}, found {} rows",
                             NameOf(input), *options_.window, past_rows_);
    }
    if (const Tensor scales = context.input(kKeyScale + index)) {
      const bool is_one = options_.scales[index] == Options::Scales::kPerTensor;
      if (const int64_t count = is_one ? 1 : fresh.count * fresh.size;
          scales.element_count() != count) {
        return InvalidArgument("input \"{}\": expected a size of {}, found shape {}",
                               NameOf(kKeyScale + index), count, scales.shape());
      }
    }

    present_rows_ = options_.evicts ? past_rows_ : std::max(past_rows_, total_);
    const size_t output = kPresentKey + index;
    if (options_.has_present[index]) {
      TENON_CHECK(kit::CountElements(shape_for(present_rows_)).status());
      context.SetOutputShape(output, shape_for(present_rows_));
      if (past && present_rows_ == past_rows_) context.AllowOverwrite(output, input);
    }
    // A step of several tokens may evict keys that its first queries still see.
    is_staged_ = options_.evicts && fresh.length > 1;
    const int64_t rows = options_.evicts ? past_rows_ + (is_staged_ ? fresh.length : 0) : total_;
    if (options_.has_present[index] && !is_staged_ && options_.cache_bits == 0) {
      const Heads present = Heads::Planar(fresh.batch, fresh.count, present_rows_, fresh.size);
      working_[index] = {present.WithLength(rows), PlacedHeads::kOutput, output};
      return {};
    }
    TENON_TRY(working_[index], TakeScratch(fresh, rows));
    return {};
  }

  Status PlanScores(PrepareContext& context) {
    Shape shape{queries_.batch, queries_.count, queries_.length, total_};
    if (options_.scores != Options::Scores::kNone) {
      TENON_CHECK(kit::CountElements(shape).status());
      context.SetOutputShape(kScores, shape);
      TENON_TRY(scores_, ScoreStrides::Of("output_qk", shape, shape));
    }
    if (const Tensor bias = context.input(kBias)) {
      TENON_CHECK(kit::ExpectRank(NameOf(kBias), bias.shape(), 4));
      shape.back() = std::max(total_, bias.dim(3));
      TENON_TRY(bias_, ScoreStrides::Of(NameOf(kBias), bias.shape(), shape));
    }
    const Tensor sinks = context.input(kSinks);
    return sinks ? kit::ExpectShape(NameOf(kSinks), sinks.shape(), Shape{queries_.count})
                 : Status();
  }

  Progress ProgressOf(const RunContext& run, int64_t sample) const {
    const int64_t total = int64_t{run.input(kLastPositions).data<int32_t>()[sample]} + 1;
    const Tensor lengths = run.input(kQueryLengths);
    const int64_t first_query =
        total - (lengths ? lengths.data<int32_t>()[sample] : std::min(queries_.length, total));
    const int64_t cached = fresh_[0].length == 0 ? total : first_query;
    return {.first_query = first_query,
            .cached = cached,
            .total = total,
            .past_origin = options_.Evicted(cached, past_rows_),
            .working_origin = options_.Evicted(is_staged_ ? cached : total, past_rows_),
            .present_origin = options_.Evicted(total, past_rows_)};
  }

  Status CheckSample(const RunContext& run, int64_t sample) const {
    const Progress progress = ProgressOf(run, sample);
    if (progress.total < 1 || progress.total > total_) {
      return InvalidArgument("input \"seqlens_k\": expected 0 to {}, found {}", total_ - 1,
                             progress.total - 1);
    }
    const int64_t queries = progress.total - progress.first_query;
    if (const int64_t most = std::min(queries_.length, progress.total);
        queries < 0 || queries > most) {
      return InvalidArgument("input \"query_seqlens\": expected 0 to {}, found {}", most, queries);
    }
    if (const int64_t rows = progress.cached - progress.past_origin; rows > past_rows_) {
      return InvalidArgument(
          R"(input "past_key": expected the {} tokens that "seqlens_k" implies, found {})", rows,
          past_rows_);
    }
    for (int64_t token = 0; rotation_ && token < queries; ++token) {
      // An id that counts on is checked for token 0 first, so later sums cannot overflow.
      TENON_CHECK(rotation_->ExpectPositions(PositionOf(run, progress, sample, token), 1));
    }
    return {};
  }

  int64_t PositionOf(const RunContext& run, const Progress& progress, int64_t sample,
                     int64_t token) const {
    const auto* const ids = run.input(kPositionIds).data<int64_t>();
    if (ids == nullptr) return progress.first_query + token;
    return ids_count_on_ ? ids[0] + token : ids[sample * queries_.length + token];
  }

  // Copies a head's new tokens to consecutive rows. Those beyond the sample's end are padding.
  void CopyTokens(const RunContext& run, const Progress& progress, const PlacedHeads& from,
                  int64_t sample, int64_t head, int64_t count, bool rotates, float* to) const {
    const auto rows = from.From<const float>(run, sample, head);
    for (int64_t token = 0; token < count; ++token, to += from.size) {
      if (rotates && progress.first_query + token < progress.total) {
        rotation_->Apply(run.input(kCos), run.input(kSin), PositionOf(run, progress, sample, token),
                         rows.Row(0, token), to);
      } else {
        std::copy_n(rows.Row(0, token), from.size, to);
      }
    }
  }

  // Fills one head of the working and the present cache. The latter may be the past one.
  void Append(const RunContext& run, const Progress& progress, size_t index, int64_t sample,
              int64_t head) const {
    const PlacedHeads& fresh = fresh_[index];
    const int64_t scale_step = options_.scales[index] == Options::Scales::kPerChannel ? 1 : 0;
    const RowCoding coding{
        options_.cache_bits, fresh.size,
        run.input(kKeyScale + index).data<float>() + head * fresh.size * scale_step, scale_step};
    const int64_t row_bytes = coding.row_bytes();
    const int64_t number = sample * fresh.count + head;
    const auto* const past =
        run.input(kPastKey + index).data<uint8_t>() + number * past_rows_ * row_bytes;
    const auto past_at = [&](int64_t position) {
      return past + (position - progress.past_origin) * row_bytes;
    };
    const auto working_at = [&](int64_t position) {
      return working_[index]
          .From<float>(run, sample, head)
          .Row(0, position - progress.working_origin);
    };

    const bool works_in_scratch = working_[index].buffer == PlacedHeads::kScratch;
    if (const int64_t first = progress.working_origin;
        works_in_scratch && first < progress.cached) {
      coding.Decode(past_at(first), progress.cached - first, working_at(first));
    }
    uint8_t* present = nullptr;
    const int64_t kept = std::max<int64_t>(progress.cached - progress.present_origin, 0);
    if (options_.has_present[index]) {
      present =
          run.output(kPresentKey + index).data<uint8_t>() + number * present_rows_ * row_bytes;
      if (kept > 0 && present != past_at(progress.present_origin)) {
        std::memmove(present, past_at(progress.present_origin), kept * row_bytes);
      }
    }

    const int64_t added = progress.total - progress.cached;
    CopyTokens(run, progress, fresh, sample, head, added, index == 0 && options_.rotates,
               working_at(progress.cached));
    if (present != nullptr) {
      const int64_t filled = progress.total - progress.present_origin;
      if (works_in_scratch) {
        coding.Encode(working_at(progress.present_origin + kept), filled - kept,
                      present + kept * row_bytes);
      }
      if (present != past || present_rows_ != past_rows_) {
        std::fill(present + filled * row_bytes, present + present_rows_ * row_bytes, 0);
      }
    }
    coding.Round(working_at(progress.cached), added);
  }

  // Readies one head of keys and values, and the queries that read it.
  void Stage(const RunContext& run, int64_t sample, int64_t head) const {
    const Progress progress = ProgressOf(run, sample);
    Append(run, progress, 0, sample, head);
    Append(run, progress, 1, sample, head);
    const int64_t group = options_.heads / options_.kv_heads;
    for (int64_t i = head * group; options_.rotates && i < (head + 1) * group; ++i) {
      CopyTokens(run, progress, given_queries_, sample, i, queries_.length, true,
                 queries_.From<float>(run, sample, i).data);
    }
  }

  void Configure(const RunContext& run, AttentionGroup<float>& group, int64_t sample,
                 int64_t head) const {
    static constexpr float kSmoothScore = 0;
    const Progress progress = ProgressOf(run, sample);
    group.scale = static_cast<float>(kit::ScaleOrDefault(options_.scale, queries_.size));
    group.softcap = options_.softcap;
    auto& bias = group.addends[0] = bias_.From(run.input(kBias).data<float>(), sample, head);
    if (bias) bias.data += progress.working_origin * bias.column_stride;
    if (options_.is_smooth) group.sinks = {&kSmoothScore};
    if (const Tensor sinks = run.input(kSinks)) group.sinks = {sinks.data<float>() + head, 1};
    group.valid_keys = progress.total - progress.working_origin;
    if (options_.is_causal) group.first_position = progress.first_query - progress.working_origin;
    group.window = options_.window;
    group.scores = scores_.From(run.output(kScores).data<float>(), sample, head);
    group.stage = options_.scores == Options::Scores::kBeforeSoftmax ? ScoreStage::kMasked
                                                                     : ScoreStage::kWeights;
  }

  Status Run(const RunContext& run, const MultiHead& heads) const {
    for (int64_t sample = 0; sample < queries_.batch; ++sample)
      TENON_CHECK(CheckSample(run, sample));
    constexpr int64_t kGrain = 1 << 13;
    const Heads& keys = working_[0];
    TENON_CHECK(run.pool().ForRanges(keys.batch * keys.count,
                                     kGrain / (keys.length * keys.size + 1),
                                     [&](int64_t begin, int64_t end) {
                                       for (int64_t i = begin; i < end; ++i)
                                         Stage(run, i / keys.count, i % keys.count);
                                     }));
    return heads.Run<float>(run, [&](AttentionGroup<float>& group, int64_t sample, int64_t head) {
      Configure(run, group, sample, head);
    });
  }

  const Options& options_;
  PlacedHeads given_queries_;
  PlacedHeads queries_;  // After any rotation.
  // These two are for keys and for values. The kernel reads `working_`: the present, or scratch.
  std::array<PlacedHeads, 2> fresh_;
  std::array<PlacedHeads, 2> working_;
  int64_t past_rows_ = 0;
  int64_t present_rows_ = 0;
  int64_t total_ = 0;       // The most tokens that a sample may have.
  bool is_staged_ = false;  // Whether the working buffers keep tokens that the present ones lack.
  std::optional<Rotation> rotation_;
  bool ids_count_on_ = false;  // In a first prompt, only the first of "position_ids" is read.
  ScoreStrides bias_;
  ScoreStrides scores_;
  int64_t scratch_ = 0;  // In floats.
};

Status LowerGroupQueryAttention(Lowering& op, Isa isa) {
  TENON_TRY(const Options options, Options::Parse(op.node()));
  return op.Emit(
      [=](PrepareContext& context) { return GroupQueryAttention::Prepare(context, isa, options); },
      {.read_in_prepare = {kTotalLength}});
}

}  // namespace

void AddGroupQueryAttention(OpTable& ops, Isa isa) {
  ops.Add(kit::kGroupQueryAttention, kit::With(isa, LowerGroupQueryAttention));
}

}  // namespace tenon::cpu
