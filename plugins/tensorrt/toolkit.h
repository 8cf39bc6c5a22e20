// All that the provider asks of TensorRT, whose headers only sdk.cc includes. The device must be
// current for every call, and when any of these objects ends.
#pragma once

#include <memory>

#include "gpu/kernels/arguments.h"
#include "tensorrt/profile.h"

namespace tenon::tensorrt {

struct BuildSettings {
  bool tf32 = false;
  bool fp16 = false;
  bool bf16 = false;
  uint64_t workspace = 0;  // Zero leaves it to TensorRT.
  int level = 3;
};

// Of a model's inputs and outputs, in order.
struct Names {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Runs an engine, for one thread at a time. It must outlast the work that it has queued.
class Context {
 public:
  static constexpr size_t kAlignment = 256;

  virtual ~Context() = default;
  // Gives those of the outputs.
  virtual Result<Shapes> SetShapes(const Shapes& inputs) = 0;
  // Inputs, then outputs. Each is a multiple of kAlignment, and none is null.
  virtual Status Enqueue(gpu::Stream stream, std::span<void* const> addresses) = 0;
};

// Any thread may call. It must outlast its contexts.
class Engine {
 public:
  virtual ~Engine() = default;
  // Unless it `runs`, the context holds no device memory and only answers for shapes.
  virtual Result<std::unique_ptr<Context>> NewContext(bool runs) = 0;
};

// Any thread may call. A model is ONNX with its weights inside.
class Toolkit {
 public:
  virtual ~Toolkit() = default;
  virtual std::string Version() const = 0;
  // Fails for settings that this version lacks.
  virtual Status Check(const BuildSettings& settings) const = 0;
  // Succeeds if the parser takes the model, and all of its inputs can stay on the device.
  virtual Status Ask(std::string_view model, const BuildSettings& settings) = 0;
  virtual Result<std::string> Build(std::string_view model, const Names& names,
                                    const Profile& profile, const BuildSettings& settings) = 0;
  virtual Result<std::unique_ptr<Engine>> Load(std::string_view built, const Names& names) = 0;
};

}  // namespace tenon::tensorrt
