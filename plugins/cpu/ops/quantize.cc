// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. Between float32 and bytes, each run
// of elements with one scale goes to a kernel. All else passes through buffers and Cast's loops.
#include "cpu/ops/quantize.h"

#include <cmath>

#include "cpu/kernels/quantize.h"
#include "cpu/kernels/shares.h"
#include "cpu/ops/cast.h"
#include "kit/quantization.h"

namespace tenon::cpu {
namespace {

using enum ElementType;
using kit::Granularity;

constexpr kit::TypeSet kBytes = kit::kTypes<int8_t, uint8_t>;
constexpr int64_t kGrain = kGrainBytes / 4;
// Both are multiples of 4, so that even elements of 2 bits are cut between bytes.
constexpr int64_t kChunk = 256;

// ---- What both directions share ----

struct Operands {
  const void* x;
  void* y;
  const float* scales;
  const float* zero_points;  // Null if left out.

  float ZeroPoint(int64_t index) const { return zero_points != nullptr ? zero_points[index] : 0; }
  Quantization At(int64_t index) const {
    return {scales[index], static_cast<int32_t>(ZeroPoint(index))};
  }
};

// Calls visit(first element, run) for the runs that cover [begin, end).
template <class F>
void ForEachRun(const Granularity& granularity, int64_t begin, int64_t end, F visit) {
  while (begin < end) {
    const Granularity::Run run = granularity.RunAt(begin, end);
    visit(begin, run);
    begin += run.count;
  }
}

// Calls visit(index - begin, scale, zero point) for each element in [begin, end).
template <class F>
void ForEachElement(const Granularity& granularity, const Operands& operands, int64_t begin,
                    int64_t end, F visit) {
  ForEachRun(granularity, begin, end, [&](int64_t first, Granularity::Run run) {
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t parameter = run.parameter + i * run.step;
      visit(first - begin + i, operands.scales[parameter], operands.ZeroPoint(parameter));
    }
  });
}

// A node of either operator. `Direction` converts a range of the elements.
template <class Direction>
class LinearMap {
 public:
  static Result<LinearMap> Parse(const kit::Node& node, Isa isa) {
    LinearMap map;
    TENON_TRY(map.attributes_, kit::GranularityAttributes::Parse(node.attributes()));
    TENON_TRY(map.direction_, Direction::Parse(node, isa));
    TENON_TRY(map.read_scales_, CastLoop(node.input(1)->type, kFloat32));
    if (const kit::Value* zero_point = node.input(2)) {
      TENON_TRY(map.read_zero_points_, CastLoop(zero_point->type, kFloat32));
    }
    return map;
  }

  static Status Lower(Lowering& op, Isa isa) {
    TENON_TRY(LinearMap map, Parse(op.node(), isa));
    return op.Emit(std::move(map));
  }

  Result<Granularity> Place(Tensor x, Tensor scale, Tensor zero_point) const {
    return attributes_.Place(Direction::kPrefix, x.shape(), scale.shape(),
                             zero_point ? std::optional(zero_point.shape()) : std::nullopt);
  }

  // `parameters` has room for two floats for each scale.
  Status Run(plugin::ThreadPool pool, const Granularity& granularity, Tensor x, Tensor scale,
             Tensor zero_point, float* parameters, void* y) const {
    if (x.element_count() == 0) return {};
    const int64_t count = scale.element_count();
    read_scales_(scale.data(), parameters, count);
    if (zero_point) read_zero_points_(zero_point.data(), parameters + count, count);
    const Operands operands{x.data(), y, parameters, zero_point ? parameters + count : nullptr};
    const bool runs_share_a_scale = granularity.RunAt(0, 1).step == 0;
    return pool.ForRanges(x.element_count(), kGrain, [&](int64_t begin, int64_t end) {
      if (direction_.has_kernel && runs_share_a_scale) {
        return ForEachRun(granularity, begin, end, [&](int64_t first, Granularity::Run run) {
          direction_.ConvertRun(operands, first, run.count, operands.At(run.parameter));
        });
      }
      for (; begin < end; begin += kChunk) {
        direction_.ConvertChunk(granularity, operands, begin, std::min(kChunk, end - begin));
      }
    });
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const Granularity granularity,
              Place(context.input(0), context.input(1), context.input(2)));
    context.SetOutputShape(0, context.input(0).shape());
    context.SetScratchSize(2 * context.input(1).element_count() * sizeof(float));
    return [=, this](RunContext& run) {
      return Run(run.pool(), granularity, run.input(0), run.input(1), run.input(2),
                 run.scratch<float>(), run.output(0).data());
    };
  }

 private:
  kit::GranularityAttributes attributes_;
  Direction direction_;
  UnaryLoop read_scales_;
  UnaryLoop read_zero_points_;
};

// Moves a chunk of x into a buffer, and one of y out of a buffer of float32.
struct Casts {
  ElementType from;
  ElementType to;
  UnaryLoop decode;
  UnaryLoop encode;

  static Result<Casts> Parse(const kit::Node& node, ElementType decoded,
                             kit::TinyRounding rounding = {}) {
    Casts casts{node.input(0)->type, node.output(0)->type};
    TENON_TRY(casts.decode, CastLoop(casts.from, decoded));
    TENON_TRY(casts.encode, CastLoop(kFloat32, casts.to, rounding));
    return casts;
  }

  void Read(const Operands& operands, int64_t begin, int64_t count, void* buffer) const {
    decode(static_cast<const char*>(operands.x) + ByteSize(from, begin), buffer, count);
  }
  void Write(const Operands& operands, int64_t begin, int64_t count, const float* buffer) const {
    encode(buffer, static_cast<char*>(operands.y) + ByteSize(to, begin), count);
  }
};

// ---- The two directions ----

struct Dequantize {
  static constexpr const char* kPrefix = "x";
  Isa isa;
  Casts casts;
  bool has_kernel;

  static Result<Dequantize> Parse(const kit::Node& node, Isa isa) {
    TENON_TRY(Casts casts, Casts::Parse(node, kFloat32));
    const bool has_kernel = kBytes.Has(casts.from) && casts.to == kFloat32;
    return Dequantize{isa, std::move(casts), has_kernel};
  }

  void ConvertRun(const Operands& operands, int64_t begin, int64_t count, Quantization by) const {
    DequantizeBytes(isa, static_cast<const char*>(operands.x) + begin, count, by,
                    casts.from == kInt8, static_cast<float*>(operands.y) + begin);
  }

  void ConvertChunk(const Granularity& granularity, const Operands& operands, int64_t begin,
                    int64_t count) const {
    float x[kChunk];
    casts.Read(operands, begin, count, x);
    ForEachElement(granularity, operands, begin, begin + count,
                   [&](int64_t i, float scale, float zero) { x[i] = (x[i] - zero) * scale; });
    casts.Write(operands, begin, count, x);
  }
};

double RoundTo(ElementType precision, double x) {
  const auto narrow = static_cast<float>(x);
  if (precision == kFloat16) return kit::Float16ToFloat(kit::FloatToFloat16(narrow));
  if (precision == kBfloat16) return kit::Bfloat16ToFloat(kit::FloatToBfloat16(narrow));
  return precision == kFloat32 ? narrow : x;
}

// Of the division. A scale of int32 or float8e8m0 names no type in which one can divide.
Result<ElementType> PrecisionOf(const kit::Node& node) {
  TENON_TRY(const int64_t number, node.attributes().Int("precision", 0));
  const ElementType scale = node.input(1)->type;
  if (number == 0) return scale == kInt32 ? kFloat64 : scale == kFloat8E8M0 ? kFloat32 : scale;
  for (const ElementType type : {kFloat32, kFloat64, kFloat16, kBfloat16}) {
    if (number == static_cast<int64_t>(type)) return type;
  }
  return InvalidModel(
      "attribute \"precision\": expected a float type of 16 bits or more, found number {}", number);
}

struct Quantize {
  static constexpr const char* kPrefix = "y";
  Isa isa;
  Casts casts;
  ElementType precision;
  bool has_kernel;

  static Result<Quantize> Parse(const kit::Node& node, Isa isa) {
    kit::TinyRounding rounding{.saturate_infinity_in_fnuz =
                                   node.version == 0 || node.version >= 24};
    TENON_TRY(rounding.saturate, node.attributes().Bool("saturate", true));
    TENON_TRY(Casts casts, Casts::Parse(node, kFloat64, rounding));
    TENON_TRY(const ElementType precision, PrecisionOf(node));
    const bool has_kernel = casts.from == kFloat32 && precision == kFloat32 && kBytes.Has(casts.to);
    return Quantize{isa, std::move(casts), precision, has_kernel};
  }

  void ConvertRun(const Operands& operands, int64_t begin, int64_t count, Quantization by) const {
    QuantizeBytes(isa, static_cast<const float*>(operands.x) + begin, count, by, casts.to == kInt8,
                  static_cast<char*>(operands.y) + begin);
  }

  void ConvertChunk(const Granularity& granularity, const Operands& operands, int64_t begin,
                    int64_t count) const {
    constexpr kit::TypeSet kSigned = kit::kTypes<int8_t, int16_t> | kInt4 | kInt2;
    const int levels = 1 << BitsOf(casts.to);
    const double min = kSigned.Has(casts.to) ? -levels / 2 : 0;
    const double max = min + levels - 1;
    const bool to_integers = !kit::IsTinyFloat(casts.to);
    double x[kChunk];
    float y[kChunk];
    casts.Read(operands, begin, count, x);
    ForEachElement(
        granularity, operands, begin, begin + count, [&](int64_t i, float scale, float zero) {
          double q = RoundTo(precision, RoundTo(precision, x[i]) / RoundTo(precision, scale));
          if (to_integers) q = std::rint(q);
          if (zero != 0) q += zero;  // Or minus zero would be lost.
          if (to_integers) q = q > min ? std::min(q, max) : min;
          y[i] = static_cast<float>(q);
        });
    casts.Write(operands, begin, count, y);
  }
};

// ---- DynamicQuantizeLinear ----

Status LowerDynamicQuantize(Lowering& op, Isa isa) {
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    context.SetOutputShape(0, context.input(0).shape());
    context.SetOutputShape(1, {});
    context.SetOutputShape(2, {});
    return [=, threads = context.thread_count()](RunContext& run) -> Status {
      TENON_TRY(const Quantization chosen,
                QuantizeDynamically(run, isa, threads, run.output(0).data<uint8_t>()));
      if (const auto scale = run.output(1)) *scale.data<float>() = chosen.scale;
      if (const auto zero_point = run.output(2)) *zero_point.data<uint8_t>() = chosen.zero_point;
      return {};
    };
  });
}

}  // namespace

Result<Quantization> QuantizeDynamically(const RunContext& run, Isa isa, int64_t threads,
                                         uint8_t* bytes) {
  constexpr int64_t kMostParts = 64;
  const float* x = run.input(0).data<float>();
  const int64_t count = run.input(0).element_count();
  const int64_t parts = std::clamp<int64_t>(count / kGrain, 1, std::min(threads, kMostParts));
  const auto for_parts = [&](auto body) {
    return run.pool().For(parts, [&](int64_t part, int64_t) {
      const int64_t begin = ShareStart(count, parts, part);
      body(part, begin, ShareStart(count, parts, part + 1) - begin);
    });
  };
  Range ranges[kMostParts];
  TENON_CHECK(for_parts([&](int64_t part, int64_t begin, int64_t size) {
    ranges[part] = RangeOf(isa, x + begin, size);
  }));
  Range whole;
  for (const Range& range : std::span(ranges, parts)) {
    whole = {std::min(whole.min, range.min), std::max(whole.max, range.max)};
  }
  const Quantization chosen = ChooseQuantization(whole);
  if (bytes == nullptr) return chosen;
  TENON_CHECK(for_parts([&](int64_t, int64_t begin, int64_t size) {
    QuantizeBytes(isa, x + begin, size, chosen, false, bytes + begin);
  }));
  return chosen;
}

std::optional<ByteQuantization> ConstantQuantizationOf(const kit::Graph& graph,
                                                       const kit::Node& node) {
  const bool quantizes = node.op == "QuantizeLinear";
  if (!quantizes && node.op != "DequantizeLinear") return std::nullopt;
  const ElementType floats = (quantizes ? node.input(0) : node.output(0))->type;
  const ElementType bytes = (quantizes ? node.output(0) : node.input(0))->type;
  if (floats != kFloat32 || node.input(1)->type != kFloat32 || !kBytes.Has(bytes)) {
    return std::nullopt;
  }
  for (const char* name : {"precision", "block_size"}) {
    const Result<int64_t> setting = node.attributes().Int(name, 0);
    if (!setting.ok() || *setting != 0) return std::nullopt;
  }
  for (const kit::Value* parameter : node.inputs().subspan(1)) {
    if (parameter == nullptr) continue;
    const bool is_one = parameter->HasRank(0) || parameter->shape == Shape{1};
    if (!parameter->is_constant || !is_one) return std::nullopt;
  }
  const auto scale = static_cast<float>(graph.ScalarOf(node.input(1)).value_or(0));
  if (!std::isfinite(scale) || scale <= 0) return std::nullopt;
  if (node.input(2) == nullptr) return ByteQuantization{{scale, 0}, bytes == kInt8};
  const Result<Tensor> zero = graph.ReadConstant(*node.input(2));
  if (!zero.ok() || zero->type() != bytes) return std::nullopt;
  const int32_t point = bytes == kInt8 ? int32_t{*zero->data<int8_t>()} : *zero->data<uint8_t>();
  return ByteQuantization{{scale, point}, bytes == kInt8};
}

Result<kit::Value*> DequantizeConstant(kit::Graph& graph, const kit::Node& node, Isa isa) {
  TENON_TRY(const auto map, LinearMap<Dequantize>::Parse(node, isa));
  Tensor inputs[3];
  for (size_t i = 0; i < std::size(inputs); ++i) {
    if (node.input(i) == nullptr) continue;
    TENON_TRY(inputs[i], graph.ReadConstant(*node.input(i)));
  }
  const auto [x, scale, zero_point] = inputs;
  TENON_TRY(const Granularity granularity, map.Place(x, scale, zero_point));
  std::vector<float> parameters(2 * scale.element_count());
  std::vector<float> y(x.element_count());  // No output type is wider.
  TENON_CHECK(map.Run(graph.builder().pool(), granularity, x, scale, zero_point, parameters.data(),
                      y.data()));
  return graph.AddConstant(node.output(0)->type, x.shape(), y.data());
}

void AddQuantization(OpTable& ops, Isa isa) {
  constexpr kit::TypeSet kQuantized = kit::kTypes<int8_t, uint8_t, int16_t, uint16_t, int32_t> |
                                      kInt4 | kUint4 | kInt2 | kUint2 | kit::kFloat8s | kFloat4E2M1;
  ops.Add("DequantizeLinear", Since{10}, kQuantized, kit::With(isa, LinearMap<Dequantize>::Lower));
  ops.Add("DynamicQuantizeLinear", Since{11}, kFloat32, kit::With(isa, LowerDynamicQuantize));
  ops.Add("QuantizeLinear", Since{10}, kit::kTypes<float, int32_t> | kit::kHalves,
          kit::With(isa, LinearMap<Quantize>::Lower));
}

}  // namespace tenon::cpu
