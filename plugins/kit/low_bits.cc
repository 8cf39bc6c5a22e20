#include "kit/low_bits.h"

#include <algorithm>
#include <bit>

namespace tenon::kit {

Result<LowBitFormat> ParseLowBitFormat(const Attributes& attributes, int64_t bits) {
  LowBitFormat format{.bits = bits};
  TENON_TRY(format.depth, attributes.Int("K"));
  TENON_TRY(format.columns, attributes.Int("N"));
  TENON_TRY(format.block_size, attributes.Int("block_size"));
  if (format.block_size < 16 || !std::has_single_bit(static_cast<uint64_t>(format.block_size))) {
    return InvalidModel("attribute \"block_size\": expected a power of two from 16 on, found {}",
                        format.block_size);
  }
  if (!CheckedElementCount(Shape{format.columns, format.depth}) ||
      !CheckedElementCount(Shape{format.columns, format.blocks(), format.block_size})) {
    return InvalidModel(
        "attributes \"N\" and \"K\": expected the sizes of a matrix, found {} and {}",
        format.columns, format.depth);
  }
  return format;
}

Status ExpectCount(const char* name, Dims shape, int64_t count) {
  if (ElementCount(shape) == count) return {};
  return InvalidArgument("input \"{}\": expected {} elements, found shape {}", name, count, shape);
}

Result<MatrixSizes> PlaceLowBitProduct(PrepareContext& context, int64_t depth, int64_t columns) {
  TENON_TRY(const Products products,
            MatMulProducts(context.input(0).shape(), Shape{depth, columns}));
  context.SetOutputShape(0, products.output_shape);
  return products.sizes;
}

Result<LowBitFormat> ParseMatMulNBits(const Node& node) {
  TENON_TRY(const int64_t bits, node.attributes().Int("bits", 4));
  if (bits != 2 && bits != 4 && bits != 8) {
    return NotImplemented("attribute \"bits\": expected 2, 4 or 8, found {}", bits);
  }
  TENON_TRY(const int64_t layout, node.attributes().Int("weight_prepacked", 0));
  if (layout != 0) {
    return NotImplemented("attribute \"weight_prepacked\": expected 0, found {}", layout);
  }
  TENON_TRY(LowBitFormat format, ParseLowBitFormat(node.attributes(), bits));
  format.has_zero_points = node.input(NBitsInput::kZeroPoints) != nullptr;
  return format;
}

bool AreCodesOmitted(const LowBitFormat& format, Dims codes) {
  const Shape full{format.columns, format.blocks(), format.block_size * format.bits / 8};
  const auto fits = [](int64_t found, int64_t size) { return found == 0 || found == size; };
  return ElementCount(codes) == 0 &&
         std::equal(codes.begin(), codes.end(), full.begin(), full.end(), fits);
}

Status CheckLowBitWeights(const LowBitFormat& format, Dims codes, Dims scales, Dims zeros,
                          ElementType zeros_type) {
  TENON_CHECK(ExpectCount("B", codes, format.columns * format.column_bytes()));
  TENON_CHECK(ExpectCount("scales", scales, format.columns * format.blocks()));
  if (!format.has_zero_points) return {};
  const int64_t each =
      zeros_type == ElementType::kUint8 ? (format.blocks() * format.bits + 7) / 8 : format.blocks();
  return ExpectCount("zero_points", zeros, format.columns * each);
}

}  // namespace tenon::kit
