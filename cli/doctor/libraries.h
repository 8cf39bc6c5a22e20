// Finds out which of the libraries that a plugin needs cannot be loaded.
#pragma once

#include <string>
#include <vector>

#include "probe.h"

namespace tenon::cli {

struct LibraryFault {
  enum class Kind { kMissing, kWrongVersion, kDamaged };

  Kind kind = Kind::kMissing;
  std::string name;                   // As it is asked for, such as "libcudnn.so.9".
  std::string needed_by;              // A path.
  std::string path;                   // The file that the loader took, unless it is missing.
  std::vector<std::string> versions;  // The symbol versions that the file lacks.
  std::vector<std::string> searched;  // The folders and the cache, in order, if it is missing.
  std::vector<std::string> copies;  // Files of that name, in places where the loader did not look.
  std::vector<std::string> other_versions;  // Such as libcudnn.so.8, anywhere.
};

// Asks the system's loader, which follows indirect needs and runs none of the plugin's code. Adds
// what the plugin itself says that it could not open, such as a driver.
std::vector<LibraryFault> FindLibraryFaults(const Probe& plugin, double timeout);

}  // namespace tenon::cli
