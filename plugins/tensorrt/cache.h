// Engines on disk. An entry is a line that names the format, a checksum of the rest, the profile,
// and TensorRT's bytes. Numbers have 64 bits, and the profile is min, opt and max for each input in
// turn, each as a rank and then sizes.
#pragma once

#include <optional>

#include "tensorrt/toolkit.h"

namespace tenon::tensorrt {

struct CacheEntry {
  Profile profile;
  std::string built;
};

// Differs if anything does that an engine depends on. `given` is a profile that the user has set.
std::string CacheKey(std::string_view model, std::string_view gpu, std::string_view version,
                     const BuildSettings& settings, const Profile& given);

// Empty if it is missing, cut, damaged or of another format.
std::optional<CacheEntry> ReadEntry(const std::string& path, size_t input_count);
// Makes the folder if need be. Readers see the old entry or the new one.
Status WriteEntry(const std::string& path, const CacheEntry& entry);

}  // namespace tenon::tensorrt
