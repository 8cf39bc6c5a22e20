#include "doctor/surroundings.h"

#include <dirent.h>
#include <unistd.h>
#include <tenon/tenon.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "doctor/paths.h"

namespace tenon::cli {
namespace {

// Loading it would run its code. The names of a library's symbols lie near its start.
bool NamesTheEntryPoint(const std::string& path) {
  std::FILE* const file = IsFile(path) ? std::fopen(path.c_str(), "rbe") : nullptr;
  if (file == nullptr) return false;
  std::string start(size_t{1} << 20, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  std::fclose(file);
  return start.starts_with("\177ELF") && start.find("GetExecutionProviderApi") != std::string::npos;
}

bool LooksLikePlugin(const std::string& path) {
  const std::string name = FileNameOf(path);
  if (name == "tenon" || name.starts_with("libtenon.so")) return false;
  return (name.find(".so") != std::string::npos || name.find("tenon") != std::string::npos) &&
         NamesTheEntryPoint(path);
}

}  // namespace

Surroundings LookAround() {
  Surroundings around;
  // A plugin's link may lead to a file with a version in its name.
  std::vector<std::string> known;
  for (const PluginFile& file : ListPluginFiles()) known.push_back(RealPath(file.path));
  for (const std::string& folder : PluginFolders()) {
    DIR* const opened = opendir(folder.c_str());
    around.folders.push_back({folder, opened != nullptr ? "" : std::strerror(errno)});
    if (opened == nullptr) continue;
    closedir(opened);
    for (const std::string& path : Glob(Literally(folder) + "/*")) {
      if (std::ranges::count(known, RealPath(path)) > 0 || !LooksLikePlugin(path)) continue;
      known.push_back(RealPath(path));
      around.misnamed.push_back(path);
    }
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (name.starts_with("TENON_") || name == "LD_LIBRARY_PATH" || name == "LD_PRELOAD") {
      around.variables[name] = text.substr(std::min(name.size() + 1, text.size()));
    }
  }
  return around;
}

}  // namespace tenon::cli
