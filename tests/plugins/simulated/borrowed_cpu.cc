#include "borrowed_cpu.h"

#include <dlfcn.h>

#include <set>

#include "cpu_task.h"
#include "hardware.h"

namespace tenon::simulated {
namespace {

using plugin::Tensor;
using plugin::detail::FromError;
using plugin::detail::Guard;

// One call to a step's prepare, as the CPU sees it.
struct Preparation : TenonPrepareContext {
  static Preparation& Of(const TenonPrepareContext* context) {
    return *static_cast<Preparation*>(const_cast<TenonPrepareContext*>(context));
  }

  plugin::PrepareContext& host;
  const std::shared_ptr<const CpuStep>& step;
  plugin::Task task;
};

Result<plugin::Task> Prepare(const std::shared_ptr<const CpuStep>& step,
                             plugin::PrepareContext& context) {
  TENON_CHECK(step->monitor->Call("prepare", step->label));
  std::vector<const TenonValue*> inputs(context.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = context.input(i).raw();
  Preparation call{{.struct_size = sizeof(TenonPrepareContext),
                    .input_count = inputs.size(),
                    .inputs = inputs.data(),
                    .output_count = context.output_count(),
                    .thread_count = static_cast<size_t>(context.thread_count())},
                   context,
                   step};
  TENON_CHECK(FromError(step->abi.prepare(step->abi.state, &call)));
  return std::move(call.task);
}

// One call to compile, as the CPU sees it.
struct Compilation : TenonBuilder {
  static Compilation& Of(TenonBuilder* builder) { return *static_cast<Compilation*>(builder); }

  // Only tensors of numbers lie on a device.
  void Declare(ValueId id, TenonValueKind kind, TenonElementType type) {
    if (kind != TENON_KIND_TENSOR || type == TENON_STRING) host_only.insert(id);
  }
  void Declare(plugin::ValueList values) {
    for (const TenonValueInfo* value : values) {
      if (value != nullptr) Declare(value->id, value->type->kind, value->type->element_type);
    }
  }

  Result<const void*> Pack(const TenonPacking& packing) const {
    const auto fill = [&](std::span<const Tensor> sources, void* destination) {
      std::vector<const TenonValue*> values;
      for (const Tensor source : sources) values.push_back(source.raw());
      return FromError(packing.fill(packing.state, values.data(), destination));
    };
    TENON_TRY(const void* packed,
              host.Pack({packing.sources, packing.sources + packing.source_count},
                        packing.layout_key, packing.size, fill));
    const Result<void*> memory = FindMemory(settings.device, packed, packing.size);
    if (!memory.ok()) return settings.monitor->Breach(memory.status().message());
    return *memory;
  }

  Status AddStep(const TenonStep& abi) const {
    const auto cpu = std::make_shared<CpuStep>(abi, provider);
    plugin::Step step{.name = abi.name,
                      .nodes = {abi.nodes, abi.nodes + abi.node_count},
                      .outputs = {abi.outputs, abi.outputs + abi.output_count},
                      .shapes_from_run = (abi.flags & TENON_STEP_SHAPES_FROM_RUN) != 0};
    cpu->label = step.nodes.empty() ? step.name : Format("{} \"{}\"", abi.name, abi.nodes[0]->name);
    cpu->device = settings.device;
    cpu->monitor = settings.monitor;
    cpu->blocks = step.shapes_from_run;
    cpu->is_wrong = StandsFor(step, settings.wrong);
    cpu->makes_nan = StandsFor(step, settings.nan);
    for (size_t i = 0; i < abi.input_count; ++i) {
      const plugin::StepInput& input = step.inputs.emplace_back(abi.inputs[i], abi.input_flags[i]);
      cpu->input_on_device.push_back(input.flags == 0 && !host_only.contains(input.id));
      cpu->blocks |= host_only.contains(input.id);
    }
    for (const ValueId output : step.outputs) {
      cpu->output_on_device.push_back(!host_only.contains(output));
      cpu->blocks |= host_only.contains(output);
    }
    step.prepare = [owner = std::shared_ptr<const CpuStep>(cpu)](plugin::PrepareContext& context) {
      return Prepare(owner, context);
    };
    return host.AddStep(std::move(step));
  }

  static bool StandsFor(const plugin::Step& step, const std::string& name) {
    if (name == step.name) return true;
    return !name.empty() && std::ranges::any_of(step.nodes, [&](const TenonNode* node) {
      return name == node->op_type || name == node->name;
    });
  }

  plugin::Builder& host;
  const std::shared_ptr<const TenonProvider>& provider;
  const StepSettings& settings;
  std::set<ValueId> host_only;
};

// The CPU's TenonSelection is the list of its refusals.
void AddSelectFunctions(TenonHost& host) {
  host.take_node = [](TenonSelection*, size_t) {};
  host.refuse_node = [](TenonSelection* refusals, size_t node, const char* reason) {
    reinterpret_cast<std::string*>(refusals)[node] = reason;
  };
}

void AddCompileFunctions(TenonHost& host) {
  host.read_constant = [](TenonBuilder* builder, ValueId id, const TenonValue** value) {
    return Guard([&]() -> Status {
      TENON_TRY(const Tensor tensor, Compilation::Of(builder).host.ReadConstant(id));
      *value = tensor.raw();
      return {};
    });
  };
  host.add_constant = [](TenonBuilder* builder, const TenonValue* value, ValueId* id) {
    return Guard([&]() -> Status {
      const Tensor tensor(value);
      Compilation& call = Compilation::Of(builder);
      TENON_TRY(*id, call.host.AddConstant(tensor.type(), tensor.shape(), tensor.data()));
      call.Declare(*id, TENON_KIND_TENSOR, value->element_type);
      return {};
    });
  };
  host.add_value = [](TenonBuilder* builder, TenonElementType type, ValueId* id) {
    return Guard([&]() -> Status {
      Compilation& call = Compilation::Of(builder);
      TENON_TRY(*id, call.host.AddValue(static_cast<ElementType>(type)));
      call.Declare(*id, TENON_KIND_TENSOR, type);
      return {};
    });
  };
  host.pack = [](TenonBuilder* builder, const TenonPacking* packing, const void** packed) {
    return Guard([&]() -> Status {
      TENON_TRY(*packed, Compilation::Of(builder).Pack(*packing));
      return {};
    });
  };
  host.add_step = [](TenonBuilder* builder, const TenonStep* step) {
    return Guard([&] { return Compilation::Of(builder).AddStep(*step); });
  };
}

void AddPrepareFunctions(TenonHost& host) {
  host.set_output_shape = [](const TenonPrepareContext* context, size_t output, const int64_t* dims,
                             size_t rank) -> int32_t {
    try {
      Preparation::Of(context).host.SetOutputShape(output, {dims, rank});
      return 1;
    } catch (const std::exception&) {
      return 0;
    }
  };
  host.place_output = [](const TenonPrepareContext* context, size_t output,
                         TenonPlacement placement, size_t input, size_t offset) {
    plugin::PrepareContext& real = Preparation::Of(context).host;
    if (placement == TENON_PLACE_VIEW) real.SetView(output, input, offset);
    if (placement == TENON_PLACE_OVERWRITE) real.AllowOverwrite(output, input);
    if (placement == TENON_PLACE_INPUT_INSIDE) real.AllowInputInside(output, input, offset);
  };
  host.set_task = [](const TenonPrepareContext* context, const TenonTask* task) {
    Preparation& call = Preparation::Of(context);
    call.task = OnDevice(call.step, *task);
    call.host.SetScratchSize(task->scratch_size);
  };
}

// Only errors and the log go straight to the real host.
TenonHost MakeHostTable() {
  const TenonHost& real = *plugin::detail::host;
  TenonHost host{.struct_size = sizeof(TenonHost),
                 .make_error = real.make_error,
                 .error_code = real.error_code,
                 .error_message = real.error_message,
                 .release_error = real.release_error,
                 .log = real.log};
  AddSelectFunctions(host);
  AddCompileFunctions(host);
  AddPrepareFunctions(host);
  AddRunFunctions(host);
  return host;
}

Result<const TenonProviderFactory*> OpenCpu() {
  static const TenonHost host = MakeHostTable();
  void* const library = dlopen(CPU_COPY, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Fail(ErrorCode::kUnavailable, "{}", dlerror());
  auto* const entry = reinterpret_cast<TenonEntryPoint*>(dlsym(library, "GetExecutionProviderApi"));
  const TenonPlugin* plugin = nullptr;
  TENON_CHECK(FromError(entry(TENON_ABI_VERSION, &host, &plugin)));
  return plugin->provider;
}

const Result<const TenonProviderFactory*>& CpuFactory() {
  static const auto* const factory = new Result(OpenCpu());
  return *factory;
}

}  // namespace

Result<BorrowedCpu> BorrowedCpu::Create(StepSettings settings) {
  if (!CpuFactory().ok()) return CpuFactory().status().In("the copy of the CPU provider");
  const TenonProviderFactory& factory = **CpuFactory();
  std::vector<const char*> defaults(factory.option_count);
  for (size_t i = 0; i < defaults.size(); ++i) defaults[i] = factory.options[i]->default_value;
  const TenonProvider* provider = nullptr;
  TENON_CHECK(FromError(factory.create(factory.state, defaults.data(), &provider)));
  BorrowedCpu cpu;
  cpu.provider_ = {provider, [](const TenonProvider* ended) { ended->release(ended->state); }};
  cpu.settings_ = std::move(settings);
  return cpu;
}

std::vector<plugin::OperatorSupport> BorrowedCpu::ListOperators() {
  using List = std::vector<plugin::OperatorSupport>;
  List list;
  if (!CpuFactory().ok()) return list;
  const auto add = [](void* to, const TenonOperatorSupport* op) {
    static_cast<List*>(to)->push_back(
        {op->domain, op->op_type, op->since_version, op->element_types});
  };
  const TenonProviderFactory& factory = **CpuFactory();
  return FromError(factory.list_operators(factory.state, add, &list)).ok() ? list : List();
}

Result<std::vector<std::string>> BorrowedCpu::Refusals(const TenonGraph& graph) const {
  std::vector<std::string> refusals(graph.node_count);
  auto* const selection = reinterpret_cast<TenonSelection*>(refusals.data());
  TENON_CHECK(FromError(provider_->select(provider_->state, &graph, selection)));
  return refusals;
}

Status BorrowedCpu::Compile(const TenonGraph& partition, plugin::Builder& builder) const {
  plugin::ThreadPool pool = builder.pool();
  Compilation call{{sizeof(TenonBuilder), Lend(pool), builder.optimize() ? 1 : 0},
                   builder,
                   provider_,
                   settings_};
  for (const TenonNode* node : plugin::Nodes(partition)) {
    call.Declare(plugin::Inputs(*node));
    call.Declare(plugin::Outputs(*node));
  }
  return FromError(provider_->compile(provider_->state, &partition, &call));
}

}  // namespace tenon::simulated
