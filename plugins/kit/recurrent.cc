#include "kit/recurrent.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "kit/op_table.h"
#include "kit/shapes.h"

namespace tenon::kit {
namespace {

using Kind = GateFunction::Kind;

struct Definition {
  std::string_view name;
  GateFunction defaults;
  int parameters;  // How many of alpha and beta it takes from the node's lists.
};

constexpr Definition kDefinitions[] = {
    {"Relu", {Kind::kRelu}, 0},
    {"Tanh", {Kind::kTanh}, 0},
    {"Sigmoid", {Kind::kSigmoid}, 0},
    {"Affine", {Kind::kAffine, 1, 0}, 2},
    {"LeakyRelu", {Kind::kLeakyRelu, 0.01f}, 1},
    {"ThresholdedRelu", {Kind::kThresholdedRelu, 1}, 1},
    {"ScaledTanh", {Kind::kScaledTanh, 1, 1}, 2},
    {"HardSigmoid", {Kind::kHardSigmoid, 0.2f, 0.5f}, 2},
    {"Elu", {Kind::kElu, 1}, 1},
    {"Softsign", {Kind::kSoftsign}, 0},
    {"Softplus", {Kind::kSoftplus}, 0},
};

// Some converters write the names in lower case.
Result<Definition> FindDefinition(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  std::string known;
  for (const Definition& definition : kDefinitions) {
    if (std::ranges::equal(definition.name, name, same_letter)) return definition;
    AppendItem(known, definition.name);
  }
  return InvalidModel(R"(attribute "activations": expected one of {}, found "{}")", known, name);
}

std::vector<std::string> DefaultFunctions(Cell cell) {
  if (cell == Cell::kRnn) return {"Tanh"};
  if (cell == Cell::kGru) return {"Sigmoid", "Tanh"};
  return {"Sigmoid", "Tanh", "Tanh"};
}

Result<std::vector<GateFunction>> ParseFunctions(const Attributes& attributes, Cell cell,
                                                 size_t directions) {
  const std::vector<std::string> defaults = DefaultFunctions(cell);
  const size_t count = defaults.size() * directions;
  TENON_TRY(std::vector<std::string> names, attributes.Strings("activations"));
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) names.push_back(defaults[i % defaults.size()]);
  }
  // The default in RNN's schema has two names, whatever the direction.
  if (cell == Cell::kRnn && names.size() == 2) names.resize(count);
  if (names.size() != count) {
    return InvalidModel("attribute \"activations\": expected a list of length {}, found {}", count,
                        names.size());
  }

  TENON_TRY(const std::vector<float> alphas, attributes.Floats("activation_alpha"));
  TENON_TRY(const std::vector<float> betas, attributes.Floats("activation_beta"));
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : names) {
    TENON_TRY(const Definition definition, FindDefinition(name));
    GateFunction& function = functions.emplace_back(definition.defaults);
    if (definition.parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (definition.parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

}  // namespace

double GateFunction::operator()(double x) const {
  switch (kind) {
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x < alpha ? 0 : x;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

Result<RecurrentAttributes> RecurrentAttributes::Parse(const Attributes& attributes, Cell cell) {
  RecurrentAttributes parsed{cell};
  TENON_TRY(parsed.direction, ParseChoice<Direction>(attributes, "direction",
                                                     {"forward", "reverse", "bidirectional"}));
  if (attributes.Has("hidden_size")) {
    TENON_TRY(parsed.hidden_size, attributes.Int("hidden_size"));
  }
  if (attributes.Has("clip")) {
    TENON_TRY(parsed.clip, attributes.Float("clip"));
    if (!(*parsed.clip > 0)) {
      return InvalidModel("attribute \"clip\": expected a positive number, found {}", *parsed.clip);
    }
  }
  TENON_TRY(parsed.functions, ParseFunctions(attributes, cell, parsed.directions()));
  TENON_TRY(const int64_t layout, attributes.Int("layout", 0));
  if (layout != 0 && layout != 1) {
    return InvalidModel("attribute \"layout\": expected 0 or 1, found {}", layout);
  }
  parsed.batch_first = layout == 1;
  TENON_TRY(parsed.input_forget, attributes.Bool("input_forget", false));
  TENON_TRY(parsed.linear_before_reset, attributes.Bool("linear_before_reset", false));
  return parsed;
}

Result<RecurrentSizes> RecurrentAttributes::Prepare(PrepareContext& context, int64_t hidden) const {
  const Dims x = context.input(RecurrentInput::kX).shape();
  TENON_CHECK(ExpectRank("X", x, 3));
  const int64_t steps = x[batch_first ? 1 : 0];
  const int64_t batch = x[batch_first ? 0 : 1];
  // No buffer that a cell needs is larger than this.
  TENON_CHECK(CountElements(Shape{steps + 1, batch + 1, 2 * gates(), hidden})
                  .In("hidden size {}", hidden)
                  .status());

  const auto expect = [&](size_t input, std::string_view name, const Shape& shape) {
    return context.input(input) ? ExpectShape(name, context.input(input).shape(), shape) : Status();
  };
  const Shape state =
      batch_first ? Shape{batch, directions(), hidden} : Shape{directions(), batch, hidden};
  TENON_CHECK(expect(RecurrentInput::kBias, "B", {directions(), 2 * gates() * hidden}));
  TENON_CHECK(expect(RecurrentInput::kLengths, "sequence_lens", {batch}));
  TENON_CHECK(expect(RecurrentInput::kInitialH, "initial_h", state));
  TENON_CHECK(expect(RecurrentInput::kInitialC, "initial_c", state));
  TENON_CHECK(expect(RecurrentInput::kPeepholes, "P", {directions(), 3 * hidden}));

  Shape y = state;
  y.insert(y.begin() + (batch_first ? 1 : 0), steps);
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.SetOutputShape(i, i == RecurrentOutput::kY ? y : state);
  }
  return RecurrentSizes{steps, batch, x[2], hidden, directions(), batch_first};
}

}  // namespace tenon::kit
