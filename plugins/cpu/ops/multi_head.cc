#include "cpu/ops/multi_head.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/vector.h"

namespace tenon::cpu {
namespace {

// Copies one head of `from` to the rows of `to` that start at `first_row`.
void CopyHead(const RunContext& run, size_t element_size, const PlacedHeads& from,
              const PlacedHeads& to, int64_t sample, int64_t head, int64_t first_row) {
  const int64_t rows_at_once = from.row_stride == from.size ? from.length : 1;
  const auto* const source = static_cast<const std::byte*>(from.Data(run));
  auto* const target = static_cast<std::byte*>(to.Data(run));
  for (int64_t row = 0; row < from.length; row += rows_at_once) {
    std::memcpy(target + to.At(sample, head, first_row + row) * element_size,
                source + from.At(sample, head, row) * element_size,
                rows_at_once * from.size * element_size);
  }
}

// The same for a past whose rows each come from the beam that `beams` names.
void GatherHead(const RunContext& run, Tensor beams, const PlacedHeads& from, const PlacedHeads& to,
                int64_t sample, int64_t head) {
  const int64_t first_beam = sample / beams.dim(1) * beams.dim(1);
  for (int64_t row = 0; row < from.length; ++row) {
    const int64_t source = first_beam + beams.data<int32_t>()[sample * beams.dim(2) + row];
    std::copy_n(from.From<const float>(run, source, head).Row(0, row), from.size,
                to.From<float>(run, sample, head).Row(0, row));
  }
}

}  // namespace

Result<AttentionTask> AttentionTask::Plan(PrepareContext& context, Isa isa,
                                          const AttentionSizes& sizes, size_t shared_bytes) {
  // More than the padding of a panel and the rows of a tile.
  constexpr int64_t kMargin = 128;
  const Shape bound{context.thread_count(), sizes.keys + kMargin,
                    sizes.depth + sizes.value_depth + kMargin};
  TENON_CHECK(kit::CountElements(bound).status());
  const AttentionKernel kernel(isa, sizes, context.thread_count());
  const size_t element_size = sizes.is_float64 ? sizeof(double) : sizeof(float);
  return AttentionTask(kernel,
                       ScratchLayout(context, shared_bytes, kernel.scratch_size() * element_size));
}

void* PlacedHeads::Data(const RunContext& run) const {
  if (buffer == kScratch) return run.scratch();
  return buffer == kOutput ? run.output(index).data() : run.input(index).raw()->data;
}

Result<ScoreStrides> ScoreStrides::Of(std::string_view name, Dims shape, Dims scores) {
  TENON_CHECK(kit::ExpectBroadcastsTo(name, shape, scores));
  ScoreStrides result;
  if (ElementCount(shape) > 0) {
    std::ranges::copy(kit::BroadcastStrides(shape, 4), result.strides_.begin());
  }
  return result;
}

Status MultiHead::Operand::AddCache(PrepareContext& context, std::string_view name, size_t input,
                                    std::optional<size_t> output) {
  if (context.input(input)) {
    TENON_TRY(const kit::Heads heads, kit::CacheOf(name, context.input(input).shape(), fresh));
    past = {heads, PlacedHeads::kInput, input};
  }
  if (output) {
    const Shape shape = fresh.WithLength(length()).shape();
    TENON_CHECK(kit::CountElements(shape).status());
    context.SetOutputShape(*output, shape);
    present = {kit::Heads::Planar(fresh.batch, fresh.count, length(), fresh.size),
               PlacedHeads::kOutput, *output};
  }
  return {};
}

Result<MultiHead> MultiHead::Plan(PrepareContext& context, Isa isa, const Operands& operands,
                                  bool planar, int64_t own_scratch) {
  TENON_CHECK(kit::ExpectMatchingHeads(operands[0].fresh, operands[1].fresh, operands[2].fresh));
  std::array<PlacedHeads, 3> whole;
  int64_t scratch = own_scratch;
  for (size_t i = 0; i < whole.size(); ++i) {
    const Operand& operand = operands[i];
    const kit::Heads& fresh = operand.fresh;
    whole[i] = operand.present.value_or(operand.fresh);
    if (!operand.beams && (operand.present || !(operand.past || operand.bias))) continue;
    TENON_TRY(const int64_t count, kit::CountElements(fresh.WithLength(operand.length()).shape()));
    whole[i] = {kit::Heads::Planar(fresh.batch, fresh.count, operand.length(), fresh.size),
                PlacedHeads::kScratch};
    whole[i].offset = scratch;
    scratch += count;
  }
  const auto& [q, k, v] = whole;
  TENON_CHECK(kit::ExpectMatchingHeads(q, k, v));

  const Shape shape{q.batch, q.count, q.length, v.size};
  TENON_CHECK(kit::CountElements(shape).status());
  context.SetOutputShape(0, planar ? shape : Shape{q.batch, q.length, q.count * v.size});
  const auto layout = planar ? kit::Heads::Planar : kit::Heads::Interleaved;
  const PlacedHeads y(layout(q.batch, q.count, q.length, v.size), PlacedHeads::kOutput);

  const ElementType type = context.input(0).type();
  const AttentionSizes sizes{.groups = q.count * q.length > 0 ? k.batch * k.count : 0,
                             .heads = q.count / k.count,
                             .queries = q.length,
                             .keys = k.length,
                             .depth = q.size,
                             .value_depth = v.size,
                             .is_float64 = type == ElementType::kFloat64};
  TENON_TRY(const auto task, AttentionTask::Plan(context, isa, sizes, ByteSize(type, scratch)));
  return MultiHead(isa, operands, whole, y, task);
}

Status MultiHead::Join(const RunContext& run) const {
  for (size_t i = 0; i < whole_.size(); ++i) {
    const Operand& operand = operands_[i];
    if (operand.present) TENON_CHECK(Join(run, operand, *operand.present));
    if (whole_[i].buffer == PlacedHeads::kScratch && operand.fresh.buffer == PlacedHeads::kInput) {
      TENON_CHECK(Join(run, operand, whole_[i]));
    }
  }
  return {};
}

// A bias and beams come with float32 alone.
Status MultiHead::Join(const RunContext& run, const Operand& operand, const PlacedHeads& to) const {
  if (to.head_stride == 0) return {};
  const size_t element_size = ByteSize(run.input(0).type(), 1);
  const int64_t first_fresh = to.length - operand.fresh.length;
  const bool is_in_place = operand.past && operand.past->Data(run) == to.Data(run);
  const auto join_head = [&](int64_t sample, int64_t head) {
    if (operand.beams && to.buffer == PlacedHeads::kScratch) {
      GatherHead(run, run.input(*operand.beams), *operand.past, to, sample, head);
    } else if (operand.past && !is_in_place) {
      CopyHead(run, element_size, *operand.past, to, sample, head, 0);
    }
    if (!is_in_place) {
      std::memset(
          static_cast<std::byte*>(to.Data(run)) + to.At(sample, head, to.length) * element_size, 0,
          (to.head_stride - to.length * to.size) * element_size);
    }
    if (!operand.bias)
      return CopyHead(run, element_size, operand.fresh, to, sample, head, first_fresh);
    const auto from = operand.fresh.From<const float>(run, sample, head);
    const float* const bias = operand.bias->From<const float>(run, 0, head).data;
    for (int64_t row = 0; row < operand.fresh.length; ++row) {
      ArithmeticRow(isa_, Arithmetic::kAdd, from.Row(0, row), bias,
                    to.From<float>(run, sample, head).Row(0, first_fresh + row), to.size);
    }
  };
  constexpr int64_t kGrain = 1 << 14;
  return run.pool().ForRanges(to.batch * to.count, kGrain / to.head_stride,
                              [&](int64_t begin, int64_t end) {
                                for (int64_t i = begin; i < end; ++i)
                                  join_head(i / to.count, i % to.count);
                              });
}

}  // namespace tenon::cpu
