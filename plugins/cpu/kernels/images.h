// Batches of float32 images whose channels are their last axis, and the windows over them.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kit/window.h"

namespace tenon::cpu {

using kit::kMaxImageAxes;

struct ImageWindow {
  // Fewer axes than kMaxImageAxes get unit ones in front.
  ImageWindow(int64_t batch_size, std::span<const kit::WindowAxis> spatial) : batch(batch_size) {
    std::copy_backward(spatial.begin(), spatial.end(), axes.end());
  }

  int64_t cells() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  // A line is the output pixels along the last axis.
  int64_t lines() const { return batch * axes[0].output * axes[1].output; }
  int64_t pixels() const { return lines() * axes[2].output; }
  // Whether each window is the input's pixel at the same place.
  bool IsPointwise() const {
    return std::all_of(axes.begin(), axes.end(), [](const kit::WindowAxis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 &&
             axis.input == axis.output;
    });
  }

  // Calls visit(row, first_cell) for each row of the windows of `line` that lies in the input,
  // with its index among the input's rows and the index of its first cell in the kernel.
  template <class F>
  void ForEachInputRow(int64_t line, F visit) const {
    const auto& [depth, height, width] = axes;
    const int64_t y = line % height.output;
    const int64_t z = line / height.output % depth.output;
    const int64_t image = line / height.output / depth.output;
    const auto planes = depth.InInput(z);
    const auto rows = height.InInput(y);
    for (int64_t i = planes.begin; i < planes.end; ++i) {
      const int64_t plane = image * depth.input + depth.Coordinate(z, i);
      for (int64_t j = rows.begin; j < rows.end; ++j) {
        visit(plane * height.input + height.Coordinate(y, j),
              (i * height.kernel + j) * width.kernel);
      }
    }
  }

  // Where the rows under `count` lines of one flat image begin and end, among the input's rows.
  std::pair<int64_t, int64_t> RowsUnder(int64_t line, int64_t count) const {
    const kit::WindowAxis& height = axes[1];
    const int64_t y = line % height.output;
    const auto row_at = [&](int64_t coordinate) {
      return line / height.output * height.input + std::clamp<int64_t>(coordinate, 0, height.input);
    };
    return {row_at(height.Coordinate(y, 0)),
            row_at(height.Coordinate(y + count - 1, height.kernel - 1) + 1)};
  }

  int64_t batch;
  std::array<kit::WindowAxis, kMaxImageAxes> axes;
};

}  // namespace tenon::cpu
