"""The vendor's library that docs/writing-a-provider.md supposes. It compiles one Neg, and does
queued work only when it is waited for, so a missing wait gives a wrong answer."""

HEADER = r"""
#pragma once
#include <cstdint>
#include <cstring>
#include <functional>
#include <new>
#include <string>
#include <vector>

namespace acme {

using Shape = std::vector<int64_t>;
inline std::vector<std::function<void()>> queue;  // For all streams: the test has one thread.

inline void WaitForStream(void*) {
  for (const auto& work : queue) work();
  queue.clear();
}
inline std::vector<std::string> DeviceNames() { return {"card 0", "card 1"}; }
inline void* Allocate(int, size_t size) { return operator new(size, std::align_val_t{64}); }
inline void Free(void* address) {
  WaitForStream(nullptr);
  operator delete(address, std::align_val_t{64});
}
inline void* CreateStream(int) { return new int; }
inline void DestroyStream(void* stream) { delete static_cast<int*>(stream); }
inline void QueueCopy(void*, void* to, const void* from, size_t size) {
  queue.push_back([=] { std::memcpy(to, from, size); });
}
inline void* CreateEvent() { return new int; }
inline void DestroyEvent(void* event) { delete static_cast<int*>(event); }
inline void QueueEvent(void*, void*) {}
inline void WaitForEvent(void*) { WaitForStream(nullptr); }

inline std::string Objection(std::string_view model) {
  return model.find("\x22\x03Neg") == model.npos ? "no Neg" : "";  // NodeProto's op_type.
}
struct Engine {
  std::vector<Shape> OutputShapes(const std::vector<Shape>& inputs) const { return inputs; }
};
inline Engine Compile(std::string_view) { return {}; }

struct Context {
  explicit Context(const Engine&) {}
  void SetInput(size_t, const Shape& shape, const void* data) {
    x = static_cast<const float*>(data);
    count = 1;
    for (const int64_t size : shape) count *= size;
  }
  void SetOutput(size_t, void* data) { y = static_cast<float*>(data); }
  void Queue(void*) {
    queue.push_back([*this] { for (int64_t i = 0; i < count; ++i) y[i] = -x[i]; });
  }
  const float* x;
  float* y;
  int64_t count;
};

}  // namespace acme
"""
