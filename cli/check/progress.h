// A line on standard error that tells how far some work is. Nothing, unless that is a terminal.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace tenon::cli::check {

class ProgressBar {
 public:
  ProgressBar(std::string_view title, size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  // Clears the line.
  ~ProgressBar();

  void Show(size_t done, std::string_view current) const;

 private:
  std::string TimeLeft(size_t done) const;

  std::string title_;
  size_t total_;
  bool visible_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tenon::cli::check
