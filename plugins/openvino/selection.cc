#include "openvino/selection.h"

#include "kit/inquiry.h"
#include "openvino/integers.h"
#include "openvino/refusals.h"

namespace tenon::openvino {

Status Select(const TenonGraph& graph, const Target& target, const Options& options,
              plugin::Selection& selection) {
  const std::vector<std::string> faults = FindKnownFaults(graph);
  const IntegerUses integers(graph);
  std::vector<size_t> candidates;
  for (size_t i = 0; i < graph.node_count; ++i) {
    if (!faults[i].empty()) {
      selection.Refuse(i, faults[i]);
    } else if (const char* risk = integers.RiskOf(i); risk != nullptr && !options.narrow_integers) {
      selection.Refuse(i, Format("{}; if they are small, set narrow_integers=true", risk));
    } else {
      candidates.push_back(i);
    }
  }
  return kit::SelectByAsking(
      candidates, [&](std::span<const size_t> nodes) { return target.Ask(graph, nodes); },
      selection);
}

}  // namespace tenon::openvino
