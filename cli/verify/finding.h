// What the searches find.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "array.h"
#include "compare.h"
#include "verify/dataflow.h"

namespace tenon::cli::verify {

enum class NonFinite { kNan, kInfinity };

// The elements of a value that are NaN, or those that are infinite.
struct Census {
  int64_t count = 0;
  Shape first;  // The place of the first.
};

Census TakeCensus(const Array& array, NonFinite kind);

struct Finding {
  enum class Kind {
    kWrong,         // The region gives a wrong result for the inputs that it got.
    kWrongAsGroup,  // The same, but not if any more of its values are looked at.
    kDrift,         // Each node is right for its inputs, yet from here on the values differ.
    kLargestError,  // Of the errors that went into a drift.
    kNan,           // The region makes one, or takes it from `source`.
    kInfinity,
  };

  Kind kind = Kind::kWrong;
  std::string value;
  Region region;  // The nodes that compute `value`. There are none for an input or a weight.
  std::optional<Comparison> comparison;
  std::optional<Census> census;
  std::string source;  // An input or a weight, or empty.
};

}  // namespace tenon::cli::verify
