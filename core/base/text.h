// Small operations on text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::core {

// Writes control characters as \xNN, so that text from a model cannot drive a terminal.
std::string Printable(std::string_view text);

std::string LowerCase(std::string_view ascii);

// Without the white space at its ends.
std::string_view Trimmed(std::string_view text);

// The pieces between separators, without those that are empty.
std::vector<std::string_view> Split(std::string_view text, char separator);

}  // namespace tenon::core
