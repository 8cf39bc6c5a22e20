// Elementwise operators. Each node is a short Chain, and FuseChains joins neighbours.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>

#include "gpu/ops/chain.h"
#include "kit/views.h"

namespace tenon::gpu {
namespace {

using enum Operation;
using kit::Node;
using kit::Value;

struct Definition {
  const char* op;
  int32_t since;
  kit::TypeSet types;
  Operation operation;
};

constexpr kit::TypeSet kBool = ElementType::kBool;

// clang-format off
constexpr Definition kDefinitions[] = {
    {"Abs", 1, kNumbers, kAbs}, {"Acos", 7, kFloats, kAcos}, {"Acosh", 9, kFloats, kAcosh},
    {"Add", 1, kNumbers, kAdd}, {"And", 1, kBool, kAnd}, {"Asin", 7, kFloats, kAsin},
    {"Asinh", 9, kFloats, kAsinh}, {"Atan", 7, kFloats, kAtan}, {"Atanh", 9, kFloats, kAtanh},
    {"BitShift", 11, kIntegers, kShiftLeft}, {"BitwiseAnd", 18, kIntegers, kBitAnd},
    {"BitwiseNot", 18, kIntegers, kBitNot}, {"BitwiseOr", 18, kIntegers, kBitOr},
    {"BitwiseXor", 18, kIntegers, kBitXor}, {"Cast", 6, kElements, kCopy},
    {"CastLike", 15, kElements, kCopy}, {"Ceil", 1, kFloats, kCeil}, {"Celu", 12, kFloats, kCelu},
    {"Clip", 1, kNumbers, kMax}, {"Cos", 7, kFloats, kCos}, {"Cosh", 9, kFloats, kCosh},
    {"Div", 1, kNumbers, kDiv}, {"Elu", 1, kFloats, kActivation}, {"Equal", 1, kElements, kEqual},
    {"Erf", 9, kFloats, kActivation}, {"Exp", 1, kFloats, kActivation}, {"Floor", 1, kFloats, kFloor},
    {"Gelu", 20, kFloats, kActivation}, {"Greater", 1, kNumbers, kLess},
    {"GreaterOrEqual", 12, kNumbers, kLessOrEqual}, {"HardSigmoid", 1, kFloats, kActivation},
    {"HardSwish", 14, kFloats, kActivation}, {"IsInf", 10, kFloats, kIsInf},
    {"IsNaN", 9, kFloats, kIsNan}, {"LeakyRelu", 1, kFloats, kActivation},
    {"Less", 1, kNumbers, kLess}, {"LessOrEqual", 12, kNumbers, kLessOrEqual},
    {"Log", 1, kFloats, kActivation}, {"Max", 1, kNumbers, kMax}, {"Mean", 1, kFloats, kAdd},
    {"Min", 1, kNumbers, kMin}, {"Mish", 18, kFloats, kActivation},
    {"Mod", 10, kNumbers, kTruncatedMod}, {"Mul", 1, kNumbers, kMul}, {"Neg", 1, kNumbers, kNeg},
    {"Not", 1, kBool, kNot}, {"Or", 1, kBool, kOr}, {"Pow", 1, kNumbers, kPow},
    {"PRelu", 1, kNumbers, kPRelu}, {"Reciprocal", 1, kFloats, kReciprocal},
    {"Relu", 1, kNumbers, kRelu}, {"Round", 11, kFloats, kRound}, {"Selu", 6, kFloats, kActivation},
    {"Shrink", 9, kFloats, kShrink}, {"Sigmoid", 1, kFloats, kActivation},
    {"Sign", 9, kNumbers, kSign}, {"Sin", 7, kFloats, kSin}, {"Sinh", 9, kFloats, kSinh},
    {"Softplus", 1, kFloats, kActivation}, {"Softsign", 1, kFloats, kSoftsign},
    {"Sqrt", 1, kFloats, kSqrt}, {"Sub", 1, kNumbers, kSub}, {"Sum", 1, kFloats, kAdd},
    {"Swish", 24, kFloats, kActivation}, {"Tan", 7, kFloats, kTan}, {"Tanh", 1, kFloats, kActivation},
    {"ThresholdedRelu", 10, kFloats, kThresholdedRelu}, {"Where", 9, kBool, kWhere},
    {"Xor", 1, kBool, kXor}};
// clang-format on

constexpr const char* kVariadics[] = {"Max", "Mean", "Min", "Sum"};
// Private. How many inputs a Mean had before some were summed ahead of it.
constexpr const char* kCountAttribute = "count";

const Definition* DefinitionOf(const Node& node) {
  const auto* found = std::ranges::find(kDefinitions, node.op, &Definition::op);
  return found != std::end(kDefinitions) ? found : nullptr;
}

// Partial results of 16-bit floats are not rounded.
ElementType PartialType(ElementType type) {
  return kFloats.Has(type) ? ElementType::kFloat32 : type;
}

// Builds the chain of one node.
class Translator {
 public:
  Translator(const kit::Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  Result<Chain> Translate() && {
    const std::string& op = node_.op;
    const Operation operation = DefinitionOf(node_)->operation;
    if (const auto activation = kit::ActivationOf(graph_, node_);
        activation && kFloats.Has(node_.input(0)->type)) {
      Append(kActivation, {Input(0)}).activation = *activation;
    } else if (op == "Clip") {
      AppendClip();
    } else if (std::ranges::count(kVariadics, op) > 0) {
      TENON_CHECK(AppendVariadic(operation));
    } else if (op.starts_with("Greater")) {
      Append(operation, {Input(1), Input(0)});
    } else {
      std::vector<int> sources{Input(0)};
      for (size_t i = 1; op != "CastLike" && i < node_.inputs().size(); ++i)
        sources.push_back(Input(i));
      TENON_CHECK(ApplyAttributes(Append(operation, sources)));
    }
    chain_.instructions.back().type = TypeOf(node_.output(0)->type);
    NoteType(node_.output(0)->type);
    return std::move(chain_);
  }

 private:
  void NoteType(ElementType type) {
    using enum Chain::Domain;
    if (gpu::kFloats.Has(type)) chain_.domain = kFloats;
    if (gpu::kIntegers.Has(type) && chain_.domain == kEither) chain_.domain = kIntegers;
  }

  int Input(size_t i, const char* scalar_name = nullptr) {
    NoteType(node_.input(i)->type);
    return chain_.IndexOf({node_.input(i), scalar_name});
  }
  int Latest() { return chain_.instructions.empty() ? Input(0) : Instruction::kPrevious; }

  Instruction& Append(Operation operation, const std::vector<int>& sources) {
    Instruction added{.operation = operation, .type = TypeOf(PartialType(node_.output(0)->type))};
    std::ranges::copy(sources, added.sources);
    return chain_.instructions.emplace_back(added);
  }

  // A bound that is left out is the largest finite number.
  void AppendClip() {
    const bool has_low = node_.input(1) != nullptr;
    const bool has_high = node_.input(2) != nullptr;
    if (kFloats.Has(node_.input(0)->type) && !(has_low && has_high)) {
      Append(kActivation, {Latest()}).activation = {kit::Activation::Kind::kClip,
                                                    has_low ? -INFINITY : -FLT_MAX,
                                                    has_high ? INFINITY : FLT_MAX};
    }
    if (has_low) Append(kMax, {Latest(), Input(1, "min")});
    if (has_high) Append(kMin, {Latest(), Input(2, "max")});
    if (chain_.instructions.empty()) Append(kCopy, {Latest()});
  }

  Status AppendVariadic(Operation operation) {
    for (size_t i = 1; i < node_.inputs().size(); ++i) Append(operation, {Latest(), Input(i)});
    if (node_.op == "Mean") {
      TENON_TRY(const int64_t count,
                node_.attributes().Int(kCountAttribute, std::ssize(node_.inputs())));
      Append(kDivByAlpha, {Latest()}).activation.alpha = static_cast<float>(count);
    }
    if (chain_.instructions.empty()) Append(kCopy, {Latest()});
    return {};
  }

  Status ApplyAttributes(Instruction& instruction) const {
    const Attributes& attributes = node_.attributes();
    float& alpha = instruction.activation.alpha;
    float& beta = instruction.activation.beta;
    const Operation operation = instruction.operation;
    if (operation == kActivation) {
      return kit::IndexOfChoice(attributes, "approximate", {"none", "tanh"}).status();
    }
    if (operation == kCelu || operation == kThresholdedRelu) {
      TENON_TRY(alpha, attributes.Float("alpha", 1));
      if (operation == kCelu && alpha == 0) {
        return InvalidModel("attribute \"alpha\": expected a divisor, found 0");
      }
    } else if (operation == kShrink) {
      TENON_TRY(alpha, attributes.Float("lambd", 0.5F));
      TENON_TRY(beta, attributes.Float("bias", 0));
    } else if (operation == kIsInf) {
      TENON_TRY(alpha, attributes.Bool("detect_positive", true));
      TENON_TRY(beta, attributes.Bool("detect_negative", true));
    } else if (operation == kShiftLeft) {
      TENON_TRY(const int side, kit::IndexOfChoice(attributes, "direction", {"LEFT", "RIGHT"}));
      if (side == 1) instruction.operation = kShiftRight;
    } else if (operation == kTruncatedMod) {
      TENON_TRY(const bool truncated, attributes.Bool("fmod", false));
      if (!truncated && kFloats.Has(node_.input(0)->type)) {
        return InvalidModel("attribute \"fmod\": expected 1 for floating-point inputs, found 0");
      }
      if (!truncated) instruction.operation = kFlooredMod;
    }
    return {};
  }

  const kit::Graph& graph_;
  const Node& node_;
  Chain chain_;
};

Status LowerElementwise(Lowering& op) {
  if (op.node().op.starts_with("Cast") && op.input(0)->type == op.output(0)->type) {
    return kit::LowerIdentity(op);
  }
  TENON_TRY(const Chain chain, Translator(op.graph(), op.node()).Translate());
  return chain.Lower(op);
}

// Combines the inputs in groups, until one chain can take what is left.
Status ShortenVariadic(kit::Graph& graph, Node& node) {
  constexpr size_t kMost = ChainArgs::kMostInputs;
  TENON_CHECK(Lowering(graph, node, false).ExpectEveryInput());
  if (node.inputs().size() <= kMost) return {};
  std::vector<Value*> left(node.inputs().begin(), node.inputs().end());
  const int64_t count = std::ssize(left);
  while (left.size() > kMost) {
    TENON_TRY(Value* const partial, graph.AddValue(PartialType(node.output(0)->type)));
    graph.InsertBefore(
        node, {node.op == "Mean" ? "Sum" : node.op, {left.end() - kMost, left.end()}, {partial}});
    left.resize(left.size() - kMost);
    left.push_back(partial);
  }
  graph.Replace(node, {node.op, std::move(left), {node.output(0)}}).SetInt(kCountAttribute, count);
  return {};
}

Status AcceptPow(const TenonNode& node) {
  if (kFloats.Has(plugin::ElementTypeOf(*node.inputs[0]))) return {};
  return kit::ExpectType(plugin::ElementTypeOf(*node.inputs[1]), kIntegers)
      .In("an integer's exponent");
}

bool IsReadOnlyBy(const Value& value, const Node& node) {
  return !value.is_output &&
         std::ranges::count(value.consumers(), &node) == std::ssize(value.consumers());
}

}  // namespace

void FuseChains(kit::Graph& graph) {
  std::unordered_map<const Node*, Chain> chains;
  for (Node* node : graph.Nodes()) {
    if (DefinitionOf(*node) == nullptr) continue;
    // A faulty node fails when it is lowered.
    const Result<Chain> own = Translator(graph, *node).Translate();
    if (!own.ok()) continue;
    chains.emplace(node, *own);
    for (const Chain::Source& input : own->inputs) {
      Node* const before = input.value->producer();
      if (!chains.contains(before) || !IsReadOnlyBy(*input.value, *node)) continue;
      std::optional<Chain> joined = chains.at(before).Then(*input.value, *own);
      if (!joined) continue;
      kit::NodeSpec spec{"Chain", {}, {node->output(0)}};
      for (const Chain::Source& source : joined->inputs) spec.inputs.push_back(source.value);
      const std::string label =
          (before->label.empty() ? before->op : before->label) + "+" + node->op;
      Node& fused = graph.Replace(*node, std::move(spec), {&before, 1});
      fused.label = label;
      fused.lower = [chain = *joined](Lowering& op) { return chain.Lower(op); };
      chains.emplace(&fused, *std::move(joined));
      break;
    }
  }
}

void AddElementwise(OpTable& ops) {
  for (const auto& [op, since, types, operation] : kDefinitions) {
    ops.Add(op, Since{since}, types, LowerElementwise, operation == kPow ? AcceptPow : nullptr);
  }
  for (const char* op : kVariadics) ops.SetRewrite(op, ShortenVariadic);
}

}  // namespace tenon::gpu
