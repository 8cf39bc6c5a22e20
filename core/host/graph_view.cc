#include "host/graph_view.h"

#include "host/calls.h"
#include "host/value_view.h"

namespace tenon::core {
namespace {

struct SubgraphView : TenonGraph {
  const Graph* graph;
  const Subgraph* subgraph;
};

struct ModelView : TenonOnnxModel {
  ExportedModel model;
};

Result<const TenonOnnxModel*> Export(const Graph& graph, const Subgraph& subgraph,
                                     Weights weights) {
  auto view = std::make_unique<ModelView>();
  TENON_TRY(view->model, ExportOnnx(graph, subgraph, weights));
  view->struct_size = sizeof(TenonOnnxModel);
  view->bytes = {view->model.bytes.data(), view->model.bytes.size()};
  return view.release();
}

}  // namespace

template <class T>
T* GraphView::Keep(size_t count) {
  static_assert(std::is_trivial_v<T>);
  T* const objects = std::pmr::polymorphic_allocator<T>(memory_.get()).allocate(count);
  std::uninitialized_value_construct_n(objects, count);
  return objects;
}

const TenonType* GraphView::ViewType(const Type& type) {
  auto* view = Keep<TenonType>();
  *view = {.struct_size = sizeof(TenonType),
           .kind = static_cast<TenonValueKind>(type.kind),
           .element_type = static_cast<TenonElementType>(type.element_type),
           .rank = type.dims ? std::ssize(*type.dims) : TENON_UNKNOWN,
           .dims = type.dims ? type.dims->data() : nullptr,
           .item = type.item.empty() ? nullptr : ViewType(type.item.front())};
  return view;
}

TenonValueInfo* GraphView::ViewValue(ValueId id) {
  if (id == kNoValue) return nullptr;
  if (const auto found = values_.find(id); found != values_.end()) return found->second;
  const ValueInfo& value = graph_.values[id];
  auto* view = Keep<TenonValueInfo>();
  *view = {.struct_size = sizeof(TenonValueInfo),
           .id = id,
           .flags = (value.constant ? uint32_t{TENON_VALUE_CONSTANT} : 0) |
                    (value.from_shapes ? uint32_t{TENON_VALUE_FROM_SHAPES} : 0),
           .name = value.name.c_str(),
           .type = ViewType(value.type)};
  if (const Value* tensor = value.constant ? value.constant->small_numbers() : nullptr) {
    view->small_constant = &(*Keep<TenonValue>() = AbiTensor(*tensor));
  }
  return values_[id] = view;
}

const TenonValueInfo* const* GraphView::ViewValues(const std::vector<ValueId>& ids) {
  auto** views = Keep<const TenonValueInfo*>(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) views[i] = ViewValue(ids[i]);
  return views;
}

const TenonAttribute* GraphView::ViewAttribute(const Attribute& attribute) {
  auto* strings = Keep<TenonString>(attribute.strings.size());
  for (size_t i = 0; i < attribute.strings.size(); ++i) {
    strings[i] = {attribute.strings[i].data(), attribute.strings[i].size()};
  }
  auto** tensors = Keep<const TenonValue*>(attribute.tensors.size());
  for (size_t i = 0; i < attribute.tensors.size(); ++i) {
    tensors[i] = &(*Keep<TenonValue>() = AbiTensor(attribute.tensors[i]));
  }
  auto* view = Keep<TenonAttribute>();
  *view = {.struct_size = sizeof(TenonAttribute),
           .name = attribute.name.c_str(),
           .kind = static_cast<TenonAttributeKind>(attribute.kind),
           // At most one of the lists has members.
           .count = attribute.floats.size() + attribute.ints.size() + attribute.strings.size() +
                    attribute.tensors.size(),
           .floats = attribute.floats.data(),
           .ints = attribute.ints.data(),
           .strings = strings,
           .tensors = tensors};
  return view;
}

const TenonNode* GraphView::View(const Node& node) {
  if (const auto found = views_.find(&node); found != views_.end()) return found->second;
  auto** attributes = Keep<const TenonAttribute*>(node.attributes.size());
  for (size_t i = 0; i < node.attributes.size(); ++i) {
    attributes[i] = ViewAttribute(node.attributes[i]);
  }
  auto* view = Keep<TenonNode>();
  *view = {.struct_size = sizeof(TenonNode),
           .name = node.name.c_str(),
           .domain = node.domain.c_str(),
           .op_type = node.op_type.c_str(),
           .version = node.version,
           .input_count = node.inputs.size(),
           .inputs = ViewValues(node.inputs),
           .output_count = node.outputs.size(),
           .outputs = ViewValues(node.outputs),
           .attribute_count = node.attributes.size(),
           .attributes = attributes};
  nodes_[view] = &node;
  return views_[&node] = view;
}

const TenonGraph* GraphView::View(const Subgraph& subgraph) {
  if (views_.empty()) {
    values_.reserve(graph_.values.size());
    views_.reserve(graph_.nodes.size());
    nodes_.reserve(graph_.nodes.size());
  }
  auto** nodes = Keep<const TenonNode*>(subgraph.nodes.size());
  for (size_t i = 0; i < subgraph.nodes.size(); ++i) nodes[i] = View(*subgraph.nodes[i]);
  auto* view = Keep<SubgraphView>();
  view->graph = &graph_;
  view->subgraph = &subgraph;
  static_cast<TenonGraph&>(*view) = {.struct_size = sizeof(TenonGraph),
                                     .node_count = subgraph.nodes.size(),
                                     .nodes = nodes,
                                     .input_count = subgraph.inputs.size(),
                                     .inputs = ViewValues(subgraph.inputs),
                                     .output_count = subgraph.outputs.size(),
                                     .outputs = ViewValues(subgraph.outputs)};
  return view;
}

const Node* GraphView::NodeOf(const TenonNode* view) const {
  const auto found = nodes_.find(view);
  return found != nodes_.end() ? found->second : nullptr;
}

Result<const TenonOnnxModel*> ExportView(const TenonGraph& view, Weights weights) {
  const auto& source = static_cast<const SubgraphView&>(view);
  return Export(*source.graph, *source.subgraph, weights);
}

Result<const TenonOnnxModel*> ExportView(const TenonGraph& view, std::span<const size_t> nodes,
                                         Weights weights) {
  const Graph& graph = *static_cast<const SubgraphView&>(view).graph;
  const Subgraph& whole = *static_cast<const SubgraphView&>(view).subgraph;
  std::vector<bool> chosen(graph.nodes.size());
  for (const size_t node : nodes) {
    if (node >= whole.nodes.size()) return Misuse("the graph has no node {} to export", node);
    chosen[whole.nodes[node] - graph.nodes.data()] = true;
  }
  return Export(graph, SubgraphOf(graph, chosen, whole.computes_shapes), weights);
}

void ReleaseExport(const TenonOnnxModel* model) { delete static_cast<const ModelView*>(model); }

}  // namespace tenon::core
