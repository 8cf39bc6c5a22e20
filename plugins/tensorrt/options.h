// The provider's options, beyond those of its device.
#pragma once

#include <tenon/plugin/provider.h>

#include "tensorrt/toolkit.h"

namespace tenon::tensorrt {

struct Options {
  static std::vector<plugin::Option> Declare();  // With the device's.
  static Result<Options> Parse(const plugin::OptionValues& values);

  // What the user has given for a partition's inputs, filled in with the shapes that never change.
  // Empty if that leaves any open.
  Result<std::optional<Profile>> ProfileFor(plugin::ValueList inputs) const;

  BuildSettings build;
  std::string cache;  // A folder, or empty for none.
  std::string cache_prefix;
  NamedShapes min, opt, max;  // All with the same names and ranks.
};

}  // namespace tenon::tensorrt
