// A provider with a simulated device, for Add, Mul and Reshape on float32 without broadcasting.
// The host crashes if it touches the device's memory, and work happens only when it is waited for.
#include <tenon/plugin/entry.h>
#include <tenon/plugin/onnx_model.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <list>
#include <mutex>
#include <stdexcept>

namespace {

using namespace tenon;
using namespace tenon::plugin;

// Turns a host address into a device address that no process can map, and back.
template <class T>
T* Flip(T* address) {
  uintptr_t bits = reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 54);
  std::memcpy(static_cast<void*>(&address), &bits, sizeof bits);
  return address;
}

class ToyDevice final : public Device {
 public:
  explicit ToyDevice(int32_t index) : index_(index) {}

  const char* memory_name() const override { return "toy"; }
  int32_t index() const override { return index_; }

  Result<void*> Allocate(size_t size) override {
    return Flip(std::memset(operator new(size, kAlignment), 0xff, size));
  }
  void Free(void* address) noexcept override {
    const std::lock_guard lock(mutex);
    for (Queue& queue : queues) Drain(queue);
    operator delete(Flip(address), kAlignment);
  }

  Result<void*> CreateStream() override {
    const std::lock_guard lock(mutex);
    return &queues.emplace_back();
  }
  void ReleaseStream(void* stream) noexcept override {
    const std::lock_guard lock(mutex);
    queues.remove_if([&](const Queue& queue) { return &queue == stream; });
  }

  Status Copy(void* stream, TenonCopyDirection direction, void* to, const void* from,
              size_t size) override {
    if (direction != TENON_COPY_TO_HOST) to = Flip(to);
    if (direction != TENON_COPY_TO_DEVICE) from = Flip(from);
    Enqueue(stream, [=] { std::memcpy(to, from, size); });
    return {};
  }
  Status Synchronize(void* stream) override {
    const std::lock_guard lock(mutex);
    Drain(*static_cast<Queue*>(stream));
    return {};
  }

  static void Enqueue(void* stream, std::function<void()> work) {
    const std::lock_guard lock(mutex);
    static_cast<Queue*>(stream)->push_back(std::move(work));
  }

 private:
  using Queue = std::vector<std::function<void()>>;
  static constexpr std::align_val_t kAlignment{TENON_ALIGNMENT};

  static void Drain(Queue& queue) {
    for (const auto& work : queue) work();
    queue.clear();
  }

  static inline std::mutex mutex;
  static inline std::list<Queue> queues;
  int32_t index_;
};

// `packed`, if set, stands for the second operand.
Prepare Arithmetic(bool multiply, const void* packed) {
  return [=](PrepareContext& context) -> Result<Task> {
    const Dims shape = context.input(0).shape();
    if (context.input(1) && !SameShape(shape, context.input(1).shape())) {
      return InvalidArgument("expected two equal shapes");
    }
    context.SetOutputShape(0, shape);
    context.AllowOverwrite(0, 0);
    return [=, count = ElementCount(shape)](RunContext& run) {
      const float* a = Flip(run.input(0).data<float>());
      const auto* b = Flip(static_cast<const float*>(packed ? packed : run.input(1).data()));
      float* y = Flip(run.output(0).data<float>());
      ToyDevice::Enqueue(run.stream(), [=] {
        for (int64_t i = 0; i < count; ++i) y[i] = multiply ? a[i] * b[i] : a[i] + b[i];
      });
    };
  };
}

Result<Task> PrepareReshape(PrepareContext& context) {
  context.SetOutputShape(0, context.input(1).elements<int64_t>());
  context.SetView(0, 0);
  return Task();
}

Status AddStep(const TenonNode& node, Builder& builder) {
  const std::string_view op = node.op_type;
  const TenonValueInfo& second = *node.inputs[1];
  if (op == "Reshape") {
    Step step = StepFor(node, PrepareReshape);
    step.inputs[1] = ReadInPrepare(second.id);
    return builder.AddStep(std::move(step));
  }
  // Mul packs a constant and Add names it as an input, so that both ways are tested.
  if (op == "Add" || !IsConstant(second)) {
    return builder.AddStep(StepFor(node, Arithmetic(op == "Mul", nullptr)));
  }
  const size_t size = ByteSize(ElementType::kFloat32, ElementCount(*StaticShapeOf(second)));
  const auto fill = [=](std::span<const Tensor> sources, void* packed) {
    std::memcpy(packed, sources[0].data(), size);
  };
  TENON_TRY(const void* packed, builder.Pack({second.id}, "as it is", size, fill));
  Step step = StepFor(node, Arithmetic(true, packed));
  step.inputs.pop_back();
  return builder.AddStep(std::move(step));
}

class ToyProvider final : public Provider {
 public:
  explicit ToyProvider(const OptionValues& options)
      : options_(options), device_(std::stoi(options.at("device"))) {}

  Device* device() override { return &device_; }

  Status Select(const TenonGraph& graph, Selection& selection) override {
    for (size_t i = 0; i < graph.node_count; ++i) {
      const TenonNode& node = *graph.nodes[i];
      const std::string_view op = node.op_type;
      if (op != "Add" && op != "Mul" && op != "Reshape") {
        selection.Refuse(i, "it is only a toy");
      } else if (!std::string_view(node.name).starts_with(options_.at("prefix"))) {
        selection.Refuse(i, "the name lacks the prefix");
      } else {
        selection.Take(i);
      }
    }
    return {};
  }

  Status Compile(const TenonGraph& partition, Builder& builder) override {
    if (options_.at("throw") == "1") throw std::runtime_error("thrown on request");
    if (const std::string& path = options_.at("export"); !path.empty()) {
      TENON_TRY(const OnnxModel exported, OnnxModel::Export(partition));
      const std::string_view model = exported.bytes();
      const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
      if (!file) return InvalidArgument("cannot write {}", path);
      std::fwrite(model.data(), 1, model.size(), file.get());
    }
    for (const TenonNode* node : Nodes(partition)) TENON_CHECK(AddStep(*node, builder));
    return {};
  }

 private:
  OptionValues options_;
  ToyDevice device_;
};

}  // namespace

TENON_PLUGIN(plugin, "toy", "1.0") {
  plugin.SetProvider(
      {.options = {{"device", TENON_OPTION_INT, "0", "Which of its memories to use."},
                   {"prefix", TENON_OPTION_TEXT, "", "Takes only nodes whose names start so."},
                   {"export", TENON_OPTION_TEXT, "", "Writes each partition to this file."},
                   {"throw", TENON_OPTION_BOOL, "false", "Throws while compiling."}},
       .list_devices = []() -> Result<std::vector<std::string>> {
         return std::vector<std::string>{"toy 0", "toy 1"};
       },
       .create = [](const OptionValues& options) -> Result<std::unique_ptr<Provider>> {
         return std::make_unique<ToyProvider>(options);
       }});
}
