#include "check/cases.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <set>

#include "check/protobuf.h"
#include "error.h"
#include "formats/formats.h"
#include "text.h"

namespace tenon::cli::check {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelFile = "model.onnx";

// Sorted, and with links to folders among them.
std::set<fs::path> FoldersIn(const fs::path& parent) {
  std::error_code error;
  const fs::directory_iterator entries(parent, error);
  if (error) Fail("cannot read {}: {}", parent.string(), error.message());
  std::set<fs::path> folders;
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_directory(error)) folders.insert(entry.path());
  }
  return folders;
}

std::set<fs::path> DataSetsIn(const fs::path& folder) {
  std::set<fs::path> folders = FoldersIn(folder);
  std::erase_if(folders, [](const fs::path& path) {
    return !path.filename().string().starts_with("test_data_set_");
  });
  return folders;
}

// `seen` keeps links from leading in a circle, or to one case twice.
void AddCaseFolders(const fs::path& folder, std::set<fs::path>& seen,
                    std::vector<fs::path>& found) {
  if (!seen.insert(fs::weakly_canonical(folder)).second) return;
  if (fs::exists(folder / kModelFile)) {
    found.push_back(folder);
    return;
  }
  for (const fs::path& inner : FoldersIn(folder)) AddCaseFolders(inner, seen, found);
}

std::string ShortName(const fs::path& folder) {
  const std::string name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  return name.starts_with("test_") ? name.substr(std::strlen("test_")) : name;
}

std::vector<std::string> OperatorsOf(const fs::path& folder) {
  std::vector<std::string> operators;
  try {
    for (const auto& [op, count] : InspectModel(folder / kModelFile).node_counts) {
      operators.push_back(op);
    }
  } catch (const Error&) {
    return {};  // The case reports the cause when its turn comes.
  }
  if (operators.size() > 1) std::erase(operators, "Constant");
  return operators;
}

std::vector<NamedArray> ReadValues(const fs::path& data_set, std::string_view prefix,
                                   std::span<const ArgumentInfo> declared) {
  const auto path_of = [&](size_t i) { return data_set / fmt::format("{}_{}.pb", prefix, i); };
  std::vector<NamedArray> values;
  for (const ArgumentInfo& argument : declared) {
    const std::string path = path_of(values.size());
    const std::string bytes = ReadFile(path);
    values.push_back({argument.name, In(path, [&] { return DecodeValue(bytes, argument.type); })});
  }
  if (const fs::path extra = path_of(values.size()); fs::exists(extra)) {
    Fail("{}: the model has no such {}", extra.string(), prefix);
  }
  return values;
}

Tolerance ToleranceOf(const Case& source) {
  Tolerance tolerance{.relative = 1e-3, .absolute = 1e-7};
  // The expected spectra hold rounding noise where the answer is zero.
  if (source.Has("DFT") || source.Has("STFT")) tolerance.absolute = 1e-3;
  const std::string path = fs::path(source.folder) / "data.json";
  if (!fs::exists(path)) return tolerance;
  const std::string bytes = ReadFile(path);
  const Selector select = [](const std::string& key) {
    return key == "rtol" || key == "atol" ? std::optional(Target{ElementType::kFloat64})
                                          : std::nullopt;
  };
  for (const auto& [key, number] : In(path, [&] { return DecodeJson(bytes, select); })) {
    if (!number.shape.empty()) Fail("{}: expected a number for {}, found a list", path, key);
    (key == "rtol" ? tolerance.relative : tolerance.absolute) = static_cast<double>(number.Get(0));
  }
  return tolerance;
}

}  // namespace

bool Case::Has(const std::string& op) const { return std::ranges::count(operators, op) > 0; }

std::string Case::Group() const { return operators.size() == 1 ? operators[0] : kSeveralOperators; }

int64_t Case::DataSize() const {
  const std::set<fs::path> data_sets = DataSetsIn(folder);
  if (data_sets.empty()) return 0;
  int64_t size = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(*data_sets.begin())) {
    if (file.is_regular_file()) size += static_cast<int64_t>(file.file_size());
  }
  return size;
}

bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string InstalledCases() {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const std::string folder = prefix / "share/tenon/cases";
  if (!fs::is_directory(folder)) {
    Fail(
        "ONNX's cases are not in {}; install the component \"cases\", or give a folder with "
        "--cases",
        folder);
  }
  return folder;
}

std::vector<Case> FindCases(std::span<const std::string> folders,
                            std::span<const std::string> patterns) {
  std::set<fs::path> seen;
  std::vector<fs::path> found;
  for (const std::string& folder : folders) AddCaseFolders(folder, seen, found);
  if (found.empty())
    Fail("no case in {}: expected folders that hold {}", Join(folders), kModelFile);

  std::map<std::string, int> uses;
  for (const fs::path& folder : found) ++uses[ShortName(folder)];
  std::vector<Case> cases;
  for (const fs::path& folder : found) {
    std::string name = ShortName(folder);
    if (uses[name] > 1) name = folder;
    const auto matches = [&](const std::string& pattern) { return Matches(pattern, name); };
    if (!patterns.empty() && std::ranges::none_of(patterns, matches)) continue;
    cases.push_back({name, folder, OperatorsOf(folder)});
  }
  std::ranges::sort(cases, {}, &Case::name);
  return cases;
}

Exercise Exercise::WithConstantWeights() const {
  Feeds inputs;
  Feeds constants;
  for (const NamedArray& input : data().inputs) {
    (std::ranges::count(weights, input.name) > 0 ? constants : inputs).push_back(input);
  }
  return {
      WithConstants(model, constants), folder, {{inputs, data().outputs}}, tolerance, operators};
}

Exercise ReadCase(const Case& source) {
  const std::string path = fs::path(source.folder) / kModelFile;
  const ModelInfo info = InspectModel(path);
  Exercise exercise{
      .model = ReadFile(path), .folder = source.folder, .operators = source.operators};
  for (const fs::path& data_set : DataSetsIn(source.folder)) {
    exercise.data_sets.push_back(
        {ReadValues(data_set, "input", info.inputs), ReadValues(data_set, "output", info.outputs)});
  }
  if (exercise.data_sets.empty()) Fail("{} has no folder test_data_set_0", source.folder);
  exercise.tolerance = ToleranceOf(source);
  for (size_t i = 1; i < info.inputs.size(); ++i) {
    if (info.inputs[i].type.kind == ONNX_TYPE_TENSOR)
      exercise.weights.push_back(info.inputs[i].name);
  }
  return exercise;
}

std::string ReadFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string bytes;
  char chunk[1 << 16];
  while (file != nullptr && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(chunk, std::fread(chunk, 1, sizeof chunk, file.get()));
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    Fail("cannot read {}: {}", path, std::strerror(errno));
  }
  return bytes;
}

}  // namespace tenon::cli::check
