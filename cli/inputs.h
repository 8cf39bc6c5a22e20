// Turns the input flags into a model's inputs.
#pragma once

#include <tenon/tenon.hpp>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flags.h"
#include "formats/formats.h"
#include "json.h"
#include "random_inputs.h"
#include "text.h"

namespace tenon::cli {

class Inputs {
 public:
  struct FromFile {
    std::string path;
    Array array;
  };
  using Lookup = std::function<std::optional<FromFile>(const std::string& name, const Target&)>;

  // Checks what can be checked before the model is loaded.
  Inputs(const InputFlags& flags, uint64_t memory_limit);

  // Reads the files, asks `lookup` for what they lack, and makes up the rest. The runtime checks
  // types and shapes when it runs.
  void Gather(const ModelInfo& model, const Lookup& lookup = {});

  std::span<const NamedValue> values() const { return values_; }
  const std::vector<std::string>& made_up() const { return made_up_; }
  // The name, type, shape and source of each.
  std::string Section() const { return table_.Section("Inputs"); }
  Json ToJson() const { return summaries_; }

 private:
  void ReadFile(const ModelInfo& model, const std::string& argument);
  void MakeUpTheRest(const ModelInfo& model);
  const Value* Find(const std::string& name) const;
  void Add(const std::string& name, const Array& array, const std::optional<std::string>& file);

  std::vector<std::string> arguments_;
  uint64_t memory_limit_;
  std::optional<RandomInputs> random_;
  std::vector<NamedValue> values_;
  std::vector<std::string> made_up_;
  Table table_{"<<<"};
  std::vector<Json> summaries_;
};

}  // namespace tenon::cli
