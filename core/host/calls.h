// What stands behind the handles that the host passes to a plugin. The TenonHost table forwards to
// these interfaces, and the session implements them. Arguments arrive unchecked.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/result.h>

#include <string_view>

struct TenonSelection {};
struct TenonInference {};

namespace tenon::core {

struct Site;
class Value;

// Valid for the life of the process.
const TenonHost* HostTable();

// One call into a plugin. Functions of the host that return nothing leave their failure here.
class Call {
 public:
  void Record(Status status) noexcept {
    if (first_failure_.ok()) first_failure_ = std::move(status);
  }

  // Takes what the plugin returned, and gives the outcome of the call.
  Status Finish(TenonError* error) noexcept;

 protected:
  virtual ~Call() = default;

 private:
  Status first_failure_;
};

class SelectCall : public Call, public TenonSelection {
 public:
  virtual Status Take(size_t node) = 0;
  virtual Status Refuse(size_t node, std::string_view reason) = 0;
};

class InferCall : public Call, public TenonInference {
 public:
  virtual Status SetOutputType(size_t output, const TenonType& type) = 0;
};

class CompileCall : public Call, public TenonBuilder {
 public:
  virtual Result<const TenonValue*> ReadConstant(ValueId id) = 0;
  virtual Result<ValueId> AddConstant(const TenonValue& tensor) = 0;
  virtual Result<ValueId> AddValue(ElementType type) = 0;
  virtual Result<const void*> Pack(const TenonPacking& packing) = 0;
  // `state` releases the step's state.
  virtual Status AddStep(const TenonStep& step, std::shared_ptr<void> state) = 0;

  // The ABI lacks these two. They are for the operators that bindings define.
  // The very tensor that steps read, on the host or else in the provider's memory.
  virtual Result<Value> ShareConstant(ValueId id, bool on_host) = 0;
  virtual Site site() const = 0;
};

// Owns a task's state.
class OwnedTask {
 public:
  OwnedTask() = default;
  explicit OwnedTask(const TenonTask& task)
      : run(task.run), scratch_size(task.scratch_size), state_(task.state, {task.release}) {}

  void* state() const { return state_.get(); }

  TenonError* (*run)(void* state, const TenonRunContext* context) = nullptr;
  size_t scratch_size = 0;

 private:
  struct Release {
    void (*release)(void*);
    void operator()(void* state) const {
      if (release != nullptr) release(state);
    }
  };
  std::unique_ptr<void, Release> state_;
};

class PrepareCall : public Call, public TenonPrepareContext {
 public:
  virtual Status SetOutputShape(size_t output, Dims shape) = 0;
  virtual Status PlaceOutput(size_t output, TenonPlacement placement, size_t input,
                             size_t offset) = 0;
  virtual void SetTask(OwnedTask task) noexcept = 0;
};

class RunCall : public Call, public TenonRunContext {
 public:
  virtual Result<const TenonValue*> AllocateOutput(size_t output, Dims shape) = 0;
  virtual Status SetOutput(size_t output, const TenonValue& value) = 0;
  virtual Result<void*> AllocateTemporary(size_t size) = 0;
  virtual Status FindFaultRecord(TenonFault*& record, uint32_t& reporter) = 0;
};

// The failure for a plugin that broke a rule of the ABI.
template <class... Args>
Status Misuse(std::string_view pattern, const Args&... args) {
  return Fail(ErrorCode::kFailed, pattern, args...).In("the plugin broke the ABI's rules");
}

}  // namespace tenon::core
