#include "kit/generators.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kit/shapes.h"

namespace tenon::kit {
namespace {

Status LowerShape(Lowering& op, Fillers fillers) {
  TENON_TRY(const int64_t start, op.attributes().Int("start", 0));
  TENON_TRY(const int64_t end, op.attributes().Int("end", INT64_MAX));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims dims = context.input(0).shape();
    const auto clamp = [rank = std::ssize(dims)](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const int64_t count = std::max<int64_t>(clamp(end) - clamp(start), 0);
    context.SetOutputShape(0, {&count, 1});
    return fillers.with_list(ToShape(dims.subspan(clamp(start), count)));
  });
}

Status LowerSize(Lowering& op, Fillers fillers) {
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    context.SetOutputShape(0, {});
    return fillers.with_list({context.input(0).element_count()});
  });
}

Status LowerConstantOfShape(Lowering& op, Fillers fillers) {
  Element value{};
  if (op.attributes().Has("value")) {
    TENON_TRY(const Tensor tensor, op.attributes().Tensor("value"));
    if (tensor.element_count() != 1) {
      return InvalidModel("attribute \"value\": expected one element, found shape {}",
                          tensor.shape());
    }
    std::memcpy(value.data(), tensor.data(), tensor.byte_size());
  }
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const Shape shape, ReadInts(context.input(0), "input"));
    TENON_CHECK(CountElements(shape).status());
    context.SetOutputShape(0, shape);
    return fillers.with_element(value);
  };
  return op.Emit(prepare, {.read_in_prepare = {0}});
}

// Empty if it is not a number, or more than a tensor can hold. `delta` is not zero.
template <class T>
std::optional<int64_t> RangeLength(T start, T limit, T delta) {
  if constexpr (std::is_floating_point_v<T>) {
    const double length = std::ceil(static_cast<double>(limit - start) / delta);
    if (!(length <= kMaxElements)) return std::nullopt;
    return static_cast<int64_t>(std::max(length, 0.0));
  } else {
    const __int128 length = (__int128{limit} - start + delta - (delta > 0 ? 1 : -1)) / delta;
    if (length > kMaxElements) return std::nullopt;
    return static_cast<int64_t>(std::max<__int128>(length, 0));
  }
}

template <class T>
Result<int64_t> PrepareRangeOf(PrepareContext& context) {
  TENON_CHECK(ExpectOneElement("start", context.input(0)));
  TENON_CHECK(ExpectOneElement("limit", context.input(1)));
  TENON_CHECK(ExpectOneElement("delta", context.input(2)));
  const T start = *context.input(0).data<T>();
  const T limit = *context.input(1).data<T>();
  const T delta = *context.input(2).data<T>();
  if (delta == 0) return InvalidArgument("input \"delta\": expected a step, found 0");
  const std::optional<int64_t> count = RangeLength(start, limit, delta);
  if (!count) {
    return InvalidArgument("expected a range that fits in a tensor, found {} to {} by {}", start,
                           limit, delta);
  }
  context.SetOutputShape(0, {&*count, 1});
  return *count;
}

}  // namespace

void AddGenerators(OpTable& ops, Fillers fillers) {
  ops.Add("Shape", Since{1}, kAnyType, With(fillers, LowerShape));
  ops.Add("Size", Since{1}, kAnyType, With(fillers, LowerSize));
  ops.Add("ConstantOfShape", Since{9}, ElementType::kInt64, With(fillers, LowerConstantOfShape));
}

Result<int64_t> PrepareRange(PrepareContext& context) {
  TENON_TRY(const auto prepare,
            ForType<float, double, int16_t, int32_t, int64_t>(
                context.input(0).type(), []<class T>() { return &PrepareRangeOf<T>; }));
  return prepare(context);
}

}  // namespace tenon::kit
