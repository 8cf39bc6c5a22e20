#include "check/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace tenon::cli::check {
namespace {

bool CanRedraw() {
  const char* const terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t Columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Draw(const std::string& line) { std::fprintf(stderr, "\r%s\x1b[K", line.c_str()); }

}  // namespace

ProgressBar::ProgressBar(std::string_view title, size_t total)
    : title_(title), total_(total), visible_(total > 0 && CanRedraw()) {}

ProgressBar::~ProgressBar() {
  if (visible_) Draw("");
}

void ProgressBar::Show(size_t done, std::string_view current) const {
  if (!visible_) return;
  constexpr size_t kLeastColumnsForBar = 60;
  const size_t columns = Columns();
  const size_t cells = columns / 5;
  const std::string bar = fmt::format("[{:{}}] ", std::string(done * cells / total_, '#'), cells);
  std::string line =
      fmt::format("{} {}{}/{} {}% {} left  ", title_, columns >= kLeastColumnsForBar ? bar : "",
                  done, total_, done * 100 / total_, TimeLeft(done));
  // In ASCII, each byte takes one column.
  for (const char c : current) line += c >= ' ' && c <= '~' ? c : '?';
  // Some terminals wrap as soon as the last column is filled.
  Draw(line.substr(0, columns - 1));
}

std::string ProgressBar::TimeLeft(size_t done) const {
  if (done == 0) return "-:--";
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  const auto seconds = std::llround(std::ceil(spent.count() * (total_ - done) / done));
  return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace tenon::cli::check
