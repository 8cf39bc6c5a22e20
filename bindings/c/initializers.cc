// Weights that a program supplies, or shares between sessions.
#include "api.h"

namespace tenon::capi {
namespace {

Status Add(std::map<std::string, core::Value>& tensors, const char* name, const OrtValue* value) {
  TENON_REQUIRE(name, value);
  TENON_CHECK(RequireTensor(*value).In("initialiser \"{}\"", name));
  if (tensors.contains(name))
    return InvalidArgument("initialiser \"{}\" has already been added", name);
  // Providers pack weights from host memory.
  const bool on_host = value->core.location().is_host();
  TENON_TRY(core::Value tensor,
            on_host ? value->core : CopyTensor(value->core, core::HostAllocator()));
  tensors.emplace(name, std::move(tensor));
  return {};
}

}  // namespace

Status AddInitializer(OrtSessionOptions* options, const char* name, const OrtValue* value) {
  TENON_REQUIRE(options);
  return Add(options->source.shared_initializers, name, value);
}

Status AddExternalInitializers(OrtSessionOptions* options, const char* const* names,
                               const OrtValue* const* values, size_t count) {
  TENON_REQUIRE(options);
  TENON_REQUIRE_ARRAY(names, count);
  TENON_REQUIRE_ARRAY(values, count);
  auto tensors = options->source.external_initializers;
  for (size_t i = 0; i < count; ++i) TENON_CHECK(Add(tensors, names[i], values[i]));
  options->source.external_initializers = std::move(tensors);
  return {};
}

Status AddExternalInitializersFromFilesInMemory(OrtSessionOptions* options,
                                                const char* const* names, char* const* contents,
                                                const size_t* sizes, size_t count) {
  TENON_REQUIRE(options);
  auto files = options->source.external_files;
  for (size_t i = 0; i < count; ++i) {
    TENON_REQUIRE(names, contents, sizes);
    TENON_REQUIRE(names[i], contents[i]);
    if (!files.emplace(names[i], std::as_bytes(std::span(contents[i], sizes[i]))).second) {
      return InvalidArgument("the file \"{}\" has already been added", names[i]);
    }
  }
  options->source.external_files = std::move(files);
  return {};
}

Status CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer** out) {
  TENON_REQUIRE(out);
  *out = new OrtPrepackedWeightsContainer;
  return {};
}

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer* container) noexcept {
  delete container;
}

}  // namespace tenon::capi
