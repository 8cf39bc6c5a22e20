#include "cache/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <memory>

namespace tenon::core {
namespace {

// Small enough to be hashed from the cache that it was read into.
constexpr size_t kPieceBytes = size_t{96} << 10;

}  // namespace

std::string DigestOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  std::string digits;
  for (const uint64_t half : {hash.high64, hash.low64}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[half >> shift & 15];
  }
  return digits;
}

Result<std::string> DigestOf(const Constant& constant, ThreadPool& pool) {
  const size_t size = constant.byte_size();
  Value whole;
  if (constant.in_memory()) {
    TENON_TRY(whole, constant.Load());
  }
  std::vector<std::string> pieces((size + kPieceBytes - 1) / kPieceBytes);
  TENON_CHECK(pool.ForEach(pieces.size(), [&](size_t i) -> Status {
    const size_t begin = i * kPieceBytes;
    const size_t length = std::min(kPieceBytes, size - begin);
    if (constant.in_memory()) {
      pieces[i] = DigestOf({whole.data<char>() + begin, length});
      return {};
    }
    const auto buffer = std::make_unique_for_overwrite<char[]>(length);
    TENON_CHECK(constant.ReadRange(begin, length, buffer.get()));
    pieces[i] = DigestOf({buffer.get(), length});
    return {};
  }));
  std::string all = Format("{} {} ", constant.type(), constant.shape());
  for (const std::string& piece : pieces) all += piece;
  return DigestOf(all);
}

}  // namespace tenon::core
