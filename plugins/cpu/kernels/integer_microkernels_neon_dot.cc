// Tiles of 6 x 16 for Arm's dot product, which sums four products of signed bytes into 32 bits.
#include <arm_neon.h>

#include "cpu/kernels/integer_microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct NeonDot {
  using Vec = uint32x4_t;
  using Floats = float32x4_t;
  using Element = uint8_t;
  static constexpr int kLanes = 4;
  static constexpr int kTileVectors = 4;
  static constexpr uint32_t kShiftOfA = 128;

  static int8x16_t Splat(uint32_t word) { return vreinterpretq_s8_u32(vdupq_n_u32(word)); }

  static int8x16_t LoadGroups(const int8_t* p) { return vld1q_s8(p); }
  static int8x16_t SplatGroup(uint32_t word) { return Splat(word ^ 0x80808080U); }
  static Vec DotAdd(int8x16_t a, int8x16_t b, Vec sums) {
    return vreinterpretq_u32_s32(vdotq_s32(vreinterpretq_s32_u32(sums), a, b));
  }
  static Vec DotCodes(Vec codes, uint32_t word, Vec partial) {
    return DotAdd(vreinterpretq_s8_u32(codes), Splat(word), partial);
  }
  static Vec SumOf(Vec partial) { return partial; }
};

}  // namespace

constinit const IntegerMicrokernels kNeonDotIntegerMicrokernels =
    integer_microkernel::MakeTable<NeonDot>();

}  // namespace tenon::cpu
