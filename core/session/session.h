// A model, compiled and ready to run.
#pragma once

#include <tenon/plugin/result.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/model_info.h"
#include "host/provider_request.h"
#include "memory/value.h"
#include "session/execution.h"
#include "session/run_options.h"
#include "session/step_info.h"

namespace tenon::core {

class Cache;
struct Model;
struct Node;
struct ProviderChoice;

struct SessionOptions {
  std::vector<ProviderRequest> providers;  // In order of preference.
  // The canonical name of the provider that follows them, unless it is among them or is forbidden.
  std::string fallback;
  bool forbid_fallback = false;
  // Operators of this session alone. Borrowed until it has been created.
  std::vector<const TenonPlugin*> libraries;
  Execution execution;
  std::string cache_folder;  // Empty for no cache.
  uint64_t cache_limit = uint64_t{8} << 30;
  // Reads an opset that is newer than any we know as the newest that we do.
  bool allow_newer_opsets = false;
  // Fixes the inputs' dimensions of these names.
  std::map<std::string, int64_t> fixed_dims;
  // The same by their denotations, in lower case.
  std::map<std::string, int64_t> fixed_denotations;
  // Values of the main graph to give as outputs, after the model's own.
  std::vector<std::string> extra_outputs;
  // Tensors that nodes read in place of these values of the main graph.
  std::map<std::string, Value> replaced_values;
  // Where to write the simplified model, if anywhere.
  std::optional<ModelDestination> simplified_model;
};

// A run's inputs and outputs, as the caller holds them. Lets a binding pass its own arrays through
// without building lists, since a run may allocate nothing but its outputs.
class RunArguments {
 public:
  virtual ~RunArguments() = default;
  virtual size_t input_count() const = 0;
  virtual std::string_view input_name(size_t i) const = 0;
  virtual const Value& input(size_t i) const = 0;
  virtual size_t output_count() const = 0;
  virtual std::string_view output_name(size_t i) const = 0;
  // A tensor of the caller's that output i is to be written into, or null.
  virtual const Value* output_buffer(size_t i) const = 0;
  // Where output i is to lie, if it has no buffer and is a tensor of numbers.
  virtual const Location& output_location(size_t /*i*/) const { return Location::Host(); }
  // Called for each output that has no buffer, once the run has succeeded. The value shares no
  // memory with an input, a weight or another output.
  virtual void SetOutput(size_t i, Value value) = 0;
};

// Immutable once made: any number of threads may call any function at once.
class Session {
 public:
  static Result<std::unique_ptr<Session>> Create(const ModelSource& source,
                                                 const SessionOptions& options);
  // Of one node, which a step runs at its own site. The node has its operator, opset and
  // attributes, and gets inputs like `inputs`, of any sizes; one that is none is left out. The
  // session's inputs and outputs are in the node's order.
  static Result<std::unique_ptr<Session>> Create(Node node, std::span<const Value> inputs,
                                                 size_t output_count, const Site& site);
  ~Session();

  const ModelInfo& info() const;
  // Canonical names, in order of preference.
  const std::vector<std::string>& providers() const;
  const std::vector<StepInfo>& steps() const;
  const std::vector<NodeInfo>& nodes() const;
  const Execution& execution() const;
  size_t thread_count() const { return execution().pool->thread_count(); }

  // The memory in which an input is read, or an output is made. Tensors there need no copy.
  const Location& input_location(size_t index) const;
  const Location& output_location(size_t index) const;
  Result<std::shared_ptr<Allocator>> AllocatorFor(const Location& location) const;
  // Waits for all work on the session's devices, whoever queued it.
  Status SynchronizeDevices() const;
  Status CheckInput(std::string_view name, const Value& value) const;
  Status CheckOutputLocation(std::string_view name, const Location& location) const;

  // Inputs and buffers may lie in any of the session's memories. All work is complete on return.
  // A failure leaves the session as usable as before.
  Status Run(RunArguments& arguments, const RunOptions& options = {}) const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  static Result<std::unique_ptr<Session>> Create(Model model, const ProviderChoice& providers,
                                                 const SessionOptions& options, Cache* cache);

  std::unique_ptr<State> state_;
};

// Reads a model's description without compiling it, so it needs no plugin.
Result<ModelInfo> InspectModel(const ModelSource& source);

}  // namespace tenon::core
