#include "cpu_task.h"

#include <cmath>
#include <cstring>
#include <list>

#include "hardware.h"

namespace tenon::simulated {
namespace {

using plugin::RunContext;
using plugin::Tensor;
using plugin::detail::FromError;
using plugin::detail::Guard;

struct CpuTask {
  CpuTask(std::shared_ptr<const CpuStep> owner, const TenonTask& task)
      : step(std::move(owner)), abi(task) {}
  CpuTask(const CpuTask&) = delete;
  ~CpuTask() {
    if (abi.release != nullptr && abi.state != nullptr) abi.release(abi.state);
  }

  const std::shared_ptr<const CpuStep> step;
  const TenonTask abi;
};

// The host's reference to a task. Each call that is still queued has another.
struct HostsTask {
  explicit HostsTask(std::shared_ptr<const CpuTask> cpu) : task(std::move(cpu)) {}
  ~HostsTask() {
    if (task.use_count() == 1) return;
    task->step->monitor->ReportBreach("a task was released before its work was done");
  }

  const std::shared_ptr<const CpuTask> task;
};

// What the CPU's step keeps in a frame.
struct Kept final : plugin::FrameState {
  std::shared_ptr<void*> state;
};

std::shared_ptr<void*> FrameStateOf(const RunContext& run, std::shared_ptr<const CpuStep> step) {
  std::shared_ptr<void*>& state = run.frame_state<Kept>().state;
  if (state != nullptr) return state;
  return state = {new void*(), [step = std::move(step)](void** kept) {
                    if (*kept != nullptr) step->abi.release_frame_state(*kept);
                    delete kept;
                  }};
}

void Spoil(const CpuStep& step, const TenonValue& output) {
  const plugin::OutputTensor tensor(&output);
  const ElementType type = tensor.type();
  if (tensor.byte_size() == 0) return;
  const size_t element_size = ByteSize(type, 1);
  if (step.is_wrong && type == ElementType::kFloat32) {
    for (float& y : std::span(tensor.data<float>(), tensor.element_count())) y += 1 + std::abs(y);
  } else if (step.is_wrong) {
    tensor.data<uint8_t>()[element_size - 1] ^= 1;
  }
  if (step.makes_nan && NameOf(type).find("float") != std::string_view::npos) {
    std::memset(tensor.data(), 0xff, element_size);
  }
}

// One run of a task, as the CPU sees it. Unless the step blocks, it outlives the host's call.
class Call : public TenonRunContext {
 public:
  Call(std::shared_ptr<const CpuTask> task, Stream& queue, RunContext& run)
      : task_(std::move(task)),
        step_(*task_->step),
        queue_(queue),
        run_(step_.blocks ? &run : nullptr),
        pool_(run.pool()),
        kept_(FrameStateOf(run, task_->step)) {}

  static Call& Of(const TenonRunContext* context) {
    return *static_cast<Call*>(const_cast<TenonRunContext*>(context));
  }

  Status Bind(const RunContext& run) {
    for (size_t i = 0; i < run.input_count(); ++i) {
      TENON_TRY(operands_.emplace_back(),
                Show(run.input(i), step_.input_on_device[i]).In("input {}", i));
    }
    for (size_t i = 0; i < run.output_count(); ++i) {
      TENON_TRY(operands_.emplace_back(),
                Show(run.output(i), step_.output_on_device[i]).In("output {}", i));
    }
    TENON_TRY(void* memory, queue_.Reach(run.scratch(), task_->abi.scratch_size).In("scratch"));
    static_cast<TenonRunContext&>(*this) = {.struct_size = sizeof(TenonRunContext),
                                            .input_count = run.input_count(),
                                            .inputs = operands_.data(),
                                            .output_count = run.output_count(),
                                            .outputs = operands_.data() + run.input_count(),
                                            .scratch = memory,
                                            .pool = Lend(pool_),
                                            .frame_state = kept_.get()};
    return {};
  }

  Status Compute() {
    TENON_CHECK(FromError(task_->abi.run(task_->abi.state, this)));
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] != nullptr && step_.output_on_device[i]) Spoil(step_, *outputs[i]);
    }
    return {};
  }

  Result<const TenonValue*> AllocateOutput(size_t output, Dims shape) {
    TENON_TRY(const Tensor tensor, run_->AllocateOutput(output, shape));
    TENON_TRY(const TenonValue* shown, Show(tensor, step_.output_on_device[output]));
    return operands_[input_count + output] = shown;
  }

  Status SetOutput(size_t output, const TenonValue& value) {
    if (!step_.output_on_device[output]) return run_->SetOutput(output, value);
    const Tensor source(&value);
    TENON_TRY(const TenonValue* tensor, AllocateOutput(output, source.shape()));
    if (source.byte_size() > 0) std::memcpy(tensor->data, source.data(), source.byte_size());
    return {};
  }

  Result<void*> AllocateTemporary(size_t size) {
    return run_ != nullptr ? run_->AllocateTemporary(size) : Result<void*>(Hold(size));
  }

 private:
  struct Shown {
    Shape shape;
    TenonValue abi;
  };

  void* Hold(size_t size) { return held_.emplace_back(size / sizeof(Line) + 1).data(); }

  Result<const TenonValue*> Show(Tensor tensor, bool on_device) {
    if (!tensor) return nullptr;
    if (!on_device && IsDeviceAddress(tensor.data())) {
      return step_.monitor->Breach("expected the host's address, found a device's");
    }
    if (!on_device && step_.blocks) return tensor.raw();
    const size_t size = tensor.byte_size();
    void* data = nullptr;
    if (on_device) {
      TENON_TRY(data, queue_.Reach(size > 0 ? tensor.data() : nullptr, size));
    } else if (size > 0) {
      data = std::memcpy(Hold(size), tensor.data(), size);  // As a kernel's arguments are.
    }
    Shown& shown = shown_.emplace_back(Shown{ToShape(tensor.shape())});
    return &(shown.abi = plugin::DescribeTensor(tensor.type(), shown.shape, data));
  }

  struct alignas(TENON_ALIGNMENT) Line {
    std::byte bytes[TENON_ALIGNMENT];
  };

  const std::shared_ptr<const CpuTask> task_;
  const CpuStep& step_;
  Stream& queue_;
  RunContext* const run_;
  plugin::ThreadPool pool_;
  const std::shared_ptr<void*> kept_;
  std::vector<const TenonValue*> operands_;
  std::list<Shown> shown_;
  std::list<std::vector<Line>> held_;
};

Status Run(const std::shared_ptr<const CpuTask>& task, RunContext& run) {
  const CpuStep& step = *task->step;
  const std::shared_ptr<Stream> stream = Stream::Find(step.device, run.stream());
  if (stream == nullptr) return step.monitor->Breach("a task got no stream of its device");
  TENON_CHECK(step.monitor->Call("run", step.label));
  const auto call = std::make_shared<Call>(task, *stream, run);
  TENON_CHECK(call->Bind(run));
  if (step.blocks) {
    TENON_CHECK(stream->Wait(stream->end()));
    return call->Compute();
  }
  stream->Enqueue([call, &step] {
    TENON_CHECK(step.monitor->Call("late", step.label));
    return call->Compute().In("{}", step.label);
  });
  return {};
}

}  // namespace

plugin::Task OnDevice(std::shared_ptr<const CpuStep> step, const TenonTask& task) {
  const auto held = std::make_shared<HostsTask>(std::make_shared<CpuTask>(std::move(step), task));
  return [held](RunContext& run) { return Run(held->task, run); };
}

void AddRunFunctions(TenonHost& host) {
  host.thread_count = [](const TenonThreadPool* pool) -> size_t {
    return reinterpret_cast<const plugin::ThreadPool*>(pool)->thread_count();
  };
  host.parallel_for = [](TenonThreadPool* pool, size_t count,
                         TenonError* (*body)(void*, size_t, size_t), void* state) {
    return Guard([&] {
      return reinterpret_cast<plugin::ThreadPool*>(pool)->For(
          count, [&](int64_t i, int64_t worker) { return FromError(body(state, i, worker)); });
    });
  };
  host.allocate_output = [](const TenonRunContext* context, size_t output, const int64_t* dims,
                            size_t rank, const TenonValue** tensor) {
    return Guard([&]() -> Status {
      TENON_TRY(*tensor, Call::Of(context).AllocateOutput(output, {dims, rank}));
      return {};
    });
  };
  host.set_output = [](const TenonRunContext* context, size_t output, const TenonValue* value) {
    return Guard([&] { return Call::Of(context).SetOutput(output, *value); });
  };
  host.allocate_temporary = [](const TenonRunContext* context, size_t size, void** address) {
    return Guard([&]() -> Status {
      TENON_TRY(*address, Call::Of(context).AllocateTemporary(size));
      return {};
    });
  };
}

}  // namespace tenon::simulated
