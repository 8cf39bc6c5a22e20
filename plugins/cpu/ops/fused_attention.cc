// The node that FuseAttention makes: attention over stacks of matrices that broadcast.
#include <algorithm>
#include <array>

#include "cpu/ops/multi_head.h"
#include "kit/fusions.h"
#include "kit/stacked_attention.h"

namespace tenon::cpu {
namespace {

using kit::Stack;
using Input = kit::StackedAttention::Input;
using enum kit::StackedAttention::Input;

struct Options : kit::StackedAttention {
  Isa isa;
};

class FusedAttention {
 public:
  static Result<Task> Prepare(PrepareContext& context, const Options& options) {
    TENON_TRY(std::vector<Stack> inputs, options.Prepare(context));
    Stack y = std::move(inputs.back());
    inputs.pop_back();
    if (ElementCount(y.shape) == 0) return Task();
    const AttentionSizes sizes{
        .groups = ElementCount(y.batch()),
        .heads = 1,
        .queries = y.rows(),
        .keys = inputs[kV].rows(),
        .depth = inputs[kQ].columns(),
        .value_depth = y.columns(),
        .has_dense_rows = inputs[kK].row_stride() == 1 && inputs[kV].column_stride() == 1};
    TENON_TRY(const AttentionTask task, AttentionTask::Plan(context, options.isa, sizes, 0));
    return [task,
            attention = FusedAttention(options, std::move(inputs), std::move(y))](RunContext& run) {
      return task.Run<float>(run, [&](int64_t head) { return attention.Describe(run, head); });
    };
  }

 private:
  FusedAttention(const Options& options, std::vector<Stack> inputs, Stack result)
      : options_(options), inputs_(std::move(inputs)), result_(std::move(result)) {}

  template <class T>
  HeadMatrices<T> MatrixOf(T* data, const Stack& stack, int64_t head) const {
    if (data == nullptr) return {};
    return {data + kit::OffsetOf(head, result_.batch(), stack.strides), 0, stack.row_stride(),
            stack.column_stride()};
  }

  AttentionGroup<float> Describe(const RunContext& run, int64_t head) const {
    const auto matrix_of = [&](Input input) {
      return MatrixOf(run.input(input).data<float>(), inputs_[input], head);
    };
    double scale = 1;
    for (size_t i = 0; i < options_.exponents.size(); ++i) {
      const float scalar = *run.input(kFirstScalar + i).data<float>();
      scale = options_.exponents[i] > 0 ? scale * scalar : scale / scalar;
    }
    AttentionGroup<float> group{
        .q = matrix_of(kQ),
        .k = matrix_of(kK),
        .v = matrix_of(kV),
        .y = MatrixOf(run.output(0).data<float>(), result_, head),
        .scale = static_cast<float>(scale),
        .condition = MatrixOf(run.input(kCondition).data<uint8_t>(), inputs_[kCondition], head),
        .fill_if = options_.fill_if,
        .fill = run.input(kFill) ? *run.input(kFill).data<float>() : 0,
        .addends = {matrix_of(kMask)},
        .zero_weights = options_.zero_nans ? ZeroWeights::kIfNan : ZeroWeights::kNever};
    std::swap(group.k.row_stride, group.k.column_stride);  // This K has a column for each key.
    return group;
  }

  const Options& options_;
  std::vector<Stack> inputs_;  // As the products see them. One that is missing has one element.
  Stack result_;
};

Status LowerFusedAttention(Lowering& op, Isa isa) {
  TENON_TRY(const auto attributes, kit::StackedAttention::Parse(op.attributes()));
  const Options options{attributes, isa};
  return op.Emit(
      [options](PrepareContext& context) { return FusedAttention::Prepare(context, options); });
}

}  // namespace

void AddFusedAttention(OpTable& ops, Isa isa) {
  ops.AddPrivate(kit::kAttention, kit::With(isa, LowerFusedAttention));
}

}  // namespace tenon::cpu
