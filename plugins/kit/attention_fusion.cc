// Attention is fused from the inside out: first the two products and the softmax, then the scalings
// and transposes around them, one at a time. Reshapes cost nothing and stay as they are.
#include <numeric>

#include "kit/fusions.h"
#include "kit/matcher.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

constexpr Capture x{"x"}, attention{"attention"}, transpose{"transpose"};
constexpr Capture factor{"factor"}, divisor{"divisor"};
constexpr Capture kOperands[] = {{"Q"}, {"K"}, {"V"}};
constexpr size_t kQ = 0, kK = 1, kV = 2, kResult = 3;

Pattern Scaled(const Pattern& a) {
  return Either({Op("Mul", AnyOrder(a, Scalar(factor))), Op("Div", a, Scalar(divisor))});
}

// Gives `node` the scalar that Scaled found, if any.
void AddScalar(const Match& m, Node& node) {
  if (m[factor] == nullptr && m[divisor] == nullptr) return;
  Shape exponents = *node.attributes().Ints("exponents");
  exponents.push_back(m[factor] != nullptr ? 1 : -1);
  node.SetInts("exponents", exponents);
  node.SetInput(node.inputs().size(), m[factor] != nullptr ? m[factor] : m[divisor]);
}

std::vector<Value*> InputsOf(const Node& node) {
  return {node.inputs().begin(), node.inputs().end()};
}

// The attention node, with `pattern` as one of its operands.
Pattern WithOperand(size_t operand, const Pattern& pattern) {
  std::vector<Pattern> inputs(kOperands, kOperands + operand);
  inputs.insert(inputs.end(), {pattern, Rest()});
  return Op(kAttention, inputs);
}

// Makes the root read x in place of an operand.
Node& Bypass(Match& m, size_t operand) {
  std::vector<Value*> inputs = InputsOf(m.root());
  inputs[operand] = m[x];
  return m.ReplaceWith(kAttention, std::move(inputs), &m.root());
}

Shape Identity(size_t rank) {
  Shape perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

Result<Shape> PermOf(const Node& node) {
  const std::optional<Shape>& shape = node.input(0)->shape;
  if (!shape) return Decline("the rank is unknown");
  const Shape identity = Identity(shape->size());
  if (!node.attributes().Has("perm")) return Shape(identity.rbegin(), identity.rend());
  TENON_TRY(Shape perm, node.attributes().Ints("perm"));
  if (!std::is_permutation(perm.begin(), perm.end(), identity.begin(), identity.end())) {
    return Decline("{} is no permutation of {} axes", perm, shape->size());
  }
  return perm;
}

// The permutation of an operand, or of the result, once the matched Transpose is part of it.
Result<Shape> JoinedPerm(const Match& m, size_t operand) {
  TENON_TRY(Shape first, PermOf(m.node(transpose)));
  TENON_TRY(Shape second, m.node(attention).attributes().Ints(kAttentionPerms[operand]));
  if (second.empty()) second = Identity(first.size());
  if (first.size() < 2 || second.size() != first.size()) return Decline("the ranks disagree");
  if (operand == kResult) std::swap(first, second);
  for (int64_t& axis : second) axis = first[axis];
  if ((operand == kQ || operand == kResult) && second.back() != std::ssize(second) - 1) {
    return Decline("the transpose moves the last axis");
  }
  return second;
}

Fusion Core() {
  static constexpr Capture mask{"mask"}, softmax{"softmax"}, where{"where"};
  static constexpr Capture kept{"kept"}, filled{"filled"}, fill{"fill"};
  const Pattern product = Op("MatMul", kOperands[kQ], kOperands[kK]);
  const Pattern scaled = Either({Scaled(product), product});
  const Pattern scores = Either(
      {scaled, Op("Where", kept, scaled, Scalar(fill)), Op("Where", filled, Scalar(fill), scaled)});
  const Pattern weights =
      Op("Softmax", Either({Op("Add", AnyOrder(scores, mask)), scores})).As(softmax);
  const Pattern guarded = Op("Where", Op("IsNaN", weights), 0.0, weights).As(where);
  return {.name = "attention",
          .pattern = Op("MatMul", Either({guarded, weights}), kOperands[kV]),
          .guard = [](const Match& m) -> Verdict {
            TENON_CHECK(RequireFusedType(m.graph(), m[softmax]));
            for (const Capture operand : kOperands) {
              const std::optional<Shape>& shape = m[operand]->shape;
              if (!shape || shape->size() < 2) return Decline("{} may be a vector", operand.name);
            }
            if (m[kOperands[kK]]->is_constant || m[kOperands[kV]]->is_constant) {
              return Decline("K or V is a weight, which is better packed once");
            }
            TENON_TRY(const int64_t axis, m.node(softmax).attributes().Int("axis", -1));
            const std::optional<Shape>& shape = m.node(softmax).input(0)->shape;
            if (axis == -1 || (shape && axis == std::ssize(*shape) - 1)) return Accept();
            return Decline("expected a softmax along the last axis, found axis {}", axis);
          },
          .replacement =
              [](Match& m) {
                Node& node = m.ReplaceWith(
                    kAttention, {m[kOperands[kQ]], m[kOperands[kK]], m[kOperands[kV]], m[mask],
                                 m[kept] != nullptr ? m[kept] : m[filled], m[fill]});
                node.SetInt("fill_if", m[filled] != nullptr ? 1 : 0);
                node.label = "Attention";
                node.SetInt("zero_nans", m[where] != nullptr ? 1 : 0);
                AddScalar(m, node);
              }};
}

Fusion ScaledOperand(size_t operand) {
  return {.name = "attention's scale",
          .pattern = WithOperand(operand, Scaled(x)),
          .guard =
              [](const Match& m) {
                const bool has_room =
                    m.root().attributes().Ints("exponents")->size() < kMostAttentionScalars;
                return has_room ? Accept() : Decline("it has all the scalars that it can take");
              },
          .replacement = [=](Match& m) { AddScalar(m, Bypass(m, operand)); }};
}

Fusion TransposedOperand(size_t operand) {
  return {.name = "attention's strides",
          .pattern = WithOperand(operand, Op("Transpose", x).As(transpose)).As(attention),
          .guard = [=](const Match& m) { return JoinedPerm(m, operand).status(); },
          .replacement =
              [=](Match& m) {
                const Shape perm = *JoinedPerm(m, operand);
                Bypass(m, operand).SetInts(kAttentionPerms[operand], perm);
              }};
}

Fusion TransposedResult() {
  return {
      .name = "attention's strides",
      .pattern = Op("Transpose", Op(kAttention, Rest()).As(attention)).As(transpose),
      .guard = [](const Match& m) { return JoinedPerm(m, kResult).status(); },
      .replacement =
          [](Match& m) {
            const Shape perm = *JoinedPerm(m, kResult);
            const Node& old = m.node(attention);
            m.ReplaceWith(kAttention, InputsOf(old), &old).SetInts(kAttentionPerms[kResult], perm);
          }};
}

Shape SwapLastTwo(Shape dims) {
  std::swap(dims.end()[-1], dims.end()[-2]);
  return dims;
}

// Some exporters transpose K by way of rank 3: merge the leading axes, swap, and split again.
Fusion TransposeBetweenReshapes() {
  static constexpr Capture merged{"merged"};
  return {
      .name = "one Transpose",
      .pattern =
          Op("Reshape", Op("Transpose", Op("Reshape", x, Rest()).As(merged)).As(transpose), Rest()),
      .guard = [](const Match& m) -> Verdict {
        TENON_TRY(const Shape perm, PermOf(m.node(transpose)));
        if (perm.size() < 2 || perm != SwapLastTwo(Identity(perm.size()))) {
          return Decline("expected a swap of the last two axes, found {}", perm);
        }
        const std::optional<Shape>& before = m[x]->shape;
        const std::optional<Shape>& after = m.root().output(0)->shape;
        if (before && after && before->size() >= 2 && ProvablyEqual(SwapLastTwo(*before), *after) &&
            ProvablyEqual(Dims(*before).last(2), Dims(*m[merged]->shape).last(2))) {
          return Accept();
        }
        return Decline("the reshapes may not undo each other");
      },
      .replacement =
          [](Match& m) {
            m.ReplaceWith("Transpose", {m[x]})
                .SetInts("perm", SwapLastTwo(Identity(m[x]->shape->size())));
          }};
}

}  // namespace

void FuseAttention(Graph& graph) {
  Fuse(graph,
       {TransposeBetweenReshapes(), Core(), ScaledOperand(kQ), ScaledOperand(kK),
        TransposedOperand(kQ), TransposedOperand(kK), TransposedOperand(kV), TransposedResult()});
}

}  // namespace tenon::kit
