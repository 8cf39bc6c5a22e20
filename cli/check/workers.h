// Runs jobs in child processes, so that one that crashes or hangs costs no other.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "check/verdict.h"

namespace tenon::cli::check {

struct Job {
  std::string name;
  std::function<Verdict()> run;
};

struct Workers {
  int64_t count = 1;
  double limit_seconds = 60;    // For each job; 0 means none.
  std::function<void()> start;  // What each new process does first.

  // A process serves many jobs, but none after a failure, which may have damaged it.
  // `title` is for the progress bar.
  std::vector<Verdict> Run(std::string_view title, std::span<const Job> jobs) const;
};

}  // namespace tenon::cli::check
