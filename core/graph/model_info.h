// What a model says about itself, in its own words.
#pragma once

#include <tenon/plugin/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "memory/value.h"

namespace tenon::core {

struct DeclaredDim {
  int64_t size = -1;  // Negative when it is not fixed.
  std::string name;   // The symbol, if the model gives one.
  std::string denotation;
};

struct DeclaredType {
  ValueKind kind = ValueKind::kTensor;
  ElementType element_type = ElementType::kUndefined;  // Of a tensor, or of a map's keys.
  std::optional<std::vector<DeclaredDim>> shape;       // Empty when the rank is not given.
  std::vector<DeclaredType> item;  // One, for a sequence's members, a map's values or an optional.
  std::string denotation;
  // Of a tensor. The core holds it dense all the same, and bindings convert.
  bool is_sparse = false;
};

// Such as "float32[batch, 3, ?]" or "sequence<int64>".
std::string Describe(const DeclaredType& type);

struct DeclaredValue {
  std::string name;
  DeclaredType type;
};

struct ModelInfo {
  std::vector<DeclaredValue> inputs;              // Those that every run must give.
  std::vector<DeclaredValue> overridable_inputs;  // Those with an initialiser as their default.
  std::vector<DeclaredValue> outputs;

  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;  // By domain; "" is the default one.
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t model_version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> metadata;

  // With those of subgraphs, and of a function's body for each call. Keys are "Conv" or
  // "com.example.Op".
  std::map<std::string, int64_t> node_counts;
  int64_t weight_count = 0;  // Elements in initialisers and Constant nodes.
  int64_t weight_bytes = 0;
  std::vector<std::string> external_files;  // The locations of its external data, sorted.
};

// The bytes of a model, or the path of its file.
struct ModelSource {
  std::string path;  // Used unless `bytes` is set. External data is sought beside it.
  // Borrowed until the function that takes the source returns.
  std::optional<std::span<const std::byte>> bytes;
  // Where the external data of a model in `bytes` lies. If empty, such a model is refused.
  std::string external_data_folder;
  // By location: external data that is not sought in a folder. Borrowed like `bytes`.
  std::map<std::string, std::span<const std::byte>> external_files;

  // Tensors in host memory that stand for the initialisers of their names, types and shapes.
  // These are used where they lie, and any that the model lacks are ignored.
  std::map<std::string, Value> shared_initializers;
  // These are copied, and each must stand for one that is external data.
  std::map<std::string, Value> external_initializers;
};

// Where a model is written.
struct ModelDestination {
  std::string path;
  // The name of a file beside it, for the weights of at least that size. If it is empty and the
  // model is too large for one file, it is the model's name and ".data".
  std::string data_file;
  size_t least_external_bytes = 1024;
};

}  // namespace tenon::core
