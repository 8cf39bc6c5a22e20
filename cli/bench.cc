// tenon bench
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>

#include "commands.h"
#include "error.h"
#include "inputs.h"
#include "json.h"
#include "runtime.h"
#include "text.h"
#include "timing.h"

namespace tenon::cli {
namespace {

constexpr size_t kSlowestSteps = 10;
constexpr int64_t kMostVariants = 256;

struct BenchFlags {
  ModelFlags model;
  InputFlags inputs{.random = true};
  TimingFlags timing;
  int64_t callers = 1;
  std::vector<std::string> varied;
  bool all_steps = false;
};

struct StepTime {
  size_t index;
  StepInfo info;
  double ms;
};

struct KindTime {
  std::string name;
  int64_t count = 0;
  double ms = 0;
};

struct Measurements {
  double load_ms = 0;
  double first_run_ms = 0;
  size_t runs = 0;
  double runs_per_second = 0;
  std::vector<std::pair<std::string, double>> latency_ms;
  std::optional<int64_t> peak_memory;
  size_t step_runs = 0;
  std::vector<StepTime> steps;
};

// getrusage() would not do: its peak includes that of the process that started this one.
std::optional<int64_t> PeakMemory() {
  std::FILE* const status = std::fopen("/proc/self/status", "r");
  if (status == nullptr) return std::nullopt;
  std::optional<int64_t> peak;
  char line[256];
  while (std::fgets(line, sizeof line, status) != nullptr) {
    constexpr std::string_view kKey = "VmHWM:";
    if (!std::string_view(line).starts_with(kKey)) continue;
    peak = std::strtoll(line + kKey.size(), nullptr, 10) * 1024;
  }
  std::fclose(status);
  return peak;
}

template <class Timed>
void SortSlowestFirst(std::vector<Timed>& items) {
  std::sort(items.begin(), items.end(), [](const Timed& a, const Timed& b) { return a.ms > b.ms; });
}

std::vector<KindTime> TotalByKind(const std::vector<StepTime>& steps) {
  std::map<std::string, size_t> places;
  std::vector<KindTime> kinds;
  for (const StepTime& step : steps) {
    const auto [place, is_new] = places.emplace(step.info.name, kinds.size());
    if (is_new) kinds.push_back({step.info.name});
    kinds[place->second].count += 1;
    kinds[place->second].ms += step.ms;
  }
  SortSlowestFirst(kinds);
  return kinds;
}

std::string ReportJson(const BenchFlags& flags, const Session& session, const Inputs& inputs,
                       const Measurements& measured) {
  std::vector<Json> steps;
  steps.reserve(measured.steps.size());
  for (const auto& [index, info, ms] : measured.steps) {
    steps.push_back(
        Json::Object({{"kind", info.name},
                      {"provider", info.provider.empty() ? nullptr : Json(info.provider)},
                      {"nodes", info.nodes},
                      {"parent", info.parent < 0 ? nullptr : Json(info.parent)},
                      {"ms", ms}}));
  }
  std::vector<Json> kinds;
  for (const auto& [name, count, ms] : TotalByKind(measured.steps)) {
    kinds.push_back(Json::Object({{"kind", name}, {"count", count}, {"ms", ms}}));
  }
  const Json::Members latency(measured.latency_ms.begin(), measured.latency_ms.end());
  return Json::Object(
             {{"model", flags.model.path},
              {"providers", session.providers()},
              {"threads", session.thread_count()},
              {"inputs", inputs.ToJson()},
              {"load_ms", measured.load_ms},
              {"first_run_ms", measured.first_run_ms},
              {"first_result_ms", measured.load_ms + measured.first_run_ms},
              {"callers", flags.callers},
              {"runs", measured.runs},
              {"runs_per_second", measured.runs_per_second},
              {"latency_ms", Json::Object(latency)},
              {"peak_memory_bytes", measured.peak_memory ? Json(*measured.peak_memory) : nullptr},
              {"step_runs", measured.step_runs},
              {"steps", steps},
              {"step_kinds", kinds}})
      .Line();
}

std::string TimeText(double ms) { return fmt::format("{:.4f}", ms); }

// The first node with a name, and how many more there are.
std::string NodesText(const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) {
    if (node.empty()) continue;
    return nodes.size() == 1 ? node : fmt::format("{} and {} more", node, nodes.size() - 1);
  }
  return "";
}

std::string StepsText(const Measurements& measured, bool all_steps) {
  std::vector<StepTime> steps = measured.steps;
  if (steps.empty()) return "";
  double total = 0;
  for (const StepTime& step : steps) total += step.ms;
  const auto share = [&](double ms) {
    return fmt::format("{:.1f}%", total > 0 ? 100 * ms / total : 0);
  };

  Table kinds(">>><");
  kinds.Add({"ms", "share", "steps", "kind"});
  for (const auto& [name, count, ms] : TotalByKind(steps)) {
    kinds.Add({TimeText(ms), share(ms), std::to_string(count), name});
  }
  kinds.Add({TimeText(total), "", std::to_string(steps.size()), "(all)"});

  if (!all_steps) {
    SortSlowestFirst(steps);
    steps.resize(std::min(steps.size(), kSlowestSteps));
  }
  Table table(">>><<<");
  table.Add({"ms", "share", "step", "kind", "provider", "nodes"});
  for (const auto& [index, info, ms] : steps) {
    table.Add({TimeText(ms), share(ms), std::to_string(index), info.name, info.provider,
               NodesText(info.nodes)});
  }
  return kinds.Section(
             fmt::format("Time by kind of step (medians of {} further runs)", measured.step_runs)) +
         table.Section(all_steps ? "Steps" : "Slowest steps (--steps lists all)");
}

std::string ReportText(const BenchFlags& flags, const Session& session, const Inputs& inputs,
                       const Measurements& measured) {
  std::vector<std::string> names;
  std::vector<std::string> times;
  for (const auto& [name, ms] : measured.latency_ms) {
    names.push_back(name);
    times.push_back(TimeText(ms));
  }
  Table latency(std::string(names.size(), '>'));
  latency.Add(names);
  latency.Add(times);

  Table rate("<>");
  rate.Add({"callers", std::to_string(flags.callers)});
  rate.Add({"runs a second", fmt::format("{:.1f}", measured.runs_per_second)});

  Table costs("<>");
  costs.Add({"load", fmt::format("{:.1f} ms", measured.load_ms)});
  costs.Add({"first run", fmt::format("{:.1f} ms", measured.first_run_ms)});
  costs.Add({"first result", fmt::format("{:.1f} ms", measured.load_ms + measured.first_run_ms)});
  if (measured.peak_memory) costs.Add({"peak memory", SizeText(*measured.peak_memory)});

  return fmt::format("{}, {} thread{}\n", Headline(flags.model, session), session.thread_count(),
                     session.thread_count() == 1 ? "" : "s") +
         inputs.Section() + latency.Section(fmt::format("Latency in ms ({} runs)", measured.runs)) +
         rate.Section("Throughput") + costs.Section("Start and memory") +
         StepsText(measured, flags.all_steps);
}

// The flags of each set of inputs. The first has the largest sizes, and the rest are shuffled.
std::vector<InputFlags> Variants(const BenchFlags& flags) {
  struct Span {
    std::string symbol;
    int64_t low;
    int64_t high;
  };
  std::vector<Span> spans;
  int64_t steps = 0;
  for (const std::string& setting : flags.varied) {
    const size_t equals = setting.rfind('=');
    const std::vector<std::string> bounds = Split(setting.substr(equals + 1), ",");
    const bool has_form = equals != std::string::npos && bounds.size() == 2;
    const int64_t low = has_form ? ParseInteger(bounds[0]).value_or(-1) : -1;
    const int64_t high = has_form ? ParseInteger(bounds[1]).value_or(-1) : -1;
    if (low < 0 || high < low || high > INT32_MAX) {
      Fail<UsageError>("--vary: expected SYMBOL=LOW,HIGH, such as length=16,128, found {}",
                       Quoted(setting));
    }
    spans.push_back({setting.substr(0, equals), low, high});
    steps = std::clamp(high - low, steps, kMostVariants - 1);
  }
  std::vector<InputFlags> variants(steps + 1, flags.inputs);
  std::mt19937_64 random(flags.inputs.seed);
  for (int64_t i = 0; i <= steps; ++i) {
    for (const auto& [symbol, low, high] : spans) {
      const int64_t size = high - (high - low) * i / std::max<int64_t>(steps, 1);
      variants[i].dims.push_back(fmt::format("{}={}", symbol, size));
    }
    if (i > 1) std::swap(variants[i], variants[1 + random() % i]);
  }
  return variants;
}

std::string Measure(const BenchFlags& flags, bool json) {
  std::vector<Inputs> variants;
  for (const InputFlags& variant : Variants(flags)) {
    variants.emplace_back(variant, flags.model.MemoryLimit());
  }
  Inputs& inputs = variants.front();
  Measurements measured;
  const Stopwatch loading;
  const Session session = OpenSession(flags.model);
  measured.load_ms = loading.milliseconds();
  inputs.Gather(session.info());
  measured.first_run_ms = TimeRun(session, inputs.values());
  for (int64_t i = 0; i < flags.timing.warmup; ++i) session.Run(inputs.values());
  // Taken now, since a small model's list of times can outweigh the model.
  measured.peak_memory = PeakMemory();

  std::vector<std::span<const NamedValue>> feeds;
  for (Inputs& variant : variants) {
    if (&variant != &inputs) variant.Gather(session.info());
    feeds.push_back(variant.values());
  }
  const Stopwatch running;
  const Samples latency = TimeRuns(session, feeds, flags.timing, flags.callers);
  measured.runs_per_second = 1000.0 * latency.count() / running.milliseconds();
  measured.runs = latency.count();
  measured.latency_ms = {{"min", latency.Percentile(0)},   {"p50", latency.Percentile(50)},
                         {"p90", latency.Percentile(90)},  {"p99", latency.Percentile(99)},
                         {"max", latency.Percentile(100)}, {"mean", latency.mean()}};

  const StepTimes times = TimeSteps(session, inputs.values(), latency);
  measured.step_runs = times.runs;
  for (StepInfo& step : session.steps()) {
    const size_t index = measured.steps.size();
    measured.steps.push_back({index, std::move(step), times.medians[index]});
    // An If or a Loop keeps only the time that its bodies' steps do not account for.
    if (const int64_t parent = measured.steps.back().info.parent; parent >= 0) {
      double& ms = measured.steps[parent].ms;
      ms = std::max(0.0, ms - times.medians[index]);
    }
  }
  return (json ? ReportJson : ReportText)(flags, session, inputs, measured);
}

}  // namespace

Outcome Bench(CommandLine& line) {
  BenchFlags flags;
  AddModelFlags(line, flags.model);
  AddInputFlags(line, flags.inputs);
  AddTimingFlags(line, flags.timing);
  line.AddCount("--callers", flags.callers, 1, "Threads that run the session at once (default 1)");
  line.AddRepeated("--vary", flags.varied, "SYMBOL=LOW,HIGH",
                   "Give a symbolic dimension another size in each timed run");
  line.AddFlag("--steps", flags.all_steps, "List every step in order, not just the slowest");
  line.Footer(
      "Inputs that no file gives are random.\n\n"
      "Examples:\n"
      "  tenon bench resnet.onnx --threads 2\n"
      "  tenon bench bert.onnx --dim length=128 --runs 100 --steps\n"
      "  tenon bench bert.onnx --vary length=16,128 --callers 4");
  line.Parse();
  return {Measure(flags, line.json())};
}

}  // namespace tenon::cli
