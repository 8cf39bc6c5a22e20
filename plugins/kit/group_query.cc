#include "kit/group_query.h"

#include "kit/shapes.h"
#include "kit/transformer_schemas.h"

namespace tenon::kit {
namespace {

using enum GroupQueryInput::Index;
using enum GroupQueryOutput::Index;
using Scales = GroupQueryAttributes::Scales;

Status ParseWindow(const Attributes& attributes, GroupQueryAttributes& parsed) {
  TENON_TRY(const int64_t size, attributes.Int("local_window_size", -1));
  if (size > 0 && parsed.is_causal) {
    parsed.window = size;
  } else if (size != -1) {
    return InvalidModel(
        "attribute \"local_window_size\": expected -1, or a positive size if causal, found {}",
        size);
  }
  TENON_TRY(parsed.evicts, attributes.Bool("sliding_window_cache", false));
  if (!parsed.evicts || parsed.window) return {};
  return InvalidModel(R"(attribute "sliding_window_cache" needs a "local_window_size")");
}

Status ParseScores(const Node& node, GroupQueryAttributes& parsed) {
  TENON_TRY(const int64_t mode, node.attributes().Int("qk_output", 0));
  if (node.output(kScores) == nullptr) return {};
  if (mode != 1 && mode != 2) {
    return InvalidModel(R"(attribute "qk_output": expected 1 or 2 for "output_qk", found {})",
                        mode);
  }
  if (parsed.evicts) {
    return NotImplemented(R"("output_qk" is not implemented with "sliding_window_cache")");
  }
  parsed.scores = static_cast<GroupQueryAttributes::Scores>(mode);
  return {};
}

Status ParseCache(const Node& node, GroupQueryAttributes& parsed) {
  TENON_TRY(const int64_t bits, node.attributes().Int("kv_cache_bit_width", 0));
  if (bits != 0 && bits != 4 && bits != 8) {
    return InvalidModel("attribute \"kv_cache_bit_width\": expected 0, 4 or 8, found {}", bits);
  }
  parsed.cache_bits = bits;
  for (size_t i = 0; i < 2; ++i) {
    const char* const name = i == 0 ? "k_quant_type" : "v_quant_type";
    TENON_TRY(parsed.scales[i],
              ParseChoice<Scales>(node.attributes(), name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}));
    if ((parsed.scales[i] != Scales::kNone) != (bits != 0) ||
        (node.input(kKeyScale + i) != nullptr) != (bits != 0)) {
      return InvalidModel(R"(expected all or none of "kv_cache_bit_width", "{}" and "{}")", name,
                          GroupQueryInput::NameOf(kKeyScale + i));
    }
    parsed.has_present[i] = node.output(kPresentKey + i) != nullptr;
  }
  const Value* const past = node.input(kPastKey);
  const ElementType type = bits == 0   ? node.input(kQuery)->type
                           : bits == 8 ? ElementType::kInt8
                                       : ElementType::kUint8;
  return past != nullptr ? ExpectType(past->type, type).In("input \"past_key\"") : Status();
}

}  // namespace

const char* GroupQueryInput::NameOf(size_t input) {
  return kGroupQueryAttention.inputs[input].name;
}

Result<GroupQueryAttributes> GroupQueryAttributes::Parse(const Node& node) {
  const Attributes& attributes = node.attributes();
  GroupQueryAttributes parsed{};
  TENON_TRY(parsed.heads, HeadCount(attributes, "num_heads"));
  TENON_TRY(parsed.kv_heads, HeadCount(attributes, "kv_num_heads"));
  TENON_TRY(parsed.scale, attributes.Float("scale", 0));
  TENON_TRY(parsed.softcap, attributes.Float("softcap", 0));
  TENON_TRY(parsed.is_causal, attributes.Bool("causal", true));
  TENON_TRY(parsed.rotates, attributes.Bool("do_rotary", false));
  TENON_TRY(parsed.interleaved, attributes.Bool("rotary_interleaved", false));
  TENON_TRY(const int64_t smooth, attributes.Int("smooth_softmax", 0));
  parsed.is_smooth = smooth == 1;
  TENON_CHECK(ParseWindow(attributes, parsed));
  TENON_CHECK(ParseScores(node, parsed));
  TENON_CHECK(ParseCache(node, parsed));

  for (const size_t first : {kKey, kPastKey, kCos}) {
    TENON_CHECK(ExpectBothOrNeither(node, first, GroupQueryInput::NameOf(first),
                                    GroupQueryInput::NameOf(first + 1)));
  }
  if (parsed.rotates && node.input(kCos) == nullptr) {
    return InvalidModel(R"(attribute "do_rotary" needs the input "cos_cache")");
  }
  TENON_CHECK(RefuseInput(node, kGroupQueryAttention, kQueryNorm));
  TENON_CHECK(RefuseInput(node, kGroupQueryAttention, kKeyNorm));
  return parsed;
}

Result<std::array<Heads, 3>> GroupQueryAttributes::FindHeads(
    const plugin::PrepareContext& context) const {
  const int64_t counts[] = {heads, kv_heads, kv_heads};
  std::array<Heads, 3> found{};
  const bool is_packed = !context.input(kKey);
  int64_t first = 0;
  for (size_t i = 0; i < 3; first += counts[i++]) {
    const size_t input = is_packed ? kQuery : i;
    const Dims shape = context.input(input).shape();
    TENON_CHECK(ExpectRank(GroupQueryInput::NameOf(input), shape, 3));
    const int64_t count = is_packed ? counts[0] + 2 * counts[1] : counts[i];
    TENON_TRY(const Heads all, Heads::Of(GroupQueryInput::NameOf(input), shape, count));
    found[i] = all.Slice(is_packed ? first : 0, counts[i]);
  }
  const Heads& queries = found[0];
  const Heads& k = found[1];
  TENON_CHECK(ExpectMatchingHeads(queries, k, found[2]));
  if (k.size == 0) return InvalidArgument("input \"query\": expected heads that are not empty");
  // A layer that shares the cache of another brings no keys of its own.
  if (k.length == 0 && queries.length > 1 && evicts) {
    return InvalidArgument("input \"key\": several queries need their keys if the cache evicts");
  }
  const Shape expected{k.batch, k.length == 0 ? 0 : queries.length, k.row_stride};
  for (size_t input = kKey; !is_packed && input <= kValue; ++input) {
    TENON_CHECK(
        ExpectShape(GroupQueryInput::NameOf(input), context.input(input).shape(), expected));
  }
  return found;
}

Result<int64_t> GroupQueryAttributes::ReadTotalLength(const plugin::PrepareContext& context,
                                                      const Heads& queries) const {
  for (const size_t input : {kLastPositions, kQueryLengths}) {
    const Tensor lengths = context.input(input);
    if (lengths && lengths.element_count() != queries.batch) {
      return ExpectShape(GroupQueryInput::NameOf(input), lengths.shape(), Shape{queries.batch});
    }
  }
  TENON_CHECK(ExpectOneElement(GroupQueryInput::NameOf(kTotalLength), context.input(kTotalLength)));
  const int64_t total = *context.input(kTotalLength).data<int32_t>();
  if (const int64_t least = evicts ? 0 : queries.length; total < least) {
    return InvalidArgument("input \"total_sequence_length\": expected at least {}, found {}", least,
                           total);
  }
  return total;
}

// A full cache drops as many tokens at once as it can without losing the window.
int64_t GroupQueryAttributes::Evicted(int64_t tokens, int64_t capacity) const {
  if (!evicts || tokens <= capacity) return 0;
  const int64_t step = capacity - *window + 1;
  return (tokens - capacity + step - 1) / step * step;
}

}  // namespace tenon::kit
