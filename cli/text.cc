#include "text.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "error.h"

namespace tenon::cli {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code = -1;  // Negative for a byte that is not UTF-8.
};

Character TakeCharacter(std::string_view& text) {
  utf8proc_int32_t code = -1;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
  const std::string_view bytes = text.substr(0, length > 0 ? length : 1);
  text.remove_prefix(bytes.size());
  return {bytes, code};
}

bool IsPrintable(utf8proc_int32_t code) {
  if (code < 0) return false;
  const utf8proc_category_t category = utf8proc_category(code);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
         category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP;
}

size_t Width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(TakeCharacter(text).code);
  return width;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const Character character = TakeCharacter(text);
    if (IsPrintable(character.code)) {
      printable += character.bytes;
    } else {
      for (const unsigned char byte : character.bytes) printable += fmt::format("\\x{:02x}", byte);
    }
  }
  return printable;
}

std::string Quoted(std::string_view text) { return fmt::format("\"{}\"", Printable(text)); }

std::string Recode(std::string_view text, const char* from, const char* to) {
  // No character grows by more than it does from ASCII to UTF-32.
  std::string result(4 * text.size(), '\0');
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    Fail("this system cannot convert {} to {}", from, to);
  }
  char* in = const_cast<char*>(text.data());
  char* out = result.data();
  size_t in_left = text.size();
  size_t out_left = result.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) Fail("text is not valid {} at byte {}", from, text.size() - in_left);
  result.resize(result.size() - out_left);
  return result;
}

std::string Join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text.append(i > 0 ? separator : "").append(items[i]);
  return text;
}

std::string Abridged(std::span<const std::string> names) {
  constexpr size_t kMostListed = 5;
  std::vector<std::string> quoted;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i)
    quoted.push_back(Quoted(names[i]));
  const size_t others = names.size() - quoted.size();
  return others == 0 ? Join(quoted) : fmt::format("{} and {} more", Join(quoted), others);
}

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  while (true) {
    const size_t end = text.find_first_of(separators);
    pieces.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string ListText(std::span<const int64_t> numbers) {
  std::vector<std::string> items;
  for (const int64_t number : numbers) items.push_back(std::to_string(number));
  return fmt::format("[{}]", Join(items));
}

std::string SizeText(int64_t bytes) {
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = bytes / 1024.0;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

void Table::Add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  cells.resize(alignments_.size());
  rows_.push_back(std::move(cells));
}

std::string Table::Text(std::string_view indent) const {
  std::vector<size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line.append(alignments_[i] == '>' ? padding + row[i] : row[i] + padding).append("  ");
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string Table::Section(std::string_view title) const {
  return rows_.empty() ? "" : fmt::format("\n{}\n{}", title, Text("  "));
}

}  // namespace tenon::cli
