// Tensors on devices, and I/O binding. Part of <tenon/tenon.hpp>.
#pragma once

#include <tenon/cpp/session.hpp>

#include <string>
#include <vector>

namespace tenon {

// The host's memory, or that of a provider's device, such as {"cuda", 0}.
class Memory : public detail::Handle<OrtMemoryInfo> {
 public:
  Memory() : Memory("Cpu", 0) {}
  Memory(const std::string& name, int index)
      : Handle(detail::Make<OrtMemoryInfo>(OrtTable().CreateMemoryInfo, name.c_str(),
                                           OrtDeviceAllocator, index, OrtMemTypeDefault)) {}

  static Memory Of(const Value& tensor) {
    return Memory(detail::Get<const OrtMemoryInfo*>(OrtTable().GetTensorMemoryInfo, tensor.get()));
  }
  // Where the session reads each input, or makes each output. Tensors there need no copy.
  static std::vector<Memory> OfInputs(const Session& session) {
    return List(OrtTable().SessionGetMemoryInfoForInputs, session, session.info().inputs.size());
  }
  static std::vector<Memory> OfOutputs(const Session& session) {
    return List(OrtTable().SessionGetMemoryInfoForOutputs, session, session.info().outputs.size());
  }

  std::string name() const { return detail::Get<const char*>(OrtTable().MemoryInfoGetName, get()); }
  int index() const { return detail::Get<int>(OrtTable().MemoryInfoGetId, get()); }
  bool is_host() const {
    OrtMemoryInfoDeviceType device{};
    OrtTable().MemoryInfoGetDeviceType(get(), &device);
    return device == OrtMemoryInfoDeviceType_CPU;
  }

  // A tensor over memory here that the caller keeps alive.
  Value Borrow(ONNXTensorElementDataType type, const std::vector<int64_t>& shape, void* data,
               size_t size) const {
    return Value(detail::Get<OrtValue*>(OrtTable().CreateTensorWithDataAsOrtValue, get(), data,
                                        size, shape.data(), shape.size(), type));
  }

 private:
  explicit Memory(const OrtMemoryInfo* other)
      : Memory(detail::Get<const char*>(OrtTable().MemoryInfoGetName, other),
               detail::Get<int>(OrtTable().MemoryInfoGetId, other)) {}

  template <class Function>
  static std::vector<Memory> List(Function function, const Session& session, size_t count) {
    std::vector<const OrtMemoryInfo*> infos(count);
    ThrowOnError(function(session.get(), infos.data(), count));
    std::vector<Memory> memories;
    memories.reserve(count);
    for (const OrtMemoryInfo* info : infos) memories.push_back(Memory(info));
    return memories;
  }
};

// Between tensors of one type and shape, wherever they lie. It is complete on return.
inline void CopyTensor(const Env& env, const Value& source, Value& destination) {
  const OrtValue* const from = source.get();
  OrtValue* const to = destination.get();
  ThrowOnError(OrtTable().CopyTensors(env.get(), &from, &to, nullptr, 1));
}

// Makes tensors in one memory. It and they may outlive any session. The data() of
// a tensor on a device is the device's address, which the host must not read.
class Allocator : public detail::Handle<OrtAllocator> {
 public:
  Allocator(const Session& session, const Memory& memory)
      : Handle(
            detail::Make<OrtAllocator>(OrtTable().CreateAllocator, session.get(), memory.get())) {}
  // Opens the device, if nothing holds it open.
  explicit Allocator(const Memory& memory)
      : Handle(detail::Make<OrtAllocator>(TenonTable().CreateMemoryAllocator, memory.get())) {}

  Value Allocate(ONNXTensorElementDataType type, const std::vector<int64_t>& shape) const {
    return Value(detail::Get<OrtValue*>(OrtTable().CreateTensorAsOrtValue, get(), shape.data(),
                                        shape.size(), type));
  }

  // A copy of a tensor from any memory.
  Value Copy(const Env& env, const Value& tensor) const {
    Value copy = Allocate(tensor.element_type(), {tensor.shape().begin(), tensor.shape().end()});
    CopyTensor(env, tensor, copy);
    return copy;
  }
};

// Inputs and outputs for one run at a time. It shares the values that it is given, and needs its
// session for all but its destruction.
class IoBinding : public detail::Handle<OrtIoBinding> {
 public:
  explicit IoBinding(const Session& session)
      : Handle(detail::Make<OrtIoBinding>(OrtTable().CreateIoBinding, session.get())),
        session_(session.get()) {}

  void BindInput(const std::string& name, const Value& value) {
    ThrowOnError(OrtTable().BindInput(get(), name.c_str(), value.get()));
  }
  // Runs write into the tensor, which must have the output's type and shape.
  void BindOutput(const std::string& name, const Value& tensor) {
    ThrowOnError(OrtTable().BindOutput(get(), name.c_str(), tensor.get()));
  }
  // Each run makes a new value there.
  void BindOutput(const std::string& name, const Memory& memory) {
    ThrowOnError(OrtTable().BindOutputToDevice(get(), name.c_str(), memory.get()));
  }

  std::vector<Value> Run(const RunOptions* options = nullptr) {
    ThrowOnError(OrtTable().RunWithBinding(session_, options ? options->get() : nullptr, get()));
    return outputs();
  }

  // As the last run left them, in the order in which they were first bound.
  std::vector<Value> outputs() const {
    auto* const allocator = detail::Get<OrtAllocator*>(OrtTable().GetAllocatorWithDefaultOptions);
    OrtValue** handles = nullptr;
    size_t count = 0;
    ThrowOnError(OrtTable().GetBoundOutputValues(get(), allocator, &handles, &count));
    std::vector<Value> values(handles, handles + count);
    allocator->Free(allocator, static_cast<void*>(handles));
    return values;
  }

 private:
  OrtSession* session_;
};

}  // namespace tenon
