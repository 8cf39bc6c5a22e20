// Where the cells of a window lie.
#pragma once

#include "gpu/kernels/elements.cuh"
#include "gpu/kernels/images.h"

namespace tenon::gpu {

constexpr int64_t kInPadding = -1;

// The window of one pixel of the output. Pixels are counted through the whole batch.
class PixelWindow {
 public:
  TENON_DEVICE PixelWindow(const Windows& windows, int64_t pixel) : windows_(windows) {
    TENON_UNROLL
    for (int i = 2; i >= 0; --i) {
      const Axis& axis = windows.axes[i];
      const int64_t position = pixel % axis.output;
      origins_[i] = windows.is_transposed ? position + axis.pad_begin
                                          : position * axis.stride - axis.pad_begin;
      pixel /= axis.output;
    }
    image_start_ = pixel * windows.x.image;
  }

  // The offset of a cell's first channel in the input, or kInPadding.
  TENON_DEVICE int64_t Locate(int64_t cell) const {
    int64_t offset = image_start_;
    int64_t stride = windows_.x.pixel;
    TENON_UNROLL
    for (int i = 2; i >= 0; --i) {
      const Axis& axis = windows_.axes[i];
      const int64_t step = cell % axis.kernel * axis.dilation;
      int64_t at = origins_[i] + step;
      if (windows_.is_transposed) {
        at = (origins_[i] - step) % axis.stride == 0 ? (origins_[i] - step) / axis.stride : -1;
      }
      if (at < 0 || at >= axis.input) return kInPadding;
      offset += at * stride;
      stride *= axis.input;
      cell /= axis.kernel;
    }
    return offset;
  }

  // Calls visit(offset) for the cells that lie in the input, and spends no time on the others.
  // The window must not be transposed.
  template <class F>
  TENON_DEVICE void ForEachCellInside(F visit) const {
    int64_t begin[3];
    int64_t end[3];
    TENON_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Axis& axis = windows_.axes[i];
      const int64_t origin = origins_[i];
      begin[i] = origin < 0 ? origin + CeilDiv(-origin, axis.dilation) * axis.dilation : origin;
      end[i] = Min(axis.input, origin + (axis.kernel - 1) * axis.dilation + 1);
    }
    const Axis* const axes = windows_.axes;
    for (int64_t d = begin[0]; d < end[0]; d += axes[0].dilation) {
      for (int64_t h = begin[1]; h < end[1]; h += axes[1].dilation) {
        const int64_t row = (d * axes[1].input + h) * axes[2].input;
        for (int64_t w = begin[2]; w < end[2]; w += axes[2].dilation) {
          visit(image_start_ + (row + w) * windows_.x.pixel);
        }
      }
    }
  }

  // With ceil_mode, the last window may reach beyond even the pads.
  TENON_DEVICE int64_t CellsWithPads() const {
    int64_t cells = 1;
    TENON_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Axis& axis = windows_.axes[i];
      cells *= Min(axis.kernel, CeilDiv(axis.input + axis.pad_end - origins_[i], axis.dilation));
    }
    return cells;
  }

 private:
  const Windows& windows_;
  int64_t origins_[3];
  int64_t image_start_;
};

TENON_DEVICE int64_t OutputOffset(const Windows& windows, int64_t pixel, int64_t channel) {
  const int64_t image = pixel / windows.pixels();
  return image * windows.y.image + (pixel - image * windows.pixels()) * windows.y.pixel +
         channel * windows.y.channel;
}

// The inverse.
struct OutputPlace {
  TENON_DEVICE OutputPlace(const Windows& windows, int64_t channels, int64_t offset)
      : channel(offset / windows.y.channel % channels),
        pixel(offset / windows.y.image * windows.pixels() +
              offset / windows.y.pixel % windows.pixels()) {}

  int64_t channel;
  int64_t pixel;
};

}  // namespace tenon::gpu
