#include "session/recordings.h"

#include <algorithm>

namespace tenon::core {

Recordings::Entry* Recordings::Revisit(const std::shared_ptr<const Plan>& plan,
                                       const Addresses& addresses) {
  const auto found = std::ranges::find_if(newest_first_, [&](const Entry& entry) {
    return entry.plan.lock() == plan && entry.addresses == addresses;
  });
  if (found != newest_first_.end()) {
    std::rotate(newest_first_.begin(), found, found + 1);
    return &newest_first_.front();
  }
  std::erase_if(newest_first_, [](const Entry& entry) { return entry.plan.expired(); });
  if (newest_first_.size() == PlanCache::kCapacity) newest_first_.pop_back();
  newest_first_.insert(newest_first_.begin(), {plan, addresses});
  return nullptr;
}

}  // namespace tenon::core
