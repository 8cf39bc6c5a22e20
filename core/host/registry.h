// Finds and opens plugins. One registry serves the process; any thread may call it.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/provider.h>
#include <tenon/plugin/result.h>

#include <span>
#include <string>
#include <vector>

#include "host/operator_report.h"

namespace tenon::core {

enum class PluginKind { kProvider, kOperators };

// A plugin as its file's name, or else its registration, describes it.
struct PluginFile {
  std::string name;
  PluginKind kind = PluginKind::kProvider;
  std::string path;       // Empty for a table from memory.
  bool shadowed = false;  // Whether an earlier one has its kind and name.
};

// A plugin as found, whether or not it works here.
struct PluginReport {
  std::string name;
  PluginKind kind = PluginKind::kProvider;
  std::string version;
  std::string path;
  bool available = false;
  std::string reason;  // Why it is not available.
  plugin::DeviceList devices;
  std::vector<OperatorReport> operators;
  std::span<const TenonOption* const> options;  // The plugin's own table.
};

// Lower case, without "ExecutionProvider": "CPUExecutionProvider" is "cpu".
std::string CanonicalProviderName(std::string_view name);

// Opens a plugin's file now. Of plugins with one name, the first registered wins over any found.
Result<const TenonPlugin*> RegisterPluginFile(const std::string& path);
// Undoes one registration. Sessions that use the plugin go on.
void UnregisterPlugin(const TenonPlugin* plugin);
// The same for a plugin that is linked into the process.
Status RegisterPlugin(TenonEntryPoint* entry);
// Adds a folder to search after those in TENON_PLUGIN_PATH and before the core's own.
void AddPluginFolder(const std::string& folder);
// The folders that are searched, in order.
std::vector<std::string> PluginFolders();

// The provider of that name, opened on first use. The error names the folders searched.
Result<const TenonPlugin*> OpenProvider(std::string_view name);
// Fails, with the reason, unless that provider opens and finds a device.
Status CheckProvider(std::string_view name);
// All operator libraries that open; the others are logged.
std::vector<const TenonPlugin*> OpenOperatorLibraries();
// For a message: the operator libraries that there are, and why any of them does not open.
std::string DescribeOperatorLibraries();
// In order of precedence. Opens nothing.
std::vector<PluginFile> ListPluginFiles();
// Opens the file, which need not be among those, and asks it for its operators and devices.
PluginReport ReportPlugin(const std::string& path);
// The same for every plugin that is not shadowed.
std::vector<PluginReport> ReportPlugins();

}  // namespace tenon::core
