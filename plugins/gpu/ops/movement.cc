// The kernels behind the kit's operators that move, pad and make elements, and Trilu.
#include "gpu/kernels/movement.h"

#include <cstring>

#include "gpu/ops/families.h"
#include "gpu/ops/movement.h"
#include "kit/generators.h"
#include "kit/padding.h"

namespace tenon::gpu {
namespace {

Result<Task> PlanPadding(Tensor data, kit::PadMode mode, std::vector<kit::PaddedAxis> axes,
                         int64_t count) {
  if (axes.size() > kMaxAxes) return kit::ExpectRank("data", data.shape(), kMaxAxes);
  PadArgs placed{SizeOf(data.type()), count, mode, static_cast<int>(axes.size())};
  std::ranges::copy(axes, placed.axes);
  return [placed](RunContext& run) {
    PadArgs args = placed;
    args.x = run.input(0).data();
    args.constant = run.input(2).data();
    args.y = run.output(0).data();
    return Launched(Pad(run.stream(), args));
  };
}

Task FillWithElement(kit::Element value) {
  uint64_t bits = 0;
  std::memcpy(&bits, value.data(), sizeof bits);
  return [bits](RunContext& run) {
    const plugin::OutputTensor y = run.output(0);
    if (y.element_count() == 0) return Status();
    return Launched(Fill(run.stream(), SizeOf(y.type()), bits, y.data(), y.element_count()));
  };
}

Task FillWithList(Shape numbers) {
  return [numbers = std::move(numbers)](RunContext& run) {
    return Launched(Upload(run.stream(), run.output(0).data(), numbers.data(), 2 * numbers.size()));
  };
}

Result<Task> PrepareRange(PrepareContext& context) {
  RangeArgs placed{};
  TENON_TRY(placed.count, kit::PrepareRange(context));
  if (placed.count == 0) return Task();
  const auto read = [&]<class T>() {
    const T start = *context.input(0).data<T>();
    const T delta = *context.input(2).data<T>();
    if constexpr (std::is_integral_v<T>) return RangeArgs{{}, placed.count, 0, 0, start, delta};
    if constexpr (!std::is_integral_v<T>) return RangeArgs{{}, placed.count, start, delta};
  };
  TENON_TRY(placed, kit::ForType<float, int16_t, int32_t, int64_t>(context.input(0).type(), read));
  return [placed](RunContext& run) {
    RangeArgs args = placed;
    args.y = Out(run.output(0));
    return Launched(Range(run.stream(), args));
  };
}

Status LowerTrilu(Lowering& op) {
  TENON_TRY(const bool upper, op.attributes().Bool("upper", true));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims shape = context.input(0).shape();
    TENON_CHECK(kit::ExpectRankAtLeast("input", shape, 2));
    TENON_CHECK(kit::ExpectOneElement("k", context.input(1)));
    context.SetOutputShape(0, shape);
    context.AllowOverwrite(0, 0);
    if (ElementCount(shape) == 0) return Task();
    return [=](RunContext& run) {
      const Tensor x = run.input(0);
      return Launched(KeepTriangle(
          run.stream(), {SizeOf(x.type()), x.element_count(), x.shape().end()[-2], x.shape().back(),
                         upper, run.input(1).data(), x.data(), run.output(0).data()}));
    };
  });
}

}  // namespace

Result<Task> PlanCopies(ElementType type, const std::vector<kit::BoxCopy>& copies) {
  std::vector<CopyArgs> placed;
  for (const kit::BoxCopy& copy : copies) {
    CopyArgs& args = placed.emplace_back(SizeOf(type), ElementCount(copy.box));
    TENON_TRY(args.from, MakeWalk(copy.box, copy.from.strides));
    TENON_TRY(args.to, MakeWalk(copy.box, copy.to.strides));
  }
  return [copies, placed = std::move(placed)](RunContext& run) -> Status {
    for (size_t i = 0; i < copies.size(); ++i) {
      const kit::BoxCopy& copy = copies[i];
      if (!run.output(copy.output)) continue;
      CopyArgs args = placed[i];
      args.source = run.input(copy.input).data<char>() + copy.from.offset * args.size;
      args.destination = run.output(copy.output).data<char>() + copy.to.offset * args.size;
      if (copy.may_be_inside && args.source == args.destination) continue;
      TENON_CHECK(Launched(Copy(run.stream(), args)));
    }
    return {};
  };
}

void AddMovement(OpTable& ops) {
  kit::AddMovement(ops, PlanCopies);
  kit::AddPad(ops, PlanPadding);
  kit::AddGenerators(ops, {FillWithElement, FillWithList});
  ops.Add("Range", Since{11}, kit::kTypes<float, int16_t, int32_t, int64_t>,
          kit::LowerTo(PrepareRange, {.read_in_prepare = {0, 1, 2}}));
  ops.Add("Trilu", Since{14}, kElements, LowerTrilu);
}

}  // namespace tenon::gpu
