// Tenon's own functions that add, list and describe plugins.
#include "api.h"
#include "host/registry.h"
#include "snapshot.h"

namespace tenon::capi {
namespace {

const char* KindText(core::PluginKind kind) {
  return kind == core::PluginKind::kProvider ? "provider" : "operators";
}

const char* TypeText(TenonOptionType type) {
  if (type == TENON_OPTION_INT) return "int";
  return type == TENON_OPTION_BOOL ? "bool" : "text";
}

TenonPluginReport MakeReport(const core::PluginReport& plugin, Parts& parts) {
  const auto report_operator = [&](const core::OperatorReport& op) {
    return parts.Keep(TenonOperatorReport{.struct_size = sizeof(TenonOperatorReport),
                                          .domain = parts.Text(op.domain),
                                          .op_type = parts.Text(op.op_type),
                                          .since_version = op.since_version,
                                          .element_types = op.element_types});
  };
  // A plugin's table lives as long as the process, so its text needs no copy.
  const auto report_option = [&](const TenonOption* option) {
    return parts.Keep(TenonOptionReport{.struct_size = sizeof(TenonOptionReport),
                                        .name = option->name,
                                        .alias = option->alias != nullptr ? option->alias : "",
                                        .type = TypeText(option->type),
                                        .default_value = option->default_value,
                                        .help = option->help != nullptr ? option->help : ""});
  };
  return {
      .struct_size = sizeof(TenonPluginReport),
      .name = parts.Text(plugin.name),
      .kind = KindText(plugin.kind),
      .version = parts.Text(plugin.version),
      .path = parts.Text(plugin.path),
      .available = plugin.available ? 1 : 0,
      .reason = parts.Text(plugin.reason),
      .devices = parts.Keep(parts.MakeList<TenonTextList>(
          plugin.devices, [&](const auto& device) { return parts.Text(device.description); })),
      .operators = parts.Keep(parts.MakeList<TenonOperatorList>(plugin.operators, report_operator)),
      .options = parts.Keep(parts.MakeList<TenonOptionList>(plugin.options, report_option)),
  };
}

}  // namespace

Status RegisterPluginFile(const char* path) {
  TENON_REQUIRE(path);
  return core::RegisterPluginFile(path).status();
}

Status AddPluginFolder(const char* folder) {
  TENON_REQUIRE(folder);
  // It would mean the current folder, which is never searched by accident.
  if (*folder == '\0') return InvalidArgument("expected a plugin folder, found empty text");
  core::AddPluginFolder(folder);
  return {};
}

Status GetPluginFolders(TenonTextList** out) {
  TENON_REQUIRE(out);
  *out = NewTextList(core::PluginFolders());
  return {};
}

Status GetPluginFiles(TenonPluginFileList** out) {
  TENON_REQUIRE(out);
  Parts parts;
  const auto describe = [&](const core::PluginFile& file) {
    return parts.Keep(TenonPluginFile{.struct_size = sizeof(TenonPluginFile),
                                      .name = parts.Text(file.name),
                                      .kind = KindText(file.kind),
                                      .path = parts.Text(file.path),
                                      .shadowed = file.shadowed ? 1 : 0});
  };
  *out = NewSnapshot(parts.MakeList<TenonPluginFileList>(core::ListPluginFiles(), describe), parts);
  return {};
}

Status GetPlugin(const char* path, TenonPluginReport** out) {
  TENON_REQUIRE(path, out);
  if (*path == '\0') return InvalidArgument("expected a plugin's path, found empty text");
  Parts parts;
  *out = NewSnapshot(MakeReport(core::ReportPlugin(path), parts), parts);
  return {};
}

Status GetPlugins(TenonPluginList** out) {
  TENON_REQUIRE(out);
  Parts parts;
  const auto report = [&](const core::PluginReport& plugin) {
    return parts.Keep(MakeReport(plugin, parts));
  };
  *out = NewSnapshot(parts.MakeList<TenonPluginList>(core::ReportPlugins(), report), parts);
  return {};
}

}  // namespace tenon::capi
