#include "timing.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

namespace tenon::cli {
namespace {

constexpr int64_t kLeastRuns = 5;
constexpr size_t kMostStepRuns = 20;

}  // namespace

Samples::Samples(std::vector<double> times) : sorted_(std::move(times)) {
  std::sort(sorted_.begin(), sorted_.end());
}

double Samples::mean() const {
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / count();
}

double Samples::Percentile(size_t percent) const {
  return sorted_[std::max<size_t>((percent * count() + 99) / 100, 1) - 1];
}

double TimeRun(const Session& session, std::span<const NamedValue> inputs) {
  const Stopwatch stopwatch;
  session.Run(inputs);
  return stopwatch.milliseconds();
}

Samples TimeRuns(const Session& session, const std::vector<std::span<const NamedValue>>& feeds,
                 const TimingFlags& flags, int64_t callers) {
  const int64_t least_runs = flags.runs > 0 ? flags.runs : kLeastRuns;
  const double least_ms = flags.runs > 0 ? 0 : 1000 * flags.seconds;
  std::atomic<int64_t> started = 0;
  const Stopwatch stopwatch;
  const auto call = [&] {
    std::vector<double> times;
    for (int64_t turn = 0;
         (turn = started++) < least_runs || stopwatch.milliseconds() < least_ms;) {
      times.push_back(TimeRun(session, feeds[turn % feeds.size()]));
    }
    return times;
  };
  std::vector<std::future<std::vector<double>>> others;
  for (int64_t i = 1; i < callers; ++i) others.push_back(std::async(std::launch::async, call));
  std::vector<double> times = call();
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(times));
  return Samples(std::move(times));
}

StepTimes TimeSteps(const Session& session, std::span<const NamedValue> inputs,
                    const Samples& latency) {
  StepTimes result{.runs = std::min(latency.count(), kMostStepRuns)};
  std::vector<std::vector<double>> times(session.steps().size());
  for (size_t run = 0; run < result.runs; ++run) {
    std::vector<int64_t> nanoseconds(times.size());
    session.Run(inputs, {}, nullptr, nanoseconds);
    for (size_t i = 0; i < times.size(); ++i) times[i].push_back(nanoseconds[i] / 1e6);
  }
  result.medians.reserve(times.size());
  for (std::vector<double>& step : times) {
    result.medians.push_back(Samples(std::move(step)).Percentile(50));
  }
  return result;
}

}  // namespace tenon::cli
