#include "verify/saved_values.h"

#include <algorithm>

#include "error.h"
#include "text.h"

namespace tenon::cli::verify {

SavedValues::SavedValues(std::span<const std::string> arguments, const ModelInfo& model,
                         const Dataflow& graph, uint64_t memory_limit)
    : model_(model), memory_limit_(memory_limit) {
  Names names = graph.Computed();
  // Constants are not compared, but neither are they strangers.
  const Names constants = graph.Behind(names, {}).sources;
  names.insert(names.end(), constants.begin(), constants.end());
  for (const auto* list : {&model.inputs, &model.overridable_inputs, &model.outputs}) {
    for (const ArgumentInfo& argument : *list) names.push_back(argument.name);
  }
  // From the loosest spelling to the most exact, which replaces the others.
  for (const std::string& name : names) {
    const auto [entry, is_new] = spellings_.emplace(Join(Split(name, "/:"), "_"), name);
    if (entry->second != name) entry->second.clear();
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    spellings_[fmt::format("arr_{}", i)] = model.outputs[i].name;  // From numpy.savez(*outputs).
  }
  for (const std::string& name : names) spellings_[StemFor(name)] = name;
  for (const std::string& name : names) spellings_[name] = name;

  for (const std::string& argument : arguments) {
    const size_t count = entries_.size();
    const size_t equals = Exists(argument) ? std::string::npos : argument.find('=');
    if (IsFolder(argument)) {
      AddFolder(argument);
    } else if (equals == std::string::npos) {
      AddFile(argument, "", /*is_in_folder=*/false);
    } else if (const std::string name = Resolve(argument.substr(0, equals)); !name.empty()) {
      AddFile(argument.substr(equals + 1), name, /*is_in_folder=*/false);
    } else {
      Fail("--expect: the model computes no value {}", Quoted(argument.substr(0, equals)));
    }
    if (entries_.size() > count) continue;
    Fail("{}: expected values with the model's names, found {}; give NAME=FILE to name one",
         argument, ignored_.empty() ? "none" : Abridged(ignored_));
  }
}

Array SavedValues::Load(const std::string& name, const Target& target) const {
  const Entry& entry = entries_.at(name);
  const auto file =
      entry.file != nullptr ? entry.file : std::make_shared<TensorFile>(entry.path, memory_limit_);
  std::vector<NamedArray> arrays = file->Decode([&](const std::string& key) {
    return key == entry.key ? std::optional(target) : std::nullopt;
  });
  if (arrays.empty()) Fail("{}: the file has changed, and lacks {}", entry.path, Quoted(name));
  return std::move(arrays.front().array);
}

void SavedValues::AddFolder(const std::string& folder) {
  const Names paths = ListFolder(folder);
  const size_t count = entries_.size();
  for (const std::string& path : paths) {
    const std::string file = path.substr(path.rfind('/') + 1);
    const std::string extension = Split(file, ".").back();
    if (extension != "npy" && extension != "pb" && extension != "npz" && extension != "json") {
      continue;
    }
    // ONNX's test data goes by position.
    std::string name;
    for (size_t i = 0; i < model_.inputs.size(); ++i) {
      if (file == fmt::format("input_{}.pb", i)) name = model_.inputs[i].name;
    }
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      if (file == fmt::format("output_{}.pb", i)) name = model_.outputs[i].name;
    }
    AddFile(path, name, /*is_in_folder=*/true);
  }
  for (const std::string& path : paths) {
    if (entries_.size() > count || !path.ends_with("/test_data_set_0")) continue;
    Fail("{}: expected a folder of values; give one of its data sets, such as {}", folder, path);
  }
}

void SavedValues::AddFile(const std::string& path, const std::string& name, bool is_in_folder) {
  auto file = std::make_shared<const TensorFile>(path, memory_limit_);
  Names keys;
  file->Decode([&](const std::string& key) {
    keys.push_back(key);
    return std::nullopt;
  });
  if (keys.size() == 1 && is_in_folder) file = nullptr;
  if (!name.empty()) {
    if (keys.size() != 1 && std::ranges::count(keys, name) == 0) {
      Fail("{}: expected a value named {}, found {}", path, Quoted(name), Abridged(keys));
    }
    return Add(name, {path, keys.size() == 1 ? keys.front() : name, file});
  }
  const std::string base = path.substr(path.rfind('/') + 1);
  const std::string stem = base.substr(0, base.rfind('.'));
  for (const std::string& key : keys) {
    std::string meant = Resolve(key);
    if (meant.empty() && keys.size() == 1) meant = Resolve(stem);
    if (meant.empty() && key.empty() && !is_in_folder && model_.outputs.size() == 1) {
      meant = model_.outputs.front().name;
    }
    if (meant.empty()) {
      ignored_.push_back(key.empty() ? stem : key);
    } else {
      Add(meant, {path, key, file});
    }
  }
}

void SavedValues::Add(const std::string& name, Entry entry) {
  if (Has(name)) Fail("{}: {} is in {} too", entry.path, Quoted(name), PathOf(name));
  entries_.emplace(name, std::move(entry));
}

std::string SavedValues::Resolve(const std::string& label) const {
  const auto found = spellings_.find(label);
  return found != spellings_.end() ? found->second : "";
}

}  // namespace tenon::cli::verify
