// Models from ONNX's text format, for the graph tests.
#pragma once

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <stdexcept>
#include <string>

#include "graph/import.h"
#include "graph/resolve.h"

namespace tenon::core {

// These two end the test on a failure.
inline void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}
template <class T>
T Must(Result<T> result) {
  Must(result.status());
  return *std::move(result);
}

inline testing::AssertionResult FailsWith(const Status& status, ErrorCode code,
                                          std::string_view text) {
  if (status.ok()) return testing::AssertionFailure() << "it succeeded";
  if (status.code() == code && status.message().find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "code " << static_cast<int>(status.code()) << ": " << status.message();
}

// `graph` is such as "(float[N] x) => (y) { y = Relu(x) }".
inline onnx::ModelProto Parse(const std::string& graph, int opset = 21, int ir_version = 10) {
  const std::string text = Format("<ir_version: {}, opset_import: [\"\": {}, \"test\": 3]> main {}",
                                  ir_version, opset, graph);
  onnx::ModelProto model;
  const onnx::Common::Status status = onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  return model;
}

inline Result<Model> LoadBytes(const std::string& bytes) {
  return LoadModel({.bytes = std::as_bytes(std::span(bytes))});
}

// Its large constants, if it has any, must not be loaded.
inline Result<Model> Load(const onnx::ModelProto& model) {
  return LoadBytes(model.SerializeAsString());
}

inline Graph Resolved(const std::string& text, const ResolveOptions& options = {}, int opset = 21) {
  Graph graph = Must(Load(Parse(text, opset))).graph;
  Must(Resolve(graph, options));
  return graph;
}

inline const ValueInfo& Named(const Graph& graph, std::string_view name) {
  for (const ValueInfo& value : graph.values) {
    if (value.name == name) return value;
  }
  throw std::runtime_error(Format("no value {}", name));
}

// Such as "Relu Add".
inline std::string Operators(const Graph& graph) {
  std::string list;
  for (const Node& node : graph.nodes) AppendItem(list, node.op_type, " ");
  return list;
}

template <class T>
std::vector<T> Elements(const Value& tensor) {
  const size_t count = tensor.byte_size() / sizeof(T);
  return {tensor.data<T>(), tensor.data<T>() + count};
}

}  // namespace tenon::core
