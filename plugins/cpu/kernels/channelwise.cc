#include "cpu/kernels/channelwise.h"

#include "cpu/kernels/microkernels.h"
#include "cpu/kernels/shares.h"

namespace tenon::cpu {
namespace {

using Kind = Channelwise::Kind;

// Where the pixels from `x` on stop having the same cells in the input and in the pads.
int64_t EndOfRun(const kit::WindowAxis& axis, int64_t x) {
  if (axis.InInput(x).size() < axis.kernel) return x + 1;
  const int64_t room = axis.input - 1 - axis.Coordinate(x, axis.kernel - 1);
  return std::min(x + room / axis.stride + 1, axis.output);
}

int64_t CellsWithPads(const ImageWindow& window, int64_t line, int64_t x) {
  const auto& [depth, height, width] = window.axes;
  return depth.InInputOrPads(line / height.output % depth.output).size() *
         height.InInputOrPads(line % height.output).size() * width.InInputOrPads(x).size();
}

// For some cells of each row of the windows of `line`, the first of which is over column `x`.
// Returns how many it wrote.
int64_t ListTaps(const Channelwise& op, int64_t line, kit::WindowAxis::Cells cells, int64_t x,
                 Tap* taps) {
  const kit::WindowAxis& width = op.window.axes.back();
  int64_t count = 0;
  op.window.ForEachInputRow(line, [&](int64_t row, int64_t first_cell) {
    const int64_t pixel = (op.ring_rows > 0 ? row % op.ring_rows : row) * width.input + x;
    for (int64_t i = 0; i < cells.size(); ++i) {
      taps[count++] = {
          (pixel + i * width.dilation) * op.channels,
          op.kind == Kind::kConvolution ? (first_cell + cells.begin + i) * op.channels : 0};
    }
  });
  return count;
}

// How many of the first pixels of each line have a sliding kernel.
int64_t SlidingPixels(const Channelwise& op) {
  const kit::WindowAxis& width = op.window.axes.back();
  const bool slides = op.kind == Kind::kConvolution && width.dilation == 1 && width.stride <= 2 &&
                      (width.kernel == 3 || width.kernel == 5 || width.kernel == 7);
  return slides && width.input > 0 ? width.output / kSlidePixels * kSlidePixels : 0;
}

}  // namespace

size_t Channelwise::ScratchSize() const {
  size_t taps = 1;
  for (const kit::WindowAxis& axis : window.axes) taps *= std::min(axis.kernel, axis.input);
  return taps * sizeof(Tap);
}

int64_t Channelwise::PartCount(int64_t threads) const {
  constexpr double kLeastReadsForThread = 1 << 15;
  constexpr int64_t kPartsPerThread = 4;
  const double reads = static_cast<double>(window.pixels() * channels) * window.cells();
  const bool shared = threads > 1 && reads >= 2 * kLeastReadsForThread;
  return std::min(window.lines(), shared ? threads * kPartsPerThread : 1);
}

void Channelwise::Run(const float* input, const float* weights, const Epilogue& epilogue,
                      float* output, int64_t part, int64_t parts, void* scratch) const {
  const int64_t length = window.axes.back().output * channels;
  const int64_t end = ShareStart(window.lines(), parts, part + 1);
  for (int64_t line = ShareStart(window.lines(), parts, part); line < end; ++line) {
    RunLine(input, weights, epilogue.From(line, 0, length), output + line * length, line, scratch);
  }
}

void Channelwise::RunLine(const float* input, const float* weights, const Epilogue& epilogue,
                          float* output, int64_t line, void* scratch) const {
  const Microkernels& kernels = MicrokernelsFor(isa);
  const auto reduce = kind == Kind::kConvolution ? kernels.weighted_sum
                      : kind == Kind::kMax       ? kernels.max
                                                 : kernels.sum;
  const kit::WindowAxis& width = window.axes.back();
  auto* taps = static_cast<Tap*>(scratch);
  int64_t x = SlidingPixels(*this);
  if (x > 0) {
    kernels.slide[width.kernel / 2 - 1][width.stride - 1](
        {.input = input,
         .weights = weights,
         .rows = taps,
         .row_count = ListTaps(*this, line, {0, 1}, 0, taps),
         .input_width = width.input,
         .pad = width.pad_begin,
         .output = output,
         .pixels = x,
         .channels = channels,
         .store = epilogue.InRegisters()});
  }
  while (x < width.output) {
    const auto cells = width.InInput(x);
    const int64_t first_column = cells.size() > 0 ? width.Coordinate(x, cells.begin) : 0;
    PixelRun run{.input = input,
                 .input_step = std::min(width.stride, width.input) * channels,
                 .weights = weights,
                 .taps = taps,
                 .tap_count = ListTaps(*this, line, cells, first_column, taps),
                 .output = output + x * channels,
                 .pixels = EndOfRun(width, x) - x,
                 .channels = channels,
                 .store = epilogue.From(x, 0, channels).InRegisters()};
    if (kind == Kind::kAverage) run.store.scale /= run.tap_count;
    if (kind == Kind::kAverageWithPads) run.store.scale /= CellsWithPads(window, line, x);
    reduce(run);
    x += run.pixels;
  }
  const int64_t length = width.output * channels;
  epilogue.finish(output, 1, length, length);
}

}  // namespace tenon::cpu
