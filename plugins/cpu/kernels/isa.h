// The instruction sets that kernels are built for, and the choice among them at run time.
#pragma once

#include <tenon/plugin/result.h>

#include <string_view>
#include <vector>

namespace tenon::cpu {

// In rising order of vector width, which is the order that a cap follows.
enum class Isa { kPortable, kNeon, kAvx2, kAvx512 };

// Of the operands of float32 products whose weights are constant.
enum class Precision { kFloat32, kBfloat16 };

struct ProductSettings {
  Isa isa;
  Precision precision;
};

// "portable", "neon", "avx2" or "avx512".
std::string_view NameOf(Isa isa);

// Those that this machine can run, in rising order. Kernels must be given one of these.
std::vector<Isa> SupportedIsas();

// The best supported one that is not above the environment's TENON_CPU_ISA, which is read anew on
// each call. Fails if that is neither empty nor the name of an instruction set.
Result<Isa> ChooseIsa();

}  // namespace tenon::cpu
