#include "cpu/kernels/avx512.h"
#include "cpu/kernels/microkernel_templates.h"

namespace tenon::cpu {

constinit const Microkernels kAvx512Microkernels = microkernel::MakeTable<Avx512>();

}  // namespace tenon::cpu
