#include "verify/report.h"

#include <algorithm>

#include "error.h"
#include "text.h"

namespace tenon::cli::verify {
namespace {

constexpr size_t kMostRows = 20;

std::string Label(const NodeReport& node) {
  const std::string prefix = node.domain.empty() ? "" : node.domain + '.';
  return fmt::format("{} {}", Printable(prefix + node.op_type), Quoted(node.name));
}

// Where the tested session, left alone, runs a node of the model.
struct Placement {
  std::string provider;  // For control flow, those of its bodies. Empty if none runs it.
  std::string fate;
  std::optional<size_t> step;
};

Placement PlacementOf(const NodeReport& node, const Sessions& sessions) {
  const std::vector<NodeReport>& nodes = sessions.nodes();
  // Names may repeat, but outputs do not. A node that was taken out has none.
  const auto found = std::ranges::find_if(nodes, [&](const NodeReport& other) {
    return other.parent < 0 && other.name == node.name &&
           (other.outputs.empty() || std::ranges::equal(other.outputs, node.outputs, {},
                                                        &ValueReport::name, &ValueReport::name));
  });
  if (found == nodes.end()) return {};
  NameSet providers;
  std::set<int64_t> holders = {found - nodes.begin()};
  for (auto other = found; other != nodes.end(); ++other) {
    if (other != found && !holders.contains(other->parent)) continue;
    holders.insert(other - nodes.begin());
    if (!other->provider.empty()) providers.insert(other->provider);
  }
  Placement placement{Join(Names(providers.begin(), providers.end())), found->fate};
  // The steps around its own, which only change a layout or a device, stand for a node too.
  const auto relevance = [&](size_t index) {
    const StepInfo& step = sessions.steps()[index];
    return std::pair(step.kind != "copy", step.name != "Transpose");
  };
  if (!found->steps.empty()) placement.step = std::ranges::max(found->steps, {}, relevance);
  return placement;
}

bool IsInput(const std::string& name, const ModelInfo& model) {
  return std::ranges::count(model.inputs, name, &ArgumentInfo::name) > 0;
}

std::string Count(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// ---- Text ---------------------------------------------------------------------------------------

std::string ResultText(const ValueResult& value, const Dataflow& graph) {
  std::string text = value.comparison                    ? value.comparison->Text()
                     : graph.DependsOnRandom(value.name) ? "not compared: it is random"
                                                         : "not compared: it was not saved";
  if (value.nan_count > 0) text += fmt::format("; {} NaN", value.nan_count);
  if (value.infinity_count > 0) text += fmt::format("; {} infinite", value.infinity_count);
  return text;
}

// Of a long list, the first that are bad, and a count of the others.
std::string ValuesText(const Report& report, const Dataflow& graph, bool outputs) {
  std::vector<const ValueResult*> values;
  for (const ValueResult& value : report.values) {
    if (value.is_output == outputs) values.push_back(&value);
  }
  Table table("<<<");
  size_t rows = 0;
  size_t differing = 0;
  for (const ValueResult* value : values) {
    differing += value->differs() ? 1 : 0;
    const bool is_bad = value->differs() || value->nan_count > 0;
    if (values.size() > kMostRows && (!is_bad || rows == kMostRows / 4)) continue;
    table.Add({value->name, value->description, ResultText(*value, graph)});
    ++rows;
  }
  const char* const title = outputs ? "Outputs" : "Inner values";
  if (rows == values.size()) return table.Section(title);
  return fmt::format("\n{}: {} of {} differ (--json lists all)\n{}", title, differing,
                     values.size(), table.Text("  "));
}

// The title and the explanation.
std::pair<std::string, std::string> Verdict(const Finding& finding, const Report& report,
                                            const Sessions& sessions) {
  const size_t count = finding.region.nodes.size();
  const NodeReport* const node = sessions.graph().ProducerOf(finding.value);
  const std::string who = node == nullptr ? Quoted(finding.value)
                          : count == 1
                              ? Label(*node)
                              : fmt::format("{} nodes that end in {}", count, Label(*node));
  const char* const what = finding.kind == Finding::Kind::kNan ? "NaN" : "infinity";
  switch (finding.kind) {
    case Finding::Kind::kWrong:
      if (!report.blames_saved) {
        return {"First difference: " + who,
                "The reference gives another result for the same inputs."};
      }
      return {"First difference: " + who,
              count > 1
                  ? "The reference disagrees with the saved value too. Save the values "
                    "between these nodes to narrow it down."
                  : "The reference disagrees with the saved value too, even on the saved inputs."};
    case Finding::Kind::kWrongAsGroup:
      return {"First difference: " + who,
              "It shows only while these nodes run together, and goes away when a value between "
              "them is looked at. Suspect their fusion."};
    case Finding::Kind::kDrift:
      return {"Drift beyond the tolerance: " + who,
              "Every node is within the tolerance for the inputs that it got. Smaller errors add "
              "up, or are amplified, here."};
    case Finding::Kind::kLargestError:
      return {"Largest error of its own before that: " + who, ""};
    default:
      if (finding.source.empty()) {
        return {fmt::format("First {}: {}", what, who),
                "None of the values that it reads has one."};
      }
      return {fmt::format("The {} is in {} {}", what,
                          IsInput(finding.source, sessions.model()) ? "input" : "constant",
                          Quoted(finding.source)),
              node == nullptr ? "" : "It enters at " + who + "."};
  }
}

std::string FindingText(const Finding& finding, const Report& report, const Sessions& sessions) {
  const auto [title, explanation] = Verdict(finding, report, sessions);
  Table table("<<");
  if (const NodeReport* node = sessions.graph().ProducerOf(finding.value)) {
    const auto [provider, fate, step] = PlacementOf(*node, sessions);
    if (!provider.empty())
      table.Add({"provider", provider + (fate == "control" ? ", in its bodies" : "")});
    if (provider.empty() && !fate.empty()) table.Add({"provider", "none (" + fate + ")"});
    if (step) {
      const StepInfo& info = sessions.steps()[*step];
      table.Add(
          {"step", fmt::format("{}: {} ({})", *step, info.name, Count(info.nodes.size(), "node"))});
    }
  }
  const std::vector<size_t>& nodes = finding.region.nodes;
  for (size_t i = 0; nodes.size() > 1 && i < std::min(nodes.size(), kMostRows + 1); ++i) {
    table.Add({i == 0 ? "nodes" : "", i == kMostRows ? fmt::format("and {} more", nodes.size() - i)
                                                     : Label(sessions.graph().node(nodes[i]))});
  }
  table.Add({"value", finding.value});
  if (finding.comparison) table.Add({"error", finding.comparison->Text()});
  if (finding.census) {
    table.Add({"found", fmt::format("{}, the first at {}", finding.census->count,
                                    ListText(finding.census->first))});
  }
  return table.Section(title) + (explanation.empty() ? "" : "  " + explanation + '\n');
}

// ---- JSON ---------------------------------------------------------------------------------------

Json NodeJson(const NodeReport& node, const Sessions& sessions) {
  const auto [provider, fate, step] = PlacementOf(node, sessions);
  return Json::Object({{"name", node.name},
                       {"domain", node.domain},
                       {"op_type", node.op_type},
                       {"provider", provider.empty() ? nullptr : Json(provider)},
                       {"step", step ? Json(*step) : nullptr},
                       {"step_name", step ? Json(sessions.steps()[*step].name) : nullptr}});
}

Json FindingJson(const Finding& finding, const Sessions& sessions) {
  // In the order of Finding::Kind.
  constexpr const char* kKinds[] = {"wrong", "wrong_as_group", "drift", "largest_error",
                                    "nan",   "infinity"};
  std::vector<Json> nodes;
  nodes.reserve(finding.region.nodes.size());
  for (const size_t index : finding.region.nodes) {
    nodes.push_back(NodeJson(sessions.graph().node(index), sessions));
  }
  Json::Members members = {{"kind", kKinds[static_cast<size_t>(finding.kind)]},
                           {"value", finding.value},
                           {"nodes", nodes}};
  if (finding.comparison) {
    members.emplace_back("comparison", Json::Object(finding.comparison->ToJson()));
  }
  if (finding.census) {
    members.insert(members.end(),
                   {{"count", finding.census->count},
                    {"index", finding.census->first},
                    {"source", finding.source.empty() ? nullptr : Json(finding.source)}});
  }
  return Json::Object(members);
}

}  // namespace

std::string ReportText(const Report& report, const Sessions& sessions, const Inputs& inputs) {
  std::string text =
      Printable(fmt::format("{} on {}{}, against {}", report.model.path, Join(sessions.providers()),
                            report.model.no_optimize ? " unoptimised" : "",
                            report.saved.empty()
                                ? Join(sessions.reference_providers()) + " unoptimised"
                                : Join(report.saved))) +
      '\n' + inputs.Section() + ValuesText(report, sessions.graph(), /*outputs=*/true) +
      ValuesText(report, sessions.graph(), /*outputs=*/false);
  if (!report.ignored.empty()) {
    text += "\nSaved, but not among the model's values: " + Abridged(report.ignored) + '\n';
  }
  for (const Finding& finding : report.findings) text += FindingText(finding, report, sessions);
  if (!report.interruption.empty()) {
    text += "\nThe search could not go further: " + Printable(report.interruption) + '\n';
  } else if (!report.passed && report.findings.empty()) {
    text += "\nNo node was found: the fault does not repeat, or is too close to the tolerance.\n";
  }
  return text + (report.passed ? "\nPassed\n" : "\nFailed\n");
}

std::string ReportJson(const Report& report, const Sessions& sessions, const Inputs& inputs) {
  std::vector<Json> values;
  for (const ValueResult& value : report.values) {
    Json::Members members = value.heading;
    members.insert(
        members.end(),
        {{"is_output", value.is_output},
         {"nan_count", value.nan_count},
         {"infinity_count", value.infinity_count},
         {"comparison", value.comparison ? Json::Object(value.comparison->ToJson()) : nullptr}});
    values.push_back(Json::Object(members));
  }
  std::vector<Json> findings;
  findings.reserve(report.findings.size());
  for (const Finding& finding : report.findings) findings.push_back(FindingJson(finding, sessions));
  return Json::Object(
             {{"model", report.model.path},
              {"providers", sessions.providers()},
              {"optimized", !report.model.no_optimize},
              {"reference", sessions.reference_providers()},
              {"saved", report.saved},
              {"ignored", report.ignored},
              {"inputs", inputs.ToJson()},
              {"passed", report.passed},
              {"values", values},
              {"findings", findings},
              {"interruption", report.interruption.empty() ? nullptr : Json(report.interruption)},
              {"reference_differs_too", report.blames_saved}})
      .Line();
}

}  // namespace tenon::cli::verify
