#include "session/profiler.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>

#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"

namespace tenon::core {
namespace {

constexpr size_t kMostBufferedSteps = 4096;

std::string JsonList(const std::vector<std::string>& texts) {
  std::string list;
  for (const std::string& text : texts) AppendItem(list, JsonString(text), ",");
  return '[' + list + ']';
}

std::string Microseconds(int64_t nanoseconds, bool whole) {
  std::string text = std::to_string(nanoseconds / 1000);
  return whole ? text : text + '.' + std::to_string(1000 + nanoseconds % 1000).substr(1);
}

}  // namespace

std::shared_ptr<TraceFile> TraceFileOfEnvironment() {
  const char* const setting = secure_getenv("TENON_PROFILE");
  if (setting == nullptr || *setting == '\0') return nullptr;
  std::string path = setting;
  if (const size_t at = path.find("%p"); at != std::string::npos) {
    path.replace(at, 2, std::to_string(getpid()));
  }
  struct Opened {
    Mutex mutex;
    std::map<std::string, std::shared_ptr<TraceFile>> files;
  };
  static auto* const opened = new Opened;  // Still there while the process exits.
  std::unique_lock lock(opened->mutex);
  const auto [entry, is_new] = opened->files.try_emplace(path);
  if (!is_new) return entry->second;
  const Result<std::shared_ptr<TraceFile>> file = TraceFile::Open(path);
  if (file.ok()) return entry->second = *file;
  lock.unlock();
  Log(TENON_LOG_WARNING, "TENON_PROFILE", file.status().message() + "; there will be no trace");
  return nullptr;
}

Profiler::Profiler(std::shared_ptr<TraceFile> file, const TraceDialect& dialect,
                   const Session& session, std::string_view model, Time start)
    : file_(std::move(file)), dialect_(dialect) {
  static std::atomic<int64_t> session_count = 0;
  session_member_ = "\"session\":" + std::to_string(session_count++);
  file_->Append(Head(start, Time::clock::now(), gettid()) +
                R"("cat":"Session","name":"session_initialization","args":{)" + session_member_ +
                ",\"model\":" + JsonString(model) +
                ",\"providers\":" + JsonList(session.providers()) +
                ",\"threads\":" + std::to_string(session.thread_count()) + "}}");
  for (const StepInfo& step : session.steps()) {
    TraceDialect::Label label{step.name, step.provider};
    if (dialect.label != nullptr) label = dialect.label(step);
    step_tails_.push_back(
        R"("cat":"Node","name":)" + JsonString(label.name) + ",\"args\":{" + session_member_ +
        ",\"step\":" + std::to_string(step_tails_.size()) + ",\"kind\":" + JsonString(step.kind) +
        ",\"op_name\":" + JsonString(step.name) + ",\"provider\":" + JsonString(label.provider) +
        ",\"nodes\":" + JsonList(step.nodes) + "}}");
  }
}

std::string Profiler::Head(Time start, Time end, int thread) const {
  const bool whole = dialect_.whole_microseconds;
  // Rounding both ends, and not the duration, keeps an event within the one around it.
  const auto since_origin = [&](Time time) {
    const int64_t nanoseconds = std::chrono::nanoseconds(time - dialect_.origin).count();
    return whole ? nanoseconds / 1000 * 1000 : nanoseconds;
  };
  return ",\n{" + Format(R"("ph":"X","pid":{},"tid":{},"ts":{},"dur":{},)", getpid(), thread,
                         Microseconds(since_origin(start), whole),
                         Microseconds(since_origin(end) - since_origin(start), whole));
}

void ProfiledRun::OnStep(size_t step, Time start, Time end) {
  events_.push_back({step, start, end, gettid()});
  if (events_.size() < kMostBufferedSteps) return;
  for (const Profiler& profiler : profilers_) profiler.file().Append(StepsText(profiler));
  events_.clear();
}

void ProfiledRun::Finish(std::string_view tag, const Status& status) {
  const Time end = Time::clock::now();
  std::string members;
  if (!tag.empty()) members += ",\"tag\":" + JsonString(tag);
  if (!status.ok()) members += ",\"error\":" + JsonString(status.message());
  for (const Profiler& profiler : profilers_) {
    profiler.file().Append(StepsText(profiler) + profiler.Head(start_, end, gettid()) +
                           R"("cat":"Session","name":"model_run","args":{)" +
                           profiler.session_member_ + members + "}}");
  }
}

std::string ProfiledRun::StepsText(const Profiler& profiler) const {
  std::string text;
  for (const auto& [step, start, end, thread] : events_) {
    text.append(profiler.Head(start, end, thread)).append(profiler.step_tails_[step]);
  }
  return text;
}

}  // namespace tenon::core
