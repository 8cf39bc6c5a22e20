// The digests of weights in files that have not changed since, so that those need not be read.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "cache/digest.h"

namespace tenon::core {

class KnownDigests {
 public:
  // `folder` has a list for each state of each file.
  explicit KnownDigests(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // As the free function.
  Result<std::string> DigestOf(const Constant& constant, ThreadPool& pool);
  // Writes the lists that have grown. One that cannot be written costs only time.
  void Save() const;

 private:
  struct List {
    std::map<std::string, std::string> digests;  // By a digest of the weight's place.
    bool has_grown = false;
  };

  List Read(const std::string& name) const;

  std::filesystem::path folder_;
  std::map<std::string, List> lists_;  // By name.
};

}  // namespace tenon::core
