#include "graph/shape_values.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/content.h"

namespace tenon::core {

class ShapeFormula::Compiler {
 public:
  Compiler(std::vector<Instruction>& program, std::vector<ValueId>& inputs)
      : program_(program), inputs_(inputs) {}

  // Gives the index of the instruction that computes `expr`.
  int64_t Compile(Expr expr) {
    if (expr.is_number()) return Emit({Op::kNumber, *expr.number()});
    const ExprNode& node = SymbolTable::NodeOf(expr);
    if (const auto done = compiled_.find(&node); done != compiled_.end()) return done->second;
    const int64_t result = Compile(node);
    compiled_.emplace(&node, result);
    return result;
  }

 private:
  int64_t Emit(Instruction instruction) {
    program_.push_back(instruction);
    return std::ssize(program_) - 1;
  }

  int64_t Compile(const ExprNode& node) {
    switch (node.op) {
      case ExprNode::Op::kLeaf:
        return Emit({Op::kSize, InputFor(node.value), static_cast<int64_t>(node.axis)});
      case ExprNode::Op::kSum:
        return CompileSum(node.terms);
      case ExprNode::Op::kFloorDiv:
        return CompileChain(Op::kFloorDiv, node.operands);
      case ExprNode::Op::kMin:
        return CompileChain(Op::kMin, node.operands);
      case ExprNode::Op::kMax:
        return CompileChain(Op::kMax, node.operands);
      case ExprNode::Op::kBroadcast:
        return CompileChain(Op::kBroadcast, node.operands);
      case ExprNode::Op::kSelect:
        break;
    }
    return Emit({Op::kSelect, Compile(node.operands[0]), Compile(node.operands[1]),
                 Compile(node.operands[2])});
  }

  int64_t CompileChain(Op op, const std::vector<Expr>& operands) {
    int64_t result = Compile(operands[0]);
    for (size_t i = 1; i < operands.size(); ++i) result = Emit({op, result, Compile(operands[i])});
    return result;
  }

  int64_t CompileSum(const std::vector<ExprNode::Term>& terms) {
    int64_t sum = Compile(0);
    for (const ExprNode::Term& term : terms) {
      std::vector<Expr> factors = term.factors;
      factors.emplace_back(term.coefficient);
      sum = Emit({Op::kAdd, sum, CompileChain(Op::kMultiply, factors)});
    }
    return sum;
  }

  int64_t InputFor(ValueId value) {
    const auto position = std::find(inputs_.begin(), inputs_.end(), value) - inputs_.begin();
    if (position == std::ssize(inputs_)) inputs_.push_back(value);
    return position;
  }

  std::vector<Instruction>& program_;
  std::vector<ValueId>& inputs_;
  std::map<const ExprNode*, int64_t> compiled_;
};

ShapeFormula::ShapeFormula(const ValueInfo& value, std::vector<ValueId>& inputs)
    : type_(value.type.element_type), shape_(*value.type.dims) {
  Compiler compiler(program_, inputs);
  for (const Expr element : *value.content) elements_.push_back(compiler.Compile(element));
}

Result<int64_t> ShapeFormula::Execute(const Instruction& instruction, Dims results,
                                      std::span<const Dims> input_shapes) {
  if (instruction.op == Op::kNumber) return instruction.a;
  if (instruction.op == Op::kSize) {
    const Dims shape = input_shapes[instruction.a];
    if (instruction.b < std::ssize(shape)) return shape[instruction.b];
    return InvalidArgument("expected a rank above {}, found shape {}", instruction.b, shape);
  }
  const int64_t a = results[instruction.a];
  const int64_t b = results[instruction.b];
  Expr result;
  switch (instruction.op) {
    case Op::kAdd:
      result = Expr(a) + b;
      break;
    case Op::kMultiply:
      result = Expr(a) * b;
      break;
    case Op::kFloorDiv:
      if (b == 0) return InvalidArgument("these shapes lead to a division of {} by zero", a);
      result = FloorDiv(a, b);
      break;
    case Op::kBroadcast:
      result = Broadcast(a, b);
      if (!result.is_known()) return InvalidArgument("sizes {} and {} do not broadcast", a, b);
      break;
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    default:
      return a != 0 ? b : results[instruction.c];
  }
  if (result.is_number()) return *result.number();
  return InvalidArgument("arithmetic on the sizes {} and {} overflows", a, b);
}

Result<Value> ShapeFormula::Evaluate(std::span<const Dims> input_shapes) const {
  std::vector<int64_t> results;
  results.reserve(program_.size());
  for (const Instruction& instruction : program_) {
    TENON_TRY(const int64_t result, Execute(instruction, results, input_shapes));
    results.push_back(result);
  }
  TENON_TRY(Value tensor, Value::Allocate(type_, shape_));
  for (size_t i = 0; i < elements_.size(); ++i) StoreInteger(tensor, i, results[elements_[i]]);
  return tensor;
}

void ExtractShapeValues(Graph& graph) {
  const auto follows_from_shapes = [&](ValueId value) {
    return value == kNoValue || HasWholeContent(graph.values[value]);
  };
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    if (!std::all_of(node.outputs.begin(), node.outputs.end(), follows_from_shapes)) {
      nodes.push_back(std::move(node));
      continue;
    }
    for (const ValueId output : node.outputs) {
      if (output == kNoValue) continue;
      Node& replacement = nodes.emplace_back(
          Node{.name = node.name, .domain = "tenon", .op_type = "ShapeValue", .version = 1});
      replacement.outputs = {output};
      graph.values[output].from_shapes = true;
      replacement.formula =
          std::make_shared<ShapeFormula>(graph.values[output], replacement.inputs);
    }
  }
  graph.nodes = std::move(nodes);
  RemoveDeadNodes(graph);
}

}  // namespace tenon::core
