#include "cpu/ops/formula.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/shares.h"
#include "cpu/ops/families.h"
#include "cpu/ops/scratch.h"
#include "cpu/ops/walk.h"

namespace tenon::cpu {
namespace {

using Kind = Instruction::Kind;

// In elements. A few such pieces fit in the first-level cache.
constexpr int64_t kPiece = 1024;
constexpr int64_t kPiecesWorthAThread = 8;
constexpr size_t kDeepestStack = 32;

// A piece of a value, or one number that stands for it.
struct Operand {
  const void* data;
  bool repeats;

  const float* floats() const { return static_cast<const float*>(data); }
};

class FormulaTask {
 public:
  // Borrows `formula`.
  FormulaTask(PrepareContext& context, Isa isa, const Formula& formula, Dims shape)
      : isa_(isa),
        formula_(formula),
        count_(ElementCount(shape)),
        piece_(std::min(kPiece, count_)),
        scratch_(context, 0, formula.size() * piece_ * sizeof(float)) {
    for (size_t i = 0; i < context.input_count(); ++i) {
      const Tensor input = context.input(i);
      std::optional<Walk>& walk = walks_.emplace_back();
      if (input.element_count() == count_) continue;
      walk.emplace(shape, std::vector<Shape>{kit::BroadcastStrides(input.shape(), shape.size())});
    }
  }

  Status operator()(RunContext& run) const {
    return scratch_.ForEach(
        run, CeilDiv(count_, piece_), kPiecesWorthAThread, [&](int64_t index, void* buffers) {
          const int64_t begin = index * piece_;
          Compute(run, begin, std::min(piece_, count_ - begin), static_cast<float*>(buffers));
        });
  }

 private:
  void Compute(const RunContext& run, int64_t begin, int64_t count, float* buffer) const {
    Operand stack[kDeepestStack];
    Operand* top = stack;  // Past the last.
    const plugin::OutputTensor output = run.output(0);
    for (const Instruction& instruction : formula_) {
      if (instruction.kind == Kind::kRead) {
        *top++ =
            Read(run.input(instruction.input), walks_[instruction.input], begin, count, buffer);
        if (top[-1].data == buffer) buffer += piece_;
        continue;
      }
      const bool is_last = &instruction == &formula_.back();
      void* const result = is_last ? output.data<char>() + ByteSize(output.type(), begin)
                                   : static_cast<void*>(buffer);
      if (instruction.kind == Kind::kArithmetic) --top;
      top[-1] = Apply(instruction, top - 1, result, count);
      buffer += piece_;
    }
  }

  static Operand Read(Tensor input, const std::optional<Walk>& walk, int64_t begin, int64_t count,
                      float* buffer) {
    if (!walk) return {input.data<char>() + ByteSize(input.type(), begin), false};
    if (input.element_count() == 1) return {input.data(), true};
    const int64_t bits = BitsOf(input.type());
    walk->ForRows(begin, begin + count,
                  [&](int64_t index, const Walk::Offsets& at, int64_t length) {
                    CopyElements(bits, input.data(), at[0], walk->steps()[0], buffer, index - begin,
                                 1, length);
                  });
    return {buffer, false};
  }

  // Every inner result has the output's shape, so not all of its operands repeat.
  Operand Apply(const Instruction& instruction, const Operand* operands, void* result,
                int64_t count) const {
    const Operand a = operands[0];
    auto* const y = static_cast<float*>(result);
    const auto [quantization, is_signed] = instruction.bytes;
    if (instruction.kind == Kind::kActivate) {
      ActivateRow(isa_, instruction.activation, a.floats(), y, count);
    } else if (instruction.kind == Kind::kQuantize) {
      QuantizeBytes(isa_, a.floats(), count, quantization, is_signed, result);
    } else if (instruction.kind == Kind::kDequantize) {
      DequantizeBytes(isa_, a.data, count, quantization, is_signed, y);
    } else if (const Operand b = operands[1]; b.repeats) {
      ArithmeticRow(isa_, instruction.arithmetic, a.floats(), *b.floats(), y, count);
    } else if (a.repeats) {
      ArithmeticRow(isa_, instruction.arithmetic, *a.floats(), b.floats(), y, count);
    } else {
      ArithmeticRow(isa_, instruction.arithmetic, a.floats(), b.floats(), y, count);
    }
    return {result, false};
  }

  Isa isa_;
  const Formula& formula_;
  int64_t count_;
  int64_t piece_;
  ScratchLayout scratch_;
  std::vector<std::optional<Walk>> walks_;  // Of each input that is broadcast.
};

// Works out each instruction's shape, as its own node would.
Result<Shape> ShapeOf(const PrepareContext& context, const Formula& formula) {
  std::vector<Shape> stack;
  std::optional<Shape> common;
  for (const Instruction& instruction : formula) {
    if (instruction.kind == Kind::kRead) {
      stack.push_back(ToShape(context.input(instruction.input).shape()));
      continue;
    }
    if (instruction.kind == Kind::kArithmetic) {
      TENON_TRY(stack.rbegin()[1], kit::BroadcastShapes(stack.rbegin()[1], stack.back()));
      stack.pop_back();
    }
    if (common) TENON_CHECK(kit::ExpectShape("an inner result", stack.back(), *common));
    common = stack.back();
  }
  return std::move(stack.back());
}

}  // namespace

Status EmitFormula(Lowering& op, Isa isa, Formula formula) {
  const ElementType type = op.output(0)->type;
  return op.Emit([=, formula = std::move(formula)](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const Shape shape, ShapeOf(context, formula));
    context.SetOutputShape(0, shape);
    for (size_t i = 0; i < context.input_count(); ++i) {
      const Tensor input = context.input(i);
      if (input.type() == type && input.element_count() == ElementCount(shape)) {
        context.AllowOverwrite(0, i);
      }
    }
    if (ElementCount(shape) == 0) return Task();
    return FormulaTask(context, isa, formula, shape);
  });
}

}  // namespace tenon::cpu
