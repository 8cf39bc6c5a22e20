// All that the provider asks of OpenVINO, whose headers only runtime.cc includes.
#pragma once

#include <tenon/plugin/graph.h>
#include <tenon/plugin/provider.h>
#include <tenon/plugin/tensor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "openvino/options.h"

namespace tenon::openvino {

// A description is such as "GPU.0: Intel(R) Arc(TM) A770".
Result<plugin::DeviceList> ListDevices();

// Runs a compiled partition, for one thread at a time. Inputs and outputs are numbered as the
// partition's. It borrows their memory, so each run must set them anew.
class Request {
 public:
  virtual ~Request() = default;
  virtual Status SetInput(size_t index, plugin::Tensor tensor) = 0;
  virtual Status SetOutput(size_t index, plugin::OutputTensor tensor) = 0;
  // After a failure the request is of no more use.
  virtual Status Run() = 0;
  // Whether another request's failure may have spoiled what this one computes. A new one is clean.
  virtual bool IsSuspect() const = 0;
  // After a run. The elements last until the next one.
  virtual Shape OutputShape(size_t index) = 0;
  virtual const void* OutputData(size_t index) = 0;
};

// Any thread may call.
class CompiledModel {
 public:
  virtual ~CompiledModel() = default;
  virtual Result<std::unique_ptr<Request>> NewRequest() = 0;
};

// A device, or several, with the settings that the options ask for.
class Target {
 public:
  // Fails with the list of devices if the one that is asked for is missing.
  static Result<std::unique_ptr<Target>> Open(const Options& options);
  virtual ~Target() = default;

  // Succeeds if OpenVINO takes these nodes of `graph` together. Otherwise it says why not.
  virtual Status Ask(const TenonGraph& graph, std::span<const size_t> nodes) const = 0;
  virtual Result<std::unique_ptr<CompiledModel>> Compile(const TenonGraph& partition,
                                                         int64_t session_threads) const = 0;
};

}  // namespace tenon::openvino
