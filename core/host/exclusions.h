// The operators and nodes that the user keeps off a provider.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::core {

// One entry of the option exclude_ops or exclude_nodes. In its text, * stands for any characters.
struct Exclusion {
  static constexpr const char* kOperatorsOption = "exclude_ops";
  static constexpr const char* kNodesOption = "exclude_nodes";

  std::string_view option;  // One of the two above.
  std::string pattern;

  // An operator may be named with its domain or without. A node's name also covers the names that
  // go on from it with a slash, such as those of the nodes that it expands to.
  bool Covers(std::string_view name, std::string_view domain, std::string_view op_type) const;
  // Such as "exclude_ops=Conv".
  std::string Describe() const { return std::string(option) + "=" + pattern; }
};

// Reads an option's value, whose entries are separated by plus signs or commas.
std::vector<Exclusion> ParseExclusions(std::string_view option, std::string value);

}  // namespace tenon::core
