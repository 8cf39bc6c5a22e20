// tenon providers
#include <cstdio>

#include "commands.h"
#include "error.h"
#include "probe.h"

namespace tenon::cli {
namespace {

std::string NoneFoundText() {
  Table folders("<");
  for (const std::string& folder : PluginFolders()) folders.Add({folder});
  return "No plugin was found. TENON_PLUGIN_PATH adds to the folders searched:\n" +
         folders.Text("  ");
}

}  // namespace

Outcome Providers(CommandLine& line) {
  ProbeFlags flags;
  AddProbeFlags(line, flags);
  line.Footer("Example:\n  TENON_PLUGIN_PATH=my/plugins tenon providers --json");
  line.Parse();

  std::vector<Json> items;
  std::vector<std::string> texts;
  for (const Probe& plugin : ProbePlugins(flags)) {
    items.push_back(Json::Object(plugin.ToJson()));
    texts.push_back(
        fmt::format("{}: {}\n{}", Printable(plugin.name),
                    plugin.available ? "available" : "not available ('tenon doctor' tells more)",
                    plugin.ToTable(/*with_options=*/true).Text("  ")));
  }
  if (!line.json()) return {texts.empty() ? NoneFoundText() : Join(texts, "\n")};
  if (items.empty()) std::fputs(NoneFoundText().c_str(), stderr);
  return {Json(items).Line()};
}

}  // namespace tenon::cli
