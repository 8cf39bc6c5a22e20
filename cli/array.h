// Tensors and their containers in the command's own memory, and their elements as numbers.
#pragma once

#include <tenon/plugin/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::cli {

// Holds any element of any numeric type exactly, 64-bit integers included.
using Number = long double;

enum class Kind { kNone, kBool, kSigned, kUnsigned, kFloat, kComplex, kString };

// kNone for a number that is no element type.
Kind KindOf(ElementType type);
// Whether it is bool or an integer type.
bool IsIntegral(ElementType type);

// The most axes that a file may give a tensor. It is NumPy's limit too.
inline constexpr size_t kMaxRank = 64;

// Fails on a shape that no tensor can have.
int64_t CountElements(Dims shape);

// Such as "float32[2, 3]".
std::string Describe(ElementType type, Dims shape);

// A tensor, unless `kind` says otherwise.
struct Array {
  ElementType type = ElementType::kUndefined;
  Shape shape;
  std::string bytes;                    // As ONNX lays them out: row-major, little-endian, packed.
  std::vector<std::string> strings;     // In place of `bytes`, for strings.
  ValueKind kind = ValueKind::kTensor;  // An optional is an empty one.
  std::vector<Array> items;  // A sequence's members, or a map's keys and then its values.

  bool is_tensor() const { return kind == ValueKind::kTensor; }
  // How many scalars, members or entries it has.
  int64_t length() const;

  // The shape of its scalars: a complex tensor has a last axis more, for its two parts.
  Shape ScalarShape() const;
  // The coordinates of scalar `index` in that shape.
  Shape PlaceOf(int64_t index) const;
  // Scalar `index` of an array that does not hold strings.
  Number Get(int64_t index) const;
  // Stores scalar `index`, which must come next; a float is rounded to the nearest.
  // False if the type has no such value.
  bool Append(int64_t index, Number value);
};

// Such as "float32[2, 3]", "sequence of 2" or "map of 3 from string to float32".
std::string Describe(const Array& array);

struct NamedArray {
  std::string name;  // Empty if a file gave it none.
  Array array;
};

// Includes both ends.
struct Range {
  Number low;
  Number high;
};

// The values of an integral type.
Range LimitsOf(ElementType type);

// The shortest text that reads back as the same value of the type, or "NaN" or "[-]Infinity".
std::string ExactText(ElementType type, Number value);

}  // namespace tenon::cli
