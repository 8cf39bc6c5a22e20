// Tiles of 6 x 8, in the compiler's own 16-byte vectors.
#include "cpu/kernels/integer_microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct Portable {
  using Vec = uint32_t __attribute__((vector_size(16)));
  using Signed = int32_t __attribute__((vector_size(16)));
  using Halves = int16_t __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  using Element = uint16_t;
  static constexpr int kLanes = 4;
  static constexpr int kTileVectors = 2;

  static Halves LoadGroups(const int8_t* p) {
    int8_t __attribute__((vector_size(8))) bytes;
    __builtin_memcpy(&bytes, p, sizeof bytes);
    return __builtin_convertvector(bytes, Halves);
  }
  static Halves SplatGroup(uint32_t word) {
    return reinterpret_cast<Halves>(Vec{word, word, word, word});
  }
  // One product of bytes fits in 16 bits, though the sum of two does not.
  static Vec DotAdd(Halves a, Halves b, Vec sums) {
    return sums + SumOf(reinterpret_cast<Vec>(a * b));
  }
  static Vec DotCodes(Vec codes, uint32_t word, Vec partial) {
    return integer_microkernel::DotCodesInHalves<Portable, Halves>(codes, word, partial);
  }
  static Vec SumOf(Vec halves) {
    const auto low = reinterpret_cast<Signed>(halves << 16) >> 16;
    return reinterpret_cast<Vec>(low + (reinterpret_cast<Signed>(halves) >> 16));
  }
};

}  // namespace

constinit const IntegerMicrokernels kPortableIntegerMicrokernels =
    integer_microkernel::MakeTable<Portable>();

}  // namespace tenon::cpu
