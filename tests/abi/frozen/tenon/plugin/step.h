// Steps in C++. A step's prepare is a function that checks shapes and returns the function to run:
//
//   [alpha](PrepareContext& context) -> Result<Task> {
//     const int64_t count = context.input(0).element_count();
//     context.SetOutputShape(0, context.input(0).shape());
//     return [=](RunContext& run) {
//       Scale(alpha, run.input(0).data<float>(), run.output(0).data<float>(), count);
//     };
//   }
//
// What the outer function captures lives as long as the session, and outlives the inner one. What
// the inner one captures lives as long as the plan. Both are const, since threads share them.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/host.h>
#include <tenon/plugin/result.h>
#include <tenon/plugin/tensor.h>

#include <memory>
#include <string>
#include <vector>

namespace tenon::plugin {

// Base for what a step keeps in a frame.
class FrameState {
 public:
  virtual ~FrameState() = default;
};

// As TenonHost::fault_record. Plain data, for a kernel's arguments.
struct FaultRecord {
  TenonFault* record = nullptr;
  uint32_t reporter = 0;
};

class RunContext {
 public:
  explicit RunContext(const TenonRunContext* raw) : raw_(raw) {}

  size_t input_count() const { return raw_->input_count; }
  size_t output_count() const { return raw_->output_count; }
  // An index past the end is a tensor that was left out.
  Tensor input(size_t i) const { return Tensor(i < input_count() ? raw_->inputs[i] : nullptr); }
  OutputTensor output(size_t i) const {
    return OutputTensor(i < output_count() ? raw_->outputs[i] : nullptr);
  }

  template <class T = void>
  T* scratch() const {
    return static_cast<T*>(raw_->scratch);
  }
  ThreadPool pool() const { return ThreadPool(raw_->pool); }
  void* stream() const { return raw_->stream; }

  // The step's own T in this frame, made on first use. No other thread touches it during the run.
  template <class T>
  T& frame_state() const {
    void*& slot = *raw_->frame_state;
    if (slot == nullptr) slot = static_cast<FrameState*>(new T());
    return static_cast<T&>(*static_cast<FrameState*>(slot));
  }

  // These two are for steps with shapes_from_run.
  Result<OutputTensor> AllocateOutput(size_t i, Dims shape) const {
    const TenonValue* tensor = nullptr;
    TENON_CHECK(detail::FromError(
        detail::host->allocate_output(raw_, i, shape.data(), shape.size(), &tensor)));
    return OutputTensor(tensor);
  }
  Status SetOutput(size_t i, const TenonValue& value) const {
    return detail::FromError(detail::host->set_output(raw_, i, &value));
  }

  // Host memory that lasts until the task returns. Prefer scratch, which costs nothing in a run.
  Result<void*> AllocateTemporary(size_t size) const {
    void* address = nullptr;
    TENON_CHECK(detail::FromError(detail::host->allocate_temporary(raw_, size, &address)));
    return address;
  }

  Result<FaultRecord> fault_record() const {
    FaultRecord fault;
    TENON_CHECK(
        detail::FromError(detail::host->fault_record(raw_, &fault.record, &fault.reporter)));
    return fault;
  }

 private:
  const TenonRunContext* raw_;
};

// Any function of a RunContext& that returns Status or nothing. The default has nothing to do.
class Task {
 public:
  Task() = default;
  template <class F>
    requires std::is_invocable_v<const F&, RunContext&>
  Task(F function) : body_(new Holder<F>(std::move(function))) {}

  Status operator()(RunContext& context) const { return body_ ? body_->Run(context) : Status(); }

  // Hands the task to the host.
  void Submit(const TenonPrepareContext* context, size_t scratch_size) && {
    if (!body_) return;
    const TenonTask task{
        .struct_size = sizeof(TenonTask),
        .state = body_.release(),
        .run =
            [](void* state, const TenonRunContext* raw) {
              RunContext run(raw);
              return detail::Guard([&] { return static_cast<const Body*>(state)->Run(run); });
            },
        .release = [](void* state) { delete static_cast<Body*>(state); },
        .scratch_size = scratch_size};
    detail::host->set_task(context, &task);
  }

 private:
  struct Body {
    virtual ~Body() = default;
    virtual Status Run(RunContext& context) const = 0;
  };
  template <class F>
  struct Holder final : Body {
    explicit Holder(F&& f) : function(std::move(f)) {}
    Status Run(RunContext& context) const override {
      return detail::CallForStatus(function, context);
    }
    const F function;
  };

  std::unique_ptr<Body> body_;
};

class PrepareContext {
 public:
  explicit PrepareContext(const TenonPrepareContext* raw) : raw_(raw) {}

  size_t input_count() const { return raw_->input_count; }
  size_t output_count() const { return raw_->output_count; }
  int64_t thread_count() const { return static_cast<int64_t>(raw_->thread_count); }
  // Valid until prepare returns, so a task must not capture it or its shape().
  Tensor input(size_t i) const { return Tensor(i < input_count() ? raw_->inputs[i] : nullptr); }

  // If the shape is negative or too large, an exception ends prepare here, and the host tells why.
  // So call it before you multiply the sizes, or make a table from them.
  void SetOutputShape(size_t output, Dims shape) {
    if (!detail::host->set_output_shape(raw_, output, shape.data(), shape.size())) Abandon();
  }

  // See TenonPlacement for these three.
  void SetView(size_t output, size_t input, size_t byte_offset = 0) {
    detail::host->place_output(raw_, output, TENON_PLACE_VIEW, input, byte_offset);
  }
  void AllowOverwrite(size_t output, size_t input) {
    detail::host->place_output(raw_, output, TENON_PLACE_OVERWRITE, input, 0);
  }
  void AllowInputInside(size_t output, size_t input, size_t byte_offset) {
    detail::host->place_output(raw_, output, TENON_PLACE_INPUT_INSIDE, input, byte_offset);
  }

  void SetScratchSize(size_t bytes) { scratch_size_ = bytes; }
  size_t scratch_size() const { return scratch_size_; }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void Abandon() { throw std::exception(); }

  const TenonPrepareContext* raw_;
  size_t scratch_size_ = 0;
};

// Any function of a PrepareContext& that returns Result<Task>.
class Prepare {
 public:
  Prepare() = default;
  template <class F>
    requires std::is_invocable_r_v<Result<Task>, const F&, PrepareContext&>
  Prepare(F function) : body_(new Holder<F>(std::move(function))) {}

  Result<Task> operator()(PrepareContext& context) const { return body_->Call(context); }

  // Makes `step` call this function, and own it.
  void MoveInto(TenonStep& step) && {
    step.state = body_.release();
    step.prepare = [](void* state, const TenonPrepareContext* raw) {
      return detail::Guard([&]() -> Status {
        PrepareContext context(raw);
        TENON_TRY(Task task, static_cast<const Body*>(state)->Call(context));
        std::move(task).Submit(raw, context.scratch_size());
        return {};
      });
    };
    step.release = [](void* state) { delete static_cast<Body*>(state); };
    step.release_frame_state = [](void* state) { delete static_cast<FrameState*>(state); };
  }

 private:
  struct Body {
    virtual ~Body() = default;
    virtual Result<Task> Call(PrepareContext& context) const = 0;
  };
  template <class F>
  struct Holder final : Body {
    explicit Holder(F&& f) : function(std::move(f)) {}
    Result<Task> Call(PrepareContext& context) const override { return function(context); }
    const F function;
  };

  std::unique_ptr<Body> body_;
};

struct StepInput {
  StepInput(ValueId value, uint32_t input_flags = 0) : id(value), flags(input_flags) {}
  ValueId id;
  uint32_t flags;
};

inline StepInput ReadInPrepare(ValueId id) { return {id, TENON_INPUT_READ_IN_PREPARE}; }

// As TenonStep.
struct Step {
  std::string name;
  std::vector<const TenonNode*> nodes;
  std::vector<StepInput> inputs;
  std::vector<ValueId> outputs;
  Prepare prepare;
  bool shapes_from_run = false;
  bool outputs_on_host = false;
  bool recordable = false;
};

}  // namespace tenon::plugin
