// What `tenon doctor` found, as text and as JSON.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doctor/libraries.h"
#include "doctor/self_test.h"
#include "doctor/surroundings.h"
#include "probe.h"

namespace tenon::cli {

struct Diagnosis {
  Probe plugin;
  std::vector<LibraryFault> libraries;
  std::optional<SelfTest> self_test;  // Of an available provider, if cpu works.
  std::vector<std::string> fixes;

  bool ok() const {
    return plugin.available && (!self_test || self_test->Having("failed").empty());
  }
};

struct Checkup {
  std::vector<Diagnosis> plugins;
  Surroundings surroundings;
  std::vector<std::string> problems;  // Those that belong to no plugin that was found.

  size_t CountProblems() const;
  std::string Text() const;
  Json ToJson() const;
};

}  // namespace tenon::cli
