// The recordings that one frame has of one stretch of steps.
#pragma once

#include <memory>
#include <vector>

#include "session/plan.h"

namespace tenon::core {

// A recording holds addresses, so it serves only the same plan with the same addresses.
class Recordings {
 public:
  using Addresses = std::vector<const void*>;

  struct Entry {
    std::weak_ptr<const Plan> plan;
    Addresses addresses;
    bool was_tried = false;
    Device::Recording recording;
  };

  // Null the first time, since recording costs more than it saves on a case that never recurs.
  // The result is valid until the next call.
  Entry* Revisit(const std::shared_ptr<const Plan>& plan, const Addresses& addresses);

 private:
  std::vector<Entry> newest_first_;
};

}  // namespace tenon::core
