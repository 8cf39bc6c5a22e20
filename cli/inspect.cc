// tenon inspect
#include <functional>
#include <map>

#include "commands.h"
#include "error.h"
#include "json.h"
#include "runtime.h"
#include "text.h"

namespace tenon::cli {
namespace {

// Opsets by domain, with the default domain under its official name.
std::map<std::string, int64_t> Opsets(const ModelInfo& model) {
  std::map<std::string, int64_t> opsets;
  for (const auto& [domain, version] : model.opsets) {
    opsets[domain.empty() ? "ai.onnx" : domain] = version;
  }
  return opsets;
}

int64_t NodeCount(const ModelInfo& model) {
  int64_t total = 0;
  for (const auto& [name, count] : model.node_counts) total += count;
  return total;
}

template <class T>
Json MapJson(const std::map<std::string, T>& map) {
  return Json::Object({map.begin(), map.end()});
}

Json ShapeJson(const TypeInfo& type) {
  if (!type.shape) return nullptr;
  std::vector<Json> dims;
  for (const auto& [size, symbol] : *type.shape) {
    const Json unfixed = symbol.empty() ? nullptr : Json(symbol);
    dims.push_back(size >= 0 ? size : unfixed);
  }
  return dims;
}

Json ArgumentsJson(const std::vector<ArgumentInfo>& arguments) {
  std::vector<Json> items;
  for (const auto& [name, type, type_text] : arguments) {
    const bool is_tensor = type.kind == ONNX_TYPE_TENSOR;
    items.push_back(
        Json::Object({{"name", name},
                      {"type", type_text},
                      {"element_type", is_tensor ? Json(NameOf(ElementTypeOf(type))) : nullptr},
                      {"shape", ShapeJson(type)}}));
  }
  return items;
}

std::string ReportJson(const std::string& path, const ModelInfo& model) {
  return Json::Object({{"model", path},
                       {"ir_version", model.ir_version},
                       {"opsets", MapJson(Opsets(model))},
                       {"producer_name", model.producer_name},
                       {"producer_version", model.producer_version},
                       {"domain", model.domain},
                       {"model_version", model.model_version},
                       {"description", model.description},
                       {"graph_name", model.graph_name},
                       {"graph_description", model.graph_description},
                       {"metadata", MapJson(model.metadata)},
                       {"inputs", ArgumentsJson(model.inputs)},
                       {"overridable_inputs", ArgumentsJson(model.overridable_inputs)},
                       {"outputs", ArgumentsJson(model.outputs)},
                       {"node_count", NodeCount(model)},
                       {"operators", MapJson(model.node_counts)},
                       {"weight_count", model.weight_count},
                       {"weight_bytes", model.weight_bytes}})
      .Line();
}

// Metadata can hold a whole vocabulary.
std::string Abridged(const std::string& text) {
  size_t end = 200;
  if (text.size() <= end) return text;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
  return fmt::format("{}... ({} bytes; --json gives all)", text.substr(0, end), text.size());
}

std::string ArgumentsText(std::string_view title, const std::vector<ArgumentInfo>& arguments) {
  Table table("<<");
  for (const ArgumentInfo& argument : arguments) table.Add({argument.name, argument.type_text});
  return table.Section(title);
}

std::string FactsText(const ModelInfo& model) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : Opsets(model)) {
    opsets.push_back(fmt::format("{} {}", domain, version));
  }
  const std::pair<const char*, std::string> facts[] = {
      {"IR version", std::to_string(model.ir_version)},
      {"opsets", Join(opsets)},
      {"producer", model.producer_name + " " + model.producer_version},
      {"domain", model.domain},
      {"model version", model.model_version != 0 ? std::to_string(model.model_version) : ""},
      {"description", model.description},
      {"graph", model.graph_name},
      {"graph description", model.graph_description},
      {"nodes", std::to_string(NodeCount(model))},
      {"weights", fmt::format("{} values, {}", model.weight_count, SizeText(model.weight_bytes))}};
  Table table("<<");
  for (const auto& [name, value] : facts) {
    if (value.find_first_not_of(' ') != std::string::npos) table.Add({name, Abridged(value)});
  }
  return table.Text("  ");
}

std::string ReportText(const std::string& path, const ModelInfo& model) {
  Table metadata("<<");
  for (const auto& [key, value] : model.metadata) metadata.Add({key, Abridged(value)});
  std::multimap<int64_t, std::string, std::greater<>> by_count;
  for (const auto& [name, count] : model.node_counts) by_count.emplace(count, name);
  Table operators("><");
  for (const auto& [count, name] : by_count) operators.Add({std::to_string(count), name});
  return Printable(path) + '\n' + FactsText(model) + ArgumentsText("Inputs", model.inputs) +
         ArgumentsText("Inputs with a default", model.overridable_inputs) +
         ArgumentsText("Outputs", model.outputs) + metadata.Section("Metadata") +
         operators.Section("Operators");
}

}  // namespace

Outcome Inspect(CommandLine& line) {
  std::string path;
  line.AddArgument("MODEL", path, "An ONNX model");
  line.Footer("Example:\n  tenon inspect resnet.onnx");
  line.Parse();
  return {(line.json() ? ReportJson : ReportText)(path, InspectModel(path))};
}

}  // namespace tenon::cli
