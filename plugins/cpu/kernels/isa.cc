#include "cpu/kernels/isa.h"

#include <sys/auxv.h>

#include <cstdlib>
#include <string>

#include "cpu/kernels/integer_microkernels.h"
#include "cpu/kernels/microkernels.h"

namespace tenon::cpu {
namespace {

constexpr const char* kCapVariable = "TENON_CPU_ISA";
constexpr std::string_view kNames[] = {"portable", "neon", "avx2", "avx512"};

Result<Isa> ParseIsa(std::string_view name) {
  std::string known;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (name == kNames[i]) return static_cast<Isa>(i);
    AppendItem(known, kNames[i]);
  }
  return InvalidArgument("expected one of {}, found \"{}\"", known, name);
}

#ifdef __aarch64__
bool HasDotProduct() {
  static const bool kHas = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return kHas;
}
#endif

}  // namespace

std::string_view NameOf(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> supported{Isa::kPortable};
#if defined(__x86_64__)
  // These also ask whether the operating system saves the registers. Highway's kernels need more
  // than the microkernels do: the bit instructions, and F16C, which no CPU with FMA lacks.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    supported.push_back(Isa::kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
      supported.push_back(Isa::kAvx512);
    }
  }
#elif defined(__aarch64__)
  supported.push_back(Isa::kNeon);
#endif
  return supported;
}

Result<Isa> ChooseIsa() {
  std::vector<Isa> candidates = SupportedIsas();
  if (const char* name = std::getenv(kCapVariable); name != nullptr && *name != '\0') {
    TENON_TRY(const Isa cap, ParseIsa(name).In(kCapVariable));
    while (candidates.back() > cap) candidates.pop_back();
  }
  return candidates.back();
}

const Microkernels& MicrokernelsFor(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::kAvx2:
      return kAvx2Microkernels;
    case Isa::kAvx512:
      return kAvx512Microkernels;
#elif defined(__aarch64__)
    case Isa::kNeon:
      return kNeonMicrokernels;
#endif
    default:
      return kPortableMicrokernels;
  }
}

const PairMicrokernels& PairMicrokernelsFor(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512 && __builtin_cpu_supports("avx512bf16")) return kAvx512PairMicrokernels;
#endif
  return MicrokernelsFor(isa).pairs;
}

const IntegerMicrokernels& IntegerMicrokernelsFor(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::kAvx2:
      return kAvx2IntegerMicrokernels;
    case Isa::kAvx512:
      return __builtin_cpu_supports("avx512vnni") ? kVnniIntegerMicrokernels
                                                  : kAvx2IntegerMicrokernels;
#elif defined(__aarch64__)
    case Isa::kNeon:
      return HasDotProduct() ? kNeonDotIntegerMicrokernels : kNeonIntegerMicrokernels;
#endif
    default:
      return kPortableIntegerMicrokernels;
  }
}

}  // namespace tenon::cpu
