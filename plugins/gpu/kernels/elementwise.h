// A chain of elementwise operations in one pass over memory. The kernel interprets it, so that no
// compiler is needed at run time.
#pragma once

#include "gpu/kernels/arguments.h"
#include "kit/activation.h"

namespace tenon::gpu {

// Of the operands a, b and c. Integers wrap around, and dividing one by zero is a fault.
// clang-format off
enum class Operation : uint8_t {
  // On floats and on integers.
  kCopy, kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kTruncatedMod, kPRelu, kNeg, kAbs, kSign, kRelu,
  kEqual, kLess, kLessOrEqual, kAnd, kOr, kXor, kNot, kWhere,
  // On integers.
  kFlooredMod, kBitAnd, kBitOr, kBitXor, kBitNot, kShiftLeft, kShiftRight,
  // On floats. Some take alpha and beta from the instruction's activation.
  kActivation, kDivByAlpha, kSqrt, kReciprocal, kFloor, kCeil, kRound, kSin, kCos, kTan, kAsin, kAcos,
  kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh, kSoftsign, kCelu, kThresholdedRelu, kShrink, kIsNan,
  kIsInf,
};
// clang-format on

struct Instruction {
  static constexpr int kUnused = -2;
  static constexpr int kPrevious = -1;  // The result of the instruction before.

  Operation operation = Operation::kCopy;
  int sources[3] = {kUnused, kUnused, kUnused};  // Or the index of an input.
  Type type = TENON_UNDEFINED;                   // The result is rounded to it.
  kit::Activation activation;
};

struct ChainArgs {
  static constexpr int kMostInputs = 6;
  static constexpr int kMostInstructions = 16;

  bool on_integers;  // Otherwise all is computed in float32.
  int length;
  Instruction instructions[kMostInstructions];
  Broadcast inputs[kMostInputs];
  Output y;  // May be an input that is not broadcast, if their elements are of one size.
  int64_t count;
  Fault fault;  // Needed only to divide integers.
};

Error RunChain(Stream stream, const ChainArgs& args);

}  // namespace tenon::gpu
