// The CPU provider's kernels on one thread, each with its share of the machine's ceiling.
#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "ceilings.h"
#include "cpu/kernels/convolution.h"
#include "cpu/kernels/integer_convolution.h"
#include "cpu/kernels/low_bit_gemm.h"

// NOLINTNEXTLINE(readability-identifier-naming): OpenBLAS's.
extern "C" void cblas_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k,
                            float alpha, const float* a, int lda, const float* b, int ldb,
                            float beta, float* c, int ldc);

namespace tenon::cpu {
namespace {

using benchmark::State;
using enum Precision;

Isa TheIsa() { return *ChooseIsa(); }

// Seeded numbers from `least` to `most`, which start a cache line.
template <class T>
class Numbers {
 public:
  explicit Numbers(int64_t count, int least = -8, int most = 8) : storage_(count + kLineBytes) {
    std::minstd_rand random(count);
    for (T& x : storage_)
      x = static_cast<T>(least + static_cast<int>(random() % (most - least + 1)));
  }

  T* data() {
    void* start = storage_.data();
    size_t room = kLineBytes;
    return static_cast<T*>(std::align(kLineBytes, 0, start, room));
  }

 private:
  std::vector<T> storage_;
};

// One call of `kernel` does `amount` of what `ceiling` counts in a second.
void Measure(State& state, const char* unit, double amount, double ceiling,
             const std::function<void()>& kernel) {
  const auto start = std::chrono::steady_clock::now();
  while (state.KeepRunning()) kernel();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double rate = amount * static_cast<double>(state.iterations()) / time.count();
  state.counters[unit] = rate;
  state.counters["ceiling"] = ceiling;
  state.counters["percent"] = 100 * rate / ceiling;
}

void MeasureArithmetic(State& state, int64_t products, const std::function<void()>& kernel) {
  Measure(state, "op/s", 2 * static_cast<double>(products), MostOperationsPerSecond(TheIsa()),
          kernel);
}

struct Sizes {
  explicit Sizes(const State& state)
      : rows(state.range(0)), depth(state.range(1)), columns(state.range(2)) {}
  int64_t products() const { return rows * depth * columns; }

  int64_t rows;
  int64_t depth;
  int64_t columns;
};

void Memory(State& state) {
  ReadMemory(0, 1);
  size_t bytes = 0;
  while (state.KeepRunning()) bytes += ReadMemory(state.thread_index(), state.threads());
  state.counters["B/s"] = {static_cast<double>(bytes), benchmark::Counter::kIsRate};
}

// One row is bound by memory, and more by arithmetic.
template <Precision kPrecision>
void Product(State& state) {
  const Sizes n(state);
  const int64_t words =
      PackedSize(TheIsa(), n.depth, n.columns) / (kPrecision == kBfloat16 ? 2 : 1);
  Numbers<float> a(n.rows * n.depth), b(words), c(n.rows * n.columns);
  const Gemm gemm{TheIsa(), n.rows,   n.columns, n.depth, a.data(),  n.depth,
                  b.data(), c.data(), n.columns, {},      kPrecision};
  const auto kernel = [&] { Multiply(gemm); };
  if (n.rows > 1) return MeasureArithmetic(state, n.products(), kernel);
  Measure(state, "B/s", 4 * static_cast<double>(words), MostBytesPerSecond(), kernel);
}

// Its time includes the packing that Tenon does at load.
void OpenBlasProduct(State& state) {
  constexpr int kRowMajor = 101;
  constexpr int kAsItIs = 111;
  const Sizes n(state);
  Numbers<float> a(n.rows * n.depth), b(n.depth * n.columns), c(n.rows * n.columns);
  MeasureArithmetic(state, n.products(), [&] {
    cblas_sgemm(kRowMajor, kAsItIs, kAsItIs, n.rows, n.columns, n.depth, 1, a.data(), n.depth,
                b.data(), n.columns, 0, c.data(), n.columns);
  });
}

template <int kLargestWeight>
void IntegerProduct(State& state) {
  const Sizes n(state);
  Numbers<uint8_t> a(n.rows * n.depth, 0, UINT8_MAX), c(n.rows * n.columns);
  Numbers<int8_t> b(n.depth * n.columns, -kLargestWeight, kLargestWeight);
  Numbers<int8_t> packed(PackedIntegerSize(TheIsa(), n.depth, n.columns));
  PackIntegers(TheIsa(), n.depth, n.columns, {b.data(), true, n.columns, 1}, packed.data());
  const IntegerGemm gemm{.isa = TheIsa(),
                         .rows = n.rows,
                         .columns = n.columns,
                         .depth = n.depth,
                         .a = a.data(),
                         .a_stride = n.depth,
                         .packed_b = packed.data(),
                         .b_coding = {.is_signed = true},
                         .output = IntegerOutput::kUint8,
                         .c = c.data(),
                         .c_stride = n.columns};
  MeasureArithmetic(state, n.products(), [&] { Multiply(gemm); });
}

template <bool kRounds>
void FourBitProduct(State& state) {
  const Sizes n(state);
  const LowBitFormat format{n.depth, n.columns, 4, 32, false};
  const int64_t bytes = PackedLowBitSize(TheIsa(), format);
  Numbers<float> a(n.rows * n.depth), b(bytes / 4), c(n.rows * n.columns);
  Numbers<float> scratch(LowBitScratchSize(TheIsa(), n.rows));
  Numbers<char> rounded(n.rows * RoundedRowSize(format));
  const LowBitGemm gemm{TheIsa(), format,  n.rows,   a.data(),
                        b.data(), nullptr, c.data(), kRounds ? rounded.data() : nullptr};
  const auto kernel = [&] {
    for (int64_t i = 0; kRounds && i < n.rows; ++i) {
      RoundRow(gemm.isa, format, a.data() + i * n.depth,
               rounded.data() + i * RoundedRowSize(format));
    }
    Multiply(gemm, {0, n.rows, 0, n.columns}, scratch.data());
  };
  if (n.rows > 1) return MeasureArithmetic(state, n.products(), kernel);
  Measure(state, "B/s", static_cast<double>(bytes), MostBytesPerSecond(), kernel);
}

// It counts the direct way's operations, so Winograd's can pass 100%.
void Convolve(State& state) {
  const int64_t side = state.range(0), channels = state.range(1), kernel = state.range(2);
  const int64_t groups = state.range(3);
  const Filters filters{groups, channels / groups, channels / groups, kernel * kernel};
  const kit::WindowAxis axis{side, side, kernel, 1, 1, kernel / 2, kernel / 2};
  const Convolution convolution(TheIsa(), filters, ImageWindow(1, std::array{axis, axis}), 1);
  Numbers<float> x(side * side * channels), w(PackedSize(TheIsa(), filters)), y = x;
  Numbers<char> scratch(static_cast<int64_t>(convolution.ScratchSize()));
  MeasureArithmetic(state, side * side * channels * filters.depth(), [&] {
    for (int64_t part = 0; part < convolution.part_count(); ++part) {
      convolution.Run({x.data(), w.data(), y.data()}, part, scratch.data());
    }
  });
}

void ConvolveBytes(State& state) {
  const int64_t side = state.range(0), channels = state.range(1);
  const Filters filters{1, channels, channels, 9};
  const kit::WindowAxis axis{side, side, 3, 1, 1, 1, 1};
  const IntegerConvolution convolution(TheIsa(), filters, true,
                                       ImageWindow(1, std::array{axis, axis}), 1);
  Numbers<uint8_t> x(side * side * channels, 0, UINT8_MAX), y = x;
  Numbers<int8_t> w(channels * filters.depth(), -127, 127);
  Numbers<int8_t> packed(PackedIntegerSize(TheIsa(), filters.depth(), channels));
  PackIntegers(TheIsa(), filters.depth(), channels, {w.data(), true, channels, 1}, packed.data());
  Numbers<char> scratch(static_cast<int64_t>(convolution.ScratchSize()));
  const IntegerGemm gemm{.isa = TheIsa(),
                         .a = x.data(),
                         .packed_b = packed.data(),
                         .b_coding = {.is_signed = true},
                         .output = IntegerOutput::kUint8,
                         .c = y.data()};
  MeasureArithmetic(state, side * side * channels * filters.depth(), [&] {
    for (int64_t i = 0; i < convolution.part_count(); ++i) convolution.Run(gemm, i, scratch.data());
  });
}

void MatrixSizes(benchmark::internal::Benchmark* family) {
  family->ArgNames({"rows", "depth", "columns"});
  family->Args({128, 768, 3072})->Args({3136, 64, 256})->Args({49, 2048, 512});
}

void DecoderSizes(benchmark::internal::Benchmark* family) {
  family->ArgNames({"rows", "depth", "columns"})->Args({128, 2048, 2048})->Args({1, 2048, 1 << 18});
}

BENCHMARK(Memory)
    ->ThreadRange(1, static_cast<int>(std::thread::hardware_concurrency()))
    ->UseRealTime();
BENCHMARK(Product<kFloat32>)->Apply(MatrixSizes)->Args({1, 2048, 1 << 16});
BENCHMARK(Product<kBfloat16>)->Apply(MatrixSizes)->Args({1, 2048, 1 << 16});
BENCHMARK(OpenBlasProduct)->Apply(MatrixSizes);
BENCHMARK(IntegerProduct<127>)->Apply(MatrixSizes);
BENCHMARK(IntegerProduct<63>)->Apply(MatrixSizes);
BENCHMARK(FourBitProduct<false>)->Apply(DecoderSizes);
BENCHMARK(FourBitProduct<true>)->Apply(DecoderSizes);
BENCHMARK(ConvolveBytes)
    ->ArgNames({"side", "channels"})
    ->Args({56, 64})
    ->Args({14, 256})
    ->Args({7, 512});
BENCHMARK(Convolve)
    ->ArgNames({"side", "channels", "kernel", "groups"})
    ->Args({56, 64, 3, 1})
    ->Args({14, 256, 3, 1})
    ->Args({7, 512, 3, 1})
    ->Args({28, 64, 5, 1})
    ->Args({56, 128, 3, 32})
    ->Args({56, 144, 3, 144})
    ->Args({14, 384, 7, 384});

}  // namespace
}  // namespace tenon::cpu
