// The provider "onednn": which nodes it takes, and how they become steps. Start reading here.
#include <tenon/plugin/entry.h>

#include <map>
#include <set>

#include "onednn.h"

namespace onednn {
namespace {

// Maps each Conv whose output only an activation reads to that activation.
std::map<const TenonNode*, const TenonNode*> FindFusions(const TenonGraph& partition) {
  std::map<ValueId, const TenonNode*> producers;
  std::map<ValueId, int> uses;
  for (const TenonValueInfo* output : Outputs(partition)) ++uses[output->id];
  for (const TenonNode* node : Nodes(partition)) {
    for (const TenonValueInfo* input : Inputs(*node)) ++uses[IdOf(input)];
    if (node->op_type == std::string_view("Conv")) producers[IdOf(node->outputs[0])] = node;
  }
  std::map<const TenonNode*, const TenonNode*> fusions;
  for (const TenonNode* node : Nodes(partition)) {
    const ValueId input = node->inputs[0]->id;
    if (producers.contains(input) && uses[input] == 1 && ReadActivation(*node).ok()) {
      fusions[producers[input]] = node;
    }
  }
  return fusions;
}

class OneDnnProvider final : public Provider {
 public:
  // One function decides here and builds in Compile, so the two cannot disagree.
  Status Select(const TenonGraph& graph, Selection& selection) override {
    for (size_t i = 0; i < graph.node_count; ++i) {
      if (const Result<Lowering> lowering = Lower(*graph.nodes[i]); lowering.ok()) {
        selection.Take(i);
      } else {
        selection.Refuse(i, lowering.status().message());
      }
    }
    return {};
  }

  Status Compile(const TenonGraph& partition, Builder& builder) override {
    std::map<const TenonNode*, const TenonNode*> fusions;
    if (builder.optimize()) fusions = FindFusions(partition);
    std::set<const TenonNode*> absorbed;
    for (const TenonNode* node : Nodes(partition)) {
      if (absorbed.contains(node)) continue;
      absorbed.insert(fusions[node]);
      TENON_CHECK(AddStep(*node, fusions[node], engine_, builder)
                      .In("{} \"{}\"", node->op_type, node->name));
    }
    return {};
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
};

Result<DeviceList> ListDevices() {
  const dnnl::version_t& version = *dnnl::version();
  return DeviceList{{Format("CPU (oneDNN {}.{}.{})", version.major, version.minor, version.patch)}};
}

Result<std::unique_ptr<Provider>> Create(const OptionValues&) {
  return std::make_unique<OneDnnProvider>();
}

}  // namespace
}  // namespace onednn

TENON_PLUGIN(plugin, "onednn", PLUGIN_VERSION) {
  plugin.SetProvider({.flags = TENON_PROVIDER_LOST_IN_FORK,  // OpenMP has threads.
                      .list_devices = onednn::ListDevices,
                      .create = onednn::Create,
                      .list_operators = onednn::ListOperators});
}
