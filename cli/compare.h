// How far two arrays are apart.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "array.h"
#include "json.h"

namespace tenon::cli {

// Two floats agree if |actual - expected| <= absolute + relative * |expected|. NaN agrees with NaN,
// and an infinity with itself. All other elements must be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  // Counts a smaller |expected| as the mean magnitude in its tensor. A sum that nearly cancels has
  // the rounding error of its terms, so without this a deep model always has elements that differ.
  bool scaled = false;
};

// Admits the rounding that builds up through a deep model that computes in this type.
Tolerance DefaultTolerance(ElementType type);
// The element type of a tensor, of a sequence's members or of a map's values.
ElementType InnermostType(const Array& array);

// Array::Get as a double, and quick for the type that large tensors have.
inline double NearestDouble(const Array& array, int64_t index) {
  if (array.type != ElementType::kFloat32) return static_cast<double>(array.Get(index));
  float value = 0;
  std::memcpy(&value, &array.bytes[index * sizeof value], sizeof value);
  return value;
}

struct Comparison {
  // Such as "expected float32[2], found float32[3]". If it is set, the rest means nothing.
  std::string mismatch;
  int64_t count = 0;      // Of scalars and strings.
  int64_t differing = 0;  // Those beyond the tolerance.

  // The element that is furthest off, measured by the tolerance, even if it agrees. There is none
  // if all are equal.
  Shape place;  // A container's positions come first, and a complex number's part last.
  std::string actual;
  std::string expected;
  double error = 0;           // Infinite for a string, a NaN or an infinity.
  double relative_error = 0;  // As a share of what Tolerance::relative multiplies.

  bool agrees() const { return mismatch.empty() && differing == 0; }
  bool identical() const { return mismatch.empty() && error == 0; }

  // One printable line, such as "3 of 10 differ; at [1, 2] expected 0.5, found 0.75 (off by 0.25)".
  std::string Text() const;
  Json::Members ToJson() const;
};

// Sequences and maps are compared member by member.
Comparison Compare(const Array& actual, const Array& expected, const Tolerance& tolerance);

}  // namespace tenon::cli
