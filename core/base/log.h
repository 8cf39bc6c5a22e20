// The process's log. Any thread may call these.
#pragma once

#include <tenon/plugin.h>

#include <functional>
#include <string>

namespace tenon::core {

using LogSink =
    std::function<void(TenonSeverity, const std::string& source, const std::string& message)>;

// Messages below `threshold` are dropped; at first that is all below a warning. TENON_LOG, if it
// is set, overrules this, and sends each message to standard error even if there is a sink.
void SetLogThreshold(TenonSeverity threshold);
// Calls to the sink never overlap. An empty one restores the default: a line on standard error.
void SetLogSink(LogSink sink);

bool IsLogged(TenonSeverity severity);
void Log(TenonSeverity severity, const std::string& source, const std::string& message);

}  // namespace tenon::core
