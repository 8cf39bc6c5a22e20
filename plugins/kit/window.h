// The geometry of the windows that convolutions and pools slide over their input.
#pragma once

#include <tenon/plugin/attributes.h>

#include <algorithm>
#include <vector>

namespace tenon::kit {

// The most spatial axes of an image that is moved to channels-last.
inline constexpr size_t kMaxImageAxes = 3;

// A shape of rank 2 or more, with its channels moved from second to last, and back.
inline Shape ChannelsLast(Dims shape) {
  Shape moved = ToShape(shape);
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  return moved;
}
inline Shape ChannelsFirst(Dims shape) {
  Shape moved = ToShape(shape);
  std::rotate(moved.begin() + 1, moved.end() - 1, moved.end());
  return moved;
}

// One spatial axis. The default is an axis of length 1 that changes nothing.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  bool operator==(const WindowAxis&) const = default;

  // Cells [begin, end) of the kernel.
  struct Cells {
    int64_t begin;
    int64_t end;
    int64_t size() const { return end - begin; }
    bool operator==(const Cells&) const = default;
  };

  // Where a cell of the window for output `position` falls in the input. May lie outside it.
  int64_t Coordinate(int64_t position, int64_t cell) const {
    return position * stride - pad_begin + cell * dilation;
  }

  Cells InInput(int64_t position) const { return Within(position, 0, input); }
  // With ceil_mode, the last window may reach beyond even the pads.
  Cells InInputOrPads(int64_t position) const {
    return Within(position, -pad_begin, input + pad_end);
  }

 private:
  Cells Within(int64_t position, int64_t low, int64_t high) const {
    const auto cells_before = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - Coordinate(position, 0), 0);
      return std::min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, kernel);
    };
    return {cells_before(low), cells_before(high)};
  }
};

struct Window {
  std::vector<WindowAxis> axes;
  Shape output_shape;  // Batch, channels, then the axes. Within kMaxElements.
};

// kernel_shape, strides, dilations, pads, auto_pad and ceil_mode.
class WindowAttributes {
 public:
  static Result<WindowAttributes> Parse(const plugin::Attributes& attributes);

  // Empty if the node leaves it to its weights.
  const std::vector<int64_t>& kernel_shape() const { return kernel_shape_; }

  // `input` is batch, channels, then as many spatial axes as `kernel` has.
  Result<Window> Place(Dims input, Dims kernel, int64_t output_channels) const;
  // The same for an operator that spreads each element of `input` over a window of its output. The
  // axes are those of the convolution that it transposes: their `input` is this output's size, and
  // their pad_end may be negative. The last two lists are spatial, and may be empty.
  Result<Window> PlaceTransposed(Dims input, Dims kernel, int64_t output_channels,
                                 Dims output_padding, Dims output_shape) const;

  // Whether each list suits `kernel`. After that, these two take any of its axes.
  Status CheckLengths(Dims kernel) const;
  int64_t stride(size_t axis) const { return strides_.empty() ? 1 : strides_[axis]; }
  int64_t dilation(size_t axis) const { return dilations_.empty() ? 1 : dilations_[axis]; }

 private:
  enum class Padding { kExplicit, kValid, kSameUpper, kSameLower };

  Result<WindowAxis> PlaceAxis(size_t axis, int64_t input, int64_t kernel) const;
  Result<WindowAxis> PlaceTransposedAxis(size_t axis, int64_t input, int64_t kernel,
                                         int64_t output_padding,
                                         std::optional<int64_t> output) const;

  std::vector<int64_t> kernel_shape_;
  std::vector<int64_t> strides_;
  std::vector<int64_t> dilations_;
  std::vector<int64_t> pads_;
  Padding padding_ = Padding::kExplicit;
  bool ceil_mode_ = false;
};

Status CheckGroups(int64_t groups, int64_t filters);

// Checks a Conv's X, W and any B against each other, and places its window.
Result<Window> PlaceConvolution(const WindowAttributes& attributes, int64_t groups, Dims x, Dims w,
                                std::optional<Dims> b);

// Conv's attributes.
struct ConvAttributes {
  static Result<ConvAttributes> Parse(const plugin::Attributes& attributes);
  Result<Window> Place(Dims x, Dims w, plugin::Tensor bias) const;

  WindowAttributes window;
  int64_t groups = 1;
};

// ConvTranspose's attributes.
struct TransposedConvolution {
  static Result<TransposedConvolution> Parse(const plugin::Attributes& attributes);

  // `w` has rank 3 or more.
  Status CheckWeights(Dims w) const;
  // As PlaceConvolution, with the axes of PlaceTransposed.
  Result<Window> Place(Dims x, Dims w, std::optional<Dims> b) const;

  WindowAttributes window;
  int64_t groups = 1;
  std::vector<int64_t> output_padding;
  std::vector<int64_t> output_shape;
};

// These place a pool, whose kernel_shape is an attribute, and one that covers its whole input.
Result<Window> PlacePool(const WindowAttributes& attributes, Dims x);
Result<Window> PlaceGlobalPool(Dims x);

}  // namespace tenon::kit
