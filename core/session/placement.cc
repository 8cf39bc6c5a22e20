#include "session/placement.h"

#include <algorithm>

#include "base/log.h"
#include "graph/control_flow.h"
#include "graph/definitions.h"
#include "graph/shape_values.h"
#include "host/calls.h"
#include "host/registry.h"

namespace tenon::core {
namespace {

class Selection final : public SelectCall {
 public:
  struct Verdict {
    bool taken = false;
    std::string reason = "no reason given";
  };

  explicit Selection(size_t node_count) : verdicts(node_count) {}

  Status Take(size_t node) override { return Set(node, {true, ""}); }
  Status Refuse(size_t node, std::string_view reason) override {
    return Set(node, {false, std::string(reason)});
  }

  std::vector<Verdict> verdicts;

 private:
  Status Set(size_t node, Verdict verdict) {
    if (node >= verdicts.size()) return Misuse("node {} was not on offer", node);
    verdicts[node] = std::move(verdict);
    return {};
  }
};

class Assigner {
 public:
  Assigner(const Graph& graph, const Providers& providers, PluginOperators& operators)
      : graph_(graph),
        view_(graph),
        providers_(providers),
        operators_(operators),
        owners_(graph.nodes.size()),
        refusals_(graph.nodes.size()) {}

  Result<std::vector<Owner>> Assign() {
    for (size_t i = 0; i < owners_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (IsShapeValue(node) || IsControlFlow(node)) owners_[i].provider = Owner::kCore;
    }
    for (int provider = 0; provider < std::ssize(providers_) && AnyLeft(); ++provider) {
      TENON_CHECK(Offer(provider).In("provider \"{}\"", providers_[provider]->name()));
      AssignKernels(provider);
    }
    if (AnyLeft() && operators_.OpenLibraries()) {
      for (int provider = 0; provider < std::ssize(providers_); ++provider) AssignKernels(provider);
    }
    return owners_;
  }

  // What each provider said of a node that nobody took.
  std::string ReasonsFor(size_t node) const {
    return graph_.nodes[node].has_subgraphs() ? "no provider is offered subgraphs"
                                              : refusals_[node];
  }

 private:
  bool IsLeft(size_t node) const { return owners_[node].provider == Owner::kNobody; }
  bool AnyLeft() const { return std::ranges::count(owners_, Owner{}) > 0; }

  Status Offer(int index) {
    // The ABI shows no subgraphs: control flow is the core's business.
    std::vector<bool> on_offer(owners_.size());
    for (size_t i = 0; i < on_offer.size(); ++i) {
      on_offer[i] = IsLeft(i) && !graph_.nodes[i].has_subgraphs();
    }
    const Provider& provider = *providers_[index];
    const Subgraph offer = SubgraphOf(graph_, on_offer, provider.computes_shapes());
    Selection selection(offer.nodes.size());
    TENON_CHECK(selection.Finish(
        provider.table().select(provider.table().state, view_.View(offer), &selection)));

    for (size_t i = 0; i < offer.nodes.size(); ++i) {
      const size_t node = offer.nodes[i] - graph_.nodes.data();
      if (const auto& [taken, reason] = selection.verdicts[i]; taken) {
        owners_[node].provider = index;
      } else {
        AppendItem(refusals_[node], provider.name() + ": " + reason, "; ");
        if (IsLogged(TENON_LOG_INFO)) {
          Log(TENON_LOG_INFO, provider.name(), "refused " + Label(*offer.nodes[i]) + ": " + reason);
        }
      }
    }
    return {};
  }

  void AssignKernels(int provider) {
    for (size_t i = 0; i < owners_.size(); ++i) {
      if (!IsLeft(i) || graph_.nodes[i].has_subgraphs()) continue;
      const std::string& name = providers_[provider]->name();
      const auto kernel = operators_.FindKernel(graph_, graph_.nodes[i], name);
      if (!kernel.ok()) {
        AppendItem(refusals_[i], name + ": " + kernel.status().message(), "; ");
      } else if (*kernel != nullptr) {
        owners_[i] = {provider, *kernel};
      }
    }
  }

  const Graph& graph_;
  GraphView view_;
  const Providers& providers_;
  PluginOperators& operators_;
  std::vector<Owner> owners_;
  std::vector<std::string> refusals_;
};

class Placer {
 public:
  Placer(const Providers& providers, PluginOperators& operators, const ResolveOptions& options)
      : providers_(providers), operators_(operators), options_(options) {}

  Result<Placement> Place(Graph graph) {
    for (;;) {
      // Resolving again needs the nodes that shape arithmetic replaces, so this works on a copy.
      Placement placement{graph};
      if (options_.simplify) ExtractShapeValues(placement.graph);
      TENON_TRY(const Refusals refusals, Assign(placement));
      if (Expand(graph, refusals)) {
        TENON_CHECK(Resolve(graph, options_));
        continue;
      }
      graph = {};
      TENON_CHECK(PlaceBodies(placement));
      return placement;
    }
  }

  Status ReportWhatIsLeft() const {
    std::string list;
    for (const auto& [key, labels] : left_) {
      const std::string more = labels.size() > 1 ? Format(" and {} more", labels.size() - 1) : "";
      AppendItem(list, Format("{}{} ({})", labels.front(), more, key.second));
    }
    if (list.empty()) return {};
    return NotImplemented("no provider can run {}; {}", list, DescribeOperatorLibraries());
  }

 private:
  // The reasons, by the outputs of each node that nobody took.
  using Refusals = std::map<std::vector<ValueId>, std::string>;

  Result<Refusals> Assign(Placement& placement) const {
    Assigner assigner(placement.graph, providers_, operators_);
    TENON_TRY(placement.owners, assigner.Assign());
    Refusals refusals;
    for (size_t i = 0; i < placement.owners.size(); ++i) {
      if (placement.owners[i] != Owner{}) continue;
      refusals[placement.graph.nodes[i].outputs] = assigner.ReasonsFor(i);
    }
    return refusals;
  }

  // Says whether any of the refused nodes became a call. If none did, it notes them as left.
  bool Expand(Graph& graph, const Refusals& refusals) {
    bool expanded = false;
    std::vector<std::pair<const Node*, std::string>> left;
    for (Node& node : graph.nodes) {
      const auto refusal = refusals.find(node.outputs);
      if (refusal == refusals.end()) continue;
      const Result<bool> outcome = ExpandByDefinition(graph, node);
      expanded |= outcome.ok() && *outcome;
      left.emplace_back(&node, refusal->second);
      if (!outcome.ok()) AppendItem(left.back().second, outcome.status().message(), "; ");
    }
    if (expanded) return true;
    for (const auto& [node, reasons] : left)
      left_[{node->op_type, reasons}].push_back(Label(*node));
    return false;
  }

  Status PlaceBodies(Placement& placement) {
    for (size_t i = 0; i < placement.graph.nodes.size(); ++i) {
      Node& node = placement.graph.nodes[i];
      if (!IsControlFlow(node)) continue;
      for (Attribute* body : BodiesOf(node)) {
        TENON_TRY(placement.bodies[i].emplace_back(),
                  Place(std::move(body->graphs[0])).In("{}: {}", Label(node), body->name));
      }
    }
    return {};
  }

  const Providers& providers_;
  PluginOperators& operators_;
  const ResolveOptions& options_;
  // The labels of the nodes that have one operator and the same reasons.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> left_;
};

}  // namespace

Result<Placement> Place(Graph graph, const Providers& providers, PluginOperators& operators,
                        const ResolveOptions& options) {
  Placer placer(providers, operators, options);
  TENON_TRY(Placement placement, placer.Place(std::move(graph)));
  TENON_CHECK(placer.ReportWhatIsLeft());
  return placement;
}

}  // namespace tenon::core
