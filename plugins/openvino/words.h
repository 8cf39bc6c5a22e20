// Short lists of names, written as one string.
#pragma once

#include <algorithm>
#include <string_view>

namespace tenon::openvino {

// `words` are separated by spaces.
inline bool IsOneOf(std::string_view word, std::string_view words) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace tenon::openvino
