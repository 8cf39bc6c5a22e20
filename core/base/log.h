// The process's log. Any thread may call these.
#pragma once

#include <tenon/plugin.h>

#include <functional>
#include <optional>
#include <string>

namespace tenon::core {

// `id` is that of the thread's LogScope, or empty.
using LogSink = std::function<void(TenonSeverity, const std::string& id, const std::string& source,
                                   const std::string& message)>;

// Messages below `threshold` are dropped; at first that is all below a warning. TENON_LOG, if it
// is set, overrules this, and sends each message to standard error even if there is a sink.
void SetLogThreshold(TenonSeverity threshold);
// Calls to the sink never overlap. An empty one restores the default: a line on standard error.
void SetLogSink(LogSink sink);

// A session's own. What is not set here is as for the process.
struct LogSettings {
  std::optional<TenonSeverity> threshold;
  std::string id;
  LogSink sink;
};

// While it lives, this thread's messages follow `settings`, which it borrows.
class LogScope {
 public:
  // `threshold` overrules that of the settings.
  explicit LogScope(const LogSettings& settings, std::optional<TenonSeverity> threshold = {});
  LogScope(const LogScope&) = delete;
  ~LogScope();

  // The innermost of this thread's, or null. Another thread may make one like it.
  static const LogScope* Current();

  const LogSettings& settings() const { return settings_; }
  std::optional<TenonSeverity> threshold() const { return threshold_; }

 private:
  const LogSettings& settings_;
  const std::optional<TenonSeverity> threshold_;
  const LogScope* const outer_;
};

// For this thread's messages.
TenonSeverity LogThreshold();
bool IsLogged(TenonSeverity severity);
void Log(TenonSeverity severity, const std::string& source, const std::string& message);

}  // namespace tenon::core
