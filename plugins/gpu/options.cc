#include "gpu/options.h"

#include <bit>
#include <charconv>

namespace tenon::gpu {

Result<uint64_t> ParseUnsigned(const plugin::OptionValues& values, const char* name) {
  const std::string& text = values.at(name);
  const bool is_hex = text.starts_with("0x");
  const char* const end = text.data() + text.size();
  uint64_t number = 0;
  const auto parsed =
      std::from_chars(text.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);
  if (parsed.ec == std::errc() && parsed.ptr == end) return number;
  return InvalidArgument(R"(option "{}": expected a whole number from 0 on, found "{}")", name,
                         text);
}

Result<DeviceOptions> DeviceOptions::Parse(const plugin::OptionValues& values) {
  DeviceOptions options;
  TENON_TRY(const uint64_t index, ParseUnsigned(values, "device"));
  options.index = static_cast<int>(std::min<uint64_t>(index, INT32_MAX));
  TENON_TRY(const uint64_t limit, ParseUnsigned(values, "memory_limit"));
  if (limit != 0) options.memory_limit = limit;
  TENON_TRY(const uint64_t stream, ParseUnsigned(values, "stream"));
  if (stream != 0 || values.at("has_user_compute_stream") == "1") {
    options.user_stream = std::bit_cast<Stream>(stream);
  }
  options.records = values.at("graphs") == "1";
  return options;
}

std::vector<plugin::Option> DeclareDeviceOptions(const char* graphs_alias, bool graphs_by_default,
                                                 std::initializer_list<const char*> unused) {
  std::vector<plugin::Option> options{
      {"device", TENON_OPTION_INT, "0", "Which GPU, counted from 0.", "device_id"},
      {"memory_limit", TENON_OPTION_TEXT, "0",
       "The most bytes of device memory for weights and tensors. 0 is no limit.", "gpu_mem_limit"},
      {"stream", TENON_OPTION_TEXT, "0", "The address of a stream of yours, for all work.",
       "user_compute_stream"},
      {"has_user_compute_stream", TENON_OPTION_BOOL, "false",
       "Makes a stream of 0 mean the vendor's default stream."},
      {"graphs", TENON_OPTION_BOOL, graphs_by_default ? "true" : "false",
       "Replays the kernels for shapes that were seen before.", graphs_alias}};
  for (const char* name : unused) {
    options.push_back({name, TENON_OPTION_TEXT, "", "ONNX Runtime's. It changes nothing here."});
  }
  return options;
}

}  // namespace tenon::gpu
