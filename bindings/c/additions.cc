// TenonGetApi: the table of Tenon's own functions.
#include <vector>

#include "api.h"
#include "host/provider_request.h"
#include "snapshot.h"

namespace tenon::capi {
namespace {

TenonModelInfo* NewModelInfo(const core::ModelInfo& model) {
  Parts parts;
  const auto declare = [&](const std::vector<core::DeclaredValue>& values) {
    return parts.Keep(parts.MakeList<TenonDeclaredValueList>(values, [&](const auto& value) {
      return parts.Keep(TenonDeclaredValue{.struct_size = sizeof(TenonDeclaredValue),
                                           .name = parts.Text(value.name),
                                           .type = parts.Keep(OrtTypeInfo{value.type}),
                                           .type_text = parts.Text(core::Describe(value.type))});
    }));
  };
  const TenonModelInfo info{
      .struct_size = sizeof(TenonModelInfo),
      .inputs = declare(model.inputs),
      .overridable_inputs = declare(model.overridable_inputs),
      .outputs = declare(model.outputs),
      .ir_version = model.ir_version,
      .opsets = parts.Numbers(model.opsets),
      .producer_name = parts.Text(model.producer_name),
      .producer_version = parts.Text(model.producer_version),
      .domain = parts.Text(model.domain),
      .model_version = model.model_version,
      .description = parts.Text(model.description),
      .graph_name = parts.Text(model.graph_name),
      .graph_description = parts.Text(model.graph_description),
      .metadata_keys = parts.Keep(parts.Keys(model.metadata)),
      .metadata_values = parts.Keep(parts.MakeList<TenonTextList>(
          model.metadata, [&](const auto& entry) { return parts.Text(entry.second); })),
      .node_counts = parts.Numbers(model.node_counts),
      .weight_count = model.weight_count,
      .weight_bytes = model.weight_bytes,
      .external_files = parts.Keep(parts.Texts(model.external_files)),
  };
  return NewSnapshot(info, parts);
}

// ---- Models -------------------------------------------------------------------------------------

Status InspectModel(const char* path, TenonModelInfo** out) {
  TENON_REQUIRE(path, out);
  TENON_TRY(const core::ModelInfo model, core::InspectModel({.path = path}));
  *out = NewModelInfo(model);
  return {};
}

Status InspectModelFromArray(const void* bytes, size_t size, const char* external_data_folder,
                             TenonModelInfo** out) {
  TENON_REQUIRE(out);
  TENON_REQUIRE_ARRAY(bytes, size);
  const char* const folder = external_data_folder != nullptr ? external_data_folder : "";
  TENON_TRY(const core::ModelInfo model, core::InspectModel(SourceInMemory(bytes, size, folder)));
  *out = NewModelInfo(model);
  return {};
}

// ---- Sessions -----------------------------------------------------------------------------------

Status SessionOptionsAppendProviders(OrtSessionOptions* options, const char* list) {
  TENON_REQUIRE(options, list);
  TENON_TRY(const auto requests, core::ParseProviderList(list));
  options->core.providers.insert(options->core.providers.end(), requests.begin(), requests.end());
  return {};
}

Status SessionOptionsAddOutput(OrtSessionOptions* options, const char* name) {
  TENON_REQUIRE(options, name);
  options->core.extra_outputs.emplace_back(name);
  return {};
}

Status SessionOptionsReplaceValue(OrtSessionOptions* options, const char* name,
                                  const OrtValue* tensor) {
  TENON_REQUIRE(options, name, tensor);
  TENON_CHECK(RequireTensor(*tensor));
  TENON_TRY(core::Value copy, CopyTensor(tensor->core, core::HostAllocator()));
  options->core.replaced_values.insert_or_assign(name, std::move(copy));
  return {};
}

Status SessionGetModelInfo(const OrtSession* session, TenonModelInfo** out) {
  TENON_REQUIRE(session, out);
  *out = NewModelInfo(session->core->info());
  return {};
}

Status SessionGetProviders(const OrtSession* session, TenonTextList** out) {
  TENON_REQUIRE(session, out);
  *out = NewTextList(session->core->providers());
  return {};
}

Status SessionGetThreadCount(const OrtSession* session, size_t* out) {
  TENON_REQUIRE(session, out);
  *out = session->core->thread_count();
  return {};
}

Status SessionGetSteps(const OrtSession* session, TenonStepList** out) {
  TENON_REQUIRE(session, out);
  Parts parts;
  const auto describe = [&](const core::StepInfo& step) {
    return parts.Keep(TenonStepInfo{.struct_size = sizeof(TenonStepInfo),
                                    .name = parts.Text(step.name),
                                    .provider = parts.Text(step.provider),
                                    .nodes = parts.Keep(parts.Texts(step.nodes)),
                                    .kind = step.kind,
                                    .parent = step.parent,
                                    .body = parts.Text(step.body),
                                    .inputs = parts.Keep(parts.Texts(step.inputs)),
                                    .outputs = parts.Keep(parts.Texts(step.outputs)),
                                    .from_memory = parts.Text(step.from_memory),
                                    .to_memory = parts.Text(step.to_memory)});
  };
  *out = NewSnapshot(parts.MakeList<TenonStepList>(session->core->steps(), describe), parts);
  return {};
}

Status SessionExplain(const OrtSession* session, TenonNodeList** out) {
  TENON_REQUIRE(session, out);
  Parts parts;
  const auto values = [&](const std::vector<core::NodeInfo::Operand>& operands) {
    return parts.Keep(parts.MakeList<TenonValueReportList>(operands, [&](const auto& value) {
      return parts.Keep(TenonValueReport{sizeof(TenonValueReport), parts.Text(value.name),
                                         parts.Text(value.type_text), value.is_constant ? 1 : 0});
    }));
  };
  const auto describe = [&](const core::NodeInfo& node) {
    const TenonIndexList steps{sizeof steps, node.steps.size(), parts.Keep(node.steps)->data()};
    return parts.Keep(TenonNodeReport{.struct_size = sizeof(TenonNodeReport),
                                      .name = parts.Text(node.name),
                                      .domain = parts.Text(node.domain),
                                      .op_type = parts.Text(node.op_type),
                                      .fate = node.fate,
                                      .provider = parts.Text(node.provider),
                                      .library = parts.Text(node.library),
                                      .refusers = parts.Keep(parts.Texts(node.refusers)),
                                      .reasons = parts.Keep(parts.Texts(node.reasons)),
                                      .parent = node.parent,
                                      .body = parts.Text(node.body),
                                      .inputs = values(node.inputs),
                                      .outputs = values(node.outputs),
                                      .steps = parts.Keep(steps)});
  };
  *out = NewSnapshot(parts.MakeList<TenonNodeList>(session->core->nodes(), describe), parts);
  return {};
}

constexpr TenonApi kTable{
    .struct_size = sizeof(TenonApi),
    .GetVersion = [] { return TENON_VERSION; },
    .RegisterPluginFile = kGuarded<RegisterPluginFile>,
    .AddPluginFolder = kGuarded<AddPluginFolder>,
    .GetPluginFolders = kGuarded<GetPluginFolders>,
    .GetPlugins = kGuarded<GetPlugins>,
    .InspectModel = kGuarded<InspectModel>,
    .InspectModelFromArray = kGuarded<InspectModelFromArray>,
    .SessionOptionsAppendProviders = kGuarded<SessionOptionsAppendProviders>,
    .SessionOptionsAddOutput = kGuarded<SessionOptionsAddOutput>,
    .SessionOptionsReplaceValue = kGuarded<SessionOptionsReplaceValue>,
    .SessionGetModelInfo = kGuarded<SessionGetModelInfo>,
    .SessionGetProviders = kGuarded<SessionGetProviders>,
    .SessionGetThreadCount = kGuarded<SessionGetThreadCount>,
    .SessionGetSteps = kGuarded<SessionGetSteps>,
    .SessionExplain = kGuarded<SessionExplain>,
    .RunTimed = kGuarded<RunTimed>,
    .ReleaseTextList = ReleaseSnapshot<TenonTextList>,
    .ReleasePluginList = ReleaseSnapshot<TenonPluginList>,
    .ReleaseModelInfo = ReleaseSnapshot<TenonModelInfo>,
    .ReleaseStepList = ReleaseSnapshot<TenonStepList>,
    .ReleaseNodeList = ReleaseSnapshot<TenonNodeList>,
    .GetPluginFiles = kGuarded<GetPluginFiles>,
    .GetPlugin = kGuarded<GetPlugin>,
    .ReleasePluginFileList = ReleaseSnapshot<TenonPluginFileList>,
    .ReleasePluginReport = ReleaseSnapshot<TenonPluginReport>,
    .RunOptionsSetInterruptCheck = kGuarded<RunOptionsSetInterruptCheck>,
    .CreateMemoryAllocator = kGuarded<CreateMemoryAllocator>,
    .KernelInfoGetAttributeAt = kGuarded<KernelInfoGetAttributeAt>,
};

}  // namespace
}  // namespace tenon::capi

const TenonApi* TenonGetApi() { return &tenon::capi::kTable; }
