#include "array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

static_assert(std::endian::native == std::endian::little);
static_assert(std::numeric_limits<Number>::digits >= 64);

// A binary floating-point format narrower than float32. The codes here are without a sign.
struct NarrowFloat {
  ElementType type;
  int fraction_bits;
  int bias;
  uint64_t sign;      // The sign's bit. The one format without it has no zero or subnormals.
  uint64_t largest;   // Of the finite codes.
  uint64_t infinity;  // Zero if there is none.
  uint64_t nan;       // Zero if there is none. Some formats spend their negative zero on it.

  double Decode(uint64_t code) const {
    const uint64_t magnitude = code & ~sign;
    const double unit = (code & sign) != 0 ? -1 : 1;
    if (infinity != 0 && magnitude == infinity) return unit * INFINITY;
    if (magnitude > largest || (nan != 0 && code == nan)) return NAN;
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const uint64_t one = uint64_t{1} << fraction_bits;
    if (exponent == 0 && sign != 0) return std::ldexp(unit * magnitude, 1 - bias - fraction_bits);
    return std::ldexp(unit * (one + magnitude % one), exponent - bias - fraction_bits);
  }

  std::optional<uint64_t> Encode(double value) const {
    if (std::isnan(value)) return nan != 0 ? std::optional(nan) : std::nullopt;
    if (sign == 0 && value < Decode(0)) return std::nullopt;
    const uint64_t negative = std::signbit(value) ? sign : 0;
    if (std::isinf(value)) return infinity != 0 ? std::optional(negative | infinity) : std::nullopt;
    const int exponent = std::max(std::ilogb(value), (sign != 0 ? 1 : 0) - bias);
    const auto steps = std::llrint(std::ldexp(std::fabs(value), fraction_bits - exponent));
    // The leading one among the steps adds one to the exponent, and a carry another.
    const uint64_t magnitude = (exponent + bias - 1) * (int64_t{1} << fraction_bits) + steps;
    if (magnitude > largest) return std::nullopt;
    return magnitude == 0 && nan == sign ? 0 : negative | magnitude;
  }
};

constexpr NarrowFloat kNarrowFloats[] = {
    {ElementType::kFloat16, 10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    {ElementType::kBfloat16, 7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    {ElementType::kFloat8E4M3FN, 3, 7, 0x80, 0x7e, 0, 0x7f},
    {ElementType::kFloat8E4M3FNUZ, 3, 8, 0x80, 0x7f, 0, 0x80},
    {ElementType::kFloat8E5M2, 2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    {ElementType::kFloat8E5M2FNUZ, 2, 16, 0x80, 0x7f, 0, 0x80},
    {ElementType::kFloat8E8M0, 0, 127, 0, 0xfe, 0, 0xff},
    {ElementType::kFloat4E2M1, 1, 1, 0x8, 0x7, 0, 0}};

const NarrowFloat* FindNarrowFloat(ElementType type) {
  for (const NarrowFloat& format : kNarrowFloats) {
    if (format.type == type) return &format;
  }
  return nullptr;
}

size_t ScalarBits(ElementType type) {
  return KindOf(type) == Kind::kComplex ? BitsOf(type) / 2 : BitsOf(type);
}

// Empty if the type has no such value. Of a negative integer's code, only the low bits count.
std::optional<uint64_t> Encode(ElementType type, Number value) {
  if (IsIntegral(type)) {
    const auto [low, high] = LimitsOf(type);
    if (value != std::trunc(value) || value < low || value > high) return std::nullopt;
    return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                     : static_cast<uint64_t>(value);
  }
  const auto wide = static_cast<double>(value);
  if (const NarrowFloat* format = FindNarrowFloat(type)) return format->Encode(wide);
  if (ScalarBits(type) == 64) return std::bit_cast<uint64_t>(wide);
  const auto single = static_cast<float>(wide);
  if (std::isinf(single) && !std::isinf(wide)) return std::nullopt;
  return std::bit_cast<uint32_t>(single);
}

}  // namespace

Kind KindOf(ElementType type) {
  using enum ElementType;
  switch (type) {
    case kBool:
      return Kind::kBool;
    case kInt2:
    case kInt4:
    case kInt8:
    case kInt16:
    case kInt32:
    case kInt64:
      return Kind::kSigned;
    case kUint2:
    case kUint4:
    case kUint8:
    case kUint16:
    case kUint32:
    case kUint64:
      return Kind::kUnsigned;
    case kFloat32:
    case kFloat64:
      return Kind::kFloat;
    case kComplex64:
    case kComplex128:
      return Kind::kComplex;
    case kString:
      return Kind::kString;
    default:
      return FindNarrowFloat(type) != nullptr ? Kind::kFloat : Kind::kNone;
  }
}

bool IsIntegral(ElementType type) {
  const Kind kind = KindOf(type);
  return kind == Kind::kBool || kind == Kind::kSigned || kind == Kind::kUnsigned;
}

int64_t CountElements(Dims shape) {
  if (shape.size() > kMaxRank) Fail("expected at most {} axes, found {}", kMaxRank, shape.size());
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) Fail("shape {} is negative or too large", ListText(shape));
  return *count;
}

std::string Describe(ElementType type, Dims shape) {
  return fmt::format("{}{}", NameOf(type), ListText(shape));
}

std::string Describe(const Array& array) {
  if (array.is_tensor()) return Describe(array.type, array.shape);
  if (array.kind == ValueKind::kOptional) return "empty optional";
  if (array.kind == ValueKind::kSequence) return fmt::format("sequence of {}", array.length());
  return fmt::format("map of {} from {} to {}", array.length(), NameOf(array.items[0].type),
                     NameOf(array.items[1].type));
}

int64_t Array::length() const {
  if (is_tensor()) return ElementCount(ScalarShape());
  return kind == ValueKind::kMap ? items[0].length() : std::ssize(items);
}

Shape Array::ScalarShape() const {
  Shape scalars = shape;
  if (KindOf(type) == Kind::kComplex) scalars.push_back(2);
  return scalars;
}

Shape Array::PlaceOf(int64_t index) const {
  Shape place = ScalarShape();
  for (size_t axis = place.size(); axis-- > 0;) {
    const int64_t size = place[axis];
    place[axis] = index % size;
    index /= size;
  }
  return place;
}

Number Array::Get(int64_t index) const {
  const size_t bits = ScalarBits(type);
  uint64_t code = 0;
  std::memcpy(&code, &bytes[index * bits / 8], (bits + 7) / 8);
  if (bits < 8) code = (code >> (index * bits % 8)) % (1U << bits);
  switch (KindOf(type)) {
    case Kind::kBool:
      return code != 0 ? 1 : 0;
    case Kind::kUnsigned:
      return code;
    case Kind::kSigned:
      return static_cast<int64_t>(code << (64 - bits)) >> (64 - bits);
    default:
      if (bits == 64) return std::bit_cast<double>(code);
      if (bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(code));
      return FindNarrowFloat(type)->Decode(code);
  }
}

bool Array::Append(int64_t index, Number value) {
  const std::optional<uint64_t> code = Encode(type, value);
  if (!code) return false;
  const size_t bits = ScalarBits(type);
  if (bits >= 8) {
    bytes.append(reinterpret_cast<const char*>(&*code), bits / 8);
    return true;
  }
  const size_t shift = index * bits % 8;
  if (shift == 0) bytes += '\0';
  bytes.back() |= static_cast<char>((*code % (1U << bits)) << shift);
  return true;
}

Range LimitsOf(ElementType type) {
  if (type == ElementType::kBool) return {0, 1};
  const Number half = uint64_t{1} << (BitsOf(type) - 1);
  if (KindOf(type) == Kind::kSigned) return {-half, half - 1};
  return {0, 2 * half - 1};
}

std::string ExactText(ElementType type, Number value) {
  switch (KindOf(type)) {
    case Kind::kBool:
      return value != 0 ? "true" : "false";
    case Kind::kSigned:
      return std::to_string(static_cast<int64_t>(value));
    case Kind::kUnsigned:
      return std::to_string(static_cast<uint64_t>(value));
    default:
      break;
  }
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  std::string text = ScalarBits(type) == 32 ? fmt::format("{}", static_cast<float>(value))
                                            : fmt::format("{}", static_cast<double>(value));
  // Readers would take "1" for an integer, and "-0" for zero.
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

}  // namespace tenon::cli
