#include "session/session.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/log.h"
#include "base/mutex.h"
#include "cache/cache.h"
#include "graph/inner_values.h"
#include "session/build.h"
#include "session/frame.h"
#include "session/signature.h"

namespace tenon::core {
namespace {

bool Overlap(const Value& a, const Value& b) {
  const auto start = [](const Value& value) { return reinterpret_cast<uintptr_t>(value.data()); };
  return a.location() == b.location() && start(a) < start(b) + b.byte_size() &&
         start(b) < start(a) + a.byte_size();
}

class Terminator final : public ThreadPool::Vigil {
 public:
  explicit Terminator(const RunOptions& options) : options_(options) {}
  bool MustStop() const noexcept override { return options_.IsTerminated(); }

 private:
  const RunOptions& options_;
};

// Hears of listings from the frames, and tells the caller of steps.
class Timer final : public StepObserver {
 public:
  Timer(const Explanation& explanation, const RunOptions& options)
      : steps_(explanation.step_of_listing), options_(options) {}

  bool is_wanted() const { return options_.observer || !options_.step_nanoseconds.empty(); }

  void OnStep(size_t listing, Time start, Time end) override {
    const size_t step = listing < steps_.size() ? steps_[listing] : Explanation::kUnlisted;
    if (step == Explanation::kUnlisted) return;
    const std::lock_guard lock(mutex_);
    if (!options_.step_nanoseconds.empty()) {
      options_.step_nanoseconds[step] += std::chrono::nanoseconds(end - start).count();
    }
    if (options_.observer != nullptr) options_.observer->OnStep(step, start, end);
  }

 private:
  const std::vector<size_t>& steps_;
  const RunOptions& options_;
  std::mutex mutex_;
};

}  // namespace

struct Session::State {
  struct IdleFrame {
    std::unique_ptr<Frame> frame;
    uint64_t last_run = 0;
  };

  State(ModelInfo model_info, Built built, const Execution& execution)
      : info(std::move(model_info)),
        executable(std::move(built.program), execution),
        explanation(std::move(built.explanation)),
        structure(std::move(built.structure)) {
    for (const auto& provider : program.providers) providers.push_back(provider->name());
  }

  std::unique_ptr<Frame> TakeFrame() {
    if (const std::lock_guard lock(mutex); !idle_frames.empty()) {
      std::unique_ptr<Frame> frame = std::move(idle_frames.back().frame);
      idle_frames.pop_back();
      return frame;
    }
    return std::make_unique<Frame>(executable);
  }

  // Frames are left over from a burst of concurrent runs.
  void GiveBack(std::unique_ptr<Frame> frame) noexcept try {
    frame->Clear();
    IdleFrame left_over;  // Released after the lock, since that calls into plugins.
    const std::lock_guard lock(mutex);
    idle_frames.push_back({std::move(frame), ++run_count});
    if (run_count - idle_frames.front().last_run < Frame::kMostIdleRuns) return;
    left_over = std::move(idle_frames.front());
    idle_frames.erase(idle_frames.begin());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the frame is dropped.
  }

  void ShrinkMemory() {
    std::vector<IdleFrame> dropped;
    {
      const std::lock_guard lock(mutex);
      dropped.swap(idle_frames);
    }
    dropped.clear();
    for (const auto& allocator : executable.execution.allocators) allocator->Shrink();
  }

  Status CheckNotLostInFork() const {
    for (const auto& provider : program.providers) TENON_CHECK(provider->CheckNotLostInFork());
    return {};
  }

  Status CheckInput(size_t index, const Value& value) const {
    TENON_CHECK(signature.CheckInput(index, value));
    return program.memories.Find(value.location())
        .status()
        .In("input \"{}\"", signature.input(index).name);
  }

  Status CheckOutputLocation(std::string_view name, const Location& location) const {
    return program.memories.Find(location).status().In("output \"{}\"", name);
  }

  Status BindInputs(const RunArguments& arguments, Frame& frame) const {
    for (size_t i = 0; i < arguments.input_count(); ++i) {
      TENON_TRY(const size_t index, signature.FindInput(arguments.input_name(i)));
      if (frame.input(index) != nullptr) {
        return InvalidArgument("input \"{}\" is given twice", arguments.input_name(i));
      }
      TENON_CHECK(CheckInput(index, arguments.input(i)));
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
      const Value* buffer = arguments.output_buffer(i);
      const Location& location = buffer ? buffer->location() : arguments.output_location(i);
      TENON_CHECK(CheckOutputLocation(arguments.output_name(i), location));
      TENON_TRY(const size_t index, signature.FindOutput(arguments.output_name(i)));
      if (buffer == nullptr) continue;
      // A buffer that is also an input is updated in place, or else filled last, when no step can
      // need the input any more.
      size_t overlaps = 0;
      std::optional<size_t> same;
      for (size_t j = 0; j < signature.input_count(); ++j) {
        if (!Overlap(*buffer, *frame.input(j))) continue;
        ++overlaps;
        if (buffer->data() == frame.input(j)->data()) same = j;
      }
      if (overlaps == (same ? 1 : 0)) frame.OfferBuffer(index, *buffer, same);
    }
    return {};
  }

  Status Execute(Frame& frame, const RunOptions& options) const {
    const Terminator terminator(options);
    const ThreadPool::Watch watch(options.terminate || options.interrupter ? &terminator : nullptr);
    Status status = frame.Execute(options);
    if (status.ok() || status.code() != ErrorCode::kInvalidArgument) return status;
    std::vector<const Value*> inputs(signature.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = frame.input(i);
    const std::string disagreement = signature.DescribeDisagreement(inputs);
    return disagreement.empty() ? std::move(status) : status.In("{}", disagreement);
  }

  // Leaves in `result` the value to hand over, or what is still to be copied into the buffer.
  Status CollectOutput(const RunArguments& arguments, size_t i, Frame& frame,
                       const RunOptions& options, Value& result) const {
    const size_t index = *signature.FindOutput(arguments.output_name(i));
    const Value& value = frame.output(index);
    if (const Value* buffer = arguments.output_buffer(i)) {
      if (!value.is_tensor() || value.type() != buffer->type() ||
          !SameShape(value.shape(), buffer->shape())) {
        return InvalidArgument("the buffer for output \"{}\": expected {}, found {}",
                               arguments.output_name(i), Describe(value), Describe(*buffer));
      }
      return &value == buffer || frame.OwnsOutput(index) ? Status()
                                                         : frame.TakeOutput(index, result);
    }
    const Location& wanted = arguments.output_location(i);
    if (!value.holds_numbers() || value.location() == wanted)
      return frame.TakeOutput(index, result);
    const auto allocator = program.memories.allocator(*program.memories.Find(wanted));
    TENON_TRY(result, Value::Allocate(value.type(), value.shape(), allocator));
    return frame.DeliverOutput(index, value, result, options);
  }

  // No buffer is filled here until all are known to fit, and no output lies in an input any more.
  Status CollectOutputs(const RunArguments& arguments, Frame& frame,
                        const RunOptions& options) const {
    std::vector<Value>& results = frame.results();
    results.resize(arguments.output_count());
    for (size_t i = 0; i < results.size(); ++i) {
      TENON_CHECK(CollectOutput(arguments, i, frame, options, results[i]));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Value* buffer = arguments.output_buffer(i);
      if (buffer == nullptr) continue;
      const size_t index = *signature.FindOutput(arguments.output_name(i));
      const Value& source = results[i].is_tensor() ? results[i] : frame.output(index);
      if (&source != buffer) TENON_CHECK(frame.DeliverOutput(index, source, *buffer, options));
    }
    return {};
  }

  Status Run(RunArguments& arguments, const RunOptions& callers, Frame& frame) const {
    Timer timer(explanation, callers);
    const RunOptions options{.terminate = callers.terminate,
                             .interrupter = callers.interrupter,
                             .observer = timer.is_wanted() ? &timer : nullptr};
    TENON_CHECK(BindInputs(arguments, frame));
    TENON_CHECK(OfferBuffers(arguments, frame));
    TENON_CHECK(Execute(frame, options));
    Status collected = CollectOutputs(arguments, frame, options);
    Status drained = frame.streams().Drain();
    TENON_CHECK(std::move(collected));
    TENON_CHECK(std::move(drained));
    for (size_t i = 0; i < arguments.output_count(); ++i) {
      if (arguments.output_buffer(i) != nullptr) continue;
      if (executable.execution.budget) frame.results()[i].LeaveBudget();
      arguments.SetOutput(i, std::move(frame.results()[i]));
    }
    return {};
  }

  const ModelInfo info;
  const Signature signature{info};
  const Executable executable;
  const Program& program = executable.program;
  const Explanation explanation;
  const Charge structure;
  std::vector<Value> defaults;  // For each input.
  std::vector<std::string> providers;

  Mutex mutex;
  std::vector<IdleFrame> idle_frames;  // The one with the warmest memory is last.
  uint64_t run_count = 0;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

Session::~Session() {
  // Releasing what a vendor's runtime holds would wait for threads that stayed behind.
  if (std::ranges::any_of(state_->program.providers, &Provider::is_lost_in_fork)) {
    [[maybe_unused]] const State* const abandoned = state_.release();
  }
}

Result<std::unique_ptr<Session>> Session::Create(const ModelSource& source,
                                                 const SessionOptions& options) {
  const FloatScope floats(options.execution.denormals_as_zero);
  const BudgetScope budget(options.execution.budget);
  TENON_TRY(Model model, LoadModel(source));
  TENON_CHECK(ReplaceValues(model.graph, options.replaced_values));
  SessionOptions complete = options;
  if (!options.execution.pool) complete.execution.pool = ThreadPool::Shared();
  if (options.execution.weights) options.execution.weights->DropUnused();
  const auto cache = options.cache_folder.empty()
                         ? nullptr
                         : std::make_unique<Cache>(options.cache_folder, options.cache_limit,
                                                   *complete.execution.pool);
  TENON_TRY(const ProviderChoice providers, ChooseProviders(options, cache.get()));
  return Create(std::move(model), providers, complete, cache.get());
}

Result<std::unique_ptr<Session>> Session::Create(Node node, std::span<const Value> inputs,
                                                 size_t output_count, const Site& site) {
  SessionOptions options{.execution = site.execution};
  options.execution.branch_pool = nullptr;
  for (size_t i = 0; i < output_count; ++i) options.extra_outputs.push_back(Format("output {}", i));
  // These are made during runs, and a provider's calls to select and compile must not overlap.
  static Mutex& mutex = *new Mutex;  // Still there while the process exits.
  const std::lock_guard lock(mutex);
  const FloatScope floats(options.execution.denormals_as_zero);
  const BudgetScope budget(options.execution.budget);
  return Create(ModelOfNode(std::move(node), inputs, options.extra_outputs),
                {site.providers, site.providers}, options, nullptr);
}

Result<std::unique_ptr<Session>> Session::Create(Model model, const ProviderChoice& providers,
                                                 const SessionOptions& options, Cache* cache) {
  const std::vector<GraphInput> inputs = model.graph.inputs;
  TENON_TRY(Built built, Build(model, providers, options, cache));
  if (options.execution.branch_pool && built.program.memories.has_devices()) {
    Log(TENON_LOG_WARNING, "session",
        "parallel execution is for providers in host memory: steps will be queued in sequence");
  }
  auto state = std::make_unique<State>(std::move(model.info), std::move(built), options.execution);
  for (const GraphInput& input : inputs) {
    Value& fallback = state->defaults.emplace_back();
    if (input.default_value == nullptr) continue;
    TENON_TRY(fallback, input.default_value->Load());
  }
  return std::unique_ptr<Session>(new Session(std::move(state)));
}

const ModelInfo& Session::info() const { return state_->info; }
const std::vector<std::string>& Session::providers() const { return state_->providers; }
const std::vector<StepInfo>& Session::steps() const { return state_->explanation.steps; }
const std::vector<NodeInfo>& Session::nodes() const { return state_->explanation.nodes; }
const Execution& Session::execution() const { return state_->executable.execution; }

const Location& Session::input_location(size_t index) const {
  const Program& program = state_->program;
  std::optional<MemoryId> only;
  for (const Port& port : program.ports) {
    if (port.source == program.inputs[index])
      only = only ? kHostMemory : program.slots[port.value].memory;
  }
  return program.memories.location(only.value_or(kHostMemory));
}

const Location& Session::output_location(size_t index) const {
  const Program& program = state_->program;
  return program.memories.location(program.slots[program.outputs[index]].memory);
}

Result<std::shared_ptr<Allocator>> Session::AllocatorFor(const Location& location) const {
  TENON_TRY(const MemoryId memory, state_->program.memories.Find(location));
  return state_->program.memories.allocator(memory);
}

Status Session::SynchronizeDevices() const {
  TENON_CHECK(state_->CheckNotLostInFork());
  const Memories& memories = state_->program.memories;
  for (MemoryId memory = 1; memory < memories.size(); ++memory) {
    TENON_CHECK(memories.device(memory).SynchronizeAll());
  }
  return {};
}

Status Session::CheckInput(std::string_view name, const Value& value) const {
  TENON_TRY(const size_t index, state_->signature.FindInput(name));
  return state_->CheckInput(index, value);
}

Status Session::CheckOutputLocation(std::string_view name, const Location& location) const {
  return state_->CheckOutputLocation(name, location);
}

Status Session::Run(RunArguments& arguments, const RunOptions& options) const {
  if (const size_t size = options.step_nanoseconds.size(); size != 0 && size != steps().size()) {
    return InvalidArgument("step times: expected room for {}, found {}", steps().size(), size);
  }
  TENON_CHECK(state_->CheckNotLostInFork());
  const FloatScope floats(execution().denormals_as_zero);
  const BudgetScope budget(execution().budget);
  // If an exception passes, the frame is dropped instead of being used again.
  std::unique_ptr<Frame> frame = state_->TakeFrame();
  Status status = state_->Run(arguments, options, *frame);
  state_->GiveBack(std::move(frame));
  if (options.shrinks_memory) state_->ShrinkMemory();
  return status;
}

Result<ModelInfo> InspectModel(const ModelSource& source) {
  TENON_TRY(Model model, LoadModel(source));
  return std::move(model.info);
}

}  // namespace tenon::core
