// Runs a few small models on a provider, in a child process.
#pragma once

#include <string>
#include <vector>

#include "probe.h"

namespace tenon::cli {

struct SelfTest {
  struct Case {
    std::string op_type;
    std::string result;  // "passed", "refused" or "failed".
    std::string detail;  // Why it did not pass.
  };

  std::vector<Case> cases;  // They end with the one in which the provider died, if it did.
  bool died = false;
  std::string output;  // The end of what it printed.

  // The operators that have this result.
  std::vector<std::string> Having(std::string_view result) const;
};

// Compares `provider`, with no fallback, to `cpu`; and cpu itself to known answers. `options` is
// empty, or such as ":device=GPU".
SelfTest RunSelfTest(const Probe& provider, const std::string& options, const Probe& cpu,
                     double timeout);

}  // namespace tenon::cli
