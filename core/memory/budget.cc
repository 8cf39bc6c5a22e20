#include "memory/budget.h"

namespace tenon::core {
namespace {

constinit const std::shared_ptr<Budget> kNoBudget;
constinit thread_local const std::shared_ptr<Budget>* current = &kNoBudget;

}  // namespace

const std::shared_ptr<Budget>& Budget::Current() { return *current; }

Status Budget::CheckCouldFit(size_t bytes) {
  for (const Budget* budget = current->get(); budget != nullptr; budget = budget->outer_.get()) {
    if (bytes > budget->limit_) return budget->Exceeded(bytes);
  }
  return {};
}

Status Budget::Take(size_t bytes) {
  if (outer_ != nullptr) TENON_CHECK(outer_->Take(bytes));
  for (size_t used = used_; bytes <= limit_ - used;) {
    if (used_.compare_exchange_weak(used, used + bytes)) return {};
  }
  if (outer_ != nullptr) outer_->Give(bytes);
  return Exceeded(bytes);
}

void Budget::Give(size_t bytes) noexcept {
  used_ -= bytes;
  if (outer_ != nullptr) outer_->Give(bytes);
}

Status Budget::Exceeded(size_t bytes) const {
  return Fail(ErrorCode::kOutOfMemory,
              "out of memory: {} is {} bytes, of which {} are in use, and {} more are needed",
              name_, limit_, used_.load(), bytes);
}

BudgetScope::BudgetScope(const std::shared_ptr<Budget>& budget)
    : outer_(std::exchange(current, &budget)) {}

BudgetScope::~BudgetScope() { current = outer_; }

Charge& Charge::operator=(Charge&& other) noexcept {
  GiveBack();
  budget_ = std::move(other.budget_);
  bytes_.store(other.bytes_, std::memory_order_relaxed);
  return *this;
}

Status Charge::Add(size_t bytes) {
  if (budget_ == nullptr) return {};
  TENON_CHECK(budget_->Take(bytes));
  bytes_ += bytes;
  return {};
}

}  // namespace tenon::core
