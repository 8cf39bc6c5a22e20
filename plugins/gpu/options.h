// The options of a GPU's memory and streams, which all providers on one have.
#pragma once

#include <tenon/plugin/provider.h>

#include <optional>

#include "gpu/kernels/arguments.h"

namespace tenon::gpu {

struct DeviceOptions {
  static Result<DeviceOptions> Parse(const plugin::OptionValues& values);

  int index = 0;
  size_t memory_limit = SIZE_MAX;
  std::optional<Stream> user_stream;
  bool records = false;
};

// `unused` are ONNX Runtime's names for choices that do not arise.
std::vector<plugin::Option> DeclareDeviceOptions(const char* graphs_alias, bool graphs_by_default,
                                                 std::initializer_list<const char*> unused);

// A count of bytes, or an address: up to 64 bits, in decimal or after 0x.
Result<uint64_t> ParseUnsigned(const plugin::OptionValues& values, const char* name);

}  // namespace tenon::gpu
