#include "graph/schema_index.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <string_view>

// The build lists the schemas of ONNX's two main domains, by operator and then from the oldest on.
namespace onnx {
#define TENON_SCHEMA(domain, name, version)                         \
  class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name); \
  template <>                                                       \
  OpSchema GetOpSchema<ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name)>();
#include "onnx_schemas.inc"
#undef TENON_SCHEMA
}  // namespace onnx

namespace tenon::core {
namespace {

constexpr std::string_view kOnnx;
constexpr std::string_view kOnnxML = "ai.onnx.ml";

struct Entry {
  std::string_view domain;
  std::string_view op_type;
  int64_t version;
  onnx::OpSchema (*make)();
};

constexpr Entry kEntries[] = {
#define TENON_SCHEMA(domain, name, version) \
  {k##domain, #name, version,               \
   onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name)>},
#include "onnx_schemas.inc"
#undef TENON_SCHEMA
};

const onnx::OpSchema* SchemaOf(const Entry& entry) {
  struct Made {
    std::once_flag once;
    const onnx::OpSchema* schema = nullptr;
  };
  static Made all[std::size(kEntries)];
  Made& made = all[&entry - kEntries];
  std::call_once(made.once, [&] {
    auto schema = std::make_unique<onnx::OpSchema>(entry.make());
    schema->Finalize();
    made.schema = schema.release();
  });
  return made.schema;
}

}  // namespace

const onnx::OpSchema* FindOnnxSchema(const std::string& domain, const std::string& op_type,
                                     int64_t opset) {
  if (domain != kOnnx && domain != kOnnxML) {
    using Registry = onnx::OpSchemaRegistry;
    if (!Registry::DomainToVersionRange::Instance().Map().contains(domain)) return nullptr;
    const int64_t version = std::min<int64_t>(opset, std::numeric_limits<int>::max());
    return Registry::Schema(op_type, static_cast<int>(version), domain);
  }
  const Entry* newest = nullptr;
  for (const Entry& entry :
       std::ranges::equal_range(kEntries, std::string_view(op_type), {}, &Entry::op_type)) {
    if (entry.domain == domain && entry.version <= opset) newest = &entry;
  }
  return newest != nullptr ? SchemaOf(*newest) : nullptr;
}

}  // namespace tenon::core
