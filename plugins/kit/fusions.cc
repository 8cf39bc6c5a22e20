#include "kit/fusions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kit/activation.h"
#include "kit/matcher.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

constexpr Capture x{"x"};

// ---- Formulas, in all the ways that they are spelled ----

Pattern Plus(const Pattern& a, const Pattern& b) { return Op("Add", AnyOrder(a, b)); }
Pattern Times(const Pattern& a, const Pattern& b) { return Op("Mul", AnyOrder(a, b)); }
Pattern Square(const Pattern& a) { return Either({Op("Pow", a, 2.0), Op("Mul", a, a)}); }

Pattern Scaled(const Pattern& a, double factor) {
  return Either({Times(a, factor), Op("Div", a, 1 / factor)});
}

// a * b * factor, in any association.
Pattern Scaled(const Pattern& a, const Pattern& b, double factor) {
  return Either(
      {Scaled(Times(a, b), factor), Times(Scaled(a, factor), b), Times(a, Scaled(b, factor))});
}

Verdict XHasFusedType(const Match& m) { return RequireFusedType(m.graph(), m[x]); }

// ---- Activations ----

// x * (1 + curve) / 2
Pattern Gated(const Pattern& curve) {
  return Either({Scaled(x, Plus(curve, 1.0), 0.5), Times(x, Plus(Scaled(curve, 0.5), 0.5))});
}

// sqrt(2 / pi) * (x + 0.044715 * x^3)
Pattern GeluCubic() {
  constexpr double kOuter = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kInner = 0.044715;
  const auto square = [](double k) {
    return Either({Scaled(Square(x), k), Times(Scaled(x, k), x)});
  };
  const auto cube = [&](double k) {
    return Either({Scaled(Op("Pow", x, 3.0), k), Scaled(Square(x), x, k), Times(square(k), x)});
  };
  return Either({Scaled(Plus(x, cube(kInner)), kOuter),
                 Scaled(x, Plus(square(kInner), 1.0), kOuter),
                 Times(x, Plus(square(kInner * kOuter), kOuter)),
                 Plus(Scaled(x, kOuter), cube(kInner * kOuter))});
}

std::vector<Fusion> ActivationFusions() {
  static constexpr Capture alpha{"alpha"}, gate{"gate"};
  const Pattern relu6 = Op("Clip", Plus(x, 3.0), 0.0, 6.0);
  return {
      {.name = "GELU",
       .pattern = Gated(Op("Erf", Scaled(x, 1 / std::numbers::sqrt2))),
       .guard = XHasFusedType,
       .replacement = [](Match& m) { m.ReplaceWith("Gelu", {m[x]}); }},
      {.name = "tanh GELU",
       .pattern = Gated(Op("Tanh", GeluCubic())),
       .guard = XHasFusedType,
       .replacement =
           [](Match& m) { m.ReplaceWith("Gelu", {m[x]}).SetString("approximate", "tanh"); }},
      {.name = "Swish",
       .pattern = Times(x, Op("Sigmoid", Either({x, Times(x, Scalar(alpha))}))),
       .guard =
           [](const Match& m) {
             if (m[alpha] != nullptr && !m.graph().ScalarOf(m[alpha]))
               return Decline("alpha is not constant");
             return XHasFusedType(m);
           },
       .replacement =
           [](Match& m) {
             const auto value = static_cast<float>(m.graph().ScalarOf(m[alpha]).value_or(1));
             m.ReplaceWith("Swish", {m[x]}).SetFloat("alpha", value);
           }},
      {.name = "Mish",
       .pattern = Times(x, Op("Tanh", Op("Softplus", x))),
       .guard = XHasFusedType,
       .replacement = [](Match& m) { m.ReplaceWith("Mish", {m[x]}); }},
      {.name = "HardSigmoid",
       .pattern = Scaled(relu6, 1.0 / 6),
       .guard = XHasFusedType,
       .replacement =
           [](Match& m) { m.ReplaceWith("HardSigmoid", {m[x]}).SetFloat("alpha", 1.0f / 6); }},
      {.name = "HardSwish",
       .pattern = Scaled(x, relu6, 1.0 / 6),
       .guard = XHasFusedType,
       .replacement = [](Match& m) { m.ReplaceWith("HardSwish", {m[x]}); }},
      {.name = "HardSwish",
       .pattern = Times(x, Op("HardSigmoid", x).As(gate)),
       .guard = XHasFusedType,
       .replacement =
           [](Match& m) {
             const Activation hard_sigmoid = *ActivationOf(m.graph(), m.node(gate));
             Node& node = m.ReplaceWith("HardSwish", {m[x]});
             node.SetFloat("alpha", hard_sigmoid.alpha);
             node.SetFloat("beta", hard_sigmoid.beta);
           }},
  };
}

// ---- LayerNorm ----

constexpr Capture scale{"scale"}, bias{"bias"}, norm{"norm"};

// How many axes a ReduceMean averages, provided that they are the last ones and that it keeps them.
Result<int64_t> TrailingAxes(const Graph& graph, const Node& mean) {
  TENON_TRY(const bool keeps_dims, mean.attributes().Bool("keepdims", true));
  if (!keeps_dims) return Decline("a mean drops its axes");
  std::optional<std::vector<int64_t>> axes = graph.IntsOf(mean.input(1));
  if (!axes || axes->empty()) return Decline("a mean has no constant axes");
  if (const std::optional<Shape>& shape = mean.input(0)->shape) {
    TENON_TRY(*axes, NormalizeAxes(*axes, std::ssize(*shape)));
    for (int64_t& axis : *axes) axis -= std::ssize(*shape);
  }
  std::sort(axes->begin(), axes->end());
  Shape last(axes->size());
  std::iota(last.begin(), last.end(), -std::ssize(last));
  if (*axes != last) return Decline("expected a mean over axes {}, found {}", last, *axes);
  return std::ssize(last);
}

// How many axes a LayerNormalization covers.
Result<int64_t> TrailingAxes(const Node& layer_norm) {
  const std::optional<Shape>& shape = layer_norm.input(0)->shape;
  if (!shape) return Decline("the rank is unknown");
  TENON_TRY(int64_t axis, layer_norm.attributes().Int("axis", -1));
  TENON_TRY(axis, NormalizeAxis(axis, std::ssize(*shape)));
  return std::ssize(*shape) - axis;
}

bool EndAlike(const Value& a, const Value& b, size_t axes) {
  return a.shape && b.shape && a.shape->size() >= axes && b.shape->size() >= axes &&
         ProvablyEqual(Dims(*a.shape).last(axes), Dims(*b.shape).last(axes));
}

// Accepts a scale or a bias that is one row of `data`, and so cannot enlarge it.
Verdict RequireRow(const Value& row, const Value& data, int64_t axes) {
  if (EndAlike(row, data, axes) && row.shape->size() <= data.shape->size() &&
      std::all_of(row.shape->begin(), row.shape->end() - axes,
                  [](int64_t dim) { return dim == 1; })) {
    return Accept();
  }
  return Decline("the scale or bias may differ in shape from the normalised axes");
}

Fusion LayerNormFromPrimitives() {
  static constexpr Capture mean{"mean"}, variance{"variance"}, epsilon{"epsilon"};
  const Pattern centered = Op("Sub", x, Op("ReduceMean", x, Rest()).As(mean));
  const Pattern padded =
      Plus(Op("ReduceMean", Square(centered), Rest()).As(variance), Scalar(epsilon));
  const Pattern deviation = Either({Op("Sqrt", padded), Op("Pow", padded, 0.5)});
  const Pattern inverse =
      Either({Op("Reciprocal", deviation), Op("Div", 1.0, deviation), Op("Pow", padded, -0.5)});
  const Pattern numerator = Either({centered, Times(centered, scale)});
  return {.name = "LayerNorm",
          .pattern = Either(
              {Op("Div", numerator, deviation), Times(numerator, inverse),
               Times(centered, Either({Times(inverse, scale), Op("Div", scale, deviation)}))}),
          .guard = [](const Match& m) -> Verdict {
            TENON_CHECK(XHasFusedType(m));
            if (!m.graph().ScalarOf(m[epsilon])) return Decline("epsilon is not constant");
            TENON_TRY(const int64_t axes, TrailingAxes(m.graph(), m.node(mean)));
            TENON_TRY(const int64_t variance_axes, TrailingAxes(m.graph(), m.node(variance)));
            if (axes != variance_axes)
              return Decline("the mean and the variance cover different axes");
            return m[scale] != nullptr ? RequireRow(*m[scale], *m[x], axes) : Accept();
          },
          .replacement =
              [](Match& m) {
                const int64_t axes = *TrailingAxes(m.graph(), m.node(mean));
                Node& node = m.ReplaceWith("LayerNormalization", {m[x], m[scale]});
                node.SetInt("axis", -axes);
                node.SetFloat("epsilon", static_cast<float>(*m.graph().ScalarOf(m[epsilon])));
              }};
}

// A Mul or an Add by `operand` after a LayerNormalization that has room for it.
Fusion LayerNormAffine(std::string_view name, Pattern pattern, Capture operand) {
  return {.name = name,
          .pattern = std::move(pattern),
          .guard = [=](const Match& m) -> Verdict {
            TENON_CHECK(XHasFusedType(m));
            TENON_TRY(const int64_t axes, TrailingAxes(m.node(norm)));
            return RequireRow(*m[operand], *m[x], axes);
          },
          .replacement =
              [](Match& m) {
                m.ReplaceWith("LayerNormalization", {m[x], m[scale], m[bias]}, &m.node(norm));
              }};
}

Fusion AddLayerNorm() {
  static constexpr Capture residual{"residual"};
  return {
      .name = "Add and LayerNorm",
      .pattern = Op("LayerNormalization", Op("Add", x, residual), Optional(scale), Optional(bias)),
      .guard = [](const Match& m) -> Verdict {
        TENON_CHECK(XHasFusedType(m));
        TENON_TRY(const int64_t axes, TrailingAxes(m.root()));
        if (EndAlike(*m[x], *m[residual], axes)) return Accept();
        return Decline("the sum may broadcast along a normalised axis");
      },
      .replacement =
          [](Match& m) {
            const int64_t axes = *TrailingAxes(m.root());
            m.ReplaceWith(kAddLayerNorm, {m[x], m[scale], m[bias], m[residual]}, &m.root())
                .SetInt("axis", -axes);
          }};
}

}  // namespace

void FuseActivations(Graph& graph) { Fuse(graph, ActivationFusions()); }

void FuseLayerNorm(Graph& graph) {
  const Pattern bare = Op("LayerNormalization", x).As(norm);
  const Pattern unbiased = Op("LayerNormalization", x, Optional(scale)).As(norm);
  Fuse(graph,
       {LayerNormFromPrimitives(), LayerNormAffine("LayerNorm's scale", Times(bare, scale), scale),
        LayerNormAffine("LayerNorm's bias", Plus(unbiased, bias), bias)});
}

void FuseAddLayerNorm(Graph& graph) { Fuse(graph, {AddLayerNorm()}); }

}  // namespace tenon::kit
