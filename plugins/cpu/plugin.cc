// The CPU provider: its entry point, and the way from a partition to steps.
#include <tenon/plugin/entry.h>

#include <cstdio>
#include <memory>
#include <string>

#include "cpu/byte_fusions.h"
#include "cpu/elementwise_fusion.h"
#include "cpu/kernels/isa.h"
#include "cpu/operators.h"
#include "cpu/ops/integer_products.h"
#include "cpu/ops/separable_conv.h"
#include "cpu/ops/sibling_products.h"
#include "cpu/quantized_passes.h"
#include "kit/adapt.h"
#include "kit/fused_products.h"
#include "kit/fusions.h"
#include "kit/graph.h"

namespace tenon::cpu {
namespace {

class CpuProvider final : public plugin::Provider {
 public:
  CpuProvider(Isa isa, Precision precision)
      : isa_(isa), precision_(precision), ops_(MakeOpTable(isa, precision)) {}

  Status Select(const TenonGraph& graph, plugin::Selection& selection) override {
    ops_.Select(graph, selection);
    return {};
  }

  Status Compile(const TenonGraph& partition, plugin::Builder& builder) override {
    kit::Graph graph(partition, builder);
    TENON_CHECK(kit::AdaptOpsets(graph));
    TENON_CHECK(kit::WidenHalves(graph, ops_));
    TENON_CHECK(ops_.Rewrite(graph));
    if (builder.optimize()) TENON_CHECK(Optimize(graph));
    return ops_.Lower(graph);
  }

 private:
  Status Optimize(kit::Graph& graph) const {
    graph.RemoveUnused();
    ReadBytesInProducts(graph);
    TENON_CHECK(DequantizeWeights(graph, isa_));
    FuseIntegerProducts(graph);
    kit::FuseActivations(graph);
    kit::FuseLayerNorm(graph);
    kit::FuseAttention(graph);
    TENON_CHECK(kit::FuseProducts(graph, kFusedIntegerMatMul));
    TENON_CHECK(kit::UseChannelsLast(graph));
    KeepBytes(graph, isa_);
    TENON_CHECK(FuseSeparableConvolutions(graph, {isa_, precision_}));
    TENON_CHECK(FuseSiblingProducts(graph, {isa_, precision_}));
    kit::FuseAddLayerNorm(graph);
    FuseElementwise(graph, isa_);
    return {};
  }

  Isa isa_;
  Precision precision_;
  kit::OpTable ops_;
};

// Linux names x86 processors, but not Arm's.
std::string ProcessorName() {
  char name[128] = "CPU";
  if (std::FILE* file = std::fopen("/proc/cpuinfo", "re")) {
    char line[256];
    while (std::fgets(line, sizeof line, file) != nullptr) {
      if (std::sscanf(line, "model name : %127[^\n]", name) == 1) break;
    }
    std::fclose(file);
  }
  return name;
}

Result<plugin::DeviceList> ListDevices() {
  TENON_TRY(const Isa isa, ChooseIsa());
  const std::string name = ProcessorName();
  const uint32_t vendor = name.starts_with("AMD")                   ? 0x1022
                          : name.find("Intel") != std::string::npos ? 0x8086
                                                                    : 0;
  return plugin::DeviceList{{Format("{} ({})", name, NameOf(isa)), TENON_DEVICE_CPU, vendor}};
}

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& options) {
  TENON_TRY(const Isa isa, ChooseIsa());
  const std::string& precision = options.at("precision");
  if (precision == "f32") return std::make_unique<CpuProvider>(isa, Precision::kFloat32);
  if (precision == "bf16") return std::make_unique<CpuProvider>(isa, Precision::kBfloat16);
  return InvalidArgument("option \"precision\": expected f32 or bf16, found \"{}\"", precision);
}

}  // namespace
}  // namespace tenon::cpu

TENON_PLUGIN(plugin, "cpu", TENON_VERSION) {
  using namespace tenon::cpu;
  MakeOpTable(Isa::kPortable).DefineOperators(plugin);
  plugin.SetProvider(
      {.flags = TENON_PROVIDER_REFERENCE,
       .options = {{"precision", TENON_OPTION_TEXT, "f32",
                    "Of float32 products with constant weights: f32 or bf16."},
                   {"arena_extend_strategy", TENON_OPTION_TEXT, "",
                    "Has no effect. Programs for ONNX Runtime set it."}},
       .list_devices = ListDevices,
       .create = Create,
       .list_operators = [] { return MakeOpTable(Isa::kPortable).ListOperators(); }});
}
