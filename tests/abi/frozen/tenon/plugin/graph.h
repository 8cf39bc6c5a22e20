// Ranges and lookups over the graph that the host lends.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/types.h>

#include <span>

namespace tenon::plugin {

using NodeList = std::span<const TenonNode* const>;
using ValueList = std::span<const TenonValueInfo* const>;

inline NodeList Nodes(const TenonGraph& graph) { return {graph.nodes, graph.node_count}; }
inline ValueList Inputs(const TenonGraph& graph) { return {graph.inputs, graph.input_count}; }
inline ValueList Outputs(const TenonGraph& graph) { return {graph.outputs, graph.output_count}; }
inline ValueList Inputs(const TenonNode& node) { return {node.inputs, node.input_count}; }
inline ValueList Outputs(const TenonNode& node) { return {node.outputs, node.output_count}; }

inline ValueId IdOf(const TenonValueInfo* value) { return value != nullptr ? value->id : kNoValue; }
inline bool IsConstant(const TenonValueInfo& value) {
  return (value.flags & TENON_VALUE_CONSTANT) != 0;
}
inline ElementType ElementTypeOf(const TenonValueInfo& value) {
  return static_cast<ElementType>(value.type->element_type);
}

// Sizes and symbols, as in TenonType::dims. Empty if even the rank is unknown.
inline std::optional<Dims> StaticShapeOf(const TenonValueInfo& value) {
  if (value.type->rank < 0) return std::nullopt;
  return Dims(value.type->dims, static_cast<size_t>(value.type->rank));
}

}  // namespace tenon::plugin
