#include "host/exclusions.h"

#include <algorithm>

#include "base/text.h"
#include "graph/graph.h"

namespace tenon::core {
namespace {

bool Matches(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  // Between two stars, the earliest match leaves the most for the rest.
  for (;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return text.ends_with(pattern);
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
  }
}

}  // namespace

bool Exclusion::Covers(std::string_view name, std::string_view domain,
                       std::string_view op_type) const {
  if (option == kNodesOption) return Matches(pattern, name) || Matches(pattern + "/*", name);
  return Matches(pattern, op_type) || Matches(pattern, OperatorName(domain, op_type));
}

std::vector<Exclusion> ParseExclusions(std::string_view option, std::string value) {
  std::ranges::replace(value, '+', ',');
  std::vector<Exclusion> exclusions;
  for (const std::string_view entry : Split(value, ',')) {
    if (Trimmed(entry).empty()) continue;
    exclusions.push_back({option, std::string(Trimmed(entry))});
  }
  return exclusions;
}

}  // namespace tenon::core
