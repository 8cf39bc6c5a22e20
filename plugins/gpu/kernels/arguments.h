// What the arguments of kernels are made of. Everything in this folder is C++17, which all GPU
// compilers read, and takes element types at run time, which keeps the kernels few.
//
// A function in its headers queues work on a stream and returns the vendor's error number. Its
// pointers are in device memory and aligned to their elements, and no output is empty.
#pragma once

#include <tenon/plugin.h>

#include <cstdint>

namespace tenon::gpu {

using Stream = void*;
using Error = int;  // Zero is success.
using Type = TenonElementType;

constexpr bool IsFloat(Type type) {
  return type == TENON_FLOAT32 || type == TENON_FLOAT16 || type == TENON_BFLOAT16;
}

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Null for one that is left out.
struct Input {
  const void* data = nullptr;
  Type type = TENON_UNDEFINED;
};
struct Output {
  void* data = nullptr;
  Type type = TENON_UNDEFINED;
};

inline constexpr int kMaxAxes = 12;

// Leads from the row-major position within a shape to an offset in a strided tensor.
struct Walk {
  int rank = 1;
  int64_t sizes[kMaxAxes] = {1};  // Innermost first.
  int64_t strides[kMaxAxes] = {0};

  constexpr int64_t At(int64_t position) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank - 1; ++axis) {
      const int64_t rest = position / sizes[axis];
      offset += (position - rest * sizes[axis]) * strides[axis];
      position = rest;
    }
    return offset + position * strides[rank - 1];
  }
};

// An input as it is broadcast to another shape.
struct Broadcast {
  Input tensor;
  Walk walk;
};

// A tensor seen as [outer, length, inner], with a line along the middle axis for each of the rest.
struct Lines {
  int64_t count;
  int64_t length;
  int64_t inner;

  constexpr int64_t Start(int64_t line) const {
    return line / inner * length * inner + line % inner;
  }
};

// Where a kernel reports bad input. See TenonFault.
struct Fault {
  TenonFault* record = nullptr;
  uint32_t reporter = 0;
};

}  // namespace tenon::gpu
