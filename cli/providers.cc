// tenon providers
#include <tenon/tenon.hpp>

#include <cstdio>

#include "commands.h"
#include "error.h"
#include "json.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli {
namespace {

std::string ReportJson(const std::vector<PluginReport>& plugins) {
  std::vector<Json> items;
  items.reserve(plugins.size());
  for (const PluginReport& plugin : plugins) {
    items.push_back(Json::Object({{"name", plugin.name},
                                  {"kind", plugin.kind},
                                  {"version", plugin.version},
                                  {"path", plugin.path},
                                  {"available", plugin.available},
                                  {"reason", plugin.reason},
                                  {"devices", plugin.devices}}));
  }
  return Json(items).Line();
}

std::string PluginText(const PluginReport& plugin) {
  Table table("<<");
  table.Add({"kind", plugin.kind});
  if (!plugin.version.empty()) table.Add({"version", plugin.version});
  table.Add({"path", plugin.path});
  if (!plugin.available) table.Add({"reason", plugin.reason});
  for (const std::string& device : plugin.devices) table.Add({"device", device});
  return fmt::format("{}: {}\n{}", Printable(plugin.name),
                     plugin.available ? "available" : "not available", table.Text("  "));
}

std::string NoneFoundText() {
  Table folders("<");
  for (const std::string& folder : PluginFolders()) folders.Add({folder});
  return "No plugin was found. TENON_PLUGIN_PATH adds to the folders searched:\n" +
         folders.Text("  ");
}

}  // namespace

Outcome Providers(CommandLine& line) {
  std::vector<std::string> files;
  AddPluginFlag(line, files);
  line.Footer("Example:\n  TENON_PLUGIN_PATH=my/plugins tenon providers --json");
  line.Parse();
  RegisterPlugins(files);
  const std::vector<PluginReport> plugins = ReportPlugins();
  if (line.json()) {
    if (plugins.empty()) std::fputs(NoneFoundText().c_str(), stderr);
    return {ReportJson(plugins)};
  }
  std::vector<std::string> texts;
  texts.reserve(plugins.size());
  for (const PluginReport& plugin : plugins) texts.push_back(PluginText(plugin));
  return {plugins.empty() ? NoneFoundText() : Join(texts, "\n")};
}

}  // namespace tenon::cli
