// What `tenon explain` has found out, and the three forms that it takes.
#pragma once

#include <tenon/tenon.hpp>

#include <optional>
#include <string>
#include <vector>

#include "json.h"

namespace tenon::cli {

// The work of one provider, or one role of the core's: "control", "shape" or "copy".
struct Total {
  std::string role;
  std::string provider;
  size_t node_count = 0;
  size_t step_count = 0;
  double ms = 0;  // Without the steps of bodies, which count under their own totals.
};

// The nodes of one operator that a provider refused for one reason.
struct RefusalGroup {
  std::string provider;
  std::string op;
  std::string reason;
  std::vector<size_t> nodes;
};

// A provider's steps of one kind, each of which stands for several nodes.
struct FusionGroup {
  std::string provider;
  std::string kind;
  std::vector<size_t> steps;
  size_t node_count = 0;
};

struct Timing {
  Json inputs;
  std::string inputs_section;
  size_t runs;
  double latency_ms;  // The median.
  size_t step_runs;
  std::vector<double> step_ms;
};

struct Report {
  // Without `timing`, `untimed_reason` says why.
  Report(std::string model_path, const Session& session, std::optional<Timing> measured);

  std::string path;
  ModelInfo model;
  std::vector<std::string> providers;
  size_t thread_count;
  std::vector<NodeReport> nodes;
  std::vector<StepInfo> steps;
  std::vector<std::vector<size_t>> nodes_of_step;

  std::optional<Timing> timing;
  std::string untimed_reason;
  // Why the session that was asked for cannot be made. The report is then of one that falls back.
  std::optional<std::string> error;

  std::vector<Total> totals;           // Every provider in order, and then the roles that occur.
  std::vector<RefusalGroup> refusals;  // By provider, and then the largest first.
  std::vector<FusionGroup> fusions;    // Likewise.
};

// Such as "Conv" or "com.microsoft.Attention".
std::string OperatorOf(const NodeReport& node);
// Whether it all runs where it was asked to, in one sentence.
std::string Verdict(const Report& report);

// `all` lifts the limits on lists, and adds one of every node.
std::string ReportText(const Report& report, bool all);
Json ReportJson(const Report& report);
// A page that shows ReportJson(), and needs no other file.
std::string ReportPage(const Json& report);

}  // namespace tenon::cli
