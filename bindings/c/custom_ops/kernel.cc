// A custom operator's kernel as a step, and what it may call while it computes.
#include <tenon/plugin/tensor.h>

#include <bit>
#include <mutex>

#include "custom_ops/definition.h"
#include "host/calls.h"
#include "host/value_view.h"
#include "session/signature.h"

// Any of the kernel's threads may use it.
struct OrtKernelContext {
  const tenon::capi::KernelFacts& facts;
  tenon::core::RunCall& call;
  const tenon::core::LogScope* const log = tenon::core::LogScope::Current();
  std::vector<OrtValue> inputs;   // None where one is left out.
  std::vector<OrtValue> outputs;  // None until the kernel has asked for it.
  mutable std::mutex mutex;
  mutable std::optional<OrtLogger> logger;
};

namespace tenon::capi {
namespace {

Result<core::Value> Lend(const TenonValue& value, const core::Site& site, bool on_host) {
  const plugin::Tensor tensor(&value);
  if (tensor.type() == ElementType::kString) return core::CopyTensor(value);
  return core::Value::Borrow(tensor.type(), tensor.shape(), value.data, tensor.byte_size(),
                             site.memories.location(on_host ? core::kHostMemory : site.memory));
}

Status CopyAlias(const OrtKernelContext& context, const core::Value& input,
                 const core::Value& output) {
  if (input.type() != output.type() || input.byte_size() != output.byte_size() ||
      input.location() != output.location())
    return {};
  if (output.location().is_host()) {
    output.CopyElementsFrom(input.data());
    return {};
  }
  const core::Site& site = context.facts.site;
  return site.memories.device(site.memory)
      .Copy(context.call.stream, TENON_COPY_ON_DEVICE, output.data(), input.data(),
            output.byte_size());
}

// Strings are handed to the host once the kernel has filled them.
Result<core::Value> MakeOutput(const OrtKernelContext& context, size_t index, Dims shape) {
  const ElementType type = context.facts.outputs[index].declared.type.element_type;
  core::Value output;
  if (type == ElementType::kString) {
    TENON_TRY(output, core::Value::Allocate(type, shape));
  } else {
    TENON_TRY(const TenonValue* const made, context.call.AllocateOutput(index, shape));
    TENON_TRY(output, Lend(*made, context.facts.site, /*on_host=*/false));
  }
  const auto& aliases = context.facts.definition->aliases;
  if (const auto alias = aliases.find(index);
      alias != aliases.end() && alias->second < context.inputs.size()) {
    TENON_CHECK(CopyAlias(context, context.inputs[alias->second].core, output));
  }
  return output;
}

Status FinishOutputs(OrtKernelContext& context) {
  for (size_t i = 0; i < context.outputs.size(); ++i) {
    if (context.facts.outputs[i].declared.name.empty()) continue;
    core::Value& output = context.outputs[i].core;
    if (output.is_none()) {
      if (!context.facts.definition->outputs[i].is_optional) {
        return Fail(ErrorCode::kFailed, "the custom operator did not make output {}", i);
      }
      TENON_TRY(output, MakeOutput(context, i, Shape{0}));
    }
    if (!output.holds_numbers()) TENON_CHECK(context.call.SetOutput(i, core::AbiTensor(output)));
  }
  return {};
}

class Kernel {
 public:
  explicit Kernel(KernelFacts facts) : info_{std::make_shared<KernelFacts>(std::move(facts))} {}
  Kernel(const Kernel&) = delete;

  ~Kernel() {
    if (!is_created_ || definition_.functions.KernelDestroy == nullptr) return;
    core::ReleaseError(Guarded([&] {
      definition_.functions.KernelDestroy(state_);
      return Status();
    }));
  }

  Status Create() {
    const OrtCustomOp& functions = definition_.functions;
    const OrtApi* const api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (functions.CreateKernelV2 != nullptr) {
      TENON_CHECK(FromOrt(functions.CreateKernelV2(definition_.op, api, &info_, &state_)));
    } else {
      state_ = functions.CreateKernel(definition_.op, api, &info_);
    }
    is_created_ = true;
    return {};
  }

  static TenonError* Prepare(void* self, const TenonPrepareContext* context) {
    const auto run = [](void* kernel, const TenonRunContext* given) {
      auto& call = static_cast<core::RunCall&>(const_cast<TenonRunContext&>(*given));
      return Guarded([&] { return static_cast<const Kernel*>(kernel)->Compute(call); });
    };
    const TenonTask task{.struct_size = sizeof task, .state = self, .run = run};
    core::HostTable()->set_task(context, &task);
    return nullptr;
  }

 private:
  Status Compute(core::RunCall& call) const {
    OrtKernelContext context{*info_.facts, call};
    context.inputs.resize(call.input_count);
    context.outputs.resize(call.output_count);
    for (size_t i = 0; i < call.input_count; ++i) {
      if (call.inputs[i] == nullptr) continue;
      TENON_TRY(context.inputs[i].core,
                Lend(*call.inputs[i], context.facts.site, definition_.inputs[i].is_on_host));
    }
    if (const auto compute = definition_.functions.KernelComputeV2) {
      TENON_CHECK(FromOrt(compute(state_, &context)));
    } else {
      definition_.functions.KernelCompute(state_, &context);
    }
    return FinishOutputs(context);
  }

  const OrtKernelInfo info_;
  const Definition& definition_ = *info_.facts->definition;
  void* state_ = nullptr;
  bool is_created_ = false;
};

KernelFacts::Operand Describe(const TenonValueInfo* value) {
  if (value == nullptr) return {};
  return {core::DeclaredValue{value->name, Declare(*value->type)}};
}

// An optional operand that the node does not list is left out, and no error.
Status CheckOperand(const char* what, size_t index, size_t listed, const Parameters& parameters) {
  return parameters.Allows(index)
             ? Status()
             : CheckIndex(what, index, std::max(listed, parameters.list.size()));
}

Result<std::shared_ptr<core::Allocator>> AllocatorFor(const OrtKernelContext& context,
                                                      const OrtMemoryInfo& memory) {
  const core::Memories& memories = context.facts.site.memories;
  TENON_TRY(const core::MemoryId found, memories.Find(LocationOf(memory)));
  return memories.allocator(found);
}

}  // namespace

Status CompileKernel(std::shared_ptr<const Definition> definition, const TenonNode& node,
                     TenonBuilder& builder) {
  auto& call = static_cast<core::CompileCall&>(builder);
  KernelFacts facts{.definition = std::move(definition),
                    .name = node.name,
                    .domain = node.domain,
                    .op_type = node.op_type,
                    .version = node.version,
                    .site = call.site()};
  TENON_TRY(facts.attributes, CopyAttributes(node));
  std::vector<ValueId> inputs;
  std::vector<uint32_t> input_flags;
  for (const TenonValueInfo* input : plugin::Inputs(node)) {
    const bool on_host = facts.definition->inputs[inputs.size()].is_on_host;
    inputs.push_back(input != nullptr ? input->id : kNoValue);
    input_flags.push_back(on_host ? TENON_INPUT_ON_HOST : 0);
    facts.inputs.push_back(Describe(input));
    if (input == nullptr || (input->flags & TENON_VALUE_CONSTANT) == 0) continue;
    TENON_TRY(facts.inputs.back().constant.core, call.ShareConstant(input->id, on_host));
  }
  std::vector<ValueId> outputs;
  for (const TenonValueInfo* output : plugin::Outputs(node)) {
    outputs.push_back(output != nullptr ? output->id : kNoValue);
    facts.outputs.push_back(Describe(output));
  }

  const auto kernel = std::make_shared<Kernel>(std::move(facts));
  TENON_CHECK(kernel->Create());
  const TenonNode* const nodes[] = {&node};
  return call.AddStep({.struct_size = sizeof(TenonStep),
                       .name = node.op_type,
                       .flags = TENON_STEP_SHAPES_FROM_RUN,
                       .node_count = 1,
                       .nodes = nodes,
                       .input_count = inputs.size(),
                       .inputs = inputs.data(),
                       .input_flags = input_flags.data(),
                       .output_count = outputs.size(),
                       .outputs = outputs.data(),
                       .prepare = Kernel::Prepare},
                      kernel);
}

Status AwaitKernel(const OrtKernelContext& context) {
  const core::Site& site = context.facts.site;
  if (site.memory == core::kHostMemory) return {};
  return site.memories.device(site.memory).Synchronize(context.call.stream);
}

Status KernelContext_GetInputCount(const OrtKernelContext* context, size_t* out) {
  TENON_REQUIRE(context, out);
  *out = context->inputs.size();
  return {};
}

Status KernelContext_GetOutputCount(const OrtKernelContext* context, size_t* out) {
  TENON_REQUIRE(context, out);
  *out = context->outputs.size();
  return {};
}

Status KernelContext_GetInput(const OrtKernelContext* context, size_t index, const OrtValue** out) {
  TENON_REQUIRE(context, out);
  const std::vector<OrtValue>& inputs = context->inputs;
  *out = index < inputs.size() && inputs[index].core.is_tensor() ? &inputs[index] : nullptr;
  return CheckOperand("input", index, inputs.size(), context->facts.definition->inputs);
}

Status KernelContext_GetOutput(OrtKernelContext* context, size_t index, const int64_t* dims,
                               size_t rank, OrtValue** out) {
  TENON_REQUIRE(context, out);
  TENON_REQUIRE_ARRAY(dims, rank);
  *out = nullptr;
  const KernelFacts& facts = context->facts;
  TENON_CHECK(CheckOperand("output", index, facts.outputs.size(), facts.definition->outputs));
  if (index >= facts.outputs.size() || facts.outputs[index].declared.name.empty()) return {};
  const std::lock_guard lock(context->mutex);
  core::Value& output = context->outputs[index].core;
  const Dims shape(dims, rank);
  if (output.is_none()) {
    TENON_CHECK(
        core::CheckedByteSize(facts.outputs[index].declared.type.element_type, shape).status());
    TENON_TRY(output, MakeOutput(*context, index, shape));
  } else if (!SameShape(output.shape(), shape)) {
    return Fail(ErrorCode::kFailed, "output {} has been made as {}, and not with shape {}", index,
                core::Describe(output), shape);
  }
  *out = &context->outputs[index];
  return {};
}

Status KernelContext_GetGPUComputeStream(const OrtKernelContext* context, void** out) {
  TENON_REQUIRE(context, out);
  *out = context->call.stream;
  return {};
}

// A device's stream and index. Tenon lends no handle of a vendor's library, so any other is null.
Status KernelContext_GetResource(const OrtKernelContext* context, int /*version*/, int resource,
                                 void** out) {
  TENON_REQUIRE(context, out);
  *out = nullptr;
  const core::Site& site = context->facts.site;
  if (site.memory == core::kHostMemory)
    return InvalidArgument("a kernel on the CPU has no resources");
  for (const int first : {/*CUDA=*/10000, /*ROCm=*/30000}) {
    if (resource == first) *out = context->call.stream;
    if (resource == first + 4)
      *out = std::bit_cast<void*>(intptr_t{site.memories.location(site.memory).index()});
  }
  return {};
}

Status KernelContext_GetAllocator(const OrtKernelContext* context, const OrtMemoryInfo* memory,
                                  OrtAllocator** out) {
  TENON_REQUIRE(context, memory, out);
  TENON_TRY(auto allocator, AllocatorFor(*context, *memory));
  *out = NewAllocator(std::move(allocator));
  return {};
}

// The kernel frees it with the allocator for that memory.
Status KernelContext_GetScratchBuffer(const OrtKernelContext* context, const OrtMemoryInfo* memory,
                                      size_t size, void** out) {
  TENON_REQUIRE(context, memory, out);
  *out = nullptr;
  if (size == 0) return {};
  TENON_TRY(const auto allocator, AllocatorFor(*context, *memory));
  TENON_TRY(*out, allocator->Allocate(size));
  return {};
}

Status KernelContext_GetLogger(const OrtKernelContext* context, const OrtLogger** out) {
  TENON_REQUIRE(context, out);
  const std::lock_guard lock(context->mutex);
  if (!context->logger) {
    context->logger = context->facts.definition->logger;
    if (context->log != nullptr) context->logger->settings.threshold = context->log->threshold();
  }
  *out = &*context->logger;
  return {};
}

Status KernelContext_ParallelFor(const OrtKernelContext* context, void (*body)(void*, size_t),
                                 size_t count, size_t batch_count, void* state) {
  TENON_REQUIRE(context);
  if (body == nullptr) return InvalidArgument("expected a function, found NULL");
  const size_t batches = batch_count == 0 ? count : std::min(batch_count, count);
  return context->facts.site.execution.pool->ForEach(batches, [&](size_t batch) {
    const auto start = [&](size_t i) {
      return i * (count / batches) + std::min(i, count % batches);
    };
    for (size_t i = start(batch), end = start(batch + 1); i < end; ++i) body(state, i);
    return Status();
  });
}

}  // namespace tenon::capi
