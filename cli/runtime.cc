#include "runtime.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "error.h"
#include "text.h"

namespace tenon::cli {

void RegisterPlugins(std::span<const std::string> files) {
  for (const std::string& file : files) RegisterPluginFile(file);
}

Session OpenSession(const ModelFlags& flags, SessionOptions options) {
  RegisterPlugins(flags.plugins);
  const Env env;
  if (flags.providers) {
    // The variable would replace the list, but a flag is the more deliberate of the two.
    unsetenv("TENON_PROVIDERS");
    try {
      options.AppendProviders(*flags.providers);
    } catch (const Error& error) {
      Fail<UsageError>("--providers: {}", error.what());
    }
  }
  options.SetThreadCount(static_cast<int>(std::min<int64_t>(flags.threads, INT_MAX)));
  if (flags.memory_limit > 0)
    options.AddConfigEntry("tenon.memory_limit", std::to_string(flags.memory_limit));
  if (flags.no_optimize) options.SetOptimizationLevel(ORT_DISABLE_ALL);
  if (flags.allow_newer_opsets) options.AddConfigEntry("session.allow_released_opsets_only", "0");
  return {env, flags.path, options};
}

std::string Headline(const ModelFlags& flags, const Session& session) {
  return Printable(fmt::format("{} on {}", flags.path, Join(session.providers())));
}

const TypeInfo& TensorTypeOf(const ArgumentInfo& input) {
  const TypeInfo& type = input.type.kind == ONNX_TYPE_OPTIONAL ? input.type.item[0] : input.type;
  if (type.kind != ONNX_TYPE_TENSOR || KindOf(ElementTypeOf(type)) == Kind::kNone) {
    Fail("input {} is {}, and only tensors can be made up; give it in a .json file",
         Quoted(input.name), input.type_text);
  }
  return type;
}

ElementType ElementTypeOf(const TypeInfo& tensor) {
  return static_cast<ElementType>(TenonElementTypeToOnnx(tensor.element_type));
}

Value ToValue(const Array& array) {
  if (!array.is_tensor()) {
    std::vector<Value> items;
    items.reserve(array.items.size());
    for (const Array& item : array.items) items.push_back(ToValue(item));
    return array.kind == ValueKind::kMap ? Value::Map(items[0], items[1]) : Value::Sequence(items);
  }
  Value tensor =
      Value::Allocate(TenonElementTypeFromOnnx(static_cast<int32_t>(array.type)), array.shape);
  for (size_t i = 0; i < array.strings.size(); ++i) tensor.SetString(i, array.strings[i]);
  if (array.bytes.empty()) return tensor;
  char* const data = static_cast<char*>(tensor.data());
  if (array.type == ElementType::kBool) {
    // A file may spell true with any byte but zero.
    std::transform(array.bytes.begin(), array.bytes.end(), data, [](char c) { return c != 0; });
  } else {
    array.bytes.copy(data, array.bytes.size());
  }
  return tensor;
}

Array ToArray(const Value& value) {
  const ONNXType kind = value.kind();
  if (kind == ONNX_TYPE_OPTIONAL) return {.kind = ValueKind::kOptional};
  if (kind != ONNX_TYPE_TENSOR) {
    Array container{.kind = kind == ONNX_TYPE_MAP ? ValueKind::kMap : ValueKind::kSequence};
    const auto count = static_cast<int>(value.item_count());
    for (int i = 0; i < count; ++i) container.items.push_back(ToArray(value.item(i)));
    return container;
  }
  Array array{static_cast<ElementType>(TenonElementTypeToOnnx(value.element_type())),
              ToShape(value.shape())};
  const int64_t count = CountElements(array.shape);
  if (array.type == ElementType::kString) {
    for (int64_t i = 0; i < count; ++i) array.strings.push_back(value.StringAt(i));
  } else if (count > 0) {
    array.bytes.assign(static_cast<const char*>(value.data()), value.byte_size());
  }
  return array;
}

std::string NamesText(std::span<const ArgumentInfo> arguments) {
  std::vector<std::string> names;
  for (const ArgumentInfo& argument : arguments) names.push_back(Quoted(argument.name));
  return names.empty() ? "none" : Join(names);
}

}  // namespace tenon::cli
