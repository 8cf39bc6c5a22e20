#include "openvino/runtime.h"

#include <tenon/plugin/onnx_model.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <mutex>
#include <openvino/core/graph_util.hpp>
#include <openvino/frontend/manager.hpp>
#include <openvino/op/add.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/identity.hpp>
#include <openvino/op/multiply.hpp>
#include <openvino/op/topk.hpp>
#include <openvino/runtime/core.hpp>
#include <set>
#include <sstream>

#include "openvino/integers.h"

namespace tenon::openvino {
namespace {

// These two are never destroyed, because sessions may be released while the process exits.
ov::Core& Core() {
  static auto* const core = new ov::Core;
  return *core;
}
ov::frontend::FrontEndManager& FrontEnds() {
  static auto* const manager = new ov::frontend::FrontEndManager;
  return *manager;
}

// OpenVINO's messages have a line for each place in its sources that they passed through.
std::string WithoutSourceLines(const std::string& message) {
  std::istringstream lines(message);
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    const bool names_source = line.starts_with("Exception from") || line.starts_with("Check '");
    if (line.empty() || (names_source && line.ends_with(':'))) continue;
    text += (text.empty() ? "" : " ") + line;
  }
  return text.empty() ? message : text;
}

// `function` returns a Status or a Result.
template <class F>
auto Catching(F function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return Status::OutOfMemory();
  } catch (const std::exception& error) {
    return Fail(ErrorCode::kFailed, "OpenVINO: {}", WithoutSourceLines(error.what()));
  }
}

// Dynamic for a type that is never handed to OpenVINO.
ov::element::Type TypeOf(ElementType type) {
  namespace element = ov::element;
  static const std::map<ElementType, element::Type> types = {
      {ElementType::kFloat32, element::f32},
      {ElementType::kFloat64, element::f64},
      {ElementType::kFloat16, element::f16},
      {ElementType::kBfloat16, element::bf16},
      {ElementType::kFloat8E4M3FN, element::f8e4m3},
      {ElementType::kFloat8E5M2, element::f8e5m2},
      {ElementType::kFloat8E8M0, element::f8e8m0},
      {ElementType::kFloat4E2M1, element::f4e2m1},
      {ElementType::kBool, element::boolean},
      {ElementType::kInt4, element::i4},
      {ElementType::kInt8, element::i8},
      {ElementType::kInt16, element::i16},
      {ElementType::kInt32, element::i32},
      {ElementType::kInt64, element::i64},
      {ElementType::kUint4, element::u4},
      {ElementType::kUint8, element::u8},
      {ElementType::kUint16, element::u16},
      {ElementType::kUint32, element::u32},
      {ElementType::kUint64, element::u64}};
  const auto found = types.find(type);
  return found != types.end() ? found->second : element::dynamic;
}

ov::Tensor Borrow(plugin::Tensor tensor) {
  const ov::Shape shape(tensor.shape().begin(), tensor.shape().end());
  // OpenVINO does not accept the null address that an empty tensor may have.
  if (tensor.element_count() == 0) return {TypeOf(tensor.type()), shape};
  return {TypeOf(tensor.type()), shape, tensor.raw()->data};
}

// A run that fails on its shapes leaves them in the nodes before the one that failed, and all
// requests of a compiled model share those. Later runs would then fail, or give garbage.
struct Instance {
  ov::CompiledModel model;
  std::atomic<bool> is_spoiled = false;
};

class InferRequest final : public Request {
 public:
  InferRequest(std::shared_ptr<Instance> instance, bool on_this_thread)
      : instance_(std::move(instance)),
        model_(instance_->model),
        request_(model_.create_infer_request()),
        on_this_thread_(on_this_thread) {}

  Status SetInput(size_t index, plugin::Tensor tensor) override {
    return Set(model_.inputs()[index], tensor);
  }
  Status SetOutput(size_t index, plugin::OutputTensor tensor) override {
    return Set(model_.outputs()[index], tensor);
  }
  Status Run() override {
    Status status = Catching([&] {
      if (on_this_thread_) {
        request_.infer();
      } else {
        request_.start_async();
        request_.wait();
      }
      return Status();
    });
    if (!status.ok()) is_to_blame_ = !instance_->is_spoiled.exchange(true);
    return status;
  }
  bool IsSuspect() const override { return instance_->is_spoiled && !is_to_blame_; }
  Shape OutputShape(size_t index) override {
    const ov::Shape shape = Output(index).get_shape();
    return {shape.begin(), shape.end()};
  }
  const void* OutputData(size_t index) override { return Output(index).data(); }

 private:
  Status Set(const ov::Output<const ov::Node>& port, plugin::Tensor tensor) {
    return Catching([&] {
      request_.set_tensor(port, Borrow(tensor));
      return Status();
    });
  }
  ov::Tensor Output(size_t index) { return request_.get_tensor(model_.outputs()[index]); }

  std::shared_ptr<Instance> instance_;
  ov::CompiledModel& model_;
  ov::InferRequest request_;
  bool on_this_thread_;
  bool is_to_blame_ = false;
};

class Compiled final : public CompiledModel {
 public:
  // Where the CPU device has one thread, infer() drops its errors and leaves the outputs unwritten.
  // Handing the run to OpenVINO's own thread brings them back.
  Compiled(const ov::CompiledModel& model, std::string device, ov::AnyMap settings)
      : device_(std::move(device)),
        settings_(std::move(settings)),
        on_this_thread_(device_ == "CPU" && model.get_property(ov::inference_num_threads) > 1),
        instance_(std::make_shared<Instance>(model)) {}

  Result<std::unique_ptr<Request>> NewRequest() override {
    return Catching([&]() -> Result<std::unique_ptr<Request>> {
      const std::lock_guard lock(mutex_);
      if (instance_->is_spoiled) instance_ = std::make_shared<Instance>(CleanCopy());
      return std::make_unique<InferRequest>(instance_, on_this_thread_);
    });
  }

 private:
  // By way of its export, so that the original model need not be kept. Only the CPU device is known
  // to need it.
  ov::CompiledModel CleanCopy() const {
    if (device_ != "CPU") return instance_->model;
    std::stringstream bytes;
    instance_->model.export_model(bytes);
    return Core().import_model(bytes, device_, settings_);
  }

  const std::string device_;
  const ov::AnyMap settings_;
  const bool on_this_thread_;
  std::mutex mutex_;
  std::shared_ptr<Instance> instance_;
};

// Among equal elements ONNX takes the first, which OpenVINO does only when it is told to.
void MakeStable(const std::shared_ptr<ov::op::util::TopKBase>& top) {
  ov::replace_node(
      top, std::make_shared<ov::op::v11::TopK>(
               top->input_value(0), top->input_value(1), top->get_provided_axis(), top->get_mode(),
               ov::op::TopKSortType::SORT_VALUES, top->get_index_element_type(), /*stable=*/true));
}

// ONNX keeps a box whose overlap equals the threshold, and OpenVINO does not.
void RaiseThreshold(ov::Node& suppression) {
  using Limits = std::numeric_limits<float>;
  const auto number = [](float x) {
    return ov::op::v0::Constant::create(ov::element::f32, {}, {x});
  };
  ov::Input<ov::Node> threshold = suppression.input(3);
  threshold.replace_source_output(std::make_shared<ov::op::v1::Add>(
      std::make_shared<ov::op::v1::Multiply>(threshold.get_source_output(),
                                             number(1 + Limits::epsilon())),
      number(Limits::min())));
}

// OpenVINO takes an output that is an input, or another output, for that one, and leaves its
// memory unwritten.
void SeparateOutputs(ov::Model& model) {
  std::set<ov::Output<ov::Node>> ports;
  for (const auto& input : model.get_parameters()) ports.insert(input);
  for (const auto& output : model.get_results()) {
    const ov::Output<ov::Node> source = output->input_value(0);
    if (ports.insert(source).second) continue;
    output->set_argument(0, std::make_shared<ov::op::v16::Identity>(source));
    output->validate_and_infer_types();
  }
}

// Where a small change brings OpenVINO in line with ONNX, that is better than a refusal.
void Mend(ov::Model& model) {
  for (const std::shared_ptr<ov::Node>& op : model.get_ordered_ops()) {
    if (const auto top = ov::as_type_ptr<ov::op::util::TopKBase>(op)) MakeStable(top);
    if (std::string_view(op->get_type_name()) == "NonMaxSuppression") RaiseThreshold(*op);
  }
  SeparateOutputs(model);
}

// OpenVINO's reader copies the weights, so the export ends here.
Result<std::shared_ptr<ov::Model>> Read(const TenonGraph& graph, std::span<const size_t> nodes) {
  TENON_TRY(const plugin::OnnxModel exported, plugin::OnnxModel::Export(graph, nodes));
  std::istringstream bytes{std::string(exported.bytes())};
  const ov::frontend::FrontEnd::Ptr reader = FrontEnds().load_by_framework("onnx");
  std::shared_ptr<ov::Model> model =
      reader->convert(reader->load(static_cast<std::istream*>(&bytes)));
  Mend(*model);
  return model;
}

// Where both know a type or a size, OpenVINO must agree with the host.
Status CheckAgreement(const ov::Output<ov::Node>& found, const TenonValueInfo& expected) {
  if (found.get_element_type() != TypeOf(plugin::ElementTypeOf(expected))) {
    return NotImplemented("OpenVINO makes \"{}\" a tensor of {}, not of {}", expected.name,
                          found.get_element_type().get_type_name(),
                          plugin::ElementTypeOf(expected));
  }
  const std::optional<Dims> dims = plugin::StaticShapeOf(expected);
  if (!dims) return {};
  ov::PartialShape shape;
  for (const int64_t dim : *dims) shape.push_back(std::max<int64_t>(dim, -1));
  if (shape.compatible(found.get_partial_shape())) return {};
  return NotImplemented("OpenVINO gives \"{}\" the shape {}, not {}", expected.name,
                        found.get_partial_shape().to_string(), shape.to_string());
}

Status CheckValues(const ov::Model& model, const TenonGraph& graph, std::span<const size_t> nodes) {
  std::map<std::string_view, const TenonValueInfo*> values;
  for (const size_t node : nodes) {
    for (const TenonValueInfo* output : plugin::Outputs(*graph.nodes[node])) {
      if (output != nullptr) values[output->name] = output;
    }
  }
  for (const std::shared_ptr<ov::Node>& op : model.get_ordered_ops()) {
    for (const ov::Output<ov::Node>& output : op->outputs()) {
      if (output.get_partial_shape().rank().is_dynamic()) {
        return NotImplemented("OpenVINO needs the rank of every tensor before a run");
      }
      for (const std::string& name : output.get_names()) {
        const auto value = values.find(name);
        if (value != values.end()) TENON_CHECK(CheckAgreement(output, *value->second));
      }
    }
  }
  return {};
}

// The small ones are for IntegerUses to judge, which cannot see into these.
Status CheckLargeConstants(const ov::Model& model) {
  constexpr size_t kSmallBytes = 1024;
  for (const std::shared_ptr<ov::Node>& op : model.get_ops()) {
    const auto constant = ov::as_type_ptr<ov::op::v0::Constant>(op);
    if (constant == nullptr || constant->get_element_type() != ov::element::i64 ||
        constant->get_byte_size() <= kSmallBytes) {
      continue;
    }
    const std::span numbers(constant->get_data_ptr<int64_t>(),
                            ov::shape_size(constant->get_shape()));
    if (!std::ranges::all_of(numbers, FitsIn32Bits)) {
      return NotImplemented("OpenVINO keeps int64 in 32 bits, and a constant needs more");
    }
  }
  return {};
}

std::string Joined(const std::vector<std::string>& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : separator).append(name);
  return text;
}

// A lone GPU is listed as "GPU", and several as "GPU.0" and so on. Both names mean the first.
bool IsAmong(const std::string& device, const std::vector<std::string>& present) {
  return std::ranges::any_of(present, [&](const std::string& name) {
    return name == device || name == device + ".0" || (name + ".0" == device && name != "CPU");
  });
}

bool ComputesIn(const std::string& device, ElementType precision) {
  const char* capability = precision == ElementType::kFloat32   ? "FP32"
                           : precision == ElementType::kFloat16 ? "FP16"
                                                                : "BF16";
  return std::ranges::count(Core().get_property(device, ov::device::capabilities), capability) > 0;
}

// AUTO does without the devices that cannot serve. Otherwise each of them must.
Result<std::vector<std::string>> ChooseDevices(const Options& options) {
  const bool only_cpu = options.devices == std::vector<std::string>{"CPU"};
  // Listing the devices loads the plugin and the driver of each.
  const std::vector<std::string> present =
      only_cpu ? options.devices : Core().get_available_devices();
  std::vector<std::string> wanted = options.devices;
  if (wanted.empty()) {
    // OpenVINO's own order for AUTO, which it needs spelled out to answer a query.
    std::ranges::copy_if(present, std::back_inserter(wanted),
                         [](const std::string& name) { return name.starts_with("GPU"); });
    wanted.emplace_back("CPU");
  }
  std::vector<std::string> chosen;
  Status problem = Fail(ErrorCode::kUnavailable, "OpenVINO finds no device");
  for (const std::string& device : wanted) {
    if (!IsAmong(device, present)) {
      problem =
          Fail(ErrorCode::kUnavailable, "OpenVINO finds no device \"{}\" here; its devices are: {}",
               device, Joined(present, ", "));
    } else if (!ComputesIn(device, options.precision) &&
               !ComputesIn(device, ElementType::kFloat32)) {
      problem =
          Fail(ErrorCode::kUnavailable, "device \"{}\" does not compute in {}; set precision=f16",
               device, options.precision);
    } else {
      chosen.push_back(device);
      continue;
    }
    if (options.mode != "AUTO") return problem;
  }
  if (chosen.empty()) return problem;
  return chosen;
}

class DeviceTarget final : public Target {
 public:
  DeviceTarget(Options options, std::vector<std::string> devices)
      : options_(std::move(options)), devices_(std::move(devices)), name_(options_.mode) {
    name_ += (name_.empty() ? "" : ":") + Joined(devices_, ",");
    for (const std::string& device : devices_) {
      if (ComputesIn(device, options_.precision)) continue;
      plugin::Log(
          TENON_LOG_WARNING, "openvino",
          Format("device \"{}\" lacks {}, so it computes in float32", device, options_.precision));
    }
  }

  Status Ask(const TenonGraph& graph, std::span<const size_t> nodes) const override {
    return Catching([&]() -> Status {
      TENON_TRY(const std::shared_ptr<ov::Model> model, Read(graph, nodes));
      TENON_CHECK(CheckValues(*model, graph, nodes));
      TENON_CHECK(CheckLargeConstants(*model));
      return name_ == "CPU" ? TryToCompile(model) : Query(model);
    });
  }

  Result<std::unique_ptr<CompiledModel>> Compile(const TenonGraph& partition,
                                                 int64_t session_threads) const override {
    return Catching([&]() -> Result<std::unique_ptr<CompiledModel>> {
      TENON_TRY(const std::shared_ptr<ov::Model> model, Read(partition, {}));
      if (model->inputs().size() != partition.input_count ||
          model->outputs().size() != partition.output_count) {
        return Fail(ErrorCode::kFailed, "OpenVINO changed the partition's inputs or outputs");
      }
      ov::AnyMap settings = Settings(options_.threads > 0 ? options_.threads : session_threads);
      if (name_ == "CPU") {
        // Without these, a model that was imported or cached exports what cannot be imported.
        const auto unchanged = [](const std::string& text) { return text; };
        settings.insert(
            ov::cache_encryption_callbacks(ov::EncryptionCallbacks{unchanged, unchanged}));
      }
      return std::make_unique<Compiled>(CompileWithCache(model, settings), name_, settings);
    });
  }

 private:
  // OpenVINO throws if it can neither read an entry nor remove it.
  ov::CompiledModel CompileWithCache(const std::shared_ptr<ov::Model>& model,
                                     const ov::AnyMap& settings) const {
    if (options_.cache.empty()) return Core().compile_model(model, name_, settings);
    ov::AnyMap with_cache = settings;
    with_cache[ov::cache_dir.name()] = options_.cache;
    try {
      return Core().compile_model(model, name_, with_cache);
    } catch (const std::exception& error) {
      ov::CompiledModel compiled = Core().compile_model(model, name_, settings);
      plugin::Log(TENON_LOG_WARNING, "openvino",
                  Format("going on without its cache: {}", error.what()));
      return compiled;
    }
  }

  Status Query(const std::shared_ptr<ov::Model>& model) const {
    const ov::SupportedOpsMap supported = Core().query_model(model, name_, Settings(1));
    for (const std::shared_ptr<ov::Node>& op : model->get_ordered_ops()) {
      // Inputs, constants and results come and go with the operations beside them.
      const bool computes = op->get_input_size() > 0 && !ov::is_type<ov::op::v0::Result>(op);
      if (!computes || supported.contains(op->get_friendly_name())) continue;
      return NotImplemented("OpenVINO does not support this {} on {}", op->get_type_name(), name_);
    }
    return {};
  }

  // The CPU device compiles in about the time that it takes to answer a query, and says yes to
  // some queries about models that it then fails to compile.
  Status TryToCompile(const std::shared_ptr<ov::Model>& model) const {
    const ov::CompiledModel compiled = Core().compile_model(model, name_, Settings(1));
    for (size_t i = 0; i < compiled.outputs().size(); ++i) {
      const ov::PartialShape& found = compiled.outputs()[i].get_partial_shape();
      if (found.compatible(model->get_output_partial_shape(i))) continue;
      return NotImplemented("OpenVINO's optimiser turns the shape {} into {}",
                            model->get_output_partial_shape(i).to_string(), found.to_string());
    }
    return {};
  }

  ov::AnyMap Settings(int64_t threads) const {
    if (options_.mode.empty()) return SettingsOf(devices_[0], threads);
    ov::AnyMap of_devices;
    for (const std::string& device : devices_) of_devices[device] = SettingsOf(device, threads);
    return {{ov::device::properties.name(), of_devices}};
  }

  // Each device gets those that it knows.
  ov::AnyMap SettingsOf(const std::string& device, int64_t threads) const {
    const ElementType precision =
        ComputesIn(device, options_.precision) ? options_.precision : ElementType::kFloat32;
    ov::AnyMap settings{
        ov::hint::inference_precision(TypeOf(precision)),
        ov::inference_num_threads(static_cast<int32_t>(threads)),
        ov::num_streams(static_cast<int32_t>(options_.streams)),
        // Otherwise it stops at one thread for each core.
        ov::hint::enable_hyper_threading(true),
        // Otherwise every session, in every process, pins its threads to the same first cores.
        ov::hint::enable_cpu_pinning(false)};
    if (precision == ElementType::kFloat32) {
      // By default both hold activations in 8 bits.
      settings.insert({ov::hint::dynamic_quantization_group_size(0),
                       ov::hint::kv_cache_precision(ov::element::f32)});
    }
    if (!options_.priority.empty()) settings[ov::hint::model_priority.name()] = options_.priority;

    const auto known = Core().get_property(device, ov::supported_properties);
    std::erase_if(settings, [&](const auto& setting) {
      return std::ranges::none_of(known, [&](const ov::PropertyName& name) {
        return name == setting.first && name.is_mutable();
      });
    });
    return settings;
  }

  Options options_;
  std::vector<std::string> devices_;
  std::string name_;  // Of the whole, in OpenVINO's spelling.
};

}  // namespace

Result<plugin::DeviceList> ListDevices() {
  return Catching([]() -> Result<plugin::DeviceList> {
    plugin::DeviceList devices;
    for (const std::string& name : Core().get_available_devices()) {
      const std::string full_name = Core().get_property(name, ov::device::full_name);
      const TenonDeviceKind kind = name.starts_with("GPU")   ? TENON_DEVICE_GPU
                                   : name.starts_with("NPU") ? TENON_DEVICE_NPU
                                                             : TENON_DEVICE_CPU;
      const uint32_t vendor = full_name.find("Intel") != std::string::npos ? 0x8086 : 0;
      devices.push_back({Format("{}: {}", name, full_name), kind, vendor, "device", name});
    }
    if (devices.empty()) return Fail(ErrorCode::kUnavailable, "OpenVINO finds no device");
    return devices;
  });
}

Result<std::unique_ptr<Target>> Target::Open(const Options& options) {
  return Catching([&]() -> Result<std::unique_ptr<Target>> {
    // Without its reader OpenVINO would seem to refuse every node.
    if (FrontEnds().load_by_framework("onnx") == nullptr) {
      return Fail(ErrorCode::kUnavailable, "OpenVINO lacks libopenvino_onnx_frontend");
    }
    TENON_TRY(std::vector<std::string> devices, ChooseDevices(options));
    return std::make_unique<DeviceTarget>(options, std::move(devices));
  });
}

}  // namespace tenon::openvino
