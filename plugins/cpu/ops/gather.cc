// Operators that pick elements by index. Every index is checked before any is followed.
#include "cpu/ops/indices.h"
#include "cpu/ops/numbers.h"
#include "kit/indexing.h"

namespace tenon::cpu {
namespace {

// Fills the output with blocks of the first input. source(i) is the offset of the i-th.
template <class F>
Status CopyBlocks(RunContext& run, int64_t block, F source) {
  const int64_t count = run.output(0).element_count();
  if (count == 0) return {};
  const auto bits = static_cast<int64_t>(BitsOf(run.input(0).type()));
  const void* const input = run.input(0).data();
  void* const output = run.output(0).data();
  return run.pool().ForRanges(
      count / block, CopyGrain(bits, block), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          block == 1 ? CopyElement(bits, input, source(i), output, i)
                     : CopyElements(bits, input, source(i), 1, output, i * block, 1, block);
        }
      });
}

Result<Task> PrepareGather(PrepareContext& context, int64_t axis) {
  const Dims dims = context.input(0).shape();
  const Dims picks = context.input(1).shape();
  context.SetOutputShape(0, kit::GatherShape(dims, picks, axis));
  return [data = kit::SplitAtAxis(dims, axis), count = ElementCount(picks)](RunContext& run) {
    const Indices indices(run.input(1));
    TENON_CHECK(indices.Check({&data.size, 1}));
    return CopyBlocks(run, data.inner, [&](int64_t i) {
      return (i / count * data.size + indices.At(i % count, data.size)) * data.inner;
    });
  };
}

Result<Task> PrepareGatherElements(PrepareContext& context, int64_t axis) {
  const Dims shape = context.input(1).shape();
  TENON_TRY(ElementPicks picks, ElementPicks::Make(context.input(0).shape(), shape, axis));
  context.SetOutputShape(0, shape);
  return [picks = std::move(picks), count = ElementCount(shape)](RunContext& run) {
    const Indices indices(run.input(1));
    TENON_CHECK(picks.Check(indices));
    const auto bits = static_cast<int64_t>(BitsOf(run.input(0).type()));
    const void* const input = run.input(0).data();
    void* const output = run.output(0).data();
    return run.pool().ForRanges(count, CopyGrain(bits), [&](int64_t begin, int64_t end) {
      picks.ForEach(indices, begin, end,
                    [=](int64_t to, int64_t from) { CopyElement(bits, input, from, output, to); });
    });
  };
}

template <Result<Task> (*kPrepare)(PrepareContext&, int64_t axis)>
Status LowerAlongAxis(Lowering& op) {
  TENON_TRY(const int64_t given, op.attributes().Int("axis", 0));
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(given, context.input(0).rank()));
    return kPrepare(context, axis);
  });
}

Result<Task> PrepareGatherNd(PrepareContext& context, int64_t batch_rank) {
  TENON_TRY(kit::Tuples tuples,
            kit::PlaceGatherNd(context.input(0).shape(), context.input(1).shape(), batch_rank));
  context.SetOutputShape(0, tuples.picked_shape);
  return [tuples = std::move(tuples)](RunContext& run) {
    const Indices indices(run.input(1));
    TENON_CHECK(indices.Check(tuples.sizes));
    return CopyBlocks(run, tuples.block, [&](int64_t i) {
      return indices.TupleAt(i, tuples.sizes, i / tuples.per_batch) * tuples.block;
    });
  };
}

Status LowerGatherNd(Lowering& op) {
  TENON_TRY(const int64_t batch_rank, op.attributes().Int("batch_dims", 0));
  return op.Emit([=](PrepareContext& context) { return PrepareGatherNd(context, batch_rank); });
}

// `shape` is the input's, flattened if there is no axis.
Status Compress(const RunContext& run, Shape shape, int64_t axis) {
  const kit::AxisSplit x = kit::SplitAtAxis(shape, axis);
  const Tensor condition = run.input(1);
  const int64_t length = condition.dim(0);
  const auto is_kept = [&](int64_t i) { return Load<bool>(condition.data(), i); };
  shape[axis] = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (!is_kept(i)) continue;
    if (i >= x.size) {
      return InvalidArgument(
          "input \"condition\": expected no true from index {} on, found one at {}", x.size, i);
    }
    ++shape[axis];
  }
  TENON_TRY(const plugin::OutputTensor y, run.AllocateOutput(0, shape));
  const auto bits = static_cast<int64_t>(BitsOf(y.type()));
  const int64_t total = y.element_count();
  for (int64_t outer = 0, to = 0; to < total; ++outer) {
    for (int64_t i = 0; i < length; ++i) {
      if (!is_kept(i)) continue;
      CopyElements(bits, run.input(0).data(), (outer * x.size + i) * x.inner, 1, y.data(), to, 1,
                   x.inner);
      to += x.inner;
    }
  }
  return {};
}

Status LowerCompress(Lowering& op) {
  const bool flatten = !op.attributes().Has("axis");
  TENON_TRY(const int64_t given, op.attributes().Int("axis", 0));
  const auto prepare = [=](PrepareContext& context) -> Result<Task> {
    const Tensor x = context.input(0);
    const Shape shape = flatten ? Shape{x.element_count()} : ToShape(x.shape());
    TENON_TRY(const int64_t axis, kit::NormalizeAxis(given, std::ssize(shape)));
    TENON_CHECK(kit::ExpectRank("condition", context.input(1).shape(), 1));
    return [=](RunContext& run) { return Compress(run, shape, axis); };
  };
  return op.Emit(prepare, {.shapes_from_run = true});
}

Status ReverseSequences(RunContext& run, int64_t time_axis) {
  const Dims dims = run.input(0).shape();
  const auto lengths = run.input(1).elements<int64_t>();
  for (const int64_t length : lengths) {
    if (length < 0 || length > dims[time_axis]) {
      return InvalidArgument("input \"sequence_lens\": expected lengths from 0 to {}, found {}",
                             dims[time_axis], length);
    }
  }
  const int64_t block = ElementCount(dims.subspan(2));
  return CopyBlocks(run, block, [&](int64_t i) {
    int64_t at[] = {i / dims[1], i % dims[1]};
    const int64_t length = lengths[at[1 - time_axis]];
    if (at[time_axis] < length) at[time_axis] = length - 1 - at[time_axis];
    return (at[0] * dims[1] + at[1]) * block;
  });
}

Status LowerReverseSequence(Lowering& op) {
  TENON_TRY(const int64_t time_axis, op.attributes().Int("time_axis", 0));
  TENON_TRY(const int64_t batch_axis, op.attributes().Int("batch_axis", 1));
  if (std::min(time_axis, batch_axis) != 0 || std::max(time_axis, batch_axis) != 1) {
    return InvalidModel(
        R"(attributes "time_axis" and "batch_axis": expected 0 and 1 in some order, found {} and {})",
        time_axis, batch_axis);
  }
  return op.Emit([=](PrepareContext& context) -> Result<Task> {
    const Dims dims = context.input(0).shape();
    TENON_CHECK(kit::ExpectRankAtLeast("input", dims, 2));
    TENON_CHECK(
        kit::ExpectShape("sequence_lens", context.input(1).shape(), dims.subspan(batch_axis, 1)));
    context.SetOutputShape(0, dims);
    return [=](RunContext& run) { return ReverseSequences(run, time_axis); };
  });
}

}  // namespace

void AddGathers(OpTable& ops) {
  ops.Add("Compress", Since{9}, kit::kWholeBytes, LowerCompress);
  ops.Add("Gather", Since{1}, kit::kWholeBytes, LowerAlongAxis<PrepareGather>);
  ops.Add("GatherElements", Since{11}, kit::kWholeBytes, LowerAlongAxis<PrepareGatherElements>);
  ops.Add("GatherND", Since{11}, kit::kWholeBytes, LowerGatherNd);
  ops.Add("ReverseSequence", Since{10}, kit::kWholeBytes, LowerReverseSequence);
}

}  // namespace tenon::cpu
