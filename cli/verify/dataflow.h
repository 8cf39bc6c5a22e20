// A model's main graph as written: which node computes each value, and from what.
#pragma once

#include <tenon/tenon.hpp>

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "array.h"

namespace tenon::cli::verify {

using Names = std::vector<std::string>;
using NameSet = std::set<std::string>;

// The part of the graph that computes some values from others. Lists are in the order of a run.
struct Region {
  std::vector<size_t> nodes;
  Names values;   // What it is for, and what its nodes pass on to each other.
  Names borders;  // What it reads from other nodes.
  Names sources;  // The inputs and weights that it reads.
};

// Regions list only values that a session can return, which those inside a function are not.
class Dataflow {
 public:
  // `session` must not be optimised.
  explicit Dataflow(const Session& session);

  const NodeReport& node(size_t index) const { return nodes_[index]; }
  // Null for an input or a weight.
  const NodeReport* ProducerOf(const std::string& value) const;
  // Every value that a node computes.
  Names Computed() const;
  // Without repeats. Inputs and weights come first.
  Names InOrder(const NameSet& values) const;

  // The region that computes `targets`. It goes back as far as `borders` and random values, and
  // has a target among its borders if that is in `borders` and another target depends on it.
  Region Behind(std::span<const std::string> targets, const NameSet& borders) const;

  // Whether its node draws random numbers, so that no two sessions agree on it.
  bool IsRandom(const std::string& value) const;
  bool DependsOnRandom(const std::string& value) const;
  // The least precise float type that was computed on the way to a value of `type`.
  ElementType PrecisionOf(const std::string& value, ElementType type) const;

 private:
  struct Facts {
    size_t producer = 0;
    bool is_random = false;
    bool depends_on_random = false;
    ElementType precision = ElementType::kUndefined;
  };

  const Facts* Find(const std::string& value) const;

  std::vector<NodeReport> nodes_;
  std::map<std::string, Facts> values_;  // Those that nodes compute.
};

// The values that pass from one of a session's steps to another. Asking for them undoes no fusion.
NameSet StepBorders(std::span<const NodeReport> nodes);

}  // namespace tenon::cli::verify
