// How kernels read and write device memory.
//
// Each platform has a platform.cuh of its own, which gives: TENON_DEVICE for an inline device
// function, TENON_DEVICE_CALL for one that is too large to inline, and TENON_UNROLL; kThreads, the
// size of every block, and kMostBlocks; ThreadIndex, BlockIndex, BlockCount and WarpSize;
// SyncBlock, ShuffleXor and Shared; AtomicAdd and AtomicSwapIf; HalfToFloat and FloatToHalf;
// CheckAccess; Launch.
#pragma once

#include <math.h>

#include "gpu/kernels/arguments.h"
#include "platform.cuh"

namespace tenon::gpu {

// Kernels loop over their work in steps of the grid, so any number of blocks does all of it.
TENON_DEVICE int64_t GridIndex() { return BlockIndex() * kThreads + ThreadIndex(); }
TENON_DEVICE int64_t GridSize() { return BlockCount() * kThreads; }

// A Kernel has a static Run(const Args&).
template <class Kernel, class Args>
Error LaunchBlocks(Stream stream, int64_t blocks, const Args& args) {
  static_assert(sizeof(Args) <= 4096, "the most that a launch can pass");
  return Launch<Kernel>(stream, blocks < kMostBlocks ? blocks : kMostBlocks, args);
}
template <class Kernel, class Args>
Error LaunchThreads(Stream stream, int64_t threads, const Args& args) {
  return LaunchBlocks<Kernel>(stream, CeilDiv(threads, kThreads), args);
}

template <class To, class From>
TENON_DEVICE To BitCast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
constexpr T Min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

TENON_DEVICE bool IsNan(float x) { return (BitCast<uint32_t>(x) & 0x7FFFFFFF) > 0x7F800000; }
TENON_DEVICE bool IsNan(int64_t) { return false; }

// These two give NaN if either argument is.
template <class V>
TENON_DEVICE V Larger(V a, V b) {
  return a > b || IsNan(a) ? a : b;
}
template <class V>
TENON_DEVICE V Smaller(V a, V b) {
  return a < b || IsNan(a) ? a : b;
}

// Integers wrap around.
TENON_DEVICE float Plus(float a, float b) { return a + b; }
TENON_DEVICE float Times(float a, float b) { return a * b; }
TENON_DEVICE int64_t Plus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
TENON_DEVICE int64_t Times(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}
template <class V>
TENON_DEVICE V Negated(V x) {
  return Times(x, V{-1});
}
TENON_DEVICE float Absolute(float x) { return fabsf(x); }
TENON_DEVICE int64_t Absolute(int64_t x) { return x < 0 ? Negated(x) : x; }

TENON_DEVICE float BfloatToFloat(uint16_t bits) { return BitCast<float>(uint32_t{bits} << 16); }
TENON_DEVICE uint16_t FloatToBfloat(float x) {
  const auto bits = BitCast<uint32_t>(x);
  return IsNan(x) ? (bits >> 16) | 0x40 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

// `type` is float16 or bfloat16.
TENON_DEVICE float Widen(Type type, uint16_t bits) {
  return type == TENON_FLOAT16 ? HalfToFloat(bits) : BfloatToFloat(bits);
}
TENON_DEVICE uint16_t Narrow(Type type, float x) {
  return type == TENON_FLOAT16 ? FloatToHalf(x) : FloatToBfloat(x);
}

template <class T>
TENON_DEVICE T Read(const void* data, int64_t i) {
  const T* const address = static_cast<const T*>(data) + i;
  CheckAccess(address);
  return *address;
}
template <class T>
TENON_DEVICE void Write(void* data, int64_t i, T value) {
  T* const address = static_cast<T*>(data) + i;
  CheckAccess(address);
  *address = value;
}

// ---- Numbers. Kernels compute in float or in int64_t, and convert on the way in and out. ----

constexpr int64_t HighestOf(Type type) {
  switch (type) {
    case TENON_BOOL:
      return 1;
    case TENON_INT8:
      return INT8_MAX;
    case TENON_UINT8:
      return UINT8_MAX;
    case TENON_INT16:
      return INT16_MAX;
    case TENON_UINT16:
      return UINT16_MAX;
    case TENON_INT32:
      return INT32_MAX;
    case TENON_UINT32:
      return UINT32_MAX;
    default:
      return INT64_MAX;
  }
}
constexpr int64_t LowestOf(Type type) {
  const bool is_signed =
      type == TENON_INT8 || type == TENON_INT16 || type == TENON_INT32 || type == TENON_INT64;
  return is_signed ? -HighestOf(type) - 1 : 0;
}

// What is left of a number once it has been stored as `type`.
TENON_DEVICE int64_t RoundTo(Type type, int64_t x) {
  if (type == TENON_BOOL) return x != 0 ? 1 : 0;
  const auto lowest = static_cast<uint64_t>(LowestOf(type));
  const uint64_t mask = static_cast<uint64_t>(HighestOf(type)) - lowest;
  return static_cast<int64_t>(((static_cast<uint64_t>(x) - lowest) & mask) + lowest);
}
// An integer type leaves it to Store.
TENON_DEVICE float RoundTo(Type type, float x) {
  if (type == TENON_FLOAT16 || type == TENON_BFLOAT16) return Widen(type, Narrow(type, x));
  return type == TENON_BOOL ? static_cast<float>(x != 0) : x;
}

TENON_DEVICE_CALL int64_t LoadInteger(Input x, int64_t i) {
  switch (x.type) {
    case TENON_INT64:
      return Read<int64_t>(x.data, i);
    case TENON_INT32:
    case TENON_UINT32:
      return RoundTo(x.type, int64_t{Read<uint32_t>(x.data, i)});
    case TENON_INT16:
    case TENON_UINT16:
      return RoundTo(x.type, int64_t{Read<uint16_t>(x.data, i)});
    default:
      return RoundTo(x.type, int64_t{Read<uint8_t>(x.data, i)});
  }
}

TENON_DEVICE_CALL void Store(Output y, int64_t i, int64_t value) {
  switch (y.type) {
    case TENON_INT64:
      return Write(y.data, i, value);
    case TENON_INT32:
    case TENON_UINT32:
      return Write(y.data, i, static_cast<uint32_t>(value));
    case TENON_INT16:
    case TENON_UINT16:
      return Write(y.data, i, static_cast<uint16_t>(value));
    default:
      return Write(y.data, i, static_cast<uint8_t>(RoundTo(y.type, value)));
  }
}

// A float that is outside an integer's range saturates, and NaN gives zero.
TENON_DEVICE_CALL void StoreAsInteger(Output y, int64_t i, float value) {
  int64_t whole = 0;
  if (y.type == TENON_BOOL) {
    whole = value != 0 ? 1 : 0;
  } else if (value >= static_cast<float>(HighestOf(y.type))) {
    whole = HighestOf(y.type);
  } else if (value <= static_cast<float>(LowestOf(y.type))) {
    whole = LowestOf(y.type);
  } else if (!IsNan(value)) {
    whole = static_cast<int64_t>(value);
  }
  Store(y, i, whole);
}

// These three are for a tensor of floats.
TENON_DEVICE float LoadFloat(Input x, int64_t i) {
  if (x.type == TENON_FLOAT32) return Read<float>(x.data, i);
  return Widen(x.type, Read<uint16_t>(x.data, i));
}
TENON_DEVICE void StoreFloat(Output y, int64_t i, float value) {
  if (y.type == TENON_FLOAT32) return Write(y.data, i, value);
  Write(y.data, i, Narrow(y.type, value));
}
TENON_DEVICE float LoadOr(const Broadcast& x, int64_t position, float absent) {
  return x.tensor.data != nullptr ? LoadFloat(x.tensor, x.walk.At(position)) : absent;
}

// As a float, any type of number will do; as an int64_t, any but floats.
template <class V>
TENON_DEVICE V Load(Input x, int64_t i) {
  if constexpr (sizeof(V) == sizeof(float)) {
    if (IsFloat(x.type)) return LoadFloat(x, i);
  }
  return static_cast<V>(LoadInteger(x, i));
}
TENON_DEVICE void Store(Output y, int64_t i, float value) {
  IsFloat(y.type) ? StoreFloat(y, i, value) : StoreAsInteger(y, i, value);
}

// ---- Four floats at a time ----

struct alignas(16) Quad {
  float at[4];
};
struct alignas(8) HalfQuad {
  uint16_t at[4];
};

// Whether elements i to i + 3 can move in one access.
TENON_DEVICE bool StartsQuad(const void* data, Type type, int64_t i) {
  const int shift = type == TENON_FLOAT32 ? 2 : 1;
  return IsFloat(type) && ((reinterpret_cast<uintptr_t>(data) >> shift) + i) % 4 == 0;
}

TENON_DEVICE_CALL Quad LoadScattered(Input x, int64_t first, int64_t stride, int64_t count) {
  Quad quad{};
  TENON_UNROLL
  for (int j = 0; j < 4; ++j) {
    if (j < count) quad.at[j] = Load<float>(x, first + j * stride);
  }
  return quad;
}

// The first `count` of four elements that lie `stride` apart, and then zeros.
TENON_DEVICE Quad LoadQuad(Input x, int64_t first, int64_t stride, int64_t count) {
  if (count <= 0) return {};
  if (stride != 1 || count < 4 || !StartsQuad(x.data, x.type, first)) {
    return LoadScattered(x, first, stride, count);
  }
  if (x.type == TENON_FLOAT32) return Read<Quad>(static_cast<const float*>(x.data) + first, 0);
  const auto halves = Read<HalfQuad>(static_cast<const uint16_t*>(x.data) + first, 0);
  Quad quad;
  TENON_UNROLL
  for (int j = 0; j < 4; ++j) quad.at[j] = Widen(x.type, halves.at[j]);
  return quad;
}

TENON_DEVICE_CALL void StoreOneByOne(Output y, int64_t first, Quad quad, int64_t count) {
  TENON_UNROLL
  for (int j = 0; j < 4; ++j) {
    if (j < count) Store(y, first + j, quad.at[j]);
  }
}

// The first `count` of them, or all four.
TENON_DEVICE void StoreQuad(Output y, int64_t first, Quad quad, int64_t count) {
  if (count < 4 || !StartsQuad(y.data, y.type, first)) return StoreOneByOne(y, first, quad, count);
  if (y.type == TENON_FLOAT32) return Write(static_cast<float*>(y.data) + first, 0, quad);
  HalfQuad halves;
  TENON_UNROLL
  for (int j = 0; j < 4; ++j) halves.at[j] = Narrow(y.type, quad.at[j]);
  Write(static_cast<uint16_t*>(y.data) + first, 0, halves);
}

TENON_DEVICE_CALL Quad LoadWalked(const Broadcast& x, int64_t position, int64_t count) {
  Quad quad{};
  TENON_UNROLL
  for (int j = 0; j < 4; ++j) {
    if (j < count) quad.at[j] = Load<float>(x.tensor, x.walk.At(position + j));
  }
  return quad;
}

// From `position` on. As LoadQuad.
TENON_DEVICE Quad LoadQuad(const Broadcast& x, int64_t position, int64_t count) {
  const Walk& walk = x.walk;
  if (walk.rank > 1 && (walk.sizes[0] | position) % 4 != 0) return LoadWalked(x, position, count);
  return LoadQuad(x.tensor, walk.At(position), walk.strides[0], count);
}

// ---- Elements as bytes. `size` is 1, 2, 4, 8 or 16. ----

struct alignas(16) Bytes16 {
  uint64_t low;
  uint64_t high;
};

TENON_DEVICE Bytes16 LoadBytes(int size, const void* data, int64_t i) {
  if (size == 16) return Read<Bytes16>(data, i);
  if (size == 8) return {Read<uint64_t>(data, i), 0};
  if (size == 4) return {Read<uint32_t>(data, i), 0};
  if (size == 2) return {Read<uint16_t>(data, i), 0};
  return {Read<uint8_t>(data, i), 0};
}

TENON_DEVICE void StoreBytes(int size, void* data, int64_t i, Bytes16 bytes) {
  if (size == 16) return Write(data, i, bytes);
  if (size == 8) return Write(data, i, bytes.low);
  if (size == 4) return Write(data, i, static_cast<uint32_t>(bytes.low));
  if (size == 2) return Write(data, i, static_cast<uint16_t>(bytes.low));
  Write(data, i, static_cast<uint8_t>(bytes.low));
}

// Whether pairs of elements at these two addresses can move as one.
inline bool CanDouble(int size, const void* a, const void* b) {
  const uintptr_t both = reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b);
  return size < 16 && both % (2 * size) == 0;
}

// ---- Bad input ----

TENON_DEVICE_CALL void Report(Fault fault, TenonFaultKind kind, int64_t input = 0,
                              int64_t found = 0, int64_t low = 0, int64_t high = 0) {
  TenonFault* const record = fault.record;
  if (AtomicSwapIf(&record->reporter, uint32_t{0}, fault.reporter) != 0) return;
  record->kind = kind;
  record->input = input;
  record->found = found;
  record->low = low;
  record->high = high;
}

// Reports a number from the step's input `input` that is not in [low, high].
TENON_DEVICE bool ExpectWithin(Fault fault, int64_t input, int64_t found, int64_t low,
                               int64_t high) {
  if (found >= low && found <= high) return true;
  Report(fault, TENON_FAULT_OUT_OF_RANGE, input, found, low, high);
  return false;
}

}  // namespace tenon::gpu
