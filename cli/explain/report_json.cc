// The report as JSON, and the page that shows that JSON. docs/diagnosing.md lists the fields.
#include "explain/page.h"
#include "explain/report.h"

namespace tenon::cli {
namespace {

Json TextOrNull(const std::string& text) { return text.empty() ? nullptr : Json(text); }
Json IndexOrNull(int64_t index) { return index < 0 ? nullptr : Json(index); }

template <class Item, class Convert>
Json ListOf(const std::vector<Item>& items, const Convert& convert) {
  std::vector<Json> list;
  list.reserve(items.size());
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

Json ArgumentJson(const ArgumentInfo& argument) {
  return Json::Object({{"name", argument.name}, {"type", argument.type_text}});
}

Json ValueJson(const ValueReport& value) {
  if (value.name.empty()) return nullptr;
  return Json::Object(
      {{"name", value.name}, {"type", value.type_text}, {"constant", value.is_constant}});
}

Json RefusalJson(const Refusal& refusal) {
  return Json::Object({{"provider", refusal.provider}, {"reason", refusal.reason}});
}

Json NodeJson(const NodeReport& node) {
  return Json::Object({{"name", node.name},
                       {"operator", OperatorOf(node)},
                       {"fate", node.fate},
                       {"provider", TextOrNull(node.provider)},
                       {"library", TextOrNull(node.library)},
                       {"refusals", ListOf(node.refusals, RefusalJson)},
                       {"parent", IndexOrNull(node.parent)},
                       {"body", TextOrNull(node.body)},
                       {"inputs", ListOf(node.inputs, ValueJson)},
                       {"outputs", ListOf(node.outputs, ValueJson)},
                       {"steps", node.steps}});
}

Json StepsJson(const Report& report) {
  std::vector<Json> steps;
  steps.reserve(report.steps.size());
  for (size_t i = 0; i < report.steps.size(); ++i) {
    const StepInfo& step = report.steps[i];
    steps.push_back(
        Json::Object({{"kind", step.name},
                      {"role", step.kind},
                      {"provider", TextOrNull(step.provider)},
                      {"nodes", report.nodes_of_step[i]},
                      {"parent", IndexOrNull(step.parent)},
                      {"body", TextOrNull(step.body)},
                      {"inputs", step.inputs},
                      {"outputs", step.outputs},
                      {"from_memory", TextOrNull(step.from_memory)},
                      {"to_memory", TextOrNull(step.to_memory)},
                      {"ms", report.timing ? Json(report.timing->step_ms[i]) : nullptr}}));
  }
  return steps;
}

Json TimingJson(const Timing& timing) {
  return Json::Object({{"inputs", timing.inputs},
                       {"runs", timing.runs},
                       {"latency_ms", timing.latency_ms},
                       {"step_runs", timing.step_runs}});
}

Json RefusalGroupJson(const RefusalGroup& group) {
  return Json::Object({{"provider", group.provider},
                       {"operator", group.op},
                       {"reason", group.reason},
                       {"nodes", group.nodes}});
}

Json FusionGroupJson(const FusionGroup& group) {
  return Json::Object({{"provider", group.provider},
                       {"kind", group.kind},
                       {"steps", group.steps},
                       {"node_count", group.node_count}});
}

}  // namespace

Json ReportJson(const Report& report) {
  const auto total_json = [&](const Total& total) {
    return Json::Object({{"role", total.role},
                         {"provider", TextOrNull(total.provider)},
                         {"node_count", total.node_count},
                         {"step_count", total.step_count},
                         {"ms", report.timing ? Json(total.ms) : nullptr}});
  };
  return Json::Object({{"model", report.path},
                       {"providers", report.providers},
                       {"threads", report.thread_count},
                       {"error", report.error ? Json(*report.error) : nullptr},
                       {"verdict", Verdict(report)},
                       {"timing", report.timing ? TimingJson(*report.timing) : nullptr},
                       {"untimed_reason", TextOrNull(report.untimed_reason)},
                       {"totals", ListOf(report.totals, total_json)},
                       {"refusals", ListOf(report.refusals, RefusalGroupJson)},
                       {"fusions", ListOf(report.fusions, FusionGroupJson)},
                       {"inputs", ListOf(report.model.inputs, ArgumentJson)},
                       {"outputs", ListOf(report.model.outputs, ArgumentJson)},
                       {"nodes", ListOf(report.nodes, NodeJson)},
                       {"steps", StepsJson(report)}});
}

std::string ReportPage(const Json& report) {
  constexpr std::string_view kSlot = "@REPORT@";
  const std::string_view page = PageTemplate();
  const size_t slot = page.find(kSlot);
  std::string text(page.substr(0, slot));
  // Only a '<' can end a script element or change how it is read, and JSON has it only in strings.
  for (const char c : report.Line()) text += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return text.append(page.substr(slot + kSlot.size()));
}

}  // namespace tenon::cli
