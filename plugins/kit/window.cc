#include "kit/window.h"

namespace tenon::kit {
namespace {

// Products of two such numbers, and sums of those with any extent, fit in an int64_t.
constexpr int64_t kLargest = (int64_t{1} << 31) - 1;

Status CheckRange(Dims values, int64_t least) {
  for (const int64_t value : values) {
    if (value < least || value > kLargest) {
      return InvalidModel("expected values from {} to {}, found {}", least, kLargest, values);
    }
  }
  return {};
}

Result<std::vector<int64_t>> ParseList(const plugin::Attributes& attributes, std::string_view name,
                                       int64_t least) {
  TENON_TRY(auto values, attributes.Ints(name));
  TENON_CHECK(CheckRange(values, least).In("attribute \"{}\"", name));
  return values;
}

Status CheckLength(std::string_view name, Dims values, size_t expected) {
  if (values.empty() || values.size() == expected) return {};
  return InvalidArgument("attribute \"{}\": expected {} values, found {}", name, expected, values);
}

Status CheckHasSpatialAxes(Dims x) {
  if (x.size() >= 3) return {};
  return InvalidArgument("input \"X\": expected rank 3 or more, found {}", x.size());
}

Status CheckOutputSize(Dims shape) {
  if (CheckedElementCount(shape)) return {};
  return InvalidArgument("expected an output of at most {} elements, found shape {}", kMaxElements,
                         shape);
}

}  // namespace

Result<WindowAttributes> WindowAttributes::Parse(const plugin::Attributes& attributes) {
  WindowAttributes window;
  TENON_TRY(window.kernel_shape_, ParseList(attributes, "kernel_shape", 1));
  TENON_TRY(window.strides_, ParseList(attributes, "strides", 1));
  TENON_TRY(window.dilations_, ParseList(attributes, "dilations", 1));
  TENON_TRY(window.pads_, ParseList(attributes, "pads", 0));
  TENON_TRY(window.ceil_mode_, attributes.Bool("ceil_mode", false));
  TENON_TRY(const std::string auto_pad, attributes.String("auto_pad", "NOTSET"));
  if (auto_pad == "VALID") {
    window.padding_ = Padding::kValid;
  } else if (auto_pad == "SAME_UPPER") {
    window.padding_ = Padding::kSameUpper;
  } else if (auto_pad == "SAME_LOWER") {
    window.padding_ = Padding::kSameLower;
  } else if (auto_pad != "NOTSET" && !auto_pad.empty()) {
    return InvalidModel(
        "attribute \"auto_pad\": expected NOTSET, VALID, SAME_UPPER or SAME_LOWER, found \"{}\"",
        auto_pad);
  }
  return window;
}

Status WindowAttributes::CheckLengths(Dims kernel) const {
  if (!kernel_shape_.empty() && !SameShape(kernel_shape_, kernel)) {
    return InvalidArgument("attribute \"kernel_shape\": expected {}, as in the weights, found {}",
                           kernel, Dims(kernel_shape_));
  }
  TENON_CHECK(CheckRange(kernel, 1).In("kernel"));
  TENON_CHECK(CheckLength("strides", strides_, kernel.size()));
  TENON_CHECK(CheckLength("dilations", dilations_, kernel.size()));
  return CheckLength("pads", pads_, 2 * kernel.size());
}

Result<WindowAxis> WindowAttributes::PlaceAxis(size_t index, int64_t input, int64_t kernel) const {
  WindowAxis axis{
      .input = input, .kernel = kernel, .stride = stride(index), .dilation = dilation(index)};
  const int64_t reach = (kernel - 1) * axis.dilation + 1;

  if (padding_ == Padding::kSameUpper || padding_ == Padding::kSameLower) {
    axis.output = (input + axis.stride - 1) / axis.stride;
    const int64_t total = std::max<int64_t>((axis.output - 1) * axis.stride + reach - input, 0);
    axis.pad_begin = padding_ == Padding::kSameUpper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return axis;
  }

  if (padding_ == Padding::kExplicit && !pads_.empty()) {
    axis.pad_begin = pads_[index];
    axis.pad_end = pads_[index + pads_.size() / 2];
  }
  const int64_t padded = axis.pad_begin + input + axis.pad_end;
  const int64_t slack = padded - reach + (ceil_mode_ ? axis.stride - 1 : 0);
  if (slack < 0) {
    return InvalidArgument(
        "input \"X\": axis {}: expected at least the window's {} cells, found {} with the pads",
        index + 2, reach, padded);
  }
  axis.output = slack / axis.stride + 1;
  // Rounding up adds no window that starts after the input.
  if (ceil_mode_ && axis.Coordinate(axis.output - 1, 0) >= input) --axis.output;
  return axis;
}

Result<Window> WindowAttributes::Place(Dims input, Dims kernel, int64_t output_channels) const {
  TENON_CHECK(CheckLengths(kernel));
  Window window{.output_shape = {input[0], output_channels}};
  for (size_t i = 0; i < kernel.size(); ++i) {
    TENON_TRY(const WindowAxis axis, PlaceAxis(i, input[i + 2], kernel[i]));
    window.axes.push_back(axis);
    window.output_shape.push_back(axis.output);
  }
  TENON_CHECK(CheckOutputSize(window.output_shape));
  return window;
}

Result<WindowAxis> WindowAttributes::PlaceTransposedAxis(size_t index, int64_t input,
                                                         int64_t kernel, int64_t output_padding,
                                                         std::optional<int64_t> output) const {
  WindowAxis axis{
      .output = input, .kernel = kernel, .stride = stride(index), .dilation = dilation(index)};
  if (output_padding >= std::max(axis.stride, axis.dilation)) {
    return InvalidModel(
        "attribute \"output_padding\": expected less than the stride or the dilation, found {}",
        output_padding);
  }
  TENON_CHECK(CheckOutputSize(Shape{input, axis.stride}));
  const int64_t padded = axis.Coordinate(input - 1, kernel - 1) + 1 + output_padding;
  if (!output && (padding_ == Padding::kSameUpper || padding_ == Padding::kSameLower)) {
    output = input * axis.stride;
  }
  if (output) {
    // An output that is longer than the windows reach is extended at its end.
    const int64_t total = std::max<int64_t>(padded - *output, 0);
    axis.pad_begin = padding_ == Padding::kSameUpper ? total / 2 : total - total / 2;
    axis.pad_end = padded - *output - axis.pad_begin;
  } else if (padding_ == Padding::kExplicit && !pads_.empty()) {
    axis.pad_begin = pads_[index];
    axis.pad_end = pads_[index + pads_.size() / 2];
  }
  axis.input = padded - axis.pad_begin - axis.pad_end;
  if (axis.input >= 0) return axis;
  return InvalidArgument(
      "axis {}: expected an output of 0 or more cells, found {} without the pads", index + 2,
      axis.input);
}

Result<Window> WindowAttributes::PlaceTransposed(Dims input, Dims kernel, int64_t output_channels,
                                                 Dims output_padding, Dims output_shape) const {
  TENON_CHECK(CheckLengths(kernel));
  TENON_CHECK(CheckLength("output_padding", output_padding, kernel.size()));
  TENON_CHECK(CheckLength("output_shape", output_shape, kernel.size()));
  Window window{.output_shape = {input[0], output_channels}};
  for (size_t i = 0; i < kernel.size(); ++i) {
    TENON_TRY(const WindowAxis axis,
              PlaceTransposedAxis(
                  i, input[i + 2], kernel[i], output_padding.empty() ? 0 : output_padding[i],
                  output_shape.empty() ? std::nullopt : std::optional(output_shape[i])));
    window.axes.push_back(axis);
    window.output_shape.push_back(axis.input);
  }
  TENON_CHECK(CheckOutputSize(window.output_shape));
  return window;
}

Status CheckGroups(int64_t groups, int64_t filters) {
  if (groups > 0 && filters % groups == 0) return {};
  return InvalidArgument("attribute \"group\": expected a divisor of the {} filters, found {}",
                         filters, groups);
}

Result<Window> PlaceConvolution(const WindowAttributes& attributes, int64_t groups, Dims x, Dims w,
                                std::optional<Dims> b) {
  TENON_CHECK(CheckHasSpatialAxes(x));
  if (w.size() != x.size()) {
    return InvalidArgument("input \"W\": expected rank {}, found {}", x.size(), w.size());
  }
  TENON_CHECK(CheckGroups(groups, w[0]));
  if (x[1] % groups != 0 || x[1] / groups != w[1]) {
    return InvalidArgument("input \"X\": expected {} group(s) of {} channels, found {} channels",
                           groups, w[1], x[1]);
  }
  if (b && !SameShape(*b, w.first(1))) {
    return InvalidArgument("input \"B\": expected shape {}, found {}", w.first(1), *b);
  }
  return attributes.Place(x, w.subspan(2), w[0]);
}

Result<TransposedConvolution> TransposedConvolution::Parse(const plugin::Attributes& attributes) {
  TransposedConvolution conv;
  TENON_TRY(conv.window, WindowAttributes::Parse(attributes));
  TENON_TRY(conv.groups, attributes.Int("group", 1));
  TENON_TRY(conv.output_padding, ParseList(attributes, "output_padding", 0));
  TENON_TRY(conv.output_shape, ParseList(attributes, "output_shape", 0));
  return conv;
}

Status TransposedConvolution::CheckWeights(Dims w) const {
  if (groups < 1 || w[0] % groups != 0 || !CheckedElementCount(Shape{groups, w[1]})) {
    return InvalidArgument("attribute \"group\": expected a divisor of the {} channels, found {}",
                           w[0], groups);
  }
  return window.CheckLengths(w.subspan(2));
}

Result<Window> TransposedConvolution::Place(Dims x, Dims w, std::optional<Dims> b) const {
  TENON_CHECK(CheckHasSpatialAxes(x));
  if (w.size() != x.size()) {
    return InvalidArgument("input \"W\": expected rank {}, found {}", x.size(), w.size());
  }
  TENON_CHECK(CheckWeights(w));
  if (x[1] != w[0])
    return InvalidArgument("input \"X\": expected {} channels, found {}", w[0], x[1]);
  const int64_t filters = groups * w[1];
  if (b && !SameShape(*b, Shape{filters})) {
    return InvalidArgument("input \"B\": expected shape [{}], found {}", filters, *b);
  }
  // Some exporters put the batch and the channels in front.
  const Dims requested = Dims(output_shape).subspan(output_shape.size() == x.size() ? 2 : 0);
  return window.PlaceTransposed(x, w.subspan(2), filters, output_padding, requested);
}

Result<Window> PlacePool(const WindowAttributes& attributes, Dims x) {
  TENON_CHECK(CheckHasSpatialAxes(x));
  const Dims kernel = attributes.kernel_shape();
  if (x.size() != kernel.size() + 2) {
    return InvalidArgument("input \"X\": expected rank {} for kernel_shape {}, found {}",
                           kernel.size() + 2, kernel, x.size());
  }
  if (!CheckedElementCount(kernel)) {
    return InvalidModel("attribute \"kernel_shape\": expected at most {} cells, found {}",
                        kMaxElements, kernel);
  }
  return attributes.Place(x, kernel, x[1]);
}

Result<Window> PlaceGlobalPool(Dims x) {
  if (x.size() < 2) {
    return InvalidArgument("input \"X\": expected rank 2 or more, found {}", x.size());
  }
  Window window{.output_shape = {x[0], x[1]}};
  for (const int64_t extent : x.subspan(2))
    window.axes.push_back({.input = extent, .kernel = extent});
  window.output_shape.resize(x.size(), 1);
  return window;
}

Result<ConvAttributes> ConvAttributes::Parse(const plugin::Attributes& attributes) {
  ConvAttributes conv;
  TENON_TRY(conv.window, WindowAttributes::Parse(attributes));
  TENON_TRY(conv.groups, attributes.Int("group", 1));
  return conv;
}

Result<Window> ConvAttributes::Place(Dims x, Dims w, plugin::Tensor bias) const {
  return PlaceConvolution(window, groups, x, w, bias ? std::optional(bias.shape()) : std::nullopt);
}

}  // namespace tenon::kit
