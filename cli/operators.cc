// tenon operators
#include <tenon/tenon.hpp>

#include "commands.h"
#include "json.h"
#include "probe.h"
#include "text.h"

namespace tenon::cli {
namespace {

Json OperatorJson(const PluginReport& plugin, const OperatorReport& op) {
  std::vector<Json> types;
  types.reserve(op.element_types.size());
  for (const ONNXTensorElementDataType type : op.element_types) {
    types.emplace_back(NameOf(static_cast<ElementType>(TenonElementTypeToOnnx(type))));
  }
  return Json::Object({{"plugin", plugin.name},
                       {"domain", op.domain},
                       {"op_type", op.op_type},
                       {"since_version", op.since_version},
                       {"element_types", types}});
}

}  // namespace

Outcome Operators(CommandLine& line) {
  ProbeFlags flags;
  AddProbeFlags(line, flags);
  line.Footer("Example:\n  tenon operators | grep Conv");
  line.Parse();
  std::vector<Json> items;
  Table table("<<><");
  table.Add({"domain", "operator", "since", "plugin"});
  for (const PluginReport& plugin : ProbePlugins(flags)) {
    for (const OperatorReport& op : plugin.operators) {
      items.push_back(OperatorJson(plugin, op));
      table.Add({op.domain.empty() ? "ai.onnx" : op.domain, op.op_type,
                 std::to_string(op.since_version), plugin.name});
    }
  }
  return {line.json() ? Json(items).Line() : table.Text()};
}

}  // namespace tenon::cli
