#include "check/verdict.h"

#include <stdexcept>

namespace tenon::cli::check {
namespace {

struct Conclusion : std::runtime_error {
  Conclusion(Grade grade, const std::string& detail) : std::runtime_error(detail), grade(grade) {}
  Grade grade;
};

}  // namespace

void Conclude(Grade grade, const std::string& detail) { throw Conclusion(grade, detail); }

Verdict Judge(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Conclusion& conclusion) {
    return {conclusion.grade, conclusion.what()};
  } catch (const std::exception& error) {
    return {Grade::kFailed, error.what()};
  }
}

void During(std::string_view context, const std::function<void()>& work) {
  const Verdict verdict = Judge(work);
  if (verdict.grade == Grade::kPassed) return;
  Conclude(verdict.grade, std::string(context) + ": " + verdict.detail);
}

}  // namespace tenon::cli::check
