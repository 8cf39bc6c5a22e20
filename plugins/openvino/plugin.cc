// The OpenVINO provider. Each partition goes to OpenVINO's compiler as ONNX, and becomes one step.
#include <tenon/plugin/entry.h>

#include <cstdlib>

#include "openvino/options.h"
#include "openvino/runtime.h"
#include "openvino/selection.h"
#include "openvino/step.h"

namespace tenon::openvino {
namespace {

class OpenVinoProvider final : public plugin::Provider {
 public:
  OpenVinoProvider(Options options, std::unique_ptr<Target> target)
      : options_(std::move(options)), target_(std::move(target)) {}

  Status Select(const TenonGraph& graph, plugin::Selection& selection) override {
    return openvino::Select(graph, *target_, options_, selection);
  }

  Status Compile(const TenonGraph& partition, plugin::Builder& builder) override {
    // With optimisation off, a partition may consist of nodes that nothing needs.
    if (partition.output_count == 0) return {};
    TENON_TRY(auto model, target_->Compile(partition, builder.pool().thread_count()));
    return builder.AddStep(MakeStep(partition, std::move(model)));
  }

 private:
  Options options_;
  std::unique_ptr<Target> target_;
};

Result<std::unique_ptr<plugin::Provider>> Create(const plugin::OptionValues& values) {
  TENON_TRY(Options options, ParseOptions(values));
  TENON_TRY(auto target, Target::Open(options));
  return std::make_unique<OpenVinoProvider>(std::move(options), std::move(target));
}

}  // namespace
}  // namespace tenon::openvino

TENON_PLUGIN(plugin, "openvino", TENON_VERSION) {
  using namespace tenon::openvino;
#ifdef TENON_SANITIZED
  // Otherwise OpenVINO's TBB opens libraries with RTLD_DEEPBIND, at which a sanitizer exits.
  setenv("TBB_ENABLE_SANITIZERS", "1", /*overwrite=*/0);
#endif
  plugin.SetProvider({.flags = TENON_PROVIDER_COMPUTES_SHAPES | TENON_PROVIDER_LOST_IN_FORK,
                      .options = DeclareOptions(),
                      .list_devices = ListDevices,
                      .create = Create});
}
