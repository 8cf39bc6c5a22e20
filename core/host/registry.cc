#include "host/registry.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "base/abi_error.h"
#include "base/folder.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"
#include "host/calls.h"
#include "host/loader.h"
#include "host/struct_sizes.h"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

// Taken when the core is loaded: the loader may know it by a path relative to the folder of then.
const std::string& core_folder = *new std::string(CoreFolder());

struct Candidate : PluginFile {
  const TenonPlugin* plugin = nullptr;  // Set if it was registered.
  size_t registration_count = 1;
};

// Reads libtenon_<name>.so and libtenon_ops_<name>.so.
std::optional<Candidate> CandidateAt(const fs::path& path) {
  constexpr std::string_view kPrefix = "libtenon_";
  constexpr std::string_view kOperators = "ops_";
  std::string name = path.stem().string();
  if (path.extension() != ".so" || !name.starts_with(kPrefix)) return std::nullopt;
  name.erase(0, kPrefix.size());
  if (!name.starts_with(kOperators))
    return Candidate{PluginFile{name, PluginKind::kProvider, path}};
  return Candidate{PluginFile{name.substr(kOperators.size()), PluginKind::kOperators, path}};
}

Candidate CandidateOf(const TenonPlugin* plugin, const std::string& path) {
  const auto kind = plugin->provider != nullptr ? PluginKind::kProvider : PluginKind::kOperators;
  return {PluginFile{CanonicalProviderName(plugin->name), kind, path}, plugin};
}

bool AreRivals(const PluginFile& a, const PluginFile& b) {
  return a.kind == b.kind && a.name == b.name;
}

bool AreOneFile(const std::string& a, const std::string& b) {
  std::error_code error;
  return a == b || fs::equivalent(a, b, error);
}

// Users choose a plugin by its file's name, and kernels name a provider as its table does.
Status CheckFileName(const Candidate& found, const TenonPlugin* plugin) {
  const Candidate actual = CandidateOf(plugin, found.path);
  if (AreRivals(found, actual)) return {};
  if (actual.kind == PluginKind::kProvider) {
    return Fail(ErrorCode::kUnavailable, "it is the provider \"{}\": name its file libtenon_{}.so",
                actual.name, actual.name);
  }
  return Fail(ErrorCode::kUnavailable,
              "it is the operator library \"{}\"{}: name its file libtenon_ops_{}.so", actual.name,
              found.kind == PluginKind::kProvider ? " and offers no provider" : "", actual.name);
}

std::string Absolute(const std::string& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored).string();
}

class Registry {
 public:
  // Locks the process's registry for as long as the result lives.
  static auto Lock() {
    static auto* const registry = new Registry;  // Still there while the process exits.
    struct Locked {
      std::lock_guard<Mutex> lock;
      Registry* operator->() const { return registry; }
    };
    return Locked{std::lock_guard(registry->mutex_)};
  }

  void AddFolder(const std::string& folder) {
    if (std::ranges::count(folders_, folder) == 0) folders_.push_back(folder);
  }

  std::vector<std::string> Folders() const {
    std::vector<std::string> folders;
    // Empty entries are dropped: unlike in PATH, they do not stand for the current folder.
    if (const char* path = secure_getenv("TENON_PLUGIN_PATH")) {
      for (const auto folder : Split(path, ':')) folders.push_back(Absolute(std::string(folder)));
    }
    folders.insert(folders.end(), folders_.begin(), folders_.end());
    folders.push_back(core_folder + "/tenon/plugins");
    return folders;
  }

  // Failures are not remembered, so that mending the cause needs no restart.
  Result<const TenonPlugin*> Open(const Candidate& candidate) {
    if (candidate.plugin != nullptr) return candidate.plugin;
    if (const auto open = open_.find(candidate.path); open != open_.end()) return open->second;
    TENON_TRY(const TenonPlugin* plugin, LoadPlugin(candidate.path));
    TENON_CHECK(CheckFileName(candidate, plugin));
    return open_[candidate.path] = plugin;
  }

  void Register(const TenonPlugin* plugin, const std::string& path) {
    const Candidate candidate = CandidateOf(plugin, path);
    const auto known = std::ranges::find(registered_, plugin, &Candidate::plugin);
    if (known != registered_.end()) return static_cast<void>(++known->registration_count);
    for (const Candidate& earlier : registered_) {
      if (!AreRivals(earlier, candidate)) continue;
      Log(TENON_LOG_WARNING, path,
          Format("it is not used: a plugin named \"{}\" was registered before it, from {}",
                 earlier.name, earlier.path.empty() ? "memory" : earlier.path));
      break;
    }
    registered_.push_back(candidate);
  }

  void Unregister(const TenonPlugin* plugin) {
    const auto known = std::ranges::find(registered_, plugin, &Candidate::plugin);
    if (known != registered_.end() && --known->registration_count == 0) registered_.erase(known);
  }

  // In order of precedence. Folders are read anew, so that installing needs no restart.
  std::vector<Candidate> AllCandidates() const {
    std::vector<Candidate> all;
    const auto offer = [&](Candidate candidate) {
      for (const Candidate& earlier : all) {
        if (!AreRivals(earlier, candidate)) continue;
        if (!candidate.plugin && AreOneFile(earlier.path, candidate.path)) return;
        candidate.shadowed = true;
      }
      all.push_back(std::move(candidate));
    };
    std::ranges::for_each(registered_, offer);
    for (const std::string& folder : Folders()) {
      for (const std::string& path : ListFolder(folder)) {
        if (const auto candidate = CandidateAt(path)) offer(*candidate);
      }
    }
    return all;
  }

  // The first of each kind and name.
  std::vector<Candidate> Candidates() const {
    std::vector<Candidate> winners = AllCandidates();
    std::erase_if(winners, [](const Candidate& candidate) { return candidate.shadowed; });
    return winners;
  }

 private:
  Mutex mutex_;
  std::vector<std::string> folders_;
  std::vector<Candidate> registered_;
  std::map<std::string, const TenonPlugin*> open_;  // The files in the folders that work, by path.
};

Status AddDevice(const TenonDeviceInfo* device, plugin::DeviceList& devices) {
  TENON_CHECK(CheckStruct(device));
  const auto text = [](const char* given) { return given != nullptr ? given : ""; };
  devices.push_back({text(device->description), device->kind, device->vendor,
                     text(device->option_name), text(device->option_value),
                     LowerCase(text(device->memory_name)), device->memory_index});
  return {};
}

Status ListDevices(const TenonProviderFactory& factory, plugin::DeviceList& devices) {
  struct List {
    plugin::DeviceList& devices;
    Status status;
  } list{devices};
  const auto add = [](void* state, const TenonDeviceInfo* device) {
    auto& [found, status] = *static_cast<List*>(state);
    try {
      if (status.ok()) status = AddDevice(device, found);
    } catch (...) {
      status = StatusFromException();
    }
  };
  TENON_CHECK(FromError(factory.list_devices(factory.state, add, &list)));
  TENON_CHECK(std::move(list.status));
  return devices.empty() ? Fail(ErrorCode::kUnavailable, "it found no device") : Status();
}

// The verbose log names each call into the plugin beforehand, which places a crash or a hang.
Status FillReport(const Candidate& candidate, PluginReport& report) {
  TENON_TRY(const TenonPlugin* plugin, Registry::Lock()->Open(candidate));
  const TenonProviderFactory* const factory = plugin->provider;
  report.version = plugin->version;
  if (factory != nullptr) report.options = {factory->options, factory->option_count};
  Log(TENON_LOG_VERBOSE, candidate.path, "listing its operators");
  TENON_TRY(report.operators, ReportOperators(*plugin));
  if (factory == nullptr) return {};
  Log(TENON_LOG_VERBOSE, candidate.path, "listing its devices");
  return ListDevices(*factory, report.devices);
}

PluginReport Unavailable(const PluginFile& file, std::string_view reason) {
  return {.name = file.name, .kind = file.kind, .path = file.path, .reason = std::string(reason)};
}

PluginReport Report(const Candidate& candidate) {
  PluginReport report = Unavailable(candidate, "");
  const Status status = FillReport(candidate, report);
  report.available = status.ok();
  if (!status.ok()) report.reason = status.message();
  return report;
}

}  // namespace

std::string CanonicalProviderName(std::string_view name) {
  constexpr std::string_view kSuffix = "executionprovider";
  std::string lower = LowerCase(name);
  if (lower.ends_with(kSuffix)) lower.resize(lower.size() - kSuffix.size());
  return lower;
}

Result<const TenonPlugin*> RegisterPluginFile(const std::string& path) {
  const auto registry = Registry::Lock();
  TENON_TRY(const TenonPlugin* plugin, LoadPlugin(Absolute(path)).In("plugin \"{}\"", path));
  registry->Register(plugin, Absolute(path));
  return plugin;
}

void UnregisterPlugin(const TenonPlugin* plugin) { Registry::Lock()->Unregister(plugin); }

Status RegisterPlugin(TenonEntryPoint* entry) {
  const auto registry = Registry::Lock();
  TENON_TRY(const TenonPlugin* plugin, EnterPlugin(entry));
  registry->Register(plugin, "");
  return {};
}

void AddPluginFolder(const std::string& folder) {
  if (!folder.empty()) Registry::Lock()->AddFolder(Absolute(folder));
}

std::vector<std::string> PluginFolders() { return Registry::Lock()->Folders(); }

Result<const TenonPlugin*> OpenProvider(std::string_view name) {
  const std::string wanted = CanonicalProviderName(name);
  const auto registry = Registry::Lock();
  std::string installed;
  for (const Candidate& candidate : registry->Candidates()) {
    if (candidate.kind != PluginKind::kProvider) continue;
    if (candidate.name == wanted) {
      return registry->Open(candidate).In("provider \"{}\" ({})", wanted, candidate.path);
    }
    AppendItem(installed, candidate.name);
  }
  std::string folders;
  for (const std::string& folder : registry->Folders()) AppendItem(folders, folder);
  return Fail(ErrorCode::kUnavailable,
              "provider \"{}\" is not installed: found no libtenon_{}.so in {}. Installed "
              "providers: {}. TENON_PLUGIN_PATH adds folders to search",
              wanted, wanted, folders, installed.empty() ? "none" : installed);
}

Status CheckProvider(std::string_view name) {
  TENON_TRY(const TenonPlugin* plugin, OpenProvider(name));
  plugin::DeviceList devices;
  return ListDevices(*plugin->provider, devices).In("provider \"{}\"", plugin->name);
}

std::vector<const TenonPlugin*> OpenOperatorLibraries() {
  const auto registry = Registry::Lock();
  std::vector<const TenonPlugin*> libraries;
  for (const Candidate& candidate : registry->Candidates()) {
    if (candidate.kind != PluginKind::kOperators) continue;
    if (const auto library = registry->Open(candidate); library.ok()) {
      libraries.push_back(*library);
    } else {
      Log(TENON_LOG_WARNING, candidate.path, library.status().message());
    }
  }
  return libraries;
}

std::string DescribeOperatorLibraries() {
  const auto registry = Registry::Lock();
  std::string list;
  for (const Candidate& candidate : registry->Candidates()) {
    if (candidate.kind != PluginKind::kOperators) continue;
    const auto library = registry->Open(candidate);
    AppendItem(list, library.ok() ? candidate.name
                                  : Format("{} ({})", candidate.path, library.status().message()));
  }
  if (!list.empty()) return "the operator libraries are " + list;
  for (const std::string& folder : registry->Folders()) AppendItem(list, folder);
  return "there is no operator library (libtenon_ops_*.so) in " + list;
}

std::vector<PluginFile> ListPluginFiles() {
  const std::vector<Candidate> all = Registry::Lock()->AllCandidates();
  return {all.begin(), all.end()};
}

PluginReport ReportPlugin(const std::string& path) {
  const std::string absolute = Absolute(path);
  const std::vector<Candidate> all = Registry::Lock()->AllCandidates();
  const auto listed = std::ranges::find(all, absolute, &Candidate::path);
  if (listed != all.end()) return Report(*listed);
  // Any other file is taken as RegisterPluginFile would take it: by the name in its table.
  const Result<const TenonPlugin*> plugin = [&] {
    const auto lock = Registry::Lock();
    return LoadPlugin(absolute);
  }();
  if (plugin.ok()) return Report(CandidateOf(*plugin, absolute));
  const Candidate unnamed{PluginFile{.name = fs::path(path).filename(), .path = absolute}};
  return Unavailable(CandidateAt(absolute).value_or(unnamed), plugin.status().message());
}

std::vector<PluginReport> ReportPlugins() {
  const std::vector<Candidate> candidates = Registry::Lock()->Candidates();
  std::vector<PluginReport> reports(candidates.size());
  std::ranges::transform(candidates, reports.begin(), Report);
  return reports;
}

}  // namespace tenon::core
