// Builds messages. It is here, and not a formatting library, so that plugins depend on nothing.
#pragma once

#include <tenon/plugin/types.h>

#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

namespace tenon {
namespace detail {

// One argument of Format, as text. Out of line, since it serves error paths.
class Piece {
 public:
  [[gnu::noinline]] explicit Piece(std::string_view text) : text_(text) {}
  explicit Piece(ElementType type) : Piece(NameOf(type)) {}
  explicit Piece(ValueKind kind) : Piece(NameOf(kind)) {}

  template <class T>
    requires std::is_integral_v<T>
  [[gnu::noinline]] explicit Piece(T number) : text_(std::to_string(number)) {}

  [[gnu::noinline]] explicit Piece(double number) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%g", number);
    text_ = digits;
  }

  [[gnu::noinline]] explicit Piece(Dims dims) : text_("[") {
    for (size_t i = 0; i < dims.size(); ++i) {
      if (i > 0) text_ += ", ";
      text_ += std::to_string(dims[i]);
    }
    text_ += ']';
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

[[gnu::noinline]] inline std::string Substitute(std::string_view pattern,
                                                std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) {
    const size_t slot = pattern.find("{}");
    if (slot == std::string_view::npos) break;
    text.append(pattern.substr(0, slot)).append(piece.text());
    pattern.remove_prefix(slot + 2);
  }
  return text.append(pattern);
}

}  // namespace detail

// Replaces each "{}" with the next argument: text, a number, a shape, an element type or a kind.
template <class... Args>
[[gnu::cold]] std::string Format(std::string_view pattern, const Args&... args) {
  return detail::Substitute(pattern, {detail::Piece(args)...});
}

// Appends `item` to a list in a message.
inline void AppendItem(std::string& list, std::string_view item,
                       std::string_view separator = ", ") {
  if (!list.empty()) list += separator;
  list += item;
}

}  // namespace tenon
