// How a case or a rule came out.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tenon::cli::check {

enum class Grade {
  kPassed,
  kRefused,  // The provider left a node to another.
  kSkipped,  // It says nothing about the provider.
  kWrong,
  kFailed,  // It ended in an error.
  kCrashed,
  kHung,
};
inline constexpr std::string_view kGradeNames[] = {"passed", "refused", "skipped", "wrong",
                                                   "failed", "crashed", "hung"};

inline std::string_view NameOf(Grade grade) { return kGradeNames[static_cast<int>(grade)]; }
inline bool IsFailure(Grade grade) { return grade >= Grade::kWrong; }

struct Verdict {
  Grade grade = Grade::kPassed;
  std::string detail;
  bool needs_constants = false;  // The provider took the case only with constant weights.
  std::string output;            // The last that a process printed before it crashed or hung.
};

// Ends the work that Judge() was given.
[[noreturn]] void Conclude(Grade grade, const std::string& detail);

// It has passed if `work` returns, and failed if that throws an error.
Verdict Judge(const std::function<void()>& work);

// Calls `work`, and puts "<context>: " before the detail of any other verdict than passed.
void During(std::string_view context, const std::function<void()>& work);

}  // namespace tenon::cli::check
