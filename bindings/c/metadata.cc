// What a session tells of its model: inputs, outputs and metadata.
#include <vector>

#include "api.h"

struct OrtModelMetadata {
  tenon::core::ModelInfo core;  // A copy, so that it may outlive its session.
};

namespace tenon::capi {
namespace {

// With ONNX Runtime's code for these lists.
Status CheckListIndex(std::string_view what, size_t index, size_t count) {
  const Status status = CheckIndex(what, index, count);
  return status.ok() ? Status() : Status(ErrorCode::kFailed, status.message());
}

}  // namespace

// Defines SessionGet<List>Count, SessionGet<List>Name and SessionGet<List>TypeInfo.
#define TENON_DEFINE_LIST(List, member, what)                                                     \
  Status SessionGet##List##Count(const OrtSession* session, size_t* out) {                        \
    TENON_REQUIRE(session, out);                                                                  \
    *out = session->core->info().member.size();                                                   \
    return {};                                                                                    \
  }                                                                                               \
  Status SessionGet##List##Name(const OrtSession* session, size_t index, OrtAllocator* allocator, \
                                char** out) {                                                     \
    TENON_REQUIRE(session, allocator, out);                                                       \
    const std::vector<core::DeclaredValue>& list = session->core->info().member;                  \
    TENON_CHECK(CheckListIndex(what, index, list.size()));                                        \
    return CopyText(list[index].name, *allocator, *out);                                          \
  }                                                                                               \
  Status SessionGet##List##TypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) { \
    TENON_REQUIRE(session, out);                                                                  \
    const std::vector<core::DeclaredValue>& list = session->core->info().member;                  \
    TENON_CHECK(CheckListIndex(what, index, list.size()));                                        \
    *out = new OrtTypeInfo{list[index].type};                                                     \
    return {};                                                                                    \
  }

TENON_DEFINE_LIST(Input, inputs, "input")
TENON_DEFINE_LIST(Output, outputs, "output")
TENON_DEFINE_LIST(OverridableInitializer, overridable_inputs, "overridable initialiser")

Status SessionGetModelMetadata(const OrtSession* session, OrtModelMetadata** out) {
  TENON_REQUIRE(session, out);
  *out = new OrtModelMetadata{session->core->info()};
  return {};
}

void ReleaseModelMetadata(OrtModelMetadata* metadata) noexcept { delete metadata; }

Status ModelMetadataGetProducerName(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                    char** out) {
  TENON_REQUIRE(metadata, allocator, out);
  return CopyText(metadata->core.producer_name, *allocator, *out);
}

Status ModelMetadataGetGraphName(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                 char** out) {
  TENON_REQUIRE(metadata, allocator, out);
  return CopyText(metadata->core.graph_name, *allocator, *out);
}

Status ModelMetadataGetDomain(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                              char** out) {
  TENON_REQUIRE(metadata, allocator, out);
  return CopyText(metadata->core.domain, *allocator, *out);
}

Status ModelMetadataGetDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                   char** out) {
  TENON_REQUIRE(metadata, allocator, out);
  return CopyText(metadata->core.description, *allocator, *out);
}

Status ModelMetadataGetGraphDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                        char** out) {
  TENON_REQUIRE(metadata, allocator, out);
  return CopyText(metadata->core.graph_description, *allocator, *out);
}

Status ModelMetadataGetVersion(const OrtModelMetadata* metadata, int64_t* out) {
  TENON_REQUIRE(metadata, out);
  *out = metadata->core.model_version;
  return {};
}

Status ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata* metadata,
                                            OrtAllocator* allocator, const char* key, char** out) {
  TENON_REQUIRE(metadata, allocator, key, out);
  *out = nullptr;
  const auto entry = metadata->core.metadata.find(key);
  if (entry == metadata->core.metadata.end()) return {};
  return CopyText(entry->second, *allocator, *out);
}

Status ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata* metadata,
                                             OrtAllocator* allocator, char*** keys,
                                             int64_t* count) {
  TENON_REQUIRE(metadata, allocator, keys, count);
  std::vector<std::string_view> names;
  names.reserve(metadata->core.metadata.size());
  for (const auto& [key, value] : metadata->core.metadata) names.push_back(key);
  TENON_CHECK(CopyTexts(names, *allocator, *keys));
  *count = static_cast<int64_t>(names.size());
  return {};
}

}  // namespace tenon::capi
