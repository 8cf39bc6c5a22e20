// The simulated device computes with a private copy of the CPU provider, whose host it plays.
#pragma once

#include <tenon/plugin/provider.h>

#include <memory>
#include <string>
#include <vector>

#include "monitor.h"

namespace tenon::simulated {

struct StepSettings {
  int32_t device;
  std::shared_ptr<Monitor> monitor;
  // The name of an operator, a node or a step. The steps that stand for it spoil their outputs.
  std::string wrong;
  std::string nan;
};

class BorrowedCpu {
 public:
  static Result<BorrowedCpu> Create(StepSettings settings);
  static std::vector<plugin::OperatorSupport> ListOperators();

  // For each node, why the CPU refuses it. Empty for one that it takes.
  Result<std::vector<std::string>> Refusals(const TenonGraph& graph) const;
  // Adds the CPU's steps, changed to queue their work on the stream.
  Status Compile(const TenonGraph& partition, plugin::Builder& builder) const;

 private:
  std::shared_ptr<const TenonProvider> provider_;
  StepSettings settings_;
};

}  // namespace tenon::simulated
