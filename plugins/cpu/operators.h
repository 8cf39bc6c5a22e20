// The table of all that the CPU provider can run.
#pragma once

#include "cpu/kernels/isa.h"
#include "kit/op_table.h"

namespace tenon::cpu {

kit::OpTable MakeOpTable(Isa isa, Precision precision = Precision::kFloat32);

}  // namespace tenon::cpu
