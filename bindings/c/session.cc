// Making a session, and running it.
#include <algorithm>

#include "api.h"
#include "base/log.h"

namespace tenon::capi {
namespace {

const OrtSessionOptions& OrDefault(const OrtSessionOptions* options) {
  // Still there while the process exits.
  static const auto* const kDefault = new OrtSessionOptions;
  return options != nullptr ? *options : *kDefault;
}

Status Create(const core::ModelSource& source, const OrtSessionOptions& options, OrtSession*& out) {
  out = nullptr;
  const core::LogScope scope(options.log);
  TENON_TRY(const core::SessionOptions resolved, ResolveOptions(options));
  const auto start = core::Profiler::Time::clock::now();
  auto session = std::make_unique<OrtSession>();
  session->log = options.log;
  TENON_TRY(session->core, core::Session::Create(source, resolved));
  const std::string model = source.bytes ? "a model in memory" : source.path;
  StartProfiling(*session, options, model, start);
  LogSession(*session->core, model);
  out = session.release();
  return {};
}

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

  size_t input_count() const override { return input_count_; }
  std::string_view input_name(size_t i) const override { return input_names_[i]; }
  const core::Value& input(size_t i) const override { return inputs_[i]->core; }
  size_t output_count() const override { return output_count_; }
  std::string_view output_name(size_t i) const override { return output_names_[i]; }

  const core::Value* output_buffer(size_t i) const override {
    return outputs_[i] != nullptr && outputs_[i]->core.is_tensor() ? &outputs_[i]->core : nullptr;
  }

  // A handle that holds something other than a tensor is kept, and gets the new content.
  void SetOutput(size_t i, core::Value value) override {
    if (outputs_[i] == nullptr) outputs_[i] = new OrtValue;
    outputs_[i]->core = std::move(value);
  }

 private:
  const char* const* input_names_;
  const OrtValue* const* inputs_;
  size_t input_count_;
  const char* const* output_names_;
  OrtValue** outputs_;
  size_t output_count_;
};

}  // namespace

Status Execute(const OrtSession& session, const OrtRunOptions* options,
               core::RunArguments& arguments, std::span<int64_t> step_nanoseconds) {
  const core::LogScope scope(session.log,
                             options != nullptr ? options->log_threshold : std::nullopt);
  if (options != nullptr && !options->tag.empty() && core::IsLogged(TENON_LOG_INFO)) {
    core::Log(TENON_LOG_INFO, "session", Format("starting run \"{}\"", options->tag));
  }
  return RunAndProfile(session, arguments,
                       {.terminate = options != nullptr ? &options->terminate : nullptr,
                        .step_nanoseconds = step_nanoseconds},
                       options != nullptr ? options->tag : std::string_view());
}

core::ModelSource SourceInMemory(const void* bytes, size_t size, std::string external_data_folder) {
  return {.bytes = std::span(static_cast<const std::byte*>(bytes), size),
          .external_data_folder = std::move(external_data_folder)};
}

Status CreateSession(const OrtEnv* env, const char* path, const OrtSessionOptions* options,
                     OrtSession** out) {
  TENON_REQUIRE(env, path, out);
  return Create({.path = path}, OrDefault(options), *out);
}

Status CreateSessionFromArray(const OrtEnv* env, const void* bytes, size_t size,
                              const OrtSessionOptions* options, OrtSession** out) {
  TENON_REQUIRE(env, out);
  TENON_REQUIRE_ARRAY(bytes, size);
  const OrtSessionOptions& settings = OrDefault(options);
  return Create(SourceInMemory(bytes, size, ExternalDataFolder(settings)), settings, *out);
}

void ReleaseSession(OrtSession* session) noexcept { delete session; }

Status Run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
           const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
           size_t output_count, OrtValue** outputs) {
  TENON_REQUIRE(session);
  Arguments arguments(input_names, inputs, input_count, output_names, output_count, outputs);
  TENON_CHECK(arguments.Check());
  return Execute(*session, options, arguments);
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
  TENON_CHECK(arguments.Check());
  return Execute(*session, options, arguments, {step_nanoseconds, step_count});
}

}  // namespace tenon::capi
