#include "base/log.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/mutex.h"
#include "base/text.h"

namespace tenon::core {
namespace {

std::atomic<TenonSeverity> log_threshold = TENON_LOG_WARNING;
thread_local const LogScope* current_scope = nullptr;

struct Destination {
  Mutex mutex;
  LogSink sink;
};

Destination& TheDestination() {
  static auto* const destination = new Destination;  // Still there while the process exits.
  return *destination;
}

// By severity. The last is above that of any message.
constexpr const char* kLevels[] = {"verbose", "info", "warning", "error", "off"};

void Print(TenonSeverity severity, const std::string& source, const std::string& message) {
  std::fprintf(stderr, "tenon: %s: %s\n",
               kLevels[std::clamp<TenonSeverity>(severity, TENON_LOG_VERBOSE, TENON_LOG_ERROR)],
               Printable(source + ": " + message).c_str());
}

std::optional<TenonSeverity> ReadEnvironment() {
  const char* const text = std::getenv("TENON_LOG");
  if (text == nullptr || *text == '\0') return std::nullopt;
  const std::string level = LowerCase(text);
  for (TenonSeverity severity = 0; severity < std::ssize(kLevels); ++severity) {
    if (level == kLevels[severity] || level == std::to_string(severity)) return severity;
  }
  Print(TENON_LOG_WARNING, "TENON_LOG",
        "expected verbose, info, warning, error or off, found \"" + std::string(text) +
            "\"; it is ignored");
  return std::nullopt;
}

std::optional<TenonSeverity> ForcedThreshold() {
  static const std::optional<TenonSeverity> threshold = ReadEnvironment();
  return threshold;
}

}  // namespace

void SetLogThreshold(TenonSeverity threshold) { log_threshold = threshold; }

void SetLogSink(LogSink sink) {
  const std::lock_guard lock(TheDestination().mutex);
  TheDestination().sink = std::move(sink);
}

LogScope::LogScope(const LogSettings& settings, std::optional<TenonSeverity> threshold)
    : settings_(settings),
      threshold_(threshold ? threshold : settings.threshold),
      outer_(std::exchange(current_scope, this)) {}

LogScope::~LogScope() { current_scope = outer_; }

const LogScope* LogScope::Current() { return current_scope; }

TenonSeverity LogThreshold() {
  TenonSeverity threshold = log_threshold;
  if (current_scope != nullptr) threshold = current_scope->threshold().value_or(threshold);
  return ForcedThreshold().value_or(threshold);
}

bool IsLogged(TenonSeverity severity) { return severity >= LogThreshold(); }

void Log(TenonSeverity severity, const std::string& source, const std::string& message) {
  if (!IsLogged(severity)) return;
  const LogSettings own = current_scope != nullptr ? current_scope->settings() : LogSettings();
  const std::lock_guard lock(TheDestination().mutex);
  const LogSink sink = own.sink ? own.sink : TheDestination().sink;
  // A program's sink may have a filter of its own, which its user cannot reach.
  if (!sink || ForcedThreshold()) {
    Print(severity, own.id.empty() ? source : own.id + ": " + source, message);
  }
  if (sink) sink(severity, own.id, source, Printable(message));
}

}  // namespace tenon::core
