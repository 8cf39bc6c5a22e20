// What the steps of convolutions and pools share.
#pragma once

#include <vector>

#include "kit/window.h"

namespace tenon::cpu {

using kit::ChannelsFirst;
using kit::ChannelsLast;

// Walks windows of any rank over one channel of one image, which is called a plane.
class PlaneWindows {
 public:
  explicit PlaneWindows(std::vector<kit::WindowAxis> axes) : axes_(std::move(axes)) {
    for (const kit::WindowAxis& axis : axes_) {
      input_size_ *= axis.input;
      output_size_ *= axis.output;
      kernel_size_ *= axis.kernel;
    }
  }

  const std::vector<kit::WindowAxis>& axes() const { return axes_; }
  int64_t input_size() const { return input_size_; }
  int64_t output_size() const { return output_size_; }
  int64_t kernel_size() const { return kernel_size_; }

  // Calls visit(offset in the plane, offset in the kernel), in row-major order, for each cell that
  // the window of output `position` has in the input.
  template <class F>
  void ForEachCell(int64_t position, F visit) const {
    // An empty plane may be vast along its other axes.
    if (input_size_ > 0 && kernel_size_ > 0) Walk(0, position, output_size_, 0, 0, visit);
  }

  int64_t CellsWithPads(int64_t position) const {
    int64_t cells = 1;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); position /= axis->output, ++axis) {
      cells *= axis->InInputOrPads(position % axis->output).size();
    }
    return cells;
  }

 private:
  // `position` is among the `outputs` that the axes from `index` on span.
  template <class F>
  void Walk(size_t index, int64_t position, int64_t outputs, int64_t in_plane, int64_t in_kernel,
            F& visit) const {
    if (index == axes_.size()) return visit(in_plane, in_kernel);
    const kit::WindowAxis& axis = axes_[index];
    const int64_t inner = outputs / axis.output;
    const auto cells = axis.InInput(position / inner);
    for (int64_t cell = cells.begin; cell < cells.end; ++cell) {
      Walk(index + 1, position % inner, inner,
           in_plane * axis.input + axis.Coordinate(position / inner, cell),
           in_kernel * axis.kernel + cell, visit);
    }
  }

  std::vector<kit::WindowAxis> axes_;
  int64_t input_size_ = 1;
  int64_t output_size_ = 1;
  int64_t kernel_size_ = 1;
};

}  // namespace tenon::cpu
