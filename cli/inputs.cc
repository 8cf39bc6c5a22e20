#include "inputs.h"

#include <utility>

#include "error.h"
#include "files.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli {
namespace {

// Those that a run must give, and then those that it may.
std::vector<const ArgumentInfo*> AllInputs(const ModelInfo& model) {
  std::vector<const ArgumentInfo*> inputs;
  for (const auto* list : {&model.inputs, &model.overridable_inputs}) {
    for (const ArgumentInfo& input : *list) inputs.push_back(&input);
  }
  return inputs;
}

const ArgumentInfo& InputNamed(const ModelInfo& model, const std::string& name) {
  for (const ArgumentInfo* input : AllInputs(model)) {
    if (input->name == name) return *input;
  }
  Fail("the model has no input {}; its inputs are {}", Quoted(name), NamesText(model.inputs));
}

// The input that is meant by a file whose tensor has no name.
const ArgumentInfo& InputForFile(const ModelInfo& model, const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  const std::string stem = file.substr(0, file.rfind('.'));
  for (const ArgumentInfo* input : AllInputs(model)) {
    if (stem == input->name || stem == StemFor(input->name)) return *input;
  }
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    // The second is the layout of ONNX's test data.
    if (model.inputs.size() == 1 || file == fmt::format("input_{}.pb", i)) return model.inputs[i];
  }
  Fail("say which input this is with NAME=FILE; the model's inputs are {}",
       NamesText(model.inputs));
}

struct FileArgument {
  const ArgumentInfo* input;  // Null if the argument names none.
  std::string path;
};

// Names and paths may both hold '=', so each way to read the argument is tried against the disk.
FileArgument ParseArgument(const ModelInfo& model, const std::string& argument) {
  FileArgument best{nullptr, argument};
  for (const ArgumentInfo* input : AllInputs(model)) {
    if (!argument.starts_with(input->name + '=')) continue;
    std::string path = argument.substr(input->name.size() + 1);
    if (Exists(path) || !Exists(best.path)) best = {input, std::move(path)};
  }
  const size_t equals = argument.find('=');
  if (best.input == nullptr && !Exists(argument) && equals != std::string::npos &&
      Exists(argument.substr(equals + 1))) {
    return {&InputNamed(model, argument.substr(0, equals)), argument.substr(equals + 1)};
  }
  return best;
}

Target TargetOf(const TypeInfo& type) {
  Target target{ElementTypeOf(type)};
  if (type.shape) {
    for (const DimInfo& dim : *type.shape) target.shape.push_back(dim.size);
  }
  if (type.kind == ONNX_TYPE_TENSOR) return target;
  if (type.kind == ONNX_TYPE_OPTIONAL) return TargetOf(type.item[0]);
  target.kind = type.kind == ONNX_TYPE_MAP ? ValueKind::kMap : ValueKind::kSequence;
  target.item = {TargetOf(type.item[0])};
  return target;
}

// The file's tensor of the input's name, or else its only one.
std::vector<NamedArray> DecodeOne(const TensorFile& file, const ArgumentInfo& input) {
  std::vector<std::string> names;
  std::vector<NamedArray> arrays = file.Decode([&](const std::string& name) {
    names.push_back(Quoted(name));
    return name == input.name || name.empty() ? std::optional(TargetOf(input.type)) : std::nullopt;
  });
  if (!arrays.empty()) return arrays;
  if (names.size() == 1)
    return file.Decode([&](const std::string&) { return TargetOf(input.type); });
  Fail("{}: expected a tensor named {}, found {}", file.path(), Quoted(input.name),
       names.empty() ? "none" : Join(names));
}

}  // namespace

Inputs::Inputs(const InputFlags& flags, uint64_t memory_limit)
    : arguments_(flags.files), memory_limit_(memory_limit) {
  if (flags.random) random_.emplace(flags);
}

void Inputs::Gather(const ModelInfo& model, const Lookup& lookup) {
  for (const std::string& argument : arguments_) ReadFile(model, argument);
  for (const ArgumentInfo* input : AllInputs(model)) {
    if (!lookup || Find(input->name) != nullptr) continue;
    const std::optional<FromFile> found = lookup(input->name, TargetOf(input->type));
    if (found) Add(input->name, found->array, found->path);
  }
  MakeUpTheRest(model);
}

void Inputs::ReadFile(const ModelInfo& model, const std::string& argument) {
  const FileArgument parsed = ParseArgument(model, argument);
  const TensorFile file(parsed.path, memory_limit_);
  const auto input_for = [&](const std::string& name) -> const ArgumentInfo& {
    if (parsed.input != nullptr) return *parsed.input;
    return name.empty() ? InputForFile(model, file.path()) : InputNamed(model, name);
  };
  const std::vector<NamedArray> arrays =
      parsed.input != nullptr
          ? DecodeOne(file, *parsed.input)
          : file.Decode([&](const std::string& name) { return TargetOf(input_for(name).type); });
  if (arrays.empty()) Fail("{}: expected tensors, found none", file.path());
  for (const auto& [name, array] : arrays) {
    const std::string& input = input_for(name).name;
    if (Find(input) != nullptr) Fail("{}: input {} is given twice", file.path(), Quoted(input));
    Add(input, array, file.path());
  }
}

void Inputs::MakeUpTheRest(const ModelInfo& model) {
  std::vector<ArgumentInfo> missing;
  for (const ArgumentInfo& input : model.inputs) {
    const Value* given = Find(input.name);
    if (given != nullptr) {
      if (random_ && given->kind() == ONNX_TYPE_TENSOR) random_->Follow(input, given->shape());
    } else if (input.type.kind != ONNX_TYPE_OPTIONAL) {
      missing.push_back(input);
    }
  }
  if (random_) {
    for (const auto& [name, array] : random_->Make(missing)) Add(name, array, std::nullopt);
  } else if (!missing.empty()) {
    std::vector<std::string> items;
    items.reserve(missing.size());
    for (const ArgumentInfo& input : missing) {
      items.push_back(fmt::format("{} ({})", Quoted(input.name), input.type_text));
    }
    Fail("no value for input {}; give -i NAME=FILE, or --random", Join(items));
  }
}

const Value* Inputs::Find(const std::string& name) const {
  for (const NamedValue& named : values_) {
    if (named.name == name) return &named.value;
  }
  return nullptr;
}

void Inputs::Add(const std::string& name, const Array& array,
                 const std::optional<std::string>& file) {
  values_.push_back({name, ToValue(array)});
  if (!file) made_up_.push_back(name);
  table_.Add({name, Describe(array), file.value_or("random")});
  Json::Members summary = Json::Heading(name, array);
  summary.emplace_back("file", file ? Json(*file) : nullptr);
  summaries_.push_back(Json::Object(summary));
}

}  // namespace tenon::cli
