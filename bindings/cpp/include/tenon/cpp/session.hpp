// Environments, options and sessions. Part of <tenon/tenon.hpp>.
#pragma once

#include <tenon/cpp/error.hpp>
#include <tenon/cpp/explanation.hpp>
#include <tenon/cpp/info.hpp>
#include <tenon/cpp/value.hpp>

#include <map>
#include <span>
#include <string>
#include <vector>

namespace tenon {

// All that exist at one time share one log, which the first of them sets up.
class Env : public detail::Handle<OrtEnv> {
 public:
  explicit Env(OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING)
      : Handle(detail::Make<OrtEnv>(OrtTable().CreateEnv, level, "tenon")) {}

  void SetLogLevel(OrtLoggingLevel level) {
    ThrowOnError(OrtTable().UpdateEnvWithCustomLogLevel(get(), level));
  }
};

class SessionOptions : public detail::Handle<OrtSessionOptions> {
 public:
  SessionOptions() : Handle(detail::Make<OrtSessionOptions>(OrtTable().CreateSessionOptions)) {}

  // The threads that compute, the caller's included. 0 shares the process's default pool.
  void SetThreadCount(int count) { ThrowOnError(OrtTable().SetIntraOpNumThreads(get(), count)); }

  // With ORT_PARALLEL, independent branches run on that many threads. 0 is one for each core.
  void SetExecutionMode(ExecutionMode mode, int thread_count = 0) {
    ThrowOnError(OrtTable().SetSessionExecutionMode(get(), mode));
    ThrowOnError(OrtTable().SetInterOpNumThreads(get(), thread_count));
  }

  // Making a session then writes its simplified model there, as ONNX. Empty text turns that off.
  void SaveOptimizedModelTo(const std::string& path) {
    ThrowOnError(OrtTable().SetOptimizedModelFilePath(get(), path.c_str()));
  }

  void SetOptimizationLevel(GraphOptimizationLevel level) {
    ThrowOnError(OrtTable().SetSessionGraphOptimizationLevel(get(), level));
  }

  // Fixes the inputs' dimensions of this name.
  void FixDimension(const std::string& name, int64_t size) {
    ThrowOnError(OrtTable().AddFreeDimensionOverrideByName(get(), name.c_str(), size));
  }

  void AddConfigEntry(const std::string& key, const std::string& value) {
    ThrowOnError(OrtTable().AddSessionConfigEntry(get(), key.c_str(), value.c_str()));
  }

  // Makes an inner value of the model an output, after the model's own.
  void AddOutput(const std::string& name) {
    ThrowOnError(TenonTable().SessionOptionsAddOutput(get(), name.c_str()));
  }

  // The nodes that read an inner value of the model read a copy of `tensor` instead.
  void ReplaceValue(const std::string& name, const Value& tensor) {
    ThrowOnError(TenonTable().SessionOptionsReplaceValue(get(), name.c_str(), tensor.get()));
  }

  // Providers are preferred in the order of these calls. TENON_PROVIDERS replaces them all.
  void AppendProvider(const std::string& name,
                      const std::map<std::string, std::string>& options = {}) {
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : options) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    ThrowOnError(OrtTable().SessionOptionsAppendExecutionProvider(get(), name.c_str(), keys.data(),
                                                                  values.data(), keys.size()));
  }
  // Reads "name:key=value:key=value,name".
  void AppendProviders(const std::string& list) {
    ThrowOnError(TenonTable().SessionOptionsAppendProviders(get(), list.c_str()));
  }
};

class RunOptions : public detail::Handle<OrtRunOptions> {
 public:
  RunOptions() : Handle(detail::Make<OrtRunOptions>(OrtTable().CreateRunOptions)) {}

  // While it is set, runs with these options fail as soon as they can. Any thread may call.
  void SetTerminate(bool terminate) {
    ThrowOnError(terminate ? OrtTable().RunOptionsSetTerminate(get())
                           : OrtTable().RunOptionsUnsetTerminate(get()));
  }
};

// Any number of threads may use one session at once.
class Session : public detail::Handle<OrtSession> {
 public:
  Session(const Env& env, const std::string& path, const SessionOptions& options = {})
      : Session(detail::Make<OrtSession>(OrtTable().CreateSession, env.get(), path.c_str(),
                                         options.get())) {}
  // The bytes are not needed once this returns.
  Session(const Env& env, std::span<const std::byte> bytes, const SessionOptions& options = {})
      : Session(detail::Make<OrtSession>(OrtTable().CreateSessionFromArray, env.get(), bytes.data(),
                                         bytes.size(), options.get())) {}

  const ModelInfo& info() const { return info_; }

  // Such as "cpu", in order of preference.
  std::vector<std::string> providers() const {
    return detail::Read(*detail::Make<TenonTextList>(TenonTable().SessionGetProviders, get()));
  }

  size_t thread_count() const {
    return detail::Get<size_t>(TenonTable().SessionGetThreadCount, get());
  }

  std::vector<StepInfo> steps() const {
    return detail::Read(*detail::Make<TenonStepList>(TenonTable().SessionGetSteps, get()));
  }

  // What became of each node, and why.
  std::vector<NodeReport> Explain() const {
    return detail::Read(*detail::Make<TenonNodeList>(TenonTable().SessionExplain, get()));
  }

  // Returns the named outputs; with no names, all of the model's, in its order. Unless
  // `step_nanoseconds` is empty, it has an entry for each of steps() and receives their times.
  std::vector<Value> Run(std::span<const NamedValue> inputs,
                         std::span<const std::string> output_names = {},
                         const RunOptions* options = nullptr,
                         std::span<int64_t> step_nanoseconds = {}) const {
    const size_t count = output_names.empty() ? info_.outputs.size() : output_names.size();
    // The inputs' entries, then the outputs'.
    std::vector<const char*> names(inputs.size() + count);
    std::vector<OrtValue*> values(names.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      names[i] = inputs[i].name.c_str();
      values[i] = inputs[i].value.get();
    }
    const char** const wanted = names.data() + inputs.size();
    OrtValue** const results = values.data() + inputs.size();
    for (size_t i = 0; i < count; ++i) {
      wanted[i] = (output_names.empty() ? info_.outputs[i].name : output_names[i]).c_str();
    }

    std::vector<Value> outputs(count);
    const OrtRunOptions* const settings = options != nullptr ? options->get() : nullptr;
    OrtStatus* const status =
        step_nanoseconds.empty()
            ? OrtTable().Run(get(), settings, names.data(), values.data(), inputs.size(), wanted,
                             count, results)
            : TenonTable().RunTimed(get(), settings, names.data(), values.data(), inputs.size(),
                                    wanted, count, results, step_nanoseconds.data(),
                                    step_nanoseconds.size());
    for (size_t i = 0; i < count; ++i) outputs[i] = Value(results[i]);
    ThrowOnError(status);
    return outputs;
  }

 private:
  explicit Session(detail::Owned<OrtSession> session)
      : Handle(std::move(session)),
        info_(
            detail::Read(*detail::Make<TenonModelInfo>(TenonTable().SessionGetModelInfo, get()))) {}

  ModelInfo info_;
};

}  // namespace tenon
