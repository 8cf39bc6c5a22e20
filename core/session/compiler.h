// From a placed graph to a program.
#pragma once

#include "session/execution.h"
#include "session/placement.h"
#include "session/program.h"

namespace tenon::core {

class Cache;

// Has each provider compile its partitions into steps, in the bodies of control flow too.
Result<Program> Compile(const Placement& placement, const Providers& providers,
                        const Execution& execution, Cache* cache = nullptr);

}  // namespace tenon::core
