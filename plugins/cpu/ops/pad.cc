// The copies behind Pad and CenterCropPad.
#include "cpu/ops/any_number.h"
#include "cpu/ops/families.h"
#include "cpu/ops/walk.h"
#include "kit/padding.h"

namespace tenon::cpu {
namespace {

using kit::kOutside;
using kit::PaddedAxis;
using Mode = kit::PadMode;

struct Padding {
  Mode mode;
  int64_t bits;
  // Up to the last one that changes, which is the row. Its stride is the block that moves as one.
  std::vector<PaddedAxis> axes;

  void WriteRow(int64_t row, const void* input, const void* constant, void* output) const {
    const PaddedAxis& along = axes.back();
    const int64_t block = along.stride;
    const int64_t to = row * along.size * block;
    const auto fill = [&](int64_t begin, int64_t end) {
      CopyElements(bits, constant, 0, 0, output, to + begin * block, 1, (end - begin) * block);
    };
    int64_t from = 0;
    for (size_t i = axes.size() - 1; i-- > 0; row /= axes[i].size) {
      const int64_t offset = axes[i].Source(row % axes[i].size, mode);
      if (offset == kOutside) return fill(0, along.size);
      from += offset;
    }
    const auto copy = [&](int64_t position, int64_t count) {
      CopyElements(bits, input, from + along.Source(position, mode), 1, output,
                   to + position * block, 1, count * block);
    };
    const auto extend = [&](int64_t begin, int64_t end) {
      if (mode == Mode::kConstant) return fill(begin, end);
      for (int64_t position = begin; position < end; ++position) copy(position, 1);
    };
    extend(0, along.before);
    if (along.kept > 0) copy(along.before, along.kept);
    extend(along.before + along.kept, along.size);
  }
};

Result<Task> PlanPadding(Tensor data, Mode mode, std::vector<PaddedAxis> axes, int64_t count) {
  const int64_t row_size = axes.back().size * axes.back().stride;
  Padding padding{mode, static_cast<int64_t>(BitsOf(data.type())), std::move(axes)};
  return [=, padding = std::move(padding)](RunContext& run) {
    const void* constant = run.input(2).data();
    if (constant == nullptr) constant = ZeroOf(run.input(0).type());
    ClearPadding(run.output(0));
    return run.pool().ForRanges(
        count / row_size, CopyGrain(padding.bits, row_size), [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            padding.WriteRow(row, run.input(0).data(), constant, run.output(0).data());
          }
        });
  };
}

}  // namespace

void AddPad(OpTable& ops) { kit::AddPad(ops, PlanPadding); }

}  // namespace tenon::cpu
