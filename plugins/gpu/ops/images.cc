// Pools with windows, and Resize.
#include <algorithm>
#include <bit>

#include "gpu/kernels/movement.h"
#include "gpu/ops/windows.h"
#include "kit/fused_products.h"
#include "kit/resize.h"

namespace tenon::gpu {
namespace {

Status AcceptPool(const TenonNode& node) {
  if (node.output_count > 1 && node.outputs[1] != nullptr) {
    return NotImplemented("the output \"Indices\" is not implemented");
  }
  return AcceptImages(node);
}

Status LowerPool(Lowering& op, PoolArgs::Kind kind) {
  TENON_TRY(const auto attributes, kit::WindowAttributes::Parse(op.attributes()));
  TENON_TRY(const bool with_pads, op.attributes().Bool("count_include_pad", false));
  if (with_pads) kind = PoolArgs::Kind::kAverageWithPads;
  const ImageLayout layout{op.attributes().Has(kit::kChannelsLastAttribute)};
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::Window window, kit::PlacePool(attributes, layout.InputShape(context)));
    TENON_TRY(const Windows windows, layout.Place(context, window, false));
    if (ElementCount(window.output_shape) == 0) return Task();
    return [=, channels = window.output_shape[1]](RunContext& run) {
      return Launched(
          Pool(run.stream(), {kind, windows, channels, In(run.input(0)), Out(run.output(0))}));
    };
  });
}

Status AcceptResize(const TenonNode& node) {
  TENON_TRY(const std::string mode, Attributes(node).String("mode", "nearest"));
  if (mode == "nearest") return {};
  return kit::ExpectType(plugin::ElementTypeOf(*node.inputs[0]), kFloats).In("to interpolate");
}

// Appends the entries that ResizeArgs describes, and gives the axis's taps.
Result<int64_t> Tabulate(const kit::Resize& resize, const kit::ResizeAxis& axis,
                         std::vector<int32_t>& table) {
  const bool is_nearest = resize.mode() == kit::Resize::Mode::kNearest;
  std::vector<double> weights(is_nearest ? 1 : resize.MaxTaps(axis));
  if (axis.input > INT32_MAX || axis.output > INT32_MAX / (std::ssize(weights) + 2)) {
    return NotImplemented("an axis of {} is too long to resize to {}", axis.input, axis.output);
  }
  for (int64_t position = 0; position < axis.output; ++position) {
    const kit::Resize::Span span = is_nearest ? kit::Resize::Span{resize.Nearest(axis, position), 1}
                                              : resize.Weigh(axis, position, weights.data());
    table.push_back(resize.IsOutside(axis, position) ? -1 : static_cast<int32_t>(span.first));
    table.push_back(static_cast<int32_t>(span.count));
    for (const double weight : weights)
      table.push_back(std::bit_cast<int32_t>(static_cast<float>(weight)));
  }
  return std::ssize(weights);
}

// The kit places every sample, on the host, so that they are exactly those of the CPU.
Result<Task> PrepareResize(PrepareContext& context, const kit::Resize& resize) {
  using enum kit::Resize::Input;
  const Tensor x = context.input(kX);
  if (x.rank() > kMaxAxes) return kit::ExpectRank("X", x.shape(), kMaxAxes);
  TENON_TRY(const auto axes, resize.Place(x.shape(), context.input(kRoi), context.input(kScales),
                                          context.input(kSizes)));
  Shape shape;
  for (const kit::ResizeAxis& axis : axes) shape.push_back(axis.output);
  context.SetOutputShape(0, shape);
  if (ElementCount(shape) == 0) return Task();
  if (std::ranges::none_of(axes, &kit::ResizeAxis::Changes)) {
    context.SetView(0, kX);
    return Task();
  }
  ResizeArgs placed{.rank = static_cast<int>(x.rank()),
                    .count = ElementCount(shape),
                    .is_nearest = resize.mode() == kit::Resize::Mode::kNearest,
                    .size = SizeOf(x.type()),
                    .outside = resize.extrapolation_value()};
  std::vector<int32_t> table;
  int64_t stride = 1;
  for (size_t i = 0; i < axes.size(); stride *= axes.rbegin()[i++].input) {
    const kit::ResizeAxis& axis = axes.rbegin()[i];
    placed.axes[i] = {axis.output, stride, axis.Changes() ? std::ssize(table) : -1};
    if (!axis.Changes()) continue;
    TENON_TRY(placed.axes[i].taps, Tabulate(resize, axis, table));
  }
  context.SetScratchSize(table.size() * sizeof(int32_t));
  return [placed, table = std::move(table)](RunContext& run) -> Status {
    ResizeArgs args = placed;
    args.table = run.scratch();
    args.x = In(run.input(0));
    args.y = Out(run.output(0));
    TENON_CHECK(Launched(Upload(run.stream(), run.scratch(), table.data(), table.size())));
    return Launched(Resize(run.stream(), args));
  };
}

Status LowerResize(Lowering& op) {
  using enum kit::Resize::Input;
  TENON_TRY(const auto resize, kit::Resize::Parse(op.attributes()));
  return op.Emit([resize](PrepareContext& context) { return PrepareResize(context, resize); },
                 {.read_in_prepare = {kRoi, kScales, kSizes}});
}

Status AcceptResizeAndRegion(const TenonNode& node) {
  const TenonValueInfo* const roi = node.input_count > 2 ? node.inputs[1] : nullptr;
  if (roi != nullptr) {
    TENON_CHECK(
        kit::ExpectType(plugin::ElementTypeOf(*roi), kit::kTypes<float>).In("input \"roi\""));
  }
  return AcceptResize(node);
}

ImageStrides StridesOf(const ImageLayout& layout, Dims shape) {
  const int64_t pixels = ElementCount(shape.subspan(2));
  if (layout.channels_last) return {shape[1] * pixels, 1, shape[1]};
  return {shape[1] * pixels, pixels, 1};
}

}  // namespace

Status AcceptImages(const TenonNode& node) {
  constexpr int64_t kMostAxes = 2 + kit::kMaxImageAxes;
  const int64_t rank =
      std::max(node.inputs[0]->type->rank, node.input_count > 1 ? node.inputs[1]->type->rank : -1);
  if (rank < 0) return NotImplemented("the rank of its input is unknown");
  if (rank > kMostAxes)
    return NotImplemented("expected a rank of at most {}, found {}", kMostAxes, rank);
  return {};
}

Shape ImageLayout::InputShape(const PrepareContext& context) const {
  const Dims shape = context.input(0).shape();
  return channels_last ? kit::ChannelsFirst(shape) : ToShape(shape);
}

Result<Windows> ImageLayout::Place(PrepareContext& context, const kit::Window& window,
                                   bool is_transposed) const {
  const Shape& shape = window.output_shape;
  if (window.axes.size() > kit::kMaxImageAxes)
    return kit::ExpectRank("X", shape, 2 + kit::kMaxImageAxes);
  context.SetOutputShape(0, channels_last ? kit::ChannelsLast(shape) : shape);
  Windows windows{
      shape[0], {}, is_transposed, StridesOf(*this, InputShape(context)), StridesOf(*this, shape)};
  Axis* placed = std::end(windows.axes) - window.axes.size();
  for (const kit::WindowAxis& axis : window.axes) {
    *placed = {axis.input,    axis.output,    axis.kernel, axis.stride,
               axis.dilation, axis.pad_begin, axis.pad_end};
    if (is_transposed) std::swap(placed->input, placed->output);
    ++placed;
  }
  return windows;
}

void AddImageOperators(OpTable& ops) {
  ops.Add("MaxPool", Since{1}, kNumbers, kit::With(PoolArgs::Kind::kMax, LowerPool), AcceptPool);
  ops.Add("AveragePool", Since{1}, kFloats, kit::With(PoolArgs::Kind::kAverage, LowerPool),
          AcceptPool);
  ops.Add("Resize", Since{10}, kElements, LowerResize, AcceptResizeAndRegion);
  ops.Add("Upsample", Since{1}, kElements, LowerResize, AcceptResize);
}

}  // namespace tenon::gpu
