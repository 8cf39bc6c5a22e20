// The targets that go through the C API.
#include <tenon/tenon.hpp>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "targets.h"

namespace tenon::fuzz {
namespace {

namespace fs = std::filesystem;

const Env& Quiet() {
  static const Env env(ORT_LOGGING_LEVEL_FATAL);
  return env;
}

SessionOptions Confined() {
  SessionOptions options;
  options.SetThreadCount(1);
  options.AddConfigEntry("tenon.memory_limit", "8");
  return options;
}

// Inputs that have no default are zeros. A run that takes long is stopped, as a server would.
std::vector<Value> Run(const Session& session, const RunOptions& options = {}) {
  std::vector<NamedValue> inputs;
  for (const ArgumentInfo& input : session.info().inputs) {
    if (input.type.kind != ONNX_TYPE_TENSOR) continue;
    std::vector<int64_t> shape;
    double count = 1;
    for (const DimInfo& dim : input.type.shape.value_or(std::vector<DimInfo>(1))) {
      count *= static_cast<double>(shape.emplace_back(dim.size < 0 ? 2 : dim.size));
    }
    if (count > 1e5) return {};
    Value& tensor =
        inputs.emplace_back(input.name, Value::Allocate(input.type.element_type, shape)).value;
    if (input.type.element_type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && count > 0) {
      std::memset(tensor.data(), 0, tensor.byte_size());
    }
  }
  ThrowOnError(
      TenonTable().RunOptionsSetInterruptCheck(options.get(), [](void*) { return 1; }, nullptr));
  return session.Run(inputs, {}, &options);
}

std::string ReadFile(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

void WriteFile(const fs::path& path, const std::string& bytes) {
  fs::remove(path);
  std::ofstream(path) << bytes;
}

std::string AnswerOf(const SessionOptions& options) {
  const Session session(Quiet(), std::string("model.onnx"), options);
  const std::vector<Value> outputs = session.Run({});
  return {static_cast<const char*>(outputs[0].data()), outputs[0].byte_size()};
}

// A line is a letter for what it sets, and then "key=value".
void Apply(const std::string& line, SessionOptions& options, RunOptions& run_options) {
  const size_t equals = line.find('=');
  const std::string key = line.substr(1, equals - 1), value = line.substr(equals + 1);
  if (line[0] == 'p') options.AppendProviders(line.substr(1));
  if (line[0] == 'o') options.AppendProvider("cpu", {{key, value}});
  if (line[0] == 'd') options.FixDimension(key, std::strtoll(value.c_str(), nullptr, 10));
  if (line[0] == 'v') options.AddOutput(value);
  if (line[0] == 't') options.SetThreadCount(static_cast<int>(value.size() % 4));
  // The cache would write wherever the input says.
  if (line[0] == 'c' && std::strcmp(key.c_str(), "tenon.cache") != 0)
    options.AddConfigEntry(key, value);
  if (line[0] == 'r') {
    ThrowOnError(OrtTable().AddRunConfigEntry(run_options.get(), key.c_str(), value.c_str()));
  }
}

}  // namespace

void Model(std::string_view input) try {
  [[maybe_unused]] static const std::string with_plugin_open = AnswerOf(Confined());
  SessionOptions options = Confined();
  if (input.size() % 4 == 0) options.SetOptimizationLevel(ORT_DISABLE_ALL);
  Run(Session(Quiet(), std::as_bytes(std::span(input)), options));
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

void Options(std::string_view input) try {
  SessionOptions options = Confined();
  RunOptions run_options;
  std::istringstream lines{std::string(input)};
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty()) Apply(line, options, run_options);
  }
  Run(Session(Quiet(), std::string("model.onnx"), options), run_options);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

// Whatever the cache holds, the answer is right. The input says which file to spoil, how and where.
void CacheEntry(std::string_view input) {
  static const std::string expected = AnswerOf(Confined());
  static const auto sound = [] {
    SessionOptions options = Confined();
    options.AddConfigEntry("tenon.cache", "cache");
    fs::remove_all("cache");
    AnswerOf(options);
    std::map<fs::path, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator("cache")) {
      if (entry.is_regular_file()) files[entry] = ReadFile(entry);
    }
    Expect(files.size() == 3, "two weights and a list of digests");
    return std::pair(std::move(options),
                     std::vector<std::pair<fs::path, std::string>>(files.begin(), files.end()));
  }();
  const auto& [options, files] = sound;
  uint8_t head[5] = {};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(head), sizeof head));
  const auto& [path, content] = files[head[0] % files.size()];
  std::string spoiled =
      files[head[1] / 4 % 2 == 0 ? head[0] % files.size() : head[1] / 8 % files.size()].second;
  const size_t place = (head[2] | head[3] << 8 | head[4] << 16) % (spoiled.size() + 1);
  const size_t replaced[] = {input.size(), 0, spoiled.size(), 1};
  WriteFile(path, spoiled.replace(place, replaced[head[1] % 4], input));
  Expect(AnswerOf(options) == expected, "the answer that there is without a cache");
  WriteFile(path, content);
}

void Adapter(std::string_view input) {
  OrtLoraAdapter* adapter = nullptr;
  OrtTable().ReleaseStatus(
      OrtTable().CreateLoraAdapterFromArray(input.data(), input.size(), nullptr, &adapter));
  OrtTable().ReleaseLoraAdapter(adapter);
}

}  // namespace tenon::fuzz
