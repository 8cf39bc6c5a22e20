// tenon check-provider
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "check/report.h"
#include "check/rules.h"
#include "check/workers.h"
#include "commands.h"
#include "error.h"
#include "flags.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli {
namespace {

using namespace check;

struct CheckFlags {
  std::vector<std::string> folders;
  std::vector<std::string> filters;  // These three hold lists.
  std::vector<std::string> operators;
  std::vector<std::string> rules;
  int64_t samples = 1;
  std::optional<std::string> expected_failures;
  bool verbose = false;
};

std::vector<std::string> Flattened(std::span<const std::string> lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (std::string& item : Split(list, ",")) items.push_back(std::move(item));
  }
  return items;
}

int64_t UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<const Rule*> ChooseRules(std::span<const std::string> patterns) {
  std::vector<std::string> names;
  std::vector<const Rule*> chosen;
  for (const Rule& rule : kRules) {
    const std::string& name = names.emplace_back(rule.name);
    const auto matches = [&](const std::string& pattern) { return Matches(pattern, name); };
    if (patterns.empty() || std::ranges::any_of(patterns, matches)) chosen.push_back(&rule);
  }
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return Matches(pattern, name); };
    if (pattern == "none" || std::ranges::any_of(names, matches)) continue;
    Fail<UsageError>("--rules: no rule is named {}; the rules are {}", Quoted(pattern),
                     Join(names));
  }
  return chosen;
}

std::vector<Case> ChooseCases(const CheckFlags& flags) {
  const std::vector<std::string> filters = Flattened(flags.filters);
  std::vector<std::string> folders = flags.folders;
  if (folders.empty()) folders.push_back(InstalledCases());
  std::vector<Case> cases = FindCases(folders, filters);
  for (const std::string& filter : filters) {
    const auto matches = [&](const Case& source) { return Matches(filter, source.name); };
    if (std::ranges::any_of(cases, matches)) continue;
    Fail("--filter: no case is named {}; * stands for any text", Quoted(filter));
  }
  const std::vector<std::string> operators = Flattened(flags.operators);
  for (const std::string& op : operators) {
    if (std::ranges::any_of(cases, [&](const Case& source) { return source.Has(op); })) continue;
    Fail("--operators: no case has the operator {}", Quoted(op));
  }
  std::erase_if(cases, [&](const Case& source) {
    const auto has = [&](const std::string& op) { return source.Has(op); };
    return !operators.empty() && std::ranges::none_of(operators, has);
  });
  return cases;
}

// For each operator, the passed cases with the most data that are still quick: the largest reach
// a kernel's vector loops and its threads.
std::vector<const Finding*> ChooseSamples(std::span<const Finding> cases, int64_t per_operator) {
  constexpr int64_t kIdealSize = 64 << 10;
  std::map<std::string, std::multimap<int64_t, const Finding*>> groups;
  for (const Finding& finding : cases) {
    if (finding.verdict.grade != Grade::kPassed) continue;
    const int64_t distance = std::abs(finding.source->DataSize() - kIdealSize);
    groups[finding.source->Group()].emplace(distance, &finding);
  }
  std::vector<const Finding*> samples;
  for (const auto& [op, group] : groups) {
    int64_t left = per_operator;
    for (const auto& [distance, finding] : group) {
      if (left-- > 0) samples.push_back(finding);
    }
  }
  return samples;
}

void RunCases(std::span<const Case> cases, const Workers& workers, Report& report) {
  std::vector<Job> jobs;
  for (const Case& source : cases) {
    jobs.push_back({source.name, [&] { return JudgeCase(report.subject, source); }});
  }
  for (Verdict& verdict : workers.Run("cases", jobs)) {
    report.cases.push_back({&cases[report.cases.size()], "", std::move(verdict)});
  }
}

Verdict JudgeRule(const Subject& subject, const Rule& rule, const Finding& sample) {
  return Judge([&] {
    const Exercise exercise = subject.Read(*sample.source);
    rule.check(subject, sample.verdict.needs_constants ? exercise.WithConstantWeights() : exercise);
  });
}

void RunRules(std::span<const Rule* const> rules, int64_t per_operator, const Workers& workers,
              Report& report) {
  const std::vector<const Finding*> samples = ChooseSamples(report.cases, per_operator);
  const auto count_for = [&](Reach reach) -> size_t {
    if (reach == Reach::kEachOperator) return samples.size();
    const size_t few = 4 * std::min<size_t>(per_operator, samples.size());
    return std::min(samples.size(), reach == Reach::kAFew ? few : 1);
  };
  std::vector<Job> jobs;
  for (const Rule* rule : rules) {
    for (size_t i = 0, count = count_for(rule->reach); i < count; ++i) {
      // Evenly spread over the operators.
      const Finding* sample = samples[(2 * i + 1) * samples.size() / (2 * count)];
      report.rules.push_back({sample->source, rule->name, Verdict()});
      jobs.push_back({report.rules.back().Name(), [&report, rule, sample] {
                        return JudgeRule(report.subject, *rule, *sample);
                      }});
    }
  }
  std::vector<Verdict> verdicts = workers.Run("rules", jobs);
  for (size_t i = 0; i < jobs.size(); ++i) report.rules[i].verdict = std::move(verdicts[i]);
}

// All that can change a result, but for the choice of cases and rules.
std::vector<std::string> CommandFor(const Subject& subject, const CheckFlags& flags,
                                    const Workers& workers) {
  std::vector<std::string> words{"tenon", "check-provider", subject.request};
  for (const std::string& file : subject.plugins) words.insert(words.end(), {"--plugin", file});
  for (const std::string& folder : flags.folders) words.insert(words.end(), {"--cases", folder});
  const auto add = [&](const char* option, double value, double usual) {
    if (value != usual) words.insert(words.end(), {option, fmt::format("{}", value)});
  };
  add("--threads", subject.threads, Subject().threads);
  add("--rtol", subject.least_tolerance.relative, 0);
  add("--atol", subject.least_tolerance.absolute, 0);
  add("--timeout", workers.limit_seconds, Workers().limit_seconds);
  return words;
}

void Declare(CommandLine& line, Subject& subject, CheckFlags& flags, Workers& workers) {
  line.AddArgument("NAME", subject.request, "A provider, with any options: NAME[:KEY=VALUE...]");
  AddPluginFlag(line, subject.plugins);
  line.AddFlag("-v,--verbose", flags.verbose, "List every case and rule, with reasons");
  line.Group("What to check");
  line.AddRepeated("--cases", flags.folders, "DIR", "Cases in this folder, in place of ONNX's own");
  line.AddRepeated("-k,--filter", flags.filters, "NAME,...", "Only these cases; * is any text");
  line.AddRepeated("--operators", flags.operators, "OP,...", "Only cases that have one of these");
  line.AddRepeated("--rules", flags.rules, "NAME,...", "Only these rules, or 'none'");
  line.AddCount("--samples", flags.samples, 1,
                "Check the rules on N cases per operator (default 1)");
  line.Group("What counts as a failure");
  line.AddOptional("--expected-failures", flags.expected_failures, "FILE",
                   "Lines of CASE or RULE:CASE that must fail");
  line.AddNumber("--rtol", subject.least_tolerance.relative, "X",
                 "Allow this relative error, if a case allows less (most: 0.001)");
  line.AddNumber("--atol", subject.least_tolerance.absolute, "X",
                 "Allow this absolute error, if a case allows less (most: 1e-7)");
  line.AddNumber("--timeout", workers.limit_seconds, "S",
                 "Call a case hung after this long (default 60; 0: never)");
  line.Group("Speed");
  line.AddCount("-j,--jobs", workers.count, 1, "Processes (default: one per core, up to 8)");
  line.AddCount("-t,--threads", subject.threads, 1, "Threads of each session (default 2)");
  line.Footer(
      "Examples:\n"
      "  tenon check-provider openvino:device=GPU --operators Conv,MatMul\n"
      "  tenon check-provider mine --plugin build/libtenon_mine.so --expected-failures known.txt");
}

}  // namespace

Outcome CheckProvider(CommandLine& line) {
  Subject subject;
  CheckFlags flags;
  Workers workers{.count = std::min<int64_t>(UsableCores(), 8),
                  .start = [&] { RegisterPlugins(subject.plugins); }};
  Declare(line, subject, flags, workers);
  line.Parse();
  const std::vector<const Rule*> rules = ChooseRules(Flattened(flags.rules));
  const std::vector<std::string> expected = flags.expected_failures
                                                ? ReadExpectedFailures(*flags.expected_failures)
                                                : std::vector<std::string>();
  unsetenv("TENON_PROVIDERS");  // It would replace the provider under test, and the reference.
  subject.Identify(workers.limit_seconds);
  const std::vector<Case> cases = ChooseCases(flags);

  Report report{subject, CommandFor(subject, flags, workers)};
  RunCases(cases, workers, report);
  RunRules(rules, flags.samples, workers, report);
  report.Expect(expected, flags.filters.empty() && flags.operators.empty() && flags.rules.empty());
  return {line.json() ? report.JsonText() : report.Text(flags.verbose), !report.Conforms()};
}

}  // namespace tenon::cli
