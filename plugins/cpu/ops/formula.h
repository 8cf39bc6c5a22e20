// A step that computes several elementwise operators in one pass over memory.
#pragma once

#include <vector>

#include "cpu/kernels/vector.h"
#include "cpu/ops/quantize.h"
#include "kit/op_table.h"

namespace tenon::cpu {

// Takes its operands from a stack, and puts its result there.
struct Instruction {
  enum class Kind { kRead, kArithmetic, kActivate, kQuantize, kDequantize };

  Kind kind;
  size_t input = 0;  // For kRead: the step's, which is broadcast to the output.
  Arithmetic arithmetic = Arithmetic::kAdd;
  kit::Activation activation;
  ByteQuantization bytes{};
};

// It leaves one result, and does not end in kRead.
using Formula = std::vector<Instruction>;

Status EmitFormula(kit::Lowering& op, Isa isa, Formula formula);

}  // namespace tenon::cpu
