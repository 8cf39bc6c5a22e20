// Small operations on text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::core {

// Writes as \xNN what is not UTF-8, controls, and what breaks a line or turns its direction. So
// text from a model cannot drive a terminal, or pass for another line of a log.
std::string Printable(std::string_view text);

// A JSON string, in its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

std::string LowerCase(std::string_view ascii);

// Without the white space at its ends.
std::string_view Trimmed(std::string_view text);

// The pieces between separators, without those that are empty.
std::vector<std::string_view> Split(std::string_view text, char separator);

}  // namespace tenon::core
