// What the stand-ins for cuBLASLt and cuDNN share.
#pragma once

#include <tenon/plugin/half.h>

#include <cstdlib>
#include <string_view>

#include "emulated/machine.h"

namespace tenon::emulated {

// Tests name a fault in the variable STAND_IN_FAULT.
inline bool HasFault(std::string_view name) {
  const char* const fault = std::getenv("STAND_IN_FAULT");
  return fault != nullptr && name == fault;
}

enum class Number { kFloat32, kFloat16, kBfloat16 };

struct Numbers {
  Numbers(Number kind, const void* start) : number(kind), data(const_cast<void*>(start)) {
    if (reinterpret_cast<uintptr_t>(start) % 16 != 0) Breach("a library's operand is misaligned");
  }

  template <class T>
  T& At(int64_t i) const {
    if (!IsAllocated(static_cast<T*>(data) + i, sizeof(T)))
      Breach("a library's operand is not allocated");
    return static_cast<T*>(data)[i];
  }
  float Read(int64_t i) const {
    if (number == Number::kFloat32) return At<float>(i);
    return (number == Number::kFloat16 ? plugin::Float16ToFloat
                                       : plugin::Bfloat16ToFloat)(At<uint16_t>(i));
  }
  void Write(int64_t i, float x) const {
    if (number == Number::kFloat32) {
      At<float>(i) = x;
    } else {
      At<uint16_t>(i) =
          (number == Number::kFloat16 ? plugin::FloatToFloat16 : plugin::FloatToBfloat16)(x);
    }
  }

  Number number;
  void* data;
};

// Both ask for this much, and check that they get it.
inline constexpr size_t kWorkspace = 1000;

inline void CheckWorkspace(const void* workspace, size_t size) {
  if (size < kWorkspace || reinterpret_cast<uintptr_t>(workspace) % 256 != 0 ||
      !IsAllocated(workspace, size)) {
    Breach("a library's workspace is short or misaligned");
  }
}

template <class T, class Handle>
void Make(Handle* handle, T value = {}) {
  Count("objects");
  *handle = reinterpret_cast<Handle>(new T(value));
}

template <class T, class Handle>
T& As(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Handle>
void Destroy(Handle handle) {
  Count("objects", -1);
  delete &As<T>(handle);
}

}  // namespace tenon::emulated
