#include "kit/products.h"

#include <algorithm>

#include "kit/fused_products.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

Status CheckDepths(Dims a, int64_t a_depth, Dims b, int64_t b_depth) {
  if (a_depth == b_depth) return {};
  return InvalidArgument(
      "inputs \"A\" {} and \"B\" {}: expected equal inner dimensions, found {} and {}", a, b,
      a_depth, b_depth);
}

Dims StackOf(Dims shape) { return shape.first(shape.size() - std::min<size_t>(shape.size(), 2)); }

}  // namespace

Products::Operands Products::OperandsOf(int64_t index) const {
  Operands operands;
  for (size_t axis = stack.size(); axis-- > 0; index /= stack[axis]) {
    operands.a += index % stack[axis] * a_strides[axis];
    operands.b += index % stack[axis] * b_strides[axis];
  }
  return operands;
}

Result<Products> MatMulProducts(Dims a, Dims b) {
  TENON_CHECK(ExpectRankAtLeast("A", a, 1));
  TENON_CHECK(ExpectRankAtLeast("B", b, 1));
  TENON_CHECK(CheckDepths(a, a.back(), b, b[StackOf(b).size()]));
  TENON_TRY(const Shape stack, BroadcastShapes(StackOf(a), StackOf(b))
                                   .In("the leading axes of \"A\" {} and \"B\" {}", a, b));

  // A vector is a matrix whose other axis does not reach the output.
  Products products{.sizes = {.depth = a.back()}, .output_shape = stack};
  if (a.size() > 1) products.output_shape.push_back(products.sizes.rows = a[a.size() - 2]);
  if (b.size() > 1) products.output_shape.push_back(products.sizes.columns = b.back());
  TENON_CHECK(CountElements(products.output_shape).status());

  if (ElementCount(StackOf(b)) == 1) {
    products.sizes.rows *= ElementCount(stack);
  } else {
    products.stack = stack;
    products.a_strides = BroadcastStrides(StackOf(a), stack.size());
    products.b_strides = BroadcastStrides(StackOf(b), stack.size());
  }
  return products;
}

Result<Products> GemmProduct(Dims a, Dims b, bool transpose_a, bool transpose_b) {
  TENON_CHECK(ExpectRank("A", a, 2));
  TENON_CHECK(ExpectRank("B", b, 2));
  const MatrixSizes sizes{.rows = a[transpose_a ? 1 : 0],
                          .columns = b[transpose_b ? 0 : 1],
                          .depth = a[transpose_a ? 0 : 1],
                          .transpose_a = transpose_a,
                          .transpose_b = transpose_b};
  TENON_CHECK(CheckDepths(a, sizes.depth, b, b[transpose_b ? 1 : 0]));
  Products product{.sizes = sizes, .output_shape = {sizes.rows, sizes.columns}};
  TENON_CHECK(CountElements(product.output_shape).status());
  return product;
}

Result<ProductAttributes> ProductAttributes::Parse(const Node& node) {
  ProductAttributes parsed{.is_gemm = node.op == "Gemm" || node.op == kFusedGemm};
  TENON_TRY(parsed.transpose_a, node.attributes().Bool("transA", false));
  TENON_TRY(parsed.transpose_b, node.attributes().Bool("transB", false));
  TENON_TRY(parsed.alpha, node.attributes().Float("alpha", 1));
  TENON_TRY(parsed.beta, node.attributes().Float("beta", 1));
  return parsed;
}

Result<Products> ProductAttributes::Prepare(PrepareContext& context, Dims b) const {
  const Dims a = context.input(0).shape();
  TENON_TRY(Products products,
            is_gemm ? GemmProduct(a, b, transpose_a, transpose_b) : MatMulProducts(a, b));
  const Tensor c = context.input(kBiasInput);
  if (c) TENON_CHECK(ExpectBroadcastsTo("C", c.shape(), products.output_shape));
  context.SetOutputShape(0, products.output_shape);
  return products;
}

}  // namespace tenon::kit
