// tenon doctor
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>

#include "commands.h"
#include "doctor/advice.h"
#include "doctor/report.h"
#include "error.h"

namespace tenon::cli {
namespace {

// As sessions read it: "CPUExecutionProvider" is "cpu".
std::string PlainName(std::string name) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::erase_if(name, [](unsigned char c) { return std::isspace(c); });
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return name;
}

// At the commas that no backslash escapes.
std::vector<std::string> Entries(std::string_view list) {
  std::vector<std::string> entries(1);
  bool escaped = false;
  for (const char c : list) {
    if (c == ',' && !escaped) {
      entries.emplace_back();
    } else {
      entries.back() += c;
    }
    escaped = c == '\\' && !escaped;
  }
  return entries;
}

// The providers in TENON_PROVIDERS, each with its options, such as ":device=GPU".
std::map<std::string, std::string> ChosenProviders(std::vector<std::string>& problems) {
  const char* const list = std::getenv("TENON_PROVIDERS");
  if (list == nullptr) return {};
  try {
    SessionOptions().AppendProviders(list);
  } catch (const Error& error) {
    problems.push_back(fmt::format("TENON_PROVIDERS: {}", error.what()));
    return {};
  }
  std::map<std::string, std::string> chosen;
  for (const std::string& entry : Entries(list)) {
    const std::string name = Split(entry, ":")[0];
    if (!PlainName(name).empty()) chosen[PlainName(name)] = entry.substr(name.size());
  }
  return chosen;
}

std::string NotInstalledText(const std::string& name) {
  std::vector<std::string> installed;
  for (const PluginFile& file : ListPluginFiles()) {
    if (!file.shadowed && file.kind == "provider") installed.push_back(file.name);
  }
  return fmt::format(
      "{} is not installed: copy libtenon_{}.so into a folder that is searched, or add its folder "
      "to TENON_PLUGIN_PATH. Installed providers: {}",
      Quoted(name), name, installed.empty() ? "none" : Join(installed));
}

// `cpu` is null if there is none that works.
Diagnosis Examine(const Probe& plugin, const std::string& options, const Probe* cpu,
                  double timeout) {
  Diagnosis diagnosis{plugin};
  if (!plugin.available) {
    diagnosis.libraries = FindLibraryFaults(plugin, timeout);
    diagnosis.fixes = FixesForUnavailable(plugin, diagnosis.libraries);
  } else if (plugin.kind == "provider" && cpu != nullptr) {
    diagnosis.self_test = RunSelfTest(plugin, options, *cpu, timeout);
    diagnosis.fixes =
        diagnosis.ok() ? FixesForNotes(plugin) : FixesForSelfTest(plugin, *diagnosis.self_test);
  }
  return diagnosis;
}

Checkup Check(const ProbeFlags& flags, std::vector<std::string> names) {
  Checkup checkup{.surroundings = LookAround()};
  std::map<std::string, std::string> chosen = ChosenProviders(checkup.problems);
  for (std::string& name : names) name = PlainName(name);
  const bool all = names.empty();
  names.emplace_back("cpu");
  std::vector<Probe> plugins = ProbePlugins(flags, all ? std::span<std::string>() : names);

  if (all) {
    for (const auto& [name, options] : chosen) names.push_back(name);
  }
  for (auto name = names.begin(); name != names.end(); ++name) {
    const bool is_repeated = std::find(names.begin(), name, *name) != name;
    if (is_repeated || std::ranges::count(plugins, *name, &Probe::name) > 0) continue;
    checkup.problems.push_back(NotInstalledText(*name));
  }

  // It goes first, since the others are compared with it.
  const auto is_cpu = [](const Probe& p) { return p.name == "cpu" && p.kind == "provider"; };
  const auto found = std::ranges::find_if(plugins, is_cpu);
  if (found != plugins.end()) std::rotate(plugins.begin(), found, found + 1);
  const Probe* cpu = found != plugins.end() ? plugins.data() : nullptr;
  for (const Probe& plugin : plugins) {
    checkup.plugins.push_back(Examine(plugin, chosen[plugin.name], cpu, flags.timeout));
    if (&plugin == cpu && !checkup.plugins.back().ok()) cpu = nullptr;
  }
  return checkup;
}

}  // namespace

Outcome Doctor(CommandLine& line) {
  ProbeFlags flags;
  std::vector<std::string> names;
  line.AddArguments("NAME", names, "Examine only these plugins, and cpu (default: all)");
  AddProbeFlags(line, flags);
  line.Footer(
      "The exit code is 1 if a problem is found.\n\n"
      "Examples:\n"
      "  tenon doctor\n"
      "  TENON_PROVIDERS=openvino:device=GPU tenon doctor openvino\n"
      "  tenon doctor --plugin build/libtenon_mine.so");
  line.Parse();
  const Checkup checkup = Check(flags, names);
  return {line.json() ? checkup.ToJson().Line() : checkup.Text(), checkup.CountProblems() > 0};
}

}  // namespace tenon::cli
