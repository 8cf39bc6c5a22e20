// The two sides of a comparison, opened anew for each set of values that is asked of them.
#pragma once

#include <tenon/tenon.hpp>

#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "array.h"
#include "flags.h"
#include "verify/dataflow.h"

namespace tenon::cli::verify {

using Arrays = std::map<std::string, Array>;

// The reference failed to load or to run.
class ReferenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Only one session exists at a time, so a model that can be run can be verified.
class Sessions {
 public:
  // The reference has the same model, the providers `against`, and no optimisation. The values
  // that are held at one time should take about `memory` bytes at most.
  Sessions(const ModelFlags& tested, const std::string& against, double memory);

  const Dataflow& graph() const { return *graph_; }
  const Names& reference_providers() const { return reference_providers_; }

  // The tested session as it is when nothing more than its outputs is asked of it.
  const ModelInfo& model() const { return model_; }
  bool IsOutput(const std::string& name) const { return outputs_.contains(name); }
  const Names& providers() const { return providers_; }
  const std::vector<NodeReport>& nodes() const { return nodes_; }
  const std::vector<StepInfo>& steps() const { return steps_; }

  // They must outlive the runs.
  void SetInputs(std::span<const NamedValue> inputs) { inputs_ = inputs; }

  Arrays RunTested(std::span<const std::string> names);
  // Its nodes read the tensors among `replaced` in place of what they would have.
  Arrays RunReference(std::span<const std::string> names, const Arrays& replaced = {});

  // As many of the first `names` as are likely to fit in memory, by the runs so far. At least one.
  std::span<const std::string> Batch(std::span<const std::string> names) const;

 private:
  Session OpenReference(SessionOptions options) const;
  Arrays Run(const Session& session, std::span<const std::string> names);

  ModelFlags tested_;
  ModelFlags reference_;
  double memory_;
  std::optional<Dataflow> graph_;
  Names reference_providers_;

  std::optional<Session> untouched_;  // Until the first run.
  ModelInfo model_;
  NameSet outputs_;
  Names providers_;
  std::vector<NodeReport> nodes_;
  std::vector<StepInfo> steps_;

  std::span<const NamedValue> inputs_;
  size_t most_values_ = 0;  // In one run.
  double mean_bytes_ = 1;   // Of a value, in the run where that was greatest.
};

}  // namespace tenon::cli::verify
