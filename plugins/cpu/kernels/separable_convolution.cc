#include "cpu/kernels/separable_convolution.h"

#include "cpu/kernels/gemm.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kCacheFloats = (512 << 10) / sizeof(float);
constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
constexpr int64_t kLeastBandPixels =
    48;  // Fewer would not repay a product's reading of its weights.

void MultiplyPixels(Isa isa, const ConvolutionOperands& operands, int64_t pixels, int64_t inputs,
                    int64_t outputs) {
  Multiply(Gemm{isa, pixels, outputs, inputs, operands.input, inputs, operands.packed_filters,
                operands.output, outputs, operands.epilogue, operands.precision});
}

}  // namespace

std::optional<SeparableConvolution> SeparableConvolution::Plan(
    Isa isa, std::span<const PlacedFilters> stages, int64_t threads) {
  const bool expands = !stages.front().filters.IsDepthwise();
  const bool projects = !stages.back().filters.IsDepthwise();
  const auto& [filters, window] = stages[expands ? 1 : 0];
  const auto& [depth, height, width] = window.axes;
  if ((expands && !stages.front().window.IsPointwise()) ||
      (projects && !stages.back().window.IsPointwise()) || depth != kit::WindowAxis()) {
    return std::nullopt;
  }
  const int64_t channels = filters.groups;
  const int64_t reach = (height.kernel - 1) * height.dilation + 1;
  if (std::max({reach, height.stride, width.input * channels}) > kCacheFloats) return std::nullopt;

  SeparableConvolution conv({isa, Channelwise::Kind::kConvolution, window, channels});
  conv.inputs_ = expands ? stages.front().filters.inputs : 0;
  conv.outputs_ = projects ? stages.back().filters.outputs : 0;
  conv.band_lines_ = std::min(CeilDiv(kLeastBandPixels, width.output), height.output);
  conv.depthwise_.ring_rows = expands ? (conv.band_lines_ - 1) * height.stride + reach : 0;
  const int64_t weights = (conv.inputs_ + conv.outputs_) * channels;
  if (weights + conv.RingSize() + conv.BandSize() > kCacheFloats * 3 / 4) return std::nullopt;

  // Neighbouring parts both expand the rows that their windows share.
  constexpr int64_t kRowsForOneShared = 7;
  const int64_t shared_rows = expands ? std::max<int64_t>(reach - height.stride, 0) : 0;
  const int64_t least_lines =
      std::max(CeilDiv(kRowsForOneShared * shared_rows, height.stride), conv.band_lines_);
  const int64_t most_parts = window.batch * std::max<int64_t>(height.output / least_lines, 1);
  if (most_parts < threads) return std::nullopt;
  if (threads > 1) conv.parts_ = threads * std::clamp<int64_t>(most_parts / threads / 4, 1, 4);
  return conv;
}

int64_t SeparableConvolution::RingSize() const {
  const int64_t pixels = depthwise_.ring_rows * depthwise_.window.axes.back().input;
  return RoundUp(pixels * depthwise_.channels, kLineFloats);
}

int64_t SeparableConvolution::BandSize() const {
  const int64_t pixels = outputs_ > 0 ? band_lines_ * depthwise_.window.axes.back().output : 0;
  return RoundUp(pixels * depthwise_.channels, kLineFloats);
}

size_t SeparableConvolution::ScratchSize() const {
  return (RingSize() + BandSize()) * sizeof(float) + depthwise_.ScratchSize();
}

// Puts the rows from `begin` to `end` of the first stage's output into the ring.
void SeparableConvolution::Expand(const ConvolutionOperands& stage, int64_t begin, int64_t end,
                                  float* ring) const {
  const int64_t width = depthwise_.window.axes.back().input;
  while (begin < end) {
    const int64_t place = begin % depthwise_.ring_rows;
    const int64_t rows = std::min(end - begin, depthwise_.ring_rows - place);
    ConvolutionOperands part = stage;
    part.input += begin * width * inputs_;
    part.output = ring + place * width * depthwise_.channels;
    MultiplyPixels(depthwise_.isa, part, rows * width, inputs_, depthwise_.channels);
    begin += rows;
  }
}

void SeparableConvolution::Run(std::span<const ConvolutionOperands> stages, int64_t part,
                               void* scratch) const {
  const auto& [depth, height, width] = depthwise_.window.axes;
  const ConvolutionOperands& middle = stages[inputs_ > 0 ? 1 : 0];
  const int64_t length = width.output * depthwise_.channels;
  float* const ring = static_cast<float*>(scratch);
  float* const band = ring + RingSize();
  void* const taps = band + BandSize();

  int64_t expanded = 0;  // The end of the rows that the ring has had.
  const int64_t end = ShareStart(depthwise_.window.lines(), parts_, part + 1);
  for (int64_t line = ShareStart(depthwise_.window.lines(), parts_, part); line < end;) {
    const int64_t y = line % height.output;
    const int64_t lines = std::min({band_lines_, end - line, height.output - y});
    if (inputs_ > 0) {
      const auto [first_row, end_row] = depthwise_.window.RowsUnder(line, lines);
      Expand(stages.front(), std::max(expanded, first_row), end_row, ring);
      expanded = end_row;
    }
    float* const filtered = outputs_ > 0 ? band : middle.output + line * length;
    for (int64_t i = 0; i < lines; ++i) {
      depthwise_.RunLine(inputs_ > 0 ? ring : middle.input, middle.packed_filters,
                         middle.epilogue.From(line + i, 0, length), filtered + i * length, line + i,
                         taps);
    }
    if (outputs_ > 0) {
      ConvolutionOperands last = stages.back();
      last.input = band;
      last.output += line * width.output * outputs_;
      last.epilogue = last.epilogue.From(line * width.output, 0, outputs_);
      MultiplyPixels(depthwise_.isa, last, lines * width.output, depthwise_.channels, outputs_);
    }
    line += lines;
  }
}

}  // namespace tenon::cpu
