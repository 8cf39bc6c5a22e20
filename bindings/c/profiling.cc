// Profiling: ONNX Runtime's calls, and TENON_PROFILE.
#include <algorithm>
#include <chrono>
#include <ctime>

#include "api.h"
#include "base/log.h"

namespace tenon::capi {
namespace {

using WallClock = std::chrono::system_clock;

// As ONNX Runtime names its files: "<prefix>_2025-01-31_23-59-59_999", in local time.
std::string OrtStem(const std::string& prefix, WallClock::time_point time) {
  const std::time_t seconds = WallClock::to_time_t(time);
  std::tm local = {};
  localtime_r(&seconds, &local);
  char text[64] = "";
  std::strftime(text, sizeof text, "%Y-%m-%d_%H-%M-%S", &local);
  const auto milliseconds = time.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  return Format("{}_{}_{}", prefix, +text, std::to_string(1000 + milliseconds).substr(1));
}

// Its tools group events by the name before "_kernel_time", and expect each to have a provider.
core::TraceDialect::Label OrtLabel(const core::StepInfo& step) {
  return {(step.nodes.empty() ? step.name : step.nodes.front()) + "_kernel_time",
          OrtProviderName(step.provider.empty() ? "cpu" : step.provider)};
}

}  // namespace

void StartProfiling(OrtSession& session, const OrtSessionOptions& options, std::string_view model,
                    core::Profiler::Time start) {
  if (auto file = core::TraceFileOfEnvironment()) {
    session.profilers.emplace_back(std::move(file), core::TraceDialect(), *session.core, model,
                                   start);
  }
  if (!options.profile_prefix) return;
  const auto wall_start = WallClock::now() - (core::Profiler::Time::clock::now() - start);
  session.profile_start_ns = std::chrono::nanoseconds(wall_start.time_since_epoch()).count();
  const auto file = core::TraceFile::Create(OrtStem(*options.profile_prefix, wall_start));
  if (!file.ok()) {
    core::Log(TENON_LOG_WARNING, "profile", file.status().message() + "; there will be no trace");
    return;
  }
  session.profile_file = *file;
  const core::TraceDialect dialect{.origin = start, .whole_microseconds = true, .label = OrtLabel};
  session.profilers.emplace_back(*file, dialect, *session.core, model, start);
}

Status RunAndProfile(const OrtSession& session, core::RunArguments& arguments,
                     core::RunOptions options, std::string_view tag) {
  const auto is_stopped = [](const core::Profiler& one) { return one.file().is_stopped(); };
  if (std::ranges::all_of(session.profilers, is_stopped)) {
    return session.core->Run(arguments, options);
  }
  core::ProfiledRun run(session.profilers);
  options.observer = &run;
  Status status = session.core->Run(arguments, options);
  run.Finish(tag, status);
  return status;
}

Status EnableProfiling(OrtSessionOptions* options, const char* file_prefix) {
  TENON_REQUIRE(options, file_prefix);
  options->profile_prefix = file_prefix;
  return {};
}

Status DisableProfiling(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  options->profile_prefix.reset();
  return {};
}

// As in ONNX Runtime, the name is empty if there is no profile, or if it was ended before.
Status SessionEndProfiling(OrtSession* session, OrtAllocator* allocator, char** out) {
  TENON_REQUIRE(session, allocator, out);
  const std::shared_ptr<core::TraceFile>& file = session->profile_file;
  if (file == nullptr || session->profile_ended.exchange(true)) {
    return CopyText("", *allocator, *out);
  }
  file->Stop();
  return CopyText(file->path(), *allocator, *out);
}

Status SessionGetProfilingStartTimeNs(const OrtSession* session, uint64_t* out) {
  TENON_REQUIRE(session, out);
  *out = session->profile_start_ns;
  return {};
}

}  // namespace tenon::capi
