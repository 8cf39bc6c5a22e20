// Running a session.
#include <algorithm>

#include "api.h"
#include "sparse.h"

namespace tenon::capi {
namespace {

// The caller's own arrays, as the core reads them.
class Arguments final : public core::RunArguments {
 public:
  Arguments(const char* const* input_names, const OrtValue* const* inputs, size_t input_count,
            const char* const* output_names, size_t output_count, OrtValue** outputs)
      : input_names_(input_names),
        inputs_(inputs),
        input_count_(input_count),
        output_names_(output_names),
        outputs_(outputs),
        output_count_(output_count) {}

  Status Check() const {
    if (input_count_ > 0) {
      TENON_CHECK(RequireArguments("Run", "input_names, inputs", {input_names_, inputs_}));
    }
    if (output_count_ == 0) return InvalidArgument("expected an output's name, found none");
    TENON_CHECK(RequireArguments("Run", "output_names, outputs", {output_names_, outputs_}));
    for (size_t i = 0; i < input_count_; ++i) {
      if (input_names_[i] == nullptr) return InvalidArgument("the name of input {} is NULL", i);
      if (inputs_[i] == nullptr) {
        return InvalidArgument("input \"{}\": expected a value, found NULL", input_names_[i]);
      }
    }
    for (size_t i = 0; i < output_count_; ++i) {
      if (output_names_[i] == nullptr) return InvalidArgument("the name of output {} is NULL", i);
    }
    return {};
  }

  Status Run(const OrtSession& session, const OrtRunOptions* options,
             std::span<int64_t> step_nanoseconds = {}) {
    TENON_CHECK(Check());
    for (size_t i = 0; i < input_count_; ++i) {
      if (!inputs_[i]->sparse && !inputs_[i]->opaque) continue;
      TENON_TRY(made_dense_[i], InputFor(session, input_names_[i], *inputs_[i]));
    }
    TENON_CHECK(Execute(session, options, *this, step_nanoseconds));
    for (size_t i = 0; session.has_sparse_outputs && i < output_count_; ++i) {
      TENON_TRY(*outputs_[i], OutputOf(session, output_names_[i], outputs_[i]->core));
    }
    return {};
  }

  size_t input_count() const override { return input_count_; }
  std::string_view input_name(size_t i) const override { return input_names_[i]; }
  const core::Value& input(size_t i) const override {
    return inputs_[i]->sparse ? made_dense_.at(i) : inputs_[i]->core;
  }
  size_t output_count() const override { return output_count_; }
  std::string_view output_name(size_t i) const override { return output_names_[i]; }

  const core::Value* output_buffer(size_t i) const override {
    return outputs_[i] != nullptr && outputs_[i]->core.is_tensor() ? &outputs_[i]->core : nullptr;
  }

  // A handle that holds something other than a tensor is kept, and gets the new content.
  void SetOutput(size_t i, core::Value value) override {
    if (outputs_[i] == nullptr) outputs_[i] = new OrtValue;
    *outputs_[i] = {std::move(value)};
  }

 private:
  const char* const* input_names_;
  const OrtValue* const* inputs_;
  size_t input_count_;
  const char* const* output_names_;
  OrtValue** outputs_;
  size_t output_count_;
  std::map<size_t, core::Value> made_dense_;
};

// The parameters of adapters are further inputs.
class WithAdapters final : public core::RunArguments {
 public:
  WithAdapters(core::RunArguments& given, const NamedTensors& added)
      : given_(given), added_(added) {}

  size_t input_count() const override { return given_.input_count() + added_.size(); }
  std::string_view input_name(size_t i) const override {
    return i < added_.size() ? added_[i].first : given_.input_name(i - added_.size());
  }
  const core::Value& input(size_t i) const override {
    return i < added_.size() ? added_[i].second : given_.input(i - added_.size());
  }
  size_t output_count() const override { return given_.output_count(); }
  std::string_view output_name(size_t i) const override { return given_.output_name(i); }
  const core::Value* output_buffer(size_t i) const override { return given_.output_buffer(i); }
  const core::Location& output_location(size_t i) const override {
    return given_.output_location(i);
  }
  void SetOutput(size_t i, core::Value value) override { given_.SetOutput(i, std::move(value)); }

 private:
  core::RunArguments& given_;
  const NamedTensors& added_;
};

// A run that has its own share of all that it needs, but for the array of outputs.
struct LaterRun {
  Status Run() const {
    const auto pointers_to = [](const std::vector<std::string>& texts) {
      std::vector<const char*> pointers(texts.size());
      std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
      return pointers;
    };
    std::vector<const OrtValue*> values(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[i] = &inputs[i];
    return capi::Run(session.get(), &options, pointers_to(input_names).data(), values.data(),
                     values.size(), pointers_to(output_names).data(), output_names.size(), outputs);
  }

  std::shared_ptr<OrtSession> session;
  OrtRunOptions options;
  std::vector<std::string> input_names;
  std::vector<OrtValue> inputs;
  std::vector<std::string> output_names;
  OrtValue** outputs;
};

Status RunNow(const LaterRun* run) { return run->Run(); }

}  // namespace

Status Execute(const OrtSession& session, const OrtRunOptions* options,
               core::RunArguments& arguments, std::span<int64_t> step_nanoseconds) {
  const core::LogScope scope(session.log,
                             options != nullptr ? options->log_threshold : std::nullopt);
  core::RunOptions resolved{.step_nanoseconds = step_nanoseconds};
  if (options == nullptr) return RunAndProfile(session, arguments, resolved, {});
  if (!options->tag.empty() && core::IsLogged(TENON_LOG_INFO)) {
    core::Log(TENON_LOG_INFO, "session", Format("starting run \"{}\"", options->tag));
  }
  resolved.terminate = options->terminate.get();
  core::Interrupter interrupter(options->interrupt_check, options->interrupt_state);
  if (options->interrupt_check != nullptr) resolved.interrupter = &interrupter;
  TENON_CHECK(ApplyRunConfig(options->config, resolved));
  WithAdapters adapted(arguments, options->adapter_inputs);
  return RunAndProfile(session, options->adapter_inputs.empty() ? arguments : adapted, resolved,
                       options->tag);
}

Status Run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
           const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
           size_t output_count, OrtValue** outputs) {
  TENON_REQUIRE(session);
  Arguments arguments(input_names, inputs, input_count, output_names, output_count, outputs);
  return arguments.Run(*session, options);
}

Status RunTimed(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
                const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
                size_t output_count, OrtValue** outputs, int64_t* step_nanoseconds,
                size_t step_count) {
  TENON_REQUIRE(session);
  TENON_REQUIRE_ARRAY(step_nanoseconds, step_count);
  if (const size_t expected = session->core->steps().size(); step_count != expected) {
    return InvalidArgument("step count: expected {}, found {}", expected, step_count);
  }
  std::fill_n(step_nanoseconds, step_count, 0);
  Arguments arguments(input_names, inputs, input_count, output_names, output_count, outputs);
  return arguments.Run(*session, options, {step_nanoseconds, step_count});
}

Status RunAsync(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
                const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
                size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback, void* state) {
  TENON_REQUIRE(session);
  if (callback == nullptr) return InvalidArgument("expected a callback, found NULL");
  TENON_CHECK(
      Arguments(input_names, inputs, input_count, output_names, output_count, outputs).Check());
  if (!session->async_runs) {
    return InvalidArgument("RunAsync needs a thread, and the session's intra-op thread count is 1");
  }
  LaterRun run{session->weak_from_this().lock(),
               options != nullptr ? *options : OrtRunOptions(),
               {input_names, input_names + input_count},
               {},
               {output_names, output_names + output_count},
               outputs};
  for (const OrtValue* input : std::span(inputs, input_count)) run.inputs.push_back(*input);
  return session->async_runs->Add([run = std::move(run), callback, state] {
    OrtStatus* const status = kGuarded<RunNow>(&run);
    try {
      callback(state, run.outputs, status == nullptr ? run.output_names.size() : 0, status);
    } catch (...) {
      core::Log(TENON_LOG_ERROR, "RunAsync",
                "the callback threw: " + StatusFromException().message());
    }
  });
}

}  // namespace tenon::capi
