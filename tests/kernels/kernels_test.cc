// The tiled kernels of each instruction set, against naive loops in float64.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "cpu/kernels/convolution.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/separable_convolution.h"
#include "cpu/kernels/transpose.h"

namespace tenon::cpu {

// Weak, so that a build that emulates an instruction set can name it instead.
[[gnu::weak]] std::vector<Isa> IsasUnderTest() { return SupportedIsas(); }

namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Ends at a page that faults, since the sanitizers do not watch masked loads and stores.
class Floats {
 public:
  Floats(int64_t size, std::mt19937& random) : size_(size) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = RoundUp(size * int64_t{sizeof(float)}, page);
    mapped_ = usable + page;
    base_ = static_cast<char*>(
        mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(base_ + usable, page, PROT_NONE);
    data_ = reinterpret_cast<float*>(base_ + usable) - size;
    for (int64_t i = 0; i < size; ++i) data_[i] = static_cast<float>(random()) * 0x1p-31F - 1;
  }
  Floats(const Floats&) = delete;
  ~Floats() { munmap(base_, mapped_); }

  int64_t size() const { return size_; }
  float* data() const { return data_; }
  float& operator[](int64_t i) const { return data_[i]; }
  std::vector<float> Copy() const { return {data_, data_ + size_}; }

 private:
  int64_t size_;
  int64_t mapped_;
  char* base_;
  float* data_;
};

// `terms` of size 1 or less were summed for each element.
testing::AssertionResult AreClose(const float* actual, const std::vector<double>& expected,
                                  int64_t terms) {
  const double tolerance = 2e-7 * static_cast<double>(terms + 4);
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool same = std::isnan(expected[i]) ? std::isnan(actual[i]) : actual[i] == expected[i];
    if (same || std::abs(actual[i] - expected[i]) <= tolerance) continue;
    return testing::AssertionFailure()
           << "element " << i << ": expected " << expected[i] << ", found " << actual[i];
  }
  return testing::AssertionSuccess();
}

void Negate(const void*, float* tile, int64_t rows, int64_t columns, int64_t stride) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) tile[i * stride + j] *= -1;
  }
}

// For an epilogue whose `finish` is Negate, if it has one.
double Apply(const Epilogue& epilogue, double sum, int64_t column, int64_t offset) {
  sum *= epilogue.scale;
  if (epilogue.bias != nullptr) sum += epilogue.bias[column];
  if (epilogue.residual != nullptr) sum += epilogue.residual[offset];
  if (sum < epilogue.clamp.min) sum = epilogue.clamp.min;
  if (sum > epilogue.clamp.max) sum = epilogue.clamp.max;
  return epilogue.finish.call != nullptr ? -sum : sum;
}

class Kernels : public testing::TestWithParam<Isa> {
 protected:
  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  Epilogue RandomEpilogue(const Floats& bias, const Floats& residual, const Floats& output) {
    const float* residuals[] = {nullptr, residual.data(), output.data()};
    return {.scale = Between(0, 1) != 0 ? 1 : -0.75F,
            .bias = Between(0, 1) != 0 ? bias.data() : nullptr,
            .residual = residuals[Between(0, 2)],
            .clamp = Between(0, 2) != 0 ? Clamp() : Clamp{-1, 1.5F},
            .finish = {Between(0, 1) != 0 ? Negate : nullptr}};
  }

  // Sometimes the pads are wider than the window.
  std::vector<kit::WindowAxis> RandomAxes() {
    std::vector<kit::WindowAxis> axes(Between(1, 3));
    for (kit::WindowAxis& axis : axes) {
      axis = {.kernel = Between(1, 3), .stride = Between(1, 2), .dilation = Between(1, 2)};
      if (Between(0, 2) > 0) axis.pad_begin = Between(0, 2), axis.pad_end = Between(0, 2);
      const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
      const int64_t pads = axis.pad_begin + axis.pad_end;
      axis.input = std::max<int64_t>(reach - pads, 1) + Between(0, &axis == &axes.back() ? 10 : 2);
      axis.output = (axis.input + pads - reach) / axis.stride + 1;
    }
    return axes;
  }

  void CheckProduct(int64_t rows, int64_t columns, int64_t depth, bool with_specials = false);
  void CheckConvolution(const Filters& filters, const ImageWindow& window);

  // For bfloat16, leaves operands that rounding does not change.
  void Shorten(const Floats& a, const Floats& b) const {
    for (const Floats* numbers : {&a, &b}) {
      for (int64_t i = 0; precision_ == Precision::kBfloat16 && i < numbers->size(); ++i) {
        (*numbers)[i] = std::round((*numbers)[i] * 256) / 256;
      }
    }
  }
  void Round(int64_t depth, int64_t columns, const Floats& packed) const {
    if (precision_ != Precision::kBfloat16) return;
    RoundPanels(isa_, depth, columns, packed.Copy().data(), packed.data());
  }

  Precision precision_ = Precision::kFloat32;
  const Isa isa_ = GetParam();
  std::mt19937 random_{7};
};

// Rows have gaps between them, which must keep their content.
void Kernels::CheckProduct(int64_t rows, int64_t columns, int64_t depth, bool with_specials) {
  const int64_t a_stride = depth + Between(0, 3);
  const int64_t c_stride = columns + Between(0, 3);
  const int64_t c_size = rows > 0 ? (rows - 1) * c_stride + columns : 0;
  const Floats a(rows > 0 ? (rows - 1) * a_stride + depth : 0, random_);
  const Floats b(2 * depth * columns, random_), packed(PackedSize(isa_, depth, columns), random_);
  const Floats bias(columns, random_), residual(c_size, random_), c(c_size, random_);
  const StridedMatrix layouts[] = {{b.data() + depth * columns, columns, 1},
                                   {b.data() + depth * columns, 1, depth},
                                   {b.data(), 2 * columns, 2}};
  const StridedMatrix view = layouts[Between(0, 2)];
  Shorten(a, b);
  if (with_specials) {
    a[0] = kNan;
    a[a_stride + depth - 1] = kInfinity;
    a[2 * a_stride] = -kInfinity;
  }
  const Epilogue epilogue = RandomEpilogue(bias, residual, c);

  std::vector<double> expected(c.data(), c.data() + c_size);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const float* row = a.data() + i * a_stride;
      const float* column = view.data + j * view.column_stride;
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += double{row[k]} * column[k * view.row_stride];
      expected[i * c_stride + j] = Apply(epilogue, sum, j, i * c_stride + j);
    }
  }
  PackPanels(isa_, depth, columns, view, packed.data());
  Round(depth, columns, packed);
  Multiply({isa_, rows, columns, depth, a.data(), a_stride, packed.data(), c.data(), c_stride,
            epilogue, precision_});
  ASSERT_TRUE(AreClose(c.data(), expected, depth)) << rows << " x " << columns << " x " << depth;
}

TEST_P(Kernels, MultipliesAroundEveryTileSize) {
  for (int64_t rows = 0; rows <= kTileRows + 1; ++rows) {
    for (int64_t columns = 0; columns <= PanelWidth(isa_) + 1; ++columns) {
      ASSERT_NO_FATAL_FAILURE(CheckProduct(rows, columns, Between(0, 9)));
    }
  }
}

TEST_P(Kernels, MultipliesAroundEveryCacheBlockSize) {
  for (const int64_t step : {-1, 0, 1}) {
    CheckProduct(kMaxGatheredRows + step, 19, 5);
    CheckProduct(7, 256 + step, 5);
    CheckProduct(7, 19, 512 + step);
  }
  CheckProduct(2 * kMaxGatheredRows + 5, 2 * 256 + 3, 2);
  for (int trial = 0; trial < 6; ++trial) CheckProduct(2, 256 + 17, 1100);
}

TEST_P(Kernels, FewRowsTakeSeveralPanelsAtOnce) {
  for (int64_t rows = 1; rows <= kFewRows; ++rows) {
    for (const int64_t step : {-1, 0, 1}) CheckProduct(rows, 8 * PanelWidth(isa_) + step, 7);
    CheckProduct(rows, 5 * PanelWidth(isa_), 515);
  }
}

TEST_P(Kernels, MultipliesAndConvolvesInBfloat16) {
  precision_ = Precision::kBfloat16;
  for (int64_t rows = 0; rows <= kTileRows + 1; ++rows) {
    for (int64_t columns = 0; columns <= PanelWidth(isa_) + 3; columns += 3) {
      ASSERT_NO_FATAL_FAILURE(CheckProduct(rows, columns, 2 * Between(0, 19)));
    }
    CheckProduct(rows, 4 * PanelWidth(isa_) + 1, 6);
  }
  CheckProduct(kMaxGatheredRows + 1, 5, 2 * 257);
  CheckProduct(2, 256 + 17, 1030);
  CheckProduct(5, 19, 8, true);
  const kit::WindowAxis strided[] = {{9, 5, 3, 2, 1, 1, 1}, {7, 4, 3, 2, 1, 1, 1}};
  for (const int64_t inputs : {2, 18, 70})
    CheckConvolution({1, 19, inputs, 9}, ImageWindow(2, strided));
}

TEST_P(Kernels, ProductsKeepNanAndInfinityInTheirRows) {
  for (int trial = 0; trial < 20; ++trial) CheckProduct(Between(4, 8), Between(1, 70), 9, true);
}

TEST_P(Kernels, BlocksCoverTheOutputOnceAndChangeNoBit) {
  constexpr int64_t kSizes[][3] = {{1, 300, 600}, {260, 5, 520}, {70, 131, 80}};
  for (const auto [rows, columns, depth] : kSizes) {
    const Floats a(rows * depth, random_), b(depth * columns, random_), c(rows * columns, random_);
    const Floats packed(PackedSize(isa_, depth, columns), random_);
    PackPanels(isa_, depth, columns, {b.data(), columns, 1}, packed.data());
    const Gemm gemm{isa_,  rows,          columns,  depth,   a.data(),
                    depth, packed.data(), c.data(), columns, {.residual = c.data()}};
    const std::vector<float> start = c.Copy();
    Multiply(gemm);
    const std::vector<float> whole = c.Copy();
    for (const int64_t threads : {2, 3, 64}) {
      std::copy(start.begin(), start.end(), c.data());
      const BlockGrid grid(isa_, rows, columns, depth, threads);
      EXPECT_GT(grid.size(), 1);
      for (int64_t i = grid.size(); i-- > 0;) Multiply(gemm, grid[i]);
      EXPECT_TRUE(c.Copy() == whole) << rows << " x " << columns << ", " << threads << " threads";
    }
  }
}

// The input pixel under each cell of the window of output `pixel`; -1 for a pad.
std::vector<int64_t> PixelsUnder(const ImageWindow& window, int64_t pixel) {
  int64_t outputs = window.pixels() / window.batch;
  std::vector<int64_t> pixels{pixel / outputs};
  for (const kit::WindowAxis& axis : window.axes) {
    pixel %= outputs;
    outputs /= axis.output;
    std::vector<int64_t> finer;
    for (const int64_t outer : pixels) {
      for (int64_t cell = 0; cell < axis.kernel; ++cell) {
        const int64_t at = pixel / outputs * axis.stride + cell * axis.dilation - axis.pad_begin;
        finer.push_back(outer >= 0 && at >= 0 && at < axis.input ? outer * axis.input + at : -1);
      }
    }
    pixels = finer;
  }
  return pixels;
}

int64_t InputPixels(const ImageWindow& window) {
  return window.batch * window.axes[0].input * window.axes[1].input * window.axes[2].input;
}

void Kernels::CheckConvolution(const Filters& filters, const ImageWindow& window) {
  const auto [groups, outputs, inputs, cells] = filters;
  const int64_t channels = groups * outputs;
  const Floats x(InputPixels(window) * groups * inputs, random_);
  const Floats w(channels * filters.depth(), random_), packed(PackedSize(isa_, filters), random_);
  const Floats scales(channels, random_), bias(channels, random_);
  const Floats residual(window.pixels() * channels, random_),
      y(window.pixels() * channels, random_);
  Shorten(x, w);
  if (precision_ == Precision::kBfloat16) std::fill_n(scales.data(), channels, 0.5F);
  if (Between(0, 3) == 0) x[0] = kNan;
  const Epilogue epilogue = RandomEpilogue(bias, residual, y);

  std::vector<double> expected;
  for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
    const std::vector<int64_t> under = PixelsUnder(window, pixel);
    for (int64_t filter = 0; filter < channels; ++filter) {
      double sum = 0;
      for (int64_t cell = 0; cell < cells; ++cell) {
        if (under[cell] < 0) continue;
        const float* input = &x[(under[cell] * groups + filter / outputs) * inputs];
        const float* weights = &w[filter * inputs * cells + cell];
        for (int64_t c = 0; c < inputs; ++c) sum += double{input[c]} * weights[c * cells];
      }
      expected.push_back(Apply(epilogue, sum * scales[filter], filter, pixel * channels + filter));
    }
  }
  PackFilters(isa_, filters, w.data(), scales.data(), packed.data());
  Round(filters.depth(), outputs, packed);
  const Convolution convolution(isa_, filters, window, Between(1, 3));
  const Floats scratch(RoundUp(convolution.ScratchSize(), 8) / 4, random_);
  for (int64_t part = 0; part < convolution.part_count(); ++part) {
    convolution.Run({x.data(), packed.data(), y.data(), epilogue, precision_}, part,
                    scratch.data());
  }
  ASSERT_TRUE(AreClose(y.data(), expected, filters.depth()))
      << groups << " groups of " << inputs << " to " << outputs << ", " << cells << " cells";
}

TEST_P(Kernels, Convolves) {
  for (int trial = 0; trial < 80; ++trial) {
    const ImageWindow window(Between(1, 2), RandomAxes());
    const int64_t groups = trial % 3 == 0 ? Between(2, 3) : 1;
    ASSERT_NO_FATAL_FAILURE(
        CheckConvolution({groups, Between(1, 20), Between(1, 19), window.cells()}, window));
  }
}

TEST_P(Kernels, ConvolvesBeyondEveryCacheBlockSize) {
  const kit::WindowAxis small[] = {{3, 3, 3, 1, 1, 1, 1}, {2, 2, 3, 1, 1, 1, 1}};
  CheckConvolution({1, 70, 120, 9}, ImageWindow(1, small));
  CheckConvolution({1, 5, 530, 9}, ImageWindow(1, small));
  const kit::WindowAxis stem[] = {{30, 15, 7, 2, 1, 3, 3}, {40, 20, 7, 2, 1, 3, 3}};
  CheckConvolution({1, 9, 3, 49}, ImageWindow(1, stem));
  const kit::WindowAxis pointwise[] = {{15, 15}, {10, 10}};
  CheckConvolution({2, 18, 7, 1}, ImageWindow(2, pointwise));
}

TEST_P(Kernels, ConvolvesByWinograd) {
  const auto axis = [&](int64_t output) {
    const int64_t before = Between(0, 2), after = Between(0, 2);
    return kit::WindowAxis{output + 2 - before - after, output, 3, 1, 1, before, after};
  };
  const auto check = [&](int64_t outputs, int64_t inputs, int64_t height, int64_t width) {
    const kit::WindowAxis axes[] = {axis(height), axis(width)};
    const Filters filters{1, outputs, inputs, 9};
    ASSERT_TRUE(Winograd::Pays(isa_, filters, ImageWindow(1, axes)));
    CheckConvolution(filters, ImageWindow(1, axes));
  };
  for (int64_t i = 0; i < 4; ++i) check(Between(17, 24), Between(16, 21), 11, 9 + i);
  check(67, 17, 8, 8);   // Several panels.
  check(9, 515, 8, 7);   // Several slices of the depth.
  check(9, 16, 32, 36);  // Several parts of the tiles.
}

TEST_P(Kernels, ConvolvesDepthwise) {
  for (int64_t channels = 2; channels <= 66; ++channels) {
    const ImageWindow window(Between(1, 2), RandomAxes());
    ASSERT_NO_FATAL_FAILURE(CheckConvolution({channels, 1, 1, window.cells()}, window));
  }
}

TEST_P(Kernels, SlidesDepthwiseWindows) {
  for (int trial = 0; trial < 60; ++trial) {
    kit::WindowAxis width{.kernel = 3 + trial % 3 * 2, .stride = 1 + trial % 2};
    width.output = Between(kSlidePixels, 3 * kSlidePixels);
    const int64_t reach = width.Coordinate(width.output - 1, width.kernel);
    width.pad_begin = Between(0, trial < 50 ? 3 : reach - 1);
    width.pad_end = Between(0, std::min<int64_t>(4, reach - width.pad_begin - 1));
    width.input = reach - width.pad_begin - width.pad_end;
    const kit::WindowAxis axes[] = {{2, 4, 3, 1, 1, 3, 1}, width};
    ASSERT_NO_FATAL_FAILURE(
        CheckConvolution({Between(2, 35), 1, 1, 3 * width.kernel}, ImageWindow(1, axes)));
  }
}

// The convolutions that it is held against are tested above.
TEST_P(Kernels, DepthFirstChangesNoBit) {
  int planned = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const auto axis = [&](int64_t output) {
      kit::WindowAxis made{0, output, Between(1, 3), Between(1, 4), Between(1, 2), Between(0, 3)};
      made.input = std::max<int64_t>(made.Coordinate(output - 1, made.kernel) - Between(0, 4), 1);
      return made;
    };
    const kit::WindowAxis axes[] = {axis(Between(1, 30)), axis(Between(5, 25))};
    const kit::WindowAxis before[] = {{axes[0].input, axes[0].input},
                                      {axes[1].input, axes[1].input}};
    const kit::WindowAxis after[] = {{axes[0].output, axes[0].output},
                                     {axes[1].output, axes[1].output}};
    const int64_t batch = Between(1, 2), channels = Between(2, 9);
    std::vector<PlacedFilters> stages{
        {{1, channels, 2, 1}, {batch, before}},
        {{channels, 1, 1, axes[0].kernel * axes[1].kernel}, {batch, axes}},
        {{1, 3, channels, 1}, {batch, after}}};
    if (trial % 3 != 1) stages.erase(stages.begin() + trial % 3);
    const auto separable = SeparableConvolution::Plan(isa_, stages, Between(1, 3));
    if (!separable) continue;
    ++planned;

    const int64_t size = std::max(InputPixels(stages[0].window), stages[1].window.pixels()) * 9;
    const Floats numbers(size + 999, random_), first(size, random_), second(size, random_);
    const Floats scratch(RoundUp(separable->ScratchSize(), 8) / 4, random_);
    std::vector<ConvolutionOperands> operands;
    for (const auto& [filters, window] : stages) {
      const size_t i = operands.size();
      operands.push_back({i == 0 ? numbers.data() : operands.back().output,
                          &numbers[Between(0, 99)], i == 1 ? second.data() : first.data(),
                          RandomEpilogue(numbers, numbers, numbers)});
      if (i + 1 < stages.size()) operands[i].epilogue.residual = nullptr;
      const Convolution alone(isa_, filters, window, 1);
      const Floats own(RoundUp(alone.ScratchSize(), 8) / 4, random_);
      alone.Run(operands[i], 0, own.data());
    }
    const auto& [filters, window] = stages.back();
    const Floats y(window.pixels() * filters.groups * filters.outputs, random_);
    const std::vector<float> expected(operands.back().output, operands.back().output + y.size());
    for (ConvolutionOperands& stage : operands) stage.output = y.data();
    for (size_t i = 1; i < operands.size(); ++i) operands[i].input = nullptr;
    for (int64_t part = separable->part_count(); part-- > 0;) {
      separable->Run(operands, part, scratch.data());
    }
    ASSERT_TRUE(y.Copy() == expected) << "trial " << trial;
  }
  EXPECT_GT(planned, 30);
}

double PoolOf(Channelwise::Kind kind, const std::vector<int64_t>& under, const float* x,
              int64_t channels) {
  double max = -kInfinity, sum = 0, count = 0;
  for (const int64_t pixel : under) {
    if (pixel >= 0 || kind == Channelwise::Kind::kAverageWithPads) ++count;
    if (pixel < 0) continue;
    const float value = x[pixel * channels];
    sum += value;
    if (value > max || std::isnan(value)) max = value;
  }
  return kind == Channelwise::Kind::kMax ? max : sum / count;
}

TEST_P(Kernels, Pools) {
  using enum Channelwise::Kind;
  for (int64_t channels = 1; channels <= 66; ++channels) {
    const ImageWindow window(Between(1, 2), RandomAxes());
    const int64_t size = InputPixels(window) * channels;
    const Floats x(size, random_), y(window.pixels() * channels, random_);
    for (const float special : {kNan, kInfinity, -kInfinity}) x[Between(0, size - 1)] = special;
    for (const auto kind : {kMax, kAverage, kAverageWithPads}) {
      std::vector<double> expected;
      for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
        const std::vector<int64_t> under = PixelsUnder(window, pixel);
        for (int64_t c = 0; c < channels; ++c)
          expected.push_back(PoolOf(kind, under, &x[c], channels));
      }
      const Channelwise pool{isa_, kind, window, channels};
      const Floats scratch(pool.ScratchSize() / sizeof(float), random_);
      for (int64_t part = 0; part < 3; ++part) {
        pool.Run(x.data(), nullptr, {}, y.data(), part, 3, scratch.data());
      }
      ASSERT_TRUE(AreClose(y.data(), expected, 0)) << channels << " channels";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(IsasUnderTest()),
                         [](const auto& info) { return std::string(NameOf(info.param)); });

TEST(Transpose, MovesElementsOfEverySizeAndLeavesTheGaps) {
  std::mt19937 random(7);
  for (const size_t size : {1, 2, 4, 8, 16}) {
    for (const int64_t rows : {0, 1, 3, 4, 5, 32, 37}) {
      for (const int64_t columns : {1, 3, 4, 5, 32, 37}) {
        std::vector<uint8_t> input(rows * (columns + 1) * size);
        for (uint8_t& byte : input) byte = random();
        std::vector<uint8_t> output(columns * (rows + 2) * size), expected = output;
        for (int64_t i = 0; i < rows * columns; ++i) {
          std::memcpy(&expected[(i % columns * (rows + 2) + i / columns) * size],
                      &input[(i / columns * (columns + 1) + i % columns) * size], size);
        }
        TransposeMatrix(size, rows, columns, input.data(), columns + 1, output.data(), rows + 2);
        ASSERT_TRUE(output == expected) << rows << " x " << columns << " of " << size << " bytes";
      }
    }
  }
}

TEST(InstructionSets, TheEnvironmentCapsTheChoice) {
  for (const Isa isa : SupportedIsas()) {
    setenv("TENON_CPU_ISA", std::string(NameOf(isa)).c_str(), 1);
    EXPECT_EQ(*ChooseIsa(), isa);
  }
  for (const char* no_cap : {"avx512", ""}) {
    setenv("TENON_CPU_ISA", no_cap, 1);
    EXPECT_EQ(*ChooseIsa(), SupportedIsas().back());
  }
  setenv("TENON_CPU_ISA", "mmx", 1);
  const Result<Isa> unknown = ChooseIsa();
  unsetenv("TENON_CPU_ISA");
  ASSERT_FALSE(unknown.ok());
  EXPECT_EQ(unknown.status().message(),
            "TENON_CPU_ISA: expected one of portable, neon, avx2, avx512, found \"mmx\"");
}

}  // namespace
}  // namespace tenon::cpu
