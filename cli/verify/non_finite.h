// Follows a NaN or an infinity from an output back to where it arose.
#pragma once

#include <string>
#include <vector>

#include "verify/finding.h"
#include "verify/sessions.h"

namespace tenon::cli::verify {

// Searches the reference, and finds nothing if that has none in `outputs`. Those that reach no
// output, such as a mask's, do not count. A NaN that was made from an infinity is followed by the
// origin of that infinity.
std::vector<Finding> TraceNonFinite(Sessions& sessions, const Names& outputs, NonFinite kind);

}  // namespace tenon::cli::verify
