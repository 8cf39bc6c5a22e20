#include "cpu/ops/float_conv.h"

#include "cpu/kernels/convolution.h"
#include "cpu/ops/families.h"
#include "cpu/ops/scratch.h"

namespace tenon::cpu {
namespace {

// Winograd's way reads float32 filters, and saves more than bfloat16 would.
bool MayTakeWinograd(const FloatConv& conv) {
  const kit::WindowAttributes& window = conv.attributes.window;
  const Dims kernel = Dims(conv.weight_shape).subspan(2);
  return conv.filters.cells == 9 && window.CheckLengths(kernel).ok() &&
         window.stride(kernel.size() - 1) == 1 && window.dilation(kernel.size() - 1) == 1;
}

Result<PackedWeights> Pack(plugin::Builder& builder, const kit::Node& node, const FloatConv& conv,
                           ProductSettings settings) {
  const Filters& filters = conv.filters;
  const kit::Value* scales = node.input(kFilterScalesInput);
  const std::vector<ValueId> sources{node.input(1)->id, scales != nullptr ? scales->id : kNoValue};
  if (filters.groups > 1) {
    const auto fill = [&](std::span<const Tensor> tensors, void* packed) {
      PackFilters(settings.isa, filters, tensors[0].data<float>(), tensors[1].data<float>(),
                  static_cast<float*>(packed));
    };
    const std::string key = Format("filters {} in {} groups", NameOf(settings.isa), filters.groups);
    TENON_TRY(const void* packed,
              builder.Pack(sources, key, PackedSize(settings.isa, filters) * sizeof(float), fill));
    return PackedWeights{static_cast<const float*>(packed)};
  }
  if (filters.inputs % 2 != 0 || MayTakeWinograd(conv)) settings.precision = Precision::kFloat32;
  const auto pack = [&](std::span<const Tensor> tensors, int64_t, int64_t j, int64_t count,
                        float* packed) {
    PackFilters(settings.isa, {1, count, filters.inputs, filters.cells},
                tensors[0].data<float>() + j * filters.depth(),
                tensors[1] ? tensors[1].data<float>() + j : nullptr, packed);
  };
  return PackWeights(builder, settings,
                     {sources, "filters", filters.depth(), filters.outputs, 1, pack});
}

Result<Task> Prepare(PrepareContext& context, Isa isa, const FloatConv& conv) {
  const Tensor w = context.input(1);
  if (w) TENON_CHECK(kit::ExpectShape("W", w.shape(), conv.weight_shape));
  TENON_TRY(const auto window, PlaceFusedConv(context, conv.attributes, conv.weight_shape));
  if (!window) return Task();

  const Convolution convolution(isa, conv.filters, *window, context.thread_count());
  const ScratchLayout scratch(context, w ? PackedSize(isa, conv.filters) * sizeof(float) : 0,
                              convolution.ScratchSize());
  return [=, &conv](RunContext& run) {
    Convolution::Operands operands{run.input(0).data<float>(), conv.packed.data,
                                   run.output(0).data<float>(), conv.epilogue.Bind(run),
                                   conv.packed.precision};
    if (conv.packed.data == nullptr) {
      PackFilters(isa, conv.filters, run.input(1).data<float>(),
                  run.input(kFilterScalesInput).data<float>(), run.scratch<float>());
      operands.packed_filters = run.scratch<float>();
    }
    return run.pool().For(convolution.part_count(), [&](int64_t part, int64_t worker) {
      convolution.Run(operands, part, scratch.OfWorker(run, worker));
    });
  };
}

}  // namespace

Result<FloatConv> FloatConv::Parse(plugin::Builder& builder, const kit::Node& node,
                                   ProductSettings settings) {
  FloatConv conv;
  TENON_TRY(conv.attributes, kit::ConvAttributes::Parse(node.attributes()));
  TENON_TRY(conv.epilogue, FusedEpilogue::Parse(node, settings.isa));
  const Shape& w = conv.weight_shape = *node.input(1)->shape;
  const int64_t groups = conv.attributes.groups;
  TENON_CHECK(kit::CheckGroups(groups, w[0]));
  conv.filters = {groups, w[0] / groups, w[1], ElementCount(Dims(w).subspan(2))};
  if (node.input(1)->is_constant) {
    TENON_TRY(conv.packed, Pack(builder, node, conv, settings));
  }
  return conv;
}

ConvKind ConvKindOf(const kit::Node* node) {
  if (node == nullptr || node->op != kit::kFusedConv || !node->input(1)->is_constant ||
      node->input(0)->type != ElementType::kFloat32) {
    return ConvKind::kOther;
  }
  const Shape& w = *node->input(1)->shape;
  const Result<int64_t> groups = node->attributes().Int("group", 1);
  if (!groups.ok() || w.size() != 4) return ConvKind::kOther;
  if (*groups == 1) return w[2] == 1 && w[3] == 1 ? ConvKind::kPointwise : ConvKind::kOther;
  return *groups == w[0] && w[1] == 1 ? ConvKind::kDepthwise : ConvKind::kOther;
}

Status LowerFloatConv(Lowering& op, ProductSettings settings) {
  TENON_TRY(FloatConv conv, FloatConv::Parse(op.builder(), op.node(), settings));
  kit::EmitOptions options;
  if (conv.packed.data != nullptr) options.omit = {1, kFilterScalesInput};
  return op.Emit([isa = settings.isa, conv = std::move(conv)](
                     PrepareContext& context) { return Prepare(context, isa, conv); },
                 options);
}

}  // namespace tenon::cpu
