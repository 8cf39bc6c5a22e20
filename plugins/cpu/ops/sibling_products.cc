#include "cpu/ops/sibling_products.h"

#include <unordered_map>

#include "cpu/ops/families.h"
#include "cpu/ops/fused_products.h"
#include "cpu/ops/packing.h"
#include "kit/products.h"

namespace tenon::cpu {
namespace {

using kit::Node;

// All their outputs take memory at once.
constexpr size_t kMostSiblings = 3;

// The inputs are A and then each product's bias. The outputs stay apart, so nothing is split later.
struct SiblingProducts {
  struct Product {
    PackedWeights weights;
    FusedEpilogue epilogue;
  };

  Result<Task> operator()(PrepareContext& context) const {
    TENON_TRY(const kit::Products placed,
              kit::MatMulProducts(context.input(0).shape(), weight_shape));
    for (size_t i = 0; i < products.size(); ++i) context.SetOutputShape(i, placed.output_shape);
    if (ElementCount(placed.output_shape) == 0) return Task();
    const kit::MatrixSizes sizes = placed.sizes;
    const BlockGrid grid(isa, sizes.rows, sizes.columns, sizes.depth * std::ssize(products),
                         context.thread_count());
    // A thread makes the same block of each, and so has its rows of A in the cache.
    return [=, this](RunContext& run) {
      const int64_t count = std::ssize(products);
      return run.pool().For(
          grid.size() * (grid.size() > 1 ? count : 1), [&](int64_t part, int64_t) {
            if (grid.size() > 1)
              return Multiply(GemmOf(run, sizes, part % count), grid[part / count]);
            for (int64_t i = 0; i < count; ++i) Multiply(GemmOf(run, sizes, i));
          });
    };
  }

  Gemm GemmOf(const RunContext& run, const kit::MatrixSizes& sizes, int64_t index) const {
    const auto& [weights, epilogue] = products[index];
    return {.isa = isa,
            .rows = sizes.rows,
            .columns = sizes.columns,
            .depth = sizes.depth,
            .a = run.input(0).data<float>(),
            .a_stride = sizes.depth,
            .packed_b = weights.data,
            .c = run.output(index).data<float>(),
            .c_stride = sizes.columns,
            .epilogue = epilogue.Bind(run.input(1 + index)),
            .precision = weights.precision};
  }

  Isa isa;
  Shape weight_shape;
  std::vector<Product> products;
};

// Then it can run as soon as A is there.
bool NeedsOnlyA(const Node& node) {
  if (node.op != kit::kFusedMatMul || node.input(kit::kResidualInput) != nullptr) return false;
  const kit::Value& b = *node.input(1);
  const kit::Value* const bias = node.input(kBiasInput);
  return b.is_constant && b.HasRank(2) && ElementCount(*b.shape) > 0 &&
         (bias == nullptr || (bias->is_constant && ElementCount(*bias->shape) == b.shape->back()));
}

Status Fuse(kit::Graph& graph, std::span<Node* const> nodes, ProductSettings settings) {
  Node& first = *nodes.front();
  SiblingProducts siblings{settings.isa, *first.input(1)->shape};
  kit::NodeSpec spec{"SiblingProducts", {first.input(0)}};
  std::string label;
  for (const Node* node : nodes) {
    auto& [weights, epilogue] = siblings.products.emplace_back();
    TENON_TRY(weights, PackWeights(graph.builder(), settings, *node->input(1), false));
    TENON_TRY(epilogue, FusedEpilogue::Parse(*node, settings.isa));
    spec.inputs.push_back(node->input(kBiasInput));
    spec.outputs.push_back(node->output(0));
    AppendItem(label, node->label, "|");
  }
  Node& fused = graph.Replace(first, std::move(spec), nodes);
  fused.label = label;
  fused.lower = [siblings = std::move(siblings)](Lowering& op) { return op.Emit(siblings); };
  return {};
}

}  // namespace

Status FuseSiblingProducts(kit::Graph& graph, ProductSettings settings) {
  std::vector<std::vector<Node*>> families;
  std::unordered_map<const kit::Value*, size_t> latest;  // Of each A.
  for (Node* node : graph.Nodes()) {
    if (!NeedsOnlyA(*node)) continue;
    const auto [place, is_first] = latest.emplace(node->input(0), 0);
    size_t& index = place->second;
    if (is_first || families[index].size() == kMostSiblings ||
        families[index].front()->input(1)->shape != node->input(1)->shape) {
      index = families.size();
      families.emplace_back();
    }
    families[index].push_back(node);
  }
  for (const std::vector<Node*>& family : families) {
    if (family.size() > 1) TENON_CHECK(Fuse(graph, family, settings));
  }
  return {};
}

}  // namespace tenon::cpu
