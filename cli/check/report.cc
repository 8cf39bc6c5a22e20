#include "check/report.h"

#include <algorithm>
#include <map>
#include <utility>

#include "check/rules.h"
#include "error.h"
#include "json.h"
#include "text.h"

namespace tenon::cli::check {
namespace {

class Tally {
 public:
  void Add(const Finding& finding) {
    const Verdict& verdict = finding.verdict;
    ++counts_[static_cast<int>(verdict.grade)];
    if (verdict.grade == Grade::kRefused && refusal_.empty()) refusal_ = verdict.detail;
    if (verdict.grade == Grade::kSkipped && excuse_.empty()) excuse_ = verdict.detail;
    took_any_ |= verdict.grade == Grade::kPassed || IsFailure(verdict.grade);
  }

  bool took_any() const { return took_any_; }
  bool refused_all() const { return !took_any_ && !refusal_.empty(); }
  // Why the first case that was refused, or else skipped, was so.
  const std::string& reason() const { return refusal_.empty() ? excuse_ : refusal_; }

  // Such as "7 passed, 1 wrong".
  std::string Text() const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::size(counts_); ++i) {
      if (counts_[i] > 0) parts.push_back(fmt::format("{} {}", counts_[i], kGradeNames[i]));
    }
    return parts.empty() ? "none" : Join(parts);
  }

  Json ToJson() const {
    Json::Members members;
    for (size_t i = 0; i < std::size(counts_); ++i)
      members.emplace_back(kGradeNames[i], counts_[i]);
    return Json::Object(members);
  }

 private:
  int64_t counts_[std::size(kGradeNames)] = {};
  bool took_any_ = false;
  std::string refusal_;
  std::string excuse_;
};

Tally TallyOf(std::span<const Finding> findings) {
  Tally tally;
  for (const Finding& finding : findings) tally.Add(finding);
  return tally;
}

std::string ShellWord(const std::string& word) {
  constexpr const char* kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=:,./";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  return fmt::format("'{}'", Join(Split(word, "'"), "'\\''"));
}

std::string RepeatCommand(const Report& report, const Finding& finding) {
  std::vector<std::string> words = report.command;
  words.insert(words.end(), {"--filter", finding.source->name, "--rules",
                             std::string(finding.rule.empty() ? "none" : finding.rule)});
  std::ranges::transform(words, words.begin(), ShellWord);
  return Join(words, " ");
}

// Indented, and in lines of about 100 columns.
std::string Paragraph(std::span<const std::string> words) {
  std::string text;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty() && line.size() + word.size() > 96)
      text += " " + std::exchange(line, "") + "\n";
    line += " " + Printable(word);
  }
  return text + " " + line + "\n";
}

std::string OperatorsText(std::span<const Finding> cases) {
  constexpr size_t kMostRefusedRows = 20;
  std::map<std::string, Tally> groups;
  for (const Finding& finding : cases) groups[finding.source->Group()].Add(finding);
  std::vector<std::string> refused;
  for (const auto& [op, tally] : groups) {
    if (tally.refused_all() && op != kSeveralOperators) refused.push_back(op);
  }
  if (refused.size() <= kMostRefusedRows) refused.clear();

  Table table("<<<");
  for (const auto& [op, tally] : groups) {
    if (std::ranges::count(refused, op) == 0) table.Add({op, tally.Text(), tally.reason()});
  }
  std::string text = table.Section("Operators");
  if (refused.empty()) return text;
  return text + "\nAlways refused (--verbose gives the reasons)\n" + Paragraph(refused);
}

std::string RulesText(std::span<const Finding> findings) {
  Table table("<<<");
  for (const Rule& rule : kRules) {
    Tally tally;
    for (const Finding& finding : findings) {
      if (finding.rule == rule.name) tally.Add(finding);
    }
    if (tally.took_any()) {
      table.Add({std::string(rule.name), tally.Text()});
    } else if (!tally.reason().empty()) {
      table.Add({std::string(rule.name), tally.Text(), tally.reason()});
    }
  }
  return table.Section("Rules");
}

std::string HowToRepeat(const Report& report, const Finding& finding) {
  Table printed("<");
  for (const std::string& line : Split(finding.verdict.output, "\n")) {
    if (!line.empty()) printed.Add({line});
  }
  return fmt::format("{}\nTo repeat {}:\n  {}\n",
                     printed.Section(Printable(finding.Name()) + "'s process printed"),
                     Printable(finding.Name()), Printable(RepeatCommand(report, finding)));
}

std::string LastWord(const Report& report, size_t failure_count) {
  std::vector<std::string> faults;
  if (report.TookNothing()) faults.emplace_back("it took no case");
  if (failure_count > 0) faults.push_back(fmt::format("failures: {}", failure_count));
  if (!report.stale.empty()) {
    faults.push_back(fmt::format("stale expected failures: {}", report.stale.size()));
  }
  const std::string name = Printable(report.subject.name);
  return faults.empty() ? fmt::format("{} passes", name)
                        : fmt::format("{} does not pass ({})", name, Join(faults));
}

Json FindingsJson(const Report& report, std::span<const Finding> findings) {
  std::vector<Json> items;
  for (const Finding& finding : findings) {
    Json::Members members{{"name", finding.Name()},
                          {"case", finding.source->name},
                          {"operators", finding.source->operators},
                          {"result", NameOf(finding.verdict.grade)},
                          {"detail", finding.verdict.detail}};
    if (!finding.rule.empty()) members.emplace_back("rule", finding.rule);
    if (IsFailure(finding.verdict.grade)) {
      members.emplace_back("expected", finding.expected);
      members.emplace_back("output", finding.verdict.output);
      members.emplace_back("command", RepeatCommand(report, finding));
    }
    items.push_back(Json::Object(members));
  }
  return items;
}

}  // namespace

std::string Finding::Name() const {
  return rule.empty() ? source->name : fmt::format("{}:{}", rule, source->name);
}

void Report::Expect(const std::vector<std::string>& patterns, bool is_complete) {
  for (const std::string& pattern : patterns) {
    // So that "*_fp16" does not excuse the rules on those cases too.
    const bool names_rule = pattern.find(':') != std::string::npos;
    bool matches = false;
    bool happened = false;
    for (Finding& finding : names_rule ? rules : cases) {
      if (!Matches(pattern, finding.Name())) continue;
      matches = true;
      if (IsFailure(finding.verdict.grade)) happened = finding.expected = true;
    }
    // Of a part of what wildcards stand for, all may pass.
    const bool is_one_name = pattern.find_first_of("*?[") == std::string::npos;
    if (!happened && (is_complete || (matches && is_one_name))) stale.push_back(pattern);
  }
}

bool Report::TookNothing() const { return !TallyOf(cases).took_any(); }

bool Report::Conforms() const {
  return !TookNothing() && stale.empty() &&
         std::ranges::none_of(cases, &Finding::IsUnexpectedFailure) &&
         std::ranges::none_of(rules, &Finding::IsUnexpectedFailure);
}

std::string Report::Text(bool verbose) const {
  Table others("<<<");
  Table expected("<<<");
  Table failures("<<<");
  std::vector<const Finding*> failed;
  for (const std::vector<Finding>* findings : {&cases, &rules}) {
    for (const Finding& finding : *findings) {
      const Grade grade = finding.verdict.grade;
      if (!verbose && !IsFailure(grade)) continue;
      Table& table = !IsFailure(grade) ? others : finding.expected ? expected : failures;
      table.Add({finding.Name(), std::string(NameOf(grade)), finding.verdict.detail});
      if (finding.IsUnexpectedFailure()) failed.push_back(&finding);
    }
  }
  Table stale_entries("<");
  for (const std::string& pattern : stale) stale_entries.Add({pattern});

  std::string text = Printable(fmt::format("{} {} ({}) on {}", subject.name, subject.version,
                                           subject.path, Join(subject.devices)));
  text += "\n" + others.Section("Results") + OperatorsText(cases) + RulesText(rules);
  text += expected.Section("Expected failures") + failures.Section("Failures");
  text += stale_entries.Section("Expected to fail, but did not: remove these entries");
  if (!failed.empty()) text += HowToRepeat(*this, *failed[0]);
  return text + fmt::format("\nCases: {}\nRules: {}\n{}\n", TallyOf(cases).Text(),
                            TallyOf(rules).Text(), LastWord(*this, failed.size()));
}

std::string Report::JsonText() const {
  return Json::Object({{"provider", subject.name},
                       {"version", subject.version},
                       {"path", subject.path},
                       {"devices", subject.devices},
                       {"passed", Conforms()},
                       {"case_counts", TallyOf(cases).ToJson()},
                       {"rule_counts", TallyOf(rules).ToJson()},
                       {"cases", FindingsJson(*this, cases)},
                       {"rules", FindingsJson(*this, rules)},
                       {"stale", stale}})
      .Line();
}

std::vector<std::string> ReadExpectedFailures(const std::string& path) {
  std::vector<std::string> patterns;
  for (std::string line : Split(ReadFile(path), "\n")) {
    line = line.substr(0, line.find('#'));
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) patterns.push_back(line.substr(line.find_first_not_of(" \t\r")));
  }
  return patterns;
}

}  // namespace tenon::cli::check
