#include "kit/fused_spellings.h"

#include <tenon/plugin/graph.h>

#include <algorithm>
#include <numeric>

#include "kit/schema.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

constexpr TypeVariable kT{kFloats};
constexpr TypeVariable kScale{kFloats};
constexpr TypeVariable kStatistic{kTypes<float, double>};

// What is known of two shapes broadcast together. They may hold symbols.
std::optional<Shape> Broadcast(std::optional<Dims> a, std::optional<Dims> b) {
  if (!a || !b) return std::nullopt;
  if (a->size() < b->size()) std::swap(a, b);
  Shape shape = ToShape(*a);
  for (size_t i = 0; i < b->size(); ++i) {
    int64_t& dim = shape[a->size() - b->size() + i];
    const int64_t other = (*b)[i];
    if (dim == 1 || other > 1) {
      dim = other;
    } else if (other != 1 && other != dim && dim < 1) {
      dim = TENON_UNKNOWN;
    }
  }
  return shape;
}

// The `refine` of an operator whose first output is like all its inputs broadcast together.
Status LikeAllInputs(const TenonNode& node, std::vector<OutputType>& outputs) {
  outputs[0].shape = Shape();
  for (const TenonValueInfo* input : plugin::Inputs(node)) {
    if (input != nullptr)
      outputs[0].shape = Broadcast(outputs[0].shape, plugin::StaticShapeOf(*input));
  }
  return {};
}

// Builds the nodes that replace `root`, each of which takes the result of the one before.
class Chain {
 public:
  Chain(Graph& graph, Node& root, Value* start) : graph_(graph), root_(root), value_(start) {}

  Value* value() const { return value_; }

  // The new node's result has the type of the root's first input, and `shape`.
  Result<Node*> Then(std::string op, std::vector<Value*> more_inputs, std::optional<Shape> shape) {
    more_inputs.insert(more_inputs.begin(), value_);
    TENON_TRY(value_, graph_.AddValue(root_.input(0)->type, std::move(shape)));
    return &graph_.InsertBefore(root_, {std::move(op), std::move(more_inputs), {value_}});
  }
  // The same, where the shape stays.
  Result<Node*> Then(std::string op, std::vector<Value*> more_inputs = {}) {
    return Then(std::move(op), std::move(more_inputs), value_->shape);
  }

  Status Scale(float factor) {
    if (factor == 1) return {};
    TENON_TRY(Value* const scalar, graph_.AddFloats(value_->type, {}, {&factor, 1}));
    return Then("Mul", {scalar}).status();
  }

  // Does nothing for a bias that is left out.
  Status AddBias(Value* bias, std::string_view name) {
    if (bias == nullptr) return {};
    TENON_CHECK(ExpectRow(*bias, name));
    return Add(bias).status();
  }

  Result<Node*> Add(Value* addend) {
    return Then("Add", {addend}, Broadcast(value_->shape, addend->shape));
  }

  // Checks, as far as shapes are known, that `row` is as long as the last axis.
  Status ExpectRow(const Value& row, std::string_view name) const {
    if (!row.shape) return {};
    TENON_CHECK(ExpectRank(name, *row.shape, 1));
    const std::optional<Shape>& shape = value_->shape;
    if (!shape || (!shape->empty() && (shape->back() < 0 || row.shape->back() < 0))) return {};
    return ExpectShape(name, *row.shape, Dims(*shape).last(shape->empty() ? 0 : 1));
  }

  // Gives the last node the root's outputs, and removes the root.
  void Finish() {
    Node& last = *value_->producer();
    const std::vector<Value*> outputs(root_.outputs().begin(), root_.outputs().end());
    graph_.Remove(root_);
    for (size_t i = 0; i < outputs.size(); ++i) last.SetOutput(i, outputs[i]);
  }

 private:
  Graph& graph_;
  Node& root_;
  Value* value_;
};

// ---- Activations ----

const Schema kGelu{kMicrosoft, "Gelu", {{"X", kT}}, {{"Y", kT}}, LikeFirstInput};
const Schema kBiasGelu{kMicrosoft, "BiasGelu", {{"A", kT}, {"B", kT}}, {{"C", kT}}, LikeAllInputs};
const Schema kFastGelu{
    kMicrosoft, "FastGelu", {{"X", kT}, {"bias", kT, kOptional}}, {{"Y", kT}}, LikeAllInputs};
const Schema kQuickGelu{kMicrosoft, "QuickGelu", {{"X", kT}}, {{"Y", kT}}, LikeFirstInput};

Status RewriteGelu(Graph& graph, Node& node) {
  const bool is_fast = node.op.ends_with("FastGelu");
  Chain chain(graph, node, node.input(0));
  TENON_CHECK(chain.AddBias(node.input(1), is_fast ? "bias" : "B"));
  TENON_TRY(Node* const gelu, chain.Then("Gelu"));
  if (is_fast) gelu->SetString("approximate", "tanh");
  chain.Finish();
  return {};
}

Status RewriteQuickGelu(Graph& graph, Node& node) {
  TENON_TRY(const float alpha, node.attributes().Float("alpha", 1.702f));
  graph.Replace(node, {"Swish", {node.input(0)}, {node.output(0)}}).SetFloat("alpha", alpha);
  return {};
}

// ---- Products ----

// What FusedMatMul does to input 0 or 1 before it multiplies.
struct Transposition {
  static Result<Transposition> Parse(const Attributes& attributes, size_t input) {
    Transposition parsed{input == 0 ? "A" : "B"};
    TENON_TRY(parsed.swaps, attributes.Bool("trans" + parsed.operand, false));
    TENON_TRY(parsed.moves_batch, attributes.Bool("transBatch" + parsed.operand, false));
    return parsed;
  }

  // Empty if nothing moves.
  Result<Shape> PermFor(Dims shape) const {
    if (moves_batch) TENON_CHECK(ExpectRankAtLeast(operand, shape, 3));
    if (shape.size() < 2 || !(swaps || moves_batch)) return Shape();
    Shape perm(shape.size());
    std::iota(perm.begin(), perm.end(), 0);
    if (moves_batch) std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
    if (swaps) std::swap(perm.end()[-1], perm.end()[-2]);
    return perm;
  }

  // The same as an Einsum, which needs no rank.
  std::string Equation() const {
    return Format("{}->{}", moves_batch ? "i...j" : "...ij", swaps ? "...ji" : "...ij");
  }

  std::string operand;
  bool swaps = false;        // The last two axes.
  bool moves_batch = false;  // Whether the rows are the first axis.
};

Shape Permuted(Dims shape, Dims perm) {
  Shape result = ToShape(shape);
  for (size_t i = 0; i < perm.size(); ++i) result[i] = shape[perm[i]];
  return result;
}

Status RefineMatMul(const TenonNode& node, std::vector<OutputType>& outputs) {
  Shape shapes[2];
  for (size_t i = 0; i < 2; ++i) {
    const std::optional<Dims> shape = plugin::StaticShapeOf(*node.inputs[i]);
    if (!shape || shape->size() < 2) return {};
    TENON_TRY(const auto transposition, Transposition::Parse(Attributes(node), i));
    TENON_TRY(const Shape perm, transposition.PermFor(*shape));
    shapes[i] = Permuted(*shape, perm);
  }
  auto& [a, b] = shapes;
  a.back() = b.end()[-2] = 1;
  outputs[0].shape = Broadcast(a, b);
  return {};
}

const Schema kFusedMatMul{
    kMicrosoft, "FusedMatMul", {{"A", kT}, {"B", kT}}, {{"Y", kT}}, RefineMatMul};
// Sparse tensors are dense by the time a provider sees them.
const Schema kSparseToDenseMatMul{
    kMicrosoft, "SparseToDenseMatMul", {{"A", kT}, {"B", kT}}, {{"Y", kT}}, RefineMatMul};

Result<Value*> TransposedOperand(Graph& graph, Node& node, size_t input) {
  const std::optional<Shape>& shape = node.input(input)->shape;
  TENON_TRY(const auto transposition, Transposition::Parse(node.attributes(), input));
  Chain chain(graph, node, node.input(input));
  if (!shape) {
    if (transposition.swaps || transposition.moves_batch) {
      TENON_TRY(Node* const einsum, chain.Then("Einsum"));
      einsum->SetString("equation", transposition.Equation());
    }
    return chain.value();
  }
  TENON_TRY(const Shape perm, transposition.PermFor(*shape));
  if (!perm.empty()) {
    TENON_TRY(Node* const transpose, chain.Then("Transpose", {}, Permuted(*shape, perm)));
    transpose->SetInts("perm", perm);
  }
  return chain.value();
}

Status RewriteMatMul(Graph& graph, Node& node) {
  if (node.input(0)->HasRank(2) && node.input(1)->HasRank(2)) {
    node.op = "Gemm";
    return {};
  }
  TENON_TRY(const float alpha, node.attributes().Float("alpha", 1));
  TENON_TRY(Value* const a, TransposedOperand(graph, node, 0));
  TENON_TRY(Value* const b, TransposedOperand(graph, node, 1));
  Chain chain(graph, node, a);
  TENON_CHECK(chain.Then("MatMul", {b}, node.output(0)->shape).status());
  TENON_CHECK(chain.Scale(alpha));
  chain.Finish();
  return {};
}

Status RefineGemm(const TenonNode& node, std::vector<OutputType>& outputs) {
  outputs[0].shape = Shape(2, TENON_UNKNOWN);
  return RefineMatMul(node, outputs);
}

const Schema kFusedGemm{
    kMicrosoft, "FusedGemm", {{"A", kT}, {"B", kT}, {"C", kT, kOptional}}, {{"Y", kT}}, RefineGemm};

Status AppendActivation(Chain& chain, const Attributes& attributes) {
  TENON_CHECK(
      IndexOfChoice(attributes, "activation",
                    {"Relu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "ScaledTanh",
                     "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"})
          .status());
  TENON_TRY(const std::string op, attributes.String("activation"));
  if (op == "ScaledTanh" || op == "ParametricSoftplus") {
    TENON_TRY(const float alpha, attributes.Float("activation_alpha"));
    TENON_TRY(const float beta, attributes.Float("activation_beta"));
    TENON_CHECK(chain.Scale(beta));
    TENON_CHECK(chain.Then(op == "ScaledTanh" ? "Tanh" : "Softplus").status());
    return chain.Scale(alpha);
  }
  TENON_TRY(Node* const activation, chain.Then(op));
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (!attributes.Has("activation_" + name)) continue;
    TENON_TRY(const float value, attributes.Float("activation_" + name));
    activation->SetFloat(name, value);
  }
  return {};
}

Status RewriteGemm(Graph& graph, Node& node) {
  Chain chain(graph, node, node.input(0));
  TENON_TRY(Node* const gemm,
            chain.Then("Gemm", {node.input(1), node.input(2)}, node.output(0)->shape));
  for (const char* name : {"transA", "transB"}) {
    TENON_TRY(const int64_t transposes, node.attributes().Int(name, 0));
    gemm->SetInt(name, transposes);
  }
  for (const char* name : {"alpha", "beta"}) {
    TENON_TRY(const float factor, node.attributes().Float(name, 1));
    gemm->SetFloat(name, factor);
  }
  TENON_CHECK(AppendActivation(chain, node.attributes()));
  chain.Finish();
  return {};
}

// ---- Normalisations ----

Status RefineSimplified(const TenonNode& node, std::vector<OutputType>& outputs) {
  TENON_TRY(const int64_t stash_type, Attributes(node).Int("stash_type", 1));
  if (stash_type == static_cast<int64_t>(ElementType::kFloat64)) {
    outputs[1].type = ElementType::kFloat64;
  }
  return LikeFirstInput(node, outputs);
}

const Schema kSimplified{"",
                         "SimplifiedLayerNormalization",
                         {{"X", kT}, {"scale", kScale}},
                         {{"Y", kScale}, {"inv_std_var", kStatistic, kOptional}},
                         RefineSimplified};

Status RewriteSimplified(Graph&, Node& node) {
  node.op = "RMSNormalization";
  if (Value* const inverse_deviation = node.output(1)) {
    node.SetOutput(1, nullptr);
    node.SetOutput(2, inverse_deviation);
  }
  return {};
}

Status RefineSkip(const TenonNode& node, std::vector<OutputType>& outputs) {
  TENON_CHECK(LikeAllInputs(node, outputs));
  outputs[3].shape = outputs[0].shape;
  return {};
}

const Schema kSkip{
    kMicrosoft,
    "SkipLayerNormalization",
    {{"input", kT}, {"skip", kT}, {"gamma", kT}, {"beta", kT, kOptional}, {"bias", kT, kOptional}},
    {{"output", kT},
     {"mean", kStatistic, kOptional},
     {"inv_std_var", kStatistic, kOptional},
     {"input_skip_bias_sum", kT, kOptional}},
    RefineSkip};

const Schema kSkipSimplified{kMicrosoft,
                             "SkipSimplifiedLayerNormalization",
                             {{"input", kT}, {"skip", kT}, {"gamma", kT}, {"bias", kT, kOptional}},
                             kSkip.outputs,
                             RefineSkip};

// The bias is added first, so that a matrix product before the node can take both sums.
Status RewriteSkip(Graph& graph, Node& node) {
  const bool centers = node.op.ends_with(kSkip.op_type);
  TENON_TRY(const float epsilon, node.attributes().Float("epsilon", 1e-12f));
  Value* const gamma = node.input(2);
  Value* const beta = centers ? node.input(3) : nullptr;
  Chain chain(graph, node, node.input(0));
  TENON_CHECK(chain.ExpectRow(*gamma, "gamma"));
  if (beta != nullptr) TENON_CHECK(chain.ExpectRow(*beta, "beta"));
  TENON_CHECK(chain.AddBias(node.input(centers ? 4 : 3), "bias"));
  TENON_TRY(Node* const add, chain.Add(node.input(1)));
  if (node.output(3) != nullptr) add->SetOutput(0, node.output(3));

  std::vector<Value*> outputs{node.output(0), node.output(1), node.output(2)};
  while (outputs.back() == nullptr) outputs.pop_back();
  graph
      .Replace(node, {centers ? "LayerNormalization" : "RMSNormalization",
                      {add->output(0), gamma, beta},
                      std::move(outputs)})
      .SetFloat("epsilon", epsilon);
  return {};
}

}  // namespace

void AddFusedSpellings(OpTable& ops) {
  ops.AddRewrite(kBiasGelu, RewriteGelu);
  ops.AddRewrite(kFastGelu, RewriteGelu);
  ops.AddRewrite(kFusedGemm, RewriteGemm);
  ops.AddRewrite(kFusedMatMul, RewriteMatMul);
  ops.AddRewrite(kGelu, RewriteGelu);
  ops.AddRewrite(kQuickGelu, RewriteQuickGelu);
  ops.AddRewrite(kSimplified, RewriteSimplified);
  ops.AddRewrite(kSkip, RewriteSkip);
  ops.AddRewrite(kSparseToDenseMatMul, RewriteMatMul);
  ops.AddRewrite(kSkipSimplified, RewriteSkip);
}

}  // namespace tenon::kit
