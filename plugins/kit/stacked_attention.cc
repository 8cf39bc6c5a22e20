#include "kit/stacked_attention.h"

#include <algorithm>

#include "kit/fusions.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

using enum StackedAttention::Input;

Result<Shape> ProductShape(std::string_view name, Dims a, const Stack& b) {
  if (a.back() != b.rows()) {
    return InvalidArgument("input \"{}\": expected {} rows, found shape {}", name, a.back(),
                           b.shape);
  }
  TENON_TRY(Shape shape,
            BroadcastShapes(a.first(a.size() - 2), b.batch()).In("input \"{}\"", name));
  shape.insert(shape.end(), {a.end()[-2], b.columns()});
  TENON_CHECK(CountElements(shape).status());
  return shape;
}

// Makes the checks that MatMul, Where, Add and MatMul would.
Result<Shape> ResultShape(const std::vector<Stack>& inputs) {
  TENON_TRY(Shape scores, ProductShape("K", inputs[kQ].shape, inputs[kK]));
  TENON_TRY(scores, BroadcastShapes(scores, inputs[kCondition].shape).In("condition"));
  TENON_TRY(scores, BroadcastShapes(scores, inputs[kMask].shape).In("mask"));
  return ProductShape("V", scores, inputs[kV]);
}

}  // namespace

Stack::Stack(Dims dims, Dims perm, size_t rank) : shape(rank, 1), strides(rank, 0) {
  const Shape dense = BroadcastStrides(dims, dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    const size_t axis = perm.empty() ? i : perm[i];
    shape[rank - dims.size() + i] = dims[axis];
    if (ElementCount(dims) > 0) strides[rank - dims.size() + i] = dense[axis];
  }
}

Result<StackedAttention> StackedAttention::Parse(const Attributes& attributes) {
  StackedAttention parsed{};
  TENON_TRY(parsed.exponents, attributes.Ints("exponents"));
  TENON_TRY(parsed.zero_nans, attributes.Bool("zero_nans", false));
  TENON_TRY(parsed.fill_if, attributes.Bool("fill_if", false));
  for (size_t i = 0; i < parsed.perms.size(); ++i) {
    TENON_TRY(parsed.perms[i], attributes.Ints(kAttentionPerms[i]));
  }
  return parsed;
}

Result<std::vector<Stack>> StackedAttention::Prepare(PrepareContext& context) const {
  size_t rank = 2;
  for (const Input input : {kQ, kK, kV, kMask, kCondition}) {
    if (context.input(input)) rank = std::max(rank, context.input(input).shape().size());
  }
  std::vector<Stack> inputs;
  for (const Input input : {kQ, kK, kV}) {
    const Dims shape = context.input(input).shape();
    const Shape& perm = perms[input];
    const std::string_view name = std::string_view("QKV").substr(input, 1);
    TENON_CHECK(perm.empty() ? ExpectRankAtLeast(name, shape, 2)
                             : ExpectRank(name, shape, std::ssize(perm)));
    inputs.emplace_back(shape, perm, rank);
  }
  for (const Input input : {kMask, kCondition}) {
    inputs.emplace_back(context.input(input) ? context.input(input).shape() : Dims(), Dims(), rank);
  }
  TENON_CHECK(ExpectOneElement("fill", context.input(kFill)));
  for (size_t i = kFirstScalar; i < context.input_count(); ++i) {
    TENON_CHECK(ExpectOneElement("scale", context.input(i)));
  }
  TENON_TRY(const Shape result, ResultShape(inputs));

  // The output is the result, transposed. Transposing it back gives the strides to write with.
  const Shape& perm = perms.back();
  if (!perm.empty()) TENON_CHECK(ExpectRank("data", result, std::ssize(perm)));
  Shape output = result;
  Shape inverse = perm;
  for (size_t i = 0; i < perm.size(); ++i) {
    output[i] = result[perm[i]];
    inverse[perm[i]] = static_cast<int64_t>(i);
  }
  context.SetOutputShape(0, output);
  inputs.emplace_back(output, inverse, rank);
  return inputs;
}

}  // namespace tenon::kit
