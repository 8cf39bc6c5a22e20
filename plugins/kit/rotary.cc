#include "kit/rotary.h"

#include <algorithm>

#include "kit/shapes.h"
#include "kit/transformer_schemas.h"

namespace tenon::kit {

Result<RotaryTables> RotaryTables::Of(Tensor cos, Tensor sin, int64_t rank, int64_t head_size) {
  TENON_CHECK(ExpectRank("cos_cache", cos.shape(), rank));
  TENON_CHECK(ExpectShape("sin_cache", sin.shape(), cos.shape()));
  const int64_t pairs = cos.shape().back();
  if (pairs > head_size / 2) {
    return InvalidArgument(
        "input \"cos_cache\": expected at most {} columns for heads of size {}, found shape {}",
        head_size / 2, head_size, cos.shape());
  }
  return RotaryTables{ElementCount(cos.shape().first(rank - 1)), pairs};
}

Result<RotaryAttributes> RotaryAttributes::Parse(const Node& node) {
  RotaryAttributes rotary{};
  rotary.is_microsofts = node.op != "RotaryEmbedding";
  rotary.cos_input = rotary.is_microsofts ? 2 : 1;
  rotary.ids_input = rotary.is_microsofts ? 1 : 3;
  const Attributes& attributes = node.attributes();
  TENON_TRY(rotary.heads, OptionalHeadCount(attributes, "num_heads"));
  TENON_TRY(rotary.interleaved, attributes.Bool("interleaved", false));
  TENON_TRY(rotary.rotated_size, attributes.Int("rotary_embedding_dim", 0));
  TENON_CHECK(RefuseAttribute(attributes, "is_packed_batching"));
  TENON_TRY(const float scale, attributes.Float("scale", 1));
  if (scale != 1) return NotImplemented("attribute \"scale\": expected 1, found {}", scale);
  return rotary;
}

Result<RotaryAttributes::Place> RotaryAttributes::Prepare(PrepareContext& context) const {
  const Dims shape = context.input(0).shape();
  const Tensor cos = context.input(cos_input);
  const Tensor ids = context.input(ids_input);
  TENON_TRY(const Heads x, Heads::Of("X", shape, CountHeads(shape, cos.shape())));
  TENON_TRY(const RotaryTables tables,
            RotaryTables::Of(cos, context.input(cos_input + 1), ids ? 2 : 3, x.size));
  if (const int64_t rotated = rotated_size != 0 ? rotated_size : x.size;
      rotated != 2 * tables.pairs) {
    return InvalidArgument(
        "input \"cos_cache\": expected a column for each pair of {} elements, found shape {}",
        rotated, cos.shape());
  }

  Place place{x, tables, x.length};
  if (!ids) {
    if (cos.dim(0) == 1) place.sample_stride = 0;
    const int64_t batch = cos.dim(0) == 1 ? 1 : x.batch;
    TENON_CHECK(ExpectShape("cos_cache", cos.shape(), Shape{batch, x.length, tables.pairs}));
  } else if (is_microsofts && ids.rank() < 2) {
    TENON_CHECK(ExpectOneElement("position_ids", ids));
    place.sample_stride = 0;
    place.counts_on = true;
  } else if (SameShape(ids.shape(), Shape{1, x.length})) {
    place.sample_stride = 0;
  } else {
    TENON_CHECK(ExpectShape("position_ids", ids.shape(), Shape{x.batch, x.length}));
  }
  context.SetOutputShape(0, shape);
  return place;
}

std::optional<int64_t> RotaryAttributes::CountHeads(Dims x, Dims cos) const {
  if (x.size() != 3) return std::nullopt;
  if (heads || !is_microsofts || rotated_size != 0 || cos.empty() || cos.back() == 0) return heads;
  return std::max<int64_t>(x[2] / cos.back() / 2, 1);
}

}  // namespace tenon::kit
