// The rules of the plugin ABI, as checks. Each runs in a child process, within Judge().
#pragma once

#include <string_view>

#include "check/subject.h"

namespace tenon::cli::check {

// On how many of the passed cases a rule is checked.
enum class Reach {
  kPlugin,        // One, which it may ignore.
  kAFew,          // It makes many sessions, and its faults seldom depend on the operator.
  kEachOperator,  // Some for each operator.
};

using Check = void(const Subject& subject, const Exercise& exercise);

// plugin_rules.cc
Check CheckTable, CheckExports, CheckBadOptions;
// session_rules.cc
Check CheckOutputsOutlive, CheckSessionOrder, CheckModelReleased, CheckConstantWeights, CheckLeaks,
    CheckRepeatable, CheckConcurrentRuns, CheckConcurrentSessions, CheckThreadHandoff;
// input_rules.cc
Check CheckNewValues, CheckChangingShapes, CheckEmptyTensors, CheckBadShapes;
// buffer_rules.cc
Check CheckInputsUnchanged, CheckOutputsWritten, CheckOutputBounds, CheckUnaligned,
    CheckDeviceTensors;

struct Rule {
  std::string_view name;
  Reach reach;
  Check* check;
};

inline constexpr Rule kRules[] = {
    {"table", Reach::kPlugin, CheckTable},
    {"exports", Reach::kPlugin, CheckExports},
    {"bad-options", Reach::kPlugin, CheckBadOptions},
    {"outputs-outlive", Reach::kAFew, CheckOutputsOutlive},
    {"session-order", Reach::kAFew, CheckSessionOrder},
    {"model-released", Reach::kEachOperator, CheckModelReleased},
    {"constant-weights", Reach::kEachOperator, CheckConstantWeights},
    {"leaks", Reach::kAFew, CheckLeaks},
    {"inputs-unchanged", Reach::kEachOperator, CheckInputsUnchanged},
    {"outputs-written", Reach::kEachOperator, CheckOutputsWritten},
    {"output-bounds", Reach::kEachOperator, CheckOutputBounds},
    {"unaligned", Reach::kEachOperator, CheckUnaligned},
    {"repeatable", Reach::kEachOperator, CheckRepeatable},
    {"new-values", Reach::kEachOperator, CheckNewValues},
    {"changing-shapes", Reach::kEachOperator, CheckChangingShapes},
    {"empty-tensors", Reach::kEachOperator, CheckEmptyTensors},
    {"bad-shapes", Reach::kEachOperator, CheckBadShapes},
    {"concurrent-runs", Reach::kEachOperator, CheckConcurrentRuns},
    {"concurrent-sessions", Reach::kAFew, CheckConcurrentSessions},
    {"thread-handoff", Reach::kAFew, CheckThreadHandoff},
    {"device-tensors", Reach::kEachOperator, CheckDeviceTensors},
};

// The same inputs, with the first one's elements moved on by `places`.
Feeds Rotated(const Feeds& feeds, int64_t places);

}  // namespace tenon::cli::check
