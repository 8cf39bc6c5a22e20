// Shapes as a schema writes them, such as "[..., rows, heads * channels]". An axis is one of:
//
//   a name     It has one size throughout the node, from an input or an integer attribute.
//   a formula  Of names and numbers, with + - * / and parentheses. Division rounds down.
//   ?          In an input, any size. In an output, a size that only the kernel knows.
//   ...        Any number of axes, the same throughout the node. At most once in a pattern.
#pragma once

#include <tenon/plugin/dim.h>
#include <tenon/plugin/result.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon::plugin::detail {

// What is known of one node's names.
struct NamedDims {
  struct Entry {
    std::string name;
    Dim dim;
    std::string source;  // For messages, such as: input "x".
  };

  const Entry* Find(std::string_view name) const {
    for (const Entry& entry : entries) {
      if (entry.name == name) return &entry;
    }
    return nullptr;
  }

  Dim Get(std::string_view name) const {
    if (const Entry* entry = Find(name)) return entry->dim;
    throw std::logic_error(Format("\"{}\" is no axis of an input and no integer attribute", name));
  }

  // Notes that `name` is `dim`. A number replaces a symbol, since no run succeeds where they
  // differ.
  Status Bind(const std::string& name, Dim dim, const std::string& source) {
    for (Entry& entry : entries) {
      if (entry.name != name) continue;
      if (entry.dim.Differs(dim)) {
        return InvalidArgument("expected {} like {}, found {}", entry.dim.value(), entry.source,
                               dim.value());
      }
      if (!entry.dim.known() && (dim.known() || entry.dim.value() == TENON_UNKNOWN)) {
        entry = {name, dim, source};
      }
      return {};
    }
    entries.push_back({name, dim, source});
    return {};
  }

  std::vector<Entry> entries;
  std::optional<size_t> ellipsis_rank;  // Its axes are the entries "...0", "...1" and so on.
};

// Evaluates a formula, from which spaces have been trimmed. Throws if it is ill-formed.
class Formula {
 public:
  static Dim Evaluate(std::string_view text, const NamedDims& names) {
    Formula formula(text, names);
    const Dim result = formula.Sum();
    if (!formula.rest_.empty()) formula.Reject();
    return result;
  }

  static bool IsName(std::string_view text) {
    return !text.empty() && !IsDigit(text[0]) && WordLength(text) == text.size();
  }

 private:
  Formula(std::string_view text, const NamedDims& names)
      : text_(text), rest_(text), names_(names) {}

  static bool IsDigit(char c) { return c >= '0' && c <= '9'; }

  static size_t WordLength(std::string_view text) {
    size_t length = 0;
    for (const char c : text) {
      if (!IsDigit(c) && c != '_' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) break;
      ++length;
    }
    return length;
  }

  void SkipSpaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool Take(char c) {
    SkipSpaces();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Dim Sum() {
    for (Dim sum = Product();;) {
      if (Take('+')) {
        sum = sum + Product();
      } else if (Take('-')) {
        sum = sum - Product();
      } else {
        return sum;
      }
    }
  }

  Dim Product() {
    for (Dim product = Operand();;) {
      if (Take('*')) {
        product = product * Operand();
      } else if (Take('/')) {
        product = product / Operand();
      } else {
        return product;
      }
    }
  }

  Dim Operand() {
    if (Take('(')) {
      const Dim inner = Sum();
      if (!Take(')')) Reject();
      return inner;
    }
    const std::string_view word = rest_.substr(0, WordLength(rest_));
    rest_.remove_prefix(word.size());
    if (IsName(word)) return names_.Get(word);
    if (word.empty() || !std::all_of(word.begin(), word.end(), IsDigit)) Reject();
    Dim number = 0;
    for (const char digit : word) number = number * 10 + (digit - '0');
    return number;
  }

  [[noreturn]] void Reject() const {
    throw std::logic_error(Format("expected a name, a formula, ? or ..., found \"{}\"", text_));
  }

  std::string_view text_;
  std::string_view rest_;
  const NamedDims& names_;
};

class ShapePattern {
 public:
  // Throws if `text` is no list in brackets.
  explicit ShapePattern(std::string_view text) : text_(text) {
    if (!text.starts_with('[') || !text.ends_with(']')) {
      throw std::logic_error(Format("expected a shape in brackets, found \"{}\"", text));
    }
    std::string_view rest = Trim(text.substr(1, text.size() - 2));
    for (bool more = !rest.empty(); more;) {
      const size_t comma = rest.find(',');
      axes_.emplace_back(Trim(rest.substr(0, comma)));
      more = comma != std::string_view::npos;
      if (more) rest.remove_prefix(comma + 1);
    }
    if (Count(kEllipsis) > 1) throw std::logic_error(Format("{} has ... twice", text));
  }

  bool has_ellipsis() const { return Count(kEllipsis) > 0; }
  bool has_wildcard() const { return Count(kWildcard) > 0; }

  // Adds the names that an input with this pattern defines, as unknown.
  void Declare(NamedDims& names) const {
    for (const std::string& axis : axes_) {
      if (Formula::IsName(axis) && !names.Find(axis)) names.entries.push_back({axis});
    }
  }

  // Throws if a formula is ill-formed or has a name that is not among `names`.
  void Validate(const NamedDims& names) const {
    for (const std::string& axis : axes_) {
      if (axis != kEllipsis && axis != kWildcard) Formula::Evaluate(axis, names);
    }
  }

  // Learns the names from an input's shape.
  Status Bind(const DimList& shape, const std::string& source, NamedDims& names) const {
    const size_t fixed = axes_.size() - Count(kEllipsis);
    if (has_ellipsis() && !names.ellipsis_rank) {
      if (shape.size() < fixed) {
        return InvalidArgument("expected rank {} or more, found {} (for {})", fixed, shape.size(),
                               text_);
      }
      names.ellipsis_rank = shape.size() - fixed;
    }
    const std::vector<std::string> axes = Expand(names);
    if (shape.size() != axes.size()) {
      return InvalidArgument("expected rank {}, found {} (for {})", axes.size(), shape.size(),
                             text_);
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      if (IsBound(axes[i])) TENON_CHECK(AtAxis(i, names.Bind(axes[i], shape[i], source)));
    }
    return {};
  }

  // For a shape that Bind has accepted, once all inputs have been bound.
  Status CheckFormulas(const DimList& shape, const NamedDims& names) const {
    const DimList expected = *Evaluate(names);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!expected[i].Differs(shape[i])) continue;
      return AtAxis(
          i, InvalidArgument("expected {}, found {}", expected[i].value(), shape[i].value()));
    }
    return {};
  }

  // Empty if even the rank is unknown.
  std::optional<DimList> Evaluate(const NamedDims& names) const {
    if (has_ellipsis() && !names.ellipsis_rank) return std::nullopt;
    DimList shape;
    for (const std::string& axis : Expand(names)) {
      shape.push_back(axis == kWildcard ? Dim()
                      : IsBound(axis)   ? names.Get(axis)
                                        : Formula::Evaluate(axis, names));
    }
    return shape;
  }

 private:
  static constexpr std::string_view kEllipsis = "...";
  static constexpr std::string_view kWildcard = "?";

  static std::string_view Trim(std::string_view text) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    return text;
  }

  static bool IsBound(std::string_view axis) {
    return axis.starts_with(kEllipsis) || Formula::IsName(axis);
  }

  size_t Count(std::string_view axis) const { return std::count(axes_.begin(), axes_.end(), axis); }

  Status AtAxis(size_t axis, const Status& status) const {
    return status.In("axis {} of {}", axis, text_);
  }

  // The axes, with a name for each of the ellipsis's.
  std::vector<std::string> Expand(const NamedDims& names) const {
    std::vector<std::string> axes;
    for (const std::string& axis : axes_) {
      if (axis != kEllipsis) {
        axes.push_back(axis);
        continue;
      }
      for (size_t i = 0; i < *names.ellipsis_rank; ++i) axes.push_back(axis + std::to_string(i));
    }
    return axes;
  }

  std::string text_;
  std::vector<std::string> axes_;
};

}  // namespace tenon::plugin::detail
