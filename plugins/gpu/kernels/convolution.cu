// A convolution is a product for each group, with a row for each pixel and a column for each
// filter. Its depth runs over the cells of the window, and within each over the channels.
#include "gpu/kernels/product_kernels.cuh"
#include "gpu/kernels/windows.cuh"

namespace tenon::gpu {
namespace {

// A Cells has a Locate(cell) that gives the offset of its first channel, or kInPadding.
template <class Cells>
struct CellLine {
  Input x;
  Cells cells;
  int64_t first;
  int64_t channels;
  int64_t channel_stride;
  int64_t length;

  TENON_DEVICE_CALL Quad AcrossCells(int64_t k) const {
    Quad quad{};
    for (int j = 0; j < 4 && k + j < length; ++j) {
      const int64_t at = cells.Locate((k + j) / channels);
      if (at != kInPadding)
        quad.at[j] = LoadFloat(x, first + at + (k + j) % channels * channel_stride);
    }
    return quad;
  }

  TENON_DEVICE Quad operator()(int64_t k) const {
    if (k >= length) return {};
    const int64_t cell = k / channels;
    const int64_t channel = k - cell * channels;
    if (channel + 4 > channels) return AcrossCells(k);
    const int64_t at = cells.Locate(cell);
    return LoadQuad(x, first + at + channel * channel_stride, channel_stride,
                    at == kInPadding ? 0 : 4);
  }
};

struct FilterCells {
  int64_t stride;
  constexpr int64_t Locate(int64_t cell) const { return cell * stride; }
};

struct ConvolutionProblem {
  ConvolutionArgs args;

  constexpr int64_t count() const { return args.groups; }
  constexpr int64_t rows() const { return args.windows.batch * args.windows.pixels(); }
  constexpr int64_t columns() const { return args.filters; }
  constexpr int64_t depth() const { return args.windows.cells() * args.channels; }
  constexpr const Epilogue& epilogue() const { return args.epilogue; }
  constexpr bool has_dense_rows() const { return args.windows.x.channel == 1; }
  static constexpr bool has_dense_columns() { return true; }

  TENON_DEVICE CellLine<PixelWindow> Row(int64_t group, int64_t pixel) const {
    const int64_t stride = args.windows.x.channel;
    return {args.x, PixelWindow(args.windows, pixel), group * args.channels * stride, args.channels,
            stride, pixel < rows() ? depth() : 0};
  }
  TENON_DEVICE CellLine<FilterCells> Column(int64_t group, int64_t filter) const {
    const ConvolutionArgs::Strides& strides = args.w_strides;
    return {args.w,        {strides.cell},  group * strides.group + filter * strides.filter,
            args.channels, strides.channel, filter < args.filters ? depth() : 0};
  }
  TENON_DEVICE int64_t OutputOffset(int64_t group, int64_t pixel, int64_t filter) const {
    return gpu::OutputOffset(args.windows, pixel, BiasColumn(group, filter));
  }
  constexpr int64_t BiasColumn(int64_t group, int64_t filter) const {
    return group * args.filters + filter;
  }
};

struct DepthwiseKernel {
  TENON_DEVICE static void Run(const ConvolutionArgs& args) {
    const Windows& windows = args.windows;
    const ConvolutionArgs::Strides& strides = args.w_strides;
    for (int64_t i = GridIndex(); i < windows.batch * windows.y.image; i += GridSize()) {
      const OutputPlace place(windows, args.groups * args.filters, i);
      const PixelWindow window(windows, place.pixel);
      const int64_t group = place.channel / args.filters;
      const int64_t x_first = group * args.channels * windows.x.channel;
      const int64_t w_first = group * strides.group + place.channel % args.filters * strides.filter;
      float sum = 0;
      for (int64_t cell = 0; cell < windows.cells(); ++cell) {
        const int64_t at = window.Locate(cell);
        for (int64_t c = 0; at != kInPadding && c < args.channels; ++c) {
          sum += LoadFloat(args.x, x_first + at + c * windows.x.channel) *
                 LoadFloat(args.w, w_first + cell * strides.cell + c * strides.channel);
        }
      }
      Finish(args.epilogue, sum, i, 0, place.channel);
    }
  }
};

}  // namespace

Error Convolve(Stream stream, const ConvolutionArgs& args) {
  if (args.is_depthwise()) {
    return LaunchThreads<DepthwiseKernel>(stream, args.windows.batch * args.windows.y.image, args);
  }
  const ConvolutionProblem problem{args};
  return LaunchTiles<TiledKernel>(stream, args.x.type, TileCount(problem), problem);
}

}  // namespace tenon::gpu
