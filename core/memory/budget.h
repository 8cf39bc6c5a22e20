// A limit on the host memory that one session's tensors take.
#pragma once

#include <tenon/plugin/result.h>

#include <atomic>
#include <memory>

namespace tenon::core {

// Any thread may call.
class Budget {
 public:
  // `name` is for messages, and must outlive it. What counts here counts for `outer` too.
  Budget(const char* name, size_t limit, std::shared_ptr<Budget> outer = nullptr)
      : name_(name), limit_(limit), outer_(std::move(outer)) {}

  // That of the thread's innermost BudgetScope. Null for no limit.
  static const std::shared_ptr<Budget>& Current();
  // Fails if so many bytes would exceed the current budget even if nothing else counted.
  static Status CheckCouldFit(size_t bytes);

 private:
  friend class Charge;
  Status Take(size_t bytes);
  void Give(size_t bytes) noexcept;
  Status Exceeded(size_t bytes) const;

  const char* name_;
  const size_t limit_;
  const std::shared_ptr<Budget> outer_;
  std::atomic<size_t> used_ = 0;
};

// Makes a budget, or none, the current one of this thread. Borrows the pointer.
class BudgetScope {
 public:
  explicit BudgetScope(const std::shared_ptr<Budget>& budget);
  BudgetScope(const BudgetScope&) = delete;
  ~BudgetScope();

 private:
  const std::shared_ptr<Budget>* outer_;
};

// Bytes that count against a budget until it is destroyed. Many threads may add at once.
class Charge {
 public:
  explicit Charge(std::shared_ptr<Budget> budget = nullptr) : budget_(std::move(budget)) {}
  Charge(Charge&& other) noexcept
      : budget_(std::move(other.budget_)), bytes_(other.bytes_.load()) {}
  Charge& operator=(Charge&& other) noexcept;
  ~Charge() { GiveBack(); }

  Status Add(size_t bytes);

 private:
  void GiveBack() const noexcept {
    if (budget_ != nullptr) budget_->Give(bytes_);
  }

  std::shared_ptr<Budget> budget_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace tenon::core
