#include "gpu/provider.h"

#include "gpu/ops/families.h"
#include "kit/adapt.h"
#include "kit/fused_products.h"
#include "kit/fused_spellings.h"
#include "kit/fusions.h"
#include "kit/views.h"

namespace tenon::gpu {
namespace {

OpTable MakeOpTable(Libraries* libraries) {
  OpTable ops;
  kit::AddFusedSpellings(ops);
  kit::AddViews(ops);
  AddAttention(ops);
  AddConvolutions(ops, libraries);
  AddElementwise(ops);
  AddGroupQueryAttention(ops);
  AddImageOperators(ops);
  AddIndexing(ops);
  AddMovement(ops);
  AddNormalizations(ops);
  AddProducts(ops, libraries);
  AddReductions(ops);
  return ops;
}

Status AcceptValue(const TenonValueInfo& value) {
  if (value.type->kind != TENON_KIND_TENSOR) {
    return NotImplemented("expected a tensor, found {}", static_cast<ValueKind>(value.type->kind));
  }
  if (value.type->rank > kMaxAxes) {
    return NotImplemented("expected a rank of at most {}, found {}", kMaxAxes, value.type->rank);
  }
  return kit::ExpectType(plugin::ElementTypeOf(value), kElements);
}

// What holds for every operator.
Status AcceptNode(const TenonNode& node) {
  for (const plugin::ValueList values : {plugin::Inputs(node), plugin::Outputs(node)}) {
    for (const TenonValueInfo* value : values) {
      if (value != nullptr) TENON_CHECK(AcceptValue(*value).In("value \"{}\"", value->name));
    }
  }
  // Without them, the kit would rewrite it into an Einsum.
  const bool needs_ranks = node.op_type == std::string_view("FusedMatMul") ||
                           node.op_type == std::string_view("SparseToDenseMatMul");
  if (needs_ranks && (node.inputs[0]->type->rank < 0 || node.inputs[1]->type->rank < 0)) {
    return NotImplemented("the ranks of its inputs are unknown");
  }
  return {};
}

class Provider final : public plugin::Provider {
 public:
  Provider(std::unique_ptr<Device> device, std::unique_ptr<Libraries> libraries)
      : device_(std::move(device)),
        libraries_(std::move(libraries)),
        ops_(MakeOpTable(libraries_.get())) {}

  plugin::Device* device() override { return device_.get(); }

  Status Select(const TenonGraph& graph, plugin::Selection& selection) override {
    ops_.Select(graph, selection, AcceptNode);
    return {};
  }

  Status Compile(const TenonGraph& partition, plugin::Builder& builder) override {
    kit::Graph graph(partition, builder, kFloats);
    TENON_CHECK(kit::AdaptOpsets(graph));
    TENON_CHECK(ops_.Rewrite(graph));
    if (builder.optimize()) TENON_CHECK(Optimize(graph));
    return ops_.Lower(graph, /*recordable=*/true);
  }

 private:
  static Status Optimize(kit::Graph& graph) {
    graph.RemoveUnused();
    kit::FuseActivations(graph);
    kit::FuseLayerNorm(graph);
    kit::FuseAttention(graph);
    TENON_CHECK(kit::FuseProducts(graph));
    TENON_CHECK(kit::UseChannelsLast(graph));
    kit::FuseAddLayerNorm(graph);
    FuseChains(graph);
    return {};
  }

  std::unique_ptr<Device> device_;
  std::unique_ptr<Libraries> libraries_;
  OpTable ops_;
};

}  // namespace

std::unique_ptr<plugin::Provider> MakeProvider(std::unique_ptr<Device> device,
                                               std::unique_ptr<Libraries> libraries) {
  return std::make_unique<Provider>(std::move(device), std::move(libraries));
}

std::vector<plugin::OperatorSupport> ListOperators() {
  std::vector<plugin::OperatorSupport> list = MakeOpTable(nullptr).ListOperators();
  for (plugin::OperatorSupport& op : list) op.element_types &= kElements.bits();
  return list;
}

}  // namespace tenon::gpu
