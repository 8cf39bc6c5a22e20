#include "graph/formula_writer.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

namespace tenon::core {
namespace {

// From here on, Where exists.
constexpr int64_t kFirstOpset = 9;

void SetInt(onnx::NodeProto& node, const char* name, int64_t value) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(value);
}

}  // namespace

FormulaWriter::FormulaWriter(const Graph& graph, onnx::GraphProto& body)
    : graph_(graph), body_(body), prefix_("size#") {
  const auto clashes = [&](const ValueInfo& value) { return value.name.starts_with(prefix_); };
  while (std::ranges::any_of(graph.values, clashes)) prefix_ += '#';
}

Status FormulaWriter::Write(const ValueInfo& value) {
  const auto opset = graph_.opsets->find("");
  if (opset == graph_.opsets->end()) return NotImplemented("shape arithmetic needs ONNX's opset");
  const int first_new_node = body_.node_size();

  std::vector<std::string> elements;
  for (const Expr element : *value.content) elements.push_back(Write(element));
  if (elements.empty()) elements.push_back(WriteNumbers({}));
  onnx::NodeProto* last = &AddNode("Concat", elements);
  SetInt(*last, "axis", 0);
  if (value.type.dims->empty()) {
    last = &AddNode("Squeeze", {last->output(0)});
  } else if (value.type.dims->size() > 1) {
    last = &AddNode("Reshape", {last->output(0), WriteNumbers(*value.type.dims)});
  }
  if (value.type.element_type != ElementType::kInt64) {
    last = &AddNode("Cast", {last->output(0)});
    SetInt(*last, "to", static_cast<int64_t>(value.type.element_type));
  }
  last->set_output(0, value.name);

  for (int i = first_new_node; opset->second < kFirstOpset && i < body_.node_size(); ++i) {
    if (body_.node(i).op_type() != "Where") continue;
    return NotImplemented("opset {} cannot express the sizes in {}", opset->second,
                          Quoted(value.name));
  }
  return {};
}

std::string FormulaWriter::Write(Expr expr) {
  if (expr.is_number()) return WriteNumbers({*expr.number()});
  const ExprNode& node = SymbolTable::NodeOf(expr);
  if (const auto done = expressions_.find(&node); done != expressions_.end()) return done->second;
  return expressions_[&node] = Write(node);
}

std::string FormulaWriter::Write(const ExprNode& node) {
  if (node.op == ExprNode::Op::kLeaf) {
    return WriteOp("Gather", {WriteOp("Shape", {graph_.values[node.value].name}),
                              Write(static_cast<int64_t>(node.axis))});
  }
  if (node.op == ExprNode::Op::kSum) return WriteSum(node.terms);
  std::string result = Write(node.operands[0]);
  if (node.op == ExprNode::Op::kSelect) {
    return WriteOp("Where", {WriteOp("Equal", {result, Write(0)}), Write(node.operands[2]),
                             Write(node.operands[1])});
  }
  for (size_t i = 1; i < node.operands.size(); ++i) {
    const bool never_negative = node.operands[0].min() >= 0 && node.operands[i].min() >= 0;
    const std::string operand = Write(node.operands[i]);
    if (node.op == ExprNode::Op::kFloorDiv && never_negative) {
      result = WriteOp("Div", {result, operand});
    } else {
      result = WriteBinary(node.op, result, operand);
    }
  }
  return result;
}

std::string FormulaWriter::WriteSum(const std::vector<ExprNode::Term>& terms) {
  const auto extend = [&](const char* op, std::string& total, const std::string& operand) {
    if (total.empty()) {
      total = operand;
    } else {
      total = WriteOp(op, {total, operand});
    }
  };
  std::string sum;
  for (const ExprNode::Term& term : terms) {
    std::string product;
    if (term.coefficient != 1 || term.factors.empty()) product = Write(term.coefficient);
    for (const Expr factor : term.factors) extend("Mul", product, Write(factor));
    extend("Add", sum, product);
  }
  return sum;
}

// Min, Max and Mod take integers only in later opsets than Where does.
std::string FormulaWriter::WriteBinary(ExprNode::Op op, const std::string& a,
                                       const std::string& b) {
  switch (op) {
    case ExprNode::Op::kMin:
      return WriteOp("Where", {WriteOp("Less", {a, b}), a, b});
    case ExprNode::Op::kMax:
      return WriteOp("Where", {WriteOp("Less", {a, b}), b, a});
    case ExprNode::Op::kBroadcast:
      return WriteOp("Where", {WriteOp("Equal", {a, Write(1)}), b, a});
    default:
      break;
  }
  // Div rounds towards zero, which is one too many where the remainder and `b` differ in sign.
  const std::string quotient = WriteOp("Div", {a, b});
  const std::string remainder = WriteOp("Sub", {a, WriteOp("Mul", {quotient, b})});
  const std::string sign = WriteOp("Where", {WriteOp("Less", {b, Write(0)}), Write(-1), Write(1)});
  const std::string too_many = WriteOp("Less", {WriteOp("Mul", {remainder, sign}), Write(0)});
  return WriteOp("Where", {too_many, WriteOp("Sub", {quotient, Write(1)}), quotient});
}

std::string FormulaWriter::WriteNumbers(const Shape& numbers) {
  std::string& name = numbers_[numbers];
  if (!name.empty()) return name;
  onnx::TensorProto& tensor = *body_.add_initializer();
  tensor.set_name(name = NewName());
  tensor.set_data_type(onnx::TensorProto::INT64);
  tensor.add_dims(std::ssize(numbers));
  tensor.mutable_int64_data()->Add(numbers.begin(), numbers.end());
  return name;
}

std::string FormulaWriter::WriteOp(const std::string& op_type,
                                   const std::vector<std::string>& inputs) {
  std::string& name = results_[{op_type, inputs}];
  if (name.empty()) name = AddNode(op_type, inputs).output(0);
  return name;
}

onnx::NodeProto& FormulaWriter::AddNode(const std::string& op_type,
                                        const std::vector<std::string>& inputs) {
  onnx::NodeProto& node = *body_.add_node();
  node.set_op_type(op_type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(NewName());
  return node;
}

std::string FormulaWriter::NewName() { return prefix_ + std::to_string(name_count_++); }

}  // namespace tenon::core
