// The provider "builder": plugins/tensorrt on the emulated GPU, with a toolkit that knows one
// operator. It takes chains of Neg on float32, whose first axis is at most 100 long.
#include <tenon/plugin/entry.h>

#include <sstream>

#include "emulated/stand_ins/numbers.h"
#include "tensorrt/provider.h"

namespace tenon::tensorrt {
namespace {

// A node's op_type is its field 4, which is a quotation mark, a length and the text.
size_t CountNodes(std::string_view model, std::string_view op) {
  const std::string field = Format("\"{}{}", std::string(1, static_cast<char>(op.size())), op);
  size_t count = 0;
  for (size_t at = 0; (at = model.find(field, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

// Only the first axis is checked against the profile.
struct Negation final : Engine, Context {
  Result<std::unique_ptr<Context>> NewContext(bool may_run) override {
    auto context = std::make_unique<Negation>(*this);
    context->runs = may_run;
    return context;
  }

  Result<Shapes> SetShapes(const Shapes& inputs) override {
    if (inputs[0][0] < least || inputs[0][0] > most)
      emulated::Breach("a shape is outside the profile");
    count = ElementCount(inputs[0]);
    return inputs;
  }

  Status Enqueue(gpu::Stream stream, std::span<void* const> addresses) override {
    for (const void* address : addresses) {
      if (!runs || address == nullptr || reinterpret_cast<uintptr_t>(address) % kAlignment != 0) {
        emulated::Breach("an engine's memory is missing or misaligned");
      }
    }
    const emulated::Numbers x(emulated::Number::kFloat32, addresses[0]), y(x.number, addresses[1]);
    emulated::Enqueue(stream, [x, y, count = count, sign = nodes % 2 == 0 ? 1.0F : -1.0F] {
      for (int64_t i = 0; i < count; ++i) y.Write(i, sign * x.Read(i));
    });
    return {};
  }

  int64_t nodes = 0, least = 0, most = 0, count = 0;
  bool runs = false;
};

struct StandIn final : Toolkit {
  std::string Version() const override { return emulated::HasFault("upgrade") ? "2.0" : "1.0"; }
  Status Check(const BuildSettings&) const override { return {}; }

  Status Ask(std::string_view model, const BuildSettings&) override {
    return CountNodes(model, "Abs") == 0 ? Status() : NotImplemented("the parser knows no Abs");
  }

  Result<std::string> Build(std::string_view model, const Names&, const Profile& profile,
                            const BuildSettings&) override {
    if (profile.max[0][0] > 100)
      return Fail(ErrorCode::kFailed, "the builder finds the input too long");
    emulated::Count("engines");
    return Format("{} {} {}", CountNodes(model, "Neg"), profile.min[0][0], profile.max[0][0]);
  }

  Result<std::unique_ptr<Engine>> Load(std::string_view built, const Names&) override {
    auto engine = std::make_unique<Negation>();
    std::istringstream{std::string(built)} >> engine->nodes >> engine->least >> engine->most;
    return engine;
  }
};

}  // namespace

Result<Toolkit*> OpenToolkit() {
  static StandIn toolkit;
  return &toolkit;
}

}  // namespace tenon::tensorrt

TENON_PLUGIN(plugin, "builder", "1.0") { plugin.SetProvider(tenon::tensorrt::DefineProvider()); }
