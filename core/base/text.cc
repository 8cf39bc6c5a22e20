#include "base/text.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace tenon::core {
namespace {

constexpr std::string_view kDigits = "0123456789abcdef";

struct Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // Empty for a byte that is not UTF-8.
};

Character FirstOf(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const Character stray{text.substr(0, 1)};
  if (lead < 0x80) return {stray.bytes, lead};
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return stray;
  uint32_t code = lead & (0x7fU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return stray;
    code = (code << 6) | (byte & 0x3fU);
  }
  const bool is_overlong = code < (length == 4 ? 0x10000U : length == 3 ? 0x800U : 0x80U);
  if (is_overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return stray;
  return {text.substr(0, length), code};
}

bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto [bytes, code] = FirstOf(text);
    text.remove_prefix(bytes.size());
    if (code && !IsControl(*code)) {
      printable += bytes;
      continue;
    }
    for (const unsigned char byte : bytes)
      printable += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return printable;
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto [bytes, code] = FirstOf(text);
    text.remove_prefix(bytes.size());
    if (!code) {
      json += "\\ufffd";
    } else if (IsControl(*code) || code == '"' || code == '\\') {
      json += "\\u";
      for (const int shift : {12, 8, 4, 0}) json += kDigits[(*code >> shift) & 15];
    } else {
      json += bytes;
    }
  }
  return json + '"';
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
