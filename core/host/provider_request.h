// The user's choice of a provider.
#pragma once

#include <tenon/plugin/result.h>

#include <string>
#include <utility>
#include <vector>

namespace tenon::core {

struct ProviderRequest {
  std::string name;  // In any spelling that CanonicalProviderName accepts.
  std::vector<std::pair<std::string, std::string>> options;
};

// Reads "name:key=value:key=value,name", the form of TENON_PROVIDERS. A backslash makes a comma,
// a colon or a backslash after it a part of the text.
Result<std::vector<ProviderRequest>> ParseProviderList(std::string_view text);

}  // namespace tenon::core
