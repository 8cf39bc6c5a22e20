#include "cpu/ops/rotary.h"

#include <algorithm>

#include "cpu/kernels/vector.h"
#include "kit/transformer_schemas.h"

namespace tenon::cpu {

Result<Rotation> Rotation::Of(Isa isa, Tensor cos, Tensor sin, int64_t head_size,
                              bool interleaved) {
  TENON_TRY(const auto tables, kit::RotaryTables::Of(cos, sin, 2, head_size));
  return Rotation{tables, isa, head_size, interleaved};
}

Status Rotation::ExpectPositions(int64_t first, int64_t count) const {
  if (first >= 0 && first <= positions - count) return {};
  return InvalidArgument("expected positions from 0 to {}, as in \"cos_cache\", found {}",
                         positions - 1, first < 0 ? first : std::max(first, positions));
}

void Rotation::Apply(Tensor cos, Tensor sin, int64_t position, const float* x, float* y) const {
  RotateRow(isa, x, cos.data<float>() + position * pairs, sin.data<float>() + position * pairs,
            interleaved, y, pairs);
  std::copy(x + 2 * pairs, x + head_size, y + 2 * pairs);
}

namespace {

struct RotaryEmbedding : kit::RotaryAttributes {
  Isa isa;

  static Status Lower(Lowering& op, Isa isa) {
    TENON_TRY(const auto attributes, Parse(op.node()));
    return op.Emit(RotaryEmbedding{attributes, isa});
  }

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const Place place, Prepare(context));
    if (context.input(0).element_count() == 0) return Task();
    return [=, this](RunContext& run) { return Run(run, place); };
  }

  Status Run(const RunContext& run, const Place& place) const {
    const kit::Heads& x = place.x;
    const Rotation rotation{place.tables, isa, x.size, interleaved};
    const Tensor ids = run.input(ids_input);
    for (int64_t i = 0; ids && i < ids.element_count(); ++i) {
      TENON_CHECK(rotation.ExpectPositions(ids.data<int64_t>()[i], place.counts_on ? x.length : 1));
    }
    const auto rotate_token = [&](int64_t sample, int64_t token) {
      int64_t position = sample * place.sample_stride + token;
      if (ids) {
        position = place.counts_on ? *ids.data<int64_t>() + token : ids.data<int64_t>()[position];
      }
      for (int64_t head = 0; head < x.count; ++head) {
        const int64_t at = x.At(sample, head, token);
        rotation.Apply(run.input(cos_input), run.input(cos_input + 1), position,
                       run.input(0).data<float>() + at, run.output(0).data<float>() + at);
      }
    };
    constexpr int64_t kGrain = 1 << 13;
    return run.pool().ForRanges(x.batch * x.length, kGrain / (x.count * x.size),
                                [&](int64_t begin, int64_t end) {
                                  for (int64_t i = begin; i < end; ++i)
                                    rotate_token(i / x.length, i % x.length);
                                });
  }
};

}  // namespace

void AddRotaryEmbeddings(OpTable& ops, Isa isa) {
  const kit::LowerFunction lower = kit::With(isa, RotaryEmbedding::Lower);
  ops.Add("RotaryEmbedding", Since{23}, kit::kTypes<float> | kit::kHalvesViaFloat32, lower);
  ops.Add(kit::kMicrosoftRotaryEmbedding, lower);
}

}  // namespace tenon::cpu
