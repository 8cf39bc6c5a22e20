// Text, on its way in from files and out to a terminal.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

// Writes controls, direction marks and bytes that are not UTF-8 as \xNN, so that text from a file
// cannot drive a terminal.
std::string Printable(std::string_view text);

// Printable, in double quotes.
std::string Quoted(std::string_view text);

// Converts between encodings, named as iconv names them. Fails on text that is not valid.
std::string Recode(std::string_view text, const char* from, const char* to);

std::string Join(std::span<const std::string> items, std::string_view separator = ", ");

// The first few names in quotes, and a count of the others.
std::string Abridged(std::span<const std::string> names);

// The pieces between any of the separators, empty ones included.
std::vector<std::string> Split(std::string_view text, std::string_view separators);

// Empty unless the whole text is a decimal integer that fits.
std::optional<int64_t> ParseInteger(std::string_view text);

// Such as "[2, 3]".
std::string ListText(std::span<const int64_t> numbers);

// Such as "97.4 MiB".
std::string SizeText(int64_t bytes);

// Rows of cells, printed in aligned columns. Every cell is made printable.
class Table {
 public:
  // `alignments` has a '<' or a '>' for each column.
  explicit Table(std::string_view alignments) : alignments_(alignments) {}

  void Add(std::vector<std::string> cells);
  std::string Text(std::string_view indent = "") const;
  // An empty line, the title and the indented rows; or nothing, if there are no rows.
  std::string Section(std::string_view title) const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tenon::cli
