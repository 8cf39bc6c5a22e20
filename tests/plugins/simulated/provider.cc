// A provider for the tests, whose device exposes a missing copy or wait. See README.md.
#include <tenon/plugin/entry.h>
#include <tenon/plugin/onnx_model.h>

#include <cstdio>
#include <stdexcept>

#include "borrowed_cpu.h"
#include "device.h"

namespace tenon::simulated {
namespace {

using plugin::OptionValues;

constexpr int kDeviceCount = 4;

int64_t Number(const OptionValues& options, const char* name) {
  return std::stoll(options.at(name));
}

Status Export(const TenonGraph& partition, const std::string& path) {
  TENON_TRY(const plugin::OnnxModel model, plugin::OnnxModel::Export(partition));
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!file) return InvalidArgument("cannot write {}", path);
  std::fwrite(model.bytes().data(), 1, model.bytes().size(), file.get());
  return {};
}

class Provider final : public plugin::Provider {
 public:
  Provider(const OptionValues& options, const std::shared_ptr<Monitor>& monitor, BorrowedCpu cpu)
      : options_(options),
        monitor_(monitor),
        cpu_(std::move(cpu)),
        device_({.index = static_cast<int32_t>(Number(options, "device")),
                 .timing = {.lazy = Number(options, "lazy") != 0,
                            .longest_delay_microseconds =
                                static_cast<uint32_t>(Number(options, "delay")),
                            .seed = static_cast<uint64_t>(Number(options, "seed"))},
                 .has_events = Number(options, "events") != 0,
                 .skip = options.at("skip"),
                 .monitor = monitor}) {}

  Device* device() override { return &device_; }

  Status Select(const TenonGraph& graph, plugin::Selection& selection) override {
    TENON_CHECK(monitor_->Call("select"));
    TENON_TRY(const std::vector<std::string> refusals, cpu_.Refusals(graph));
    for (size_t i = 0; i < graph.node_count; ++i) {
      if (!refusals[i].empty()) {
        selection.Refuse(i, refusals[i]);
      } else if (!IsInShare(*graph.nodes[i])) {
        selection.Refuse(i, "it is not in the device's share");
      } else {
        selection.Take(i);
      }
    }
    return {};
  }

  Status Compile(const TenonGraph& partition, plugin::Builder& builder) override {
    // Thrown, to test that no exception leaves a plugin.
    if (const Status status = monitor_->Call("compile"); !status.ok()) {
      throw std::runtime_error(status.message());
    }
    if (!options_.at("export").empty()) TENON_CHECK(Export(partition, options_.at("export")));
    return cpu_.Compile(partition, builder);
  }

 private:
  bool IsInShare(const TenonNode& node) const {
    uint64_t hash = Scramble(Number(options_, "seed"));
    for (const char letter : std::string_view(node.name)) hash = Scramble(hash + letter);
    return static_cast<int64_t>(hash % 100) < Number(options_, "share");
  }

  const OptionValues options_;
  const std::shared_ptr<Monitor> monitor_;
  const BorrowedCpu cpu_;
  Device device_;
};

Result<plugin::DeviceList> ListDevices() {
  plugin::DeviceList devices(kDeviceCount);
  for (int i = 0; i < kDeviceCount; ++i) {
    devices[i] = {Format("Simulated device {}", i),
                  TENON_DEVICE_NPU,
                  0,
                  "device",
                  Format("{}", i),
                  "simulated",
                  i};
  }
  return devices;
}

Result<std::unique_ptr<plugin::Provider>> Create(const OptionValues& options) {
  const int64_t device = Number(options, "device");
  if (device < 0 || device >= kDeviceCount) {
    return InvalidArgument("option \"device\": expected 0 to {}, found {}", kDeviceCount - 1,
                           device);
  }
  if (Number(options, "delay") < 0) return InvalidArgument("option \"delay\" is negative");
  const std::string& log = options.at("log");
  const auto monitor =
      std::make_shared<Monitor>(log, options.at("fail"), Number(options, "fail_at"));
  if (!log.empty() && !monitor->has_log()) return InvalidArgument("cannot write {}", log);
  TENON_TRY(BorrowedCpu cpu, BorrowedCpu::Create({static_cast<int32_t>(device), monitor,
                                                  options.at("wrong"), options.at("nan")}));
  return std::make_unique<Provider>(options, monitor, std::move(cpu));
}

}  // namespace
}  // namespace tenon::simulated

TENON_PLUGIN(plugin, "simulated", "1.0") {
  using namespace tenon::simulated;
  plugin.SetProvider(
      {.options =
           {{"device", TENON_OPTION_INT, "0", "Which of the devices to use.", "device_id"},
            {"share", TENON_OPTION_INT, "100", "The percentage of nodes to take."},
            {"seed", TENON_OPTION_INT, "0", "Chooses those nodes, by name, and the delays."},
            {"delay", TENON_OPTION_INT, "100", "The most microseconds before each piece of work."},
            {"lazy", TENON_OPTION_BOOL, "false", "Does no work until it is waited for."},
            {"events", TENON_OPTION_BOOL, "true", "Offers events."},
            {"log", TENON_OPTION_TEXT, "", "Appends a line for each call to this file."},
            {"fail", TENON_OPTION_TEXT, "", "Fails one call of this kind, as the log names it."},
            {"fail_at", TENON_OPTION_INT, "1", "Which of those calls, counting from 1."},
            {"skip", TENON_OPTION_TEXT, "", "Omits each upload, download, copy or wait_for_event."},
            {"wrong", TENON_OPTION_TEXT, "", "Gives wrong answers for this operator or node."},
            {"nan", TENON_OPTION_TEXT, "", "Puts a NaN in the outputs of this operator or node."},
            {"export", TENON_OPTION_TEXT, "", "Writes each partition to this file."}},
       .list_devices = ListDevices,
       .create = Create,
       .list_operators = BorrowedCpu::ListOperators});
}
