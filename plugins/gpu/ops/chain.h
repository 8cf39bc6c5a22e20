// Elementwise nodes as instructions for one kernel.
#pragma once

#include <optional>

#include "gpu/kernels/elementwise.h"
#include "gpu/ops/families.h"

namespace tenon::gpu {

struct Chain {
  // Truth values can be computed either way.
  enum class Domain { kEither, kFloats, kIntegers };
  struct Source {
    kit::Value* value;
    const char* scalar_name = nullptr;  // Set for one that must be one element, at any rank.
    bool operator==(const Source&) const = default;
  };

  // The index of that input, which is added if it is new.
  int IndexOf(Source source);

  // This chain with `next` after it, which reads this one's `result`. Empty if no kernel can do
  // that.
  std::optional<Chain> Then(const kit::Value& result, const Chain& next) const;

  // Emits the step of the node that it stands for.
  Status Lower(const Lowering& op) const;

  Domain domain = Domain::kEither;
  std::vector<Source> inputs;
  std::vector<Instruction> instructions;
};

// Applies an activation to a tensor of floats, in place.
Status ActivateInPlace(Stream stream, const kit::Activation& activation, Output y, int64_t count);

}  // namespace tenon::gpu
