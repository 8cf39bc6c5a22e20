// Finds the nodes that make values differ from the reference's.
//
// A value that differs may only have inherited an error. So the reference computes each value anew
// from the other side's own inputs to it, and what differs then was made there.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compare.h"
#include "verify/finding.h"
#include "verify/sessions.h"

namespace tenon::cli::verify {

// The defaults, with what --rtol and --atol change.
class Tolerances {
 public:
  // Each is "[TYPE=]NUMBER". Throws UsageError if one is not.
  Tolerances(std::span<const std::string> relative, std::span<const std::string> absolute);

  Tolerance For(const Dataflow& graph, const std::string& name, const Array& value) const;

 private:
  // kUndefined stands for all other types.
  std::map<ElementType, double> relative_;
  std::map<ElementType, double> absolute_;
};

// What is compared with the reference: the tested session, or values that were saved.
struct Subject {
  std::function<Arrays(std::span<const std::string> names)> get;
  bool is_expected = false;  // Whether comparisons take it for the right one.
};

class DifferenceSearch {
 public:
  DifferenceSearch(Sessions& sessions, const Tolerances& tolerances, Subject subject)
      : sessions_(sessions), tolerances_(tolerances), subject_(std::move(subject)) {}

  struct Checked {
    std::string name;
    Array value;  // The subject's.
    Comparison comparison;
  };

  // Compares `names`, once the reference has computed them from the subject's values of `borders`.
  std::vector<Checked> Check(std::span<const std::string> names, const NameSet& borders);

  // Narrows down from `targets` by looking at the values of each of `levels` in turn, from the
  // fewest to all. Unless `differ`, the targets may be right, and there may be nothing to find.
  // If it throws, `findings` are as far as it got.
  void Locate(Names targets, std::span<const NameSet> levels, bool differ,
              std::vector<Finding>& findings);

 private:
  // The first of `names` that is wrong for the subject's values of `borders` and the other `names`.
  std::optional<Finding> FirstWrong(const Names& names, NameSet borders);
  // Empty if looking at `names` makes the difference in `targets` go away.
  std::vector<Finding> FindDrift(const Names& names, const Names& targets, const NameSet& borders);
  // Looks at as many of `names` as it can without losing the error, and so shrinks its region.
  void Bisect(std::span<const std::string> names, Finding& finding);

  Sessions& sessions_;
  const Dataflow& graph_ = sessions_.graph();
  const Tolerances& tolerances_;
  Subject subject_;
  std::map<std::string, Comparison> own_errors_;  // Of the values that FirstWrong found right.
  int bisections_left_ = 64;                      // Each has the provider compile the model again.
};

}  // namespace tenon::cli::verify
