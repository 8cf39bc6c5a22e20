// Descriptions of models and plugins, as plain data. Part of <tenon/tenon.hpp>.
// <tenon/tenon.h> explains the fields.
#pragma once

#include <tenon/cpp/error.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon {

struct DimInfo {
  int64_t size = -1;  // Negative when it is not fixed.
  std::string name;   // The symbol, if the model gives one.
};

struct TypeInfo {
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  // Of a tensor, or of a map's keys.
  ONNXTensorElementDataType element_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::optional<std::vector<DimInfo>> shape;  // Empty when the rank is not given.
  std::vector<TypeInfo> item;  // One, for a sequence's members, a map's values or an optional.
};

struct ArgumentInfo {
  std::string name;
  TypeInfo type;
  std::string type_text;
};

struct ModelInfo {
  std::vector<ArgumentInfo> inputs;
  std::vector<ArgumentInfo> overridable_inputs;
  std::vector<ArgumentInfo> outputs;
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  int64_t model_version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> metadata;
  std::map<std::string, int64_t> node_counts;
  int64_t weight_count = 0;
  int64_t weight_bytes = 0;
  std::vector<std::string> external_files;
};

struct OperatorReport {
  std::string domain;
  std::string op_type;
  int32_t since_version = 0;
  std::vector<ONNXTensorElementDataType> element_types;
};

struct OptionReport {
  std::string name;
  std::string alias;
  std::string type;
  std::string default_value;
  std::string help;
};

struct PluginFile {
  std::string name;
  std::string kind;
  std::string path;
  bool shadowed = false;
};

struct PluginReport {
  std::string name;
  std::string kind;
  std::string version;
  std::string path;
  bool available = false;
  std::string reason;
  std::vector<std::string> devices;
  std::vector<OperatorReport> operators;
  std::vector<OptionReport> options;
};

namespace detail {

inline std::vector<std::string> Read(const TenonTextList& list) {
  return {list.items, list.items + list.count};
}

inline std::map<std::string, int64_t> Read(const TenonNumberMap& map) {
  std::map<std::string, int64_t> numbers;
  for (size_t i = 0; i < map.count; ++i) numbers[map.keys[i]] = map.values[i];
  return numbers;
}

inline std::vector<OperatorReport> Read(const TenonOperatorList& list) {
  std::vector<OperatorReport> operators;
  for (const TenonOperatorReport* op : std::span(list.items, list.count)) {
    operators.push_back({op->domain, op->op_type, op->since_version, {}});
    for (int32_t number = 0; number < 64; ++number) {
      if (((op->element_types >> number) & 1) == 0) continue;
      operators.back().element_types.push_back(TenonElementTypeFromOnnx(number));
    }
  }
  return operators;
}

inline PluginReport Read(const TenonPluginReport& plugin) {
  std::vector<OptionReport> options;
  for (const TenonOptionReport* option : std::span(plugin.options->items, plugin.options->count)) {
    options.push_back(
        {option->name, option->alias, option->type, option->default_value, option->help});
  }
  return {plugin.name,           plugin.kind,   plugin.version,        plugin.path,
          plugin.available != 0, plugin.reason, Read(*plugin.devices), Read(*plugin.operators),
          std::move(options)};
}

inline std::vector<DimInfo> ReadShape(const OrtTensorTypeAndShapeInfo* tensor) {
  const auto rank = Get<size_t>(OrtTable().GetDimensionsCount, tensor);
  std::vector<int64_t> sizes(rank);
  std::vector<const char*> names(rank);
  ThrowOnError(OrtTable().GetDimensions(tensor, sizes.data(), rank));
  ThrowOnError(OrtTable().GetSymbolicDimensions(tensor, names.data(), rank));
  std::vector<DimInfo> shape(rank);
  for (size_t i = 0; i < rank; ++i) shape[i] = {sizes[i], names[i]};
  return shape;
}

inline TypeInfo ReadType(const OrtTypeInfo* info) {
  const OrtApi& ort = OrtTable();
  TypeInfo type;
  type.kind = Get<ONNXType>(ort.GetOnnxTypeFromTypeInfo, info);
  Owned<OrtTypeInfo> item;
  if (type.kind == ONNX_TYPE_TENSOR || type.kind == ONNX_TYPE_SPARSETENSOR) {
    const auto* tensor = Get<const OrtTensorTypeAndShapeInfo*>(ort.CastTypeInfoToTensorInfo, info);
    type.element_type = Get<ONNXTensorElementDataType>(ort.GetTensorElementType, tensor);
    if (ort.TensorTypeAndShape_HasShape(tensor)) type.shape = ReadShape(tensor);
  } else if (type.kind == ONNX_TYPE_SEQUENCE) {
    const auto* list = Get<const OrtSequenceTypeInfo*>(ort.CastTypeInfoToSequenceTypeInfo, info);
    item = Make<OrtTypeInfo>(ort.GetSequenceElementType, list);
  } else if (type.kind == ONNX_TYPE_MAP) {
    const auto* map = Get<const OrtMapTypeInfo*>(ort.CastTypeInfoToMapTypeInfo, info);
    type.element_type = Get<ONNXTensorElementDataType>(ort.GetMapKeyType, map);
    item = Make<OrtTypeInfo>(ort.GetMapValueType, map);
  } else if (type.kind == ONNX_TYPE_OPTIONAL) {
    const auto* maybe = Get<const OrtOptionalTypeInfo*>(ort.CastTypeInfoToOptionalTypeInfo, info);
    item = Make<OrtTypeInfo>(ort.GetOptionalContainedTypeInfo, maybe);
  }
  if (item) type.item.push_back(ReadType(item.get()));
  return type;
}

inline std::vector<ArgumentInfo> Read(const TenonDeclaredValueList& list) {
  std::vector<ArgumentInfo> arguments;
  for (const TenonDeclaredValue* value : std::span(list.items, list.count)) {
    arguments.push_back({value->name, ReadType(value->type), value->type_text});
  }
  return arguments;
}

inline ModelInfo Read(const TenonModelInfo& model) {
  ModelInfo info;
  info.inputs = Read(*model.inputs);
  info.overridable_inputs = Read(*model.overridable_inputs);
  info.outputs = Read(*model.outputs);
  info.ir_version = model.ir_version;
  info.opsets = Read(*model.opsets);
  info.producer_name = model.producer_name;
  info.producer_version = model.producer_version;
  info.domain = model.domain;
  info.model_version = model.model_version;
  info.description = model.description;
  info.graph_name = model.graph_name;
  info.graph_description = model.graph_description;
  for (size_t i = 0; i < model.metadata_keys->count; ++i) {
    info.metadata[model.metadata_keys->items[i]] = model.metadata_values->items[i];
  }
  info.node_counts = Read(*model.node_counts);
  info.weight_count = model.weight_count;
  info.weight_bytes = model.weight_bytes;
  info.external_files = Read(*model.external_files);
  return info;
}

}  // namespace detail

inline std::string Version() { return TenonTable().GetVersion(); }

// These read a model without compiling it, so they need no plugin.
inline ModelInfo InspectModel(const std::string& path) {
  return detail::Read(*detail::Make<TenonModelInfo>(TenonTable().InspectModel, path.c_str()));
}
inline ModelInfo InspectModel(std::span<const std::byte> bytes,
                              const std::string& external_data_folder = {}) {
  return detail::Read(*detail::Make<TenonModelInfo>(TenonTable().InspectModelFromArray,
                                                    bytes.data(), bytes.size(),
                                                    external_data_folder.c_str()));
}

inline void RegisterPluginFile(const std::string& path) {
  ThrowOnError(TenonTable().RegisterPluginFile(path.c_str()));
}
inline void AddPluginFolder(const std::string& folder) {
  ThrowOnError(TenonTable().AddPluginFolder(folder.c_str()));
}
inline std::vector<std::string> PluginFolders() {
  return detail::Read(*detail::Make<TenonTextList>(TenonTable().GetPluginFolders));
}

// Every plugin, in order of precedence. Opens none.
inline std::vector<PluginFile> ListPluginFiles() {
  const auto list = detail::Make<TenonPluginFileList>(TenonTable().GetPluginFiles);
  std::vector<PluginFile> files;
  for (const TenonPluginFile* file : std::span(list->items, list->count)) {
    files.push_back({file->name, file->kind, file->path, file->shadowed != 0});
  }
  return files;
}

// Opens one file, without registering it.
inline PluginReport ReportPlugin(const std::string& path) {
  return detail::Read(*detail::Make<TenonPluginReport>(TenonTable().GetPlugin, path.c_str()));
}

// Opens every plugin and asks it for its operators and devices.
inline std::vector<PluginReport> ReportPlugins() {
  const auto list = detail::Make<TenonPluginList>(TenonTable().GetPlugins);
  std::vector<PluginReport> reports;
  for (const TenonPluginReport* plugin : std::span(list->items, list->count)) {
    reports.push_back(detail::Read(*plugin));
  }
  return reports;
}

}  // namespace tenon
