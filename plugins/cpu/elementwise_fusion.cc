#include "cpu/elementwise_fusion.h"

#include <algorithm>

#include "cpu/ops/formula.h"
#include "cpu/ops/quantize.h"
#include "kit/matcher.h"

namespace tenon::cpu {
namespace {

using kit::Node;
using kit::Value;
using Kind = Instruction::Kind;

// It bounds the recursion, and a step's name.
constexpr size_t kMostNodes = 16;

std::optional<Instruction> InstructionOf(const kit::Graph& graph, const Node& node) {
  if (node.outputs().size() != 1 || node.input(0) == nullptr) return std::nullopt;
  if (const std::optional<ByteQuantization> bytes = ConstantQuantizationOf(graph, node)) {
    return Instruction{.kind = node.op == "QuantizeLinear" ? Kind::kQuantize : Kind::kDequantize,
                       .bytes = *bytes};
  }
  if (node.input(0)->type != ElementType::kFloat32) return std::nullopt;
  if (const std::optional<kit::Activation> activation = kit::ActivationOf(graph, node)) {
    return Instruction{.kind = Kind::kActivate, .activation = *activation};
  }
  constexpr std::pair<std::string_view, Arithmetic> kOperators[] = {{"Add", Arithmetic::kAdd},
                                                                    {"Sub", Arithmetic::kSub},
                                                                    {"Mul", Arithmetic::kMul},
                                                                    {"Div", Arithmetic::kDiv}};
  for (const auto& [name, arithmetic] : kOperators) {
    if (node.op == name) return Instruction{.kind = Kind::kArithmetic, .arithmetic = arithmetic};
  }
  return std::nullopt;
}

// The formula that ends in one node.
class Tree {
 public:
  Tree(kit::Graph& graph, Node& root, const Instruction& last) : graph_(graph), root_(root) {
    Add(root, last);
  }

  void Replace(Isa isa) {
    nodes_.pop_back();
    if (nodes_.empty()) return;
    Node& fused = graph_.Replace(root_, {"Formula", inputs_, {root_.output(0)}}, nodes_);
    fused.label = label_;
    fused.lower = [isa, formula = formula_](kit::Lowering& op) {
      return EmitFormula(op, isa, formula);
    };
  }

 private:
  void Add(Node& node, const Instruction& instruction) {
    ++node_count_;
    AddOperand(*node.input(0));
    if (instruction.kind == Kind::kArithmetic) AddOperand(*node.input(1));
    formula_.push_back(instruction);
    nodes_.push_back(&node);
    AppendItem(label_, node.label.empty() ? node.op : node.label, "+");
  }

  void AddOperand(Value& value) {
    Node* const producer = value.producer();
    const std::optional<Shape>& whole = root_.output(0)->shape;
    // A smaller result would be computed again wherever it is broadcast.
    if (producer != nullptr && node_count_ < kMostNodes && value.SoleConsumer() != nullptr &&
        value.shape && whole && kit::ProvablyEqual(*value.shape, *whole)) {
      if (const auto instruction = InstructionOf(graph_, *producer)) {
        return Add(*producer, *instruction);
      }
    }
    const auto index = static_cast<size_t>(std::ranges::find(inputs_, &value) - inputs_.begin());
    if (index == inputs_.size()) inputs_.push_back(&value);
    formula_.push_back({Kind::kRead, index});
  }

  kit::Graph& graph_;
  Node& root_;
  Formula formula_;
  std::vector<Value*> inputs_;
  std::vector<Node*> nodes_;  // Producers first.
  size_t node_count_ = 0;
  std::string label_;
};

}  // namespace

void FuseElementwise(kit::Graph& graph, Isa isa) {
  const std::vector<Node*> nodes = graph.Nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->removed()) continue;
    if (const auto last = InstructionOf(graph, **node)) Tree(graph, **node, *last).Replace(isa);
  }
}

}  // namespace tenon::cpu
