// Listing a folder. The standard library's iterators end the process if they run out of memory.
#pragma once

#include <string>
#include <vector>

namespace tenon::core {

// The paths of what it holds, sorted. Empty if it cannot be read.
std::vector<std::string> ListFolder(const std::string& folder);

}  // namespace tenon::core
