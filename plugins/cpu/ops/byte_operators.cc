#include "cpu/ops/byte_operators.h"

#include <limits>

#include "cpu/kernels/channelwise.h"
#include "cpu/ops/families.h"
#include "cpu/ops/float_conv.h"
#include "cpu/ops/scratch.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kBytesWorthAThread = 1 << 14;

template <class T>
void KeepLarger(const T* __restrict x, int64_t count, T* __restrict y) {
  using Bytes [[gnu::vector_size(16)]] = T;
  int64_t i = 0;
  for (Bytes a, b; i + 16 <= count; i += 16) {
    __builtin_memcpy(&a, x + i, sizeof a);
    __builtin_memcpy(&b, y + i, sizeof b);
    b = a > b ? a : b;
    __builtin_memcpy(y + i, &b, sizeof b);
  }
  for (; i < count; ++i) y[i] = std::max(x[i], y[i]);
}

template <class T>
void MaxOfLine(const RunContext& run, const ImageWindow& window, int64_t line) {
  const kit::WindowAxis width = window.axes.back();
  const int64_t channels = run.output(0).shape().back();
  const T* const image = run.input(0).data<T>();
  T* const y = run.output(0).data<T>() + line * width.output * channels;
  std::fill_n(y, width.output * channels, std::numeric_limits<T>::min());
  window.ForEachInputRow(line, [&](int64_t row, int64_t) {
    for (int64_t x = 0; x < width.output; ++x) {
      const auto cells = width.InInput(x);
      for (int64_t cell = cells.begin; cell < cells.end; ++cell) {
        KeepLarger(image + (row * width.input + width.Coordinate(x, cell)) * channels, channels,
                   y + x * channels);
      }
    }
  });
}

struct ByteDepthwise {
  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const auto window, PlaceFusedConv(context, conv.attributes, conv.weight_shape));
    if (!window) return Task();
    const auto& [depth, height, width] = window->axes;
    const int64_t reach = (height.kernel - 1) * height.dilation + 1;
    const Channelwise kernel{isa, Channelwise::Kind::kConvolution, *window, conv.filters.groups,
                             std::clamp<int64_t>(height.input, 1, reach)};
    const int64_t parts =
        std::min(kernel.PartCount(context.thread_count()), context.thread_count());
    const ScratchLayout scratch(context, 0,
                                FloatCount(kernel) * sizeof(float) + kernel.ScratchSize());
    return [=, this](RunContext& run) {
      return run.pool().For(parts, [&](int64_t part, int64_t worker) {
        Run(run, kernel, ShareStart(kernel.window.lines(), parts, part),
            ShareStart(kernel.window.lines(), parts, part + 1),
            static_cast<float*>(scratch.OfWorker(run, worker)));
      });
    };
  }

  // Of the ring, and then of a line.
  static int64_t FloatCount(const Channelwise& kernel) {
    const kit::WindowAxis& width = kernel.window.axes.back();
    return RoundUp((kernel.ring_rows * width.input + width.output) * kernel.channels, 2);
  }

  void Run(const RunContext& run, const Channelwise& kernel, int64_t begin, int64_t end,
           float* ring) const {
    const int64_t row_size = kernel.window.axes.back().input * kernel.channels;
    const int64_t line_size = kernel.window.axes.back().output * kernel.channels;
    float* const floats = ring + kernel.ring_rows * row_size;
    const Epilogue epilogue = conv.epilogue.Bind(run);
    for (int64_t line = begin, row = 0; line < end; ++line) {
      const auto [first_row, end_row] = kernel.window.RowsUnder(line, 1);
      for (row = std::max(row, first_row); row < end_row; ++row) {
        DequantizeBytes(isa, run.input(0).data<char>() + row * row_size, row_size, x.quantization,
                        x.is_signed, ring + row % kernel.ring_rows * row_size);
      }
      kernel.RunLine(ring, conv.packed.data, epilogue, floats, line, ring + FloatCount(kernel));
      QuantizeBytes(isa, floats, line_size, y.quantization, y.is_signed,
                    run.output(0).data<char>() + line * line_size);
    }
  }

  Isa isa;
  FloatConv conv;
  ByteQuantization x;
  ByteQuantization y;
};

}  // namespace

Status EmitByteSum(Lowering& op, Isa isa, const QuantizedSum& sum) {
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_CHECK(kit::ExpectShape("B", context.input(1).shape(), context.input(0).shape()));
    context.SetOutputShape(0, context.input(0).shape());
    context.AllowOverwrite(0, 0);
    context.AllowOverwrite(0, 1);
    return [=, count = context.input(0).element_count()](RunContext& run) {
      return run.pool().ForRanges(count, kBytesWorthAThread, [&](int64_t begin, int64_t end) {
        sum.Run(isa, run.input(0).data<char>() + begin, run.input(1).data<char>() + begin,
                end - begin, run.output(0).data<char>() + begin);
      });
    };
  });
}

Status EmitByteDepthwise(Lowering& op, Isa isa, ByteQuantization x, ByteQuantization y) {
  TENON_TRY(FloatConv conv, FloatConv::Parse(op.builder(), op.node(), {isa, Precision::kFloat32}));
  return op.Emit(ByteDepthwise{isa, std::move(conv), x, y}, {.omit = {1, kFilterScalesInput}});
}

Status LowerByteMaxPool(Lowering& op) {
  TENON_TRY(const auto attributes, kit::WindowAttributes::Parse(op.attributes()));
  const auto reduce =
      op.input(0)->type == ElementType::kInt8 ? MaxOfLine<int8_t> : MaxOfLine<uint8_t>;
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const kit::Window placed,
              kit::PlacePool(attributes, kit::ChannelsFirst(context.input(0).shape())));
    const Shape& shape = placed.output_shape;
    context.SetOutputShape(0, kit::ChannelsLast(shape));
    if (ElementCount(shape) == 0) return Task();
    const ImageWindow window(shape[0], placed.axes);
    const int64_t grain = kBytesWorthAThread / (shape[1] * shape.back()) + 1;
    return [=](RunContext& run) {
      return run.pool().ForRanges(window.lines(), grain, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) reduce(run, window, line);
      });
    };
  });
}

}  // namespace tenon::cpu
