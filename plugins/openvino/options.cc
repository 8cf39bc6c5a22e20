#include "openvino/options.h"

#include <algorithm>
#include <cctype>

namespace tenon::openvino {
namespace {

constexpr int64_t kMaxCount = 4096;

std::string UpperCase(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  return text;
}

// "+" serves as well as ":" and ",", which have a meaning of their own in TENON_PROVIDERS.
std::vector<std::string> SplitDevices(const std::string& text) {
  std::vector<std::string> words(1);
  for (const char letter : UpperCase(text)) {
    if (letter == ':' || letter == ',' || letter == '+') {
      words.emplace_back();
    } else if (letter != ' ') {
      words.back() += letter;
    }
  }
  return words;
}

Status ParseDevice(const std::string& text, Options& options) {
  std::vector<std::string>& devices = options.devices = SplitDevices(text);
  if (devices[0] == "AUTO" || devices[0] == "HETERO" || devices[0] == "MULTI") {
    options.mode = devices[0];
    devices.erase(devices.begin());
  }
  const bool complete =
      options.mode.empty() ? devices.size() == 1 : options.mode == "AUTO" || !devices.empty();
  if (complete && std::ranges::count(devices, "") == 0) return {};
  return InvalidArgument(
      "expected a device such as CPU, GPU.0 or NPU, or AUTO, or a list such as AUTO:GPU,CPU, "
      "found \"{}\"",
      text);
}

Result<ElementType> ParsePrecision(const std::string& text) {
  const std::string name = UpperCase(text);
  if (name == "F32" || name == "FP32" || name == "ACCURACY") return ElementType::kFloat32;
  if (name == "F16" || name == "FP16") return ElementType::kFloat16;
  if (name == "BF16") return ElementType::kBfloat16;
  return InvalidArgument("expected f32, f16 or bf16, found \"{}\"", text);
}

Result<std::string> ParsePriority(const std::string& text) {
  std::string name = UpperCase(text);
  if (name == "DEFAULT") return std::string();
  if (name == "LOW" || name == "MEDIUM" || name == "HIGH") return name;
  return InvalidArgument("expected default, low, medium or high, found \"{}\"", text);
}

// The host has checked that `text` is an integer.
Result<int64_t> ParseCount(const std::string& text, int64_t least) {
  const int64_t count = std::stoll(text);
  if (count >= least && count <= kMaxCount) return count;
  return InvalidArgument("expected {} to {}, found {}", least, kMaxCount, count);
}

}  // namespace

std::vector<plugin::Option> DeclareOptions() {
  return {{"device", TENON_OPTION_TEXT, "CPU",
           "CPU, GPU, GPU.1, NPU, AUTO, or a list: AUTO+GPU+CPU.", "device_type"},
          {"precision", TENON_OPTION_TEXT, "f32", "Of float32 arithmetic: f32, f16 or bf16."},
          {"threads", TENON_OPTION_INT, "0", "For the CPU device. 0 is the session's count.",
           "num_of_threads"},
          {"streams", TENON_OPTION_INT, "1",
           "How many runs compute at once. They share the threads.", "num_streams"},
          {"cache", TENON_OPTION_TEXT, "", "A folder in which compiled partitions are kept.",
           "cache_dir"},
          {"priority", TENON_OPTION_TEXT, "default",
           "Among models that share a GPU or NPU: low, medium or high.", "model_priority"},
          {"narrow_integers", TENON_OPTION_BOOL, "false",
           "Takes integer arithmetic that OpenVINO gets right only for small numbers."}};
}

Result<Options> ParseOptions(const plugin::OptionValues& values) {
  Options options{.cache = values.at("cache"),
                  .narrow_integers = values.at("narrow_integers") == "1"};
  TENON_CHECK(ParseDevice(values.at("device"), options).In("option \"device\""));
  TENON_TRY(options.precision, ParsePrecision(values.at("precision")).In("option \"precision\""));
  TENON_TRY(options.threads, ParseCount(values.at("threads"), 0).In("option \"threads\""));
  TENON_TRY(options.streams, ParseCount(values.at("streams"), 1).In("option \"streams\""));
  TENON_TRY(options.priority, ParsePriority(values.at("priority")).In("option \"priority\""));
  return options;
}

}  // namespace tenon::openvino
