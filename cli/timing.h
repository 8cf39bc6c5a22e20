// How a session's runs and steps are timed. All times are in milliseconds.
#pragma once

#include <tenon/tenon.hpp>

#include <chrono>
#include <span>
#include <vector>

#include "flags.h"

namespace tenon::cli {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Times, of which there is at least one.
class Samples {
 public:
  explicit Samples(std::vector<double> times);

  size_t count() const { return sorted_.size(); }
  double mean() const;
  // By nearest rank, so it is a time that was measured.
  double Percentile(size_t percent) const;

 private:
  std::vector<double> sorted_;
};

double TimeRun(const Session& session, std::span<const NamedValue> inputs);

// Times as many runs as the flags ask for, which `callers` threads share. They take the `feeds` in
// turn. The session is warm.
Samples TimeRuns(const Session& session, const std::vector<std::span<const NamedValue>>& feeds,
                 const TimingFlags& flags, int64_t callers = 1);

struct StepTimes {
  size_t runs = 0;
  std::vector<double> medians;  // For each of the session's steps.
};

// Makes runs of its own, since reading the clock around each step takes time: as many as went into
// `latency`, up to a limit.
StepTimes TimeSteps(const Session& session, std::span<const NamedValue> inputs,
                    const Samples& latency);

}  // namespace tenon::cli
