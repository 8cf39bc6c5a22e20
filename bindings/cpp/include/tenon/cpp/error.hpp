// The C tables, and their statuses as exceptions. Part of <tenon/tenon.hpp>.
#pragma once

#include <tenon/tenon.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace tenon {

inline const OrtApi& OrtTable() {
  static const OrtApi& table = *OrtGetApiBase()->GetApi(ORT_API_VERSION);
  return table;
}
inline const TenonApi& TenonTable() { return *TenonGetApi(); }

class Error : public std::runtime_error {
 public:
  Error(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  OrtErrorCode code() const noexcept { return code_; }

 private:
  OrtErrorCode code_;
};

namespace detail {

struct Releaser {
  void operator()(OrtAllocator* allocator) const { OrtTable().ReleaseAllocator(allocator); }
  void operator()(OrtEnv* env) const { OrtTable().ReleaseEnv(env); }
  void operator()(OrtIoBinding* binding) const { OrtTable().ReleaseIoBinding(binding); }
  void operator()(OrtMemoryInfo* memory) const { OrtTable().ReleaseMemoryInfo(memory); }
  void operator()(OrtRunOptions* options) const { OrtTable().ReleaseRunOptions(options); }
  void operator()(OrtSession* session) const { OrtTable().ReleaseSession(session); }
  void operator()(OrtSessionOptions* options) const { OrtTable().ReleaseSessionOptions(options); }
  void operator()(OrtStatus* status) const { OrtTable().ReleaseStatus(status); }
  void operator()(OrtTypeInfo* info) const { OrtTable().ReleaseTypeInfo(info); }
  void operator()(OrtValue* value) const { OrtTable().ReleaseValue(value); }
  void operator()(TenonModelInfo* info) const { TenonTable().ReleaseModelInfo(info); }
  void operator()(TenonNodeList* list) const { TenonTable().ReleaseNodeList(list); }
  void operator()(TenonPluginFileList* list) const { TenonTable().ReleasePluginFileList(list); }
  void operator()(TenonPluginList* list) const { TenonTable().ReleasePluginList(list); }
  void operator()(TenonPluginReport* report) const { TenonTable().ReleasePluginReport(report); }
  void operator()(TenonStepList* list) const { TenonTable().ReleaseStepList(list); }
  void operator()(TenonTextList* list) const { TenonTable().ReleaseTextList(list); }
};

template <class T>
using Owned = std::unique_ptr<T, Releaser>;

[[noreturn, gnu::cold, gnu::noinline]] inline void Throw(OrtStatus* status) {
  const Owned<OrtStatus> owned(status);
  throw Error(OrtTable().GetErrorCode(status), OrtTable().GetErrorMessage(status));
}

}  // namespace detail

// Takes the result of a call to either table.
inline void ThrowOnError(OrtStatus* status) {
  if (status != nullptr) detail::Throw(status);
}

namespace detail {

// Calls a function whose last parameter is its result.
template <class T, class Function, class... Args>
T Get(Function function, Args... args) {
  T result{};
  ThrowOnError(function(args..., &result));
  return result;
}

// The same, for a result that the caller owns.
template <class T, class Function, class... Args>
Owned<T> Make(Function function, Args... args) {
  return Owned<T>(Get<T*>(function, args...));
}

template <class T>
class Handle {
 public:
  T* get() const { return owned_.get(); }
  // Gives up ownership.
  T* release() { return owned_.release(); }

 protected:
  explicit Handle(Owned<T> owned) : owned_(std::move(owned)) {}

 private:
  Owned<T> owned_;
};

}  // namespace detail
}  // namespace tenon
