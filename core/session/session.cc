#include "session/session.h"

#include <algorithm>
#include <mutex>

#include "graph/import.h"
#include "graph/inner_values.h"
#include "graph/resolve.h"
#include "session/compiler.h"
#include "session/frame.h"
#include "session/signature.h"

namespace tenon::core {
namespace {

Result<Providers> CreateProviders(const std::vector<ProviderRequest>& requests) {
  if (requests.empty()) return InvalidArgument("expected at least one provider, found none");
  Providers providers;
  for (const ProviderRequest& request : requests) {
    TENON_TRY(providers.emplace_back(), Provider::Create(request));
  }
  return providers;
}

// Compiles and runs a graph that has no inputs. It shares nothing, so it may be called at any time.
Result<std::vector<Value>> Evaluate(Graph graph, const Providers& providers,
                                    const std::shared_ptr<ThreadPool>& pool) {
  PluginOperators operators(providers);
  operators.KeepLibrariesClosed();
  TENON_TRY(const Placement placement, Place(std::move(graph), providers, operators, {}));
  TENON_TRY(Program program, Compile(placement, providers, pool, /*optimize=*/false));
  const Executable executable(std::move(program), pool);
  TENON_TRY(const auto frame, Frame::Create(executable));
  TENON_CHECK(frame->Execute({}));
  std::vector<Value> outputs(placement.graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) TENON_CHECK(frame->TakeOutput(i, outputs[i]));
  return outputs;
}

Result<Program> BuildProgram(Graph graph, const SessionOptions& options,
                             const std::shared_ptr<ThreadPool>& pool) {
  TENON_TRY(const Providers providers, CreateProviders(options.providers));
  PluginOperators operators(providers);
  ResolveOptions resolve{options.fixed_dims, &operators, options.optimize,
                         options.allow_newer_opsets};
  const auto reference = std::ranges::find_if(providers, &Provider::is_reference);
  if (reference != providers.end()) {
    resolve.fold = [&](Graph one_node) {
      return Evaluate(std::move(one_node), {*reference}, pool);
    };
  }
  TENON_CHECK(Resolve(graph, resolve));
  TENON_TRY(const Placement placement, Place(std::move(graph), providers, operators, resolve));
  return Compile(placement, providers, pool, options.optimize);
}

void FixDims(std::vector<DeclaredValue>& values, const std::map<std::string, int64_t>& sizes) {
  for (DeclaredValue& value : values) {
    if (!value.type.shape) continue;
    for (DeclaredDim& dim : *value.type.shape) {
      const auto fixed = sizes.find(dim.name);
      if (fixed != sizes.end() && !dim.name.empty()) dim = {.size = fixed->second};
    }
  }
}

bool Overlap(const Value& a, const Value& b) {
  const auto start = [](const Value& value) { return reinterpret_cast<uintptr_t>(value.data()); };
  return start(a) < start(b) + b.byte_size() && start(b) < start(a) + a.byte_size();
}

}  // namespace

struct Session::State {
  State(ModelInfo model_info, Program program, std::shared_ptr<ThreadPool> pool)
      : info(std::move(model_info)), executable(std::move(program), std::move(pool)) {
    for (const auto& provider : executable.program.providers) providers.push_back(provider->name());
    for (const Step& step : executable.program.steps) steps.push_back(step.info);
  }

  Result<std::unique_ptr<Frame>> TakeFrame() {
    if (const std::lock_guard lock(mutex); !idle_frames.empty()) {
      std::unique_ptr<Frame> frame = std::move(idle_frames.back());
      idle_frames.pop_back();
      return frame;
    }
    return Frame::Create(executable);
  }

  void GiveBack(std::unique_ptr<Frame> frame) {
    frame->Clear();
    const std::lock_guard lock(mutex);
    idle_frames.push_back(std::move(frame));
  }

  Status BindInputs(const RunArguments& arguments, Frame& frame) const {
    for (size_t i = 0; i < arguments.input_count(); ++i) {
      TENON_TRY(const size_t index, signature.FindInput(arguments.input_name(i)));
      if (frame.input(index) != nullptr) {
        return InvalidArgument("input \"{}\" is given twice", arguments.input_name(i));
      }
      TENON_CHECK(signature.CheckInput(index, arguments.input(i)));
      frame.BindInput(index, arguments.input(i));
    }
    std::string missing;
    for (size_t index = 0; index < signature.input_count(); ++index) {
      if (frame.input(index) != nullptr) continue;
      frame.BindInput(index, defaults[index]);
      const auto& [name, type] = signature.input(index);
      if (defaults[index].is_none() && type.kind != ValueKind::kOptional) {
        AppendItem(missing, Format("\"{}\" ({})", name, Describe(type)));
      }
    }
    return missing.empty() ? Status() : InvalidArgument("missing input: {}", missing);
  }

  Status OfferBuffers(const RunArguments& arguments, Frame& frame) const {
    for (size_t i = 0; i < arguments.output_count(); ++i) {
      TENON_TRY(const size_t index, signature.FindOutput(arguments.output_name(i)));
      const Value* buffer = arguments.output_buffer(i);
      if (buffer == nullptr) continue;
      // A buffer that is also an input is filled last, when no step can need the input any more.
      bool is_input = false;
      for (size_t j = 0; j < arguments.input_count(); ++j) {
        is_input |= Overlap(*buffer, arguments.input(j));
      }
      if (!is_input) frame.OfferBuffer(index, *buffer);
    }
    return {};
  }

  Status Execute(Frame& frame, const RunOptions& options) const {
    Status status = frame.Execute(options);
    if (status.ok() || status.code() != ErrorCode::kInvalidArgument) return status;
    std::vector<const Value*> inputs(signature.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = frame.input(i);
    const std::string disagreement = signature.DescribeDisagreement(inputs);
    return disagreement.empty() ? std::move(status) : status.In("{}", disagreement);
  }

  // All that can fail comes before anything is handed over.
  Status DeliverOutputs(RunArguments& arguments, Frame& frame) const {
    std::vector<Value>& results = frame.results();
    results.resize(arguments.output_count());
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t index = *signature.FindOutput(arguments.output_name(i));
      const Value* buffer = arguments.output_buffer(i);
      const Value& value = frame.output(index);
      if (buffer != nullptr && (!value.is_tensor() || value.type() != buffer->type() ||
                                !SameShape(value.shape(), buffer->shape()))) {
        return InvalidArgument("the buffer for output \"{}\": expected {}, found {}",
                               arguments.output_name(i), Describe(value), Describe(*buffer));
      }
      if (&value != buffer) TENON_CHECK(frame.TakeOutput(index, results[i]));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Value* buffer = arguments.output_buffer(i);
      if (buffer == nullptr) {
        arguments.SetOutput(i, std::move(results[i]));
      } else if (results[i].is_tensor()) {
        buffer->CopyElementsFrom(results[i].data());
      }
    }
    return {};
  }

  Status Run(RunArguments& arguments, const RunOptions& options, Frame& frame) const {
    TENON_CHECK(BindInputs(arguments, frame));
    TENON_CHECK(OfferBuffers(arguments, frame));
    TENON_CHECK(Execute(frame, options));
    return DeliverOutputs(arguments, frame);
  }

  const ModelInfo info;
  const Signature signature{info};
  const Executable executable;
  std::vector<Value> defaults;  // For each input.
  std::vector<std::string> providers;
  std::vector<StepInfo> steps;
  std::vector<NodeInfo> nodes;

  std::mutex mutex;
  std::vector<std::unique_ptr<Frame>> idle_frames;  // The one with the warmest memory is last.
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::~Session() = default;

Result<std::unique_ptr<Session>> Session::Create(const ModelSource& source,
                                                 const SessionOptions& options) {
  if (options.thread_count > ThreadPool::kMaxThreads) {
    return InvalidArgument("thread count: expected at most {}, found {}", ThreadPool::kMaxThreads,
                           options.thread_count);
  }
  TENON_TRY(Model model, LoadModel(source));
  TENON_CHECK(ReplaceValues(model.graph, options.replaced_values));
  auto pool = options.thread_count == 0 ? ThreadPool::Shared()
                                        : std::make_shared<ThreadPool>(options.thread_count);
  const std::vector<GraphInput> inputs = model.graph.inputs;
  TENON_TRY(Program program, BuildProgram(std::move(model.graph), options, pool));
  for (auto* list : {&model.info.inputs, &model.info.overridable_inputs, &model.info.outputs}) {
    FixDims(*list, options.fixed_dims);
  }

  auto state = std::make_unique<State>(std::move(model.info), std::move(program), std::move(pool));
  for (const GraphInput& input : inputs) {
    Value& fallback = state->defaults.emplace_back();
    if (input.default_value == nullptr) continue;
    TENON_TRY(fallback, input.default_value->Load());
  }
  return std::unique_ptr<Session>(new Session(std::move(state)));
}

const ModelInfo& Session::info() const { return state_->info; }
const std::vector<std::string>& Session::providers() const { return state_->providers; }
const std::vector<StepInfo>& Session::steps() const { return state_->steps; }
const std::vector<NodeInfo>& Session::nodes() const { return state_->nodes; }
size_t Session::thread_count() const { return state_->executable.pool->thread_count(); }

Status Session::Run(RunArguments& arguments, const RunOptions& options) const {
  if (const size_t size = options.step_nanoseconds.size(); size != 0 && size != steps().size()) {
    return InvalidArgument("step times: expected room for {}, found {}", steps().size(), size);
  }
  // If an exception passes, the frame is dropped instead of being used again.
  TENON_TRY(std::unique_ptr<Frame> frame, state_->TakeFrame());
  Status status = state_->Run(arguments, options, *frame);
  state_->GiveBack(std::move(frame));
  return status;
}

Result<ModelInfo> InspectModel(const ModelSource& source) {
  TENON_TRY(Model model, LoadModel(source));
  return std::move(model.info);
}

}  // namespace tenon::core
