#include "tensorrt/provider.h"

#include <algorithm>

#include "kit/inquiry.h"
#include "kit/type_set.h"
#include "tensorrt/step.h"

namespace tenon::tensorrt {
namespace {

Status AcceptValue(const TenonValueInfo& value) {
  constexpr int64_t kMostAxes = 8;
  // The parser would narrow the others without a word. Those of constants it converts itself.
  constexpr kit::TypeSet kTypes =
      kit::kTypes<float, int8_t, uint8_t, int32_t, int64_t, bool> | kit::kHalves;
  if (value.type->kind != TENON_KIND_TENSOR) {
    return NotImplemented("expected a tensor, found {}", static_cast<ValueKind>(value.type->kind));
  }
  if (value.type->rank < 0 || value.type->rank > kMostAxes) {
    return NotImplemented("expected a known rank of at most {}", kMostAxes);
  }
  const ElementType type = plugin::ElementTypeOf(value);
  return plugin::IsConstant(value) && BitsOf(type) < 8 ? Status() : kit::ExpectType(type, kTypes);
}

// What the parser need not be asked about.
Status AcceptNode(const TenonNode& node) {
  constexpr std::string_view kSizedByData[] = {"Compress", "NonMaxSuppression", "NonZero",
                                               "Unique"};
  if (std::ranges::count(kSizedByData, node.op_type) > 0) {
    return NotImplemented("the shape of its output depends on the data");
  }
  for (const plugin::ValueList values : {plugin::Inputs(node), plugin::Outputs(node)}) {
    for (const TenonValueInfo* value : values) {
      if (value != nullptr) TENON_CHECK(AcceptValue(*value).In("value \"{}\"", value->name));
    }
  }
  return {};
}

class Provider final : public plugin::Provider {
 public:
  explicit Provider(Workshop workshop) : workshop_(std::move(workshop)) {}

  plugin::Device* device() override { return workshop_.device.get(); }

  Status Select(const TenonGraph& graph, plugin::Selection& selection) override {
    std::vector<size_t> candidates;
    for (size_t i = 0; i < graph.node_count; ++i) {
      const Status verdict = AcceptNode(*graph.nodes[i]);
      verdict.ok() ? candidates.push_back(i) : selection.Refuse(i, verdict.message());
    }
    const auto ask = [&](std::span<const size_t> nodes) -> Status {
      TENON_TRY(const auto model,
                plugin::OnnxModel::Export(graph, nodes, TENON_EXPORT_WEIGHTS_INSIDE));
      return workshop_.toolkit.Ask(model.bytes(), workshop_.options.build);
    };
    return gpu::OnDevice(device()->index(),
                         [&] { return kit::SelectByAsking(candidates, ask, selection); });
  }

  Status Compile(const TenonGraph& partition, plugin::Builder& builder) override {
    // With optimisation off, a partition may consist of nodes that nothing needs.
    if (partition.output_count == 0) return {};
    TENON_TRY(plugin::Step step, MakeStep(workshop_, partition));
    return builder.AddStep(std::move(step));
  }

 private:
  Workshop workshop_;
};

Result<plugin::DeviceList> ListDevices() {
  TENON_TRY(plugin::DeviceList devices, gpu::DescribeDevices());
  TENON_TRY(const Toolkit* const toolkit, OpenToolkit());
  for (auto& device : devices) device.description += ", TensorRT " + toolkit->Version();
  return devices;
}

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  TENON_TRY(const auto of_device, gpu::DeviceOptions::Parse(values));
  TENON_TRY(Options options, Options::Parse(values));
  TENON_TRY(auto device, gpu::Device::Open(of_device));
  TENON_TRY(Toolkit* const toolkit, OpenToolkit());
  TENON_CHECK(toolkit->Check(options.build));
  return std::make_unique<Provider>(Workshop{*toolkit, std::move(options), std::move(device)});
}

}  // namespace

plugin::ProviderDefinition DefineProvider() {
  return {.flags = TENON_PROVIDER_COMPUTES_SHAPES | TENON_PROVIDER_LOST_IN_FORK,
          .options = Options::Declare(),
          .list_devices = ListDevices,
          .create = Create};
}

}  // namespace tenon::tensorrt
