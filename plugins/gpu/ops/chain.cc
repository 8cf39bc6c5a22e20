#include "gpu/ops/chain.h"

#include <algorithm>

namespace tenon::gpu {
namespace {

struct ChainStep {
  ChainArgs args;
  std::vector<const char*> scalar_names;  // For each input.
  size_t element_size;
  bool may_fault;

  Result<Dims> ShapeOf(const PrepareContext& context, size_t input) const {
    if (scalar_names[input] == nullptr) return context.input(input).shape();
    TENON_CHECK(kit::ExpectOneElement(scalar_names[input], context.input(input)));
    return Dims();
  }

  // Makes the checks that the nodes would, one after another.
  Result<Shape> OutputShape(const PrepareContext& context) const {
    Shape previous;
    for (const Instruction& instruction : std::span(args.instructions, args.length)) {
      Shape shape;
      for (const int& source : instruction.sources) {
        if (source == Instruction::kUnused) continue;
        TENON_TRY(const Dims dims, source < 0 ? Result<Dims>(previous) : ShapeOf(context, source));
        if (instruction.operation == Operation::kPRelu && &source != instruction.sources) {
          TENON_CHECK(kit::ExpectBroadcastsTo("slope", dims, shape));
        }
        TENON_TRY(shape, kit::BroadcastShapes(shape, dims));
      }
      previous = std::move(shape);
    }
    return previous;
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const Shape shape, OutputShape(context));
    context.SetOutputShape(0, shape);
    ChainArgs placed = args;
    placed.count = ElementCount(shape);
    if (placed.count == 0) return Task();
    for (size_t i = 0; i < scalar_names.size(); ++i) {
      const Tensor input = context.input(i);
      TENON_TRY(placed.inputs[i].walk, BroadcastWalk(*ShapeOf(context, i), shape));
      if (input.element_count() == placed.count && ByteSize(input.type(), 1) == element_size) {
        context.AllowOverwrite(0, i);
      }
    }
    return [this, placed](RunContext& run) -> Status {
      ChainArgs bound = placed;
      for (size_t i = 0; i < scalar_names.size(); ++i) bound.inputs[i].tensor = In(run.input(i));
      bound.y = Out(run.output(0));
      if (may_fault) {
        TENON_TRY(bound.fault, FaultOf(run));
      }
      return Launched(RunChain(run.stream(), bound));
    };
  }
};

bool Divides(const Instruction& instruction) {
  using enum Operation;
  const Operation op = instruction.operation;
  return op == kDiv || op == kTruncatedMod || op == kFlooredMod || op == kPow;
}

}  // namespace

int Chain::IndexOf(Source source) {
  const auto found = std::ranges::find(inputs, source);
  const auto index = static_cast<int>(found - inputs.begin());
  if (found == inputs.end()) inputs.push_back(source);
  return index;
}

std::optional<Chain> Chain::Then(const kit::Value& result, const Chain& next) const {
  Chain joined = *this;
  if (domain == Domain::kEither) joined.domain = next.domain;
  if (next.domain != Domain::kEither && next.domain != joined.domain) return std::nullopt;
  // A float becomes an integer only as it is stored.
  if (joined.domain == Domain::kFloats && kIntegers.Has(result.type)) return std::nullopt;
  for (const Instruction& given : next.instructions) {
    for (int& source : joined.instructions.emplace_back(given).sources) {
      if (source < 0) continue;
      const Source& input = next.inputs[source];
      const bool is_result = input.value == &result;
      if (is_result && (&given != next.instructions.data() || input.scalar_name))
        return std::nullopt;
      source = is_result ? Instruction::kPrevious : joined.IndexOf(input);
    }
  }
  const bool fits = joined.inputs.size() <= ChainArgs::kMostInputs &&
                    joined.instructions.size() <= ChainArgs::kMostInstructions;
  return fits ? std::optional(std::move(joined)) : std::nullopt;
}

Status Chain::Lower(const Lowering& op) const {
  const bool on_integers = domain == Domain::kIntegers;
  ChainStep step{.args = {on_integers, static_cast<int>(instructions.size())},
                 .element_size = ByteSize(op.output(0)->type, 1),
                 .may_fault = on_integers && std::ranges::any_of(instructions, Divides)};
  std::ranges::copy(instructions, step.args.instructions);
  kit::EmitOptions options{.inputs = std::vector<const kit::Value*>()};
  for (const Source& input : inputs) {
    step.scalar_names.push_back(input.scalar_name);
    options.inputs->push_back(input.value);
  }
  return op.Emit(std::move(step), options);
}

Status ActivateInPlace(Stream stream, const kit::Activation& activation, Output y, int64_t count) {
  ChainArgs args{.length = 1, .y = y, .count = count};
  args.instructions[0] = {
      .operation = Operation::kActivation, .type = y.type, .activation = activation};
  args.instructions[0].sources[0] = 0;
  args.inputs[0] = {{y.data, y.type}, {1, {count}, {1}}};
  return Launched(RunChain(stream, args));
}

}  // namespace tenon::gpu
