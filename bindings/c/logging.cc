// A program's loggers, and the log settings of a session and of a run.
#include <algorithm>

#include "api.h"

namespace tenon::capi {
namespace {

// Tenon's severities have ONNX Runtime's numbers.
static_assert(int{TENON_LOG_VERBOSE} == ORT_LOGGING_LEVEL_VERBOSE &&
              int{TENON_LOG_ERROR} == ORT_LOGGING_LEVEL_ERROR);

constexpr int kInherited = -1;

Status SetThreshold(std::optional<TenonSeverity>& threshold, int level) {
  if (level != kInherited) TENON_CHECK(CheckLogLevel(level));
  threshold = level != kInherited ? std::optional<TenonSeverity>(level) : std::nullopt;
  return {};
}

}  // namespace

Status CheckLogLevel(int level) {
  if (level >= ORT_LOGGING_LEVEL_VERBOSE && level <= ORT_LOGGING_LEVEL_FATAL) return {};
  return InvalidArgument("log level: expected 0 to 4, found {}", level);
}

Result<core::LogSink> MakeSink(OrtLoggingFunction logger, void* state, const char* default_id) {
  if (logger == nullptr) return InvalidArgument("expected a logging function, found NULL");
  return core::LogSink(
      [logger, state, other = std::string(default_id != nullptr ? default_id : "")](
          TenonSeverity severity, const std::string& id, const std::string& source,
          const std::string& message) {
        logger(state, static_cast<OrtLoggingLevel>(severity), "tenon",
               (id.empty() ? other : id).c_str(), source.c_str(), message.c_str());
      });
}

void LogSession(const core::Session& session, std::string_view model) {
  if (!core::IsLogged(TENON_LOG_INFO)) return;
  std::string shares;
  for (const std::string& provider : session.providers()) {
    const auto count = std::ranges::count(session.nodes(), provider, &core::NodeInfo::provider);
    AppendItem(shares, Format("{} took {} node{}", provider, count, count == 1 ? "" : "s"));
  }
  core::Log(TENON_LOG_INFO, "session",
            Format("{}: {}; steps: {}, threads: {}", model, shares, session.steps().size(),
                   session.thread_count()));
}

Status SetSessionLogId(OrtSessionOptions* options, const char* id) {
  TENON_REQUIRE(options, id);
  options->log.id = id;
  return {};
}

Status SetSessionLogSeverityLevel(OrtSessionOptions* options, int level) {
  TENON_REQUIRE(options);
  return SetThreshold(options->log.threshold, level);
}

Status SetUserLoggingFunction(OrtSessionOptions* options, OrtLoggingFunction logger,
                              void* logger_state) {
  TENON_REQUIRE(options);
  TENON_TRY(options->log.sink, MakeSink(logger, logger_state, nullptr));
  return {};
}

Status RunOptionsSetRunLogSeverityLevel(OrtRunOptions* options, int level) {
  TENON_REQUIRE(options);
  return SetThreshold(options->log_threshold, level);
}

Status RunOptionsGetRunLogSeverityLevel(const OrtRunOptions* options, int* out) {
  TENON_REQUIRE(options, out);
  *out = options->log_threshold.value_or(kInherited);
  return {};
}

// These three grade verbose messages. Tenon's are all of the lowest grade, which is always shown.
Status SetSessionLogVerbosityLevel(OrtSessionOptions* options, int /*level*/) {
  TENON_REQUIRE(options);
  return {};
}

Status RunOptionsSetRunLogVerbosityLevel(OrtRunOptions* options, int level) {
  TENON_REQUIRE(options);
  options->log_verbosity = level;
  return {};
}

Status RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions* options, int* out) {
  TENON_REQUIRE(options, out);
  *out = options->log_verbosity;
  return {};
}

}  // namespace tenon::capi
