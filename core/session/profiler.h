// Records a session's creation, runs and steps in a trace.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/trace_file.h"
#include "session/session.h"

namespace tenon::core {

// The file that TENON_PROFILE names, which stays open for as long as the process lives. Null if it
// names none, or after a warning if that cannot be written.
std::shared_ptr<TraceFile> TraceFileOfEnvironment();

// Tools that read traces differ in what they expect.
struct TraceDialect {
  struct Label {
    std::string name;
    std::string provider;
  };

  StepObserver::Time origin;  // By default the clock's own, which all processes share.
  bool whole_microseconds = false;
  Label (*label)(const StepInfo& step) = nullptr;  // By default the step's name and provider.
};

// One session's part in one trace. Immutable, so all runs share it.
class Profiler {
 public:
  using Time = StepObserver::Time;

  // Records the session's creation, from `start` until now. `model` says which it is.
  Profiler(std::shared_ptr<TraceFile> file, const TraceDialect& dialect, const Session& session,
           std::string_view model, Time start);

  TraceFile& file() const { return *file_; }

 private:
  friend class ProfiledRun;

  // Starts an event. Its remaining members and closing brace must follow.
  std::string Head(Time start, Time end, int thread) const;

  std::shared_ptr<TraceFile> file_;
  TraceDialect dialect_;
  std::string session_member_;
  std::vector<std::string> step_tails_;  // For each step, what follows Head().
};

// Observes one run, for each of the profilers. Its memory is bounded, however long a Loop goes on.
class ProfiledRun final : public StepObserver {
 public:
  explicit ProfiledRun(std::span<const Profiler> profilers) : profilers_(profilers) {}

  void OnStep(size_t step, Time start, Time end) override;
  // Writes the run, and what is left of its steps.
  void Finish(std::string_view tag, const Status& status);

 private:
  struct Event {
    size_t step;
    Time start;
    Time end;
    int thread;
  };

  std::string StepsText(const Profiler& profiler) const;

  std::span<const Profiler> profilers_;
  Time start_ = Time::clock::now();
  std::vector<Event> events_;
};

}  // namespace tenon::core
