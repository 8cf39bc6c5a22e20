// The provider's options.
#pragma once

#include <tenon/plugin/provider.h>

#include <string>
#include <vector>

namespace tenon::openvino {

struct Options {
  std::string mode;                  // AUTO, HETERO or MULTI. Empty for one device.
  std::vector<std::string> devices;  // Such as "GPU.1". May be empty for AUTO.
  ElementType precision = ElementType::kFloat32;
  int64_t threads = 0;  // Zero for the session's count.
  int64_t streams = 1;
  std::string cache;
  std::string priority;  // In OpenVINO's spelling, or empty.
  bool narrow_integers = false;
};

std::vector<plugin::Option> DeclareOptions();
Result<Options> ParseOptions(const plugin::OptionValues& values);

}  // namespace tenon::openvino
