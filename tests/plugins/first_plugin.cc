// A plugin as its author wrote it for the first release: a provider that takes Mul by a constant,
// and an operator. It stands for code that we cannot reach, so never adapt it to a change.
#include <tenon/plugin/library.h>

#include <algorithm>

namespace {

using namespace tenon;
using namespace tenon::plugin;

class Scaler final : public Provider {
 public:
  explicit Scaler(float gain) : gain_(gain) {}

  Status Select(const TenonGraph& graph, Selection& selection) override {
    for (size_t i = 0; i < graph.node_count; ++i) {
      const TenonNode& node = *graph.nodes[i];
      if (std::string_view(node.op_type) == "Mul" && IsConstant(*node.inputs[1])) {
        selection.Take(i);
      } else {
        selection.Refuse(i, "it is no product with a constant");
      }
    }
    return {};
  }

  Status Compile(const TenonGraph& partition, Builder& builder) override {
    for (const TenonNode* node : Nodes(partition)) {
      const auto fill = [&](std::span<const Tensor> sources, void* destination) {
        *static_cast<float*>(destination) = gain_ * *sources[0].data<float>();
      };
      TENON_TRY(const void* factor, builder.Pack({IdOf(node->inputs[1])}, "gain", 4, fill));
      TENON_CHECK(builder.AddStep(StepFor(*node, [factor](PrepareContext& context) {
        return Prepare(context, *static_cast<const float*>(factor));
      })));
    }
    return {};
  }

 private:
  static Result<Task> Prepare(PrepareContext& context, float factor) {
    if (context.input(0).shape().size() != 1) return InvalidArgument("expected a vector");
    context.SetOutputShape(0, context.input(0).shape());
    context.AllowOverwrite(0, 0);
    return [factor](RunContext& run) {
      return run.pool().For(run.input(0).element_count(), [&](int64_t i, int64_t) {
        run.output(0).data<float>()[i] = factor * run.input(0).data<float>()[i];
      });
    };
  }

  float gain_;
};

void Shift(KernelContext& run) {
  std::ranges::transform(run.input<float>(0), run.output<float>(0).begin(),
                         [by = run.attribute<float>("by")](float x) { return x + by; });
}

}  // namespace

TENON_PLUGIN(plugin, "first", "1.0") {
  plugin.SetProvider(
      {.options = {{"gain", TENON_OPTION_TEXT, "1", "A further factor."}},
       .list_devices = []() -> Result<DeviceList> { return DeviceList{{"the host"}}; },
       .create = [](const OptionValues& options) -> Result<std::unique_ptr<Provider>> {
         return std::make_unique<Scaler>(std::stof(options.at("gain")));
       }});
  plugin.AddOperator(Operator("first", "Shift")
                         .Input("x", kTypes<float>, "[...]")
                         .Output("y", kTypes<float>, "[...]")
                         .Attribute<float>("by", 1)
                         .Kernel("first", Shift));
}
