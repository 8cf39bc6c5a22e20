// A vendor's library that is opened at run time, so that a plugin loads without it.
#pragma once

#include <dlfcn.h>
#include <tenon/plugin/result.h>

#include <string>

namespace tenon::gpu {

// It is never closed.
class SharedLibrary {
 public:
  // The failure is the loader's message, which names the file.
  static Result<SharedLibrary> Open(const std::string& name) {
    void* const handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) return Fail(ErrorCode::kUnavailable, "{}", dlerror());
    return SharedLibrary(handle);
  }

  template <class Function>
  Status Find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    return function != nullptr ? Status() : Fail(ErrorCode::kUnavailable, "it lacks {}", name);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace tenon::gpu

// For a struct with a member for each function of a library, under the function's own name.
#define TENON_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define TENON_FIND_FUNCTION(name) TENON_CHECK(library.Find(#name, name));
