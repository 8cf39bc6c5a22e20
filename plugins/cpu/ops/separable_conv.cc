#include "cpu/ops/separable_conv.h"

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/separable_convolution.h"
#include "cpu/ops/families.h"
#include "cpu/ops/float_conv.h"
#include "cpu/ops/scratch.h"

namespace tenon::cpu {
namespace {

using kit::Node;

constexpr size_t kMostStages = 3;
// Each stage has a bias, and the last has the residual.
enum Input : size_t { kX, kResidual, kFirstBias };

struct SeparableConv {
  Result<Task> operator()(PrepareContext& context) const {
    Shape shape = kit::ChannelsFirst(context.input(kX).shape());
    std::vector<PlacedFilters> placed;
    for (const FloatConv& stage : stages) {
      const Tensor bias = context.input(kFirstBias + placed.size());
      TENON_TRY(const kit::Window window, stage.attributes.Place(shape, stage.weight_shape, bias));
      shape = window.output_shape;
      placed.push_back({stage.filters, ImageWindow(shape[0], window.axes)});
    }
    shape = kit::ChannelsLast(shape);
    context.SetOutputShape(0, shape);
    if (const Tensor residual = context.input(kResidual)) {
      TENON_CHECK(kit::ExpectShape("residual", residual.shape(), shape));
    }
    if (ElementCount(shape) == 0) return Task();

    const auto separable = SeparableConvolution::Plan(isa, placed, context.thread_count());
    if (!separable) return OneAfterAnother(context, placed);
    const ScratchLayout scratch(context, 0, separable->ScratchSize());
    return [=, this](RunContext& run) {
      const auto operands = Bind(run);
      return run.pool().For(separable->part_count(), [&](int64_t part, int64_t worker) {
        separable->Run({operands.data(), stages.size()}, part, scratch.OfWorker(run, worker));
      });
    };
  }

  Task OneAfterAnother(PrepareContext& context, std::span<const PlacedFilters> placed) const {
    std::vector<Convolution> convolutions;
    std::array<size_t, kMostStages + 1> offsets{};  // Of each stage's output, in the scratch.
    size_t per_worker = 0;
    for (size_t i = 0; i < placed.size(); ++i) {
      const auto& [filters, window] = placed[i];
      offsets[i + 1] = offsets[i] + RoundUp(window.pixels() * filters.groups * filters.outputs,
                                            kLineBytes / sizeof(float));
      convolutions.emplace_back(isa, filters, window, context.thread_count());
      per_worker = std::max(per_worker, convolutions.back().ScratchSize());
    }
    const ScratchLayout scratch(context, offsets[placed.size() - 1] * sizeof(float), per_worker);
    return [=, this](RunContext& run) -> Status {
      auto operands = Bind(run);
      for (size_t i = 0; i < convolutions.size(); ++i) {
        if (i + 1 < convolutions.size()) {
          operands[i + 1].input = operands[i].output = run.scratch<float>() + offsets[i];
        }
        TENON_CHECK(run.pool().For(convolutions[i].part_count(), [&](int64_t part, int64_t worker) {
          convolutions[i].Run(operands[i], part, scratch.OfWorker(run, worker));
        }));
      }
      return {};
    };
  }

  // Gives every stage the step's input and output.
  std::array<ConvolutionOperands, kMostStages> Bind(const RunContext& run) const {
    std::array<ConvolutionOperands, kMostStages> operands{};
    for (size_t i = 0; i < stages.size(); ++i) {
      const Tensor residual = i + 1 == stages.size() ? run.input(kResidual) : Tensor();
      operands[i] = {
          run.input(kX).data<float>(), stages[i].packed.data, run.output(0).data<float>(),
          stages[i].epilogue.Bind(run.input(kFirstBias + i), residual), stages[i].packed.precision};
    }
    return operands;
  }

  Isa isa;
  std::vector<FloatConv> stages;
};

// Whether the output of `first` need never be whole.
bool FeedsOnly(const Node& first, const Node& second) {
  return first.input(kit::kResidualInput) == nullptr &&
         first.output(0)->SoleConsumer() == &second && second.input(0) == first.output(0);
}

Status Fuse(kit::Graph& graph, std::vector<Node*> nodes, ProductSettings settings) {
  Node& last = *nodes.back();
  SeparableConv conv{settings.isa};
  std::vector<kit::Value*> inputs{nodes.front()->input(0), last.input(kit::kResidualInput)};
  std::string label;
  for (const Node* node : nodes) {
    Result<FloatConv> stage = FloatConv::Parse(graph.builder(), *node, settings);
    TENON_CHECK(kit::InNode(stage.status(), *node));
    conv.stages.push_back(*std::move(stage));
    inputs.push_back(node->input(kBiasInput));
    AppendItem(label, node->label, "+");
  }
  nodes.pop_back();
  Node& fused = graph.Replace(last, {"SeparableConv", inputs, {last.output(0)}}, nodes);
  fused.label = label;
  fused.lower = [conv = std::move(conv)](Lowering& op) { return op.Emit(conv); };
  return {};
}

}  // namespace

Status FuseSeparableConvolutions(kit::Graph& graph, ProductSettings settings) {
  for (Node* node : graph.Nodes()) {
    if (node->removed() || ConvKindOf(node) != ConvKind::kDepthwise) continue;
    Node* const before = node->input(0)->producer();
    Node* const after = node->output(0)->SoleConsumer();
    std::vector<Node*> stages{node};
    if (ConvKindOf(before) == ConvKind::kPointwise && FeedsOnly(*before, *node))
      stages = {before, node};
    if (ConvKindOf(after) == ConvKind::kPointwise && FeedsOnly(*node, *after))
      stages.push_back(after);
    if (stages.size() > 1) TENON_CHECK(Fuse(graph, std::move(stages), settings));
  }
  return {};
}

}  // namespace tenon::cpu
