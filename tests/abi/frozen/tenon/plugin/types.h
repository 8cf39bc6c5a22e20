// Element types and shapes: the vocabulary that the core and the plugins share.
#pragma once

#include <tenon/plugin.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tenon {

using ValueId = TenonValueId;
inline constexpr ValueId kNoValue = TENON_NO_VALUE;

enum class ValueKind : int32_t {
  kTensor = TENON_KIND_TENSOR,
  kSequence = TENON_KIND_SEQUENCE,
  kMap = TENON_KIND_MAP,
  kOptional = TENON_KIND_OPTIONAL,
};

// Numbered as TenonElementType.
enum class ElementType : int32_t {
  kUndefined,
  kFloat32,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kFloat64,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2,
};
static_assert(static_cast<int>(ElementType::kInt2) == TENON_INT2);

namespace detail {

struct ElementFacts {
  std::string_view name;
  size_t bits;
};

// clang-format off
inline constexpr ElementFacts kElementFacts[] = {
    {"undefined", 0}, {"float32", 32}, {"uint8", 8}, {"int8", 8}, {"uint16", 16}, {"int16", 16},
    {"int32", 32}, {"int64", 64}, {"string", 8 * sizeof(TenonString)}, {"bool", 8},
    {"float16", 16}, {"float64", 64}, {"uint32", 32}, {"uint64", 64}, {"complex64", 64},
    {"complex128", 128}, {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8},
    {"float8e5m2", 8}, {"float8e5m2fnuz", 8}, {"uint4", 4}, {"int4", 4}, {"float4e2m1", 4},
    {"float8e8m0", 8}, {"uint2", 2}, {"int2", 2}};
// clang-format on

constexpr const ElementFacts& FactsOf(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kElementFacts[index < std::size(kElementFacts) ? index : 0];
}

}  // namespace detail

constexpr std::string_view NameOf(ElementType type) { return detail::FactsOf(type).name; }
// Zero for kUndefined, and for any number that is no element type.
constexpr size_t BitsOf(ElementType type) { return detail::FactsOf(type).bits; }

constexpr std::string_view NameOf(ValueKind kind) {
  switch (kind) {
    case ValueKind::kTensor:
      return "tensor";
    case ValueKind::kSequence:
      return "sequence";
    case ValueKind::kMap:
      return "map";
    case ValueKind::kOptional:
      return "optional";
  }
  return "unknown kind";
}

// clang-format off
template <class T> inline constexpr ElementType kElementTypeOf = ElementType::kUndefined;
template <> inline constexpr ElementType kElementTypeOf<float> = ElementType::kFloat32;
template <> inline constexpr ElementType kElementTypeOf<double> = ElementType::kFloat64;
template <> inline constexpr ElementType kElementTypeOf<int8_t> = ElementType::kInt8;
template <> inline constexpr ElementType kElementTypeOf<int16_t> = ElementType::kInt16;
template <> inline constexpr ElementType kElementTypeOf<int32_t> = ElementType::kInt32;
template <> inline constexpr ElementType kElementTypeOf<int64_t> = ElementType::kInt64;
template <> inline constexpr ElementType kElementTypeOf<uint8_t> = ElementType::kUint8;
template <> inline constexpr ElementType kElementTypeOf<uint16_t> = ElementType::kUint16;
template <> inline constexpr ElementType kElementTypeOf<uint32_t> = ElementType::kUint32;
template <> inline constexpr ElementType kElementTypeOf<uint64_t> = ElementType::kUint64;
template <> inline constexpr ElementType kElementTypeOf<bool> = ElementType::kBool;
template <> inline constexpr ElementType kElementTypeOf<TenonString> = ElementType::kString;
// clang-format on

using Shape = std::vector<int64_t>;
using Dims = std::span<const int64_t>;

// Unchecked: for the shapes of values that exist, and for parts of them.
constexpr int64_t ElementCount(Dims dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

constexpr size_t ByteSize(ElementType type, int64_t element_count) {
  return (static_cast<size_t>(element_count) * BitsOf(type) + 7) / 8;
}

// No tensor's nonzero dimensions multiply to more than this. So the product of any of them, even
// in bits, fits in an int64_t.
inline constexpr int64_t kMaxElements = int64_t{1} << 55;

// Empty if a dimension is negative or the shape exceeds kMaxElements.
constexpr std::optional<int64_t> CheckedElementCount(Dims dims) {
  int64_t nonzero = 1;
  for (const int64_t dim : dims) {
    if (dim < 0 || (dim > 0 && nonzero > kMaxElements / dim)) return std::nullopt;
    if (dim > 0) nonzero *= dim;
  }
  return ElementCount(dims);
}

constexpr bool SameShape(Dims a, Dims b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

inline Shape ToShape(Dims dims) { return {dims.begin(), dims.end()}; }

}  // namespace tenon
