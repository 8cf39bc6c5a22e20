// Tells one build of a plugin from another.
#pragma once

#include <string>

namespace tenon::core {

// Of the library or program that holds `code`: its build id, or else its file's path, size and
// time. Empty if neither can be had.
std::string IdentityOfCode(const void* code);

}  // namespace tenon::core
