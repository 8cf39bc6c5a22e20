// I/O binding: inputs and outputs that are named once, and may lie on a device.
#include <algorithm>
#include <vector>

#include "api.h"
#include "sparse.h"

// Serves one run at a time. It shares its values, so their handles may be released.
struct OrtIoBinding final : tenon::core::RunArguments {
  using Location = tenon::core::Location;
  using Value = tenon::core::Value;

  struct Entry {
    std::string name;
    Value value;
    // Set for an output that each run makes anew, and leaves in `value`.
    const Location* location = nullptr;
  };

  explicit OrtIoBinding(const OrtSession& owner) : session(owner.weak_from_this()) {}

  tenon::Result<std::shared_ptr<const OrtSession>> Session() const {
    if (auto alive = session.lock()) return alive;
    return tenon::InvalidArgument("the binding's session has been released");
  }

  size_t input_count() const override { return inputs.size(); }
  std::string_view input_name(size_t i) const override { return inputs[i].name; }
  const Value& input(size_t i) const override { return inputs[i].value; }
  size_t output_count() const override { return outputs.size(); }
  std::string_view output_name(size_t i) const override { return outputs[i].name; }
  const Value* output_buffer(size_t i) const override {
    return outputs[i].location == nullptr ? &outputs[i].value : nullptr;
  }
  const Location& output_location(size_t i) const override { return *outputs[i].location; }
  void SetOutput(size_t i, Value value) override { outputs[i].value = std::move(value); }

  std::weak_ptr<const OrtSession> session;
  std::vector<Entry> inputs;
  std::vector<Entry> outputs;
};

namespace tenon::capi {
namespace {

using Entry = OrtIoBinding::Entry;

// A name that is bound again keeps its place.
void Bind(std::vector<Entry>& entries, Entry entry) {
  const auto earlier = std::ranges::find(entries, entry.name, &Entry::name);
  if (earlier != entries.end()) {
    *earlier = std::move(entry);
  } else {
    entries.push_back(std::move(entry));
  }
}

// Holds an array from a program's allocator until it is handed over.
template <class T>
auto Owning(OrtAllocator& allocator, void* array) {
  const auto free = [&allocator](T* address) {
    if (allocator.Free != nullptr) allocator.Free(&allocator, static_cast<void*>(address));
  };
  return std::unique_ptr<T, decltype(free)>(static_cast<T*>(array), free);
}

}  // namespace

Status CreateIoBinding(OrtSession* session, OrtIoBinding** out) {
  TENON_REQUIRE(session, out);
  *out = new OrtIoBinding(*session);
  return {};
}

void ReleaseIoBinding(OrtIoBinding* binding) noexcept { delete binding; }

// Unless it is sparse, it is not copied: each run reads what it holds then.
Status BindInput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  TENON_REQUIRE(binding, name, value);
  TENON_TRY(const auto session, binding->Session());
  TENON_TRY(core::Value input, InputFor(*session, name, *value));
  TENON_CHECK(session->core->CheckInput(name, input));
  Bind(binding->inputs, {name, std::move(input)});
  return {};
}

// As in ONNX Runtime, only a run checks the name.
Status BindOutput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  TENON_REQUIRE(binding, name, value);
  TENON_TRY(const auto session, binding->Session());
  TENON_CHECK(session->core->CheckOutputLocation(name, value->core.location()));
  // Only a tensor can be filled. Any other value is replaced.
  Bind(binding->outputs,
       {name, value->core, value->core.is_tensor() ? nullptr : &core::Location::Host()});
  return {};
}

Status BindOutputToDevice(OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory) {
  TENON_REQUIRE(binding, name, memory);
  TENON_TRY(const auto session, binding->Session());
  TENON_CHECK(session->core->CheckOutputLocation(name, LocationOf(*memory)));
  Bind(binding->outputs, {name, {}, &LocationOf(*memory)});
  return {};
}

void ClearBoundInputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->inputs.clear();
}

void ClearBoundOutputs(OrtIoBinding* binding) noexcept {
  if (binding != nullptr) binding->outputs.clear();
}

Status RunWithBinding(OrtSession* session, const OrtRunOptions* options,
                      const OrtIoBinding* binding) {
  TENON_REQUIRE(session, binding);
  if (binding->session.lock().get() != session)
    return InvalidArgument("the binding is of another session");
  if (binding->outputs.empty()) return InvalidArgument("expected a bound output, found none");
  // The interface calls it constant, yet has the run leave its outputs there.
  return Execute(*session, options, const_cast<OrtIoBinding&>(*binding));
}

Status GetBoundOutputNames(const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer,
                           size_t** lengths, size_t* count) {
  TENON_REQUIRE(binding, allocator, buffer, lengths, count);
  *buffer = nullptr;
  *lengths = nullptr;
  *count = 0;
  const std::vector<Entry>& outputs = binding->outputs;
  if (outputs.empty()) return {};
  TENON_TRY(void* const memory, AllocateOnHost(*allocator, outputs.size() * sizeof(size_t)));
  auto sizes = Owning<size_t>(*allocator, memory);
  std::string names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    names += outputs[i].name;
    sizes.get()[i] = outputs[i].name.size();
  }
  TENON_CHECK(CopyText(names, *allocator, *buffer));
  *lengths = sizes.release();
  *count = outputs.size();
  return {};
}

Status GetBoundOutputValues(const OrtIoBinding* binding, OrtAllocator* allocator,
                            OrtValue*** values, size_t* count) {
  TENON_REQUIRE(binding, allocator, values, count);
  *values = nullptr;
  *count = 0;
  std::vector<std::unique_ptr<OrtValue>> handles;
  handles.reserve(binding->outputs.size());
  const auto session = binding->session.lock();
  for (const Entry& output : binding->outputs) {
    OrtValue value{output.value};
    if (session) {
      TENON_TRY(value, OutputOf(*session, output.name, output.value));
    }
    handles.push_back(std::make_unique<OrtValue>(std::move(value)));
  }
  if (handles.empty()) return {};
  TENON_TRY(void* const memory, AllocateOnHost(*allocator, handles.size() * sizeof(OrtValue*)));
  *values = static_cast<OrtValue**>(memory);
  for (auto& handle : handles) (*values)[(*count)++] = handle.release();
  return {};
}

// A run leaves none of its own work unfinished. These wait for the program's.

Status SynchronizeBoundInputs(OrtIoBinding* binding) {
  TENON_REQUIRE(binding);
  TENON_TRY(const auto session, binding->Session());
  return session->core->SynchronizeDevices();
}

Status SynchronizeBoundOutputs(OrtIoBinding* binding) {
  TENON_REQUIRE(binding);
  TENON_TRY(const auto session, binding->Session());
  return session->core->SynchronizeDevices();
}

}  // namespace tenon::capi
