// An execution provider in C++.
#pragma once

#include <tenon/plugin.h>
#include <tenon/plugin/builder.h>
#include <tenon/plugin/graph.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tenon::plugin {

// Records which of a graph's nodes, by index, the provider takes.
class Selection {
 public:
  explicit Selection(TenonSelection* raw) : raw_(raw) {}

  void Take(size_t node) { detail::host->take_node(raw_, node); }
  void Refuse(size_t node, const std::string& reason) {
    detail::host->refuse_node(raw_, node, reason.c_str());
  }

 private:
  TenonSelection* raw_;
};

// As the events of TenonDevice.
class Events {
 public:
  virtual ~Events() = default;
  virtual Result<void*> CreateEvent() = 0;
  virtual void ReleaseEvent(void* event) noexcept = 0;
  virtual Status RecordEvent(void* stream, void* event) = 0;
  virtual Status WaitForEvent(void* event) = 0;
};

// As the recordings of TenonDevice.
class Recorder {
 public:
  virtual ~Recorder() = default;
  virtual Result<void*> BeginRecording() = 0;
  virtual Result<void*> EndRecording(void* stream) = 0;
  virtual Status Replay(void* stream, void* recording) = 0;
  virtual void ReleaseRecording(void* recording) noexcept = 0;
};

// As TenonDevice.
class Device {
 public:
  virtual ~Device() = default;
  virtual const char* memory_name() const = 0;
  virtual int32_t index() const = 0;
  virtual Result<void*> Allocate(size_t size) = 0;
  virtual void Free(void* address) noexcept = 0;
  virtual Result<void*> CreateStream() = 0;
  virtual void ReleaseStream(void* stream) noexcept = 0;
  virtual Status Copy(void* stream, TenonCopyDirection direction, void* destination,
                      const void* source, size_t size) = 0;
  virtual Status Synchronize(void* stream) = 0;
  // These two are owned by the device, and null for one that has none.
  virtual Events* events() { return nullptr; }
  virtual Recorder* recorder() { return nullptr; }
  virtual Status SynchronizeAll() { return {}; }
  virtual Result<void*> Enter() { return nullptr; }
  virtual void Leave(void* /*previous*/) noexcept {}
};

// As TenonProvider: one for each session.
class Provider {
 public:
  virtual ~Provider() = default;
  virtual Status Select(const TenonGraph& graph, Selection& selection) = 0;
  virtual Status Compile(const TenonGraph& partition, Builder& builder) = 0;
  // Owned by the provider. Null for one that works in host memory.
  virtual Device* device() { return nullptr; }
};

struct Option {
  const char* name;
  TenonOptionType type;
  const char* default_value;
  const char* help;
  const char* alias = nullptr;
};

// Has an entry for every declared option.
using OptionValues = std::map<std::string, std::string, std::less<>>;

// As TenonOperatorSupport.
struct OperatorSupport {
  std::string domain;
  std::string op_type;
  int32_t since_version;
  uint64_t element_types;
};

// As TenonDeviceInfo. Empty text is left out.
struct DeviceInfo {
  std::string description;
  TenonDeviceKind kind = TENON_DEVICE_CPU;
  uint32_t vendor = 0;
  std::string option_name{};
  std::string option_value{};
  std::string memory_name{};
  int32_t memory_index = 0;
};
using DeviceList = std::vector<DeviceInfo>;

// As TenonProviderFactory.
struct ProviderDefinition {
  uint32_t flags = 0;
  std::vector<Option> options;
  Result<DeviceList> (*list_devices)();
  Result<std::unique_ptr<Provider>> (*create)(const OptionValues& options);
  std::vector<OperatorSupport> (*list_operators)() = nullptr;
  Result<int32_t> (*get_current_device)() = nullptr;
  Status (*set_current_device)(int32_t index) = nullptr;
};

namespace detail {

inline void AddEvents(TenonDevice& table) {
  static constexpr auto self = [](void* state) { return static_cast<Device*>(state)->events(); };
  table.create_event = [](void* state, void** event) {
    return Guard([&]() -> Status {
      TENON_TRY(*event, self(state)->CreateEvent());
      return {};
    });
  };
  table.release_event = [](void* state, void* event) { self(state)->ReleaseEvent(event); };
  table.record_event = [](void* state, void* stream, void* event) {
    return Guard([&] { return self(state)->RecordEvent(stream, event); });
  };
  table.wait_for_event = [](void* state, void* event) {
    return Guard([&] { return self(state)->WaitForEvent(event); });
  };
}

inline void AddRecorder(TenonDevice& table) {
  static constexpr auto self = [](void* state) { return static_cast<Device*>(state)->recorder(); };
  table.begin_recording = [](void* state, void** stream) {
    return Guard([&]() -> Status {
      TENON_TRY(*stream, self(state)->BeginRecording());
      return {};
    });
  };
  table.end_recording = [](void* state, void* stream, void** recording) {
    return Guard([&]() -> Status {
      TENON_TRY(*recording, self(state)->EndRecording(stream));
      return {};
    });
  };
  table.replay = [](void* state, void* stream, void* recording) {
    return Guard([&] { return self(state)->Replay(stream, recording); });
  };
  table.release_recording = [](void* state, void* recording) {
    self(state)->ReleaseRecording(recording);
  };
}

inline TenonDevice DeviceTable(Device& device) {
  static constexpr auto self = [](void* state) { return static_cast<Device*>(state); };
  TenonDevice table{sizeof(TenonDevice), device.memory_name(), device.index(), &device};
  table.allocate = [](void* state, size_t size, void** address) {
    return Guard([&]() -> Status {
      TENON_TRY(*address, self(state)->Allocate(size));
      return {};
    });
  };
  table.free = [](void* state, void* address) { self(state)->Free(address); };
  table.create_stream = [](void* state, void** stream) {
    return Guard([&]() -> Status {
      TENON_TRY(*stream, self(state)->CreateStream());
      return {};
    });
  };
  table.release_stream = [](void* state, void* stream) { self(state)->ReleaseStream(stream); };
  table.copy = [](void* state, void* stream, TenonCopyDirection direction, void* destination,
                  const void* source, size_t size) {
    return Guard([&] { return self(state)->Copy(stream, direction, destination, source, size); });
  };
  table.synchronize = [](void* state, void* stream) {
    return Guard([&] { return self(state)->Synchronize(stream); });
  };
  table.synchronize_all = [](void* state) {
    return Guard([&] { return self(state)->SynchronizeAll(); });
  };
  table.enter = [](void* state, void** previous) {
    return Guard([&]() -> Status {
      TENON_TRY(*previous, self(state)->Enter());
      return {};
    });
  };
  table.leave = [](void* state, void* previous) { self(state)->Leave(previous); };
  if (device.events() != nullptr) AddEvents(table);
  if (device.recorder() != nullptr) AddRecorder(table);
  return table;
}

// Owns a Provider and the C tables that lead to it.
class ProviderAdapter {
 public:
  explicit ProviderAdapter(std::unique_ptr<Provider> provider) : provider_(std::move(provider)) {
    if (Device* device = provider_->device()) {
      device_ = DeviceTable(*device);
      table_.device = &device_;
    }
  }

  const TenonProvider* table() const { return &table_; }

 private:
  static Provider& Of(void* state) { return *static_cast<ProviderAdapter*>(state)->provider_; }

  std::unique_ptr<Provider> provider_;
  TenonDevice device_{};
  TenonProvider table_{.struct_size = sizeof(TenonProvider),
                       .state = this,
                       .select =
                           [](void* state, const TenonGraph* graph, TenonSelection* raw) {
                             Selection selection(raw);
                             return Guard([&] { return Of(state).Select(*graph, selection); });
                           },
                       .compile =
                           [](void* state, const TenonGraph* partition, TenonBuilder* raw) {
                             Builder builder(raw);
                             return Guard([&] { return Of(state).Compile(*partition, builder); });
                           },
                       .release = [](void* state) { delete static_cast<ProviderAdapter*>(state); }};
};

// Owns a ProviderDefinition and the C tables that lead to it.
class FactoryAdapter {
 public:
  explicit FactoryAdapter(ProviderDefinition definition) : definition_(std::move(definition)) {
    for (const Option& option : definition_.options) {
      options_.push_back({sizeof(TenonOption), option.name, option.type, option.default_value,
                          option.help, option.alias});
    }
    for (const TenonOption& option : options_) option_pointers_.push_back(&option);
    table_ = {.struct_size = sizeof(TenonProviderFactory),
              .flags = definition_.flags,
              .option_count = options_.size(),
              .options = option_pointers_.data(),
              .state = &definition_,
              .list_devices = ListDevices,
              .create = Create,
              .list_operators = definition_.list_operators != nullptr ? ListOperators : nullptr};
    if (definition_.get_current_device != nullptr) table_.get_current_device = GetCurrentDevice;
    if (definition_.set_current_device != nullptr) table_.set_current_device = SetCurrentDevice;
  }
  FactoryAdapter(const FactoryAdapter&) = delete;

  const TenonProviderFactory* table() const { return &table_; }

 private:
  static TenonError* ListDevices(void* state, void (*add)(void*, const TenonDeviceInfo*),
                                 void* list) {
    return Guard([&]() -> Status {
      const auto or_null = [](const std::string& text) {
        return text.empty() ? nullptr : text.c_str();
      };
      TENON_TRY(const auto devices, static_cast<ProviderDefinition*>(state)->list_devices());
      for (const DeviceInfo& device : devices) {
        const TenonDeviceInfo info{sizeof info,
                                   device.description.c_str(),
                                   device.kind,
                                   device.vendor,
                                   or_null(device.option_name),
                                   or_null(device.option_value),
                                   or_null(device.memory_name),
                                   device.memory_index};
        add(list, &info);
      }
      return {};
    });
  }

  static TenonError* GetCurrentDevice(void* state, int32_t* index) {
    return Guard([&]() -> Status {
      TENON_TRY(*index, static_cast<ProviderDefinition*>(state)->get_current_device());
      return {};
    });
  }

  static TenonError* SetCurrentDevice(void* state, int32_t index) {
    return Guard(
        [&] { return static_cast<ProviderDefinition*>(state)->set_current_device(index); });
  }

  static TenonError* ListOperators(void* state, void (*add)(void*, const TenonOperatorSupport*),
                                   void* list) {
    return Guard([&] {
      for (const OperatorSupport& op : static_cast<ProviderDefinition*>(state)->list_operators()) {
        const TenonOperatorSupport support{sizeof support, op.domain.c_str(), op.op_type.c_str(),
                                           op.since_version, op.element_types};
        add(list, &support);
      }
    });
  }

  static TenonError* Create(void* state, const char* const* values, const TenonProvider** table) {
    return Guard([&]() -> Status {
      const auto& definition = *static_cast<ProviderDefinition*>(state);
      OptionValues options;
      for (const Option& option : definition.options) options[option.name] = *values++;
      TENON_TRY(auto provider, definition.create(options));
      *table = (new ProviderAdapter(std::move(provider)))->table();
      return {};
    });
  }

  ProviderDefinition definition_;
  std::vector<TenonOption> options_;
  std::vector<const TenonOption*> option_pointers_;
  TenonProviderFactory table_{};
};

}  // namespace detail
}  // namespace tenon::plugin
