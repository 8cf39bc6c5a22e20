// Inputs made up from a seed. The same flags give the same values on every machine.
#pragma once

#include <tenon/tenon.hpp>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "array.h"
#include "flags.h"

namespace tenon::cli {

class RandomInputs {
 public:
  // Throws UsageError if a flag is malformed.
  explicit RandomInputs(const InputFlags& flags);

  // Gives the symbols in an input's type the sizes that they have in `shape`.
  void Follow(const ArgumentInfo& input, Dims shape);

  // Fails if a flag applies to none of these inputs.
  std::vector<NamedArray> Make(std::span<const ArgumentInfo> inputs);

 private:
  void CheckFlagsApply(std::span<const ArgumentInfo> inputs) const;
  Shape ShapeFor(const ArgumentInfo& input) const;
  Array MakeArray(const ArgumentInfo& input) const;

  int64_t seed_;
  std::map<std::string, int64_t> dims_;      // By symbol, from the flags.
  std::map<std::string, int64_t> followed_;  // By symbol, from other inputs.
  std::map<std::string, Shape> shapes_;
  std::map<std::string, Range> ranges_;
};

}  // namespace tenon::cli
