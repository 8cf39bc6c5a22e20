// Tiles of 6 x 16, in the widening multiplications that every aarch64 has.
#include <arm_neon.h>

#include "cpu/kernels/integer_microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct Neon {
  using Vec = uint32x4_t;
  using Floats = float32x4_t;
  using Element = uint16_t;
  static constexpr int kLanes = 4;
  static constexpr int kTileVectors = 4;

  // The first element of each group, then the second of each.
  static int16x8_t LoadGroups(const int8_t* p) {
    return vmovl_s8(vtbl1_s8(vld1_s8(p), int8x8_t{0, 2, 4, 6, 1, 3, 5, 7}));
  }
  static int16x4_t SplatGroup(uint32_t word) { return vreinterpret_s16_u32(vdup_n_u32(word)); }
  static Vec DotAdd(int16x4_t a, int16x8_t b, Vec sums) {
    const int32x4_t half = vmlal_lane_s16(vreinterpretq_s32_u32(sums), vget_low_s16(b), a, 0);
    return vreinterpretq_u32_s32(vmlal_high_lane_s16(half, b, a, 1));
  }
  static Vec DotCodes(Vec codes, uint32_t word, Vec partial) {
    return integer_microkernel::DotCodesInHalves<Neon, int16x8_t>(codes, word, partial);
  }
  static Vec SumOf(Vec partial) {
    return vreinterpretq_u32_s32(vpaddlq_s16(vreinterpretq_s16_u32(partial)));
  }
};

}  // namespace

constinit const IntegerMicrokernels kNeonIntegerMicrokernels =
    integer_microkernel::MakeTable<Neon>();

}  // namespace tenon::cpu
