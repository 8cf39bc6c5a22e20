#pragma once

#include <string_view>

namespace tenon::cli {

// The files in page/ as one document, in which "@REPORT@" stands for the report's JSON.
// embed.cmake writes the definition.
std::string_view PageTemplate();

}  // namespace tenon::cli
