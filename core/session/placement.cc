#include "session/placement.h"

#include <algorithm>
#include <set>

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

// What keeps a node off a provider also keeps the nodes of its definition off.
bool Covers(const Exclusion& exclusion, const Node& node) {
  for (const Expansion* whole = node.expansion.get(); whole; whole = whole->outer.get()) {
    if (exclusion.Covers(whole->name, whole->domain, whole->op_type)) return true;
  }
  return exclusion.Covers(node.name, node.domain, node.op_type);
}

std::string ReasonsOf(const Expansion& refused) {
  std::string reasons;
  for (size_t i = 0; i < refused.refusers.size(); ++i) {
    AppendItem(reasons, refused.refusers[i] + ": " + refused.reasons[i], "; ");
  }
  return reasons;
}

class Assigner {
 public:
  // Fills the placement's owners and refusals.
  Assigner(Placement& placement, const Providers& providers, PluginOperators& operators)
      : graph_(placement.graph),
        view_(graph_),
        providers_(providers),
        operators_(operators),
        owners_(placement.owners),
        refusals_(placement.refusals) {
    owners_.resize(graph_.nodes.size());
    refusals_.resize(graph_.nodes.size());
  }

  Status Assign() {
    for (size_t i = 0; i < owners_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (IsShapeValue(node) || IsControlFlow(node)) owners_[i].provider = Owner::kCore;
    }
    for (int provider = 0; provider < std::ssize(providers_) && AnyLeft(); ++provider) {
      AssignKernels(provider, /*only_own=*/true);
      TENON_CHECK(Offer(provider).In("provider \"{}\"", providers_[provider]->name()));
      AssignKernels(provider);
    }
    if (AnyLeft() && operators_.OpenLibraries()) {
      for (int provider = 0; provider < std::ssize(providers_); ++provider) AssignKernels(provider);
    }
    return {};
  }

  // What each provider said of a node that nobody took.
  Expansion RefusalsOf(size_t index) const {
    const Node& node = graph_.nodes[index];
    Expansion refused{node.name, node.domain, node.op_type};
    refused.outer = node.expansion;
    for (const auto& [provider, reason] : refusals_[index]) {
      refused.refusers.push_back(providers_[provider]->name());
      refused.reasons.push_back(reason);
    }
    return refused;
  }

 private:
  bool IsLeft(size_t node) const { return owners_[node].provider == Owner::kNobody; }
  bool AnyLeft() const { return std::ranges::count(owners_, Owner{}) > 0; }

  // The ABI shows no subgraphs: control flow is the core's business.
  bool MayOffer(size_t index, int provider) {
    const Node& node = graph_.nodes[index];
    if (!IsLeft(index) || node.has_subgraphs()) return false;
    for (const Exclusion& exclusion : providers_[provider]->exclusions()) {
      if (!Covers(exclusion, node)) continue;
      Refuse(index, provider, "kept off by the option " + exclusion.Describe());
      return false;
    }
    return true;
  }

  // A provider's later reason, which comes from an operator library, replaces its earlier one.
  void Refuse(size_t node, int provider, std::string reason) {
    std::vector<Refusal>& refusals = refusals_[node];
    auto place = std::ranges::lower_bound(refusals, provider, {}, &Refusal::provider);
    if (place == refusals.end() || place->provider != provider)
      place = refusals.insert(place, {provider});
    if (place->reason == reason) return;
    if (IsLogged(TENON_LOG_VERBOSE)) {
      Log(TENON_LOG_VERBOSE, providers_[provider]->name(),
          "refused " + Label(graph_.nodes[node]) + ": " + reason);
    }
    place->reason = std::move(reason);
  }

  Status Offer(int index) {
    std::vector<bool> on_offer(owners_.size());
    for (size_t i = 0; i < on_offer.size(); ++i) on_offer[i] = MayOffer(i, index);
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
        Refuse(node, index, reason);
      }
    }
    return {};
  }

  void AssignKernels(int provider, bool only_own = false) {
    for (size_t i = 0; i < owners_.size(); ++i) {
      if ((only_own && !operators_.IsOwn(graph_.nodes[i])) || !MayOffer(i, provider)) continue;
      const std::string& name = providers_[provider]->name();
      const auto kernel = operators_.FindKernel(graph_, graph_.nodes[i], name);
      if (!kernel.ok()) {
        Refuse(i, provider, kernel.status().message());
      } else if (*kernel != nullptr) {
        owners_[i] = {provider, *kernel};
        std::erase_if(refusals_[i], [&](const Refusal& said) { return said.provider >= provider; });
      }
    }
  }

  const Graph& graph_;
  GraphView view_;
  const Providers& providers_;
  PluginOperators& operators_;
  std::vector<Owner>& owners_;
  std::vector<std::vector<Refusal>>& refusals_;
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
      NoteShapeArithmetic(graph, placement);
      graph = {};
      placement.first_node = node_count_;
      node_count_ += placement.graph.nodes.size();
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
  // By the outputs of each node that nobody took.
  using Refusals = std::map<std::vector<ValueId>, Expansion>;

  Result<Refusals> Assign(Placement& placement) const {
    Assigner assigner(placement, providers_, operators_);
    TENON_CHECK(assigner.Assign());
    Refusals refusals;
    for (size_t i = 0; i < placement.owners.size(); ++i) {
      if (placement.owners[i] != Owner{}) continue;
      refusals[placement.graph.nodes[i].outputs] = assigner.RefusalsOf(i);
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
      std::string reasons =
          node.has_subgraphs() ? "no provider is offered subgraphs" : ReasonsOf(refusal->second);
      const Result<bool> outcome = ExpandByDefinition(graph, node, refusal->second);
      expanded |= outcome.ok() && *outcome;
      if (!outcome.ok()) AppendItem(reasons, outcome.status().message(), "; ");
      left.emplace_back(&node, std::move(reasons));
    }
    if (expanded) return true;
    for (const auto& [node, reasons] : left) NoteLeft(*node, reasons);
    return false;
  }

  // A part of a definition is reported as the model's own node, once.
  void NoteLeft(const Node& node, const std::string& reasons) {
    if (!node.expansion) return left_[{node.op_type, reasons}].push_back(Label(node));
    std::shared_ptr<const Expansion> whole = node.expansion;
    while (whole->outer) whole = whole->outer;
    if (!reported_.insert(whole).second) return;
    std::string all = ReasonsOf(*whole);
    if (all != reasons) {
      AppendItem(all, Format("in its definition, {}: {}", node.op_type, reasons), "; ");
    }
    left_[{whole->op_type, all}].push_back(
        Label({.name = whole->name, .domain = whole->domain, .op_type = whole->op_type}));
  }

  // Notes what became of the nodes of `graph` when its shape arithmetic was extracted.
  void NoteShapeArithmetic(const Graph& graph, Placement& placement) const {
    std::vector<bool> remains(graph.values.size());
    for (const Node& node : placement.graph.nodes) {
      for (const ValueId output : node.outputs) {
        if (output != kNoValue) remains[output] = true;
      }
    }
    for (const Node& node : graph.nodes) {
      bool is_absorbed = options_.simplify;
      for (const ValueId output : node.outputs) {
        if (output == kNoValue || !remains[output]) continue;
        is_absorbed = false;
        if (placement.graph.values[output].from_shapes)
          placement.shape_operators[output] = node.op_type;
      }
      if (is_absorbed && options_.removed) options_.removed->emplace_back(node, "absorbed");
    }
  }

  Status PlaceBodies(Placement& placement) {
    for (size_t i = 0; i < placement.graph.nodes.size(); ++i) {
      Node& node = placement.graph.nodes[i];
      if (!IsControlFlow(node)) continue;
      for (Attribute* body : BodiesOf(node)) {
        TENON_TRY(placement.bodies[i].emplace_back(),
                  Place(std::move(body->graphs[0])).In("{}: {}", Label(node), body->name));
        placement.bodies[i].back().name = body->name;
      }
    }
    return {};
  }

  const Providers& providers_;
  PluginOperators& operators_;
  const ResolveOptions& options_;
  size_t node_count_ = 0;
  // The labels of the nodes that have one operator and the same reasons.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> left_;
  std::set<std::shared_ptr<const Expansion>> reported_;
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
