// Owners of what gpu/runtime.h makes.
#pragma once

#include <tenon/plugin/host.h>

#include <memory>

#include "gpu/runtime.h"

namespace tenon::gpu {

// For a failure that has no caller to go to.
inline void Warn(const Status& status) {
  if (!status.ok()) plugin::Log(TENON_LOG_WARNING, runtime::MemoryName(), status.message());
}

template <Status (*kRelease)(void*)>
struct Releaser {
  void operator()(void* handle) const { Warn(kRelease(handle)); }
};

// The device must be current when one of these ends.
using OwnedStream = std::unique_ptr<void, Releaser<runtime::ReleaseStream>>;
using OwnedEvent = std::unique_ptr<void, Releaser<runtime::ReleaseEvent>>;
using OwnedPool = std::unique_ptr<void, Releaser<runtime::ReleasePool>>;
using PinnedMemory = std::unique_ptr<void, Releaser<runtime::FreePinned>>;

template <class Owner>
Status Adopt(Owner& owner, Result<void*> made) {
  TENON_TRY(void* const handle, std::move(made));
  owner.reset(handle);
  return {};
}

// An object of a library whose `Api` has a Check(Code, call).
template <class Api, class Handle, class Code>
class LibraryObject {
 public:
  LibraryObject(const Api& api, Code (*destroy)(Handle)) : api_(api), destroy_(destroy) {}
  LibraryObject(const LibraryObject&) = delete;
  ~LibraryObject() {
    if (handle != nullptr) Warn(api_.Check(destroy_(handle), "releasing a library's object"));
  }

  Handle handle = nullptr;

 private:
  const Api& api_;
  Code (*destroy_)(Handle);
};

// Calls `work`, which returns a Status or a Result, while that device is the thread's current one.
template <class F>
auto OnDevice(int index, F work) -> decltype(work()) {
  TENON_TRY(void* const previous, runtime::Enter(index));
  struct Scope {
    void* previous;
    ~Scope() { Warn(runtime::Leave(previous)); }
  } const scope{previous};
  return work();
}

// The same for a function that cannot fail.
template <class F>
void CleanUpOnDevice(int index, F work) noexcept {
  try {
    Warn(OnDevice(index, work));
  } catch (...) {
    Warn(StatusFromException());
  }
}

}  // namespace tenon::gpu
