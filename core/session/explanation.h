// What a session tells its users of its nodes and steps.
#pragma once

#include <vector>

#include "graph/resolve.h"
#include "host/operator_catalog.h"
#include "session/placement.h"
#include "session/program.h"

namespace tenon::core {

struct Explanation {
  static constexpr size_t kUnlisted = SIZE_MAX;

  std::vector<NodeInfo> nodes;
  std::vector<StepInfo> steps;
  std::vector<size_t> step_of_listing;  // By Listing::id. Ids past its end are unlisted too.
};

// `program` is what `placement` was compiled to.
Explanation Explain(const Placement& placement, const Program& program,
                    const PluginOperators& operators, const std::vector<RemovedNode>& removed);

}  // namespace tenon::core
