#include "tensorrt/profile.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace tenon::tensorrt {
namespace {

std::optional<Shape> ParseShape(std::string_view text) {
  Shape shape;
  for (const char* at = text.data();; ++at) {
    const auto [end, error] = std::from_chars(at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) return std::nullopt;
    if (end == text.data() + text.size()) return shape;
    if (*end != 'x') return std::nullopt;
    at = end;
  }
}

}  // namespace

bool Profile::Covers(const Shapes& shapes) const {
  const auto at_most = [](const Shape& a, const Shape& b) {
    return std::ranges::equal(a, b, std::less_equal());
  };
  return std::ranges::equal(min, shapes, at_most) && std::ranges::equal(shapes, max, at_most);
}

Profile Profile::Widened(const Shapes& shapes, bool room) const {
  Profile wider{min, shapes, max};
  for (size_t input = 0; input < shapes.size(); ++input) {
    for (size_t axis = 0; axis < shapes[input].size(); ++axis) {
      const int64_t size = shapes[input][axis];
      if (size < min[input][axis])
        wider.min[input][axis] = room ? std::min<int64_t>(size, 1) : size;
      if (size > max[input][axis]) {
        wider.max[input][axis] = room ? static_cast<int64_t>(std::bit_ceil<uint64_t>(size)) : size;
      }
    }
  }
  return wider;
}

Result<NamedShapes> ParseShapes(std::string_view text) {
  NamedShapes shapes;
  while (!text.empty()) {
    const std::string_view entry = text.substr(0, text.find_first_of(",+"));
    text.remove_prefix(std::min(text.size(), entry.size() + 1));
    const size_t mark = entry.find_last_of(":=");  // A name may have colons too.
    const std::optional<Shape> shape = ParseShape(entry.substr(mark + 1));
    if (mark == 0 || mark == std::string_view::npos || !shape) {
      return InvalidArgument(
          R"(expected a name and a shape, such as "image:1x3x224x224", found "{}")", entry);
    }
    if (!shapes.emplace(entry.substr(0, mark), *shape).second) {
      return InvalidArgument("\"{}\" is named twice", entry.substr(0, mark));
    }
  }
  return shapes;
}

}  // namespace tenon::tensorrt
