// The results of a check, weighed against the failures that its user expects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "check/cases.h"
#include "check/subject.h"
#include "check/verdict.h"

namespace tenon::cli::check {

struct Finding {
  const Case* source;
  std::string_view rule;  // Empty for the case itself.
  Verdict verdict;
  bool expected = false;

  // CASE or RULE:CASE.
  std::string Name() const;
  bool IsUnexpectedFailure() const { return IsFailure(verdict.grade) && !expected; }
};

struct Report {
  const Subject& subject;
  std::vector<std::string> command;  // The words that check this provider, on these folders.
  std::vector<Finding> cases;
  std::vector<Finding> rules;
  std::vector<std::string> stale;  // Expected failures that did not happen.

  // A pattern that matches nothing is stale only if nothing was left out.
  void Expect(const std::vector<std::string>& patterns, bool is_complete);

  bool TookNothing() const;
  bool Conforms() const;
  std::string Text(bool verbose) const;
  std::string JsonText() const;
};

// One pattern on each line. "#" starts a comment.
std::vector<std::string> ReadExpectedFailures(const std::string& path);

}  // namespace tenon::cli::check
