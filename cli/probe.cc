#include "probe.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "child.h"
#include "error.h"
#include "flags.h"

namespace tenon::cli {
namespace {

// The core logs each call into a plugin before it makes it, with the file as the source.
struct StageListener {
  const std::string& path;
  const MessageHandler& send;

  static void Hear(void* state, OrtLoggingLevel level, const char* /*category*/, const char* /*id*/,
                   const char* source, const char* message) {
    const auto& listener = *static_cast<StageListener*>(state);
    if (level >= ORT_LOGGING_LEVEL_WARNING) {
      std::fprintf(stderr, "%s: %s\n", source, message);
    } else if (level == ORT_LOGGING_LEVEL_VERBOSE &&
               std::string_view(source).ends_with(listener.path)) {
      listener.send({"stage", message});
    }
  }
};

void SendReport(const PluginReport& report, const MessageHandler& send) {
  send({"plugin", report.name, report.kind, report.version, report.path,
        report.available ? "available" : "", report.reason});
  for (const std::string& device : report.devices) send({"device", device});
  for (const OptionReport& option : report.options) {
    send({"option", option.name, option.alias, option.type, option.default_value, option.help});
  }
  for (const OperatorReport& op : report.operators) {
    send({"operator", op.domain, op.op_type, std::to_string(op.since_version),
          std::string(op.element_types.begin(), op.element_types.end())});
  }
}

void Receive(const Message& m, PluginReport& report) {
  if (m[0] == "plugin") report = {m[1], m[2], m[3], m[4], !m[5].empty(), m[6]};
  if (m[0] == "device") report.devices.push_back(m[1]);
  if (m[0] == "option") report.options.push_back({m[1], m[2], m[3], m[4], m[5]});
  if (m[0] == "operator") {
    report.operators.push_back({m[1], m[2], std::stoi(m[3])});
    for (const char type : m[4]) {
      report.operators.back().element_types.push_back(static_cast<ONNXTensorElementDataType>(type));
    }
  }
}

// A file that is `given` may have any name.
Probe ProbeFile(const PluginFile& file, bool given, double timeout) {
  const auto work = [&](const MessageHandler& send) {
    IgnoreSessionVariables();
    // Static, since a plugin's threads may log until the child ends.
    static StageListener listener{file.path, send};
    OrtEnv* env = nullptr;
    ThrowOnError(OrtTable().CreateEnvWithCustomLogger(StageListener::Hear, &listener,
                                                      ORT_LOGGING_LEVEL_VERBOSE, "tenon", &env));
    // If this fails, so does the report, with the same cause.
    if (given) OrtTable().ReleaseStatus(TenonTable().RegisterPluginFile(file.path.c_str()));
    SendReport(ReportPlugin(file.path), send);
  };
  Probe probe{PluginReport{.name = file.name, .kind = file.kind, .path = file.path}};
  std::string stage = "reading it";
  const auto receive = [&](const Message& message) {
    if (message[0] == "stage") stage = message[1];
    Receive(message, probe);
  };
  const ChildEnd end = RunInChild(work, receive, timeout);
  probe.output = end.output;
  if (end.kind == ChildEnd::Kind::kThrew) {
    probe.reason = end.description;
  } else if (!end.finished()) {
    probe.reason = fmt::format("while {}, it {}", stage, end.description);
    probe.died = true;
  }
  probe.available = probe.available && end.finished();
  return probe;
}

std::string OptionText(const OptionReport& option) {
  const std::string alias = option.alias.empty() ? "" : ", also " + option.alias;
  return fmt::format("{}={} ({}{}){}{}", option.name, option.default_value, option.type, alias,
                     option.help.empty() ? "" : "  ", option.help);
}

}  // namespace

void AddProbeFlags(CommandLine& line, ProbeFlags& flags) {
  AddPluginFlag(line, flags.plugins);
  line.AddNumber("--timeout", flags.timeout, "S",
                 "Seconds after which a plugin counts as hung (default 30; 0: never)");
}

Json::Members Probe::ToJson() const {
  std::vector<Json> listed;
  listed.reserve(options.size());
  for (const OptionReport& option : options) {
    listed.push_back(Json::Object({{"name", option.name},
                                   {"alias", option.alias},
                                   {"type", option.type},
                                   {"default", option.default_value},
                                   {"help", option.help}}));
  }
  return {{"name", name},       {"kind", kind},           {"version", version},
          {"path", path},       {"available", available}, {"reason", reason},
          {"devices", devices}, {"options", listed},      {"shadows", shadowed}};
}

Table Probe::ToTable(bool with_options) const {
  Table table("<<");
  table.Add({"kind", kind});
  if (!version.empty()) table.Add({"version", version});
  table.Add({"path", path});
  for (const std::string& copy : shadowed) table.Add({"shadows", copy});
  for (const std::string& device : devices) table.Add({"device", device});
  if (with_options) {
    for (const OptionReport& option : options) table.Add({"option", OptionText(option)});
  }
  if (!available) table.Add({"reason", reason});
  return table;
}

std::vector<Probe> ProbePlugins(const ProbeFlags& flags, std::span<const std::string> names) {
  std::vector<Probe> probes;
  // Notes the file with the earlier plugin of its kind and name, if there is one.
  const auto is_shadowed = [&](const auto& file) {
    const auto winner = std::ranges::find_if(probes, [&](const Probe& earlier) {
      return earlier.kind == file.kind && earlier.name == file.name;
    });
    if (winner == probes.end()) return false;
    if (winner->path != file.path) winner->shadowed.push_back(file.path);
    return true;
  };
  for (const std::string& path : flags.plugins) {
    Probe probe = ProbeFile({Split(path, "/").back(), "provider", path}, true, flags.timeout);
    if (!probe.available || !is_shadowed(probe)) probes.push_back(std::move(probe));
  }
  for (const PluginFile& file : ListPluginFiles()) {
    if (!names.empty() && std::ranges::count(names, file.name) == 0) continue;
    if (!is_shadowed(file)) probes.push_back(ProbeFile(file, false, flags.timeout));
  }
  return probes;
}

void IgnoreSessionVariables() {
  for (const char* name : {"TENON_LOG", "TENON_PROFILE", "TENON_PROVIDERS"}) unsetenv(name);
}

}  // namespace tenon::cli
