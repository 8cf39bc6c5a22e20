// For an operator library's kernel on the simulated device. In its task:
//
//   TENON_TRY(const float* x, simulated::Reach(run, run.input(0).data<float>(), count));
//   TENON_TRY(float* y, simulated::Reach(run, run.output(0).data<float>(), count));
//   simulated::Launch(run, [=] { std::copy_n(x, count, y); });
#pragma once

#include <tenon/plugin/step.h>

#include <functional>

namespace tenon::simulated {

// What a stream of the simulated device points to.
struct StreamHandle {
  Result<void*> (*reach)(StreamHandle& stream, const void* address, size_t size);
  void (*launch)(StreamHandle& stream, std::function<void()> work);
};

// The memory behind `count` elements at a device address. Only the work that is launched next may
// touch it. Fails unless they lie in one allocation of the stream's device.
template <class T>
Result<T*> Reach(const plugin::RunContext& run, T* address, size_t count) {
  auto& stream = *static_cast<StreamHandle*>(run.stream());
  TENON_TRY(void* memory, stream.reach(stream, address, count * sizeof(T)));
  return static_cast<T*>(memory);
}

// Queues `work`, which runs late and on another thread.
inline void Launch(const plugin::RunContext& run, std::function<void()> work) {
  auto& stream = *static_cast<StreamHandle*>(run.stream());
  stream.launch(stream, std::move(work));
}

}  // namespace tenon::simulated
