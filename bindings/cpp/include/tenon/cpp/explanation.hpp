// What a session made of a model, as plain data. Part of <tenon/tenon.hpp>.
// <tenon/tenon.h> explains the fields.
#pragma once

#include <tenon/cpp/info.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tenon {

struct StepInfo {
  std::string name;
  std::string provider;
  std::vector<std::string> nodes;
  std::string kind;
  int64_t parent = -1;
  std::string body;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string from_memory;
  std::string to_memory;
};

struct ValueReport {
  std::string name;
  std::string type_text;
  bool is_constant = false;
};

struct Refusal {
  std::string provider;
  std::string reason;
};

struct NodeReport {
  std::string name;
  std::string domain;
  std::string op_type;
  std::string fate;
  std::string provider;
  std::string library;
  std::vector<Refusal> refusals;
  int64_t parent = -1;
  std::string body;
  std::vector<ValueReport> inputs;
  std::vector<ValueReport> outputs;
  std::vector<size_t> steps;
};

namespace detail {

inline std::vector<StepInfo> Read(const TenonStepList& list) {
  std::vector<StepInfo> steps;
  for (const TenonStepInfo* step : std::span(list.items, list.count)) {
    steps.push_back({step->name, step->provider, Read(*step->nodes), step->kind, step->parent,
                     step->body, Read(*step->inputs), Read(*step->outputs), step->from_memory,
                     step->to_memory});
  }
  return steps;
}

inline std::vector<ValueReport> Read(const TenonValueReportList& list) {
  std::vector<ValueReport> values;
  for (const TenonValueReport* value : std::span(list.items, list.count)) {
    values.push_back({value->name, value->type_text, value->is_constant != 0});
  }
  return values;
}

inline std::vector<NodeReport> Read(const TenonNodeList& list) {
  std::vector<NodeReport> nodes;
  for (const TenonNodeReport* node : std::span(list.items, list.count)) {
    std::vector<Refusal> refusals(node->refusers->count);
    for (size_t i = 0; i < refusals.size(); ++i) {
      refusals[i] = {node->refusers->items[i], node->reasons->items[i]};
    }
    nodes.push_back({node->name,
                     node->domain,
                     node->op_type,
                     node->fate,
                     node->provider,
                     node->library,
                     std::move(refusals),
                     node->parent,
                     node->body,
                     Read(*node->inputs),
                     Read(*node->outputs),
                     {node->steps->items, node->steps->items + node->steps->count}});
  }
  return nodes;
}

}  // namespace detail
}  // namespace tenon
