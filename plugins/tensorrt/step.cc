#include "tensorrt/step.h"

namespace tenon::tensorrt {
namespace {

using plugin::PrepareContext;
using plugin::RunContext;
using plugin::Task;

size_t PaddingAfter(size_t offset) { return -offset % Context::kAlignment; }

// Each frame has a context of its own, so runs do not wait for each other.
struct Runner final : plugin::FrameState {
  ~Runner() override {
    if (!engine) return;
    gpu::CleanUpOnDevice(device, [&] {
      context.reset();
      engine.reset();
      return Status();
    });
  }

  Status Use(std::shared_ptr<Engine> wanted, gpu::Stream stream) {
    if (wanted == engine && context) return {};
    if (context) TENON_CHECK(gpu::runtime::Synchronize(stream));
    context.reset();
    engine = std::move(wanted);
    TENON_TRY(context, engine->NewContext(/*runs=*/true));
    return {};
  }

  int device = 0;
  std::shared_ptr<Engine> engine;
  std::unique_ptr<Context> context;
  std::vector<void*> addresses;
};

struct Call {
  Engines& engines;
  int device;
  Shapes input_shapes;
  // TensorRT wants a stricter alignment than tensors have. One that lacks it has a place in
  // scratch.
  std::vector<size_t> scratch_offsets;

  Status operator()(RunContext& run) const {
    Runner& runner = run.frame_state<Runner>();
    runner.device = device;
    TENON_CHECK(runner.Use(engines.current(), run.stream()));
    TENON_CHECK(runner.context->SetShapes(input_shapes).status());
    char* const scratch =
        run.scratch<char>() + PaddingAfter(reinterpret_cast<uintptr_t>(run.scratch()));
    const size_t inputs = run.input_count();
    const auto tensor = [&](size_t i) {
      return i < inputs ? run.input(i) : run.output(i - inputs);
    };
    const auto copy = [&](size_t i, void* destination, const void* source) {
      if (destination == source || tensor(i).byte_size() == 0) return Status();
      return gpu::runtime::Copy(run.stream(), TENON_COPY_ON_DEVICE, destination, source,
                                tensor(i).byte_size());
    };
    std::vector<void*>& addresses = runner.addresses;
    addresses.clear();
    for (size_t i = 0; i < scratch_offsets.size(); ++i) {
      void* const own = tensor(i).raw()->data;
      const bool serves = own != nullptr && PaddingAfter(reinterpret_cast<uintptr_t>(own)) == 0;
      addresses.push_back(serves ? own : scratch + scratch_offsets[i]);
      if (i < inputs) TENON_CHECK(copy(i, addresses[i], own));
    }
    TENON_CHECK(runner.context->Enqueue(run.stream(), addresses));
    for (size_t i = inputs; i < addresses.size(); ++i) {
      TENON_CHECK(copy(i, tensor(i).raw()->data, addresses[i]));
    }
    return {};
  }
};

Result<Task> Prepare(PrepareContext& context, Engines& engines, int device,
                     std::span<const ElementType> output_types) {
  Call call{engines, device};
  size_t scratch = 0;
  const auto reserve = [&](size_t bytes) {
    call.scratch_offsets.push_back(scratch);
    scratch += bytes + 1 + PaddingAfter(bytes + 1);
  };
  for (size_t i = 0; i < context.input_count(); ++i) {
    call.input_shapes.push_back(ToShape(context.input(i).shape()));
    reserve(context.input(i).byte_size());
  }
  TENON_TRY(const Shapes outputs,
            gpu::OnDevice(device, [&] { return engines.OutputShapes(call.input_shapes); }));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<int64_t> count = CheckedElementCount(outputs[i]);
    if (!count) return NotImplemented("TensorRT gives output {} the shape {}", i, outputs[i]);
    context.SetOutputShape(i, outputs[i]);
    reserve(ByteSize(output_types[i], *count));
  }
  context.SetScratchSize(scratch + Context::kAlignment);
  return call;
}

}  // namespace

Result<plugin::Step> MakeStep(const Workshop& workshop, const TenonGraph& partition) {
  const int device = workshop.device->index();
  TENON_TRY(auto opened, gpu::OnDevice(device, [&] { return Engines::Open(workshop, partition); }));
  const std::shared_ptr<Engines> engines(opened.release(), [device](Engines* ended) {
    gpu::CleanUpOnDevice(device, [&] {
      delete ended;
      return Status();
    });
  });
  const plugin::NodeList nodes = plugin::Nodes(partition);
  plugin::Step step{.name = "TensorRT", .nodes = {nodes.begin(), nodes.end()}};
  std::vector<ElementType> output_types;
  for (const auto* input : plugin::Inputs(partition)) step.inputs.emplace_back(input->id);
  for (const auto* output : plugin::Outputs(partition)) {
    step.outputs.push_back(output->id);
    output_types.push_back(plugin::ElementTypeOf(*output));
  }
  step.prepare = [=](PrepareContext& context) {
    return Prepare(context, *engines, device, output_types);
  };
  return step;
}

}  // namespace tenon::tensorrt
