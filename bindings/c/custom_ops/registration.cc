// The ways in which custom operators get into session options.
#include <dlfcn.h>

#include <cstring>

#include "base/float_mode.h"
#include "custom_ops/library.h"
#include "host/loader.h"

struct OrtCustomOpDomain {
  std::shared_ptr<tenon::capi::CustomDomain> content;
};

namespace tenon::capi {
namespace {

Status CallRegistration(void* function, OrtSessionOptions& options) {
  return FromOrt(reinterpret_cast<RegisterCustomOpsFn>(function)(&options, OrtGetApiBase()));
}

// A name without a slash is sought as the system's loader seeks it.
Status OpenAndRegister(OrtSessionOptions& options, const char* path, void*& handle) {
  handle = nullptr;
  if (*path == '\0') return InvalidArgument("expected a path, found empty text");
  if (std::strchr(path, '/') != nullptr) {
    const Status status = core::CheckLibraryFile(path);
    if (!status.ok()) return {ErrorCode::kFailed, status.message()};  // ONNX Runtime's code.
  }
  const core::FloatScope floats;  // As for a plugin.
  handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return Fail(ErrorCode::kFailed, "cannot load it: {}", dlerror());
  if (void* const function = dlsym(handle, "RegisterCustomOps"))
    return CallRegistration(function, options);
  if (dlsym(handle, "GetExecutionProviderApi") != nullptr) return RegisterPluginFile(path);
  return Fail(ErrorCode::kFailed, "it does not export RegisterCustomOps");
}

}  // namespace

Status CreateCustomOpDomain(const char* name, OrtCustomOpDomain** out) {
  TENON_REQUIRE(name, out);
  const char* const canonical = name == std::string_view("ai.onnx") ? "" : name;
  *out = new OrtCustomOpDomain{std::make_shared<CustomDomain>(CustomDomain{canonical})};
  return {};
}

void ReleaseCustomOpDomain(OrtCustomOpDomain* domain) noexcept { delete domain; }

Status CustomOpDomain_Add(OrtCustomOpDomain* domain, const OrtCustomOp* op) {
  TENON_REQUIRE(domain, op);
  domain->content->operators.push_back(op);
  return {};
}

// Operators that the domain gets later count too, up to the making of a session.
Status AddCustomOpDomain(OrtSessionOptions* options, OrtCustomOpDomain* domain) {
  TENON_REQUIRE(options, domain);
  options->domains.push_back(domain->content);
  return {};
}

Status RegisterCustomOpsLibrary(OrtSessionOptions* options, const char* path, void** handle) {
  TENON_REQUIRE(options, path, handle);
  return OpenAndRegister(*options, path, *handle).In("operator library \"{}\"", path);
}

// The library stays loaded, as plugins do.
Status RegisterCustomOpsLibrary_V2(OrtSessionOptions* options, const char* path) {
  void* handle = nullptr;
  return RegisterCustomOpsLibrary(options, path, &handle);
}

Status RegisterCustomOpsUsingFunction(OrtSessionOptions* options, const char* name) {
  TENON_REQUIRE(options, name);
  if (void* const function = dlsym(RTLD_DEFAULT, name)) return CallRegistration(function, *options);
  return Fail(ErrorCode::kFailed, "the process exports no function \"{}\"", name);
}

// ONNX Runtime can be built with these operators inside. Here they come from their own library.
Status EnableOrtCustomOps(OrtSessionOptions* options) {
  TENON_REQUIRE(options);
  return RegisterCustomOpsLibrary_V2(options, "libortextensions.so")
      .In("EnableOrtCustomOps needs onnxruntime-extensions on the library path");
}

}  // namespace tenon::capi
