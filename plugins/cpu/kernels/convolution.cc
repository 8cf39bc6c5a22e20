#include "cpu/kernels/convolution.h"

#include <algorithm>

namespace tenon::cpu {
namespace {

void ScaleColumns(const float* scales, int64_t rows, int64_t columns, int64_t stride, float* data) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) data[i * stride + j] *= scales[j];
  }
}

// Fills a panel `width` wide from `count` filters.
void PackPanel(const Filters& filters, const float* weights, const float* scales, int64_t count,
               int64_t width, float* panel) {
  const int64_t depth = filters.depth();
  if (count < width) std::fill_n(panel, depth * width, 0.0F);
  TransposeFilters(filters, sizeof(float), count, weights, panel, width);
  if (scales != nullptr) ScaleColumns(scales, depth, count, width, panel);
}

// A cell with few channels is too short a segment, but a row of cells may lie side by side.
int64_t CellsPerSegment(const Filters& filters, const kit::WindowAxis& width) {
  constexpr int64_t kFewChannels = 16;
  const bool adjacent = filters.groups == 1 && width.dilation == 1;
  return adjacent && filters.inputs < kFewChannels ? width.kernel : 1;
}

// Threads share a large image by its pixels, as they do in the steps before and after.
int64_t GroupRuns(const Filters& filters, const ImageWindow& window, int64_t threads) {
  const bool is_small = window.pixels() < kMaxGatheredRows * threads / 2;
  return is_small && filters.groups % threads == 0 ? threads : 1;
}

}  // namespace

int64_t PackedSize(Isa isa, const Filters& filters) {
  if (filters.IsDepthwise()) return filters.groups * filters.cells;
  return filters.groups * PackedSize(isa, filters.depth(), filters.outputs);
}

void PackFilters(Isa isa, const Filters& filters, const float* weights, const float* scales,
                 float* packed) {
  if (filters.IsDepthwise()) {
    PackPanel(filters, weights, scales, filters.groups, filters.groups, packed);
    return;
  }
  for (int64_t group = 0; group < filters.groups; ++group) {
    for (int64_t j = 0; j < filters.outputs; j += PanelWidth(isa)) {
      const int64_t first = group * filters.outputs + j;
      const int64_t count = std::min(PanelWidth(isa), filters.outputs - j);
      const int64_t width = PackedSize(isa, 1, count);
      PackPanel(filters, weights + first * filters.depth(),
                scales != nullptr ? scales + first : nullptr, count, width, packed);
      packed += filters.depth() * width;
    }
  }
}

// Finds the segments of the product's rows. One that lies in the pads is a shared run of zeros, and
// one that straddles the border is copied. All of that is in one thread's scratch memory.
class Convolution::Gatherer {
 public:
  static size_t ScratchSize(const Convolution& conv) {
    const int64_t starts = StartCount(conv);
    const int64_t copies = conv.cells_per_segment_ > 1 ? starts : 0;
    return starts * sizeof(float*) + (1 + copies) * SegmentDepth(conv) * sizeof(float);
  }

  Gatherer(const Convolution& conv, const float* input, void* scratch)
      : conv_(conv),
        width_(conv.window_.axes.back()),
        channels_(conv.filters_.groups * conv.filters_.inputs),
        input_(input),
        starts_(static_cast<const float**>(scratch)),
        zeros_(reinterpret_cast<float*>(starts_ + StartCount(conv))) {
    std::fill_n(zeros_, SegmentDepth(conv), 0.0F);
  }

  // Valid until the next call.
  GatheredRows Gather(int64_t first_pixel, int64_t pixels) {
    const int64_t span = conv_.cells_per_segment_;
    last_copy_ = zeros_;
    std::fill_n(starts_, conv_.segments() * pixels, zeros_);
    for (int64_t done = 0; done < pixels;) {
      const int64_t line = (first_pixel + done) / width_.output;
      const int64_t x = (first_pixel + done) % width_.output;
      const int64_t count = std::min(pixels - done, width_.output - x);
      conv_.window_.ForEachInputRow(line, [&](int64_t row, int64_t first_cell) {
        const float** starts = starts_ + first_cell / span * pixels + done;
        for (int64_t cell = 0; cell < width_.kernel; cell += span, starts += pixels) {
          GatherSegment(row * width_.input, width_.Coordinate(x, cell), count, starts);
        }
      });
      done += count;
    }
    return {starts_, conv_.segments()};
  }

 private:
  static int64_t StartCount(const Convolution& conv) {
    return conv.segments() * std::min(kMaxGatheredRows, conv.window_.pixels());
  }
  // Of all groups together.
  static int64_t SegmentDepth(const Convolution& conv) {
    return conv.cells_per_segment_ * conv.filters_.groups * conv.filters_.inputs;
  }

  // One segment of `count` neighbouring pixels. The first starts at `x` in the input's `row`.
  void GatherSegment(int64_t row, int64_t x, int64_t count, const float** starts) {
    const int64_t span = conv_.cells_per_segment_;
    for (int64_t i = 0; i < count; ++i, x += width_.stride) {
      if (x >= 0 && x + span <= width_.input) [[likely]] {
        starts[i] = input_ + (row + x) * channels_;
        continue;
      }
      const int64_t begin = std::max<int64_t>(x, 0);
      const int64_t end = std::min(x + span, width_.input);
      if (begin >= end) continue;
      last_copy_ += span * channels_;
      std::fill_n(last_copy_, span * channels_, 0.0F);
      std::copy_n(input_ + (row + begin) * channels_, (end - begin) * channels_,
                  last_copy_ + (begin - x) * channels_);
      starts[i] = last_copy_;
    }
  }

  const Convolution& conv_;
  const kit::WindowAxis width_;
  const int64_t channels_;
  const float* const input_;
  const float** const starts_;
  float* const zeros_;  // The copies follow.
  float* last_copy_ = nullptr;
};

Convolution::Convolution(Isa isa, const Filters& filters, const ImageWindow& window,
                         int64_t threads)
    : isa_(isa),
      filters_(filters),
      window_(window),
      cells_per_segment_(CellsPerSegment(filters, window.axes.back())),
      group_runs_(GroupRuns(filters, window, threads)),
      grid_(isa, window.pixels(), filters.outputs, filters.groups * filters.depth(),
            threads / group_runs_),
      line_parts_(AsChannelwise().PartCount(threads)) {
  if (Winograd::Pays(isa, filters, window)) winograd_.emplace(isa, filters, window, threads);
}

Channelwise Convolution::AsChannelwise() const {
  return {isa_, Channelwise::Kind::kConvolution, window_, filters_.groups};
}

int64_t Convolution::part_count() const {
  if (winograd_) return winograd_->part_count();
  return filters_.IsDepthwise() ? line_parts_ : group_runs_ * grid_.size();
}

size_t Convolution::ScratchSize() const {
  if (filters_.IsDepthwise()) return AsChannelwise().ScratchSize();
  if (window_.IsPointwise()) return 0;
  return std::max(Gatherer::ScratchSize(*this), winograd_ ? winograd_->ScratchSize() : 0);
}

void Convolution::Run(const Operands& operands, int64_t part, void* scratch) const {
  if (filters_.IsDepthwise()) {
    AsChannelwise().Run(operands.input, operands.packed_filters, operands.epilogue, operands.output,
                        part, line_parts_, scratch);
  } else if (!winograd_) {
    MultiplyDirectly(operands, part / grid_.size(), grid_[part % grid_.size()], scratch);
  } else if (!winograd_->Run(operands, part, static_cast<float*>(scratch))) {
    winograd_->ForEachBlock(
        part, [&](const Block& block) { MultiplyDirectly(operands, 0, block, scratch); });
  }
}

void Convolution::MultiplyDirectly(const Operands& operands, int64_t group_run, const Block& block,
                                   void* scratch) const {
  const int64_t first_group = ShareStart(filters_.groups, group_runs_, group_run);
  const int64_t end_group = ShareStart(filters_.groups, group_runs_, group_run + 1);
  const int64_t packed_size = PackedSize(isa_, filters_.depth(), filters_.outputs);
  const auto product_of = [&](int64_t group) {
    return Gemm{.isa = isa_,
                .rows = window_.pixels(),
                .columns = filters_.outputs,
                .depth = filters_.depth(),
                .a = operands.input + group * filters_.inputs,
                .a_stride = filters_.groups * filters_.inputs,
                .packed_b = operands.packed_filters + group * packed_size,
                .c = operands.output + group * filters_.outputs,
                .c_stride = filters_.groups * filters_.outputs,
                .epilogue = operands.epilogue.From(0, group * filters_.outputs, 0),
                .precision = operands.precision};
  };
  if (window_.IsPointwise()) {
    for (int64_t group = first_group; group < end_group; ++group)
      Multiply(product_of(group), block);
    return;
  }
  Gatherer gatherer(*this, operands.input, scratch);
  ForEachRowGroup(block, [&](const Block& rows) {
    GatheredRows a = gatherer.Gather(rows.row_begin, rows.row_end - rows.row_begin);
    for (int64_t group = first_group; group < end_group; ++group) {
      a.offset = group * filters_.inputs;
      MultiplyGathered(product_of(group), rows, a);
    }
  });
}

}  // namespace tenon::cpu
