// Which integers are safe with OpenVINO. It keeps int64 in 32 bits, does some int32 arithmetic in
// float32, and saturates 8-bit arithmetic where other runtimes wrap. That is harmless for sizes,
// indices and masks, which is what most models use integers for, and wrong for other data.
#pragma once

#include <tenon/plugin/graph.h>

#include <unordered_map>

namespace tenon::openvino {

inline bool FitsIn32Bits(int64_t number) { return number >= INT32_MIN && number <= INT32_MAX; }

bool IsComparison(const TenonNode& node);

// Follows the integers of a graph from where they arise to where they are used.
class IntegerUses {
 public:
  explicit IntegerUses(const TenonGraph& graph);

  // Why the node might give a wrong answer, or null.
  const char* RiskOf(size_t node) const { return risks_[node]; }
  // Whether an int64 value only selects elements or is compared with small numbers, so that
  // clamping it to 32 bits changes nothing.
  bool MayClamp(const TenonValueInfo& value) const { return NeedOf(value) == Need::kClamped; }

 private:
  enum class Range : uint8_t {
    kSmall,    // Sizes, positions, modest constants, and what follows from them alone.
    kChecked,  // It comes from outside, where it is checked.
    kAny,
  };
  enum class Need : uint8_t {
    kClamped,
    kChecked,  // A run may fail on a number that does not fit.
    kExact,
  };

  Range RangeOf(const TenonValueInfo& value) const;
  Need NeedOf(const TenonValueInfo& value) const;
  Range RangeOfData(const TenonNode& node) const;
  void SetRanges(const TenonNode& node);
  // Gives the node's risk, and passes on to its inputs what is needed of them.
  const char* Judge(const TenonNode& node);

  std::unordered_map<ValueId, Range> ranges_;
  std::unordered_map<ValueId, Need> needs_;
  std::vector<const char*> risks_;
};

}  // namespace tenon::openvino
