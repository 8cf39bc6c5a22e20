#include "gpu/kernels/activation.cuh"
#include "gpu/kernels/elementwise.h"

namespace tenon::gpu {
namespace {

using Op = Operation;

// What floats and integers do alike.
template <class V>
TENON_DEVICE V ApplyCommon(Op op, V a, V b, V c) {
  switch (op) {
    case Op::kAdd:
      return Plus(a, b);
    case Op::kSub:
      return Plus(a, Negated(b));
    case Op::kMul:
      return Times(a, b);
    case Op::kMin:
      return Smaller(a, b);
    case Op::kMax:
      return Larger(a, b);
    case Op::kPRelu:
      return a < 0 ? Times(a, b) : a;
    case Op::kNeg:
      return Negated(a);
    case Op::kAbs:
      return Absolute(a);
    case Op::kSign:
      return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Op::kRelu:
      return Max(a, V{0});
    case Op::kEqual:
      return a == b;
    case Op::kLess:
      return a < b;
    case Op::kLessOrEqual:
      return a <= b;
    case Op::kAnd:
      return a != 0 && b != 0;
    case Op::kOr:
      return a != 0 || b != 0;
    case Op::kXor:
      return (a != 0) != (b != 0);
    case Op::kNot:
      return a == 0;
    case Op::kWhere:
      return a != 0 ? b : c;
    default:
      return a;
  }
}

TENON_DEVICE_CALL float Apply(Op op, float alpha, float beta, float a, float b, float c) {
  switch (op) {
    case Op::kDiv:
      return a / b;
    case Op::kDivByAlpha:
      return a / alpha;
    case Op::kPow:
      return b == 2 ? a * a : (b == 3 ? a * a * a : powf(a, b));
    case Op::kTruncatedMod:
      return fmodf(a, b);
    case Op::kSqrt:
      return sqrtf(a);
    case Op::kReciprocal:
      return 1 / a;
    case Op::kFloor:
      return floorf(a);
    case Op::kCeil:
      return ceilf(a);
    case Op::kRound:
      return rintf(a);
    case Op::kSin:
      return sinf(a);
    case Op::kCos:
      return cosf(a);
    case Op::kTan:
      return tanf(a);
    case Op::kAsin:
      return asinf(a);
    case Op::kAcos:
      return acosf(a);
    case Op::kAtan:
      return atanf(a);
    case Op::kSinh:
      return sinhf(a);
    case Op::kCosh:
      return coshf(a);
    case Op::kAsinh:
      return asinhf(a);
    case Op::kAcosh:
      return acoshf(a);
    case Op::kAtanh:
      return atanhf(a);
    case Op::kSoftsign:
      return fabsf(a) == INFINITY ? copysignf(1, a) : a / (1 + fabsf(a));
    case Op::kCelu:
      return a < 0 ? alpha * expm1f(a / alpha) : a;
    case Op::kThresholdedRelu:
      return a > alpha ? a : 0;
    case Op::kShrink:
      return a < -alpha ? a + beta : (a > alpha ? a - beta : 0);
    case Op::kIsNan:
      return IsNan(a);
    case Op::kIsInf:
      return fabsf(a) == INFINITY && (a > 0 ? alpha : beta) != 0;
    default:
      return ApplyCommon(op, a, b, c);
  }
}

// A negative exponent keeps its parity as an unsigned one, which is all that 1 and -1 need.
TENON_DEVICE int64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) power = Times(power, base);
    base = Times(base, base);
  }
  return power;
}

TENON_DEVICE int64_t Apply(Op op, Fault fault, int64_t a, int64_t b, int64_t c) {
  const bool divides = op == Op::kDiv || op == Op::kTruncatedMod || op == Op::kFlooredMod;
  if ((divides && b == 0) || (op == Op::kPow && a == 0 && b < 0)) {
    Report(fault, TENON_FAULT_DIVISION_BY_ZERO);
    return 0;
  }
  // The lowest integer would overflow.
  if (divides && b == -1) return op == Op::kDiv ? Negated(a) : 0;
  switch (op) {
    case Op::kDiv:
      return a / b;
    case Op::kTruncatedMod:
      return a % b;
    case Op::kFlooredMod:
      return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
    case Op::kPow:
      return Power(a, b);
    case Op::kBitAnd:
      return a & b;
    case Op::kBitOr:
      return a | b;
    case Op::kBitXor:
      return a ^ b;
    case Op::kBitNot:
      return ~a;
    case Op::kShiftLeft:
      return b < 64 ? static_cast<int64_t>(static_cast<uint64_t>(a) << b) : 0;
    case Op::kShiftRight:
      return b < 64 ? a >> b : 0;
    default:
      return ApplyCommon(op, a, b, c);
  }
}

// A thread takes four elements through each instruction, which spreads the cost of decoding it.
// Integers that are bound for bfloat16. Rounding one to a float first could make a tie of it, so
// the bits that a float lacks are gathered into its last.
TENON_DEVICE_CALL Quad LoadCoarsely(const Broadcast& x, int64_t position, int64_t count) {
  Quad quad{};
  for (int j = 0; j < 4 && j < count; ++j) {
    const int64_t whole = LoadInteger(x.tensor, x.walk.At(position + j));
    const uint64_t magnitude = whole < 0 ? 0 - static_cast<uint64_t>(whole) : whole;
    uint64_t unit = 1;
    while (magnitude / unit >> 24 != 0) unit *= 2;
    const uint64_t kept = magnitude / unit | (magnitude % unit != 0 ? 1 : 0);
    quad.at[j] = static_cast<float>(kept * unit) * (whole < 0 ? -1.0F : 1.0F);
  }
  return quad;
}

struct FloatChain {
  TENON_DEVICE static Quad Execute(const Instruction& instruction, const Quad (&operands)[3]) {
    const Op op = instruction.operation;
    const kit::Activation activation = instruction.activation;
    Quad result;
    TENON_UNROLL
    for (int j = 0; j < 4; ++j) {
      const float a = operands[0].at[j];
      const float b = operands[1].at[j];
      float exact;
      if (op == Op::kAdd) {
        exact = a + b;
      } else if (op == Op::kMul) {
        exact = a * b;
      } else if (op == Op::kActivation) {
        exact = Activate(activation, a);
      } else {
        exact = Apply(op, activation.alpha, activation.beta, a, b, operands[2].at[j]);
      }
      result.at[j] = RoundTo(instruction.type, exact);
    }
    return result;
  }

  TENON_DEVICE static void Run(const ChainArgs& args) {
    for (int64_t first = 4 * GridIndex(); first < args.count; first += 4 * GridSize()) {
      Quad result{};
      for (int i = 0; i < args.length; ++i) {
        Quad operands[3];
        TENON_UNROLL
        for (int k = 0; k < 3; ++k) {
          const int source = args.instructions[i].sources[k];
          operands[k] =
              source < 0 ? result : LoadQuad(args.inputs[source], first, args.count - first);
        }
        const Instruction& instruction = args.instructions[i];
        if (instruction.operation == Op::kCopy && instruction.type == TENON_BFLOAT16 &&
            instruction.sources[0] >= 0) {
          const Broadcast& input = args.inputs[instruction.sources[0]];
          if (!IsFloat(input.tensor.type))
            operands[0] = LoadCoarsely(input, first, args.count - first);
        }
        result = Execute(instruction, operands);
      }
      StoreQuad(args.y, first, result, args.count - first);
    }
  }
};

struct IntegerChain {
  TENON_DEVICE static void Run(const ChainArgs& args) {
    for (int64_t position = GridIndex(); position < args.count; position += GridSize()) {
      int64_t result = 0;
      for (int i = 0; i < args.length; ++i) {
        const Instruction& instruction = args.instructions[i];
        const auto operand = [&](int k) {
          if (instruction.sources[k] < 0) return result;
          const Broadcast& input = args.inputs[instruction.sources[k]];
          return LoadInteger(input.tensor, input.walk.At(position));
        };
        result = RoundTo(instruction.type, Apply(instruction.operation, args.fault, operand(0),
                                                 operand(1), operand(2)));
      }
      Store(args.y, position, result);
    }
  }
};

}  // namespace

Error RunChain(Stream stream, const ChainArgs& args) {
  if (args.on_integers) return LaunchThreads<IntegerChain>(stream, args.count, args);
  return LaunchThreads<FloatChain>(stream, CeilDiv(args.count, 4), args);
}

}  // namespace tenon::gpu
