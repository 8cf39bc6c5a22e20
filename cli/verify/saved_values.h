// Values that another runtime has saved, matched with the model's by name.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "files.h"
#include "verify/dataflow.h"

namespace tenon::cli::verify {

// Values are decoded when they are asked for, so a folder may hold more than memory does.
class SavedValues {
 public:
  // Each argument is "[NAME=]FILE" or a folder. Fails if one holds none of the model's values.
  SavedValues(std::span<const std::string> arguments, const ModelInfo& model, const Dataflow& graph,
              uint64_t memory_limit);

  bool Has(const std::string& name) const { return entries_.contains(name); }
  const std::string& PathOf(const std::string& name) const { return entries_.at(name).path; }
  Array Load(const std::string& name, const Target& target) const;
  // The names in the files that are not the model's.
  const Names& ignored() const { return ignored_; }

 private:
  struct Entry {
    std::string path;
    std::string key;                         // Its name in the file.
    std::shared_ptr<const TensorFile> file;  // Null for a folder's file of one value.
  };

  void AddFolder(const std::string& folder);
  void AddFile(const std::string& path, const std::string& name, bool is_in_folder);
  void Add(const std::string& name, Entry entry);
  // The model's name for what a file or a key is called, or "".
  std::string Resolve(const std::string& label) const;

  const ModelInfo& model_;
  uint64_t memory_limit_;
  std::map<std::string, std::string> spellings_;  // "" for one that would fit several values.
  std::map<std::string, Entry> entries_;
  Names ignored_;
};

}  // namespace tenon::cli::verify
