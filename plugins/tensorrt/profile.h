// The shapes that an engine is built for.
#pragma once

#include <tenon/plugin/result.h>
#include <tenon/plugin/types.h>

#include <map>
#include <string>
#include <vector>

namespace tenon::tensorrt {

using Shapes = std::vector<Shape>;  // One for each input, or for each output.

// An engine takes every size from `min` to `max`, and is tuned for `opt`.
struct Profile {
  static Profile Exactly(const Shapes& shapes) { return {shapes, shapes, shapes}; }

  bool Covers(const Shapes& shapes) const;
  // One that also covers `shapes`, and is tuned for them. With `room`, an axis that must move goes
  // down to 1 or up to a power of two, so that a growing size needs few engines.
  Profile Widened(const Shapes& shapes, bool room) const;

  Shapes min, opt, max;
};

using NamedShapes = std::map<std::string, Shape, std::less<>>;

// ONNX Runtime's form: "ids:1x8,mask:1x8". "=" and "+" serve as well as ":" and ",", which have a
// meaning of their own in TENON_PROVIDERS.
Result<NamedShapes> ParseShapes(std::string_view text);

}  // namespace tenon::tensorrt
