// Operators that make their outputs from shapes, positions and a few given values.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/ops/any_number.h"
#include "cpu/ops/families.h"
#include "cpu/ops/numbers.h"
#include "cpu/ops/walk.h"
#include "kit/generators.h"

namespace tenon::cpu {
namespace {

using kit::Element;

// Sets every element of the first output.
Status Fill(const RunContext& run, const void* element) {
  const plugin::OutputTensor output = run.output(0);
  const auto bits = static_cast<int64_t>(BitsOf(output.type()));
  ClearPadding(output);
  return run.pool().ForRanges(
      output.element_count(), CopyGrain(bits), [&](int64_t begin, int64_t end) {
        CopyElements(bits, element, 0, 0, output.data(), begin, 1, end - begin);
      });
}

Task FillWith(Element value) {
  return [=](RunContext& run) { return Fill(run, value.data()); };
}

Task FillWithList(Shape numbers) {
  return [numbers = std::move(numbers)](RunContext& run) {
    std::copy(numbers.begin(), numbers.end(), run.output(0).data<int64_t>());
  };
}

template <class T>
Result<Task> PrepareRange(PrepareContext& context) {
  TENON_TRY(const int64_t count, kit::PrepareRange(context));
  return [count, start = *context.input(0).data<T>(),
          delta = *context.input(2).data<T>()](RunContext& run) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    T* const output = run.output(0).data<T>();
    for (int64_t i = 0; i < count; ++i) {
      output[i] = static_cast<T>(static_cast<Wide>(start) +
                                 static_cast<Wide>(i) * static_cast<Wide>(delta));
    }
  };
}

Status LowerRange(Lowering& op) {
  TENON_TRY(const auto prepare, kit::ForType<float, double, int16_t, int32_t, int64_t>(
                                    op.input(0)->type, []<class T>() { return &PrepareRange<T>; }));
  return op.Emit(prepare, {.read_in_prepare = {0, 1, 2}});
}

// Whether element `i`, which is `kParts` numbers, has a bit set besides `kIgnored`.
template <class Bits, Bits kIgnored = 0, int64_t kParts = 1>
bool HasBits(const void* data, int64_t i) {
  Bits parts[kParts];
  std::memcpy(parts, static_cast<const char*>(data) + i * sizeof parts, sizeof parts);
  return static_cast<Bits>((parts[0] | parts[kParts - 1]) & ~kIgnored) != 0;
}

// Minus zero is zero, and so is the empty string.
auto NonZeroTest(ElementType type) -> bool (*)(const void* data, int64_t i) {
  using enum ElementType;
  constexpr uint32_t kSign32 = uint32_t{1} << 31;
  constexpr uint64_t kSign64 = uint64_t{1} << 63;
  if (type == kString) {
    return [](const void* data, int64_t i) { return Load<TenonString>(data, i).size != 0; };
  }
  if (kit::kHalves.Has(type)) return HasBits<uint16_t, 0x8000>;
  if (type == kFloat32) return HasBits<uint32_t, kSign32>;
  if (type == kFloat64) return HasBits<uint64_t, kSign64>;
  if (type == kComplex64) return HasBits<uint32_t, kSign32, 2>;
  if (type == kComplex128) return HasBits<uint64_t, kSign64, 2>;
  if (BitsOf(type) == 8) return HasBits<uint8_t>;
  if (BitsOf(type) == 16) return HasBits<uint16_t>;
  return BitsOf(type) == 32 ? HasBits<uint32_t> : HasBits<uint64_t>;
}

Status RunNonZero(RunContext& run) {
  const Tensor x = run.input(0);
  const auto is_nonzero = NonZeroTest(x.type());
  const int64_t total = x.element_count();
  int64_t count = 0;
  for (int64_t i = 0; i < total; ++i) count += is_nonzero(x.data(), i) ? 1 : 0;
  TENON_TRY(const plugin::OutputTensor y, run.AllocateOutput(0, std::array{x.rank(), count}));
  for (int64_t i = 0, found = 0; i < total && found < count; ++i) {
    if (!is_nonzero(x.data(), i)) continue;
    for (int64_t axis = x.rank(), rest = i; axis-- > 0; rest /= x.dim(axis)) {
      y.data<int64_t>()[axis * count + found] = rest % x.dim(axis);
    }
    ++found;
  }
  return {};
}

Result<Task> PrepareNonZero(PrepareContext&) { return Task(RunNonZero); }

Status LowerEyeLike(Lowering& op) {
  TENON_CHECK(kit::ExpectType(op.output(0)->type, kit::kNumbers | ElementType::kBool)
                  .In("attribute \"dtype\""));
  TENON_TRY(const int64_t given, op.attributes().Int("k", 0));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims shape = context.input(0).shape();
    TENON_CHECK(kit::ExpectRank("input", shape, 2));
    context.SetOutputShape(0, shape);
    return [k = std::clamp(given, -shape[0], shape[1])](RunContext& run) -> Status {
      const plugin::OutputTensor y = run.output(0);
      TENON_CHECK(Fill(run, ZeroOf(y.type())));
      for (int64_t row = std::max<int64_t>(-k, 0); row < std::min(y.dim(0), y.dim(1) - k); ++row) {
        WriteNumber(y, row * y.dim(1) + row + k, 1);
      }
      return {};
    };
  });
}

Status RunOneHot(const RunContext& run, kit::AxisSplit y, bool counts_from_end) {
  const void* const off_and_on = run.input(2).data();
  const auto bits = static_cast<int64_t>(BitsOf(run.input(2).type()));
  TENON_CHECK(Fill(run, off_and_on));
  for (int64_t i = 0; i < y.outer * y.inner; ++i) {
    const double number = ReadNumber(run.input(0), i);
    auto index = Convert<int64_t>(number);
    if (index < 0 && counts_from_end) index += y.size;
    if (index < 0 || index >= y.size || IsNan(number)) continue;
    CopyElements(bits, off_and_on, 1, 1, run.output(0).data(),
                 (i / y.inner * y.size + index) * y.inner + i % y.inner, 1, 1);
  }
  return {};
}

Status LowerOneHot(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis", -1));
  TENON_TRY(const bool counts_from_end, op.attributes().Bool("counts_from_end", true));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    Shape shape = ToShape(context.input(0).shape());
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(given, std::ssize(shape) + 1));
    TENON_TRY(const int64_t depth, ReadInteger(context.input(1), "depth"));
    TENON_CHECK(kit::ExpectShape("values", context.input(2).shape(), Shape{2}));
    shape.insert(shape.begin() + axis, depth);
    TENON_CHECK(kit::CountElements(shape).status().In("input \"depth\""));
    context.SetOutputShape(0, shape);
    return [=, y = kit::SplitAtAxis(shape, axis)](RunContext& run) {
      return RunOneHot(run, y, counts_from_end);
    };
  };
  return op.Emit(prepare, {.read_in_prepare = {1}});
}

}  // namespace

void AddGenerators(OpTable& ops) {
  using kit::kWholeBytes, kit::LowerTo;
  kit::AddGenerators(ops, {FillWith, FillWithList});
  ops.Add("Range", Since{11}, kit::kNumbers, LowerRange);
  ops.Add("NonZero", Since{9}, kWholeBytes, LowerTo(PrepareNonZero, {.shapes_from_run = true}));
  ops.Add("EyeLike", Since{9}, kWholeBytes, LowerEyeLike);
  ops.Add("OneHot", Since{9}, kWholeBytes, LowerOneHot);
}

}  // namespace tenon::cpu
