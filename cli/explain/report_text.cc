// The report for a terminal.
#include <algorithm>
#include <map>

#include "error.h"
#include "explain/report.h"
#include "text.h"

namespace tenon::cli {
namespace {

// What a fate or a role means. The last five are the fates of nodes that were taken out.
constexpr std::pair<std::string_view, const char*> kMeanings[] = {
    {"copy", "(copies)"},
    {"control", "(control flow)"},
    {"shape", "(shape arithmetic)"},
    {"folded", "computed once, while the model loaded"},
    {"absorbed", "worked out from the shapes of the inputs"},
    {"merged", "repeated its input or another node"},
    {"expanded", "replaced by its function, or by the branch that it always takes"},
    {"unused", "no output depends on it"}};

std::string MeaningOf(const std::string& word) {
  for (const auto& [known, meaning] : kMeanings) {
    if (known == word) return meaning;
  }
  return word;
}

bool IsTakenOut(const NodeReport& node) {
  return node.fate != "provider" && node.fate != "control" && node.fate != "shape";
}

std::string TimeText(double ms) { return fmt::format("{:.3f}", ms); }

std::string Counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

class Writer {
 public:
  Writer(const Report& report, bool all) : report_(report), all_(all) {}

  std::string Text() const {
    std::string text = Printable(fmt::format("{} on {}, {}", report_.path, Join(report_.providers),
                                             Counted(report_.thread_count, "thread")));
    if (report_.error) {
      text += fmt::format(
          "\n\nThis session cannot be made: {}\n\nWith fallback allowed, it would be as follows.",
          Printable(*report_.error));
    }
    return fmt::format("{}\n{}\n", text, Printable(Verdict(report_))) + Totals() + Refusals() +
           Copies() + Fusions() + TakenOut() + Times() + (all_ ? Nodes() : "");
  }

 private:
  // Keeps a list to the rows that fit on a screen beside the others.
  std::string Section(std::string_view title, std::string_view alignments,
                      std::vector<std::string> heading,
                      const std::vector<std::vector<std::string>>& rows, bool whole = false) const {
    constexpr size_t kMostRows = 8;
    if (rows.empty()) return "";
    const size_t shown = all_ || whole || rows.size() <= kMostRows + 1 ? rows.size() : kMostRows;
    Table table(alignments);
    table.Add(std::move(heading));
    for (size_t i = 0; i < shown; ++i) table.Add(rows[i]);
    if (shown == rows.size()) return table.Section(title);
    return table.Section(title) +
           fmt::format("  and {} more (--nodes lists all)\n", rows.size() - shown);
  }

  std::string Time(double ms) const { return report_.timing ? TimeText(ms) : ""; }
  std::string TimeOfStep(size_t step) const {
    return report_.timing ? TimeText(report_.timing->step_ms[step]) : "";
  }
  std::string IfTimed(std::string text) const { return report_.timing ? std::move(text) : ""; }

  // Such as " in then_branch of gate", or nothing in the main graph.
  std::string PlaceOf(int64_t parent_node, const std::string& body) const {
    return parent_node < 0 ? ""
                           : fmt::format(" in {} of {}", body, report_.nodes[parent_node].name);
  }

  std::string Located(size_t node) const {
    return report_.nodes[node].name + PlaceOf(report_.nodes[node].parent, report_.nodes[node].body);
  }

  std::string Totals() const {
    double sum = 0;
    for (const Total& total : report_.totals) sum += total.ms;
    std::vector<std::vector<std::string>> rows;
    rows.reserve(report_.totals.size());
    for (const Total& total : report_.totals) {
      rows.push_back({total.provider.empty() ? MeaningOf(total.role) : total.provider,
                      total.role == "copy" ? "" : std::to_string(total.node_count),
                      std::to_string(total.step_count), Time(total.ms),
                      IfTimed(fmt::format("{:.1f}%", sum > 0 ? 100 * total.ms / sum : 0))});
    }
    return Section("Where it runs", "<>>>>",
                   {"provider", "nodes", "steps", IfTimed("ms"), IfTimed("share")}, rows, true);
  }

  std::string Refusals() const {
    std::string text;
    for (const std::string& provider : report_.providers) {
      std::vector<std::vector<std::string>> rows;
      for (const RefusalGroup& group : report_.refusals) {
        if (group.provider != provider) continue;
        rows.push_back(
            {std::to_string(group.nodes.size()), group.op, group.reason, Located(group.nodes[0])});
      }
      text +=
          Section("Refused by " + Printable(provider), "><<<",
                  {"nodes", "operator", "reason", "first node"}, rows, report_.error.has_value());
    }
    return text;
  }

  std::string Copies() const {
    std::map<std::string, std::string> types;
    for (const NodeReport& node : report_.nodes) {
      for (const auto* values : {&node.inputs, &node.outputs}) {
        for (const ValueReport& value : *values) types.emplace(value.name, value.type_text);
      }
    }
    std::vector<std::vector<std::string>> rows;
    for (size_t i = 0; i < report_.steps.size(); ++i) {
      const StepInfo& step = report_.steps[i];
      if (step.kind != "copy") continue;
      const std::string value = step.inputs.empty() ? "" : step.inputs[0];
      const std::string place =
          step.parent < 0 ? "" : PlaceOf(report_.nodes_of_step[step.parent].at(0), step.body);
      rows.push_back({step.from_memory, step.to_memory, TimeOfStep(i), types[value],
                      (value.empty() ? "(a provider's own)" : value) + place});
    }
    return Section("Copies", "<<><<", {"from", "to", IfTimed("ms"), "type", "value"}, rows);
  }

  std::string Fusions() const {
    std::vector<std::vector<std::string>> rows;
    rows.reserve(report_.fusions.size());
    for (const FusionGroup& group : report_.fusions) {
      double ms = 0;
      for (const size_t step : group.steps)
        ms += report_.timing ? report_.timing->step_ms[step] : 0;
      rows.push_back({std::to_string(group.steps.size()), std::to_string(group.node_count),
                      Time(ms), group.provider, group.kind});
    }
    return Section("Fused", ">>><<", {"steps", "nodes", IfTimed("ms"), "provider", "kind"}, rows);
  }

  std::string TakenOut() const {
    std::map<std::string, size_t> counts;
    for (const NodeReport& node : report_.nodes) {
      if (IsTakenOut(node)) ++counts[node.fate];
    }
    Table table("><<");
    for (const auto& [fate, count] : counts)
      table.Add({std::to_string(count), fate, MeaningOf(fate)});
    return table.Section("Nodes taken out");
  }

  std::string Times() const {
    if (!report_.timing) return fmt::format("\nNo times: {}\n", Printable(report_.untimed_reason));
    const Timing& timing = *report_.timing;
    return timing.inputs_section +
           fmt::format(
               "\nA run takes {} ms (median of {}). A step's time is its median of {} more.\n",
               TimeText(timing.latency_ms), timing.runs, timing.step_runs);
  }

  std::string Nodes() const {
    std::vector<std::vector<std::string>> rows;
    for (size_t i = 0; i < report_.nodes.size(); ++i) {
      const NodeReport& node = report_.nodes[i];
      std::vector<std::string> steps;
      steps.reserve(node.steps.size());
      for (const size_t step : node.steps) {
        steps.push_back(fmt::format("{} {}", step, report_.steps[step].name));
      }
      std::string about = Located(i);
      if (!node.library.empty()) about += fmt::format("; from the library {}", node.library);
      for (const auto& [provider, reason] : node.refusals) {
        about += fmt::format("; refused by {}: {}", provider, reason);
      }
      rows.push_back({node.provider.empty() ? fmt::format("({})", node.fate) : node.provider,
                      OperatorOf(node), Join(steps), about});
    }
    return Section("Nodes", "<<<<", {"provider", "operator", "steps", "node"}, rows);
  }

  const Report& report_;
  const bool all_;
};

}  // namespace

std::string ReportText(const Report& report, bool all) { return Writer(report, all).Text(); }

}  // namespace tenon::cli
