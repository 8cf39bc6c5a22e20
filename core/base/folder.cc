#include "base/folder.h"

#include <dirent.h>

#include <algorithm>
#include <memory>
#include <string_view>

namespace tenon::core {

std::vector<std::string> ListFolder(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
  if (stream == nullptr) return {};
  const std::string prefix = folder.ends_with('/') ? folder : folder + '/';
  std::vector<std::string> paths;
  while (const dirent* const entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") paths.push_back(prefix + entry->d_name);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace tenon::core
