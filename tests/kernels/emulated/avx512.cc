// The linker takes these copies of the tables and of the choice among them, so it never looks for
// the library's.
#define __builtin_cpu_supports(feature) true  // NOLINT(*-reserved-identifier, *-identifier-naming)

// NOLINTBEGIN(bugprone-suspicious-include)
#include "cpu/kernels/integer_microkernels_vnni.cc"
#include "cpu/kernels/isa.cc"
#include "cpu/kernels/microkernels_avx512.cc"
#include "cpu/kernels/microkernels_bf16.cc"
// NOLINTEND(bugprone-suspicious-include)

namespace tenon::cpu {

std::vector<Isa> IsasUnderTest() { return {Isa::kAvx512}; }

}  // namespace tenon::cpu
