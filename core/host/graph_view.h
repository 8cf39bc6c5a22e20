// The core's graph, as a plugin sees it.
#pragma once

#include <tenon/plugin.h>

#include <memory>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/export.h"
#include "graph/subgraph.h"

namespace tenon::core {

// Builds the ABI's structs on first use. They point into the graph, which must not change while the
// view lives.
class GraphView {
 public:
  explicit GraphView(const Graph& graph) : graph_(graph) {}

  const TenonNode* View(const Node& node);
  // Borrows `subgraph`.
  const TenonGraph* View(const Subgraph& subgraph);
  // The node that View gave `view` for, or null.
  const Node* NodeOf(const TenonNode* view) const;

 private:
  TenonValueInfo* ViewValue(ValueId id);
  const TenonValueInfo* const* ViewValues(const std::vector<ValueId>& ids);
  const TenonType* ViewType(const Type& type);
  const TenonAttribute* ViewAttribute(const Attribute& attribute);

  // Memory for `count` zeroed objects that lasts as long as the view.
  template <class T>
  T* Keep(size_t count = 1);

  const Graph& graph_;
  // A large graph has millions of small parts, which all go at once.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> memory_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::pmr::unordered_map<ValueId, TenonValueInfo*> values_{memory_.get()};
  std::pmr::unordered_map<const Node*, const TenonNode*> views_{memory_.get()};
  std::pmr::unordered_map<const TenonNode*, const Node*> nodes_{memory_.get()};
};

// As TenonHost::export_onnx and release_onnx. `view` is one that GraphView gave.
Result<const TenonOnnxModel*> ExportView(const TenonGraph& view, Weights weights);
Result<const TenonOnnxModel*> ExportView(const TenonGraph& view, std::span<const size_t> nodes,
                                         Weights weights);
void ReleaseExport(const TenonOnnxModel* model);

}  // namespace tenon::core
