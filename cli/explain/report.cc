#include "explain/report.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "error.h"
#include "text.h"

namespace tenon::cli {
namespace {

std::vector<Total> Totals(const Report& report) {
  std::vector<Total> totals;
  totals.reserve(report.providers.size());
  for (const std::string& provider : report.providers) totals.push_back({"provider", provider});
  for (const char* role : {"copy", "control", "shape"}) totals.push_back({role});
  Total ignored;
  const auto total_of = [&](const std::string& role, const std::string& provider) -> Total& {
    for (Total& total : totals) {
      if (total.role == role && total.provider == provider) return total;
    }
    return ignored;
  };

  for (const NodeReport& node : report.nodes) ++total_of(node.fate, node.provider).node_count;
  for (size_t i = 0; i < report.steps.size(); ++i) {
    const StepInfo& step = report.steps[i];
    const double ms = report.timing ? report.timing->step_ms[i] : 0;
    Total& total = total_of(step.kind, step.provider);
    total.step_count += 1;
    total.ms += ms;
    if (step.parent >= 0) total_of("control", "").ms -= ms;
  }
  // The medians of a body's steps can add up to more than the median of their parent.
  for (Total& total : totals) total.ms = std::max(total.ms, 0.0);
  std::erase_if(totals, [](const Total& total) {
    return total.provider.empty() && total.node_count + total.step_count == 0;
  });
  return totals;
}

// Puts groups in the order of their providers, and each provider's largest first.
template <class Group, class Key>
std::vector<Group> Ranked(const Report& report, const std::map<Key, Group>& groups,
                          std::vector<size_t> Group::* members) {
  std::multimap<std::pair<ptrdiff_t, ptrdiff_t>, const Group*> order;
  for (const auto& [key, group] : groups) {
    const auto place = std::ranges::find(report.providers, group.provider);
    order.insert({{place - report.providers.begin(), -std::ssize(group.*members)}, &group});
  }
  std::vector<Group> ranked;
  ranked.reserve(order.size());
  for (const auto& [rank, group] : order) ranked.push_back(*group);
  return ranked;
}

std::vector<RefusalGroup> Refusals(const Report& report) {
  std::map<std::tuple<std::string, std::string, std::string>, RefusalGroup> groups;
  for (size_t i = 0; i < report.nodes.size(); ++i) {
    const std::string op = OperatorOf(report.nodes[i]);
    for (const auto& [provider, reason] : report.nodes[i].refusals) {
      groups.try_emplace({provider, op, reason}, RefusalGroup{provider, op, reason})
          .first->second.nodes.push_back(i);
    }
  }
  return Ranked(report, groups, &RefusalGroup::nodes);
}

size_t OperatorsNamedBy(const Report& report, size_t step) {
  std::set<std::string> named;
  for (const size_t node : report.nodes_of_step[step]) {
    const std::string& op = report.nodes[node].op_type;
    if (report.steps[step].name.find(op) != std::string::npos) named.insert(op);
  }
  return named.size();
}

std::vector<FusionGroup> Fusions(const Report& report) {
  // A fusion may come with steps that only change a layout for it, and stand for the same nodes.
  // The step that is named after those nodes speaks for them all.
  std::map<std::vector<size_t>, size_t> speakers;
  for (size_t step = 0; step < report.steps.size(); ++step) {
    if (report.nodes_of_step[step].size() < 2) continue;
    size_t& speaker = speakers.try_emplace(report.nodes_of_step[step], step).first->second;
    if (OperatorsNamedBy(report, step) > OperatorsNamedBy(report, speaker)) speaker = step;
  }
  std::map<std::pair<std::string, std::string>, FusionGroup> groups;
  for (size_t i = 0; i < report.steps.size(); ++i) {
    const StepInfo& step = report.steps[i];
    const auto speaker = speakers.find(report.nodes_of_step[i]);
    if (step.kind != "provider" || speaker == speakers.end() || speaker->second != i) continue;
    FusionGroup& group =
        groups.try_emplace({step.provider, step.name}, FusionGroup{step.provider, step.name})
            .first->second;
    group.steps.push_back(i);
    group.node_count += speaker->first.size();
  }
  return Ranked(report, groups, &FusionGroup::steps);
}

}  // namespace

Report::Report(std::string model_path, const Session& session, std::optional<Timing> measured)
    : path(std::move(model_path)),
      model(session.info()),
      providers(session.providers()),
      thread_count(session.thread_count()),
      nodes(session.Explain()),
      steps(session.steps()),
      nodes_of_step(steps.size()),
      timing(std::move(measured)) {
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const size_t step : nodes[node].steps) nodes_of_step[step].push_back(node);
  }
  totals = Totals(*this);
  refusals = Refusals(*this);
  fusions = Fusions(*this);
}

std::string OperatorOf(const NodeReport& node) {
  return node.domain.empty() ? node.op_type : fmt::format("{}.{}", node.domain, node.op_type);
}

std::string Verdict(const Report& report) {
  size_t count = 0;
  std::vector<std::string> others;
  const Total& first = report.totals.front();
  for (const Total& total : report.totals) {
    if (total.role != "provider" || total.node_count == 0) continue;
    count += total.node_count;
    if (&total != &first)
      others.push_back(fmt::format("{} to {}", total.node_count, total.provider));
  }
  if (count == 0) return "No node needs a provider.";
  if (others.empty())
    return fmt::format("Every node that needs a provider is on {}.", first.provider);
  return fmt::format("{} took {} of {} node{}, and left {}.", first.provider, first.node_count,
                     count, count == 1 ? "" : "s", Join(others, " and "));
}

}  // namespace tenon::cli
