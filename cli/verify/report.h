// The result of a verification, as text and as JSON.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags.h"
#include "inputs.h"
#include "verify/finding.h"
#include "verify/sessions.h"

namespace tenon::cli::verify {

// An output, or an inner value that was saved.
struct ValueResult {
  std::string name;
  bool is_output = false;
  Json::Members heading;
  std::string description;
  std::optional<Comparison> comparison;  // None if it is random, or was not saved.
  int64_t nan_count = 0;
  int64_t infinity_count = 0;

  bool differs() const { return comparison && !comparison->agrees(); }
};

struct Report {
  ModelFlags model;
  Names saved;    // The arguments of --expect.
  Names ignored;  // What they hold that the model lacks.
  std::vector<ValueResult> values;
  std::vector<Finding> findings;
  bool blames_saved = false;  // Whether the differences are between the reference and the files.
  std::string interruption;   // The error that ended a search early.
  bool passed = true;
};

std::string ReportText(const Report& report, const Sessions& sessions, const Inputs& inputs);
std::string ReportJson(const Report& report, const Sessions& sessions, const Inputs& inputs);

}  // namespace tenon::cli::verify
