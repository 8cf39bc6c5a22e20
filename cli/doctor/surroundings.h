// What decides which plugins are found and chosen: folders, the names of files, and variables.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tenon::cli {

struct Surroundings {
  struct Folder {
    std::string path;
    std::string problem;  // Why it cannot be read.
  };

  std::vector<Folder> folders;        // In the order of the search.
  std::vector<std::string> misnamed;  // Files in them that look like plugins, and are passed over.
  std::map<std::string, std::string> variables;  // Tenon's and the loader's, where they are set.
};

Surroundings LookAround();

}  // namespace tenon::cli
