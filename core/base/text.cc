#include "base/text.h"

#include <algorithm>

namespace tenon::core {

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const auto byte_at = [&](size_t i) {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  // UTF-8 writes the controls U+0080 to U+009F as C2 80 to C2 9F.
  const auto starts_c1 = [&](size_t i) {
    return byte_at(i) == 0xc2 && (byte_at(i + 1) & 0xe0) == 0x80;
  };
  std::string printable;
  for (size_t i = 0; i < text.size(); ++i) {
    const int byte = byte_at(i);
    if (byte < 0x20 || byte == 0x7f || starts_c1(i) || (i > 0 && starts_c1(i - 1))) {
      printable += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    } else {
      printable += text[i];
    }
  }
  return printable;
}

std::string LowerCase(std::string_view ascii) {
  std::string lower(ascii);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string_view Trimmed(std::string_view text) {
  const size_t begin = text.find_first_not_of(" \t\r\n");
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(" \t\r\n") + 1 - begin);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) pieces.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

}  // namespace tenon::core
