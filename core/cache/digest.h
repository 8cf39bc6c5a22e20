// Hashes that tell contents apart. They are quick, and do not resist someone who seeks a collision.
#pragma once

#include <string>

#include "base/thread_pool.h"
#include "graph/constant.h"

namespace tenon::core {

inline constexpr size_t kDigestLength = 32;

// These give so many hexadecimal digits.
std::string DigestOf(std::string_view bytes);
// Of its type, shape and elements, which are numbers. A file is read a little at a time.
Result<std::string> DigestOf(const Constant& constant, ThreadPool& pool);

}  // namespace tenon::core
