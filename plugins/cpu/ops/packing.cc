#include "cpu/ops/packing.h"

namespace tenon::cpu {

Result<PackedWeights> PackWeights(plugin::Builder& builder, ProductSettings settings,
                                  const WeightMatrices& matrices) {
  const Isa isa = settings.isa;
  const int64_t depth = matrices.depth;
  const bool rounds = settings.precision == Precision::kBfloat16 && depth % 2 == 0;
  const int64_t rows = rounds ? depth / 2 : depth;
  const int64_t size = PackedSize(isa, rows, matrices.columns);
  const auto fill = [&](std::span<const plugin::Tensor> sources, void* packed) -> Status {
    for (int64_t i = 0; i < matrices.count; ++i) {
      const auto pack = [&](int64_t j, int64_t columns) {
        float* const target = static_cast<float*>(packed) + i * size + j * rows;
        if (!rounds) return matrices.pack(sources, i, j, columns, target);
        std::vector<float> exact(PackedSize(isa, depth, columns));
        matrices.pack(sources, i, j, columns, exact.data());
        RoundPanels(isa, depth, columns, exact.data(), target);
      };
      TENON_CHECK(PackByColumns(builder, isa, depth, matrices.columns, pack));
    }
    return {};
  };
  const std::string key = Format("{} {}{}", matrices.layout, NameOf(isa), rounds ? " bf16" : "");
  TENON_TRY(const void* packed,
            builder.Pack(matrices.sources, key, matrices.count * size * sizeof(float), fill));
  return PackedWeights{static_cast<const float*>(packed),
                       rounds ? Precision::kBfloat16 : Precision::kFloat32, size};
}

Result<PackedWeights> PackWeights(plugin::Builder& builder, ProductSettings settings,
                                  const kit::Value& b, bool is_transposed) {
  const int64_t depth = b.shape->rbegin()[is_transposed ? 0 : 1];
  const int64_t columns = b.shape->rbegin()[is_transposed ? 1 : 0];
  const auto pack = [&](std::span<const plugin::Tensor> sources, int64_t matrix, int64_t j,
                        int64_t count, float* packed) {
    const float* const data = sources[0].data<float>() + matrix * depth * columns;
    PackPanels(settings.isa, depth, count,
               is_transposed ? StridedMatrix{data + j * depth, 1, depth}
                             : StridedMatrix{data + j, columns, 1},
               packed);
  };
  return PackWeights(builder, settings,
                     {.sources = {b.id},
                      .layout = is_transposed ? "transposed panels" : "panels",
                      .depth = depth,
                      .columns = columns,
                      .count = ElementCount(*b.shape) / (depth * columns),
                      .pack = pack});
}

}  // namespace tenon::cpu
